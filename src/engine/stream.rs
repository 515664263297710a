//! Keeps the snapshot up with the source's stream. One process follows at a time, and any other takes over when it dies.
//!
//! A feed sends whole transactions, or says that it cannot be trusted; the one remedy for that is a
//! fresh read. All waiting transactions go into one version, whose last transaction also stores the
//! position. Only the instances that changed, and those whose rules read a changed row, are
//! evaluated.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tokio::sync::{Mutex, mpsc, watch};
use tokio::time::{sleep, timeout};

use super::build::{Builder, STREAM};
use super::stream_state::{self, Bookmark, FOLLOWER_LOCK, record_trouble, valid_bookmark};
use crate::data::source::feed::{ALTERED, Busy, Event, Feed, Outlet, Stale};
use crate::domain::protocol::{Notice, SyncMode, Time, millis};
use crate::support::words::tr;

/// Transactions that wait to be taken in. All that are waiting go into one snapshot.
const QUEUE: usize = 5000;
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// How often the source is asked where its log ends, which exposes a dead connection or an altered table.
const PROBE_EVERY: Duration = Duration::from_secs(5);
/// How often a quiet stream puts on record that it is still current.
pub(super) const CONFIRM_EVERY: Duration = Duration::from_secs(30);
/// The pause after a step that brought no changes, so that traffic on other tables costs few writes.
const AFTER_NOTHING: Duration = Duration::from_millis(200);
/// The tables are read once Kafka has been silent for so many times `source.every`.
const QUIET_POLLS: u32 = 10;
const RECONNECT_AFTER: Duration = Duration::from_secs(1);
/// Waiting for a table's lock holds up the plant's own writes, so it is not tried often.
const LOCK_AGAIN_AFTER: Duration = Duration::from_secs(20);
/// How long a command waits on a stream that makes no progress.
const PATIENCE: Duration = Duration::from_secs(15);
/// A process that keeps no watch catches up again after this long.
const FRESH_FOR: Duration = Duration::from_secs(1);

pub struct Follower<'e> {
    pub builder: Builder<'e>,
    pub memory: &'e Memory,
}

/// What a process remembers of the stream between requests.
#[derive(Default)]
pub struct Memory {
    caught_up_at: Mutex<Option<Instant>>,
    /// How long a source with no log last took to read, which is its lag.
    last_reread_ms: AtomicI64,
}

