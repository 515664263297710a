//! An alert's state, stage and attention. They depend on the time, so the database works them out
//! as it is asked: for the alert `a` and its case `c`, with the time as `$1`.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;

use super::list;
use super::progress::{IS_OUT, TurnedDown};
use super::reconcile::BAND;
use crate::data::store::{FOREVER, Query, Store, dialect, sql};
use crate::domain::protocol::{Alert, Time, millis};

/// For an action whose contract has no `within`, under a rule that has no `overdue`.
const LONGEST_UNSEEN: Duration = Duration::from_hours(7 * 24);

pub(super) const STATE: &str = "CASE WHEN a.resolved_at IS NOT NULL THEN 'resolved'
    WHEN c.state IN ('open', 'handled') AND a.snoozed_until > $1 THEN 'snoozed' ELSE c.state END";
pub(super) const STAGE: &str = "CASE WHEN a.resolved_at IS NOT NULL THEN NULL
    WHEN c.state IN ('open', 'handled') AND a.snoozed_until > $1 THEN 'snoozed'
    WHEN c.state = 'open' AND a.unjudged = 1 THEN 'blocked'
    WHEN c.state = 'open' AND c.prospect <> 'to_act' THEN c.prospect ELSE c.stage END";
pub(super) const OVERDUE: &str =
    "(a.resolved_at IS NULL AND c.state = 'handled' AND $1 - c.handled_at >= a.overdue_after
      AND NOT COALESCE(c.late_at > $1 AND c.late_at < 9223372036854775807, FALSE))";

/// For a query that reads every unresolved alert with its case. It keeps the database from going by
/// the index of urgency, whose order jumps about both tables and takes five times as long.
pub(super) const ALL_UNRESOLVED: &str = "AND COALESCE(a.resolved_at, 0) = 0";

pub(super) static ATTENTION: LazyLock<String> = LazyLock::new(|| {
    let (longest, slack) = (millis(LONGEST_UNSEEN), Time::SLACK);
    let has_run_out = format!("({IS_OUT} AND c.baseline_out = 0)");
    let is_worse = format!("(a.urgency / {BAND} < c.baseline_band OR {has_run_out})");
    let is_overdue = "$1 - COALESCE(c.handled_at, a.opened_at) >= a.overdue_after";
    let is_repeating = "c.stage = 'awaited' AND c.repeats_until > $1";
    let by_agent = TurnedDown::ByAgent as i64;
    // Stock is expected to fall while something is on its way. A case with orders has a `late_at`.
    format!(
        "CASE WHEN a.resolved_at IS NOT NULL OR a.snoozed_until > $1 THEN NULL
              WHEN a.unjudged = 1 AND c.state IN ('open', 'handled') THEN 'not_evaluated'
              WHEN c.baseline_band IS NULL THEN NULL
              WHEN c.state = 'open' AND c.prospect <> 'covered'
                THEN CASE WHEN c.declined = {by_agent} THEN 'declined'
                          WHEN c.left_to_people = 1 THEN 'cancelled'
                          WHEN c.late_at <= $1 THEN 'late'
                          WHEN c.declined = 1 AND {is_worse} THEN 'worse'
                          WHEN c.repeats_until > $1 THEN 'repeating' END
              WHEN c.state NOT IN ('open', 'handled') THEN NULL
              WHEN c.late_at <= $1 THEN 'late'
              WHEN c.missed_at <= $1 THEN 'not_seen'
              WHEN c.stage = 'awaited' AND (c.handled_at > $1 + {slack} OR (c.late_at IS NULL AND
                   $1 - c.handled_at >=
                   COALESCE(c.seen_within, CASE WHEN a.overdue_after IS NULL THEN {longest} END)))
                THEN 'not_seen'
              WHEN c.runs_out = 1 OR EXISTS
                   (SELECT 1 FROM projected p WHERE p.key = a.key AND p.out_first = a.object_type) THEN 'runs_out'
              WHEN c.late_at IS NOT NULL OR c.prospect = 'covered'
                THEN CASE WHEN {has_run_out} THEN 'runs_out'
                          WHEN COALESCE(c.late_at, {FOREVER}) = {FOREVER} AND {is_overdue} THEN 'overdue'
                          WHEN {is_repeating} THEN 'repeating' END
              WHEN {is_worse} THEN 'worse'
              WHEN {is_overdue} THEN 'overdue'
              WHEN {is_repeating} THEN 'repeating' END"
    )
});

