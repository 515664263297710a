//! The one connection that writes. Runs that commit at about the same time share a transaction,
//! each in a savepoint of its own, so a page that they all touch is written once.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use futures::{FutureExt, Stream, StreamExt, future, stream};
use rusqlite::{Connection, OpenFlags};
use tokio::sync::{Mutex, OwnedMutexGuard, mpsc, oneshot};
use tokio::task::{JoinHandle, spawn_blocking};

use super::batch::{Batch, CLOSED};
use super::connection;
use super::statement::{self, command};
use super::wal::Syncer;
use crate::data::store::dialect::{Access, Durability};
use crate::data::store::{Param, Query, Row};

/// Takes the write lock at once: a read that later turns into a write could not wait for it.
const BEGIN_WRITE: &str = "BEGIN IMMEDIATE";
/// A commit does not sync, as [`Syncer`] does that. The read at the end opens the log.
const SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
                        PRAGMA temp_store = MEMORY; PRAGMA user_version";
const ROWS_OF_A_BULK_WRITE: usize = 1000;

pub struct Writer(Arc<Mutex<Batch>>);

/// On a thread that may wait for the disk. It goes on even if its caller stops waiting.
fn commit_aside(mut batch: OwnedMutexGuard<Batch>) -> JoinHandle<OwnedMutexGuard<Batch>> {
    spawn_blocking(move || {
        batch.commit();
        batch.checkpoint_if_due();
        batch
    })
}

/// Tasks that are ready to run, or that queue for the writer, get to join before the commit.
async fn commit_after_others(batch: Arc<Mutex<Batch>>) {
    tokio::task::yield_now().await;
    let mut batch = batch.lock_owned().await;
    if batch.may_wait_for_disk() {
        commit_aside(batch);
    } else {
        batch.commit();
    }
}

impl Writer {
    pub async fn open(file: &Path) -> Result<Self> {
        let file = file.to_owned();
        spawn_blocking(move || Self::with(Self::connect(&file)?, Syncer::of(&file)?)).await?
    }

    pub(super) fn connect(file: &Path) -> Result<Connection> {
        let is_new = !file.exists();
        let connection = connection::open_with(file, OpenFlags::SQLITE_OPEN_CREATE)?;
        // SQLite gives the files that it makes beside it the same permissions.
        for ending in ["", "-wal", "-shm"] {
            let mut name = file.as_os_str().to_owned();
            name.push(ending);
            crate::support::files::keep_private(name.as_ref(), is_new);
        }
        connection.execute_batch(SETTINGS)?;
        Ok(connection)
    }

    pub(super) fn with(connection: Connection, syncer: Syncer) -> Result<Self> {
        Ok(Self(Arc::new(Mutex::new(Batch::writing(connection, syncer)?))))
    }

    pub async fn begin(&self, access: Access) -> Result<Transaction> {
        let is_shared = access == Access::Shared;
        let mut batch = Arc::clone(&self.0).lock_owned().await;
        batch.require_sound()?;
        let is_rolled_back = batch.connection()?.is_autocommit();
        if !batch.is_empty() && (!is_shared || is_rolled_back) {
            batch = commit_aside(batch).await?;
        }
        if is_shared {
            batch.size_cache(false)?;
        }
        let turn = Turn { joins: !batch.is_empty(), is_over: false, batch };
        let begin = if turn.joins { "SAVEPOINT turn" } else { BEGIN_WRITE };
        let connection = turn.batch.connection()?;
        let begun = connection::without_waiting(|| command(connection, begin)).transpose()?;
        let mut transaction = Transaction { turn: Some(turn), is_shared };
        if begun.is_none() {
            transaction.aside(move |connection| command(connection, begin)).await?;
        }
        Ok(transaction)
    }

    pub async fn close(&self) {
        let mut batch = Arc::clone(&self.0).lock_owned().await;
        spawn_blocking(move || batch.close()).await.ok();
    }
}

