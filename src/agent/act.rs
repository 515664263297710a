//! The one path from a proposal to a backend: the gate, the ledger, and then the work.

use anyhow::Result;

use super::Policy;
use super::together::Seat;
use crate::gate::{
    self, Basis, Cleared, Draft, Facts, Proposal, Proposer, Stopped, Warrant, Worksheet,
};
use crate::ledger::{Overrun, Part, Refusal};
use crate::plan::{self, Driver, Foreseen, Planner};
use crate::protocol::{Authority, Outcome, PlannedCall, Reason, Step, StepStatus};
use crate::runner::{self, Applicant, Choice, Ending, Refused, Run, Runner, Trace, spending};
use crate::words::{Text, text};
use crate::workspace::{Question, Subject};
use crate::{binding, skill};

/// Where a proposal is made.
#[derive(Clone, Copy)]
pub struct Setting<'s> {
    pub runner: &'s Runner,
    pub policy: &'s Policy,
    pub subject: &'s Subject,
    pub trace: &'s Trace,
    /// None for a preview.
    pub run: Option<&'s Run>,
    /// For a run that may share its call.
    pub seat: Option<&'s Seat>,
}

pub struct Acted {
    pub choice: Choice,
    /// The call, with its fingerprint.
    pub call: Option<(PlannedCall, String)>,
    pub ending: Ending,
    pub reach: Reach,
}

#[derive(PartialEq)]
pub enum Reach {
    Stopped,
    /// The data or a reservation moved under it, so selecting again may succeed.
    Overtaken,
    /// The choice is on record, and the work was begun.
    Admitted,
}

impl<'s> Setting<'s> {
    pub fn of(runner: &'s Runner, policy: &'s Policy, run: &'s Run) -> Self {
        Self {
            runner,
            policy,
            subject: &run.subject,
            trace: &run.trace,
            run: Some(run),
            seat: None,
        }
    }

    /// What the gate would say, with nothing traced, stored or sent.
    pub async fn try_out(self, proposal: Proposal) -> Result<Acted> {
        Setting { trace: &Trace::default(), run: None, ..self }.act(proposal).await
    }

    pub async fn act(self, proposal: Proposal) -> Result<Acted> {
        let skills = [skill::id_of(&proposal.skill)];
        let own_run = self.run.map(|run| run.id);
        let question = Question { skills: Some(&skills), own_run, ..Question::default() };
        let facts = self.runner.workspace.facts(self.subject, question).await?;
        let judged = self.judge(&facts, &proposal).await?;
        let mut choice = Choice { snapshot: facts.snapshot, proposal, sheet: None };
        let (cleared, foreseen) = match judged {
            Ok(judged) => judged,
            Err(stopped) => {
                let ending = Ending::new(stopped.outcome(), stopped.reason);
                choice.sheet = stopped.sheet.map(|sheet| *sheet);
                return self.stop(choice, None, ending);
            }
        };
        choice.sheet = Some(cleared.draft.sheet.clone());
        let judged = cleared.clone();
        let call = Some((judged.draft.call.clone(), judged.draft.fingerprint()));
        let Some(run) = self.run.filter(|run| run.case.is_some()) else {
            let overruns = spending::foresee(&self.runner.workspace, &judged.draft.sheet).await?;
            if judged.approval.is_some() || !overruns.is_empty() {
                return self.stop(choice, call, self.waiting(&facts, judged, overruns));
            }
            let (detail, notes) = self.passed(&judged, false);
            self.trace.add(Step::Gate, StepStatus::Done, detail, notes)?;
            let PlannedCall { method, path, body, .. } = judged.draft.call;
            let ending = Ending::new(Outcome::Previewed, Reason::Previewed { method, path, body });
            return Ok(Acted { choice, call, ending, reach: Reach::Stopped });
        };

        let (basis, passed) = (facts.basis(), self.passed(&judged, true));
        let verdict = match self.seat.zip(cleared.draft.group.clone()) {
            Some((seat, group)) => {
                let applicant =
                    Applicant { run: run.clone(), basis, cleared, choice: choice.clone(), passed };
                seat.wait(group, applicant).await?
            }
            None => self.send(run, (&basis, question), cleared, &choice, foreseen, passed).await?,
        };
        let ending = match verdict {
            Ok(ending) => return Ok(Acted { choice, call, ending, reach: Reach::Admitted }),
            Err(Refusal::NotApproved) => self.waiting(&facts, judged, Vec::new()),
            Err(Refusal::OverBudget(overruns)) => self.waiting(&facts, judged, overruns),
            Err(Refusal::Stopped(reason @ Reason::Cancelled { .. })) => {
                Ending::new(Outcome::Rejected, reason)
            }
            Err(Refusal::Stopped(reason)) => Ending::new(Outcome::Blocked, reason),
            Err(other) => return Err(Refused(other).into()),
        };
        self.stop(choice, call, ending)
    }

