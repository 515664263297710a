//! Completes a plan: pins its versions, connects each required input, and brings in the producers that are missing.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;

use super::{Planner, evaluate, governance};
use crate::domain::gate::Offer;
use crate::domain::protocol::{GIVEN, NodeInput, NodeOrigin, NodeSpec, Plan, PlanNode};
use crate::domain::skill::{self, Consumes, Entry, Loaded};
use crate::routing::binding;
use crate::support::words::{Text, text};

impl Planner<'_> {
    /// The inner error says why the plan cannot run.
    pub(super) async fn expand(
        &self,
        plan: &mut Plan,
        origin: NodeOrigin,
    ) -> Result<Result<(), Text>> {
        let mut skills: Vec<Arc<Loaded>> = Vec::new();
        let mut wired = 0;
        while wired < plan.nodes.len() {
            for index in skills.len()..plan.nodes.len() {
                let node = &plan.nodes[index];
                let found = match governance::pinned(&self.workspace.registry, &node.spec).await? {
                    Ok(found) => found,
                    Err(why) => return Ok(Err(why.labelled(&node.spec.node))),
                };
                if !node.state.is_done()
                    && let Some(why) = self.objection(plan, node.origin, &found).await?
                {
                    return Ok(Err(why.observation().labelled(&node.spec.node)));
                }
                let node = &mut plan.nodes[index];
                if !node.state.is_done()
                    && let Err(why) = self.pin_checks(&mut node.spec).await?
                {
                    return Ok(Err(why.labelled(&node.spec.node)));
                }
                node.spec.version = found.entry.version;
                skills.push(found.loaded);
            }
            let known = skills.len();
            for port in skills[wired].skill.consumes().iter().filter(|port| port.required) {
                let is_ruled_out = port
                    .when
                    .as_ref()
                    .is_some_and(|when| evaluate(when, &plan.scope) == Ok(false.into()));
                if is_ruled_out || plan.nodes[wired].spec.inputs.contains_key(&port.name) {
                    continue;
                }
                let source = match at_hand(plan, &skills[..known], wired, port) {
                    Some(source) => Some(source),
                    None => self.bring_in(plan, wired, port, origin).await?,
                };
                // Only now by its ending, which does not say what has been done to a file.
                let by_ending = plan.given.iter().find(|(_, artifact)| port.takes(&artifact.kind));
                let source = source.or(by_ending.map(|(name, _)| (GIVEN.to_owned(), name.clone())));
                let Some((producer, name)) = source else {
                    let (node, name, kind) = (&plan.nodes[wired].spec.node, &port.name, &port.kind);
                    return Ok(Err(text!(
                        "{node} needs `{name}`, and no skill that may run here produces a {kind}; give one with --file {kind}=PATH.",
                        node,
                        name,
                        kind
                    )));
                };
                let spec = &mut plan.nodes[wired].spec;
                spec.after.extend(
                    (producer != GIVEN && !spec.after.contains(&producer))
                        .then(|| producer.clone()),
                );
                spec.inputs.insert(port.name.clone(), NodeInput::Artifact { name, producer });
            }
            wired += 1;
        }

        let specs: Vec<&NodeSpec> = plan.nodes.iter().map(|node| &node.spec).collect();
        let by_node: HashMap<&str, _> = specs
            .iter()
            .zip(&skills)
            .map(|(spec, loaded)| (spec.node.as_str(), &loaded.skill))
            .collect();
        let given: Vec<(&str, &str)> = plan
            .given
            .iter()
            .map(|(name, artifact)| (name.as_str(), artifact.kind.as_str()))
            .collect();
        let faults = || -> Vec<String> {
            specs.iter().flat_map(|spec| skill::faults(spec, &specs, &by_node, &given)).collect()
        };
        if !faults().is_empty() {
            return Ok(Err(Text::in_each_language(|| faults().join("; "))));
        }
        Ok(skill::sort_nodes(&mut plan.nodes, |node| &node.spec).map_err(|cycle| {
            text!("These nodes wait for each other: {nodes}.", nodes = cycle.join(", "))
        }))
    }

    /// The new node's id, and the name of its output.
    async fn bring_in(
        &self,
        plan: &mut Plan,
        consumer: usize,
        port: &Consumes,
        origin: NodeOrigin,
    ) -> Result<Option<(String, String)>> {
        let NodeSpec { node: wanting, skill: consumer, .. } = plan.nodes[consumer].spec.clone();
        for (edge, entry, loaded) in self.workspace.registry.suppliers(&consumer, port).await? {
            let is_new = !plan
                .nodes
                .iter()
                .any(|node| node.spec.skill == entry.id || node.spec.node == entry.id);
            let product =
                loaded.skill.products().into_iter().find(|product| product.kind == port.kind);
            let found = binding::offer(&self.workspace.registry, entry).await?;
            let Some(product) = product.filter(|_| is_new && plan.nodes.len() < skill::MAX_NODES)
            else {
                continue;
            };
            if !self.could_run(plan, origin, &found).await? {
                continue;
            }
            let Entry { id, version, description, .. } = found.entry;
            let why = text!(
                "{wanting} needs a {kind}, which it produces ({edge}).",
                wanting,
                kind = port.kind,
                edge
            );
            let spec = NodeSpec {
                node: id.clone(),
                skill: id.clone(),
                version,
                goal: crate::support::words::localized(&description).to_owned(),
                retries: skill::DEFAULT_RETRIES,
                ..NodeSpec::default()
            };
            plan.nodes.push(PlanNode { spec, origin, why, ..PlanNode::default() });
            return Ok(Some((id, product.name)));
        }
        Ok(None)
    }

    pub(super) async fn could_run(
        &self,
        plan: &Plan,
        origin: NodeOrigin,
        found: &Offer,
    ) -> Result<bool> {
        let is_fit = found.contract().is_ok_and(|contract| {
            !matches!(contract.action, skill::Action::Plan(_))
                && contract
                    .object_type
                    .as_ref()
                    .is_none_or(|theirs| *theirs == self.subject.object_type)
        });
        Ok(is_fit && self.objection(plan, origin, found).await?.is_none())
    }
}

/// A file that was given, or else the output of a node that is there already.
fn at_hand(
    plan: &Plan,
    skills: &[Arc<Loaded>],
    consumer: usize,
    port: &Consumes,
) -> Option<(String, String)> {
    let of_kind = plan.given.iter().filter(|(_, artifact)| artifact.kind == port.kind);
    let given = of_kind
        .min_by_key(|(name, _)| **name != port.name)
        .map(|(name, _)| (GIVEN.to_owned(), name.clone()));
    let id = &plan.nodes[consumer].spec.node;
    given.or_else(|| {
        let others = plan
            .nodes
            .iter()
            .zip(skills)
            .filter(|(node, _)| node.spec.node != *id && !node.spec.after.contains(id));
        let mut able = others.filter(|(node, _)| {
            node.state != crate::domain::protocol::NodeState::Skipped
                && port.accepts(&node.spec.skill, &node.spec.version)
        });
        able.find_map(|(node, loaded)| {
            let product =
                loaded.skill.products().into_iter().find(|product| product.kind == port.kind)?;
            Some((node.spec.node.clone(), product.name))
        })
    })
}
