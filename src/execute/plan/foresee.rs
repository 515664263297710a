//! Builds the plan for a skill, and works out its calls before any is made, for the preview and for approval.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::node::Trouble;
use super::trial::Handling;
use super::{Context, governance};
use crate::execute::{Executor, Run};
use crate::protocol::{
    Artifact, Fields, Footing, NodeInput, NodeOrigin, NodeSpec, NodeState, Plan, PlanNode,
    PlannedCall, Seen,
};
use crate::skill::{self, Action, Entry, Loaded};
use crate::words::tr;

pub struct Foreseen {
    pub plan: Plan,
    /// Its body lists each node's call.
    pub call: PlannedCall,
    pub notes: Vec<String>,
    /// Why some node needs approval. The plan's `awaiting` has the calls that it would be for.
    pub approval: Option<String>,
}

pub fn of_nodes(footing: Footing, specs: Vec<NodeSpec>, scope: Fields) -> Plan {
    let nodes = specs.into_iter().map(|spec| PlanNode {
        why: spec.goal.clone(),
        spec,
        ..PlanNode::default()
    });
    Plan { footing, nodes: nodes.collect(), scope, ..Plan::default() }
}

/// A skill that is no plan becomes its own one node, to which expansion adds its producers.
pub fn of_skill(
    footing: Footing,
    (entry, loaded): &(Entry, Arc<Loaded>),
    scope: Fields,
    set: Fields,
    given: BTreeMap<String, Artifact>,
) -> Plan {
    let specs = match loaded.skill.contract.as_ref().map(|contract| &contract.action) {
        Some(Action::Plan(specs)) => specs.clone(),
        _ => vec![NodeSpec {
            node: entry.id.clone(),
            skill: entry.id.clone(),
            version: entry.version.clone(),
            goal: tr!("It was asked for. {description}", description = entry.description),
            inputs: set.into_iter().map(|(name, value)| (name, NodeInput::Value(value))).collect(),
            retries: skill::DEFAULT_RETRIES,
            ..NodeSpec::default()
        }],
    };
    Plan {
        skill: Some((entry.id.clone(), entry.version.clone())),
        given,
        ..of_nodes(footing, specs, scope)
    }
}

impl Executor {
    /// The inner error says why the plan cannot start. Nothing is written, and nothing is traced.
    pub(in crate::execute) async fn foresee(
        self: &Arc<Self>,
        run: &Run,
        mut plan: Plan,
    ) -> Result<Result<Foreseen, String>> {
        let context = Context { executor: self, run, handling: Handling::Checked };
        if let Err(why) = context.expand(&mut plan, NodeOrigin::Expansion).await? {
            return Ok(Err(why));
        }
        if let Some((skill, version)) = &plan.skill {
            let own =
                self.registry.load(&self.registry.require(skill, Some(version)).await?).await?;
            if let Some(why) = self.lacks_for_scripts(&own).await? {
                return Ok(Err(why));
            }
        }
        let (mut imagined, mut undecided) = (plan.clone(), HashSet::new());
        let (mut calls, mut notes, mut approval) = (Vec::new(), Vec::new(), None);
        for index in 0..imagined.nodes.len() {
            let node = imagined.nodes[index].clone();
            let id = &node.spec.node;
            let inputs = node.spec.inputs.values().filter_map(|input| {
                if let NodeInput::From(from) = input { Some(from) } else { None }
            });
            let mut deciding = node.spec.when.iter().chain(inputs);
            let rests_on_results = deciding.any(|text| {
                text.contains(".result")
                    || skill::nodes_read(text).any(|other| undecided.contains(other))
            });
            let imagining = if rests_on_results {
                Err(Trouble::Failed(tr!("It rests on what earlier nodes find.")))
            } else {
                context.imagine(&imagined, &node).await
            };
            match imagining {
                Ok(Some(cleared)) => {
                    let (ruling, done) = (cleared.ruling, &mut imagined.nodes[index]);
                    done.sent = ruling.call.as_ref().map_or(Value::Null, |call| call.body.clone());
                    (done.state, done.saw.inputs) = (NodeState::Verified, ruling.inputs);
                    notes.extend(ruling.arithmetic.iter().map(|line| format!("{id}: {line}")));
                    calls.extend(ruling.call.map(|call| json!({"node": id, "backend": call.backend, "method": call.method, "path": call.path, "body": call.body})));
                    if let Some(why) = cleared.approval {
                        approval.get_or_insert(format!("{id}: {why}"));
                        plan.awaiting.push(cleared.fingerprint);
                    }
                }
                Ok(None) => notes.push(format!(
                    "{id}: {}",
                    tr!(
                        "Not needed: {check} is false.",
                        check = node.spec.when.as_deref().unwrap_or_default()
                    )
                )),
                Err(Trouble::Error(error)) => return Err(error),
                Err(Trouble::DoesNotApply(why)) if node.spec.optional => {
                    notes.push(format!("{id}: {}", tr!("Left out. {why}", why)))
                }
                // Better now than after earlier nodes have spent money.
                Err(Trouble::Stuck(why)) => return Ok(Err(format!("{id}: {why}"))),
                Err(trouble) => {
                    notes.push(format!(
                        "{id}: {}",
                        tr!("Decided when it is reached. {why}", why = trouble.observation())
                    ));
                    calls.push(json!({"node": id, "decided": "later"}));
                    undecided.insert(id.clone());
                }
            }
        }
        let path =
            plan.nodes.iter().map(|node| node.spec.node.as_str()).collect::<Vec<_>>().join(" → ");
        let call = PlannedCall {
            backend: String::new(),
            method: "PLAN".to_owned(),
            path,
            body: calls.into(),
        };
        Ok(Ok(Foreseen { plan, call, notes, approval }))
    }
}

impl Context<'_> {
    /// None if the node's condition is false.
    async fn imagine(
        &self,
        plan: &Plan,
        node: &PlanNode,
    ) -> Result<Option<super::clearance::Cleared>, Trouble> {
        let scope = self.hand_over_values(plan, node, &mut Seen::default())?;
        if !self.applies(node, &scope)? {
            return Ok(None);
        }
        let found = governance::pinned(&self.executor.registry, &node.spec)
            .await?
            .map_err(Trouble::Stuck)?;
        if found.1.skill.contract.is_none() {
            return Err(Trouble::Failed(tr!("A model follows its instructions.")));
        }
        match self.clear(plan, node, &found, self.settings(node, &scope)?).await {
            // With no outputs, nothing can stand in for it.
            Err(Trouble::DoesNotApply(why))
                if !node.spec.optional && found.1.skill.products().is_empty() =>
            {
                Err(Trouble::Stuck(why))
            }
            cleared => cleared.map(Some),
        }
    }
}
