//! One transaction on the source, in terms of the network's tables and properties.

use std::collections::HashMap;

use anyhow::{Context, Result};
use futures::{Stream, TryStreamExt};
use serde_json::Value;

use super::Column;
use super::driver::Connection;
use super::queries::{self, Queries};
use crate::bkn::{Property, Table};
use crate::failure;
use crate::protocol::Fields;

/// SQLite nests each `OR`, and allows 1,000 levels.
const FILTERS_AT_ONCE: usize = 500;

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

    pub async fn commit(mut self) -> Result<()> {
        self.connection
            .script("COMMIT")
            .await
            .context("the business database refused the change")?;
        // It is committed, however the connection ends.
        self.connection.close().await.ok();
        Ok(())
    }

    /// After an error, PostgreSQL refuses the rest of the transaction.
    pub fn survives_errors(&self) -> bool {
        matches!(self.connection, Connection::Sqlite(_))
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
        self.select_any(table, vec![filter.clone()], "").await
    }

    async fn select_any<'s>(
        &'s mut self,
        table: &'s Table<'s>,
        filters: Vec<Fields>,
        suffix: &str,
    ) -> Result<impl Stream<Item = Result<Fields>> + Send + use<'s>> {
        let columns = self
            .columns_of(table, table.properties.iter().map(|property| &property.name).collect())
            .await?;
        let selected: Vec<String> =
            columns.iter().map(|column| self.connection.selected(column)).collect();
        let matching = self.matching(table, &filters, 0).await?;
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
        let is_server = !matches!(self.connection, Connection::Sqlite(_));
        let as_row = move |values: Vec<Value>| {
            let cells = table.properties.iter().zip(&columns).zip(values);
            let field = |((property, column), value): ((&Property, &Column), Value)| {
                let value = match value {
                    Value::String(text) if is_server => column.value(&text),
                    other => other,
                };
                (property.name.clone(), column.as_property(table, property, value))
            };
            cells.map(field).collect()
        };
        let explained = move |error| match &query {
            Some(query) if !failure::is_ours(&error) => queries.explain(query, &error),
            _ => error,
        };
        let params = self.parameters(table, filters.iter().collect()).await?;
        Ok(self.connection.rows(statement, params).map_ok(as_row).map_err(explained))
    }

    pub async fn find(&mut self, table: &Table<'_>, filter: &Fields) -> Result<Vec<Fields>> {
        self.find_any(table, std::slice::from_ref(filter)).await
    }

    /// The rows that fit one of `filters`, which all name the same properties, in few statements.
    pub async fn find_any(&mut self, table: &Table<'_>, filters: &[Fields]) -> Result<Vec<Fields>> {
        let mut rows = Vec::new();
        for filters in filters.chunks(FILTERS_AT_ONCE) {
            rows.extend(self.collect(table, filters, "").await?);
        }
        Ok(rows)
    }

    /// As [`Self::find`], and nobody else changes the rows until this transaction ends.
    pub async fn lock(&mut self, table: &Table<'_>, filter: &Fields) -> Result<Vec<Fields>> {
        self.lock_any(table, std::slice::from_ref(filter)).await
    }

    /// For at most [`FILTERS_AT_ONCE`] filters.
    pub async fn lock_any(&mut self, table: &Table<'_>, filters: &[Fields]) -> Result<Vec<Fields>> {
        let suffix =
            if matches!(self.connection, Connection::Sqlite(_)) { "" } else { "FOR UPDATE" };
        self.collect(table, filters, suffix).await
    }

    async fn collect(
        &mut self,
        table: &Table<'_>,
        filters: &[Fields],
        suffix: &str,
    ) -> Result<Vec<Fields>> {
        let mut possible = filters.to_vec();
        if let Some(first) = filters.first().filter(|_| !self.survives_errors()) {
            // No number equals text, and PostgreSQL would call the question an error.
            let columns = self.columns_of(table, first.keys().collect()).await?;
            let is_misfit = |(column, value): (&Column, &Value)| {
                column.kind.is_number() && !column.kind.adopt(value.clone()).is_number()
            };
            possible.retain(|filter| !columns.iter().zip(filter.values()).any(is_misfit));
        }
        if possible.is_empty() {
            return Ok(Vec::new());
        }
        self.select_any(table, possible, suffix).await?.try_collect().await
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
        self.insert_all(table, vec![row]).await
    }

    /// In one statement. All have the same properties.
    async fn insert_all(&mut self, table: &Table<'_>, rows: Vec<&Fields>) -> Result<()> {
        let Some(first) = rows.first() else { return Ok(()) };
        let columns = self.columns_of(table, first.keys().collect()).await?;
        let names: Vec<String> =
            columns.iter().map(|own| self.connection.quoted(&own.name)).collect();
        let tuple = |row: usize| {
            let numbered = columns.iter().zip(row * columns.len() + 1..);
            let values: Vec<String> =
                numbered.map(|(own, number)| self.connection.placeholder(number, own)).collect();
            format!("({})", values.join(", "))
        };
        let tuples: Vec<String> = (0..rows.len()).map(tuple).collect();
        let name = self.connection.table(table.name);
        let statement =
            format!("INSERT INTO {name} ({}) VALUES {}", names.join(", "), tuples.join(", "));
        let params = self.parameters(table, rows).await?;
        self.connection.execute(statement, params).await
    }

    /// Whether a row has this key. One that the database cannot even read is no row's.
    pub async fn has(&mut self, table: &Table<'_>, key: &Fields) -> Result<bool> {
        self.connection.script("SAVEPOINT asking").await?;
        let found = self.find(table, key).await;
        self.connection.script("ROLLBACK TO SAVEPOINT asking; RELEASE SAVEPOINT asking").await?;
        Ok(found.is_ok_and(|rows| !rows.is_empty()))
    }

    /// False if the database refuses them, which leaves the transaction as it was.
    pub async fn try_insert_all(&mut self, table: &Table<'_>, rows: Vec<&Fields>) -> Result<bool> {
        if rows.is_empty() {
            return Ok(true);
        }
        self.connection.script("SAVEPOINT some_rows").await?;
        let is_taken = self.insert_all(table, rows).await.is_ok();
        let ending = if is_taken { "RELEASE" } else { "ROLLBACK TO" };
        self.connection.script(&format!("{ending} SAVEPOINT some_rows")).await?;
        Ok(is_taken)
    }

    /// The values of `rows`, which all have the same properties.
    async fn parameters(&mut self, table: &Table<'_>, rows: Vec<&Fields>) -> Result<Vec<Value>> {
        let values = rows.iter().flat_map(|row| row.values().cloned());
        let Some(first) = rows.first().filter(|_| !self.survives_errors()) else {
            return Ok(values.collect());
        };
        let values: Vec<Value> = values.collect();
        let columns = self.columns_of(table, first.keys().collect()).await?;
        Ok(values
            .into_iter()
            .zip(columns.iter().cycle())
            .map(|(value, own)| own.as_parameter(value))
            .collect())
    }

    pub async fn update(
        &mut self,
        table: &Table<'_>,
        filter: &Fields,
        changes: &Fields,
    ) -> Result<()> {
        let columns = self.columns_of(table, changes.keys().collect()).await?;
        let assignments = self.equalities(&columns, 0).join(", ");
        let matching = self.matching(table, std::slice::from_ref(filter), changes.len()).await?;
        let statement =
            format!("UPDATE {} SET {assignments} {matching}", self.connection.table(table.name));
        let mut params = self.parameters(table, vec![changes]).await?;
        params.extend(self.parameters(table, vec![filter]).await?);
        self.connection.execute(statement, params).await
    }

    pub async fn delete(&mut self, table: &Table<'_>, filter: &Fields) -> Result<()> {
        let matching = self.matching(table, std::slice::from_ref(filter), 0).await?;
        let statement = format!("DELETE FROM {} {matching}", self.connection.table(table.name));
        let params = self.parameters(table, vec![filter]).await?;
        self.connection.execute(statement, params).await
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
            found
                .cloned()
                .with_context(|| format!("the table `{}` has no column `{name}`", table.name))
        };
        names.into_iter().map(column).collect()
    }

    /// `column = placeholder` for each, after `used` parameters.
    fn equalities(&self, columns: &[Column], used: usize) -> Vec<String> {
        let equality = |(column, number): (&Column, usize)| {
            let name = self.connection.quoted(&column.name);
            format!("{name} = {}", self.connection.placeholder(number, column))
        };
        columns.iter().zip(used + 1..).map(equality).collect()
    }

    async fn matching(
        &mut self,
        table: &Table<'_>,
        filters: &[Fields],
        mut used: usize,
    ) -> Result<String> {
        if filters.iter().any(Fields::is_empty) {
            return Ok(String::new());
        }
        let names = filters.first().into_iter().flat_map(Fields::keys).collect();
        let (columns, mut tests) = (self.columns_of(table, names).await?, Vec::new());
        for _ in filters {
            tests.push(self.equalities(&columns, used).join(" AND "));
            used += columns.len();
        }
        Ok(format!("WHERE {}", tests.join(" OR ")))
    }
}
