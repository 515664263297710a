//! Pooled connections to the state in PostgreSQL. Every wait on one has a deadline.

use std::time::Duration;

use anyhow::Result;
use futures::{Stream, TryStreamExt};
use reqwest::Url;
use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgArguments, PgPoolOptions, PgTransactionManager};
use sqlx::{AssertSqlSafe, Connection as _, PgPool, Postgres, SqlSafeStr};
use sqlx_core::transaction::TransactionManager;
use tokio::time::timeout;

use super::postgres::{self, PATIENCE};
use crate::data::store::Row;
use crate::support::database;
use crate::support::watchdog::Watchdog;

/// For the round trip that tries a connection on its way out of the pool, or back in.
const PING_WITHIN: Duration = Duration::from_secs(3);

type Statement = sqlx::query::Query<'static, Postgres, PgArguments>;

pub struct Pool {
    connections: PgPool,
    watchdog: Watchdog,
}

/// Rolls back if dropped inside a transaction.
pub struct Pooled {
    connection: PoolConnection<Postgres>,
    watchdog: Watchdog,
}

impl Pool {
    pub fn new(url: &Url, lease: Duration) -> Result<Self> {
        let options = postgres::options(url)?;
        let connections = PgPoolOptions::new()
            .max_connections(4)
            .acquire_timeout(PATIENCE)
            .after_connect(move |connection, _| Box::pin(postgres::set_up(connection, lease)))
            // The pool's own test has no deadline.
            .test_before_acquire(false)
            .before_acquire(|connection, _| {
                Box::pin(async move {
                    let answer = timeout(PING_WITHIN, connection.ping()).await;
                    answer.map_err(std::io::Error::from)?.map(|()| true)
                })
            })
            .connect_lazy_with(options.clone());
        Ok(Self { connections, watchdog: database::postgres_watchdog(options, lease) })
    }

    pub async fn take(&self) -> Result<Pooled> {
        let connection = self.connections.acquire().await?;
        Ok(Pooled { connection, watchdog: self.watchdog.clone() })
    }

    pub async fn close(&self) {
        self.connections.close().await;
    }
}

impl Pooled {
    pub async fn begin(mut self, statement: String) -> Result<Self> {
        let statement = Some(AssertSqlSafe(statement).into_sql_str());
        self.watchdog.wait(PgTransactionManager::begin(&mut self.connection, statement)).await??;
        Ok(self)
    }

    pub async fn commit(mut self) -> Result<()> {
        Ok(self.watchdog.wait(PgTransactionManager::commit(&mut self.connection)).await??)
    }

    /// How many rows it changed.
    pub async fn run(&mut self, statement: Statement) -> Result<u64> {
        Ok(self.watchdog.wait(statement.execute(&mut *self.connection)).await??.rows_affected())
    }

    pub fn rows(&mut self, statement: Statement) -> impl Stream<Item = Result<Row>> {
        self.watchdog.rows(statement.fetch(&mut *self.connection).map_ok(Row::Postgres).err_into())
    }

    /// It may take as long as the server works on it, since nothing else can run until it is done.
    pub async fn migrate(&mut self, statements: String) -> Result<()> {
        self.watchdog.longest = Duration::MAX;
        let script = sqlx::raw_sql(AssertSqlSafe(statements));
        self.watchdog.wait(script.execute(&mut *self.connection)).await??;
        Ok(())
    }
}

impl Drop for Pooled {
    fn drop(&mut self) {
        if self.watchdog.has_given_up() {
            return self.connection.close_on_drop();
        }
        PgTransactionManager::start_rollback(&mut self.connection);
        // The way back is a round trip too. A connection that does not finish it is closed.
        let returning = self.connection.return_to_pool();
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async { timeout(PING_WITHIN, returning).await });
        }
    }
}
