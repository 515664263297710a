//! The demo: its workspace, the business system that it plays, and the story that it tells.

pub mod business;
pub mod check;
mod delivery;
mod factory;
pub mod plant;
pub mod tour;
pub mod workspace;

/// The one line that changes a route.
pub const REBIND_SQL: &str =
    "UPDATE materials SET bound_skill_id = 'standard_replenish' WHERE sku = 'MAT-002'";
/// Changes it back, with a new shortage, since no skill qualifies without one.
const RESTORE_SQL: &str = "UPDATE materials SET bound_skill_id = 'supplier_expedite', current_stock = 30 WHERE sku = 'MAT-002'";
