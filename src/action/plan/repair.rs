//! Local repair: what is verified stays, and the failed node gets the smallest change that might help, within its budget.

use anyhow::Result;

use super::checks::MADE;
use super::node::Trouble;
use super::{Coordinator, artifacts, governance, handoff};
use crate::domain::protocol::{
    Artifact, Finding, NodeCheck, NodeInput, NodeOrigin, NodeState, Plan, PlanNode, Repair,
    RepairKind, Seen, Step, StepStatus,
};
use crate::routing::binding;
use crate::support::words::{Text, text};

impl Coordinator {
    /// The node is left failed or unknown if nothing can be tried. Repairs from before a person's `retry` are not counted.
    pub(super) async fn repair(
        &self,
        plan: &mut Plan,
        index: usize,
        trouble: &Trouble,
        repairs_before: usize,
    ) -> Result<()> {
        let node = plan.nodes[index].clone();
        let tried: Vec<RepairKind> = plan.repairs[repairs_before..]
            .iter()
            .filter(|repair| repair.node == node.spec.node)
            .map(|repair| repair.kind)
            // That comes out of the producer's budget.
            .filter(|kind| *kind != RepairKind::ReplaceProducer)
            .collect();
        let mut chosen = None;
        let mut why_stop = text!("No repair fits, so it waits for a person.");
        if node.has_effect {
            why_stop = text!("It may have had an outside effect, so it is never repeated.");
        } else if tried.len() >= node.spec.retries as usize {
            why_stop = text!("Its budget of {count} repairs is spent.", count = node.spec.retries);
        } else {
            for kind in ladder(trouble, &tried) {
                // On a copy, so that a repair that turns out not to fit leaves nothing behind.
                let mut mended = plan.clone();
                mended.nodes[index].state = NodeState::Pending;
                if let Some(hypothesis) = self.try_repair(&mut mended, index, kind, trouble).await?
                {
                    *plan = mended;
                    chosen = Some((kind, hypothesis));
                    break;
                }
            }
        }
        if matches!(trouble, Trouble::Failed(_)) && !node.has_effect {
            let has_no_better = chosen.as_ref().is_none_or(|(kind, _)| *kind == RepairKind::Retry);
            if has_no_better && !tried.is_empty() {
                let replaced = self.replace_producer(plan, index, chosen.is_none()).await?;
                chosen = replaced.map(|why| (RepairKind::ReplaceProducer, why)).or(chosen);
            }
            if chosen.as_ref().is_none_or(|(kind, _)| *kind == RepairKind::Substitute) {
                self.note_own_failure(&node).await?;
            }
        }
        let (kind, hypothesis) = chosen.unwrap_or((RepairKind::Stop, why_stop));
        let (id, observation) = (node.spec.node, trouble.observation());
        let verdicts =
            plan.node(&id).filter(|_| kind == RepairKind::Bypass).map(|node| &node.verdicts);
        let verified_by =
            verdicts.map(|all| Text::join("; ", all.iter().map(|verdict| verdict.check.clone())));
        let detail = hypothesis.clone().labelled(kind);
        self.run.trace.at_node(&id).add(Step::Repair, StepStatus::Doubtful, detail, Vec::new())?;
        plan.repairs.push(Repair { node: id, kind, observation, hypothesis, verified_by });
        Ok(())
    }

    /// A node that fails again on the same input puts whoever made that input under suspicion.
    async fn replace_producer(
        &self,
        plan: &mut Plan,
        index: usize,
        is_last_resort: bool,
    ) -> Result<Option<Text>> {
        let consumer = plan.nodes[index].clone();
        for seen in consumer.saw.artifacts.values() {
            let Some(at) = plan.nodes.iter().position(|node| node.spec.node == seen.producer)
            else {
                continue;
            };
            let producer = plan.nodes[at].clone();
            let mut mended = plan.clone();
            mended.nodes[index].state = NodeState::Pending;
            mended.nodes[at].state = NodeState::Pending;
            let has_budget = producer.replaced.len() < producer.spec.retries as usize;
            let swap = if has_budget && !producer.has_effect {
                self.substitute(&mut mended, at).await?
            } else {
                None
            };
            // A script that merely stops may have been given the wrong settings.
            let failed_a_check =
                consumer.verdicts.iter().any(|verdict| verdict.finding == Finding::Failed);
            if swap.is_some() || (is_last_resort && failed_a_check) {
                let (store, by) = (&self.workspace().store, Some(consumer.spec.skill.as_str()));
                crate::routing::registry::record_edge(
                    store,
                    by,
                    &seen.kind,
                    &producer.spec.skill,
                    false,
                )
                .await?;
            }
            if let Some(swap) = swap {
                *plan = mended;
                return Ok(Some(
                    text!("What {producer} made may be at fault.", producer = seen.producer)
                        .and(swap),
                ));
            }
        }
        Ok(None)
    }

