//! One transaction on the source, in terms of the network's tables and properties.

use std::collections::HashMap;

use anyhow::{Context, Result};
use futures::{Stream, TryStreamExt};
use serde_json::Value;

use super::Column;
use super::driver::Connection;
use crate::bkn::Table;
use crate::protocol::Fields;

/// Rolls back if dropped.
pub struct Session {
    pub(super) connection: Connection,
    writes: bool,
    /// By table.
    known: HashMap<String, Vec<Column>>,
}

impl Session {
    pub(super) async fn begin(mut connection: Connection, writes: bool) -> Result<Self> {
        connection.begin(writes).await?;
        Ok(Self { connection, writes, known: HashMap::new() })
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
        self.connection.tables().await
    }

    pub async fn columns(&mut self, table: &str) -> Result<Vec<Column>> {
        if !self.known.contains_key(table) {
            let columns = self.connection.columns(table).await?;
            self.known.insert(table.to_owned(), columns);
        }
        Ok(self.known[table].clone())
    }

    pub async fn count(&mut self, table: &Table<'_>) -> Result<u64> {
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

    /// The rows whose properties equal those in `filter`, streamed. In a transaction that writes, they are locked.
    pub async fn select<'s>(
        &'s mut self,
        table: &'s Table<'s>,
        filter: &Fields,
    ) -> Result<impl Stream<Item = Result<Fields>> + Send + use<'s>> {
        let columns = self
            .columns_of(table, table.properties.iter().map(|property| &property.name).collect())
            .await?;
        let selected: Vec<String> =
            columns.iter().map(|column| self.connection.selected(column)).collect();
        let is_server = !matches!(self.connection, Connection::Sqlite(_));
        let lock = if is_server && self.writes && !filter.is_empty() { "FOR UPDATE" } else { "" };
        let matching = self.matching(table, filter, 0).await?;
        let statement = format!(
            "SELECT {} FROM {} {matching} {lock}",
            selected.join(", "),
            self.connection.table(table.name)
        );
        Ok(self.connection.rows(statement, filter.values().cloned().collect()).map_ok(
            move |values| {
                let typed = columns.iter().zip(values).map(|(column, value)| match value {
                    Value::String(text) if is_server => column.value(&text),
                    other => other,
                });
                table
                    .properties
                    .iter()
                    .zip(typed)
                    .map(|(property, value)| (property.name.clone(), property.kind.adopt(value)))
                    .collect()
            },
        ))
    }

    pub async fn find(&mut self, table: &Table<'_>, filter: &Fields) -> Result<Vec<Fields>> {
        // No number equals text, and PostgreSQL would call the question an error.
        let columns = self.columns_of(table, filter.keys().collect()).await?;
        let is_misfit = |(column, value): (&Column, &Value)| {
            column.kind.is_number() && !column.kind.adopt(value.clone()).is_number()
        };
        if !self.survives_errors() && columns.iter().zip(filter.values()).any(is_misfit) {
            return Ok(Vec::new());
        }
        self.select(table, filter).await?.try_collect().await
    }

    pub async fn insert(&mut self, table: &Table<'_>, row: &Fields) -> Result<()> {
        let (names, values): (Vec<String>, Vec<String>) =
            self.pairs(table, row, 0).await?.into_iter().unzip();
        let statement = format!(
            "INSERT INTO {} ({}) VALUES ({})",
            self.connection.table(table.name),
            names.join(", "),
            values.join(", ")
        );
        self.connection.execute(statement, row.values().cloned().collect()).await
    }

    pub async fn update(
        &mut self,
        table: &Table<'_>,
        filter: &Fields,
        changes: &Fields,
    ) -> Result<()> {
        let assignments = equalities(self.pairs(table, changes, 0).await?).join(", ");
        let matching = self.matching(table, filter, changes.len()).await?;
        let statement =
            format!("UPDATE {} SET {assignments} {matching}", self.connection.table(table.name));
        self.connection
            .execute(statement, changes.values().chain(filter.values()).cloned().collect())
            .await
    }

    pub async fn delete(&mut self, table: &Table<'_>, filter: &Fields) -> Result<()> {
        let matching = self.matching(table, filter, 0).await?;
        let statement = format!("DELETE FROM {} {matching}", self.connection.table(table.name));
        self.connection.execute(statement, filter.values().cloned().collect()).await
    }

    /// The column behind each of these properties.
    async fn columns_of(&mut self, table: &Table<'_>, names: Vec<&String>) -> Result<Vec<Column>> {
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

    /// Each column's name and placeholder, after `used` parameters.
    async fn pairs(
        &mut self,
        table: &Table<'_>,
        fields: &Fields,
        used: usize,
    ) -> Result<Vec<(String, String)>> {
        let columns = self.columns_of(table, fields.keys().collect()).await?;
        Ok(columns
            .iter()
            .zip(used + 1..)
            .map(|(column, number)| {
                (self.connection.quoted(&column.name), self.connection.placeholder(number, column))
            })
            .collect())
    }

    async fn matching(
        &mut self,
        table: &Table<'_>,
        filter: &Fields,
        used: usize,
    ) -> Result<String> {
        let tests = equalities(self.pairs(table, filter, used).await?);
        Ok(if tests.is_empty() { String::new() } else { format!("WHERE {}", tests.join(" AND ")) })
    }
}

fn equalities(pairs: Vec<(String, String)>) -> Vec<String> {
    pairs.into_iter().map(|(name, value)| format!("{name} = {value}")).collect()
}
