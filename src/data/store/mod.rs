//! The state database: pools, migrations, transactions and the logs that ride along with them.
//!
//! `Store::begin` excludes every other writer. A run's own commits use `begin_shared` and lock only
//! their cases, so on PostgreSQL runs commit side by side. On SQLite, those that end at about the
//! same time share one transaction, each in a savepoint, and so one sync to disk. Event ids rise in
//! commit order, so that a follower never misses one: each commit draws its ids last, while it
//! holds a lock.
//!
//! Processes on SQLite coordinate through file locks, and poll its change counter five times a
//! second.

pub mod audit;
mod copy;
pub mod dialect;
mod events;
mod filter;
mod locks;
pub mod phrases;
mod query;
mod row;

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use tokio::sync::watch;

use self::dialect::{Access, Durability, Inner, Pools};
use crate::config::StateAddress;
use crate::support::failure::Failure;
use crate::support::words::tr;

pub use filter::Filter;
pub use locks::{Lock, Locks};
pub(crate) use query::sql;
pub use query::{Param, Query, Via, insert_rows};
pub use row::Row;

/// A released migration never changes; add another.
const MIGRATIONS: &[&str] = &[
    include_str!("migrations/0001_initial.sql"),
    include_str!("migrations/0002_row_history.sql"),
    include_str!("migrations/0003_team.sql"),
    include_str!("migrations/0004_library.sql"),
    include_str!("migrations/0005_plans.sql"),
    include_str!("migrations/0006_ledger.sql"),
    include_str!("migrations/0007_follow.sql"),
    include_str!("migrations/0008_money.sql"),
    include_str!("migrations/0009_notes.sql"),
    include_str!("migrations/0010_erp.sql"),
    include_str!("migrations/0011_records.sql"),
    include_str!("migrations/0012_guards.sql"),
    include_str!("migrations/0013_compact.sql"),
    include_str!("migrations/0014_orders.sql"),
    include_str!("migrations/0015_projection.sql"),
    include_str!("migrations/0016_replay.sql"),
];
/// Whoever holds it keeps every other process from opening the database.
const DOOR: &str = "migrate";

/// Stands for "no end" in version and time columns.
pub const FOREVER: i64 = i64::MAX;

#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    address: StateAddress,
    pools: Pools,
    locks: Locks,
    events: events::Buffer,
    commits: watch::Sender<()>,
}

fn cannot_open(address: &StateAddress) -> String {
    tr!("cannot open the state database {address}", address)
}

fn cannot_write() -> Failure {
    Failure::internal("cannot write to the state database")
}

impl Store {
    pub async fn open(address: &StateAddress) -> Result<Self> {
        let opened = async {
            let locks = Locks::open(address).await?;
            let _alone = locks.take(DOOR).await?;
            let (address, pools) = (address.clone(), Pools::connect(address).await?);
            let (events, commits) = (events::Buffer::default(), watch::Sender::new(()));
            let store = Self(Arc::new(Shared { address, pools, locks, events, commits }));
            store.migrate().await?;
            if let Some(place) = setting(&store, copy::MOVED_TO).await? {
                store.close().await?;
                bail!(tr!(
                    "its record was moved to {place}; point `state` in the config there",
                    place
                ));
            }
            anyhow::Ok(store)
        };
        opened.await.with_context(|| cannot_open(address))
    }

    async fn migrate(&self) -> Result<()> {
        let applied = self.transaction(Access::Read).await?.schema_version().await?;
        ensure!(
            applied <= MIGRATIONS.len(),
            tr!("a newer Signalbox wrote it (format {applied}); upgrade this one", applied)
        );
        for (index, migration) in MIGRATIONS.iter().enumerate().skip(applied) {
            let mut tx = self.begin().await?;
            tx.migrate(migration, index + 1).await?;
            tx.commit().await?;
        }
        Ok(())
    }

    async fn transaction(&self, access: Access) -> Result<Tx> {
        let inner = self.0.pools.begin(access).await.with_context(cannot_write)?;
        Ok(Tx { inner, store: self.clone(), announcements: Vec::new(), phrases: Vec::new() })
    }

