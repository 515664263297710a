//! The one path from a proposal to a backend: the gate, the ledger, and then the work.

use anyhow::Result;

use super::Policy;
use crate::gate::{self, Cleared, Draft, Facts, Proposal, Proposer, Stopped, Warrant, Worksheet};
use crate::ledger::{Part, Refusal};
use crate::plan::{self, Driver, Foreseen, Planner};
use crate::protocol::{Authority, Outcome, PlannedCall, Reason, Step, StepStatus};
use crate::runner::{self, Choice, Ending, Refused, Run, Runner, Trace};
use crate::skill;
use crate::words::{Text, text};
use crate::workspace::{Question, Subject};

/// Where a proposal is made.
#[derive(Clone, Copy)]
pub struct Setting<'s> {
    pub runner: &'s Runner,
    pub policy: &'s Policy,
    pub subject: &'s Subject,
    pub trace: &'s Trace,
    /// None for a preview.
    pub run: Option<&'s Run>,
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
        Self { runner, policy, subject: &run.subject, trace: &run.trace, run: Some(run) }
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
        let call = Some((cleared.draft.call.clone(), cleared.draft.fingerprint()));
        let mut notes = cleared.draft.sheet.arithmetic.clone();
        let waits = cleared.approval.clone().map(|approval| {
            let mut why = approval.why;
            if cleared.draft.is_plan() {
                why = why.and(text!("Its calls: {calls}", calls = cleared.draft.call.body));
            }
            let ending = Ending::new(Outcome::NeedsApproval, Reason::NeedsApproval { why });
            Ending { awaiting: vec![approval.fingerprint], ..ending }
        });
        let passed = match waits {
            Some(_) => text!("bound, published, inputs valid, approved"),
            None => text!("bound, published, inputs valid"),
        };

        let Some(run) = self.run.filter(|run| run.case.is_some()) else {
            if let Some(waits) = waits {
                return self.stop(choice, call, waits);
            }
            self.trace.add(Step::Gate, StepStatus::Done, passed, notes)?;
            let PlannedCall { method, path, body, .. } = cleared.draft.call;
            let ending = Ending::new(Outcome::Previewed, Reason::Previewed { method, path, body });
            return Ok(Acted { choice, call, ending, reach: Reach::Stopped });
        };
        if let Some(held) = &cleared.draft.reservation {
            let amount = held.amount.normalize();
            notes.push(text!("reserved {amount} of {key}", amount, key = held.key));
        }
        let terms = (Warrant::Candidate, Part::default(), None);
        let covers = foreseen.as_ref().map(|own| own.awaiting.clone()).unwrap_or_default();
        let admitted = runner::admit(self.runner, run, (&facts, question), cleared, terms, covers);
        let mut admission = match (admitted.await?, waits) {
            (Ok(admission), _) => admission,
            (Err(Refusal::NotApproved), Some(waits)) => return self.stop(choice, call, waits),
            (Err(Refusal::Stopped(reason)), _) => {
                let is_cancelled = matches!(reason, Reason::Cancelled { .. });
                let outcome = if is_cancelled { Outcome::Rejected } else { Outcome::Blocked };
                return self.stop(choice, call, Ending::new(outcome, reason));
            }
            (Err(other), _) => return Err(Refused(other).into()),
        };
        choice.store(&mut admission.ledger_tx, run).await?;
        if let Some(foreseen) = &foreseen {
            plan::record::save(&mut admission.ledger_tx.tx, run.id, &foreseen.plan).await?;
        }
        self.trace.add(Step::Gate, StepStatus::Done, passed, notes)?;
        let line = admission.commit().await?;
        let ending = match foreseen {
            Some(Foreseen { plan, .. }) => Box::pin(self.driver(run).drive(plan)).await?,
            None => runner::perform(line).await?,
        };
        Ok(Acted { choice, call, ending, reach: Reach::Admitted })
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
        let mut draft = match runner::examine(config, facts, candidate, proposal).await? {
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
            && ending.outcome != Outcome::Rejected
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
