//! One action, or one node of a plan, from the gate to its end: inputs in, effects out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::admission::{Applicant, Application, Role};
use super::sending::{Call, Exchange};
use super::{Book, Choice, Claimant, Closing, Ending, Fresh, Reply, Subject};
use crate::domain::gate::{Facts, Permission, Proposal, Stamp, Work, Worksheet};
use crate::domain::ledger::{Part, Refusal, Reservation};
use crate::domain::protocol::{
    Outcome, Plan, PlannedCall, Reason, Step, StepStatus, Time, TraceEvent,
};
use crate::support::words::{Text, text};

#[derive(Clone)]
pub enum Input {
    Start,
    /// These two have an item for each of [`Task::sheets`].
    Facts(Vec<Arc<Facts>>),
    Source(Vec<Fresh>),
    Reply(Reply),
    Waited,
    ScriptCall(PlannedCall),
    /// With its result or why there is none, and notes on its reads.
    ScriptEnded(Result<Value, Text>, Vec<Text>),
    PlanEnded(Ending),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// From the latest snapshot. It alone is answered within the same transaction.
    ReadFacts,
    ReadSource,
    Send(Intent),
    /// It changes nothing, so it needs no intent.
    Read(PlannedCall),
    Wait(Duration),
    RunScript,
    /// The error says why its call was not made.
    AnswerScript(Result<Reply, Reason>),
    RunPlan(Box<Plan>),
    Done,
}

/// An attempt that the ledger has granted. Nothing can be sent without one, and only the machine
/// makes one. It counts once its book is committed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Intent {
    pub(super) call: PlannedCall,
    pub(super) key: String,
    pub(super) worker: String,
    /// From 1.
    pub attempt: usize,
}

