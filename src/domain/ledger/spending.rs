//! What is charged to the budgets, and what would pass their limits.

use std::collections::{BTreeMap, BTreeSet};

use rust_decimal::Decimal;

use super::{Ledger, Part};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Budget {
    pub id: String,
    /// Before any of the ledger's `charges`. An approved overrun leaves less than nothing.
    pub left: Decimal,
    /// It is for this skill or plan alone.
    pub skill: Option<String>,
    /// It is for these backends alone.
    pub backends: Option<Backends>,
    /// An expression. Each of its values has the whole limit, which is then `left`.
    pub each: Option<String>,
    /// By those values, before any of the ledger's `charges`.
    pub spent_by: BTreeMap<String, Decimal>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Backends {
    Named(String),
    /// The default backend takes the calls of every name that the config does not list.
    AllBut(BTreeSet<String>),
}

/// What decides which budgets a charge counts against.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Account {
    pub backend: String,
    /// Those that its later steps call.
    pub further_backends: BTreeSet<String>,
    pub skill: String,
    /// The plan that the skill is a node of, or else the skill itself.
    pub route: String,
    /// The value of each budget's `each`, by its expression.
    pub values: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Charge {
    pub run: i64,
    pub part: i64,
    pub account: Account,
    /// None if it cannot be worked out.
    pub amount: Option<Decimal>,
    /// False once it is given back.
    pub stands: bool,
}

/// A cost that would pass a budget.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Overrun {
    pub budget: String,
    pub task: String,
    /// These two are None if the cost cannot be worked out.
    pub cost: Option<Decimal>,
    pub by: Option<Decimal>,
}

impl Budget {
    /// None for a budget that is not split. Blanks share one limit.
    pub fn value_of<'a>(&self, account: &'a Account) -> Option<&'a str> {
        Some(account.values.get(self.each.as_ref()?).map_or("", String::as_str))
    }

    /// What people call the share for one value.
    pub fn label(&self, value: Option<&str>) -> String {
        match value.filter(|value| !value.is_empty()) {
            Some(value) => format!("{}/{value}", self.id),
            None => self.id.clone(),
        }
    }

    pub fn take(&mut self, account: &Account, amount: Decimal) {
        match self.value_of(account) {
            _ if !self.counts(account) => {}
            Some(value) => *self.spent_by.entry(value.to_owned()).or_default() += amount,
            None => self.left -= amount,
        }
    }

    pub fn counts(&self, account: &Account) -> bool {
        let mut called = account.further_backends.iter().chain([&account.backend]);
        let is_called = match &self.backends {
            None => true,
            Some(Backends::Named(name)) => called.any(|called| called == name),
            Some(Backends::AllBut(listed)) => called.any(|called| !listed.contains(called)),
        };
        let is_meant = |skill: &String| *skill == account.skill || *skill == account.route;
        is_called && self.skill.as_ref().is_none_or(is_meant)
    }
}

impl Overrun {
    /// A yes holds while it costs no more, and no more of its own cost lies past the limit.
    pub(super) fn covers(&self, now: &Self) -> bool {
        let share = |overrun: &Self| overrun.by.or(overrun.cost).min(overrun.cost);
        (&self.budget, &self.task) == (&now.budget, &now.task)
            && self.cost.is_some() == now.cost.is_some()
            && now.cost <= self.cost
            && share(now) <= share(self)
    }
}

impl Ledger {
    /// What is left of a budget for an account, after the `charges` that stand.
    fn left_of(&self, budget: &Budget, account: &Account) -> Decimal {
        let value = budget.value_of(account);
        let counts = |charge: &&Charge| {
            charge.stands
                && budget.counts(&charge.account)
                && budget.value_of(&charge.account) == value
        };
        let charged: Decimal = self.charges.iter().filter(counts).flat_map(|one| one.amount).sum();
        let spent = value.and_then(|value| budget.spent_by.get(value).copied());
        budget.left - spent.unwrap_or_default() - charged
    }

    /// What is free passes even a budget that is used up.
    pub fn overruns(&self, part: &Part, account: &Account, cost: Option<Decimal>) -> Vec<Overrun> {
        let applies = |budget: &&Budget| cost != Some(Decimal::ZERO) && budget.counts(account);
        let overrun = |budget: &Budget| Overrun {
            budget: budget.label(budget.value_of(account)),
            task: part.task.clone(),
            cost,
            by: cost.map(|cost| cost - self.left_of(budget, account)),
        };
        let all = self.budgets.iter().filter(applies).map(overrun);
        all.filter(|overrun| overrun.by.is_none_or(|by| by > Decimal::ZERO)).collect()
    }
}
