//! From YAML to [`Config`].

use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use regex::{Captures, Regex};

use super::ModelSettings;
use super::agent_file::AgentFile;
use super::{
    AutoLimits, Backends, Config, DispatchMode, FILE, RuleSettings, SourceSettings, Vars, Written,
};
use crate::files;
use crate::protocol::Problem;
use crate::yaml::{Document, Node};

const VERSION: &str = "1";

pub fn config(root: &Path, problems: &mut Vec<Problem>) -> Option<Config> {
    let parsed = files::read_definition(root, FILE).and_then(|text| Document::parse(FILE, &text));
    let document = parsed.map_err(|problem| problems.push(problem)).ok()?;
    let top = document.root();
    top.only_keys(&[
        "version",
        "source",
        "state",
        "backends",
        "dispatch",
        "auto",
        "sandbox",
        "alerts",
        "model",
        "vars",
        "lease",
        "server",
        "webhooks",
        "self_approval",
        "search",
    ]);
    if let Some(version) = top.require("version")
        && version.text().is_some_and(|found| found != VERSION)
    {
        version.problem(format!("this Signalbox reads `version: {VERSION}` only"));
    }
    let vars = top.get("vars").map(|vars| vars.entries()).unwrap_or_default();
    let vars =
        Vars(vars.into_iter().filter_map(|(name, value)| Some((name, setting(&value)?))).collect());
    let agent = AgentFile::read(root, &vars, problems);
    let state = super::StateAddress::read(root, &top);
    let config = Config {
        root: root.to_owned(),
        source: SourceSettings::read(root, &state, top.require("source")),
        state,
        backends: Backends::read(top.get("backends")),
        dispatch: top
            .get("dispatch")
            .and_then(|mode| choice(&mode))
            .unwrap_or(DispatchMode::Manual),
        auto: auto_limits(top.get("auto")),
        sandbox: super::SandboxSettings::read(root, top.get("sandbox")),
        alerts: rules(top.require("alerts")),
        model: ModelSettings::read(root, top.get("model"), &agent, problems),
        allowed_skills: agent.skills,
        search: super::SearchSettings::read(top.get("search")),
        assistants: super::assistants::read_all(root, &vars, problems),
        vars,
        server: super::team::server_limits(top.get("server")),
        webhooks: super::Webhooks::read(top.get("webhooks")),
        self_approval: top.get("self_approval").and_then(|flag| flag.parse()).unwrap_or(true),
    };
    if config.state.file().is_some_and(|file| config.source.file() == Some(file)) {
        top.get("state")
            .unwrap_or(top.clone())
            .problem("`state` and `source.url` are one file; give the state its own");
    }
    problems.extend(document.into_problems());
    Some(config)
}

/// A string, with each `${NAME}` read from the environment.
pub fn setting(node: &Node) -> Option<String> {
    static VARIABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}").expect("a fixed pattern"));
    let mut complete = true;
    let text = node.text()?;
    let filled = VARIABLE.replace_all(&text, |found: &Captures| {
        std::env::var(&found[1]).unwrap_or_else(|_| {
            node.problem(format!("the environment variable {} is not set; export it", &found[1]));
            complete = false;
            String::new()
        })
    });
    complete.then(|| filled.into_owned())
}

pub(super) fn choice<T: std::str::FromStr<Err = anyhow::Error>>(node: &Node) -> Option<T> {
    node.accept(setting(node)?.to_lowercase().parse())
}

pub(super) fn sqlite_path(url: &str) -> Option<&str> {
    let path = url.strip_prefix("sqlite://").or(url.strip_prefix("sqlite:"));
    path.filter(|path| !path.is_empty() && !path.starts_with(":memory:") && !path.contains('?'))
}

fn auto_limits(node: Option<Node>) -> AutoLimits {
    let node = node.inspect(|node| {
        node.only_keys(&["rate", "per", "max_snapshot_age", "failures", "cooldown"])
    });
    let count = |key| Some(node.as_ref()?.get(key)?.parse::<std::num::NonZeroU32>()?.get());
    let span = |key| node.as_ref()?.get(key)?.duration();
    AutoLimits {
        rate: count("rate").unwrap_or(30),
        per: span("per").unwrap_or(Duration::from_mins(1)),
        max_snapshot_age: span("max_snapshot_age").unwrap_or(Duration::from_hours(1)),
        failures: count("failures").unwrap_or(3),
        cooldown: span("cooldown").unwrap_or(Duration::from_mins(5)),
    }
}

fn rules(list: Option<Node>) -> Vec<RuleSettings> {
    let mut rules: Vec<RuleSettings> = Vec::new();
    for node in list.map(|list| list.items()).unwrap_or_default() {
        match rule(&node) {
            Some(rule) if rules.iter().any(|other| other.id == rule.id) => {
                node.problem(format!("two rules have the id `{}`; rename one", rule.id));
            }
            rule => rules.extend(rule),
        }
    }
    rules
}

fn rule(node: &Node) -> Option<RuleSettings> {
    node.only_keys(&[
        "id",
        "object_type",
        "when",
        "severity",
        "level",
        "threshold",
        "hold",
        "overdue",
    ]);
    let written = |node: Node| Some(Written { text: setting(&node)?, line: node.line() });
    let [id, object_type, when] =
        ["id", "object_type", "when"].map(|key| node.require(key).and_then(written));
    let [severity, level, threshold] =
        ["severity", "level", "threshold"].map(|key| node.get(key).and_then(written));
    let [hold, overdue] = ["hold", "overdue"].map(|key| node.get(key)?.duration());
    if node.get("level").is_some() != node.get("threshold").is_some() {
        node.problem("`level` and `threshold` come as a pair; add the other or remove this one");
    }
    Some(RuleSettings {
        id: id?.text,
        object_type: object_type?,
        when: when?,
        severity,
        level,
        threshold,
        hold,
        overdue,
    })
}
