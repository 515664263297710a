//! Writes the next version in short transactions. Nobody sees it until [`Built::publish`].

use std::collections::{BTreeMap, HashMap, HashSet};
use std::pin::pin;

use anyhow::{Context, Result, ensure};
use futures::future::try_join;
use futures::{StreamExt, TryStreamExt};
use xxhash_rust::xxh3::xxh3_128;

use super::joins::{self, JoinEdits};
use super::tally::{ROWS_PER_COMMIT, Tally, row_digest};
use super::{Instance, View, changes, rows};
use crate::data::source::feed::{Change, Stale};
use crate::data::source::{Session, Source};
use crate::data::store::{self, Param, Store, Tx, sql};
use crate::domain::bkn::{Matching, Network, Table, joined};
use crate::domain::protocol::{Fields, Progress, SnapshotSummary, Time};
use crate::support::words::tr;

/// Set while an unpublished version has rows, so that only a build after a broken one has to clear up.
const UNFINISHED: &str = "unfinished_build";

/// Is told of each row that differs from the last version: its table, then the row before and after.
pub type RowWatcher<'w> = &'w mut (dyn FnMut(&Table, Option<Fields>, Option<Fields>) + Send + Sync);

pub struct Built {
    pub summary: SnapshotSummary,
    pub warnings: Vec<String>,
    layout: String,
    content: u128,
    stamp: String,
    matching: Matching,
    pub counts: BTreeMap<String, i64>,
}

impl Built {
    pub fn differs(&self) -> bool {
        self.summary.added + self.summary.changed + self.summary.removed > 0
    }

    /// The rows of the tables whose ids pass.
    pub fn count_of(&self, passes: impl Fn(&str) -> bool) -> u64 {
        self.counts.iter().filter(|(id, _)| passes(id)).map(|(_, count)| count.unsigned_abs()).sum()
    }

    /// Of the version that is not published yet.
    pub fn view<'v>(&self, store: &'v Store, network: &'v Network) -> View<'v> {
        View::at(store, network, self.summary.snapshot).matched_by(self.matching.clone())
    }

    pub async fn publish(&self, tx: &mut Tx) -> Result<()> {
        let SnapshotSummary { snapshot, at, actor, added, changed, removed } = &self.summary;
        let insert =
            "INSERT INTO snapshots (version, at, actor, added, changed, removed, layout, content, stamp, counts, matching)
                      VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)";
        let (content, counts) = (self.content.to_string(), Param::json(&self.counts)?);
        sql!(
            insert,
            *snapshot,
            *at,
            actor,
            *added,
            *changed,
            *removed,
            &self.layout,
            content,
            &self.stamp,
            counts,
            Param::json(&self.matching)?
        )
        .run(tx)
        .await?;
        tx.set(UNFINISHED, "").await
    }
}

/// The caller holds the build lock. `stamp` is the source's from before `source` began.
pub async fn build(
    store: &Store,
    network: &Network,
    (source, stamp): (&mut Session, String),
    actor: &str,
    progress: &(dyn Fn(Progress) + Sync),
    watcher: RowWatcher<'_>,
) -> Result<Built> {
    let mut builder = Builder::start(store, network, actor, watcher).await?;
    (builder.built.stamp, builder.built.content) = (stamp, 0);
    let matching = crate::data::source::matching(source, network).await?;
    builder.rewrites_all |=
        builder.built.summary.snapshot > 1 && matching != builder.built.matching;
    builder.built.matching = matching;
    let tables = network.tables();
    builder.built.counts.retain(|id, _| tables.iter().any(|table| table.id == id));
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
        builder
            .copy(source, table, advance)
            .await
            .with_context(|| format!("table `{}`", table.name))?;
    }
    if builder.rewrites_all {
        builder.close_dropped_tables().await?;
    }
    Ok(builder.built)
}

/// As [`build`], but from streamed changes.
pub async fn amend(
    store: &Store,
    network: &Network,
    changes: Vec<Change>,
    actor: &str,
    watcher: RowWatcher<'_>,
) -> Result<Built> {
    let mut builder = Builder::start(store, network, actor, watcher).await?;
    // The rows that did not change would pass for having columns that they lack.
    ensure!(!builder.rewrites_all, Stale("the network now reads other columns".to_owned()));
    let mut by_table: HashMap<String, Vec<Change>> = HashMap::new();
    changes
        .into_iter()
        .for_each(|change| by_table.entry(change.table.clone()).or_default().push(change));
    for table in &network.tables() {
        let Some(changes) = by_table.remove(table.id) else { continue };
        builder.exchange(table, changes).await?;
    }
    Ok(builder.built)
}

