//! Tells the team, through the outgoing webhook, of each run that waits on a person, and of each
//! alert that needs attention.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use serde_json::{Value, json};

use crate::alert::stages;
use crate::runner::runs;
use crate::web;
use crate::words::tr;
use crate::workspace::Workspace;

const TIMEOUT: Duration = Duration::from_secs(10);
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
    while let Some(run) = runs::next_unannounced(store).await? {
        let (id, key, outcome, reason) = (run.run, &run.key, run.outcome, &run.reason);
        let text = tr!(
            "Run {id} for {key} waits on a person ({outcome}). {reason}",
            id,
            key,
            outcome,
            reason
        );
        post(workspace, &text, json!({"event": "waiting", "run": run})).await?;
        runs::mark_announced(store, &run).await?;
    }
    while let Some((alert, mark)) = stages::next_unannounced(store).await? {
        let why = alert.attention.map(|own| own.explanation()).unwrap_or_default();
        let text =
            tr!("{key} {name} needs attention. {why}", key = alert.key, name = alert.name, why);
        post(workspace, &text, json!({"event": "attention", "alert": alert})).await?;
        stages::mark_announced(store, alert.id, &mark).await?;
    }
    Ok(())
}

async fn post(workspace: &Workspace, text: &str, mut body: Value) -> Result<()> {
    let Some(hook) = &workspace.config.webhooks.outgoing else { return Ok(()) };
    body["text"] = inert(text).into();
    body["network"] = workspace.network.id.as_str().into();
    let client = web::client_for(&hook.url).timeout(TIMEOUT).build()?;
    let request = client.post(hook.url.clone()).headers(hook.headers.clone()).json(&body);
    let failed =
        |cause: String| tr!("the outgoing webhook failed ({cause}); it will be tried again", cause);
    let status = request.send().await.map_err(|error| anyhow!(failed(web::cause(error))))?.status();
    ensure!(status.is_success(), failed(status.to_string()));
    Ok(())
}

/// Chat services read `<...>` as a link or a mention.
fn inert(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
