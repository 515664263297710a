//! What the two people do. Each works through a worker of their own, and tells the truth.

use super::setup::{MOST_ORDERED, MOST_UNAPPROVED, OldFault, Setup, Shape};
use super::world::World;
use crate::ledger::{self, Asker, Command, Event, Remaining, Wish};
use crate::protocol::Outcome;

pub const PEOPLE: [&str; 2] = ["first", "second"];

/// Who did what to a run, noted apart from the ledger.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Form {
    /// The quantity that a person set, and who did.
    pub qty: Option<i64>,
    pub set_by: Option<usize>,
    pub approved_by: Option<usize>,
    /// The quantity that the gate let through.
    pub admitted: Option<i64>,
}

impl Form {
    fn typed(person: usize, qty: Option<i64>) -> Self {
        Self { qty, set_by: qty.map(|_| person), ..Self::default() }
    }

    pub fn allows(&self, qty: i64) -> bool {
        let is_approved = self.approved_by.is_some() && self.approved_by != self.set_by;
        (1..=MOST_ORDERED).contains(&qty) && (qty <= MOST_UNAPPROVED || is_approved)
    }
}

fn asker(person: usize) -> Asker {
    Asker::Person(PEOPLE[person].to_owned())
}

impl World {
    pub fn form(&self, run: i64) -> Form {
        self.forms.get(&run).copied().unwrap_or_default()
    }

    pub fn ask(&mut self, person: usize, case: i64, qty: Option<i64>) -> bool {
        let wish = Wish { alerted: true, sets_inputs: qty.is_some(), ..Wish::default() };
        self.claim(self.worker(person), case, asker(person), wish, Form::typed(person, qty))
    }

    pub fn retry(&mut self, setup: &Setup, person: usize, run: i64, qty: Option<i64>) -> bool {
        let worker = self.worker(person);
        let earlier = &self.ledger.runs[&run];
        let is_begun_plan = setup.shape == Shape::Plan && self.form(run).admitted.is_some();
        if earlier.outcome == Outcome::Failed && !is_begun_plan {
            let old = self.form(run);
            let kept = Form { qty: old.qty, set_by: old.set_by, ..Form::default() };
            let form = if qty.is_some() { Form::typed(person, qty) } else { kept };
            let wish = Wish {
                alerted: true,
                again: true,
                after: Some(run),
                sets_inputs: form.qty.is_some(),
                dry_run: false,
            };
            return self.claim(worker, earlier.case.unwrap(), asker(person), wish, form);
        }
        // A call that may have landed goes out again exactly as it was.
        if qty.is_some() && self.ledger.action_of(earlier).may_have_effect() {
            return false;
        }
        let sets_inputs = qty.is_some();
        let resume =
            Command::Resume { run, worker: worker.clone(), asker: asker(person), sets_inputs };
        if self.commit(resume).is_err() {
            return false;
        }
        if qty.is_some() && qty != self.form(run).qty {
            self.forms.insert(run, Form::typed(person, qty));
        }
        self.start(worker, run, true);
        true
    }

    pub fn approve(&mut self, setup: &Setup, person: usize, run: i64) -> bool {
        let worker = self.worker(person);
        let approve =
            Command::Approve { run, worker: worker.clone(), actor: PEOPLE[person].into() };
        let decided = if setup.fault == Some(OldFault::AuthorApproves) {
            let mut forgetful = self.ledger.clone();
            forgetful.runs.get_mut(&run).unwrap().authors.clear();
            forgetful.runs.get_mut(&run).unwrap().actor.clear();
            ledger::decide(&forgetful, approve, self.now)
        } else {
            ledger::decide(&self.ledger, approve, self.now)
        };
        let Ok(events) = decided else { return false };
        self.apply(events);
        self.forms.entry(run).or_default().approved_by = Some(person);
        self.start(worker, run, false);
        true
    }

    pub fn reject(&mut self, run: i64) -> bool {
        self.commit(Command::Reject { run, actor: String::new(), note: String::new() }).is_ok()
    }

    pub fn cancel(&mut self, run: i64) -> bool {
        self.commit(Command::Cancel { run, actor: String::new() }).is_ok()
    }

    /// They look for the run's last call in the backend. One that is still on its way is not there.
    pub fn settle(&mut self, setup: &Setup, run: i64) -> bool {
        let record = &self.ledger.runs[&run];
        let last = self.ledger.action_of(record).steps.iter().rfind(|step| step.may_have_effect());
        let Some(last) = last.filter(|_| record.outcome == Outcome::Unknown) else { return false };
        let landed = self.backend.holds((record.action, last.number));
        let has_more = (setup.shape == Shape::Plan && last.task == "0")
            || (setup.shape == Shape::Steps && last.number == 1);
        let settle = Command::Settle {
            run,
            actor: String::new(),
            note: String::new(),
            landed,
            part: None,
            remaining: if has_more { Remaining::Work } else { Remaining::Nothing },
        };
        let Ok(mut events) = ledger::decide(&self.ledger, settle, self.now) else { return false };
        for event in &mut events {
            if let Event::Ended { outcome: outcome @ Outcome::Partial, .. } = event
                && setup.fault == Some(OldFault::SettlingForgetsAccepted)
            {
                *outcome = Outcome::Failed;
            }
        }
        self.apply(events);
        true
    }
}