    async fn note_own_failure(&self, node: &PlanNode) -> Result<()> {
        let Ok(offer) = governance::pinned(&self.workspace().registry, &node.spec).await? else {
            return Ok(());
        };
        for product in offer.loaded.skill.products() {
            crate::routing::registry::record_edge(
                &self.workspace().store,
                None,
                &product.kind,
                &node.spec.skill,
                false,
            )
            .await?;
        }
        Ok(())
    }

    /// The hypothesis, if the repair can be made.
    async fn try_repair(
        &self,
        plan: &mut Plan,
        index: usize,
        kind: RepairKind,
        trouble: &Trouble,
    ) -> Result<Option<Text>> {
        Ok(match (kind, trouble) {
            (RepairKind::FixInput, Trouble::BadInput { input, fitting, .. }) => {
                plan.nodes[index]
                    .spec
                    .inputs
                    .insert(input.clone(), NodeInput::Value(fitting.clone()));
                Some(text!("{input} is a free input, and {fitting} would fit.", input, fitting))
            }
            (RepairKind::InsertProducer, Trouble::Missing { input, .. }) => {
                plan.nodes[index].spec.inputs.remove(input);
                let is_wired = self.planner().expand(plan, NodeOrigin::Repair).await?.is_ok();
                is_wired.then(|| text!("Another skill can produce `{input}`.", input))
            }
            (RepairKind::Retry, Trouble::WrongVersion { producer, .. }) => {
                self.hand_over_again(plan, index, producer.as_deref()).await?
            }
            (RepairKind::Retry, _) if plan.nodes[index].tokens > 0 => {
                Some(text!("The model is told what failed, and may mend it."))
            }
            (RepairKind::Retry, _) => Some(text!("The failure may have been a passing one.")),
            (RepairKind::Substitute, _) => self.substitute(plan, index).await?,
            (RepairKind::Bypass, _) => self.bypass(plan, index).await?,
            _ => None,
        })
    }

    /// Where the stored copy is what is wrong, its producer makes it again, unless that has had an effect.
    async fn hand_over_again(
        &self,
        plan: &mut Plan,
        index: usize,
        producer: Option<&str>,
    ) -> Result<Option<Text>> {
        let mut is_damaged = false;
        for input in plan.nodes[index].spec.inputs.values() {
            if let NodeInput::Artifact { name, producer: maker } = input
                && let Some(made) = handoff::artifact(plan, maker, name)
                    .filter(|_| Some(maker.as_str()) == producer)
            {
                is_damaged |= artifacts::get(&self.workspace().store, &made.digest)
                    .await?
                    .is_none_or(|bytes| artifacts::digest(&bytes) != made.digest);
            }
        }
        if !is_damaged {
            return Ok(Some(text!(
                "The right version is on record, and can be handed over again."
            )));
        }
        let maker = plan
            .nodes
            .iter_mut()
            .find(|node| Some(node.spec.node.as_str()) == producer && !node.has_effect);
        Ok(maker.map(|maker| {
            maker.state = NodeState::Pending;
            text!(
                "The stored copy is damaged, and {producer} can make it again.",
                producer = maker.spec.node
            )
        }))
    }

