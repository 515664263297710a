//! Plays the outside world: what the mock was asked for turns up in the business database.

use anyhow::{Context, Result};

use super::business::Business;
use crate::action::mock::Order;
use crate::domain::protocol::text_of;

const ADD_STOCK: &str = "UPDATE materials SET current_stock = current_stock + $1 WHERE sku = $2";
const TAKE_STOCK: &str = "UPDATE materials SET current_stock = current_stock - $1 WHERE sku = $2";
const TOP_UP: &str =
    "UPDATE materials SET current_stock = max(current_stock, safety_stock) WHERE sku = $1";

pub async fn deliver(business: &Business, order: &Order) -> Result<()> {
    let field = |name: &str| {
        order.body.get(name).map(text_of).with_context(|| format!("{} has no {name}", order.number))
    };
    let statements = match order.path.as_str() {
        "/mes/swap" => {
            vec![
                (TAKE_STOCK, vec![field("qty")?, field("to_sku")?]),
                (ADD_STOCK, vec![field("qty")?, field("from_sku")?]),
            ]
        }
        "/supplier/expedite" => vec![(TOP_UP, vec![field("sku")?])],
        "/procurement/order" => vec![(ADD_STOCK, vec![field("qty")?, field("sku")?])],
        _ => Vec::new(),
    };
    let mut transaction = business.pool().begin().await?;
    for (sql, values) in statements {
        values
            .into_iter()
            .fold(sqlx::query(sql), |query, value| query.bind(value))
            .execute(&mut *transaction)
            .await?;
    }
    Ok(transaction.commit().await?)
}
