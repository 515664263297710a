//! Whether a call needs a person's approval, and what exactly that approval would be for.

use rust_decimal::Decimal;
use serde_json::{Value, json};

use super::{
    Approval, Cleared, Draft, Facts, Proposal, Proposer, Stopped, Work, Worksheet, digest,
};
use crate::domain::expr::parse_decimal;
use crate::domain::ledger::Shown;
use crate::domain::protocol::{Authority, Plan, Reason, text_of};
use crate::domain::skill::{Contract, Origin};
use crate::support::words::{Text, text};

/// `further` is why it needs approval on grounds that the facts do not hold.
pub fn judge(
    facts: &Facts,
    proposal: &Proposal,
    draft: Draft,
    further: Option<Text>,
) -> Result<Cleared, Stopped> {
    let sheet = &draft.sheet;
    let contract = sheet.skill.contract().map_err(|why| Reason::CannotRun { why })?;
    let compared = proposal.shown.as_ref().map(|old| (old, draft.shown()));
    let why = match (&proposal.by, compared.filter(|(old, new)| !old.covers(new))) {
        (Proposer::Approver, None) => Some(Text::default()),
        (Proposer::Approver, Some((old, new))) => {
            let skill = |shown: &Shown| shown.figures.as_ref().map(|figures| figures.skill.clone());
            if skill(old) != skill(&new) {
                return Err(draft.sheet.stop(Reason::GroundsChanged));
            }
            let again = text!("It is no longer the call that was approved, so it waits again.");
            Some(again.and(what_changed(old, &new)))
        }
        (Proposer::Model, Some(_)) => {
            Some(text!("It needs approval, as the model's call is not the one that was previewed."))
        }
        (_, Some((old, new))) => {
            return Err(draft.sheet.stop(Reason::NotAsPreviewed.and(what_changed(old, &new))));
        }
        (by, None) => contract
            .asks_approval(&sheet.scope)
            .or_else(|| of_alerts(facts, by))
            .or_else(|| match &draft.work {
                Work::Plan(foreseen) => foreseen.approval.clone(),
                Work::Steps | Work::Script => further,
            })
            .or_else(|| invented(facts, contract, sheet, proposal)),
    };
    let approval = why.map(|why| Approval { shown: draft.shown(), why });
    Ok(Cleared { draft, approval })
}

fn what_changed(old: &Shown, new: &Shown) -> Text {
    let changes = old.changes(new).join(", ");
    if changes.is_empty() { Text::default() } else { text!("Changed: {changes}.", changes) }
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
    let own_rows = [facts.object_type.as_ref().map_or("", |found| &found.id), "alert"]
        .into_iter()
        .filter_map(|name| facts.scope.get(name)?.as_object());
    let mut figures: Vec<Decimal> = own_rows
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
            matches!(&input.origin, Origin::Free { default: Some(default) } if default == value);
        let is_in_row = rows().any(|row| row.values().any(|cell| text_of(cell) == text_of(value)));
        let is_a_gap = number > Decimal::ZERO
            && figures.iter().any(|a| figures.iter().any(|b| a.checked_sub(*b) == Some(number)));
        // An outside agent may be a program that knows more, so it is stopped only far beyond the data.
        let is_plausible = proposal.by == Proposer::Outside
            && (figures.len() == 1
                || figures.iter().any(|figure| figure.abs() >= number / Decimal::TEN));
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
    let approval = why.map(|why| {
        let shown = draft.shown();
        let mut grounds = vec![json!(node), json!(shown.digest), json!(plan.moved)];
        grounds.extend(plan.replaced_files.iter().map(|file| json!(file)));
        let digest = format!("sha256:{}", digest(&grounds.into()));
        Approval { shown: Shown { digest, ..shown }, why }
    });
    Cleared { draft, approval }
}
