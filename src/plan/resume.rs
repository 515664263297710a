//! How a plan that has stopped goes on. What is done stays done.

use anyhow::{Context, Result, ensure};

use super::{artifacts, governance, record, result_of};
use crate::expr::Reach;
use crate::ledger::{Asker, Part, Remaining};
use crate::protocol::{Artifact, GivenFile, NodeInput, NodeState, Outcome, Plan, RunRecord};
use crate::runner::{self, LedgerTx, Run, Runner, Settlement};
use crate::skill::{self, Registry};
use crate::words::{suggest, text};

pub async fn approve(
    runner: &Runner,
    id: i64,
    plan: Plan,
    mut ledger_tx: LedgerTx<'_>,
    note: Option<&str>,
) -> Result<(Run, Plan)> {
    let waiting = plan.nodes.iter().filter(|node| node.state == NodeState::NeedsApproval);
    let calls: Vec<_> = waiting.map(|node| format!("{} {}", node.spec.node, node.sent)).collect();
    let run = runner::approve(runner, &mut ledger_tx, id, &calls.join(" "), note).await?;
    reopen(runner, run, plan, ledger_tx).await
}

/// `set` is by `NODE.INPUT`, and `files` replace those that the plan was given.
pub async fn retry(
    runner: &Runner,
    id: i64,
    asker: Asker,
    set: &[(String, String)],
    files: &[GivenFile],
) -> Result<(Run, Plan)> {
    let workspace = &*runner.workspace;
    let given = artifacts::take_in(&workspace.store, files, &[]).await?;
    let mut ledger_tx = LedgerTx::about(workspace, id).await?;
    let mut plan = record::get(&mut ledger_tx.tx, id).await?.context("the run has no plan")?;
    // Whoever gives a file shapes the call, as whoever sets an input does.
    let files = given.iter().map(|(name, file)| (name.clone(), file.digest.clone()));
    let changes: Vec<_> = set.iter().cloned().chain(files).collect();
    let run = runner::resume(runner, &mut ledger_tx, id, asker, &changes).await?;

    let own = governance::own_skill(&workspace.registry, &plan).await?;
    let contract = own.as_ref().and_then(|own| own.loaded.skill.contract.as_ref());
    let mut rules =
        workspace.rules.iter().filter(|rule| rule.object_type == run.subject.object_type);
    let is_guarded = contract.is_some_and(|contract| !contract.approval.is_empty())
        || rules.any(|rule| rule.requires_approval);
    for (name, value) in set {
        set_input(&workspace.registry, &mut plan, name, value).await?;
        plan.is_overridden |= is_guarded;
    }
    for (name, artifact) in given {
        let old = plan.given.get_mut(&name);
        let old = old.with_context(|| format!("the plan was given no file `{name}`"))?;
        if old.digest != artifact.digest {
            plan.replaced_files.insert(name, artifact.digest.clone());
            plan.is_overridden |= is_guarded;
        }
        *old = Artifact { kind: old.kind.clone(), ..artifact };
    }
    reopen(runner, run, plan, ledger_tx).await
}

async fn reopen(
    runner: &Runner,
    run: Run,
    mut plan: Plan,
    mut ledger_tx: LedgerTx<'_>,
) -> Result<(Run, Plan)> {
    plan.moved = moved(runner, &run, &plan).await?;
    let sent = ledger_tx.action(run.id)?;
    for node in plan.nodes.iter_mut().filter(|node| !node.state.is_done()) {
        node.has_effect = sent.part(node.first_call).may_have_effect();
        if !node.has_effect || node.state != NodeState::Failed {
            node.state = NodeState::Pending;
        }
    }
    record::save(&mut ledger_tx.tx, run.id, &plan).await?;
    ledger_tx.tx.commit().await?;
    Ok((run, plan))
}

