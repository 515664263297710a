//! Whether a call needs a person's approval, and what exactly that approval would be for.

use rust_decimal::Decimal;
use serde_json::{Value, json};

use super::{
    Approval, Cleared, Draft, Facts, Proposal, Proposer, Stopped, Worksheet, digest, keep,
};
use crate::expr::parse_decimal;
use crate::protocol::{Authority, Fields, Plan, PlannedCall, Reason, text_of};
use crate::skill::{Contract, Origin};
use crate::words::{Text, text};

/// `further` is why it needs approval on grounds that the facts do not hold, such as a later call's.
pub fn judge(
    facts: &Facts,
    proposal: &Proposal,
    draft: Draft,
    further: Option<Text>,
) -> Result<Cleared, Stopped> {
    let sheet = &draft.sheet;
    let contract = sheet.skill.contract().map_err(|why| Reason::CannotRun { why })?;
    let grounds = || grounds(facts, sheet, &draft.call);
    let is_unexpected = proposal.expect.as_ref().is_some_and(|own| *own != draft.fingerprint());
    let why = match &proposal.by {
        Proposer::Model if is_unexpected => {
            Some(text!("It needs approval, as the model's call is not the one that was previewed."))
        }
        _ if is_unexpected => return Err(draft.sheet.stop(Reason::NotAsPreviewed)),
        Proposer::Approver(approved) if *approved != grounds() => {
            return Err(draft.sheet.stop(Reason::GroundsChanged));
        }
        Proposer::Approver(_) => Some(Text::default()),
        by => contract
            .asks_approval(&sheet.scope)
            .or(of_alerts(facts, by))
            .or(further)
            .or(invented(facts, contract, sheet, proposal)),
    };
    let approval = why.map(|why| Approval { fingerprint: grounds(), why });
    Ok(Cleared { draft, approval })
}

/// A digest of all that an approval of this call is for.
pub fn grounds(facts: &Facts, sheet: &Worksheet, call: &PlannedCall) -> String {
    let read = sheet.skill.contract().ok().map(|contract| values_read(contract, facts, false));
    digest(&json!([sheet.skill.entry.digest, call, sheet.inputs, facts.bound, read]))
}

/// A model's number that nothing bounds, and that is neither a figure of the instance nor the gap between two.
fn invented(
    facts: &Facts,
    contract: &Contract,
    sheet: &Worksheet,
    proposal: &Proposal,
) -> Option<Text> {
    if !matches!(proposal.by, Proposer::Model | Proposer::Outside) {
        return None;
    }
    let own = [facts.object_type.map_or("", |own| &own.id), "alert"]
        .into_iter()
        .filter_map(|name| facts.scope.get(name)?.as_object());
    let mut figures: Vec<Decimal> = own
        .flatten()
        .filter(|(name, _)| *name != "id")
        .filter_map(|(_, value)| parse_decimal(&text_of(value)))
        .collect();
    figures.push(Decimal::ZERO);
    let rows = || facts.scope.values().filter_map(Value::as_object);
    for input in contract.inputs.iter().filter(|input| input.is_open_to_policy()) {
        let Some(value) = sheet.inputs.get(&input.name) else { continue };
        let Some(number) = parse_decimal(text_of(value).trim()) else { continue };
        let is_bounded = input.max.is_some() || !input.choices.is_empty();
        let is_persons = proposal.set.iter().any(|(name, _)| input.goes_by(name));
        let is_default =
            matches!(&input.origin, Origin::Free { default: Some(own) } if own == value);
        let is_in_row = rows().any(|row| row.values().any(|own| text_of(own) == text_of(value)));
        let is_a_gap = number > Decimal::ZERO
            && figures.iter().any(|a| figures.iter().any(|b| a.checked_sub(*b) == Some(number)));
        // An outside agent may be a program that knows more, so it is stopped only far beyond the data.
        let is_plausible = proposal.by == Proposer::Outside
            && (figures.len() == 1 || figures.iter().any(|own| own.abs() >= number / Decimal::TEN));
        if !(is_bounded || is_persons || is_default || is_in_row || is_a_gap || is_plausible) {
            return Some(text!(
                "It needs approval, as the model set {name} to {number}, which has no maximum and is not in the data.",
                name = input.name,
                number
            ));
        }
    }
    None
}

fn of_alerts(facts: &Facts, by: &Proposer) -> Option<Text> {
    if let Some(rule) = &facts.strict_rule {
        return Some(text!("It needs approval, as the action type {rule} requires it.", rule));
    }
    (*by == Proposer::Outside && !facts.is_awake).then(|| {
        text!(
            "It needs approval, as an outside agent asks, and {key} has no alert or only snoozed \
             ones.",
            key = facts.key
        )
    })
}

