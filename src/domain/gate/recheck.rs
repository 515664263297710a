//! Whether a call that was worked out earlier still stands on newer data.

use rust_decimal::Decimal;
use serde_json::{Value, json};

use super::{Facts, Worksheet, digest, keep};
use crate::domain::expr::decimal_of;
use crate::domain::protocol::Fields;
use crate::domain::skill::{Contract, Input, pinned};
use crate::support::words::{Text, text};

/// One value that is another by now.
pub struct Difference {
    path: String,
    old: Value,
    new: Value,
}

impl std::fmt::Display for Difference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (&self.old, &self.new) {
            (Value::Array(old), Value::Array(new)) => {
                write!(f, "len({}) {} → {}", self.path, old.len(), new.len())
            }
            (old, new) => write!(f, "{} {old} → {new}", self.path),
        }
    }
}

/// The rule for a yes: the skill still qualifies, no less is needed, and the same call costs no more.
pub fn recheck(sheet: &Worksheet, now: &Fields) -> Result<(), Text> {
    if differences(sheet, now).is_empty() {
        return Ok(());
    }
    let contract = sheet.skill.contract()?;
    let mut scope = contract.work_out(&pinned(now, contract.option_of(&sheet.inputs)))?.scope;
    scope.insert("inputs".to_owned(), sheet.inputs.clone().into());
    for name in contract.estimates() {
        let (old, new) = (sheet.scope.get(name).unwrap_or(&Value::Null), &scope[name]);
        if decimal_of(new) < decimal_of(old) {
            return Err(format!("{name} {old} → {new}").into());
        }
        scope[name] = old.clone();
    }
    let mut inputs = sheet.inputs.clone();
    for input in &contract.inputs {
        let Some(formula) = input.formula() else { continue };
        if contract.is_amount(input) {
            fall_of(input, sheet, &scope).map_or(Ok(()), Err)?;
        } else if formula.value(&scope) != formula.value(&sheet.scope) {
            inputs.insert(input.name.clone(), input.admit(formula.value(&scope)?)?);
        }
    }
    let anew = Worksheet::of(sheet.skill.clone(), inputs, scope);
    let anew = Worksheet { cost_of_nodes: sheet.cost_of_nodes, ..anew };
    if let (None, Some(why)) =
        (contract.asks_approval(&sheet.scope), contract.asks_approval(&anew.scope))
    {
        return Err(why);
    }
    let (old, new) = (sheet.shown(&sheet.first_call()?), anew.shown(&anew.first_call()?));
    if old.covers(&new) { Ok(()) } else { Err(text!("the call would be another, or cost more")) }
}

/// Why `now` calls for less than the sheet does: a `covered` requirement fails, or an amount is lower.
pub fn fall_in_need(sheet: &Worksheet, now: &Fields) -> Option<Text> {
    let contract = sheet.skill.contract().ok()?;
    let mut scope =
        match contract.work_out_noting(&pinned(now, contract.option_of(&sheet.inputs)), false) {
            Ok(working) => working.scope,
            Err(objection) => return objection.is_covered.then_some(objection.why),
        };
    scope.insert("inputs".to_owned(), sheet.inputs.clone().into());
    let mut amounts = contract.inputs.iter().filter(|input| contract.is_amount(input));
    amounts.find_map(|input| fall_of(input, sheet, &scope))
}

/// A person may have set less than was worked out, and then only a fall below that counts.
fn fall_of(input: &Input, sheet: &Worksheet, now: &Fields) -> Option<Text> {
    let formula = input.formula()?;
    let old = formula.number(&sheet.scope).ok()?.min(decimal_of(sheet.inputs.get(&input.name)?)?);
    let new = formula.number(now).ok()?;
    (new < old).then(|| format!("{} {} → {}", input.name, old.normalize(), new).into())
}

/// A figure has moved by just one of the sheet's amounts, or a list has gained a row with one.
pub fn shows_own_effect(sheet: &Worksheet, now: &Fields) -> bool {
    let amounts: Vec<Decimal> = sheet.amounts().values().filter_map(decimal_of).collect();
    let is_amount = |figure: Decimal| amounts.contains(&figure.abs());
    differences(sheet, now).iter().any(|Difference { old, new, .. }| match (old, new) {
        (Value::Array(old), Value::Array(new)) => {
            let rows = new.iter().filter(|row| !old.contains(row)).filter_map(Value::as_object);
            rows.flat_map(Fields::values).filter_map(decimal_of).any(is_amount)
        }
        (old, new) => decimal_of(new)
            .and_then(|new| new.checked_sub(decimal_of(old).unwrap_or_default()))
            .is_some_and(is_amount),
    })
}

/// Each value that the sheet was worked out from, and that is another in `now`.
pub fn differences(sheet: &Worksheet, now: &Fields) -> Vec<Difference> {
    let Ok(contract) = sheet.skill.contract() else { return Vec::new() };
    let is_read = |name: &str| contract.rests_on(name) && name != "_reserved";
    let mut found = Vec::new();
    for (name, new) in now {
        let is_hidden = contract.lets.iter().any(|(other, _)| other == name);
        if let Some(old) = sheet.scope.get(name).filter(|old| *old != new && !is_hidden) {
            let [old, new] = [old, new].map(|value| keep(&contract.as_read(name, value), &is_read));
            compare(name.clone(), &old, &new, &mut found);
        }
    }
    found
}

fn compare(path: String, old: &Value, new: &Value, found: &mut Vec<Difference>) {
    match (old, new) {
        _ if old == new => {}
        (Value::Object(fields), Value::Object(_)) => {
            for (name, value) in fields {
                compare(format!("{path}.{name}"), value, &new[name], found);
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (place, (old, new)) in old.iter().zip(new).enumerate() {
                compare(format!("{path}[{place}]"), old, new, found);
            }
        }
        _ => found.push(Difference { path, old: old.clone(), new: new.clone() }),
    }
}

/// A digest of all that a judgement of these skills rests on. While it stays, so does the verdict.
pub fn reads(facts: &Facts) -> String {
    let mut skills = Vec::from_iter(&facts.skills);
    skills.sort_by_key(|offer| &offer.entry.id);
    let skills = skills.into_iter().map(|offer| {
        let read = offer.contract().ok().map(|contract| values_read(contract, facts));
        json!([offer.entry.digest, offer.entry.state, read])
    });
    let skills: Value = skills.collect();
    let mut all = vec![json!(facts.fits_network), json!(facts.bound), json!(facts.rules), skills];
    all.extend(facts.scope.get(super::UNMET).cloned());
    digest(&all.into())
}

/// The data that a contract reads. Other columns, such as a time stamp, may change freely.
fn values_read(contract: &Contract, facts: &Facts) -> Value {
    let is_read = |name: &str| contract.rests_on(name);
    let is_data = |name: &String| {
        facts.object_type.as_ref().is_some_and(|found| found.id == *name)
            || (is_read(name) && !contract.lets.iter().any(|(other, _)| other == name))
    };
    let data = facts.scope.iter().filter(|(name, _)| is_data(name));
    data.map(|(name, value)| (name.clone(), keep(&contract.as_read(name, value), &is_read)))
        .collect()
}
