//! Reads a YAML file key by key, so that every problem in it is reported at once, with its line.

mod outline;
mod section;
mod strays;
mod values;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;
use std::time::Duration;

use regex::{Captures, Regex};
use serde::de::DeserializeOwned;
use serde_yaml::Value;

use crate::domain::protocol::Problem;
use crate::support::words::{Text, suggest, text, tr};

pub use section::Key;
pub(crate) use section::section;
pub use values::{Form, FromYaml, Later, file_schema};

const MAX_BYTES: usize = 1 << 20;

static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}").expect("a fixed pattern"));

/// The name of an environment variable that a setting needs.
#[derive(Clone, Debug, PartialEq)]
pub struct Unset(String);

impl Unset {
    pub fn message(&self) -> Text {
        text!("the environment variable {name} is not set; export it", name = self.0)
    }
}

impl std::error::Error for Unset {}

/// In English, as it goes on record in the place of a backend's address.
impl std::fmt::Display for Unset {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message().in_english())
    }
}

fn unset_in(text: &str) -> impl Iterator<Item = Unset> {
    let names = VARIABLE.captures_iter(text).map(|found| found[1].to_owned());
    names.filter(|name| std::env::var(name).is_err()).map(Unset)
}

pub struct Document {
    file: String,
    root: Value,
    /// By path, such as `alerts.0.when`.
    lines: HashMap<String, usize>,
    lines_above: usize,
    strays: Vec<strays::Stray>,
    /// None if it may not read the environment. Otherwise, the sections that may lack a variable.
    optional_sections: Option<&'static [&'static str]>,
    unset: RefCell<Vec<Problem>>,
    problems: RefCell<Vec<Problem>>,
}

impl Document {
    pub fn parse(file: &str, text: &str) -> Result<Self, Problem> {
        Self::embedded(file, text, 0)
    }

    /// YAML that starts after `lines_above` lines of a larger file.
    pub fn embedded(file: &str, text: &str, lines_above: usize) -> Result<Self, Problem> {
        if text.len() > MAX_BYTES {
            return Err(Problem::error(
                file,
                lines_above + 1,
                tr!("the YAML is over the limit of 1 MiB"),
            ));
        }
        let text = text.trim_start_matches('\u{feff}');
        let strays = strays::find(text);
        let problem = |line, why: String| match strays::near(&strays, line) {
            Some(stray) => {
                let message = tr!("{cause}. As it stands: {why}", cause = stray.message, why);
                Problem::error(file, lines_above + stray.line, message)
            }
            None => Problem::error(file, lines_above + line, why),
        };
        let lines = outline::lines_by_path(text).map_err(|(line, why)| problem(line, why))?;
        let merged = |mut root: Value| root.apply_merge().map(|()| root);
        let root = serde_yaml::from_str(text)
            .and_then(merged)
            .map_err(|error| problem(error.location().map_or(1, |at| at.line()), invalid(error)))?;
        Ok(Self {
            file: file.to_owned(),
            root,
            lines,
            lines_above,
            strays,
            optional_sections: None,
            unset: RefCell::default(),
            problems: RefCell::default(),
        })
    }

    /// Lets its settings read the environment. That is for the operator's files, never a skill's.
    /// In `optional_sections`, a variable that is not set goes to [`Self::take_unset`], and is no problem.
    pub fn with_environment(self, optional_sections: &'static [&'static str]) -> Self {
        Self { optional_sections: Some(optional_sections), ..self }
    }

    pub fn take_unset(&self) -> Vec<Problem> {
        self.unset.take()
    }

    /// The frontmatter of a Markdown file, the body after it, and how many lines precede the body.
    pub fn frontmatter<'t>(file: &str, text: &'t str) -> Result<(Self, &'t str, usize), Problem> {
        let text = text.trim_start_matches('\u{feff}');
        let mut offset = 0;
        let mut opened = None;
        for (index, line) in text.split_inclusive('\n').enumerate() {
            match (line.trim(), opened) {
                ("---", None) => opened = Some((offset + line.len(), index + 1)),
                ("---", Some((start, above))) => {
                    let head = Self::embedded(file, &text[start..offset], above)?;
                    return Ok((head, &text[offset + line.len()..], index + 1));
                }
                ("", None) | (_, Some(_)) => {}
                (_, None) => break,
            }
            offset += line.len();
        }
        if let Some(stray) = strays::find(text).into_iter().find(|stray| stray.line == 1) {
            return Err(Problem::error(file, 1, stray.message));
        }
        Err(Problem::error(
            file,
            1,
            tr!("no frontmatter; start the file with YAML between two `---` lines"),
        ))
    }

    pub fn root(&self) -> Node<'_> {
        Node { document: self, value: &self.root, path: String::new() }
    }

    pub fn into_problems(self) -> Vec<Problem> {
        let mut problems = self.problems.into_inner();
        let causes: BTreeMap<usize, &String> = problems
            .iter()
            .filter(|problem| !problem.warning)
            .filter_map(|problem| {
                strays::near(&self.strays, problem.line.saturating_sub(self.lines_above))
            })
            .map(|stray| (self.lines_above + stray.line, &stray.message))
            .collect();
        problems.extend(
            causes.into_iter().map(|(line, message)| Problem::error(&self.file, line, message)),
        );
        problems
    }
}

