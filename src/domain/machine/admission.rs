//! Lets in what the gate has cleared: one piece of work alone, or many as the lines of one call.

use std::sync::Arc;

use indexmap::IndexMap;
use rust_decimal::Decimal;

use super::closing::{end, note_reads};
use super::source::source_changed;
use super::task::Line;
use super::{
    Book, Choice, Claimant, Claimed, Closing, Effect, Ending, Entry, Fresh, Passage, Subject, Task,
    Verdict, claim,
};
use crate::domain::expr;
use crate::domain::gate::{
    self, Cleared, Draft, Facts, Permission, Proposer, Stopped, Work, Worksheet,
};
use crate::domain::ledger::{Account, Clearance, Command, Consent, Ledger, Overrun, Part, Refusal};
use crate::domain::protocol::{
    Amount, Outcome, PlanNode, PlannedCall, Reason, Step, StepStatus, TraceEvent, text_of,
};
use crate::support::words::{Text, text};

/// A proposal, with what the gate made of it.
#[derive(Clone)]
pub struct Application {
    /// Its verdict has the same.
    pub place: usize,
    pub applicant: Applicant,
    pub subject: Subject,
    pub facts: Arc<Facts>,
    pub choice: Choice,
    pub verdict: Result<Cleared, Stopped>,
    pub closing: Closing,
    /// No person is looking, so the holds apply to it.
    pub is_unattended: bool,
}

#[derive(Clone)]
pub enum Applicant {
    Run(i64),
    /// It is claimed in the transaction that admits it.
    New(Box<Claimant>),
}

/// What a piece of work is to its run.
#[derive(Clone)]
pub struct Role {
    pub permission: Permission,
    pub part: Part,
    pub node: Option<Box<PlanNode>>,
}

impl Role {
    /// The whole of its action.
    pub fn action() -> Self {
        Self { permission: Permission::Candidate, part: Part::default(), node: None }
    }

    /// The steps that change an earlier order.
    pub fn change() -> Self {
        Self { permission: Permission::Placed, ..Self::action() }
    }

    pub fn node(permission: Permission, node: &PlanNode) -> Self {
        let part = Part { number: node.first_call, task: node.spec.node.clone() };
        Self { permission, part, node: Some(Box::new(node.clone())) }
    }

    /// None for work that calls no backend itself.
    pub fn account(&self, sheet: &Worksheet, work: &Work, ledger: &Ledger) -> Option<Account> {
        let contract = sheet.skill.contract().ok()?;
        let skill = sheet.skill.entry.id.clone();
        let route = match (&self.permission, work) {
            (Permission::Harmless | Permission::Placed, _) | (_, Work::Plan(_)) => return None,
            (Permission::ListedIn { plan, .. }, _) => plan.clone(),
            (Permission::Candidate, _) => skill.clone(),
        };
        let backend = contract.backend.clone()?;
        let further = contract.backends().filter(|name| **name != backend);
        let further_backends = further.cloned().collect();
        let value = |each: &String| {
            let value = expr::evaluate(each, &sheet.scope).unwrap_or_default();
            (each.clone(), text_of(&value))
        };
        let values = ledger.budgets.iter().flat_map(|budget| &budget.each).map(value).collect();
        Some(Account { further_backends, backend, skill, route, values })
    }
}

impl Application {
    pub(super) fn run(&self) -> Option<i64> {
        if let Applicant::Run(run) = self.applicant { Some(run) } else { None }
    }
}

/// Those that agree on their group share a task, which stands where the first of them did.
pub fn into_tasks(worker: &str, applications: Vec<Application>) -> Vec<Task> {
    let mut tasks: Vec<Vec<Application>> = Vec::new();
    let mut filling = IndexMap::new();
    for application in applications {
        let group =
            application.verdict.as_ref().ok().and_then(|cleared| cleared.draft.group.clone());
        let open = group.as_ref().and_then(|group| {
            filling.get(group).copied().filter(|place: &usize| tasks[*place].len() < group.max)
        });
        match open {
            Some(place) => tasks[place].push(application),
            None => {
                filling.extend(group.map(|group| (group, tasks.len())));
                tasks.push(vec![application]);
            }
        }
    }
    tasks.into_iter().map(|lines| Task::new(worker, Role::action(), lines)).collect()
}

