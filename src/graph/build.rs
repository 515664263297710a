//! Writes the next version in short transactions. Nobody sees it until [`Built::publish`].

use std::collections::{BTreeMap, HashMap, HashSet};
use std::pin::pin;

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt};
use xxhash_rust::xxh3::xxh3_128;

use super::{BATCH, Instance};
use crate::bkn::{Network, Table, joined};
use crate::protocol::{Fields, Progress, SnapshotSummary, Time};
use crate::source::{Session, Source};
use crate::store::{self, FOREVER, Param, Store, Tx, insert_rows, sql};
use crate::words::tr;

/// Set while an unpublished version has rows, so that only a build after a broken one has to clear up.
const UNFINISHED: &str = "unfinished_build";
const ROWS_PER_COMMIT: usize = 5000;

/// Is told of each row that differs from the last version: its table, then the row before and after.
pub type RowWatcher<'w> = &'w mut (dyn FnMut(&Table, Option<&Fields>, Option<&Fields>) + Send + Sync);

pub struct Built {
    pub summary: SnapshotSummary,
    pub warnings: Vec<String>,
    layout: String,
    content: u128,
    stamp: String,
    counts: BTreeMap<String, i64>,
}

impl Built {
    /// The rows of the tables whose ids pass.
    pub fn count_of(&self, passes: impl Fn(&str) -> bool) -> u64 {
        self.counts.iter().filter(|(id, _)| passes(id)).map(|(_, count)| count.unsigned_abs()).sum()
    }

    pub async fn publish(&self, tx: &mut Tx) -> Result<()> {
        let SnapshotSummary { snapshot, at, actor, added, changed, removed } = &self.summary;
        let insert =
            "INSERT INTO snapshots (version, at, actor, added, changed, removed, layout, content, stamp, counts)
                      VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)";
        let (content, counts) = (self.content.to_string(), Param::json(&self.counts)?);
        sql!(insert, *snapshot, *at, actor, *added, *changed, *removed, &self.layout, content, &self.stamp, counts)
            .run(tx)
            .await?;
        tx.set(UNFINISHED, "").await
    }
}

/// The caller holds the build lock. `stamp` is the source's from before `source` began.
pub async fn build(
    store: &Store,
    network: &Network,
    (mut source, stamp): (Session, String),
    actor: &str,
    progress: &(dyn Fn(Progress) + Sync),
    watcher: RowWatcher<'_>,
) -> Result<Built> {
    let previous = super::latest(store).await?;
    let version = previous.as_ref().map_or(0, |previous| previous.version) + 1;
    start(store, version).await?;
    let summary =
        SnapshotSummary { snapshot: version, at: Time::now(), actor: actor.to_owned(), ..SnapshotSummary::default() };
    let built =
        Built { summary, warnings: Vec::new(), layout: network.layout(), content: 0, stamp, counts: BTreeMap::new() };
    let rewrites_all = previous.is_some_and(|previous| previous.layout != built.layout);
    let mut builder = Builder { store, built, rewrites_all, watcher };

    let tables = network.tables();
    let mut total = 0;
    for table in &tables {
        total += source.count(table).await?;
    }
    let mut done = 0;
    for table in &tables {
        let advance = |rows: usize| {
            done += rows as u64;
            progress(Progress { label: table.name.to_owned(), done, total });
        };
        builder.copy(&mut source, table, advance).await.with_context(|| format!("table `{}`", table.name))?;
    }
    source.commit().await?;
    if rewrites_all {
        builder.close_dropped_tables().await?;
    }
    Ok(builder.built)
}

/// What a snapshot taken now would have as its `content`.
pub async fn content_digest(source: &Source, network: &Network) -> Result<String> {
    let mut session = source.read().await?;
    let mut content = 0;
    for table in &network.tables() {
        let mut rows = pin!(session.select(table, &Fields::new()));
        while let Some(row) = rows.try_next().await? {
            content = with_row(content, table, &serde_json::to_string(&row)?);
        }
    }
    Ok(content.to_string())
}

/// A sum, so that the order of rows does not matter.
fn with_row(content: u128, table: &Table, data: &str) -> u128 {
    content.wrapping_add(xxh3_128(data.as_bytes()) ^ xxh3_128(table.id.as_bytes()))
}

async fn start(store: &Store, version: i64) -> Result<()> {
    let mut tx = store.begin().await?;
    if store::setting(&mut tx, UNFINISHED).await?.is_some_and(|value| !value.is_empty()) {
        sql!("DELETE FROM graph_rows WHERE valid_from = $1", version).run(&mut tx).await?;
        sql!("DELETE FROM graph_joins WHERE valid_from = $1", version).run(&mut tx).await?;
        sql!("UPDATE graph_rows SET valid_to = $2 WHERE valid_to = $1", version, FOREVER).run(&mut tx).await?;
    }
    tx.set(UNFINISHED, &version.to_string()).await?;
    tx.commit().await
}

struct Builder<'b> {
    store: &'b Store,
    built: Built,
    /// The network has changed, so even unchanged rows need new join entries.
    rewrites_all: bool,
    watcher: RowWatcher<'b>,
}

