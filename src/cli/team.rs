//! The commands for working as a team: `serve`, `token`, `events` and `state`.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::arguments::{StateCommand, TeamCommand, TokenCommand};
use super::names::name_of;
use super::output::{self, Column, Output, or_dash, padded, when};
use crate::domain::protocol::{LoggedEvent, TokenSummary, ask, text_of};
use crate::engine::client::{Client, TOKEN_VARIABLE};
use crate::server;
use crate::support::signals;
use crate::support::words::tr;

pub async fn run(command: TeamCommand, client: &Client, out: &Output) -> Result<ExitCode> {
    match command {
        TeamCommand::Serve { listen } => {
            let ready = |address| {
                let url = format!("http://{address}");
                out.tell(
                    &json!({"url": url}),
                    tr!("Serving at {url} until Ctrl-C or SIGTERM.", url),
                )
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
                let (rows, state) = (report.rows, &report.state);
                let moved = tr!(
                    "Moved {rows} rows to {state}, and the config now points there.",
                    rows,
                    state
                );
                let password =
                    report.password_variable.as_deref().map(super::setup::password_advice);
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
                let advice = tr!(
                    "The {role} {name} exports this as {variable}. It is shown only now.",
                    role = name_of(added.role),
                    name = added.name,
                    variable = TOKEN_VARIABLE
                );
                [advice].into_iter().chain(added.token.clone()).collect()
            })
        }
        TokenCommand::List => {
            let columns: [Column<TokenSummary>; _] = [
                (tr!("NAME"), &|token| token.name.clone()),
                (tr!("ROLE"), &|token| name_of(token.role)),
                (tr!("MADE"), &|token| when(token.created_at)),
                (tr!("REVOKED"), &|token| or_dash(token.revoked_at.map(when))),
            ];
            out.list(&client.ask(ask::Tokens {}).await?, &tr!("No tokens."), columns)
        }
        TokenCommand::Revoke { name } => {
            let token = client.ask(ask::RevokeToken { name }).await?;
            out.tell(&token, tr!("The token of {name} is revoked.", name = token.name))
        }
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
    let word = |field: &str| match field {
        "state" | "outcome" | "step" => name_of(text_of(&data[field])),
        _ => text_of(&data[field]),
    };
    let words = telling.into_iter().map(word).filter(|text| !text.is_empty());
    let run = run.map(|run| tr!("run {run}", run));
    let kind = padded(&name_of(kind), 8);
    let words: Vec<String> = run.into_iter().chain(words).collect();
    vec![format!("{id:>6}  {kind}  {}", words.join("  "))]
}
