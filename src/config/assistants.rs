//! The assistants in `config/agents/`: each a Markdown file whose frontmatter equips it and whose body is its soul.

use std::path::Path;

use reqwest::Url;
use reqwest::header::HeaderMap;

use super::agent_file::AgentFile;
use super::model::ModelKeys;
use super::{ModelSettings, Vars, Written, backends};
use crate::domain::protocol::Problem;
use crate::support::files;
use crate::support::words::tr;
use crate::support::yaml::{Document, FromYaml, Node, Unset, section};

pub const FOLDER: &str = "config/agents";
/// Who answers when nobody is named. A workspace that does not declare it has a plain one.
pub const DEFAULT: &str = "dispatcher";
/// In a list of skills: every published one.
pub const ALL_SKILLS: &str = "*";

#[derive(Default)]
pub struct Assistant {
    pub name: String,
    pub file: String,
    pub description: String,
    pub soul: String,
    pub skills: Vec<Written>,
    /// Collections that it searches whatever the routing says.
    pub indexes: Vec<Written>,
    /// None for the workspace's.
    pub model: Option<ModelSettings>,
    pub servers: Vec<(String, McpServer)>,
}

/// Has no `Debug`, as both kinds carry secrets.
pub enum McpServer {
    Command { words: Vec<String>, env: Vec<(String, String)> },
    Http { url: Url, headers: HeaderMap },
    Unset(Unset),
}

pub(super) fn read_all(
    root: &Path,
    vars: &Vars,
    problems: &mut Vec<Problem>,
    unset: &mut Vec<Problem>,
) -> Vec<Assistant> {
    let entries = std::fs::read_dir(root.join(FOLDER)).into_iter().flatten().flatten();
    let mut names: Vec<String> =
        entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.retain(|name| {
        !name.starts_with('.') && !name.ends_with('~') && !name.eq_ignore_ascii_case("readme.md")
    });
    names.sort();
    let mut assistants = Vec::new();
    for name in names {
        let file = format!("{FOLDER}/{name}");
        match name.to_lowercase().strip_suffix(".md") {
            Some(name) => assistants.extend(read(root, name, &file, vars, problems, unset)),
            None => problems.push(Problem::warning(
                &file,
                1,
                tr!("it is not read; an assistant is a NAME.md file"),
            )),
        }
    }
    if !assistants.iter().any(|assistant| assistant.name == DEFAULT) {
        let soul =
            "You help a dispatcher to understand alerts and the data behind them.".to_owned();
        assistants.push(Assistant { name: DEFAULT.to_owned(), soul, ..Assistant::default() });
    }
    assistants.sort_by_key(|assistant| assistant.name != DEFAULT);
    assistants
}

fn read(
    root: &Path,
    name: &str,
    file: &str,
    vars: &Vars,
    problems: &mut Vec<Problem>,
    unset: &mut Vec<Problem>,
) -> Option<Assistant> {
    let text = files::read_definition(root, file).map_err(|problem| problems.push(problem)).ok()?;
    let (head, soul, _) =
        Document::frontmatter(file, &text).map_err(|problem| problems.push(problem)).ok()?;
    let head = head.with_environment(&["model.api_key", "model.url", "model.headers"]);
    let top = head.root();
    top.only_keys(&["description", "skills", "indexes", "model", "mcp"]);
    if soul.trim().is_empty() {
        top.problem(tr!(
            "the soul is missing; describe the assistant's role below the second `---`"
        ));
    }
    let written = |node: Node| Some(Written { text: node.text()?, line: node.line() });
    let servers = top.get("mcp").map(|servers| servers.entries()).unwrap_or_default();
    let assistant = Assistant {
        name: name.to_owned(),
        file: file.to_owned(),
        description: top.get("description").and_then(|node| node.text()).unwrap_or_default(),
        soul: vars.fill(soul.trim()),
        skills: top.get("skills").iter().flat_map(Node::items).filter_map(written).collect(),
        indexes: top.get("indexes").iter().flat_map(Node::items).filter_map(written).collect(),
        model: top
            .get("model")
            .and_then(|node| ModelKeys::read(&node))
            .map(|keys| ModelSettings::new(root, keys, &AgentFile::default(), problems)),
        servers: servers
            .iter()
            .filter_map(|(name, node)| Some((name.clone(), server(node)?)))
            .collect(),
    };
    for (_, node) in &servers {
        unset.extend(
            node.unset_variable()
                .map(|unset| Problem::error(file, node.line(), unset.message().to_string())),
        );
    }
    unset.extend(head.take_unset());
    problems.extend(head.into_problems());
    Some(assistant)
}

section! {
    struct HttpKeys {
        url: Url,
        headers: HeaderMap,
    }
}

fn server(node: &Node) -> Option<McpServer> {
    if let Some(variable) = node.unset_variable() {
        return Some(McpServer::Unset(variable));
    }
    if node.get("url").is_some() {
        let HttpKeys { url, headers } = HttpKeys::read(node)?;
        return Some(McpServer::Http { url, headers });
    }
    node.only_keys(&["command", "env", "url"]);
    let words = node.require("command")?.items().iter().filter_map(Node::setting).collect();
    let env = node.get("env").map(|env| env.entries()).unwrap_or_default();
    Some(McpServer::Command {
        words,
        env: env.into_iter().filter_map(|(name, value)| Some((name, value.setting()?))).collect(),
    })
}

impl McpServer {
    /// Whatever it was given that may be a credential.
    pub fn secrets(&self) -> Vec<String> {
        let mut secrets: Vec<&str> = match self {
            Self::Unset(_) => Vec::new(),
            Self::Command { env, .. } => env.iter().map(|(_, value)| value.as_str()).collect(),
            Self::Http { url, headers } => {
                let sensitive = headers.values().filter(|value| value.is_sensitive());
                let words =
                    sensitive.filter_map(|value| value.to_str().ok()?.split_whitespace().last());
                words.chain(url.query()).chain(url.password()).collect()
            }
        };
        secrets.retain(|secret| secret.len() >= backends::SHORTEST_SECRET);
        secrets.into_iter().map(str::to_owned).collect()
    }
}
