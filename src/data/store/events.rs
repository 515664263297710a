//! The event log. Trace steps ride along with the next commit, or get one of their own within 50 ms.

use std::mem::take;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};

use super::phrases::{self, Phrase};
use super::{Param, Row, Store, Tx, insert_rows, sql};
use crate::domain::protocol::{EventKind, EventPage, LoggedEvent, RunRecord, TraceEvent};
use crate::support::failure::Failure;
use crate::support::words::as_stored;

const MAX_PAGE: i64 = 1000;
/// With the levels of a page around it, a deeper event could not be read.
const MAX_DEPTH: usize = 120;
const LINGER: Duration = Duration::from_millis(30);

#[derive(Default)]
pub struct Buffer {
    rows: Mutex<Vec<Event>>,
    /// Held from taking the rows until their commit, so that one run's steps cannot overtake each other.
    /// SQLite's one writer keeps that order by itself.
    committing: tokio::sync::Mutex<()>,
}

/// Events taken for a transaction. They go back to the buffer unless it commits.
pub struct Taken<'b> {
    buffer: &'b Buffer,
    rows: Vec<Event>,
    pub are_stored: bool,
    _committing: Option<tokio::sync::MutexGuard<'b, ()>>,
}

impl Buffer {
    fn rows(&self) -> MutexGuard<'_, Vec<Event>> {
        self.rows.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn write_into(&self, tx: &mut Tx) -> Result<Taken<'_>> {
        let _committing = if tx.is_postgres() { Some(self.committing.lock().await) } else { None };
        let taken =
            Taken { buffer: self, rows: take(&mut *self.rows()), are_stored: false, _committing };
        let (announced, packed) = (take(&mut tx.announcements), take(&mut tx.phrases));
        let events = || taken.rows.iter().chain(&announced);
        if events().next().is_some() || !packed.is_empty() {
            // Ids are drawn last, and in turn. Otherwise a lower one could commit after a follower had passed it.
            tx.take_turn("events").await?;
            let phrases = events().filter_map(|event| event.phrase.as_ref()).chain(&packed);
            phrases::store(tx, phrases.collect()).await?;
            let rows = events().map(Event::row).collect();
            insert_rows(tx, "INSERT INTO events (kind, run_id, phrase_id, event)", rows, "")
                .await?;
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

pub struct Event {
    kind: EventKind,
    run: i64,
    phrase: Option<Phrase>,
    data: String,
}

impl Event {
    /// `apart` is a part of it that is seldom the same twice.
    fn of_run(
        kind: EventKind,
        run: i64,
        data: &impl serde::Serialize,
        apart: &str,
    ) -> Result<Self> {
        let (phrase, data) = phrases::pack(&as_stored(data)?, apart);
        Ok(Self { kind, run, phrase: Some(phrase), data })
    }

    fn row(&self) -> Vec<Param> {
        let phrase = self.phrase.as_ref().map(|phrase| phrase.id);
        vec![self.kind.as_str().into(), self.run.into(), phrase.into(), (&self.data).into()]
    }
}

fn read<T: serde::de::DeserializeOwned>(stored: &str) -> Result<T> {
    serde_json::from_str(stored).context(Failure::internal("a stored event is damaged"))
}

impl Tx {
    /// Followers learn of it if this transaction commits.
    pub fn announce(&mut self, kind: EventKind, data: &impl serde::Serialize) -> Result<()> {
        self.announcements.push(Event { kind, run: 0, phrase: None, data: as_stored(data)? });
        Ok(())
    }

    pub fn announce_run(&mut self, record: &RunRecord) -> Result<()> {
        let summary = record.quote.summary.as_ref().map(as_stored).transpose()?.unwrap_or_default();
        self.announcements.push(Event::of_run(EventKind::Run, record.run, record, &summary)?);
        Ok(())
    }

    pub fn announce_step(&mut self, run: i64, step: &TraceEvent) -> Result<()> {
        self.announcements.push(Event::of_run(EventKind::Trace, run, step, "")?);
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
        let logged = |row: &Row| {
            let run = Some(row.get("run_id")?).filter(|run| *run > 0);
            let kind = row.named("kind")?;
            let stored = row.unpacked("event")?;
            let data = match kind {
                _ if crate::support::json::depth(stored.as_bytes()) > MAX_DEPTH => stored.into(),
                // Through their own types, which puts their texts into the reader's words.
                EventKind::Trace => serde_json::to_value(read::<TraceEvent>(&stored)?)?,
                EventKind::Run => serde_json::to_value(read::<RunRecord>(&stored)?)?,
                _ => read(&stored)?,
            };
            Ok(LoggedEvent { id: row.get("id")?, kind, run, data })
        };
        let limit = limit.unwrap_or(MAX_PAGE).clamp(0, MAX_PAGE);
        let select = format!("SELECT *, {} FROM events WHERE id > $1", phrases::COLUMN);
        let select = sql!(select, after, limit).push("ORDER BY id LIMIT $2");
        let events = select.map(self, logged).await?;
        Ok(EventPage { next: events.last().map_or(after, |event| event.id), events })
    }

    pub fn log_event(&self, run: i64, event: &TraceEvent) -> Result<()> {
        let row = Event::of_run(EventKind::Trace, run, event, "")?;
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
        let select = format!("SELECT event, {} FROM events", phrases::COLUMN);
        let stored = sql!(select, run).push("WHERE run_id = $1 AND kind = 'trace' ORDER BY id");
        let mut events: Vec<TraceEvent> =
            stored.map(self, |row| read(&row.unpacked("event")?)).await?;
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
