//! A process's hold on a run. Once another has ended the run in its place, it may add a late reply and nothing else.

use anyhow::{Result, ensure};

use crate::store::{Store, Tx, sql};
use crate::words::tr;

#[derive(Clone, Default)]
pub struct Hold {
    pub run: i64,
    pub case: Option<i64>,
    /// Random, and part of each idempotency key.
    pub nonce: String,
    pub process: String,
}

impl Hold {
    /// A transaction with the run's case locked, and whether the run is still in this process's hands.
    pub async fn begin(&self, store: &Store) -> Result<(Tx, bool)> {
        let mut tx = store.begin_shared().await?;
        if let Some(case) = self.case {
            tx.lock_row("cases", case, true).await?;
        }
        let own =
            "SELECT COUNT(*) FROM runs WHERE id = $1 AND outcome = 'running' AND process = $2";
        let is_own = sql!(own, self.run, &self.process).count(&mut tx).await? > 0;
        Ok((tx, is_own))
    }

    /// The only kind of transaction that an intent is written in.
    pub async fn begin_intent(&self, store: &Store) -> Result<Tx> {
        let (mut tx, is_own) = self.begin(store).await?;
        tx.require_lease(&self.process).await?;
        ensure!(is_own, tr!("another process has ended this run"));
        Ok(tx)
    }
}
