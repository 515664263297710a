//! Tells the team, through the outgoing webhook, of each run that waits on a person.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use serde_json::json;

use crate::runner::runs;
use crate::web;
use crate::words::tr;
use crate::workspace::Workspace;

const TIMEOUT: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// One round of the background loop. A run is marked only once it is delivered, so a crash may repeat a message.
pub async fn announce_waiting(workspace: &Workspace) -> Result<()> {
    let store = &workspace.store;
    tokio::time::sleep(LOOK_EVERY).await;
    let Some(hook) = &workspace.config.webhooks.outgoing else { return Ok(()) };
    if runs::next_unannounced(store).await?.is_none() {
        return Ok(());
    }
    let Some(_turn) = store.locks().try_take("announce").await? else { return Ok(()) };
    let client = web::client_for(&hook.url).timeout(TIMEOUT).build()?;
    while let Some(run) = runs::next_unannounced(store).await? {
        let (id, key, outcome, reason) = (run.run, &run.key, run.outcome, &run.reason);
        let text = tr!(
            "Run {id} for {key} waits on a person ({outcome}). {reason}",
            id,
            key,
            outcome,
            reason
        );
        let body = json!({"text": inert(&text), "event": "waiting", "network": workspace.network.id, "run": run});
        let request = client.post(hook.url.clone()).headers(hook.headers.clone()).json(&body);
        let failed = |cause: String| {
            tr!("the outgoing webhook failed ({cause}); it will be tried again", cause)
        };
        let status =
            request.send().await.map_err(|error| anyhow!(failed(web::cause(error))))?.status();
        ensure!(status.is_success(), failed(status.to_string()));
        runs::mark_announced(store, &run).await?;
    }
    Ok(())
}

/// Chat services read `<...>` as a link or a mention.
fn inert(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
