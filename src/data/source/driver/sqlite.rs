//! All that is particular to a SQLite source.
//!
//! The work is done on another thread, since it may be long or wait for a lock. A hand-over costs
//! more than a row does, so rows and statements cross over many at a time.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, anyhow};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use rusqlite::config::DbConfig;
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::ValueRef;
use rusqlite::{Batch, Connection, ErrorCode, InterruptHandle, OpenFlags};
use serde_json::Value;
use tokio::sync::{Mutex, mpsc};

use super::{OutOfTime, Refusal, Statement};
use crate::domain::bkn::{Fold, Kind};
use crate::domain::expr::text_of_real;
use crate::support::failure::Failure;

const ROWS_AT_ONCE: usize = 500;

pub const TABLES: &str = "SELECT name FROM sqlite_schema WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite%'
                             AND name NOT IN (SELECT name FROM pragma_table_list WHERE type = 'shadow')";
/// Only an index tells a column's collation, and a column that a foreign key refers to has one.
pub const COLUMNS: &str = "SELECT name, type, pk, '',
                                  (SELECT x.coll FROM pragma_index_list(?1) i, pragma_index_xinfo(i.name) x
                                    WHERE x.cid = c.cid AND x.key ORDER BY i.origin = 'c' LIMIT 1)
                             FROM pragma_table_xinfo(?1) c";

pub struct Sqlite {
    connection: Arc<Mutex<Connection>>,
    interrupt: InterruptHandle,
}

impl Sqlite {
    /// The file must exist. It is not read yet.
    pub fn open(file: &Path) -> Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let open = || {
            let connection = Connection::open_with_flags(file, flags)?;
            connection.busy_timeout(Duration::from_secs(15))?;
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, true)?;
            // Or a statement is compiled again whenever a parameter might change its plan.
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
            connection.set_prepared_statement_cache_capacity(100);
            Ok(connection)
        };
        let connection = open().map_err(plain)?;
        let interrupt = connection.get_interrupt_handle();
        Ok(Self { connection: Arc::new(Mutex::new(connection)), interrupt })
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut connection = Arc::clone(&self.connection).lock_owned().await;
        tokio::task::spawn_blocking(move || work(&mut connection)).await?.map_err(plain)
    }

    pub async fn script(&self, statements: String) -> Result<()> {
        self.run(move |connection| connection.execute_batch(&statements)).await
    }

    pub async fn execute_all(&self, statements: Vec<Statement>) -> Result<Option<Refusal>> {
        self.run(move |connection| {
            let mut row = None;
            let mut execute = |alike: &[Statement]| {
                row = alike[0].row;
                let mut prepared = connection.prepare_cached(&alike[0].text)?;
                for statement in alike {
                    row = statement.row;
                    bind(&mut prepared, &statement.params)?;
                    prepared.raw_execute()?;
                }
                Ok(())
            };
            let mut groups = statements.chunk_by(|a, b| Arc::ptr_eq(&a.text, &b.text));
            let error = groups.find_map(|alike| execute(alike).err());
            Ok(error.map(|error| (row, plain(error))))
        })
        .await
    }

    pub fn rows(&self, statement: String, params: Vec<Value>) -> BoxStream<'_, Result<Vec<Value>>> {
        let (sender, mut receiver) = mpsc::channel(1);
        let reading = self.run(move |connection| {
            let mut prepared = connection.prepare_cached(&statement)?;
            bind(&mut prepared, &params)?;
            let width = prepared.column_count();
            let (mut rows, mut chunk) = (prepared.raw_query(), Vec::new());
            while !sender.is_closed()
                && let Some(row) = rows.next()?
            {
                let mut values = Vec::with_capacity(width);
                for at in 0..width {
                    values.push(value(row.get_ref(at)?));
                }
                chunk.push(values);
                if chunk.len() == ROWS_AT_ONCE {
                    sender.blocking_send(std::mem::take(&mut chunk)).ok();
                }
            }
            sender.blocking_send(chunk).ok();
            Ok(())
        });
        let chunks = stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok);
        let ending = stream::once(reading).map_ok(|()| Vec::new());
        let rows = |chunk: Vec<Vec<Value>>| stream::iter(chunk).map(anyhow::Ok);
        stream::select(ending, chunks).map_ok(rows).try_flatten().boxed()
    }

    /// The name and type of each column of the first statement in `text`.
    pub async fn describe(&self, text: String) -> Result<Vec<(String, String)>> {
        let describe = |column: rusqlite::Column| {
            let declared = column.decl_type().unwrap_or_default();
            // A query gives these as they are stored.
            let native = match kind_of(declared) {
                Kind::Boolean => "integer",
                Kind::Json => "",
                _ => declared,
            };
            (column.name().to_owned(), native.to_owned())
        };
        self.run(move |connection| {
            let first = Batch::new(connection, &text).next()?;
            Ok(first.iter().flat_map(|prepared| prepared.columns()).map(describe).collect())
        })
        .await
    }

    pub async fn limit_time(&self, limit: Option<Duration>) -> Result<()> {
        const STEPS_BETWEEN_LOOKS: i32 = 10_000;
        let deadline = limit.and_then(|limit| Instant::now().checked_add(limit));
        let is_late = deadline.map(|deadline| move || Instant::now() >= deadline);
        self.connection.lock().await.progress_handler(STEPS_BETWEEN_LOOKS, is_late).map_err(plain)
    }

    pub async fn is_in_transaction(&self) -> bool {
        !self.connection.lock().await.is_autocommit()
    }

    /// Closing may copy the write-ahead log into the file.
    pub async fn close(self) -> Result<()> {
        drop(self.connection.lock().await);
        Ok(tokio::task::spawn_blocking(move || drop(self)).await?)
    }
}