/// Removes what was written of the next version, if that was never published.
pub async fn take_back(store: &Store, version: i64) -> Result<()> {
    if store::setting(store, UNFINISHED).await?.is_some_and(|value| !value.is_empty()) {
        let mut tx = store.begin().await?;
        rows::undo(&mut tx, version).await?;
        joins::undo(&mut tx, version).await?;
        tx.set(UNFINISHED, "").await?;
        tx.commit().await?;
    }
    Ok(())
}

/// What a snapshot taken now would have as its `content`.
pub async fn content_digest(source: &Source, network: &Network) -> Result<String> {
    let mut session = source.read().await?;
    let mut content = 0u128;
    for table in &network.tables() {
        let mut rows = pin!(session.select(table, &Fields::new()).await?);
        while let Some(row) = rows.try_next().await? {
            if joined(&row, &table.keys).is_some() {
                content = content.wrapping_add(row_digest(table, &serde_json::to_string(&row)?));
            }
        }
    }
    Ok(content.to_string())
}

struct Builder<'b> {
    store: &'b Store,
    built: Built,
    /// The network has changed, so even unchanged rows need new join entries.
    rewrites_all: bool,
    watcher: RowWatcher<'b>,
}

impl<'b> Builder<'b> {
    /// Starts from the latest version's digest and counts, having cleared up after any builder that broke off.
    async fn start(
        store: &'b Store,
        network: &Network,
        actor: &str,
        watcher: RowWatcher<'b>,
    ) -> Result<Self> {
        let previous = super::latest(store).await?;
        let version = previous.as_ref().map_or(0, |previous| previous.version) + 1;
        take_back(store, version).await?;
        let summary = SnapshotSummary {
            snapshot: version,
            at: Time::now(),
            actor: actor.to_owned(),
            ..SnapshotSummary::default()
        };
        let content =
            previous.as_ref().and_then(|previous| previous.content.parse().ok()).unwrap_or(0);
        let counts = super::counts(store, version - 1).await?;
        let built = Built {
            summary,
            warnings: Vec::new(),
            layout: network.layout(),
            content,
            stamp: String::new(),
            matching: super::snapshots::matching(store, version).await?,
            counts,
        };
        let rewrites_all = previous.is_some_and(|previous| previous.layout != built.layout);
        Ok(Self { store, built, rewrites_all, watcher })
    }

    /// A transaction that writes rows of the unpublished version.
    async fn begin(&self) -> Result<Tx> {
        let mut tx = self.store.begin().await?;
        tx.set(UNFINISHED, "true").await?;
        Ok(tx)
    }

    /// Puts what the changes leave in the place of the rows that they touch.
    async fn exchange(&mut self, table: &Table<'_>, changes: Vec<Change>) -> Result<()> {
        let before = self.built.summary.clone();
        let stored = self.stored(table, changes::keys(table, &changes).iter()).await?;
        let (mut written, mut gone) = (Vec::new(), Vec::new());
        for (key, row) in changes::outcome(table, changes, &stored)? {
            let (old, new) =
                (stored.get(&key), row.as_ref().map(serde_json::to_string).transpose()?);
            let digest = |data: Option<&String>| data.map_or(0, |data| row_digest(table, data));
            self.built.content =
                self.built.content.wrapping_sub(digest(old)).wrapping_add(digest(new.as_ref()));
            match row.zip(new) {
                Some((row, data)) => written.push((Instance { key, row }, data)),
                None => gone.extend(old.is_some().then_some(key)),
            }
        }
        // In key order, neighbours share their pages.
        written.sort_unstable_by(|(a, _), (b, _)| a.key.cmp(&b.key));
        self.write(table, written, stored).await?;
        self.remove(table, &gone).await?;
        let summary = &self.built.summary;
        *self.built.counts.entry(table.id.to_owned()).or_default() +=
            summary.added - before.added - (summary.removed - before.removed);
        Ok(())
    }

    /// The data of those of `keys` that the latest version has.
    async fn stored(
        &self,
        table: &Table<'_>,
        keys: impl Iterator<Item = &String>,
    ) -> Result<HashMap<String, String>> {
        if self.built.summary.snapshot == 1 {
            Ok(HashMap::new())
        } else {
            rows::newest(self.store, table.id, keys).await
        }
    }