/// Two queries, each from an index of the few that may need it: cases that were taken care of, and
/// the other alerts that cannot be judged.
fn needing_attention(columns: &str) -> [Query; 2] {
    let join = dialect::JOIN_IN_ORDER;
    let cared_for = format!(
        "cases c {join} alerts a WHERE c.baseline_band IS NOT NULL AND c.live_until = {FOREVER}"
    );
    let unjudged = format!(
        "alerts a {join} cases c
          WHERE a.unjudged = 1 AND a.resolved_at IS NULL AND c.baseline_band IS NULL"
    );
    [cared_for, unjudged].map(|from| {
        let attention = &*ATTENTION;
        let select = format!(
            "SELECT {columns} FROM {from} AND a.case_id = c.id AND {attention} IS NOT NULL"
        );
        sql!(select, Time::now())
    })
}

/// A query for the runs in which an agent left an alert to a person, and that nobody has taken up.
pub fn declined_runs() -> String {
    let by_agent = TurnedDown::ByAgent as i64;
    format!(
        "SELECT c.run_id FROM cases c WHERE c.baseline_band IS NOT NULL AND c.live_until = {FOREVER}
            AND c.declined = {by_agent} AND c.prospect <> 'covered'"
    )
}

pub async fn count_attention(store: &Store) -> Result<i64> {
    let [cared_for, unjudged] = needing_attention("COUNT(*)");
    Ok(cared_for.count(store).await? + unjudged.count(store).await?)
}

/// How many unresolved alerts there are by state, by stage and by attention.
pub async fn tallies(store: &Store) -> Result<[Vec<(String, i64)>; 3]> {
    Ok([tally(store, STATE).await?, by_stage(store).await?, tally(store, &ATTENTION).await?])
}

pub async fn by_stage(store: &Store) -> Result<Vec<(String, i64)>> {
    tally(store, STAGE).await
}

async fn tally(store: &Store, what: &str) -> Result<Vec<(String, i64)>> {
    let select = list::from_alerts(&format!("{what} AS name, COUNT(*) AS count"));
    let rest = format!("{ALL_UNRESOLVED} AND {what} IS NOT NULL GROUP BY 1");
    let query = sql!(select, Time::now()).push(rest);
    query.map(store, |row| Ok((row.get("name")?, row.get("count")?))).await
}

/// What the team is told of once: each kind of attention, for each action.
fn news() -> String {
    format!("{} || ' ' || COALESCE(c.handled_at, 0)", *ATTENTION)
}

/// An alert whose attention the team has not been told of, and the mark to set once they have.
pub async fn next_unannounced(store: &Store) -> Result<Option<(Alert, String)>> {
    let columns = format!("{}, {} AS news", list::alert_columns("NULL"), news());
    for query in needing_attention(&columns) {
        let query = query.push(format!("AND COALESCE(a.announced, '') <> {} LIMIT 1", news()));
        if let Some(row) = query.first(store).await? {
            return Ok(Some((list::alert(&row)?, row.get("news")?)));
        }
    }
    Ok(None)
}

pub async fn mark_announced(store: &Store, alert: i64, mark: &str) -> Result<()> {
    let mut tx = store.begin_shared().await?;
    sql!("UPDATE alerts SET announced = $2 WHERE id = $1", alert, mark).run(&mut tx).await?;
    tx.commit().await
}