/// An approval here is for this node, this call, and the data as the person was told of it.
pub fn judge_node(plan: &Plan, node: &str, draft: Draft) -> Cleared {
    let skill = &draft.sheet.skill.loaded.skill;
    let why = if plan.authority == Authority::Trial {
        None
    } else if skill.has_effects() && !plan.moved.is_empty() {
        Some(text!(
            "It needs approval, as the data has moved since the plan began: {moved}.",
            moved = plan.moved.join(", ")
        ))
    } else if skill.has_effects() && plan.authority == Authority::Drafted {
        Some(text!("It needs approval, as a model drafted the plan."))
    } else if skill.has_effects() && plan.is_overridden {
        Some(text!(
            "It needs approval, as a person has set an input in a plan that can ask for one."
        ))
    } else {
        skill.contract.as_ref().and_then(|contract| contract.asks_approval(&draft.sheet.scope))
    };
    let mut grounds = vec![json!(node), json!(draft.fingerprint()), json!(plan.moved)];
    grounds.extend(plan.replaced_files.iter().map(|file| json!(file)));
    let grounds = Value::from(grounds);
    let approval =
        why.map(|why| Approval { fingerprint: format!("sha256:{}", digest(&grounds)), why });
    Cleared { draft, approval }
}

/// A digest of all that a judgement of these skills rests on. While it stays, so does the verdict.
pub fn reads(facts: &Facts) -> String {
    let skills = facts.skills.iter().map(|offer| {
        let read = offer.contract().ok().map(|own| values_read(own, facts, true));
        json!([offer.entry.digest, offer.entry.state, read])
    });
    let skills: Value = skills.collect();
    let mut all = vec![json!(facts.fits_network), json!(facts.bound), json!(facts.rules), skills];
    all.extend(facts.scope.get(super::UNMET).cloned());
    digest(&all.into())
}

/// Each value that the sheet was worked out from, and that is another in `now`: `name old → new`.
pub fn differences(sheet: &Worksheet, now: &Fields) -> Vec<String> {
    let Ok(contract) = sheet.skill.contract() else { return Vec::new() };
    let is_read = |name: &str| contract.rests_on(name) && name != "_reserved";
    let mut found = Vec::new();
    for (name, new) in now {
        if let Some(old) = sheet.scope.get(name) {
            let [old, new] = [old, new].map(|own| keep(&contract.as_read(name, own), &is_read));
            compare(name, &old, &new, &mut found);
        }
    }
    found
}

/// Why `now` calls for less than the sheet does: a `covered` requirement fails, or an amount is lower.
pub fn fall_in_need(sheet: &Worksheet, mut now: Fields) -> Option<Text> {
    let contract = sheet.skill.contract().ok()?;
    now.extend(sheet.scope.get("alert").map(|alert| ("alert".to_owned(), alert.clone())));
    let now = match contract.work_out_noting(&now, false) {
        Ok(working) => working.scope,
        Err(objection) => return objection.is_covered.then_some(objection.why),
    };
    contract.inputs.iter().find_map(|input| {
        let formula = input.formula()?;
        let (old, new) = (formula.number(&sheet.scope).ok()?, formula.number(&now).ok()?);
        let change = format!("{} {} → {}", input.name, old.normalize(), new.normalize());
        (new < old).then(|| change.into())
    })
}

fn compare(path: &str, old: &Value, new: &Value, found: &mut Vec<String>) {
    match (old, new) {
        _ if old == new => {}
        (Value::Object(own), Value::Object(_)) => {
            for (name, value) in own {
                compare(&format!("{path}.{name}"), value, &new[name], found);
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (place, (old, new)) in old.iter().zip(new).enumerate() {
                compare(&format!("{path}[{place}]"), old, new, found);
            }
        }
        (Value::Array(old), Value::Array(new)) => {
            found.push(format!("len({path}) {} → {}", old.len(), new.len()));
        }
        _ => found.push(format!("{path} {old} → {new}")),
    }
}

/// The data that a contract reads. Other columns, such as a time stamp, may change freely.
fn values_read(contract: &Contract, facts: &Facts, with_reserved: bool) -> Value {
    let is_read = |name: &str| contract.rests_on(name) && (with_reserved || name != "_reserved");
    let is_data = |name: &String| {
        facts.object_type.is_some_and(|own| own.id == *name)
            || (contract.rests_on(name) && !contract.lets.iter().any(|(other, _)| other == name))
    };
    let data = facts.scope.iter().filter(|(name, _)| is_data(name));
    data.map(|(name, value)| (name.clone(), keep(&contract.as_read(name, value), &is_read)))
        .collect()
}
