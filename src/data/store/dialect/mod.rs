//! All that differs between SQLite and PostgreSQL. Queries elsewhere keep to SQL that the two share.

mod pool;
pub(super) mod postgres;
pub(super) mod sqlite;

use anyhow::Result;

use self::pool::{Pool, Pooled};
use super::{Store, Tx, sql};
use crate::config::StateAddress;

/// A join that reads its left side first. Without statistics, SQLite may choose to scan the right.
pub const JOIN_IN_ORDER: &str = "CROSS JOIN";

/// This and the next two are in SQLite's spelling, which [`postgres::respell`] knows. The `replace` is there to be respelled.
pub(super) fn matches_regex(pattern: &str) -> String {
    format!(r"REGEXP replace({pattern}, '\b', '\b')")
}

pub(super) fn list_table(placeholder: &str, alias: &str) -> String {
    format!("(SELECT value FROM json_each({placeholder}) value) {alias}")
}

/// The text under `key`, a bound parameter, in a column that holds a JSON object.
pub fn json_text(column: &str, key: &str) -> String {
    format!("({column} ->> {key})")
}

/// Writers have a pool of their own, so that those who wait for a lock cannot starve its holder of readers.
pub(super) enum Pools {
    Sqlite { readers: sqlite::Readers, writer: sqlite::Writer },
    Postgres { readers: Pool, writers: Pool },
}

pub(super) enum Inner {
    Sqlite(sqlite::Transaction),
    Postgres(Pooled),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// One moment's view, with no lock.
    Read,
    Shared,
    Exclusive,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    Synced,
    Unsynced,
}

impl Pools {
    pub async fn connect(address: &StateAddress) -> Result<Self> {
        match address {
            StateAddress::Sqlite(file) => sqlite::connect(file).await,
            StateAddress::Postgres { url, lease } => Ok(Self::Postgres {
                readers: Pool::new(url, *lease)?,
                writers: Pool::new(url, *lease)?,
            }),
        }
    }

    pub async fn begin(&self, access: Access) -> Result<Inner> {
        Ok(match (self, access) {
            (Self::Sqlite { readers, .. }, Access::Read) => {
                Inner::Sqlite(sqlite::Transaction::reading(&readers.file).await?)
            }
            (Self::Sqlite { writer, .. }, _) => Inner::Sqlite(writer.begin(access).await?),
            (Self::Postgres { writers, .. }, _) => {
                Inner::Postgres(writers.take().await?.begin(postgres::begin(access)).await?)
            }
        })
    }

    pub async fn close(&self) {
        match self {
            Self::Sqlite { readers, writer } => {
                readers.close();
                writer.close().await;
            }
            Self::Postgres { readers, writers } => {
                readers.close().await;
                writers.close().await;
            }
        }
    }
}

impl Store {
    /// Whether anything was ever stored there. It creates nothing.
    pub async fn exists(address: &StateAddress) -> Result<bool> {
        match address {
            StateAddress::Sqlite(file) => Ok(file.metadata().is_ok_and(|file| file.len() > 0)),
            StateAddress::Postgres { url, lease } => postgres::has_tables(url, *lease)
                .await
                .map_err(|error| error.context(super::cannot_open(address))),
        }
    }

    /// After many rows have come, so that PostgreSQL stops planning as if the tables were empty.
    pub async fn refresh_statistics(&self) -> Result<()> {
        if matches!(self.0.pools, Pools::Postgres { .. }) {
            sql!("ANALYZE graph_newest, graph_joins, alerts, cases").all(self).await?;
        }
        Ok(())
    }
}

impl Tx {
    pub(super) fn is_postgres(&self) -> bool {
        matches!(self.inner, Inner::Postgres(_))
    }

    /// Until it ends, no other transaction gets past this call with the same name. SQLite has one writer anyway.
    pub async fn take_turn(&mut self, name: &str) -> Result<()> {
        if self.is_postgres() {
            sql!("SELECT pg_advisory_xact_lock($1)", postgres::lock_key(name)).run(self).await?;
        }
        Ok(())
    }

