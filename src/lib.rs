//! Signalbox. Its interface is the command line; see `docs/architecture.md` for the modules.

// An optimised build works out the layout of deeply nested futures.
#![recursion_limit = "256"]

mod act;
mod agent;
mod alert;
mod binding;
mod bkn;
mod cli;
mod client;
mod clock;
mod config;
mod console;
mod database;
mod demo;
mod engine;
mod expr;
mod failure;
mod files;
#[cfg(test)]
mod fuzz;
mod gate;
mod graph;
mod json;
mod knowledge;
mod ledger;
mod logging;
mod machine;
mod mock;
mod panics;
mod plan;
#[cfg(test)]
mod proof;
mod protocol;
mod runner;
mod sandbox;
mod search;
mod server;
mod signals;
mod skill;
mod source;
mod store;
mod transport;
mod trust;
mod watchdog;
mod web;
mod words;
mod workspace;
mod yaml;

pub use cli::main;
