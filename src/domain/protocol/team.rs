use std::collections::BTreeMap;
use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Time, named_enum};
use crate::support::words::tr;

named_enum! {
    /// From `viewer` on, each may do all that those before it may.
    #[derive(Default)]
    Role {
        /// Another system, which may raise alerts and nothing else. A viewer may not raise any.
        Alerter = "alerter",
        Viewer = "viewer",
        Dispatcher = "dispatcher",
        Operator = "operator",
        /// Whoever can write the workspace's folder. No token has this role.
        #[default]
        Owner = "owner",
    }
}

impl Role {
    pub fn includes(self, needed: Self) -> bool {
        match needed {
            Self::Alerter => self != Self::Viewer,
            _ => self as u8 >= needed as u8,
        }
    }

    /// Why someone of this role may not do what needs another.
    pub fn lacks(self, needed: Self) -> Option<String> {
        (!self.includes(needed)).then(|| match needed {
            Self::Owner => tr!("this works only in the workspace itself, without --server"),
            _ => tr!("this needs the role {needed}, and yours is {role}", needed, role = self),
        })
    }
}

/// A server's answer to a token whose `role` does not allow the request.
#[derive(Debug, Serialize, Deserialize)]
pub struct RoleTooLow {
    pub error: String,
    pub role: Role,
}

impl std::error::Error for RoleTooLow {}

impl std::fmt::Display for RoleTooLow {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.error)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct TokenSummary {
    pub name: String,
    pub role: Role,
    pub created_at: Time,
    pub revoked_at: Option<Time>,
    /// Only when it is made: nothing but its hash is kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ServerLimits {
    /// Requests a second, for each token.
    pub rate: NonZeroU32,
    pub max_body: u64,
    pub max_upload: u64,
    pub max_streams: u32,
}

named_enum! {
    EventKind {
        /// Its data is a `TraceEvent`.
        Trace = "trace",
        /// A `RunRecord`, when the run is claimed and each time that it ends.
        Run = "run",
        /// An `AuditEntry`.
        Audit = "audit",
        /// A `BuildReport`, without its `changes`.
        Snapshot = "snapshot",
        /// An `Alert` from outside, when it opens or resolves.
        Alert = "alert",
    }
}

/// Ids rise in the order of commits, so whoever has read up to one has missed nothing before it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct LoggedEvent {
    pub id: i64,
    pub kind: EventKind,
    pub run: Option<i64>,
    pub data: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct EventPage {
    pub events: Vec<LoggedEvent>,
    /// What to pass as `after` for those that follow.
    pub next: i64,
}

named_enum! {
    #[derive(Default)]
    OutsideStatus {
        #[default]
        Firing = "firing",
        Resolved = "resolved",
    }
}

/// An alert from another system. It names its instance by `key`, or by `labels` that the config maps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct OutsideAlert {
    pub name: String,
    pub status: OutsideStatus,
    pub key: Option<String>,
    pub object_type: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub severity: Option<String>,
    pub summary: Option<String>,
    /// When it began to fire. It tells one episode from the next, where no `resolved` came between.
    pub started_at: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Intake {
    pub opened: usize,
    pub repeated: usize,
    pub resolved: usize,
    /// The keys of firing alerts that name no instance. They are listed with the rest, and cannot be handled.
    pub unknown: Vec<String>,
}

/// How many there are of each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Tallies {
    /// Unresolved alerts, by state.
    pub alerts: BTreeMap<String, i64>,
    /// The same, by stage and by what needs attention.
    pub stages: BTreeMap<String, i64>,
    pub attention: BTreeMap<String, i64>,
    /// By outcome.
    pub runs: BTreeMap<String, i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct MoveReport {
    pub state: String,
    pub rows: u64,
    /// The environment variable that the config reads the password from, if the URL had one.
    pub password_variable: Option<String>,
    pub warnings: Vec<String>,
}
