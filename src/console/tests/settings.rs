use std::fmt::Write;

use crate::console::action::{ACTIONS, Access, Action, Scope};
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
    let example = include_str!("../../../docs/console.md")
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

fn key_reference() -> String {
    let keymap = Keymap::default();
    let keys = |action: Action| {
        keymap.keys(action).iter().map(|key| format!("`{key}`")).collect::<Vec<_>>().join(" ")
    };
    let mut page = String::from(
        "# Keys\n\n\
         <!-- Generated from src/console/action.rs by `UPDATE_DOCS=1 cargo test key_reference`. -->\n\n\
         An action's name runs it from the `:` palette and [rebinds it](console.md#settings). `ctrl-c` always quits.\n\
         A read-only console refuses the actions marked ✎.\n",
    );
    for section in ACTIONS.chunk_by(|a, b| (a.section)() == (b.section)()) {
        write!(
            page,
            "\n## {}\n\n| Keys | Name | Does | Where |\n|---|---|---|---|\n",
            (section[0].section)()
        )
        .unwrap();
        for spec in section {
            let place = match spec.scope {
                Scope::Everywhere => "Panes and dialogs".to_owned(),
                Scope::AnyPane => "Any pane".to_owned(),
                Scope::Dialogs => "Dialogs".to_owned(),
                Scope::In(panes) => {
                    panes.iter().map(|pane| pane.title()).collect::<Vec<_>>().join(", ")
                }
            };
            let writes =
                if matches!(spec.access, Access::Handles | Access::Writes) { " ✎" } else { "" };
            writeln!(
                page,
                "| {} | `{}` | {}{writes} | {place} |",
                keys(spec.action),
                spec.name,
                (spec.summary)()
            )
            .unwrap();
        }
    }
    page
}
