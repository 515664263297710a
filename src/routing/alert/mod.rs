//! Rules, and the life of the alerts they raise.

pub mod actions;
mod affected;
mod by_column;
pub mod cases;
pub mod circumstances;
mod columns;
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
pub use by_column::{is_own_column, list, sort_by, window_of};
pub use columns::Column;
pub use evaluate::{Findings, Shift, evaluate, evaluate_some, would_fire};
pub use list::{
    Brief, Firing, alerting, count_not_evaluated, firing_on, first_opened_at, flow, groupings,
    not_evaluated, several, unresolved, unresolved_of, unresolved_on,
};
pub use reconcile::reconcile;
pub use rules::{Choose, Rule};
pub use scope::{Reads, Scopes, scopes, scopes_of_rows};
pub use triage::{Triage, triage};

/// The rule of an alert that a person opened by acting on an instance that had none.
pub const MANUAL: &str = "manual";
