//! Takes a snapshot. Its alerts, the binding changes it finds and its place in the stream are published with it, in one transaction.

use anyhow::{Context, Result};

use super::Notices;
use super::definition::skill_folders;
use super::stream_state::{self, Bookmark};
use crate::alert::{self, ChangedRows};
use crate::binding::ExternalChanges;
use crate::bkn::{Network, Table};
use crate::graph::{self, Built};
use crate::protocol::{BuildReport, EventKind, Fields, Problem, Progress, SyncMode};
use crate::source::feed::{Change, Feed};
use crate::source::{self, Source};
use crate::store::Lock;
use crate::words::tr;
use crate::workspace::Workspace;

const LISTED_CHANGES: i64 = 50;
const MANY_ROWS: i64 = 1000;
pub const BUILD_LOCK: &str = "build";
/// Whom the record names for a snapshot that nobody asked for.
pub const STREAM: &str = "stream";
/// Set by the first import, after which the workspace is no longer all seed data.
pub const HAS_IMPORTS: &str = "has_imports";

/// What is noted of the changed rows while a version is written.
struct Noticed {
    bindings: ExternalChanges,
    /// None where every instance is evaluated anyway.
    rows: Option<ChangedRows>,
}

impl Noticed {
    fn new(is_incremental: bool) -> Self {
        Self {
            bindings: ExternalChanges::default(),
            rows: is_incremental.then(ChangedRows::default),
        }
    }

    fn row(
        &mut self,
        network: &Network,
        table: &Table,
        before: Option<Fields>,
        after: Option<Fields>,
    ) {
        self.bindings.notice(network, table, before.as_ref(), after.as_ref());
        if let Some(rows) = &mut self.rows {
            rows.notice(table, before, after);
        }
    }
}

/// Whatever reads or writes the source goes through one of these.
#[derive(Clone, Copy)]
pub struct Builder<'e> {
    pub workspace: &'e Workspace,
    pub source: &'e Source,
    pub notices: &'e Notices,
    pub actor: &'e str,
}

