//! The state database: pools, migrations, transactions and the logs that ride along with them.

pub mod audit;
pub mod dialect;
mod events;
mod filter;
mod locks;
mod query;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use sqlx::{AssertSqlSafe, SqlitePool};
use tokio::sync::watch;

pub use filter::Filter;
pub use locks::{Lock, Locks};
pub(crate) use query::sql;
pub use query::{Param, Query, Row, Via, insert_rows};

/// A released migration never changes; add another.
const MIGRATIONS: [&str; 2] =
    [include_str!("migrations/0001_initial.sql"), include_str!("migrations/0002_row_history.sql")];

/// Stands for "no end" in version and time columns.
pub const FOREVER: i64 = i64::MAX;

#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    file: PathBuf,
    readers: SqlitePool,
    /// One connection, so that this process's writers queue here rather than spin on the file.
    writer: SqlitePool,
    locks: Locks,
    events: events::Buffer,
    commits: watch::Sender<()>,
}

impl Store {
    pub async fn open(file: &Path) -> Result<Self> {
        let opened = async {
            let locks = Locks::beside(file)?;
            let _alone = locks.take("migrate").await?;
            let (readers, writer) = dialect::connect(file).await?;
            let (events, commits) = (events::Buffer::default(), watch::Sender::new(()));
            let store = Self(Arc::new(Shared { file: file.to_owned(), readers, writer, locks, events, commits }));
            store.migrate().await?;
            anyhow::Ok(store)
        };
        opened.await.with_context(|| format!("cannot open the state database {}", file.display()))
    }

    async fn migrate(&self) -> Result<()> {
        let applied = dialect::schema_version(self).await?;
        ensure!(applied <= MIGRATIONS.len(), "a newer Signalbox wrote it (format {applied}); upgrade this one");
        for (index, migration) in MIGRATIONS.iter().enumerate().skip(applied) {
            let mut tx = self.begin().await?;
            sqlx::raw_sql(AssertSqlSafe(dialect::migration(migration, index + 1))).execute(&mut *tx.inner).await?;
            tx.commit().await?;
        }
        Ok(())
    }

    /// A write transaction. No other process writes until it ends, so keep it short.
    pub async fn begin(&self) -> Result<Tx> {
        let inner =
            self.0.writer.begin_with(dialect::BEGIN_WRITE).await.context("cannot write to the state database")?;
        Ok(Tx { inner, store: self.clone() })
    }

    pub fn file(&self) -> &Path {
        &self.0.file
    }

    pub fn locks(&self) -> &Locks {
        &self.0.locks
    }

    /// Wakes after each commit of this process.
    pub fn commits(&self) -> watch::Receiver<()> {
        self.0.commits.subscribe()
    }

    pub async fn close(&self) -> Result<()> {
        self.flush_events().await?;
        self.0.readers.close().await;
        self.0.writer.close().await;
        self.0.locks.leave();
        Ok(())
    }
}

/// Rolls back if dropped.
pub struct Tx {
    inner: sqlx::Transaction<'static, sqlx::Sqlite>,
    store: Store,
}

impl Tx {
    /// Syncs to disk, along with any trace events that are waiting.
    pub async fn commit(mut self) -> Result<()> {
        let store = self.store.clone();
        let events = store.0.events.write_into(&mut self).await?;
        self.inner.commit().await.context("cannot write to the state database")?;
        events.committed();
        store.0.commits.send_replace(());
        Ok(())
    }

    pub async fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let upsert = "INSERT INTO settings (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2";
        sql!(upsert, name, value).run(self).await.map(drop)
    }

    /// Empties every table.
    pub async fn erase_all(&mut self) -> Result<()> {
        for table in dialect::table_names(self).await? {
            sql!(format!("DELETE FROM {table}")).run(self).await?;
        }
        Ok(())
    }
}

pub async fn setting<'v>(via: impl Into<Via<'v>>, name: &str) -> Result<Option<String>> {
    sql!("SELECT value FROM settings WHERE name = $1", name).scalar(via).await
}
