//! Takes a snapshot. Its alerts, the binding changes it finds and its place in the stream are published with it, in one transaction.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};

use super::Notices;
use super::definition::skill_folders;
use super::stream_state::{self, Bookmark};
use crate::action::runner::{self, holds, review::Review};
use crate::data::graph::{self, Built, View};
use crate::data::source::feed::{Change, Feed};
use crate::data::source::{self, Session, Source};
use crate::data::store::{Lock, Tx};
use crate::domain::bkn::{Network, Table};
use crate::domain::protocol::{
    BuildReport, EventKind, Fields, Problem, Progress, SyncMode, Time, WhatIf,
};
use crate::routing::alert::doubt::{self, Turnover};
use crate::routing::alert::{self, Affected, ChangedRows, Findings, grace};
use crate::routing::binding::{ExternalChanges, routes};
use crate::routing::forecast::Update;
use crate::routing::workspace::Workspace;
use crate::support::words::tr;

const LISTED_CHANGES: i64 = 50;
const MANY_ROWS: i64 = 1000;
/// With more changed rows, it is as quick to project every part, and takes less memory.
const MOST_PROJECTED_APART: usize = 20_000;
pub const BUILD_LOCK: &str = "build";
/// Whom the record names for a snapshot that nobody asked for.
pub const STREAM: &str = "stream";
/// Set by the first import, after which the workspace is no longer all seed data.
pub const HAS_IMPORTS: &str = "has_imports";
/// The settings that hold when every instance was last judged, and by which definition.
pub const JUDGED_AT: &str = "judged_at";
pub const JUDGED_BY: &str = "judged_by";

/// What is noted of the changed rows while a version is written.
struct Noticed {
    bindings: ExternalChanges,
    /// None where every instance is evaluated anyway.
    rows: Option<ChangedRows>,
    /// For the projection. None where it is worked out whole.
    projected: Option<ChangedRows>,
    count: usize,
    turnover: Turnover,
    /// When the read of the source began. A stream's changes say nothing of the kind.
    read_at: Option<Time>,
}