/// Whether a changed figure already counts what earlier nodes did is for a person to say.
async fn moved(runner: &Runner, Run { subject, .. }: &Run, plan: &Plan) -> Result<Vec<String>> {
    let workspace = &*runner.workspace;
    let now = workspace.latest_view().await?.get(&subject.object_type, &subject.key).await?;
    let now = now.map(|found| found.row).unwrap_or_default();
    let own = governance::own_skill(&workspace.registry, plan).await?;
    let reach = Reach::of(plan.nodes.iter().flat_map(|node| skill::expressions(&node.spec)));
    let is_read = |name: &str| {
        own.as_ref().is_some_and(|own| own.loaded.skill.mentions(name))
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

/// A person's word is about the first node that is in doubt, if the run has a plan with one. The
/// plan then waits to be retried.
pub async fn settle(
    runner: &Runner,
    id: i64,
    landed: bool,
    note: Option<&str>,
) -> Result<RunRecord> {
    let mut ledger_tx = LedgerTx::about(&runner.workspace, id).await?;
    let mut plan = record::get(&mut ledger_tx.tx, id).await?.unwrap_or_default();
    let is_unknown = ledger_tx.ledger.run(id).is_ok_and(|run| run.outcome == Outcome::Unknown);
    let sent = ledger_tx.action(id)?;
    let doubtful = plan.nodes.iter().position(|node| {
        is_unknown && (node.state == NodeState::Unknown || sent.part(node.first_call).is_in_doubt())
    });
    let mut word =
        Settlement { landed, note, part: None, remaining: Remaining::Nothing, result: None };
    let last_sent = sent.steps.last().filter(|_| is_unknown).map(|step| step.number);
    let Some(index) = doubtful else {
        if let Some(step) = last_sent.filter(|_| plan.nodes.is_empty()) {
            let RunRecord { skill, version, .. } = runner::runs::get(runner, id).await?;
            let spec = (skill.unwrap_or_default(), version.unwrap_or_default());
            if has_later_steps(runner, spec, step).await? {
                word.remaining = Remaining::Work;
            }
        }
        let record = runner::settle(runner, &mut ledger_tx, id, word).await?;
        return ledger_tx.tx.commit().await.map(|()| record);
    };

    let actor = &runner.actor;
    let node = &mut plan.nodes[index];
    let step = sent.part(node.first_call).steps.last().map_or(0, |step| step.number);
    let spec = (node.spec.skill.clone(), node.spec.version.clone());
    if landed {
        let goes_on = step > 0 && has_later_steps(runner, spec, step).await?;
        node.state = if goes_on { NodeState::Pending } else { NodeState::Unverified };
        node.reason = text!("Settled as done by {actor}.", actor);
    } else {
        node.state = NodeState::Failed;
        node.reason = text!("Settled as not done by {actor}.", actor);
    }
    let (name, part) = (node.spec.node.clone(), node.first_call);
    word.part = Some((part, &name));
    word.result = Some(result_of(&plan));
    if plan.nodes.iter().any(|node| node.state == NodeState::Unknown) {
        word.remaining = Remaining::Doubt;
    } else if plan.nodes.iter().any(|node| !node.state.is_done()) {
        word.remaining = Remaining::Work;
    }
    let record = runner::settle(runner, &mut ledger_tx, id, word).await?;
    let node = &mut plan.nodes[index];
    node.has_effect = ledger_tx.action(id)?.part(part).may_have_effect();
    // Its earlier calls stand, so a retry goes on from them.
    if node.has_effect && !landed {
        node.state = NodeState::Pending;
    }
    record::save(&mut ledger_tx.tx, id, &plan).await?;
    ledger_tx.tx.commit().await.map(|()| record)
}

/// A draft that has landed is not an order yet.
async fn has_later_steps(
    runner: &Runner,
    (skill, version): (String, String),
    step: i64,
) -> Result<bool> {
    let registry = &runner.workspace.registry;
    let version = Some(version.as_str()).filter(|version| !version.is_empty());
    // A skill that is lost or damaged must not keep a person from settling.
    let Ok(entry) = registry.find(&skill, version).await? else { return Ok(false) };
    let Ok(loaded) = registry.load(&entry).await else { return Ok(false) };
    let count = loaded.skill.contract.as_ref().map_or(0, |contract| contract.steps().len());
    Ok(usize::try_from(step % Part::SIZE)? < count)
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
        let settable = || contract.inputs.iter().filter(|own| own.is_editable());
        let own = settable().find(|own| own.name == input).with_context(|| {
            let remedy = suggest(input, settable().map(|own| own.name.as_str()));
            format!("{id} has no input `{input}` that can be set; {remedy}")
        })?;
        own.admit(own.typed(value))?;
    }
    node.spec.inputs.insert(input.to_owned(), NodeInput::Value(value.into()));
    if node.state.is_done() {
        node.state = NodeState::Pending;
    }
    Ok(())
}
