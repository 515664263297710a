//! Whether a skill may act on an instance at all. It is asked again for every call.

use super::{Facts, Offer};
use crate::protocol::{Fields, Reason, SkillState, Stage};
use crate::skill::{self, Objection, Working};
use crate::words::text;

/// In a scope: a pre-condition that fails, of an action type that has an alert on the instance.
pub const UNMET: &str = "_unmet";

/// What entitles a skill to run.
#[derive(Clone, Debug, PartialEq)]
pub enum Warrant {
    /// It is a candidate itself.
    Candidate,
    /// This version of a plan lists it, and is a candidate.
    ListedIn { plan: String, version: String },
    /// It can have no effect on anything real.
    Harmless,
}

/// The error is why a skill that is bound is no candidate.
pub fn qualify(
    offer: &Offer,
    object_type: &str,
    scope: &Fields,
    notes_sums: bool,
) -> Result<Working, Objection> {
    match offer.entry.state {
        SkillState::Published => {}
        SkillState::Retired => return Err(text!("The skill is retired.").into()),
        _ => return Err(text!("The skill is a draft, not published.").into()),
    }
    let contract = offer.contract()?;
    if let Some(theirs) = contract.object_type.as_ref().filter(|theirs| *theirs != object_type) {
        return Err(text!("It is for {theirs}, not for {ours}.", theirs, ours = object_type).into());
    }
    if let Some(unmet) = scope.get(UNMET).and_then(|unmet| unmet.as_str()) {
        return Err(text!("A pre-condition fails, of {unmet}", unmet).into());
    }
    contract.work_out_noting(scope, notes_sums)
}

/// What a run would find among the skills that are `bound`: `ToAct`, `Covered` or `Blocked`.
pub fn prospect<'o>(
    bound: impl IntoIterator<Item = &'o Offer>,
    object_type: &str,
    scope: &Fields,
) -> Stage {
    let mut prospect = Stage::Blocked;
    for offer in bound {
        match qualify(offer, object_type, scope, false) {
            Ok(_) => return Stage::ToAct,
            Err(objection) if objection.is_covered => prospect = Stage::Covered,
            Err(_) => {}
        }
    }
    prospect
}

pub fn candidate<'f>(facts: &'f Facts, name: &str) -> Result<(&'f Offer, Working), Reason> {
    let skill = skill::id_of(name);
    let key = facts.key.clone();
    if !facts.fits_network {
        return Err(Reason::NetworkChanged { version: facts.snapshot });
    }
    let Some(object_type) = facts.object_type else { return Err(Reason::Gone { key }) };
    if !facts.bound.contains(&skill) {
        return Err(Reason::NotBound { skill, key });
    }
    let offer = facts.skills.iter().find(|offer| offer.entry.id == skill);
    offer
        .ok_or_else(|| text!("Unknown skill: it does not exist in the registry.").into())
        .and_then(|offer| Ok((offer, qualify(offer, &object_type.id, &facts.scope, true)?)))
        .map_err(|Objection { why, .. }| Reason::Excluded { skill, key, why })
}

/// Whether this version of a skill may make a call now.
pub fn permit(facts: &Facts, skill: &Offer, warrant: &Warrant) -> Result<(), Reason> {
    let id = &skill.entry.id;
    match warrant {
        Warrant::Harmless => Ok(()),
        Warrant::Candidate => {
            let (current, _) = candidate(facts, id)?;
            let is_same = current.entry.digest == skill.entry.digest;
            if is_same { Ok(()) } else { Err(Reason::OtherVersion) }
        }
        Warrant::ListedIn { plan, version } => {
            plan_stands(facts, plan, version)?;
            // A plan pins its nodes, so a newer version is no obstacle.
            let current = facts.skills.iter().find(|offer| offer.entry.id == *id);
            let mut pinned = skill.clone();
            pinned.entry.state = current.map_or(SkillState::Draft, |offer| offer.entry.state);
            let object_type = facts.object_type.map_or("", |found| &found.id);
            qualify(&pinned, object_type, &facts.scope, false).map(drop).map_err(
                |Objection { why, .. }| Reason::Excluded {
                    skill: id.clone(),
                    key: facts.key.clone(),
                    why,
                },
            )
        }
    }
}

pub fn plan_stands(facts: &Facts, plan: &str, version: &str) -> Result<(), Reason> {
    let (current, _) = candidate(facts, plan)?;
    if current.entry.version == version { Ok(()) } else { Err(Reason::OtherVersion) }
}