/// Rolls back if dropped.
struct Turn {
    batch: OwnedMutexGuard<Batch>,
    /// It is a savepoint in others' transaction.
    joins: bool,
    is_over: bool,
}

impl Drop for Turn {
    fn drop(&mut self) {
        if self.is_over {
            return;
        }
        let Ok(connection) = self.batch.connection() else { return };
        if !self.joins || connection.execute_batch("ROLLBACK TO turn; RELEASE turn").is_err() {
            command(connection, "ROLLBACK").ok();
        }
    }
}

pub struct Transaction {
    /// Another thread has it while a statement runs there, so that a rollback cannot overtake the statement.
    turn: Option<Turn>,
    /// Its statements touch a few rows each, so they run in place.
    is_shared: bool,
}

impl Transaction {
    /// One moment's view, on a connection of its own.
    pub async fn reading(file: &Path) -> Result<Self> {
        let connection = connection::open(file)?;
        command(&connection, "BEGIN")?;
        let batch = Arc::new(Mutex::new(Batch::reading(connection))).lock_owned().await;
        let turn = Turn { batch, joins: false, is_over: false };
        Ok(Self { turn: Some(turn), is_shared: false })
    }

    async fn aside<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.turn.take().context(CLOSED)?;
        let (done, turn) =
            spawn_blocking(move || (turn.batch.connection().map(work), turn)).await?;
        self.turn = Some(turn);
        Ok(done??)
    }

    async fn perform<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let connection = self.turn.as_ref().context(CLOSED)?.batch.connection()?;
        anyhow::ensure!(
            !connection.is_autocommit(),
            "an earlier error has rolled the transaction back"
        );
        if self.is_shared { Ok(work(connection)?) } else { self.aside(work).await }
    }

    pub async fn all(&mut self, query: Query) -> Result<Vec<Row>> {
        self.perform(move |connection| statement::all(connection, &query)).await
    }

    pub async fn run(&mut self, query: Query) -> Result<u64> {
        self.perform(move |connection| statement::run(connection, &query)).await
    }

    pub async fn run_for_each(&mut self, statement: String, rows: Vec<Vec<Param>>) -> Result<()> {
        if !self.is_shared && rows.len() >= ROWS_OF_A_BULK_WRITE {
            self.turn.as_mut().context(CLOSED)?.batch.size_cache(true)?;
        }
        self.perform(move |connection| statement::run_for_each(connection, &statement, &rows)).await
    }

    pub async fn script(&mut self, statements: String) -> Result<()> {
        self.perform(move |connection| connection.execute_batch(&statements)).await
    }

    pub fn stream(&mut self, query: Query) -> impl Stream<Item = Result<Row>> {
        let (sender, mut receiver) = mpsc::channel(1000);
        let reading = self.aside(move |connection| {
            statement::each_row(connection, &query, |row| sender.blocking_send(row).is_ok())
        });
        let failure = reading.into_stream().filter_map(|read| future::ready(read.err().map(Err)));
        stream::select(stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok), failure)
    }

    /// Once it has been polled, it goes through even if nobody waits for it.
    pub async fn commit(self, durability: Durability) -> Result<()> {
        let mut turn = self.turn.context(CLOSED)?;
        if turn.joins {
            command(turn.batch.connection()?, "RELEASE turn")?;
        }
        let (waiter, committed) = oneshot::channel();
        turn.batch.add(waiter, durability);
        turn.is_over = true;
        if !self.is_shared {
            // It may have written any number of pages.
            spawn_blocking(move || {
                turn.batch.commit();
                turn.batch.checkpoint_if_due();
            });
        } else if turn.joins {
            drop(turn);
        } else {
            let batch = Arc::clone(OwnedMutexGuard::mutex(&turn.batch));
            drop(turn);
            tokio::spawn(commit_after_others(batch));
        }
        committed.await?.map_err(|why| anyhow!(why))
    }
}
