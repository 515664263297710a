//! The ledger's state, what follows from it, and how events change it.

use std::collections::{BTreeMap, BTreeSet};

use rust_decimal::Decimal;

use super::{Action, Backend, Budget, Change, Charge, Consent, Event, Order, Refusal, Step};
use crate::domain::protocol::{AlertState, Outcome, Reason, Time};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Ledger {
    pub cases: BTreeMap<i64, Case>,
    /// Every run of those cases.
    pub runs: BTreeMap<i64, Run>,
    /// Each case with each of its runs. [`Self::add_run`] keeps it.
    pub runs_by_case: BTreeSet<(i64, i64)>,
    /// One that has sent nothing is left out.
    pub actions: BTreeMap<i64, Action>,
    /// Those that stand, whichever case they are for.
    pub reservations: Vec<Held>,
    pub budgets: Vec<Budget>,
    /// Those that `budgets` do not count yet.
    pub charges: Vec<Charge>,
    pub backends: BTreeMap<String, Backend>,
    /// Why nothing may be sent just now with no person looking.
    pub hold: Option<Reason>,
    /// How many more runs automatic dispatch may take up just now.
    pub dispatch_room: i64,
    /// How often in a day it may take up an alert that is open again.
    pub max_repeats: usize,
    /// Whoever shaped a call may approve it.
    pub self_approval: bool,
}

/// One spell of trouble for one instance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Case {
    /// One of its alerts is unresolved.
    pub is_alerting: bool,
    /// Its rules cannot judge its row, so nobody knows whether it is short.
    pub is_unjudged: bool,
    /// A new alert on its instance would still join it.
    pub is_current: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Run {
    pub id: i64,
    pub case: Option<i64>,
    /// Random, so that no other workspace and no restored backup makes the same keys.
    pub nonce: String,
    pub action: i64,
    /// How many runs its action serves.
    pub lines: usize,
    pub outcome: Outcome,
    pub reason: Option<Reason>,
    /// Who started it.
    pub actor: String,
    /// Those who set one of its inputs.
    pub authors: Vec<String>,
    pub awaiting: Vec<Consent>,
    pub approved: Vec<Consent>,
    /// It stopped only for want of an answer or a process, so it may go on with nobody asking.
    pub goes_on: bool,
    pub started_at: Time,
    /// It was started for an alert that was open again.
    pub is_repeat: bool,
    /// The data has shown its action. That is for good.
    pub is_seen: bool,
    /// Its contract's `again` holds, or its shortage has ended.
    pub is_wanted_again: bool,
    /// A person asked for it though an earlier action stood.
    pub is_extra: bool,
    pub order: Option<Order>,
    pub change: Option<Change>,

    // These are about the latest time that it was taken in hand.
    pub worker: String,
    pub is_automatic: bool,
    pub has_passed: bool,
    pub cancelled_by: Option<String>,
}

/// A promise of some of an instance, such as the surplus of a substitute.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reservation {
    pub object_type: String,
    pub key: String,
    pub amount: Decimal,
    /// Of all reservations together.
    pub limit: Decimal,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Held {
    pub run: i64,
    pub part: i64,
    pub reservation: Reservation,
}

impl Run {
    /// It waits for a person, and has sent nothing.
    pub fn is_unsent(&self) -> bool {
        matches!(self.outcome, Outcome::NeedsApproval | Outcome::NeedsInput)
    }

    /// Its action is neither complete nor known to have had no effect.
    pub fn is_unsettled(&self) -> bool {
        matches!(self.outcome, Outcome::Running | Outcome::Unknown | Outcome::Partial)
    }

    pub fn has_consent(&self, wanted: &Consent) -> bool {
        self.approved.iter().any(|given| given.covers(wanted))
    }

    pub fn require(&self, wanted: &'static [Outcome]) -> Result<(), Refusal> {
        if wanted.contains(&self.outcome) {
            return Ok(());
        }
        Err(Refusal::WrongOutcome { run: self.id, outcome: self.outcome, wanted })
    }
}

impl Ledger {
    pub fn run(&self, run: i64) -> Result<&Run, Refusal> {
        self.runs.get(&run).ok_or(Refusal::NoSuchRun { run })
    }

    pub fn held(&self, run: i64, worker: &str) -> Result<&Run, Refusal> {
        let is_held = |run: &&Run| run.outcome == Outcome::Running && run.worker == worker;
        self.runs.get(&run).filter(is_held).ok_or(Refusal::NotInHand)
    }

    pub fn action_of(&self, run: &Run) -> &Action {
        static NOTHING_SENT: Action = Action { steps: Vec::new() };
        self.actions.get(&run.action).unwrap_or(&NOTHING_SENT)
    }

    /// The runs that its action serves, as far as they are loaded. It comes first itself.
    pub fn lines_of<'l>(&'l self, run: &'l Run) -> Vec<&'l Run> {
        if run.lines == 1 {
            return vec![run];
        }
        let others =
            self.runs.values().filter(|other| other.action == run.action && other.id != run.id);
        [run].into_iter().chain(others).collect()
    }

    /// The lines that are taken in hand with `run`. A call goes out again with all of its lines.
    pub fn lines_to_resume<'l>(&'l self, run: &'l Run) -> Vec<&'l Run> {
        let is_in_doubt = self.action_of(run).is_in_doubt();
        let mut lines = self.lines_of(run);
        lines.retain(|line| line.id == run.id || is_in_doubt || line.is_unsettled());
        lines
    }

