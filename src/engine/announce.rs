//! Tells the team, through the outgoing webhook, of each run that waits on a person, and of each
//! alert that needs attention.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::chat_services;
use crate::action::runner::runs;
use crate::data::store;
use crate::routing::alert::stages;
use crate::routing::workspace::Workspace;
use crate::support::words::tr;

const TROUBLE: &str = "webhook_trouble";
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// One round of the background loop. News is marked only once it is delivered, so a crash may repeat
/// a message.
pub async fn announce_waiting(workspace: &Workspace) -> Result<()> {
    let store = &workspace.store;
    let started = Instant::now();
    let has_news = runs::next_unannounced(store).await?.is_some()
        || stages::next_unannounced(store).await?.is_some();
    tokio::time::sleep(LOOK_EVERY.max(started.elapsed() * 49)).await;
    if !has_news {
        return Ok(());
    }
    let Some(_turn) = store.locks().try_take("announce").await? else { return Ok(()) };
    loop {
        let announced = announce_next(workspace).await;
        if matches!(announced, Ok(false)) {
            return Ok(());
        }
        // With the turn still held, and after a refusal too, so that all processes together keep the pace.
        let hook = workspace.config.webhooks.outgoing.as_ref();
        tokio::time::sleep(hook.map(chat_services::pause_after_post).unwrap_or_default()).await;
        announced?;
    }
}

/// False if there is no news.
async fn announce_next(workspace: &Workspace) -> Result<bool> {
    let store = &workspace.store;
    if let Some(run) = runs::next_unannounced(store).await? {
        let (id, key, outcome, reason) = (run.run, &run.key, run.outcome, &run.reason);
        let text = tr!(
            "Run {id} for {key} waits on a person ({outcome}). {reason}",
            id,
            key,
            outcome,
            reason
        );
        post(workspace, &text, json!({"event": "waiting", "run": run})).await?;
        return runs::mark_announced(store, &run).await.map(|()| true);
    }
    let Some((alert, mark)) = stages::next_unannounced(store).await? else { return Ok(false) };
    let why = alert.attention.map(|attention| attention.explanation()).unwrap_or_default();
    let text = tr!("{key} {name} needs attention. {why}", key = alert.key, name = alert.name, why);
    post(workspace, &text, json!({"event": "attention", "alert": alert})).await?;
    stages::mark_announced(store, alert.id, &mark).await.map(|()| true)
}

/// Why the last message was not delivered.
pub async fn trouble(workspace: &Workspace) -> Result<Option<String>> {
    if workspace.config.webhooks.outgoing.is_none() {
        return Ok(None);
    }
    let cause = store::setting(&workspace.store, TROUBLE).await?.filter(|cause| !cause.is_empty());
    Ok(cause
        .map(|cause| tr!("the outgoing webhook failed ({cause}); it will be tried again", cause)))
}

async fn post(workspace: &Workspace, text: &str, mut details: Value) -> Result<()> {
    let Some(hook) = &workspace.config.webhooks.outgoing else { return Ok(()) };
    details["network"] = workspace.network.id.as_str().into();
    let sent = chat_services::post(hook, text, details).await;
    let cause = sent.err().map(|error| error.to_string()).unwrap_or_default();
    if store::setting(&workspace.store, TROUBLE).await?.unwrap_or_default() != cause {
        let mut tx = workspace.store.begin().await?;
        tx.set(TROUBLE, &cause).await?;
        tx.commit().await?;
    }
    match trouble(workspace).await? {
        Some(trouble) => bail!(trouble),
        None => Ok(()),
    }
}
