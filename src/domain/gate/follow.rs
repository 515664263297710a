//! Puts today's data to a contract's `follow`.

use serde_json::Value;

use super::{Worksheet, keep};
use crate::domain::expr::Expr;
use crate::domain::protocol::Fields;
use crate::domain::skill::Contract;

/// What is on record of an action.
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

/// Whether `seen` holds, and whether `again` does. One that cannot be worked out does not.
pub fn follow(contract: &Contract, today: &Fields, sent: Sent) -> (bool, bool) {
    let Some(follow) = &contract.follow else { return (false, false) };
    let mut scope = contract.with_names(today);
    scope.insert("inputs".to_owned(), sent.inputs);
    scope.insert("result".to_owned(), sent.result);
    scope.entry("then").or_insert(sent.then);
    let holds =
        |test: &Option<Expr>| test.as_ref().is_some_and(|test| test.holds(&scope) == Ok(true));
    (holds(&follow.seen), holds(&follow.again))
}
