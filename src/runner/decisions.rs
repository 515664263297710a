//! What people decide about a run. The caller may add to the transaction, and commits it.

use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use super::{LedgerTx, Run, Runner, brakes, holds, runs};
use crate::ledger::{Asker, Command, Remaining};
use crate::protocol::{Fields, Reason, RunRecord};
use crate::store::{audit, sql};
use crate::workspace::Subject;

const LOOK_EVERY: Duration = Duration::from_millis(100);

/// `calls` is what is approved, where the run's own inputs do not say.
pub async fn approve(
    runner: &Runner,
    ledger_tx: &mut LedgerTx<'_>,
    run: i64,
    calls: &str,
    note: Option<&str>,
) -> Result<Run> {
    let worker = runner.workspace.store.locks().process();
    ledger_tx.ledger.self_approval = runner.may_approve_own_runs();
    ledger_tx.demand(Command::Approve { run, worker, actor: runner.actor.clone() }).await?;
    ledger_tx.audit(&runner.actor, "approve", run, calls, note).await?;
    in_hand(runner, ledger_tx, run)
}

/// Takes a run that has stopped in hand again. `set` are the inputs that the asker changes.
pub async fn resume(
    runner: &Runner,
    ledger_tx: &mut LedgerTx<'_>,
    run: i64,
    asker: Asker,
    set: &[(String, String)],
) -> Result<Run> {
    if asker.is_unattended() {
        ledger_tx.ledger.hold = holds::reason(&mut ledger_tx.tx, &runner.workspace).await?;
    }
    if asker == Asker::Automatic {
        let limits = &runner.workspace.config.auto;
        ledger_tx.ledger.dispatch_room = brakes::room(&mut ledger_tx.tx, limits, 0).await?;
    }
    let worker = runner.workspace.store.locks().process();
    let sets_inputs = !set.is_empty();
    ledger_tx.demand(Command::Resume { run, worker, asker: asker.clone(), sets_inputs }).await?;

    let is_asked_for = matches!(asker, Asker::Person(_));
    let action = match ledger_tx.action(run)?.is_in_doubt() {
        _ if is_asked_for => "retry",
        true => "resend",
        false => "resume",
    };
    ledger_tx.audit(asker.name(), action, run, &as_typed(set), None).await?;
    Ok(Run { is_asked_for, ..in_hand(runner, ledger_tx, run)? })
}

/// The other lines of a shared call that were taken in hand with `run`.
pub async fn fellows(
    runner: &Runner,
    ledger_tx: &mut LedgerTx<'_>,
    run: &Run,
) -> Result<Vec<(Run, Fields)>> {
    let mut fellows = Vec::new();
    for line in ledger_tx.ledger.lines_to_resume(ledger_tx.run(run.id)?).into_iter().skip(1) {
        let row = runs::row(&runner.workspace.store, line.id).await?;
        let RunRecord { object_type, key, inputs, .. } = runs::record(&row)?;
        fellows.push((runner.hold(line, Subject { object_type, key }), inputs));
    }
    Ok(fellows)
}

pub(super) fn as_typed(set: &[(String, String)]) -> String {
    set.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
}

fn in_hand(runner: &Runner, ledger_tx: &mut LedgerTx<'_>, run: i64) -> Result<Run> {
    let RunRecord { object_type, key, .. } = ledger_tx.record()?;
    Ok(runner.hold(ledger_tx.run(run)?, Subject { object_type, key }))
}

pub async fn reject(runner: &Runner, run: i64, note: Option<&str>) -> Result<RunRecord> {
    let mut ledger_tx = LedgerTx::about(&runner.workspace, run).await?;
    let actor = runner.actor.clone();
    ledger_tx
        .demand(Command::Reject { run, actor, note: note.unwrap_or_default().to_owned() })
        .await?;
    ledger_tx.audit(&runner.actor, "reject", run, "", note).await?;
    let record = ledger_tx.record()?;
    ledger_tx.tx.commit().await.map(|()| record)
}

pub struct Settlement<'s> {
    pub landed: bool,
    pub note: Option<&'s str>,
    /// Where only one part of the action is meant, the name that a person knows it by as well.
    pub part: Option<(i64, &'s str)>,
    pub remaining: Remaining,
    pub result: Option<Value>,
}

pub async fn settle(
    runner: &Runner,
    ledger_tx: &mut LedgerTx<'_>,
    run: i64,
    Settlement { landed, note, part, remaining, result }: Settlement<'_>,
) -> Result<RunRecord> {
    ledger_tx.details.result = result;
    let (part, name) = part.unzip();
    let command = Command::Settle {
        run,
        actor: runner.actor.clone(),
        note: note.unwrap_or_default().to_owned(),
        landed,
        part,
        remaining,
    };
    ledger_tx.demand(command).await?;
    let action = if landed { "settle_done" } else { "settle_not_done" };
    ledger_tx.audit(&runner.actor, action, run, name.unwrap_or_default(), note).await?;
    ledger_tx.record()
}

/// Through the record, so that it reaches a run of any process. A call is never cut short.
pub async fn cancel(runner: &Runner, run: i64) -> Result<()> {
    let mut ledger_tx = LedgerTx::about(&runner.workspace, run).await?;
    ledger_tx.demand(Command::Cancel { run, actor: runner.actor.clone() }).await?;
    ledger_tx.tx.commit().await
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

impl LedgerTx<'_> {
    pub(super) async fn audit(
        &mut self,
        actor: &str,
        action: &str,
        run: i64,
        more: &str,
        reason: Option<&str>,
    ) -> Result<()> {
        let RunRecord { key, skill, inputs, .. } =
            runs::record(&runs::row(&mut self.tx, run).await?)?;
        let skill = skill.unwrap_or_default();
        let detail = format!("run {run}: {skill} {} {more}", Value::from(inputs));
        let detail = detail.trim_end().to_owned();
        let entry = audit::NewEntry { actor, action, subject: key, detail, reason, change: None };
        audit::record(&mut self.tx, entry).await
    }
}
