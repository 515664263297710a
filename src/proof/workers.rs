//! What the runner does, one transaction or one trip over the network to a move.

use super::backend::Request;
use super::people::Form;
use super::setup::{self, OldFault, Setup, Shape};
use super::world::World;
use crate::gate::{self, Cleared, Proposal, Warrant};
use crate::ledger::{Asker, Claim, Clearance, Command, Event, Part, Refusal, Send, Step, Wish};
use crate::protocol::{CallState, Evidence, Fields, Outcome, PlannedCall, Reason, Time};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Task {
    pub worker: String,
    pub run: i64,
    pub is_asked_for: bool,
    pub stage: Stage,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Stage {
    Admit,
    /// The first call from this one on that has not landed.
    Send(usize),
    /// A request for each line, its own first.
    OnWire(Vec<Request>, usize),
    Answered(Request, usize, Evidence),
    /// A lookup has been answered, and the answer is not on record yet.
    LookedUp {
        index: usize,
        is_found: bool,
        began: Time,
    },
    /// It waits for the call that this run makes.
    LineOf(i64),
    End(Outcome, Reason),
}

impl Task {
    pub fn is_on_wire(&self) -> bool {
        matches!(self.stage, Stage::OnWire(..))
    }
}

impl World {
    pub fn dispatch(&mut self, worker: usize, case: i64) -> bool {
        let worker = self.worker(worker);
        let latest = self.ledger.runs_of(Some(case)).next().map(|run| (run.id, run.outcome));
        if let Some(run) = self.ledger.obstacle(Some(case)).map(|run| run.id) {
            // A lookup that cannot settle anything yet would lead back to this very state.
            let action = self.ledger.action_of(&self.ledger.runs[&run]);
            let is_lost = |step: &Step| {
                step.is_in_doubt()
                    && !self.backend.holds((self.ledger.runs[&run].action, step.number))
            };
            let is_early = |step: &Step| {
                step.lookup_after.is_some_and(|after| self.now.since(step.last_sent) < after)
            };
            if action.steps.iter().any(|step| is_lost(step) && is_early(step)) {
                return false;
            }
            let asker = Asker::Automatic;
            let resume = Command::Resume { run, worker: worker.clone(), asker, sets_inputs: false };
            if self.commit(resume).is_ok() {
                self.start(worker, run, false);
                return true;
            }
        }
        let is_due = match latest {
            Some((_, Outcome::Blocked)) => self.changed.contains(&case),
            Some((_, Outcome::Rejected)) => false,
            _ => true,
        };
        let wish = Wish { alerted: true, after: latest.map(|(run, _)| run), ..Wish::default() };
        let is_claimed =
            is_due && self.claim(worker, case, Asker::Automatic, wish, Form::default());
        if is_claimed {
            self.changed.remove(&case);
        }
        is_claimed
    }

    pub fn claim(
        &mut self,
        worker: String,
        case: i64,
        asker: Asker,
        wish: Wish,
        form: Form,
    ) -> bool {
        let run = self.ledger.runs.keys().next_back().map_or(1, |last| last + 1);
        let claim = Claim { run, case: Some(case), worker: worker.clone(), asker, wish };
        if self.commit(Command::Claim(claim)).is_err() || !self.ledger.runs.contains_key(&run) {
            return false;
        }
        if form != Form::default() {
            self.forms.insert(run, form);
        }
        self.start(worker, run, false);
        true
    }

    pub fn work(&mut self, setup: &Setup, number: usize) -> bool {
        let task = self.tasks[number].clone();
        let next = match task.stage.clone() {
            Stage::Admit if setup.shape.is_shared() => {
                return self.admit_together(setup, &task);
            }
            Stage::Admit => self.admit(&task),
            Stage::Send(index) => self.send(setup, &task, index),
            Stage::LookedUp { index, is_found, began } => {
                self.note_lookup(&task, index, is_found, began)
            }
            Stage::OnWire(..) => {
                self.deliver(setup, number, true, Some(200));
                return true;
            }
            Stage::Answered(Request { run, key: (action, step), index, .. }, attempt, evidence) => {
                self.commit(Command::Answer { run, step, attempt, evidence }).unwrap();
                Some(match self.ledger.actions[&action].step(step).unwrap().state() {
                    CallState::Accepted => Stage::Send(index + 1),
                    CallState::Refused => Stage::End(Outcome::Failed, Reason::Overtaken),
                    _ if setup.shape == Shape::Steps => Stage::Send(index),
                    _ => Stage::End(Outcome::Unknown, Reason::Overtaken),
                })
            }
            Stage::LineOf(_) => return false,
            Stage::End(outcome, reason) => self.end(&task, outcome, reason, Vec::new()),
        };
        self.move_on(&task, next);
        self.repeat_old_faults(setup, task.run);
        true
    }

    fn move_on(&mut self, task: &Task, next: Option<Stage>) {
        let number =
            self.tasks.iter().position(|own| (own.run, &own.worker) == (task.run, &task.worker));
        match next {
            Some(stage) => self.tasks[number.unwrap()].stage = stage,
            None => drop(self.tasks.remove(number.unwrap())),
        }
    }

    fn repeat_old_faults(&mut self, setup: &Setup, run: i64) {
        let Some(own) =
            self.ledger.runs.get_mut(&run).filter(|own| own.outcome == Outcome::Unknown)
        else {
            return;
        };
        match setup.fault {
            Some(OldFault::FreesOtherLines) if own.action != run => own.outcome = Outcome::Failed,
            Some(OldFault::RefundsDoubt) => {
                self.ledger.apply(Event::Rebooked { run, part: None, stands: false })
            }
            _ => {}
        }
    }

    /// As in the runner, the admissions, the joining and the intent are one transaction.
    fn admit_together(&mut self, setup: &Setup, first: &Task) -> bool {
        let at_gate = |own: &&Task| own.worker == first.worker && own.stage == Stage::Admit;
        let mut admitted = Vec::new();
        for task in self.tasks.iter().filter(at_gate).cloned().collect::<Vec<_>>() {
            let next = self
                .admit(&task)
                .map(|_| Stage::LineOf(admitted.first().map_or(task.run, |own: &Task| own.run)));
            admitted.extend(next.is_some().then(|| task.clone()));
            self.move_on(&task, next);
        }
        if admitted.len() > 1 {
            let runs = admitted.iter().map(|task| task.run).collect();
            self.commit(Command::Join { runs, worker: first.worker.clone() }).unwrap();
        }
        if let Some(leader) = admitted.first() {
            let next = self.send(setup, leader, 0);
            self.move_on(leader, next);
        }
        true
    }

    pub fn deliver(&mut self, setup: &Setup, task: usize, lands: bool, status: Option<u16>) {
        let Stage::OnWire(requests, attempt) = self.tasks[task].stage.clone() else { return };
        for request in requests.iter().filter(|_| lands) {
            let (action, step) = request.key;
            let said = self.ledger.actions[&action].step(step).unwrap().attempts[attempt].last();
            self.has_human_error |= said == Some(&Evidence::NotLanded);
            self.backend.take(setup, request.clone(), self.now);
        }
        let mut evidence = status.map_or(Evidence::Unknown, Evidence::of);
        if status == Some(409) && setup.fault == Some(OldFault::ConflictIsRefusal) {
            evidence = Evidence::Refused;
        }
        self.tasks[task].stage = Stage::Answered(requests[0].clone(), attempt, evidence);
    }

    fn judge(&self, run: i64) -> Result<Cleared, Reason> {
        let facts = setup::facts(self, self.ledger.runs[&run].case.unwrap());
        let set = self.form(run).qty.map(|qty| ("qty".to_owned(), qty.to_string()));
        let proposal = Proposal { set: set.into_iter().collect(), ..Proposal::default() };
        let (skill, working) = gate::candidate(&facts, "order")?;
        gate::fill(facts.object_type, skill, working, &proposal)
            .and_then(|sheet| gate::judge(&facts, &proposal, sheet.draft()?, None))
            .map_err(|stopped| stopped.reason)
    }

    fn admit(&mut self, task: &Task) -> Option<Stage> {
        let Cleared { draft, approval } = match self.judge(task.run) {
            Ok(cleared) => cleared,
            Err(reason) => return self.end(task, Outcome::Blocked, reason, Vec::new()),
        };
        let approval = approval.map(|approval| approval.fingerprint);
        let clearance = Clearance {
            gate: Ok(()),
            has_effects: true,
            approval: approval.clone(),
            covers: Vec::new(),
            reservation: draft.reservation,
            is_charged: true,
            cost: draft.sheet.cost().ok(),
        };
        let (run, worker) = (task.run, task.worker.clone());
        match self.commit(Command::Admit { run, worker, part: Part::default(), clearance }) {
            Ok(()) => {
                self.forms.entry(run).or_default().admitted = draft.call.body["qty"].as_i64();
                Some(Stage::Send(0))
            }
            Err(Refusal::NotApproved) => {
                let awaiting = approval.into_iter().collect();
                self.end(task, Outcome::NeedsApproval, Reason::Overtaken, awaiting)
            }
            Err(Refusal::OverBudget(overruns)) => {
                let awaiting =
                    approval.into_iter().chain(overruns.into_iter().map(|own| own.waiver));
                self.end(task, Outcome::NeedsApproval, Reason::Overtaken, awaiting.collect())
            }
            Err(Refusal::Stopped(reason)) => self.end(task, Outcome::Blocked, reason, Vec::new()),
            Err(_) => None,
        }
    }

    fn send(&mut self, setup: &Setup, task: &Task, index: usize) -> Option<Stage> {
        if index == setup.shape.calls() {
            return self.end(task, Outcome::Verified, Reason::Overtaken, Vec::new());
        }
        let run = task.run;
        let (part, step) = self.place(setup.shape, run, index);
        let action = self.ledger.action_of(&self.ledger.runs[&run]);
        let attempt = action.step(step).map_or(0, |step| step.attempts.len());
        if action.step(step).is_some_and(|step| step.state() == CallState::Accepted) {
            return self.send(setup, task, index + 1);
        }
        let backend = self.ledger.backends.get("erp");
        if action.step(step).is_some_and(|step| step.may_look_up(backend, task.is_asked_for)) {
            let is_found = self.backend.holds((self.ledger.runs[&run].action, step));
            return Some(Stage::LookedUp { index, is_found, began: self.now });
        }
        let is_expired = action.step(step).is_some_and(|step| {
            step.is_in_doubt() && self.now.since(step.first_sent) >= setup::KEY_LIFETIME
        });

        let case = self.ledger.runs[&run].case.unwrap();
        let facts = setup::facts(self, case);
        let mut gate = gate::permit(&facts, &facts.skills[0], &Warrant::Candidate);
        if task.is_asked_for && setup.fault == Some(OldFault::RetrySkipsGate) {
            gate = Ok(());
        }
        // As in the runner, an action that has begun goes on with the inputs on its record.
        let begun = action.steps.iter().find(|step| step.may_have_effect());
        let mut requests = Vec::new();
        let mut body = Fields::new();
        for line in self.ledger.lines_of(&self.ledger.runs[&run]) {
            let (form, name) = (self.form(line.id), line.id.to_string());
            let qty = begun.map_or(form.admitted, |step| step.call.body[&name].as_i64())?;
            body.insert(name, qty.into());
            requests.push(Request {
                case: line.case.unwrap(),
                run: line.id,
                index,
                key: (line.action, step),
                qty,
                is_in_bounds: self.is_bound && self.is_published && form.allows(qty),
                is_approved: form.approved_by.is_some(),
            });
        }
        let call = PlannedCall {
            backend: "erp".into(),
            method: "POST".into(),
            path: format!("/{index}"),
            body: body.into(),
        };
        let (worker, is_asked_for) = (task.worker.clone(), task.is_asked_for);
        let mut lookup_after = (setup.shape == Shape::Steps).then_some(setup::LOOKUP_AFTER);
        if setup.fault == Some(OldFault::LooksTooSoon) {
            lookup_after = Some(Default::default());
        }
        let send = Send { run, worker, part, step, call, lookup_after, gate, is_asked_for };
        match self.commit(Command::Send(send)) {
            Ok(()) => {
                self.has_human_error |= is_expired && is_asked_for;
                Some(Stage::OnWire(requests, attempt))
            }
            Err(Refusal::Stopped(reason)) => self.end(task, Outcome::Blocked, reason, Vec::new()),
            Err(_) => self.end(task, Outcome::Failed, Reason::Overtaken, Vec::new()),
        }
    }

    fn note_lookup(
        &mut self,
        task: &Task,
        index: usize,
        is_found: bool,
        began: Time,
    ) -> Option<Stage> {
        let (run, worker, step) = (task.run, task.worker.clone(), index as i64 + 1);
        self.commit(Command::LookedUp { run, worker, step, is_found, began }).ok();
        let record = &self.ledger.runs[&run];
        if self.ledger.held(run, &task.worker).is_ok()
            && !self.ledger.action_of(record).is_in_doubt()
        {
            return Some(Stage::Send(index));
        }
        let reason = Reason::NotFoundYet { backend: String::new(), after: String::new() };
        self.end(task, Outcome::Unknown, reason, Vec::new())
    }

    /// Until when a call in doubt may be on its way, if one may.
    pub fn lookup_due(&self) -> Option<Time> {
        let steps = self.ledger.actions.values().flat_map(|action| &action.steps);
        let due = |step: &Step| Some(step.last_sent.after(step.lookup_after?));
        steps
            .filter(|step| step.state() == CallState::Unknown)
            .filter_map(due)
            .filter(|due| *due > self.now)
            .min()
    }

    /// A plan tries a node that came to nothing again as a new part.
    fn place(&self, shape: Shape, run: i64, index: usize) -> (Part, i64) {
        if shape != Shape::Plan {
            return (Part::default(), index as i64 + 1);
        }
        let task = index.to_string();
        let steps = &self.ledger.action_of(&self.ledger.runs[&run]).steps;
        let begun = steps.iter().find(|step| step.task == task && step.may_have_effect());
        let number = begun.map_or(Part::SIZE * steps.len() as i64, |step| step.part());
        (Part { number, task }, number + 1)
    }

    /// A worker that has lost the run is refused, and has nothing more to do either.
    fn end(
        &mut self,
        task: &Task,
        outcome: Outcome,
        reason: Reason,
        awaiting: Vec<String>,
    ) -> Option<Stage> {
        let (run, worker) = (task.run, task.worker.clone());
        self.commit(Command::End { run, worker, outcome, reason: reason.clone(), awaiting }).ok();
        // Each of the other lines ends in a transaction of its own.
        for line in self
            .tasks
            .iter_mut()
            .filter(|own| own.worker == task.worker && own.stage == Stage::LineOf(run))
        {
            line.stage = Stage::End(outcome, reason.clone());
        }
        None
    }
}
