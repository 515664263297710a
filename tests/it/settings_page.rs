//! `docs/settings.md` is made from the config's schema, whose descriptions are the keys' comments.

use serde_json::{Map, Value};

use crate::support::Workspace;

type Keys = Map<String, Value>;

const INTRODUCTION: &str = "\
# Settings

<!-- Generated from src/config by `UPDATE_DOCS=1 cargo test settings_page`. -->

These are the keys of `config/signalbox.yaml`. A default stands in parentheses, and a key with none is unset.
An unknown key is an error, and paths start from the workspace. `signalbox schema config` prints a JSON Schema
for your editor, which says more about many keys.

`${NAME}` in a string reads the environment. A variable that is not set stops only the backend, model, search endpoint
or outgoing webhook that needs it. Anywhere else, it stops every command.

## General
";

/// The mapping that a key holds, be it one, a list of them, or several by name.
fn mapping_of(schema: &Value) -> Option<&Value> {
    let inner = ["items", "additionalProperties", "then"].map(|keyword| schema.get(keyword));
    let own = schema.get("properties").map(|_| schema);
    own.or_else(|| inner.into_iter().flatten().find_map(mapping_of))
}

fn keys_of(schema: &Value) -> Option<&Keys> {
    mapping_of(schema)?["properties"].as_object()
}

fn description<'s>(name: &str, schema: &'s Value) -> &'s str {
    schema["description"].as_str().unwrap_or_else(|| panic!("give `{name}` a doc comment"))
}

/// The first sentence of a key's description, and the values that it may choose from.
fn sentence(name: &str, schema: &Value) -> String {
    let first = description(name, schema).split_inclusive(". ").next().unwrap().trim_end();
    let Some(choices) = schema.get("pattern").and(schema["examples"].as_array()) else {
        return first.to_owned();
    };
    let choices: Vec<String> = choices.iter().map(as_code).collect();
    match choices.split_last() {
        Some((last, others)) if !others.iter().any(|choice| first.contains(choice)) => {
            format!("{}: {} or {last}.", first.trim_end_matches('.'), others.join(", "))
        }
        _ => first.to_owned(),
    }
}

fn as_code(value: &Value) -> String {
    format!("`{}`", value.as_str().map_or_else(|| value.to_string(), str::to_owned))
}

fn default_of(name: &str, schema: &Value) -> Option<String> {
    let in_words = description(name, schema).split_once(" Default: ");
    let in_words = in_words.map(|(_, words)| words.trim_end_matches('.').to_owned());
    schema.get("default").map(as_code).or(in_words)
}

fn is_required(name: &str, parent: &Value) -> bool {
    let required = mapping_of(parent).and_then(|mapping| mapping["required"].as_array());
    required.is_some_and(|names| names.contains(&name.into()))
}

#[derive(Default)]
struct Page<'s> {
    text: String,
    /// Keys that several settings share are listed once, under this path.
    listed: Vec<(&'s Keys, String)>,
}

impl<'s> Page<'s> {
    fn of(config: &'s Value) -> String {
        let mut page = Self { text: format!("{INTRODUCTION}\n"), ..Self::default() };
        let (sections, general): (Vec<_>, Vec<_>) =
            keys_of(config).unwrap().iter().partition(|(_, schema)| keys_of(schema).is_some());
        for (name, schema) in general {
            page.add_key(&[name], schema, config);
        }
        for (name, schema) in sections {
            let need = if is_required(name, config) { " This section is required." } else { "" };
            page.text += &format!("\n## `{name}`\n\n{}{need}\n\n", sentence(name, schema));
            page.add_keys_below(&[name], schema);
        }
        page.text
    }

    fn add_keys_below(&mut self, path: &[&str], parent: &'s Value) {
        for (name, schema) in keys_of(parent).into_iter().flatten() {
            self.add_key(&[path, &[name]].concat(), schema, parent);
        }
    }

    fn add_key(&mut self, path: &[&str], schema: &'s Value, parent: &Value) {
        let name = path.last().unwrap();
        let indent = "  ".repeat(path.len().saturating_sub(2));
        let note = is_required(name, parent).then(|| "required".to_owned());
        let note = note.or(default_of(name, schema)).map(|note| format!(" ({note})"));
        self.text +=
            &format!("{indent}- `{name}`{}: {}", note.unwrap_or_default(), sentence(name, schema));
        let below = keys_of(schema);
        if let Some((_, first)) = self.listed.iter().find(|(keys, _)| Some(*keys) == below) {
            self.text += &format!(" It takes the keys of `{first}`.\n");
            return;
        }
        self.text.push('\n');
        self.listed.extend(below.map(|keys| (keys, path.join("."))));
        self.add_keys_below(path, schema);
    }
}

#[test]
fn the_settings_page_is_current() {
    let page = Page::of(&Workspace::empty().row("schema config"));
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/settings.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    let written = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    assert!(written == page, "run `UPDATE_DOCS=1 cargo test settings_page`");
}
