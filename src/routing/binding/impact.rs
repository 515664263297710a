//! Which alerts a binding change would send another way.

use std::collections::HashSet;

use anyhow::Result;

use super::history::{Edit, Place};
use super::slots::{self, Slot};
use super::{Assessor, routes};
use crate::data::graph::{BATCH, Instance};
use crate::domain::bkn::ObjectType;
use crate::domain::protocol::{CandidateSet, Fields, Quote, Rebinding, Reroute, StandingRoute};
use crate::routing::alert;

/// The instances of one type, with their own slots before and after.
type Sides = (Vec<Instance>, Vec<Vec<Slot>>, Vec<Vec<Slot>>);

impl Assessor<'_> {
    pub(super) async fn impact(&self, edits: &[&Edit]) -> Result<Vec<Reroute>> {
        let mut impact = Vec::new();
        for object_type in self.view.network.business_types() {
            let edits: Vec<&Edit> =
                edits.iter().copied().filter(|edit| edit.object_type == object_type.id).collect();
            let Some(first) = edits.first() else { continue };
            let before =
                routes::standing(self.view.store, Some(&object_type.id), routes::LATEST).await?;
            let (sides, after) = match first.place {
                Place::Standing => {
                    let row = first.shown();
                    (self.all_alerting(object_type).await?, with_route(&before, &row, &row.after))
                }
                _ => (self.edited_and_alerting(object_type, &edits).await?, before.clone()),
            };
            let (instances, mut old, mut new) = sides;
            for ((instances, old), new) in
                instances.chunks(BATCH).zip(old.chunks_mut(BATCH)).zip(new.chunks_mut(BATCH))
            {
                let rows: Vec<&Fields> = instances.iter().map(|instance| &instance.row).collect();
                routes::fill(self.view, &before, &rows, old).await?;
                routes::fill(self.view, &after, &rows, new).await?;
                let old = self.assess_with(object_type, instances, old, |found| found.set).await?;
                let new = self.assess_with(object_type, instances, new, |found| found.set).await?;
                let keys = Vec::from_iter(instances.iter().map(|instance| &instance.key));
                let handled =
                    alert::orders::handled(self.view.store, &object_type.id, &keys).await?;
                impact.extend(old.into_iter().zip(new).filter_map(|sets| reroute(sets, &handled)));
            }
        }
        Ok(impact)
    }

    async fn edited_and_alerting(
        &self,
        object_type: &ObjectType,
        edits: &[&Edit],
    ) -> Result<Sides> {
        let keys: Vec<&String> = edits.iter().map(|edit| &edit.key).collect();
        let alerting: HashSet<String> =
            alert::alerting(self.view.store, &object_type.id, &keys).await?.into_iter().collect();
        let (mut instances, mut old, mut new) = Sides::default();
        for edit in edits.iter().filter(|edit| alerting.contains(&edit.key)) {
            if let Some(instance) = self.view.get(&object_type.id, &edit.key).await? {
                instances.push(instance);
                old.push(edit.before.clone());
                new.push(edit.after.clone());
            }
        }
        Ok((instances, old, new))
    }

    async fn all_alerting(&self, object_type: &ObjectType) -> Result<Sides> {
        let alerts = alert::unresolved(self.view.store).await?.into_iter();
        let keys: Vec<String> = alerts
            .filter(|alert| alert.object_type == object_type.id)
            .map(|alert| alert.key)
            .collect();
        let (mut instances, mut bound) = (Vec::new(), Vec::new());
        let mut taken = HashSet::new();
        for keys in keys.chunks(BATCH) {
            let keys = keys.iter().filter(|key| taken.insert(*key)).cloned().collect();
            let found = self.view.by_keys(object_type, &keys).await?;
            bound.extend(slots::own_after_next_snapshot(self.view, &object_type.id, &found).await?);
            instances.extend(found);
        }
        Ok((instances, bound.clone(), bound))
    }
}

/// With the standing route that `row` is about leading to `skills`.
pub(super) fn with_route(
    routes: &[StandingRoute],
    row: &Rebinding,
    skills: &[String],
) -> Vec<StandingRoute> {
    let (mut routes, skills) = (routes.to_vec(), skills.to_vec());
    match routes.iter_mut().find(|route| route.expression == row.key) {
        Some(route) => route.skills = skills,
        None => {
            let (object_type, expression) = (row.object_type.clone(), row.key.clone());
            routes.insert(0, StandingRoute { object_type, expression, skills });
        }
    }
    routes.retain(|route| !route.skills.is_empty());
    routes
}

fn reroute((old, new): (CandidateSet, CandidateSet), handled: &HashSet<String>) -> Option<Reroute> {
    let (key, handled) = (old.key.clone(), handled.contains(&old.key));
    let route = |set: CandidateSet| match set.candidates.into_iter().next() {
        // Such a quote is for ordering again, as if the order did not exist.
        Some(first) if handled => (Some(first.skill), false, Quote::default()),
        Some(first) => (Some(first.skill), false, first.quote),
        None => (None, set.excluded.iter().any(|one| one.covered), Quote::default()),
    };
    let ((from, covered_before, before), (to, covered_after, after)) = (route(old), route(new));
    let differs = from != to || covered_before != covered_after;
    differs.then_some(Reroute {
        key,
        from,
        to,
        covered_before,
        covered_after,
        handled,
        before,
        after,
    })
}
