//! Keeps a process on its workspace's files as they are edited, with an engine for each definition.
//!
//! It looks at the files each second. After a good edit it swaps in a new engine, which shares the
//! state and the runs in hand with the old one. The state holds a digest of the definition in
//! force, which changes only under the build lock.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use walkdir::WalkDir;

use super::{Engine, Options, columns, loops};
use crate::domain::protocol::Notice;
use crate::support::words::tr;

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// An editor may write a file in several goes.
const QUIET_FOR: Duration = Duration::from_millis(200);

/// Each file's path, size and time.
type Stamp = Vec<(std::path::PathBuf, u64, Option<SystemTime>)>;

pub struct Host {
    engine: Mutex<Arc<Engine>>,
    /// The files as they were last read, and when they were last looked at.
    seen: tokio::sync::Mutex<(Stamp, Instant)>,
}

impl Host {
    pub async fn open(root: &Path, options: Options) -> Result<Arc<Self>> {
        let seen = (stamp(root), Instant::now()).into();
        Ok(Arc::new(Self { engine: Engine::open(root, options).await?.into(), seen }))
    }

    pub fn engine(&self) -> Arc<Engine> {
        Arc::clone(&self.engine.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Starts the background loops, and looks at the files for as long as the process lasts.
    pub fn keep_watch(self: &Arc<Self>) {
        if loops::start_all(&self.engine()) {
            tokio::spawn(watch(Arc::downgrade(self)));
        }
    }

    /// For a process that keeps no watch, before each request. It is cheap.
    pub async fn take_up_edits_if_due(self: &Arc<Self>) {
        if !self.engine().source_watch.is_kept() {
            self.take_up_edits().await;
        }
        if self.lacks_columns().await {
            let host = Arc::clone(self);
            // In a task, so that an asker who stops waiting cannot leave the loops stopped.
            tokio::spawn(async move { host.take_up_columns().await }).await.ok();
        }
    }

    /// Files that could not be taken up are tried again only once they have been edited.
    async fn lacks_columns(&self) -> bool {
        let engine = self.engine();
        let are_files_good = engine.definition_trouble.borrow().is_none();
        // A state that cannot be read fails the request itself.
        are_files_good && Box::pin(columns::are_outgrown(&engine)).await.unwrap_or(false)
    }

    async fn take_up_columns(&self) {
        let _alone = self.seen.lock().await;
        if self.lacks_columns().await {
            self.reopen(&self.engine()).await;
        }
    }

    async fn take_up_edits(&self) {
        let Ok(mut seen) = self.seen.try_lock() else { return };
        if seen.1.elapsed() < LOOK_EVERY {
            return;
        }
        seen.1 = Instant::now();
        let old = self.engine();
        let root = &old.workspace.config.root;
        let found = stamp(root);
        if found == seen.0 {
            return;
        }
        tokio::time::sleep(QUIET_FOR).await;
        if found != stamp(root) {
            return;
        }
        seen.0 = found;
        self.reopen(&old).await;
    }

    async fn reopen(&self, old: &Engine) {
        let trouble = Box::pin(self.replace(old)).await.err().map(|error| {
            let cause = format!("{error:#}");
            tr!("the edited files are not in use, and the last good ones are: {cause}", cause)
        });
        match &trouble {
            Some(trouble) => old.notices.send(Notice::Trouble(trouble.clone())),
            None => tracing::info!("took up the edited definition"),
        }
        trouble.iter().for_each(|trouble| tracing::warn!("{trouble}"));
        old.definition_trouble.send_replace(trouble);
        old.notices.send(Notice::Changed);
    }

    async fn replace(&self, old: &Engine) -> Result<()> {
        let new = old.reopen().await?;
        let is_kept = old.source_watch.is_kept();
        if is_kept {
            old.stop_loops().await;
        }
        // Once the process is closing, no loop starts.
        if is_kept && !*old.in_flight.read().await {
            loops::start_all(&new);
        }
        *self.engine.lock().unwrap_or_else(PoisonError::into_inner) = new;
        Ok(())
    }
}

async fn watch(host: Weak<Host>) {
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let Some(host) = host.upgrade() else { return };
        host.take_up_edits().await;
        host.take_up_columns().await;
        columns::take_snapshot_if_due(&host.engine()).await;
    }
}

fn stamp(root: &Path) -> Stamp {
    let walk = |folder| WalkDir::new(root.join(folder)).follow_links(true).sort_by_file_name();
    let entries =
        ["config", "bkn", crate::config::QUERIES_FOLDER].into_iter().flat_map(walk).flatten();
    // Not an editor's scratch files, a draft, or a database that lies beside the config.
    let is_definition = |entry: &walkdir::DirEntry| {
        let kind = entry.path().extension().unwrap_or_default();
        !entry.path().ends_with(super::rule_preview::DRAFT)
            && ["yaml", "json", "md", "bkn", "sql"]
                .iter()
                .any(|known| kind.eq_ignore_ascii_case(known))
    };
    let stamp_of = |entry: walkdir::DirEntry| {
        let about = entry.metadata().ok()?;
        Some((entry.path().strip_prefix(root).ok()?.to_owned(), about.len(), about.modified().ok()))
    };
    entries.filter(is_definition).filter_map(stamp_of).collect()
}
