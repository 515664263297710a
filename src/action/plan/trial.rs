//! Runs cases through a plan through lesser forms of it, and past it, to show whether it earns its cost.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use super::{Coordinator, Follower, evaluate};
use crate::action::runner::{self, Runner};
use crate::domain::bkn::SKILLS;
use crate::domain::expr::{Expr, Shape};
use crate::domain::machine::Subject;
use crate::domain::protocol::{
    Authority, CallState, Case, Comparison, Fields, GIVEN, NodeInput, NodeOrigin, NodeState, Plan,
    PlanNode, Target, millis,
};
use crate::domain::skill::nodes_read;

const MAX_CASES: usize = 100;

#[derive(Clone, Copy, PartialEq)]
enum Variant {
    LastSkill,
    LastSkillWithBudget,
    Unchecked,
    Whole,
    FedStale,
    DirectModel,
    FlatChoice,
}

const VARIANTS: [(&str, Variant); 7] = [
    ("last_skill", Variant::LastSkill),
    ("last_skill_with_budget", Variant::LastSkillWithBudget),
    ("unchecked", Variant::Unchecked),
    ("plan", Variant::Whole),
    ("plan_fed_stale", Variant::FedStale),
    ("direct_model", Variant::DirectModel),
    ("flat_choice", Variant::FlatChoice),
];

/// Only for a workspace whose backends are the mock, and whose record is a copy.
pub async fn compare(
    runner: &Runner,
    follower: Option<Arc<Follower>>,
    skill: &str,
    cases: &[Case],
) -> Result<Vec<Comparison>> {
    ensure!(runner.workspace.config.backends.all_mock(), "a comparison runs only against the mock");
    ensure!((1..=MAX_CASES).contains(&cases.len()), "give from 1 to {MAX_CASES} cases");
    let mut rows = Vec::new();
    for (name, variant) in VARIANTS {
        if follower.is_none() && matches!(variant, Variant::DirectModel | Variant::FlatChoice) {
            continue;
        }
        let mut row = Comparison { variant: name.to_owned(), ..Comparison::default() };
        for (number, case) in (1..).zip(cases) {
            let tried = try_case(runner, follower.clone(), skill, case, variant, &mut row).await;
            tried.with_context(|| format!("case {number}"))?;
        }
        rows.push(row);
    }
    Ok(rows)
}

