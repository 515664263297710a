//! Rules, and the life of the alerts they raise.

pub mod actions;
mod affected;
pub mod cases;
pub mod circumstances;
pub mod doubt;
pub mod due;
mod evaluate;
pub mod grace;
mod list;
pub mod orders;
pub mod outside;
pub mod progress;
mod reconcile;
pub mod reservations;
mod rules;
mod scope;
pub mod stages;
mod trend;
mod triage;

pub use affected::{Affected, ChangedRows};
pub use evaluate::{Findings, evaluate, evaluate_some, would_fire};
pub use list::{
    Brief, Firing, alerting, count_not_evaluated, firing_on, first_opened_at, flow, groupings,
    list, not_evaluated, several, unresolved, unresolved_of, unresolved_on,
};
pub use reconcile::reconcile;
pub use rules::{Choose, Rule};
pub use scope::{Reads, Scopes, scopes, scopes_of_rows};
pub use triage::{Triage, triage};

/// The rule of an alert that a person opened by acting on an instance that had none.
pub const MANUAL: &str = "manual";
