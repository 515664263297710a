//! The state in PostgreSQL, for several machines. Its locks, and its timeouts on a silent session, do the coordinating.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use sqlx::postgres::{PgConnectOptions, PgListener, PgPoolOptions};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor, PgConnection};
use tokio::time::timeout;

use super::Access;
use crate::domain::protocol::millis;
use crate::support::database;
use crate::support::watchdog::CONNECT_WITHIN;

pub const CHANNEL: &str = "signalbox";
/// The setting that holds how many migrations have run.
pub const FORMAT: &str = "postgres_format";
pub const TABLES: &str = "SELECT tablename::text FROM pg_tables WHERE schemaname = 'signalbox'";
pub const NUMBERED_TABLES: &str = "SELECT table_name::text FROM information_schema.columns WHERE table_schema = 'signalbox' AND is_identity = 'YES'";
/// 1 if no session holds the lock `$1`.
pub const IS_FREE: &str = "SELECT pg_try_advisory_xact_lock_shared($1)::int";
/// The lock that every writer takes, shared or not.
pub const WORKSPACE: &str = "workspace";
pub(super) const PATIENCE: Duration = Duration::from_secs(60);

pub fn lock_key(name: &str) -> i64 {
    xxhash_rust::xxh3::xxh3_64(format!("signalbox {name}").as_bytes()).cast_signed()
}

pub(super) fn options(url: &Url) -> Result<PgConnectOptions> {
    database::postgres_options(url, "signalbox state")
}

/// For a login, and the few quick statements that go with it.
async fn promptly<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(CONNECT_WITHIN, work).await.ok().context("it did not answer")?
}

/// After the login, as PgBouncer refuses or drops settings that come with it.
pub(super) async fn set_up(connection: &mut PgConnection, lease: Duration) -> sqlx::Result<()> {
    let settings = [
        // A schema of its own, so that the state may share a database with the business tables.
        "SET search_path = signalbox",
        // A frozen process gives its locks up.
        &format!("SET idle_in_transaction_session_timeout = {}", millis(lease)),
        // Far longer than any writer keeps the workspace to itself.
        "SET lock_timeout = '10min'",
        // An intent must survive a crash, whatever the server's default.
        "SET synchronous_commit = on",
        // A plan that was cached while a table was empty would go on scanning it.
        "SET enable_seqscan = off",
        "SET jit = off",
    ]
    .join("; ");
    connection.execute(AssertSqlSafe(settings)).await.map(drop)
}

/// Outside a pool, which would try a server that is down for a minute before it said so.
pub async fn open(url: &Url, lease: Duration) -> Result<PgConnection> {
    promptly(async {
        let opened = options(url)?.connect().await;
        let mut connection = opened.map_err(|error| database::login_error(url, error))?;
        set_up(&mut connection, lease).await?;
        Ok(connection)
    })
    .await
}

/// The server ends it once it has been silent for `lease`.
pub async fn open_leased(url: &Url, lease: Duration) -> Result<PgConnection> {
    let mut connection = open(url, lease).await?;
    let set = format!("SET idle_session_timeout = {}", millis(lease));
    timeout(lease, connection.execute(AssertSqlSafe(set))).await??;
    Ok(connection)
}

pub async fn has_tables(url: &Url, lease: Duration) -> Result<bool> {
    let mut connection = open(url, lease).await?;
    promptly(async {
        let major: i32 =
            sqlx::query_scalar("SELECT current_setting('server_version_num')::int / 10000")
                .fetch_one(&mut connection)
                .await?;
        ensure!(major >= 14, "it runs PostgreSQL {major}, and leases need 14 or later");
        let found = sqlx::query(TABLES).fetch_optional(&mut connection).await?.is_some();
        connection.close().await?;
        Ok(found)
    })
    .await
}

pub(super) fn begin(access: Access) -> String {
    let lock = |function| {
        format!("BEGIN ISOLATION LEVEL READ COMMITTED; SELECT {function}({})", lock_key(WORKSPACE))
    };
    match access {
        Access::Read => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY".to_owned(),
        Access::Shared => lock("pg_advisory_xact_lock_shared"),
        Access::Exclusive => lock("pg_advisory_xact_lock"),
    }
}

/// A statement holds none of users' text, so this cannot touch any.
pub fn respell(statement: &str) -> String {
    statement
        .replace("json_each(", "unnest(")
        .replace(" REGEXP ", " ~ ")
        .replace(r"'\b', '\b'", r"'\b', '\y'")
        .replace(" ->> ", "::json ->> ")
}

/// A filter's regular expression may be one that Rust takes and PostgreSQL does not.
pub fn is_bad_pattern(error: &anyhow::Error) -> bool {
    let refusal = error.downcast_ref().and_then(sqlx::Error::as_database_error);
    refusal.and_then(|refusal| refusal.code()).is_some_and(|code| code == "2201B")
}

pub fn migration(template: &str, number: usize) -> String {
    let statements = template
        .replace("{id}", "BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY")
        .replace("{clustered}", "")
        .replace("{as_json_string}", "to_json")
        .replace("{as_json}", "::json")
        // Byte order, as in SQLite.
        .replace(" TEXT", " TEXT COLLATE \"C\"");
    // `IF NOT EXISTS` would need the right to create one even where an administrator has made it.
    format!(
        "DO $$ BEGIN IF to_regnamespace('signalbox') IS NULL THEN CREATE SCHEMA signalbox; END IF; END $$;
         {statements}
         INSERT INTO settings VALUES ('{FORMAT}', '{number}') ON CONFLICT (name) DO UPDATE SET value = excluded.value;"
    )
}

pub struct Watcher {
    listener: PgListener,
    is_new: bool,
}

impl Watcher {
    pub async fn new(url: &Url) -> Result<Self> {
        let pool = PgPoolOptions::new().max_connections(1).connect_lazy_with(options(url)?);
        promptly(async {
            let mut listener = PgListener::connect_with(&pool).await?;
            listener.listen(CHANNEL).await?;
            Ok(Self { listener, is_new: true })
        })
        .await
    }

    /// A lost connection counts as a change. So does a long silence, after which the connection is tried.
    pub async fn changed(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.is_new) {
            match timeout(PATIENCE, self.listener.try_recv()).await {
                Ok(heard) => drop(heard?),
                Err(_) => {
                    let ping = async { Ok(self.listener.execute("SELECT 1").await?) };
                    promptly(ping).await.context("the state database is out of reach")?;
                }
            }
        }
        while self.listener.next_buffered().is_some() {}
        Ok(())
    }
}
