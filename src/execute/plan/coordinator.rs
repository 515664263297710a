//! Drives a plan: starts what is ready, side by side, records each end, and says how the whole ended.

use std::collections::HashSet;

use anyhow::Result;
use tokio::task::JoinSet;

use super::node::{Attempt, Trouble};
use super::{CALLS_PER_ATTEMPT, Context, handoff, record, result_of};
use crate::alert::reservations;
use crate::config::Address;
use crate::execute::{Ending, calls, verify};
use crate::protocol::{
    Finding, NodeState, Outcome, Plan, PlanNode, Step, StepStatus, short_digest,
};
use crate::skill;
use crate::words::tr;

const SIDE_BY_SIDE: usize = 4;

impl Context<'_> {
    pub async fn drive(&self, mut plan: Plan) -> Result<Ending> {
        let notes = plan.nodes.iter().map(|node| {
            format!("{}: {} {} — {}", node.spec.node, node.spec.skill, node.spec.version, node.why)
        });
        let kept = plan.nodes.iter().filter(|node| node.state.is_done()).count();
        self.run.trace(
            Step::Plan,
            StepStatus::Done,
            tr!("nodes: {count}, of which done already: {kept}", count = plan.nodes.len(), kept),
            notes.collect(),
        )?;
        let mut at_work = JoinSet::new();
        let mut first_trouble = None;
        let driven = self.keep_going(&mut plan, &mut at_work, &mut first_trouble).await;
        // Whatever failed here, an attempt under way is never cut off: it may be about to record a reply.
        while at_work.join_next().await.is_some() {}
        driven?;
        self.ending(&plan, first_trouble).await
    }

    async fn keep_going(
        &self,
        plan: &mut Plan,
        at_work: &mut JoinSet<Attempt>,
        first_trouble: &mut Option<String>,
    ) -> Result<()> {
        let (mut started, repairs_before) = (HashSet::new(), plan.repairs.len());
        loop {
            self.invalidate(plan)?;
            let is_stopped = |node: &PlanNode| {
                matches!(
                    node.state,
                    NodeState::Failed | NodeState::Unknown | NodeState::NeedsApproval
                )
            };
            let room =
                if plan.nodes.iter().any(is_stopped) { 0 } else { SIDE_BY_SIDE - at_work.len() };
            let starting = start_ready(plan, &mut started, room);
            self.save(plan).await?;
            for (node, resumes) in starting {
                at_work.spawn(self.attempt(plan.clone(), node, resumes));
            }
            let Some(attempt) = at_work.join_next().await.transpose()? else { return Ok(()) };
            started.remove(&attempt.node.spec.node);
            self.take_in(plan, attempt, repairs_before, first_trouble).await?;
        }
    }

    async fn save(&self, plan: &mut Plan) -> Result<()> {
        let mut tx = self.run.hold.begin_intent(&self.executor.store).await?;
        record::save_beside_nodes(&mut tx, self.run.id, plan).await?;
        tx.commit().await
    }

    /// A node whose inputs were made anew runs again, and so in turn may its own consumers. Nothing else does.
    fn invalidate(&self, plan: &mut Plan) -> Result<()> {
        for index in 0..plan.nodes.len() {
            if !plan.nodes[index].state.is_done() || !handoff::is_stale(plan, &plan.nodes[index]) {
                continue;
            }
            let node = &mut plan.nodes[index];
            (node.state, node.reason) = match node.has_effect {
                false => (NodeState::Pending, tr!("What it read has changed, so it runs again.")),
                true => (
                    NodeState::Failed,
                    tr!(
                        "What it read has changed, and it has had its effect, so it is not repeated."
                    ),
                ),
            };
            self.run.at_node(&node.spec.node).trace(
                Step::Handoff,
                StepStatus::Doubtful,
                node.reason.clone(),
                Vec::new(),
            )?;
        }
        Ok(())
    }

    async fn take_in(
        &self,
        plan: &mut Plan,
        Attempt { mut node, trouble, tokens }: Attempt,
        repairs_before: usize,
        first: &mut Option<String>,
    ) -> Result<()> {
        let (id, run) = (node.spec.node.clone(), self.run.at_node(&node.spec.node));
        let Some(index) = plan.nodes.iter().position(|other| other.spec.node == id) else {
            return Ok(());
        };
        plan.tokens += tokens;
        let verdicts = node
            .verdicts
            .iter()
            .map(|verdict| format!("{}: {} {}", verdict.finding, verdict.check, verdict.detail));
        let mut notes: Vec<String> = verdicts.collect();
        let trouble = match trouble {
            Some(Trouble::Error(error)) => return Err(error),
            Some(Trouble::DoesNotApply(why)) if node.spec.optional => {
                (node.state, node.reason) = (NodeState::Skipped, why);
                None
            }
            other => other,
        };
        let Some(trouble) = trouble else {
            notes.extend(node.outputs.iter().map(|(name, made)| {
                format!("{name} → {} {}", made.file, short_digest(&made.digest))
            }));
            let status = if node.state == NodeState::Unverified {
                StepStatus::Doubtful
            } else {
                StepStatus::Done
            };
            run.trace(Step::Verify, status, format!("{}: {}", node.state, node.reason), notes)?;
            plan.nodes[index] = node;
            return self.credit(plan, index, repairs_before).await;
        };

        let (step, state) = match &trouble {
            Trouble::WrongVersion { .. } | Trouble::Missing { .. } => {
                (Step::Handoff, NodeState::Failed)
            }
            Trouble::NeedsApproval { .. } => (Step::Gate, NodeState::NeedsApproval),
            Trouble::InDoubt(_) => (Step::Verify, NodeState::Unknown),
            Trouble::Failed(_) => (Step::Verify, NodeState::Failed),
            _ => (Step::Gate, NodeState::Failed),
        };
        (node.state, node.reason) = (state, trouble.observation());
        run.trace(
            step,
            if state == NodeState::Failed { StepStatus::Failed } else { StepStatus::Doubtful },
            node.reason.clone(),
            notes,
        )?;
        if !node.has_effect {
            let mut tx = self.run.hold.begin_intent(&self.executor.store).await?;
            reservations::release_node(&mut tx, self.run.id, node.first_call).await?;
            tx.commit().await?;
        }
        plan.nodes[index] = node;
        if let Trouble::NeedsApproval { fingerprint, .. } = trouble {
            plan.awaiting.push(fingerprint);
            return Ok(());
        }
        first.get_or_insert(tr!(
            "It first went wrong at {id}: {what}",
            id,
            what = trouble.observation()
        ));
        self.repair(plan, index, &trouble, repairs_before).await
    }

    /// What a verified node proves: that its last repair worked, and that its producers' artifacts suit it.
    async fn credit(&self, plan: &mut Plan, index: usize, repairs_before: usize) -> Result<()> {
        let node = plan.nodes[index].clone();
        if node.state != NodeState::Verified {
            return Ok(());
        }
        let passed: Vec<&str> = node
            .verdicts
            .iter()
            .filter(|verdict| verdict.finding == Finding::Passed)
            .map(|verdict| verdict.check.as_str())
            .collect();
        if let Some(repair) =
            plan.repairs[repairs_before..].iter_mut().rfind(|repair| repair.node == node.spec.node)
        {
            repair.verified_by = Some(passed.join("; "));
        }
        for seen in node.saw.artifacts.values() {
            if let Some(producer) =
                plan.node(&seen.producer).filter(|producer| producer.state != NodeState::Bypassed)
            {
                let mut tx = self.executor.store.begin_shared().await?;
                skill::confirm_edge(&mut tx, &node.spec.skill, &seen.kind, &producer.spec.skill)
                    .await?;
                tx.commit().await?;
            }
        }
        Ok(())
    }

    /// The record turns any outcome that claims no effect into `partial`, if a call was accepted.
    async fn ending(&self, plan: &Plan, first_trouble: Option<String>) -> Result<Ending> {
        let (result, first) =
            (result_of(plan), |state| plan.nodes.iter().find(|node| node.state == state));
        let stops = [
            (NodeState::Unknown, Outcome::Unknown),
            (NodeState::Failed, Outcome::Failed),
            (NodeState::NeedsApproval, Outcome::NeedsApproval),
        ];
        if let Some((node, outcome)) =
            stops.into_iter().find_map(|(state, outcome)| Some((first(state)?, outcome)))
        {
            let stop = tr!(
                "The plan stopped at {node}: {reason}",
                node = node.spec.node,
                reason = node.reason
            );
            let earlier = first_trouble.filter(|trouble| !trouble.ends_with(&node.reason));
            let reason = [Some(stop), earlier].into_iter().flatten().collect::<Vec<_>>().join(" ");
            return Ok(Ending { result, ..Ending::new(outcome, reason) });
        }
        let states: Vec<String> =
            plan.nodes.iter().map(|node| format!("{} {}", node.spec.node, node.state)).collect();
        let mut ending = match first(NodeState::Unverified) {
            _ if plan.nodes.iter().all(|node| node.state == NodeState::Skipped) => {
                Ending::new(Outcome::Blocked, tr!("No node of the plan applies."))
            }
            Some(_) => {
                Ending::new(Outcome::Unverified, tr!("Done: {nodes}.", nodes = states.join(", ")))
            }
            None => {
                Ending::new(Outcome::Verified, tr!("Done: {nodes}.", nodes = states.join(", ")))
            }
        };
        let calls = calls::of_run(&self.executor.store, self.run.id).await?;
        if calls.iter().any(|call| call.address == Address::Mock.to_string()) {
            ending.reason = tr!("{reason} The backend was the mock.", reason = ending.reason);
        }
        ending.reason.extend(first_trouble.map(|trouble| format!(" {trouble}")));
        if let (Some((skill, version)), true) = (&plan.skill, self.handling.is_checked()) {
            let own = self
                .executor
                .registry
                .load(&self.executor.registry.require(skill, Some(version)).await?)
                .await?;
            let contract = own.skill.contract.as_ref().filter(|own| {
                matches!(own.action, skill::Action::Plan(_)) && !own.checks.is_empty()
            });
            let checked = contract
                .map(|contract| {
                    verify::check(self.run, contract, &plan.scope, result.clone(), false, None)
                })
                .transpose()?;
            if let Some(checked) = checked.filter(|checked| checked.outcome != Outcome::Verified) {
                let reason = tr!("Its nodes are done, and the plan's own checks did not all hold.");
                ending = Ending::new(checked.outcome, reason);
            }
        }
        Ok(Ending { result, ..ending })
    }
}

/// Marks up to `room` nodes as running. Each comes with whether it takes up an attempt that another process began.
fn start_ready(
    plan: &mut Plan,
    started: &mut HashSet<String>,
    room: usize,
) -> Vec<(PlanNode, bool)> {
    // Done is not enough: an ancestor further up may be running again.
    let mut settled: HashSet<String> = HashSet::new();
    let mut starting = Vec::new();
    for node in &mut plan.nodes {
        if !node.spec.after.iter().all(|other| settled.contains(other)) {
            continue;
        }
        if node.state.is_done() {
            settled.insert(node.spec.node.clone());
        } else if matches!(node.state, NodeState::Pending | NodeState::Running)
            && starting.len() < room
            && started.insert(node.spec.node.clone())
        {
            let resumes = node.state == NodeState::Running && node.has_effect;
            if !resumes {
                plan.last_call += CALLS_PER_ATTEMPT;
                (node.state, node.first_call, node.attempts) =
                    (NodeState::Running, plan.last_call, node.attempts + 1);
            }
            starting.push((node.clone(), resumes));
        }
    }
    starting
}
