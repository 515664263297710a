//! Reads the record of calls.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{runs, spending};
use crate::config::Address;
use crate::data::store::{self, Row, Store, sql};
use crate::domain::machine::{self, Reply};
use crate::domain::protocol::{Amount, CallRecord, Evidence, PlannedCall, Time, Window};

/// Newest first.
pub async fn list(store: &Store, run: Option<i64>, window: Window) -> Result<Vec<CallRecord>> {
    let mut query = sql!(
        "SELECT c.*, r.key, r.skill, r.inputs, r.summary, r.cost, r.lead_time, r.lines
           FROM calls c JOIN runs r ON r.id = c.run_id WHERE 1 = 1"
    );
    if let Some(run) = run {
        let run = query.bind(run);
        query = query.push(format!("AND c.run_id = (SELECT action_id FROM runs WHERE id = {run})"));
    }
    let mut calls = Vec::new();
    for row in query.push("ORDER BY c.id DESC").window(window).all(store).await? {
        let mut call = record(&row)?;
        if row.get::<i64>("lines")? > 1 {
            let select =
                sql!("SELECT id, cost FROM runs WHERE action_id = $1 ORDER BY id", call.run);
            let read = |row: &Row| Ok((row.get::<i64>("id")?, spending::amount(row, "cost")?));
            let lines = select.map(store, read).await?;
            call.runs = lines.iter().map(|(run, _)| *run).collect();
            let costs = lines.iter().map(|(_, cost)| cost.map(|cost| cost.0));
            call.quote.cost = costs.sum::<Option<_>>().map(Amount);
        }
        calls.push(call);
    }
    Ok(calls)
}

pub async fn any_live(store: &Store) -> Result<bool> {
    Ok(sql!("SELECT id FROM calls WHERE address <> 'mock' LIMIT 1").first(store).await?.is_some())
}

/// The latest reply to each call of a run's action, by its number.
pub async fn replies(store: &Store, run: i64) -> Result<BTreeMap<i64, Reply>> {
    let select = "SELECT number, status, reply, problem FROM calls
                   WHERE run_id = (SELECT action_id FROM runs WHERE id = $1)";
    let read = |row: &Row| {
        let status = row.get::<Option<i64>>("status")?.and_then(|status| status.try_into().ok());
        let reply = Reply { error: row.json("problem")?, ..Reply::new(status, row.json("reply")?) };
        Ok((row.get("number")?, reply))
    };
    Ok(sql!(select, run).map(store, read).await?.into_iter().collect())
}

/// Of a row with a call's `status` and `history`: the backend is in order, and refused what it held.
pub(super) fn was_refused_for_itself(row: &Row) -> Result<bool> {
    let history: Vec<Vec<Evidence>> = row.json("history")?;
    Ok(machine::is_about_the_request(row.get("status")?, history.concat().pop()))
}

pub(super) fn planned(row: &Row) -> Result<PlannedCall> {
    Ok(PlannedCall {
        backend: row.get("backend")?,
        method: row.get("method")?,
        path: row.get("path")?,
        body: row.json("body")?,
        headers: row.json::<Option<_>>("headers")?.unwrap_or_default(),
    })
}

fn record(row: &Row) -> Result<CallRecord> {
    let PlannedCall { backend, method, path, body, .. } = planned(row)?;
    Ok(CallRecord {
        run: row.get("run_id")?,
        runs: vec![row.get("run_id")?],
        quote: runs::quote(row)?,
        backend,
        method,
        path,
        body,
        status: row.get("status")?,
        id: row.get("id")?,
        step: row.get::<i64>("number")? % crate::domain::ledger::Part::SIZE,
        key: row.get("key")?,
        address: row.get("address")?,
        state: row.named("state")?,
        reply: row.json("reply")?,
        error: row.json("problem")?,
        idempotency_key: row.get("idempotency_key")?,
        attempts: row.get("attempts")?,
        history: row.json("history")?,
        at: Time(row.get("at")?),
        duration_ms: row.get("duration_ms")?,
    })
}

/// Finishes the migration that stopped the paths of backends' addresses from being recorded.
pub async fn hide_recorded_paths(store: &Store) -> Result<()> {
    const TO_DO: &str = "paths_on_record";
    if store::setting(store, TO_DO).await?.is_none() {
        return Ok(());
    }
    let mut tx = store.begin().await?;
    // Another process may have been quicker.
    if store::setting(&mut tx, TO_DO).await?.is_none() {
        return Ok(());
    }
    // One address may be the start of another, so the longer goes first.
    let select = "SELECT DISTINCT address FROM calls WHERE address LIKE '%://%/%' ORDER BY 1 DESC";
    for whole in sql!(select).column::<String>(&mut tx).await? {
        let hidden = Address::Live(whole.parse()?).to_string();
        let places =
            [("calls", "address"), ("events", "event"), ("runs", "cause"), ("runs", "account")];
        for (table, column) in places {
            let replaced = format!("REPLACE({column}, $1, $2)");
            let update =
                format!("UPDATE {table} SET {column} = {replaced} WHERE {column} <> {replaced}");
            sql!(update, &whole, &hidden).run(&mut tx).await?;
        }
    }
    tx.unset(TO_DO).await?;
    tx.commit().await
}