/// What would become of it if it were sent now, and the gate's step in its trace.
pub fn foresee(book: &Book, verdict: &Result<Cleared, Stopped>) -> (Ending, TraceEvent) {
    let ending = match verdict {
        Err(stopped) => Ending::new(stopped.outcome(), stopped.reason.clone()),
        Ok(cleared @ Cleared { draft, approval }) => {
            let role = Role::action();
            // A plan is weighed as a whole here, since nothing tells its nodes apart yet.
            let account = role.account(&draft.sheet, &Work::Steps, &book.ledger);
            let overruns = account.map_or_else(Vec::new, |account| {
                book.ledger.overruns(&role.part, &account, draft.sheet.cost().ok())
            });
            if approval.is_none() && overruns.is_empty() {
                let PlannedCall { method, path, body, .. } = draft.call.clone();
                let reason = Reason::Previewed { method, path, body };
                return (Ending::new(Outcome::Previewed, reason), passed(book, cleared, false));
            }
            waiting(book, cleared, overruns)
        }
    };
    let step = refused(book, verdict, &ending);
    (ending, step)
}

impl Task {
    pub(super) fn admit(&mut self, book: &mut Book) -> Result<Effect, Refusal> {
        let has_effects = self.role.permission.is_gated() && !self.sheets().is_empty();
        if has_effects && self.checks.is_stale && self.checks.source.is_none() {
            return Ok(Effect::ReadSource);
        }
        // A node's facts were read for its own inputs, and do not hold its plan.
        let is_current = |application: &Application| {
            application.facts.stamp == book.stamp && self.role.node.is_none()
        };
        if has_effects && self.checks.facts.is_none() && !self.applications.iter().all(is_current) {
            return Ok(Effect::ReadFacts);
        }
        self.judge_as_a_whole(book);
        self.let_all_in(book)?;
        self.checks.permitted = Some(book.stamp.clone());
        (self.checks.is_stale, self.checks.fresh_at) = (false, book.now);
        self.begin_work(book)
    }

    pub(super) fn let_all_in(&mut self, book: &mut Book) -> Result<(), Refusal> {
        let mut facts = self.checks.facts.take().into_iter().flatten();
        let mut source = self.checks.source.take().into_iter().flatten();
        for mut application in std::mem::take(&mut self.applications) {
            let (latest, fresh) = match application.verdict {
                Ok(_) => (facts.next(), source.next()),
                Err(_) => (None, None),
            };
            let Some(run) = self.claim_for(book, &mut application) else { continue };
            match self.let_in(book, run, &application, latest.as_deref(), fresh) {
                Ok(()) => self.add_line(book, run, application),
                Err(ending) => self.refuse(book, run, application, *ending),
            }
        }
        if self.lines.len() > 1 {
            let runs = self.runs().collect();
            book.decide(Command::Join { runs, worker: self.worker.clone() })?;
        }
        Ok(())
    }

    /// None if it gets no run to go on with.
    fn claim_for(&mut self, book: &mut Book, application: &mut Application) -> Option<i64> {
        let claimant = match std::mem::replace(&mut application.applicant, Applicant::Run(0)) {
            Applicant::Run(run) => return Some(run),
            Applicant::New(claimant) => claimant,
        };
        // The lines of one call take one place under the rate cap.
        let room = book.ledger.dispatch_room;
        book.ledger.dispatch_room += i64::from(!self.lines.is_empty());
        let claimed = claim(book, &self.worker, *claimant);
        book.ledger.dispatch_room = book.ledger.dispatch_room.min(room);
        match claimed {
            Claimed::Granted(run) => return Some(run),
            Claimed::Refused(run) => self.verdicts.push(Verdict::of_ended(application.place, run)),
            Claimed::HeldBack => {}
        }
        None
    }

