//! The commands. They parse, ask the engine through `client`, and print.

mod ahead;
mod alerts;
mod arguments;
mod assistants;
mod bindings;
mod data;
mod generate;
mod help;
mod import;
mod names;
mod orders;
mod output;
mod plans;
mod questions;
mod replay;
mod report;
mod runs;
mod screen;
mod search;
mod setup;
mod skills;
mod team;

use std::process::ExitCode;

use anyhow::Result;
use tracing::level_filters::LevelFilter;

use self::arguments::{Arguments, Command, SkillCommand, TeamCommand};
use self::output::Output;
use crate::domain::protocol::Role;
use crate::engine::client::{Client, Options};
use crate::support::logging;
use crate::support::words::Language;

/// Some run ended other than verified, unverified, skipped or previewed.
const NEEDS_ATTENTION: u8 = 3;

pub fn main() -> ExitCode {
    let arguments = help::parse();
    arguments.lang.unwrap_or_else(Language::of_locale).activate();
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build();
    let ended = runtime
        .map_err(anyhow::Error::from)
        .and_then(|runtime| runtime.block_on(Box::pin(run(arguments))));
    ended.unwrap_or_else(|error| match error.downcast::<clap::Error>() {
        Ok(usage) => usage.exit(),
        Err(error) => output::fail(&error),
    })
}

async fn run(
    Arguments { workspace, server, json, read_only, model, command, console, .. }: Arguments,
) -> Result<ExitCode> {
    // A folder that is named is meant, whatever server the shell is set up for.
    let of_shell = std::env::var("SIGNALBOX_SERVER").ok().filter(|_| workspace.is_none());
    let server = server.or(of_shell.filter(|url| !url.is_empty()));
    let workspace = workspace.unwrap_or_else(|| ".".into());
    let (out, options) = (&Output { json }, Options { read_only, model });
    match &command {
        None => screen::log_to_file(&workspace)?,
        // Its workspace is yet to be made.
        Some(Command::Demo(demo)) if !demo.check => {}
        Some(Command::Team(TeamCommand::Serve { .. })) => logging::to_stderr(LevelFilter::INFO)?,
        Some(_) => logging::to_stderr(LevelFilter::OFF)?,
    }
    let command = match command {
        Some(Command::Init { dir, from: Some(from), template, tables, key: keys, columns }) => {
            let mut options = crate::domain::protocol::DraftOptions {
                from,
                template,
                tables,
                keys,
                columns: Vec::new(),
            };
            options.columns = columns.settle(&options).await?;
            return setup::init_from(&workspace.join(dir), &options, out).await;
        }
        Some(Command::Init { dir, from: None, .. }) => {
            return setup::init(&workspace.join(dir), out);
        }
        Some(Command::Check) if server.is_none() => return setup::check(&workspace, out).await,
        Some(Command::Skill(SkillCommand::Validate { path })) => {
            return setup::report(&Client::validate(&path)?, out);
        }
        Some(Command::Demo(demo)) if demo.check => return setup::demo(options, out).await,
        Some(Command::Demo(demo)) => return screen::demo(demo, options, console).await,
        Some(Command::Mock(mock)) => return setup::mock(mock, &workspace, options, out).await,
        Some(Command::Generate(command)) => return generate::run(command, out),
        other => other,
    };
    let client = &match server {
        Some(_) if options.model.model_url.is_some() || options.model.model.is_some() => {
            anyhow::bail!("the server's own config chooses the model; leave out the model's flags")
        }
        Some(server) => {
            let needed = command.as_ref().map_or(Some(Role::Viewer), Command::role_needed);
            Client::attach(&server, read_only, needed).await?
        }
        None => Client::open(&workspace, options).await?,
    };
    // The console and the server each have their own place for trouble.
    let is_plain = !matches!(command, None | Some(Command::Team(TeamCommand::Serve { .. })));
    let warnings = is_plain.then(|| tokio::spawn(output::warn_of_trouble(client.notices())));
    let done = match command {
        Some(Command::Alerts(command)) => alerts::run(command, client, out).await,
        Some(Command::Runs(command)) => runs::run(command, client, out).await,
        Some(Command::Ahead(asked)) => ahead::run(asked, client, out).await,
        Some(Command::Replay(asked)) => replay::run(asked, client, out).await,
        Some(Command::Orders(command)) => orders::run(command, client, out).await,
        Some(Command::Bindings(command)) => bindings::run(command, client, out).await,
        Some(Command::Data(command)) => data::run(command, client, out).await,
        Some(Command::Team(command)) => team::run(command, client, out).await,
        Some(Command::Check) => {
            setup::report(&client.ask(crate::domain::protocol::ask::Check {}).await?, out)
        }
        Some(Command::Ask(question)) => assistants::ask(question, client, out).await,
        Some(Command::Agent(command)) => assistants::run(command, client, out).await,
        Some(Command::Mcp) => {
            crate::server::mcp::serve_stdio(client.clone()).await.map(|()| ExitCode::SUCCESS)
        }
        Some(Command::Skill(command)) => skills::run(command, client, out).await,
        _ => screen::open(client, &workspace, &console).await,
    };
    let closed = client.close().await;
    warnings.inspect(tokio::task::JoinHandle::abort);
    done.and_then(|status| closed.map(|()| status))
}
