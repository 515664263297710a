//! What a skill's script may use.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::files::MIB;
use crate::support::words::tr;
use crate::support::yaml::{FromYaml, Later, Node, section};

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(1);

pub struct SandboxSettings {
    pub timeout: Duration,
    pub memory: Size,
    pub output: Size,
    /// What scripts may read beside their package and their interpreter.
    pub read: Vec<PathBuf>,
    /// Which scripts run where the system cannot confine them.
    pub unconfined: Unconfined,
    pub line: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Unconfined {
    Nothing,
    /// Only those that come with Signalbox.
    Shipped,
    Everything,
}

section! {
    pub(super) struct SandboxKeys<'d> {
        /// How long a script may run, its calls included.
        #[key(schema = json!({"default": DEFAULT_TIMEOUT.as_written()}))]
        timeout: Option<Later<'d, Duration>>,
        /// The most memory for each process, and the largest file that it writes.
        memory: Size = Size(512 * MIB),
        /// How much it may print, on each of stdout and stderr.
        output: Size = Size(MIB),
        /// More files and folders that scripts may read and run.
        read: Vec<Later<'d, String>> = Vec::new(),
        /// Where the system cannot confine scripts, `true` runs none and `false` runs all. Default:
        /// only shipped scripts run.
        required: Option<bool>,
    }
}

impl SandboxSettings {
    pub fn is_required(&self) -> bool {
        self.unconfined == Unconfined::Nothing
    }

    pub(super) fn new(root: &Path, keys: SandboxKeys, node: Option<Node>) -> Self {
        let timeout = keys.timeout.and_then(|node| {
            node.accept(
                Some(node.value()?)
                    .filter(|span| !span.is_zero())
                    .ok_or_else(|| tr!("give it more than no time")),
            )
        });
        let readable = |node: &Node| {
            let path = root.join(node.setting()?);
            if !path.exists() {
                node.warn(tr!(
                    "{path} does not exist; mend the path, or remove it",
                    path = path.display()
                ));
            }
            Some(path)
        };
        Self {
            timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
            memory: keys.memory,
            output: keys.output,
            read: keys.read.iter().filter_map(|node| readable(node)).collect(),
            unconfined: match keys.required {
                Some(true) => Unconfined::Nothing,
                None => Unconfined::Shipped,
                Some(false) => Unconfined::Everything,
            },
            line: node.as_ref().map_or(1, Node::line),
        }
    }
}

/// A number of bytes, in whole KiB.
#[derive(Clone, Copy)]
pub struct Size(pub u64);

const UNITS: [(&str, u64); 3] = [("GiB", 1 << 30), ("MiB", MIB), ("KiB", 1 << 10)];

impl FromStr for Size {
    type Err = String;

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
        read()
            .map(Self)
            .ok_or_else(|| tr!("expected a whole size such as `64KiB`, `256MiB` or `2GiB`"))
    }
}

impl FromYaml<'_> for Size {
    fn read(node: &Node) -> Option<Self> {
        node.accept(node.setting()?.parse())
    }

    fn schema() -> Value {
        json!({"type": "string", "examples": ["64KiB", "256MiB", "2GiB"]})
    }

    fn as_written(&self) -> Option<Value> {
        Some(self.to_string().into())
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
