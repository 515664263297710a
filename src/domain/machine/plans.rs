//! Which of a plan's nodes are next, and what their states add up to.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::domain::ledger::{Action, Part};
use crate::domain::protocol::{Artifact, Fields, NodeState, Outcome, Plan, PlanNode};
use crate::support::words::Text;

/// Marks as running up to `room` nodes that may start now. `started` are those at work.
pub fn start_ready(plan: &mut Plan, started: &mut HashSet<String>, room: usize) -> Vec<PlanNode> {
    let room = if stopped_at(plan).is_some() { 0 } else { room };
    // Done is not enough: an ancestor further up may be running again.
    let mut settled: HashSet<String> = HashSet::new();
    let mut starting = Vec::new();
    for node in &mut plan.nodes {
        if !node.spec.after.iter().all(|other| settled.contains(other)) {
            continue;
        }
        if node.state.is_done() {
            settled.insert(node.spec.node.clone());
        } else if starting.len() < room && started.insert(node.spec.node.clone()) {
            // One that has had an effect takes its attempt up again, and starts no new one.
            if !node.has_effect {
                plan.last_call += Part::SIZE;
                node.first_call = plan.last_call;
                node.attempts += 1;
            }
            node.state = NodeState::Running;
            starting.push(node.clone());
        }
    }
    starting
}

/// The node that keeps the plan from going on, and what that makes of its run.
pub fn stopped_at(plan: &Plan) -> Option<(&PlanNode, Outcome)> {
    let stops = [
        (NodeState::Unknown, Outcome::Unknown),
        (NodeState::Failed, Outcome::Failed),
        (NodeState::NeedsApproval, Outcome::NeedsApproval),
    ];
    let first = |state| plan.nodes.iter().find(|node| node.state == state);
    stops.into_iter().find_map(|(state, outcome)| Some((first(state)?, outcome)))
}

/// For a plan that is taken up again. What is done stays done.
pub(super) fn reopen(plan: &mut Plan, sent: &Action) {
    for node in plan.nodes.iter_mut().filter(|node| !node.state.is_done()) {
        node.has_effect = sent.part(node.first_call).may_have_effect();
        if !node.has_effect || node.state != NodeState::Failed {
            node.state = NodeState::Pending;
        }
    }
}

/// No earlier approval saw the new file. `is_guarded` if the plan can ask for one.
pub fn replace_file(
    plan: &mut Plan,
    name: &str,
    file: Artifact,
    is_guarded: bool,
) -> Result<(), Text> {
    let old =
        plan.given.get_mut(name).ok_or_else(|| format!("the plan was given no file `{name}`"))?;
    if old.digest != file.digest {
        plan.replaced_files.insert(name.to_owned(), file.digest.clone());
        plan.is_overridden |= is_guarded;
    }
    *old = Artifact { kind: old.kind.clone(), ..file };
    Ok(())
}

/// Notes the amounts of a node that a person is shown.
pub fn note_shown(shown: &mut Fields, node: &str, amounts: Fields) {
    shown.extend(amounts.into_iter().map(|(name, amount)| (format!("{node}.{name}"), amount)));
}

/// Those of one node, by the names of its inputs.
pub fn amounts_shown(plan: &Plan, node: &str) -> Fields {
    let of_node = |(name, amount): (&String, &Value)| {
        Some((name.strip_prefix(node)?.strip_prefix('.')?.to_owned(), amount.clone()))
    };
    plan.shown.iter().filter_map(of_node).collect()
}

/// What later nodes may read of this one. It is null unless the node did its work.
pub fn values_of(node: &PlanNode) -> Value {
    if matches!(node.state, NodeState::Verified | NodeState::Unverified | NodeState::Bypassed) {
        return json!({"inputs": node.saw.inputs, "sent": node.sent, "result": node.result});
    }
    json!({})
}

pub fn result_of(plan: &Plan) -> Value {
    let (mut nodes, mut artifacts) = (Fields::new(), Fields::new());
    for node in &plan.nodes {
        let id = &node.spec.node;
        nodes.insert(id.clone(), values_of(node));
        for (name, artifact) in node.outputs.iter().filter(|_| node.state.is_done()) {
            artifacts.insert(format!("{id}.{name}"), json!(artifact.digest));
        }
    }
    json!({"nodes": nodes, "artifacts": artifacts})
}
