//! Writes many rows in few round trips, and finds the ones that the database refuses.
//!
//! It uses plain `INSERT` and `UPDATE`, so it needs no right to create a table, and no unique index.

use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

use super::driver::{Refusal, Statement};
use super::statements::Sql;
use super::{Column, Session};
use crate::domain::bkn::Table;
use crate::support::failure;

/// SQLite takes 32,766 parameters in one statement.
pub const VALUES_AT_ONCE: usize = 30_000;
/// On a server, where each row is tested against the keys of all the others in its statement.
const UPDATES_AT_ONCE: usize = 50;

/// A row's values, in the order of its table's properties. None says nothing of a column.
pub type Record = Vec<Option<Value>>;

/// A row to insert, or else the key of a row and the values to change in it.
pub struct Write {
    pub is_new: bool,
    pub record: Record,
    /// Its row in the file.
    pub number: Option<usize>,
}

impl Write {
    fn shape(&self) -> impl Iterator<Item = bool> {
        self.record.iter().map(Option::is_some)
    }
}

#[derive(Default)]
pub struct Refusals {
    /// By [`Write::number`].
    pub rows: Vec<Refusal>,
    /// The last of them has ended the transaction.
    pub is_broken: bool,
}

impl Session {
    /// The new rows among `writes` hold at most [`VALUES_AT_ONCE`] values.
    pub async fn write_all(&mut self, table: &Table<'_>, writes: &[Write]) -> Result<Refusals> {
        if writes.is_empty() {
            return Ok(Refusals::default());
        }
        let columns = self.all_columns(table).await?;
        let (new, mut known): (Vec<_>, Vec<_>) = writes.iter().partition(|write| write.is_new);
        // Only what has changed is set, since a trigger may watch a single column.
        known.sort_by(|a, b| a.shape().cmp(b.shape()));
        let mut statements = vec![Statement::plain("SAVEPOINT some_rows")];
        for writes in [known, new] {
            for alike in writes.chunk_by(|a, b| a.shape().eq(b.shape())) {
                statements.extend(self.statements(table, &columns, alike));
            }
        }
        statements.push(Statement::plain("RELEASE SAVEPOINT some_rows"));
        let Some((number, error)) = self.refusal_of(statements).await? else {
            return Ok(Refusals::default());
        };
        let undo = "ROLLBACK TO SAVEPOINT some_rows; RELEASE SAVEPOINT some_rows";
        if self.connection.script(undo).await.is_err() {
            return Ok(Refusals { rows: vec![(number, error)], is_broken: true });
        }
        // One by one and in their order, to learn which it was.
        let mut refusals = Refusals::default();
        for write in writes {
            let statements = self.statements(table, &columns, &[write]);
            if let Some(refusal) = self.refusal_of(statements).await? {
                refusals.rows.push(refusal);
                refusals.is_broken = !self.connection.has_survived_error().await;
                if refusals.is_broken {
                    break;
                }
            }
        }
        Ok(refusals)
    }

    /// A full disk or a lost connection is no row's fault, and so an error.
    async fn refusal_of(&mut self, statements: Vec<Statement>) -> Result<Option<Refusal>> {
        match self.connection.execute_all(statements).await? {
            Some((_, error)) if failure::is_ours(&error) => Err(error),
            refusal => Ok(refusal),
        }
    }

    /// For writes of one kind and shape.
    fn statements(&self, table: &Table, columns: &[Column], writes: &[&Write]) -> Vec<Statement> {
        let first = writes[0];
        let given = (0..columns.len()).filter(|at| first.record[*at].is_some());
        let (keys, set): (Vec<usize>, Vec<usize>) =
            given.partition(|at| !first.is_new && table.keys.contains(&table.properties[*at].name));
        let at_once = match (first.is_new, self.connection.is_server()) {
            (true, _) => writes.len(),
            (false, true) => {
                (VALUES_AT_ONCE / ((set.len() + 1) * (keys.len() + 1))).clamp(1, UPDATES_AT_ONCE)
            }
            (false, false) => 1,
        };
        let text = |count| -> Arc<str> {
            let pick = |places: &[usize]| -> Vec<Column> {
                places.iter().map(|at| columns[*at].clone()).collect()
            };
            let mut sql = Sql::new(&self.connection);
            match first.is_new {
                true => sql.insert(table.name, &pick(&set), count).into(),
                false => sql.update(table.name, &pick(&set), &pick(&keys), count).into(),
            }
        };
        let usual_count = at_once.min(writes.len());
        let usual_text = text(usual_count);
        let statement = |writes: &[&Write]| {
            let mut params = Vec::new();
            let mut bind = |write: &Write, places: &[usize]| {
                for &at in places {
                    let value = write.record[at].clone().unwrap_or_default();
                    params.push(self.parameter(&columns[at], value));
                }
            };
            if first.is_new || writes.len() == 1 {
                writes.iter().for_each(|write| bind(write, &set));
            } else {
                for &at in &set {
                    for write in writes {
                        bind(write, &keys);
                        bind(write, &[at]);
                    }
                }
            }
            writes.iter().for_each(|write| bind(write, &keys));
            let count = writes.len();
            let text = if count == usual_count { Arc::clone(&usual_text) } else { text(count) };
            Statement { text, params, row: writes[0].number.filter(|_| count == 1) }
        };
        writes.chunks(at_once).map(statement).collect()
    }
}
