//! What a worked-out action is in a buyer's terms, and which others it could share a call with.

use rust_decimal::Decimal;
use serde_json::{Value, json};

use super::Worksheet;
use crate::domain::expr::{Expr, Overlay, json_number};
use crate::domain::protocol::{Amount, Fields, Quote, text_of};
use crate::support::words::{Text, text};

/// Costs are stored as whole millionths, which these two keep exact and in range.
pub const DECIMALS: u32 = 6;
pub const LARGEST: i64 = 1_000_000_000_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Group {
    /// Equal for runs that may share a call.
    pub key: String,
    /// The values that they agree on.
    pub label: String,
    pub max: usize,
}

impl Worksheet {
    pub fn quote(&self, key: &str) -> Quote {
        let contract = self.skill.loaded.skill.contract.as_ref();
        let summary = match contract.and_then(|contract| contract.says.as_ref()) {
            Some(says) => says.fill(&self.scope),
            None => Quote::plain_summary(&self.skill.entry.id, key, &self.inputs),
        };
        let lead_time = contract.and_then(|contract| contract.lead_time.as_ref());
        Quote {
            summary: Some(summary),
            cost: self.cost().ok().map(Amount),
            lead_time: lead_time.and_then(|days| self.amount(days).ok()).map(Amount),
        }
    }

    /// The error says why it is not known.
    pub fn cost(&self) -> Result<Decimal, Text> {
        if let Some(cost) = self.cost_of_nodes {
            return Ok(cost);
        }
        let cost = self.skill.contract()?.cost.as_ref();
        self.amount(cost.ok_or(text!("its contract has no `cost`"))?)
    }

    fn amount(&self, expression: &Expr) -> Result<Decimal, Text> {
        let amount = expression.number(&self.scope)?.round_dp(DECIMALS).normalize();
        if amount < Decimal::ZERO || amount > LARGEST.into() {
            return Err(text!("{amount} is out of range", amount));
        }
        Ok(amount)
    }

    /// Why an order with this first line and this total needs approval, and its supplier's minimum.
    pub fn rules_for_its_order(&self, total: Decimal) -> Option<(Text, Option<Decimal>)> {
        let group = self.skill.contract().ok()?.group.as_ref()?;
        let mut names = Fields::new();
        if !self.scope.contains_key("total") {
            names.insert("total".to_owned(), json_number(total.normalize()).into());
        }
        let scope = Overlay { above: &names, below: &self.scope };
        let why = Text::join(" ", group.approval.iter().filter_map(|rule| rule.asks(&scope)));
        Some((why, group.minimum.as_ref().and_then(|least| least.number(&self.scope).ok())))
    }

    /// None if its skill has no `group`. Blanks do not agree on anything.
    pub fn group(&self) -> Result<Option<Group>, Text> {
        let contract = self.skill.contract()?;
        let Some(group) = &contract.group else { return Ok(None) };
        let value = |by: &Expr| {
            let value = by.value(&self.scope).ok().filter(|value| !text_of(value).is_empty());
            value.ok_or_else(|| {
                text!(
                    "Cannot work out {name}: {why}.",
                    name = "group",
                    why = by.why_no_value(&self.scope)
                )
            })
        };
        let values: Vec<Value> = group.by.iter().map(value).collect::<Result<_, _>>()?;
        let is_in_path = |name| contract.steps().iter().any(|step| step.path.reads_input(name));
        let in_path = self.inputs.iter().filter(|(name, _)| is_in_path(name));
        let in_path: Vec<&Value> = in_path.map(|(_, value)| value).collect();
        Ok(Some(Group {
            key: json!([self.skill.entry.digest, values, in_path]).to_string(),
            label: values.iter().map(text_of).collect::<Vec<_>>().join(" "),
            max: group.max,
        }))
    }
}

pub fn under_minimum(total: Decimal, minimum: Decimal, currency: &str) -> Option<Text> {
    (total < minimum).then(|| {
        let [total, by, minimum] =
            [total, minimum - total, minimum].map(|sum| Amount(sum).money(currency));
        text!(
            "Its order comes to {total}, which is {by} under the minimum of {minimum}.",
            total,
            by,
            minimum
        )
    })
}
