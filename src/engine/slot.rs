//! PostgreSQL's replication slot lasts only as long as streaming does. An idle one would make the
//! source keep its log until its disk is full.

use anyhow::{Context, Result, ensure};

use super::build::{BUILD_LOCK, Builder};
use super::stream_state;
use crate::config::SourceAddress;
use crate::data::source::feed;
use crate::data::store;
use crate::domain::protocol::SyncMode;
use crate::routing::workspace::Workspace;
use crate::support::words::tr;

/// The setting that is there from before a slot is made until it is known to be gone.
const MAY_EXIST: &str = "slot_may_exist";

/// Notes that streaming has begun, or drops the slot once it has ended. It is cheap otherwise.
pub async fn keep_to_the_mode(builder: Builder<'_>) -> Result<()> {
    let workspace = builder.workspace;
    if is_left_over(workspace).await? {
        remove(builder).await.with_context(|| left_over(workspace))?;
    } else if is_in_use(workspace).await? && !may_exist(workspace).await? {
        let mut tx = workspace.store.begin().await?;
        tx.set(MAY_EXIST, "true").await?;
        tx.commit().await?;
    }
    Ok(())
}

/// Whether there was one.
pub async fn remove(builder: Builder<'_>) -> Result<bool> {
    let workspace = builder.workspace;
    // Only a build makes a slot.
    let _no_builds = workspace.store.lock(BUILD_LOCK).await?;
    ensure!(
        !is_in_use(workspace).await?,
        tr!("the stream would make the slot again; switch to batch first, with `sync batch`")
    );
    let existed = feed::drop_slot(builder.source, &workspace.config.source.slot).await?;
    let mut tx = workspace.store.begin().await?;
    tx.unset(MAY_EXIST).await?;
    tx.commit().await.map(|()| existed)
}

pub async fn warning(workspace: &Workspace) -> Result<Option<String>> {
    Ok(is_left_over(workspace).await?.then(|| left_over(workspace)))
}

fn left_over(workspace: &Workspace) -> String {
    tr!(
        "streaming has ended, but the source keeps its log for the slot {slot} until \
         `sync drop-slot` succeeds",
        slot = workspace.config.source.slot
    )
}

/// A process whose files are out of date does not know the mode.
async fn is_left_over(workspace: &Workspace) -> Result<bool> {
    Ok(is_postgres(workspace)
        && may_exist(workspace).await?
        && !is_in_use(workspace).await?
        && workspace.why_not_in_force(&workspace.store).await?.is_none())
}

async fn is_in_use(workspace: &Workspace) -> Result<bool> {
    Ok(is_postgres(workspace) && stream_state::mode(workspace).await? == SyncMode::Streaming)
}

async fn may_exist(workspace: &Workspace) -> Result<bool> {
    Ok(store::setting(&workspace.store, MAY_EXIST).await?.is_some())
}

fn is_postgres(workspace: &Workspace) -> bool {
    matches!(workspace.config.source.address, Some(SourceAddress::Postgres(_)))
}
