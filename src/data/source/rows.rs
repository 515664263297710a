//! One transaction on the source, in terms of the network's tables and properties.

use std::collections::HashMap;

use anyhow::{Context, Result};
use futures::{Stream, TryStreamExt};
use serde_json::Value;

use super::Column;
use super::driver::Connection;
use super::queries::{self, Queries};
use super::statements::Sql;
use crate::domain::bkn::Table;
use crate::domain::protocol::Fields;
use crate::support::failure;
use crate::support::words::tr;

/// SQLite nests each `OR`, and allows 1,000 levels.
pub const FILTERS_AT_ONCE: usize = 400;

/// Rolls back if dropped.
pub struct Session {
    pub(super) connection: Connection,
    queries: Queries,
    /// The queries' time limit is in force.
    is_limited: bool,
    /// By table.
    known: HashMap<String, Vec<Column>>,
}

impl Session {
    pub(super) async fn begin(
        mut connection: Connection,
        writes: bool,
        queries: Queries,
    ) -> Result<Self> {
        connection.begin(writes).await?;
        // A query may call a function that writes, so only a read-only transaction has them.
        let queries = if writes { Queries::default() } else { queries };
        Ok(Self { connection, queries, is_limited: false, known: HashMap::new() })
    }

    /// From here on it only reads, and so may have the queries, as a snapshot does.
    pub async fn stop_writing(&mut self, source: &super::Source) -> Result<()> {
        if !source.queries.all.is_empty() {
            self.connection.stop_writing().await?;
        }
        self.queries = source.queries.clone();
        self.known.clear();
        Ok(())
    }

    pub async fn commit(mut self) -> Result<()> {
        self.connection
            .script("COMMIT")
            .await
            .context("the business database refused the change")?;
        // It is committed, however the connection ends.
        self.connection.close().await.ok();
        Ok(())
    }

    pub async fn table_names(&mut self) -> Result<Vec<String>> {
        let mut names = self.connection.tables().await?;
        names.extend(self.queries.all.iter().map(|query| query.name.clone()));
        Ok(names)
    }

    /// The file of the query that goes by this name.
    pub fn query_file(&self, table: &str) -> Option<&str> {
        self.queries.named(table).map(|query| query.file.as_str())
    }

    pub async fn columns(&mut self, table: &str) -> Result<Vec<Column>> {
        if !self.known.contains_key(table) {
            let columns = match self.queries.named(table) {
                Some(query) => self.queries.columns(&mut self.connection, query).await?,
                None => self.connection.columns(table).await?,
            };
            self.known.insert(table.to_owned(), columns);
        }
        Ok(self.known[table].clone())
    }

    /// For a progress bar. A query is not run for that, and counts as empty.
    pub async fn count(&mut self, table: &Table<'_>) -> Result<u64> {
        if self.queries.named(table.name).is_some() {
            return Ok(0);
        }
        let statement =
            format!("SELECT CONCAT(COUNT(*)) FROM {}", self.connection.table(table.name));
        Ok(self
            .connection
            .texts(&statement, &[])
            .await?
            .pop()
            .and_then(|[count]| count.parse().ok())
            .unwrap_or(0))
    }

