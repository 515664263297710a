//! One connection to the source, and the little SQL that differs between databases.

pub mod mysql;
pub mod postgres;
pub mod sqlite;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use serde_json::Value;
use sqlx::{
    AssertSqlSafe, Column as _, Connection as _, Executor as _, MySqlConnection, PgConnection, Row,
    SqlSafeStr, Statement as _, TypeInfo as _,
};

use self::sqlite::Sqlite;
use super::Column;
use crate::config::SourceAddress;
use crate::domain::bkn::{Fold, Kind};
use crate::domain::protocol::text_of;
use crate::support::failure::Failure;
use crate::support::watchdog::{CONNECT_WITHIN, Watchdog};
use crate::support::words::tr;

pub enum Connection {
    Sqlite(Sqlite),
    MySql(Remote<MySqlConnection>),
    Postgres(Remote<PgConnection>),
}

/// A connection to a server. Every wait on it goes through its watchdog.
pub struct Remote<C> {
    connection: C,
    watchdog: Watchdog,
    /// How long a statement may wait for another session's lock.
    lock_wait: Duration,
}

impl<C> Remote<C> {
    fn new(connection: C, watchdog: impl FnOnce(Duration) -> Watchdog, limit: Duration) -> Self {
        const SECOND: Duration = Duration::from_secs(1);
        let mut watchdog = watchdog(limit.clamp(SECOND, SECOND * 10));
        watchdog.longest = watchdog.longest.max(limit.saturating_mul(2));
        Self { connection, watchdog, lock_wait: limit.clamp(SECOND, Duration::from_hours(24)) }
    }
}

pub struct Statement {
    pub text: Arc<str>,
    pub params: Vec<Value>,
    /// The number of the row that it writes, if it writes one.
    pub row: Option<usize>,
}

impl Statement {
    pub fn plain(text: &str) -> Self {
        Self { text: text.into(), params: Vec::new(), row: None }
    }
}

/// A statement's [`Statement::row`], and why it failed.
pub type Refusal = (Option<usize>, anyhow::Error);

/// The database stopped a statement at the limit that was set for it.
#[derive(Debug)]
pub struct OutOfTime(String);

impl std::error::Error for OutOfTime {}

impl std::fmt::Display for OutOfTime {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// Servers get every parameter as text and convert it themselves, so no digit is lost on the way.
macro_rules! with_texts {
    ($statement:expr, $params:expr) => {
        $params.iter().fold(sqlx::query(AssertSqlSafe($statement)), |query, param| {
            query.bind(parameter(param))
        })
    };
}

fn parameter(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::Bool(flag) => Some(u8::from(*flag).to_string()),
        other => Some(text_of(other)),
    }
}

impl Connection {
    /// `limit` is `source.query_timeout`.
    pub async fn open(address: &SourceAddress, limit: Duration) -> Result<Self> {
        let connect = async {
            anyhow::Ok(match address {
                SourceAddress::Sqlite(file) => Self::Sqlite(Sqlite::open(file)?),
                SourceAddress::Api => Self::Sqlite(Sqlite::open(":memory:".as_ref())?),
                SourceAddress::MySql(url) => Self::MySql(mysql::open(url, limit).await?),
                SourceAddress::Postgres(url) => Self::Postgres(postgres::open(url, limit).await?),
            })
        };
        let connected = tokio::time::timeout(CONNECT_WITHIN, connect)
            .await
            .ok()
            .with_context(|| tr!("it did not answer"))
            .flatten();
        connected.map_err(|error| {
            let cause = error.root_cause();
            Failure::unavailable(tr!(
                "cannot open the business database {address}: {cause}",
                address,
                cause
            ))
            .into()
        })
    }

    /// A read sees every table as of one moment. Its queries and views tell the local time.
    pub async fn begin(&mut self, writes: bool) -> Result<()> {
        let statements = match (&self, writes) {
            (Self::Sqlite(_), false) => "PRAGMA query_only = ON; BEGIN".to_owned(),
            // A file that is not sorted by key comes back to the same pages.
            (Self::Sqlite(_), true) => "BEGIN IMMEDIATE; PRAGMA cache_size = -16000".to_owned(),
            (Self::MySql(_), false) => mysql::BEGIN_READ.to_owned(),
            (Self::MySql(_), true) => "BEGIN".to_owned(),
            (Self::Postgres(remote), _) => postgres::begin(writes, remote.lock_wait),
        };
        self.script(&statements).await
    }

