//! What becomes of an action that took effect: awaited, then seen, and perhaps wanted again.

use std::time::Duration;

use super::{Asker, Event, Ledger, Run};
use crate::domain::protocol::{Outcome, Reason, Stage, Time};

const DAY: Duration = Duration::from_hours(24);

/// `again` counts only where its arithmetic has the action: in the data, or among the awaited orders.
pub fn observe(run: &Run, is_shown: bool, again: bool, is_counted: bool) -> Vec<Event> {
    let mut events = Vec::new();
    let is_counted = is_counted && run.order.is_some();
    if !run.outcome.is_done() || !(run.is_seen || is_shown || is_counted) {
        return events;
    }
    if is_shown && !run.is_seen {
        events.extend(seen(run.id));
    }
    if again != run.is_wanted_again {
        events.push(Event::WantedAgain { run: run.id, again });
    }
    events
}

pub(super) fn seen(run: i64) -> [Event; 2] {
    [Event::Seen { run }, Event::Released { run, part: None }]
}

impl Ledger {
    /// The newest action that is complete. It speaks for the earlier ones.
    pub fn last_done(&self, case: Option<i64>) -> Option<&Run> {
        let counts = |run: &&Run| run.outcome.is_done() && !run.is_errand() && !run.is_cancelled();
        self.runs_of(case).find(counts)
    }

    pub fn is_reopened(&self, case: Option<i64>) -> bool {
        self.last_done(case).is_some_and(|run| run.is_wanted_again)
    }

    /// Until when automatic dispatch has used up its repeats. A contract's `again` may be wrong.
    pub fn repeats_until(&self, case: Option<i64>, now: Time) -> Option<Time> {
        let Some(last_allowed) = self.max_repeats.checked_sub(1) else {
            return self.is_reopened(case).then_some(Time(i64::MAX));
        };
        let counts = |run: &&Run| {
            let came_to_nothing =
                matches!(run.outcome, Outcome::Failed | Outcome::Blocked | Outcome::Rejected);
            run.is_repeat
                && run.actor == Asker::Automatic.name()
                && !came_to_nothing
                && run.started_at.age(now) < DAY
        };
        self.runs_of(case).filter(counts).nth(last_allowed).map(|run| run.started_at.after(DAY))
    }

    /// As far as its runs tell. Whether it has a candidate just now is for the gate to say.
    pub fn stage(&self, case: i64) -> Stage {
        if self.runs_of(Some(case)).any(|run| run.outcome == Outcome::Running) {
            return Stage::Running;
        }
        let Some(run) = self.obstacle(Some(case)) else {
            return match self.runs_of(Some(case)).next() {
                Some(run) if run.outcome == Outcome::Failed => Stage::Failed,
                Some(run) if run.reason.as_ref().is_some_and(would_recur) => Stage::Blocked,
                _ => Stage::ToAct,
            };
        };
        match run.outcome {
            Outcome::Unknown => Stage::Unknown,
            Outcome::Partial => Stage::Partial,
            Outcome::NeedsApproval => Stage::NeedsApproval,
            Outcome::NeedsInput => Stage::NeedsInput,
            _ if run.is_seen => Stage::Covered,
            _ => Stage::Awaited,
        }
    }
}

/// It blocks a skill that is a candidate, so a look at the candidates would not show it.
fn would_recur(reason: &Reason) -> bool {
    use Reason::*;
    matches!(
        reason.bare(),
        SourceChanged { .. }
            | RecheckFailed { .. }
            | CannotRun { .. }
            | BadInput { .. }
            | BadCall { .. }
            | PrepareFailed { .. }
            | PlanCannotStart { .. }
            | PlanStopped { .. }
            | NoNodeApplies
            | UnderMinimum { .. }
            | ModelRefused { .. }
            | ModelDidNothing
    )
}
