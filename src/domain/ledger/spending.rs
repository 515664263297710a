//! What is charged to the budgets, and what would pass their limits.

use std::collections::BTreeSet;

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
    /// What is left of a budget after the `charges` that stand.
    pub fn left_of(&self, budget: &Budget) -> Decimal {
        let counts = |charge: &&Charge| charge.stands && budget.counts(&charge.account);
        let charges = self.charges.iter().filter(counts);
        budget.left - charges.filter_map(|charge| charge.amount).sum::<Decimal>()
    }

    /// What is free passes even a budget that is used up.
    pub fn overruns(&self, part: &Part, account: &Account, cost: Option<Decimal>) -> Vec<Overrun> {
        let applies = |budget: &&Budget| cost != Some(Decimal::ZERO) && budget.counts(account);
        let overrun = |budget: &Budget| Overrun {
            budget: budget.id.clone(),
            task: part.task.clone(),
            cost,
            by: cost.map(|cost| cost - self.left_of(budget)),
        };
        let all = self.budgets.iter().filter(applies).map(overrun);
        all.filter(|overrun| overrun.by.is_none_or(|by| by > Decimal::ZERO)).collect()
    }
}
