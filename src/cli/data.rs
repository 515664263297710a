//! The commands about the source and its snapshots.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::arguments::{DataCommand, SyncCommand};
use super::names::name_of;
use super::output::{self, Column, Output, aligned, oldest_first, when, with_progress};
use crate::domain::protocol::{
    BackupReport, BudgetStatus, BuildReport, FieldChange, PruneReport, RowChange, SnapshotSummary,
    Status, SyncMode, Window, ask,
};
use crate::engine::client::Client;
use crate::support::words::{localized, tr};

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
            out.tell(&json!({"dropped": dropped}), line)?;
        }
        DataCommand::Sync(mode) => {
            let (streaming, polling) =
                (mode == SyncCommand::Streaming, mode == SyncCommand::Polling);
            let mode = client.ask(ask::SwitchSync { streaming, polling }).await?;
            out.tell(&json!({"sync": mode}), tr!("Sync is now {mode}.", mode = name_of(mode)))?;
        }
        DataCommand::Snapshots { version: Some(snapshot), since } => {
            let changes = client.ask(ask::Differences { snapshot, since, limit: i64::MAX }).await?;
            let headers = [tr!("CHANGE"), tr!("OF"), tr!("KEY"), tr!("VALUES")];
            out.table(&changes, &tr!("Nothing differs."), headers, row_change)?;
        }
        DataCommand::Snapshots { .. } => {
            let snapshots = oldest_first(client.ask(ask::Snapshots { window: Window::ALL }).await?);
            let columns: [Column<SnapshotSummary>; _] = [
                (tr!("SNAPSHOT"), &|row| row.snapshot.to_string()),
                (tr!("TIME"), &|row| when(row.at)),
                (tr!("BY"), &|row| row.actor.clone()),
                (tr!("ADDED"), &|row| row.added.to_string()),
                (tr!("CHANGED"), &|row| row.changed.to_string()),
                (tr!("REMOVED"), &|row| row.removed.to_string()),
            ];
            out.list(&snapshots, &tr!("No snapshots."), columns)?;
        }
        DataCommand::Backup { dir } => {
            out.record(&client.ask(ask::Backup { folder: dir }).await?, backed_up)?
        }
        DataCommand::Prune { keep } => {
            let report = client.ask(ask::Prune { keep: keep.get() }).await?;
            let PruneReport { pruned, kept, rows_deleted: rows, .. } = report;
            let line = tr!(
                "Snapshots pruned: {pruned}. Kept: {kept}. Rows deleted: {rows}.",
                pruned,
                kept,
                rows
            );
            out.tell(&report, line)?
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn backed_up(report: &BackupReport) -> Vec<String> {
    let BackupReport { folder, snapshot, source_included, left_out } = report;
    let mut done = tr!("Backed up to {folder}, at snapshot {snapshot}.", folder, snapshot);
    if !source_included {
        done = tr!(
            "{done} The business database lies outside the workspace and was not copied.",
            done
        );
    }
    let outside =
        |path: &String| tr!("{path} lies outside the workspace and was not copied.", path);
    [done].into_iter().chain(left_out.iter().map(outside)).collect()
}

async fn follow(client: &Client, out: &Output) -> Result<()> {
    let (mut notices, mut shown) = (client.notices(), 0);
    let mut interrupt = std::pin::pin!(crate::support::signals::stop()?);
    client.keep_watch();
    loop {
        // Once it has begun, it waits out a server or a database that is away.
        let newest = client.ask(ask::Snapshots { window: Window::first(1) }).await;
        let mut newest = if shown == 0 { newest? } else { newest.unwrap_or_default() };
        if let Some(latest) = newest.pop().filter(|latest| latest.snapshot != shown) {
            shown = latest.snapshot;
            let line = tr!(
                "{time} snapshot {snapshot}: {added} added, {changed} changed, {removed} removed",
                time = when(latest.at),
                snapshot = shown,
                added = latest.added,
                changed = latest.changed,
                removed = latest.removed
            );
            out.tell(&latest, line)?;
        }
        tokio::select! {
            _ = notices.recv() => notices = notices.resubscribe(),
            () = &mut interrupt => return Ok(()),
        }
    }
}

fn status(status: &Status) -> Vec<String> {
    let time = when(status.snapshot_at);
    let mut snapshot = tr!("snapshot {snapshot} from {time}", snapshot = status.snapshot, time);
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
    let BuildReport { snapshot, added, changed, removed, .. } = report;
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
        alerts_opened = report.alerts_opened,
        alerts_resolved = report.alerts_resolved,
        not_evaluated = report.not_evaluated
    ));
    lines
}

fn row_change(change: &RowChange) -> [String; 4] {
    let field = |FieldChange { name, before, after }: &_| format!("{name}: {before} → {after}");
    let fields: Vec<String> = change.fields.iter().map(field).collect();
    [name_of(change.change), change.of.clone(), change.key.clone(), fields.join(", ")]
}
