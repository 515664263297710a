//! Stands in for the database, the network and the scripts, one transaction or one trip to a move.
//! It decides nothing: it hands the machine its inputs, and carries its effects out.

use std::collections::{BTreeMap, HashSet};
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::backend::{CANCELLATION, Request};
use super::setup::{self, OldFault, Setup, Shape};
use super::world::World;
use crate::domain::gate::{
    self, Cleared, Draft, Facts, Foreseen, Offer, Permission, Proposal, Proposer, Stamp, Stopped,
    Worksheet,
};
use crate::domain::ledger::{Asker, Change, ClaimOptions, Command, Consent, Event};
use crate::domain::machine::dispatch::{self, LastRun, Patience, Route};
use crate::domain::machine::people::{self, GoesOn};
use crate::domain::machine::{
    self, Applicant, Application, Book, Choice, Claimant, Claimed, Closing, Effect, Ending, Entry,
    Fresh, Input, Opening, Passage, Reply, Resumed, Role, SecondLook, Subject, Task, plans,
};
use crate::domain::protocol::{
    Artifact, ChangeKind, Evidence, Fields, NodeSpec, NodeState, Outcome, Plan, PlanNode,
    PlannedCall, Reason, Time,
};
use crate::support::words::Text;

/// What is on record of a run, beside the ledger.
#[derive(Clone, Default)]
pub struct Record {
    pub proposal: Proposal,
    pub inputs: Fields,
    /// The data that its inputs were worked out from.
    scope: Fields,
    pub plan: Option<Plan>,
    replies: BTreeMap<i64, Reply>,
    reads: Option<String>,
}

/// A task that a worker has in hand.
#[derive(Clone)]
pub struct Job {
    pub task: Task,
    pub next: Next,
    is_asked_for: bool,
    /// What each case was short of when the worker could last have read the source.
    needs: Vec<i64>,
    script_calls: usize,
    /// For a node: the task that waits for its plan, unless the plan was taken up again.
    parent: Option<Option<Box<Task>>>,
}

#[derive(Clone)]
pub enum Next {
    Step(Input),
    /// A request for each line.
    OnWire(Vec<Request>, usize),
    LookUp(PlannedCall),
}

impl Hash for Record {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.proposal.set, &self.inputs, &self.scope, &self.replies, &self.reads).hash(state);
        for plan in self.plan.iter() {
            (&plan.replaced_files, plan.last_call).hash(state);
            plan.nodes
                .iter()
                .for_each(|node| (node.state, node.first_call, node.has_effect).hash(state));
        }
    }
}

impl Hash for Job {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.task, self.is_asked_for, &self.needs, self.script_calls).hash(state);
        match &self.next {
            Next::Step(Input::Reply(reply)) => reply.hash(state),
            Next::Step(Input::Source(read)) => format!("{read:?}").hash(state),
            Next::Step(input) => std::mem::discriminant(input).hash(state),
            Next::OnWire(requests, attempt) => (requests, attempt).hash(state),
            Next::LookUp(call) => call.hash(state),
        }
    }
}

impl Job {
    pub fn is_on_wire(&self) -> bool {
        matches!(self.next, Next::OnWire(..))
    }
}

fn subject(case: i64) -> Subject {
    Subject::new("material", &case.to_string())
}

fn draft(facts: &Facts, offer: &Offer, proposal: &Proposal) -> Result<Draft, Stopped> {
    let working = offer
        .contract()
        .unwrap()
        .work_out(&facts.scope)
        .map_err(|why| Reason::CannotRun { why })?;
    gate::fill(facts.object_type.as_deref(), offer, working, proposal)?.draft()
}

impl World {
    pub fn stamp(&self) -> Stamp {
        let data =
            (&self.snapshot, self.in_data.values().sum::<i64>(), self.is_bound, self.is_published);
        Stamp { snapshot: 1, registry: format!("{data:?}") }
    }

    fn scope(&self, case: i64, needs: &[i64]) -> Fields {
        let on_order: i64 = self.in_data.values().sum();
        let (sku, need) = (case.to_string(), needs[case as usize - 1]);
        let material =
            json!({"sku": sku, "current_stock": 0, "safety_stock": need, "on_order": on_order});
        Fields::from_iter([("material".to_owned(), material)])
    }

