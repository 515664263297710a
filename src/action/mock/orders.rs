//! What each of the three systems accepts, and how it answers.

use serde_json::{Value, json};

use super::Order;

const ORDER: &str = "/procurement/order";
const ORDERS: &str = "/procurement/orders";
const SWAP: &str = "/mes/swap";
const EXPEDITE: &str = "/supplier/expedite";
const CANCEL: &str = "/procurement/cancel";
pub const ROUTES: [&str; 5] = [ORDER, ORDERS, SWAP, EXPEDITE, CANCEL];

pub fn validate(path: &str, body: &Value) -> Result<(), String> {
    let text = |name: &str| {
        body[name]
            .as_str()
            .filter(|text| !text.trim().is_empty())
            .ok_or(format!("`{name}` must be text"))
    };
    let positive = |name: &str| {
        body[name]
            .as_f64()
            .filter(|number| *number > 0.0)
            .map(drop)
            .ok_or(format!("`{name}` must be a number above 0"))
    };
    match path {
        ORDER => text("sku").and(positive("qty")),
        ORDERS => {
            let lines = body["lines"].as_array().filter(|lines| !lines.is_empty());
            let lines =
                text("supplier_id").and(lines.ok_or("`lines` must be a list".to_owned()))?;
            lines.iter().try_for_each(|line| validate(ORDER, line))
        }
        CANCEL => text("po_number").map(drop),
        EXPEDITE => text("sku").and(text("supplier_id")).and(positive("sla_hours")),
        _ if text("from_sku")? == text("to_sku")? => {
            Err("`from_sku` and `to_sku` must differ".to_owned())
        }
        // KWeaver's own skill sends a swap with no quantity.
        _ if body.get("qty").is_none() => Ok(()),
        _ => positive("qty"),
    }
}

pub fn number(path: &str, body: &Value, serial: usize) -> String {
    match path {
        ORDER => format!("PO-{}-{serial:04}", body["sku"].as_str().unwrap_or_default()),
        ORDERS => format!("PO-{}-{serial:04}", body["supplier_id"].as_str().unwrap_or_default()),
        CANCEL => format!("CAN-{serial:04}"),
        EXPEDITE => format!("EXP-{serial:04}"),
        _ => format!("MES-{serial:04}"),
    }
}

pub fn reply(order: &Order) -> Value {
    match order.path.as_str() {
        ORDER | ORDERS => json!({"status": "submitted", "po_number": order.number}),
        CANCEL => json!({"status": "cancelled"}),
        EXPEDITE => {
            json!({"status": "expedite_requested", "sla_hours": order.body["sla_hours"], "reference": order.number})
        }
        _ => json!({"status": "swap_acknowledged", "ticket": order.number}),
    }
}
