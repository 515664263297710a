//! Keeps each case's summary, from which the list of alerts reads its state, stage and attention.

use std::collections::HashSet;

use anyhow::Result;

use super::orders::WATCH;
use super::reconcile::{self, BAND};
use super::{Affected, MANUAL, cases};
use crate::data::graph::BATCH;
use crate::data::store::{FOREVER, Row, Store, Tx, sql};
use crate::domain::ledger::Awaited;
use crate::domain::protocol::{AlertState, Stage, Time};

/// The alert `a` has a level, and it is not above zero.
pub(super) const IS_OUT: &str = "(a.level = '0' OR a.level LIKE '-%')";
const IS_DUE: &str = "review_at IS NOT NULL AND review_at <= $1";

/// What the runs of a case add up to.
pub struct CaseSummary {
    pub state: AlertState,
    pub stage: Stage,
    /// A call is in flight, or ended unknown.
    pub in_doubt: bool,
    pub latest_run: Option<i64>,
    pub repeats_until: Option<Time>,
    pub turned_down: Option<TurnedDown>,
    /// The run that has just taken effect, and whether the data may show that already, with no change
    /// to come that would tell.
    pub handled: Option<(i64, bool)>,
    /// None if it has had nothing to do with an order.
    pub orders: Option<OrderSummary>,
}

/// Who said no in a case's latest run. The numbers are stored.
#[derive(Clone, Copy)]
pub enum TurnedDown {
    ByPerson = 1,
    ByAgent = 2,
}

pub struct OrderSummary {
    pub awaits: bool,
    pub awaited: Awaited,
    /// The run that has it in hand, or else the next, is on top of an earlier action.
    pub is_extra: bool,
    pub is_left_to_people: bool,
    /// An errand has just changed one of them.
    pub needs_review: bool,
}

pub async fn record(tx: &mut Tx, case: i64, progress: CaseSummary) -> Result<()> {
    let CaseSummary {
        state,
        stage,
        in_doubt,
        latest_run,
        repeats_until,
        turned_down,
        handled,
        orders,
    } = progress;
    let update = "UPDATE cases SET state = $2, stage = $3, in_doubt = $4, run_id = $5,
                                   repeats_until = $6, declined = $7";
    let (name, until) = (state.as_str(), repeats_until.unwrap_or_default());
    let declined = turned_down.map_or(0, |by| by as i64);
    let mut update =
        sql!(update, case, name, stage.as_str(), in_doubt, latest_run, until, declined);
    // An action, or a person's no, is for the shortage as it is, so it shows if that gets worse.
    let was_changed = orders.as_ref().is_some_and(|orders| orders.needs_review);
    if turned_down.is_some() || handled.is_some() || was_changed {
        update = update.push(",").push(new_baseline());
    }
    if let Some((run, needs_review)) = handled {
        let (run, at) = (update.bind(run), update.bind(needs_review.then_some(Time(0))));
        update = update.push(format!(
            ", review_at = COALESCE({at}, review_at),
               (handled_at, seen_within) = (SELECT ended_at, seen_within FROM runs WHERE id = {run})"
        ));
    }
    if let Some(OrderSummary { awaits, awaited, is_extra, is_left_to_people, .. }) = orders {
        let [awaits, is_extra, is_left] =
            [awaits, is_extra, is_left_to_people].map(|flag| update.bind(flag));
        let [coming, withdrawn] =
            [awaited.coming, awaited.withdrawn].map(|sum| update.bind(sum.to_string()));
        let review = if was_changed && handled.is_none() { "review_at = 0," } else { "" };
        update = update.push(format!(
            ", awaits = {awaits}, coming = {coming}, withdrawn = {withdrawn}, is_extra = {is_extra},
               left_to_people = {is_left}, {review} {WATCH}"
        ));
    }
    update.push("WHERE id = $1").run(tx).await?;
    // Left open, a manual alert whose action came to nothing would be run by the next `run --all`.
    if state == AlertState::Open {
        let manual =
            "SELECT id FROM alerts WHERE case_id = $1 AND rule = $2 AND resolved_at IS NULL";
        let manual = sql!(manual, case, MANUAL).column(&mut *tx).await?;
        reconcile::resolve(tx, &manual).await?;
    }
    Ok(())
}

