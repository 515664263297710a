//! The trace log. Events ride along with the next commit, or get one of their own within 50 ms.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;

use super::{Param, Store, Tx, insert_rows, sql};
use crate::protocol::TraceEvent;

const LINGER: Duration = Duration::from_millis(30);

#[derive(Default)]
pub struct Buffer(Mutex<Vec<Vec<Param>>>);

/// Events taken for a transaction. They go back to the buffer unless it commits.
pub struct Taken<'b> {
    buffer: &'b Buffer,
    rows: Vec<Vec<Param>>,
}

impl Buffer {
    fn rows(&self) -> MutexGuard<'_, Vec<Vec<Param>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn write_into(&self, tx: &mut Tx) -> Result<Taken<'_>> {
        let taken = Taken { buffer: self, rows: std::mem::take(&mut *self.rows()) };
        insert_rows(tx, "INSERT INTO events (run_id, event)", taken.rows.clone(), "").await?;
        Ok(taken)
    }
}

impl Taken<'_> {
    pub fn committed(mut self) {
        self.rows.clear();
    }
}

impl Drop for Taken<'_> {
    fn drop(&mut self) {
        self.buffer.rows().splice(0..0, self.rows.drain(..));
    }
}

impl Store {
    pub fn log_event(&self, run: i64, event: &TraceEvent) -> Result<()> {
        let row = vec![run.into(), Param::json(event)?];
        let mut waiting = self.0.events.rows();
        waiting.push(row);
        if waiting.len() == 1 {
            let store = self.clone();
            tokio::spawn(async move {
                tokio::time::sleep(LINGER).await;
                // On failure the events stay buffered, and the run's own commit reports the cause.
                store.flush_events().await.ok();
            });
        }
        Ok(())
    }

    pub(super) async fn flush_events(&self) -> Result<()> {
        if self.0.events.rows().is_empty() {
            return Ok(());
        }
        self.begin().await?.commit().await
    }

    pub async fn events(&self, run: i64) -> Result<Vec<TraceEvent>> {
        let stored = sql!("SELECT event FROM events WHERE run_id = $1 ORDER BY id", run);
        let mut events: Vec<TraceEvent> = stored.map(self, |row| row.json("event")).await?;
        events.dedup_by(|next, before| {
            let is_joined = next.continues && before.status == next.status;
            before.detail.push_str(if is_joined { &next.detail } else { "" });
            is_joined
        });
        Ok(events)
    }
}
