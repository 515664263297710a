//! A transaction with its part of the ledger loaded. What the ledger decides is written here.

use anyhow::{Context, Result};
use serde_json::Value;

use super::spending::{self, Account};
use super::{Trace, brakes, load, runs};
use crate::alert::progress::{self, Progress};
use crate::alert::reservations;
use crate::graph;
use crate::ledger::{self, Command, Event, Ledger, Refusal, Run};
use crate::protocol::{
    CallState, EventKind, Evidence, Outcome, RunRecord, Stage, Step, StepStatus, Time, millis,
};
use crate::store::{Param, Tx, sql};
use crate::words::{self, Text};
use crate::workspace::{Subject, Workspace};

pub struct LedgerTx<'w> {
    pub tx: Tx,
    pub ledger: Ledger,
    pub(super) workspace: &'w Workspace,
    pub(super) details: Details,
    /// The run that was last opened, taken or ended here.
    announced: Option<RunRecord>,
}

/// What goes on record with an event, and is nothing to the ledger.
#[derive(Default)]
pub(super) struct Details {
    pub opening: Option<Opening>,
    /// Of every charge that is made here.
    pub account: Option<Account>,
    /// These are for the first run that ends. Its explanation is otherwise its reason.
    pub trace: Option<Trace>,
    pub result: Option<Value>,
    pub explanation: Option<Text>,
}

pub(super) struct Opening {
    pub subject: Subject,
    pub policy: String,
    pub prompt_digest: Option<String>,
    pub snapshot: i64,
}

impl<'w> LedgerTx<'w> {
    /// `tx` must already exclude whoever else would decide about the case.
    pub(super) async fn load(
        workspace: &'w Workspace,
        tx: Tx,
        case: Option<i64>,
        run: Option<i64>,
    ) -> Result<Self> {
        let loner = run.filter(|_| case.is_none());
        Self::load_many(workspace, tx, case.as_slice(), loner.as_slice()).await
    }

    pub(super) async fn load_many(
        workspace: &'w Workspace,
        mut tx: Tx,
        cases: &[i64],
        loners: &[i64],
    ) -> Result<Self> {
        let ledger = load::ledger((&mut tx).into(), &workspace.config, cases, loners).await?;
        Ok(Self { tx, ledger, workspace, details: Details::default(), announced: None })
    }

    /// For a run's own work. It locks the run's case alone, so that runs commit side by side.
    pub(super) async fn of_own(workspace: &'w Workspace, run: &super::Run) -> Result<Self> {
        let mut tx = workspace.store.begin_shared().await?;
        if let Some(case) = run.case {
            tx.lock_row("cases", case, true).await?;
        }
        Self::load(workspace, tx, run.case, Some(run.id)).await
    }

    /// As [`Self::of_own`], but it fails if another process has ended the run.
    pub async fn of_held(workspace: &'w Workspace, run: &super::Run) -> Result<Self> {
        let ledger_tx = Self::of_own(workspace, run).await?;
        ledger_tx.ledger.held(run.id, &run.worker).map_err(super::Refused)?;
        Ok(ledger_tx)
    }

    /// For a decision about a run. Nobody else writes meanwhile.
    pub async fn about(workspace: &'w Workspace, run: i64) -> Result<Self> {
        Self::within(workspace, workspace.store.begin().await?, run).await
    }

    pub(super) async fn within(workspace: &'w Workspace, mut tx: Tx, run: i64) -> Result<Self> {
        let row = runs::row(&mut tx, run).await?;
        if row.get::<i64>("lines")? == 1 {
            return Self::load(workspace, tx, row.get("case_id")?, Some(run)).await;
        }
        let cases = load::cases_of_actions((&mut tx).into(), &[row.get("action_id")?]).await?;
        Self::load_many(workspace, tx, &cases, &[]).await
    }

    /// A refusal changes nothing.
    pub(super) async fn decide(&mut self, command: Command) -> Result<Result<(), Refusal>> {
        let now = Time::now();
        let events = match ledger::decide(&self.ledger, command, now) {
            Ok(events) => events,
            Err(refusal) => return Ok(Err(refusal)),
        };
        for event in events {
            self.ledger.apply(event.clone());
            self.write(event, now).await?;
        }
        Ok(Ok(()))
    }

    /// As [`Self::decide`], where a refusal is an error for whoever asked.
    pub(super) async fn demand(&mut self, command: Command) -> Result<()> {
        Ok(self.decide(command).await?.map_err(super::Refused)?)
    }

    pub(super) fn record(&mut self) -> Result<RunRecord> {
        self.announced.take().context("the run was not stored")
    }

    pub(super) fn run(&self, id: i64) -> Result<&Run> {
        Ok(self.ledger.run(id).map_err(super::Refused)?)
    }

