//! `alerts`, `candidates`, and triage.

use std::process::ExitCode;

use anyhow::Result;

use super::arguments::AlertCommand;
use super::names::name_of;
use super::output::{Output, aligned, or_dash, when};
use crate::client::Client;
use crate::protocol::{Alert, CandidateSet, Window, ask};
use crate::words::tr;

pub async fn run(command: AlertCommand, client: &Client, out: &Output) -> Result<ExitCode> {
    match command {
        AlertCommand::Alerts { not_evaluated: true, .. } => {
            let rows = client.ask(ask::NotEvaluated { window: Window::ALL }).await?;
            out.table(
                &rows,
                &tr!("Every row was evaluated."),
                [tr!("KEY"), tr!("RULE"), tr!("WHY NOT EVALUATED")],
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
        out.say(&tr!(
            "{key} was not evaluated by {rule}: {reason}",
            key = row.key,
            rule = row.rule,
            reason = row.reason
        ))?;
    }
    if rows.len() > LISTED {
        out.say(&tr!("There are more: `alerts --not-evaluated` lists them all."))
    } else {
        Ok(())
    }
}

fn print(alerts: &[Alert], out: &Output) -> Result<()> {
    out.table(
        alerts,
        &tr!("No alerts."),
        [
            tr!("ID"),
            tr!("SEVERITY"),
            tr!("KEY"),
            tr!("NAME"),
            tr!("LEVEL"),
            tr!("RULE"),
            tr!("STATE"),
            tr!("STAGE"),
            tr!("OWNER"),
            tr!("NOTE"),
        ],
        |alert| {
            let level = alert
                .level
                .as_ref()
                .zip(alert.threshold.as_ref())
                .map(|(level, threshold)| format!("{level}/{threshold}"));
            let state = match alert.snoozed_until {
                Some(until) => tr!("snoozed until {time}", time = when(until)),
                None if alert.overdue => tr!("{state}, overdue", state = name_of(alert.state)),
                None => name_of(alert.state),
            };
            let stage = or_dash(alert.stage.map(name_of));
            let stage = match alert.attention {
                Some(attention) => {
                    tr!("{stage}, {attention}!", stage, attention = name_of(attention))
                }
                None => stage,
            };
            let Alert { id, severity, key, name, rule, owner, note, .. } = alert.clone();
            [
                id.to_string(),
                name_of(severity),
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
    let row = |label: String, skill: &String, detail| [format!("  {label}"), skill.clone(), detail];
    let eligible = set.candidates.iter().map(|found| {
        let mut detail = tr!(
            "{version}, via {relation}: {quote}",
            version = found.version,
            relation = found.via,
            quote = found.quote.in_full(currency)
        );
        if let Some(score) = found.score {
            detail = format!("{detail} · {}", tr!("score {score}", score));
        }
        row(tr!("candidate"), &found.skill, detail)
    });
    let excluded = set
        .excluded
        .iter()
        .map(|found| row(tr!("excluded"), &found.skill, found.reason.to_string()));
    let unbound = set.near_misses.iter().map(|found| {
        row(
            tr!("not bound"),
            &found.skill,
            found
                .reason
                .as_ref()
                .map_or(tr!("would qualify"), |reason| tr!("would not qualify: {reason}", reason)),
        )
    });
    let title = [set.key.as_str(), &set.name].join(" ");
    let mut title =
        tr!("{title} at snapshot {snapshot}", title = title.trim_end(), snapshot = set.snapshot);
    if set.candidates.is_empty() {
        title = tr!("{title}: no candidate", title);
    }
    [
        vec![title],
        aligned(eligible.chain(excluded).chain(unbound)),
        set.why.iter().map(ToString::to_string).collect(),
    ]
    .concat()
}
