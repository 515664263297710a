//! Queries in the three types that every state database shares: null, BIGINT and TEXT.

use anyhow::{Context, Result};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use serde::Serialize;
use sqlx::postgres::PgArguments;
use sqlx::{AssertSqlSafe, Postgres};

use super::dialect::{self, Inner, Pools, postgres};
use super::row::{Cell, Row};
use super::{Store, Tx};
use crate::domain::protocol::Time;
use crate::support::failure::Failure;

/// A statement and its `$n` parameters. Users' text goes in the parameters, never in the statement.
macro_rules! sql {
    ($text:expr $(, $param:expr)* $(,)?) => {
        $crate::data::store::Query::new($text, vec![$($crate::data::store::Param::from($param)),*])
    };
}
pub(crate) use sql;

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Param {
    Integer(Option<i64>),
    Text(Option<String>),
    /// Of one of the other kinds. It travels as one parameter, so a statement's text does not depend on its length.
    List(Vec<Param>),
}

impl Param {
    pub fn json(value: &impl Serialize) -> Result<Self> {
        Ok(crate::support::words::as_stored(value)?.into())
    }
}

macro_rules! params {
    ($($kind:ty => $variant:ident, $convert:expr;)+) => {$(
        impl From<$kind> for Param {
            fn from(value: $kind) -> Self {
                Some(value).into()
            }
        }

        impl From<Option<$kind>> for Param {
            fn from(value: Option<$kind>) -> Self {
                Self::$variant(value.map($convert))
            }
        }
    )+};
}

params! {
    i64 => Integer, i64::from;
    bool => Integer, i64::from;
    Time => Integer, |time| time.0;
    String => Text, String::from;
    &String => Text, String::from;
    &str => Text, String::from;
}

/// Where a query runs: on the latest committed state, or inside a transaction.
pub enum Via<'v> {
    Store(&'v Store),
    Tx(&'v mut Tx),
}

impl Via<'_> {
    /// For one query among several.
    pub fn again(&mut self) -> Via<'_> {
        match self {
            Self::Store(store) => Via::Store(store),
            Self::Tx(tx) => Via::Tx(tx),
        }
    }
}

impl<'v> From<&'v Store> for Via<'v> {
    fn from(store: &'v Store) -> Self {
        Self::Store(store)
    }
}

impl<'v> From<&'v mut Tx> for Via<'v> {
    fn from(tx: &'v mut Tx) -> Self {
        Self::Tx(tx)
    }
}

#[derive(Clone)]
pub struct Query {
    pub(super) text: String,
    pub(super) params: Vec<Param>,
}

impl Query {
    pub fn new(text: impl Into<String>, params: Vec<Param>) -> Self {
        Self { text: text.into(), params }
    }

    /// Adds a parameter, and returns its placeholder for use in [`Self::push`].
    pub fn bind(&mut self, param: impl Into<Param>) -> String {
        self.params.push(param.into());
        format!("${}", self.params.len())
    }

    pub fn push(mut self, text: impl AsRef<str>) -> Self {
        self.text.extend([" ", text.as_ref()]);
        self
    }

    /// Appends `AND column = value`, if there is a value.
    pub fn and_equal(mut self, column: &str, value: Option<impl Into<Param>>) -> Self {
        let Some(value) = value else { return self };
        let placeholder = self.bind(value);
        self.push(format!("AND {column} = {placeholder}"))
    }

    /// Adds `values` as a parameter, and returns a table of them, with the column `value`, to use under `alias`.
    pub fn bind_list<P: Into<Param>>(
        &mut self,
        alias: &str,
        values: impl IntoIterator<Item = P>,
    ) -> String {
        dialect::list_table(
            &self.bind(Param::List(values.into_iter().map(Into::into).collect())),
            alias,
        )
    }

    /// Appends `AND column IN (values)`.
    pub fn and_in<P: Into<Param>>(
        mut self,
        column: &str,
        values: impl IntoIterator<Item = P>,
    ) -> Self {
        let mut values: Vec<P> = values.into_iter().collect();
        match values.len() {
            0 => return self.push("AND 1 = 0"),
            // The usual case, which needs no temporary table.
            1 => return self.and_equal(column, values.pop()),
            _ => {}
        }
        let list = self.bind_list("listed", values);
        self.push(format!("AND {column} IN (SELECT listed.value FROM {list})"))
    }

    pub fn window(mut self, window: crate::domain::protocol::Window) -> Self {
        let (limit, offset) = (self.bind(window.limit.max(0)), self.bind(window.offset.max(0)));
        self.push(format!("LIMIT {limit} OFFSET {offset}"))
    }

    /// Puts text before and after the statement so far.
    pub fn wrap(mut self, before: &str, after: &str) -> Self {
        self.text = format!("{before} {} {after}", self.text);
        self
    }

