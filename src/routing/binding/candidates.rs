//! The candidate set of an instance: its bound skills, less those that cannot run.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::slots::{self, Slot};
use super::{choice, examine};
use crate::data::graph::{Instance, View};
use crate::domain::bkn::ObjectType;
use crate::domain::gate::{self, Facts, Offer, Proposal, Worksheet};
use crate::domain::protocol::{Alert, Candidate, CandidateSet, Excluded, Fields, NearMiss};
use crate::domain::skill::{Entry, Loaded, Working, candidate_name, pinned};
use crate::routing::alert::{self, Choose, Firing, Rule};
use crate::routing::registry::Registry;
use crate::support::words::text;

const MAX_NEAR_MISSES: usize = 20;

pub struct Assessor<'a> {
    pub view: &'a View<'a>,
    pub registry: &'a Registry,
    pub rules: &'a [Rule],
    /// Whether skills that are not bound are weighed too.
    pub near_misses: bool,
    /// Without it, a skill that is the only one bound gets no quote and no worksheet.
    pub quotes_sole_skill: bool,
    /// A run whose own reservation should not count against it.
    pub own_run: Option<i64>,
}

pub struct Assessment {
    pub set: CandidateSet,
    /// One for each of `set.candidates`, with the inputs that need nobody's word.
    pub eligible: Vec<Worksheet>,
    /// Not stamped yet.
    pub facts: Facts,
    /// The skills that were weighed: those bound, and those unbound that would qualify.
    weighed: Vec<Arc<Loaded>>,
}

impl Assessment {
    pub fn rests_on(&self, name: &str) -> bool {
        let mut contracts = self.weighed.iter().flat_map(|loaded| &loaded.skill.contract);
        contracts.any(|contract| contract.rests_on(name))
    }
}

