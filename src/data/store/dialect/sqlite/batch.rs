//! The writer's connection, and those whose work is in its open transaction.

use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};

use anyhow::{Context, Result};
use rusqlite::Connection;

use super::statement::command;
use super::wal::{self, Syncer, Waiter};
use crate::data::store::dialect::Durability;

/// In pages. A long log spares a busy writer copying the same pages again and again.
pub const LONG_LOG: i32 = 8000;
pub const CLOSED: &str = "the state database is closed";

#[derive(Default)]
pub struct Batch {
    /// None once it is closed.
    connection: Option<Connection>,
    /// None on a connection that only reads.
    syncer: Option<Syncer>,
    waiting_for_commit: Vec<Waiter>,
    waiting_for_sync: Vec<Waiter>,
    /// As of the last commit. Zero before the first, and after a checkpoint.
    log_pages: Arc<AtomicI32>,
    has_large_cache: bool,
}

impl Batch {
    pub fn reading(connection: Connection) -> Self {
        Self { connection: Some(connection), ..Self::default() }
    }

    pub fn writing(mut connection: Connection, syncer: Syncer) -> Result<Self> {
        let log_pages = Arc::new(AtomicI32::new(0));
        let noted = Arc::clone(&log_pages);
        // This takes the place of SQLite's own checkpoints, which run inside a commit.
        connection.wal_hook(Some(move |_: &mut rusqlite::hooks::Wal, pages| {
            noted.store(pages, Ordering::Relaxed);
            Ok(())
        }))?;
        Ok(Self { syncer: Some(syncer), log_pages, ..Self::reading(connection) })
    }

    pub fn connection(&self) -> Result<&Connection> {
        self.connection.as_ref().context(CLOSED)
    }

    pub fn require_sound(&self) -> Result<()> {
        self.syncer.as_ref().context(CLOSED)?.require_sound()
    }

    pub fn is_empty(&self) -> bool {
        self.waiting_for_commit.is_empty() && self.waiting_for_sync.is_empty()
    }

    pub fn add(&mut self, waiter: Waiter, durability: Durability) {
        match durability {
            Durability::Synced => self.waiting_for_sync.push(waiter),
            Durability::Unsynced => self.waiting_for_commit.push(waiter),
        }
    }

    /// Whether the next commit may wait for the disk: a checkpoint is due, or the log may start
    /// afresh, which syncs its header.
    pub fn may_wait_for_disk(&self) -> bool {
        !(1..LONG_LOG).contains(&self.log_pages.load(Ordering::Relaxed))
    }

    /// It fails for all who wait if an error, such as a full disk, has made SQLite roll back.
    pub fn commit(&mut self) {
        if self.is_empty() {
            return;
        }
        let unsynced = take(&mut self.waiting_for_commit);
        let synced = take(&mut self.waiting_for_sync);
        let (Some(connection), Some(syncer)) = (&self.connection, &self.syncer) else { return };
        let committed = command(connection, "COMMIT").map_err(|error| error.to_string());
        if committed.is_ok() {
            syncer.sync_for(synced);
        } else {
            command(connection, "ROLLBACK").ok();
            wal::tell(synced, &committed);
        }
        wal::tell(unsynced, &committed);
    }

    /// Copies a long log into the database. It waits for the disk, but for no reader. Since this
    /// process writes nothing meanwhile, the next commit can restart the log.
    pub fn checkpoint_if_due(&mut self) {
        if self.log_pages.load(Ordering::Relaxed) < LONG_LOG {
            return;
        }
        self.log_pages.store(0, Ordering::Relaxed);
        // The log keeps what could not be copied, and a later commit tries again.
        if let Some(connection) = &self.connection
            && let Err(error) = connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)")
        {
            tracing::warn!(%error, "a checkpoint of the state database failed");
        }
    }

    /// Bulk writes revisit many pages. Runs and pruning would fill the cache for nothing, and the
    /// C allocator keeps what each thread has once held.
    pub fn size_cache(&mut self, is_large: bool) -> Result<()> {
        if std::mem::replace(&mut self.has_large_cache, is_large) != is_large {
            let size = if is_large { -32_000 } else { -2000 };
            self.connection()?.pragma_update(None, "cache_size", size)?;
        }
        Ok(())
    }

    pub fn close(&mut self) {
        self.commit();
        self.syncer = None;
        self.connection = None;
    }
}
