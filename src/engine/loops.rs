//! The loops of a long-lived process: following others, watching the source, dispatching.

use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::time::{sleep, timeout};

use super::{Engine, announce, dispatch, import};
use crate::config::DispatchMode;
use crate::protocol::Notice;
use crate::runner::{self, brakes::Brakes};
use crate::store::dialect::Watcher;

const RECOVER_EVERY: Duration = Duration::from_secs(2);
const DISPATCH_EVERY: Duration = Duration::from_secs(2);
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

pub fn start_all(engine: &Arc<Engine>) {
    if !engine.source_watch.begin() {
        return;
    }
    listen(engine);
    repeat(engine, |engine| async move { engine.source_watch.keep(engine.builder()).await });
    repeat(engine, |engine| async move { engine.follower().follow().await });
    if engine.options.read_only {
        return;
    }
    repeat(engine, |engine| async move {
        sleep(RECOVER_EVERY).await;
        runner::recover(&engine.runner).await
    });
    repeat(engine, |engine| async move {
        sleep(RECOVER_EVERY).await;
        import::record_source_writes_if_due(engine.builder()).await
    });
    let config = &engine.workspace.config;
    if config.webhooks.outgoing.is_some() {
        repeat(engine, |engine| async move { announce::announce_waiting(&engine.workspace).await });
    }
    if config.dispatch == DispatchMode::Auto {
        repeat(engine, |engine| async move { dispatch_when_due(&engine).await });
    }
}

/// Rounds never overlap, and a failed one is reported and followed by a pause.
fn repeat<F: Future<Output = Result<()>> + Send>(
    engine: &Arc<Engine>,
    round: impl Fn(Arc<Engine>) -> F + Send + 'static,
) {
    let mut loops = engine.loops.lock().unwrap_or_else(PoisonError::into_inner);
    let engine = Arc::clone(engine);
    loops.spawn(async move {
        loop {
            if let Err(error) = round(Arc::clone(&engine)).await {
                tracing::warn!("{error:#}");
                engine.notices.send(Notice::Trouble(format!("{error:#}")));
                sleep(AFTER_TROUBLE).await;
            }
        }
    });
}

async fn dispatch_when_due(engine: &Engine) -> Result<()> {
    let mut notices = engine.notices();
    Box::pin(engine.builder().ensure_snapshot()).await?;
    let started = Instant::now();
    let brakes = Brakes::read(&engine.workspace).await?;
    let is_held = brakes.paused || brakes.stopped.is_some();
    // A pass that found nothing to do may take a hundredth of the time at most.
    if is_held || dispatch::once(engine).await?.is_empty() {
        sleep((started.elapsed() * 99).min(Duration::from_secs(30))).await;
    }
    timeout(DISPATCH_EVERY, notices.recv()).await.ok();
    Ok(())
}