    pub fn facts(&self, setup: &Setup, case: i64) -> Facts {
        Facts {
            key: case.to_string(),
            stamp: self.stamp(),
            fits_network: true,
            object_type: Some(setup::MATERIAL.clone()),
            scope: self.scope(case, &self.snapshot),
            bound: if self.is_bound { vec!["order".into()] } else { Vec::new() },
            is_awake: true,
            skills: vec![setup.order(self.is_published), setup::confirm()],
            ..Facts::default()
        }
    }

    fn fresh(&self, case: i64) -> Fresh {
        if self.source == self.snapshot {
            Fresh::AsInSnapshot
        } else {
            Fresh::Scope(self.scope(case, &self.source))
        }
    }

    /// One transaction. After an error, nothing of it is kept.
    pub fn commit<T, E>(&mut self, decide: impl FnOnce(&mut Book) -> Result<T, E>) -> Result<T, E> {
        let next = self.ledger.runs.keys().next_back().map_or(1, |last| last + 1);
        let free_ids = (next..next + 5).rev().collect();
        let mut book = Book {
            ledger: self.ledger.clone(),
            now: self.now,
            stamp: self.stamp(),
            free_ids,
            ..Book::default()
        };
        let decided = decide(&mut book)?;
        self.ledger = book.ledger;
        // The record of a refused claim does not bear on what follows, and the rate cap is a window.
        self.ledger.runs.retain(|_, run| run.case.is_some());
        self.ledger.dispatch_room = 1;
        book.entries.into_iter().for_each(|entry| self.write(entry));
        Ok(decided)
    }

    fn write(&mut self, entry: Entry) {
        match entry {
            Entry::Choice { run, choice } => {
                let scope = self.scope(self.ledger.runs[&run].case.unwrap(), &self.snapshot);
                let record = self.records.entry(run).or_default();
                (record.proposal, record.inputs, record.scope) =
                    (choice.proposal, choice.inputs, scope);
            }
            Entry::Reply { action, step, reply } => {
                self.records.entry(action).or_default().replies.insert(step, reply);
            }
            Entry::Found { action, step, reply } => {
                self.records
                    .entry(action)
                    .or_default()
                    .replies
                    .insert(step, Reply::new(None, reply));
            }
            Entry::Ledger(Event::StepAdded { action, step }) => {
                self.records
                    .entry(action)
                    .or_default()
                    .replies
                    .insert(step.number, Reply::new(None, Value::Null));
            }
            Entry::Ledger(Event::Taken { run, .. }) => {
                self.records.entry(run).or_default().reads = None
            }
            Entry::Reads { run, digest } => {
                self.records.entry(run).or_default().reads = Some(digest)
            }
            Entry::Plan { run, plan } => self.records.entry(run).or_default().plan = Some(*plan),
            _ => {}
        }
    }

    pub fn decide(&mut self, command: Command) -> bool {
        self.commit(|book| book.decide(command)).is_ok()
    }

    /// One pass of automatic dispatch over these cases, which may then share a call.
    pub fn dispatch(&mut self, setup: &Setup, worker: usize, cases: &[i64]) -> bool {
        let worker = self.worker(worker);
        if let [case] = cases
            && let Some(run) = self.ledger.obstacle(Some(*case)).map(|run| run.id)
        {
            return !self.is_lookup_futile(run)
                && self.resume(setup, &worker, run, Asker::Automatic, None);
        }
        let mut applications = Vec::new();
        for &case in cases {
            let last = self.ledger.runs_of(Some(case)).next().map(|run| run.id);
            let options = ClaimOptions { alerted: true, after: last, ..ClaimOptions::default() };
            let claimant = claimant(case, Asker::Automatic, options);
            let is_read = |job: &Job| {
                job.task.worker == worker
                    && job.task.claimants().any(|other| other.case == Some(case))
            };
            if self.jobs.iter().any(is_read)
                || !self.would_get(&claimant)
                || !self.is_due(setup, case, last)
            {
                return false;
            }
            let applicant = Applicant::New(Box::new(claimant));
            applications.push(self.apply(setup, case, applicant, Proposal::default(), chosen()));
        }
        machine::into_tasks(&worker, applications)
            .into_iter()
            .for_each(|task| self.start(task, false, None));
        true
    }