    /// PostgreSQL's text cannot hold a NUL.
    fn for_postgres(self) -> sqlx::query::Query<'static, Postgres, PgArguments> {
        let storable =
            |text: String| if text.contains('\0') { text.replace('\0', "\u{fffd}") } else { text };
        let query = sqlx::query(AssertSqlSafe(postgres::respell(&self.text)));
        self.params.into_iter().fold(query, |query, param| match param {
            Param::Integer(value) => query.bind(value),
            Param::Text(value) => query.bind(value.map(storable)),
            Param::List(values) => {
                let (mut numbers, mut texts) = (Vec::new(), Vec::new());
                for value in values {
                    match value {
                        Param::Integer(number) => numbers.push(number),
                        Param::Text(text) => texts.push(text.map(storable)),
                        Param::List(_) => {}
                    }
                }
                if numbers.is_empty() { query.bind(texts) } else { query.bind(numbers) }
            }
        })
    }

    /// How many rows it changed.
    pub async fn run(self, tx: &mut Tx) -> Result<u64> {
        let changed = match &mut tx.inner {
            Inner::Sqlite(tx) => tx.run(self).await,
            Inner::Postgres(tx) => tx.run(self.for_postgres()).await,
        };
        changed.with_context(super::cannot_write)
    }

    pub(super) fn stream(self, tx: &mut Tx) -> BoxStream<'_, Result<Row>> {
        match &mut tx.inner {
            Inner::Sqlite(tx) => tx.stream(self).boxed(),
            Inner::Postgres(tx) => tx.rows(self.for_postgres()).boxed(),
        }
    }

    pub async fn all<'v>(self, via: impl Into<Via<'v>>) -> Result<Vec<Row>> {
        let rows = match via.into() {
            Via::Store(store) => match &store.0.pools {
                Pools::Sqlite { readers, .. } => readers.all(self).await,
                Pools::Postgres { readers, .. } => {
                    let read = async {
                        readers.take().await?.rows(self.for_postgres()).try_collect().await
                    };
                    // Every query's future would otherwise be as large as this one.
                    Box::pin(read).await
                }
            },
            Via::Tx(Tx { inner: Inner::Sqlite(tx), .. }) => tx.all(self).await,
            Via::Tx(tx) => self.stream(tx).try_collect().await,
        };
        rows.map_err(|error: anyhow::Error| {
            if postgres::is_bad_pattern(&error) {
                return error.context("the state database cannot use that pattern");
            }
            error.context(Failure::internal("cannot read the state database"))
        })
    }

    pub async fn map<'v, T>(
        self,
        via: impl Into<Via<'v>>,
        read: impl Fn(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.all(via).await?.iter().map(read).collect()
    }

    pub async fn first<'v>(self, via: impl Into<Via<'v>>) -> Result<Option<Row>> {
        Ok(self.all(via).await?.into_iter().next())
    }

    /// The first column of each row.
    pub async fn column<'v, T: Cell>(self, via: impl Into<Via<'v>>) -> Result<Vec<T>> {
        self.map(via, |row| T::read(row, 0)).await
    }

    /// The first column of the first row; None if there is no row or it is null.
    pub async fn scalar<'v, T: Cell>(self, via: impl Into<Via<'v>>) -> Result<Option<T>> {
        Ok(self.column::<Option<T>>(via).await?.into_iter().next().flatten())
    }

    /// A number that is zero where there is none.
    pub async fn count<'v>(self, via: impl Into<Via<'v>>) -> Result<i64> {
        Ok(self.scalar(via).await?.unwrap_or(0))
    }
}

/// `head VALUES (...), (...) tail`, in the way that is quickest for the database.
pub async fn insert_rows(tx: &mut Tx, head: &str, rows: Vec<Vec<Param>>, tail: &str) -> Result<()> {
    const ROWS_PER_STATEMENT: usize = 250;
    if let (Inner::Sqlite(tx), Some(first)) = (&mut tx.inner, rows.first()) {
        let statement = format!("{head} VALUES ({}) {tail}", vec!["?"; first.len()].join(","));
        return tx.run_for_each(statement, rows).await.with_context(super::cannot_write);
    }
    let mut rows = rows.into_iter().peekable();
    while rows.peek().is_some() {
        let (mut tuples, mut params) = (Vec::new(), Vec::new());
        for row in rows.by_ref().take(ROWS_PER_STATEMENT) {
            let placeholders: Vec<String> =
                (1..=row.len()).map(|n| format!("${}", params.len() + n)).collect();
            tuples.push(format!("({})", placeholders.join(",")));
            params.extend(row);
        }
        Query::new(format!("{head} VALUES {} {tail}", tuples.join(",")), params).run(tx).await?;
    }
    Ok(())
}
