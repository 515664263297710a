//! The text of the statements that find and change rows. Values are always parameters.

use super::Column;
use super::driver::Connection;

/// Writes one statement, and numbers its parameters in the order that they stand in.
pub struct Sql<'c> {
    connection: &'c Connection,
    parameters: usize,
}

impl<'c> Sql<'c> {
    pub fn new(connection: &'c Connection) -> Self {
        Self { connection, parameters: 0 }
    }

    /// A `WHERE` that takes `count` values for each of `keys`, row by row. No keys mean every row.
    pub fn matching(&mut self, keys: &[Column], count: usize) -> String {
        match keys {
            [] => String::new(),
            [key] if count > 1 => {
                let values = self.list(0..count, ", ", |sql, _| sql.value(key));
                format!("WHERE {} IN ({values})", self.connection.quoted(&key.name))
            }
            _ => format!("WHERE {}", self.any_of(keys, count)),
        }
    }

    pub fn insert(&mut self, table: &str, columns: &[Column], count: usize) -> String {
        let names = self.list(columns, ", ", |sql, column| sql.connection.quoted(&column.name));
        let rows = self.list(0..count, "), (", |sql, _| sql.list(columns, ", ", Self::value));
        format!("INSERT INTO {} ({names}) VALUES ({rows})", self.connection.table(table))
    }

    /// For one row, it takes the new values and then the key. For several, it takes each row's key
    /// and new value, column by column, and then the keys again.
    pub fn update(
        &mut self,
        table: &str,
        columns: &[Column],
        keys: &[Column],
        count: usize,
    ) -> String {
        let assignments = self.list(columns, ", ", |sql, column| {
            if count == 1 {
                return sql.equality(column);
            }
            let cases = sql.list(0..count, " ", |sql, _| {
                format!("WHEN {} THEN {}", sql.any_of(keys, 1), sql.value(column))
            });
            format!("{} = CASE {cases} END", sql.connection.quoted(&column.name))
        });
        // The very tests of the cases, so that no row is left without one.
        let tests = self.any_of(keys, count);
        format!("UPDATE {} SET {assignments} WHERE {tests}", self.connection.table(table))
    }

    fn any_of(&mut self, keys: &[Column], count: usize) -> String {
        self.list(0..count, " OR ", |sql, _| sql.list(keys, " AND ", Self::equality))
    }

    fn equality(&mut self, column: &Column) -> String {
        format!("{} = {}", self.connection.quoted(&column.name), self.value(column))
    }

    fn value(&mut self, column: &Column) -> String {
        self.parameters += 1;
        self.connection.placeholder(self.parameters, column)
    }

    fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        separator: &str,
        write: impl Fn(&mut Self, T) -> String,
    ) -> String {
        items.into_iter().map(|item| write(self, item)).collect::<Vec<_>>().join(separator)
    }
}