    /// It cannot settle anything yet, and would lead back to this very state.
    fn is_lookup_futile(&self, run: i64) -> bool {
        self.ledger.action_of(&self.ledger.runs[&run]).steps.iter().any(|step| {
            let is_early =
                step.lookup_after.is_some_and(|after| self.now.since(step.last_sent) < after);
            step.is_in_doubt() && !self.backend.holds(&step.key) && is_early
        })
    }

    fn would_get(&self, claimant: &Claimant) -> bool {
        let mut book = Book {
            ledger: self.ledger.clone(),
            now: self.now,
            free_ids: vec![i64::MAX],
            ..Book::default()
        };
        matches!(machine::claim(&mut book, "", claimant.clone()), Claimed::Granted(_))
    }

    /// Cooldowns pass at once, but for a run that was blocked, which would be tried for ever.
    fn is_due(&self, setup: &Setup, case: i64, last: Option<i64>) -> bool {
        let facts = self.facts(setup, case);
        let last = last.map(|run| &self.ledger.runs[&run]).map(|run| LastRun {
            outcome: run.outcome,
            reason: run.reason.clone(),
            waited: if run.outcome == Outcome::Blocked { Duration::ZERO } else { Duration::MAX },
            is_unchanged: self
                .records
                .get(&run.id)
                .and_then(|record| record.reads.as_ref())
                .is_some_and(|reads| *reads == gate::reads(&facts)),
            was_by_model: false,
            alike: 1,
            was_refused: false,
            called_failing: false,
        });
        let route = if self.is_bound && self.is_published { Route::Open } else { Route::None };
        dispatch::is_due(
            route,
            last.as_ref(),
            Patience { cooldown: Duration::from_secs(1), failures: 3 },
        )
    }

    /// A person's run, which is claimed before it is worked out.
    pub fn claim(&mut self, setup: &Setup, worker: &str, claimant: Claimant) -> Option<i64> {
        let (case, set) = (claimant.case?, claimant.set.clone());
        let claim = |book: &mut Book| match machine::claim(book, worker, claimant) {
            Claimed::Granted(run) => Ok(run),
            other => Err(other),
        };
        let run = self.commit(claim).ok()?;
        let application = self.apply(
            setup,
            case,
            Applicant::Run(run),
            Proposal { set, ..Proposal::default() },
            chosen(),
        );
        self.start(Task::new(worker, Role::action(), vec![application]), false, None);
        Some(run)
    }

    /// The first person cancels the order of a run.
    pub fn cancel_order(&mut self, setup: &Setup, order: i64) -> bool {
        let (worker, case) = (self.worker(0), self.ledger.runs[&order].case.unwrap());
        let change = Some(Change::new(order, ChangeKind::Cancel));
        let options = ClaimOptions { change, ..ClaimOptions::default() };
        let claimant = claimant(case, Asker::Person("first".into()), options);
        let Ok(run) = self.commit(|book| match machine::claim(book, &worker, claimant) {
            Claimed::Granted(run) => Ok(run),
            other => Err(other),
        }) else {
            return false;
        };
        let Resumed { subject, sheet, .. } = self.line(setup, run);
        let application = Application {
            place: 0,
            applicant: Applicant::Run(run),
            subject,
            facts: Arc::default(),
            choice: Choice::default(),
            verdict: sheet.draft().map(|draft| Cleared { draft, approval: None }),
            closing: chosen(),
            is_unattended: false,
        };
        self.start(Task::new(&worker, Role::change(), vec![application]), false, None);
        true
    }