/// A value in a document. A reader that finds it wrong notes a problem and returns `None`.
#[derive(Clone)]
pub struct Node<'d> {
    document: &'d Document,
    value: &'d Value,
    path: String,
}

impl<'d> Node<'d> {
    pub fn file(&self) -> &'d str {
        &self.document.file
    }

    pub fn line(&self) -> usize {
        let ancestors =
            std::iter::successors(Some(self.path.as_str()), |path| Some(path.rsplit_once('.')?.0));
        let line = ancestors.filter_map(|path| self.document.lines.get(path)).next();
        self.document.lines_above + line.unwrap_or(&1)
    }

    pub fn problem(&self, message: impl Into<String>) {
        self.document.problems.borrow_mut().push(Problem::error(self.file(), self.line(), message));
    }

    pub fn warn(&self, message: impl Into<String>) {
        self.document.problems.borrow_mut().push(Problem::warning(
            self.file(),
            self.line(),
            message,
        ));
    }

    /// The value of a step that may fail, or else a problem at this node.
    pub fn accept<T>(&self, result: Result<T, impl std::fmt::Display>) -> Option<T> {
        result.map_err(|fault| self.problem(tr!("{key}: {fault}", key = self.name(), fault))).ok()
    }

    pub fn is_mapping(&self) -> bool {
        self.value.is_mapping()
    }

    pub fn is_list(&self) -> bool {
        self.value.is_sequence()
    }

    /// Notes each key that is not among `known`.
    pub fn only_keys(&self, known: &[&str]) {
        for (key, node) in self.entries() {
            if !known.contains(&key.as_str()) {
                node.problem(tr!(
                    "unknown key `{key}`; {remedy}",
                    key,
                    remedy = suggest(&key, known.iter().copied())
                ));
            }
        }
    }

    /// A key that is absent or null gives `None`.
    pub fn get(&self, key: &str) -> Option<Self> {
        self.value.get(key).filter(|value| !value.is_null()).map(|value| self.child(key, value))
    }

    pub fn require(&self, key: &str) -> Option<Self> {
        self.get(key).or_else(|| self.lacks(key))
    }

    /// Notes that a key is missing.
    pub fn lacks<T>(&self, key: &str) -> Option<T> {
        self.problem(tr!("{owner} lacks `{key}`; add it", owner = self.name(), key));
        None
    }

    pub fn entries(&self) -> Vec<(String, Self)> {
        let Some(mapping) = self.value.as_mapping() else {
            return self.not_a(tr!("`key: value` pairs"));
        };
        let entry = |(key, value)| {
            let key = scalar(key).unwrap_or_default();
            (key.clone(), self.child(&key, value))
        };
        mapping.iter().map(entry).collect()
    }

    pub fn items(&self) -> Vec<Self> {
        let Some(items) = self.value.as_sequence() else {
            return self.not_a(tr!("a list"));
        };
        items
            .iter()
            .enumerate()
            .map(|(index, value)| self.child(&index.to_string(), value))
            .collect()
    }

    /// Any single value, as it would be typed.
    pub fn text(&self) -> Option<String> {
        self.accept(scalar(self.value).ok_or_else(|| {
            tr!("expected a single value; quote it if it holds `: ` or starts with `{` or `[`")
        }))
    }

    /// Text, with each `${NAME}` read from the environment if the document allows that.
    pub fn setting(&self) -> Option<String> {
        let text = self.text()?;
        let Some(optional) = self.document.optional_sections else { return Some(text) };
        let is_optional = optional.iter().any(|section| self.path.starts_with(section));
        let list = if is_optional { &self.document.unset } else { &self.document.problems };
        let mut missing = unset_in(&text).peekable();
        if missing.peek().is_some() {
            list.borrow_mut().extend(missing.map(|unset| {
                Problem::error(self.file(), self.line(), unset.message().to_string())
            }));
            return None;
        }
        let value = |found: &Captures| std::env::var(&found[1]).unwrap_or_default();
        Some(VARIABLE.replace_all(&text, value).into_owned())
    }

    /// The first variable that is named anywhere in this value, and is not set.
    pub fn unset_variable(&self) -> Option<Unset> {
        self.document.optional_sections?;
        unset_in(&serde_yaml::to_string(self.value).ok()?).next()
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Option<T> {
        self.accept(T::deserialize(self.value))
    }

    pub fn json(&self) -> Option<serde_json::Value> {
        self.accept(serde_json::to_value(self.value))
    }

    pub fn duration(&self) -> Option<Duration> {
        let parsed = humantime::parse_duration(&self.text()?);
        self.accept(
            parsed.map_err(|_| tr!("expected a length of time such as `30s`, `15m` or `2h`")),
        )
    }

    fn name(&self) -> String {
        if self.path.is_empty() { tr!("the file") } else { format!("`{}`", self.path) }
    }

    fn child(&self, key: &str, value: &'d Value) -> Self {
        let path =
            if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) };
        Self { document: self.document, value, path }
    }

    fn not_a<T>(&self, shape: String) -> Vec<T> {
        if !self.value.is_null() {
            self.problem(tr!("{key} must be {shape}", key = self.name(), shape));
        }
        Vec::new()
    }
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        Value::Bool(flag) => Some(flag.to_string()),
        _ => None,
    }
}

fn invalid(error: impl std::fmt::Display) -> String {
    tr!(
        "not valid YAML: {error}; check the indentation, and quote values that hold `: ` or ` #`",
        error
    )
}
