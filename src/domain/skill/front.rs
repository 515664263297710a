//! The frontmatter of SKILL.md. Public skills often depart from the Agent Skills specification, and each departure is a warning.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::id_of;
use crate::domain::protocol::{Problem, text_of};
use crate::support::words::tr;
use crate::support::yaml::{Document, Node};

const KEYS: [&str; 6] =
    ["name", "description", "license", "compatibility", "metadata", "allowed-tools"];
const MAX_NAME: usize = 64;

#[derive(Default)]
pub struct Front {
    pub id: String,
    pub description: String,
    pub version: Option<String>,
    pub traits: Traits,
}

/// What a skill declares of itself, for search to hold it to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Traits {
    /// None if it sets no limit.
    pub allowed_tools: Option<Vec<String>>,
    /// Such as `git` or `python3>=3.10`.
    pub programs: Vec<String>,
    pub outputs: Vec<String>,
    pub constraints: Vec<String>,
    pub cost: Option<f32>,
    /// Other words that people ask for it by. They are searched, and never shown.
    #[serde(skip)]
    pub keywords: String,
}

/// `Keeps formulas` and `keeps_formulas` are one constraint, and `.XLSX` is `xlsx`.
pub fn label(text: &str) -> String {
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("-")
        .to_lowercase()
}

/// The frontmatter, the body, and how many lines precede the body. `folder` stands in for a missing name.
pub fn read<'t>(
    file: &str,
    text: &'t str,
    folder: &str,
    problems: &mut Vec<Problem>,
) -> (Front, &'t str, usize) {
    let (mut front, body, lines_above) = match Document::frontmatter(file, text) {
        Ok((head, body, lines_above)) => {
            let front = from_yaml(&head.root(), folder);
            problems.extend(
                head.into_problems()
                    .into_iter()
                    .map(|problem| Problem { warning: true, ..problem }),
            );
            (front, body, lines_above)
        }
        Err(problem) => {
            problems.push(Problem { warning: true, ..problem });
            let (mut front, body, lines_above) = line_by_line(text);
            if let Ok((head, ..)) = Document::frontmatter(file, &without_description(text)) {
                front = Front { description: front.description, ..from_yaml(&head.root(), folder) };
            }
            (front, body, lines_above)
        }
    };
    let id =
        [front.id.as_str(), folder, "skill"].into_iter().map(plain_id).find(|id| !id.is_empty());
    front.id = id.unwrap_or_default();
    if front.description.is_empty() {
        let first_words = body
            .lines()
            .map(|line| line.trim_start_matches('#').trim())
            .find(|line| !line.is_empty());
        front.description = first_words.unwrap_or_default().chars().take(200).collect();
    }
    (front, body, lines_above)
}

pub fn plain_id(name: &str) -> String {
    let id = id_of(name);
    let is_plain = id.chars().all(|c| c.is_alphanumeric() || c == '_');
    (if is_plain { id } else { id_of(&label(name)) }).chars().take(MAX_NAME).collect()
}

/// Most YAML that does not parse has only an unquoted `: ` in its description, and the rest must still hold.
fn without_description(text: &str) -> String {
    text.split_inclusive('\n').filter(|line| !line.starts_with("description:")).collect()
}

/// `python3>=3.8,<4 git` names two.
fn programs(text: &str) -> Vec<String> {
    static NEED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\w[\w.+-]*(\s*,?\s*[<>=]+\s*[\d.]+)*").expect("a fixed pattern")
    });
    NEED.find_iter(text).map(|need| need.as_str().replace(' ', "")).collect()
}

fn line_by_line(text: &str) -> (Front, &str, usize) {
    let parts = text
        .trim_start_matches('\u{feff}')
        .strip_prefix("---")
        .and_then(|rest| rest.split_once("\n---"));
    let Some((head, body)) = parts else { return (Front::default(), text, 0) };
    let value = |key: &str| {
        head.lines()
            .find_map(|line| line.strip_prefix(key))
            .map(|rest| rest.trim().trim_matches(['"', '\'']).to_owned())
    };
    let traits = Traits {
        allowed_tools: value("allowed-tools:").map(|tools| tool_names(&tools)),
        ..Traits::default()
    };
    let (id, description) =
        (value("name:").unwrap_or_default(), value("description:").unwrap_or_default());
    (Front { id, description, version: None, traits }, body, head.lines().count())
}