impl Noticed {
    fn new(is_incremental: bool) -> Self {
        Self {
            bindings: ExternalChanges::default(),
            rows: is_incremental.then(ChangedRows::default),
            projected: Some(ChangedRows::default()),
            count: 0,
            turnover: Turnover::default(),
            read_at: Some(Time::now()),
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
        self.turnover.notice(table, before.as_ref(), after.as_ref());
        self.count += 1;
        self.projected
            .take_if(|_| network.projection.is_none() || self.count > MOST_PROJECTED_APART);
        if let Some(rows) = &mut self.projected {
            rows.notice(table, before.clone(), after.clone());
        }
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
        self.require_in_force().await?;
        let mut noticed = Noticed::new(false);
        if graph::latest(store).await?.is_none() {
            let packages = skill_folders(&workspace.config.root)?
                .into_iter()
                .map(|(folder, package)| Ok((folder, package?)));
            workspace.registry.add(packages.collect::<Result<_>>()?, "", true, self.actor).await?;
            routes::seed(store, &workspace.config, self.actor).await?;
        }
        let (network, stamp) = (&self.described_network().await?, self.source.stamp());
        let (mut session, bookmark) = match stream_state::mode(workspace).await? {
            SyncMode::Batch => (self.source.read().await?, None),
            mode => {
                let (session, position) = self.feed(network, mode).anchor().await?;
                (session, Some(Bookmark::new(stream_state::basis(workspace, mode), position)))
            }
        };
        let mut notice = |table: &Table, before, after| noticed.row(network, table, before, after);
        let built = graph::build(
            store,
            network,
            (&mut session, stamp),
            actor,
            &|progress| self.notices.progress(progress),
            &mut notice,
        )
        .await;
        let built = built.with_context(|| tr!("no snapshot was taken"))?;
        session.commit().await?;
        let mut report = self.publish(built, noticed, bookmark.as_ref()).await?;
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
        let store = &self.workspace.store;
        // A route in the state is no changed row, and may be any instance's.
        let has_new_routes = routes::any_pending(store).await?;
        let mut noticed = Noticed::new(!has_new_routes);
        self.require_in_force().await?;
        noticed.read_at = noticed.read_at.filter(|_| changes.is_none());
        let mut notice = |table: &Table, before, after| noticed.row(network, table, before, after);
        let built = match changes {
            None => {
                let stamp = self.source.stamp();
                let mut session = self.source.read().await?;
                let source = (&mut session, stamp);
                let built =
                    graph::build(store, network, source, STREAM, &|_| {}, &mut notice).await?;
                session.commit().await?;
                Some(built)
            }
            Some(changes) if changes.is_empty() => None,
            Some(changes) => {
                Some(graph::amend(store, network, changes, STREAM, &mut notice).await?)
            }
        };
        if let Some(built) = built.filter(|built| built.differs() || has_new_routes) {
            return self.publish(built, noticed, Some(bookmark)).await.map(drop);
        }
        let mut tx = store.begin().await?;
        stream_state::save(&mut tx, Some(bookmark)).await?;
        tx.commit().await
    }

    /// The caller holds the build lock, without which no other definition comes into force.
    async fn require_in_force(&self) -> Result<()> {
        if let Some(why) = self.workspace.why_not_in_force(&self.workspace.store).await? {
            bail!(why);
        }
        Ok(())
    }

    async fn publish(
        &self,
        built: Built,
        Noticed { mut bindings, mut rows, projected, mut turnover, read_at, .. }: Noticed,
        bookmark: Option<&Bookmark>,
    ) -> Result<BuildReport> {
        let (workspace, mut view) =
            (self.workspace, built.view(&self.workspace.store, &self.workspace.network));
        bindings.work_out(&view).await?;
        turnover.rows_before = graph::counts(view.store, view.version - 1).await?;
        turnover.rows = built.counts.clone();
        // An alert that resolved in doubt has to be judged when the doubt ends, changed or not.
        if !doubt::in_force(view.store).await?.is_empty() {
            rows = None;
        }
        let update = self.project(&mut view, projected.as_ref(), read_at).await?;
        let mut affected = None;
        let findings = match rows.filter(|_| !update.is_whole) {
            Some(mut rows) => {
                rows.further = update.affected(workspace);
                let is_read = |of: &str, _: &str, _: Option<&str>| self.may_be_read(of);
                affected = Some(rows.affected(&view, &is_read).await?);
                alert::evaluate_some(&view, &workspace.rules, rows).await?
            }
            None => {
                let total =
                    built.count_of(|id| workspace.rules.iter().any(|rule| rule.object_type == id));
                alert::evaluate(&view, &workspace.rules, &|done| {
                    self.notices.progress(Progress { label: tr!("alerts"), done, total })
                })
                .await?
            }
        };

        let mut tx = workspace.store.begin().await?;
        built.publish(&mut tx).await?;
        update.save(&mut tx).await?;
        crate::action::runner::orders::mark_projected(&mut tx, &update.runs, update.began).await?;
        bindings.record(&mut tx, view.version).await?;
        stream_state::save(&mut tx, bookmark).await?;
        if read_at.is_some() {
            holds::note_full_read(&mut tx).await?;
        }
        turnover.note_unjudged(&mut tx).await?;
        let follows_source = bookmark.is_some();
        let review =
            Review { workspace, view: &view, read_at, follows_source, turnover: &turnover };
        let (mut tx, judged) = record(tx, review, &findings, affected.as_ref()).await?;

        let crate::domain::protocol::SnapshotSummary { snapshot, added, changed, removed, .. } =
            built.summary;
        let warnings = [built.warnings, judged.warnings].concat();
        let report = BuildReport { snapshot, added, changed, removed, warnings, ..judged };
        tx.announce(EventKind::Snapshot, &report)?;
        tx.commit().await?;
        Ok(report)
    }

    /// An order that this snapshot is the first to show must not count twice, so that is found out first.
    async fn project(
        &self,
        view: &mut View<'_>,
        changed: Option<&ChangedRows>,
        read_at: Option<Time>,
    ) -> Result<Update> {
        let (workspace, mut moved) = (self.workspace, HashMap::new());
        if workspace.network.projection.is_some() {
            let mut affected = None;
            if let Some(rows) = changed.filter(|_| read_at.is_none()) {
                affected = Some(rows.affected(view, &|of, _, _| self.may_be_read(of)).await?);
            }
            let turnover = &Turnover::default();
            let review = Review { workspace, view, read_at, follows_source: false, turnover };
            moved = review.foresee_orders(affected.as_ref()).await?;
        }
        Box::pin(Update::work_out(workspace, view, changed, &moved)).await
    }

    /// What the next snapshot would change, with the source as `session` has it. Nothing of it stays.
    pub async fn try_out(&self, _held: &Lock, session: &mut Session) -> Result<WhatIf> {
        let (workspace, store) = (self.workspace, &self.workspace.store);
        self.require_in_force().await?;
        let (network, mut noticed) = (&*workspace.network, Noticed::new(false));
        let mut notice = |table: &Table, before, after| noticed.row(network, table, before, after);
        let source = (session, String::new());
        let built = graph::build(store, network, source, self.actor, &|_| {}, &mut notice).await?;
        let mut view = built.view(store, network);
        let update = self.project(&mut view, noticed.projected.as_ref(), noticed.read_at).await?;
        let what_if = super::what_if::compare(workspace, &view, &update).await?;
        graph::take_back(store, view.version).await.map(|()| what_if)
    }

    /// By a rule, or by whichever skill an instance is bound to.
    fn may_be_read(&self, object_type: &str) -> bool {
        !self.workspace.network.binds_in_state(object_type)
            || self.workspace.rules.iter().any(|rule| rule.object_type == object_type)
    }

    /// Puts the latest snapshot to the rules again, as time has passed or the rules have changed.
    /// Without `all`, only what lies beneath a changed order is judged.
    pub async fn judge_again(&self, _held: &Lock, all: bool) -> Result<()> {
        self.require_in_force().await?;
        let (workspace, mut rows) = (self.workspace, ChangedRows::default());
        let mut view = workspace.latest_view().await?;
        let update =
            Box::pin(Update::work_out(workspace, &mut view, Some(&rows), &HashMap::new())).await?;
        rows.further = update.affected(workspace);
        let (view, affected) = (&view, (!all && !update.is_whole).then(|| rows.further.clone()));
        let mut findings = match affected {
            Some(_) => alert::evaluate_some(view, &workspace.rules, rows).await?,
            None => alert::evaluate(view, &workspace.rules, &|_| {}).await?,
        };
        findings.is_of_new_data = false;
        let mut turnover = Turnover::none(view).await?;
        let follows_source = stream_state::mode(workspace).await? != SyncMode::Batch;
        let mut tx = workspace.store.begin().await?;
        update.save(&mut tx).await?;
        crate::action::runner::orders::mark_projected(&mut tx, &update.runs, update.began).await?;
        turnover.note_unjudged(&mut tx).await?;
        let review = Review { workspace, view, read_at: None, follows_source, turnover: &turnover };
        record(tx, review, &findings, affected.as_ref()).await?.0.commit().await
    }
}

/// Brings alerts, doubts, cases and waiting runs in line with the findings. The report has their part.
async fn record(
    mut tx: Tx,
    review: Review<'_>,
    findings: &Findings<'_>,
    affected: Option<&Affected>,
) -> Result<(Tx, BuildReport)> {
    let Review { workspace, view, .. } = review;
    if doubt::is_doubtful(&doubt::in_force(&mut tx).await?) {
        grace::extend(&mut tx).await?;
    }
    let tally = alert::reconcile(&mut tx, view, findings).await?;
    alert::outside::recognise(&mut tx, view).await?;
    if affected.is_none() {
        tx.set(JUDGED_AT, &Time::now().0.to_string()).await?;
        tx.set(JUDGED_BY, &workspace.meaning).await?;
    }
    let (mut tx, doubts) = review.of_cases(tx, affected).await?;
    if doubt::is_doubtful(&doubts.in_force) {
        grace::grant(&mut tx, &tally.resolved).await?;
    } else {
        grace::lift(&mut tx, view, findings).await?;
    }
    let report = BuildReport {
        alerts_opened: tally.opened,
        alerts_resolved: tally.resolved.len(),
        not_evaluated: findings.not_evaluated.len(),
        warnings: doubts.raised.iter().map(|doubt| doubt.explanation().to_string()).collect(),
        ..BuildReport::default()
    };
    Ok((runner::withdraw_moot(workspace, tx).await?, report))
}