    pub fn resume(
        &mut self,
        setup: &Setup,
        worker: &str,
        run: i64,
        asker: Asker,
        file: Option<i64>,
    ) -> bool {
        let mut plan = self.records.get(&run).and_then(|record| record.plan.clone());
        let mut changes = Vec::new();
        if let Some((plan, qty)) = plan.as_mut().zip(file) {
            let file = Artifact { digest: qty.to_string(), ..Artifact::default() };
            plans::replace_file(plan, "list", file, true).unwrap();
            changes.push(("list".to_owned(), qty.to_string()));
            if setup.has(OldFault::ForgetsSwappedFile) {
                (plan.replaced_files, plan.is_overridden, changes) = Default::default();
            }
        }
        let line = self.line(setup, run);
        let mut facts = self.facts(setup, self.ledger.runs[&run].case.unwrap());
        let is_asked_for = matches!(asker, Asker::Person(_));
        if is_asked_for && setup.has(OldFault::RetrySkipsGate) {
            facts = self.as_if_routed(setup, facts);
        }
        let resumed = self.commit(|book| {
            let goes_on = people::resume(book, run, worker, &asker, &changes, plan)?;
            if let (GoesOn::Calls(_), None) = (&goes_on, line.sheet.skill.change) {
                people::may_resend(book, run, &facts, &line.sheet)?;
            }
            Ok::<_, crate::domain::ledger::Refusal>(goes_on)
        });
        resumed.map(|goes_on| self.carry_on(setup, worker, run, goes_on, is_asked_for)).is_ok()
    }

    pub fn carry_on(
        &mut self,
        setup: &Setup,
        worker: &str,
        run: i64,
        goes_on: GoesOn,
        is_asked_for: bool,
    ) {
        match goes_on {
            GoesOn::Proposal(shown) => {
                let proposal =
                    Proposal { by: Proposer::Approver, ..self.records[&run].proposal.clone() }
                        .with_shown(shown);
                let closing = Closing::Approved { actor: String::new(), may_try_again: false };
                let case = self.ledger.runs[&run].case.unwrap();
                let application = self.apply(setup, case, Applicant::Run(run), proposal, closing);
                self.start(Task::new(worker, Role::action(), vec![application]), false, None);
            }
            GoesOn::Calls(lines) => {
                let action = self.ledger.runs[&run].action;
                let all = self.ledger.runs.values().filter(|line| line.action == action);
                let inputs = all.map(|line| self.records[&line.id].inputs.clone().into()).collect();
                let lines = lines.into_iter().map(|line| self.line(setup, line)).collect();
                let replies = self.records[&action].replies.clone();
                let is_errand = self.ledger.runs[&run].is_errand();
                let role = if is_errand { Role::change() } else { Role::action() };
                self.start(
                    Task::resumed(worker, role, lines, inputs, replies, is_asked_for),
                    is_asked_for,
                    None,
                );
            }
            GoesOn::Plan(_) => self.next_node(setup, worker, run, None, is_asked_for, None),
        }
    }

    fn line(&self, setup: &Setup, run: i64) -> Resumed {
        let change = self.ledger.runs[&run].change.as_ref();
        let placed = change.map_or(run, |change| change.order);
        let Record { inputs, scope, .. } = self.records.get(&placed).cloned().unwrap_or_default();
        let mut scope = setup.order(true).contract().unwrap().with_names(&scope);
        scope.insert("order".to_owned(), json!({"number": placed}));
        let skill = Offer { change: change.map(|change| change.kind), ..setup.order(true) };
        Resumed {
            run,
            subject: subject(self.ledger.runs[&run].case.unwrap()),
            sheet: Worksheet::of(skill, inputs, scope),
        }
    }

    fn as_if_routed(&self, setup: &Setup, facts: Facts) -> Facts {
        Facts {
            bound: vec!["order".into()],
            skills: vec![setup.order(true), setup::confirm()],
            ..facts
        }
    }

