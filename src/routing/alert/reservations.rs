//! What runs have promised of an instance, such as the surplus of a substitute.

use std::collections::HashMap;

use anyhow::Result;
use rust_decimal::Decimal;

use crate::data::graph::BATCH;
use crate::data::store::{Query, Row, Store, Tx, sql};
use crate::domain::ledger::{Held, Reservation};
use crate::domain::protocol::Time;

/// A reservation that is never seen lapses by itself with its case, so no timer has to release it.
fn in_force(object_type: &str, own_run: Option<i64>) -> Query {
    let select = format!(
        "SELECT r.* FROM reservations r JOIN cases c ON c.id = r.case_id
          WHERE r.object_type = $2 AND r.run_id <> $3 AND {}",
        super::cases::is_live()
    );
    sql!(select, Time::now(), object_type, own_run.unwrap_or(0))
}

fn amount(row: &Row) -> Result<(String, Decimal)> {
    Ok((row.get("key")?, row.get::<String>("amount")?.parse()?))
}

/// The object types of which anything is reserved.
pub async fn types(store: &Store) -> Result<Vec<String>> {
    let select = format!(
        "SELECT DISTINCT r.object_type FROM reservations r JOIN cases c ON c.id = r.case_id WHERE {}",
        super::cases::is_live()
    );
    sql!(select, Time::now()).column(store).await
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
        for (key, amount) in in_force(object_type, own_run)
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

/// Those that `wanted` competes with. Nobody else reserves of that instance until `tx` ends.
pub async fn lock(tx: &mut Tx, wanted: &Reservation) -> Result<Vec<Held>> {
    tx.take_turn(&format!("reserve {} {}", wanted.object_type, wanted.key)).await?;
    let held = |row: &Row| {
        let reservation = Reservation { amount: amount(row)?.1, ..wanted.clone() };
        Ok(Held { run: row.get("run_id")?, part: row.get("first_call")?, reservation })
    };
    in_force(&wanted.object_type, None).and_equal("r.key", Some(&wanted.key)).map(tx, held).await
}

pub fn insert(case: Option<i64>, Held { run, part, reservation }: &Held) -> Query {
    let Reservation { object_type, key, amount, .. } = reservation;
    let insert = "INSERT INTO reservations (run_id, first_call, case_id, object_type, key, amount)
                  VALUES ($1, $2, $3, $4, $5, $6)";
    sql!(insert, *run, *part, case, object_type, key, amount.to_string())
}

/// Those of a run, or of one part of its action.
pub fn delete(run: i64, part: Option<i64>) -> Query {
    sql!("DELETE FROM reservations WHERE run_id = $1", run).and_equal("first_call", part)
}