fn from_yaml(root: &Node, folder: &str) -> Front {
    let extra: Vec<(String, Node)> =
        root.entries().into_iter().filter(|(key, _)| !KEYS.contains(&key.as_str())).collect();
    if let Some((_, first)) = extra.first() {
        let keys: Vec<&str> = extra.iter().map(|(key, _)| key.as_str()).collect();
        first.warn(tr!(
            "the specification has no `{keys}`; move that under `metadata`",
            keys = keys.join("`, `")
        ));
    }
    let name = root.require("name").and_then(|node| Some((node.text()?, node)));
    if let Some((name, node)) = &name {
        if label(name) != *name || name.chars().count() > MAX_NAME {
            node.warn(tr!("a name is up to {limit} lower-case letters and digits, with single hyphens between them", limit = MAX_NAME));
        } else if name != folder {
            node.warn(tr!("the name is not the folder's, `{folder}`; rename one", folder));
        }
    }
    let within = |node: Node, limit: usize| {
        let text = node.text()?.trim().to_owned();
        if !(1..=limit).contains(&text.chars().count()) {
            node.warn(tr!("give it from 1 to {limit} characters", limit));
        }
        Some(text)
    };
    root.get("compatibility").and_then(|node| within(node, 500));
    let metadata = root.get("metadata");
    for (key, node) in metadata.iter().flat_map(Node::entries) {
        if node.json().is_some_and(|value| value.is_array() || value.is_object()) {
            node.warn(tr!("`metadata` holds only text, and `{key}` is not", key));
        }
    }
    let declared = |key| metadata.as_ref().filter(|node| node.is_mapping())?.get(key);
    let text = |key| {
        declared(key).and_then(|node| node.json()).map(|value| joined(&value)).unwrap_or_default()
    };
    let labels = |key| {
        text(key).split([',', '，', ';']).map(label).filter(|item| !item.is_empty()).collect()
    };
    let traits = Traits {
        allowed_tools: root.get("allowed-tools").and_then(|node| allowed_tools(&node)),
        programs: programs(&text("programs")),
        outputs: labels("output"),
        constraints: labels("constraints"),
        keywords: text("keywords"),
        cost: declared("cost")
            .and_then(|node| node.text()?.trim().parse().ok())
            .filter(|cost: &f32| cost.is_finite()),
    };
    Front {
        id: name.map(|(name, _)| name).unwrap_or_default(),
        description: root
            .require("description")
            .and_then(|node| within(node, 1024))
            .unwrap_or_default(),
        version: declared("version").or(root.get("version")).and_then(|node| node.text()),
        traits,
    }
}

fn allowed_tools(node: &Node) -> Option<Vec<String>> {
    let value = node.json().filter(|value| !value.is_null())?;
    if value.as_str().is_none_or(|text| text.contains(',')) {
        node.warn(tr!("write `allowed-tools` as one line, with spaces between the tools"));
    }
    Some(tool_names(&joined(&value)))
}

fn joined(value: &Value) -> String {
    value.as_array().map_or_else(
        || text_of(value),
        |items| items.iter().map(text_of).collect::<Vec<_>>().join(","),
    )
}

/// `Bash(git add:*)` is one tool.
fn tool_names(text: &str) -> Vec<String> {
    let mut depth = 0u32;
    let is_between = |c: char| {
        depth = (depth + u32::from(c == '(')).saturating_sub(u32::from(c == ')'));
        depth == 0 && (c.is_whitespace() || matches!(c, ',' | '[' | ']'))
    };
    text.split(is_between).filter(|name| !name.is_empty()).map(str::to_owned).collect()
}
