//! Drives a plan: starts what is ready, side by side, records each end, and says how it all ended.

use std::collections::HashSet;

use anyhow::Result;
use tokio::task::JoinSet;

use super::node::{Attempt, Trouble};
use super::{Coordinator, governance, handoff, result_of};
use crate::action::runner::{self, LedgerTx, load};
use crate::domain::expr::Overlay;
use crate::domain::ledger::{Command, Consent, Ledger};
use crate::domain::machine::plans::{self, start_ready};
use crate::domain::machine::{self, Ending};
use crate::domain::protocol::{
    Fields, Finding, NodeState, Outcome, Plan, PlanNode, Reason, Step, StepStatus, Time,
    short_digest,
};
use crate::domain::skill;
use crate::support::words::{Text, ToText, text};

const SIDE_BY_SIDE: usize = 4;

/// What has happened since the plan was last taken up.
#[derive(Default)]
struct Round {
    at_work: JoinSet<Attempt>,
    started: HashSet<String>,
    /// Repairs from before a person's `retry` do not count against a node's budget.
    repairs_before: usize,
    /// The node, and what was seen there.
    first_trouble: Option<(String, Text)>,
    barred: Option<Reason>,
    awaiting: Vec<Consent>,
}

impl Coordinator {
    pub async fn drive(&self, mut plan: Plan) -> Result<Ending> {
        let notes = plan.nodes.iter().map(|PlanNode { spec, why, .. }| {
            Text::from(format!("{}: {} {} —", spec.node, spec.skill, spec.version)).and(why.clone())
        });
        let count = plan.nodes.len();
        let kept = plan.nodes.iter().filter(|node| node.state.is_done()).count();
        let detail = text!("nodes: {count}, of which done already: {kept}", count, kept);
        self.run.trace.add(Step::Plan, StepStatus::Done, detail, notes.collect())?;

        let mut round = Round { repairs_before: plan.repairs.len(), ..Round::default() };
        let driven = self.keep_going(&mut plan, &mut round).await;
        // Whatever failed, an attempt under way is never cut off: it may be about to record a reply.
        while round.at_work.join_next().await.is_some() {}
        driven?;
        let awaiting = std::mem::take(&mut round.awaiting);
        Ok(Ending { result: result_of(&plan), awaiting, ..self.ending(&plan, round).await? })
    }

    async fn keep_going(&self, plan: &mut Plan, round: &mut Round) -> Result<()> {
        loop {
            self.invalidate(plan)?;
            let starting =
                start_ready(plan, &mut round.started, SIDE_BY_SIDE - round.at_work.len());
            let mut ledger_tx = LedgerTx::of_held(self.workspace(), &self.run).await?;
            runner::plans::save_beside_nodes(&mut ledger_tx.tx, self.run.id, plan).await?;
            ledger_tx.tx.commit_unsynced().await?;
            for node in starting {
                round.at_work.spawn(self.attempt(plan.clone(), node));
            }
            let Some(attempt) = round.at_work.join_next().await.transpose()? else {
                return Ok(());
            };
            round.started.remove(&attempt.node.spec.node);
            self.take_in(plan, attempt, round).await?;
        }
    }

    /// A node whose inputs were made anew runs again, and so in turn may its own consumers.
    fn invalidate(&self, plan: &mut Plan) -> Result<()> {
        for index in 0..plan.nodes.len() {
            if !plan.nodes[index].state.is_done() || !handoff::is_stale(plan, &plan.nodes[index]) {
                continue;
            }
            let node = &mut plan.nodes[index];
            if node.has_effect {
                node.state = NodeState::Failed;
                node.reason = text!(
                    "What it read has changed, and it has had its effect, so it is not repeated."
                );
            } else {
                node.state = NodeState::Pending;
                node.reason = text!("What it read has changed, so it runs again.");
            }
            let trace = self.run.trace.at_node(&node.spec.node);
            trace.add(Step::Handoff, StepStatus::Doubtful, node.reason.clone(), Vec::new())?;
        }
        Ok(())
    }

