//! Puts the end of a run on record, whatever went wrong on the way.

use std::panic::AssertUnwindSafe;

use anyhow::{Context, Result};
use futures::FutureExt;
use tracing::Instrument;

use super::spending::millionths;
use super::{Ending, LedgerTx, Run, Runner, runs};
use crate::alert::{doubt, progress};
use crate::gate::{self, Proposal, Worksheet};
use crate::ledger::Command;
use crate::protocol::{Outcome, Reason, RunRecord, Step, StepStatus, Time, Tokens, millis};
use crate::store::{Param, Tx, sql};
use crate::words::{self, Text, text};
use crate::workspace::{Question, Workspace};

/// What was put to the gate, kept for the record, for approval and for a retry.
#[derive(Clone)]
pub struct Choice {
    pub snapshot: i64,
    pub proposal: Proposal,
    pub sheet: Option<Worksheet>,
}

impl Choice {
    pub async fn store(&self, ledger_tx: &mut LedgerTx<'_>, run: &Run) -> Result<()> {
        let entry = self.sheet.as_ref().map(|sheet| &sheet.skill.entry);
        let inputs = self.sheet.as_ref().map(|sheet| sheet.inputs.clone()).unwrap_or_default();
        let follow =
            self.sheet.as_ref().and_then(|sheet| sheet.skill.contract().ok()?.follow.as_ref());
        let quote =
            self.sheet.as_ref().map(|sheet| sheet.quote(&run.subject.key)).unwrap_or_default();
        let update = sql!(
            "UPDATE runs SET snapshot = $2, skill = $3, version = $4, digest = $5, inputs = $6,
                             proposal = $7, scope_then = $8, seen_within = $9, summary = $10,
                             cost = $11, lead_time = $12 WHERE id = $1",
            run.id,
            self.snapshot,
            entry.map(|entry| &entry.id),
            entry.map(|entry| &entry.version),
            entry.map(|entry| &entry.digest),
            Param::json(&inputs)?,
            Param::json(&self.proposal)?,
            self.sheet.as_ref().and_then(gate::scope_then).map(|then| then.to_string()),
            follow.and_then(|follow| follow.within).map(millis),
            Param::json(&quote.summary)?,
            millionths(quote.cost.map(|cost| cost.0)),
            millionths(quote.lead_time.map(|days| days.0))
        );
        update.run(&mut ledger_tx.tx).await.map(drop)
    }
}

/// `choice` is one that is not on record yet.
pub async fn finish(
    runner: &Runner,
    run: &Run,
    choice: Option<&Choice>,
    ending: Ending,
    explanation: Text,
) -> Result<RunRecord> {
    let workspace = &*runner.workspace;
    let Ending { outcome, reason, result, awaiting } = ending;
    let mut ledger_tx = LedgerTx::of_own(workspace, run).await?;
    if ledger_tx.ledger.held(run.id, &run.worker).is_err() {
        drop(ledger_tx);
        let news = text!(
            "Its process came back after its lease had lapsed, and reports: {reason}",
            reason
        );
        run.trace.add(Step::Explain, StepStatus::Doubtful, news, Vec::new())?;
        return runs::get(runner, run.id).await;
    }
    if let Some(choice) = choice {
        choice.store(&mut ledger_tx, run).await?;
    }
    if run.case.is_some() && matches!(outcome, Outcome::Blocked | Outcome::Failed) {
        note_reads(&mut ledger_tx, run, choice, &reason).await?;
    }
    ledger_tx.details.trace = Some(run.trace.clone());
    ledger_tx.details.result = Some(result);
    ledger_tx.details.explanation = Some(explanation);
    let worker = run.worker.clone();
    ledger_tx.demand(Command::End { run: run.id, worker, outcome, reason, awaiting }).await?;
    let mut record = ledger_tx.record()?;
    ledger_tx.ledger.self_approval = runner.may_approve_own_runs();
    record.allowed = ledger_tx.ledger.allowed(ledger_tx.run(run.id)?, &runner.actor, Time::now());
    ledger_tx.tx.commit().await.map(|()| record)
}

/// So that automatic dispatch can tell when another try might end differently.
async fn note_reads(
    ledger_tx: &mut LedgerTx<'_>,
    run: &Run,
    choice: Option<&Choice>,
    reason: &Reason,
) -> Result<()> {
    let snapshot = choice.map(|choice| choice.snapshot);
    let question = Question { snapshot, own_run: Some(run.id), ..Question::default() };
    let facts = ledger_tx.workspace.facts(&run.subject, question).await?;
    let latest = ledger_tx.workspace.snapshot().await?.version;
    if facts.snapshot == latest && facts.fits_network {
        let prospect = gate::prospect(&facts.skills, &run.subject.object_type, &facts.scope);
        progress::record_prospect(&mut ledger_tx.tx, run.case.as_slice(), prospect).await?;
    }
    // What a person chose or approved says nothing about a plain run on the same data.
    let was_shaped = choice.is_some_and(|Choice { proposal, .. }| {
        !proposal.set.is_empty()
            || proposal.expect.is_some()
            || (!proposal.skill.is_empty() && gate::candidate(&facts, &proposal.skill).is_err())
    });
    if was_shaped || matches!(reason, Reason::ApprovalVoid { .. } | Reason::Held { .. }) {
        return Ok(());
    }
    let update = sql!("UPDATE runs SET reads = $2 WHERE id = $1", run.id, gate::reads(&facts));
    update.run(&mut ledger_tx.tx).await.map(drop)
}