    pub fn action(&self, run: i64) -> Result<&ledger::Action> {
        Ok(self.ledger.action_of(self.run(run)?))
    }

    async fn write(&mut self, event: Event, now: Time) -> Result<()> {
        let statement = match event {
            Event::Opened(run) => return self.open(&run, now).await,
            Event::Taken { run, worker, is_automatic } => {
                let update = "UPDATE runs SET outcome = 'running', process = $2, automatic = $3,
                    admitted_at = NULL, cancelled_by = NULL, awaiting = '[]', ended_at = NULL,
                    shown_at = NULL, reads = NULL                     WHERE id = $1 RETURNING *";
                return self.take_in_hand(run, sql!(update, run, worker, is_automatic)).await;
            }
            Event::Ended { run, .. } => return self.end(run, now).await,
            Event::Authored { run, .. } => {
                let authors = Param::json(&self.run(run)?.authors)?;
                sql!("UPDATE runs SET authors = $2 WHERE id = $1", run, authors)
            }
            Event::Approved { run, .. } => {
                let approved = Param::json(&self.run(run)?.approved)?;
                sql!("UPDATE runs SET approved = $2 WHERE id = $1", run, approved)
            }
            Event::CancelAsked { run, by } => {
                sql!("UPDATE runs SET cancelled_by = $2 WHERE id = $1", run, by)
            }
            Event::Passed { run } => {
                if self.run(run)?.is_automatic {
                    brakes::use_place(&mut self.tx, run, now).await?;
                }
                sql!("UPDATE runs SET admitted_at = $2 WHERE id = $1", run, now)
            }
            Event::Reserved(held) => reservations::insert(self.run(held.run)?.case, &held),
            Event::Released { run, part } => {
                if reservations::delete(run, part).run(&mut self.tx).await? > 0 {
                    progress::review_soon(&mut self.tx, Some(Stage::Blocked)).await?;
                }
                return Ok(());
            }
            Event::Charged(charge) => {
                let account = self.details.account.clone().context("the charge has no account")?;
                spending::insert(&charge, account, now)?
            }
            Event::Rebooked { run, part, stands } => {
                let count = spending::rebook(run, part, stands).run(&mut self.tx).await?;
                if count == 0 || part.is_none() {
                    return Ok(());
                }
                spending::total_up_plan(run)
            }
            Event::Joined { runs } => {
                let update = "UPDATE runs SET action_id = $1, lines = $2 WHERE 1 = 1";
                sql!(update, runs[0], i64::try_from(runs.len())?).and_in("id", runs)
            }
            Event::Seen { run } => {
                sql!("UPDATE runs SET seen_at = $2 WHERE id = $1", run, now)
                    .run(&mut self.tx)
                    .await?;
                return self.record_progress(self.run(run)?.case).await;
            }
            Event::WantedAgain { run, again } => {
                let update = "UPDATE runs SET wanted_again = $2 WHERE id = $1";
                sql!(update, run, again).run(&mut self.tx).await?;
                return self.record_progress(self.run(run)?.case).await;
            }
            // Its first attempt follows, and stores it.
            Event::StepAdded { .. } => return Ok(()),
            Event::Attempted { action, step, .. } => self.attempt(action, step, now)?,
            Event::Learnt { action, step, .. } => {
                let found = self.step(action, step)?;
                let update = "UPDATE calls SET state = $3, history = $4
                               WHERE run_id = $1 AND number = $2";
                let history = Param::json(&found.attempts)?;
                sql!(update, action, step, shown_state(found).as_str(), history)
            }
        };
        statement.run(&mut self.tx).await.map(drop)
    }

    pub(super) fn step(&self, action: i64, number: i64) -> Result<&ledger::Step> {
        let step = self.ledger.actions.get(&action).and_then(|action| action.step(number));
        step.context("the call was not stored")
    }

