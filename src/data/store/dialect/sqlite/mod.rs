//! The state in a SQLite file: one writer at a time, on one machine.
//!
//! A run makes dozens of statements of a few microseconds each. sqlx hands each to another thread, which costs several
//! times that, so this calls SQLite directly, and leaves the task's thread only for what is long or waits.

mod batch;
mod connection;
mod readers;
mod statement;
#[cfg(test)]
mod tests;
mod wal;
mod writer;

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use rusqlite::Connection;
use tokio::sync::watch;

use super::Pools;

pub use readers::Readers;
pub use statement::Values;
pub use writer::{Transaction, Writer};

pub const TABLES: &str =
    "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'";
const LOOK_EVERY: Duration = Duration::from_millis(200);

pub(super) async fn connect(file: &Path) -> Result<Pools> {
    Ok(Pools::Sqlite { writer: Writer::open(file).await?, readers: Readers::of(file) })
}

pub fn migration(template: &str, number: usize) -> String {
    let statements = template
        .replace("{id}", "INTEGER PRIMARY KEY")
        .replace("{clustered}", "WITHOUT ROWID")
        .replace("{as_json_string}", "json_quote")
        .replace("{as_json}", "");
    format!("{statements}\nPRAGMA user_version = {number};")
}

pub struct Watcher {
    connection: Connection,
    own_commits: watch::Receiver<()>,
    seen: i64,
}

impl Watcher {
    pub fn new(file: &Path, own_commits: watch::Receiver<()>) -> Result<Self> {
        Ok(Self { connection: connection::open(file)?, own_commits, seen: -1 })
    }

    pub async fn changed(&mut self) -> Result<()> {
        loop {
            let version = self
                .connection
                .prepare_cached("PRAGMA data_version")?
                .query_row([], |row| row.get(0))?;
            if std::mem::replace(&mut self.seen, version) != version {
                return Ok(());
            }
            tokio::time::timeout(LOOK_EVERY, self.own_commits.changed()).await.ok();
        }
    }
}
