//! All that is particular to SQLite. Queries elsewhere keep to SQL that PostgreSQL shares.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, SqliteConnection, SqlitePool};

use super::{Store, Tx, sql};

/// Takes the write lock at once: a read that later turns into a write could not wait for it.
pub const BEGIN_WRITE: &str = "BEGIN IMMEDIATE";
pub const MATCHES_REGEX: &str = "REGEXP";
/// A join that reads its left side first. Without statistics, SQLite may choose to scan the right.
pub const JOIN_IN_ORDER: &str = "CROSS JOIN";
const PATIENCE: Duration = Duration::from_secs(60);

fn options(file: &Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new().filename(file).busy_timeout(PATIENCE).synchronous(SqliteSynchronous::Full).with_regexp()
}

/// The pools for readers and for the writer.
pub(super) async fn connect(file: &Path) -> Result<(SqlitePool, SqlitePool)> {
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
    let writer = pool(1).connect_with(writing.create_if_missing(true).journal_mode(SqliteJournalMode::Wal)).await?;
    Ok((pool(4).connect_lazy_with(options(file)), writer))
}

pub(super) async fn schema_version(store: &Store) -> Result<usize> {
    Ok(sql!("PRAGMA user_version").count(store).await?.try_into()?)
}

pub(super) fn migration(template: &str, number: usize) -> String {
    let statements = template.replace("{id}", "INTEGER PRIMARY KEY").replace("{clustered}", "WITHOUT ROWID");
    format!("{statements}\nPRAGMA user_version = {number};")
}

pub(super) async fn table_names(tx: &mut Tx) -> Result<Vec<String>> {
    sql!("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'").column(tx).await
}

/// SQLite looks numbered parameters up one by one, which is slow for the hundreds in a bulk insert.
pub(super) fn bulk_placeholder(_number: usize) -> String {
    "?".to_owned()
}

pub(super) fn list_table(placeholder: &str, alias: &str) -> String {
    format!("json_each({placeholder}) {alias}")
}

/// The text under `key`, a bound parameter, in a column that holds a JSON object.
pub fn json_text(column: &str, key: &str) -> String {
    format!("({column} ->> {key})")
}

impl Store {
    /// A consistent copy, taken while others go on writing.
    pub async fn copy_to(&self, file: &Path) -> Result<()> {
        let file = file.to_str().context("the backup's path is not valid Unicode")?;
        sql!("VACUUM INTO $1", file).all(self).await.map(drop)
    }
}

/// Notices commits, whichever process made them.
pub struct Watcher {
    connection: SqliteConnection,
    seen: i64,
}

impl Watcher {
    pub async fn new(store: &Store) -> Result<Self> {
        Ok(Self { connection: options(store.file()).connect().await?, seen: -1 })
    }

    pub async fn changed(&mut self) -> Result<bool> {
        let version = sqlx::query_scalar("PRAGMA data_version").fetch_one(&mut self.connection).await?;
        Ok(std::mem::replace(&mut self.seen, version) != version)
    }
}
