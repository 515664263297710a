//! The commands about the source and its snapshots.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::arguments::{DataCommand, SyncCommand};
use super::names::name_of;
use super::output::{self, Output, aligned, oldest_first, when, with_progress};
use crate::client::Client;
use crate::protocol::{BudgetStatus, BuildReport, RowChange, Status, SyncMode, Window, ask};
use crate::words::{localized, tr};

pub async fn run(command: DataCommand, client: &Client, out: &Output) -> Result<ExitCode> {
    match command {
        DataCommand::Status => out.record(&client.ask(ask::Status {}).await?, status)?,
        DataCommand::Import(flags) => super::import::run(*flags, client, out).await?,
        DataCommand::Build => {
            let report = with_progress(client, client.ask(ask::Build {})).await?;
            report.warnings.iter().for_each(|warning| output::warn(warning));
            out.record(&report, built)?;
            super::alerts::say_not_evaluated(client, out).await?;
        }
        DataCommand::Follow => follow(client, out).await?,
        DataCommand::Sync(SyncCommand::DropSlot) => {
            let dropped = client.ask(ask::DropSlot {}).await?;
            let line = if dropped {
                tr!("The replication slot is dropped.")
            } else {
                tr!("There was no replication slot.")
            };
            out.record(&json!({"dropped": dropped}), |_| vec![line])?;
        }
        DataCommand::Sync(mode) => {
            let mode = client
                .ask(ask::SwitchSync {
                    streaming: mode == SyncCommand::Streaming,
                    polling: mode == SyncCommand::Polling,
                })
                .await?;
            out.record(&json!({"sync": mode}), |_| {
                vec![tr!("Sync is now {mode}.", mode = name_of(mode))]
            })?;
        }
        DataCommand::Snapshots { version: Some(snapshot), since } => {
            let changes = client.ask(ask::Differences { snapshot, since, limit: i64::MAX }).await?;
            out.table(
                &changes,
                &tr!("Nothing differs."),
                [tr!("CHANGE"), tr!("OF"), tr!("KEY"), tr!("VALUES")],
                row_change,
            )?;
        }
        DataCommand::Snapshots { .. } => {
            let snapshots = oldest_first(client.ask(ask::Snapshots { window: Window::ALL }).await?);
            out.table(
                &snapshots,
                &tr!("No snapshots."),
                [
                    tr!("SNAPSHOT"),
                    tr!("TIME"),
                    tr!("BY"),
                    tr!("ADDED"),
                    tr!("CHANGED"),
                    tr!("REMOVED"),
                ],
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
                let done = tr!(
                    "Backed up to {folder}, at snapshot {snapshot}.",
                    folder = report.folder,
                    snapshot = report.snapshot
                );
                let left_out = report
                    .left_out
                    .iter()
                    .map(|path| tr!("{path} lies outside the workspace and was not copied.", path));
                if report.source_included {
                    return [done].into_iter().chain(left_out).collect();
                }
                let done = tr!(
                    "{done} The business database lies outside the workspace and was not copied.",
                    done
                );
                [done].into_iter().chain(left_out).collect()
            })?
        }
        DataCommand::Prune { keep } => {
            out.record(&client.ask(ask::Prune { keep: keep.get() }).await?, |report| {
                vec![tr!(
                    "Snapshots pruned: {pruned}. Kept: {kept}. Rows deleted: {rows}.",
                    pruned = report.pruned,
                    kept = report.kept,
                    rows = report.rows_deleted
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
                vec![tr!(
                    "{time} snapshot {snapshot}: {added} added, {changed} changed, {removed} \
                     removed",
                    time = when(row.at),
                    snapshot = shown,
                    added = row.added,
                    changed = row.changed,
                    removed = row.removed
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
    let mut snapshot = tr!(
        "snapshot {snapshot} from {time}",
        snapshot = status.snapshot,
        time = when(status.snapshot_at)
    );
    if status.source_changed {
        snapshot =
            tr!("{snapshot}; the source has changed since, and `build` takes that in", snapshot);
    }
    let backends = if status.mock { tr!("MOCK") } else { tr!("LIVE") };
    let mut lines = vec![
        tr!(
            "{network}: {backends} backends, {policy} policy, {sync} sync",
            network = localized(&status.network),
            backends,
            policy = name_of(&status.policy),
            sync = name_of(status.sync)
        ),
        snapshot,
        super::runs::describe(&status.dispatch),
        tr!(
            "runs that wait on a person: {waiting}; alerts that need attention: {attention}; rows \
             not evaluated: {not_evaluated}",
            waiting = status.waiting,
            attention = status.attention,
            not_evaluated = status.not_evaluated
        ),
    ];
    for BudgetStatus { id, per, limit, spent, .. } in &status.budgets {
        let (spent, limit) = (spent.money(""), limit.money(&status.currency));
        let per = name_of(per);
        lines.push(tr!("budget {id}: {spent} spent of {limit} a {per}", id, spent, limit, per));
    }
    lines.extend(status.stream.iter().filter(|stream| stream.connected).map(|stream| {
        match stream.lag_ms {
            _ if status.sync == SyncMode::Polling => tr!("the source is being polled"),
            Some(lag) => tr!("the stream is connected; its last change took {lag} ms", lag),
            None => tr!("the stream is connected"),
        }
    }));
    lines.extend(status.warnings.iter().map(|warning| output::as_warning(warning)));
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
    let mut lines = vec![tr!(
        "Snapshot {snapshot}: {added} added, {changed} changed, {removed} removed.",
        snapshot,
        added,
        changed,
        removed
    )];
    lines.extend(
        aligned(report.changes.iter().map(row_change)).iter().map(|line| format!("  {line}")),
    );
    if more > 0 {
        let rest = tr!("and {more} more; `snapshots {snapshot}` lists them all", more, snapshot);
        lines.push(format!("  {rest}"));
    }
    lines.push(tr!(
        "Alerts: {alerts_opened} opened, {alerts_resolved} resolved. Rows not evaluated: \
         {not_evaluated}.",
        alerts_opened,
        alerts_resolved,
        not_evaluated
    ));
    lines
}

fn row_change(change: &RowChange) -> [String; 4] {
    let fields: Vec<String> = change
        .fields
        .iter()
        .map(|field| format!("{}: {} → {}", field.name, field.before, field.after))
        .collect();
    [name_of(change.change), change.of.clone(), change.key.clone(), fields.join(", ")]
}