impl Assessor<'_> {
    pub async fn assess(
        &self,
        object_type: &ObjectType,
        instance: &Instance,
    ) -> Result<Assessment> {
        let mut assessed =
            self.assess_all(object_type, std::slice::from_ref(instance), |found| found).await?;
        assessed.pop().context("the instance was not assessed")
    }

    /// With as few reads for a batch of instances as for one. A worksheet holds a copy of each list
    /// that it reads, so `keep` takes what is wanted of one assessment before the next is made.
    pub async fn assess_all<T>(
        &self,
        object_type: &ObjectType,
        instances: &[Instance],
        keep: impl Fn(Assessment) -> T,
    ) -> Result<Vec<T>> {
        let rows: Vec<&Fields> = instances.iter().map(|instance| &instance.row).collect();
        let slots = slots::in_snapshot(self.view, &object_type.id, &rows).await?;
        self.assess_with(object_type, instances, &slots, keep).await
    }

    /// As if each instance were bound by its `slots`.
    pub(super) async fn assess_with<T>(
        &self,
        object_type: &ObjectType,
        instances: &[Instance],
        slots: &[Vec<Slot>],
        keep: impl Fn(Assessment) -> T,
    ) -> Result<Vec<T>> {
        let offers = self.offers(object_type, slots).await?;
        let alerts = alert::firing_on(
            self.view.store,
            &object_type.id,
            instances.iter().map(|instance| &instance.key),
        )
        .await?;
        let shared_type = Arc::new(object_type.clone());
        let mut reads = reads_of(&offers);
        reads
            .expressions
            .extend(self.rules.iter().flat_map(|rule| &rule.choose).flat_map(Choose::expressions));
        let scopes = alert::scopes(self.view, object_type, instances, &reads, self.own_run).await?;

        let mut assessed = Vec::new();
        for (place, (instance, slots)) in instances.iter().zip(slots).enumerate() {
            let mut scope = scopes.copy(place);
            let alerts = alerts.get(&instance.key).map_or(&[][..], Vec::as_slice);
            let subject = (object_type, instance);
            let mut found = self.weigh(subject, slots, &offers, alerts, &mut scope).await?;
            let bound = slots::skills(slots);
            let skills =
                offers.iter().filter(|offer| bound.contains(&offer.entry.id)).cloned().collect();
            found.facts =
                Facts { scope, bound, skills, ..self.facts_of(&shared_type, instance, alerts) };
            assessed.push(keep(found));
        }
        Ok(assessed)
    }

    /// One instance's candidates, in order. The most pressing of its `alerts` is added to `scope`.
    pub(super) async fn weigh(
        &self,
        subject: (&ObjectType, &Instance),
        slots: &[Slot],
        offers: &[Offer],
        alerts: &[Firing],
        scope: &mut Fields,
    ) -> Result<Assessment> {
        scope.insert("alert".to_owned(), first_of(alerts));
        let mut found = self.sort_out(subject, slots, offers, scope).await?;
        // The most pressing alert whose rule has a say.
        let choose_of =
            |alert: &Firing| self.rules.iter().find(|rule| rule.id == alert.rule)?.choose.as_ref();
        if let Some(choose) = alerts.iter().find_map(choose_of) {
            self.rank(&mut found, choose, scope);
        }
        Ok(found)
    }

    /// What the gate needs to know of each instance, not stamped yet. `skills` are those in question,
    /// or None for all that are bound. `pinned` is a further version, which need not be a current one.
    pub async fn facts(
        &self,
        object_type: &ObjectType,
        instances: &[Instance],
        skills: Option<&[String]>,
        pinned: Option<&Offer>,
    ) -> Result<Vec<Facts>> {
        let rows: Vec<&Fields> = instances.iter().map(|instance| &instance.row).collect();
        let bound = slots::bound_skills(self.view, &object_type.id, &rows).await?;
        let mut offers = Vec::new();
        for entry in self.registry.current(skills.unwrap_or(&bound.concat())).await? {
            offers.push(offer(self.registry, entry).await?);
        }
        let alerts = alert::firing_on(
            self.view.store,
            &object_type.id,
            instances.iter().map(|instance| &instance.key),
        )
        .await?;
        let reads = reads_of(offers.iter().chain(pinned));
        let scopes = alert::scopes(self.view, object_type, instances, &reads, self.own_run).await?;
        let shared_type = Arc::new(object_type.clone());
        let facts = |(place, (instance, bound)): (usize, (&Instance, Vec<String>))| {
            let alerts = alerts.get(&instance.key).map_or(&[][..], Vec::as_slice);
            let mut scope = scopes.copy(place);
            scope.insert("alert".to_owned(), first_of(alerts));
            let is_wanted = |offer: &&Offer| skills.unwrap_or(&bound).contains(&offer.entry.id);
            let skills = offers.iter().filter(is_wanted).cloned().collect();
            Facts { scope, bound, skills, ..self.facts_of(&shared_type, instance, alerts) }
        };
        Ok(instances.iter().zip(bound).enumerate().map(facts).collect())
    }

    /// As far as its alerts tell.
    pub(super) fn facts_of(
        &self,
        object_type: &Arc<ObjectType>,
        instance: &Instance,
        alerts: &[Firing],
    ) -> Facts {
        let rules: Vec<String> = alerts.iter().map(|alert| alert.rule.clone()).collect();
        let is_strict = |rule: &&Rule| rule.requires_approval && rules.contains(&rule.id);
        Facts {
            key: instance.key.clone(),
            object_type: Some(Arc::clone(object_type)),
            strict_rule: self.rules.iter().find(is_strict).map(|rule| rule.id.clone()),
            // The manual alert that a claim opens does not count.
            is_awake: alerts.iter().any(|alert| alert.rule != alert::MANUAL && !alert.is_snoozed),
            is_snoozed: alerts.iter().any(|alert| alert.is_snoozed),
            rules,
            ..Facts::default()
        }
    }

    pub(super) async fn offers(
        &self,
        object_type: &ObjectType,
        slots: &[Vec<Slot>],
    ) -> Result<Vec<Offer>> {
        let bound: BTreeSet<String> =
            slots.iter().flat_map(|row_slots| slots::skills(row_slots)).collect();
        let bound = Vec::from_iter(bound);
        let mut entries = Registry::entries(self.view.store, &bound).await?;
        if self.near_misses {
            let most = (MAX_NEAR_MISSES + bound.len()) as i64;
            let published = self.registry.published(Some(&object_type.id), most).await?;
            let unbound = published.into_iter().filter(|entry| !bound.contains(&entry.id));
            entries.extend(unbound.take(MAX_NEAR_MISSES));
        }
        let mut offers = Vec::new();
        for entry in entries {
            offers.push(offer(self.registry, entry).await?);
        }
        Ok(offers)
    }

    async fn sort_out(
        &self,
        (object_type, instance): (&ObjectType, &Instance),
        slots: &[Slot],
        offers: &[Offer],
        scope: &Fields,
    ) -> Result<Assessment> {
        let is_ranked = self.rules.iter().any(|rule| rule.choose.is_some());
        let qualify =
            |offer| gate::qualify(offer, &object_type.id, scope).map_err(|objection| objection.why);
        let set = CandidateSet {
            snapshot: self.view.version,
            key: instance.key.clone(),
            object_type: object_type.id.clone(),
            name: object_type.display(&instance.row),
            ..CandidateSet::default()
        };
        let mut found =
            Assessment { set, eligible: Vec::new(), facts: Facts::default(), weighed: Vec::new() };
        for (skill, via) in slots::linked(slots) {
            let Some(offer) = offers.iter().find(|offer| offer.entry.id == skill) else {
                let reason = text!("Unknown skill: it does not exist in the registry.");
                found.set.excluded.push(Excluded {
                    skill,
                    reason,
                    covered: false,
                    via,
                    backend: None,
                });
                continue;
            };
            let backend = offer.contract().ok().and_then(|contract| contract.backend.clone());
            found.weighed.push(Arc::clone(&offer.loaded));
            let contract = offer.contract().ok();
            let keys = contract.map(|contract| contract.option_keys(scope)).unwrap_or_default();
            let options =
                keys.iter().map(|key| Some(key.as_str())).chain(keys.is_empty().then_some(None));
            let is_sole = !self.quotes_sole_skill
                && !is_ranked
                && slots::linked(slots).len() == 1
                && keys.is_empty();
            let mut excluded = Vec::new();
            for option in options {
                let (skill, via, backend) =
                    (candidate_name(&skill, option), via.clone(), backend.clone());
                let sheet = match gate::qualify(offer, &object_type.id, &pinned(scope, option)) {
                    Ok(_) if is_sole => None,
                    Ok(names) => {
                        let working = offer.contract()?.working(scope, names, false);
                        Some(self.work_out(object_type, offer, working).await?)
                    }
                    Err(objection) => {
                        let (reason, covered) = (objection.why, objection.is_covered);
                        excluded.push(Excluded { skill, reason, covered, via, backend });
                        continue;
                    }
                };
                let Entry { version, description, .. } = offer.entry.clone();
                let quote =
                    sheet.as_ref().map(|sheet| sheet.quote(&instance.key)).unwrap_or_default();
                let offered =
                    contract.and_then(|contract| contract.options.as_ref()).zip(sheet.as_ref());
                let option = offered.map(|(options, sheet)| options.offered(&sheet.scope));
                found.set.candidates.push(Candidate {
                    skill,
                    version,
                    description,
                    via,
                    quote,
                    score: None,
                    backend,
                    option,
                });
                found.eligible.extend(sheet);
            }
            // What rules out every option is said once, of the skill.
            if excluded.len() == keys.len()
                && excluded.iter().all(|one| one.reason == excluded[0].reason)
            {
                excluded.truncate(1);
                excluded.iter_mut().for_each(|one| one.skill.clone_from(&skill));
            }
            found.set.excluded.extend(excluded);
        }
        let bound = slots::skills(slots);
        for offer in
            offers.iter().filter(|offer| self.near_misses && !bound.contains(&offer.entry.id))
        {
            let reason = qualify(offer).err();
            let would_qualify = reason.is_none();
            if would_qualify {
                found.weighed.push(Arc::clone(&offer.loaded));
            }
            let skill = offer.entry.id.clone();
            found.set.near_misses.push(NearMiss { skill, would_qualify, reason });
        }
        Ok(found)
    }

    /// As far as it gets. A script is dear, so it runs only where the terms rest on it.
    async fn work_out(
        &self,
        object_type: &ObjectType,
        offer: &Offer,
        working: Working,
    ) -> Result<Worksheet> {
        let proposal = Proposal::default();
        let sheet = if offer.contract()?.is_quoted_by_script() {
            let examined =
                examine(self.registry.config(), Some(object_type), (offer, working), &proposal);
            Box::pin(examined).await?.map(|draft| draft.sheet)
        } else {
            gate::fill(Some(object_type), offer, working, &proposal)
        };
        let blank = || Worksheet::of(offer.clone(), Fields::new(), Fields::new());
        Ok(sheet.unwrap_or_else(|stopped| stopped.sheet.map_or_else(blank, |sheet| *sheet)))
    }

    fn rank(
        &self,
        Assessment { set, eligible, .. }: &mut Assessment,
        choose: &Choose,
        scope: &Fields,
    ) {
        let mut options: Vec<_> = set.candidates.drain(..).zip(eligible.drain(..)).collect();
        for (candidate, _) in &mut options {
            candidate.score = choice::score(choose, scope, candidate);
        }
        options.sort_by_key(|(candidate, _)| choice::rank(candidate));
        (set.candidates, *eligible) = options.into_iter().unzip();
        set.choose = Some(choose.score.text().to_owned());
        set.why = choice::why(choose, scope, &set.candidates, &self.registry.config().currency);
    }

    /// What a contract may read of the instance, with only the relations that it `reads`.
    pub async fn scope(
        &self,
        object_type: &ObjectType,
        instance: &Instance,
        alerts: &[Alert],
        reads: &alert::Reads<'_>,
    ) -> Result<Fields> {
        let scopes = alert::scopes(
            self.view,
            object_type,
            std::slice::from_ref(instance),
            reads,
            self.own_run,
        )
        .await?;
        let mut scope = scopes.copy(0);
        scope.insert("alert".to_owned(), alerts.first().map_or(Value::Null, in_scope));
        Ok(scope)
    }
}