async fn try_case(
    runner: &Runner,
    follower: Option<Arc<Follower>>,
    skill: &str,
    case: &Case,
    variant: Variant,
    row: &mut Comparison,
) -> Result<()> {
    let workspace = &*runner.workspace;
    let mut subject = Subject::new(SKILLS, skill);
    if let Some(key) = &case.key {
        let view = workspace.latest_view().await?;
        let (object_type, instance) = workspace.resolve(&view, &Target::key(key)).await?;
        subject = Subject::new(&object_type.id, &instance.key);
    }
    let run = runner::open_unbound(runner, subject, "trial").await?;
    let mut coordinator = Coordinator::new(runner, &run, follower);
    let planner = coordinator.planner();
    let (_, mut plan) =
        planner.with_inputs(Authority::Trial, skill, &case.set, &case.files).await?;
    planner.expand(&mut plan, NodeOrigin::Expansion).await??;

    let budget: u32 = plan.nodes.iter().map(|node| node.spec.retries + 1).sum();
    let tries = if variant == Variant::LastSkillWithBudget { budget } else { 1 };
    let started = Instant::now();
    row.cases += 1;
    match variant {
        Variant::DirectModel => {
            let (answer, tokens) = coordinator.do_directly(&plan).await?;
            row.ms += millis(started.elapsed());
            row.attempts += 1;
            row.calls += answer["calls"].as_array().map_or(0, Vec::len);
            row.tokens += tokens;
            row.succeeded += usize::from(is_as_expected(case, answer)?);
            return Ok(());
        }
        Variant::FlatChoice => {
            coordinator.choose_flatly(&mut plan).await?;
            take_checks_off(&mut plan);
        }
        Variant::LastSkill | Variant::LastSkillWithBudget => keep_last(&mut plan),
        Variant::Unchecked => take_checks_off(&mut plan),
        Variant::Whole => {}
        Variant::FedStale => coordinator.deliver = stale,
    }
    let mut is_fine = false;
    for _ in 0..tries {
        if plan.nodes.is_empty() {
            break;
        }
        is_fine = coordinator.drive(plan).await?.outcome.is_fine();
        plan = runner::plans::get(&workspace.store, run.id).await?.unwrap_or_default();
        match plan.nodes.last_mut() {
            Some(last) if last.state == NodeState::Failed && !last.has_effect => {
                last.state = NodeState::Pending;
            }
            _ => break,
        }
    }
    row.ms += millis(started.elapsed());

    let steps = runner::load::action(&workspace.store, run.id).await?.steps;
    let accepted = steps.iter().filter(|step| step.state() == CallState::Accepted);
    let calls: Value = accepted
        .map(|step| json!({"backend": step.call.backend, "path": step.call.path, "body": step.call.body}))
        .collect();
    let result = plan.nodes.last().map_or(Value::Null, |last| last.result.clone());
    let files: Value = plan.files_made().into_iter().map(|(_, made)| made.file.clone()).collect();
    let outcome = json!({"calls": calls, "result": result, "files": files});
    row.succeeded += usize::from(is_as_expected(case, outcome)? && is_fine);
    row.attempts += plan.nodes.iter().map(|node| node.attempts).sum::<u32>();
    row.calls += steps.len();
    row.tokens += plan.tokens;
    Ok(())
}

fn is_as_expected(case: &Case, outcome: Value) -> Result<bool> {
    let scope: Fields = serde_json::from_value(outcome)?;
    let shapes = scope.keys().map(|name| (name.clone(), Shape::Any)).collect();
    Expr::compile(&case.expect, &shapes, &Shape::Boolean)
        .map_err(|why| anyhow!("`expect`: {why}"))?;
    Ok(evaluate(&case.expect, &scope) == Ok(true.into()))
}

fn take_checks_off(plan: &mut Plan) {
    plan.skill = None;
    for node in &mut plan.nodes {
        node.spec.checks.clear();
        node.spec.retries = 0;
    }
}

/// The last node gets the plan's own file for each artifact, and works out for itself what other
/// nodes would have told it.
fn keep_last(plan: &mut Plan) {
    take_checks_off(plan);
    plan.nodes.drain(..plan.nodes.len() - 1);
    let given = plan.given.keys().next().cloned().unwrap_or_default();
    let spec = &mut plan.nodes[0].spec;
    let reads_nodes = |expression: &str| nodes_read(expression).next().is_some();
    spec.after.clear();
    spec.when.take_if(|when| reads_nodes(when));
    spec.inputs.retain(|_, input| !matches!(input, NodeInput::From(from) if reads_nodes(from)));
    for input in spec.inputs.values_mut() {
        if matches!(input, NodeInput::Artifact { .. }) {
            *input = NodeInput::Artifact { name: given.clone(), producer: GIVEN.to_owned() };
        }
    }
}

/// The first hand-off brings what was there before its producer ran.
fn stale(plan: &Plan, node: &PlanNode) -> Plan {
    let mut delivered = plan.clone();
    let first = plan.nodes.iter().find(|node| !node.spec.after.is_empty());
    if node.attempts == 1 && first.is_some_and(|first| first.spec.node == node.spec.node) {
        for producer in &mut delivered.nodes {
            if let Some(before) = producer.saw.artifacts.values().next() {
                producer.outputs.values_mut().for_each(|output| output.clone_from(before));
            }
            producer.sent = Value::Null;
            producer.result = Value::Null;
        }
    }
    delivered
}