impl Builder<'_> {
    /// One builder at a time, in any process. Whoever writes the source takes it too.
    pub async fn lock(&self) -> Result<Lock> {
        let lock = self.workspace.store.lock(BUILD_LOCK).await?;
        Box::pin(super::import::record_source_writes(*self, &lock)).await?;
        Ok(lock)
    }

    pub async fn ensure_snapshot(&self) -> Result<()> {
        if graph::latest(&self.workspace.store).await?.is_none() {
            let lock = self.lock().await?;
            if graph::latest(&self.workspace.store).await?.is_none() {
                self.build(&lock, self.actor).await?;
            }
        }
        Ok(())
    }

    /// The network with its link tables' columns as they are now.
    pub async fn described_network(&self) -> Result<Network> {
        let (mut network, mut session) =
            (Network::clone(&self.workspace.network), self.source.read().await?);
        Problem::refuse(&source::describe(&mut session, &mut network).await?)?;
        session.commit().await?;
        Ok(network)
    }

    pub fn feed<'f>(&'f self, network: &'f Network, mode: SyncMode) -> Feed<'f> {
        Feed { source: self.source, settings: &self.workspace.config.source, network, mode }
    }

    /// Reads every table, and evaluates every rule.
    pub async fn build(&self, _held: &Lock, actor: &str) -> Result<BuildReport> {
        let (workspace, store) = (self.workspace, &self.workspace.store);
        if graph::latest(store).await?.is_none() {
            let packages = skill_folders(&workspace.config.root)?
                .into_iter()
                .map(|(folder, package)| Ok((folder, package?)));
            workspace
                .registry
                .add(packages.collect::<Result<_>>()?, "skills", true, self.actor)
                .await?;
        }
        let (network, stamp) = (&self.described_network().await?, self.source.stamp());
        let (session, bookmark) = match stream_state::mode(workspace).await? {
            SyncMode::Batch => (self.source.read().await?, None),
            mode => {
                let (session, position) = self.feed(network, mode).anchor().await?;
                (session, Some(Bookmark::new(stream_state::basis(workspace, mode), position)))
            }
        };
        let mut noticed = Noticed::new(false);
        let mut notice = |table: &Table, before, after| noticed.row(network, table, before, after);
        let built = graph::build(
            store,
            network,
            (session, stamp),
            actor,
            &|progress| self.notices.progress(progress),
            &mut notice,
        )
        .await;
        let mut report = self
            .publish(
                built.with_context(|| tr!("no snapshot was taken"))?,
                noticed,
                bookmark.as_ref(),
            )
            .await?;
        if report.added > MANY_ROWS {
            store.refresh_statistics().await?;
        }
        report.changes = graph::differences(store, report.snapshot, None, LISTED_CHANGES).await?;
        Ok(report)
    }

    /// Takes in what a feed sent or, with no `changes`, whatever now differs in the tables. Only the affected alerts are evaluated.
    pub async fn take_in(
        &self,
        _held: &Lock,
        network: &Network,
        changes: Option<Vec<Change>>,
        bookmark: &Bookmark,
    ) -> Result<()> {
        let (store, mut noticed) = (&self.workspace.store, Noticed::new(true));
        let mut notice = |table: &Table, before, after| noticed.row(network, table, before, after);
        let built = match changes {
            None => {
                let stamp = self.source.stamp();
                Some(
                    graph::build(
                        store,
                        network,
                        (self.source.read().await?, stamp),
                        STREAM,
                        &|_| {},
                        &mut notice,
                    )
                    .await?,
                )
            }
            Some(changes) if changes.is_empty() => None,
            Some(changes) => {
                Some(graph::amend(store, network, changes, STREAM, &mut notice).await?)
            }
        };
        if let Some(built) = built.filter(Built::differs) {
            return self.publish(built, noticed, Some(bookmark)).await.map(drop);
        }
        let mut tx = store.begin().await?;
        stream_state::save(&mut tx, Some(bookmark)).await?;
        tx.commit().await
    }

    async fn publish(
        &self,
        built: Built,
        Noticed { mut bindings, rows }: Noticed,
        bookmark: Option<&Bookmark>,
    ) -> Result<BuildReport> {
        let (workspace, view) = (self.workspace, self.workspace.view(built.summary.snapshot));
        bindings.work_out(&view).await?;
        let findings = match rows {
            Some(rows) => alert::evaluate_some(&view, &workspace.rules, rows).await?,
            None => {
                let total =
                    built.count_of(|id| workspace.rules.iter().any(|rule| rule.object_type == id));
                alert::evaluate(&view, &workspace.rules, &|done| {
                    self.notices.progress(Progress { label: tr!("alerts"), done, total })
                })
                .await?
            }
        };
        let not_evaluated = findings.not_evaluated.len();

        let mut tx = workspace.store.begin().await?;
        built.publish(&mut tx).await?;
        let tally = alert::reconcile(&mut tx, &view, findings).await?;
        alert::outside::recognise(&mut tx, &view).await?;
        bindings.record(&mut tx, view.version).await?;
        let mut tx = crate::runner::withdraw_moot(workspace, tx).await?;
        stream_state::save(&mut tx, bookmark).await?;

        let crate::protocol::SnapshotSummary { snapshot, added, changed, removed, .. } =
            built.summary;
        let (alerts_opened, alerts_resolved, warnings) =
            (tally.opened, tally.resolved, built.warnings);
        let report = BuildReport {
            snapshot,
            added,
            changed,
            removed,
            changes: Vec::new(),
            alerts_opened,
            alerts_resolved,
            not_evaluated,
            warnings,
        };
        tx.announce(EventKind::Snapshot, None, &report)?;
        tx.commit().await?;
        Ok(report)
    }
}
