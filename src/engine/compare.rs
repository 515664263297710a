//! Sets up a comparison: a copy of the record, with every backend turned into the mock.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::Engine;
use crate::config::{Backends, Config, StateAddress};
use crate::execute::Executor;
use crate::protocol::{Case, Comparison};
use crate::store::Store;

impl Engine {
    pub(super) async fn compare(&self, skill: &str, cases: &[Case]) -> Result<Vec<Comparison>> {
        let (real, scratch) = (&self.executor, tempfile::tempdir()?);
        let file = scratch.path().join("state.db");
        real.store.copy_to(&file).await?;
        let mut config = Config::load(&real.config.root, &mut Vec::new())
            .context("the config can no longer be read")?;
        config.model.apply(&self.options.model)?;
        (config.backends, config.state) = (Backends::mock(), StateAddress::Sqlite(file));

        let store = Store::open(&config.state).await?;
        let rules = Arc::clone(&real.rules);
        let trial = Executor::new(
            store.clone(),
            Arc::new(config),
            Arc::clone(&real.network),
            rules,
            real.actor.clone(),
            real.follower.clone(),
        );
        trial.forget_mock_orders().await?;
        let compared = trial.compare(skill, cases).await;
        store.close().await?;
        compared
    }
}
