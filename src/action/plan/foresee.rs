//! Builds the plan for a skill, and works out its calls before any is made.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use rust_decimal::Decimal;
use serde_json::json;

use super::node::Trouble;
use super::{Planner, governance, handoff};
use crate::action::sandbox;
use crate::domain::expr::Reach;
use crate::domain::gate::{Cleared, Draft, Foreseen, Offer};
use crate::domain::ledger::Consent;
use crate::domain::machine::plans::note_shown;
use crate::domain::protocol::{
    Artifact, Authority, Fields, GIVEN, NodeInput, NodeOrigin, NodeSpec, NodeState, Plan, PlanNode,
    PlannedCall, Seen,
};
use crate::domain::skill::{self, Action};
use crate::support::words::{Text, text};

pub fn of_nodes(authority: Authority, specs: Vec<NodeSpec>, scope: Fields) -> Plan {
    let node =
        |spec: NodeSpec| PlanNode { why: spec.goal.clone().into(), spec, ..PlanNode::default() };
    Plan { authority, nodes: specs.into_iter().map(node).collect(), scope, ..Plan::default() }
}

/// A skill that is no plan becomes its own one node, to which expansion adds its producers.
pub fn of_skill(
    authority: Authority,
    Offer { entry, loaded, .. }: &Offer,
    scope: Fields,
    set: Fields,
    given: BTreeMap<String, Artifact>,
) -> Plan {
    let skill = Some((entry.id.clone(), entry.version.clone()));
    if let Some(Action::Plan(specs)) =
        loaded.skill.contract.as_ref().map(|contract| &contract.action)
    {
        return Plan { skill, given, ..of_nodes(authority, specs.clone(), scope) };
    }
    let why = text!(
        "It was asked for. {description}",
        description = crate::support::words::localized(&entry.description)
    );
    let mut spec = NodeSpec {
        node: entry.id.clone(),
        skill: entry.id.clone(),
        version: entry.version.clone(),
        goal: why.to_string(),
        inputs: set.into_iter().map(|(name, value)| (name, NodeInput::Value(value))).collect(),
        retries: skill::DEFAULT_RETRIES,
        ..NodeSpec::default()
    };
    if loaded.skill.contract.is_none() {
        let input =
            |name: &String| NodeInput::Artifact { name: name.clone(), producer: GIVEN.to_owned() };
        spec.inputs.extend(given.keys().map(|name| (name.clone(), input(name))));
    }
    let nodes = vec![PlanNode { spec, why, ..PlanNode::default() }];
    Plan { authority, skill, nodes, scope, given, ..Plan::default() }
}

impl Planner<'_> {
    /// The inner error says why the plan cannot start.
    pub async fn foresee(&self, mut plan: Plan) -> Result<Result<Foreseen, Text>> {
        if let Err(why) = self.expand(&mut plan, NodeOrigin::Expansion).await? {
            return Ok(Err(why));
        }
        if let Some(whole) = governance::own_skill(&self.workspace.registry, &plan).await?
            && let Some(contract) = &whole.loaded.skill.contract
            && let Some(why) =
                sandbox::lacks(&self.workspace.config, contract, &whole.loaded.skill.package)
                    .await?
        {
            return Ok(Err(why));
        }
        let mut imagined = plan.clone();
        let mut undecided = HashSet::new();
        let (mut calls, mut notes, mut awaiting) = (Vec::new(), Vec::new(), Vec::new());
        let (mut approval, mut costs, mut amounts) = (None, Vec::new(), Fields::new());
        for (index, node) in plan.nodes.iter().enumerate() {
            let id = &node.spec.node;
            notes.extend(node.spec.wiring(&plan).map(|input| input.labelled(id)));
            match self.imagine(&imagined, node, &undecided).await {
                Ok(Ok(Cleared { draft: Draft { sheet, call, .. }, approval: needed })) => {
                    if sheet.skill.loaded.skill.has_effects() {
                        costs.push(sheet.cost().ok());
                        note_shown(&mut amounts, id, sheet.amounts());
                    }
                    let done = &mut imagined.nodes[index];
                    done.state = NodeState::Verified;
                    done.sent = call.body.clone();
                    done.saw.inputs = sheet.inputs;
                    notes.extend(sheet.arithmetic.into_iter().map(|line| line.labelled(id)));
                    let PlannedCall { backend, method, path, body, .. } = call;
                    calls.push(json!({
                        "node": id, "backend": backend, "method": method, "path": path, "body": body,
                    }));
                    if let Some(needed) = needed {
                        approval.get_or_insert(needed.why.labelled(id));
                        awaiting.push(Consent::Call(needed.shown));
                    }
                }
                Ok(Err(not_needed)) => notes.push(not_needed.labelled(id)),
                Err(Trouble::Error(error)) => return Err(error),
                Err(Trouble::DoesNotApply(why)) if node.spec.optional => {
                    notes.push(text!("Left out. {why}", why).labelled(id));
                }
                // Better now than after earlier nodes have spent money.
                Err(Trouble::Stuck(why)) => return Ok(Err(why.labelled(id))),
                Err(trouble) => {
                    let why = trouble.observation();
                    notes.push(text!("Decided when it is reached. {why}", why).labelled(id));
                    calls.push(json!({"node": id, "decided": "later"}));
                    undecided.insert(id.as_str());
                }
            }
        }
        let nodes: Vec<&str> = plan.nodes.iter().map(|node| node.spec.node.as_str()).collect();
        let call = PlannedCall {
            headers: Default::default(),
            backend: String::new(),
            method: PlannedCall::PLAN.to_owned(),
            path: nodes.join(" → "),
            body: calls.into(),
        };
        let is_known = undecided.is_empty() && !costs.is_empty();
        let cost = costs.into_iter().sum::<Option<Decimal>>().filter(|_| is_known);
        Ok(Ok(Foreseen { plan, call, notes, cost, amounts, approval, awaiting }))
    }

    /// The inner error says why the node is not needed.
    async fn imagine(
        &self,
        plan: &Plan,
        node: &PlanNode,
        undecided: &HashSet<&str>,
    ) -> Result<Result<Cleared, Text>, Trouble> {
        let computed = node.spec.inputs.values().filter_map(|input| match input {
            NodeInput::From(from) => Some(from),
            _ => None,
        });
        let rests_on_results = node.spec.when.iter().chain(computed).any(|expression| {
            let reach = Reach::of([expression.as_str()]);
            skill::nodes_read(expression)
                .any(|id| undecided.contains(id) || reach.reads_path(&["nodes", id, "result"]))
        });
        if rests_on_results {
            return Err(Trouble::Failed(text!("It rests on what earlier nodes find.")));
        }
        let scope = handoff::values(plan, plan, node, &mut Seen::default())?;
        if let Some(why) = handoff::not_needed(node, &scope)? {
            return Ok(Err(why));
        }
        let offer = governance::pinned(&self.workspace.registry, &node.spec).await?;
        let offer = offer.map_err(Trouble::Stuck)?;
        if offer.loaded.skill.contract.is_none() {
            return Err(Trouble::Failed(text!("A model follows its instructions.")));
        }
        // With no outputs, nothing can stand in for it.
        let is_essential = !node.spec.optional && offer.loaded.skill.products().is_empty();
        match self.clear(plan, node, &offer, handoff::settings(node, &scope)?).await {
            Err(Trouble::DoesNotApply(why)) if is_essential => Err(Trouble::Stuck(why)),
            cleared => cleared.map(|(cleared, _)| Ok(cleared)),
        }
    }
}
