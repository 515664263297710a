//! Puts the end of a run on record, whatever went wrong on the way.

use std::panic::AssertUnwindSafe;

use anyhow::{Context, Result};
use futures::FutureExt;
use tracing::Instrument;

use super::{HeldRun, LedgerTx, Runner, history, runs};
use crate::data::store::{Param, Tx, sql};
use crate::domain::ledger::Command;
use crate::domain::machine::{self, Choice, Ending, Entry};
use crate::domain::protocol::{Outcome, Reason, RunRecord, Step, StepStatus, Tokens};
use crate::routing::alert::doubt;
use crate::routing::workspace::{Question, Workspace};
use crate::support::words::{self, Text};

/// Ends a run that no task has ended. `choice` is one that is not on record yet.
pub async fn finish(
    runner: &Runner,
    run: &HeldRun,
    mut choice: Option<Choice>,
    ending: &Ending,
    explanation: Text,
) -> Result<RunRecord> {
    let workspace = &*runner.workspace;
    let mut ledger_tx = LedgerTx::of_run(workspace, run).await?;
    let book = &mut ledger_tx.book;
    if book.ledger.held(run.id, &run.worker).is_ok() {
        let Choice { proposal, snapshot, .. } = choice.clone().unwrap_or_default();
        if matches!(ending.outcome, Outcome::Blocked | Outcome::Failed) {
            let snapshot = choice.is_some().then_some(snapshot);
            let question = Question { snapshot, own_run: Some(run.id), ..Question::default() };
            let facts = workspace.facts(&run.subject, question).await?;
            machine::note_reads(book, run.id, &facts, &proposal, ending);
            if let Some(choice) = choice.as_mut().filter(|choice| choice.circumstances.is_none()) {
                let kept = Box::pin(history::to_keep(workspace, &[&facts], Some(run.id))).await;
                choice.circumstances = kept.into_iter().flatten().next();
            }
        }
        book.entries
            .extend(choice.map(|choice| Entry::Choice { run: run.id, choice: choice.into() }));
    }
    machine::end(book, run.id, &run.worker, ending, explanation);
    ledger_tx.commit_for(runner, run.id).await
}

/// A run that is no longer in hand has nothing to note.
pub async fn note(runner: &Runner, run: &HeldRun, command: Command) -> Result<()> {
    let mut ledger_tx = LedgerTx::of_run(&runner.workspace, run).await?;
    ledger_tx.book.decide(command).ok();
    ledger_tx.commit(runner).await.map(drop)
}

/// What is known of a model's run only after its outcome is on record.
#[derive(Default)]
pub struct Postscript {
    /// The policy that decided in the end, if it is not the one that began.
    pub policy: Option<String>,
    pub tokens: Option<Tokens>,
    pub explanation: Text,
}

pub async fn add_postscript(
    runner: &Runner,
    run: &HeldRun,
    added: Postscript,
) -> Result<RunRecord> {
    let Postscript { policy, tokens, explanation } = added;
    let mut tx = runner.workspace.store.begin_shared().await?;
    let account = runs::row(&mut tx, run.id).await?.unpacked("account")?;
    let (phrase, account) = tx.pack(&(account + &words::as_stored(&explanation)?));
    let update =
        "UPDATE runs SET policy = COALESCE($2, policy), phrase_id = $3, account = $4 WHERE id = $1";
    sql!(update, run.id, policy, phrase, account).run(&mut tx).await?;
    if let Some(tokens) = tokens {
        add_tokens(&mut tx, run.id, tokens).await?;
    }
    if !explanation.is_empty() {
        run.trace.add(Step::Explain, StepStatus::Done, explanation, Vec::new())?;
    }
    tx.commit_unsynced().await?;
    runs::get(runner, run.id).await
}

/// A run's tokens are those of its choice and of its plan's nodes together.
pub(super) async fn add_tokens(tx: &mut Tx, run: i64, spent: Tokens) -> Result<()> {
    let before: Option<Tokens> = runs::row(&mut *tx, run).await?.json("tokens")?;
    let before = before.unwrap_or_default();
    let total = Tokens {
        prompt: before.prompt + spent.prompt,
        completion: before.completion + spent.completion,
        estimated: before.estimated || spent.estimated,
    };
    sql!("UPDATE runs SET tokens = $2 WHERE id = $1", run, Param::json(&total)?)
        .run(tx)
        .await
        .map(drop)
}

/// Does a run's `work`. After an error or a panic, the attempts on record decide how it ends.
pub async fn to_its_end(
    runner: &Runner,
    run: &HeldRun,
    work: impl Future<Output = Result<RunRecord>>,
) -> Result<RunRecord> {
    let span = tracing::info_span!("run", run = run.id, key = run.subject.key);
    let error = match AssertUnwindSafe(work.instrument(span.clone())).catch_unwind().await {
        Ok(Ok(record)) => return Ok(record),
        Ok(Err(error)) => Text::from(&error),
        Err(_) => "Signalbox panicked".into(),
    };
    abandon(runner, run, error).instrument(span).await
}

/// An outcome that is already on record stands.
pub async fn abandon(runner: &Runner, run: &HeldRun, error: Text) -> Result<RunRecord> {
    tracing::warn!(run = run.id, %error, "stopped on an error");
    let (id, worker, cause) = (run.id, run.worker.clone(), Reason::Error { error });
    note(runner, run, Command::Abandon { run: id, worker, cause }).await.with_context(|| {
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
        let is_at_work = || is_own && runner.is_at_work_on(run);
        if is_at_work() || (!is_own && store.locks().is_alive(&worker).await?) {
            continue;
        }
        let mut ledger_tx = LedgerTx::about(&runner.workspace, run).await?;
        // It may have ended, and been taken up again, since it was listed.
        if !is_at_work() {
            let cause = if is_own { Reason::NotRecorded } else { Reason::ProcessDied };
            ledger_tx.book.decide(Command::Abandon { run, worker, cause }).ok();
            ledger_tx.commit(runner).await?;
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
        let mut ledger_tx = LedgerTx::within(workspace, tx, &[run]).await?;
        ledger_tx.demand(Command::Withdraw { run })?;
        tx = ledger_tx.into_tx().await?;
    }
    Ok(tx)
}
