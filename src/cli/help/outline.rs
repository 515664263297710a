//! The groups of commands, with each one's examples and notes, from `assets/help/commands.yaml`.
//! They are data because an example names skills and tables, which no code may.

use clap::Command;
use indexmap::IndexMap;
use serde::Deserialize;

pub const FILE: &str = include_str!("../../../assets/help/commands.yaml");

#[derive(Default, Deserialize)]
#[serde(transparent)]
pub struct Outline {
    pub groups: Vec<Group>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Group {
    pub title: String,
    /// By path, such as `skill add`.
    pub commands: IndexMap<String, Entry>,
}

/// The file's first lines explain the fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub examples: Vec<String>,
    pub more: Option<String>,
    pub exit: Option<String>,
    #[cfg_attr(not(test), expect(dead_code, reason = "a test writes it into docs/commands.md"))]
    pub json: Option<String>,
}

impl Outline {
    /// A test proves that the file parses.
    pub fn read() -> Self {
        serde_yaml::from_str(FILE).unwrap_or_default()
    }

    pub fn entries(&self) -> impl Iterator<Item = (&String, &Entry)> {
        self.groups.iter().flat_map(|group| &group.commands)
    }

    /// A command's place in the whole list, and its entry.
    pub fn find(&self, path: &str) -> Option<(usize, &Entry)> {
        let mut entries = self.entries().enumerate();
        entries.find_map(|(place, (known, entry))| (known == path).then_some((place, entry)))
    }

    /// The paragraphs of a command's help. `order cancel` exits as `order` does.
    pub fn notes(&self, path: &str) -> Vec<&str> {
        let entry = |path| self.find(path).map(|(_, entry)| entry);
        let exit = |path| entry(path)?.exit.as_deref();
        let more = entry(path).and_then(|entry| entry.more.as_deref());
        more.into_iter().chain(exit(path).or_else(|| exit(split(path).0))).collect()
    }
}

/// What is typed after `signalbox` to name a command of a built grammar.
pub fn path_of(command: &Command) -> &str {
    command.get_bin_name().and_then(|name| name.split_once(' ')).map_or("", |(_, path)| path)
}

/// The path of the command above, and the command's own name.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once(' ').unwrap_or(("", path))
}
