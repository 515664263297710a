//! The state in PostgreSQL, for several machines. Its locks, and its timeouts on a silent session, do the coordinating.

use std::time::Duration;

use anyhow::{Result, ensure};
use reqwest::Url;
use sqlx::postgres::{PgConnectOptions, PgListener, PgPoolOptions};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor, PgConnection};
use tokio::time::timeout;

use super::{Access, Pools};
use crate::protocol::millis;

pub const CHANNEL: &str = "signalbox";
/// The setting that holds how many migrations have run.
pub const FORMAT: &str = "postgres_format";
pub const TABLES: &str = "SELECT tablename::text FROM pg_tables WHERE schemaname = 'signalbox'";
pub const NUMBERED_TABLES: &str = "SELECT table_name::text FROM information_schema.columns WHERE table_schema = 'signalbox' AND is_identity = 'YES'";
/// 1 if no session holds the lock `$1`.
pub const IS_FREE: &str = "SELECT pg_try_advisory_xact_lock_shared($1)::int";
/// The lock that every writer takes, shared or not.
pub const WORKSPACE: &str = "workspace";
const PATIENCE: Duration = Duration::from_secs(60);

pub fn lock_key(name: &str) -> i64 {
    xxhash_rust::xxh3::xxh3_64(format!("signalbox {name}").as_bytes()).cast_signed()
}

fn options(url: &Url) -> Result<PgConnectOptions> {
    Ok(PgConnectOptions::from_url(url)?
        .application_name("signalbox state")
        .extra_float_digits(None))
}

/// After the login, as PgBouncer refuses or drops settings that come with it.
async fn set_up(connection: &mut PgConnection, lease: Duration) -> sqlx::Result<()> {
    let settings = [
        // A schema of its own, so that the state may share a database with the business tables.
        "SET search_path = signalbox",
        // A frozen process gives its locks up.
        &format!("SET idle_in_transaction_session_timeout = {}", millis(lease)),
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
    let opening = async {
        let mut connection = options(url)?.connect().await?;
        set_up(&mut connection, lease).await?;
        Ok(connection)
    };
    timeout(Duration::from_secs(10), opening).await?
}

/// The server ends it once it has been silent for `lease`.
pub async fn open_leased(url: &Url, lease: Duration) -> Result<PgConnection> {
    let mut connection = open(url, lease).await?;
    let set = format!("SET idle_session_timeout = {}", millis(lease));
    timeout(lease, connection.execute(AssertSqlSafe(set))).await??;
    Ok(connection)
}

pub(super) async fn connect(url: &Url, lease: Duration) -> Result<Pools> {
    let options = options(url)?;
    let pool = || {
        PgPoolOptions::new()
            .max_connections(4)
            .acquire_timeout(PATIENCE)
            .after_connect(move |connection, _| Box::pin(set_up(connection, lease)))
            .connect_lazy_with(options.clone())
    };
    Ok(Pools::Postgres { readers: pool(), writers: pool() })
}

pub async fn has_tables(url: &Url, lease: Duration) -> Result<bool> {
    let mut connection = open(url, lease).await?;
    let major: i32 =
        sqlx::query_scalar("SELECT current_setting('server_version_num')::int / 10000")
            .fetch_one(&mut connection)
            .await?;
    ensure!(major >= 14, "it runs PostgreSQL {major}, and leases need 14 or later");
    let found = sqlx::query(TABLES).fetch_optional(&mut connection).await?.is_some();
    connection.close().await?;
    Ok(found)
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
        let mut listener = PgListener::connect_with(&pool).await?;
        listener.listen(CHANNEL).await?;
        Ok(Self { listener, is_new: true })
    }

    /// A lost connection counts as a change, and so does a long silence, which may be one.
    pub async fn changed(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.is_new) {
            timeout(PATIENCE, self.listener.try_recv()).await.ok().transpose()?;
        }
        while self.listener.next_buffered().is_some() {}
        Ok(())
    }
}
