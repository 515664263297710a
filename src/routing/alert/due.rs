//! When each case became due for action: its alert opened, or what covered it no longer does.

use anyhow::Result;

use super::progress::Reviewed;
use crate::data::graph::BATCH;
use crate::data::store::{FOREVER, Query, Tx, sql};
use crate::domain::protocol::{Stage, Time};

pub struct NewlyDue {
    pub case: i64,
    pub object_type: String,
    pub key: String,
}

/// What the snapshot says of a case's newest action.
#[derive(Clone, Copy)]
pub enum LastAction {
    Awaited,
    Enough,
    NotEnough,
}

pub enum Change {
    BecameDue,
    NoLongerDue,
}

/// `prospect` is what a run would find now, and `case` is as it was at the last review.
pub fn change(case: &Reviewed, prospect: Stage, action: Option<LastAction>) -> Option<Change> {
    let (was_covered, is_covered) = (case.prospect == Stage::Covered, prospect == Stage::Covered);
    let is_due = match action {
        _ if !case.is_alerting => false,
        Some(LastAction::Awaited) => return None,
        Some(LastAction::Enough) => false,
        Some(LastAction::NotEnough) => !is_covered,
        None if is_covered && was_covered => return None,
        // An alert that opens counts even if it is covered, as when two columns change places.
        None if is_covered => case.due_since.is_none(),
        None => true,
    };
    let was_due = !was_covered && case.due_since.is_some() && case.due_since >= case.handled_at;
    match is_due {
        true => (!was_due).then_some(Change::BecameDue),
        false => case.due_since.map(|_| Change::NoLongerDue),
    }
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
