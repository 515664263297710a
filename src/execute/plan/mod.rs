//! Plans: several skills as one action, with checked hand-offs and local repair.
//!
//! A plan belongs to one run. One coordinator owns its state, and each node works on a copy.

pub mod artifacts;
mod checks;
mod clearance;
mod coordinator;
mod expand;
mod foresee;
mod governance;
mod handoff;
mod node;
pub mod record;
mod repair;
mod resume;
mod start;
pub mod trial;

use std::sync::Arc;

use anyhow::Result;
use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::{Executor, Run};
use crate::expr::{Expr, Shape};
use crate::protocol::{Fields, NodeState, Plan, PlanNode};

pub(super) use foresee::of_skill;
pub use resume::Sequel;

/// Each attempt at a node has this many call numbers to itself.
const CALLS_PER_ATTEMPT: i64 = 100;

/// Has a model follow a skill's instructions, with nothing in its context but the task. It gives its words and their tokens.
pub type Follower = dyn for<'f> Fn(&'f Executor, &'f Run, String, String) -> BoxFuture<'f, Result<(String, u64)>>
    + Send
    + Sync;

/// All that a plan's work needs beside the plan.
#[derive(Clone, Copy)]
struct Context<'c> {
    executor: &'c Arc<Executor>,
    run: &'c Run,
    handling: trial::Handling,
}

/// What later nodes may read of this one. It is null unless the node did its work.
fn values_of(node: &PlanNode) -> Value {
    let worked =
        matches!(node.state, NodeState::Verified | NodeState::Unverified | NodeState::Bypassed);
    if worked {
        json!({"inputs": node.saw.inputs, "sent": node.sent, "result": node.result})
    } else {
        json!({})
    }
}

/// It was type-checked when the plan was read.
fn evaluate(expression: &str, scope: &Fields) -> Result<Value, String> {
    let shapes = scope.keys().map(|name| (name.clone(), Shape::Any)).collect();
    Expr::compile(expression, &shapes, &Shape::Any)?.value(scope)
}

fn result_of(plan: &Plan) -> Value {
    let nodes: Fields =
        plan.nodes.iter().map(|node| (node.spec.node.clone(), values_of(node))).collect();
    let done = plan.nodes.iter().filter(|node| node.state.is_done());
    let made = done.flat_map(|node| {
        node.outputs
            .iter()
            .map(|(name, artifact)| (format!("{}.{name}", node.spec.node), json!(artifact.digest)))
    });
    json!({"nodes": nodes, "artifacts": made.collect::<Fields>()})
}
