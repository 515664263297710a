//! From YAML to [`Config`].

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::agent_file::AgentFile;
use super::model::ModelKeys;
use super::sandbox::SandboxKeys;
use super::source::SourceKeys;
use super::team::ServerKeys;
use super::values::texts_by_name;
use super::{
    AutoLimits, Backends, Budget, Config, DispatchMode, FILE, ModelSettings, RuleSettings,
    SandboxSettings, SearchSettings, SourceSettings, StateAddress, Vars, Webhooks,
};
use crate::domain::protocol::{Calendar, Problem, Time, millis};
use crate::support::files;
use crate::support::yaml::{Document, FromYaml, Later, file_schema, section};

const VERSION: u32 = 1;
/// The sections where a variable that is not set stops only what uses them.
const OPTIONAL: &[&str] = &[
    "backends.",
    "model.api_key",
    "model.url",
    "model.headers",
    "search.embeddings",
    "search.rerank",
    "webhooks.outgoing",
];

section! {
    struct ConfigKeys<'d> {
        #[key(required = true, type_schema = || json!({"enum": [VERSION, VERSION.to_string()]}))]
        version: Option<Later<'d, String>>,
        #[key(required = true)]
        source: SourceKeys<'d>,
        /// `sqlite:PATH` or `postgres://...`
        state: Option<Later<'d, String>>,
        /// A name that is not listed goes to `default`.
        backends: Backends = Backends::default(),
        dispatch: DispatchMode = DispatchMode::Manual,
        /// The brakes on automatic dispatch.
        auto: AutoLimits,
        /// Of every `cost` and `limit`, such as EUR.
        currency: Option<String>,
        /// Such as Asia/Shanghai. By default TZ, or else the system's.
        timezone: Option<TimeZone>,
        /// How long a day lasts. It is for simulations.
        day: Duration = Duration::from_hours(24),
        /// When days of that length begin to be counted. By default, at the last midnight in UTC.
        day_zero: Option<Later<'d, String>>,
        /// Looks ahead, through supply, demand and a bill of materials.
        projection: Option<Later<'d, super::ProjectionSettings>>,
        /// Past one of these, a run waits for an operator.
        budgets: Vec<Later<'d, Budget>> = Vec::new(),
        sandbox: SandboxKeys<'d>,
        #[key(required = true, schema = json!({"type": ["array", "null"]}))]
        alerts: Vec<Later<'d, RuleSettings>> = Vec::new(),
        /// The standing routes that a new state starts with. After that, `bind --standing` changes them.
        initial_routes: Vec<super::InitialRoute> = Vec::new(),
        model: ModelKeys<'d>,
        /// Fills `{{NAME}}` in .bkn and SKILL.md files.
        #[key(schema = texts_by_name())]
        vars: BTreeMap<String, String>,
        /// How long a silent process counts as alive on PostgreSQL.
        lease: Option<Later<'d, Duration>>,
        server: ServerKeys,
        webhooks: Webhooks,
        /// Whether people may approve their own runs. By default they may, but not through a server.
        self_approval: Option<bool>,
        search: SearchSettings,
        skills: BTreeMap<String, super::SkillSettings>,
        retention: super::Retention,
    }
}

pub fn schema() -> Value {
    file_schema::<ConfigKeys>(
        FILE,
        "A Signalbox workspace. `${NAME}` in a string reads the environment. \
         `signalbox check` judges what a schema cannot.",
    )
}

pub fn config(root: &Path, problems: &mut Vec<Problem>) -> Option<Config> {
    let parsed = files::read_definition(root, FILE).and_then(|text| Document::parse(FILE, &text));
    let document =
        parsed.map_err(|problem| problems.push(problem)).ok()?.with_environment(OPTIONAL);
    let mut config = from_keys(root, &document, problems);
    if let Some(config) = &mut config {
        config.unset.extend(document.take_unset());
    }
    problems.extend(document.into_problems());
    config
}

fn from_keys(root: &Path, document: &Document, problems: &mut Vec<Problem>) -> Option<Config> {
    let top = document.root();
    let keys = ConfigKeys::read(&top)?;
    if let Some(version) = keys.version
        && version.text().is_some_and(|found| found != VERSION.to_string())
    {
        version.problem(format!("this Signalbox reads `version: {VERSION}` only"));
    }
    let vars = Vars(keys.vars);
    let agent = AgentFile::read(root, &vars, problems);
    let state = StateAddress::new(root, keys.state.as_deref(), keys.lease.as_deref());
    let source = SourceSettings::new(root, &state, keys.source, &keys.backends, problems);
    if state.file().is_some_and(|file| source.file() == Some(file)) {
        let node = keys.state.as_deref().unwrap_or(&top);
        node.problem("`state` and `source.url` are one file; give the state its own");
    }
    let mut webhooks = keys.webhooks;
    if top.get("webhooks").and_then(|webhooks| webhooks.get("outgoing")?.unset_variable()).is_some()
    {
        webhooks.outgoing = None;
    }
    let mut unset = Vec::new();
    let assistants = super::assistants::read_all(root, &vars, problems, &mut unset);
    Some(Config {
        root: root.to_owned(),
        source,
        state,
        backends: keys.backends,
        dispatch: keys.dispatch,
        auto: keys.auto,
        currency: keys.currency.unwrap_or_default(),
        timezone: keys.timezone.unwrap_or_else(TimeZone::system),
        calendar: calendar(keys.day, keys.day_zero),
        projection: keys.projection.and_then(|node| node.value()),
        budgets: super::budgets::read(&keys.budgets),
        sandbox: SandboxSettings::new(root, keys.sandbox, top.get("sandbox")),
        alerts: rules(&keys.alerts),
        initial_routes: keys.initial_routes,
        model: ModelSettings::new(root, keys.model, &agent, problems),
        allowed_skills: agent.skills,
        search: keys.search,
        skills: keys.skills,
        assistants,
        vars,
        server: keys.server.into(),
        webhooks,
        self_approval: keys.self_approval,
        retention: keys.retention,
        unset,
    })
}

fn calendar(day: Duration, zero: Option<Later<String>>) -> Calendar {
    let zero = zero.and_then(|node| {
        let time = node.text()?.parse::<jiff::Timestamp>();
        node.accept(time.map_err(|_| "give a time such as 2027-01-31T08:00:00Z".to_owned()))
    });
    let (now, real) = (Time::now().0, Calendar::default());
    let since = zero.map_or(now - now % millis(real.day), jiff::Timestamp::as_millisecond);
    if day == real.day {
        real
    } else {
        Calendar { day: day.max(Duration::from_millis(1)), since: Time(since) }
    }
}

pub(super) fn sqlite_path(url: &str) -> Option<&str> {
    let path = url.strip_prefix("sqlite://").or(url.strip_prefix("sqlite:"));
    path.filter(|path| !path.is_empty() && !path.starts_with(":memory:") && !path.contains('?'))
}

fn rules(nodes: &[Later<RuleSettings>]) -> Vec<RuleSettings> {
    let mut rules: Vec<RuleSettings> = Vec::new();
    for node in nodes {
        let rule = node.value();
        if node.get("level").is_some() != node.get("threshold").is_some() {
            node.problem(
                "`level` and `threshold` come as a pair; add the other or remove this one",
            );
        }
        match rule {
            Some(rule) if rules.iter().any(|other| other.id == rule.id) => {
                node.problem(format!("two rules have the id `{}`; rename one", rule.id));
            }
            rule => rules.extend(rule),
        }
    }
    rules
}