    pub fn case_of(&self, run: &Run) -> Option<&Case> {
        self.cases.get(&run.case?)
    }

    /// Newest first.
    pub fn runs_of(&self, case: Option<i64>) -> impl Iterator<Item = &Run> {
        let of_case = |case| self.runs_by_case.range((case, i64::MIN)..=(case, i64::MAX)).rev();
        case.into_iter().flat_map(of_case).filter_map(|(_, run)| self.runs.get(run))
    }

    pub fn add_run(&mut self, run: Run) {
        self.runs_by_case.extend(run.case.map(|case| (case, run.id)));
        self.runs.insert(run.id, run);
    }

    /// The run that a new one would have to get past.
    pub fn obstacle(&self, case: Option<i64>) -> Option<&Run> {
        let find = |wanted: fn(&Run) -> bool| self.runs_of(case).find(|run| wanted(run));
        find(Run::is_unsettled)
            .or(find(Run::is_unsent))
            .or(self.last_done(case).filter(|run| !run.is_wanted_again))
    }

    pub fn alert_state(&self, case: i64) -> AlertState {
        if self.runs_of(Some(case)).any(|run| run.outcome == Outcome::Running) {
            return AlertState::Running;
        }
        match self.obstacle(Some(case)) {
            Some(run) if run.outcome.is_done() => AlertState::Handled,
            Some(_) => AlertState::Waiting,
            None => AlertState::Open,
        }
    }

    pub fn apply(&mut self, event: Event) {
        match event {
            Event::Opened(run) => {
                self.dispatch_room -= i64::from(run.is_automatic);
                self.add_run(*run);
            }
            Event::Taken { run, worker, is_automatic } => {
                self.dispatch_room -= i64::from(is_automatic);
                self.change_run(run, |run| {
                    run.outcome = Outcome::Running;
                    run.worker = worker;
                    run.is_automatic = is_automatic;
                    run.has_passed = false;
                    run.cancelled_by = None;
                    run.awaiting.clear();
                });
            }
            Event::Authored { run, by } => self.change_run(run, |run| run.authors.push(by)),
            Event::Approved { run, consents } => {
                self.change_run(run, |run| run.approved.extend(consents));
            }
            Event::CancelAsked { run, by } => {
                self.change_run(run, |run| run.cancelled_by = Some(by));
            }
            Event::Passed { run } => self.change_run(run, |run| run.has_passed = true),
            Event::Reserved(held) => self.reservations.push(held),
            Event::Released { run, part } => self
                .reservations
                .retain(|held| held.run != run || part.is_some_and(|part| part != held.part)),
            Event::Charged(charge) => {
                self.charges.retain(|old| (old.run, old.part) != (charge.run, charge.part));
                self.charges.push(charge);
            }
            Event::Rebooked { run, part, stands } => {
                let is_meant = |charge: &&mut Charge| {
                    charge.run == run && part.is_none_or(|part| part == charge.part)
                };
                self.charges.iter_mut().filter(is_meant).for_each(|charge| charge.stands = stands);
            }
            Event::Joined { runs } => {
                for run in &runs {
                    self.change_run(*run, |run| (run.action, run.lines) = (runs[0], runs.len()));
                }
            }
            Event::StepAdded { action, step } => {
                let steps = &mut self.actions.entry(action).or_default().steps;
                steps.insert(steps.partition_point(|other| other.number < step.number), step);
            }
            Event::Attempted { action, step, at } => {
                self.change_step(action, step, |step| {
                    step.attempts.push(Vec::new());
                    step.last_sent = at;
                });
            }
            Event::Learnt { action, step, attempt, evidence } => {
                self.change_step(action, step, |step| step.attempts[attempt].push(evidence));
            }
            Event::Seen { run } => self.change_run(run, |run| {
                run.is_seen = true;
                run.order.iter_mut().for_each(Order::mark_seen);
            }),
            Event::Ordered { run, order } => self.change_run(run, |run| run.order = Some(*order)),
            Event::Rushes { run, change } => self.change_run(run, |run| run.change = Some(change)),
            Event::Repriced { run, cost } => {
                let charges = self.charges.iter_mut().filter(|old| (old.run, old.part) == (run, 0));
                charges.for_each(|charge| charge.amount = Some(cost));
            }
            Event::WantedAgain { run, again } => {
                self.change_run(run, |run| run.is_wanted_again = again);
            }
            Event::Ended { run, outcome, reason, awaiting, goes_on } => {
                self.change_run(run, |run| {
                    run.outcome = outcome;
                    run.reason = Some(reason);
                    run.awaiting = awaiting;
                    run.goes_on = goes_on;
                });
            }
        }
    }

    fn change_run(&mut self, run: i64, change: impl FnOnce(&mut Run)) {
        self.runs.get_mut(&run).map(change);
    }

    fn change_step(&mut self, action: i64, number: i64, change: impl FnOnce(&mut Step)) {
        let mut steps =
            self.actions.get_mut(&action).into_iter().flat_map(|action| &mut action.steps);
        steps.find(|step| step.number == number).map(change);
    }
}