    /// Reads the snapshot and the source, and asks the gate.
    fn apply(
        &self,
        setup: &Setup,
        case: i64,
        applicant: Applicant,
        proposal: Proposal,
        closing: Closing,
    ) -> Application {
        let (facts, proposal) =
            (self.facts(setup, case), Proposal { skill: "order".into(), ..proposal });
        let is_blind =
            proposal.by == Proposer::Approver && setup.has(OldFault::ApprovesWithoutReading);
        let fresh = if is_blind { Fresh::AsInSnapshot } else { self.fresh(case) };
        let verdict = judge(setup, &facts, &proposal).and_then(|cleared| {
            match SecondLook::at(&facts, &proposal, &cleared, &fresh)? {
                Some(look) => {
                    let second = judge(setup, &look.facts, &look.proposal);
                    look.conclude(second)
                }
                None => Ok(cleared),
            }
        });
        let choice = Choice::of(
            &facts.key,
            1,
            proposal,
            verdict.as_ref().ok().map(|cleared| &cleared.draft.sheet),
        );
        let (subject, facts) = (subject(case), Arc::new(facts));
        Application {
            place: 0,
            applicant,
            subject,
            facts,
            choice,
            verdict,
            closing,
            is_unattended: false,
        }
    }

    fn start(&mut self, task: Task, is_asked_for: bool, parent: Option<Option<Box<Task>>>) {
        let (next, needs) = (Next::Step(Input::Start), self.source.clone());
        self.jobs.push(Job { task, next, is_asked_for, needs, script_calls: 0, parent });
    }

    pub fn work(&mut self, setup: &Setup, number: usize) {
        match self.jobs[number].next.clone() {
            Next::OnWire(..) => self.deliver(setup, number, true, Some(200)),
            Next::LookUp(call) => {
                let run = self.jobs[number].task.runs().next().unwrap();
                let steps = &self.ledger.action_of(&self.ledger.runs[&run]).steps;
                let is_held = steps
                    .iter()
                    .any(|step| step.call.path == call.path && self.backend.holds(&step.key));
                let reply = Reply::new(Some(200), if is_held { json!([1]) } else { json!([]) });
                self.jobs[number].next = Next::Step(Input::Reply(reply));
            }
            Next::Step(input) => {
                let job = self.jobs.remove(number);
                self.step(setup, job, input, number);
                self.repeat_old_faults(setup);
            }
        }
    }

    fn step(&mut self, setup: &Setup, mut job: Job, input: Input, number: usize) {
        let mut facts = BTreeMap::new();
        for (subject, ..) in job.task.sheets() {
            let found = self.facts(setup, subject.key.parse().unwrap());
            let skips = job.is_asked_for && setup.has(OldFault::RetrySkipsGate);
            facts.insert(
                subject.key.clone(),
                Arc::new(if skips { self.as_if_routed(setup, found) } else { found }),
            );
        }
        let Ok(effect) = self.commit(|book| {
            let mut effect = job.task.step(book, input);
            while effect == Effect::ReadFacts {
                let read = job
                    .task
                    .sheets()
                    .iter()
                    .map(|(subject, ..)| facts[&subject.key].clone())
                    .collect();
                effect = job.task.step(book, Input::Facts(read));
            }
            Ok::<_, std::convert::Infallible>(effect)
        });
        job.next = match effect {
            Effect::Send(intent) => {
                Next::OnWire(self.requests(&job, intent.call(), intent.key()), intent.attempt - 1)
            }
            Effect::Read(call) => Next::LookUp(call),
            Effect::ReadSource => {
                job.needs.clone_from(&self.source);
                let sheets = job.task.sheets();
                Next::Step(Input::Source(
                    sheets
                        .iter()
                        .map(|(subject, ..)| self.fresh(subject.key.parse().unwrap()))
                        .collect(),
                ))
            }
            Effect::Wait(_) => Next::Step(Input::Waited),
            Effect::RunScript => Next::Step(self.script(setup, &mut job, true)),
            Effect::AnswerScript(answer) => {
                let is_fine = answer.is_ok_and(|reply| reply.evidence == Evidence::Accepted);
                Next::Step(self.script(setup, &mut job, is_fine))
            }
            Effect::RunPlan(_) => {
                let (worker, run) = (job.task.worker.clone(), job.task.runs().next().unwrap());
                return self.next_node(setup, &worker, run, Some(Box::new(job.task)), false, None);
            }
            Effect::Done => return self.end_node(setup, job),
            Effect::ReadFacts => unreachable!(),
        };
        self.jobs.insert(number, job);
    }

