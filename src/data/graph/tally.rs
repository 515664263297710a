//! Reads a table for a build, a commit's worth at a time, and keeps count of what it has seen.

use std::collections::HashSet;

use anyhow::{Context, Result, bail};
use futures::{Stream, TryStreamExt};
use xxhash_rust::xxh3::xxh3_128;

use super::Instance;
use crate::domain::bkn::{Table, joined};
use crate::domain::protocol::Fields;
use crate::support::words::tr;

pub const ROWS_PER_COMMIT: usize = 5000;

#[derive(Default)]
pub struct Tally {
    /// Hashes, not keys: 16 bytes a row is all that a build holds of a table.
    pub seen: HashSet<u128>,
    pub keyless: usize,
    pub content: u128,
}

impl Tally {
    /// Each row with its JSON. It is empty at the end.
    pub async fn read(
        &mut self,
        stream: &mut (impl Stream<Item = Result<Fields>> + Unpin),
        table: &Table<'_>,
    ) -> Result<Vec<(Instance, String)>> {
        let mut rows = Vec::new();
        while rows.len() < ROWS_PER_COMMIT
            && let Some(row) = stream.try_next().await?
        {
            // Lets the write that runs beside this go on to its next statement.
            tokio::task::consume_budget().await;
            let Some(key) = joined(&row, &table.keys) else {
                self.keyless += 1;
                continue;
            };
            let data = serde_json::to_string(&row)?;
            self.content = self.content.wrapping_add(row_digest(table, &data));
            rows.push((Instance { key: unique(key, table, &mut self.seen)?, row }, data));
        }
        Ok(rows)
    }
}

/// The content's digest is the sum of these, so the order of rows does not matter, and one row can be exchanged.
pub fn row_digest(table: &Table, data: &str) -> u128 {
    xxh3_128(data.as_bytes()) ^ xxh3_128(table.id.as_bytes())
}

fn unique(key: String, table: &Table, seen: &mut HashSet<u128>) -> Result<String> {
    if seen.insert(xxh3_128(key.as_bytes())) {
        return Ok(key);
    }
    if !table.is_link {
        bail!(tr!(
            "two rows have the key `{key}`; remove one, or widen the primary key in {file}",
            key,
            file = table.place.file
        ));
    }
    let mut numbered = (2..).map(|number| format!("{key}#{number}"));
    numbered
        .find(|key| seen.insert(xxh3_128(key.as_bytes())))
        .context("too many repeats of one link")
}
