//! Imports a file into the source, and catches up on writes to the source that lack their record.
//!
//! As with a binding change, the audit entry is put aside in the state before the source commits.

pub mod readers;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::as_of::AsOf;
use super::build::{BUILD_LOCK, Builder, HAS_IMPORTS};
use super::stream_state;
use crate::action::runner::holds;
use crate::action::runner::seen::{self, Done};
use crate::data::source::import::{self, FileRow, History, Imported, PastImport};
use crate::data::store::audit::{self, NewEntry};
use crate::data::store::{self, Lock, Store};
use crate::domain::protocol::{ImportReport, SyncMode, Time, ask};
use crate::routing::binding::Unrecorded;
use crate::support::failure::{self, Kind};
use crate::support::words::tr;

const SETTING: &str = "unrecorded_import";
/// Nothing in the source shows whether it took an import, so a late entry says that it is late.
const LATE: &str = "recorded later, without the source's confirmation";

#[derive(Serialize, Deserialize)]
struct Entry {
    actor: String,
    table: String,
    detail: String,
    /// The table's, with this import in it.
    #[serde(default)]
    history: History,
    /// It changed the source, and no stream will take that in.
    #[serde(default)]
    needs_build: bool,
}

/// The name of the setting that holds a table's [`History`].
fn history_setting(table: &str) -> String {
    format!("imports_into:{}", table.to_lowercase())
}

impl Entry {
    async fn record(self, store: &Store, reason: Option<&str>, shown: &[Done]) -> Result<()> {
        let setting = history_setting(&self.table);
        let new_entry = NewEntry {
            actor: &self.actor,
            action: "import",
            subject: self.table,
            detail: self.detail,
            reason,
            change: None,
        };
        let mut tx = store.begin().await?;
        audit::record(&mut tx, new_entry).await?;
        seen::vouch_for(&mut tx, shown).await?;
        tx.set(&setting, &serde_json::to_string(&self.history)?).await?;
        tx.set(HAS_IMPORTS, "true").await?;
        if self.needs_build {
            holds::note_import(&mut tx).await?;
        }
        tx.unset(SETTING).await?;
        tx.commit().await
    }
}

pub async fn import(builder: Builder<'_>, request: &ask::Import) -> Result<ImportReport> {
    let store = &builder.workspace.store;
    let mut as_of = None;
    let alone = builder.lock().await?;
    if let Some(typed) = &request.as_of {
        as_of = Some(AsOf::new(builder.workspace, typed, request).await?);
    }
    let queries = &builder.workspace.config.source.queries;
    let of_type =
        builder.workspace.network.object_types.get(&request.table).map(|found| &found.table);
    let table = of_type.unwrap_or(&request.table);
    if let Some(query) =
        queries.iter().find(|query| query.name.eq_ignore_ascii_case(table) && of_type.is_some())
    {
        anyhow::bail!(tr!(
            "{file} is a query; import into a table that it reads",
            file = query.file
        ));
    }
    let network = &builder.workspace.network;
    let link_table = network.tables().into_iter().find(|described| described.id == table);
    let table = link_table.map_or(table.as_str(), |described| described.name);
    let stored = store::setting(store, &history_setting(table)).await?;
    let mut history: History =
        stored.map_or(Ok(History::default()), |text| serde_json::from_str(&text))?;
    // `--as-of now` does not make last week's file new.
    let times = [request.file_time(), as_of.as_ref().map(|as_of| as_of.time)];
    let time = times.into_iter().flatten().fold(Time::now(), Time::min);
    let mut stakes = readers::stakes(builder.workspace, table).await?;
    stakes.newer = history.newer_than(time);

    let mut session = builder.source.write().await?;
    let progress = |progress| builder.notices.progress(progress);
    let each_row = &mut |row: FileRow| as_of.iter_mut().for_each(|as_of| as_of.notice(&row));
    let Imported { mut report, coverage } =
        import::apply(&mut session, network, request, &stakes, &progress, each_row).await?;
    let mut shown = Vec::new();
    if let Some(as_of) = as_of {
        shown = as_of.shown(request, &mut report)?;
        report.shown = shown.len();
    }
    if request.dry_run {
        let tried = async {
            session.stop_writing(builder.source).await?;
            builder.try_out(&alone, &mut session).await
        };
        match Box::pin(tried).await {
            Ok(what_if) => report.what_if = Some(what_if),
            Err(error) => report.warnings.push(tr!(
                "what it would change is not known: {cause}",
                cause = format!("{error:#}")
            )),
        }
        return Ok(report);
    }
    let file = request.path.file_name().unwrap_or_default().display();
    let absent =
        report.absent_were.map(|done| format!(", {} {done}", report.absent)).unwrap_or_default();
    history.add(PastImport { file: file.to_string(), time, coverage });
    let has_changed = report.inserted > 0
        || report.updated > report.unchanged
        || (report.absent > 0 && report.absent_were.is_some());
    let entry = Entry {
        history,
        needs_build: has_changed && stream_state::mode(builder.workspace).await? == SyncMode::Batch,
        actor: builder.actor.to_owned(),
        table: report.table.clone(),
        detail: format!("{file}: {} inserted, {} updated{absent}", report.inserted, report.updated),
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
    if let Err(error) = entry.record(store, None, &shown).await {
        report.warnings.push(tr!(
            "the source was changed, and the audit entry follows once the state can be \
                 written: {cause}",
            cause = format!("{error:#}")
        ));
    }
    Ok(report)
}

/// Whoever takes the build lock does this first, so no snapshot takes our write for another's.
pub async fn record_source_writes(builder: Builder<'_>, _held: &Lock) -> Result<()> {
    let store = &builder.workspace.store;
    if let Some(change) = Unrecorded::find(store).await? {
        change.settle(store, &builder.workspace.network, builder.source).await?;
    }
    if let Some(text) = store::setting(store, SETTING).await? {
        serde_json::from_str::<Entry>(&text)?.record(store, Some(LATE), &[]).await?;
    }
    Ok(())
}

/// It waits for nobody: if the build lock is held, its holder sees to the record.
pub async fn record_source_writes_if_due(builder: Builder<'_>) -> Result<()> {
    let store = &builder.workspace.store;
    let is_due =
        Unrecorded::find(store).await?.is_some() || store::setting(store, SETTING).await?.is_some();
    if is_due && let Some(lock) = store.try_lock(BUILD_LOCK).await? {
        record_source_writes(builder, &lock).await?;
    }
    Ok(())
}