/// A version of a skill, as the gate sees it.
pub async fn offer(registry: &Registry, entry: Entry) -> Result<Offer> {
    let loaded = registry.load(&entry).await?;
    let unusable = registry.runnable(&loaded).err().or_else(|| registry.why_not_read(&loaded));
    Ok(Offer { unusable, entry, loaded, change: None })
}

/// What these skills read of an instance's scope.
pub fn reads_of<'o>(offers: impl IntoIterator<Item = &'o Offer>) -> alert::Reads<'o> {
    let contracts: Vec<_> =
        offers.into_iter().flat_map(|offer| &offer.loaded.skill.contract).collect();
    let mut expressions = Vec::new();
    for contract in &contracts {
        expressions.extend(contract.expressions());
        expressions.extend(contract.slots());
    }
    let whole = Box::new(move |name: &str| {
        name == gate::UNMET || contracts.iter().any(|contract| contract.reads_whole(name))
    });
    alert::Reads { expressions, whole, are_for_a_run: true }
}

fn first_of(alerts: &[Firing]) -> Value {
    alerts.first().map_or(Value::Null, |alert| alert.in_scope.clone())
}

pub fn in_scope(alert: &Alert) -> Value {
    json!({"id": alert.id, "rule": alert.rule, "severity": alert.severity, "level": alert.level, "threshold": alert.threshold})
}
