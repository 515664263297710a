//! Reads of the latest committed state. A short one runs in place, and a long one starts again on a thread of its own.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use rusqlite::Connection;
use tokio::sync::Semaphore;

use super::{connection, statement};
use crate::data::store::{Query, Row};

const LONG_READS_AT_ONCE: usize = 4;

pub struct Readers {
    pub file: PathBuf,
    idle: Mutex<Vec<Connection>>,
    long_reads: Arc<Semaphore>,
}

impl Readers {
    pub fn of(file: &Path) -> Self {
        Self {
            file: file.to_owned(),
            idle: Mutex::default(),
            long_reads: Arc::new(Semaphore::new(LONG_READS_AT_ONCE)),
        }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take(&self) -> rusqlite::Result<Connection> {
        let idle = self.idle().pop();
        idle.map_or_else(|| connection::open(&self.file), Ok)
    }

    pub async fn all(&self, query: Query) -> Result<Vec<Row>> {
        let connection = self.take()?;
        let brief = connection::briefly(|| statement::all(&connection, &query));
        self.idle().push(connection);
        let Some(rows) = brief.transpose()? else { return self.at_length(query).await };
        // So that a loop of reads can be cancelled, and lets other tasks run.
        for _ in 0..=rows.len() / 16 {
            tokio::task::consume_budget().await;
        }
        Ok(rows)
    }

    pub async fn at_length(&self, query: Query) -> Result<Vec<Row>> {
        let (permit, connection) =
            (Arc::clone(&self.long_reads).acquire_owned().await?, self.take()?);
        let read = move || (statement::all(&connection, &query), connection, permit);
        let (rows, connection, _) = tokio::task::spawn_blocking(read).await?;
        self.idle().push(connection);
        Ok(rows?)
    }

    pub fn close(&self) {
        self.idle().clear();
    }
}
