//! An open workspace: its definitions, its state, and the reads that every part above needs.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::config::{Budget, Config};
use crate::data::graph::{self, Instance, View};
use crate::data::store::{self, Store, Via};
use crate::domain::bkn::{Network, ObjectType};
use crate::domain::gate::{Facts, Offer, Permission, Stamp};
use crate::domain::machine::Subject;
use crate::domain::protocol::{Alert, CandidateSet, Page, Target, ask};
use crate::routing::alert::{self, Rule};
use crate::routing::binding::Assessor;
use crate::routing::knowledge::Library;
use crate::routing::registry::Registry;
use crate::support::words::{Text, text};

/// The setting that holds the [`Workspace::meaning`] which all processes go by.
pub const IN_FORCE: &str = "definition";

pub struct Workspace {
    pub store: Store,
    pub config: Arc<Config>,
    pub network: Arc<Network>,
    pub rules: Arc<[Rule]>,
    pub registry: Registry,
    pub library: Library,
    /// A digest of the network, the queries, the rules, the projection and the budgets, and of nothing else in their files.
    pub meaning: String,
    layout: String,
    memo: Arc<graph::Memo>,
}

impl Workspace {
    pub fn new(store: Store, config: Config, network: Arc<Network>, rules: Arc<[Rule]>) -> Self {
        crate::support::clock::set_zone(&config.timezone);
        crate::support::clock::set_day(config.calendar.day, config.calendar.since.0);
        let config = Arc::new(config);
        let layout = network.layout();
        let by_files = network.layout_by_files.clone().unwrap_or_else(|| layout.clone());
        let mut parts: Vec<String> = rules.iter().map(Rule::meaning).chain([by_files]).collect();
        parts.extend(config.source.queries.iter().map(|query| query.text.clone()));
        if let Some(projection) = &network.projection {
            parts.extend(projection.expressions().map(|figure| figure.text().to_owned()));
            let counts = (projection.supply.len(), projection.horizon);
            let given = [&projection.floor, &projection.lead_time].map(Option::is_some);
            parts.push(format!("{} {counts:?} {given:?}", projection.object_type));
        }
        parts.extend(config.budgets.iter().map(Budget::meaning));
        Self {
            registry: Registry::new(store.clone(), Arc::clone(&network), Arc::clone(&config)),
            library: Library::new(Arc::clone(&config), store.clone()),
            meaning: format!("{:016x}", xxhash_rust::xxh3::xxh3_64(parts.join("\n").as_bytes())),
            layout,
            memo: Arc::default(),
            store,
            config,
            network,
            rules,
        }
    }

    pub async fn snapshot(&self) -> Result<graph::Snapshot> {
        graph::latest(&self.store).await?.context("there is no snapshot yet; run `build`")
    }

    /// Whether it was taken for the network as that is now.
    pub fn fits(&self, snapshot: &graph::Snapshot) -> bool {
        snapshot.layout == self.layout
    }

