//! The event log. Trace steps ride along with the next commit, or get one of their own within 50 ms.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;

use super::{Param, Store, Tx, insert_rows, sql};
use crate::protocol::{EventKind, EventPage, LoggedEvent, RunRecord, TraceEvent};

const MAX_PAGE: i64 = 1000;
/// With the levels of a page around it, a deeper event could not be read.
const MAX_DEPTH: usize = 120;
const LINGER: Duration = Duration::from_millis(30);

#[derive(Default)]
pub struct Buffer {
    rows: Mutex<Vec<Vec<Param>>>,
    /// Held from taking the rows until their commit, so that one run's steps cannot overtake each other.
    /// SQLite's one writer keeps that order by itself.
    committing: tokio::sync::Mutex<()>,
}

/// Events taken for a transaction. They go back to the buffer unless it commits.
pub struct Taken<'b> {
    buffer: &'b Buffer,
    rows: Vec<Vec<Param>>,
    pub are_stored: bool,
    _committing: Option<tokio::sync::MutexGuard<'b, ()>>,
}

impl Buffer {
    fn rows(&self) -> MutexGuard<'_, Vec<Vec<Param>>> {
        self.rows.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn write_into(&self, tx: &mut Tx) -> Result<Taken<'_>> {
        let _committing = if tx.is_postgres() { Some(self.committing.lock().await) } else { None };
        let taken = Taken {
            buffer: self,
            rows: std::mem::take(&mut *self.rows()),
            are_stored: false,
            _committing,
        };
        let rows = [taken.rows.clone(), std::mem::take(&mut tx.announcements)].concat();
        if !rows.is_empty() {
            // Ids are drawn last, and in turn. Otherwise a lower one could commit after a follower had passed it.
            tx.take_turn("events").await?;
            insert_rows(tx, "INSERT INTO events (kind, run_id, event)", rows, "").await?;
        }
        Ok(taken)
    }
}

impl Drop for Taken<'_> {
    fn drop(&mut self) {
        if !self.are_stored {
            self.buffer.rows().splice(0..0, self.rows.drain(..));
        }
    }
}

fn row(kind: EventKind, run: Option<i64>, data: &impl serde::Serialize) -> Result<Vec<Param>> {
    Ok(vec![kind.as_str().into(), run.unwrap_or(0).into(), Param::json(data)?])
}

impl Tx {
    /// Followers learn of it if this transaction commits.
    pub fn announce(
        &mut self,
        kind: EventKind,
        run: Option<i64>,
        data: &impl serde::Serialize,
    ) -> Result<()> {
        self.announcements.push(row(kind, run, data)?);
        Ok(())
    }

    /// A busy stream makes these by the million, so they go with the snapshots that they tell of.
    pub async fn forget_snapshot_events(&mut self, keep: i64) -> Result<()> {
        let delete = "DELETE FROM events WHERE run_id = 0 AND kind = 'snapshot' AND id NOT IN
                        (SELECT id FROM events WHERE run_id = 0 AND kind = 'snapshot' ORDER BY id DESC LIMIT $1)";
        sql!(delete, keep).run(self).await.map(drop)
    }
}

impl Store {
    /// With no `after`, from now on. An `after` past the end is from before a reset, and so starts over.
    pub async fn logged_events(&self, after: Option<i64>, limit: Option<i64>) -> Result<EventPage> {
        let last = sql!("SELECT MAX(id) FROM events").count(self).await?;
        let after = after.map_or(last, |after| if after > last { 0 } else { after });
        let read = |row: &super::Row| {
            let run = Some(row.get("run_id")?).filter(|run| *run > 0);
            let kind = row.named("kind")?;
            let stored: String = row.get("event")?;
            let data = match kind {
                _ if crate::json::depth(stored.as_bytes()) > MAX_DEPTH => stored.into(),
                // Through their own types, which puts their texts into the reader's words.
                EventKind::Trace => serde_json::to_value(row.json::<TraceEvent>("event")?)?,
                EventKind::Run => serde_json::to_value(row.json::<RunRecord>("event")?)?,
                _ => row.json("event")?,
            };
            Ok(LoggedEvent { id: row.get("id")?, kind, run, data })
        };
        let limit = limit.unwrap_or(MAX_PAGE).clamp(0, MAX_PAGE);
        let events = sql!("SELECT * FROM events WHERE id > $1 ORDER BY id LIMIT $2", after, limit)
            .map(self, read)
            .await?;
        Ok(EventPage { next: events.last().map_or(after, |event| event.id), events })
    }

    pub fn log_event(&self, run: i64, event: &TraceEvent) -> Result<()> {
        let row = row(EventKind::Trace, Some(run), event)?;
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
        self.begin_shared().await?.commit_unsynced().await
    }

    pub async fn events(&self, run: i64) -> Result<Vec<TraceEvent>> {
        let stored =
            sql!("SELECT event FROM events WHERE run_id = $1 AND kind = 'trace' ORDER BY id", run);
        let mut events: Vec<TraceEvent> = stored.map(self, |row| row.json("event")).await?;
        events.dedup_by(|next, before| {
            let is_joined = next.continues && before.status == next.status;
            if is_joined {
                before.detail = format!("{}{}", before.detail, next.detail).into();
            }
            is_joined
        });
        Ok(events)
    }
}
