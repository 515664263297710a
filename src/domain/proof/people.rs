//! What the two people do. Each works through a worker of their own, and tells the truth.

use super::driver::claimant;
use super::setup::{MOST_ORDERED, MOST_UNAPPROVED, OldFault, Setup, Shape};
use super::world::World;
use crate::domain::ledger::{Asker, ClaimOptions};
use crate::domain::machine::people::{self, Changes, Finding, Retry, Yes};
use crate::domain::protocol::{Outcome, PlanNode};
use crate::support::words::Text;

pub const PEOPLE: [&str; 2] = ["first", "second"];

/// Who did what to a run, noted apart from the ledger.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Form {
    /// The quantity that a person set, by typing it or with a file, and who did.
    pub qty: Option<i64>,
    pub set_by: Option<usize>,
    /// Who approved, and the quantity that they saw.
    pub approved: Option<(usize, i64)>,
}

impl Form {
    fn typed(person: usize, qty: Option<i64>) -> Self {
        Self { qty, set_by: qty.map(|_| person), approved: None }
    }

    pub fn allows(&self, qty: i64) -> bool {
        let is_approved =
            self.approved.is_some_and(|(by, seen)| Some(by) != self.set_by && seen == qty);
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

    pub fn ask(&mut self, setup: &Setup, person: usize, case: i64, form: Option<i64>) -> bool {
        self.ask_with(setup, person, case, ClaimOptions::default(), Form::typed(person, form))
    }

    fn ask_with(
        &mut self,
        setup: &Setup,
        person: usize,
        case: i64,
        options: ClaimOptions,
        form: Form,
    ) -> bool {
        let mut claimant = claimant(
            case,
            asker(person),
            ClaimOptions { alerted: true, sets_inputs: form.qty.is_some(), ..options },
        );
        claimant.set.extend(form.qty.map(|qty| ("qty".to_owned(), qty.to_string())));
        let run = self.claim(setup, &self.worker(person), claimant);
        self.forms.extend(run.zip(form.qty.map(|_| form)));
        run.is_some()
    }

    /// For a plan, `qty` comes in a file.
    pub fn retry(&mut self, setup: &Setup, person: usize, run: i64, qty: Option<i64>) -> bool {
        let (outcome, case) =
            (self.ledger.runs[&run].outcome, self.ledger.runs[&run].case.unwrap());
        let plan = self.records.get(&run).and_then(|record| record.plan.as_ref());
        let changes = Changes {
            inputs: qty.is_some() && plan.is_none(),
            files: qty.is_some() && plan.is_some(),
        };
        // The file is the first node's, and what it read cannot be changed once it has called.
        if changes.files
            && (self.ledger.action_of(&self.ledger.runs[&run]).may_have_effect()
                || qty > Some(MOST_ORDERED))
        {
            return false;
        }
        match people::retry(run, outcome, &Text::default(), plan.is_some(), changes) {
            Retry::Anew if self.ledger.runs[&run].is_errand() => false,
            Retry::Anew => {
                let form = if qty.is_some() {
                    Form::typed(person, qty)
                } else {
                    Form { approved: None, ..self.form(run) }
                };
                self.ask_with(
                    setup,
                    person,
                    case,
                    ClaimOptions { again: true, after: Some(run), ..ClaimOptions::default() },
                    form,
                )
            }
            Retry::GoOn => {
                let is_resumed = self.resume(setup, &self.worker(person), run, asker(person), qty);
                if is_resumed && qty.is_some() && qty != self.form(run).qty {
                    self.forms.insert(run, Form::typed(person, qty));
                }
                is_resumed
            }
            Retry::Refused(_) | Retry::Unfit(_) => false,
        }
    }

    pub fn approve(&mut self, setup: &Setup, person: usize, run: i64) -> bool {
        let Some(record) =
            self.records.get(&run).filter(|_| !self.ledger.runs[&run].awaiting.is_empty())
        else {
            return false;
        };
        let seen = self.form(run).qty.or(record.inputs["qty"].as_i64()).unwrap();
        let (worker, plan) = (self.worker(person), record.plan.clone());
        let approved = self.commit(|book| {
            book.ledger.self_approval = setup.has(OldFault::AuthorApproves);
            people::approve(
                book,
                run,
                &worker,
                Yes { actor: PEOPLE[person], note: None, restated: None },
                plan,
            )
        });
        let Ok(goes_on) = approved else { return false };
        self.forms.entry(run).or_default().approved = Some((person, seen));
        self.carry_on(setup, &worker, run, goes_on, false);
        true
    }

    /// They look for the run's last call in the backend. One that is still on its way is not there.
    pub fn settle(&mut self, setup: &Setup, run: i64) -> bool {
        let record = &self.ledger.runs[&run];
        let last = self.ledger.action_of(record).steps.iter().rfind(|step| step.may_have_effect());
        let Some(last) = last.filter(|_| record.outcome == Outcome::Unknown) else { return false };
        let finding =
            Finding { actor: "", note: None, landed: self.backend.holds(&last.key), reply: None };
        let has_steps = setup.shape == Shape::Steps && !record.is_errand();
        let last_effect = |_: Option<&PlanNode>| if has_steps { 2 } else { 0 };
        let plan = self.records[&run].plan.clone();
        let is_settled =
            self.commit(|book| people::settle(book, run, finding, plan, last_effect)).is_ok();
        let outcome = &mut self.ledger.runs.get_mut(&run).unwrap().outcome;
        if *outcome == Outcome::Partial && setup.has(OldFault::SettlingForgetsAccepted) {
            *outcome = Outcome::Failed;
        }
        is_settled
    }
}
