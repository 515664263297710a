//! Whether a skill may act on an instance at all. It is asked again for every call.

use super::{Facts, Offer};
use crate::domain::protocol::{Fields, Reason, SkillState, Stage};
use crate::domain::skill::{self, Objection, Working};
use crate::support::words::{Text, text};

/// In a scope: a pre-condition that fails, of an action type that has an alert on the instance.
pub const UNMET: &str = "_unmet";

/// What entitles a skill to run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Permission {
    /// It is a candidate itself.
    Candidate,
    /// This version of a plan lists it, and is a candidate.
    ListedIn { plan: String, version: String },
    /// It can have no effect on anything real.
    Harmless,
    /// It placed the order that it changes, and a person asks for that.
    Placed,
}

impl Permission {
    /// Whether it spends, and so must stand by the bindings, the data and the budgets.
    pub fn is_gated(&self) -> bool {
        !matches!(self, Self::Harmless | Self::Placed)
    }
}

/// Its `let` names. The error is why a skill that is bound is no candidate.
pub fn qualify(offer: &Offer, object_type: &str, scope: &Fields) -> Result<Fields, Objection> {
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
    contract.applies(scope)
}

/// What a run would find among the skills that are `bound`: `ToAct`, `Covered` or `Blocked`.
pub fn prospect<'o>(
    bound: impl IntoIterator<Item = &'o Offer>,
    object_type: &str,
    scope: &Fields,
) -> Stage {
    let mut prospect = Stage::Blocked;
    for offer in bound {
        match qualify(offer, object_type, scope) {
            Ok(_) => return Stage::ToAct,
            Err(objection) if objection.is_covered => prospect = Stage::Covered,
            Err(_) => {}
        }
    }
    prospect
}

pub fn candidate<'f>(facts: &'f Facts, name: &str) -> Result<(&'f Offer, Working), Reason> {
    let ((offer, object_type), option) = (bound(facts, name)?, skill::option_in(name));
    if option.is_some() && offer.contract().is_ok_and(|contract| contract.options.is_none()) {
        return Err(excluded(facts, name, text!("No such option is offered.")));
    }
    let contract = qualify(offer, object_type, &skill::pinned(&facts.scope, option))
        .and_then(|names| Ok((offer.contract()?, names)));
    let (contract, names) =
        contract.map_err(|objection| excluded(facts, &offer.entry.id, objection.why))?;
    Ok((offer, contract.working(&facts.scope, names, true)))
}

/// A skill that is bound to the instance, and the instance's type.
fn bound<'f>(facts: &'f Facts, name: &str) -> Result<(&'f Offer, &'f str), Reason> {
    let skill = skill::id_of(name);
    let key = || facts.key.clone();
    if !facts.fits_network {
        return Err(Reason::NetworkChanged { version: facts.stamp.snapshot });
    }
    let Some(object_type) = &facts.object_type else { return Err(Reason::Gone { key: key() }) };
    if !facts.bound.contains(&skill) {
        return Err(Reason::NotBound { skill, key: key() });
    }
    let unknown = || text!("Unknown skill: it does not exist in the registry.");
    let offer = facts.skills.iter().find(|offer| offer.entry.id == skill);
    Ok((offer.ok_or_else(|| excluded(facts, &skill, unknown()))?, &object_type.id))
}

fn excluded(facts: &Facts, skill: &str, why: Text) -> Reason {
    Reason::Excluded { skill: skill.to_owned(), key: facts.key.clone(), why }
}

/// Whether this version of a skill may make a call now. With `is_its_own_cover`, the action has had
/// an effect that the data may show, so being covered does not stop it.
pub fn permit(
    facts: &Facts,
    skill: &Offer,
    permission: &Permission,
    is_its_own_cover: bool,
) -> Result<(), Reason> {
    let id = &skill.entry.id;
    let qualifies = |offer: &Offer, object_type| match qualify(offer, object_type, &facts.scope) {
        Err(objection) if !(objection.is_covered && is_its_own_cover) => {
            Err(excluded(facts, &offer.entry.id, objection.why))
        }
        _ => Ok(()),
    };
    match permission {
        Permission::Harmless | Permission::Placed => Ok(()),
        Permission::Candidate => {
            let (current, object_type) = bound(facts, id)?;
            qualifies(current, object_type)?;
            let is_same = current.entry.digest == skill.entry.digest;
            if is_same { Ok(()) } else { Err(Reason::OtherVersion) }
        }
        Permission::ListedIn { plan, version } => {
            let (plan, object_type) = bound(facts, plan)?;
            qualifies(plan, object_type)?;
            if plan.entry.version != *version {
                return Err(Reason::OtherVersion);
            }
            // A plan pins its nodes, so a newer version is no obstacle.
            let current = facts.skills.iter().find(|offer| offer.entry.id == *id);
            let mut pinned = skill.clone();
            pinned.entry.state = current.map_or(SkillState::Draft, |offer| offer.entry.state);
            qualifies(&pinned, object_type)
        }
    }
}

pub fn plan_stands(facts: &Facts, plan: &str, version: &str) -> Result<(), Reason> {
    let (current, _) = candidate(facts, plan)?;
    if current.entry.version == version { Ok(()) } else { Err(Reason::OtherVersion) }
}
