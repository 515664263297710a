//! An open workspace: its definitions, its state, and the reads that every part above needs.

use std::sync::Arc;

use anyhow::{Context, Result};

use crate::alert::{self, Rule};
use crate::binding::{self, Assessor};
use crate::bkn::{Network, ObjectType};
use crate::config::{Budget, Config};
use crate::gate::{Facts, Offer, Warrant};
use crate::graph::{self, Instance, View};
use crate::knowledge::Library;
use crate::protocol::{Alert, CandidateSet, Page, Target, ask};
use crate::skill::Registry;
use crate::store::{self, Store, Via};
use crate::words::{Text, text};

/// The setting that holds the [`Workspace::meaning`] which all processes go by.
pub const IN_FORCE: &str = "definition";

pub struct Workspace {
    pub store: Store,
    pub config: Arc<Config>,
    pub network: Arc<Network>,
    pub rules: Arc<[Rule]>,
    pub registry: Registry,
    pub library: Library,
    /// A digest of the network, the queries, the rules and the budgets, and of nothing else in their files.
    pub meaning: String,
    layout: String,
    memo: Arc<graph::Memo>,
}

/// The instance that a run is about. For one that is about none, it names its skill.
#[derive(Clone)]
pub struct Subject {
    pub object_type: String,
    pub key: String,
}

impl Subject {
    pub fn new(object_type: &str, key: &str) -> Self {
        Self { object_type: object_type.to_owned(), key: key.to_owned() }
    }
}

impl Workspace {
    pub fn new(store: Store, config: Config, network: Arc<Network>, rules: Arc<[Rule]>) -> Self {
        crate::clock::set_zone(&config.timezone);
        let config = Arc::new(config);
        let layout = network.layout();
        let by_files = network.layout_by_files.clone().unwrap_or_else(|| layout.clone());
        let mut parts: Vec<String> = rules.iter().map(Rule::meaning).chain([by_files]).collect();
        parts.extend(config.source.queries.iter().map(|query| query.text.clone()));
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
        let is_other = store::setting(via, IN_FORCE).await?.is_some_and(|own| own != self.meaning);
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
        Assessor { view, registry: &self.registry, rules: &self.rules, near_misses: false, own_run }
    }

    /// What decides whether `skill` may make a call for the run `own_run`.
    pub async fn facts_for(
        &self,
        subject: &Subject,
        own_run: Option<i64>,
        skill: &Offer,
        warrant: &Warrant,
    ) -> Result<Facts<'_>> {
        let mut skills = vec![skill.entry.id.clone()];
        if let Warrant::ListedIn { plan, .. } = warrant {
            skills.push(plan.clone());
        }
        let question =
            Question { skills: Some(&skills), pinned: Some(skill), own_run, snapshot: None };
        self.facts(subject, question).await
    }

    /// What the gate needs to know.
    pub async fn facts(&self, subject: &Subject, question: Question<'_>) -> Result<Facts<'_>> {
        let snapshot = self.snapshot().await?;
        let view = self.view(question.snapshot.unwrap_or(snapshot.version));
        let mut facts = Facts {
            key: subject.key.clone(),
            snapshot: view.version,
            fits_network: self.fits(&snapshot),
            object_type: None,
            scope: Default::default(),
            bound: Vec::new(),
            rules: Vec::new(),
            strict_rule: None,
            is_awake: false,
            skills: Vec::new(),
        };
        let Ok(object_type) = self.network.object_type(&subject.object_type) else {
            return Ok(facts);
        };
        let Some(instance) = view.get(&object_type.id, &subject.key).await? else {
            return Ok(facts);
        };
        facts.object_type = Some(object_type);
        facts.bound =
            binding::bound_skills(&view, &object_type.id, &[&instance.row]).await?.concat();
        for entry in self.registry.current(question.skills.unwrap_or(&facts.bound)).await? {
            facts.skills.push(binding::offer(&self.registry, entry).await?);
        }

        let alerts = alert::unresolved_of(&self.store, &object_type.id, &subject.key).await?;
        facts.rules = alerts.iter().map(|alert| alert.rule.clone()).collect();
        let is_strict = |rule: &&Rule| rule.requires_approval && facts.rules.contains(&rule.id);
        facts.strict_rule = self.rules.iter().find(is_strict).map(|rule| rule.id.clone());
        facts.is_awake = alert::is_awake(&self.store, &object_type.id, &subject.key).await?;

        let reads = binding::reads_of(facts.skills.iter().chain(question.pinned));
        let assessor = self.assessor(&view, question.own_run);
        let scope = assessor.scope(object_type, &instance, &alerts, &reads).await?;
        drop(reads);
        Ok(Facts { scope, ..facts })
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
