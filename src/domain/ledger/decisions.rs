//! What people decide about a run.

use super::work::conclude;
use super::{Asker, Consent, Decided, Event, Ledger, Refusal, Remaining, Run, Shown, claims};
use crate::domain::protocol::Outcome::*;
use crate::domain::protocol::{Decision, Evidence, Reason, Time};

/// What a person found in the backend.
pub struct Word {
    pub actor: String,
    pub note: String,
    pub landed: bool,
    pub part: Option<i64>,
    pub remaining: Remaining,
}

pub fn approve(
    ledger: &Ledger,
    run: &Run,
    worker: String,
    actor: &str,
    restated: Option<Shown>,
) -> Decided {
    run.require(if run.awaiting.is_empty() {
        &[NeedsApproval]
    } else {
        &[NeedsApproval, Partial]
    })?;
    if !ledger.self_approval && run.actor == actor {
        return Err(Refusal::OwnRun { run: run.id });
    }
    if !ledger.self_approval && run.authors.iter().any(|author| author == actor) {
        return Err(Refusal::OwnInput { run: run.id });
    }
    let consents = run.awaiting.iter().cloned().chain(restated.map(Consent::Call)).collect();
    Ok(vec![
        Event::Approved { run: run.id, consents },
        Event::Taken { run: run.id, worker, is_automatic: false },
    ])
}

pub fn reject(ledger: &Ledger, run: &Run, actor: String, note: String) -> Decided {
    run.require(&[NeedsApproval, NeedsInput])?;
    Ok(conclude(ledger, run, Rejected, Reason::Rejected { actor }.and(note)))
}

/// A person's word is no check, so what they find done is `unverified`. It is about the attempts in
/// doubt: one that the backend accepted cannot be settled away. It counts for every line of the call.
pub fn settle(ledger: &Ledger, run: &Run, word: Word) -> Decided {
    let Word { actor, note, landed, part, remaining } = word;
    run.require(if landed { &[Unknown, Partial] } else { &[Unknown] })?;
    let lines = ledger.lines_of(run);
    if let Some(busy) = lines.iter().find(|line| line.outcome == Running) {
        return Err(Refusal::Stopped(Reason::InHand { run: busy.id }));
    }
    let evidence = if landed { Evidence::Landed } else { Evidence::NotLanded };
    let mut events = Vec::new();
    // A script that failed after its one call leaves just that call to be judged.
    let is_late =
        run.reason.as_ref().is_some_and(|reason| matches!(reason, Reason::AcceptedLate { .. }));
    if !landed && !is_late && !ledger.action_of(run).is_in_doubt() {
        events = super::work::doubt(ledger, run, part.unwrap_or(0));
    }
    let doubted = ledger.after(&events);
    for step in &doubted.action_of(run).steps {
        if step.is_in_doubt() && part.is_none_or(|part| part == step.part()) {
            let doubts = step.attempts_ending(&[Evidence::Unknown, Evidence::Unconfirmed]);
            events.extend(doubts.map(|attempt| Event::Learnt {
                action: run.action,
                step: step.number,
                attempt,
                evidence,
            }));
        }
    }
    let settled = ledger.after(&events);
    if let Some(part) = part {
        events.extend(super::work::release(&settled, run, part));
    }
    let believes = match remaining {
        Remaining::Doubt => Unknown,
        Remaining::Nothing if landed => Unverified,
        _ => Failed,
    };
    let reason =
        if landed { Reason::SettledDone { actor } } else { Reason::SettledNotDone { actor } };
    let reason = reason.and(note);
    for line in lines.into_iter().rev().filter(|line| line.is_unsettled()) {
        events.extend(conclude(&settled, line, believes, reason.clone()));
    }
    Ok(events)
}

pub fn cancel(run: &Run, actor: String) -> Decided {
    if run.outcome != Running || run.has_passed {
        return Err(Refusal::TooLateToCancel { run: run.id });
    }
    Ok(vec![Event::CancelAsked { run: run.id, by: actor }])
}

pub fn withdraw(ledger: &Ledger, run: &Run) -> Vec<Event> {
    if run.is_unsent() && ledger.case_of(run).is_some_and(|case| !case.is_alerting) {
        return conclude(ledger, run, Blocked, Reason::Withdrawn);
    }
    Vec::new()
}

/// What a person shaped, or asked for on top of another order, is left for them to decide.
pub fn requeue(ledger: &Ledger, run: &Run) -> Vec<Event> {
    let is_for_budget = |reason: &Reason| matches!(reason.bare(), Reason::OverBudget { .. });
    let is_routine = run.authors.is_empty() && !run.is_extra;
    if run.outcome == NeedsApproval && is_routine && run.reason.as_ref().is_some_and(is_for_budget)
    {
        return conclude(ledger, run, Blocked, Reason::BudgetHasRoom);
    }
    Vec::new()
}

impl Ledger {
    /// Found by trying each, so that no front end offers what would then be refused.
    pub fn allowed(&self, run: &Run, actor: &str, now: Time) -> Vec<Decision> {
        if run.outcome.is_fine() {
            return Vec::new();
        }
        let none = String::new;
        let word = |landed| Word {
            actor: none(),
            note: none(),
            landed,
            part: None,
            remaining: Remaining::Nothing,
        };
        let resumed = claims::resume(self, run, none(), &Asker::Person(none()), false, now);
        // A run that lacks an input is retried as a new one, which takes its place.
        let retry = (Decision::Retry, resumed.is_ok() || run.outcome == NeedsInput);
        let mut tried = vec![
            (Decision::Approve, approve(self, run, none(), actor, None).is_ok()),
            (Decision::SettleDone, settle(self, run, word(true)).is_ok()),
            (Decision::SettleNotDone, settle(self, run, word(false)).is_ok()),
            (Decision::Reject, reject(self, run, none(), none()).is_ok()),
            (Decision::Cancel, cancel(run, none()).is_ok()),
        ];
        // The likeliest comes first, and for a call in doubt that is a look in the backend.
        tried.insert(if run.outcome == Unknown { 3 } else { 1 }, retry);
        tried.into_iter().filter(|(_, works)| *works).map(|(decision, _)| decision).collect()
    }

    pub(super) fn after(&self, events: &[Event]) -> Self {
        let mut next = self.clone();
        for event in events {
            next.apply(event.clone());
        }
        next
    }
}
