//! The terminal console. It holds no rules and no SQL, and reaches the engine only through `client`.
//!
//! `runtime` turns keys, answers and timers into events; `App::update` alone changes the state and
//! returns the I/O it wants; `draw` is a pure function of that state.

mod action;
mod app;
mod chrome;
mod commands;
mod data;
mod dialogs;
mod draw;
mod event;
mod follow;
mod guide;
mod header;
mod input;
mod keys;
mod list;
mod look;
mod panes;
mod reveal;
mod runtime;
mod settings;
mod spotlight;
mod terminal;
#[cfg(test)]
mod tests;
mod view;
mod walk;

use std::path::Path;

use anyhow::Result;

use crate::domain::protocol::{Problem, Time};
use crate::engine::client::Client;

pub use action::Action;
pub use guide::{Caption, Cue, Guide, Scene, Stage};
pub use look::text::wrap;
pub use settings::Options;
pub use terminal::require_terminal;

/// Runs until the person quits. The caller closes the client.
pub async fn run(
    client: Client,
    workspace: &Path,
    options: &Options,
    guide: Option<Box<dyn Guide>>,
) -> Result<()> {
    let settings = settings::Settings::load(workspace, options)?;
    runtime::drive(app::App::new(settings, Time::now()), client, guide).await
}

pub fn check_settings(workspace: &Path) -> Vec<Problem> {
    settings::Settings::default().read_workspace(workspace)
}