impl Builder<'_> {
    async fn copy(&mut self, source: &mut Session, table: &Table<'_>, mut advance: impl FnMut(usize)) -> Result<()> {
        // Hashes, not keys: 16 bytes a row is all that a build holds of a table.
        let mut seen = HashSet::new();
        let mut keyless = 0;
        let mut chunks = pin!(source.select(table, &Fields::new()).chunks(ROWS_PER_COMMIT));
        while let Some(chunk) = chunks.next().await {
            let (length, mut rows) = (chunk.len(), Vec::new());
            for row in chunk {
                let row = row?;
                let data = serde_json::to_string(&row)?;
                self.built.content = with_row(self.built.content, table, &data);
                match joined(&row, &table.keys) {
                    Some(key) => rows.push((Instance { key: unique(key, table, &mut seen)?, row }, data)),
                    None => keyless += 1,
                }
            }
            self.write(table, rows).await?;
            advance(length);
        }
        if keyless > 0 && !table.is_link {
            self.built.warnings.push(tr!(
                "rows of `{table}` left out for a blank key: {count}",
                table = table.name,
                count = keyless
            ));
        }
        self.built.counts.insert(table.id.to_owned(), seen.len() as i64);
        if self.built.summary.snapshot == 1 { Ok(()) } else { self.close_unseen(table, &seen).await }
    }

    async fn write(&mut self, table: &Table<'_>, rows: Vec<(Instance, String)>) -> Result<()> {
        let version = self.built.summary.snapshot;
        let mut before: HashMap<String, String> = HashMap::new();
        for batch in rows.chunks(BATCH).filter(|_| version > 1) {
            let query = current_rows(table.id).and_in("key", batch.iter().map(|(instance, _)| &instance.key));
            before.extend(query.map(self.store, |row| Ok((row.get("key")?, row.get("data")?))).await?);
        }
        let (mut closed, mut opened, mut joins) = (Vec::new(), Vec::new(), Vec::new());
        for (Instance { key, row }, data) in rows {
            match before.get(&key) {
                Some(old) if *old == data && !self.rewrites_all => continue,
                Some(old) if *old == data => closed.push(key.clone()),
                Some(old) => {
                    self.built.summary.changed += 1;
                    (self.watcher)(table, Some(&serde_json::from_str(old)?), Some(&row));
                    closed.push(key.clone());
                }
                None => {
                    self.built.summary.added += 1;
                    (self.watcher)(table, None, Some(&row));
                }
            }
            for properties in &table.joins {
                let entry = |value: String| {
                    vec![table.id.into(), properties.join(",").into(), value.into(), (&key).into(), version.into()]
                };
                joins.extend(joined(&row, properties).map(entry));
            }
            opened.push(vec![table.id.into(), key.into(), version.into(), FOREVER.into(), data.into()]);
        }
        if opened.is_empty() {
            return Ok(());
        }
        let mut tx = self.store.begin().await?;
        self.close(&mut tx, table.id, &closed).await?;
        insert_rows(&mut tx, "INSERT INTO graph_rows (kind, key, valid_from, valid_to, data)", opened, "").await?;
        insert_rows(&mut tx, "INSERT INTO graph_joins (kind, columns, value, key, valid_from)", joins, "").await?;
        tx.commit().await
    }

    async fn close(&self, tx: &mut Tx, kind: &str, keys: &[String]) -> Result<()> {
        for keys in keys.chunks(BATCH) {
            let update = "UPDATE graph_rows SET valid_to = $1 WHERE kind = $2 AND valid_to = $3";
            sql!(update, self.built.summary.snapshot, kind, FOREVER).and_in("key", keys).run(tx).await?;
        }
        Ok(())
    }

    async fn close_unseen(&mut self, table: &Table<'_>, seen: &HashSet<u128>) -> Result<()> {
        let mut after = String::new();
        loop {
            let select =
                "SELECT key FROM graph_rows WHERE kind = $1 AND valid_to = $2 AND key > $3 ORDER BY key LIMIT $4";
            let mut keys: Vec<String> =
                sql!(select, table.id, FOREVER, after, ROWS_PER_COMMIT as i64).column(self.store).await?;
            let Some(last) = keys.last() else { return Ok(()) };
            after = last.clone();
            keys.retain(|key| !seen.contains(&xxh3_128(key.as_bytes())));
            for keys in keys.chunks(BATCH) {
                for old in current_rows(table.id).and_in("key", keys).map(self.store, |row| row.json("data")).await? {
                    (self.watcher)(table, Some(&old), None);
                }
                self.built.summary.removed += keys.len() as i64;
                let mut tx = self.store.begin().await?;
                self.close(&mut tx, table.id, keys).await?;
                tx.commit().await?;
            }
        }
    }

    /// After a rewrite, whatever is still open from an earlier version belongs to no table.
    async fn close_dropped_tables(&mut self) -> Result<()> {
        let mut tx = self.store.begin().await?;
        let update = "UPDATE graph_rows SET valid_to = $1 WHERE valid_from < $1 AND valid_to = $2";
        self.built.summary.removed += sql!(update, self.built.summary.snapshot, FOREVER).run(&mut tx).await? as i64;
        tx.commit().await
    }
}

fn current_rows(kind: &str) -> store::Query {
    sql!("SELECT key, data FROM graph_rows WHERE kind = $1 AND valid_to = $2", kind, FOREVER)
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
    numbered.find(|key| seen.insert(xxh3_128(key.as_bytes()))).context("too many repeats of one link")
}
