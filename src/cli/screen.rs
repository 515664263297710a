//! The commands that open the console: none at all, `demo` and `demo --plant`.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::arguments::Demo;
use crate::config::STATE_FOLDER;
use crate::console;
use crate::demo::tour::Tour;
use crate::demo::{self, plant};
use crate::engine::client::{Client, Options};
use crate::support::logging;

/// The console has the screen, so the log must stay off it.
pub fn log_to_file(workspace: &Path) -> Result<()> {
    logging::to_file(workspace.join(STATE_FOLDER).join("console.log"))
}

pub async fn open(client: &Client, workspace: &Path, look: &console::Options) -> Result<ExitCode> {
    console::require_terminal()?;
    // First, or asking about the tour would wait for the stream to catch up.
    client.keep_watch();
    let Some(tour) = Tour::on_offer(client, workspace).await? else {
        return console::run(client.clone(), workspace, look, None)
            .await
            .map(|()| ExitCode::SUCCESS);
    };
    let shown = console::run(client.clone(), workspace, look, Some(Box::new(tour.clone()))).await;
    shown.and(tour.restore_sync().await).map(|()| ExitCode::SUCCESS)
}

/// The console's flags may stand before `demo` or after it.
pub async fn demo(arguments: Demo, options: Options, before: console::Options) -> Result<ExitCode> {
    let look = &arguments.console.or(before);
    console::require_terminal()?;
    let folder = tempfile::Builder::new().prefix("signalbox-demo-").tempdir()?;
    let workspace = folder.path();
    log_to_file(workspace)?;
    demo::workspace::write(workspace)?;
    if arguments.plant {
        plant::furnish(workspace, &arguments.plant_options, arguments.tour.auto)?;
    } else {
        demo::tour::furnish(workspace)?;
    }
    let client = Client::open(workspace, options).await?;
    let shown = if arguments.plant {
        tokio::select! {
            shown = console::run(client.clone(), workspace, look, None) => shown,
            failed = plant::live(&client, workspace, &arguments.plant_options) => failed,
        }
    } else {
        let guide = Tour::starting_now(&client, workspace, arguments.tour);
        console::run(client.clone(), workspace, look, Some(guide)).await
    };
    shown.and(client.close().await).map(|()| ExitCode::SUCCESS)
}