    async fn open(&mut self, run: &Run, now: Time) -> Result<()> {
        let Opening { subject, policy, prompt_digest, snapshot } =
            self.details.opening.take().context("the run has no subject")?;
        let insert = sql!(
            "INSERT INTO runs (id, action_id, case_id, process, actor, automatic, authors,
                               object_type, key, policy, prompt_digest, snapshot, nonce, started_at,
                               is_repeat, inputs, outcome, reason, result, explanation, unanswered)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15,
                     '{}', 'running', '', 'null', '', 0) RETURNING *",
            run.id,
            run.action,
            run.case,
            &run.worker,
            &run.actor,
            run.is_automatic,
            Param::json(&run.authors)?,
            subject.object_type,
            subject.key,
            policy,
            prompt_digest,
            snapshot,
            uuid::Uuid::new_v4().simple().to_string(),
            now,
            run.is_repeat
        );
        self.take_in_hand(run.id, insert).await
    }

    async fn take_in_hand(&mut self, id: i64, statement: crate::store::Query) -> Result<()> {
        let run = self.run(id)?.clone();
        self.tx.require_lease(&run.worker).await?;
        if run.is_automatic {
            brakes::take_place(&mut self.tx, &self.workspace.config.auto, id).await?;
        }
        self.announce(&run, statement).await
    }

    /// The nonce is random, so that no other workspace and no restored backup makes the same key.
    fn attempt(&self, action: i64, number: i64, now: Time) -> Result<crate::store::Query> {
        let step = self.step(action, number)?;
        Ok(sql!(
            "INSERT INTO calls (run_id, number, task, backend, address, method, path, body, history,
                                at, first_at, state, attempts, lookup_after, idempotency_key)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $10, 'sending', 1, $12,
                     (SELECT nonce FROM runs WHERE id = $1) || $11)
             ON CONFLICT (run_id, number) DO UPDATE
                SET history = $9, at = $10, state = 'sending', attempts = calls.attempts + 1",
            action,
            number,
            &step.task,
            &step.call.backend,
            &step.address,
            &step.call.method,
            &step.call.path,
            Param::json(&step.call.body)?,
            Param::json(&step.attempts)?,
            now,
            format!("-{action}-{number}"),
            step.lookup_after.map(millis)
        ))
    }

    async fn end(&mut self, id: i64, now: Time) -> Result<()> {
        let run = self.run(id)?.clone();
        let reason = run.reason.clone().map(Text::from).unwrap_or_default();
        let explanation = self.details.explanation.take().unwrap_or(reason);
        let trace = self.details.trace.take();
        let result = self.details.result.take().map(|result| result.to_string());
        if run.is_automatic && !run.has_passed {
            brakes::give_place_back(&mut self.tx, id).await?;
        }
        let update = sql!(
            "UPDATE runs SET outcome = $2, cause = $3, awaiting = $4, unanswered = $5, ended_at = $6,
                             result = COALESCE($7, result), account = COALESCE(account, '') || $8,
                             announced = CASE WHEN $9 = 1 AND announced IS NOT NULL THEN $6 ELSE announced END
              WHERE id = $1 RETURNING *",
            id,
            run.outcome.as_str(),
            Param::json(&run.reason)?,
            Param::json(&run.awaiting)?,
            run.goes_on,
            now,
            result,
            words::as_stored(&explanation)?,
            run.reason.as_ref().is_some_and(crate::protocol::Reason::is_no_news)
        );
        self.announce(&run, update).await?;
        tracing::info!(run = id, outcome = %run.outcome, reason = run.reason.map(|own| own.code()), "ended");
        if explanation.is_empty() {
            return Ok(());
        }
        let trace = trace.unwrap_or_else(|| Trace::on_record(&self.workspace.store, id));
        trace.add(Step::Explain, StepStatus::Done, explanation, Vec::new())
    }

    /// Runs a `statement` that returns the run's row, and brings its case and followers up to date.
    async fn announce(&mut self, run: &Run, statement: crate::store::Query) -> Result<()> {
        let record = statement.map(&mut self.tx, runs::record).await?.pop();
        let mut record = record.context("the run was not stored")?;
        // Each line of a shared call would weigh all the others again.
        if run.lines == 1 {
            record.allowed = self.ledger.allowed(run, "", Time::now());
        }
        self.record_progress(run.case).await?;
        if let Some(case) = run.case.filter(|_| run.outcome.is_done()) {
            let latest = graph::latest(&mut self.tx).await?.map(|latest| latest.version);
            let needs_review =
                latest != Some(record.snapshot) || self.workspace.config.backends.any_shown_after();
            progress::record_handled(&mut self.tx, case, run.id, needs_review).await?;
        }
        self.tx.announce(EventKind::Run, Some(run.id), &record)?;
        self.announced = Some(record);
        Ok(())
    }

    async fn record_progress(&mut self, case: Option<i64>) -> Result<()> {
        let Some(id) = case else { return Ok(()) };
        let latest = self.ledger.runs_of(case).next();
        let progress = Progress {
            state: self.ledger.alert_state(id),
            stage: self.ledger.stage(id),
            in_doubt: self.ledger.runs_of(case).any(Run::is_unsettled),
            latest_run: latest.map(|run| run.id),
            repeats_until: self.ledger.repeats_until(case, Time::now()),
            is_declined: latest.is_some_and(|run| run.outcome == Outcome::Rejected),
        };
        progress::record(&mut self.tx, id, progress).await
    }
}

/// The list of calls says what the backend said, even where a check then doubted it.
fn shown_state(step: &ledger::Step) -> CallState {
    let last = step.attempts.last().and_then(|attempt| attempt.last());
    if last == Some(&Evidence::Unconfirmed) { CallState::Accepted } else { step.state() }
}