    /// The contract reserves its `qty`, and cannot know of one that its script takes from a file.
    pub fn has_ordered_by_file(&self) -> bool {
        let mut plans = self.records.values().flat_map(|record| &record.plan);
        plans.any(|plan| plan.given["list"].digest.parse::<i64>().is_ok())
    }

    /// It makes its calls in turn, and gives up at one that fails.
    fn script(&self, setup: &Setup, job: &mut Job, is_fine: bool) -> Input {
        let calls = if setup.shape == Shape::Plan { 1 } else { 2 };
        if !is_fine || job.script_calls == calls {
            return Input::ScriptEnded(
                if is_fine { Ok(Value::Null) } else { Err("it failed".into()) },
                Vec::new(),
            );
        }
        let (_, run, sheet) = job.task.sheets()[0];
        let mut inputs = sheet.inputs.clone();
        let file = self.records[&run.unwrap()].plan.as_ref().map(|plan| &plan.given["list"].digest);
        if let Some(qty) = file.and_then(|file| file.parse::<i64>().ok()) {
            inputs["qty"] = qty.into();
        }
        let path = format!("/{}", job.script_calls);
        job.script_calls += 1;
        Input::ScriptCall(PlannedCall {
            headers: Default::default(),
            backend: "erp".into(),
            method: "POST".into(),
            path,
            body: json!({"lines": [inputs]}),
        })
    }

    /// Each with what was true when its intent was committed.
    fn requests(&mut self, job: &Job, call: &PlannedCall, key: &str) -> Vec<Request> {
        let first = &self.ledger.runs[&job.task.runs().next().unwrap()];
        if let Some(change) = &first.change {
            let (case, run, key) = (first.case.unwrap(), change.order, key.to_owned());
            let (index, is_in_bounds) = (CANCELLATION, true);
            return vec![Request {
                case,
                run,
                index,
                key,
                qty: 0,
                is_in_bounds,
                is_approved: false,
            }];
        }
        let is_old = |(order, at): &(Request, Time)| {
            order.key == key && self.true_now().since(*at) >= setup::KEY_LIFETIME
        };
        let is_expired = self.backend.orders.iter().any(is_old);
        self.has_human_error |= is_expired && job.is_asked_for;
        let index = usize::from(call.path == "/1");
        let request = |line: &Value| {
            let (case, qty) =
                (line["sku"].as_str().unwrap().parse().unwrap(), line["qty"].as_i64().unwrap());
            let run =
                self.ledger.lines_of(first).iter().find(|line| line.case == Some(case)).unwrap().id;
            let form = self.form(run);
            // The need may have risen since the source was read, and a later snapshot have shown that.
            let need = job.needs[case as usize - 1].max(self.source[case as usize - 1]);
            // A plan's nodes go by what it worked out when it began.
            let is_needed = form.qty.is_some() || job.parent.is_some() || qty <= need;
            let is_in_bounds = self.is_bound
                && self.is_published
                && (index > 0 || (form.allows(qty) && is_needed));
            Request {
                case,
                run,
                index,
                key: key.to_owned(),
                qty,
                is_in_bounds,
                is_approved: form.approved.is_some(),
            }
        };
        call.body["lines"].as_array().unwrap().iter().map(request).collect()
    }

    /// With no status, the reply is lost.
    pub fn deliver(&mut self, setup: &Setup, job: usize, lands: bool, mut status: Option<u16>) {
        let Next::OnWire(requests, attempt) = self.jobs[job].next.clone() else { return };
        for request in requests.into_iter().filter(|_| lands) {
            let mut steps = self.ledger.actions.values().flat_map(|action| &action.steps);
            let said = steps.find(|step| step.key == request.key).unwrap().attempts[attempt].last();
            self.has_human_error |= said == Some(&Evidence::NotLanded);
            self.backend.take(setup, request, self.true_now());
        }
        if status == Some(409) && setup.has(OldFault::ConflictIsRefusal) {
            status = Some(400);
        }
        let reply = status.map_or(Reply::none(Evidence::Unknown, Text::default()), |status| {
            Reply::new(Some(status), json!({}))
        });
        self.jobs[job].next = Next::Step(Input::Reply(reply));
    }

