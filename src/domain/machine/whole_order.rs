//! The rules for an order as a whole: approval by its total, and a supplier's minimum.

use rust_decimal::Decimal;

use super::{Book, Task};
use crate::domain::gate::{Approval, Cleared, Proposer, under_minimum};
use crate::support::words::Text;

impl Task {
    /// Has its lines wait where their order may not go as it is. An approved line has had its yes.
    pub(super) fn judge_as_a_whole(&mut self, book: &Book) {
        let going = self.applications.iter().filter_map(|application| {
            let cleared = application.verdict.as_ref().ok()?;
            let is_approved = application.choice.proposal.by == Proposer::Approver;
            (cleared.approval.is_none() || is_approved).then_some(&cleared.draft.sheet)
        });
        let sheets = Vec::from_iter(going);
        let Some(first) = sheets.first().filter(|_| self.role.node.is_none()) else { return };
        let total: Decimal = sheets.iter().filter_map(|sheet| sheet.cost().ok()).sum();
        let Some((why, minimum)) = first.rules_for_its_order(total) else { return };
        let under_minimum = minimum.and_then(|minimum| self.shortfall(book, minimum));

        for application in &mut self.applications {
            let Ok(Cleared { draft, approval: approval @ None }) = &mut application.verdict else {
                continue;
            };
            // With nobody looking, it waits for further lines. A person may have it sent as it is.
            let is_asked = !application.is_unattended;
            let why =
                why.clone().and(under_minimum.clone().filter(|_| is_asked).unwrap_or_default());
            *approval = (!why.is_empty()).then(|| Approval { shown: draft.shown(), why });
        }
        self.under_minimum = under_minimum;
    }

    /// Only the lines that would get past their claims and the budgets count, so it is tried out.
    fn shortfall(&self, book: &Book, minimum: Decimal) -> Option<Text> {
        let mut trial = Some(self).filter(|_| minimum > Decimal::ZERO)?.clone();
        trial.let_all_in(&mut book.scratch()).ok()?;
        let costs = trial.lines.iter().map(|line| line.sheet.cost().ok());
        // A line with no price may be worth any sum.
        let total: Decimal = costs.sum::<Option<_>>().filter(|_| !trial.lines.is_empty())?;
        under_minimum(total, minimum, &book.currency)
    }
}
