//! The commands about the source and its snapshots.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::arguments::{DataCommand, Import, SyncCommand};
use super::output::{self, Output, aligned, oldest_first, when, with_progress};
use crate::client::Client;
use crate::protocol::{BudgetStatus, BuildReport, ImportReport, RowChange, Status, Window, ask};

pub async fn run(command: DataCommand, client: &Client, out: &Output) -> Result<ExitCode> {
    match command {
        DataCommand::Status => out.record(&client.ask(ask::Status {}).await?, status)?,
        DataCommand::Import(Import {
            file,
            table,
            map,
            encoding,
            decimal,
            sheet,
            as_of,
            dry_run,
        }) => {
            let request = ask::Import {
                path: file,
                content: None,
                table,
                map,
                encoding,
                decimal,
                sheet,
                as_of,
                dry_run,
            };
            let report = with_progress(client, client.ask(request)).await?;
            report.warnings.iter().for_each(|warning| output::warn(warning));
            out.record(&report, imported)?;
        }
        DataCommand::Build => {
            let report = with_progress(client, client.ask(ask::Build {})).await?;
            report.warnings.iter().for_each(|warning| output::warn(warning));
            out.record(&report, built)?;
            super::alerts::say_not_evaluated(client, out).await?;
        }
        DataCommand::Follow => follow(client, out).await?,
        DataCommand::Sync(SyncCommand::DropSlot) => {
            let dropped = client.ask(ask::DropSlot {}).await?;
            out.record(&json!({"dropped": dropped}), |_| {
                vec![
                    if dropped {
                        "The replication slot is dropped."
                    } else {
                        "There was no replication slot."
                    }
                    .to_owned(),
                ]
            })?;
        }
        DataCommand::Sync(mode) => {
            let mode =
                client.ask(ask::SwitchSync { streaming: mode == SyncCommand::Streaming }).await?;
            out.record(&json!({"sync": mode}), |_| vec![format!("Sync is now {mode}.")])?;
        }
        DataCommand::Snapshots { version: Some(snapshot), since } => {
            let changes = client.ask(ask::Differences { snapshot, since, limit: i64::MAX }).await?;
            out.table(&changes, "Nothing differs.", ["CHANGE", "OF", "KEY", "VALUES"], row_change)?;
        }
        DataCommand::Snapshots { .. } => {
            let snapshots = oldest_first(client.ask(ask::Snapshots { window: Window::ALL }).await?);
            out.table(
                &snapshots,
                "No snapshots.",
                ["SNAPSHOT", "TIME", "BY", "ADDED", "CHANGED", "REMOVED"],
                |row| {
                    [
                        row.snapshot.to_string(),
                        when(row.at),
                        row.actor.clone(),
                        row.added.to_string(),
                        row.changed.to_string(),
                        row.removed.to_string(),
                    ]
                },
            )?;
        }
        DataCommand::Backup { dir } => {
            out.record(&client.ask(ask::Backup { folder: dir }).await?, |report| {
                let source = if report.source_included {
                    ""
                } else {
                    " The business database lies outside the workspace and was not copied."
                };
                vec![format!(
                    "Backed up to {}, at snapshot {}.{source}",
                    report.folder, report.snapshot
                )]
            })?
        }
        DataCommand::Prune { keep } => {
            out.record(&client.ask(ask::Prune { keep: keep.get() }).await?, |report| {
                vec![format!(
                    "Snapshots pruned: {}. Kept: {}. Rows deleted: {}.",
                    report.pruned, report.kept, report.rows_deleted
                )]
            })?
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn follow(client: &Client, out: &Output) -> Result<()> {
    let (mut notices, mut shown) = (client.notices(), 0);
    let mut interrupt = std::pin::pin!(crate::signals::stop()?);
    client.keep_watch();
    loop {
        // Once it has begun, it waits out a server or a database that is away.
        let newest = client.ask(ask::Snapshots { window: Window::first(1) }).await;
        let mut newest = if shown == 0 { newest? } else { newest.unwrap_or_default() };
        if let Some(latest) = newest.pop().filter(|latest| latest.snapshot != shown) {
            shown = latest.snapshot;
            out.record(&latest, |row| {
                vec![format!(
                    "{} snapshot {shown}: {} added, {} changed, {} removed",
                    when(row.at),
                    row.added,
                    row.changed,
                    row.removed
                )]
            })?;
        }
        tokio::select! {
            _ = notices.recv() => notices = notices.resubscribe(),
            () = &mut interrupt => return Ok(()),
        }
    }
}

fn status(status: &Status) -> Vec<String> {
    let ahead = if status.source_changed {
        "; the source has changed since, and `build` takes that in"
    } else {
        ""
    };
    let mut lines = vec![
        format!(
            "{}: {} backends, {} policy, {} sync",
            status.network,
            if status.mock { "MOCK" } else { "LIVE" },
            status.policy,
            status.sync
        ),
        format!("snapshot {} from {}{ahead}", status.snapshot, when(status.snapshot_at)),
        super::runs::describe(&status.dispatch),
        format!(
            "runs that wait on a person: {}; alerts that need attention: {}; rows not evaluated: {}",
            status.waiting, status.attention, status.not_evaluated
        ),
    ];
    for BudgetStatus { id, per, limit, spent } in &status.budgets {
        let (spent, limit) = (spent.money(""), limit.money(&status.currency));
        lines.push(format!("budget {id}: {spent} of {limit} spent this {per}"));
    }
    lines.extend(status.stream.iter().filter(|stream| stream.connected).map(|stream| {
        match stream.lag_ms {
            Some(lag) => format!("the stream is connected; its last change took {lag} ms"),
            None => "the stream is connected".to_owned(),
        }
    }));
    lines.extend(status.warnings.iter().map(|warning| format!("warning: {warning}")));
    lines
}

fn imported(
    ImportReport {
        inserted, updated, unchanged, table, ignored, totals_rows, shown, dry_run, ..
    }: &ImportReport,
) -> Vec<String> {
    let mut lines = vec![format!(
        "{table}: {inserted} inserted, {updated} updated ({unchanged} of those were already so)."
    )];
    lines.extend(
        (!ignored.is_empty())
            .then(|| format!("Ignored, as they match no column: {}", ignored.join(", "))),
    );
    lines
        .extend(totals_rows.iter().map(|row| format!("Row {row} holds totals, and was left out.")));
    lines.extend((*shown > 0).then(|| format!("Awaited actions that it shows: {shown}.")));
    lines.push(
        if *dry_run {
            "Dry run: nothing was written."
        } else {
            "In batch mode, it takes effect at the next `build`."
        }
        .to_owned(),
    );
    lines
}

fn built(report: &BuildReport) -> Vec<String> {
    let BuildReport {
        snapshot,
        added,
        changed,
        removed,
        alerts_opened,
        alerts_resolved,
        not_evaluated,
        ..
    } = report;
    let more = added + changed + removed - report.changes.len() as i64;
    let mut lines =
        vec![format!("Snapshot {snapshot}: {added} added, {changed} changed, {removed} removed.")];
    lines.extend(
        aligned(report.changes.iter().map(row_change)).iter().map(|line| format!("  {line}")),
    );
    lines.extend(
        (more > 0).then(|| format!("  and {more} more; `snapshots {snapshot}` lists them all")),
    );
    lines.push(format!(
        "Alerts: {alerts_opened} opened, {alerts_resolved} resolved. Rows not evaluated: {not_evaluated}."
    ));
    lines
}

fn row_change(change: &RowChange) -> [String; 4] {
    let fields: Vec<String> = change
        .fields
        .iter()
        .map(|field| format!("{}: {} → {}", field.name, field.before, field.after))
        .collect();
    [change.change.to_string(), change.of.clone(), change.key.clone(), fields.join(", ")]
}
