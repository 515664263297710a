use serde::{Deserialize, Serialize};

use super::{Alert, Amount, Fields, Outlay, Quote, ReplayTotals, Target, Time};
use crate::support::words::{Text, tr};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct CandidateSet {
    pub snapshot: i64,
    pub key: String,
    pub object_type: String,
    pub name: String,
    /// In the order the built-in policy tries them.
    pub candidates: Vec<Candidate>,
    pub excluded: Vec<Excluded>,
    pub near_misses: Vec<NearMiss>,
    /// The rule's expression that put the candidates in order, and why the first one won.
    pub choose: Option<String>,
    pub why: Option<Text>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Candidate {
    /// The skill's id or, for one of its options, `SKILL#KEY`.
    pub skill: String,
    pub version: String,
    pub description: String,
    /// The relation that links it, or `state`, or `standing`.
    pub via: String,
    #[serde(flatten)]
    pub quote: Quote,
    /// By the rule's `choose`. The lowest wins.
    pub score: Option<Amount>,
    /// Null for a plan, whose nodes have their own.
    #[serde(default)]
    pub backend: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub option: Option<Offered>,
}

/// One of a skill's options.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Offered {
    pub name: Option<String>,
    pub price: Option<String>,
    pub minimum: Option<Amount>,
    pub row: serde_json::Value,
}

impl Candidate {
    /// An option goes by its own name.
    pub fn title(&self) -> &str {
        self.option.as_ref().and_then(|option| option.name.as_deref()).unwrap_or(&self.skill)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Excluded {
    pub skill: String,
    pub reason: Text,
    /// The reason is that nothing more is needed.
    #[serde(default)]
    pub covered: bool,
    pub via: String,
    #[serde(default)]
    pub backend: Option<String>,
}

/// A skill for the same object type that is not bound. It is shown, never run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct NearMiss {
    pub skill: String,
    pub would_qualify: bool,
    pub reason: Option<Text>,
}

/// An instance and what it is linked to, skills aside.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Neighbourhood {
    pub key: String,
    pub name: String,
    pub properties: Fields,
    /// For each relation, up to 1,000 that have an alert, and then up to 50 others.
    pub neighbours: Vec<Neighbour>,
    #[serde(default)]
    pub left_out: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Neighbour {
    pub relation: String,
    /// The relation points from the instance to this neighbour.
    pub outgoing: bool,
    pub object_type: String,
    pub key: String,
    pub name: String,
    pub properties: Fields,
    /// The link-table row, if the relation has one.
    pub link: Option<Fields>,
    /// How many neighbours the instance has along this relation, with those that are left out.
    #[serde(default)]
    pub total: usize,
    /// Its most pressing one.
    #[serde(default)]
    pub alert: Option<Alert>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct BindingRow {
    pub key: String,
    pub object_type: String,
    pub name: String,
    pub skills: Vec<String>,
    /// What Signalbox wrote to the source since the snapshot, if anything.
    pub pending: Option<Vec<String>>,
    pub alerting: bool,
    /// Where its skills come from: relations, `state` or `standing`.
    #[serde(default)]
    pub via: Vec<String>,
    /// The expression of its standing route. With no skills, that route cannot judge it.
    #[serde(default)]
    pub standing: Option<String>,
}

impl BindingRow {
    pub fn origin(&self) -> String {
        match (&self.standing, self.via.as_slice()) {
            (Some(expression), _) if self.skills.is_empty() => {
                tr!("cannot judge: {expression}", expression)
            }
            (Some(expression), _) => tr!("standing: {expression}", expression),
            (None, [only]) if only == "state" => tr!("its own, in the state"),
            (None, via) => via.join(", "),
        }
    }
}

/// A route for every instance that fits, now or later, and has no binding of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct StandingRoute {
    pub object_type: String,
    pub expression: String,
    pub skills: Vec<String>,
}

/// The instances that a binding change is for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Selection {
    Keys(Vec<Target>),
    /// `expression` may also be a filter line, as in `Bindings`.
    Where {
        object_type: Option<String>,
        expression: String,
    },
    /// The standing route with this expression.
    Standing {
        object_type: Option<String>,
        expression: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Rebinding {
    pub key: String,
    pub object_type: String,
    pub before: Vec<String>,
    pub after: Vec<String>,
    /// It is a standing route, and `key` is its expression.
    #[serde(default)]
    pub standing: bool,
}

impl Rebinding {
    pub fn subject(&self) -> String {
        if self.standing {
            format!("{} where {}", self.object_type, self.key)
        } else {
            self.key.clone()
        }
    }
}

/// An unresolved alert whose route changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Reroute {
    pub key: String,
    pub from: Option<String>,
    pub to: Option<String>,
    /// With no skill, an alert is blocked unless it is covered.
    #[serde(default)]
    pub covered_before: bool,
    #[serde(default)]
    pub covered_after: bool,
    /// Its order is on its way, so neither route would send anything now. It has no quotes.
    #[serde(default)]
    pub handled: bool,
    #[serde(default)]
    pub before: Quote,
    #[serde(default)]
    pub after: Quote,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct BindReport {
    /// Null for a dry run, and where nothing had to change.
    pub change: Option<i64>,
    pub matched: usize,
    /// For a standing route that is set: how many of `matched` would take it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub taken_by: Option<usize>,
    /// Nothing of it is written to the source.
    #[serde(default)]
    pub in_state: bool,
    pub rows: Vec<Rebinding>,
    pub impact: Vec<Reroute>,
    /// What the alerts of `impact` come to on their old routes, and on their new ones.
    #[serde(default)]
    pub before: Outlay,
    #[serde(default)]
    pub after: Outlay,
    /// The answer to `ReplayRebinding`, where a front end has asked for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay: Option<ReplayTotals>,
    pub warnings: Vec<String>,
}

impl BindReport {
    /// What to ask for its `replay`. None unless it is a dry run that would change something.
    pub fn to_replay(&self) -> Option<super::ask::ReplayRebinding> {
        let is_open = self.change.is_none() && !self.rows.is_empty();
        is_open.then(|| super::ask::ReplayRebinding { rows: self.rows.clone() })
    }

    /// It sets a standing route that no instance would take today.
    pub fn is_unused(&self) -> bool {
        self.taken_by == Some(0)
    }

    /// How many rows a standing route would serve, in words.
    pub fn takers(&self) -> Option<String> {
        let (matched, count) = (self.matched, self.taken_by?);
        Some(tr!("Rows that fit it now: {matched}. Of those, {count} will use it.", matched, count))
    }

    /// Whether any cost or lead time is known, before or after.
    pub fn has_terms(&self) -> bool {
        [&self.before, &self.after]
            .iter()
            .any(|outlay| outlay.cost.is_some() || outlay.lead_time.is_some())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct BindingChange {
    pub change: i64,
    pub at: Time,
    /// `database` for a change that a snapshot found.
    pub actor: String,
    pub reason: Option<String>,
    pub undoes: Option<i64>,
    pub undone_by: Option<i64>,
    pub count: i64,
    /// At most the first 50 of `count`.
    pub rows: Vec<Rebinding>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct AuditEntry {
    pub id: i64,
    pub at: Time,
    pub actor: String,
    pub action: String,
    pub subject: String,
    pub detail: String,
    pub reason: Option<String>,
    pub change: Option<i64>,
    pub hash: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct AuditCheck {
    pub intact: bool,
    pub entries: i64,
    /// The first entry that was edited, or that is missing.
    pub broken_at: Option<i64>,
    /// The last hash. Kept elsewhere, it also exposes a log that was rewritten whole.
    pub head: String,
}
