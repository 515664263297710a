//! What an action type says beyond its trigger: when that is judged, and what must hold for anything to be sent.

use anyhow::Result;

use crate::data::graph::{Instance, View};
use crate::data::store::{self, Store, Tx};
use crate::domain::bkn::{Check, Network, ObjectType, Trigger};
use crate::domain::protocol::Time;
use crate::support::words::tr;

/// A trigger that has been edited is due at once.
fn setting(trigger: &Trigger) -> String {
    let digest = xxhash_rust::xxh3::xxh3_64(format!("{:?}", trigger.condition).as_bytes());
    format!("judged_at {} {digest:x}", trigger.id)
}

/// The ids of the triggers that have a schedule: those that are due, and those that are not.
pub async fn scheduled(store: &Store, network: &Network) -> Result<(Vec<String>, Vec<String>)> {
    let (mut due, mut resting) = (Vec::new(), Vec::new());
    for trigger @ Trigger { id, schedule, .. } in &network.triggers {
        let Some(schedule) = schedule else { continue };
        let last = store::setting(store, &setting(trigger)).await?.and_then(|at| at.parse().ok());
        let is_due = last.is_none_or(|last| schedule.is_due(Time(last), Time::now()));
        (if is_due { &mut due } else { &mut resting }).push(id.clone());
    }
    Ok((due, resting))
}

pub(super) async fn mark_judged(tx: &mut Tx, network: &Network, ids: &[String]) -> Result<()> {
    for trigger in &network.triggers {
        if ids.contains(&trigger.id) {
            tx.set(&setting(trigger), &Time::now().0.to_string()).await?;
        }
    }
    Ok(())
}

/// The action types of `object_type` that may forbid what their alerts call for.
fn guarded<'n>(network: &'n Network, object_type: &ObjectType) -> Vec<&'n Trigger> {
    let is_guarded = |trigger: &&Trigger| {
        trigger.object_type == object_type.id
            && (!trigger.preconditions.is_empty() || trigger.schedule.is_some())
    };
    network.triggers.iter().filter(is_guarded).collect()
}

/// For each instance, a pre-condition that fails, of an action type that has an alert on it.
pub(super) async fn unmet(
    view: &View<'_>,
    object_type: &ObjectType,
    instances: &[Instance],
) -> Result<Vec<Option<String>>> {
    if guarded(view.network, object_type).is_empty() {
        return Ok(vec![None; instances.len()]);
    }
    let alerts =
        super::unresolved_on(view.store, instances.iter().map(|instance| &instance.key)).await?;
    let mut unmet = Vec::new();
    for instance in instances {
        let raised = alerts.iter().filter(|alert| alert.key == instance.key);
        let raised = Vec::from_iter(raised.map(|alert| alert.rule.as_str()));
        unmet.push(unmet_by(view, object_type, instance, &raised).await?);
    }
    Ok(unmet)
}

/// As [`unmet`], for an instance whose alerts are of the rules `raised`.
pub async fn unmet_by(
    view: &View<'_>,
    object_type: &ObjectType,
    instance: &Instance,
    raised: &[&str],
) -> Result<Option<String>> {
    let triggers = guarded(view.network, object_type);
    let fires = |trigger: &Trigger| trigger.condition.holds(&instance.row) == Ok(true);
    // Between its times a scheduled alert stays, but nothing is sent for what has passed.
    let has_passed = |rule: &&str| {
        triggers.iter().any(|it| it.id == *rule && it.schedule.is_some() && !fires(it))
    };
    if let Some(rule) = raised.first().filter(|_| raised.iter().all(has_passed)) {
        return Ok(Some(format!("{rule}: {}", tr!("its trigger no longer holds"))));
    }
    for trigger in triggers {
        // A new alert may not be stored yet.
        let has_alert = fires(trigger) || raised.contains(&trigger.id.as_str());
        for precondition in trigger.preconditions.iter().filter(|_| has_alert) {
            if !holds(view, object_type, instance, &precondition.check).await? {
                return Ok(Some(format!("{}: {}", trigger.id, precondition.message)));
            }
        }
    }
    Ok(None)
}

/// One that cannot be judged does not hold.
async fn holds(
    view: &View<'_>,
    object_type: &ObjectType,
    instance: &Instance,
    check: &Check,
) -> Result<bool> {
    match check {
        Check::Property(condition) => Ok(condition.holds(&instance.row) == Ok(true)),
        Check::Relation { id, exists } => {
            let Some(hop) =
                view.network.hops(&object_type.id).into_iter().find(|hop| hop.relation.id == *id)
            else {
                return Ok(false);
            };
            Ok(view.follow(hop, &[&instance.row]).await?.remove(0).is_empty() != *exists)
        }
    }
}
