//! One attempt at one node: its hand-off, the gate, its work and its checks.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::future::BoxFuture;
use serde_json::{Value, json};
use tracing::Instrument;

use super::checks::MADE;
use super::{Coordinator, artifacts, briefing, governance, handoff, inspect, instructions};
use crate::action::runner::{self, Job, MAX_ROUNDS, Pace, calls, load};
use crate::action::sandbox::Files;
use crate::domain::gate::{Offer, Permission};
use crate::domain::ledger::{Action, Command, Consent};
use crate::domain::machine::{
    self, Applicant, Application, Choice, Closing, Ending, Passage, Role, Task,
};
use crate::domain::protocol::{
    Finding, NodeState, Outcome, Plan, PlanNode, Reason, Seen, Step, StepStatus, Tokens, Verdict,
    short_digest,
};
use crate::support::words::{Text, text};

/// Why an attempt did not end well, as far as repair needs to tell.
pub enum Trouble {
    DoesNotApply(Text),
    /// With a value that would fit, for a free input.
    BadInput {
        input: String,
        fitting: Value,
        what: Text,
    },
    Missing {
        input: String,
        what: Text,
    },
    WrongVersion {
        producer: Option<String>,
        what: Text,
    },
    Failed(Text),
    /// No repair is for this.
    Stuck(Text),
    /// The plan itself may not go on.
    Barred(Reason),
    InDoubt(Text),
    NeedsApproval {
        awaiting: Vec<Consent>,
        why: Text,
    },
    Error(anyhow::Error),
}

impl From<anyhow::Error> for Trouble {
    fn from(error: anyhow::Error) -> Self {
        Self::Error(error)
    }
}

impl Trouble {
    pub fn observation(&self) -> Text {
        match self {
            Self::DoesNotApply(what)
            | Self::Failed(what)
            | Self::Stuck(what)
            | Self::InDoubt(what)
            | Self::BadInput { what, .. }
            | Self::Missing { what, .. }
            | Self::WrongVersion { what, .. }
            | Self::NeedsApproval { why: what, .. } => what.clone(),
            Self::Barred(reason) => reason.clone().into(),
            Self::Error(error) => error.into(),
        }
    }
}

pub struct Attempt {
    pub node: PlanNode,
    pub trouble: Option<Trouble>,
    pub tokens: Tokens,
}

