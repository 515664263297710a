//! When each case became due for action: it alerts, and nothing is known to be on its way.

use anyhow::Result;

use crate::graph::BATCH;
use crate::protocol::Time;
use crate::store::{FOREVER, Query, Tx, sql};

pub struct NewlyDue {
    pub case: i64,
    pub object_type: String,
    pub key: String,
}

async fn update(tx: &mut Tx, cases: &[i64], update: Query) -> Result<()> {
    for cases in cases.chunks(BATCH) {
        update.clone().and_in("id", cases.iter().copied()).run(tx).await?;
    }
    Ok(())
}

/// With `counts`, they add to the measure of doubt.
pub async fn record(tx: &mut Tx, cases: &[i64], at: Time, counts: bool) -> Result<()> {
    let set = "UPDATE cases SET due_since = $1, due_counts = $2 WHERE 1 = 1";
    update(tx, cases, sql!(set, at, counts)).await
}

/// They are covered, or have recovered.
pub async fn clear(tx: &mut Tx, cases: &[i64]) -> Result<()> {
    update(tx, cases, sql!("UPDATE cases SET due_since = NULL, due_counts = 0 WHERE 1 = 1")).await
}

pub(super) async fn stop_counting(tx: &mut Tx) -> Result<()> {
    sql!("UPDATE cases SET due_counts = 0 WHERE due_counts = 1").run(tx).await.map(drop)
}

/// One that was sent since then counts until the data shows its action.
pub(super) async fn count_since(tx: &mut Tx, object_type: &str, since: Time) -> Result<i64> {
    let count = "SELECT COUNT(*) FROM cases WHERE due_counts = 1 AND due_since >= $1
                    AND due_since < $2 AND object_type = $3 AND live_until = $4";
    sql!(count, since, Time::now().0 + Time::SLACK, object_type, FOREVER).count(tx).await
}