    /// Until it ends. Every transaction takes them in the same order, so none waits for ever.
    pub async fn lock_rows(&mut self, table: &str, ids: &[i64]) -> Result<()> {
        if self.is_postgres() && !ids.is_empty() {
            let select = sql!(format!("SELECT id FROM {table} WHERE 1 = 1"));
            select
                .and_in("id", ids.iter().copied())
                .push("ORDER BY id FOR UPDATE")
                .all(self)
                .await?;
        }
        Ok(())
    }

    /// The ids for `count` rows that this transaction is about to add to `table`, in rising order and
    /// above `after`.
    pub async fn next_ids(&mut self, table: &str, count: usize, after: i64) -> Result<Vec<i64>> {
        let count = i64::try_from(count)?;
        if self.is_postgres() {
            let draw =
                "SELECT nextval(pg_get_serial_sequence($1, 'id')) FROM generate_series(1, $2)";
            return sql!(draw, table, count).push("ORDER BY 1").column(self).await;
        }
        let last = sql!(format!("SELECT MAX(id) FROM {table}")).count(self).await?.max(after);
        Ok((last + 1..=last + count).collect())
    }

    /// Whether `process`, a name that this process has or had, is past its lease. A file lock has no lease.
    pub async fn has_lapsed(&mut self, process: &str) -> Result<bool> {
        Ok(self.is_postgres()
            && sql!(postgres::IS_FREE, postgres::lock_key(process)).count(self).await? > 0)
    }

    /// On PostgreSQL, has the commit wake other processes, and tells it whether to sync.
    pub(super) async fn prepare_commit(&mut self, durability: Durability) -> Result<()> {
        if !self.is_postgres() {
            return Ok(());
        }
        let mut query = sql!("SELECT pg_notify($1, '')", postgres::CHANNEL);
        if durability == Durability::Unsynced {
            // This is `SET LOCAL`, without a round trip of its own.
            query = query.push(", set_config('synchronous_commit', 'off', true)");
        }
        query.run(self).await.map(drop)
    }

    pub(super) async fn schema_version(&mut self) -> Result<usize> {
        let version = match self.is_postgres() {
            true if self.table_names().await?.is_empty() => 0,
            true => super::setting(self, postgres::FORMAT).await?.unwrap_or_default().parse()?,
            false => sql!("PRAGMA user_version").count(self).await?,
        };
        Ok(version.try_into()?)
    }

    pub(super) async fn migrate(&mut self, template: &str, number: usize) -> Result<()> {
        match &mut self.inner {
            Inner::Sqlite(tx) => {
                tx.script(sqlite::migration(template, number)).await?;
            }
            Inner::Postgres(tx) => {
                tx.migrate(postgres::migration(template, number)).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn table_names(&mut self) -> Result<Vec<String>> {
        sql!(if self.is_postgres() { postgres::TABLES } else { sqlite::TABLES }).column(self).await
    }

    /// After rows were written with their ids, or deleted: numbering goes on from the highest, as SQLite's does.
    pub(super) async fn renumber(&mut self) -> Result<()> {
        if !self.is_postgres() {
            return Ok(());
        }
        for table in sql!(postgres::NUMBERED_TABLES).column::<String>(&mut *self).await? {
            let next = format!(
                "SELECT setval(pg_get_serial_sequence($1, 'id'), COALESCE(MAX(id), 0) + 1, false) FROM {table}"
            );
            sql!(next, table).run(self).await?;
        }
        Ok(())
    }
}

/// Notices commits, whichever process made them.
pub enum Watcher {
    Sqlite(sqlite::Watcher),
    Postgres(Box<postgres::Watcher>),
}

impl Watcher {
    pub async fn new(store: &Store) -> Result<Self> {
        Ok(match &store.0.address {
            StateAddress::Sqlite(file) => {
                Self::Sqlite(sqlite::Watcher::new(file, store.commits())?)
            }
            StateAddress::Postgres { url, .. } => {
                Self::Postgres(Box::new(postgres::Watcher::new(url).await?))
            }
        })
    }

    /// Returns once something may have changed since it last returned.
    pub async fn changed(&mut self) -> Result<()> {
        match self {
            Self::Sqlite(watcher) => watcher.changed().await,
            Self::Postgres(watcher) => watcher.changed().await,
        }
    }
}