impl Drop for Sqlite {
    /// Stops work that nobody waits for any more.
    fn drop(&mut self) {
        if self.connection.try_lock().is_err() {
            self.interrupt.interrupt();
        }
    }
}

/// The database's own words, without the driver's wrapping.
fn plain(error: rusqlite::Error) -> anyhow::Error {
    use ErrorCode::{DatabaseBusy, DatabaseCorrupt, DiskFull, SystemIoFailure};
    let code = error.sqlite_error_code();
    let message = match error {
        rusqlite::Error::SqlInputError { msg, .. } => msg,
        other => other.to_string(),
    };
    match code {
        Some(DatabaseBusy | SystemIoFailure | DatabaseCorrupt | DiskFull) => {
            Failure::internal(message).into()
        }
        Some(ErrorCode::OperationInterrupted) => OutOfTime(message).into(),
        _ => anyhow!(message),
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

fn bind(statement: &mut rusqlite::Statement, params: &[Value]) -> rusqlite::Result<()> {
    params.iter().zip(1_usize..).try_for_each(|(param, number)| match param {
        Value::Null => statement.raw_bind_parameter(number, rusqlite::types::Null),
        Value::Bool(flag) => statement.raw_bind_parameter(number, flag),
        Value::String(text) => statement.raw_bind_parameter(number, text),
        Value::Number(figure) => match figure.as_i64() {
            Some(whole) => statement.raw_bind_parameter(number, whole),
            // A decimal goes as text: a numeric column converts it, and any other keeps every digit.
            None => statement.raw_bind_parameter(number, figure.as_str()),
        },
        json => statement.raw_bind_parameter(number, json.to_string()),
    })
}

fn value(stored: ValueRef) -> Value {
    match stored {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(whole) => whole.into(),
        // Adding zero turns -0 into 0.
        ValueRef::Real(real) => text_of_real(real + 0.0).parse().map_or(Value::Null, Value::Number),
        ValueRef::Blob(bytes) => hex::encode(bytes).into(),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
    }
}
