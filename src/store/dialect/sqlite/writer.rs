//! The one connection that writes. Runs that commit at about the same time share a transaction, each in a savepoint of
//! its own, and so share one sync to disk. None of them goes on before that sync.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use futures::{FutureExt, Stream, StreamExt, future, stream};
use rusqlite::{Connection, OpenFlags};
use tokio::sync::{Mutex, OwnedMutexGuard, mpsc, oneshot};
use tokio::task::spawn_blocking;

use super::connection;
use super::statement::{self, command};
use crate::store::dialect::Access;
use crate::store::{Param, Query, Row};

/// Takes the write lock at once: a read that later turns into a write could not wait for it.
const BEGIN_WRITE: &str = "BEGIN IMMEDIATE";
/// A long log spares a busy writer syncing the same pages again and again.
const SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 8000; PRAGMA temp_store = MEMORY";
const ROWS_OF_A_BULK_WRITE: usize = 1000;
const CLOSED: &str = "the state database is closed";

pub struct Writer(Arc<Mutex<Desk>>);

struct Desk {
    connection: Option<Connection>,
    /// Those whose work is in the open transaction.
    waiting: Vec<oneshot::Sender<Result<(), String>>>,
    has_large_cache: bool,
}

impl Desk {
    fn with(connection: Connection) -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self {
            connection: Some(connection),
            waiting: Vec::new(),
            has_large_cache: false,
        }))
    }

    fn connection(&self) -> Result<&Connection> {
        self.connection.as_ref().context(CLOSED)
    }

    /// It fails for all who wait if an error, such as a full disk, has made SQLite roll back.
    fn commit(&mut self) {
        let Some(connection) = self.connection.as_ref().filter(|_| !self.waiting.is_empty()) else {
            return;
        };
        let committed = command(connection, "COMMIT").map_err(|error| error.to_string());
        if committed.is_err() {
            command(connection, "ROLLBACK").ok();
        }
        for waiter in self.waiting.drain(..) {
            waiter.send(committed.clone()).ok();
        }
    }

    /// Bulk writes revisit many pages. Runs and pruning would fill the cache for nothing, and the C allocator keeps what
    /// each thread has once held.
    fn size_cache(&mut self, is_large: bool) -> Result<()> {
        if std::mem::replace(&mut self.has_large_cache, is_large) != is_large {
            self.connection()?.pragma_update(
                None,
                "cache_size",
                if is_large { -32_000 } else { -2000 },
            )?;
        }
        Ok(())
    }
}

/// It goes on even if its caller stops waiting.
fn commit_aside(mut desk: OwnedMutexGuard<Desk>) -> tokio::task::JoinHandle<OwnedMutexGuard<Desk>> {
    spawn_blocking(move || {
        desk.commit();
        desk
    })
}

impl Writer {
    pub async fn open(file: &Path) -> Result<Self> {
        let connection = connection::open_with(file, OpenFlags::SQLITE_OPEN_CREATE)?;
        spawn_blocking(move || {
            Ok(connection.execute_batch(SETTINGS).map(|()| Self(Desk::with(connection)))?)
        })
        .await?
    }

    pub async fn begin(&self, access: Access) -> Result<Transaction> {
        let (mut desk, is_shared) =
            (Arc::clone(&self.0).lock_owned().await, access == Access::Shared);
        if !desk.waiting.is_empty() && (!is_shared || desk.connection()?.is_autocommit()) {
            desk = commit_aside(desk).await?;
        }
        if is_shared {
            desk.size_cache(false)?;
        }
        let turn = Turn { joins: !desk.waiting.is_empty(), is_over: false, desk };
        let begin = if turn.joins { "SAVEPOINT turn" } else { BEGIN_WRITE };
        let connection = turn.desk.connection()?;
        let begun = connection::without_waiting(|| command(connection, begin)).transpose()?;
        let mut transaction = Transaction { turn: Some(turn), is_shared };
        if begun.is_none() {
            transaction.aside(move |connection| command(connection, begin)).await?;
        }
        Ok(transaction)
    }

    pub async fn close(&self) {
        let mut desk = Arc::clone(&self.0).lock_owned().await;
        let close = move || {
            desk.commit();
            desk.connection = None;
        };
        spawn_blocking(close).await.ok();
    }
}

/// Rolls back if dropped.
struct Turn {
    desk: OwnedMutexGuard<Desk>,
    /// It is a savepoint in others' transaction.
    joins: bool,
    is_over: bool,
}

impl Drop for Turn {
    fn drop(&mut self) {
        let Some(connection) = self.desk.connection.as_ref().filter(|_| !self.is_over) else {
            return;
        };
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
        let turn =
            Turn { desk: Desk::with(connection).lock_owned().await, joins: false, is_over: false };
        Ok(Self { turn: Some(turn), is_shared: false })
    }

    async fn aside<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.turn.take().context(CLOSED)?;
        let (done, turn) = spawn_blocking(move || (turn.desk.connection().map(work), turn)).await?;
        self.turn = Some(turn);
        Ok(done??)
    }

    async fn perform<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let connection = self.turn.as_ref().context(CLOSED)?.desk.connection()?;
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
            self.turn.as_mut().context(CLOSED)?.desk.size_cache(true)?;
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

    pub async fn commit(self) -> Result<()> {
        let (mut turn, (waiter, committed)) = (self.turn.context(CLOSED)?, oneshot::channel());
        if turn.joins {
            command(turn.desk.connection()?, "RELEASE turn")?;
        }
        turn.desk.waiting.push(waiter);
        turn.is_over = true;
        let (desk, leads) = (Arc::clone(OwnedMutexGuard::mutex(&turn.desk)), !turn.joins);
        drop(turn);
        // The first goes to the back of the queue, so whoever is in it now joins before the commit.
        match leads.then(|| Arc::clone(&desk).try_lock_owned()) {
            Some(Ok(mut desk)) => drop(spawn_blocking(move || desk.commit())),
            Some(Err(_)) => {
                drop(tokio::spawn(async move { drop(commit_aside(desk.lock_owned().await)) }))
            }
            None => {}
        }
        committed.await?.map_err(|why| anyhow!(why))
    }
}
