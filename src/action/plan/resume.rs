//! What a plan that has stopped needs in order to go on. What is done stays done.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::governance;
use crate::action::runner::{HeldRun, LedgerTx, Runner, plans};
use crate::domain::expr::Reach;
use crate::domain::gate::{Offer, Worksheet};
use crate::domain::machine::Resumed;
use crate::domain::protocol::{Artifact, Fields, NodeInput, NodeState, Plan, RunRecord};
use crate::domain::skill::{self};
use crate::routing::registry::Registry;
use crate::routing::workspace::{Question, Workspace};
use crate::support::words::suggest;

/// The run's plan, if it has one on record, with how the data has moved since that began.
pub async fn begun(
    runner: &Runner,
    ledger_tx: &mut LedgerTx<'_>,
    run: &RunRecord,
) -> Result<Option<Plan>> {
    let Some(plan) = plans::get(&mut ledger_tx.tx, run.run).await? else { return Ok(None) };
    Ok(Some(Plan { moved: moved(&runner.workspace, run, &plan).await?, ..plan }))
}

/// For a retry. `set` is by `NODE.INPUT`, and `given` replace the files that the plan was given.
pub async fn amend(
    workspace: &Workspace,
    object_type: &str,
    plan: &mut Plan,
    set: &[(String, String)],
    given: BTreeMap<String, Artifact>,
) -> Result<()> {
    let skill = governance::own_skill(&workspace.registry, plan).await?;
    let contract = skill.as_ref().and_then(|skill| skill.loaded.skill.contract.as_ref());
    let mut rules = workspace.rules.iter().filter(|rule| rule.object_type == object_type);
    let is_guarded = contract.is_some_and(|contract| !contract.approval.is_empty())
        || rules.any(|rule| rule.requires_approval);
    for (name, value) in set {
        set_input(&workspace.registry, plan, name, value).await?;
        plan.is_overridden |= is_guarded;
    }
    for (name, artifact) in given {
        crate::domain::machine::plans::replace_file(plan, &name, artifact, is_guarded)?;
    }
    Ok(())
}

/// Work that was admitted earlier, with these inputs, on the data of `snapshot` or else the latest.
pub async fn resumed(
    workspace: &Workspace,
    run: &HeldRun,
    skill: &Offer,
    inputs: Fields,
    snapshot: Option<i64>,
) -> Result<Resumed> {
    let question =
        Question { skills: Some(&[]), pinned: Some(skill), own_run: Some(run.id), snapshot };
    let scope = skill.contract()?.with_names(&workspace.facts(&run.subject, question).await?.scope);
    let sheet = Worksheet::of(skill.clone(), inputs, scope);
    Ok(Resumed { run: run.id, subject: run.subject.clone(), sheet })
}

/// Whether a changed figure already counts what earlier nodes did is for a person to say.
async fn moved(workspace: &Workspace, subject: &RunRecord, plan: &Plan) -> Result<Vec<String>> {
    let now = workspace.latest_view().await?.get(&subject.object_type, &subject.key).await?;
    let now = now.map(|found| found.row).unwrap_or_default();
    let whole = governance::own_skill(&workspace.registry, plan).await?;
    let reach = Reach::of(plan.nodes.iter().flat_map(|node| skill::expressions(&node.spec)));
    let is_read = |name: &str| {
        whole.as_ref().is_some_and(|whole| whole.loaded.skill.mentions(name))
            || reach.reads_path(&[&subject.object_type, name])
    };
    let then = plan.scope.get(&subject.object_type).and_then(|row| row.as_object());
    let mut moved = Vec::new();
    for (name, old) in then.into_iter().flatten() {
        if let Some(new) = now.get(name).filter(|new| *new != old && is_read(name)) {
            moved.push(format!("{name} {old} → {new}"));
        }
    }
    Ok(moved)
}

async fn set_input(registry: &Registry, plan: &mut Plan, name: &str, value: &str) -> Result<()> {
    let (id, input) =
        name.split_once('.').context("in a plan, name the node too: --set NODE.INPUT=VALUE")?;
    let node = plan.nodes.iter_mut().find(|node| node.spec.node == id);
    let node = node.with_context(|| format!("the plan has no node `{id}`"))?;
    ensure!(!node.has_effect, "{id} has had its effect, and is never repeated");
    let is_artifact = matches!(node.spec.inputs.get(input), Some(NodeInput::Artifact { .. }));
    ensure!(!is_artifact, "`{input}` is an artifact, not a value");
    if let Some(contract) = &governance::pinned(registry, &node.spec).await??.loaded.skill.contract
    {
        let settable = || contract.inputs.iter().filter(|declared| declared.is_editable());
        let declared = settable().find(|declared| declared.name == input).with_context(|| {
            let remedy = suggest(input, settable().map(|declared| declared.name.as_str()));
            format!("{id} has no input `{input}` that can be set; {remedy}")
        })?;
        declared.admit(declared.typed(value))?;
    }
    node.spec.inputs.insert(input.to_owned(), NodeInput::Value(value.into()));
    if node.state.is_done() {
        node.state = NodeState::Pending;
    }
    Ok(())
}
