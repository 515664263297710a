//! The plant's suppliers and its MES: they book what the mock took, and deliver it in time.

use anyhow::Result;
use fastrand::Rng;
use serde_json::Value;
use sqlx::SqliteConnection;

use super::TICKS_PER_DAY;
use crate::action::mock::{Ledger, Order};
use crate::domain::protocol::{Calendar, Time, text_of};

/// Of a hundred purchase orders.
const LATE: u8 = 12;
const CANCELLED: u8 = 4;
const MOVE: &str = "UPDATE materials SET current_stock = current_stock + $1,
                                         on_order = on_order + $2 WHERE sku = $3";
const BOOK: &str = "INSERT OR REPLACE INTO purchases VALUES ($1, $2, $3, $4)";
const CLOSE: &str = "DELETE FROM purchases WHERE number = $1 AND sku = $2";
const PULL_IN: &str = "UPDATE purchases SET due = MIN(due, $3) WHERE number = $1 AND sku = $2";
const TERMS: &str =
    "SELECT CAST(current_stock AS REAL), CAST(safety_stock AS REAL), CAST(max_stock AS REAL),
                            CAST(lead_time_days AS REAL), CAST(daily_use AS REAL)
       FROM materials WHERE sku = $1";

/// A change to one part's figures that is yet to come.
struct Movement {
    due: u64,
    /// The order's.
    number: String,
    sku: String,
    stock: f64,
    on_order: f64,
}

pub struct Deliveries {
    ledger: Ledger,
    orders_seen: usize,
    coming: Vec<Movement>,
}

impl Deliveries {
    pub fn of(ledger: Ledger) -> Self {
        Self { ledger, orders_seen: 0, coming: Vec::new() }
    }

    pub async fn advance(
        &mut self,
        business: &mut SqliteConnection,
        tick: u64,
        random: &mut Rng,
    ) -> Result<()> {
        let Some(orders) = self.ledger.orders_after(self.orders_seen)? else {
            // The workspace was reset.
            self.orders_seen = 0;
            self.coming.clear();
            return Ok(());
        };
        self.orders_seen += orders.len();
        for order @ Order { body, .. } in &orders {
            for line in body["lines"].as_array().map_or(std::slice::from_ref(body), Vec::as_slice) {
                self.book(business, order, line, tick, random).await?;
            }
        }
        let due: Vec<Movement> =
            self.coming.extract_if(.., |movement| movement.due <= tick).collect();
        for Movement { sku, stock, on_order, number, .. } in due {
            if on_order < 0.0 {
                sqlx::query(CLOSE).bind(number).bind(&sku).execute(&mut *business).await?;
            }
            sqlx::query(MOVE).bind(stock).bind(on_order).bind(sku).execute(&mut *business).await?;
        }
        Ok(())
    }

    /// What has not been delivered goes off order at once.
    fn cancel(&mut self, request: &Value, tick: u64) {
        let is_meant = |one: &&mut Movement| {
            request["po_number"] == one.number.as_str()
                && request.get("sku").is_none_or(|sku| *sku == one.sku.as_str())
        };
        self.coming.iter_mut().filter(is_meant).for_each(|one| (one.due, one.stock) = (tick, 0.0));
    }

    async fn book(
        &mut self,
        business: &mut SqliteConnection,
        Order { path, number, .. }: &Order,
        line: &Value,
        tick: u64,
        random: &mut Rng,
    ) -> Result<()> {
        if path == "/procurement/cancel" {
            self.cancel(line, tick);
            return Ok(());
        }
        let sku = text_of(line.get("to_sku").unwrap_or(&line["sku"]));
        let terms = sqlx::query_as(TERMS).bind(&sku).fetch_optional(&mut *business).await?;
        let Some((on_hand, least, most, lead_days, daily_use)): Option<(f64, f64, f64, f64, f64)> =
            terms
        else {
            return Ok(());
        };
        let mut qty = line["qty"].as_f64().unwrap_or_default();
        let calendar = Calendar::current();
        let date =
            |days: f64| calendar.date(Time::now().after(calendar.day.mul_f64(days))).to_string();
        let in_days = |days: f64| tick + (days * TICKS_PER_DAY as f64) as u64;
        let rush_days = line["sla_hours"].as_f64().unwrap_or_default() / 24.0;
        let mut coming = 0.0;
        for movement in self.coming.iter_mut().filter(|one| one.sku == sku && one.stock > 0.0) {
            coming += movement.stock;
            if line["po_number"] == movement.number.as_str() {
                movement.due = movement.due.min(in_days(rush_days));
            }
        }
        let mut add = |days: f64, sku: &str, stock, on_order| {
            let (due, number, sku) = (in_days(days), number.clone(), sku.to_owned());
            self.coming.push(Movement { due, number, sku, stock, on_order });
        };
        if path == "/mes/swap" {
            let qty = qty.min(on_hand);
            add(0.0, &sku, -qty, 0.0);
            add(0.0, &text_of(&line["from_sku"]), qty, 0.0);
            return Ok(());
        }
        let is_rush = path == "/supplier/expedite";
        if is_rush {
            let pull_in = sqlx::query(PULL_IN).bind(text_of(&line["po_number"])).bind(&sku);
            pull_in.bind(date(rush_days)).execute(&mut *business).await?;
            // A rush names no quantity, so the supplier goes by the part's usual use.
            let left = on_hand + coming - daily_use * lead_days;
            let is_wanted = left < least || line["po_number"].is_null();
            qty = if is_wanted { (most - left).max(least) } else { return Ok(()) };
        }
        let days = if is_rush { rush_days } else { lead_days };
        add(0.0, &sku, 0.0, qty);
        match if is_rush { 100 } else { random.u8(..100) } {
            luck if luck < CANCELLED => add(days / 2.0, &sku, 0.0, -qty),
            luck if luck < CANCELLED + LATE => add(days * 1.8, &sku, qty, -qty),
            _ => add(days, &sku, qty, -qty),
        }
        sqlx::query(BOOK)
            .bind(number)
            .bind(&sku)
            .bind(qty)
            .bind(date(days))
            .execute(business)
            .await?;
        Ok(())
    }
}
