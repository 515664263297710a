//! Plumbing that any program needs.

pub mod clock;
pub mod database;
pub mod failure;
pub mod files;
#[cfg(test)]
pub mod fuzz;
pub mod json;
pub mod logging;
pub mod panics;
pub mod signals;
pub mod trust;
pub mod watchdog;
pub mod web;
pub mod words;
pub mod yaml;
