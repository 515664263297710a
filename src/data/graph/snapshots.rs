//! The published versions: their list, their differences, and pruning.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow};
use serde_json::Value;

use crate::data::store::{FOREVER, Row, Store, Tx, Via, sql};
use crate::domain::protocol::{
    FieldChange, Fields, PruneReport, RowChange, RowChangeKind, SnapshotSummary, Time, Window,
};
use crate::support::words::tr;

pub struct Snapshot {
    pub version: i64,
    pub at: Time,
    /// The network's layout, and a digest and a stamp of the source, as they were when it was taken.
    pub layout: String,
    pub content: String,
    pub stamp: String,
}

pub async fn latest<'v>(via: impl Into<Via<'v>>) -> Result<Option<Snapshot>> {
    let read = |row: &Row| {
        let (layout, content, stamp) = (row.get("layout")?, row.get("content")?, row.get("stamp")?);
        Ok(Snapshot {
            version: row.get("version")?,
            at: Time(row.get("at")?),
            layout,
            content,
            stamp,
        })
    };
    Ok(sql!(
        "SELECT version, at, layout, content, stamp FROM snapshots ORDER BY version DESC LIMIT 1"
    )
    .map(via, read)
    .await?
    .pop())
}

/// The setting that holds when a stream last found the latest snapshot current.
pub const CURRENT_AT: &str = "snapshot_current_at";

/// When `latest` was last known to match the source.
pub async fn current_at(store: &Store, latest: &Snapshot) -> Result<Time> {
    Ok(crate::data::store::setting(store, CURRENT_AT)
        .await?
        .and_then(|at| at.parse().ok())
        .map_or(latest.at, |at| Time(at).max(latest.at)))
}

/// `version`, if it can be read.
pub async fn require(store: &Store, version: i64) -> Result<i64> {
    let found =
        sql!("SELECT version FROM snapshots WHERE version = $1", version).scalar(store).await?;
    found.ok_or_else(|| {
        anyhow!(tr!(
            "there is no snapshot {version}: it was pruned or never taken; `snapshots` lists them",
            version
        ))
    })
}

/// The layout of each of these versions that is still kept.
pub async fn layouts(
    store: &Store,
    versions: impl Iterator<Item = i64>,
) -> Result<BTreeMap<i64, String>> {
    let select =
        sql!("SELECT version, layout FROM snapshots WHERE 1 = 1").and_in("version", versions);
    let read = |row: &Row| Ok((row.get("version")?, row.get("layout")?));
    Ok(select.map(store, read).await?.into_iter().collect())
}

/// Rows by object type or link-table relation.
pub async fn counts(store: &Store, version: i64) -> Result<BTreeMap<String, i64>> {
    Ok(sql!("SELECT counts FROM snapshots WHERE version = $1", version)
        .map(store, |row| row.json("counts"))
        .await?
        .pop()
        .unwrap_or_default())
}

/// That of the latest version up to this one.
pub async fn matching(store: &Store, version: i64) -> Result<crate::domain::bkn::Matching> {
    let select = "SELECT matching FROM snapshots WHERE version <= $1 ORDER BY version DESC LIMIT 1";
    Ok(sql!(select, version)
        .map(store, |row| row.json("matching"))
        .await?
        .pop()
        .unwrap_or_default())
}

pub async fn list(store: &Store, window: Window) -> Result<Vec<SnapshotSummary>> {
    let read = |row: &Row| {
        let (added, changed, removed) =
            (row.get("added")?, row.get("changed")?, row.get("removed")?);
        Ok(SnapshotSummary {
            snapshot: row.get("version")?,
            at: Time(row.get("at")?),
            actor: row.get("actor")?,
            added,
            changed,
            removed,
        })
    };
    sql!("SELECT * FROM snapshots ORDER BY version DESC").window(window).map(store, read).await
}

/// From `since`, or else from the kept version before, to `version`.
pub async fn differences(
    store: &Store,
    version: i64,
    since: Option<i64>,
    limit: i64,
) -> Result<Vec<RowChange>> {
    require(store, version).await?;
    let since = match since {
        Some(since) => require(store, since).await?,
        None => {
            sql!("SELECT MAX(version) FROM snapshots WHERE version < $1", version)
                .count(store)
                .await?
        }
    };
    anyhow::ensure!(
        since <= version,
        tr!("snapshot {since} is later than snapshot {version}; swap the two", since, version)
    );
    super::rows::differences(since, version)
        .window(Window::first(limit))
        .map(store, row_change)
        .await
}

fn row_change(row: &Row) -> Result<RowChange> {
    let (change, fields) =
        match (row.json::<Option<Fields>>("old")?, row.json::<Option<Fields>>("new")?) {
            (Some(old), Some(new)) => {
                let names = new.keys().chain(old.keys().filter(|name| !new.contains_key(*name)));
                let value =
                    |fields: &Fields, name| fields.get(name).cloned().unwrap_or(Value::Null);
                let all = names.map(|name| FieldChange {
                    name: name.clone(),
                    before: value(&old, name),
                    after: value(&new, name),
                });
                (RowChangeKind::Changed, all.filter(|field| field.before != field.after).collect())
            }
            (Some(_), None) => (RowChangeKind::Removed, Vec::new()),
            (None, _) => (RowChangeKind::Added, Vec::new()),
        };
    Ok(RowChange { change, of: row.get("kind")?, key: row.get("key")?, fields })
}

pub async fn count_since(store: &Store, since: Time) -> Result<i64> {
    sql!("SELECT COUNT(*) FROM snapshots WHERE at >= $1", since).count(store).await
}

/// Drops every version but the newest `keep` and those in `needed`. The caller holds the build lock.
pub async fn prune(tx: &mut Tx, keep: usize, needed: &BTreeSet<i64>) -> Result<PruneReport> {
    let versions: Vec<i64> =
        sql!("SELECT version FROM snapshots ORDER BY version DESC").column(&mut *tx).await?;
    let dropped: Vec<i64> = versions
        .iter()
        .skip(keep.max(1))
        .filter(|version| !needed.contains(version))
        .copied()
        .collect();
    for versions in dropped.chunks(super::BATCH) {
        sql!("DELETE FROM snapshots WHERE 1 = 1")
            .and_in("version", versions.iter().copied())
            .run(tx)
            .await?;
    }
    let unseen = |table: &str| {
        sql!(format!(
            "DELETE FROM {table} WHERE valid_to < {FOREVER}
                AND NOT EXISTS (SELECT 1 FROM snapshots WHERE version >= valid_from AND version < valid_to)"
        ))
    };
    let rows_deleted = unseen("graph_past").run(tx).await?;
    unseen("graph_joins").run(tx).await?;
    Ok(PruneReport {
        pruned: dropped.len(),
        kept: versions.len() - dropped.len(),
        rows_deleted,
        artifacts_deleted: 0,
    })
}