impl Intent {
    pub fn call(&self) -> &PlannedCall {
        &self.call
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    pub fn worker(&self) -> &str {
        &self.worker
    }
}

#[derive(Clone)]
pub struct Task {
    pub worker: String,
    pub(super) role: Role,
    /// Those that are still at the gate.
    pub(super) applications: Vec<Application>,
    /// The runs that it has in hand. The first holds the calls.
    pub(super) lines: Vec<Line>,
    pub(super) work: Work,
    /// Of all the runs that its action serves, though some may have ended.
    pub(super) inputs: Vec<Value>,
    /// The replies to an earlier worker's calls, by their numbers.
    pub(super) on_record: BTreeMap<i64, Reply>,
    pub(super) exchanges: Vec<Exchange>,
    /// The one that is being made.
    pub(super) call: Option<Call>,
    pub(super) checks: Checks,
    /// A person asked for its calls in doubt to go out again.
    pub(super) is_asked_for: bool,
    /// Why it makes no more calls.
    pub(super) stopped: Option<Reason>,
    /// By how much its order falls short of its supplier's minimum.
    pub(super) under_minimum: Option<Text>,
    pub verdicts: Vec<Verdict>,
}

/// What must be looked at before its next intent.
#[derive(Clone, Default)]
pub(super) struct Checks {
    /// What the gate last permitted it by.
    pub permitted: Option<Stamp>,
    pub facts: Option<Vec<Arc<Facts>>>,
    /// Time has passed since its call was worked out.
    pub is_stale: bool,
    pub source: Option<Vec<Fresh>>,
    /// When it was last permitted on a fresh read.
    pub fresh_at: Time,
    /// Its charge and its reservation were given back.
    pub is_released: bool,
}

/// One run's share of a task.
#[derive(Clone)]
pub(super) struct Line {
    pub place: usize,
    pub run: i64,
    pub subject: Subject,
    pub sheet: Arc<Worksheet>,
    pub closing: Closing,
    /// What was put to the gate, unless it was admitted in an earlier task.
    pub grounds: Option<Arc<(Arc<Facts>, Proposal)>>,
    /// For its explanation, unless that is not the call that goes out.
    pub call: Option<PlannedCall>,
}

/// What became of one application, or of one line that was taken up again.
#[derive(Clone)]
pub struct Verdict {
    /// The application's.
    pub place: usize,
    pub run: i64,
    pub passage: Passage,
    /// None if its claim was refused.
    pub ending: Option<Ending>,
    /// What was sent, and what came of it.
    pub account: Text,
    /// One that is not on record, as its run is still in hand.
    pub choice: Option<Box<Choice>>,
}

impl Verdict {
    /// For a run that ended with no word from the gate.
    pub fn of_ended(place: usize, run: i64) -> Self {
        Self {
            place,
            run,
            passage: Passage::Stopped,
            ending: None,
            account: Text::default(),
            choice: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Passage {
    Stopped,
    /// The data or a reservation moved under it, so working it out again may succeed.
    Overtaken,
    Admitted,
}

/// A run whose work was admitted earlier.
pub struct Resumed {
    pub run: i64,
    pub subject: Subject,
    pub sheet: Worksheet,
}

impl Task {
    /// The applications agree on their group, unless there is only one.
    pub fn new(worker: &str, role: Role, applications: Vec<Application>) -> Self {
        let (lines, inputs, on_record, exchanges, call, checks, stopped, verdicts) =
            Default::default();
        Self {
            worker: worker.to_owned(),
            role,
            applications,
            lines,
            work: Work::Steps,
            inputs,
            on_record,
            exchanges,
            call,
            checks,
            is_asked_for: false,
            stopped,
            under_minimum: None,
            verdicts,
        }
    }

    /// Its calls on record are taken up, not made anew.
    pub fn resumed(
        worker: &str,
        role: Role,
        lines: Vec<Resumed>,
        inputs: Vec<Value>,
        on_record: BTreeMap<i64, Reply>,
        is_asked_for: bool,
    ) -> Self {
        let closing = if role.node.is_some() { Closing::Never } else { Closing::TakenUp };
        let work = lines.first().map_or(Work::Steps, |line| line.sheet.work());
        let line = |(place, Resumed { run, subject, sheet })| Line {
            place,
            run,
            subject,
            sheet: Arc::new(sheet),
            closing: closing.clone(),
            grounds: None,
            call: None,
        };
        let lines = lines.into_iter().enumerate().map(line).collect();
        let checks = Checks { is_stale: true, ..Checks::default() };
        let task = Self::new(worker, role, Vec::new());
        Self { lines, work, inputs, on_record, is_asked_for, checks, ..task }
    }

    pub fn step(&mut self, book: &mut Book, input: Input) -> Effect {
        // An error is the ledger's word that the run is no longer this worker's.
        let effect = self.take_in(book, input).unwrap_or_else(|_| {
            self.close_lines(book, |_| Ending::new(Outcome::Failed, Reason::NotRecorded))
        });
        if effect != Effect::ReadFacts {
            self.checks.facts = None;
        }
        effect
    }

    fn take_in(&mut self, book: &mut Book, input: Input) -> Result<Effect, Refusal> {
        match input {
            Input::Start if self.applications.is_empty() => {
                let detail =
                    text!("going on from the calls on record, with the same keys and bodies");
                for line in self.lines.iter().filter(|_| self.role.node.is_none()) {
                    book.trace(line.run, book.step(Step::Gate, StepStatus::Done, detail.clone()));
                }
                return self.begin_work(book);
            }
            Input::Start | Input::Waited => {}
            Input::Facts(facts) => self.checks.facts = Some(facts),
            Input::Source(source) => self.checks.source = Some(source),
            Input::Reply(reply) => return self.take_reply(book, reply),
            Input::ScriptCall(call) => self.call = Some(Call::new(call)),
            Input::ScriptEnded(output, reads) => return self.conclude(book, output, reads),
            Input::PlanEnded(ending) => return Ok(self.close_lines(book, |_| ending.clone())),
        }
        if self.applications.is_empty() { self.go_on(book) } else { self.admit(book) }
    }

    pub(super) fn begin_work(&mut self, book: &mut Book) -> Result<Effect, Refusal> {
        match &self.work {
            _ if self.lines.is_empty() => Ok(Effect::Done),
            Work::Steps => self.go_on(book),
            Work::Script => Ok(Effect::RunScript),
            Work::Plan(foreseen) => Ok(Effect::RunPlan(Box::new(foreseen.plan.clone()))),
        }
    }

    /// For when a step could not be committed. A reply that came is kept, whatever becomes of its run.
    pub fn keep_reply(&self, book: &mut Book, input: Input) {
        if let Input::Reply(reply) = input {
            self.record_answer(book, reply).ok();
        }
    }

    /// The source was read too long ago to go by.
    pub fn mark_stale(&mut self) {
        self.checks.is_stale = true;
    }

    /// Those that it has in hand, as far as they are claimed.
    pub fn runs(&self) -> impl Iterator<Item = i64> {
        let at_gate = self.applications.iter().filter_map(Application::run);
        at_gate.chain(self.lines.iter().map(|line| line.run))
    }

    /// The work that is to be checked, with its instance and its run.
    pub fn sheets(&self) -> Vec<(&Subject, Option<i64>, &Worksheet)> {
        let at_gate = self.applications.iter().filter_map(|application| {
            let cleared = application.verdict.as_ref().ok()?;
            Some((&application.subject, application.run(), &cleared.draft.sheet))
        });
        let admitted = self.lines.iter().map(|line| (&line.subject, Some(line.run), &*line.sheet));
        at_gate.chain(admitted).collect()
    }

    pub fn permission(&self) -> &Permission {
        &self.role.permission
    }

    /// One for each run that it has yet to claim.
    pub fn claimants(&self) -> impl Iterator<Item = &Claimant> {
        self.applications.iter().filter_map(|application| match &application.applicant {
            Applicant::New(claimant) => Some(&**claimant),
            Applicant::Run(_) => None,
        })
    }

    /// The place and the run of each that it has admitted.
    pub fn lines(&self) -> impl Iterator<Item = (usize, i64)> {
        self.lines.iter().map(|line| (line.place, line.run))
    }

    /// Those of its applications.
    pub fn places(&self) -> impl Iterator<Item = usize> {
        self.applications.iter().map(|application| application.place)
    }

    /// Its next step may admit work, so the book must hold the budgets and the holds.
    pub fn may_admit(&self) -> bool {
        !self.applications.is_empty() || self.checks.is_released
    }

    /// The book must hold those that these compete with.
    pub fn reservations(&self) -> Vec<Reservation> {
        let sheets = if self.may_admit() { self.sheets() } else { Vec::new() };
        sheets.iter().filter_map(|(.., sheet)| sheet.reservation().ok().flatten()).collect()
    }

    pub(super) fn part(&self) -> &Part {
        &self.role.part
    }

    pub(super) fn trace(&self, book: &mut Book, run: i64, event: TraceEvent) {
        let is_node = self.role.node.is_some();
        book.trace(run, if is_node { event.at_node(&self.role.part.task) } else { event });
    }
}

/// The model check tells states apart by this.
#[cfg(test)]
impl std::hash::Hash for Task {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        let Checks { permitted, is_stale, source, is_released, fresh_at, .. } = &self.checks;
        (fresh_at, permitted, is_stale, source.is_some(), is_released).hash(state);
        (&self.worker, self.part(), &self.call, &self.exchanges, &self.stopped).hash(state);
        for (subject, run, sheet) in self.sheets() {
            (subject, run, &sheet.inputs).hash(state);
        }
        for application in &self.applications {
            (&application.facts.stamp, application.run()).hash(state);
        }
        self.is_asked_for.hash(state);
    }
}
