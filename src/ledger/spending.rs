//! What is charged to the budgets, and what would pass their limits.

use rust_decimal::Decimal;

use super::{Ledger, Part};

/// A budget that applies to the work in question.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Budget {
    pub id: String,
    /// Before any of the ledger's `charges`. An approved overrun leaves less than nothing.
    pub left: Decimal,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Charge {
    pub run: i64,
    pub part: i64,
    /// None if it cannot be worked out.
    pub amount: Option<Decimal>,
    /// False once it is given back.
    pub stands: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Overrun {
    pub budget: String,
    /// None if the cost cannot be worked out.
    pub by: Option<Decimal>,
    /// What a person must approve: this sum, for this task, past this budget.
    pub waiver: String,
}

impl Ledger {
    /// What is free passes even a budget that is used up.
    pub fn overruns(&self, part: &Part, cost: Option<Decimal>) -> Vec<Overrun> {
        let standing = self.charges.iter().filter(|charge| charge.stands);
        let charged: Decimal = standing.filter_map(|charge| charge.amount).sum();
        let mut overruns = Vec::new();
        for Budget { id, left } in self.budgets.iter().filter(|_| cost != Some(Decimal::ZERO)) {
            let by = cost.map(|cost| charged + cost - left);
            if by.is_none_or(|by| by > Decimal::ZERO) {
                let sum = cost.map(|cost| cost.normalize().to_string()).unwrap_or_default();
                let waiver = format!("budget {id} {} {sum}", part.task);
                overruns.push(Overrun { budget: id.clone(), by, waiver });
            }
        }
        overruns
    }
}

/// The sum that a waiver is for, if it is one for this budget and the sum is known.
pub fn waived_sum(waiver: &str, budget: &str) -> Option<Decimal> {
    waiver.strip_prefix(&format!("budget {budget} "))?.rsplit(' ').next()?.parse().ok()
}
