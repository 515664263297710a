//! Starts a run. The ledger decides who has an instance in hand, so it is never handled twice.

use super::people::as_typed;
use super::{Book, Entry, Opening};
use crate::domain::ledger::{Asker, Claim, ClaimOptions, Command};
use crate::domain::protocol::{Outcome, TraceEvent};
use crate::support::words::Text;

#[derive(Clone)]
pub struct Claimant {
    pub case: Option<i64>,
    pub opening: Opening,
    pub nonce: String,
    pub asker: Asker,
    pub options: ClaimOptions,
    /// It undoes a person's snooze.
    pub wakes: bool,
    /// The inputs that the asker sets.
    pub set: Vec<(String, String)>,
    /// Those that were taken before it had a run to note them on.
    pub steps: Vec<TraceEvent>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Claimed {
    Granted(i64),
    /// On record, and already over.
    Refused(i64),
    /// Automatic dispatch is held back, or another process got there first. Nothing is on record.
    HeldBack,
}

pub fn claim(book: &mut Book, worker: &str, claimant: Claimant) -> Claimed {
    let Claimant { case, opening, nonce, asker, options, wakes, set, steps } = claimant;
    let Some(&run) = book.free_ids.last() else { return Claimed::HeldBack };
    let waiting = book.ledger.runs_of(case).find(|run| run.outcome == Outcome::NeedsApproval);
    let waiting = waiting.map(|run| run.id);
    let (actor, repeated) =
        (asker.name().to_owned(), options.after.filter(|_| options.sets_inputs));
    let claim = Claim { run, nonce, case, worker: worker.to_owned(), asker, options };
    if book.decide(Command::Claim(claim)).is_err() {
        return Claimed::HeldBack;
    }
    book.free_ids.pop();
    book.entries.push(Entry::Opening { run, opening });
    if let Some(earlier) = repeated {
        book.audit(earlier, &actor, "retry", &as_typed(&set), None);
    }
    if let Some(replaced) = waiting.and_then(|id| book.ledger.run(id).ok())
        && replaced.outcome == Outcome::Rejected
    {
        let reason = replaced.reason.clone().map(|reason| Text::from(reason).to_string());
        book.audit(replaced.id, &actor, "replace", "", reason.as_deref());
    }
    let Ok(opened) = book.ledger.held(run, worker) else { return Claimed::Refused(run) };
    if let Some(case) = opened.case.filter(|_| wakes) {
        book.entries.push(Entry::Woken { case });
    }
    steps.into_iter().for_each(|event| book.trace(run, event));
    Claimed::Granted(run)
}
