//! Sets up a comparison: a copy of the record, with every backend turned into the mock.

use std::sync::Arc;

use anyhow::{Context, Result};

use crate::action::runner::Runner;
use crate::agent::Policy;
use crate::config::{Backends, Config, ModelFlags, StateAddress};
use crate::data::store::Store;
use crate::domain::protocol::{Case, Comparison};
use crate::routing::workspace::Workspace;

pub async fn compare(
    runner: &Runner,
    policy: &Policy,
    flags: &ModelFlags,
    skill: &str,
    cases: &[Case],
) -> Result<Vec<Comparison>> {
    let (real, scratch) = (&runner.workspace, crate::support::files::private_folder()?);
    let file = scratch.path().join("state.db");
    real.store.copy_to(&file).await?;
    let mut config = Config::load(&real.config.root, &mut Vec::new())
        .context("the config can no longer be read")?;
    config.model.apply(flags)?;
    (config.backends, config.state) = (Backends::mock(), StateAddress::Sqlite(file));

    let store = Store::open(&config.state).await?;
    let rules = Arc::clone(&real.rules);
    let trial = Workspace::new(store.clone(), config, Arc::clone(&real.network), rules);
    let trial = Runner::new(trial, runner.actor.clone());
    trial.wire().forget_mock_orders(&trial.workspace).await?;
    let compared = crate::action::plan::compare(&trial, policy.follower(), skill, cases).await;
    store.close().await?;
    compared
}