    /// A compatible skill has the same outputs by name and kind, takes the node's inputs, and declares its constraints.
    async fn substitute(&self, plan: &mut Plan, index: usize) -> Result<Option<Text>> {
        let (registry, spec) = (&self.workspace().registry, plan.nodes[index].spec.clone());
        let Ok(entry) = registry.find(&spec.skill, Some(&spec.version)).await? else {
            return Ok(None);
        };
        let wanted = registry.load(&entry).await?.skill.products();
        let Some(first) = wanted.first() else { return Ok(None) };
        for (other, loaded) in registry.producers(&first.kind).await? {
            let products = loaded.skill.products();
            let found = binding::offer(registry, other.clone()).await?;
            let has_failed =
                other.id == spec.skill || plan.nodes[index].replaced.contains(&other.id);
            let gives_all = wanted.iter().all(|needed| {
                products
                    .iter()
                    .any(|product| (&product.name, &product.kind) == (&needed.name, &needed.kind))
            });
            if has_failed
                || !gives_all
                || !self.planner().could_run(plan, NodeOrigin::Repair, &found).await?
            {
                continue;
            }
            let mut swapped = plan.clone();
            let node = &mut swapped.nodes[index];
            node.replaced.push(spec.skill.clone());
            node.spec.skill = other.id.clone();
            node.spec.version = other.version;
            node.origin = NodeOrigin::Repair;
            if self.planner().expand(&mut swapped, NodeOrigin::Repair).await?.is_ok() {
                *plan = swapped;
                return Ok(Some(text!(
                    "{other} produces the same as {skill}, and may succeed.",
                    other = other.id,
                    skill = spec.skill
                )));
            }
        }
        Ok(None)
    }

    /// Puts the node's checks to what is there already: its earlier outputs, or else its inputs as they are.
    /// Only a script can look at a file, so only a node with such a check can be bypassed.
    async fn bypass(&self, plan: &mut Plan, index: usize) -> Result<Option<Text>> {
        let mut node = plan.nodes[index].clone();
        let Ok(offer) = governance::pinned(&self.workspace().registry, &node.spec).await? else {
            return Ok(None);
        };
        let loaded = offer.loaded;
        let is_script = |check: &NodeCheck| !matches!(check, NodeCheck::Holds(_));
        if !node.spec.checks.iter().any(is_script) || loaded.skill.has_effects() {
            return Ok(None);
        }
        let mut saw = Seen::default();
        let Ok(scope) = handoff::values(plan, plan, &node, &mut saw) else { return Ok(None) };
        let store = &self.workspace().store;
        let mut files =
            match handoff::files(store, plan, plan, &node, &loaded.skill, &mut saw).await {
                Ok(files) => files,
                Err(Trouble::Error(error)) => return Err(error),
                Err(_) => return Ok(None),
            };
        let ending = |file: &str| {
            std::path::Path::new(file).extension().map(|ending| ending.to_ascii_lowercase())
        };
        for product in loaded.skill.products() {
            let Some(file) = product.file else { return Ok(None) };
            let as_it_came =
                saw.artifacts.values().find(|seen| ending(&seen.file) == ending(&file));
            let Some(current) = node.outputs.get(&product.name).or(as_it_came).cloned() else {
                return Ok(None);
            };
            let bytes = artifacts::get(&self.workspace().store, &current.digest).await?;
            let Some(bytes) = bytes.filter(|bytes| artifacts::digest(bytes) == current.digest)
            else {
                return Ok(None);
            };
            files.push((format!("{MADE}/{file}"), bytes));
            node.outputs.insert(
                product.name,
                Artifact { kind: product.kind, file, producer: node.spec.node.clone(), ..current },
            );
        }
        node.saw = Seen { inputs: node.saw.inputs.clone(), ..saw };
        node.verdicts = self.planner().check(plan, &node, &scope, files).await?;
        if node.verdicts.is_empty()
            || node.verdicts.iter().any(|verdict| verdict.finding != Finding::Passed)
        {
            return Ok(None);
        }
        node.state = NodeState::Bypassed;
        node.reason = text!("What was there already passes its checks.");
        plan.nodes[index] = node;
        Ok(Some(text!("Its outputs may hold without it.")))
    }
}

/// What to try, smallest first.
fn ladder(trouble: &Trouble, tried: &[RepairKind]) -> Vec<RepairKind> {
    use RepairKind::*;
    match trouble {
        Trouble::BadInput { .. } => vec![FixInput],
        Trouble::Missing { .. } => vec![InsertProducer],
        Trouble::WrongVersion { .. } => vec![Retry],
        Trouble::DoesNotApply(_) => vec![Substitute, Bypass],
        Trouble::Failed(_) if tried.contains(&Retry) => vec![Substitute, Bypass, Retry],
        Trouble::Failed(_) => vec![Retry],
        _ => Vec::new(),
    }
}