    /// Within a transaction that has written.
    pub async fn stop_writing(&mut self) -> Result<()> {
        match self {
            Self::Sqlite(_) => self.script("PRAGMA query_only = ON").await,
            Self::Postgres(_) => self.script("SET TRANSACTION READ ONLY").await,
            Self::MySql(_) => anyhow::bail!(tr!(
                "MySQL cannot run the workspace's queries on rows that are only being tried"
            )),
        }
    }

    pub fn is_server(&self) -> bool {
        !matches!(self, Self::Sqlite(_))
    }

    /// After an error, PostgreSQL refuses the rest of the transaction, and the others may have undone it.
    pub async fn has_survived_error(&mut self) -> bool {
        match self {
            Self::Sqlite(inner) => inner.is_in_transaction().await,
            Self::MySql(_) | Self::Postgres(_) => false,
        }
    }

    pub async fn script(&mut self, statements: &str) -> Result<()> {
        let script = || sqlx::raw_sql(AssertSqlSafe(statements.to_owned()));
        let done = match self {
            Self::Sqlite(inner) => return inner.script(statements.to_owned()).await,
            Self::MySql(Remote { connection, watchdog, .. }) => {
                watchdog.wait(script().execute(connection).map_ok(drop)).await?
            }
            Self::Postgres(Remote { connection, watchdog, .. }) => {
                watchdog.wait(script().execute(connection).map_ok(drop)).await?
            }
        };
        done.map_err(plain)
    }

    /// Up to the first that fails.
    pub async fn execute_all(&mut self, statements: Vec<Statement>) -> Result<Option<Refusal>> {
        if let Self::Sqlite(inner) = self {
            return inner.execute_all(statements).await;
        }
        for Statement { text, params, row } in statements {
            let done = match params.is_empty() {
                true => self.script(&text).await,
                false => self.execute(text.to_string(), params).await,
            };
            if let Err(error) = done {
                return Ok(Some((row, error)));
            }
        }
        Ok(None)
    }

    pub async fn execute(&mut self, statement: String, params: Vec<Value>) -> Result<()> {
        self.rows(statement, params).try_for_each(|_| std::future::ready(Ok(()))).await
    }

