//! A case is one spell of trouble for one instance. All its alerts share it, and it gets one effective action.
//!
//! Its state is derived from its runs, in the transaction that changes one. It lives on through the
//! rule's `hold`, and for as long as one of its calls is in doubt or one of its orders is awaited;
//! reservations lapse with it. It is reviewed in the transaction that publishes a change to its
//! rows, and by `engine/upkeep.rs` when only time has passed.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::MANUAL;
use super::evaluate::Subject;
use super::reconcile::{self, Stored};
use super::rules::Reading;
use crate::data::graph::{BATCH, Instance};
use crate::data::store::{FOREVER, Query, Row, Store, Tx, Via, insert_rows, sql};
use crate::domain::bkn::{Network, ObjectType};
use crate::domain::protocol::{Severity, Time};

/// The cases whose alerts are over, and that live on because a call is in doubt or an order is
/// awaited. The bound is [`FOREVER`], spelt out as in their index.
const LINGERING: &str =
    "SELECT id FROM cases WHERE (in_doubt = 1 OR awaits = 1) AND live_until < 9223372036854775807";

/// A new alert may still join the case `c`, with the time as `$1`. For a case that is over, the
/// index of instances has all that this reads.
pub fn is_live() -> String {
    let slack = Time::SLACK;
    format!("((c.live_until > $1 AND c.quiet_at < $1 + {slack}) OR c.id IN ({LINGERING}))")
}

/// To be narrowed to some instances, or to some other few.
pub(super) fn live() -> Query {
    sql!(format!("SELECT c.* FROM cases c WHERE {}", is_live()), Time::now())
}

/// As [`live`], for all instances. It reads none of the cases that are over.
pub(super) fn all_live() -> Query {
    let not_over = "SELECT id FROM cases WHERE live_until > $1 AND live_until > 0";
    live().push(format!("AND c.id IN ({not_over} UNION ALL {LINGERING})"))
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

/// As [`current`], for up to [`BATCH`] instances, by key. With each, whether it has a call in doubt.
pub async fn current_of(
    store: &Store,
    object_type: &str,
    keys: impl Iterator<Item = &String>,
) -> Result<HashMap<String, (i64, bool)>> {
    let select = format!("SELECT id, key, in_doubt FROM cases c WHERE {}", is_live());
    let select = sql!(select, Time::now()).and_equal("object_type", Some(object_type));
    let read = |row: &Row| Ok((row.get("key")?, (row.get("id")?, row.flag("in_doubt")?)));
    Ok(select.and_in("key", keys).push("ORDER BY id").map(store, read).await?.into_iter().collect())
}

pub async fn wake(tx: &mut Tx, case: i64) -> Result<()> {
    let update =
        "UPDATE alerts SET snoozed_until = NULL WHERE case_id = $1 AND snoozed_until IS NOT NULL";
    sql!(update, case).run(tx).await.map(drop)
}

/// The instance's case, if one of its actions is not settled.
pub async fn in_doubt(store: &Store, object_type: &str, key: &str) -> Result<Option<i64>> {
    let select = "SELECT MAX(id) FROM cases WHERE key = $1 AND object_type = $2 AND in_doubt = 1";
    sql!(select, key, object_type).scalar(store).await
}

/// A case for each of up to [`BATCH`] alerts that are about to open: their rule, type and key.
pub(super) async fn join_or_open(tx: &mut Tx, alerts: &[(&str, &str, &str)]) -> Result<Vec<i64>> {
    if alerts.is_empty() {
        return Ok(Vec::new());
    }
    let query = live().and_in("key", alerts.iter().map(|(.., key)| *key)).push("ORDER BY id");
    let read = |row: &Row| Ok(((row.get("object_type")?, row.get("key")?), row.get("id")?));
    let mut cases: HashMap<(String, String), i64> =
        query.map(&mut *tx, read).await?.into_iter().collect();
    let instance =
        |(_, object_type, key): &(&str, &str, &str)| (object_type.to_string(), key.to_string());

    let answered = answered_rules(tx, cases.values().copied()).await?;
    let mut outlived = HashMap::new();
    for alert in alerts {
        let is_new_shortage = |case: &i64| answered.contains(&(*case, alert.0.to_owned()));
        if cases.get(&instance(alert)).is_some_and(is_new_shortage) {
            outlived.extend(cases.remove_entry(&instance(alert)));
        }
    }

    let mut last_id = sql!("SELECT MAX(id) FROM cases").count(&mut *tx).await?;
    let (mut ids, mut opened) = (Vec::new(), Vec::new());
    for alert @ (_, object_type, key) in alerts {
        ids.push(*cases.entry(instance(alert)).or_insert_with(|| {
            last_id += 1;
            let mut row = vec![last_id.into(), (*object_type).into(), (*key).into()];
            row.extend(["open".into(), FOREVER.into(), false.into()]);
            opened.push(row);
            last_id
        }));
    }
    let head = "INSERT INTO cases (id, object_type, key, state, live_until, in_doubt)";
    insert_rows(tx, head, opened, "").await?;
    let rejoin = "UPDATE cases SET live_until = $1, quiet_at = 0 WHERE live_until <> $1";
    sql!(rejoin, FOREVER).and_in("id", ids.iter().copied()).run(tx).await?;

    for (instance, old) in outlived {
        hand_over(tx, old, cases[&instance]).await?;
    }
    Ok(ids)
}

async fn hand_over(tx: &mut Tx, old: i64, new: i64) -> Result<()> {
    let alerts = "UPDATE alerts SET case_id = $2 WHERE case_id = $1 AND resolved_at IS NULL";
    sql!(alerts, old, new).run(tx).await?;
    sql!("UPDATE cases SET live_until = 0 WHERE id = $1", old).run(tx).await.map(drop)
}

/// Ends a case whose actions count for nothing. Its unresolved alerts get a new one.
pub async fn start_afresh(tx: &mut Tx, case: i64) -> Result<()> {
    let manual = "SELECT id FROM alerts WHERE case_id = $1 AND rule = $2 AND resolved_at IS NULL";
    let manual = sql!(manual, case, MANUAL).column(&mut *tx).await?;
    reconcile::resolve(tx, &manual).await?;
    let new = sql!("SELECT MAX(id) FROM cases").count(&mut *tx).await? + 1;
    let insert = "INSERT INTO cases (id, object_type, key, state, live_until, in_doubt, prospect,
                                     due_since, review_at)
                  SELECT $2, object_type, key, 'open', live_until, 0, prospect, due_since, 0
                    FROM cases WHERE id = $1 AND live_until = $3";
    sql!(insert, case, new, FOREVER).run(tx).await?;
    sql!("UPDATE cases SET in_doubt = 0, awaits = 0 WHERE id = $1", case).run(tx).await?;
    hand_over(tx, case, new).await
}

