//! What is on record of the stream: the mode in force, the place reached, and any trouble.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::build::Builder;
use super::health::STUCK_AFTER;
use super::slot;
use super::stream::CONFIRM_EVERY;
use crate::data::source::feed::Position;
use crate::data::store::audit::{self, NewEntry};
use crate::data::store::{self, Store, Tx};
use crate::domain::protocol::{StreamStatus, SyncMode, Time, ask};
use crate::routing::workspace::Workspace;

const BOOKMARK: &str = "stream_bookmark";
const TROUBLE: &str = "stream_trouble";
/// The mode that a person switched to, and the config's mode then. Editing the config's voids it.
const SWITCHED: &str = "sync_switched";
pub const FOLLOWER_LOCK: &str = "follow";

/// The place in the stream that the latest snapshot stands for. It commits with that snapshot.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bookmark {
    /// New with each full read, which tells a follower that its own place is void.
    pub epoch: String,
    /// The source, network and rules that it is for.
    pub basis: String,
    pub position: Position,
    /// From the last transaction's commit to its being taken in.
    pub lag_ms: Option<i64>,
}

impl Bookmark {
    pub fn new(basis: String, position: Position) -> Self {
        Self { epoch: uuid::Uuid::new_v4().to_string(), basis, position, lag_ms: None }
    }
}

pub async fn bookmark(store: &Store) -> Result<Option<Bookmark>> {
    Ok(store::setting(store, BOOKMARK)
        .await?
        .map(|text| serde_json::from_str(&text))
        .transpose()?
        .flatten())
}

/// Getting anywhere ends any trouble.
pub async fn save(tx: &mut Tx, bookmark: Option<&Bookmark>) -> Result<()> {
    tx.set(BOOKMARK, &serde_json::to_string(&bookmark)?).await?;
    tx.set(TROUBLE, "").await?;
    tx.set(crate::data::graph::CURRENT_AT, &bookmark.map_or(0, |_| Time::now().0).to_string()).await
}

pub async fn mode(workspace: &Workspace) -> Result<SyncMode> {
    mode_in_force(&workspace.store, workspace.config.source.sync).await
}

pub async fn mode_in_force(store: &Store, configured: SyncMode) -> Result<SyncMode> {
    Ok(switch(store)
        .await?
        .filter(|[_, from]| *from == configured)
        .map_or(configured, |[to, _]| to))
}

async fn switch(store: &Store) -> Result<Option<[SyncMode; 2]>> {
    let stored = store::setting(store, SWITCHED).await?;
    Ok(stored.map(|text| serde_json::from_str(&text)).transpose()?.flatten())
}

pub async fn trouble(store: &Store) -> Result<Option<String>> {
    Ok(store::setting(store, TROUBLE).await?.filter(|trouble| !trouble.is_empty()))
}

/// For good, or editing the config back would bring the switch back too.
pub async fn forget_void_switch(workspace: &Workspace) -> Result<()> {
    if switch(&workspace.store).await?.is_none_or(|[_, from]| from == workspace.config.source.sync)
    {
        return Ok(());
    }
    let mut tx = workspace.store.begin().await?;
    tx.set(SWITCHED, "null").await?;
    tx.commit().await
}

/// A follower that is suspended keeps its turn, and reports nothing.
pub async fn is_follower_stalled(workspace: &Workspace, mode: SyncMode) -> Result<bool> {
    let is_silent = trouble(&workspace.store).await?.is_none();
    Ok(is_silent
        && is_confirmation_overdue(workspace).await?
        && valid_bookmark(workspace, mode).await?.is_some())
}

/// Whether the last try to follow the source failed, or the follower has long stood still.
pub async fn is_down(workspace: &Workspace, mode: SyncMode) -> Result<bool> {
    Ok(trouble(&workspace.store).await?.is_some()
        || (unconfirmed_for(workspace).await? > STUCK_AFTER
            && valid_bookmark(workspace, mode).await?.is_some()))
}

async fn is_confirmation_overdue(workspace: &Workspace) -> Result<bool> {
    Ok(unconfirmed_for(workspace).await? > CONFIRM_EVERY.mul_f32(1.5))
}

async fn unconfirmed_for(workspace: &Workspace) -> Result<Duration> {
    let confirmed = store::setting(&workspace.store, crate::data::graph::CURRENT_AT).await?;
    Ok(Time(confirmed.and_then(|at| at.parse().ok()).unwrap_or(0)).age(Time::now()))
}

/// For every process of the workspace. A source that cannot stream is refused.
pub async fn switch_to(
    builder: Builder<'_>,
    ask::SwitchSync { streaming, polling }: ask::SwitchSync,
) -> Result<SyncMode> {
    let workspace = builder.workspace;
    let configured = workspace.config.source.sync;
    let mode = match configured {
        _ if polling => SyncMode::Polling,
        _ if !streaming => SyncMode::Batch,
        SyncMode::Kafka => SyncMode::Kafka,
        _ => SyncMode::Streaming,
    };
    if streaming {
        let obstacles = builder.feed(&workspace.network, mode).try_out().await?;
        ensure!(obstacles.is_empty(), obstacles.join("\n"));
    }
    let mut tx = workspace.store.begin().await?;
    tx.set(SWITCHED, &serde_json::to_string(&[mode, configured])?).await?;
    audit::record(
        &mut tx,
        NewEntry {
            actor: builder.actor,
            action: "sync",
            subject: mode.to_string(),
            ..NewEntry::default()
        },
    )
    .await?;
    tx.commit().await?;
    slot::keep_to_the_mode(builder).await?;
    Ok(mode)
}

/// A change to any of these makes a bookmark void, so that every alert is evaluated again.
pub fn basis(workspace: &Workspace, mode: SyncMode) -> String {
    let source = &workspace.config.source;
    let address = source.address.as_ref().map(ToString::to_string);
    // The number rises whenever a release spells or joins the same rows in another way.
    let basis = format!("2 {mode} {address:?} {} {}", source.slot, workspace.meaning);
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(basis.as_bytes()))
}

pub async fn valid_bookmark(workspace: &Workspace, mode: SyncMode) -> Result<Option<Bookmark>> {
    Ok(bookmark(&workspace.store)
        .await?
        .filter(|bookmark| bookmark.basis == basis(workspace, mode)))
}

pub async fn record_trouble(workspace: &Workspace, trouble: &str) -> Result<()> {
    let store = &workspace.store;
    if store::setting(store, TROUBLE).await?.unwrap_or_default() == trouble {
        return Ok(());
    }
    if !trouble.is_empty() {
        tracing::warn!(cause = trouble, "the stream is down");
    }
    let mut tx = store.begin().await?;
    tx.set(TROUBLE, trouble).await?;
    tx.commit().await
}

pub async fn status(
    workspace: &Workspace,
    mode: SyncMode,
    keeps_watch: bool,
) -> Result<Option<StreamStatus>> {
    if mode == SyncMode::Batch {
        return Ok(None);
    }
    let trouble = trouble(&workspace.store).await?;
    let bookmark = valid_bookmark(workspace, mode).await?;
    // A lone command has just caught up, whether or not that left a trace.
    let is_behind = keeps_watch && is_confirmation_overdue(workspace).await?;
    Ok(Some(StreamStatus {
        connected: bookmark.is_some() && trouble.is_none() && !is_behind,
        lag_ms: bookmark.and_then(|bookmark| bookmark.lag_ms).filter(|_| mode != SyncMode::Polling),
        trouble,
    }))
}
