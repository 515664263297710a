use serde::{Deserialize, Serialize};
use serde_json::Number;

use super::{Target, Time, named_enum};
use crate::support::words::tr;

named_enum! {
    AlertState {
        Open = "open",
        Running = "running",
        Waiting = "waiting",
        Handled = "handled",
        Snoozed = "snoozed",
        Resolved = "resolved",
    }
}

named_enum! {
    /// Where an unresolved alert stands, in more detail than its state.
    Stage {
        ToAct = "to_act",
        Blocked = "blocked",
        Failed = "failed",
        Running = "running",
        NeedsApproval = "needs_approval",
        NeedsInput = "needs_input",
        Unknown = "unknown",
        Partial = "partial",
        /// Its action took effect, and the data does not show that yet.
        Awaited = "awaited",
        /// The data shows its action, or something else that is on its way.
        Covered = "covered",
        Snoozed = "snoozed",
    }
}

named_enum! {
    /// Why a person should look at an alert that seems taken care of.
    Attention {
        NotEvaluated = "not_evaluated",
        NotSeen = "not_seen",
        Late = "late",
        RunsOut = "runs_out",
        Cancelled = "cancelled",
        Declined = "declined",
        Worse = "worse",
        Overdue = "overdue",
        Repeating = "repeating",
    }
}

impl Attention {
    pub fn explanation(self) -> String {
        match self {
            Self::NotEvaluated => tr!("Its rule could judge this row before, and cannot now."),
            Self::NotSeen => tr!("The data should show its action by now, and does not."),
            Self::Late => tr!("An order for it is past its due date."),
            Self::RunsOut => tr!("It runs out before its next delivery."),
            Self::Cancelled => tr!("Its order was cancelled, so only a person orders it again."),
            Self::Declined => tr!("The agent declined it, and left it to a person."),
            Self::Worse => tr!("It has got worse since it was taken care of, or turned down."),
            Self::Overdue => tr!("It still fires, longer than its rule allows for."),
            Self::Repeating => {
                tr!("Automatic dispatch has reached today's limit of repeats for it.")
            }
        }
    }
}

named_enum! {
    Severity {
        Info = "info",
        Warning = "warning",
        Critical = "critical",
    }
}

impl Severity {
    pub fn rank(self) -> i64 {
        self as i64
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Alert {
    pub id: i64,
    pub key: String,
    pub rule: String,
    pub severity: Severity,
    pub state: AlertState,
    /// Null once it has resolved.
    pub stage: Option<Stage>,
    pub attention: Option<Attention>,
    pub object_type: String,
    pub name: String,
    pub level: Option<Number>,
    pub threshold: Option<Number>,
    /// The level at the latest snapshots, oldest first.
    pub trend: Vec<Number>,
    pub opened_at: Time,
    pub handled_at: Option<Time>,
    pub resolved_at: Option<Time>,
    /// Handled, yet still firing after the rule's `overdue` time.
    pub overdue: bool,
    pub owner: Option<String>,
    pub note: Option<String>,
    #[serde(default)]
    pub note_by: Option<String>,
    #[serde(default)]
    pub note_at: Option<Time>,
    pub snoozed_until: Option<Time>,
    /// The latest run that tried to act on it.
    pub run: Option<i64>,
    /// Its value under the grouping that was asked for; empty where it has none.
    pub group: Option<String>,
    /// Its value in the column that the list is sorted by, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sorted_by: Option<serde_json::Value>,
}

impl Alert {
    pub fn target(&self) -> Target {
        Target::new(&self.object_type, &self.key)
    }
}

named_enum! {
    /// Each order puts the most pressing first. Only `state` and `need` depend on the state.
    #[derive(Default)]
    AlertOrder {
        #[default]
        Severity = "severity",
        Level = "level",
        Age = "age",
        Key = "key",
        State = "state",
        Owner = "owner",
        /// What waits on a person, then what is stuck, what is to act on, and what is on its way.
        Need = "need",
        /// By the projection: the day on which it runs out, and then the day on which it is short.
        RunsOut = "runs_out",
    }
}

/// A standard order, or else the name of a column: the least first, and blanks last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(untagged)]
pub enum Sorting {
    Standard(AlertOrder),
    Column(String),
}

impl Default for Sorting {
    fn default() -> Self {
        AlertOrder::default().into()
    }
}

impl From<AlertOrder> for Sorting {
    fn from(order: AlertOrder) -> Self {
        Self::Standard(order)
    }
}

impl From<String> for Sorting {
    fn from(name: String) -> Self {
        name.parse().map_or(Self::Column(name), Self::Standard)
    }
}

impl std::fmt::Display for Sorting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Standard(order) => order.fmt(f),
            Self::Column(name) => name.fmt(f),
        }
    }
}

/// A row that a rule could not judge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct NotEvaluated {
    pub key: String,
    pub rule: String,
    pub object_type: String,
    pub reason: String,
}

/// A run that waits on a person, or an alert that needs attention. Each comes with the other, if
/// there is one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Waiting {
    pub since: Time,
    pub run: Option<super::RunRecord>,
    pub alert: Option<Alert>,
}

impl Waiting {
    pub fn attention(&self) -> Option<Attention> {
        self.alert.as_ref()?.attention
    }

    /// Why it is before a person.
    pub fn reason(&self) -> String {
        match (self.attention(), &self.run) {
            (None | Some(Attention::Declined), Some(run)) => run.reason.to_string(),
            (attention, _) => attention.map(Attention::explanation).unwrap_or_default(),
        }
    }

    pub fn target(&self) -> Target {
        let of_run = || self.run.as_ref().map(super::RunRecord::target).unwrap_or_default();
        self.alert.as_ref().map_or_else(of_run, Alert::target)
    }
}
