//! The settings in `config/signalbox.yaml`.

mod access;
mod agent_file;
mod api_tables;
mod assistants;
mod backends;
mod budgets;
mod kafka;
mod model;
mod named_files;
mod projection;
mod queries;
mod read;
mod sandbox;
mod search;
mod source;
mod state;
mod team;
mod values;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use regex::{Captures, Regex};

use crate::domain::bkn::{Network, Projection};
use crate::domain::expr::WrittenExpr;
use crate::domain::protocol::{Problem, ServerLimits, named_enum};
use crate::support::yaml::{Form, FromYaml, Node, section};

pub use access::{ClientAuth, Csrf, Login, OAuth2};
pub use agent_file::place as agent_file;
pub use api_tables::ApiTable;
pub use assistants::{
    ALL_SKILLS, Assistant, DEFAULT as DEFAULT_ASSISTANT, FOLDER as ASSISTANTS_FOLDER, McpServer,
};
pub use backends::{Address, Backend, Backends, DEFAULT as DEFAULT_BACKEND};
pub use budgets::{Budget, period_around};
pub use kafka::SaslMechanism;
pub use model::{ModelFlags, ModelMode, ModelSettings, PROMPT_FILE, STOCK_PROMPT};
pub use projection::ProjectionSettings;
pub use queries::{FOLDER as QUERIES_FOLDER, Query};
pub use read::schema;
pub use sandbox::{SandboxSettings, Size, Unconfined};
pub use search::{Endpoint, SearchSettings};
pub use source::{SourceAddress, SourceSettings};
pub use state::{StateAddress, with_state};
pub use team::{ChatService, Outgoing, Webhooks};

pub const FILE: &str = "config/signalbox.yaml";
/// Where a workspace keeps what it writes.
pub const STATE_FOLDER: &str = ".signalbox";

pub struct Config {
    pub root: PathBuf,
    pub source: SourceSettings,
    pub state: StateAddress,
    pub backends: Backends,
    pub dispatch: DispatchMode,
    pub auto: AutoLimits,
    /// Empty if the config names none.
    pub currency: String,
    pub timezone: jiff::tz::TimeZone,
    pub calendar: crate::domain::protocol::Calendar,
    pub projection: Option<ProjectionSettings>,
    pub budgets: Vec<Budget>,
    pub sandbox: SandboxSettings,
    pub alerts: Vec<RuleSettings>,
    pub initial_routes: Vec<InitialRoute>,
    pub model: ModelSettings,
    /// From `agent.json`. If there are any, no other skill may run.
    pub allowed_skills: Vec<String>,
    pub skills: BTreeMap<String, SkillSettings>,
    pub vars: Vars,
    pub search: SearchSettings,
    /// The default one first.
    pub assistants: Vec<Assistant>,
    pub server: ServerLimits,
    pub webhooks: Webhooks,
    /// Whoever started a run may approve it. By default they may, unless they came through a server.
    pub self_approval: Option<bool>,
    pub retention: Retention,
    /// The environment variables that are missing, and stop only what needs them.
    pub unset: Vec<Problem>,
}

section! {
    /// How long things are kept. What has no setting is kept for good.
    pub struct Retention {
        /// One that a run refers to is always kept.
        pub snapshots: Option<Duration>,
        /// The files that plans take and make.
        pub artifacts: Option<Duration>,
    }
}

impl Config {
    pub fn compile_projection(
        &self,
        network: &Network,
        problems: &mut Vec<Problem>,
    ) -> Option<Projection> {
        self.projection.as_ref()?.compile(network, problems)
    }

    /// As much of the config as could be read, even if it adds to `problems`.
    pub fn load(root: &Path, problems: &mut Vec<Problem>) -> Option<Self> {
        read::config(root, problems)
    }
}

section! {
    /// What the operator adds to a skill that has an `Entry shell:` line.
    pub struct SkillSettings {
        pub object_type: Written,
        /// Expressions, by the slot that they fill or the environment variable that they become.
        pub inputs: indexmap::IndexMap<String, Written>,
        /// Conditions without which it is no candidate.
        pub requires: Vec<Written> = Vec::new(),
    }
}

section! {
    pub struct InitialRoute {
        pub object_type: Written,
        #[key(name = "where")]
        pub expression: Written,
        pub skills: Vec<String>,
    }
}

