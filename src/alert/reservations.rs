//! What runs have promised of an instance, such as the surplus of a substitute.

use std::collections::HashMap;

use anyhow::Result;
use rust_decimal::Decimal;

use crate::graph::BATCH;
use crate::protocol::Time;
use crate::store::{Query, Row, Store, Tx, sql};

#[derive(Clone)]
pub struct Reservation {
    pub object_type: String,
    pub key: String,
    pub amount: Decimal,
    pub limit: Decimal,
}

/// A reservation lapses by itself with its case, so no timer has to release it.
fn standing(object_type: &str, own_run: Option<i64>) -> Query {
    let select = "SELECT r.key, r.amount FROM reservations r JOIN cases c ON c.id = r.case_id
                   WHERE r.object_type = $1 AND r.run_id <> $2 AND (c.live_until > $3 OR c.in_doubt = 1)";
    sql!(select, object_type, own_run.unwrap_or(0), Time::now())
}

fn amount(row: &Row) -> Result<(String, Decimal)> {
    Ok((row.get("key")?, row.get::<String>("amount")?.parse()?))
}

pub async fn totals(
    store: &Store,
    object_type: &str,
    keys: &[&String],
    own_run: Option<i64>,
) -> Result<HashMap<String, Decimal>> {
    let mut keys = keys.to_vec();
    keys.sort();
    keys.dedup();
    let mut totals: HashMap<String, Decimal> = HashMap::new();
    for keys in keys.chunks(BATCH) {
        for (key, amount) in standing(object_type, own_run)
            .and_in("r.key", keys.iter().copied())
            .map(store, amount)
            .await?
        {
            let total = totals.entry(key).or_default();
            *total = total.saturating_add(amount);
        }
    }
    Ok(totals)
}

/// False, with nothing reserved, if it would go over its limit.
pub async fn reserve(
    tx: &mut Tx,
    (run, first_call): (i64, i64),
    case: i64,
    wanted: &Reservation,
) -> Result<bool> {
    tx.take_turn(&format!("reserve {} {}", wanted.object_type, wanted.key)).await?;
    let held = standing(&wanted.object_type, None)
        .and_equal("r.key", Some(&wanted.key))
        .map(&mut *tx, amount)
        .await?;
    if held.iter().fold(wanted.amount, |total, (_, amount)| total.saturating_add(*amount))
        > wanted.limit
    {
        return Ok(false);
    }
    let insert = "INSERT INTO reservations (run_id, case_id, object_type, key, amount, first_call) VALUES ($1, $2, $3, $4, $5, $6)";
    sql!(
        insert,
        run,
        case,
        &wanted.object_type,
        &wanted.key,
        wanted.amount.to_string(),
        first_call
    )
    .run(tx)
    .await?;
    Ok(true)
}

pub async fn release(tx: &mut Tx, run: i64) -> Result<()> {
    sql!("DELETE FROM reservations WHERE run_id = $1", run).run(tx).await.map(drop)
}

/// Of one attempt at a node of a plan.
pub async fn release_node(tx: &mut Tx, run: i64, first_call: i64) -> Result<()> {
    sql!("DELETE FROM reservations WHERE run_id = $1 AND first_call = $2", run, first_call)
        .run(tx)
        .await
        .map(drop)
}