    /// `latest` and `fresh` are there if the data may have moved since the gate judged.
    fn let_in(
        &self,
        book: &mut Book,
        run: i64,
        application: &Application,
        latest: Option<&Facts>,
        fresh: Option<Fresh>,
    ) -> Result<(), Box<Ending>> {
        let cleared @ Cleared { draft, approval } = match &application.verdict {
            Ok(cleared) => cleared,
            Err(stopped) => {
                return Err(Ending::new(stopped.outcome(), stopped.reason.clone()).into());
            }
        };
        let mut gate = self.still_stands(application, &draft.sheet, latest, fresh);
        // A hold may have begun since the claim. A plan that is under way is not left half done for it.
        if let Some(hold) = book.ledger.hold.clone().filter(|_| application.is_unattended) {
            gate = Err(hold);
        }
        let has_case = book.ledger.run(run).is_ok_and(|run| run.case.is_some());
        if let Some(why) = self.under_minimum.clone().filter(|_| application.is_unattended) {
            gate = gate.and(Err(Reason::UnderMinimum { why }));
        }
        let order = draft.sheet.order(&application.facts.scope, book.now, book.calendar);
        let clearance = Clearance {
            counted: draft.sheet.counted(),
            rushes: order.as_ref().and_then(|order| draft.sheet.rush(order.due)),
            order: order.map(Box::new),
            gate,
            has_effects: self.role.permission.is_gated(),
            approval: approval.as_ref().map(|approval| approval.shown.clone()),
            covers: match &draft.work {
                Work::Plan(foreseen) => foreseen.awaiting.clone(),
                Work::Steps | Work::Script => Vec::new(),
            },
            reservation: draft.reservation.clone().map(|wanted| match latest {
                Some(facts) => draft.sheet.within_limit_of(&facts.scope, wanted),
                None => wanted,
            }),
            account: self
                .role
                .account(&draft.sheet, &draft.work, &book.ledger)
                .filter(|_| has_case),
            cost: draft.sheet.cost().ok(),
        };
        let (worker, part) = (self.worker.clone(), self.part().clone());
        Err(Box::new(
            match book.decide(Command::Admit { run, worker, part, clearance: Box::new(clearance) })
            {
                Ok(()) => return Ok(()),
                Err(Refusal::NotApproved) => waiting(book, cleared, Vec::new()),
                Err(Refusal::OverBudget(overruns)) => waiting(book, cleared, overruns),
                Err(Refusal::Stopped(reason @ Reason::Cancelled { .. })) => {
                    Ending::new(Outcome::Rejected, reason)
                }
                Err(Refusal::Stopped(reason)) => Ending::new(Outcome::Blocked, reason),
                Err(_) => Ending::new(Outcome::Blocked, Reason::NotRecorded),
            },
        ))
    }

    /// A stream makes new snapshots all the time, mostly about other rows.
    fn still_stands(
        &self,
        Application { facts, subject, .. }: &Application,
        sheet: &Worksheet,
        latest: Option<&Facts>,
        fresh: Option<Fresh>,
    ) -> Result<(), Reason> {
        let is_prepared = sheet.skill.contract().is_ok_and(|contract| contract.prepare.is_some());
        let has_moved = |now| {
            gate::recheck(sheet, now).is_err()
                || (is_prepared && !gate::differences(sheet, now).is_empty())
        };
        if let Some(latest) = latest {
            gate::permit(latest, &sheet.skill, &self.role.permission, false)?;
            let is_alike = (&latest.rules, latest.is_awake) == (&facts.rules, facts.is_awake);
            if latest.stamp != facts.stamp && (!is_alike || has_moved(&latest.scope)) {
                return Err(Reason::Overtaken);
            }
        }
        match fresh.map(|fresh| fresh.over(&facts.scope, &subject.key)).transpose()?.flatten() {
            Some(now) if gate::recheck(sheet, &now).is_err() => Err(source_changed(sheet, &now)),
            _ => Ok(()),
        }
    }

    fn add_line(&mut self, book: &mut Book, run: i64, application: Application) {
        let Application { place, subject, facts, choice, verdict, closing, .. } = application;
        let Ok(cleared) = verdict else { return };
        let mut step = passed(book, &cleared, true);
        let grounds = Some(Arc::new((facts, choice.proposal.clone())));
        match &self.role.node {
            Some(node) => {
                step.detail = text!("may run within the plan; inputs valid");
                step.notes.truncate(cleared.draft.sheet.arithmetic.len());
                book.entries.push(Entry::NodeStarted { run, node: node.clone() });
            }
            None => book.entries.push(Entry::Choice { run, choice: Box::new(choice) }),
        }
        self.trace(book, run, step);
        let Draft { sheet, call, group, work, .. } = cleared.draft;
        let mut call = Some(call).filter(|_| group.is_none());
        if let Work::Plan(foreseen) = &work {
            book.entries.push(Entry::Plan { run, plan: Box::new(foreseen.plan.clone()) });
            call = None;
        }
        self.work = work;
        self.inputs.push(sheet.inputs.clone().into());
        self.lines.push(Line {
            place,
            run,
            subject,
            sheet: Arc::new(sheet),
            closing,
            grounds,
            call,
        });
    }

