//! The projection as the state database keeps it.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::data::graph::BATCH;
use crate::data::store::{self, FOREVER, Param, Store, Tx, insert_rows, sql};
use crate::domain::projection::{Course, Part, Period, Plant};
use crate::domain::protocol::{Calendar, Date};

const SETTING: &str = "projected";

/// What the stored parts were worked out by.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Basis {
    pub period: Period,
    pub object_type: String,
    /// The workspace's.
    pub meaning: String,
}

pub async fn basis(store: &Store) -> Result<Option<Basis>> {
    Ok(store::setting(store, SETTING).await?.map(|text| serde_json::from_str(&text)).transpose()?)
}

pub async fn parts(store: &Store, keys: &[&String]) -> Result<Vec<(String, Part)>> {
    let mut found = Vec::new();
    for keys in keys.chunks(BATCH) {
        let select =
            sql!("SELECT key, part FROM projected WHERE 1 = 1").and_in("key", keys.iter().copied());
        found.extend(select.map(store, |row| Ok((row.get("key")?, row.json("part")?))).await?);
    }
    Ok(found)
}

/// The parts with no components that run out.
pub async fn bought_and_out(store: &Store) -> Result<Vec<String>> {
    sql!("SELECT key FROM projected WHERE out_on IS NOT NULL AND is_made = 0").column(store).await
}

pub async fn clear(tx: &mut Tx) -> Result<()> {
    sql!("DELETE FROM projected").run(tx).await?;
    sql!("DELETE FROM projected_supply").run(tx).await?;
    tx.unset(SETTING).await
}

/// Writes the parts with these keys. With `are_new`, none of them is stored yet.
pub async fn save(
    tx: &mut Tx,
    basis: &Basis,
    plant: &Plant,
    keys: &[String],
    are_new: bool,
) -> Result<()> {
    let mut batches = keys.chunks(4 * BATCH);
    let mut encode = || {
        batches
            .next()
            .map(|keys| anyhow::Ok((keys, rows(&basis.object_type, plant, keys)?)))
            .transpose()
    };
    let mut next = encode()?;
    while let Some((keys, [parts, supply])) = next {
        let write = async {
            for table in ["projected", "projected_supply"].into_iter().filter(|_| !are_new) {
                sql!(format!("DELETE FROM {table} WHERE 1 = 1"))
                    .and_in("key", keys)
                    .run(tx)
                    .await?;
            }
            let head = "INSERT INTO projected_supply (id, key, run_id, name, supplier, qty, due, late_at, advice, needed_on)";
            insert_rows(tx, head, supply, "ON CONFLICT (id) DO NOTHING").await?;
            let head = "INSERT INTO projected (key, short_on, out_on, late_order, late_supplier, out_first, reason, is_made, part)";
            insert_rows(tx, head, parts, "").await
        };
        // Side by side, as the writing is done by another thread.
        next = futures::future::try_join(write, async { encode() }).await?.1;
    }
    tx.set(SETTING, &serde_json::to_string(basis)?).await
}

/// For each of the two tables.
fn rows(object_type: &str, plant: &Plant, keys: &[String]) -> Result<[Vec<Vec<Param>>; 2]> {
    let (mut parts, mut supplies, calendar) = (Vec::new(), Vec::new(), Calendar::current());
    let day = |date: Option<Date>| Param::from(date.map(|date| i64::from(date.0)));
    for (key, part) in keys.iter().map(|key| (key, &plant.parts[key])) {
        if *part == Part::default() {
            continue;
        }
        let course = Course::of(part, plant.period);
        let reason = course.as_ref().err().filter(|_| part.figures.is_some());
        let reason = reason.map(Param::json).transpose()?.unwrap_or(Param::Text(None));
        let course = course.ok();
        let ahead = course.as_ref().map(Course::ahead).unwrap_or_default();
        let late = course.as_ref().and_then(Course::late_order);
        parts.push(vec![
            key.into(),
            day(ahead.short_on),
            day(ahead.out_on),
            late.map(|order| &order.name).into(),
            late.and_then(|order| order.supplier.as_ref()).into(),
            course.as_ref().filter(|course| course.runs_out_first()).map(|_| object_type).into(),
            reason,
            (!part.components.is_empty()).into(),
            Param::json(part)?,
        ]);
        let dated = course.iter().flat_map(Course::advice).enumerate();
        for (place, (supply, advice)) in dated.filter(|(_, (one, _))| one.is_row || one.is_awaited)
        {
            // Small enough for a JSON number.
            let id = xxhash_rust::xxh3::xxh3_64_with_seed(key.as_bytes(), place as u64) >> 12;
            let late_at = supply.date.map_or(FOREVER, |due| calendar.start_of(Date(due + 1)).0);
            supplies.push(vec![
                (-1 - i64::try_from(id)?).into(),
                key.into(),
                supply.run.into(),
                (&supply.name).into(),
                supply.supplier.as_ref().into(),
                supply.qty.normalize().to_string().into(),
                day(supply.date.map(Date)),
                late_at.into(),
                advice.map(|advice| advice.action.as_str()).into(),
                day(advice.and_then(|advice| advice.needed_on)),
            ]);
        }
    }
    Ok([parts, supplies])
}
