//! Whether each backend is in working order, by its latest calls.

use std::time::Duration;

use anyhow::Result;

use crate::data::store::{Row, Store, sql};
use crate::domain::protocol::{BackendHealth, Time};

const CALLS_SHOWN: i64 = 60;
/// A backend that has not been called for this long is no longer said to be failing.
const MEMORY: Duration = Duration::from_hours(24);

/// Every backend that was ever called.
pub async fn all(store: &Store) -> Result<Vec<BackendHealth>> {
    let backends =
        sql!("SELECT DISTINCT backend FROM calls ORDER BY backend").column(store).await?;
    of_each(store, backends).await
}

pub async fn failing(store: &Store) -> Result<Vec<BackendHealth>> {
    let backends = troubled_since(store, Time::now().before(MEMORY)).await?;
    let mut found = of_each(store, backends).await?;
    found.retain(|health| health.failing_since.is_some());
    Ok(found)
}

pub(super) async fn troubled_since(store: &Store, since: Time) -> Result<Vec<String>> {
    let select = "SELECT DISTINCT backend FROM calls
                   WHERE at > $1 AND at < $2 AND state IN ('refused', 'unknown')";
    sql!(select, since, Time::now().0 + Time::SLACK).column(store).await
}

pub(super) struct Call {
    pub has_failed: bool,
    at: Time,
    duration_ms: Option<i64>,
}

/// Newest first.
pub(super) async fn latest(store: &Store, backend: &str, count: i64) -> Result<Vec<Call>> {
    let select = "SELECT state, status, history, at, duration_ms FROM calls WHERE backend = $1
                     AND state <> 'sending' AND at < $3 ORDER BY at DESC, id DESC LIMIT $2";
    let read = |row: &Row| {
        let state: String = row.get("state")?;
        let is_down = state == "refused" && !super::calls::was_refused_for_itself(row)?;
        Ok(Call {
            has_failed: is_down || state == "unknown",
            at: Time(row.get("at")?),
            duration_ms: row.get("duration_ms")?,
        })
    };
    sql!(select, backend, count, Time::now().0 + Time::SLACK).map(store, read).await
}

async fn of_each(store: &Store, backends: Vec<String>) -> Result<Vec<BackendHealth>> {
    let mut found = Vec::new();
    for backend in backends {
        let calls = latest(store, &backend, CALLS_SHOWN).await?;
        let mut failing_since =
            calls.iter().take_while(|call| call.has_failed).last().map(|c| c.at);
        if calls.iter().all(|call| call.has_failed) {
            let select =
                "SELECT MIN(at) FROM calls WHERE backend = $1 AND state <> 'sending' AND at >
                COALESCE((SELECT MAX(at) FROM calls WHERE backend = $1 AND state = 'accepted'), 0)";
            failing_since = sql!(select, &backend).scalar(store).await?.map(Time);
        }
        let mut times: Vec<i64> = calls.iter().filter_map(|call| call.duration_ms).collect();
        times.sort_unstable();
        found.push(BackendHealth {
            backend,
            recent: calls.iter().rev().map(|call| !call.has_failed).collect(),
            median_ms: times.get(times.len() / 2).copied(),
            failing_since,
        });
    }
    Ok(found)
}
