//! Signalbox. Its interface is the command line; see `docs/architecture.md` for the modules.

// An optimised build works out the layout of deeply nested futures.
#![recursion_limit = "256"]

mod agent;
mod alert;
mod binding;
mod bkn;
mod cli;
mod client;
mod config;
mod console;
mod demo;
mod engine;
mod execute;
mod expr;
mod failure;
mod files;
#[cfg(test)]
mod fuzz;
mod graph;
mod knowledge;
mod logging;
mod mock;
mod panics;
mod protocol;
mod search;
mod server;
mod signals;
mod skill;
mod source;
mod store;
mod web;
mod words;
mod yaml;

pub use cli::main;