    fn refuse(&mut self, book: &mut Book, run: i64, application: Application, mut ending: Ending) {
        use Reason::{Cancelled, Excluded, NotBound, Overtaken, Reserved};
        let Application { place, facts, choice, verdict, closing, .. } = application;
        let has_lost_a_race = verdict.is_ok()
            && matches!(
                ending.reason,
                NotBound { .. } | Excluded { .. } | Overtaken | Reserved { .. }
            );
        let stays_in_hand = match closing {
            Closing::Chosen { may_select_again: again, .. }
            | Closing::Approved { may_try_again: again, .. } => again && has_lost_a_race,
            Closing::TakenUp | Closing::IfAdmitted | Closing::Never => true,
        };
        let is_void = choice.proposal.by == Proposer::Approver
            && ending.outcome != Outcome::NeedsApproval
            && !matches!(ending.reason, Cancelled { .. });
        if is_void && !stays_in_hand {
            let reason = Box::new(ending.reason);
            ending = Ending::new(Outcome::Blocked, Reason::ApprovalVoid { reason });
        }
        // With no skill, the step that selects has said why. A plan says it of its nodes.
        if !choice.proposal.skill.is_empty() && self.role.node.is_none() {
            book.trace(run, refused(book, &verdict, &ending));
        }
        let account = Text::from(ending.reason.clone());
        let mut choice = Some(Box::new(choice));
        if let Some(choice) = choice.take_if(|_| !stays_in_hand) {
            if book.ledger.held(run, &self.worker).is_ok() {
                note_reads(book, run, &facts, &choice.proposal, &ending);
                // A run whose approval is void keeps the inputs that were put up for it.
                book.entries.extend((!is_void).then_some(Entry::Choice { run, choice }));
            }
            let explanation = closing.explanation(&ending.reason, account.clone());
            end(book, run, &self.worker, &ending, explanation);
        }
        let passage = if has_lost_a_race { Passage::Overtaken } else { Passage::Stopped };
        self.verdicts.push(Verdict { place, run, passage, ending: Some(ending), account, choice });
    }
}

/// What the trace says of a gate that lets it through.
fn passed(book: &Book, Cleared { draft, approval }: &Cleared, reserves: bool) -> TraceEvent {
    let mut notes = draft.sheet.arithmetic.clone();
    if let Some(held) = draft.reservation.as_ref().filter(|_| reserves) {
        let amount = held.amount.normalize();
        notes.push(text!("reserved {amount} of {key}", amount, key = held.key));
    }
    let detail = match approval {
        Some(_) => text!("bound, published, inputs valid, approved"),
        None => text!("bound, published, inputs valid"),
    };
    book.step(Step::Gate, StepStatus::Done, detail).with_notes(notes)
}

fn refused(book: &Book, verdict: &Result<Cleared, Stopped>, ending: &Ending) -> TraceEvent {
    let sheet = match verdict {
        Ok(cleared) => Some(&cleared.draft.sheet),
        Err(stopped) => stopped.sheet.as_deref(),
    };
    let notes = sheet.map(|sheet| sheet.arithmetic.clone()).unwrap_or_default();
    book.step(Step::Gate, ending.outcome.status(), ending.reason.clone()).with_notes(notes)
}

/// It waits for a yes to its call, and to each budget that it would pass.
fn waiting(book: &Book, Cleared { draft, approval }: &Cleared, overruns: Vec<Overrun>) -> Ending {
    let (shown, mut why) = match approval.clone() {
        Some(approval) => (approval.shown, approval.why),
        None => (draft.shown(), Text::default()),
    };
    if let Work::Plan(_) = draft.work {
        why = why.and(text!("Its calls: {calls}", calls = draft.call.body));
    }
    let reason = if overruns.is_empty() {
        Reason::NeedsApproval { why }
    } else {
        Reason::OverBudget { why: in_words(&overruns, draft.sheet.cost(), &book.currency).and(why) }
    };
    let awaiting =
        [Consent::Call(shown)].into_iter().chain(overruns.into_iter().map(Consent::Overrun));
    Ending { awaiting: awaiting.collect(), ..Ending::new(Outcome::NeedsApproval, reason) }
}

pub(super) fn in_words(overruns: &[Overrun], cost: Result<Decimal, Text>, currency: &str) -> Text {
    let sentence = |Overrun { budget, by, .. }: &Overrun| match cost.clone() {
        Ok(cost) => text!(
            "It needs approval, as its {cost} would pass the budget {budget} by {by}.",
            cost = Amount(cost).money(currency),
            budget,
            by = Amount(by.unwrap_or_default()).money(currency)
        ),
        Err(why) => text!(
            "It needs approval, as the budget {budget} applies and its cost is not known: {why}.",
            budget,
            why
        ),
    };
    Text::join(" ", overruns.iter().map(sentence))
}