/// Notes how bad a case is now, so that it shows if it gets worse.
fn new_baseline() -> String {
    let unresolved = "FROM alerts a WHERE a.case_id = cases.id AND a.resolved_at IS NULL";
    format!(
        "baseline_band = COALESCE((SELECT MIN(a.urgency + 0) {unresolved}) / {BAND}, 0),
         baseline_out = (SELECT COUNT(*) {unresolved} AND {IS_OUT})"
    )
}

pub async fn record_prospect(tx: &mut Tx, cases: &[i64], prospect: Stage) -> Result<()> {
    let among = |update: String| sql!(update).and_in("id", cases.iter().copied());
    if prospect == Stage::Covered {
        let update = format!("UPDATE cases SET {} WHERE baseline_band IS NULL", new_baseline());
        among(update).run(tx).await?;
    }
    among(format!("UPDATE cases SET prospect = '{prospect}' WHERE 1 = 1")).run(tx).await.map(drop)
}

/// A live case, as a review finds it.
pub struct Reviewed {
    pub id: i64,
    pub object_type: String,
    pub key: String,
    pub prospect: Stage,
    pub is_alerting: bool,
    /// When its latest action took effect.
    pub handled_at: Option<Time>,
    pub due_since: Option<Time>,
    pub awaits: bool,
    /// It knows of its instance's orders.
    pub is_watching: bool,
}

/// The live cases that are due for a review, and those of `affected`. None stands for all.
pub async fn take_for_review(tx: &mut Tx, affected: Option<&Affected>) -> Result<Vec<Reviewed>> {
    let read = |row: &Row| {
        Ok(Reviewed {
            id: row.get("id")?,
            object_type: row.get("object_type")?,
            key: row.get("key")?,
            prospect: row.named("prospect")?,
            is_alerting: row.get::<i64>("live_until")? == FOREVER,
            handled_at: row.time("handled_at")?,
            due_since: row.time("due_since")?,
            awaits: row.flag("awaits")?,
            is_watching: row.time("late_at")?.is_some(),
        })
    };
    let wanted = match affected {
        Some(_) => cases::live().push(format!("AND {IS_DUE}")),
        None => cases::all_live(),
    };
    let mut found = wanted.map(&mut *tx, read).await?;
    for (object_type, keys) in affected.into_iter().flatten() {
        for keys in keys.iter().collect::<Vec<_>>().chunks(BATCH) {
            let query = cases::live().and_equal("object_type", Some(object_type));
            found.extend(query.and_in("key", keys.iter().copied()).map(&mut *tx, read).await?);
        }
    }
    let taken = format!("UPDATE cases SET review_at = NULL WHERE {IS_DUE}");
    sql!(taken, Time::now()).run(tx).await?;
    found.sort_by(|a, b| (&a.object_type, a.id).cmp(&(&b.object_type, b.id)));
    found.dedup_by_key(|case| case.id);
    Ok(found)
}

/// Those of `cases` that have an alert which its rule cannot judge.
pub async fn unjudged(tx: &mut Tx, cases: &[Reviewed]) -> Result<HashSet<i64>> {
    let select = sql!("SELECT case_id FROM alerts WHERE unjudged = 1 AND resolved_at IS NULL");
    let found = select.and_in("case_id", cases.iter().map(|case| case.id)).column(tx).await?;
    Ok(found.into_iter().collect())
}

pub async fn any_review_is_due(store: &Store) -> Result<bool> {
    let select = format!("SELECT id FROM cases WHERE {IS_DUE} LIMIT 1");
    Ok(sql!(select, Time::now()).first(store).await?.is_some())
}

pub async fn review_at(tx: &mut Tx, cases: &[i64], at: Time) -> Result<()> {
    let update = "UPDATE cases SET review_at = $1 WHERE (review_at IS NULL OR review_at > $1)";
    sql!(update, at).and_in("id", cases.iter().copied()).run(tx).await.map(drop)
}

/// After a change that is not in the data, such as a new release of a skill. `only` is a prospect.
pub async fn review_soon(tx: &mut Tx, only: Option<Stage>) -> Result<()> {
    let update = "UPDATE cases SET review_at = 0
                   WHERE id IN (SELECT case_id FROM alerts WHERE resolved_at IS NULL)";
    sql!(update).and_equal("prospect", only.map(Stage::as_str)).run(tx).await.map(drop)
}
