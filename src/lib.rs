//! Signalbox. Its interface is the command line; see `docs/architecture.md` for the modules.

// An optimised build works out the layout of deeply nested futures.
#![recursion_limit = "256"]

mod action;
mod agent;
mod cli;
mod config;
mod console;
mod data;
mod demo;
mod domain;
mod engine;
mod routing;
mod server;
mod support;

pub use cli::main;
