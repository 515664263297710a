//! The candidate set of an instance: its bound skills, less those that cannot run.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::slots::{self, Slot};
use crate::alert;
use crate::bkn::ObjectType;
use crate::gate::{self, Offer};
use crate::graph::{Instance, View};
use crate::protocol::{Alert, Candidate, CandidateSet, Excluded, Fields, NearMiss};
use crate::skill::{Entry, Loaded, Registry};
use crate::words::text;

const MAX_NEAR_MISSES: usize = 20;

pub struct Assessor<'a> {
    pub view: &'a View<'a>,
    pub registry: &'a Registry,
    /// Whether skills that are not bound are weighed too.
    pub near_misses: bool,
    /// A run whose own reservation should not count against it.
    pub own_run: Option<i64>,
}

pub struct Assessment {
    pub set: CandidateSet,
    /// One for each of `set.candidates`.
    pub eligible: Vec<Offer>,
    /// The skills that were weighed: those bound, and those unbound that would qualify.
    weighed: Vec<Arc<Loaded>>,
}

impl Assessment {
    pub fn rests_on(&self, name: &str) -> bool {
        self.weighed.iter().any(|loaded| loaded.skill.mentions(name))
    }
}

impl Assessor<'_> {
    pub async fn assess(
        &self,
        object_type: &ObjectType,
        instance: &Instance,
    ) -> Result<Assessment> {
        let slots =
            slots::in_snapshot(self.view, &object_type.id, &[&instance.row]).await?.concat();
        self.assess_with(object_type, instance, &slots).await
    }

    /// As if the instance were bound by `slots`.
    pub(super) async fn assess_with(
        &self,
        object_type: &ObjectType,
        instance: &Instance,
        slots: &[Slot],
    ) -> Result<Assessment> {
        let bound = slots::skills(slots);
        let mut entries = Registry::entries(self.view.store, &bound).await?;
        if self.near_misses {
            let published = self
                .registry
                .published(Some(&object_type.id), (MAX_NEAR_MISSES + bound.len()) as i64)
                .await?;
            entries.extend(
                published
                    .into_iter()
                    .filter(|entry| !bound.contains(&entry.id))
                    .take(MAX_NEAR_MISSES),
            );
        }
        let mut offers = Vec::new();
        for entry in entries {
            offers.push(offer(self.registry, entry).await?);
        }

        let alerts = alert::unresolved_of(self.view.store, &object_type.id, &instance.key).await?;
        let mentioned = |name: &str| offers.iter().any(|offer| offer.loaded.skill.mentions(name));
        let scope = self.scope(object_type, instance, &alerts, &mentioned).await?;
        let objection =
            |offer| gate::qualify(offer, &object_type.id, &scope, false).err().map(|own| own.why);

        let set = CandidateSet {
            snapshot: self.view.version,
            key: instance.key.clone(),
            object_type: object_type.id.clone(),
            name: object_type.display(&instance.row),
            ..CandidateSet::default()
        };
        let mut found = Assessment { set, eligible: Vec::new(), weighed: Vec::new() };
        for (skill, via) in slots::linked(slots) {
            let Some(offer) = offers.iter().find(|offer| offer.entry.id == skill) else {
                let reason = text!("Unknown skill: it does not exist in the registry.");
                found.set.excluded.push(Excluded { skill, reason, via });
                continue;
            };
            found.weighed.push(Arc::clone(&offer.loaded));
            if let Some(reason) = objection(offer) {
                found.set.excluded.push(Excluded { skill, reason, via });
                continue;
            }
            let Entry { version, description, .. } = offer.entry.clone();
            found.set.candidates.push(Candidate { skill, version, description, via });
            found.eligible.push(offer.clone());
        }
        for offer in offers.iter().filter(|offer| !bound.contains(&offer.entry.id)) {
            let reason = objection(offer);
            let would_qualify = reason.is_none();
            if would_qualify {
                found.weighed.push(Arc::clone(&offer.loaded));
            }
            let skill = offer.entry.id.clone();
            found.set.near_misses.push(NearMiss { skill, would_qualify, reason });
        }
        Ok(found)
    }

    /// What a contract may read of the instance, with only the relations that are `mentioned`.
    pub async fn scope(
        &self,
        object_type: &ObjectType,
        instance: &Instance,
        alerts: &[Alert],
        mentioned: &(dyn Fn(&str) -> bool + Sync),
    ) -> Result<Fields> {
        let scopes = alert::scopes(
            self.view,
            object_type,
            std::slice::from_ref(instance),
            mentioned,
            self.own_run,
        )
        .await?;
        let mut scope: Fields = scopes.into_iter().flatten().collect();
        scope.insert("alert".to_owned(), alerts.first().map_or(Value::Null, in_scope));
        Ok(scope)
    }
}

/// A version of a skill, as the gate sees it.
pub async fn offer(registry: &Registry, entry: Entry) -> Result<Offer> {
    let loaded = registry.load(&entry).await?;
    Ok(Offer { unusable: registry.runnable(&loaded).err(), entry, loaded })
}

pub fn in_scope(alert: &Alert) -> Value {
    json!({"id": alert.id, "rule": alert.rule, "severity": alert.severity, "level": alert.level, "threshold": alert.threshold})
}
