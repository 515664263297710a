//! The business database, its snapshots, and the state database.

pub mod access;
pub mod graph;
pub mod source;
pub mod store;
