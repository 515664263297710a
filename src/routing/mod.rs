//! Which instances are short, and which skills may handle them.

pub mod ahead;
pub mod alert;
pub mod binding;
pub mod forecast;
pub mod knowledge;
pub mod registry;
pub mod search;
pub mod workspace;
