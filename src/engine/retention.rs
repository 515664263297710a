//! Deletes old snapshots and artifacts: when a person asks, and as they pass the config's `retention`.

use std::time::Duration;

use anyhow::Result;

use super::build::Builder;
use crate::action::plan::artifacts;
use crate::action::runner::runs;
use crate::data::graph;
use crate::data::store::Tx;
use crate::data::store::audit::{self, NewEntry};
use crate::domain::protocol::{PruneReport, Time, millis};

fn ago(age: Duration) -> Time {
    Time(Time::now().0.saturating_sub(millis(age)))
}

/// Keeps the newest `keep` snapshots.
pub async fn prune(builder: Builder<'_>, keep: usize) -> Result<PruneReport> {
    let _alone = builder.lock().await?;
    let mut tx = builder.workspace.store.begin().await?;
    let report = delete(builder, &mut tx, keep).await?;
    record(tx, builder.actor, &report).await?;
    Ok(report)
}

/// One round of the background loop.
pub async fn keep_to_the_setting(builder: Builder<'_>) -> Result<()> {
    let (store, retention) = (&builder.workspace.store, &builder.workspace.config.retention);
    let alone = builder.lock().await?;
    let keep = match retention.snapshots {
        // One more: the snapshot that was current when the span began.
        Some(age) => usize::try_from(graph::count_since(store, ago(age)).await?)? + 1,
        None => usize::MAX,
    };
    let mut tx = store.begin().await?;
    let report = delete(builder, &mut tx, keep).await?;
    if report.pruned > 0 || report.artifacts_deleted > 0 {
        record(tx, "retention", &report).await?;
    } else {
        tx.commit().await?;
    }
    drop(alone);
    let shortest =
        retention.snapshots.into_iter().chain(retention.artifacts).min().unwrap_or_default();
    tokio::time::sleep((shortest / 10).clamp(Duration::from_secs(1), Duration::from_hours(1)))
        .await;
    Ok(())
}

async fn delete(builder: Builder<'_>, tx: &mut Tx, keep: usize) -> Result<PruneReport> {
    let needed = runs::snapshots_in_use(tx).await?;
    let mut report = graph::prune(tx, keep, &needed).await?;
    tx.forget_snapshot_events(keep.try_into().unwrap_or(i64::MAX)).await?;
    if let Some(age) = builder.workspace.config.retention.artifacts {
        report.artifacts_deleted = artifacts::prune(tx, ago(age)).await?;
    }
    Ok(report)
}

async fn record(mut tx: Tx, actor: &str, report: &PruneReport) -> Result<()> {
    let mut detail = format!("{} pruned, {} kept", report.pruned, report.kept);
    if report.artifacts_deleted > 0 {
        detail += &format!(", {} artifacts deleted", report.artifacts_deleted);
    }
    let subject = "snapshots".to_owned();
    audit::record(
        &mut tx,
        NewEntry { actor, action: "prune", subject, detail, ..NewEntry::default() },
    )
    .await?;
    tx.commit().await
}
