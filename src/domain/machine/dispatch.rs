//! When work is taken up with nobody asking, and how much of it at once.

use std::time::Duration;

use crate::domain::protocol::{Outcome, Reason};

const SHORTEST_LOOKUP_WAIT: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_hours(24);

#[derive(Clone, Copy)]
pub struct Patience {
    pub cooldown: Duration,
    /// After so many refusals of the same request, each wait is twice the one before.
    pub failures: u32,
}

/// The latest run of a case.
#[derive(Clone)]
pub struct LastRun {
    pub outcome: Outcome,
    pub reason: Option<Reason>,
    /// Since it ended.
    pub waited: Duration,
    pub was_by_model: bool,
    /// A run now would read just what it did.
    pub is_unchanged: bool,
    /// How many of its case's runs, up to this one, have read that.
    pub alike: u32,
    /// The backend refused its call for what it held.
    pub was_refused: bool,
    /// It called a backend that keeps failing.
    pub called_failing: bool,
}

/// What a run would choose now.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    None,
    Open,
    /// It calls a backend that keeps failing, or its row is gone.
    Failing,
}

/// Without a person, nothing is tried again until there is some reason to expect another outcome.
pub fn is_due(route: Route, last: Option<&LastRun>, patience: Patience) -> bool {
    let Some(last) = last.filter(|_| route != Route::Failing) else {
        return route != Route::Failing;
    };
    let has_cooled = last.waited >= patience.cooldown;
    match (last.outcome, last.reason.as_ref().map(Reason::bare)) {
        // The source may come back, or change back, with no new snapshot.
        (Outcome::Blocked, Some(Reason::SourceChanged { .. } | Reason::RecheckFailed { .. })) => {
            route == Route::Open && (!last.is_unchanged || has_cooled)
        }
        (Outcome::Blocked, Some(reason)) if reason.is_declined() => false,
        // A model whose call was refused is not asked again at once.
        (Outcome::Blocked, _) => {
            route == Route::Open && !last.is_unchanged && (has_cooled || !last.was_by_model)
        }
        (Outcome::Failed, Some(Reason::Interrupted | Reason::OverBudget { .. })) => true,
        // A request that keeps being refused is tried ever less often.
        (Outcome::Failed, _) if last.was_refused && last.is_unchanged => {
            let doublings = last.alike.saturating_add(1).saturating_sub(patience.failures);
            let wait = patience.cooldown.saturating_mul(2_u32.saturating_pow(doublings));
            has_cooled && last.waited >= wait.min(LONGEST_WAIT)
        }
        (Outcome::Failed, _) => has_cooled,
        (Outcome::Unknown | Outcome::Partial, _) => has_cooled && !last.called_failing,
        // Its alert is open again. The ledger keeps count of the repeats.
        (Outcome::Verified | Outcome::Unverified, _) => true,
        // A person said no, or the run is somebody else's business.
        _ => false,
    }
}

/// Its order was under the supplier's minimum, so it goes along with any line that is due.
pub fn waits_for_lines(route: Route, last: Option<&LastRun>) -> bool {
    let reason = last.and_then(|last| last.reason.as_ref()).map(Reason::bare);
    route == Route::Open && matches!(reason, Some(Reason::UnderMinimum { .. }))
}

/// A lookup costs nothing, so it need not wait out the cooldown. It is made ever less often: `in_doubt`
/// is how long after the call the run last ended.
pub fn lookup_wait(in_doubt: Duration, patience: Patience) -> Duration {
    (in_doubt / 2).max(SHORTEST_LOOKUP_WAIT).min(patience.cooldown)
}

/// What is left of a budget goes to the most pressing, and not to the quickest.
pub fn calls_at_once(jobs: usize, has_budgets: bool) -> usize {
    if has_budgets { 1 } else { jobs.max(1) }
}