named_enum! {
    DispatchMode {
        Manual = "manual",
        Auto = "auto",
    }
}

section! {
    /// The brakes on automatic dispatch.
    pub struct AutoLimits {
        /// At most `rate` actions in any stretch of `per`.
        pub rate: u32 as NonZeroU32 = 30,
        pub per: Duration = Duration::from_mins(1),
        pub max_snapshot_age: Duration = Duration::from_hours(1),
        /// After this many calls in a row that a backend did not accept, it is left alone for
        /// `cooldown`.
        pub failures: u32 as NonZeroU32 = 3,
        pub cooldown: Duration = Duration::from_mins(5),
        /// How often in a day it takes up one alert that is open again.
        pub repeats: u32 = 2,
        /// How long it waits for further alerts that could share a call.
        pub gather: Duration = Duration::from_secs(3),
        /// How long an alert that is due again waits, as an ERP may book one event in two commits.
        pub settle: Duration = Duration::from_secs(5),
        pub doubt: DoubtLimits,
    }
}

section! {
    /// When the data is in doubt, which holds all that is sent with no person looking.
    pub struct DoubtLimits {
        /// More than this share of a type's instances became due within ten minutes.
        pub opened: Share = Share(0.5),
        /// Fewer instances than this are never a cause for doubt.
        pub alerts: u32 = 10,
        #[key(name = "removed")]
        _removed: Option<NoEffect>,
        #[key(name = "rows")]
        _rows: Option<NoEffect>,
    }
}

/// A key of config version 1 that no longer sets anything.
struct NoEffect;

impl FromYaml<'_> for NoEffect {
    fn read(node: &Node) -> Option<Self> {
        node.warn("this setting has no effect; delete it");
        Some(Self)
    }

    fn schema() -> serde_json::Value {
        serde_json::json!({"deprecated": true})
    }
}

/// From 0 to 1.
#[derive(Clone, Copy)]
pub struct Share(pub f64);

section! {
    pub struct RuleSettings {
        pub id: String,
        pub object_type: Written,
        #[key(schema = WrittenExpr::schema())]
        pub when: Written,
        #[key(schema = WrittenExpr::schema())]
        pub severity: Option<Written>,
        #[key(schema = WrittenExpr::schema(), goes_with = Some("threshold"))]
        pub level: Option<Written>,
        #[key(schema = WrittenExpr::schema(), goes_with = Some("level"))]
        pub threshold: Option<Written>,
        /// Firing again this soon after resolving is the same alert.
        pub hold: Option<Duration>,
        /// A handled alert that lasts this long is marked.
        pub overdue: Option<Duration>,
        /// Scores each `candidate`, and the lowest wins. Without it, the first candidate does.
        #[key(schema = WrittenExpr::schema())]
        pub choose: Option<Written>,
        /// Why `candidate` won over `runner_up`, in a buyer's words. `{EXPR}` is filled in.
        #[key(goes_with = Some("choose"))]
        pub because: Option<Form<Written, Translated>>,
        /// Further columns for the console's list: each title, and an expression.
        pub columns: indexmap::IndexMap<String, Written>,
    }
}

section! {
    pub struct Translated {
        pub en: Written,
        pub zh: Option<Written>,
    }
}

/// Text whose meaning another module checks, with the line to blame.
#[derive(Debug, Clone)]
pub struct Written {
    pub text: String,
    pub line: usize,
}

/// The values of `{{NAME}}` in .bkn and SKILL.md files.
#[derive(Clone, Default)]
pub struct Vars(BTreeMap<String, String>);

impl Vars {
    /// Leaves a name that has no value as it is, and any that would add more than a file may hold.
    pub fn fill(&self, text: &str) -> String {
        const MAX_FILLED: usize = 1 << 20;
        static PLACEHOLDER: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\{\{ *([A-Za-z0-9_]+) *\}\}").expect("a fixed pattern"));
        let mut room = MAX_FILLED;
        let value = |found: &Captures| {
            let value = self.0.get(&found[1]).filter(|value| value.len() <= room);
            room -= value.map_or(0, String::len);
            value.cloned().unwrap_or_else(|| found[0].to_owned())
        };
        PLACEHOLDER.replace_all(text, value).into_owned()
    }
}
