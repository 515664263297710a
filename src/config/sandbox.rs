//! What a skill's script may use.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use super::read::setting;
use crate::files::MIB;
use crate::yaml::Node;

pub struct SandboxSettings {
    pub timeout: Duration,
    pub memory: Size,
    pub output: Size,
    /// What scripts may read beside their package and their interpreter.
    pub read: Vec<PathBuf>,
    /// No script runs where the system cannot confine it.
    pub required: bool,
    pub line: usize,
}

impl SandboxSettings {
    pub(super) fn read(root: &Path, node: Option<Node>) -> Self {
        let node = node
            .inspect(|node| node.only_keys(&["timeout", "memory", "output", "read", "required"]));
        let get = |key| node.as_ref()?.get(key);
        let size = |key| get(key).and_then(|node| node.accept(setting(&node)?.parse::<Size>()));
        let timeout = get("timeout").and_then(|node| {
            node.accept(
                Some(node.duration()?)
                    .filter(|span| !span.is_zero())
                    .ok_or("give it more than no time"),
            )
        });
        let readable = |node: &Node| {
            let path = root.join(setting(node)?);
            if !path.exists() {
                node.warn(format!(
                    "{} does not exist; mend the path, or remove it",
                    path.display()
                ));
            }
            Some(path)
        };
        Self {
            timeout: timeout.unwrap_or(Duration::from_mins(1)),
            memory: size("memory").unwrap_or(Size(512 * MIB)),
            output: size("output").unwrap_or(Size(MIB)),
            read: get("read")
                .iter()
                .flat_map(Node::items)
                .filter_map(|node| readable(&node))
                .collect(),
            required: get("required").and_then(|flag| flag.parse()).unwrap_or(false),
            line: node.as_ref().map_or(1, Node::line),
        }
    }
}

/// A number of bytes, in whole KiB.
#[derive(Clone, Copy)]
pub struct Size(pub u64);

const UNITS: [(&str, u64); 3] = [("GiB", 1 << 30), ("MiB", MIB), ("KiB", 1 << 10)];

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = || {
            let (count, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
            let is_spelling = |name: &str| {
                [name, &name[..1], &name.replace('i', "")]
                    .iter()
                    .any(|known| known.eq_ignore_ascii_case(unit.trim()))
            };
            let (_, bytes) = UNITS.iter().find(|(name, _)| is_spelling(name))?;
            count.parse::<u64>().ok()?.checked_mul(*bytes).filter(|total| *total > 0)
        };
        read().map(Self).ok_or("expected a whole size such as `64KiB`, `256MiB` or `2GiB`")
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, bytes) = UNITS
            .into_iter()
            .find(|(_, bytes)| self.0.is_multiple_of(*bytes))
            .unwrap_or(("bytes", 1));
        write!(f, "{} {name}", self.0 / bytes)
    }
}
