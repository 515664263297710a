//! `alerts`, `candidates`, and triage.

use std::process::ExitCode;

use anyhow::Result;

use super::arguments::AlertCommand;
use super::output::{Output, aligned, or_dash, when};
use crate::client::Client;
use crate::protocol::{Alert, CandidateSet, Window, ask};

pub async fn run(command: AlertCommand, client: &Client, out: &Output) -> Result<ExitCode> {
    match command {
        AlertCommand::Alerts { not_evaluated: true, .. } => {
            let rows = client.ask(ask::NotEvaluated { window: Window::ALL }).await?;
            out.table(
                &rows,
                "Every row was evaluated.",
                ["KEY", "RULE", "WHY NOT EVALUATED"],
                |row| [row.key.clone(), row.rule.clone(), row.reason.clone()],
            )?;
        }
        AlertCommand::Alerts { filter, sort, all, attention, .. } => {
            print(
                &client
                    .ask(ask::Alerts {
                        filter,
                        order: sort,
                        resolved_too: all,
                        attention,
                        ..ask::Alerts::default()
                    })
                    .await?
                    .rows,
                out,
            )?;
            say_not_evaluated(client, out).await?;
        }
        AlertCommand::Assign { key, owner } => {
            print(&client.ask(ask::Assign { target: key.target(), owner }).await?, out)?
        }
        AlertCommand::Note { key, text } => {
            print(&client.ask(ask::Note { target: key.target(), note: text }).await?, out)?
        }
        AlertCommand::Snooze { key, span } => {
            print(&client.ask(ask::Snooze { target: key.target(), span: Some(span) }).await?, out)?
        }
        AlertCommand::Wake(key) => {
            print(&client.ask(ask::Snooze { target: key.target(), span: None }).await?, out)?
        }
        AlertCommand::Seen { key, reason } => {
            let request = ask::MarkSeen { target: key.target(), reason: reason.reason };
            print(&client.ask(request).await?, out)?
        }
        AlertCommand::Candidates { key, at } => {
            let set = client.ask(ask::Candidates { target: key.target(), at }).await?;
            let currency = client.ask(ask::Status {}).await?.currency;
            out.record(&set, |set| candidates(set, &currency))?
        }
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn say_not_evaluated(client: &Client, out: &Output) -> Result<()> {
    const LISTED: usize = 5;
    let rows = client.ask(ask::NotEvaluated { window: Window::first(LISTED as i64 + 1) }).await?;
    for row in rows.iter().take(LISTED) {
        out.say(&format!("{} was not evaluated by {}: {}", row.key, row.rule, row.reason))?;
    }
    if rows.len() > LISTED {
        out.say("There are more: `alerts --not-evaluated` lists them all.")
    } else {
        Ok(())
    }
}

fn print(alerts: &[Alert], out: &Output) -> Result<()> {
    out.table(
        alerts,
        "No alerts.",
        ["ID", "SEVERITY", "KEY", "NAME", "LEVEL", "RULE", "STATE", "STAGE", "OWNER", "NOTE"],
        |alert| {
            let level = alert
                .level
                .as_ref()
                .zip(alert.threshold.as_ref())
                .map(|(level, threshold)| format!("{level}/{threshold}"));
            let state = match alert.snoozed_until {
                Some(until) => format!("snoozed until {}", when(until)),
                None if alert.overdue => format!("{}, overdue", alert.state),
                None => alert.state.to_string(),
            };
            let stage = match alert.attention {
                Some(attention) => format!("{}, {attention}!", or_dash(alert.stage)),
                None => or_dash(alert.stage),
            };
            let Alert { id, severity, key, name, rule, owner, note, .. } = alert.clone();
            [
                id.to_string(),
                severity.to_string(),
                key,
                name,
                or_dash(level),
                rule,
                state,
                stage,
                or_dash(owner),
                note.unwrap_or_default(),
            ]
        },
    )
}

fn candidates(set: &CandidateSet, currency: &str) -> Vec<String> {
    let row = |label: &str, skill: &String, detail| [format!("  {label}"), skill.clone(), detail];
    let eligible = set.candidates.iter().map(|found| {
        let score = found.score.map(|score| format!(" · score {score}")).unwrap_or_default();
        row(
            "candidate",
            &found.skill,
            format!(
                "{}, via {}: {}{score}",
                found.version,
                found.via,
                found.quote.in_full(currency)
            ),
        )
    });
    let excluded =
        set.excluded.iter().map(|found| row("excluded", &found.skill, found.reason.to_string()));
    let unbound = set.near_misses.iter().map(|found| {
        row(
            "not bound",
            &found.skill,
            found.reason.as_ref().map_or("would qualify".to_owned(), |reason| {
                format!("would not qualify: {reason}")
            }),
        )
    });
    let title = [set.key.as_str(), &set.name].join(" ");
    let none = if set.candidates.is_empty() { ": no candidate" } else { "" };
    [
        vec![format!("{} at snapshot {}{none}", title.trim_end(), set.snapshot)],
        aligned(eligible.chain(excluded).chain(unbound)),
        set.why.iter().map(ToString::to_string).collect(),
    ]
    .concat()
}
