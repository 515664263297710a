//! `bind`, `unbind`, `undo`, and the record of changes.

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap::error::ErrorKind;

use super::arguments::{Arguments, BindingCommand, Change};
use super::output::{self, Output, aligned, oldest_first, or_dash, when};
use crate::client::Client;
use crate::protocol::{AuditEntry, BindReport, Quote, Rebinding, Selection, Window, ask};
use crate::words::tr;

const LISTED: usize = 20;

pub async fn run(command: BindingCommand, client: &Client, out: &Output) -> Result<ExitCode> {
    match command {
        BindingCommand::Bind { mut words, change } => {
            let key = change.condition.is_none().then(|| words.remove(0));
            if words.is_empty() {
                return Err(Arguments::command()
                    .error(
                        ErrorKind::TooFewValues,
                        tr!("name a skill after the key; `unbind KEY` removes them all"),
                    )
                    .into());
            }
            bind(key, words, change, client, out).await?;
        }
        BindingCommand::Unbind { key, change } => {
            bind(key, Vec::new(), change, client, out).await?
        }
        BindingCommand::Undo { change, dry_run, reason } => {
            print(
                &client.ask(ask::Undo { change, reason: reason.reason, dry_run }).await?,
                client,
                out,
            )
            .await?
        }
        BindingCommand::Bindings { standing: true, of, .. } => {
            let mut routes = client.ask(ask::StandingRoutes {}).await?;
            routes
                .retain(|route| of.object_type.as_ref().is_none_or(|id| *id == route.object_type));
            out.table(
                &routes,
                &tr!("No standing routes."),
                [tr!("TYPE"), tr!("WHERE"), tr!("SKILLS")],
                |route| {
                    [route.object_type.clone(), route.expression.clone(), skills(&route.skills)]
                },
            )?;
        }
        BindingCommand::Bindings { of, filter, .. } => {
            let page = client
                .ask(ask::Bindings { object_type: of.object_type, filter, window: Window::ALL })
                .await?;
            out.table(
                &page.rows,
                &tr!("No instances."),
                [tr!("KEY"), tr!("NAME"), tr!("SKILLS"), tr!("FROM"), tr!("AFTER THE NEXT BUILD")],
                |row| {
                    [
                        row.key.clone(),
                        row.name.clone(),
                        skills(&row.skills),
                        row.origin(),
                        row.pending.as_deref().map(skills).unwrap_or_default(),
                    ]
                },
            )?;
        }
        BindingCommand::Changes { key, of, newest } => {
            let changes = client
                .ask(ask::Changes {
                    target: key.map(|key| of.target(&key)),
                    window: newest.window(),
                })
                .await?;
            out.table(
                &oldest_first(changes),
                &tr!("No changes."),
                [
                    tr!("CHANGE"),
                    tr!("TIME"),
                    tr!("BY"),
                    tr!("WHAT"),
                    tr!("UNDONE BY"),
                    tr!("REASON"),
                ],
                |change| {
                    let first = change
                        .rows
                        .first()
                        .map(|row| row_cells(row).join(" ").trim().to_owned())
                        .unwrap_or_default();
                    let what = if change.count > 1 {
                        tr!("{first}, and {count} more", first, count = change.count - 1)
                    } else {
                        first
                    };
                    [
                        change.change.to_string(),
                        when(change.at),
                        change.actor.clone(),
                        what,
                        or_dash(change.undone_by),
                        change.reason.clone().unwrap_or_default(),
                    ]
                },
            )?;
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
            out.record(&check, |_| vec![finding])?;
            return Ok(if check.intact { ExitCode::SUCCESS } else { ExitCode::FAILURE });
        }
        BindingCommand::Audit { csv: true, .. } => {
            output::write(&client.ask(ask::AuditCsv {}).await?)?
        }
        BindingCommand::Audit { newest, .. } => {
            let entries = oldest_first(client.ask(ask::Audit { window: newest.window() }).await?);
            out.table(
                &entries,
                &tr!("No entries."),
                [
                    tr!("ID"),
                    tr!("TIME"),
                    tr!("ACTOR"),
                    tr!("ACTION"),
                    tr!("SUBJECT"),
                    tr!("CHANGE"),
                    tr!("DETAIL"),
                    tr!("REASON"),
                ],
                |entry| {
                    let AuditEntry {
                        id, at, actor, action, subject, change, detail, reason, ..
                    } = entry.clone();
                    [
                        id.to_string(),
                        when(at),
                        actor,
                        action,
                        subject,
                        or_dash(change),
                        detail,
                        reason.unwrap_or_default(),
                    ]
                },
            )?;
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
    print(
        &client
            .ask(ask::Bind { selection, skills, reason: reason.reason, expect, dry_run })
            .await?,
        client,
        out,
    )
    .await
}

fn skills(names: &[String]) -> String {
    if names.is_empty() { tr!("(none)") } else { names.join(", ") }
}

fn row_cells(row: &Rebinding) -> [String; 3] {
    [format!("  {}", row.subject()), skills(&row.before), format!("→ {}", skills(&row.after))]
}

async fn print(report: &BindReport, client: &Client, out: &Output) -> Result<()> {
    let currency = &client.ask(ask::Status {}).await?.currency;
    report.warnings.iter().for_each(|warning| output::warn(warning));
    out.record(report, |BindReport { change, matched, rows, impact, before, after, .. }| {
        let capped = |mut lines: Vec<String>| {
            let more = lines.len().saturating_sub(LISTED);
            lines.truncate(LISTED);
            let rest = (more > 0).then(|| format!("  {}", tr!("and {count} more", count = more)));
            lines.into_iter().chain(rest)
        };
        let route = |skill: &Option<String>, quote: &Quote| {
            let skill = skill.clone().unwrap_or_else(|| tr!("blocked"));
            format!("{skill} {}", quote.terms(currency)).trim_end().to_owned()
        };
        let reroutes = impact.iter().map(|found| {
            [
                format!("  {}", found.key),
                route(&found.from, &found.before),
                format!("→ {}", route(&found.to, &found.after)),
            ]
        });
        let count = rows.len();
        let mut lines = vec![match change {
            _ if rows.is_empty() => {
                return vec![tr!("Nothing to change. Matched: {matched}.", matched)];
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
        lines.extend(
            (rows[0].standing && !rows[0].after.is_empty() && *matched > 1)
                .then(|| tr!("Instances that fit it now: {matched}", matched)),
        );
        lines.push(tr!("Unresolved alerts that change route: {count}", count = impact.len()));
        lines.extend(capped(aligned(reroutes)));
        if report.has_terms() {
            lines.push(tr!(
                "Spend and mean lead time: {before} → {after}",
                before = before.terms(currency),
                after = after.terms(currency)
            ));
        }
        lines.extend(change.map(|change| {
            tr!(
                "In batch mode, it takes effect at the next `build`. `undo {change}` reverts it.",
                change
            )
        }));
        lines
    })
}
