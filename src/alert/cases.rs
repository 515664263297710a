//! A case is one spell of trouble for one instance. All its alerts share it, and it gets one effective action.

use std::collections::HashMap;

use anyhow::Result;

use super::MANUAL;
use super::evaluate::Subject;
use super::reconcile::{self, Stored};
use super::rules::Reading;
use crate::bkn::{Network, ObjectType};
use crate::graph::{BATCH, Instance};
use crate::protocol::{AlertState, Severity, Time};
use crate::store::{FOREVER, Query, Store, Tx, Via, insert_rows, sql};

/// What the runs of a case add up to.
pub struct Progress {
    pub state: AlertState,
    /// A call is in flight, or ended unknown.
    pub in_doubt: bool,
    pub latest_run: Option<i64>,
    /// None leaves it as it is.
    pub handled_at: Option<Time>,
}

fn live() -> Query {
    sql!(
        "SELECT id, object_type, key FROM cases WHERE (live_until > $1 OR in_doubt = 1)",
        Time::now()
    )
}

/// The case that a new alert or action on this instance would belong to.
pub async fn current<'v>(
    via: impl Into<Via<'v>>,
    object_type: &str,
    key: &str,
) -> Result<Option<i64>> {
    live()
        .and_equal("object_type", Some(object_type))
        .and_equal("key", Some(key))
        .push("ORDER BY id DESC")
        .scalar(via)
        .await
}

/// The instance's case, if one of its actions is not settled.
pub async fn in_doubt(store: &Store, object_type: &str, key: &str) -> Result<Option<i64>> {
    let select = "SELECT MAX(id) FROM cases WHERE key = $1 AND object_type = $2 AND in_doubt = 1";
    sql!(select, key, object_type).scalar(store).await
}

/// A case for each of up to [`BATCH`] instances that are about to get an alert.
pub(super) async fn join_or_open(tx: &mut Tx, instances: &[(&str, &str)]) -> Result<Vec<i64>> {
    if instances.is_empty() {
        return Ok(Vec::new());
    }
    let query = live().and_in("key", instances.iter().map(|(_, key)| *key)).push("ORDER BY id");
    let found = query
        .map(&mut *tx, |row| Ok(((row.get("object_type")?, row.get("key")?), row.get("id")?)))
        .await?;
    let mut cases: HashMap<(String, String), i64> = found.into_iter().collect();
    let mut last_id = sql!("SELECT MAX(id) FROM cases").count(&mut *tx).await?;
    let mut opened = Vec::new();
    let mut case_of = |(object_type, key): &(&str, &str)| {
        *cases.entry((object_type.to_string(), key.to_string())).or_insert_with(|| {
            last_id += 1;
            opened.push(vec![
                last_id.into(),
                (*object_type).into(),
                (*key).into(),
                "open".into(),
                FOREVER.into(),
                false.into(),
            ]);
            last_id
        })
    };
    let ids: Vec<i64> = instances.iter().map(&mut case_of).collect();
    insert_rows(
        tx,
        "INSERT INTO cases (id, object_type, key, state, live_until, in_doubt)",
        opened,
        "",
    )
    .await?;
    sql!("UPDATE cases SET live_until = $1 WHERE live_until <> $1", FOREVER)
        .and_in("id", ids.iter().copied())
        .run(tx)
        .await?;
    Ok(ids)
}

/// Starts the hold of those of `cases` that have no unresolved alert left.
pub(super) async fn wind_down(tx: &mut Tx, cases: &[i64]) -> Result<()> {
    for cases in cases.chunks(BATCH) {
        let update =
            "UPDATE cases SET live_until = (SELECT MAX(resolved_at + hold) FROM alerts WHERE case_id = cases.id)
                       WHERE NOT EXISTS (SELECT 1 FROM alerts WHERE case_id = cases.id AND resolved_at IS NULL)";
        sql!(update).and_in("id", cases.iter().copied()).run(tx).await?;
    }
    Ok(())
}

/// A person acts on this instance. That wakes its alerts or, if it has none, opens a manual one.
pub async fn take_up(
    tx: &mut Tx,
    network: &Network,
    object_type: &ObjectType,
    instance: &Instance,
) -> Result<i64> {
    let unresolved =
        "SELECT case_id FROM alerts WHERE object_type = $1 AND key = $2 AND resolved_at IS NULL";
    if let Some(case) =
        sql!(unresolved, &object_type.id, &instance.key).scalar::<i64>(&mut *tx).await?
    {
        sql!("UPDATE alerts SET snoozed_until = NULL WHERE case_id = $1 AND snoozed_until IS NOT NULL", case)
            .run(tx)
            .await?;
        return Ok(case);
    }
    let case = join_or_open(tx, &[(&object_type.id, &instance.key)]).await?[0];
    let stored = Stored::new(sql!("SELECT MAX(id) FROM alerts").count(&mut *tx).await? + 1, case);
    let reading = Reading { severity: Severity::Info, level: None, threshold: None };
    let row = reconcile::row(
        stored,
        (MANUAL, &object_type.id),
        &Subject::of(network, object_type, instance),
        &reading,
        (0, None),
    )?;
    reconcile::upsert(tx, vec![row]).await?;
    Ok(case)
}

pub async fn record_progress(tx: &mut Tx, case: i64, progress: Progress) -> Result<()> {
    let Progress { state, in_doubt, latest_run, handled_at } = progress;
    let update = "UPDATE cases SET state = $2, in_doubt = $3, run_id = $4, handled_at = COALESCE($5, handled_at) WHERE id = $1";
    sql!(update, case, state.as_str(), in_doubt, latest_run, handled_at).run(tx).await?;
    // Left open, a manual alert whose action came to nothing would be picked up by the next `run --all`.
    let close_manual = "UPDATE alerts SET resolved_at = $3 WHERE case_id = $1 AND rule = $2 AND resolved_at IS NULL";
    if state == AlertState::Open && sql!(close_manual, case, MANUAL, Time::now()).run(tx).await? > 0
    {
        wind_down(tx, &[case]).await?;
    }
    Ok(())
}