    /// A plan's nodes, one at a time and with no repairs. `stop` is what the gate had against the last one.
    fn next_node(
        &mut self,
        setup: &Setup,
        worker: &str,
        run: i64,
        parent: Option<Box<Task>>,
        is_asked_for: bool,
        stop: Option<Ending>,
    ) {
        let is_held = self.ledger.held(run, worker).is_ok();
        let plan = self.records.get_mut(&run).unwrap().plan.as_mut().unwrap();
        let Some(node) = plans::start_ready(plan, &mut HashSet::new(), usize::from(is_held)).pop()
        else {
            let outcome = plans::stopped_at(plan).map_or(Outcome::Verified, |(_, outcome)| outcome);
            let ending = stop
                .filter(|_| outcome != Outcome::Unknown)
                .unwrap_or(Ending::new(outcome, Reason::NoNodeApplies));
            let Ok(()) = self.commit(|book| {
                match parent {
                    Some(mut parent) => drop(parent.step(book, Input::PlanEnded(ending))),
                    None => machine::end(book, run, worker, &ending, Text::default()),
                }
                Ok::<_, std::convert::Infallible>(())
            });
            return;
        };
        let (case, record) = (self.ledger.runs[&run].case.unwrap(), &self.records[&run]);
        let facts = self.facts(setup, case);
        let cleared =
            clear_node(setup, &facts, record.plan.as_ref().unwrap(), &node, &record.inputs);
        let role =
            Role::node(Permission::ListedIn { plan: "order".into(), version: "v1".into() }, &node);
        let mut task = if node.has_effect {
            // Its call was admitted before, so only its sheet is wanted.
            let sheet = cleared.map_or_else(|stopped| *stopped.sheet.unwrap(), |ok| ok.draft.sheet);
            let line = Resumed { run, subject: subject(case), sheet };
            Task::resumed(
                worker,
                role,
                vec![line],
                Vec::new(),
                record.replies.clone(),
                is_asked_for,
            )
        } else {
            let application = Application {
                place: 0,
                applicant: Applicant::Run(run),
                subject: subject(case),
                facts: Arc::new(facts),
                choice: Choice::default(),
                verdict: cleared,
                closing: Closing::Never,
                is_unattended: false,
            };
            Task::new(worker, role, vec![application])
        };
        if !self.ledger.action_of(&self.ledger.runs[&run]).may_have_effect() {
            task.mark_stale();
        }
        self.start(task, is_asked_for, Some(parent));
    }

    fn end_node(&mut self, setup: &Setup, Job { mut task, parent, is_asked_for, .. }: Job) {
        let (Some(parent), Some(verdict)) = (parent, task.verdicts.pop()) else { return };
        let (run, ending, worker) = (verdict.run, verdict.ending.unwrap(), task.worker);
        if self.ledger.held(run, &worker).is_err() {
            return;
        }
        let sent = self.ledger.action_of(&self.ledger.runs[&run]);
        let nodes = &mut self.records.get_mut(&run).unwrap().plan.as_mut().unwrap().nodes;
        let node = nodes.iter_mut().find(|node| node.state == NodeState::Running).unwrap();
        let (part, sent) = (node.first_call, sent.part(node.first_call));
        node.has_effect = sent.may_have_effect();
        node.state = match ending.outcome {
            outcome if outcome.is_done() => NodeState::Verified,
            outcome if outcome == Outcome::Unknown || sent.is_in_doubt() => NodeState::Unknown,
            Outcome::NeedsApproval => NodeState::NeedsApproval,
            _ if verdict.passage == Passage::Overtaken && ending.reason == Reason::Overtaken => {
                NodeState::Pending
            }
            _ => NodeState::Failed,
        };
        self.decide(Command::Release { run, worker: worker.clone(), part });
        let is_barred = ending.outcome == Outcome::Blocked && ending.reason != Reason::Overtaken;
        self.next_node(
            setup,
            &worker,
            run,
            parent,
            is_asked_for,
            Some(ending).filter(|ending| is_barred || !ending.awaiting.is_empty()),
        );
    }

