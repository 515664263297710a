//! Copies the whole state to another database, of either kind.

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;

use super::dialect::{Access, Pools, postgres};
use super::{DOOR, Store, insert_rows, sql};
use crate::config::StateAddress;

pub(super) const MOVED_TO: &str = "moved_to";
const ROWS_AT_ONCE: usize = 1000;

/// A clause that leaves out the row in which PostgreSQL keeps its format's number.
pub(super) fn contents_of(table: &str) -> String {
    if table == "settings" {
        format!("WHERE name <> '{}'", postgres::FORMAT)
    } else {
        String::new()
    }
}

impl Store {
    /// A consistent copy in a new SQLite file, taken while others go on writing.
    pub async fn copy_to(&self, file: &std::path::Path) -> Result<()> {
        let Pools::Sqlite { readers, .. } = &self.0.pools else {
            return self.copy_into(&StateAddress::Sqlite(file.to_owned())).await.map(drop);
        };
        let name = file.to_str().context("the backup's path is not valid Unicode")?;
        readers.at_length(sql!("VACUUM INTO $1", name)).await?;
        crate::support::files::keep_private(file, true);
        Ok(())
    }

    /// Returns how many rows moved. This database then refuses to open, since two records could each order once.
    pub async fn move_to(&self, address: &StateAddress) -> Result<u64> {
        let _nobody_enters = self.locks().take(DOOR).await?;
        ensure!(
            self.locks().is_alone()?,
            "other processes are using this workspace; stop them first"
        );
        let rows = self.copy_into(address).await?;
        let mut tx = self.begin().await?;
        tx.set(MOVED_TO, &address.to_string()).await?;
        tx.commit().await?;
        Ok(rows)
    }

    async fn copy_into(&self, address: &StateAddress) -> Result<u64> {
        let target = Self::open(address).await?;
        let copied = self.fill(&target).await;
        target.close().await?;
        copied.with_context(|| format!("nothing was copied to {address}"))
    }

    /// In one transaction, so that it arrives whole or not at all.
    async fn fill(&self, target: &Self) -> Result<u64> {
        let (mut from, mut into, mut count) =
            (self.transaction(Access::Read).await?, target.begin().await?, 0);
        for table in from.table_names().await? {
            let everything = || sql!(format!("SELECT * FROM {table} {}", contents_of(&table)));
            let is_empty = everything().push("LIMIT 1").first(&mut into).await?.is_none();
            ensure!(
                is_empty,
                "it already holds a record; name an empty database, or drop its schema `signalbox`"
            );
            let mut chunks = everything().stream(&mut from).try_chunks(ROWS_AT_ONCE);
            while let Some(rows) = chunks.try_next().await.map_err(|error| error.1)? {
                let head = format!("INSERT INTO {table} ({})", rows[0].column_names().join(", "));
                count += rows.len() as u64;
                insert_rows(
                    &mut into,
                    &head,
                    rows.iter().map(super::Row::cells).collect::<Result<_>>()?,
                    "",
                )
                .await?;
            }
        }
        into.renumber().await?;
        into.commit().await?;
        target.refresh_statistics().await?;
        Ok(count)
    }
}
