//! Asks the source for its tables, their keys and what they refer to.

use anyhow::Result;

use super::driver::Connection;
use super::{Column, Source};

// Each gives a row for each column of a foreign key: the key's name, the column, and the table and column that it refers to.
const SQLITE: &str = "SELECT f.id, f.`from`, f.`table`,
                             COALESCE(f.`to`, (SELECT name FROM pragma_table_info(f.`table`) WHERE pk = f.seq + 1))
                        FROM pragma_foreign_key_list(?) f ORDER BY f.id, f.seq";
const MYSQL: &str = "SELECT constraint_name, column_name,
                            IF(referenced_table_schema = table_schema, referenced_table_name, CONCAT(referenced_table_schema, '.', referenced_table_name)),
                            referenced_column_name
                       FROM information_schema.key_column_usage
                      WHERE table_schema = DATABASE() AND table_name = ? AND referenced_table_name IS NOT NULL
                      ORDER BY constraint_name, ordinal_position";
const POSTGRES: &str = "SELECT conname::text, referring.attname::text,
                               CASE WHEN pg_table_is_visible(c.oid) THEN relname::text ELSE nspname || '.' || relname END, other.attname::text
                          FROM pg_constraint k JOIN pg_class c ON c.oid = confrelid JOIN pg_namespace n ON n.oid = relnamespace
                         CROSS JOIN unnest(conkey, confkey) WITH ORDINALITY AS pair (own_number, other_number, place)
                          JOIN pg_attribute referring ON referring.attrelid = conrelid AND referring.attnum = own_number
                          JOIN pg_attribute other ON other.attrelid = confrelid AND other.attnum = other_number
                         WHERE conrelid = to_regclass($1) AND contype = 'f' AND conparentid = 0 ORDER BY conname, place";

pub struct Listed {
    pub name: String,
    /// Empty if they cannot be read, as with a view of a table that is gone.
    pub columns: Vec<Column>,
    /// In the order of their columns.
    pub foreign_keys: Vec<ForeignKey>,
}

pub struct ForeignKey {
    pub target: String,
    /// Each column, with the one that it refers to.
    pub pairs: Vec<(String, String)>,
}

/// The tables and views that `choose` picks from all names.
pub async fn catalogue(
    source: &Source,
    choose: impl FnOnce(Vec<String>) -> Result<Vec<String>>,
) -> Result<Vec<Listed>> {
    let mut connection = source.connect().await?;
    let mut names = choose(connection.tables().await?)?;
    names.sort();
    let mut tables = Vec::new();
    for name in names {
        let (select, parameter) = match connection {
            Connection::Sqlite(_) => (SQLITE, name.clone()),
            Connection::MySql(_) => (MYSQL, name.clone()),
            Connection::Postgres(_) => (POSTGRES, connection.table(&name)),
        };
        let columns = connection.columns(&name).await.unwrap_or_default();
        let rows = if columns.is_empty() {
            Vec::new()
        } else {
            connection.texts::<4>(select, &[&parameter]).await?
        };
        let foreign_key = |rows: &[[String; 4]]| ForeignKey {
            target: rows[0][2].clone(),
            pairs: rows
                .iter()
                .map(|[_, column, _, other]| (column.clone(), other.clone()))
                .collect(),
        };
        let mut foreign_keys: Vec<ForeignKey> =
            rows.chunk_by(|a, b| a[0] == b[0]).map(foreign_key).collect();
        foreign_keys
            .sort_by_key(|key| columns.iter().position(|column| column.name == key.pairs[0].0));
        tables.push(Listed { name, columns, foreign_keys });
    }
    connection.close().await?;
    Ok(tables)
}
