//! Binds a query's parameters, runs it, and copies its rows out.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, bail};
use rusqlite::types::{ToSqlOutput, Value};
use rusqlite::{CachedStatement, Connection, Error, Result, Statement, ToSql};

use crate::data::store::{Param, Query, Row};

const MAX_KNOWN: usize = 200;

/// Each one's name, and whether it is declared as text.
type Columns = Arc<[(String, bool)]>;

pub struct Values {
    pub columns: Columns,
    cells: Vec<Value>,
}

impl Values {
    pub fn integer(&self, index: usize) -> anyhow::Result<Option<i64>> {
        match self.cells.get(index).context("no such column")? {
            Value::Null => Ok(None),
            Value::Integer(number) => Ok(Some(*number)),
            _ => bail!("it is not a whole number"),
        }
    }

    pub fn text(&self, index: usize) -> anyhow::Result<Option<&str>> {
        match self.cells.get(index).context("no such column")? {
            Value::Null => Ok(None),
            Value::Text(text) => Ok(Some(text)),
            _ => bail!("it is not text"),
        }
    }
}

impl ToSql for Param {
    fn to_sql(&self) -> Result<ToSqlOutput<'_>> {
        match self {
            Self::Integer(value) => value.to_sql(),
            Self::Text(value) => value.to_sql(),
            Self::List(values) => serde_json::to_string(values)
                .map(Into::into)
                .map_err(|error| Error::ToSqlConversionFailure(error.into())),
        }
    }
}

/// To SQLite `$2` is a name, which it numbers by where it first stands.
fn bound<'c>(connection: &'c Connection, query: &Query) -> Result<CachedStatement<'c>> {
    let mut statement = connection.prepare_cached(&query.text)?;
    for place in 1..=statement.parameter_count() {
        let name = statement.parameter_name(place).unwrap_or_default();
        let param = name
            .strip_prefix('$')
            .and_then(|number| query.params.get(number.parse::<usize>().ok()?.checked_sub(1)?));
        let param = param.ok_or_else(|| Error::InvalidParameterName(name.to_owned()))?;
        statement.raw_bind_parameter(place, param)?;
    }
    Ok(statement)
}

/// Copying the names costs more than many a query. A migration only ever adds columns.
fn columns_of(statement: &Statement, text: &str) -> Columns {
    thread_local! {
        static KNOWN: RefCell<HashMap<String, Columns>> = RefCell::default();
    }
    KNOWN.with_borrow_mut(|known| {
        if let Some(columns) =
            known.get(text).filter(|columns| columns.len() == statement.column_count())
        {
            return Arc::clone(columns);
        }
        let describe = |column: rusqlite::Column| {
            (column.name().to_owned(), column.decl_type() == Some("TEXT"))
        };
        let columns: Columns = statement.columns().map(describe).collect();
        if known.len() >= MAX_KNOWN {
            known.clear();
        }
        known.insert(text.to_owned(), Arc::clone(&columns));
        columns
    })
}

/// Until `take` returns false.
pub fn each_row(
    connection: &Connection,
    query: &Query,
    mut take: impl FnMut(Row) -> bool,
) -> Result<()> {
    let mut statement = bound(connection, query)?;
    let (mut rows, mut known) = (statement.raw_query(), None::<Arc<[_]>>);
    while let Some(row) = rows.next()? {
        let columns =
            Arc::clone(known.get_or_insert_with(|| columns_of(row.as_ref(), &query.text)));
        let cells = (0..columns.len()).map(|index| row.get(index)).collect::<Result<_>>()?;
        if !take(Row::Sqlite(Values { columns, cells })) {
            break;
        }
    }
    Ok(())
}

pub fn all(connection: &Connection, query: &Query) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    each_row(connection, query, |row| {
        rows.push(row);
        true
    })?;
    Ok(rows)
}

/// How many rows it changed.
pub fn run(connection: &Connection, query: &Query) -> Result<u64> {
    each_row(connection, query, |_| true).map(|()| connection.changes())
}

/// `statement`, whose parameters are `?`, once for each of `rows`.
pub fn run_for_each(connection: &Connection, statement: &str, rows: &[Vec<Param>]) -> Result<()> {
    let mut statement = connection.prepare_cached(statement)?;
    rows.iter().try_for_each(|row| statement.execute(rusqlite::params_from_iter(row)).map(drop))
}

pub fn command(connection: &Connection, statement: &str) -> Result<()> {
    connection.prepare_cached(statement)?.execute([]).map(drop)
}
