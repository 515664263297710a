//! The record of runs.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow};

use crate::protocol::{Outcome, RunRecord, Time, ask};
use crate::store::{Row, Store, Tx, Via, sql};
use crate::words::tr;

pub(super) const WAITING: &str =
    "outcome IN ('unknown', 'partial', 'needs_approval', 'needs_input')";

pub(super) fn took_effect(run: &RunRecord) -> bool {
    matches!(run.outcome, Outcome::Verified | Outcome::Unverified)
}

/// Newest first.
pub(super) async fn of_case<'v>(via: impl Into<Via<'v>>, case: i64) -> Result<Vec<RunRecord>> {
    sql!("SELECT * FROM runs WHERE case_id = $1 ORDER BY id DESC", case).map(via, record).await
}

pub(super) async fn row<'v>(via: impl Into<Via<'v>>, run: i64) -> Result<Row> {
    sql!("SELECT * FROM runs WHERE id = $1", run).first(via).await?.ok_or_else(|| unknown(run))
}

pub async fn get(store: &Store, run: i64) -> Result<RunRecord> {
    record(&row(store, run).await?)
}

pub(super) fn unknown(run: i64) -> anyhow::Error {
    anyhow!(tr!("there is no run {run}; `runs` lists them", run))
}

pub async fn list(store: &Store, request: &ask::Runs) -> Result<Vec<RunRecord>> {
    let target = request.target.as_ref();
    let query = sql!(format!(
        "SELECT * FROM runs WHERE {}",
        if request.waiting { WAITING } else { "1 = 1" }
    ))
    .and_equal("id", request.run);
    let query = query
        .and_equal("key", target.map(|target| &target.key))
        .and_equal("object_type", target.and_then(|target| target.object_type.as_ref()));
    query.push("ORDER BY id DESC").window(request.window).map(store, record).await
}

/// How many runs are on record, and how many of them wait on a person.
pub async fn counts(store: &Store) -> Result<(i64, i64)> {
    let waiting = sql!(format!("SELECT COUNT(*) FROM runs WHERE {WAITING}")).count(store).await?;
    Ok((sql!("SELECT COUNT(*) FROM runs").count(store).await?, waiting))
}

pub async fn by_outcome(store: &Store) -> Result<Vec<(String, i64)>> {
    let counts = sql!("SELECT outcome, COUNT(*) AS count FROM runs GROUP BY outcome");
    counts.map(store, |row| Ok((row.get("outcome")?, row.get("count")?))).await
}

/// The oldest waiting run that the team has not been told of since it last ended.
pub async fn next_unannounced(store: &Store) -> Result<Option<RunRecord>> {
    let select = format!(
        "SELECT * FROM runs WHERE {WAITING} AND COALESCE(announced, 0) <> ended_at ORDER BY id LIMIT 1"
    );
    Ok(sql!(select).map(store, record).await?.pop())
}

pub async fn mark_announced(store: &Store, run: &RunRecord) -> Result<()> {
    let mut tx = store.begin_shared().await?;
    sql!("UPDATE runs SET announced = $2 WHERE id = $1", run.run, run.ended_at)
        .run(&mut tx)
        .await?;
    tx.commit().await
}

pub async fn snapshots_in_use(tx: &mut Tx) -> Result<BTreeSet<i64>> {
    Ok(sql!("SELECT DISTINCT snapshot FROM runs").column(tx).await?.into_iter().collect())
}

pub(super) fn record(row: &Row) -> Result<RunRecord> {
    Ok(RunRecord {
        run: row.get("id")?,
        key: row.get("key")?,
        skill: row.get("skill")?,
        outcome: row.named("outcome")?,
        reason: row.get("reason")?,
        inputs: row.json("inputs")?,
        result: row.json("result")?,
        snapshot: row.get("snapshot")?,
        object_type: row.get("object_type")?,
        version: row.get("version")?,
        digest: row.get("digest")?,
        explanation: row.get("explanation")?,
        policy: row.get("policy")?,
        prompt_digest: row.get("prompt_digest")?,
        tokens: row.json("tokens")?,
        actor: row.get("actor")?,
        started_at: Time(row.get("started_at")?),
        ended_at: row.time("ended_at")?,
    })
}
