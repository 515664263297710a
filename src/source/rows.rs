//! One transaction on the source, in terms of the network's tables and properties.

use std::path::Path;

use anyhow::{Context, Result};
use futures::{Stream, TryStreamExt};
use serde_json::Value;

use super::Column;
use super::sqlite::{Connection, quoted};
use crate::bkn::Table;
use crate::protocol::Fields;

/// Rolls back if dropped.
pub struct Session(Connection);

impl Session {
    pub(super) async fn begin(file: &Path, statement: &str) -> Result<Self> {
        let mut connection = Connection::open(file).await?;
        connection.script(statement).await?;
        Ok(Self(connection))
    }

    pub async fn commit(mut self) -> Result<()> {
        self.0.script("COMMIT").await.context("the business database refused the change")?;
        self.0.close().await
    }

    pub async fn table_names(&mut self) -> Result<Vec<String>> {
        self.0.tables().await
    }

    pub async fn columns(&mut self, table: &str) -> Result<Vec<Column>> {
        self.0.columns(table).await
    }

    pub async fn count(&mut self, table: &Table<'_>) -> Result<u64> {
        let statement = format!("SELECT COUNT(*) FROM {}", quoted(table.name));
        let rows: Vec<Vec<Value>> = self.0.rows(statement, Vec::new()).try_collect().await?;
        Ok(rows.concat().first().and_then(Value::as_u64).unwrap_or(0))
    }

    /// The rows whose properties equal those in `filter`, streamed.
    pub fn select<'s>(
        &'s mut self,
        table: &'s Table<'s>,
        filter: &Fields,
    ) -> impl Stream<Item = Result<Fields>> + Send + use<'s> {
        let columns: Vec<String> = table.properties.iter().map(|property| quoted(&property.column)).collect();
        let statement =
            format!("SELECT {} FROM {} {}", columns.join(", "), quoted(table.name), matching(table, filter));
        self.0.rows(statement, filter.values().cloned().collect()).map_ok(|values| {
            table
                .properties
                .iter()
                .zip(values)
                .map(|(property, value)| (property.name.clone(), property.kind.adopt(value)))
                .collect()
        })
    }

    pub async fn find(&mut self, table: &Table<'_>, filter: &Fields) -> Result<Vec<Fields>> {
        self.select(table, filter).try_collect().await
    }

    pub async fn insert(&mut self, table: &Table<'_>, row: &Fields) -> Result<()> {
        let columns: Vec<String> = row.keys().map(|name| column(table, name)).collect();
        let statement = format!(
            "INSERT INTO {} ({}) VALUES ({})",
            quoted(table.name),
            columns.join(", "),
            vec!["?"; row.len()].join(", ")
        );
        self.0.execute(statement, row.values().cloned().collect()).await.map(drop)
    }

    pub async fn update(&mut self, table: &Table<'_>, filter: &Fields, changes: &Fields) -> Result<()> {
        let assignments: Vec<String> = changes.keys().map(|name| format!("{} = ?", column(table, name))).collect();
        let statement =
            format!("UPDATE {} SET {} {}", quoted(table.name), assignments.join(", "), matching(table, filter));
        self.0.execute(statement, changes.values().chain(filter.values()).cloned().collect()).await.map(drop)
    }

    pub async fn delete(&mut self, table: &Table<'_>, filter: &Fields) -> Result<()> {
        let statement = format!("DELETE FROM {} {}", quoted(table.name), matching(table, filter));
        self.0.execute(statement, filter.values().cloned().collect()).await.map(drop)
    }
}

fn column(table: &Table, name: &str) -> String {
    quoted(table.properties.iter().find(|property| property.name == name).map_or(name, |property| &property.column))
}

fn matching(table: &Table, filter: &Fields) -> String {
    let tests: Vec<String> = filter.keys().map(|name| format!("{} = ?", column(table, name))).collect();
    if tests.is_empty() { String::new() } else { format!("WHERE {}", tests.join(" AND ")) }
}
