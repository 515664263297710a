//! `bind`, `unbind`, `undo`, and the record of changes.

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap::error::ErrorKind;

use super::arguments::{Arguments, BindingCommand, Change};
use super::names::name_of;
use super::output::{self, Column, Output, aligned, oldest_first, or_dash, when};
use crate::domain::protocol::{
    AuditEntry, BindReport, BindingChange, BindingRow, Quote, Rebinding, Selection, Stage,
    StandingRoute, Window, ask,
};
use crate::engine::client::Client;
use crate::support::words::tr;

const LISTED: usize = 20;

pub async fn run(command: BindingCommand, client: &Client, out: &Output) -> Result<ExitCode> {
    match command {
        BindingCommand::Bind { mut words, change } => {
            let key = change.condition.is_none().then(|| words.remove(0));
            if words.is_empty() {
                let advice = tr!("name a skill after the key; `unbind KEY` removes them all");
                return Err(Arguments::command().error(ErrorKind::TooFewValues, advice).into());
            }
            bind(key, words, change, client, out).await?;
        }
        BindingCommand::Unbind { key, change } => {
            bind(key, Vec::new(), change, client, out).await?
        }
        BindingCommand::Undo { change, dry_run, reason } => {
            let report = client.ask(ask::Undo { change, reason: reason.reason, dry_run }).await?;
            print(report, client, out).await?
        }
        BindingCommand::Bindings { standing: true, of, .. } => {
            let mut routes = client.ask(ask::StandingRoutes {}).await?;
            routes
                .retain(|route| of.object_type.as_ref().is_none_or(|id| *id == route.object_type));
            let columns: [Column<StandingRoute>; _] = [
                (tr!("TYPE"), &|route| route.object_type.clone()),
                (tr!("WHERE"), &|route| route.expression.clone()),
                (tr!("SKILLS"), &|route| skills(&route.skills)),
            ];
            out.list(&routes, &tr!("No standing routes."), columns)?;
        }
        BindingCommand::Bindings { of, filter, .. } => {
            let request =
                ask::Bindings { object_type: of.object_type, filter, window: Window::ALL };
            let pending = |row: &BindingRow| row.pending.as_deref().map(skills).unwrap_or_default();
            let columns: [Column<BindingRow>; _] = [
                (tr!("KEY"), &|row| row.key.clone()),
                (tr!("NAME"), &|row| row.name.clone()),
                (tr!("SKILLS"), &|row| skills(&row.skills)),
                (tr!("FROM"), &BindingRow::origin),
                (tr!("AFTER THE NEXT BUILD"), &pending),
            ];
            out.list(&client.ask(request).await?.rows, &tr!("No instances."), columns)?;
        }
        BindingCommand::Changes { key, of, newest } => {
            let target = key.map(|key| of.target(&key));
            let changes = client.ask(ask::Changes { target, window: newest.window() }).await?;
            let columns: [Column<BindingChange>; _] = [
                (tr!("CHANGE"), &|change| change.change.to_string()),
                (tr!("TIME"), &|change| when(change.at)),
                (tr!("BY"), &|change| change.actor.clone()),
                (tr!("WHAT"), &summary),
                (tr!("UNDONE BY"), &|change| or_dash(change.undone_by)),
                (tr!("REASON"), &|change| change.reason.clone().unwrap_or_default()),
            ];
            out.list(&oldest_first(changes), &tr!("No changes."), columns)?;
        }
        BindingCommand::Audit { verify: true, .. } => {
            let check = client.ask(ask::VerifyAudit {}).await?;
            let finding = match check.broken_at {
                None => tr!(
                    "The audit log is intact. Entries: {count}. Last hash: {head}",
                    count = check.entries,
                    head = check.head
                ),
                Some(entry) => tr!(
                    "The audit log is broken at entry {entry}: it was edited or removed. Compare \
                     it with a backup.",
                    entry
                ),
            };
            out.tell(&check, finding)?;
            return Ok(if check.intact { ExitCode::SUCCESS } else { ExitCode::FAILURE });
        }
        BindingCommand::Audit { csv: true, .. } => {
            output::write(&client.ask(ask::AuditCsv {}).await?)?
        }
        BindingCommand::Audit { newest, .. } => {
            let entries = oldest_first(client.ask(ask::Audit { window: newest.window() }).await?);
            let columns: [Column<AuditEntry>; _] = [
                (tr!("ID"), &|entry| entry.id.to_string()),
                (tr!("TIME"), &|entry| when(entry.at)),
                (tr!("ACTOR"), &|entry| entry.actor.clone()),
                (tr!("ACTION"), &|entry| entry.action.clone()),
                (tr!("SUBJECT"), &|entry| entry.subject.clone()),
                (tr!("CHANGE"), &|entry| or_dash(entry.change)),
                (tr!("DETAIL"), &|entry| entry.detail.clone()),
                (tr!("REASON"), &|entry| entry.reason.clone().unwrap_or_default()),
            ];
            out.list(&entries, &tr!("No entries."), columns)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn bind(
    key: Option<String>,
    skills: Vec<String>,
    change: Change,
    client: &Client,
    out: &Output,
) -> Result<()> {
    let Change { condition, of, standing, expect, dry_run, reason } = change;
    let seen = |list: String| {
        list.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect()
    };
    let expect = key.clone().zip(expect).map(|(key, list)| vec![(key, seen(list))]);
    let selection = match condition {
        Some(expression) if standing => {
            Selection::Standing { object_type: of.object_type, expression }
        }
        Some(expression) => Selection::Where { object_type: of.object_type, expression },
        None => Selection::Keys(key.iter().map(|key| of.target(key)).collect()),
    };
    let request = ask::Bind { selection, skills, reason: reason.reason, expect, dry_run };
    print(client.ask(request).await?, client, out).await
}

fn summary(change: &BindingChange) -> String {
    let first = change.rows.first().map(|row| row_cells(row).join(" ").trim().to_owned());
    let (first, count) = (first.unwrap_or_default(), change.count - 1);
    if count > 0 { tr!("{first}, and {count} more", first, count) } else { first }
}

fn skills(names: &[String]) -> String {
    if names.is_empty() { tr!("(none)") } else { names.join(", ") }
}

fn row_cells(row: &Rebinding) -> [String; 3] {
    [format!("  {}", row.subject()), skills(&row.before), format!("→ {}", skills(&row.after))]
}

async fn print(mut report: BindReport, client: &Client, out: &Output) -> Result<()> {
    if let Some(replay) = report.to_replay() {
        report.replay = Some(client.ask(replay).await?);
    }
    let report = &report;
    let currency = &client.ask(ask::Status {}).await?.currency;
    report.warnings.iter().for_each(|warning| output::warn(warning));
    out.record(report, |BindReport { change, matched, rows, impact, before, after, .. }| {
        let capped = |mut lines: Vec<String>| {
            let more = lines.len().saturating_sub(LISTED);
            lines.truncate(LISTED);
            let rest = (more > 0).then(|| format!("  {}", tr!("and {count} more", count = more)));
            lines.into_iter().chain(rest)
        };
        let reroutes = impact.iter().map(|found| {
            let route = |skill: &Option<String>, covered, quote: &Quote| {
                let stage = if covered { Stage::Covered } else { Stage::Blocked };
                let skill = skill.clone().unwrap_or_else(|| name_of(stage));
                format!("{skill} {}", quote.terms(currency)).trim_end().to_owned()
            };
            [
                format!("  {}", found.key),
                route(&found.from, found.covered_before, &found.before),
                format!("→ {}", route(&found.to, found.covered_after, &found.after)),
                if found.handled { tr!("(already ordered)") } else { String::new() },
            ]
        });
        let count = rows.len();
        let mut lines = vec![match change {
            _ if rows.is_empty() => {
                return vec![tr!("Nothing to change. Matched: {matched}.", matched)];
            }
            Some(change) if rows[0].standing && rows[0].after.is_empty() => {
                tr!("Change {change} removes a standing route:", change)
            }
            None if rows[0].standing && rows[0].after.is_empty() => {
                tr!("Dry run. It would remove a standing route:")
            }
            Some(change) if rows[0].standing => {
                tr!("Change {change} sets a standing route:", change)
            }
            None if rows[0].standing => tr!("Dry run. It would set a standing route:"),
            Some(change) => {
                tr!("Change {change} rebinds {count} of {matched} matched:", change, count, matched)
            }
            None => tr!("Dry run. It would rebind {count} of {matched} matched:", count, matched),
        }];
        lines.extend(capped(aligned(rows.iter().map(row_cells))));
        lines.extend(report.takers());
        lines.push(tr!("Unresolved alerts that change route: {count}", count = impact.len()));
        lines.extend(capped(aligned(reroutes)));
        if report.has_terms() {
            let (before, after) = (before.terms(currency), after.terms(currency));
            lines.push(tr!("Spend and mean lead time: {before} → {after}", before, after));
        }
        lines.extend(report.replay.as_ref().and_then(|replay| replay.of_rebinding(currency)));
        lines.extend(change.map(|change| {
            tr!(
                "In batch mode, it takes effect at the next `build`. `undo {change}` reverts it.",
                change
            )
        }));
        lines
    })
}
