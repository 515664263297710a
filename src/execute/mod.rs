//! Carries an action out once: the claim, the gate, intents, calls, scripts and checks.

mod act;
mod brakes;
pub mod calls;
mod cancel;
mod claim;
mod decide;
mod gate;
mod gateway;
mod hold;
mod http;
mod inputs;
mod overreach;
pub mod plan;
mod planned;
mod recover;
mod run;
pub mod runs;
mod sandbox;
mod slots;
mod verify;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result};

use crate::alert::Rule;
use crate::binding::Assessor;
use crate::bkn::{Network, ObjectType};
use crate::config::Config;
use crate::graph::{self, Instance, View};
use crate::protocol::{CandidateSet, Target};
use crate::skill::Registry;
use crate::store::Store;

pub use act::Acted;
pub use claim::{Claim, Claimant};
pub use gate::{Proposal, Ruling};
pub use run::{Ending, Mode, Postscript, Run};
pub use sandbox::shortfall as sandbox_shortfall;

/// A clone shares everything but its `actor`.
#[derive(Clone)]
pub struct Executor {
    pub store: Store,
    pub config: Arc<Config>,
    pub network: Arc<Network>,
    pub registry: Registry,
    pub library: crate::knowledge::Library,
    pub rules: Arc<[Rule]>,
    pub actor: String,
    /// None where no model is connected.
    pub follower: Option<Arc<plan::Follower>>,
    layout: String,
    wire: Arc<http::Wire>,
    is_stopping: Arc<AtomicBool>,
}

impl Executor {
    pub fn new(
        store: Store,
        config: Arc<Config>,
        network: Arc<Network>,
        rules: Arc<[Rule]>,
        actor: String,
        follower: Option<Arc<plan::Follower>>,
    ) -> Arc<Self> {
        let registry = Registry::new(store.clone(), Arc::clone(&network), Arc::clone(&config));
        Arc::new(Self {
            library: crate::knowledge::Library::new(Arc::clone(&config), store.clone()),
            layout: network.layout(),
            wire: Arc::default(),
            is_stopping: Arc::default(),
            store,
            config,
            network,
            registry,
            rules,
            follower,
            actor,
        })
    }

    pub fn acting_as(&self, actor: &str) -> Arc<Self> {
        Arc::new(Self { actor: actor.to_owned(), ..self.clone() })
    }

    pub async fn snapshot(&self) -> Result<graph::Snapshot> {
        graph::latest(&self.store).await?.context("there is no snapshot yet; run `build`")
    }

    pub async fn latest_view(&self) -> Result<View<'_>> {
        Ok(self.view(self.snapshot().await?.version))
    }

    pub fn view(&self, version: i64) -> View<'_> {
        View::at(&self.store, &self.network, version)
    }

    /// Product 3 and supplier 3 are no ambiguity where only products have rules or skills.
    pub async fn resolve<'v>(
        &self,
        view: &View<'v>,
        target: &Target,
    ) -> Result<(&'v ObjectType, Instance)> {
        let has_rule = |id: &str| self.rules.iter().any(|rule| rule.object_type == id);
        view.resolve(target, |found| {
            has_rule(&found.id) || !self.network.skill_hops(&found.id).is_empty()
        })
        .await
    }

    /// At the version `at`, or else the latest.
    pub async fn candidates(&self, target: &Target, at: Option<i64>) -> Result<CandidateSet> {
        let view = match at {
            Some(version) => self.view(graph::require(&self.store, version).await?),
            None => self.latest_view().await?,
        };
        let (object_type, instance) = self.resolve(&view, target).await?;
        let assessor =
            Assessor { view: &view, registry: &self.registry, near_misses: true, own_run: None };
        Ok(assessor.assess(object_type, &instance).await?.set)
    }

    /// A snapshot taken for another network would show today's new properties as blank.
    pub fn misfit(&self, snapshot: &graph::Snapshot) -> Option<String> {
        (snapshot.layout != self.layout).then(|| {
            crate::words::tr!(
                "The network in bkn/ is not the one that snapshot {version} was taken for; take a new snapshot.",
                version = snapshot.version
            )
        })
    }
}
