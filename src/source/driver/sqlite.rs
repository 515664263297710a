//! All that is particular to a SQLite source.

use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use serde_json::Value;
use sqlx::sqlite::{SqliteArguments, SqliteConnectOptions, SqliteJournalMode, SqliteRow};
use sqlx::{AssertSqlSafe, ConnectOptions, Row, Sqlite, SqliteConnection, TypeInfo, ValueRef};

use crate::bkn::{Fold, Kind};
use crate::expr::text_of_real;
use crate::protocol::text_of;

pub const TABLES: &str = "SELECT name FROM sqlite_schema WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite%'
                             AND name NOT IN (SELECT name FROM pragma_table_list WHERE type = 'shadow')";
/// Only an index tells a column's collation, and a column that a foreign key refers to has one.
pub const COLUMNS: &str = "SELECT name, type, pk, '',
                                  (SELECT x.coll FROM pragma_index_list(?1) i, pragma_index_xinfo(i.name) x
                                    WHERE x.cid = c.cid AND x.key ORDER BY i.origin = 'c' LIMIT 1)
                             FROM pragma_table_xinfo(?1) c";

fn options(file: &Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new()
        .filename(file)
        .busy_timeout(Duration::from_secs(15))
        .row_buffer_size(2000)
}

pub async fn open(file: &Path) -> Result<SqliteConnection> {
    Ok(options(file).connect().await?)
}

/// With a write-ahead log, so that taking a snapshot never blocks the system that owns the data.
pub async fn create(file: &Path) -> Result<SqliteConnection> {
    Ok(options(file).create_if_missing(true).journal_mode(SqliteJournalMode::Wal).connect().await?)
}

pub async fn limit_time(connection: &mut SqliteConnection, limit: Option<Duration>) -> Result<()> {
    const STEPS_BETWEEN_LOOKS: i32 = 10_000;
    let mut handle = connection.lock_handle().await?;
    match limit.and_then(|limit| Instant::now().checked_add(limit)) {
        Some(deadline) => {
            handle.set_progress_handler(STEPS_BETWEEN_LOOKS, move || Instant::now() < deadline)
        }
        None => handle.remove_progress_handler(),
    }
    Ok(())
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

pub fn kind_of(declared: &str) -> Kind {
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

pub fn fold_of(collation: &str) -> Option<Fold> {
    match collation.to_uppercase().as_str() {
        "NOCASE" => Some(Fold { case: true, ascii: true, ..Fold::EXACT }),
        "RTRIM" => Some(Fold { padding: true, ..Fold::EXACT }),
        _ => None,
    }
}

/// The file and its write-ahead log. Readers leave an empty log, which says nothing.
fn written_files(file: &Path) -> impl Iterator<Item = std::fs::Metadata> {
    let log =
        file.with_file_name(format!("{}-wal", file.file_name().unwrap_or_default().display()));
    [file.to_owned(), log]
        .into_iter()
        .filter_map(|path| path.metadata().ok())
        .filter(|found| found.len() > 0)
}

pub fn stamp(file: &Path) -> String {
    written_files(file)
        .map(|found| format!("{}@{:?};", found.len(), found.modified().ok()))
        .collect()
}

pub fn written_at(file: &Path) -> Option<SystemTime> {
    written_files(file).filter_map(|found| found.modified().ok()).max()
}

/// Differs once another file has taken this one's name.
pub fn identity(file: &Path) -> Option<u64> {
    #[cfg(unix)]
    return file.metadata().ok().map(|found| std::os::unix::fs::MetadataExt::ino(&found));
    // Elsewhere, a file that is open cannot be replaced.
    #[cfg(not(unix))]
    return file.exists().then_some(0);
}

pub fn bound(
    statement: String,
    params: Vec<Value>,
) -> sqlx::query::Query<'static, Sqlite, SqliteArguments> {
    params.into_iter().fold(sqlx::query(AssertSqlSafe(statement)), |query, param| match param {
        Value::Null => query.bind(None::<String>),
        Value::Bool(flag) => query.bind(flag),
        Value::Number(whole) if whole.is_i64() => query.bind(whole.as_i64()),
        // A decimal goes as text: a numeric column converts it, and any other keeps every digit.
        other => query.bind(text_of(&other)),
    })
}

pub fn values(row: &SqliteRow) -> Result<Vec<Value>> {
    let value = |index| {
        let raw = row.try_get_raw(index)?;
        Ok(match raw.type_info().name() {
            _ if raw.is_null() => Value::Null,
            "INTEGER" => row.try_get_unchecked::<i64, _>(index)?.into(),
            "REAL" => text_of_real(row.try_get_unchecked(index)?)
                .parse()
                .map_or(Value::Null, Value::Number),
            "BLOB" => hex::encode(row.try_get_unchecked::<&[u8], _>(index)?).into(),
            _ => String::from_utf8_lossy(row.try_get_unchecked(index)?).into(),
        })
    };
    (0..row.len()).map(value).collect()
}