    /// A write transaction. No other process writes until it ends, so keep it short.
    pub async fn begin(&self) -> Result<Tx> {
        let mut tx = self.transaction(Access::Exclusive).await?;
        // A builder that wakes from a freeze must not write over what its successor has published.
        for process in self.locks().holders() {
            tx.require_lease(&process).await?;
        }
        Ok(tx)
    }

    /// A write transaction that may run beside others of its kind, so it must lock whatever it decides by.
    /// Each of its statements must touch only a few rows.
    pub async fn begin_shared(&self) -> Result<Tx> {
        self.transaction(Access::Shared).await
    }

    /// A lock, once the last write of whoever had it has ended.
    pub async fn lock(&self, name: &str) -> Result<Lock> {
        self.after_last_write(self.locks().take(name).await?).await
    }

    /// As [`Self::lock`], but None if someone has it.
    pub async fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        let Some(lock) = self.locks().try_take(name).await? else { return Ok(None) };
        self.after_last_write(lock).await.map(Some)
    }

    async fn after_last_write(&self, lock: Lock) -> Result<Lock> {
        let access = match lock {
            Lock::Leased(_) => Access::Shared,
            Lock::File(_) => Access::Exclusive,
        };
        self.transaction(access).await?;
        Ok(lock)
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
        self.0.pools.close().await;
        self.0.locks.leave().await;
        Ok(())
    }
}

/// Rolls back if dropped.
pub struct Tx {
    inner: Inner,
    store: Store,
    announcements: Vec<events::Event>,
    /// Of what it has packed, apart from events.
    phrases: Vec<phrases::Phrase>,
}

impl Tx {
    /// Its work is on the disk when this returns. Trace events that are waiting go with it.
    pub async fn commit(self) -> Result<()> {
        self.finish(Durability::Synced).await
    }

    /// Its work is visible to all when this returns, and outlives a killed process. A crash of the
    /// database's machine may lose it, until a later transaction that writes is synced.
    pub async fn commit_unsynced(self) -> Result<()> {
        self.finish(Durability::Unsynced).await
    }

    async fn finish(mut self, durability: Durability) -> Result<()> {
        let store = self.store.clone();
        let mut events = store.0.events.write_into(&mut self).await?;
        self.prepare_commit(durability).await?;
        // From here it goes through even if nobody waits for it.
        events.are_stored = true;
        let committed = match self.inner {
            Inner::Sqlite(tx) => tx.commit(durability).await,
            Inner::Postgres(tx) => tx.commit().await,
        };
        events.are_stored = committed.is_ok();
        committed.inspect_err(|_| store.locks().forfeit()).with_context(cannot_write)?;
        store.0.commits.send_replace(());
        Ok(())
    }

    pub async fn require_lease(&mut self, process: &str) -> Result<()> {
        ensure!(
            !self.has_lapsed(process).await?,
            Failure::unavailable(crate::support::words::tr!(
                "this process stalled past its lease, or lost the state database"
            ))
        );
        Ok(())
    }

    pub async fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let upsert = "INSERT INTO settings (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2";
        sql!(upsert, name, value).run(self).await.map(drop)
    }

    pub async fn unset(&mut self, name: &str) -> Result<()> {
        sql!("DELETE FROM settings WHERE name = $1", name).run(self).await.map(drop)
    }

    /// Empties every table but those to be `kept`.
    pub async fn erase_all(&mut self, kept: &[&str]) -> Result<()> {
        for table in
            self.table_names().await?.iter().filter(|table| !kept.contains(&table.as_str()))
        {
            sql!(format!("DELETE FROM {table} {}", copy::contents_of(table))).run(self).await?;
        }
        self.renumber().await
    }
}

pub async fn setting<'v>(via: impl Into<Via<'v>>, name: &str) -> Result<Option<String>> {
    sql!("SELECT value FROM settings WHERE name = $1", name).scalar(via).await
}
