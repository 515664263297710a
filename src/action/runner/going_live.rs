//! What the mock took covers nothing once its backend is real.

use anyhow::Result;

use super::{review, withdraw_moot};
use crate::config::Address;
use crate::data::store::{self, sql};
use crate::domain::protocol::Time;
use crate::routing::alert::{cases, progress};
use crate::routing::workspace::Workspace;
use crate::support::words::text;

/// Gives a fresh start to each instance that the mock took care of, for a backend that is live now.
/// One that also has a real call on its way keeps its case, or that call could be made twice.
pub async fn reopen_what_the_mock_took(workspace: &Workspace) -> Result<()> {
    let (store, backends) = (&workspace.store, &workspace.config.backends);
    if backends.all_mock() {
        return Ok(());
    }
    let mocked = sql!("SELECT DISTINCT backend FROM calls WHERE address = 'mock'");
    let mut now_live: Vec<String> = mocked.column(store).await?;
    now_live.retain(|name| backends.get(name).is_some_and(|now| now.address != Address::Mock));
    if now_live.is_empty() {
        return Ok(());
    }
    let select = format!(
        "SELECT c.id, MAX(r.id) AS run FROM calls mocked
           JOIN runs r ON r.action_id = mocked.run_id JOIN cases c ON c.id = r.case_id
          WHERE mocked.address = 'mock' AND mocked.state <> 'refused' AND r.seen_at IS NULL
            AND {} AND c.state <> 'running' AND NOT EXISTS
                (SELECT 1 FROM runs other JOIN calls sent ON sent.run_id = other.action_id
                  WHERE other.case_id = c.id AND other.seen_at IS NULL
                    AND sent.address <> 'mock' AND sent.state <> 'refused')",
        cases::is_live()
    );
    let select =
        sql!(select, Time::now()).and_in("mocked.backend", &now_live).push("GROUP BY c.id");
    // Nearly every start finds none, and needs no write.
    if select.clone().all(store).await?.is_empty() {
        return Ok(());
    }
    let mut tx = store.begin().await?;
    for row in select.all(&mut tx).await? {
        let forget =
            "UPDATE runs SET is_followed = 0, late_at = NULL, missed_at = NULL, order_status = NULL
                       WHERE case_id = $1 AND seen_at IS NULL";
        sql!(forget, row.get::<i64>("id")?).run(&mut tx).await?;
        cases::start_afresh(&mut tx, row.get("id")?).await?;
        let news = text!("The mock took it, and the backend is live now, so it covers nothing.");
        review::note(workspace, row.get("run")?, news)?;
    }
    withdraw_moot(workspace, tx).await?.commit().await
}

/// A skill is a candidate only if its backend is listed, so each alert's stage rests on that list.
pub async fn review_if_backends_changed(workspace: &Workspace) -> Result<()> {
    const LISTED: &str = "listed_backends";
    let listed = workspace.config.backends.names().collect::<Vec<_>>().join(" ");
    if store::setting(&workspace.store, LISTED).await?.as_ref() == Some(&listed) {
        return Ok(());
    }
    let mut tx = workspace.store.begin().await?;
    tx.set(LISTED, &listed).await?;
    progress::review_soon(&mut tx, None).await?;
    tx.commit().await
}
