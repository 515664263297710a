//! The loops of a long-lived process: following others, watching the source, dispatching.

use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::time::{sleep, timeout};

use super::Engine;
use crate::config::DispatchMode;
use crate::graph::{self, Snapshot};
use crate::protocol::{Notice, Time};
use crate::store::dialect::Watcher;

const SOURCE_EVERY: Duration = Duration::from_millis(500);
const RECOVER_EVERY: Duration = Duration::from_secs(2);
const DISPATCH_EVERY: Duration = Duration::from_secs(2);
/// A stamp that no source has.
const SUSPECT: &str = "?";
const AFTER_TROUBLE: Duration = Duration::from_secs(5);

/// What was last found out about the source.
#[derive(Clone, Default, PartialEq)]
pub struct SourceWatch {
    /// A loop keeps this current, so a request need not read the source.
    kept: bool,
    stamp: String,
    at: Time,
    /// The digest of its rows at that stamp, or why they could not be read.
    content: Option<Result<String, String>>,
}

impl Engine {
    /// Only tells of changes, and makes none.
    pub fn keep_listening(self: &Arc<Self>) {
        self.repeat(|engine| async move { engine.follow().await });
    }

    pub fn keep_watch(self: &Arc<Self>) {
        if std::mem::replace(&mut self.source_watch().kept, true) {
            return;
        }
        self.keep_listening();
        self.repeat(|engine| async move { engine.watch_source().await });
        self.repeat(|engine| async move { engine.follow_stream().await });
        if !self.options.read_only {
            self.repeat(|engine| async move {
                sleep(RECOVER_EVERY).await;
                engine.executor.recover().await
            });
            self.repeat(|engine| async move {
                sleep(RECOVER_EVERY).await;
                engine.record_source_writes_if_due().await
            });
        }
        if !self.options.read_only && self.executor.config.webhooks.outgoing.is_some() {
            self.repeat(|engine| async move { engine.announce_waiting().await });
        }
        if !self.options.read_only && self.executor.config.dispatch == DispatchMode::Auto {
            self.repeat(|engine| async move { engine.dispatch_when_due().await });
        }
    }

    pub(super) fn keeps_watch(&self) -> bool {
        self.source_watch().kept
    }

    /// After a write of its own, since a server's stamp does not show it.
    pub(super) fn suspect_source(&self) {
        self.source_watch().stamp = SUSPECT.to_owned();
    }

    /// Rounds never overlap, and a failed one is reported and followed by a pause.
    fn repeat<F: Future<Output = Result<()>> + Send>(
        self: &Arc<Self>,
        round: impl Fn(Arc<Self>) -> F + Send + 'static,
    ) {
        let engine = Arc::clone(self);
        self.loops.lock().unwrap_or_else(PoisonError::into_inner).spawn(async move {
            loop {
                if let Err(error) = round(Arc::clone(&engine)).await {
                    tracing::warn!("{error:#}");
                    engine.notify(Notice::Trouble(format!("{error:#}")));
                    sleep(AFTER_TROUBLE).await;
                }
            }
        });
    }

    async fn follow(&self) -> Result<()> {
        let mut watcher = Watcher::new(&self.executor.store).await?;
        loop {
            watcher.changed().await?;
            self.notify(Notice::Changed);
        }
    }

    async fn watch_source(&self) -> Result<()> {
        let mut commits = self.executor.store.commits();
        loop {
            let (before, started) = (self.source_watch().clone(), Instant::now());
            if before.stamp != self.source.stamp()
                && self.sync_mode().await? == crate::protocol::SyncMode::Batch
                && let Some(snapshot) = graph::latest(&self.executor.store).await?
                && self.look_at_source(&snapshot).await != before
            {
                self.notify(Notice::Changed);
            }
            // Reading a large, busy source may take a tenth of the time at most.
            sleep(started.elapsed() * 9).await;
            timeout(SOURCE_EVERY, commits.changed()).await.ok();
        }
    }

    async fn dispatch_when_due(&self) -> Result<()> {
        let (mut notices, started) = (self.notices(), Instant::now());
        let brakes = self
            .executor
            .brakes()
            .await
            .ok()
            .filter(|brakes| !brakes.paused && brakes.stopped.is_none());
        let idle = brakes.is_none() || self.dispatch().await?.is_empty();
        // A pass that found nothing to do may take a hundredth of the time at most.
        if idle {
            sleep((started.elapsed() * 99).min(Duration::from_secs(30))).await;
        }
        timeout(DISPATCH_EVERY, notices.recv()).await.ok();
        Ok(())
    }

    /// Whether the source is ahead of `snapshot`, and why it cannot be read, if it cannot.
    pub(super) async fn source_state(&self, snapshot: &Snapshot) -> (bool, Option<String>) {
        let known = self.source_watch().clone();
        let known = if known.kept { known } else { self.look_at_source(snapshot).await };
        match known.content {
            _ if self.source.file().is_some() && self.source.stamp() == snapshot.stamp => {
                (false, None)
            }
            // It was read before this snapshot was taken.
            _ if known.at < snapshot.at => (false, None),
            Some(Ok(content)) => (content != snapshot.content, None),
            Some(Err(trouble)) => (false, Some(trouble)),
            None => (false, None),
        }
    }

    /// Reads the rows only if the file has been touched since the snapshot.
    async fn look_at_source(&self, snapshot: &Snapshot) -> SourceWatch {
        let stamp = self.source.stamp();
        let at = Time::now();
        let content = match stamp == snapshot.stamp && self.source_watch().stamp != SUSPECT {
            true => Ok(snapshot.content.clone()),
            false => graph::content_digest(&self.source, &self.executor.network)
                .await
                .map_err(|error| format!("{error:#}")),
        };
        let mut watch = self.source_watch();
        (watch.stamp, watch.content, watch.at) = (stamp, Some(content), at);
        watch.clone()
    }

    fn source_watch(&self) -> MutexGuard<'_, SourceWatch> {
        self.source_watch.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
