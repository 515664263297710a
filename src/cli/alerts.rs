//! `alerts`, `candidates`, and triage.

use std::process::ExitCode;

use anyhow::Result;

use super::arguments::AlertCommand;
use super::names::name_of;
use super::output::{Column, Output, aligned, or_dash, when};
use crate::domain::protocol::{Alert, CandidateSet, NotEvaluated, Sorting, Window, ask, cell_text};
use crate::engine::client::Client;
use crate::support::words::tr;

pub async fn run(command: AlertCommand, client: &Client, out: &Output) -> Result<ExitCode> {
    match command {
        AlertCommand::Alerts { not_evaluated: true, .. } => {
            let rows = client.ask(ask::NotEvaluated { window: Window::ALL }).await?;
            let columns: [Column<NotEvaluated>; _] = [
                (tr!("KEY"), &|row| row.key.clone()),
                (tr!("RULE"), &|row| row.rule.clone()),
                (tr!("WHY NOT EVALUATED"), &|row| row.reason.clone()),
            ];
            out.list(&rows, &tr!("Every row was evaluated."), columns)?;
        }
        AlertCommand::Alerts { filter, sort: order, all: resolved_too, attention, .. } => {
            let sorted_by = match &order {
                Sorting::Column(name) => Some(name.to_uppercase()),
                Sorting::Standard(_) => None,
            };
            let request =
                ask::Alerts { filter, order, resolved_too, attention, ..Default::default() };
            print_sorted(&client.ask(request).await?.rows, sorted_by, out)?;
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
    for NotEvaluated { key, rule, reason, .. } in rows.iter().take(LISTED) {
        out.say(&tr!("{key} was not evaluated by {rule}: {reason}", key, rule, reason))?;
    }
    if rows.len() > LISTED {
        out.say(&tr!("There are more: `alerts --not-evaluated` lists them all."))
    } else {
        Ok(())
    }
}

fn print(alerts: &[Alert], out: &Output) -> Result<()> {
    print_sorted(alerts, None, out)
}

/// The column that they are sorted by comes first, under the heading `sorted_by`.
fn print_sorted(alerts: &[Alert], sorted_by: Option<String>, out: &Output) -> Result<()> {
    let level = |alert: &Alert| {
        let reading = alert.level.as_ref().zip(alert.threshold.as_ref());
        or_dash(reading.map(|(level, threshold)| format!("{level}/{threshold}")))
    };
    let state = |alert: &Alert| match alert.snoozed_until {
        Some(until) => tr!("snoozed until {time}", time = when(until)),
        None if alert.overdue => tr!("{state}, overdue", state = name_of(alert.state)),
        None => name_of(alert.state),
    };
    let stage = |alert: &Alert| {
        let stage = or_dash(alert.stage.map(name_of));
        match alert.attention.map(name_of) {
            Some(attention) => tr!("{stage}, {attention}!", stage, attention),
            None => stage,
        }
    };
    let columns: [Column<Alert>; _] = [
        (tr!("ID"), &|alert| alert.id.to_string()),
        (tr!("SEVERITY"), &|alert| name_of(alert.severity)),
        (tr!("KEY"), &|alert| alert.key.clone()),
        (tr!("NAME"), &|alert| alert.name.clone()),
        (tr!("LEVEL"), &level),
        (tr!("RULE"), &|alert| alert.rule.clone()),
        (tr!("STATE"), &state),
        (tr!("STAGE"), &stage),
        (tr!("OWNER"), &|alert| or_dash(alert.owner.as_ref())),
        (tr!("NOTE"), &|alert| alert.note.clone().unwrap_or_default()),
    ];
    let none = tr!("No alerts.");
    let Some(heading) = sorted_by.filter(|name| columns.iter().all(|(known, _)| known != name))
    else {
        return out.list(alerts, &none, columns);
    };
    let value = |alert: &Alert| or_dash(alert.sorted_by.as_ref().map(cell_text));
    let first: Column<Alert> = (heading, &value);
    let wider: [Column<Alert>; 11] = std::array::from_fn(|place| {
        place.checked_sub(1).map_or(&first, |place| &columns[place]).clone()
    });
    out.list(alerts, &none, wider)
}

fn candidates(set: &CandidateSet, currency: &str) -> Vec<String> {
    let row = |label: String, skill: &String, detail| [format!("  {label}"), skill.clone(), detail];
    let eligible = set.candidates.iter().map(|found| {
        let (version, relation, quote) =
            (&found.version, &found.via, found.quote.in_full(currency));
        let mut detail = tr!("{version}, via {relation}: {quote}", version, relation, quote);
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
        let verdict = match &found.reason {
            Some(reason) => tr!("would not qualify: {reason}", reason),
            None => tr!("would qualify"),
        };
        row(tr!("not bound"), &found.skill, verdict)
    });
    let title = [set.key.as_str(), &set.name].join(" ");
    let mut title =
        tr!("{title} at snapshot {snapshot}", title = title.trim_end(), snapshot = set.snapshot);
    if set.candidates.is_empty() {
        title = tr!("{title}: no candidate", title);
    }
    let mut lines = vec![title];
    lines.extend(aligned(eligible.chain(excluded).chain(unbound)));
    lines.extend(set.why.iter().map(ToString::to_string));
    lines
}
