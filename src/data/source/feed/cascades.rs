//! InnoDB does not log what a foreign key cascades, so a feed watches the tables that cascades start from.

use anyhow::Result;

use super::Feed;
use crate::data::source::driver::Connection;

/// A column whose changes, and whose row's deletion, cascade into followed tables.
#[derive(Debug)]
pub struct Parent {
    pub table: String,
    pub name: String,
    /// None if the account may not see the table.
    pub column: Option<usize>,
}

pub async fn parents(connection: &mut Connection, feed: Feed<'_>) -> Result<Vec<Parent>> {
    let select = "SELECT r.table_name, r.referenced_table_name, k.referenced_column_name,
                         COALESCE(CAST(c.ordinal_position - 1 AS CHAR), '')
                    FROM information_schema.referential_constraints r
                    JOIN information_schema.key_column_usage k
                      ON k.table_schema = DATABASE() AND k.table_name = r.table_name AND k.constraint_name = r.constraint_name
                    LEFT JOIN information_schema.columns c
                      ON c.table_schema = DATABASE() AND c.table_name = k.referenced_table_name AND c.column_name = k.referenced_column_name
                   WHERE r.constraint_schema = DATABASE() AND k.referenced_table_name IS NOT NULL
                     AND (delete_rule IN ('CASCADE', 'SET NULL') OR update_rule IN ('CASCADE', 'SET NULL'))";
    let (mut cascades, mut parents) =
        (connection.texts::<4>(select, &[]).await?, Vec::<Parent>::new());
    while let Some(at) = cascades.iter().position(|[child, ..]| {
        feed.table_names().contains(child) || parents.iter().any(|parent| parent.table == *child)
    }) {
        let [_, table, name, column] = cascades.swap_remove(at);
        parents.push(Parent { table, name, column: column.parse().ok() });
    }
    Ok(parents)
}
