//! What an instance's orders add to its scope, and to its case.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use rust_decimal::Decimal;
use serde_json::{Value, json};

use crate::data::graph::BATCH;
use crate::data::store::{FOREVER, Query, Row, Store, Tx, sql};
use crate::domain::expr::json_number;
use crate::domain::ledger::{Awaited, Order};
use crate::domain::protocol::{Calendar, Time};

/// Sets when the orders of a case's instance call for attention.
pub(super) const WATCH: &str = "(late_at, missed_at, runs_out) =
    (SELECT MIN(r.late_at), MIN(r.missed_at), CASE WHEN MIN(r.out_at) < MIN(r.due_at) THEN 1 END
       FROM runs r WHERE r.is_followed = 1 AND r.key = cases.key AND r.object_type = cases.object_type)";

fn among(select: &str, object_type: &str, keys: &[&String]) -> Query {
    sql!(select, object_type).and_in("key", keys.iter().copied())
}

/// `_awaited`, by key. With `for_a_run`, it is what a run would count: one that a person asks for
/// on top of an earlier action leaves that out.
pub(super) async fn awaited(
    store: &Store,
    object_type: &str,
    keys: &[&String],
    for_a_run: bool,
) -> Result<HashMap<String, Decimal>> {
    let select = "SELECT key, coming, withdrawn, is_extra FROM cases
                   WHERE awaits = 1 AND live_until > 0 AND object_type = $1";
    let read = |row: &Row| {
        let [coming, withdrawn] = ["coming", "withdrawn"].map(|name| row.get::<String>(name));
        let awaited = Awaited { coming: coming?.parse()?, withdrawn: withdrawn?.parse()? };
        Ok((row.get("key")?, awaited.net(for_a_run && row.flag("is_extra")?)))
    };
    let mut found = HashMap::new();
    for keys in keys.chunks(BATCH) {
        found.extend(among(select, object_type, keys).map(store, read).await?);
    }
    Ok(found)
}

/// Those of up to [`BATCH`] keys for which a run would come on top of an order that is awaited.
pub async fn handled(
    store: &Store,
    object_type: &str,
    keys: &[&String],
) -> Result<HashSet<String>> {
    let select = "SELECT key FROM cases
                   WHERE awaits = 1 AND live_until > 0 AND is_extra = 1 AND object_type = $1";
    Ok(among(select, object_type, keys).column::<String>(store).await?.into_iter().collect())
}

/// `_next_order`, by key.
pub(super) async fn next(
    store: &Store,
    object_type: &str,
    keys: &[&String],
) -> Result<HashMap<String, Value>> {
    let select = "SELECT id, key, brings FROM runs WHERE is_followed = 1 AND object_type = $1
                     AND order_status || '' <> 'cancelled' AND outcome || '' IN ('verified', 'unverified')";
    let read = |row: &Row| {
        let order: Order = row.json("brings")?;
        let due_in = order.due.map(|due| Calendar::current().days_between(Time::now(), due));
        let due_in = due_in.map(|days| json_number(days.round_dp(1).normalize()));
        let (run, left) = (row.get::<i64>("id")?, json_number(order.left));
        Ok((
            row.get("key")?,
            json!({"run": run, "number": order.number, "left": left, "due_in": due_in}),
        ))
    };
    let mut found = HashMap::new();
    for keys in keys.chunks(BATCH) {
        // The earliest comes last, and so stays.
        let latest_first = format!("ORDER BY COALESCE(due_at, {FOREVER}) DESC, id DESC");
        found.extend(among(select, object_type, keys).push(latest_first).map(store, read).await?);
    }
    Ok(found)
}

/// For cases whose orders have changed.
pub async fn watch(tx: &mut Tx, cases: &[i64]) -> Result<()> {
    for cases in cases.chunks(BATCH) {
        let update = sql!(format!("UPDATE cases SET {WATCH} WHERE 1 = 1"));
        update.and_in("id", cases.iter().copied()).run(tx).await?;
    }
    Ok(())
}
