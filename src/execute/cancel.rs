//! Stops a run while it waits for a model. A call to a backend is never cut short.

use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::{Executor, Run, runs};
use crate::store::sql;
use crate::words::tr;

const LOOK_EVERY: Duration = Duration::from_millis(100);

impl Executor {
    /// Through the record, so that it reaches a run of any process.
    pub async fn cancel(&self, id: i64) -> Result<()> {
        let mut tx = self.store.begin().await?;
        let update = "UPDATE runs SET cancelled_by = $2 WHERE id = $1 AND outcome = 'running' AND admitted_at IS NULL";
        let is_in_time = sql!(update, id, &self.actor).run(&mut tx).await? > 0;
        runs::row(&mut tx, id).await?;
        ensure!(
            is_in_time,
            tr!("run {id} has ended or passed the gate, so it cannot be cancelled", id)
        );
        tx.commit().await
    }

    /// Cancels every run of this process, now and from now on.
    pub fn stop_waiting_for_models(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
    }

    pub async fn cancelled_by(&self, run: &Run) -> Result<Option<String>> {
        if self.is_stopping.load(Ordering::Relaxed) {
            return Ok(Some(self.actor.clone()));
        }
        requested(&self.store, run).await
    }

    /// Waits until someone cancels the run, and returns who.
    pub async fn cancellation(&self, run: &Run) -> Result<String> {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            if let Some(actor) = self.cancelled_by(run).await? {
                return Ok(actor);
            }
        }
    }
}

pub(super) async fn requested<'v>(
    via: impl Into<crate::store::Via<'v>>,
    run: &Run,
) -> Result<Option<String>> {
    sql!("SELECT cancelled_by FROM runs WHERE id = $1", run.id).scalar(via).await
}
