use serde::{Deserialize, Serialize};
use serde_json::Number;

use super::{Target, Time, named_enum};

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
    pub snoozed_until: Option<Time>,
    /// The latest run that tried to act on it.
    pub run: Option<i64>,
    /// Its value under the grouping that was asked for; empty where it has none.
    pub group: Option<String>,
}

impl Alert {
    pub fn target(&self) -> Target {
        Target::new(&self.object_type, &self.key)
    }
}

named_enum! {
    /// Each order puts the most pressing first. No order depends on the state but `state`.
    #[derive(Default)]
    AlertOrder {
        #[default]
        Severity = "severity",
        Level = "level",
        Age = "age",
        Key = "key",
        State = "state",
        Owner = "owner",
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
