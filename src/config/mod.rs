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
use crate::support::words::tr;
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
        /// How long a snapshot is kept, unless a run refers to it. The one that was current when
        /// the span began is kept too.
        pub snapshots: Option<Duration>,
        /// How long the files of plans are kept. Those of a run that has not ended, or waits on a
        /// person, are always kept.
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
        /// The type that it acts on.
        pub object_type: Written,
        /// Expressions, by the slot or environment variable that each fills.
        pub inputs: indexmap::IndexMap<String, Written>,
        /// Conditions without which it is no candidate.
        pub requires: Vec<Written> = Vec::new(),
    }
}

section! {
    pub struct InitialRoute {
        /// The type that it routes.
        pub object_type: Written,
        /// The condition that picks its rows.
        #[key(name = "where")]
        pub expression: Written,
        /// The skills to try, in order.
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
        /// The most actions in any stretch of `per`. Resends and resumed plans count, and a shared
        /// call counts once.
        pub rate: u32 as NonZeroU32 = 30,
        /// The stretch of time for `rate`.
        pub per: Duration = Duration::from_mins(1),
        /// Nothing is sent from an older snapshot.
        pub max_snapshot_age: Duration = Duration::from_hours(1),
        /// After this many failed calls in a row, a backend is left alone. Once one request has
        /// been refused this often, the wait doubles each time, up to a day.
        pub failures: u32 as NonZeroU32 = 3,
        /// How long a failing backend or a failed alert is left alone.
        pub cooldown: Duration = Duration::from_mins(5),
        /// How often in 24 hours an alert that is open again is taken up.
        pub repeats: u32 = 2,
        /// How long to wait for more alerts that could share a call. `dispatch once` does not wait.
        pub gather: Duration = Duration::from_secs(3),
        /// How long an alert that is due again waits for an ERP's second commit. It applies where
        /// the source is streamed or polled.
        pub settle: Duration = Duration::from_secs(5),
        /// When the data counts as doubtful, which stops all unattended calls.
        pub doubt: DoubtLimits,
    }
}

section! {
    /// When the data is in doubt, which holds all that is sent with no person looking.
    pub struct DoubtLimits {
        /// It does if more than this share of a type's instances became due within ten minutes.
        pub opened: Share = Share(0.5),
        /// Fewer instances than this never cause doubt.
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
        node.warn(tr!("this setting has no effect; delete it"));
        Some(Self)
    }

    fn schema() -> serde_json::Value {
        serde_json::json!({"deprecated": true, "description": "This has no effect."})
    }
}

/// From 0 to 1.
#[derive(Clone, Copy)]
pub struct Share(pub f64);

section! {
    pub struct RuleSettings {
        /// The rule's name.
        pub id: String,
        /// The type that it is about.
        pub object_type: Written,
        /// The condition that raises an alert.
        #[key(schema = WrittenExpr::schema())]
        pub when: Written,
        /// `info`, `warning` or `critical`, or an expression that gives one. Any other result
        /// counts as `warning`. Default: `warning`.
        #[key(schema = WrittenExpr::schema())]
        pub severity: Option<Written>,
        /// An expression that is drawn as a gauge against `threshold`.
        #[key(schema = WrittenExpr::schema(), goes_with = Some("threshold"))]
        pub level: Option<Written>,
        /// The gauge's mark, which comes as a pair with `level`.
        #[key(schema = WrittenExpr::schema(), goes_with = Some("level"))]
        pub threshold: Option<Written>,
        /// Firing again this soon after resolving is the same alert. An awaited order outlasts it.
        /// Default: `0s`.
        pub hold: Option<Duration>,
        /// An alert that is taken care of, and still fires after this long, needs attention.
        pub overdue: Option<Duration>,
        /// A score for each `candidate`, of which the lowest wins. Default: the order of the
        /// bindings.
        #[key(schema = WrittenExpr::schema())]
        pub choose: Option<Written>,
        /// Why `candidate` won over `runner_up`, as text with `{EXPR}` slots. It needs `choose`.
        #[key(goes_with = Some("choose"))]
        pub because: Option<Form<Written, Translated>>,
        /// More columns for the console's list, each a title and an expression. They decide
        /// nothing. Numbers are rounded to two places, and a value that cannot be worked out is
        /// blank. A title may be written `English / 中文`.
        pub columns: indexmap::IndexMap<String, Written>,
    }
}

section! {
    pub struct Translated {
        /// The text in English.
        pub en: Written,
        /// The text in Chinese.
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
