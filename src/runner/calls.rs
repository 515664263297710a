//! Reads the record of calls.

use anyhow::Result;

use crate::protocol::{CallRecord, PlannedCall, Time, Window};
use crate::store::{Row, Store, sql};
use crate::words::Text;

/// Newest first.
pub async fn list(store: &Store, run: Option<i64>, window: Window) -> Result<Vec<CallRecord>> {
    let select = sql!("SELECT c.*, r.key FROM calls c JOIN runs r ON r.id = c.run_id WHERE 1 = 1");
    let query = select.and_equal("c.run_id", run).push("ORDER BY c.id DESC").window(window);
    query.map(store, record).await
}

pub async fn any_live(store: &Store) -> Result<bool> {
    Ok(sql!("SELECT id FROM calls WHERE address <> 'mock' LIMIT 1").first(store).await?.is_some())
}

pub(super) fn planned(row: &Row) -> Result<PlannedCall> {
    Ok(PlannedCall {
        backend: row.get("backend")?,
        method: row.get("method")?,
        path: row.get("path")?,
        body: row.json("body")?,
    })
}

fn record(row: &Row) -> Result<CallRecord> {
    let PlannedCall { backend, method, path, body } = planned(row)?;
    let in_prose = row.get::<Option<String>>("error")?.map(Text::from);
    Ok(CallRecord {
        run: row.get("run_id")?,
        backend,
        method,
        path,
        body,
        status: row.get("status")?,
        id: row.get("id")?,
        key: row.get("key")?,
        address: row.get("address")?,
        state: row.named("state")?,
        reply: row.json("reply")?,
        error: row.json::<Option<Text>>("problem")?.or(in_prose),
        idempotency_key: row.get("idempotency_key")?,
        attempts: row.get("attempts")?,
        history: row.json("history")?,
        at: Time(row.get("at")?),
        duration_ms: row.get("duration_ms")?,
    })
}