    fn repeat_old_faults(&mut self, setup: &Setup) {
        let in_doubt = self.ledger.runs.values().filter(|run| run.outcome == Outcome::Unknown);
        for (run, action) in Vec::from_iter(in_doubt.map(|run| (run.id, run.action))) {
            if setup.has(OldFault::FreesOtherLines) && action != run {
                self.ledger.runs.get_mut(&run).unwrap().outcome = Outcome::Failed;
            } else if let Some(change) = self.ledger.runs[&run].change.clone() {
                if setup.has(OldFault::RefundsUnsureCancellation) {
                    self.ledger.apply(Event::Rebooked {
                        run: change.order,
                        part: None,
                        stands: false,
                    });
                }
            } else if setup.has(OldFault::RefundsDoubt) {
                self.ledger.apply(Event::Rebooked { run, part: None, stands: false });
            }
        }
        for step in self.steps_mut().filter(|_| setup.has(OldFault::LooksTooSoon)) {
            step.lookup_after = Some(Duration::ZERO);
        }
    }

    pub fn steps_mut(&mut self) -> impl Iterator<Item = &mut crate::domain::ledger::Step> {
        self.ledger.actions.values_mut().flat_map(|action| &mut action.steps)
    }

    /// Until when a call in doubt may be on its way, if one may.
    pub fn lookup_due(&self) -> Option<Time> {
        let steps = self.ledger.actions.values().flat_map(|action| &action.steps);
        let in_doubt =
            steps.filter(|step| step.state() == crate::domain::protocol::CallState::Unknown);
        in_doubt
            .filter_map(|step| Some(step.last_sent.after(step.lookup_after?)))
            .filter(|due| *due > self.now)
            .min()
    }
}

pub fn claimant(case: i64, asker: Asker, options: ClaimOptions) -> Claimant {
    let opening =
        Opening { subject: subject(case), policy: String::new(), prompt_digest: None, snapshot: 1 };
    Claimant {
        case: Some(case),
        opening,
        nonce: String::new(),
        asker,
        options,
        wakes: false,
        set: Vec::new(),
        steps: Vec::new(),
    }
}

fn chosen() -> Closing {
    Closing::Chosen { reasoning: Text::default(), may_select_again: false }
}

fn judge(setup: &Setup, facts: &Facts, proposal: &Proposal) -> Result<Cleared, Stopped> {
    let (offer, working) = gate::candidate(facts, &proposal.skill)?;
    let mut draft = gate::fill(facts.object_type.as_deref(), offer, working, proposal)?.draft()?;
    if setup.shape == Shape::Plan {
        let node = |node: &str, after: &[&str]| {
            let after = after.iter().map(|node| node.to_string()).collect();
            PlanNode {
                spec: NodeSpec { node: node.into(), after, ..NodeSpec::default() },
                ..PlanNode::default()
            }
        };
        let given = [("list".to_owned(), Artifact::default())].into();
        let plan = Plan {
            nodes: vec![node("order", &[]), node("confirm", &["order"])],
            given,
            ..Plan::default()
        };
        let first = clear_node(setup, facts, &plan, &plan.nodes[0], &draft.sheet.inputs)?;
        let awaiting =
            first.approval.map(|approval| Consent::Call(approval.shown)).into_iter().collect();
        let (call, notes, cost, amounts, approval) =
            (draft.call.clone(), Vec::new(), None, Fields::new(), None);
        draft = draft.with_plan(Foreseen { plan, call, notes, cost, amounts, approval, awaiting });
    }
    gate::judge(facts, proposal, draft, None)
}

/// Both nodes are for the quantity among the plan's `inputs`.
fn clear_node(
    setup: &Setup,
    facts: &Facts,
    plan: &Plan,
    node: &PlanNode,
    inputs: &Fields,
) -> Result<Cleared, Stopped> {
    let offer = if node.spec.node == "order" { setup.order(true) } else { setup::confirm() };
    let set = vec![("qty".to_owned(), inputs["qty"].to_string())];
    let drafted =
        draft(facts, &offer, &Proposal { set, by: Proposer::Plan, ..Proposal::default() });
    Ok(gate::judge_node(plan, &node.spec.node, drafted?))
}