/// What is known of a model's run only after its outcome is on record.
#[derive(Default)]
pub struct Postscript {
    /// The policy that decided in the end, if it is not the one that began.
    pub policy: Option<String>,
    pub tokens: Option<Tokens>,
    pub explanation: Text,
}

pub async fn add_postscript(runner: &Runner, run: &Run, added: Postscript) -> Result<RunRecord> {
    let Postscript { policy, tokens, explanation } = added;
    let update = sql!(
        "UPDATE runs SET policy = COALESCE($2, policy), tokens = $3,
                         account = COALESCE(account, '') || $4 WHERE id = $1",
        run.id,
        policy,
        Param::json(&tokens)?,
        words::as_stored(&explanation)?
    );
    let mut tx = runner.workspace.store.begin_shared().await?;
    update.run(&mut tx).await?;
    if !explanation.is_empty() {
        run.trace.add(Step::Explain, StepStatus::Done, explanation, Vec::new())?;
    }
    tx.commit_unsynced().await?;
    runs::get(runner, run.id).await
}

/// Does a run's `work`. After an error or a panic, the attempts on record decide how it ends.
pub async fn to_its_end(
    runner: &Runner,
    run: &Run,
    work: impl Future<Output = Result<RunRecord>>,
) -> Result<RunRecord> {
    let span = tracing::info_span!("run", run = run.id, key = run.subject.key);
    let error = match AssertUnwindSafe(work.instrument(span.clone())).catch_unwind().await {
        Ok(Ok(record)) => return Ok(record),
        Ok(Err(error)) => Text::from(&error),
        Err(_) => "Signalbox panicked".into(),
    };
    tracing::warn!(parent: &span, %error, "stopped on an error");
    let abandoned = async {
        let mut ledger_tx = LedgerTx::of_own(&runner.workspace, run).await?;
        let cause = Reason::Error { error };
        // An outcome that is already on record stands.
        ledger_tx
            .decide(Command::Abandon { run: run.id, worker: run.worker.clone(), cause })
            .await?
            .ok();
        ledger_tx.tx.commit().await
    };
    let id = run.id;
    abandoned.await.with_context(|| {
        words::tr!("run {id} could not be ended, and will be once the state can be written", id)
    })?;
    runs::get(runner, id).await
}

/// Ends the runs that nobody will finish. It sends nothing.
pub async fn recover(runner: &Runner) -> Result<()> {
    let store = &runner.workspace.store;
    let running = sql!("SELECT id, process FROM runs WHERE outcome = 'running'");
    for row in running.all(store).await? {
        let run: i64 = row.get("id")?;
        let worker: String = row.get("process")?;
        let is_own = worker == store.locks().process();
        let is_at_work = || is_own && runner.in_hand().contains_key(&run);
        if is_at_work() || (!is_own && store.locks().is_alive(&worker).await?) {
            continue;
        }
        let mut ledger_tx = LedgerTx::about(&runner.workspace, run).await?;
        // It may have ended, and been taken up again, since it was listed.
        if !is_at_work() {
            let cause = if is_own { Reason::NotRecorded } else { Reason::ProcessDied };
            ledger_tx.decide(Command::Abandon { run, worker, cause }).await?.ok();
            ledger_tx.tx.commit().await?;
        }
    }
    Ok(())
}

/// Withdraws each request for approval or input whose alerts have all resolved, unless the data
/// that resolved them is in doubt.
pub async fn withdraw_moot(workspace: &Workspace, mut tx: Tx) -> Result<Tx> {
    let moot = "SELECT id FROM runs WHERE outcome IN ('needs_approval', 'needs_input')
                   AND case_id IS NOT NULL AND NOT EXISTS
                       (SELECT 1 FROM alerts WHERE case_id = runs.case_id AND resolved_at IS NULL)";
    let moot: Vec<i64> = sql!(moot).column(&mut tx).await?;
    if !moot.is_empty() && doubt::is_doubtful(&doubt::in_force(&mut tx).await?) {
        return Ok(tx);
    }
    for run in moot {
        let mut ledger_tx = LedgerTx::within(workspace, tx, run).await?;
        ledger_tx.demand(Command::Withdraw { run }).await?;
        tx = ledger_tx.tx;
    }
    Ok(tx)
}
