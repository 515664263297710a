//! The state in a SQLite file: one writer at a time, on one machine.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, SqliteConnection};
use tokio::sync::watch;

use super::Pools;

/// Takes the write lock at once: a read that later turns into a write could not wait for it.
pub const BEGIN_WRITE: &str = "BEGIN IMMEDIATE";
pub const TABLES: &str = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'";
const PATIENCE: Duration = Duration::from_secs(60);
const LOOK_EVERY: Duration = Duration::from_millis(200);

fn options(file: &Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new().filename(file).busy_timeout(PATIENCE).synchronous(SqliteSynchronous::Full).with_regexp()
}

pub(super) async fn connect(file: &Path) -> Result<Pools> {
    let pool = |size| {
        SqlitePoolOptions::new()
            .max_connections(size)
            .acquire_timeout(PATIENCE)
            .test_before_acquire(false)
            .idle_timeout(None)
            .max_lifetime(None)
    };
    // 32 MB each. With the defaults, a busy writer reads, writes and syncs the same pages again and again.
    let writing = options(file).pragma("cache_size", "-32000").pragma("wal_autocheckpoint", "8000");
    // One connection, so that this process's writers queue here rather than spin on the file.
    let writers = pool(1).connect_with(writing.create_if_missing(true).journal_mode(SqliteJournalMode::Wal)).await?;
    Ok(Pools::Sqlite { readers: pool(4).connect_lazy_with(options(file)), writers })
}

pub fn migration(template: &str, number: usize) -> String {
    let statements = template.replace("{id}", "INTEGER PRIMARY KEY").replace("{clustered}", "WITHOUT ROWID");
    format!("{statements}\nPRAGMA user_version = {number};")
}

pub struct Watcher {
    connection: SqliteConnection,
    own_commits: watch::Receiver<()>,
    seen: i64,
}

impl Watcher {
    pub async fn new(file: &Path, own_commits: watch::Receiver<()>) -> Result<Self> {
        Ok(Self { connection: options(file).connect().await?, own_commits, seen: -1 })
    }

    pub async fn changed(&mut self) -> Result<()> {
        loop {
            let version = sqlx::query_scalar("PRAGMA data_version").fetch_one(&mut self.connection).await?;
            if std::mem::replace(&mut self.seen, version) != version {
                return Ok(());
            }
            tokio::time::timeout(LOOK_EVERY, self.own_commits.changed()).await.ok();
        }
    }
}
