//! Keeps the entries that find rows by the columns that a relation joins on.

use anyhow::Result;

use crate::data::store::{FOREVER, Param, Tx, insert_rows, sql};
use crate::domain::bkn::{Fold, Matching, Table, joined};
use crate::domain::protocol::Fields;

/// What some changed rows of one table do to its entries.
#[derive(Default)]
pub struct JoinEdits {
    /// Each is the columns, their value and the row's key.
    closed: Vec<[String; 3]>,
    opened: Vec<[String; 3]>,
    /// The source overlooks some differences between keys.
    is_loose: bool,
}

/// The name of the entries that find a row by its loosest spelling, where that is not its own.
pub fn loose_columns(properties: &[String]) -> String {
    properties.join(",") + "~"
}

impl JoinEdits {
    pub fn new(matching: &Matching) -> Self {
        Self { is_loose: !matching.is_empty(), ..Self::default() }
    }

    fn exchange(&mut self, columns: String, key: &str, [old, new]: [Option<String>; 2]) {
        if old != new {
            let entry = |value| [columns.clone(), value, key.to_owned()];
            self.closed.extend(old.map(entry));
            self.opened.extend(new.map(entry));
        }
    }

    pub fn notice(
        &mut self,
        table: &Table,
        key: &str,
        before: Option<&Fields>,
        after: Option<&Fields>,
    ) {
        for properties in &table.joins {
            self.exchange(
                properties.join(","),
                key,
                [before, after].map(|row| joined(row?, properties)),
            );
        }
        if self.is_loose {
            let own_key = Some(&table.keys[..]).filter(|_| !table.is_link);
            for properties in table.joins.iter().copied().chain(own_key) {
                let loose = |row: Option<&Fields>| {
                    let value = joined(row?, properties)?;
                    Some(Fold::LOOSEST.apply(&value)).filter(|loose| *loose != value)
                };
                self.exchange(loose_columns(properties), key, [before, after].map(loose));
            }
        }
    }

    pub async fn write(mut self, tx: &mut Tx, kind: &str, version: i64) -> Result<()> {
        for [columns, value, key] in self.closed {
            let close = "UPDATE graph_joins SET valid_to = $1
                          WHERE kind = $2 AND columns = $3 AND value = $4 AND key = $5 AND valid_to = $6";
            sql!(close, version, kind, columns, value, key, FOREVER).run(tx).await?;
        }
        let row = |[columns, value, key]: [String; 3]| -> Vec<Param> {
            vec![kind.into(), columns.into(), value.into(), key.into(), version.into()]
        };
        self.opened.sort_unstable();
        let rows = self.opened.into_iter().map(row).collect();
        insert_rows(tx, "INSERT INTO graph_joins (kind, columns, value, key, valid_from)", rows, "")
            .await
    }
}

/// Ends every entry that `version` has not written.
pub async fn close_older(tx: &mut Tx, version: i64) -> Result<()> {
    let close = "UPDATE graph_joins SET valid_to = $1 WHERE valid_from < $1 AND valid_to = $2";
    sql!(close, version, FOREVER).run(tx).await.map(drop)
}

/// Takes back all that an unpublished `version` wrote.
pub async fn undo(tx: &mut Tx, version: i64) -> Result<()> {
    sql!("DELETE FROM graph_joins WHERE valid_from = $1", version).run(tx).await?;
    sql!("UPDATE graph_joins SET valid_to = $2 WHERE valid_to = $1", version, FOREVER)
        .run(tx)
        .await
        .map(drop)
}
