//! Keeps a workspace's projection in step with its snapshots, and lists what it has found.

mod list;
mod update;

pub use self::list::{count_short, curves, forecast, late_orders, list, warning};
pub use self::update::{Update, is_due};
