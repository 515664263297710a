//! What time and edits change with no new data: rules that read the clock, rules that were
//! rewritten, the projection, and cases that are due for a review.

use anyhow::Result;

use super::Engine;
use super::build::{BUILD_LOCK, JUDGED_AT, JUDGED_BY};
use super::stream_state;
use crate::action::runner::review::{AGAIN_AFTER, Review};
use crate::data::{graph, store};
use crate::domain::protocol::{SyncMode, Time};
use crate::routing::alert::doubt::Turnover;
use crate::routing::alert::{Affected, Rule, actions, progress};
use crate::routing::forecast;

/// A lone command in batch mode leaves the rules to `build`, so `is_lasting` is false for it.
pub async fn catch_up(engine: &Engine, is_lasting: bool) -> Result<()> {
    let workspace = &*engine.workspace;
    let store = &workspace.store;
    if graph::latest(store).await?.is_none() || workspace.why_not_in_force(store).await?.is_some() {
        return Ok(());
    }
    let mode = stream_state::mode(workspace).await?;
    let all = (is_lasting || mode != SyncMode::Batch) && is_judgement_due(engine, mode).await?;
    if (all || forecast::is_due(workspace).await?)
        && let Some(lock) = store.try_lock(BUILD_LOCK).await?
    {
        if workspace.fits(&workspace.snapshot().await?) {
            engine.builder().judge_again(&lock, all).await?;
        } else if all {
            engine.builder().build(&lock, &engine.runner.actor).await?;
        }
    }
    if progress::any_review_is_due(store).await? {
        review(engine, mode).await?;
    }
    Ok(())
}

async fn is_judgement_due(engine: &Engine, mode: SyncMode) -> Result<bool> {
    let workspace = &*engine.workspace;
    let judged_by = store::setting(&workspace.store, JUDGED_BY).await?;
    if judged_by.as_ref() != Some(&workspace.meaning) {
        // A stream reads the tables afresh by itself.
        return Ok(mode == SyncMode::Batch);
    }
    if !actions::scheduled(&workspace.store, &workspace.network).await?.0.is_empty() {
        return Ok(true);
    }
    if !workspace.rules.iter().any(Rule::reads_clock) {
        return Ok(false);
    }
    let judged_at = store::setting(&workspace.store, JUDGED_AT).await?.unwrap_or_default();
    Ok(Time(judged_at.parse().unwrap_or(0)).age(Time::now()) >= AGAIN_AFTER)
}

async fn review(engine: &Engine, mode: SyncMode) -> Result<()> {
    let workspace = &*engine.workspace;
    if !workspace.fits(&workspace.snapshot().await?) {
        return Ok(());
    }
    let follows_source = mode != SyncMode::Batch;
    let began = Time::now();
    let is_current = follows_source && engine.follower().catch_up(mode).await.is_ok();
    let tx = workspace.store.begin().await?;
    let view = &workspace.latest_view().await?;
    let (read_at, turnover) = (is_current.then_some(began), &Turnover::none(view).await?);
    let review = Review { workspace, view, read_at, follows_source, turnover };
    review.of_cases(tx, Some(&Affected::new())).await?.0.commit().await
}
