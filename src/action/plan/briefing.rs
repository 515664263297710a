//! What a node is told beside its inputs: what the work is for, and what has gone wrong so far.

use std::collections::HashSet;

use serde_json::json;

use crate::domain::protocol::{Fields, Finding, NodeState, Plan, PlanNode, text_of};
use crate::support::words::Text;

/// Of each thing that an earlier node said.
const MAX_CHARACTERS: usize = 1000;

/// Parts with nothing to say are left out.
pub fn of(plan: &Plan, node: &PlanNode) -> Fields {
    let spec = &node.spec;
    let origins = spec.inputs.iter().filter_map(|(name, input)| Some((name, input.origin(plan)?)));
    let origins: Fields = origins.map(|(name, origin)| (name.clone(), json!(origin))).collect();
    let checks: Vec<&str> = spec.checks.iter().map(|check| check.says()).collect();
    let repairs = plan.repairs.iter().filter(|repair| repair.node == spec.node);
    let mut failures: Vec<String> = repairs.map(|repair| cut(&repair.observation)).collect();
    failures.dedup();
    let earlier = upstream(plan, node);
    let inherited = earlier.iter().flat_map(|other| {
        warnings_of(other).into_iter().map(|warning| warning.labelled(&other.spec.node))
    });
    let warnings: Vec<String> =
        inherited.chain(node.warnings.iter().cloned()).map(|warning| cut(&warning)).collect();
    // A model may own up to a shortcut only in its last words.
    let last_words = |other: &&PlanNode| {
        let words = other.result["text"].as_str().filter(|_| spec.after.contains(&other.spec.node));
        Some((other.spec.node.clone(), json!(cut(&words?.into()))))
    };
    let parts = [
        ("request", json!(plan.request)),
        ("goal", json!(spec.goal)),
        ("constraints", json!(spec.constraints)),
        ("origins", origins.into()),
        ("checks", json!(checks)),
        ("warnings", json!(warnings)),
        ("earlier_steps_said", earlier.iter().filter_map(last_words).collect::<Fields>().into()),
        ("earlier_tries_failed", json!(failures)),
    ];
    let nothing = [json!(null), json!([]), json!({})];
    let told = parts.into_iter().filter(|(_, part)| !nothing.contains(part));
    told.map(|(name, part)| (name.to_owned(), part)).collect()
}

/// The nodes that it waits for, directly or not, in the plan's order.
fn upstream<'p>(plan: &'p Plan, node: &'p PlanNode) -> Vec<&'p PlanNode> {
    let mut wanted: HashSet<&String> = node.spec.after.iter().collect();
    for other in plan.nodes.iter().rev() {
        if wanted.contains(&other.spec.node) {
            wanted.extend(&other.spec.after);
        }
    }
    plan.nodes.iter().filter(|other| wanted.contains(&other.spec.node)).collect()
}

/// What a finished node leaves in doubt.
fn warnings_of(node: &PlanNode) -> Vec<Text> {
    if node.state == NodeState::Skipped {
        return vec![node.reason.clone()];
    }
    let doubts = node.verdicts.iter().filter(|verdict| verdict.finding != Finding::Passed);
    let doubts = doubts.map(|verdict| {
        Text::join(": ", [verdict.check.clone(), verdict.detail.clone()]).labelled(verdict.finding)
    });
    let reported = node.result["warnings"].as_array().into_iter().flatten();
    let reported = reported.map(|warning| text_of(warning).into());
    node.warnings.iter().cloned().chain(doubts).chain(reported).collect()
}

fn cut(text: &Text) -> String {
    text.to_string().chars().take(MAX_CHARACTERS).collect()
}
