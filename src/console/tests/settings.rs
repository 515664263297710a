use std::fmt::Write;

use crate::console::action::{ACTIONS, Access, Action, Spec};
use crate::console::keys::Keymap;
use crate::console::settings::Settings;

use super::TestConsole;

fn problems(text: &str) -> Vec<String> {
    Settings::default().read("console.yaml", text).iter().map(ToString::to_string).collect()
}

#[test]
fn the_default_keys_do_not_clash() {
    let keymap = Keymap::default();
    assert_eq!(ACTIONS.iter().find_map(|spec| keymap.clash(spec.action)), None);
}

#[test]
fn every_mistake_is_reported_with_its_line() {
    let text = "colour: red\naccent: red\nkeys:\n  handel: x\n  snooze: b\n  note: hyper-n\n  zoom: ctrl-c\n";
    let expected = [
        "console.yaml:1: unknown key `colour`",
        "console.yaml:2: `accent`: expected a colour",
        "console.yaml:4: unknown action `handel`; did you mean `handle`?",
        "console.yaml:6: `keys.note`: `hyper-n` is not a key",
        "console.yaml:5: `b` is also the key of `bind`",
        "console.yaml:7: `ctrl-c` always quits",
    ];
    let found = problems(text);
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(|(f, e)| f.starts_with(e)),
        "{found:#?}"
    );
}

#[test]
fn the_manuals_example_is_valid() {
    let example = include_str!("../../../docs/dispatching.md")
        .split("```yaml")
        .nth(1)
        .unwrap()
        .split("```")
        .next();
    assert_eq!(problems(example.unwrap()), [""; 0]);
}

#[tokio::test]
async fn rebound_keys_act_and_show_in_the_hints() {
    let mut session = TestConsole::demo().await;
    assert_eq!(session.app.settings.read("console.yaml", "keys: {bind: [s, f2], snooze: b}"), []);
    session.shows("s bindings").shows("b snooze").press("f2").await.shows("Bindings of MAT-003");
}

#[test]
fn the_key_reference_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/keys.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, key_reference()).unwrap();
    }
    let written = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    assert!(written == key_reference(), "run `UPDATE_DOCS=1 cargo test key_reference`");
}

#[test]
fn the_key_reference_names_every_action_once() {
    let page = key_reference();
    for spec in ACTIONS {
        assert_eq!(page.matches(&format!("**{}**", spec.name)).count(), 1, "{}", spec.name);
    }
}

/// What a dispatcher needs on most days, in the order of such a day.
const DAILY: [Action; 15] = [
    Action::Handle,
    Action::Confirm,
    Action::Back,
    Action::HandleAll,
    Action::Filter,
    Action::Snooze,
    Action::Note,
    Action::Decide,
    Action::ChangeOrder,
    Action::Shortages,
    Action::EditBindings,
    Action::Refresh,
    Action::Handover,
    Action::Help,
    Action::Quit,
];

fn key_reference() -> String {
    let keymap = Keymap::default();
    let entry = |spec: &Spec| {
        let keys = Vec::from_iter(keymap.keys(spec.action).iter().map(|key| format!("`{key}`")));
        let writes =
            if matches!(spec.access, Access::Handles | Access::Writes) { "✎" } else { "" };
        format!("{} **{}**{writes}", keys.join("/"), spec.name).trim_start().to_owned()
    };
    let described = |spec: &Spec| format!("{}: {}.", entry(spec), (spec.summary)());
    let mut page = String::from(
        "# Keys\n\n\
         <!-- Generated from src/console/action.rs by `UPDATE_DOCS=1 cargo test key_reference`. -->\n\n\
         Each action has its keys and its **name**. The name runs it after `:`, and rebinds it in the console's settings.\n\
         A key can do different things in different panes, and `?` lists those that work where you are.\n\
         A read-only console refuses the actions marked ✎. `ctrl-c` always quits.\n\n\
         ## Every day\n\n",
    );
    for action in DAILY {
        writeln!(page, "- {}", described(action.spec())).unwrap();
    }
    for section in ACTIONS.chunk_by(|a, b| (a.section)() == (b.section)()) {
        writeln!(page, "\n## {}\n", (section[0].section)()).unwrap();
        let rest = section.iter().filter(|spec| !DAILY.contains(&spec.action));
        // The names of the moves say what they do.
        if section[0].action == Action::Down {
            writeln!(page, "{}.", Vec::from_iter(rest.map(entry)).join(", ")).unwrap();
        } else {
            rest.for_each(|spec| writeln!(page, "- {}", described(spec)).unwrap());
        }
    }
    page
}