/// Each case's rules that have recovered for their hold since its last action. If one of them fires
/// again, that is a new shortage, though another alert or a call in doubt has kept the case alive.
/// While an order is awaited, it is the same shortage.
async fn answered_rules(
    tx: &mut Tx,
    cases: impl Iterator<Item = i64>,
) -> Result<HashSet<(i64, String)>> {
    let select = "SELECT case_id, rule FROM alerts WHERE rule <> $2
                     AND (SELECT awaits FROM cases WHERE id = alerts.case_id) = 0";
    let recovered = format!(
        "GROUP BY case_id, rule HAVING COUNT(resolved_at) = COUNT(*)
            AND (MAX(resolved_at + hold) <= $1 OR MAX(resolved_at) > $1 + {})
            AND MAX(resolved_at) >= (SELECT MAX(started_at) FROM runs WHERE case_id = alerts.case_id
                                        AND outcome NOT IN ('failed', 'blocked', 'rejected'))",
        Time::SLACK
    );
    let query = sql!(select, Time::now(), MANUAL).and_in("case_id", cases).push(recovered);
    let found = query.map(tx, |row| Ok((row.get("case_id")?, row.get("rule")?))).await?;
    Ok(found.into_iter().collect())
}

/// Starts the hold of those cases of `alerts` that have no unresolved alert left.
pub(super) async fn wind_down(tx: &mut Tx, alerts: &[i64]) -> Result<()> {
    let update = "UPDATE cases SET
        live_until = (SELECT MAX(resolved_at + hold) FROM alerts WHERE case_id = cases.id),
        quiet_at = (SELECT MAX(resolved_at) FROM alerts WHERE case_id = cases.id)
        WHERE NOT EXISTS (SELECT 1 FROM alerts WHERE case_id = cases.id AND resolved_at IS NULL)
          AND live_until > 0 AND id IN (SELECT case_id FROM alerts WHERE 1 = 1";
    for alerts in alerts.chunks(BATCH) {
        sql!(update).and_in("alerts.id", alerts.iter().copied()).push(")").run(tx).await?;
    }
    Ok(())
}

/// The instance's case, or else a new one with no alert, which lives only by what is put on record in it.
pub async fn current_or_quiet(tx: &mut Tx, object_type: &str, key: &str) -> Result<i64> {
    if let Some(case) = current(&mut *tx, object_type, key).await? {
        return Ok(case);
    }
    let case = sql!("SELECT MAX(id) FROM cases").count(&mut *tx).await? + 1;
    let insert = "INSERT INTO cases (id, object_type, key, state, live_until, in_doubt)
                  VALUES ($1, $2, $3, 'open', 1, 0)";
    sql!(insert, case, object_type, key).run(tx).await.map(|_| case)
}

/// A person acts on this instance. If it has no alert, that opens a manual one.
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
        return Ok(case);
    }
    let case = join_or_open(tx, &[(MANUAL, &object_type.id, &instance.key)]).await?[0];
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