impl Coordinator {
    pub(super) fn attempt(&self, plan: Plan, mut node: PlanNode) -> BoxFuture<'static, Attempt> {
        let mut coordinator = self.clone();
        coordinator.run.trace = self.run.trace.at_node(&node.spec.node);
        let attempt = async move {
            let mut tokens = Tokens::default();
            let trouble = coordinator.work(&plan, &mut node, &mut tokens).await.err();
            let sent = match coordinator.sent_by(&node).await {
                Ok(sent) => sent,
                Err(error) => return Attempt { node, trouble: Some(error.into()), tokens },
            };
            node.has_effect = sent.may_have_effect();
            // Whatever stopped it, a node that has called is never passed over.
            let trouble = trouble.map(|trouble| match trouble {
                Trouble::Error(_) => trouble,
                _ if sent.is_in_doubt() => Trouble::InDoubt(trouble.observation()),
                Trouble::DoesNotApply(why) if node.has_effect => Trouble::Stuck(why),
                _ => trouble,
            });
            Attempt { node, trouble, tokens }
        };
        Box::pin(attempt.in_current_span())
    }

    async fn sent_by(&self, node: &PlanNode) -> Result<Action> {
        Ok(load::action(&self.workspace().store, self.run.id).await?.part(node.first_call))
    }

    async fn work(
        &self,
        plan: &Plan,
        node: &mut PlanNode,
        tokens: &mut Tokens,
    ) -> Result<(), Trouble> {
        let workspace = self.workspace();
        let delivered = (self.deliver)(plan, node);
        let mut saw = Seen::default();
        let scope = handoff::values(plan, &delivered, node, &mut saw)?;
        if !node.has_effect
            && let Some(why) = handoff::not_needed(node, &scope)?
        {
            node.state = NodeState::Skipped;
            node.saw = saw;
            node.reason = why;
            return Ok(());
        }
        let offer = governance::pinned(&workspace.registry, &node.spec).await?;
        let offer = offer.map_err(Trouble::DoesNotApply)?;
        let skill = &offer.loaded.skill;
        let set = handoff::settings(node, &scope)?;
        let mut files =
            handoff::files(&workspace.store, plan, &delivered, node, skill, &mut saw).await?;
        let wanted = skill.products().into_iter().filter_map(|product| product.file).collect();
        let folder =
            Arc::new(Files::holding(files.clone(), wanted).briefed(briefing::of(plan, node)));
        saw.inputs = std::mem::take(&mut node.saw.inputs);
        node.saw = saw;
        node.verdicts.clear();
        node.result = Value::Null;

        let ending = if node.has_effect {
            // An earlier process began this very attempt, and its calls are on record.
            let role = Role::node(governance::permission(plan, node.origin, &offer), node);
            let line =
                super::resumed(workspace, &self.run, &offer, node.saw.inputs.clone(), None).await?;
            let (inputs, run) = (vec![node.saw.inputs.clone().into()], &self.run);
            let replies = calls::replies(&workspace.store, run.id).await?;
            let task =
                Task::resumed(&run.worker, role, vec![line], inputs, replies, run.is_asked_for);
            self.perform(task, &folder).await?.0
        } else if skill.contract.is_some() {
            self.submit(plan, node, &offer, set, &folder).await?
        } else {
            node.saw.inputs = set.into_iter().map(|(name, value)| (name, value.into())).collect();
            self.trace_handoff(node)?;
            self.follow_instructions(node, &offer, &folder, tokens).await?
        };
        node.result = ending.result;
        let finding = match ending.outcome {
            Outcome::Verified => Finding::Passed,
            Outcome::Unverified => Finding::Insufficient,
            Outcome::Unknown => return Err(Trouble::InDoubt(ending.reason.into())),
            Outcome::Blocked => return Err(Trouble::Barred(ending.reason)),
            _ => return Err(Trouble::Failed(ending.reason.into())),
        };
        let mut outputs = BTreeMap::new();
        for product in
            skill.products().into_iter().chain(instructions::further_products(skill, &folder))
        {
            let file = product.file_name();
            let bytes = match product.file {
                Some(_) => folder.made(&file),
                None => Some(node.result.to_string().into_bytes()),
            };
            let bytes =
                bytes.ok_or_else(|| Trouble::Failed(text!("It did not write {file}.", file)))?;
            // A model's files have been looked at already.
            let opens = skill.contract.as_ref().and_then(|_| inspect::opens(&file, &bytes));
            node.verdicts.extend(opens.filter(|verdict| verdict.finding == Finding::Failed));
            let made =
                artifacts::put(&workspace.store, &bytes, &product.kind, &file, &node.spec.node);
            outputs.insert(product.name, made.await?);
            files.push((format!("{MADE}/{file}"), bytes));
        }
        // Where the plan has checks for it, a contract that has none takes nothing away from them.
        let has_own_checks =
            skill.contract.as_ref().is_some_and(|contract| !contract.checks.is_empty());
        if has_own_checks || node.spec.checks.is_empty() {
            let check = text!("its own contract");
            node.verdicts.push(Verdict { check, finding, detail: ending.reason.into() });
        }
        let verdicts = self.planner().check(plan, node, &scope, files).await?;
        let undecided =
            verdicts.iter().find(|verdict| verdict.finding == Finding::Insufficient).cloned();
        node.verdicts.extend(verdicts);
        if let Some(Verdict { check, .. }) = undecided
            && self.sent_by(node).await?.may_have_effect()
        {
            let (run, worker, part) = (self.run.id, self.run.worker.clone(), node.first_call);
            runner::note(&self.runner, &self.run, Command::Doubt { run, worker, part }).await?;
            let check = check.to_string();
            return Err(Trouble::InDoubt(Reason::CheckUndecided { check }.into()));
        }
        conclude(node)?;
        node.outputs = outputs;
        Ok(())
    }

    /// A node that loses a race for what it reads or reserves is worked out anew, at no cost to its
    /// budget of repairs.
    async fn submit(
        &self,
        plan: &Plan,
        node: &mut PlanNode,
        skill: &Offer,
        set: Vec<(String, String)>,
        folder: &Arc<Files>,
    ) -> Result<Ending, Trouble> {
        let run = &self.run;
        for _ in 0..MAX_ROUNDS {
            let (cleared, facts) = self.planner().clear(plan, node, skill, set.clone()).await?;
            node.saw.inputs = cleared.draft.sheet.inputs.clone();
            node.sent = cleared.draft.call.body.clone();
            self.trace_handoff(node)?;
            let arithmetic = cleared.draft.sheet.arithmetic.clone();
            let application = Application {
                place: 0,
                applicant: Applicant::Run(run.id),
                subject: run.subject.clone(),
                facts: Arc::new(facts),
                choice: Choice::default(),
                verdict: Ok(cleared),
                closing: Closing::Never,
                is_unattended: false,
            };
            let role = Role::node(governance::permission(plan, node.origin, skill), node);
            // A later node would find in the source what the earlier ones did.
            let is_first_effect = role.permission != Permission::Harmless
                && !load::action(&self.workspace().store, run.id).await?.may_have_effect();
            let mut task = Task::new(&run.worker, role, vec![application]);
            if is_first_effect {
                task.mark_stale();
            }
            let (ending, passage) = self.perform(task, folder).await?;
            match ending.reason {
                _ if passage == Passage::Admitted => return Ok(ending),
                why if ending.outcome == Outcome::NeedsApproval => {
                    let why = Text::from(why).and(text!("It would send {body}.", body = node.sent));
                    return Err(Trouble::NeedsApproval { awaiting: ending.awaiting, why });
                }
                lost @ (Reason::Overtaken | Reason::Reserved { .. }) => {
                    run.trace.add(Step::Gate, StepStatus::Doubtful, lost, arithmetic)?;
                }
                // It stopped qualifying since it was cleared, as when its substitute was taken.
                Reason::Excluded { skill: id, why, .. } if id == skill.entry.id => {
                    return Err(Trouble::DoesNotApply(why));
                }
                reason => return Err(Trouble::Barred(reason)),
            }
        }
        Err(Trouble::Failed(Reason::Overtaken.into()))
    }

    async fn perform(&self, task: Task, folder: &Arc<Files>) -> Result<(Ending, Passage)> {
        let mut job = Job::new(task, vec![self.run.clone()]);
        job.files = Some(Arc::clone(folder));
        let job = runner::drive(&self.runner, None, vec![job], Pace::ONE_BY_ONE).await?.pop();
        let mut job = job.context("the node was not started")?;
        job.error.map_or(Ok(()), Err)?;
        let machine::Verdict { ending, passage, .. } =
            job.task.verdicts.pop().context("the node has no ending")?;
        Ok((ending.context("the node has no ending")?, passage))
    }

    fn trace_handoff(&self, PlanNode { saw, spec, .. }: &PlanNode) -> Result<()> {
        let files = saw.artifacts.iter().map(|(name, found)| {
            format!("{name} ← {} {}", found.producer, short_digest(&found.digest)).into()
        });
        let detail = format!("{} {} {}", spec.skill, spec.version, json!(saw.inputs));
        self.run.trace.add(Step::Handoff, StepStatus::Done, detail, files.collect())
    }
}

fn conclude(node: &mut PlanNode) -> Result<(), Trouble> {
    let with = |finding| node.verdicts.iter().filter(move |verdict| verdict.finding == finding);
    let failures = with(Finding::Failed).map(|Verdict { check, detail, .. }| {
        text!("The check “{check}” failed.", check).and(detail.clone())
    });
    let failures = Text::join(" ", failures);
    if !failures.is_empty() {
        return Err(Trouble::Failed(failures));
    }
    let held = with(Finding::Passed).count();
    let total = node.verdicts.len();
    node.state =
        if held == total && total > 0 { NodeState::Verified } else { NodeState::Unverified };
    node.reason = text!("{held} of {total} checks hold", held, total);
    Ok(())
}
