//! What people decide about a run that sends nothing: reject, settle and cancel.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;

use super::{LedgerTx, Refused, Runner, holds, plans, runs, spending};
use crate::data::store::sql;
use crate::domain::ledger::{Command, Consent};
use crate::domain::machine::people::{self, Finding};
use crate::domain::protocol::{ChangeKind, PlanNode, Reason, RunRecord, ask};
use crate::routing::registry::Registry;

const LOOK_EVERY: Duration = Duration::from_millis(100);

pub async fn reject(runner: &Runner, run: i64, note: Option<&str>) -> Result<RunRecord> {
    let mut ledger_tx = LedgerTx::about(&runner.workspace, run).await?;
    let (actor, words) = (runner.actor.clone(), note.unwrap_or_default().to_owned());
    ledger_tx.demand(Command::Reject { run, actor, note: words })?;
    ledger_tx.book.audit(run, &runner.actor, "reject", "", note);
    ledger_tx.commit_for(runner, run).await
}

pub async fn settle(runner: &Runner, asked: ask::Settle) -> Result<RunRecord> {
    let ask::Settle { run, done, reason, reply } = asked;
    let mut ledger_tx = LedgerTx::about(&runner.workspace, run).await?;
    let plan = plans::get(&mut ledger_tx.tx, run).await?;
    let RunRecord { skill, version, .. } = runs::record(&runs::row(&mut ledger_tx.tx, run).await?)?;
    let registry = &runner.workspace.registry;
    let change = runs::errand(&mut ledger_tx.tx, run).await?.map(|change| change.kind);
    let (skill, version) = (skill.unwrap_or_default(), version.unwrap_or_default());
    let of_run = last_effect(registry, &skill, &version, change).await?;
    let mut of_nodes = HashMap::new();
    for PlanNode { spec, .. } in plan.iter().flat_map(|plan| &plan.nodes) {
        of_nodes.insert(
            spec.node.clone(),
            last_effect(registry, &spec.skill, &spec.version, None).await?,
        );
    }
    let last_effect =
        |node: Option<&PlanNode>| node.map_or(of_run, |node| of_nodes[&node.spec.node]);
    let finding = Finding { actor: &runner.actor, note: reason.as_deref(), landed: done, reply };
    people::settle(&mut ledger_tx.book, run, finding, plan, last_effect).map_err(Refused)?;
    ledger_tx.commit_for(runner, run).await
}

/// The place, from 1, of a skill's last step that has an effect.
async fn last_effect(
    registry: &Registry,
    skill: &str,
    version: &str,
    change: Option<ChangeKind>,
) -> Result<i64> {
    // A skill that is lost or damaged must not keep a person from settling.
    let version = Some(version).filter(|version| !version.is_empty());
    let Ok(entry) = registry.find(skill, version).await? else { return Ok(0) };
    let Ok(loaded) = registry.load(&entry).await else { return Ok(0) };
    let contract = loaded.skill.contract.as_ref();
    let contract = change.map_or(contract, |kind| contract?.change(kind));
    let steps = contract.map_or(&[][..], |contract| contract.steps());
    Ok(steps.iter().rposition(|step| !step.reads).map_or(0, |place| place + 1).try_into()?)
}

/// Opens the alerts of runs that wait only for a budget which has room again, so that the most
/// pressing gets it. Gives their number.
pub async fn requeue(runner: &Runner) -> Result<usize> {
    let (workspace, store) = (&*runner.workspace, &runner.workspace.store);
    if workspace.config.budgets.is_empty() || !holds::all(store, workspace).await?.is_empty() {
        return Ok(0);
    }
    let select = "SELECT id, awaiting FROM runs WHERE outcome = 'needs_approval' AND EXISTS
        (SELECT 1 FROM alerts WHERE case_id = runs.case_id AND resolved_at IS NULL AND rule <> $1)";
    let waiting = sql!(select, crate::routing::alert::MANUAL).all(store).await?;
    let (budgets, mut count) = (spending::budgets(store, &workspace.config).await?, 0);
    for row in waiting {
        let (run, awaiting): (i64, Vec<Consent>) = (row.get("id")?, row.json("awaiting")?);
        let has_room = |consent: &Consent| match consent {
            Consent::Overrun(overrun) => spending::passed_by(overrun, &budgets) == Some(None),
            Consent::Call(_) => true,
        };
        if awaiting.len() > 1 && awaiting.iter().all(has_room) {
            let mut ledger_tx = LedgerTx::about(workspace, run).await?;
            ledger_tx.demand(Command::Requeue { run })?;
            count += ledger_tx.commit(runner).await?.len();
        }
    }
    Ok(count)
}

/// Through the record, so that it reaches a run of any process. A call is never cut short.
pub async fn cancel(runner: &Runner, run: i64) -> Result<()> {
    let mut ledger_tx = LedgerTx::about(&runner.workspace, run).await?;
    ledger_tx.demand(Command::Cancel { run, actor: runner.actor.clone() })?;
    ledger_tx.commit(runner).await.map(drop)
}

/// Why a model has no more say. With `waits`, it returns only once there is a reason.
pub async fn interruption(
    runner: &Runner,
    run: Option<i64>,
    waits: bool,
) -> Result<Option<Reason>> {
    loop {
        if waits {
            tokio::time::sleep(LOOK_EVERY).await;
        }
        let asked = sql!("SELECT cancelled_by FROM runs WHERE id = $1", run);
        let cancelled = asked.scalar(&runner.workspace.store).await?;
        let why = cancelled.map(|actor| Reason::Cancelled { actor });
        let why = why.or(runner.process.stopping.get().cloned());
        if why.is_some() || !waits {
            return Ok(why);
        }
    }
}
