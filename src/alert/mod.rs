//! Rules, and the life of the alerts they raise.

mod affected;
pub mod cases;
mod evaluate;
mod list;
pub mod outside;
mod reconcile;
pub mod reservations;
mod rules;
mod scope;
mod trend;
mod triage;

pub use affected::ChangedRows;
pub use evaluate::{evaluate, evaluate_some};
pub use list::{
    Brief, alerting, by_state, count_not_evaluated, groupings, is_awake, list, not_evaluated,
    unresolved, unresolved_of,
};
pub use reconcile::reconcile;
pub use rules::Rule;
pub use scope::scopes;
pub use triage::{Triage, triage};

/// The rule of an alert that a person opened by acting on an instance that had none.
pub const MANUAL: &str = "manual";
