//! Opens connections, and lets work on one give up rather than hold a task's thread.

use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, Instant};

use regex::Regex;
use rusqlite::config::DbConfig;
use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::{Connection, ErrorCode, OpenFlags, Result};

const BRIEF: Duration = Duration::from_micros(500);
const STEPS_BETWEEN_LOOKS: i32 = 1000;
const PATIENCE_MS: i32 = 60_000;

thread_local! {
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// The file must exist.
pub fn open(file: &Path) -> Result<Connection> {
    open_with(file, OpenFlags::empty())
}

pub fn open_with(file: &Path, flags: OpenFlags) -> Result<Connection> {
    let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(file, flags)?;
    connection.set_prepared_statement_cache_capacity(100);
    // Or a statement is compiled again whenever a parameter might change its plan, which is a third of a run's work.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.busy_handler(Some(wait_for_lock))?;
    let is_late = || DEADLINE.get().is_some_and(|deadline| Instant::now() > deadline);
    connection.progress_handler(STEPS_BETWEEN_LOOKS, Some(is_late))?;
    connection.create_scalar_function("regexp", 2, FunctionFlags::SQLITE_DETERMINISTIC, matches)?;
    Ok(connection)
}

/// None if `work` would have to wait for a lock, or is not over in a moment. It must be safe to do again.
pub fn briefly<T>(work: impl FnOnce() -> Result<T>) -> Option<Result<T>> {
    within(BRIEF, work)
}

/// None if `work` would have to wait for a lock. It is not cut short, which can happen after it has taken effect.
pub fn without_waiting<T>(work: impl FnOnce() -> Result<T>) -> Option<Result<T>> {
    within(Duration::from_hours(24), work)
}

fn within<T>(span: Duration, work: impl FnOnce() -> Result<T>) -> Option<Result<T>> {
    DEADLINE.set(Some(Instant::now() + span));
    let done = work();
    DEADLINE.set(None);
    let code = done.as_ref().err().and_then(rusqlite::Error::sqlite_error_code);
    (!matches!(code, Some(ErrorCode::OperationInterrupted | ErrorCode::DatabaseBusy)))
        .then_some(done)
}

/// SQLite's own handler looks ever less often, so a process that writes all the time would starve the others.
fn wait_for_lock(tries: i32) -> bool {
    let may_wait = DEADLINE.get().is_none() && tries < PATIENCE_MS;
    if may_wait {
        std::thread::sleep(Duration::from_millis(1));
    }
    may_wait
}

fn matches(call: &mut Context) -> Result<Option<bool>> {
    let pattern = call.get_or_create_aux(0, |text| anyhow::Ok(Regex::new(text.as_str()?)?))?;
    Ok(call.get_raw(1).as_str().ok().map(|text| pattern.is_match(text)))
}