    /// The rows whose properties equal those in `filter`, streamed.
    pub async fn select<'s>(
        &'s mut self,
        table: &'s Table<'s>,
        filter: &Fields,
    ) -> Result<impl Stream<Item = Result<Fields>> + Send + use<'s>> {
        Ok(self.select_values(table, filter).await?.map_ok(|values| fields(table, values)))
    }

    /// The same, with each row's values in the order of the table's properties.
    pub async fn select_values<'s>(
        &'s mut self,
        table: &'s Table<'s>,
        filter: &Fields,
    ) -> Result<impl Stream<Item = Result<Vec<Value>>> + Send + use<'s>> {
        let keys = self.columns_of(table, filter.keys().collect()).await?;
        self.select_any(table, keys, filter.values().cloned().collect(), "").await
    }

    /// `values` has one for each of `keys`, for one wanted row after another.
    async fn select_any<'s>(
        &'s mut self,
        table: &'s Table<'s>,
        keys: Vec<Column>,
        values: Vec<Value>,
        suffix: &str,
    ) -> Result<impl Stream<Item = Result<Vec<Value>>> + Send + use<'s>> {
        let columns = self.all_columns(table).await?;
        let selected: Vec<String> =
            columns.iter().map(|column| self.connection.selected(column)).collect();
        let matching = Sql::new(&self.connection).matching(&keys, values.len() / keys.len().max(1));
        let (queries, query) = (self.queries.clone(), self.queries.named(table.name).cloned());
        let from = match (&query, &self.connection) {
            (None, _) => format!("{} {matching}", self.connection.table(table.name)),
            // OFFSET keeps PostgreSQL from working a column out again wherever it is named.
            (Some(query), Connection::Postgres(_)) => {
                format!(
                    "(SELECT * FROM {} {matching} OFFSET 0) AS own_rows",
                    queries::as_table(query)
                )
            }
            (Some(query), _) => format!("{} {matching}", queries::as_table(query)),
        };
        if query.is_some() || self.is_limited {
            self.is_limited = query.is_some();
            self.connection.limit_time(self.is_limited.then_some(queries.timeout)).await?;
        }
        let statement = format!("SELECT {} FROM {from} {suffix}", selected.join(", "));
        let is_server = self.connection.is_server();
        let as_row = move |mut values: Vec<Value>| {
            for ((property, column), value) in
                table.properties.iter().zip(&columns).zip(&mut values)
            {
                if is_server && let Value::String(text) = value {
                    *value = column.value(text);
                }
                // A number comes in its one spelling already.
                if !(value.is_number() && property.kind.is_number()) {
                    *value = column.as_property(table, property, value.take());
                }
            }
            values
        };
        let explained = move |error| match &query {
            Some(query) if !failure::is_ours(&error) => queries.explain(query, &error),
            _ => error,
        };
        let params = self.parameters(&keys, values);
        Ok(self.connection.rows(statement, params).map_ok(as_row).map_err(explained))
    }

    pub async fn find(&mut self, table: &Table<'_>, filter: &Fields) -> Result<Vec<Fields>> {
        self.find_any(table, std::slice::from_ref(filter)).await
    }

    /// The rows that fit one of `filters`, which all name the same properties, in few statements.
    pub async fn find_any(&mut self, table: &Table<'_>, filters: &[Fields]) -> Result<Vec<Fields>> {
        let mut rows = Vec::new();
        for filters in filters.chunks(FILTERS_AT_ONCE) {
            let values = filters.iter().flat_map(Fields::values).cloned().collect();
            rows.extend(self.collect(table, filters[0].keys().collect(), values, false).await?);
        }
        Ok(rows.into_iter().map(|values| fields(table, values)).collect())
    }

    /// As [`Self::find`], and nobody else changes the rows until this transaction ends.
    pub async fn lock(&mut self, table: &Table<'_>, filter: &Fields) -> Result<Vec<Fields>> {
        let values = filter.values().cloned().collect();
        let rows = self.collect(table, filter.keys().collect(), values, true).await?;
        Ok(rows.into_iter().map(|values| fields(table, values)).collect())
    }

    /// Locks the rows of at most [`FILTERS_AT_ONCE`] keys, whose parts stand one after another.
    pub async fn lock_keys(
        &mut self,
        table: &Table<'_>,
        keys: Vec<Value>,
    ) -> Result<Vec<Vec<Value>>> {
        self.collect(table, table.keys.iter().collect(), keys, true).await
    }

    /// Whether a row has this key. One that the database cannot even read is no row's.
    pub async fn has(&mut self, table: &Table<'_>, key: Vec<Value>) -> Result<bool> {
        self.connection.script("SAVEPOINT asking").await?;
        let found = self.collect(table, table.keys.iter().collect(), key, false).await;
        self.connection.script("ROLLBACK TO SAVEPOINT asking; RELEASE SAVEPOINT asking").await?;
        Ok(found.is_ok_and(|rows| !rows.is_empty()))
    }

    async fn collect(
        &mut self,
        table: &Table<'_>,
        names: Vec<&String>,
        mut values: Vec<Value>,
        locks: bool,
    ) -> Result<Vec<Vec<Value>>> {
        let (keys, is_server) = (self.columns_of(table, names).await?, self.connection.is_server());
        if is_server && keys.iter().any(|key| key.kind.is_number()) {
            // No number equals text, and PostgreSQL would call the question an error.
            let is_misfit = |(column, value): (&Column, &Value)| {
                column.kind.is_number() && !column.kind.adopt(value.clone()).is_number()
            };
            let possible =
                values.chunks(keys.len()).filter(|key| !keys.iter().zip(*key).any(is_misfit));
            values = possible.flatten().cloned().collect();
        }
        if values.is_empty() && !keys.is_empty() {
            return Ok(Vec::new());
        }
        let suffix = if locks && is_server { "FOR UPDATE" } else { "" };
        self.select_any(table, keys, values, suffix).await?.try_collect().await
    }

    /// Of a statement whose columns are all text.
    pub async fn first_row(&mut self, statement: &str) -> Result<Fields> {
        let columns = self.connection.describe(statement).await.map_err(|(error, _)| error)?;
        let row = self.connection.rows(statement.to_owned(), Vec::new()).try_next().await?;
        Ok(columns
            .into_iter()
            .map(|column| column.name)
            .zip(row.context("it has no rows")?)
            .collect())
    }

    pub async fn insert(&mut self, table: &Table<'_>, row: &Fields) -> Result<()> {
        let columns = self.columns_of(table, row.keys().collect()).await?;
        let statement = Sql::new(&self.connection).insert(table.name, &columns, 1);
        let params = self.parameters(&columns, row.values().cloned());
        self.connection.execute(statement, params).await
    }

    pub async fn update(
        &mut self,
        table: &Table<'_>,
        key: &Fields,
        changes: &Fields,
    ) -> Result<()> {
        let columns = self.columns_of(table, changes.keys().chain(key.keys()).collect()).await?;
        let (set, keys) = columns.split_at(changes.len());
        let statement = Sql::new(&self.connection).update(table.name, set, keys, 1);
        let params = self.parameters(&columns, changes.values().chain(key.values()).cloned());
        self.connection.execute(statement, params).await
    }

    pub async fn delete(&mut self, table: &Table<'_>, filter: &Fields) -> Result<()> {
        self.delete_any(table, std::slice::from_ref(filter)).await
    }

    /// The filters all name the same properties.
    pub async fn delete_any(&mut self, table: &Table<'_>, filters: &[Fields]) -> Result<()> {
        for filters in filters.chunks(FILTERS_AT_ONCE) {
            let keys = self.columns_of(table, filters[0].keys().collect()).await?;
            let matching = Sql::new(&self.connection).matching(&keys, filters.len());
            let statement = format!("DELETE FROM {} {matching}", self.connection.table(table.name));
            let params = self.parameters(&keys, filters.iter().flat_map(Fields::values).cloned());
            self.connection.execute(statement, params).await?;
        }
        Ok(())
    }

    /// `values` go through `columns` again and again.
    fn parameters(
        &self,
        columns: &[Column],
        values: impl IntoIterator<Item = Value>,
    ) -> Vec<Value> {
        let pairs = columns.iter().cycle().zip(values);
        pairs.map(|(column, value)| self.parameter(column, value)).collect()
    }

    pub(super) fn parameter(&self, column: &Column, value: Value) -> Value {
        if self.connection.is_server() { column.as_parameter(value) } else { value }
    }

    pub(super) async fn all_columns(&mut self, table: &Table<'_>) -> Result<Vec<Column>> {
        self.columns_of(table, table.properties.iter().map(|property| &property.name).collect())
            .await
    }

    /// The column behind each of these properties.
    pub(super) async fn columns_of(
        &mut self,
        table: &Table<'_>,
        names: Vec<&String>,
    ) -> Result<Vec<Column>> {
        let all = self.columns(table.name).await?;
        let column = |name: &String| {
            let name = table
                .properties
                .iter()
                .find(|property| property.name == *name)
                .map_or(name, |property| &property.column);
            let found = all
                .iter()
                .find(|column| column.name == *name)
                .or(all.iter().find(|column| column.name.eq_ignore_ascii_case(name)));
            found.cloned().with_context(|| {
                tr!("the table `{table}` has no column `{name}`", table = table.name, name)
            })
        };
        names.into_iter().map(column).collect()
    }
}

/// Names a row's values, which are in the order of the table's properties.
pub fn fields(table: &Table, values: Vec<Value>) -> Fields {
    table.properties.iter().map(|property| property.name.clone()).zip(values).collect()
}