impl Follower<'_> {
    /// One round of the background loop: waits for its turn, then follows until something goes wrong or the mode changes.
    pub async fn follow(&self) -> Result<()> {
        let mode = stream_state::mode(self.builder.workspace).await?;
        let workspace = self.builder.workspace;
        let outdated = || workspace.why_not_in_force(&workspace.store);
        let turn = if mode == SyncMode::Batch || outdated().await?.is_some() {
            None
        } else {
            workspace.store.locks().try_take(FOLLOWER_LOCK).await?
        };
        let Some(turn) = turn else {
            if mode != SyncMode::Batch
                && stream_state::is_follower_stalled(self.builder.workspace, mode).await?
            {
                record_trouble(
                    self.builder.workspace,
                    &tr!("the process that follows it is making no progress"),
                )
                .await?;
            }
            // A busy process commits all the time, and that is no reason to look more often.
            sleep(LOOK_EVERY / 10).await;
            timeout(LOOK_EVERY, self.builder.workspace.store.commits().changed()).await.ok();
            return Ok(());
        };
        let switched = async {
            while stream_state::mode(self.builder.workspace).await? == mode
                && outdated().await?.is_none()
            {
                sleep(LOOK_EVERY).await;
            }
            Ok(())
        };
        let followed = tokio::select! {
            followed = self.follow_to(mode, None) => followed,
            switched = switched => switched,
            () = turn.lost() => Ok(()),
        };
        drop(turn);
        if let Err(error) = followed
            && outdated().await?.is_none()
        {
            record_trouble(self.builder.workspace, &format!("{error:#}")).await?;
            let mut pause = if error.is::<Busy>() { LOCK_AGAIN_AFTER } else { RECONNECT_AFTER };
            if mode == SyncMode::Polling {
                pause = workspace.config.source.every.clamp(pause, LOCK_AGAIN_AFTER);
            }
            sleep(pause).await;
        }
        Ok(())
    }

    /// What a lone command does first. If it cannot, it says so and goes on with the snapshot that there is.
    /// False if it has only just done so.
    pub async fn catch_up_if_due(&self, always: bool) -> Result<bool> {
        let mut caught_up_at = self.memory.caught_up_at.lock().await;
        if !always && caught_up_at.is_some_and(|at| at.elapsed() < FRESH_FOR) {
            return Ok(false);
        }
        let mode = stream_state::mode(self.builder.workspace).await?;
        if mode != SyncMode::Batch
            && let Err(error) = self.catch_up(mode).await
        {
            let trouble = format!("{error:#}");
            record_trouble(self.builder.workspace, &trouble).await?;
            self.builder.notices.send(Notice::Trouble(tr!(
                "the snapshot may be out of date, as the stream is down: {trouble}",
                trouble
            )));
        }
        *caught_up_at = Some(Instant::now());
        Ok(true)
    }

    /// The snapshot then has all that the source held when this began.
    pub async fn catch_up(&self, mode: SyncMode) -> Result<()> {
        let network = self.builder.described_network().await?;
        let feed = self.builder.feed(&network, mode);
        self.reach_the_head(feed).await?;
        // Kafka may be behind the tables by any length of time, so it cannot vouch for a call.
        if mode == SyncMode::Kafka && self.builder.workspace.config.backends.any_shown_after() {
            self.compare_with_tables(feed).await?;
        }
        Ok(())
    }

    async fn reach_the_head(&self, feed: Feed<'_>) -> Result<()> {
        let (mode, store) = (feed.mode, &self.builder.workspace.store);
        let head = feed.head_after_commits().await?;
        let (mut mark, mut moved_at) = (None, Instant::now());
        loop {
            let bookmark = valid_bookmark(self.builder.workspace, mode).await?;
            if feed.rereads() {
                let is_current = bookmark
                    .as_ref()
                    .is_some_and(|bookmark| !head.resume.is_null() && bookmark.position == head);
                return if is_current { Ok(()) } else { self.reread(feed).await };
            }
            if let Some(_turn) = store.locks().try_take(FOLLOWER_LOCK).await? {
                return self.follow_to(mode, Some(head.mark)).await;
            }
            let reached = bookmark
                .filter(|bookmark| bookmark.position.schema == head.schema)
                .map(|bookmark| bookmark.position.mark);
            if reached >= Some(head.mark) {
                return Ok(());
            }
            if std::mem::replace(&mut mark, reached) != reached {
                moved_at = Instant::now();
            }
            ensure!(
                moved_at.elapsed() < PATIENCE,
                tr!("the process that follows it is making no progress")
            );
            sleep(Duration::from_millis(10)).await;
        }
    }

    /// Up to the mark `until`, or for good. Whenever the stream cannot be trusted, it reads the tables afresh and goes on.
    async fn follow_to(&self, mode: SyncMode, until: Option<u64>) -> Result<()> {
        let mut rebuilt_at: Option<Instant> = None;
        loop {
            let Some(bookmark) = valid_bookmark(self.builder.workspace, mode).await? else {
                // A stream that goes stale at once must not keep the source busy with reads.
                sleep(
                    rebuilt_at
                        .map_or(Duration::ZERO, |at| RECONNECT_AFTER.saturating_sub(at.elapsed())),
                )
                .await;
                self.builder.build(&self.builder.lock().await?, STREAM).await?;
                rebuilt_at = Some(Instant::now());
                match until {
                    Some(_) => return Ok(()),
                    None => continue,
                }
            };
            let network = self.builder.described_network().await?;
            match self
                .pump(self.builder.feed(&network, mode), bookmark, until)
                .await
                .map_err(anyhow::Error::downcast::<Stale>)
            {
                Ok(true) => return Ok(()),
                Ok(false) => {}
                Err(Err(error)) => return Err(error),
                Err(Ok(Stale(why))) => {
                    let mut tx = self.builder.workspace.store.begin().await?;
                    stream_state::save(&mut tx, None).await?;
                    tx.commit().await?;
                    let trouble = tr!("reading the tables afresh, as {why}", why);
                    tracing::warn!("{trouble}");
                    self.builder.notices.send(Notice::Trouble(trouble));
                }
            }
        }
    }

    /// True once `until` is reached; false if someone else's snapshot has made this bookmark void.
    async fn pump(&self, feed: Feed<'_>, bookmark: Bookmark, until: Option<u64>) -> Result<bool> {
        let (events, queue) = mpsc::channel(QUEUE);
        let (stored, watched) = watch::channel(bookmark.position.mark);
        let from = bookmark.position.clone();
        let needs_feed = until.is_none_or(|until| from.mark < until);
        probe(feed, &bookmark).await?;
        if !needs_feed {
            return self
                .builder
                .take_in(&self.builder.lock().await?, feed.network, Some(Vec::new()), &bookmark)
                .await
                .map(|()| true);
        }
        // When the feed ends, what it had sent is still taken in, so a failure always leaves progress behind.
        let (sending, taking) = (
            feed.follow(from, Outlet { events, stored: watched }),
            self.take_events(feed, bookmark, queue, stored, until),
        );
        tokio::pin!(taking);
        tokio::select! {
            taken = &mut taking => taken,
            ended = sending => taking.await.or(ended.map(|()| false)),
        }
    }

    async fn take_events(
        &self,
        feed: Feed<'_>,
        mut bookmark: Bookmark,
        mut queue: mpsc::Receiver<Event>,
        stored: watch::Sender<u64>,
        until: Option<u64>,
    ) -> Result<bool> {
        let (mut events, mut saved_at, mut probed_at, mut owed) =
            (Vec::new(), None::<Instant>, Instant::now(), None);
        let mut heard_at = Instant::now();
        loop {
            // Waits a little for something that matters before it stores a place alone.
            let matters = |event: &Event| !matches!(event, Event::Commit { changes, .. } if changes.is_empty());
            let is_holding = !events.is_empty() || saved_at.is_none();
            let received = timeout(
                if is_holding { AFTER_NOTHING } else { PROBE_EVERY },
                queue.recv_many(&mut events, QUEUE),
            )
            .await;
            ensure!(received != Ok(0) || !events.is_empty(), "the feed has ended");
            if received.is_ok_and(|count| count > 0)
                && until.is_none()
                && !events.iter().any(matters)
                && saved_at.is_some_and(|at| at.elapsed() < AFTER_NOTHING)
            {
                continue;
            }
            if probed_at.elapsed() >= PROBE_EVERY && !feed.rereads() {
                ensure!(
                    !events.is_empty() || owed.is_none_or(|mark| bookmark.position.mark >= mark),
                    tr!("the source has moved on, and nothing arrives")
                );
                (owed, probed_at) = (Some(probe(feed, &bookmark).await?), Instant::now());
            }
            if !events.is_empty() {
                heard_at = Instant::now();
            } else if feed.mode == SyncMode::Kafka
                && heard_at.elapsed() / QUIET_POLLS >= feed.settings.every
            {
                // A connector that has stopped looks just like a quiet database.
                self.compare_with_tables(feed).await?;
                heard_at = Instant::now();
            }
            if events.is_empty() && saved_at.is_some_and(|at| at.elapsed() < CONFIRM_EVERY) {
                continue;
            }

            let (mut changes, mut is_touched, mut committed_at) = (Vec::new(), false, None);
            for event in events.drain(..) {
                match event {
                    Event::Touched => is_touched = true,
                    Event::Commit { changes: more, position, at } => {
                        committed_at = committed_at.or(at.filter(|_| !more.is_empty()));
                        bookmark.position = position;
                        changes.extend(more);
                    }
                }
            }
            if is_touched {
                self.reread(feed).await?;
            } else {
                let lock = self.builder.lock().await?;
                let on_record = valid_bookmark(self.builder.workspace, feed.mode)
                    .await?
                    .filter(|found| found.epoch == bookmark.epoch || feed.rereads());
                let Some(on_record) = on_record else { return Ok(false) };
                bookmark = if feed.rereads() { on_record } else { bookmark };
                bookmark.lag_ms = committed_at.map(|at| millis(Time::now().since(at))).or(bookmark
                    .lag_ms
                    .filter(|_| saved_at.is_some_and(|at| at.elapsed() < CONFIRM_EVERY)));
                self.builder.take_in(&lock, feed.network, Some(changes), &bookmark).await?;
            }
            stored.send_replace(bookmark.position.mark);
            saved_at = Some(Instant::now());
            if until.is_some_and(|until| bookmark.position.mark >= until) {
                return Ok(true);
            }
        }
    }

    /// Takes in whatever differs in them, and keeps the place in the feed.
    async fn compare_with_tables(&self, feed: Feed<'_>) -> Result<()> {
        let lock = self.builder.lock().await?;
        match valid_bookmark(self.builder.workspace, feed.mode).await? {
            Some(bookmark) => self.builder.take_in(&lock, feed.network, None, &bookmark).await,
            None => self.builder.build(&lock, STREAM).await.map(drop),
        }
    }

    /// For a source with no log. Any process may do it, since the tables themselves say what is new.
    async fn reread(&self, feed: Feed<'_>) -> Result<()> {
        let (started, lock) = (Instant::now(), self.builder.lock().await?);
        let Some(mut bookmark) = valid_bookmark(self.builder.workspace, feed.mode).await? else {
            return self.builder.build(&lock, STREAM).await.map(drop);
        };
        (bookmark.position, bookmark.lag_ms) =
            (feed.head().await?, Some(self.memory.last_reread_ms.load(Ordering::Relaxed)));
        self.builder
            .take_in(&lock, &self.builder.described_network().await?, None, &bookmark)
            .await?;
        self.memory.last_reread_ms.store(millis(started.elapsed()), Ordering::Relaxed);
        Ok(())
    }
}

/// The mark at which the feed ends just now.
async fn probe(feed: Feed<'_>, bookmark: &Bookmark) -> Result<u64> {
    let asking = async {
        // The server's settings may have changed under a running stream. Kafka's head tries all that it needs.
        if feed.mode == SyncMode::Streaming {
            feed.require_no_obstacles().await?;
        }
        feed.head().await
    };
    let answer = timeout(PATIENCE, asking).await.ok();
    let head = answer.with_context(|| tr!("the source did not say where its log ends"))??;
    if head.schema != bookmark.position.schema {
        bail!(Stale(ALTERED.to_owned()));
    }
    if head.mark < bookmark.position.mark {
        bail!(Stale("the source's log has started again".to_owned()));
    }
    Ok(head.mark)
}
