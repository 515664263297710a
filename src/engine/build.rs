//! Takes a snapshot. Its alerts and the binding changes it finds are published with it, in one transaction.

use anyhow::{Context, Result, ensure};

use super::Engine;
use super::workspace::skill_folders;
use crate::binding::ExternalChanges;
use crate::protocol::{BuildReport, ImportReport, Problem, Progress, ask};
use crate::source::{self, import};
use crate::store::Lock;
use crate::store::audit::{self, Deed};
use crate::words::tr;
use crate::{alert, graph};

const LISTED_CHANGES: i64 = 50;
/// Set by the first import, after which the workspace is no longer all seed data.
pub const HAS_IMPORTS: &str = "has_imports";

impl Engine {
    /// One builder at a time, in any process. Whoever writes the source takes it too.
    pub(super) async fn build_lock(&self) -> Result<Lock> {
        self.executor.store.locks().take("build").await
    }

    pub(super) async fn ensure_snapshot(&self) -> Result<()> {
        if graph::latest(&self.executor.store).await?.is_none() {
            let lock = self.build_lock().await?;
            if graph::latest(&self.executor.store).await?.is_none() {
                self.build(&lock).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn build(&self, _held: &Lock) -> Result<BuildReport> {
        let (executor, store, network) = (&self.executor, &self.executor.store, &*self.executor.network);
        if graph::latest(store).await?.is_none() {
            let packages =
                skill_folders(&executor.config.root)?.into_iter().map(|(folder, package)| Ok((folder, package?)));
            executor.registry.add(packages.collect::<Result<_>>()?, true, &executor.actor).await?;
        }

        let stamp = self.source.stamp();
        let mut session = self.source.read().await?;
        let mut described = network.clone();
        Problem::refuse(&source::describe(&mut session, &mut described).await?)?;
        let widths = |network: &crate::bkn::Network| {
            network.tables().iter().map(|table| table.properties.len()).collect::<Vec<_>>()
        };
        ensure!(
            widths(&described) == widths(network),
            tr!("a link table's columns have changed since Signalbox started; start it again")
        );

        let mut external = ExternalChanges::default();
        let mut notice = |table: &crate::bkn::Table, before: Option<&_>, after: Option<&_>| {
            external.notice(network, table, before, after)
        };
        let built = graph::build(
            store,
            network,
            (session, stamp),
            &executor.actor,
            &|progress| self.progress(progress),
            &mut notice,
        )
        .await;
        let built = built.with_context(|| tr!("no snapshot was taken"))?;
        let view = executor.view(built.summary.snapshot);
        external.work_out(&view).await?;
        let total = built.count_of(|id| executor.rules.iter().any(|rule| rule.object_type == id));
        let findings = alert::evaluate(&view, &executor.rules, &|done| {
            self.progress(Progress { label: tr!("alerts"), done, total })
        })
        .await?;
        let not_evaluated = findings.not_evaluated.len();

        let mut tx = store.begin().await?;
        built.publish(&mut tx).await?;
        let tally = alert::reconcile(&mut tx, &view, findings).await?;
        external.record(&mut tx, view.version).await?;
        executor.withdraw_moot(&mut tx).await?;
        tx.commit().await?;

        Ok(BuildReport {
            snapshot: view.version,
            added: built.summary.added,
            changed: built.summary.changed,
            removed: built.summary.removed,
            changes: graph::differences(store, view.version, None, LISTED_CHANGES).await?,
            alerts_opened: tally.opened,
            alerts_resolved: tally.resolved,
            not_evaluated,
            warnings: built.warnings,
        })
    }

    pub(super) async fn import(&self, request: &ask::Import) -> Result<ImportReport> {
        let _alone = self.build_lock().await?;
        let mut session = self.source.write().await?;
        let report =
            import::apply(&mut session, &self.executor.network, request, &|progress| self.progress(progress)).await?;
        if request.dry_run {
            return Ok(report);
        }
        let mut tx = self.executor.store.begin().await?;
        let file = request.path.file_name().unwrap_or_default().display();
        let detail = format!("{file}: {} inserted, {} updated", report.inserted, report.updated);
        audit::record(
            &mut tx,
            Deed {
                actor: &self.executor.actor,
                action: "import",
                subject: report.table.clone(),
                detail,
                ..Deed::default()
            },
        )
        .await?;
        tx.set(HAS_IMPORTS, "true").await?;
        session.commit().await?;
        tx.commit().await?;
        Ok(report)
    }
}