    /// Two definitions would each undo the other's alerts, so only one may judge or dispatch.
    pub async fn why_not_in_force<'v>(&self, via: impl Into<Via<'v>>) -> Result<Option<String>> {
        let is_other =
            store::setting(via, IN_FORCE).await?.is_some_and(|meaning| meaning != self.meaning);
        Ok(is_other.then(|| Self::not_in_force().to_string()))
    }

    pub fn not_in_force() -> Text {
        text!(
            "other rules, other budgets or another network are in force; copy config/ and bkn/ \
             from the machine that changed them, or delete .signalbox/definition and restart to \
             put these in force"
        )
    }

    pub async fn latest_view(&self) -> Result<View<'_>> {
        Ok(self.view(self.snapshot().await?.version))
    }

    pub async fn alerts(&self, request: &ask::Alerts) -> Result<Page<Alert>> {
        alert::list(&self.store, request, &self.network, &self.rules).await
    }

    pub fn view(&self, version: i64) -> View<'_> {
        View::at(&self.store, &self.network, version).sharing(&self.memo)
    }

    /// Product 3 and supplier 3 are no ambiguity where only products have rules or skills.
    pub async fn resolve<'v>(
        &self,
        view: &View<'v>,
        target: &Target,
    ) -> Result<(&'v ObjectType, Instance)> {
        let has_rule = |id: &str| self.rules.iter().any(|rule| rule.object_type == id);
        let has_skills = |id: &str| !self.network.skill_hops(id).is_empty();
        view.resolve(target, |found| has_rule(&found.id) || has_skills(&found.id)).await
    }

    /// At the version `at`, or else the latest.
    pub async fn candidates(&self, target: &Target, at: Option<i64>) -> Result<CandidateSet> {
        let view = match at {
            Some(version) => self.view(graph::require(&self.store, version).await?),
            None => self.latest_view().await?,
        };
        let (object_type, instance) = self.resolve(&view, target).await?;
        let assessor = Assessor { near_misses: true, ..self.assessor(&view, None) };
        Ok(assessor.assess(object_type, &instance).await?.set)
    }

    pub fn assessor<'a>(&'a self, view: &'a View<'a>, own_run: Option<i64>) -> Assessor<'a> {
        Assessor {
            view,
            registry: &self.registry,
            rules: &self.rules,
            near_misses: false,
            quotes_sole_skill: true,
            own_run,
        }
    }

    /// The latest snapshot, and the stamp of whatever is read after this call.
    pub async fn stamped_snapshot(&self) -> Result<(graph::Snapshot, Stamp)> {
        let registry =
            store::setting(&self.store, crate::routing::registry::STAMP).await?.unwrap_or_default();
        let snapshot = self.snapshot().await?;
        let stamp = Stamp { snapshot: snapshot.version, registry };
        Ok((snapshot, stamp))
    }

    /// What decides whether `skill` may make a call for the run `own_run`.
    pub async fn facts_for(
        &self,
        subjects: &[&Subject],
        own_run: Option<i64>,
        skill: &Offer,
        permission: &Permission,
    ) -> Result<Vec<Facts>> {
        let mut skills = vec![skill.entry.id.clone()];
        if let Permission::ListedIn { plan, .. } = permission {
            skills.push(plan.clone());
        }
        let question =
            Question { skills: Some(&skills), pinned: Some(skill), own_run, snapshot: None };
        self.facts_of_all(subjects, question).await
    }

    /// What the gate needs to know.
    pub async fn facts(&self, subject: &Subject, question: Question<'_>) -> Result<Facts> {
        Ok(self.facts_of_all(&[subject], question).await?.pop().unwrap_or_default())
    }

    /// The subjects are of one type.
    async fn facts_of_all(
        &self,
        subjects: &[&Subject],
        question: Question<'_>,
    ) -> Result<Vec<Facts>> {
        let (latest, mut stamp) = self.stamped_snapshot().await?;
        stamp.snapshot = question.snapshot.unwrap_or(latest.version);
        let view = self.view(stamp.snapshot);
        let mut found = HashMap::new();
        if let Some(Ok(object_type)) =
            subjects.first().map(|first| self.network.object_type(&first.object_type))
        {
            let instances =
                view.get_all(object_type, subjects.iter().map(|subject| &subject.key)).await?;
            let assessor = self.assessor(&view, question.own_run);
            let facts =
                assessor.facts(object_type, &instances, question.skills, question.pinned).await?;
            found.extend(facts.into_iter().map(|facts| (facts.key.clone(), facts)));
        }
        let stamped = |subject: &&Subject| Facts {
            key: subject.key.clone(),
            stamp: stamp.clone(),
            fits_network: self.fits(&latest),
            ..found.remove(&subject.key).unwrap_or_default()
        };
        Ok(subjects.iter().map(stamped).collect())
    }
}

/// Which facts are wanted.
#[derive(Clone, Copy, Default)]
pub struct Question<'q> {
    /// The skills in question. None for all that are bound.
    pub skills: Option<&'q [String]>,
    /// A further version, which need not be its skill's current one.
    pub pinned: Option<&'q Offer>,
    /// A run whose own reservations should not count against it.
    pub own_run: Option<i64>,
    /// None for the latest.
    pub snapshot: Option<i64>,
}
