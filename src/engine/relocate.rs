//! Moves a workspace's state from SQLite into PostgreSQL.

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::config::{self, SourceAddress, StateAddress};
use crate::data::source::{Source, feed};
use crate::domain::protocol::MoveReport;
use crate::routing::workspace::Workspace;

const PASSWORD_VARIABLE: &str = "STATE_PASSWORD";

pub async fn move_state(workspace: &Workspace, source: &Source, url: &str) -> Result<MoveReport> {
    let config = &workspace.config;
    ensure!(
        config.state.file().is_some(),
        "the state is in PostgreSQL already, at {}",
        config.state
    );
    let address = StateAddress::parse(&config.root, url, None).map_err(|why| anyhow!(why))?;
    let StateAddress::Postgres { url, .. } = &address else {
        bail!("name a PostgreSQL database: postgres://...")
    };
    let (written, has_password) =
        SourceAddress::Postgres(url.clone()).without_password(PASSWORD_VARIABLE);
    let file = config.root.join(config::FILE);
    let edited = config::with_state(&std::fs::read_to_string(&file)?, &written)?;

    let rows = workspace.store.move_to(&address).await?;
    std::fs::write(&file, edited).with_context(|| {
        format!("the state has moved, but set `state: {written}` in {} yourself", config::FILE)
    })?;
    // The slot's name comes from the state's address, so nothing would read the old one again.
    let mut warnings = Vec::new();
    if matches!(config.source.address, Some(SourceAddress::Postgres(_)))
        && let Err(error) = feed::drop_slot(source, &config.source.slot).await
    {
        warnings
            .push(format!("drop the replication slot {} yourself: {error:#}", config.source.slot));
    }
    let password_variable = has_password.then(|| PASSWORD_VARIABLE.to_owned());
    Ok(MoveReport { state: address.to_string(), rows, password_variable, warnings })
}
