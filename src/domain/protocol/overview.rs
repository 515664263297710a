//! What a person takes in at a glance.

use serde::{Deserialize, Serialize};
use serde_json::Number;

use super::{Quote, Target, Time, Total, named_enum};
use crate::support::words::Text;

/// What is being done about an alert, or would be.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Outlook {
    pub alert: i64,
    /// The run that took care of it, or has it in hand.
    pub run: Option<i64>,
    /// That run's skill, or else its first candidate.
    pub route: Option<String>,
    #[serde(flatten)]
    pub quote: Quote,
    /// When that run's action took effect, and the number that came back.
    pub sent_at: Option<Time>,
    pub receipt: Option<String>,
    /// Those of its part that are not over, the earliest first.
    #[serde(default)]
    pub orders: Vec<super::OrderRecord>,
    /// Null with no projection, or if the part is not evaluated.
    #[serde(default)]
    pub curve: Option<super::Curve>,
    /// The rule's `columns`: each title, and its value.
    pub columns: Vec<(String, String)>,
    /// In the latest snapshot, even if the alert has resolved.
    pub level: Option<Number>,
    pub threshold: Option<Number>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Overview {
    /// A day ago, or when the first alert opened if that is later.
    pub since: Time,
    /// How many alerts opened and resolved in each equal stretch of time since then.
    pub opened: Vec<i64>,
    pub resolved: Vec<i64>,
    /// What was sent since then, by skill.
    pub routes: Vec<Total>,
    pub backends: Vec<BackendHealth>,
    /// The most frequent first.
    pub causes: Vec<Cause>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct BackendHealth {
    pub backend: String,
    /// Whether it was in working order for each of its latest calls, oldest first.
    pub recent: Vec<bool>,
    pub median_ms: Option<i64>,
    /// Every call since then has failed.
    pub failing_since: Option<Time>,
}

/// Alerts that are held up by the same thing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Cause {
    pub why: Text,
    pub remedy: Remedy,
    /// For `bind`: the skills that were probably meant.
    pub skills: Vec<String>,
    pub targets: Vec<Target>,
}

named_enum! {
    Remedy {
        Bind = "bind",
        Retry = "retry",
        /// They wait in the queue.
        Decide = "decide",
        /// What is on order for them comes too late.
        Rush = "rush",
    }
}
