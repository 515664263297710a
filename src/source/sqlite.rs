//! All that is particular to a SQLite source.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{Stream, StreamExt, TryStreamExt};
use serde_json::Value;
use sqlx::sqlite::{SqliteArguments, SqliteConnectOptions, SqliteJournalMode, SqliteRow};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection as _, Row, Sqlite, SqliteConnection, TypeInfo, ValueRef};

use super::Column;
use crate::bkn::Kind;
use crate::expr::text_of_real;
use crate::protocol::text_of;

pub const BEGIN_READ: &str = "BEGIN";
pub const BEGIN_WRITE: &str = "BEGIN IMMEDIATE";

pub struct Connection(SqliteConnection);

fn options(file: &Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new().filename(file).busy_timeout(Duration::from_secs(15)).row_buffer_size(2000)
}

impl Connection {
    pub async fn open(file: &Path) -> Result<Self> {
        Ok(Self(options(file).connect().await?))
    }

    /// With a write-ahead log, so that taking a snapshot never blocks the system that owns the data.
    pub async fn create(file: &Path) -> Result<Self> {
        Ok(Self(options(file).create_if_missing(true).journal_mode(SqliteJournalMode::Wal).connect().await?))
    }

    pub async fn script(&mut self, statements: &str) -> Result<()> {
        sqlx::raw_sql(AssertSqlSafe(statements.to_owned())).execute(&mut self.0).await.map_err(plain)?;
        Ok(())
    }

    pub async fn execute(&mut self, statement: String, params: Vec<Value>) -> Result<u64> {
        Ok(bound(statement, params).execute(&mut self.0).await.map_err(plain)?.rows_affected())
    }

    pub fn rows(
        &mut self,
        statement: String,
        params: Vec<Value>,
    ) -> impl Stream<Item = Result<Vec<Value>>> + Send + '_ {
        bound(statement, params).fetch(&mut self.0).map(|row| values(&row.map_err(plain)?))
    }

    pub async fn tables(&mut self) -> Result<Vec<String>> {
        let statement = "SELECT name FROM sqlite_schema WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite%'";
        self.rows(statement.to_owned(), Vec::new()).map_ok(|row| text_of(&row[0])).try_collect().await
    }

    /// Empty if there is no such table or view.
    pub async fn columns(&mut self, table: &str) -> Result<Vec<Column>> {
        let statement = "SELECT name, type, pk FROM pragma_table_xinfo(?)";
        let column =
            |row: Vec<Value>| Column { name: text_of(&row[0]), kind: kind_of(&text_of(&row[1])), is_key: row[2] != 0 };
        self.rows(statement.to_owned(), vec![table.into()]).map_ok(column).try_collect().await
    }

    pub async fn copy_to(mut self, file: &Path) -> Result<()> {
        let file = file.to_str().context("the backup's path is not valid Unicode")?;
        self.execute("VACUUM INTO ?".to_owned(), vec![file.into()]).await?;
        self.close().await
    }

    pub async fn close(self) -> Result<()> {
        Ok(self.0.close().await?)
    }
}

/// Backticks, because SQLite reads a double-quoted name that matches no column as a string.
pub fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub fn column_type(kind: Kind) -> &'static str {
    match kind {
        Kind::Text | Kind::Json | Kind::Date | Kind::DateTime => "TEXT",
        Kind::Integer => "BIGINT",
        Kind::Decimal => "DECIMAL",
        Kind::Boolean => "BOOLEAN",
        Kind::Other => "",
    }
}

fn kind_of(declared: &str) -> Kind {
    const CLUES: [(&[&str], Kind); 7] = [
        (&["BOOL"], Kind::Boolean),
        (&["INT"], Kind::Integer),
        (&["CHAR", "TEXT", "CLOB"], Kind::Text),
        (&["DEC", "NUM", "REAL", "FLOA", "DOUB"], Kind::Decimal),
        (&["DATETIME", "TIMESTAMP"], Kind::DateTime),
        (&["DATE"], Kind::Date),
        (&["JSON"], Kind::Json),
    ];
    let declared = declared.to_uppercase();
    CLUES
        .iter()
        .find(|(words, _)| words.iter().any(|word| declared.contains(word)))
        .map_or(Kind::Other, |(_, kind)| *kind)
}

/// The size and time of the file and of its write-ahead log. Readers leave an empty log, which says nothing.
pub fn stamp(file: &Path) -> String {
    let log = file.with_file_name(format!("{}-wal", file.file_name().unwrap_or_default().display()));
    let written = [file, &log].into_iter().filter_map(|path| path.metadata().ok()).filter(|found| found.len() > 0);
    written.map(|found| format!("{}@{:?};", found.len(), found.modified().ok())).collect()
}

/// The database's own words, without the driver's wrapping.
fn plain(error: sqlx::Error) -> anyhow::Error {
    match error {
        sqlx::Error::Database(error) => anyhow::anyhow!("{}", error.message()),
        other => other.into(),
    }
}

fn bound(statement: String, params: Vec<Value>) -> sqlx::query::Query<'static, Sqlite, SqliteArguments> {
    params.into_iter().fold(sqlx::query(AssertSqlSafe(statement)), |query, param| match param {
        Value::Null => query.bind(None::<String>),
        Value::Bool(flag) => query.bind(flag),
        Value::Number(whole) if whole.is_i64() => query.bind(whole.as_i64()),
        // A decimal goes as text: a numeric column converts it, and any other keeps every digit.
        other => query.bind(text_of(&other)),
    })
}

fn values(row: &SqliteRow) -> Result<Vec<Value>> {
    let value = |index| {
        let raw = row.try_get_raw(index)?;
        Ok(match raw.type_info().name() {
            _ if raw.is_null() => Value::Null,
            "INTEGER" => row.try_get_unchecked::<i64, _>(index)?.into(),
            "REAL" => text_of_real(row.try_get_unchecked(index)?).parse().map_or(Value::Null, Value::Number),
            "BLOB" => hex::encode(row.try_get_unchecked::<&[u8], _>(index)?).into(),
            _ => String::from_utf8_lossy(row.try_get_unchecked(index)?).into(),
        })
    };
    (0..row.len()).map(value).collect()
}
