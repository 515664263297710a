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
use super::state::DEFAULT_LEASE;
use super::team::ServerKeys;
use super::values::texts_by_name;
use super::{
    AutoLimits, Backends, Budget, Config, DispatchMode, FILE, ModelSettings, RuleSettings,
    SandboxSettings, SearchSettings, SourceSettings, StateAddress, Vars, Webhooks,
};
use crate::domain::protocol::{Calendar, Problem, Time, millis};
use crate::support::files;
use crate::support::words::tr;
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
        /// The format of this file, which is `1`.
        #[key(required = true, type_schema = || json!({"enum": [VERSION, VERSION.to_string()]}))]
        version: Option<Later<'d, String>>,
        /// The source is the business database that Signalbox reads.
        #[key(required = true)]
        source: SourceKeys<'d>,
        /// Signalbox's own database, as `sqlite:PATH` or `postgres://...`. A change to it needs a
        /// restart. Default: `sqlite:.signalbox/state.db`.
        state: Option<Later<'d, String>>,
        /// Calls go to backends, which contracts ask for by name. A name that is not listed goes to
        /// `default`, unless it differs from a listed one only by its case or by one letter, which
        /// is an error. `default` may not be the mock beside a live backend. With no backend,
        /// nothing can be sent.
        backends: Backends = Backends::default(),
        /// Whether open alerts wait for a person, or are handled unattended. With `auto`, a
        /// console, `follow` or a server handles them by itself.
        dispatch: DispatchMode = DispatchMode::Manual,
        /// These brakes hold back automatic dispatch, and never a person. They apply across
        /// processes.
        auto: AutoLimits,
        /// The label of every cost and limit, such as `EUR`.
        currency: Option<String>,
        /// The zone of dates in rules, budgets and reports, such as `Asia/Shanghai`. A time with no
        /// offset is read in it too. Default: `TZ`, or else the system's.
        timezone: Option<TimeZone>,
        /// How long a day lasts for due dates in a simulation. `SIGNALBOX_CLOCK_AHEAD=3d` also
        /// serves simulations: it puts a process's clock forward.
        day: Duration = Duration::from_hours(24),
        /// The time from which days of another length are counted. Default: the last midnight in
        /// UTC.
        day_zero: Option<Later<'d, String>>,
        /// The projection works out future stock from supply, demand and a bill of materials.
        projection: Option<Later<'d, super::ProjectionSettings>>,
        /// Each budget in this list limits what is spent with nobody's approval. Past it, a run
        /// waits for an operator.
        budgets: Vec<Later<'d, Budget>> = Vec::new(),
        /// The sandbox limits the scripts of skills.
        sandbox: SandboxKeys<'d>,
        /// Each rule in this list says when an instance has an alert.
        #[key(required = true, schema = json!({"type": ["array", "null"]}))]
        alerts: Vec<Later<'d, RuleSettings>> = Vec::new(),
        /// A new state starts with these standing routes, which are tried in order. After that,
        /// `bind --standing` changes them.
        initial_routes: Vec<super::InitialRoute> = Vec::new(),
        /// A language model can choose skills in place of the built-in policy.
        model: ModelKeys<'d>,
        /// The values of `{{NAME}}` in `.bkn` and `SKILL.md` files.
        #[key(schema = texts_by_name())]
        vars: BTreeMap<String, String>,
        /// How long a silent process counts as alive on PostgreSQL, from `1s` to `1h`. It is read
        /// only at the start.
        #[key(schema = json!({"default": DEFAULT_LEASE.as_written()}))]
        lease: Option<Later<'d, Duration>>,
        /// These are the server's limits, which change only with a restart.
        server: ServerKeys,
        /// Webhooks bring alerts in and send messages out.
        webhooks: Webhooks,
        /// Whether whoever started a run, or set one of its inputs, may approve it. Default:
        /// `false` through a server, otherwise `true`.
        self_approval: Option<bool>,
        /// Search ranks by words alone, unless you give it endpoints.
        search: SearchSettings,
        /// Here you add to a skill that has an `Entry shell:` line, under its name.
        skills: BTreeMap<String, super::SkillSettings>,
        /// What has no setting here is kept for good. A console, `follow` or a server does the
        /// deleting, at least once an hour.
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
        version.problem(tr!("this Signalbox reads `version: {version}` only", version = VERSION));
    }
    let vars = Vars(keys.vars);
    let agent = AgentFile::read(root, &vars, problems);
    let state = StateAddress::new(root, keys.state.as_deref(), keys.lease.as_deref());
    let source = SourceSettings::new(root, &state, keys.source, &keys.backends, problems);
    if state.file().is_some_and(|file| source.file() == Some(file)) {
        let node = keys.state.as_deref().unwrap_or(&top);
        node.problem(tr!("`state` and `source.url` are one file; give the state its own"));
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
        node.accept(time.map_err(|_| tr!("give a time such as 2027-01-31T08:00:00Z")))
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
            node.problem(tr!(
                "`level` and `threshold` come as a pair; add the other or remove this one"
            ));
        }
        match rule {
            Some(rule) if rules.iter().any(|other| other.id == rule.id) => {
                node.problem(tr!("two rules have the id `{id}`; rename one", id = rule.id));
            }
            rule => rules.extend(rule),
        }
    }
    rules
}
