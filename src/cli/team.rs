//! The commands for working as a team: `serve`, `token`, `events` and `state`.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::arguments::{StateCommand, TeamCommand, TokenCommand};
use super::output::{self, Output, or_dash, when};
use crate::client::{Client, TOKEN_VARIABLE};
use crate::protocol::{LoggedEvent, ask};
use crate::{server, signals};

pub async fn run(command: TeamCommand, client: &Client, out: &Output) -> Result<ExitCode> {
    match command {
        TeamCommand::Serve { listen } => {
            let ready = |address| {
                let url = format!("http://{address}");
                out.record(&json!({"url": url}), |_| {
                    vec![format!("Serving at {url} until Ctrl-C or SIGTERM.")]
                })
            };
            server::serve(client, listen, ready, signals::stop()?).await?;
        }
        TeamCommand::Token(command) => token(command, client, out).await?,
        TeamCommand::Events { after, follow } => {
            events(after.or((!follow).then_some(0)), follow, client, out).await?
        }
        TeamCommand::State(StateCommand::Move { url }) => {
            let report = client.ask(ask::MoveState { url }).await?;
            report.warnings.iter().for_each(|warning| output::warn(warning));
            out.record(&report, |report| {
                let moved = format!("Moved {} rows to {}, and the config now points there.", report.rows, report.state);
                let password = report.password_variable.iter().map(|name| {
                    format!("The password was not written down. Export it as {name}, percent-encoded as in a URL.")
                });
                std::iter::once(moved).chain(password).collect()
            })?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn token(command: TokenCommand, client: &Client, out: &Output) -> Result<()> {
    match command {
        TokenCommand::Add { name, role } => {
            out.record(&client.ask(ask::AddToken { name, role }).await?, |added| {
                let advice = format!(
                    "The {} {} exports this as {TOKEN_VARIABLE}. It is shown only now.",
                    added.role, added.name
                );
                [advice].into_iter().chain(added.token.clone()).collect()
            })
        }
        TokenCommand::List => out.table(
            &client.ask(ask::Tokens {}).await?,
            "No tokens.",
            ["NAME", "ROLE", "MADE", "REVOKED"],
            |token| {
                [
                    token.name.clone(),
                    token.role.to_string(),
                    when(token.created_at),
                    or_dash(token.revoked_at.map(when)),
                ]
            },
        ),
        TokenCommand::Revoke { name } => out
            .record(&client.ask(ask::RevokeToken { name }).await?, |token| {
                vec![format!("The token of {} is revoked.", token.name)]
            }),
    }
}

/// While it follows, a lost server or database only makes it wait: it goes on from the last event that it printed.
async fn events(after: Option<i64>, follow: bool, client: &Client, out: &Output) -> Result<()> {
    let mut stop = std::pin::pin!(signals::stop()?);
    let mut after = client.ask(ask::Events { after, limit: Some(0) }).await?.next;
    let mut notices = client.notices();
    if follow {
        client.keep_listening();
    }
    loop {
        match client.ask(ask::Events { after: Some(after), limit: None }).await {
            Ok(page) if page.next != after => {
                page.events.iter().try_for_each(|event| out.record(event, line))?;
                after = page.next;
                continue;
            }
            ended if !follow => return ended.map(drop),
            _ => {}
        }
        tokio::select! {
            _ = tokio::time::timeout(std::time::Duration::from_secs(5), notices.recv()) => notices = notices.resubscribe(),
            () = &mut stop => return Ok(()),
        }
    }
}

fn line(LoggedEvent { id, kind, run, data }: &LoggedEvent) -> Vec<String> {
    let telling = [
        "actor", "action", "subject", "rule", "key", "state", "skill", "outcome", "step", "detail",
        "snapshot",
    ];
    let words = telling
        .iter()
        .map(|name| crate::protocol::text_of(&data[name]))
        .filter(|text| !text.is_empty());
    let run = run.map(|run| format!("run {run}"));
    vec![format!(
        "{id:>6}  {kind:8}  {}",
        run.into_iter().chain(words).collect::<Vec<_>>().join("  ")
    )]
}
