//! Puts today's data to a contract's `follow`.

use serde_json::Value;

use super::{Worksheet, keep, order_in_scope};
use crate::domain::ledger::Order;
use crate::domain::protocol::Fields;
use crate::domain::skill::Contract;

/// What is on record of an action.
#[derive(Clone)]
pub struct Sent {
    pub then: Value,
    pub inputs: Value,
    pub result: Value,
}

/// As much of the scope as `follow` will read later.
pub fn scope_then(sheet: &Worksheet) -> Option<Value> {
    let follow = sheet.skill.contract().ok()?.follow.as_ref()?;
    let is_read =
        |name: &str| follow.seen.iter().chain(&follow.again).any(|test| test.mentions(name));
    let read = sheet.scope.iter().filter(|(name, _)| is_read(name));
    is_read("then")
        .then(|| read.map(|(name, value)| (name.clone(), keep(value, &is_read))).collect())
}

/// What `follow` and `brings` read of an action in a later snapshot.
pub fn scope_later(
    contract: &Contract,
    today: &Fields,
    sent: Sent,
    order: Option<&Order>,
) -> Fields {
    let mut scope = contract.with_names(today);
    let order = order.map_or(Value::Null, |order| order_in_scope(order, &sent.result, ""));
    scope.entry("order").or_insert(order);
    scope.insert("inputs".to_owned(), sent.inputs);
    scope.insert("result".to_owned(), sent.result);
    scope.entry("then").or_insert(sent.then);
    scope
}
