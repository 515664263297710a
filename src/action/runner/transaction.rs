//! A transaction with the part of the record that it decides about.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;

use super::{HeldRun, Refused, Runner, brakes, holds, journal, load, runs};
use crate::data::store::{Tx, sql};
use crate::domain::gate::Stamp;
use crate::domain::ledger::{Asker, Command, Event};
use crate::domain::machine::Book;
use crate::domain::protocol::{RunRecord, Time};
use crate::routing::workspace::Workspace;

/// What its book has noted is written when it commits, or hands its transaction back.
pub struct LedgerTx<'w> {
    pub tx: Tx,
    pub book: Book,
    pub(super) workspace: &'w Workspace,
}

/// The runs that a transaction has opened, taken in hand or ended.
pub type Records = HashMap<i64, RunRecord>;

impl<'w> LedgerTx<'w> {
    /// `tx` must already exclude whoever else would decide about the cases. `loners` are runs with none.
    pub async fn load(
        workspace: &'w Workspace,
        mut tx: Tx,
        cases: &[i64],
        loners: &[i64],
    ) -> Result<Self> {
        let config = &workspace.config;
        let ledger = load::ledger((&mut tx).into(), config, cases, loners).await?;
        let select = "SELECT (SELECT MAX(version) FROM snapshots) AS snapshot,
                             (SELECT value FROM settings WHERE name = $1) AS registry";
        let mut stamp = Stamp::default();
        if let Some(row) = sql!(select, crate::routing::registry::STAMP).first(&mut tx).await? {
            stamp.snapshot = row.get::<Option<i64>>("snapshot")?.unwrap_or_default();
            stamp.registry = row.get::<Option<String>>("registry")?.unwrap_or_default();
        }
        let book = Book {
            ledger,
            stamp,
            now: Time::now(),
            currency: config.currency.clone(),
            calendar: config.calendar,
            has_live_backends: !config.backends.all_mock(),
            ..Book::default()
        };
        Ok(Self { tx, book, workspace })
    }

    /// For runs' own work. It locks these cases alone, so that others commit side by side.
    pub(super) async fn locking(
        workspace: &'w Workspace,
        cases: &[i64],
        loners: &[i64],
    ) -> Result<Self> {
        let mut tx = workspace.store.begin_shared().await?;
        tx.lock_rows("cases", cases).await?;
        Self::load(workspace, tx, cases, loners).await
    }

    pub(super) async fn of_run(workspace: &'w Workspace, run: &HeldRun) -> Result<Self> {
        let loner = Some(run.id).filter(|_| run.case.is_none());
        Self::locking(workspace, run.case.as_slice(), loner.as_slice()).await
    }

    /// It fails if another process has ended the run.
    pub async fn of_held(workspace: &'w Workspace, run: &HeldRun) -> Result<Self> {
        let ledger_tx = Self::of_run(workspace, run).await?;
        ledger_tx.book.ledger.held(run.id, &run.worker).map_err(Refused)?;
        Ok(ledger_tx)
    }

    /// For a decision about a run. Nobody else writes meanwhile.
    pub async fn about(workspace: &'w Workspace, run: i64) -> Result<Self> {
        Self::about_all(workspace, &[run]).await
    }

    /// The same, for several.
    pub async fn about_all(workspace: &'w Workspace, runs: &[i64]) -> Result<Self> {
        Self::within(workspace, workspace.store.begin().await?, runs).await
    }

    pub(super) async fn within(workspace: &'w Workspace, mut tx: Tx, ids: &[i64]) -> Result<Self> {
        let (mut cases, mut loners) = (BTreeSet::new(), Vec::new());
        for &run in ids {
            let action = runs::row(&mut tx, run).await?.get("action_id")?;
            let of_run = load::cases_of_actions((&mut tx).into(), &[action]).await?;
            loners.extend(of_run.is_empty().then_some(run));
            cases.extend(of_run);
        }
        Self::load(workspace, tx, &Vec::from_iter(cases), &loners).await
    }

    /// Loads what holds this asker back.
    pub async fn load_brakes(&mut self, asker: &Asker) -> Result<()> {
        if asker.is_unattended() {
            self.book.ledger.hold = holds::reason(&mut self.tx, self.workspace).await?;
        }
        if *asker == Asker::Automatic {
            let limits = &self.workspace.config.auto;
            self.book.ledger.dispatch_room = brakes::room(&mut self.tx, limits).await?;
        }
        Ok(())
    }

    pub(super) async fn draw_run_ids(&mut self, count: usize) -> Result<()> {
        if count > 0 {
            // Runs that this transaction has opened are not written yet.
            let last = self.book.ledger.runs.keys().next_back().copied().unwrap_or_default();
            self.book.free_ids = self.tx.next_ids("runs", count, last).await?;
            self.book.free_ids.reverse();
        }
        Ok(())
    }

    /// A refusal is an error for whoever asked.
    pub fn demand(&mut self, command: Command) -> Result<()> {
        Ok(self.book.decide(command).map_err(Refused)?)
    }

    pub async fn into_tx(mut self) -> Result<Tx> {
        journal::write(&mut self).await.map(|_| self.tx)
    }

    /// Each record says what the runner's actor may decide about it.
    pub async fn commit(mut self, runner: &Runner) -> Result<Records> {
        // A claim that a crash loses has sent nothing, and a lost reply leaves its attempt in doubt.
        let must_last = self.book.events().any(|event| {
            !matches!(event, Event::Opened(_) | Event::Learnt { .. } | Event::Released { .. })
        });
        let mut records = journal::write(&mut self).await?;
        if must_last {
            self.tx.commit().await?
        } else {
            self.tx.commit_unsynced().await?
        }
        let ledger = &mut self.book.ledger;
        ledger.self_approval = runner.may_approve_own_runs();
        for record in records.values_mut() {
            let run = ledger.run(record.run).map_err(Refused)?;
            record.allowed = ledger.allowed(run, &runner.actor, self.book.now);
        }
        Ok(records)
    }

    /// As [`Self::commit`], for the record of one run.
    pub async fn commit_for(self, runner: &Runner, run: i64) -> Result<RunRecord> {
        match self.commit(runner).await?.remove(&run) {
            Some(record) => Ok(record),
            None => runs::get(runner, run).await,
        }
    }
}
