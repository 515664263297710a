//! The loops of a long-lived process: following others, watching the source, dispatching.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use futures::FutureExt;
use tokio::time::{sleep, timeout};

use super::health::{Duty, STUCK_AFTER};
use super::{Engine, announce, dispatch, import, retention, slot, upkeep};
use crate::action::runner::{self, brakes::Brakes, runs};
use crate::config::DispatchMode;
use crate::data::store::dialect::Watcher;
use crate::domain::protocol::Notice;
use crate::routing::alert::stages;

const RECOVER_EVERY: Duration = Duration::from_secs(2);
const DISPATCH_EVERY: Duration = Duration::from_secs(2);
const UPKEEP_EVERY: Duration = Duration::from_secs(1);
const COUNT_EVERY: Duration = Duration::from_secs(5);
const AFTER_TROUBLE: Duration = Duration::from_secs(5);

/// Only tells of changes, and makes none.
pub fn listen(engine: &Arc<Engine>) {
    repeat(engine, |engine| async move {
        let mut watcher = Watcher::new(&engine.workspace.store).await?;
        loop {
            watcher.changed().await?;
            engine.notices.send(Notice::Changed);
        }
    });
}

/// False if they run already.
pub fn start_all(engine: &Arc<Engine>) -> bool {
    if !engine.source_watch.begin() {
        return false;
    }
    engine.pulses.clear();
    listen(engine);
    repeat(engine, |engine| async move { engine.source_watch.keep(engine.builder()).await });
    repeat(engine, |engine| async move { engine.follower().follow().await });
    repeat_as(Some(Duty::Upkeep), engine, |engine| async move {
        let started = Instant::now();
        upkeep::catch_up(&engine, true).await?;
        sleep(UPKEEP_EVERY.max(started.elapsed())).await;
        Ok(())
    });
    repeat(engine, |engine| async move { tell_of_attention(&engine).await });
    if engine.options.read_only {
        return true;
    }
    repeat_as(Some(Duty::Recovery), engine, |engine| async move {
        sleep(RECOVER_EVERY).await;
        runner::recover(&engine.runner).await
    });
    repeat(engine, |engine| async move {
        slot::keep_to_the_mode(engine.builder()).await?;
        sleep(RECOVER_EVERY).await;
        Ok(())
    });
    repeat(engine, |engine| async move {
        sleep(RECOVER_EVERY).await;
        import::record_source_writes_if_due(engine.builder()).await
    });
    let config = &engine.workspace.config;
    if config.webhooks.outgoing.is_some() {
        repeat(engine, |engine| async move { announce::announce_waiting(&engine.workspace).await });
    }
    if config.retention.snapshots.or(config.retention.artifacts).is_some() {
        repeat(
            engine,
            |engine| async move { retention::keep_to_the_setting(engine.builder()).await },
        );
    }
    if config.dispatch == DispatchMode::Auto {
        repeat_as(Some(Duty::Dispatch), engine, |engine| async move {
            tokio::select! {
                ended = dispatch_when_due(&engine) => ended,
                never = count_runs_as_progress(&engine) => match never {},
            }
        });
    }
    true
}

/// An alert comes to need attention as time passes, with nothing written.
async fn tell_of_attention(engine: &Engine) -> Result<()> {
    let mut known = None;
    loop {
        let started = Instant::now();
        let count = stages::count_attention(&engine.workspace.store).await?;
        if known.replace(count).is_some_and(|known| known != count) {
            engine.notices.send(Notice::Changed);
        }
        sleep(COUNT_EVERY.max(started.elapsed() * 99)).await;
    }
}

fn repeat<F: Future<Output = Result<()>> + Send>(
    engine: &Arc<Engine>,
    round: impl Fn(Arc<Engine>) -> F + Send + 'static,
) {
    repeat_as(None, engine, round);
}

/// Rounds never overlap. One that fails or panics is reported, and followed by a pause.
fn repeat_as<F: Future<Output = Result<()>> + Send>(
    duty: Option<Duty>,
    engine: &Arc<Engine>,
    round: impl Fn(Arc<Engine>) -> F + Send + 'static,
) {
    let mut loops = engine.loops.lock().unwrap_or_else(PoisonError::into_inner);
    let engine = Arc::clone(engine);
    duty.inspect(|duty| engine.pulses.progress(*duty));
    loops.spawn(async move {
        loop {
            let ended = AssertUnwindSafe(round(Arc::clone(&engine))).catch_unwind().await;
            let Err(error) = ended.unwrap_or_else(|_| Err(anyhow!("Signalbox panicked"))) else {
                duty.inspect(|duty| engine.pulses.progress(*duty));
                continue;
            };
            let cause = format!("{error:#}");
            tracing::warn!("{cause}");
            duty.inspect(|duty| engine.pulses.failure(*duty, cause.clone()));
            engine.notices.send(Notice::Trouble(cause));
            sleep(AFTER_TROUBLE).await;
        }
    });
}

/// One pass over many alerts may rightly take hours.
async fn count_runs_as_progress(engine: &Engine) -> Infallible {
    let mut known = None;
    loop {
        sleep(STUCK_AFTER / 5).await;
        if let Ok((count, _)) = runs::counts(&engine.workspace.store).await
            && known.replace(count) != Some(count)
        {
            engine.pulses.progress(Duty::Dispatch);
        }
    }
}

async fn dispatch_when_due(engine: &Engine) -> Result<()> {
    let mut gathering = dispatch::Gathering::new();
    loop {
        let mut notices = engine.notices();
        Box::pin(engine.builder().ensure_snapshot()).await?;
        let started = Instant::now();
        let is_held = Brakes::read(&engine.workspace).await?.hold_all();
        let is_idle = is_held || dispatch::once(engine, Some(&mut gathering)).await?.is_empty();
        engine.pulses.progress(Duty::Dispatch);
        if let Some(first) = gathering.values().min().filter(|_| !is_held) {
            let left = engine.workspace.config.auto.gather.saturating_sub(first.elapsed());
            sleep(left.min(DISPATCH_EVERY)).await;
            continue;
        }
        // A pass that found nothing to do may take a hundredth of the time at most.
        if is_idle {
            sleep((started.elapsed() * 99).min(Duration::from_secs(30))).await;
        }
        timeout(DISPATCH_EVERY, notices.recv()).await.ok();
    }
}