    async fn remove(&mut self, table: &Table<'_>, keys: &[String]) -> Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        let mut joins = JoinEdits::new(&self.built.matching);
        for (key, old) in self.stored(table, keys.iter()).await? {
            let old = serde_json::from_str(&old)?;
            joins.notice(table, &key, Some(&old), None);
            (self.watcher)(table, Some(old), None);
        }
        self.built.summary.removed += keys.len() as i64;
        let mut tx = self.begin().await?;
        rows::remove(&mut tx, table.id, self.built.summary.snapshot, keys).await?;
        joins.write(&mut tx, table.id, self.built.summary.snapshot).await?;
        tx.commit().await
    }

    async fn copy(
        &mut self,
        source: &mut Session,
        table: &Table<'_>,
        mut advance: impl FnMut(usize),
    ) -> Result<()> {
        let (mut stream, mut tally) =
            (pin!(source.select(table, &Fields::new()).await?.fuse()), Tally::default());
        let (mut rows, mut kept) = (tally.read(&mut stream, table).await?, 0);
        while !rows.is_empty() {
            let before = self.stored(table, rows.iter().map(|(instance, _)| &instance.key)).await?;
            kept += before.len() as i64;
            advance(rows.len());
            // Side by side, as the writing is done by another thread.
            rows =
                try_join(self.write(table, rows, before), tally.read(&mut stream, table)).await?.1;
        }
        let Tally { seen, keyless, content } = tally;
        self.built.content = self.built.content.wrapping_add(content);
        advance(keyless);
        if keyless > 0 && !table.is_link {
            self.built.warnings.push(tr!(
                "rows of `{table}` left out for a blank key: {count}",
                table = table.name,
                count = keyless
            ));
        }
        let earlier = self.built.counts.insert(table.id.to_owned(), seen.len() as i64).unwrap_or(0);
        if kept == earlier { Ok(()) } else { self.close_unseen(table, &seen).await }
    }

    async fn write(
        &mut self,
        table: &Table<'_>,
        rows: Vec<(Instance, String)>,
        before: HashMap<String, String>,
    ) -> Result<()> {
        let version = self.built.summary.snapshot;
        let (mut closed, mut opened, mut joins) =
            (Vec::new(), Vec::new(), JoinEdits::new(&self.built.matching));
        for (Instance { key, row }, data) in rows {
            let stored = before.get(&key);
            let is_same = stored == Some(&data);
            if is_same && !self.rewrites_all {
                continue;
            }
            let old: Option<Fields> =
                stored.filter(|_| !is_same).map(|old| serde_json::from_str(old)).transpose()?;
            joins.notice(table, &key, old.as_ref().filter(|_| !self.rewrites_all), Some(&row));
            closed.extend(stored.map(|_| key.clone()));
            if !is_same {
                let summary = &mut self.built.summary;
                *(if old.is_some() { &mut summary.changed } else { &mut summary.added }) += 1;
                (self.watcher)(table, old, Some(row));
            }
            opened.push((key, data));
        }
        if opened.is_empty() {
            return Ok(());
        }
        let mut tx = self.begin().await?;
        rows::put(&mut tx, table.id, version, opened, &closed).await?;
        joins.write(&mut tx, table.id, version).await?;
        tx.commit().await
    }

    async fn close_unseen(&mut self, table: &Table<'_>, seen: &HashSet<u128>) -> Result<()> {
        let mut after = String::new();
        loop {
            let select =
                "SELECT key FROM graph_newest WHERE kind = $1 AND key > $2 ORDER BY key LIMIT $3";
            let mut keys: Vec<String> =
                sql!(select, table.id, after, ROWS_PER_COMMIT as i64).column(self.store).await?;
            let Some(last) = keys.last() else { return Ok(()) };
            after = last.clone();
            keys.retain(|key| !seen.contains(&xxh3_128(key.as_bytes())));
            self.remove(table, &keys).await?;
        }
    }

    /// After a rewrite, whatever is still open from an earlier version belongs to no table.
    async fn close_dropped_tables(&mut self) -> Result<()> {
        let mut tx = self.begin().await?;
        let version = self.built.summary.snapshot;
        self.built.summary.removed += rows::remove_older(&mut tx, version).await? as i64;
        joins::close_older(&mut tx, version).await?;
        tx.commit().await
    }
}
