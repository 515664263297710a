//! The plant's line: it makes the products on its schedule, once it has all their parts.

use anyhow::Result;
use fastrand::Rng;
use sqlx::SqliteConnection;

use crate::domain::protocol::Date;

/// The bought parts that the job `$1` takes, with how many of each.
const PARTS: &str = "WITH RECURSIVE takes (sku, qty) AS (
        SELECT sku, qty FROM jobs WHERE number = $1
        UNION ALL SELECT bom.component_sku, takes.qty * bom.quantity FROM takes JOIN bom USING (sku))
    SELECT sku, CAST(SUM(qty) AS REAL), CAST(current_stock AS REAL) FROM takes JOIN materials USING (sku)
     WHERE sku NOT IN (SELECT sku FROM bom) GROUP BY sku";
const DUE: &str = "SELECT number FROM jobs WHERE due <= $1 ORDER BY due";
const TAKE: &str = "UPDATE materials SET current_stock = current_stock - $1 WHERE sku = $2";
const NEXT: &str = "UPDATE jobs SET number = 'MO-' || (SELECT MAX(CAST(substr(number, 4) AS INTEGER)) + 1 FROM jobs),
                                    qty = $2, due = $3 WHERE number = $1";

pub fn lot(random: &mut Rng) -> u32 {
    20 * random.u32(3..9)
}

/// Each job that is done gives way to another, three or four weeks on.
pub async fn advance(business: &mut SqliteConnection, today: Date, random: &mut Rng) -> Result<()> {
    let due = sqlx::query_scalar::<_, String>(DUE).bind(today.to_string());
    for job in due.fetch_all(&mut *business).await? {
        let parts = sqlx::query_as::<_, (String, f64, f64)>(PARTS).bind(&job);
        let parts = parts.fetch_all(&mut *business).await?;
        if parts.iter().any(|(_, wanted, on_hand)| wanted > on_hand) {
            continue;
        }
        for (sku, wanted, _) in parts {
            sqlx::query(TAKE).bind(wanted).bind(sku).execute(&mut *business).await?;
        }
        let next = Date(today.0 + random.i32(21..29)).to_string();
        sqlx::query(NEXT).bind(job).bind(lot(random)).bind(next).execute(&mut *business).await?;
    }
    Ok(())
}
