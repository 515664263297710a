//! Ends a run, and says why.

use serde_json::Value;

use super::{Book, Entry, RunResult};
use crate::domain::gate::{self, Facts, Proposal};
use crate::domain::ledger::{Command, Consent};
use crate::domain::protocol::{Outcome, Reason, Step, StepStatus};
use crate::support::words::{Text, text};

/// How some work ended, as far as whoever did it can tell.
#[derive(Clone, Debug, PartialEq)]
pub struct Ending {
    pub outcome: Outcome,
    pub reason: Reason,
    pub result: Value,
    /// Set if `result` is on record already, as the reply to this call.
    pub reply_to: Option<i64>,
    /// What an approval would be for.
    pub awaiting: Vec<Consent>,
}

impl Ending {
    pub fn new(outcome: Outcome, reason: Reason) -> Self {
        Self { outcome, reason, result: Value::Null, reply_to: None, awaiting: Vec::new() }
    }

    pub fn and(self, remark: impl Into<Text>) -> Self {
        Self { reason: self.reason.and(remark), ..self }
    }
}

/// When the machine ends a run, and how its explanation begins.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Closing {
    /// A policy has chosen. With `may_select_again`, it gets the run back if that loses a race.
    Chosen {
        reasoning: Text,
        may_select_again: bool,
    },
    Approved {
        actor: String,
        may_try_again: bool,
    },
    TakenUp,
    /// Only once it was admitted. A model that is refused may try something else, and explains later.
    IfAdmitted,
    /// It is a node, and its plan goes on.
    Never,
}

impl Closing {
    /// `outcome` says what was sent, and what came of it.
    pub fn explanation(&self, reason: &Reason, outcome: Text) -> Text {
        match self {
            // The reasoning has listed the exclusions.
            Self::Chosen { reasoning, .. } if matches!(reason, Reason::NoCandidate { .. }) => {
                reasoning.clone()
            }
            Self::Chosen { reasoning, .. } => reasoning.clone().and(outcome),
            Self::Approved { actor, .. } => text!("Approved by {actor}. {outcome}", actor, outcome),
            Self::TakenUp if !reason.is_no_news() => {
                text!("It was taken up again. {reason}", reason)
            }
            Self::TakenUp | Self::IfAdmitted | Self::Never => Text::default(),
        }
    }
}

/// If another process has ended the run, this is only noted in its trace.
pub fn end(book: &mut Book, run: i64, worker: &str, ending: &Ending, explanation: Text) {
    let Ending { outcome, reason, result, reply_to, awaiting } = ending;
    let end = Command::End {
        run,
        worker: worker.to_owned(),
        outcome: *outcome,
        reason: reason.clone(),
        awaiting: awaiting.clone(),
    };
    if book.decide_explaining(end, Some(explanation)).is_err() {
        let news = text!(
            "Its process came back after its lease had lapsed, and reports: {reason}",
            reason
        );
        return book.trace(run, book.step(Step::Explain, StepStatus::Doubtful, news));
    }
    let result = reply_to.map_or_else(|| RunResult::Value(result.clone()), RunResult::ReplyTo);
    book.entries.push(Entry::Result { run, result });
}

/// For a run that came to nothing: what it read, and what another would find.
pub fn note_reads(book: &mut Book, run: i64, facts: &Facts, proposal: &Proposal, ending: &Ending) {
    let Some(case) = book.ledger.run(run).ok().and_then(|run| run.case) else { return };
    if !matches!(ending.outcome, Outcome::Blocked | Outcome::Failed) {
        return;
    }
    if let Some(object_type) = &facts.object_type
        && facts.stamp == book.stamp
        && facts.fits_network
    {
        let prospect = gate::prospect(&facts.skills, &object_type.id, &facts.scope);
        book.entries.push(Entry::Prospect { case, prospect });
    }
    // What a person chose or approved says nothing about a plain run on the same data.
    let was_shaped = !proposal.set.is_empty()
        || proposal.shown.is_some()
        || (!proposal.skill.is_empty() && gate::candidate(facts, &proposal.skill).is_err());
    if !was_shaped && !matches!(ending.reason, Reason::Held { .. }) {
        book.entries.push(Entry::Reads { run, digest: gate::reads(facts) });
    }
}
