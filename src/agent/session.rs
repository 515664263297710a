//! One run as its policy sees it: the instance, the snapshot, and one chance to execute a skill.

use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::Value;

use super::Policy;
use super::briefing::Briefing;
use super::together::Mailbox;
use super::tools::{self, Execution};
use crate::action::act::{self, Acted, Entrant, Submission};
use crate::action::runner::{self, HeldRun, Pace, Runner, Trace};
use crate::data::graph::Instance;
use crate::domain::bkn::ObjectType;
use crate::domain::gate::{Facts, Proposal};
use crate::domain::machine::{Choice, Closing, Ending, Passage, Subject};
use crate::domain::protocol::{CandidateSet, ModelAdvice, Outcome, Reason, RunRecord};
use crate::routing::workspace::Question;
use crate::support::words::Text;

pub struct Session<'s> {
    pub runner: &'s Runner,
    pub policy: &'s Policy,
    pub run: &'s HeldRun,
    pub trace: &'s Trace,
    /// For a run that may share its call.
    pub mailbox: Option<&'s Mailbox>,
    pub object_type: &'s ObjectType,
    pub instance: Instance,
    /// The snapshot that the policy reads. The gate always takes the latest.
    pub version: i64,
    /// What the person asked for: `skill` is empty unless they chose one. The policy adds the rest.
    pub asked_for: Proposal,
    /// What the model told the person who asks. It is then not asked again.
    pub advice: Option<ModelAdvice>,
    /// What came of the latest attempt to execute.
    pub acted: Option<Acted>,
}

impl<'s> Session<'s> {
    pub fn new(
        (runner, policy): (&'s Runner, &'s Policy),
        run: &'s HeldRun,
        (object_type, instance): (&'s ObjectType, Instance),
        version: i64,
        asked_for: Proposal,
    ) -> Self {
        let (trace, mailbox, acted) = (&run.trace, None, None);
        Self {
            runner,
            policy,
            run,
            trace,
            mailbox,
            object_type,
            instance,
            version,
            asked_for,
            advice: None,
            acted,
        }
    }

    /// The outcome is fixed: work was begun, or it waits for approval.
    pub fn is_settled(&self) -> bool {
        self.acted.as_ref().is_some_and(|Acted { ending, passage, .. }| {
            let may_try_again = matches!(ending.outcome, Outcome::Blocked | Outcome::NeedsInput)
                || matches!(ending.reason, Reason::NeedsInput { .. });
            *passage == Passage::Admitted || !may_try_again
        })
    }

    /// On the latest snapshot. If the instance is gone from it, the gate will say so.
    pub async fn start_over(&mut self) -> Result<()> {
        let view = self.runner.workspace.latest_view().await?;
        if let Some(instance) = view.get(&self.object_type.id, &self.instance.key).await? {
            self.instance = instance;
        }
        self.version = view.version;
        self.acted = None;
        Ok(())
    }

    pub fn subject(&self) -> &Subject {
        &self.run.subject
    }

    pub async fn latest_facts(&self) -> Result<Facts> {
        let question = Question { own_run: Some(self.run.id), ..Question::default() };
        self.runner.workspace.facts(self.subject(), question).await
    }

    /// Acts on the run's own instance.
    pub async fn propose(
        &mut self,
        execution: &Execution,
        facts: Facts,
        closing: Closing,
    ) -> Result<&Acted> {
        let proposal = Proposal {
            skill: execution.skill_id.clone(),
            inputs: execution.inputs.clone().unwrap_or_default(),
            entry_shell: execution.entry_shell.clone(),
            ..self.asked_for.clone()
        };
        let acted = if self.run.case.is_none() {
            self.dry_run(facts, proposal).await?
        } else {
            let entrant = Entrant::Run(self.run.clone());
            let submission =
                Submission { entrant, facts, proposal, no_choice: None, closing, bundle: 0 };
            match self.mailbox {
                Some(mailbox) => mailbox.submit(submission).await?,
                None => {
                    let actor = self.policy.actor(self.runner);
                    let acted =
                        act::submit(&actor, vec![submission], Pace::ONE_BY_ONE).await?.pop();
                    acted.flatten().context("the run was held back")??
                }
            }
        };
        // Whoever lost a race must see what the winner left.
        self.version = self.runner.workspace.snapshot().await?.version;
        Ok(self.acted.insert(acted))
    }

    async fn dry_run(&self, facts: Facts, proposal: Proposal) -> Result<Acted> {
        let (workspace, subject) = (&*self.runner.workspace, self.subject());
        let act::Preview { mut ending, step, sheet, call } =
            act::preview(workspace, subject, Some(self.run), &facts, &proposal).await?;
        self.trace.push(step)?;
        // It must not join the queue of what waits on a person.
        if ending.outcome != Outcome::Blocked {
            ending = Ending::new(Outcome::Previewed, ending.reason);
        }
        let snapshot = facts.stamp.snapshot;
        Ok(Acted {
            call: call.map(|(call, _)| call),
            account: ending.reason.clone().into(),
            ending,
            passage: Passage::Stopped,
            run: None,
            choice: Some(Choice::of(&subject.key, snapshot, proposal, sheet.as_ref())),
            record: None,
        })
    }

    /// For a model's use of the tool. It gives the tool's result.
    pub async fn execute(&mut self, execution: &Execution) -> Result<Value> {
        let (started, facts) = (Instant::now(), self.latest_facts().await?);
        let Acted { ending, call, .. } =
            self.propose(execution, facts, Closing::IfAdmitted).await?;
        let told = (ending.outcome, &Text::from(ending.reason.clone()), &ending.result);
        Ok(tools::execution_result(execution, call.as_ref(), told, started.elapsed()))
    }

    /// Unless the machine has ended the run already.
    pub async fn finish(&mut self, ending: &Ending, explanation: Text) -> Result<RunRecord> {
        let choice = match &mut self.acted {
            Some(Acted { record: Some(record), .. }) => return Ok(record.clone()),
            Some(acted) => acted.choice.take(),
            None => Some(Choice::of("", self.version, self.asked_for.clone(), None)),
        };
        runner::finish(self.runner, self.run, choice, ending, explanation).await
    }

    /// The trace keeps what it showed.
    pub async fn briefing(&self, set: CandidateSet) -> Result<Briefing> {
        let workspace = &self.runner.workspace;
        let mut briefing =
            Briefing::gather(workspace, self.object_type, &self.instance, set).await?;
        briefing.chosen = Some(self.asked_for.skill.clone()).filter(|skill| !skill.is_empty());
        briefing.put_on(self.trace)?;
        Ok(briefing)
    }
}
