//! Imports a file into the source, and catches up on writes to the source that lack their record.
//!
//! As with a binding change, the audit entry is put aside in the state before the source commits.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Engine;
use super::build::{BUILD_LOCK, HAS_IMPORTS};
use crate::binding::Unrecorded;
use crate::failure::{self, Kind};
use crate::protocol::{ImportReport, ask};
use crate::source::import;
use crate::store::audit::{self, Deed};
use crate::store::{self, Lock, Store};
use crate::words::tr;

const SETTING: &str = "unrecorded_import";
/// Nothing in the source shows whether it took an import, so a late entry says that it is late.
const LATE: &str = "recorded later, without the source's confirmation";

#[derive(Serialize, Deserialize)]
struct Entry {
    actor: String,
    table: String,
    detail: String,
}

impl Entry {
    async fn record(self, store: &Store, reason: Option<&str>) -> Result<()> {
        let deed = Deed {
            actor: &self.actor,
            action: "import",
            subject: self.table,
            detail: self.detail,
            reason,
            change: None,
        };
        let mut tx = store.begin().await?;
        audit::record(&mut tx, deed).await?;
        tx.set(HAS_IMPORTS, "true").await?;
        tx.unset(SETTING).await?;
        tx.commit().await
    }
}

impl Engine {
    pub(super) async fn import(&self, request: &ask::Import) -> Result<ImportReport> {
        self.require_upload(request.content.as_deref())?;
        let store = &self.executor.store;
        let _alone = self.build_lock().await?;
        let mut session = self.source.write().await?;
        let progress = |progress| self.progress(progress);
        let mut report =
            import::apply(&mut session, &self.executor.network, request, &progress).await?;
        if request.dry_run {
            return Ok(report);
        }
        let file = request.path.file_name().unwrap_or_default().display();
        let entry = Entry {
            actor: self.executor.actor.clone(),
            table: report.table.clone(),
            detail: format!("{file}: {} inserted, {} updated", report.inserted, report.updated),
        };
        let mut tx = store.begin().await?;
        tx.set(SETTING, &serde_json::to_string(&entry)?).await?;
        tx.commit().await?;

        if let Err(error) = session.commit().await {
            // A source that went out of reach may have committed all the same.
            if failure::kind_of(&error) != Some(Kind::Unavailable) {
                let mut tx = store.begin().await?;
                tx.unset(SETTING).await?;
                tx.commit().await?;
            }
            return Err(error);
        }
        if let Err(error) = entry.record(store, None).await {
            report.warnings.push(tr!(
                "the source was changed, and the audit entry follows once the state can be \
                 written: {cause}",
                cause = format!("{error:#}")
            ));
        }
        Ok(report)
    }

    /// Whoever takes the build lock does this first, so no snapshot takes our write for another's.
    pub(super) async fn record_source_writes(&self, _held: &Lock) -> Result<()> {
        let store = &self.executor.store;
        if let Some(change) = Unrecorded::find(store).await? {
            change.settle(store, &self.executor.network, &self.source).await?;
        }
        if let Some(text) = store::setting(store, SETTING).await? {
            serde_json::from_str::<Entry>(&text)?.record(store, Some(LATE)).await?;
        }
        Ok(())
    }

    /// It waits for nobody: if the build lock is held, its holder sees to the record.
    pub(super) async fn record_source_writes_if_due(&self) -> Result<()> {
        let store = &self.executor.store;
        let is_due = Unrecorded::find(store).await?.is_some()
            || store::setting(store, SETTING).await?.is_some();
        if is_due && let Some(lock) = store.try_lock(BUILD_LOCK).await? {
            self.record_source_writes(&lock).await?;
        }
        Ok(())
    }
}
