//! The ledger's refusals as errors, in words for whoever asked.

use std::fmt;

use crate::domain::ledger::Refusal;
use crate::support::words::{ToText, tr};

#[derive(Debug)]
pub struct Refused(pub Refusal);

impl std::error::Error for Refused {}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&match &self.0 {
            Refusal::NoSuchRun { run } => tr!("there is no run {run}; `runs` lists them", run),
            Refusal::HeldBack => tr!("the run was held back"),
            Refusal::NotInHand => tr!("another process has ended this run"),
            Refusal::WrongOutcome { run: id, outcome, wanted } => {
                let wanted =
                    wanted.iter().map(|outcome| outcome.as_str()).collect::<Vec<_>>().join(", ");
                tr!(
                    "run {id} is {outcome}; this is only for a run that is {wanted}",
                    id,
                    outcome,
                    wanted
                )
            }
            Refusal::OwnRun { run: id } => {
                tr!("you started run {id}, so someone else must approve it", id)
            }
            Refusal::OwnInput { run: id } => {
                tr!("you set an input of run {id}, so someone else must approve it", id)
            }
            Refusal::AlertOver { run: id } => {
                tr!("the alert of run {id} is over; to act now, start a new run", id)
            }
            Refusal::Superseded { run: id, by: run } => {
                tr!(
                    "run {run} has taken the place of run {id}; retry that, or start a new one",
                    run,
                    id
                )
            }
            Refusal::CannotResend { run: id, why } => tr!(
                "run {id} cannot be sent again: {why} Find out what happened, then settle it as \
                 done or not done.",
                id,
                why = why.to_text()
            ),
            Refusal::TooLateToCancel { run: id } => {
                tr!("run {id} has ended or passed the gate, so it cannot be cancelled", id)
            }
            Refusal::NoOrder { run } => tr!("run {run} placed no order; `orders` lists them", run),
            Refusal::OrderOver { run, status } => {
                let status = crate::support::words::name_of(status);
                tr!("the order of run {run} is {status} already", run, status)
            }
            Refusal::NotApproved | Refusal::OverBudget(_) => tr!("the call has not been approved"),
            Refusal::Stopped(reason) => reason.to_text().to_string(),
        })
    }
}
