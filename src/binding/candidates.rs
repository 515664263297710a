//! The candidate set of an instance: its bound skills, less those that cannot run.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::slots::{self, Slot};
use crate::alert;
use crate::bkn::ObjectType;
use crate::graph::{Instance, View};
use crate::protocol::{Alert, Candidate, CandidateSet, Excluded, Fields, NearMiss, SkillState};
use crate::skill::{Entry, Loaded, Registry, Working};
use crate::words::tr;

const MAX_NEAR_MISSES: usize = 20;

pub struct Assessor<'a> {
    pub view: &'a View<'a>,
    pub registry: &'a Registry,
    /// For a set that is only shown. Its workings then have no arithmetic.
    pub near_misses: bool,
    /// A run whose own reservation should not count against it.
    pub own_run: Option<i64>,
}

pub struct Assessment {
    pub set: CandidateSet,
    /// One for each of `set.candidates`.
    pub eligible: Vec<Eligible>,
    pub bound: Vec<String>,
    pub alerts: Vec<Alert>,
    /// The skills that were weighed: those bound, and those unbound that would qualify.
    weighed: Vec<Arc<Loaded>>,
}

pub struct Eligible {
    pub entry: Entry,
    pub loaded: Arc<Loaded>,
    pub working: Working,
}

impl Assessment {
    pub fn rests_on(&self, name: &str) -> bool {
        self.weighed.iter().any(|loaded| mentions(loaded, name))
    }
}

fn mentions(loaded: &Loaded, name: &str) -> bool {
    loaded.skill.contract.as_ref().is_some_and(|contract| contract.mentions(name))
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
        let mut skills = Vec::new();
        for entry in entries {
            skills.push((self.registry.load(&entry).await?, entry));
        }

        let alerts = alert::unresolved_of(self.view.store, &object_type.id, &instance.key).await?;
        let mentioned = |name: &str| skills.iter().any(|(loaded, _)| mentions(loaded, name));
        let scope = self.scope(object_type, instance, &alerts, &mentioned).await?;

        let (snapshot, key, name) =
            (self.view.version, instance.key.clone(), object_type.display(&instance.row));
        let set = CandidateSet {
            snapshot,
            key,
            object_type: object_type.id.clone(),
            name,
            ..CandidateSet::default()
        };
        let mut found =
            Assessment { set, eligible: Vec::new(), bound, alerts, weighed: Vec::new() };
        for (skill, via) in slots::linked(slots) {
            let Some((loaded, entry)) = skills.iter().find(|(_, entry)| entry.id == skill) else {
                found.set.excluded.push(Excluded {
                    skill,
                    reason: tr!("Unknown skill: it does not exist in the registry."),
                    via,
                });
                continue;
            };
            found.weighed.push(Arc::clone(loaded));
            match self.qualify(entry, loaded, object_type, &scope) {
                Ok(working) => {
                    found.set.candidates.push(Candidate {
                        skill,
                        version: entry.version.clone(),
                        description: entry.description.clone(),
                        via,
                    });
                    found.eligible.push(Eligible {
                        entry: entry.clone(),
                        loaded: Arc::clone(loaded),
                        working,
                    });
                }
                Err(reason) => found.set.excluded.push(Excluded { skill, reason, via }),
            }
        }
        for (loaded, entry) in skills.iter().filter(|(_, entry)| !found.bound.contains(&entry.id)) {
            let reason = self.qualify(entry, loaded, object_type, &scope).err();
            found.weighed.extend(reason.is_none().then(|| Arc::clone(loaded)));
            found.set.near_misses.push(NearMiss {
                skill: entry.id.clone(),
                would_qualify: reason.is_none(),
                reason,
            });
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

    fn qualify(
        &self,
        entry: &Entry,
        loaded: &Loaded,
        object_type: &ObjectType,
        scope: &Fields,
    ) -> Result<Working, String> {
        match entry.state {
            SkillState::Published => {}
            SkillState::Retired => return Err(tr!("The skill is retired.")),
            SkillState::Draft | SkillState::Superseded => {
                return Err(tr!("The skill is a draft, not published."));
            }
        }
        let contract = self.registry.runnable(loaded)?;
        if let Some(theirs) =
            contract.object_type.as_ref().filter(|theirs| **theirs != object_type.id)
        {
            return Err(tr!("It is for {theirs}, not for {ours}.", theirs, ours = object_type.id));
        }
        contract.work_out_noting(scope, !self.near_misses)
    }
}

pub(super) fn in_scope(alert: &Alert) -> Value {
    json!({"id": alert.id, "rule": alert.rule, "severity": alert.severity, "level": alert.level, "threshold": alert.threshold})
}