    /// By itself, as one call, a script or a plan.
    async fn send(
        self,
        run: &Run,
        seen: (&Basis, Question<'_>),
        cleared: Cleared,
        choice: &Choice,
        foreseen: Option<Foreseen>,
        (detail, notes): (Text, Vec<Text>),
    ) -> Result<Result<Ending, Refusal>> {
        let terms = (Warrant::Candidate, Part::default(), None);
        let covers = foreseen.as_ref().map(|own| own.awaiting.clone()).unwrap_or_default();
        let mut admission =
            match runner::admit(self.runner, run, seen, cleared, terms, covers).await? {
                Ok(admission) => admission,
                Err(refusal) => return Ok(Err(refusal)),
            };
        choice.store(&mut admission.ledger_tx, run).await?;
        if let Some(foreseen) = &foreseen {
            plan::record::save(&mut admission.ledger_tx.tx, run.id, &foreseen.plan).await?;
        }
        self.trace.add(Step::Gate, StepStatus::Done, detail, notes)?;
        let line = admission.commit().await?;
        Ok(Ok(match foreseen {
            Some(Foreseen { plan, .. }) => Box::pin(self.driver(run).drive(plan)).await?,
            None => runner::perform(line).await?,
        }))
    }

    /// What the trace says of a gate that lets it through.
    fn passed(self, Cleared { draft, approval }: &Cleared, reserves: bool) -> (Text, Vec<Text>) {
        let mut notes = draft.sheet.arithmetic.clone();
        if let Some(held) = draft.reservation.as_ref().filter(|_| reserves) {
            let amount = held.amount.normalize();
            notes.push(text!("reserved {amount} of {key}", amount, key = held.key));
        }
        match approval {
            Some(_) => (text!("bound, published, inputs valid, approved"), notes),
            None => (text!("bound, published, inputs valid"), notes),
        }
    }

    /// The grounds come first among what is awaited, and then a waiver for each budget.
    fn waiting(
        self,
        facts: &Facts,
        Cleared { draft, approval }: Cleared,
        overruns: Vec<Overrun>,
    ) -> Ending {
        let mut why = approval.map(|approval| approval.why).unwrap_or_default();
        if draft.is_plan() {
            why = why.and(text!("Its calls: {calls}", calls = draft.call.body));
        }
        let mut reason = Reason::NeedsApproval { why: why.clone() };
        if !overruns.is_empty() {
            let currency = &self.runner.workspace.config.currency;
            reason = Reason::OverBudget {
                why: spending::in_words(&overruns, &draft.sheet, currency).and(why),
            };
        }
        let grounds = gate::grounds(facts, &draft.sheet, &draft.call);
        let awaiting = [grounds].into_iter().chain(overruns.into_iter().map(|own| own.waiver));
        Ending { awaiting: awaiting.collect(), ..Ending::new(Outcome::NeedsApproval, reason) }
    }

    pub fn driver(self, run: &Run) -> Driver {
        Driver::new(self.runner, run, self.policy.follower())
    }

    async fn judge(
        self,
        facts: &Facts<'_>,
        proposal: &Proposal,
    ) -> Result<Result<(Cleared, Option<Foreseen>), Stopped>> {
        let candidate = match gate::candidate(facts, &proposal.skill) {
            Ok(candidate) => candidate,
            Err(reason) => return Ok(Err(reason.into())),
        };
        let config = &self.runner.workspace.config;
        let mut draft =
            match binding::examine(config, facts.object_type, candidate, proposal).await? {
                Ok(draft) => draft,
                Err(stopped) => return Ok(Err(stopped)),
            };
        let mut further = self.names_another(&draft.sheet, facts.snapshot).await?;
        let mut plan = None;
        if draft.sheet.skill.contract()?.is_planned() {
            let foreseen = match Box::pin(self.foresee(&draft.sheet)).await? {
                Ok(foreseen) => plan.insert(foreseen),
                Err(why) => return Ok(Err(draft.sheet.stop(Reason::PlanCannotStart { why }))),
            };
            draft.sheet.arithmetic.append(&mut foreseen.notes);
            draft.sheet.cost_of_nodes = foreseen.cost;
            further = foreseen.approval.take();
            // The nodes reserve for themselves.
            draft = Draft { call: foreseen.call.clone(), reservation: None, ..draft };
        }
        Ok(gate::judge(facts, proposal, draft, further).map(|cleared| (cleared, plan)))
    }

    async fn foresee(self, sheet: &Worksheet) -> Result<Result<Foreseen, Text>> {
        let inputs = &sheet.skill.contract()?.inputs;
        let mut set = sheet.inputs.clone();
        set.retain(|name, _| inputs.iter().any(|own| own.name == *name && own.is_editable()));
        let scope = sheet.scope.clone();
        let plan = plan::of_skill(Authority::Bound, &sheet.skill, scope, set, Default::default());
        let workspace = &self.runner.workspace;
        Planner { workspace, subject: self.subject, run: self.run }.foresee(plan).await
    }

    /// Why a policy's value for a slot needs approval: it is the key of some other instance.
    async fn names_another(self, sheet: &Worksheet, snapshot: i64) -> Result<Option<Text>> {
        let Subject { object_type, key } = self.subject;
        let view = self.runner.workspace.view(snapshot);
        for (name, value) in &sheet.unanchored {
            let other = value.trim();
            if other != key && view.get(object_type, other).await?.is_some() {
                return Ok(Some(text!(
                    "It needs approval, as {name} names {other}, and this run is for {key}.",
                    name,
                    other,
                    key
                )));
            }
        }
        Ok(None)
    }

    fn stop(
        self,
        choice: Choice,
        call: Option<(PlannedCall, String)>,
        mut ending: Ending,
    ) -> Result<Acted> {
        use Reason::{Excluded, NotBound, Overtaken, Reserved};
        let has_moved = matches!(
            ending.reason,
            NotBound { .. } | Excluded { .. } | Overtaken | Reserved { .. }
        );
        if matches!(choice.proposal.by, Proposer::Approver(_))
            && !matches!(ending.reason, Reason::Cancelled { .. } | Reason::OverBudget { .. })
        {
            let reason = Box::new(ending.reason);
            ending = Ending::new(Outcome::Blocked, Reason::ApprovalVoid { reason });
        }
        let notes = choice.sheet.as_ref().map(|own| own.arithmetic.clone()).unwrap_or_default();
        self.trace.add(Step::Gate, ending.outcome.status(), ending.reason.clone(), notes)?;
        // A dry run must not join the queue of what waits on a person.
        if self.run.is_some_and(|run| run.case.is_none()) && ending.outcome != Outcome::Blocked {
            ending = Ending::new(Outcome::Previewed, ending.reason);
        }
        let reach = if has_moved { Reach::Overtaken } else { Reach::Stopped };
        Ok(Acted { choice, call, ending, reach })
    }
}
