//! Tells whether the source is ahead of the snapshot, in batch mode.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::time::{sleep, timeout};

use super::build::Builder;
use super::stream_state;
use crate::data::graph::{self, Snapshot};
use crate::domain::protocol::{Notice, SyncMode, Time};

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// A stamp that no source has.
const SUSPECT: &str = "?";

#[derive(Default)]
pub struct SourceWatch(Mutex<Known>);

/// What was last found out about the source.
#[derive(Clone, Default, PartialEq)]
struct Known {
    /// A loop keeps this current, so a request need not read the source.
    is_kept: bool,
    stamp: String,
    at: Time,
    /// The digest of its rows at that stamp, or why they could not be read.
    content: Option<Result<String, String>>,
}

impl SourceWatch {
    pub fn is_kept(&self) -> bool {
        self.known().is_kept
    }

    /// Notes that [`Self::keep`] is about to run. False if it already does.
    pub fn begin(&self) -> bool {
        !std::mem::replace(&mut self.known().is_kept, true)
    }

    /// Whether the last look at it failed.
    pub fn is_unreadable(&self) -> bool {
        matches!(self.known().content, Some(Err(_)))
    }

    /// After a write of our own, since a server's stamp does not show it.
    pub fn suspect(&self) {
        self.known().stamp = SUSPECT.to_owned();
    }

    pub async fn keep(&self, builder: Builder<'_>) -> Result<()> {
        let store = &builder.workspace.store;
        let mut commits = store.commits();
        loop {
            let before = self.known().clone();
            let started = Instant::now();
            if before.stamp != builder.source.stamp()
                && stream_state::mode(builder.workspace).await? == SyncMode::Batch
                && let Some(snapshot) = graph::latest(store).await?
                && self.look(builder, &snapshot).await != before
            {
                builder.notices.send(Notice::Changed);
            }
            // Reading a large, busy source may take a tenth of the time at most.
            sleep(started.elapsed() * 9).await;
            timeout(LOOK_EVERY, commits.changed()).await.ok();
        }
    }

    /// Whether the source is ahead of `snapshot`, and why it cannot be read, if it cannot.
    pub async fn state(&self, builder: Builder<'_>, snapshot: &Snapshot) -> (bool, Option<String>) {
        let known = self.known().clone();
        let is_fresh = known.at >= snapshot.at && known.stamp == builder.source.stamp();
        let known =
            if known.is_kept || is_fresh { known } else { self.look(builder, snapshot).await };
        let source = builder.source;
        // To whoever waits for it, a route in the state is like a change in the source.
        if crate::routing::binding::routes::any_pending(&builder.workspace.store)
            .await
            .unwrap_or(false)
        {
            return (true, None);
        }
        match known.content {
            _ if source.file().is_some() && source.stamp() == snapshot.stamp => (false, None),
            // It was read before this snapshot was taken.
            _ if known.at < snapshot.at => (false, None),
            Some(Ok(content)) => (content != snapshot.content, None),
            Some(Err(trouble)) => (false, Some(trouble)),
            None => (false, None),
        }
    }

    /// Reads the rows only if the file has been touched since the snapshot.
    async fn look(&self, builder: Builder<'_>, snapshot: &Snapshot) -> Known {
        let stamp = builder.source.stamp();
        let at = Time::now();
        let content = if stamp == snapshot.stamp && self.known().stamp != SUSPECT {
            Ok(snapshot.content.clone())
        } else {
            let digest = graph::content_digest(builder.source, &builder.workspace.network).await;
            digest.map_err(|error| format!("{error:#}"))
        };
        let mut known = self.known();
        *known = Known { is_kept: known.is_kept, stamp, at, content: Some(content) };
        known.clone()
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