    async fn take_in(&self, plan: &mut Plan, attempt: Attempt, round: &mut Round) -> Result<()> {
        let Attempt { node, trouble, tokens } = attempt;
        let id = node.spec.node.clone();
        let trace = self.run.trace.at_node(&id);
        let Some(index) = plan.nodes.iter().position(|other| other.spec.node == id) else {
            return Ok(());
        };
        let spent = tokens.prompt + tokens.completion;
        if spent > 0 {
            runner::plans::add_tokens(&self.workspace().store, self.run.id, tokens).await?;
        }
        plan.tokens += spent;
        plan.nodes[index] = PlanNode { tokens: node.tokens + spent, ..node };
        let node = &mut plan.nodes[index];
        let verdicts = node.verdicts.iter();
        let mut notes: Vec<Text> = verdicts
            .map(|verdict| {
                verdict.check.clone().and(verdict.detail.clone()).labelled(verdict.finding)
            })
            .collect();
        let trouble = match trouble {
            Some(Trouble::Error(error)) => return Err(error),
            Some(Trouble::DoesNotApply(why)) if node.spec.optional => {
                node.state = NodeState::Skipped;
                node.reason = why;
                None
            }
            other => other,
        };
        let Some(trouble) = trouble else {
            for (name, made) in &node.outputs {
                notes.push(format!("{name} → {} {}", made.file, short_digest(&made.digest)).into());
            }
            let is_sure = node.state != NodeState::Unverified;
            let status = if is_sure { StepStatus::Done } else { StepStatus::Doubtful };
            trace.add(Step::Verify, status, node.reason.clone().labelled(node.state), notes)?;
            return self.credit(plan, index, round.repairs_before).await;
        };

        let (step, state, status) = match &trouble {
            Trouble::NeedsApproval { .. } => {
                (Step::Gate, NodeState::NeedsApproval, StepStatus::Doubtful)
            }
            Trouble::InDoubt(_) => (Step::Verify, NodeState::Unknown, StepStatus::Doubtful),
            Trouble::Failed(_) => (Step::Verify, NodeState::Failed, StepStatus::Failed),
            Trouble::WrongVersion { .. } | Trouble::Missing { .. } => {
                (Step::Handoff, NodeState::Failed, StepStatus::Failed)
            }
            _ => (Step::Gate, NodeState::Failed, StepStatus::Failed),
        };
        node.state = state;
        node.reason = trouble.observation();
        trace.add(step, status, node.reason.clone(), notes)?;
        let (run, worker, part) = (self.run.id, self.run.worker.clone(), node.first_call);
        runner::note(&self.runner, &self.run, Command::Release { run, worker, part }).await?;
        match trouble {
            Trouble::NeedsApproval { awaiting, .. } => {
                let figures = machine::people::awaited_call(&awaiting)
                    .and_then(|shown| shown.figures.clone());
                plans::note_shown(&mut plan.shown, &id, figures.unwrap_or_default().amounts);
                round.awaiting.extend(awaiting);
            }
            Trouble::Barred(reason) => round.barred = Some(reason),
            trouble => {
                round.first_trouble.get_or_insert((id, trouble.observation()));
                self.repair(plan, index, &trouble, round.repairs_before).await?;
            }
        }
        Ok(())
    }

    /// A verified node proves that its last repair worked, and that its producers suit it.
    async fn credit(&self, plan: &mut Plan, index: usize, repairs_before: usize) -> Result<()> {
        let node = plan.nodes[index].clone();
        if node.state != NodeState::Verified {
            return Ok(());
        }
        let mut repairs = plan.repairs[repairs_before..].iter_mut();
        if let Some(repair) = repairs.rfind(|repair| repair.node == node.spec.node) {
            let passed = node.verdicts.iter().filter(|verdict| verdict.finding == Finding::Passed);
            repair.verified_by =
                Some(Text::join("; ", passed.map(|verdict| verdict.check.clone())));
        }
        for seen in node.saw.artifacts.values() {
            let producer = plan.node(&seen.producer);
            if let Some(producer) = producer.filter(|node| node.state != NodeState::Bypassed) {
                let consumer = Some(node.spec.skill.as_str());
                crate::routing::registry::record_edge(
                    &self.workspace().store,
                    consumer,
                    &seen.kind,
                    &producer.spec.skill,
                    true,
                )
                .await?;
            }
        }
        Ok(())
    }

    /// The ledger turns any outcome that claims no effect into `partial`, if a call was accepted.
    async fn ending(&self, plan: &Plan, round: Round) -> Result<Ending> {
        let first = |state| plan.nodes.iter().find(|node| node.state == state);
        let earlier_trouble = |last: Option<&Text>| match &round.first_trouble {
            Some((id, what)) if Some(what) != last => {
                text!("It first went wrong at {id}: {what}", id, what)
            }
            _ => Text::default(),
        };
        if let Some((PlanNode { spec, reason, .. }, outcome)) = plans::stopped_at(plan) {
            let is_barred = outcome == Outcome::Failed && round.barred.is_some();
            let outcome = if is_barred { Outcome::Blocked } else { outcome };
            let stop = Reason::PlanStopped { node: spec.node.clone(), why: reason.clone() };
            return Ok(Ending::new(outcome, stop).and(earlier_trouble(Some(reason))));
        }
        if plan.nodes.iter().all(|node| node.state == NodeState::Skipped) {
            return Ok(Ending::new(Outcome::Blocked, Reason::NoNodeApplies));
        }

        let workspace = self.workspace();
        let sent = load::action(&workspace.store, self.run.id).await?;
        if let Some(whole) = governance::own_skill(&workspace.registry, plan).await?
            && let Some(contract) = &whole.loaded.skill.contract
            && matches!(contract.action, skill::Action::Plan(_))
            && !contract.checks.is_empty()
        {
            let result = Fields::from_iter([("result".to_owned(), result_of(plan))]);
            let scope = Overlay { above: &result, below: &plan.scope };
            let (ending, step) = machine::verify(&contract.checks, &scope, false, Time::now());
            self.run.trace.push(step)?;
            match ending.outcome {
                Outcome::Verified => {}
                // With effects, a check that cannot decide is for a person to look into.
                _ if sent.may_have_effect() => {
                    return Ok(Ending::new(Outcome::Partial, Reason::PlanChecksFailed));
                }
                outcome => return Ok(Ending::new(outcome, Reason::PlanChecksFailed)),
            }
        }
        let states =
            plan.nodes.iter().map(|node| node.spec.node.to_text().and(node.state.to_text()));
        let done = Reason::PlanDone { nodes: Text::join(", ", states) };
        let is_sure = first(NodeState::Unverified).is_none();
        let backends = sent.steps.iter().map(|step| step.call.backend.as_str());
        let mut ledger = Ledger::default();
        backends.clone().for_each(|name| load::add_backend(&mut ledger, &workspace.config, name));
        Ok(Ending::new(if is_sure { Outcome::Verified } else { Outcome::Unverified }, done)
            .and(machine::which_were_mocks(&ledger, backends))
            .and(earlier_trouble(None)))
    }
}
