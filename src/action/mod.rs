//! Carries out what the machine decides, and keeps the record of it.

pub mod act;
pub mod mock;
pub mod plan;
pub mod runner;
pub mod sandbox;
pub mod transport;