    /// On a server, each value selected must be text.
    pub fn rows(
        &mut self,
        statement: String,
        params: Vec<Value>,
    ) -> BoxStream<'_, Result<Vec<Value>>> {
        macro_rules! texts {
            ($row:expr) => {{
                let row = $row.map_err(plain)?;
                let text = |at| {
                    Ok(row
                        .try_get_unchecked::<Option<&[u8]>, _>(at)?
                        .map(String::from_utf8_lossy)
                        .into())
                };
                (0..row.len()).map(text).collect()
            }};
        }
        match self {
            Self::Sqlite(inner) => inner.rows(statement, params),
            Self::MySql(Remote { connection, watchdog, .. }) => {
                let rows = with_texts!(statement, params).fetch(connection);
                watchdog.rows(rows.map(|row| texts!(row))).boxed()
            }
            Self::Postgres(Remote { connection, watchdog, .. }) => {
                let rows = with_texts!(statement, params).fetch(connection);
                watchdog.rows(rows.map(|row| texts!(row))).boxed()
            }
        }
    }

    /// For questions to the catalogue. Null reads as empty.
    pub async fn texts<const N: usize>(
        &mut self,
        statement: &str,
        params: &[&str],
    ) -> Result<Vec<[String; N]>> {
        let rows = self
            .rows(statement.to_owned(), params.iter().map(|param| Value::from(*param)).collect());
        rows.map_ok(|row| std::array::from_fn(|at| row.get(at).map(text_of).unwrap_or_default()))
            .try_collect()
            .await
    }

    pub async fn tables(&mut self) -> Result<Vec<String>> {
        let statement = match self {
            Self::Sqlite(_) => sqlite::TABLES,
            Self::MySql(_) => mysql::TABLES,
            Self::Postgres(_) => postgres::TABLES,
        };
        Ok(self.texts(statement, &[]).await?.into_iter().map(|[name]| name).collect())
    }

    /// In their order. Empty if there is no such table or view.
    pub async fn columns(&mut self, table: &str) -> Result<Vec<Column>> {
        let (statement, name, kind_of): (_, _, fn(&str) -> _) = match self {
            Self::Sqlite(_) => (sqlite::COLUMNS, table.to_owned(), sqlite::kind_of),
            Self::MySql(_) => (mysql::COLUMNS, table.to_owned(), mysql::kind_of),
            Self::Postgres(_) => (postgres::COLUMNS, self.table(table), postgres::kind_of),
        };
        let (is_instant, fold_of) = (self.instant_test(), self.fold_reader());
        let column = |[name, native, is_key, charset, collation]: [String; 5]| Column {
            is_key: is_key != "0",
            charset,
            is_instant: is_instant(&native),
            fold: fold_of(&native, &collation),
            ..Column::new(&name, kind_of(&native), &native)
        };
        Ok(self.texts(statement, &[&name]).await?.into_iter().map(column).collect())
    }

    fn instant_test(&self) -> fn(&str) -> bool {
        match self {
            Self::Sqlite(_) => |_| false,
            Self::MySql(_) => |native| native.starts_with("timestamp"),
            Self::Postgres(_) => |native| native == "timestamptz",
        }
    }

    /// It takes a type and a collation.
    fn fold_reader(&self) -> fn(&str, &str) -> Option<Fold> {
        match self {
            Self::Sqlite(_) => |_, collation| sqlite::fold_of(collation),
            Self::MySql(_) => |_, collation| mysql::fold_of(collation),
            Self::Postgres(_) => postgres::fold_of,
        }
    }

    /// The columns that a statement would give. It is not run. An error may come with the place of
    /// the character that caused it, from 1.
    pub async fn describe(
        &mut self,
        statement: &str,
    ) -> Result<Vec<Column>, (anyhow::Error, Option<usize>)> {
        let kind_of: fn(&str) -> _ = match self {
            Self::Sqlite(_) => sqlite::kind_of,
            Self::MySql(_) => mysql::kind_of,
            Self::Postgres(_) => postgres::kind_of,
        };
        let (is_instant, fold_of) = (self.instant_test(), self.fold_reader());
        let column = |name: &str, native: &str| {
            // sqlx has this name for MySQL's TINYINT(1).
            let native = native.to_lowercase().replace("boolean", "tinyint");
            let (is_instant, fold) = (is_instant(&native), fold_of(&native, ""));
            Column { is_instant, fold, ..Column::new(name, kind_of(&native), &native) }
        };
        macro_rules! prepare {
            ($remote:expr) => {{
                let statement = AssertSqlSafe(statement.to_owned()).into_sql_str();
                $remote.watchdog.wait($remote.connection.prepare(statement).map_ok(|prepared| {
                    let columns = prepared.columns().iter();
                    columns.map(|given| column(given.name(), given.type_info().name())).collect()
                }))
            }};
        }
        let described = match self {
            Self::Sqlite(inner) => inner.describe(statement.to_owned()).await.map(|columns| {
                Ok(columns.iter().map(|(name, native)| column(name, native)).collect())
            }),
            Self::MySql(remote) => prepare!(remote).await,
            Self::Postgres(remote) => prepare!(remote).await,
        };
        described.map_err(|error| (error, None))?.map_err(|error| {
            let position = postgres::position_of(&error);
            (plain(error), position)
        })
    }

    /// MySQL's description of a query's columns lacks them. The query is not run.
    pub async fn learn_collations(&mut self, query: &str, columns: &mut [Column]) -> Result<()> {
        for column in
            columns.iter_mut().filter(|column| matches!(column.kind, Kind::Text | Kind::Other))
        {
            if matches!(self, Self::MySql(_)) {
                let name = self.quoted(&column.name);
                let select = format!("SELECT COLLATION(MAX({name})) FROM {query} WHERE 1 = 0");
                let [collation] = self.texts(&select, &[]).await?.pop().unwrap_or_default();
                column.fold = mysql::fold_of(&collation);
            }
        }
        Ok(())
    }

    /// For the statements from now on. None puts back the limit that the account has by itself.
    pub async fn limit_time(&mut self, limit: Option<Duration>) -> Result<()> {
        let millis = limit.map(|limit| limit.as_millis().clamp(1, i32::MAX as u128));
        match self {
            Self::Sqlite(inner) => inner.limit_time(limit).await,
            Self::MySql(_) => self.script(&mysql::limit_time(millis)).await,
            Self::Postgres(_) => {
                let millis = millis.map_or("DEFAULT".to_owned(), |millis| millis.to_string());
                self.script(&format!("SET LOCAL statement_timeout = {millis}")).await
            }
        }
    }

    pub fn quoted(&self, name: &str) -> String {
        match self {
            Self::Postgres(_) => format!("\"{}\"", name.replace('"', "\"\"")),
            Self::Sqlite(_) | Self::MySql(_) => sqlite::quoted(name),
        }
    }

    /// On PostgreSQL, `schema.table` names a table outside the search path.
    pub fn table(&self, name: &str) -> String {
        match (self, name.split_once('.')) {
            (Self::Postgres(_), Some((schema, table))) => {
                format!("{}.{}", self.quoted(schema), self.quoted(table))
            }
            _ => self.quoted(name),
        }
    }

    /// Selects a column in the form that [`Self::rows`] takes.
    pub fn selected(&self, column: &Column) -> String {
        let name = self.quoted(&column.name);
        match self {
            Self::Sqlite(_) => name,
            Self::MySql(_) => mysql::as_text(&name, column),
            Self::Postgres(_) => postgres::as_text(&name, column),
        }
    }

    /// The `number`th parameter, from 1, as a value for `column`.
    pub fn placeholder(&self, number: usize, column: &Column) -> String {
        match self {
            Self::Postgres(_) if column.is_instant => {
                format!("(CAST(${number}::text AS timestamp) AT TIME ZONE 'UTC')")
            }
            Self::MySql(_) if column.is_instant => {
                "CONVERT_TZ(?, '+00:00', @@session.time_zone)".to_owned()
            }
            Self::Postgres(_) => format!("CAST(${number}::text AS {})", column.native),
            Self::MySql(_) if column.base_type() == "bit" => "CAST(? AS UNSIGNED)".to_owned(),
            Self::Sqlite(_) | Self::MySql(_) => "?".to_owned(),
        }
    }

    pub async fn close(self) -> Result<()> {
        match self {
            Self::Sqlite(connection) => connection.close().await?,
            Self::MySql(mut remote) => remote.watchdog.wait(remote.connection.close()).await??,
            Self::Postgres(mut remote) => remote.watchdog.wait(remote.connection.close()).await??,
        }
        Ok(())
    }
}

/// A server's own words, without the driver's wrapping.
fn plain(error: sqlx::Error) -> anyhow::Error {
    let error = match error {
        sqlx::Error::Database(error) => error,
        sqlx::Error::Io(_) => return Failure::unavailable(error.to_string()).into(),
        other => return other.into(),
    };
    let message = error.message().to_owned();
    let code = error.code().unwrap_or_default();
    let number = error.try_downcast_ref().map(sqlx::mysql::MySqlDatabaseError::number);
    match (code.as_ref(), number) {
        ("57014", _) | (_, Some(1028 | 1317 | 1969 | 3024)) => OutOfTime(message).into(),
        ("55P03", _) | (_, Some(1205)) => Failure::unavailable(tr!(
            "another session holds a lock in the business database ({message})",
            message
        ))
        .into(),
        // SQLSTATE: the connection is lost, or the server is shutting down.
        (code, _) if code.starts_with("08") || code.starts_with("57P") => {
            Failure::unavailable(message).into()
        }
        // SQLSTATE: out of disk or memory, or an I/O error.
        (code, _) if code.starts_with("53") || code.starts_with("58") => {
            Failure::internal(message).into()
        }
        _ => anyhow!(message),
    }
}
