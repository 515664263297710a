//! Puts a node to the gate: when it is brought into a plan, and again before each attempt.

use anyhow::Result;

use super::Planner;
use super::node::Trouble;
use crate::domain::gate::{self, Cleared, Facts, Offer, Permission, Proposal, Proposer};
use crate::domain::protocol::{Authority, NodeOrigin, NodeSpec, Plan, PlanNode, SkillState};
use crate::routing::binding;
use crate::routing::registry::Registry;
use crate::routing::workspace::Question;
use crate::support::words::{Text, text};

/// The pinned version, which must have been published, of a skill that is published now.
pub async fn pinned(registry: &Registry, spec: &NodeSpec) -> Result<Result<Offer, Text>> {
    let version = Some(spec.version.as_str()).filter(|version| !version.is_empty());
    let entry = match registry.find(&spec.skill, version).await? {
        Ok(entry) => entry,
        Err(why) => return Ok(Err(why)),
    };
    let current = registry.require(&spec.skill, None).await?;
    if current.state != SkillState::Published || entry.state == SkillState::Draft {
        let (skill, version) = (entry.id, entry.version);
        return Ok(Err(text!("{skill} {version} is not published.", skill, version)));
    }
    binding::offer(registry, entry).await.map(Ok)
}

/// The skill that a plan comes from, unless it was drafted.
pub async fn own_skill(registry: &Registry, plan: &Plan) -> Result<Option<Offer>> {
    let Some((skill, version)) = &plan.skill else { return Ok(None) };
    binding::offer(registry, registry.require(skill, Some(version)).await?).await.map(Some)
}

pub fn permission(plan: &Plan, origin: NodeOrigin, skill: &Offer) -> Permission {
    match (plan.authority, origin, plan.skill.clone()) {
        _ if !skill.loaded.skill.has_effects() => Permission::Harmless,
        (Authority::Trial, NodeOrigin::Listed, _) => Permission::Harmless,
        (Authority::Bound, NodeOrigin::Listed, Some((plan, version))) => {
            Permission::ListedIn { plan, version }
        }
        _ => Permission::Candidate,
    }
}

/// What a node's skill reads. Other nodes' reservations count against it.
pub fn question(skill: &Offer) -> Question<'_> {
    Question { skills: Some(&[]), pinned: Some(skill), ..Question::default() }
}

impl Planner<'_> {
    /// Why this skill may not be such a node of this plan.
    pub(super) async fn objection(
        &self,
        plan: &Plan,
        origin: NodeOrigin,
        skill: &Offer,
    ) -> Result<Option<Trouble>> {
        let permission = permission(plan, origin, skill);
        if permission == Permission::Harmless {
            return Ok(None);
        }
        let own_run = self.run.map(|run| run.id);
        let facts =
            self.workspace.facts_for(&[self.subject], own_run, skill, &permission).await?.remove(0);
        let (id, key) = (&skill.entry.id, &self.subject.key);
        let has_no_case = self.run.is_some_and(|run| run.case.is_none());
        if let Permission::ListedIn { plan, version } = &permission {
            return Ok(gate::plan_stands(&facts, plan, version).err().map(Trouble::Barred));
        }
        let why = if facts.object_type.is_none()
            || (has_no_case && plan.authority == Authority::Drafted)
        {
            text!(
                "{skill} has an outside effect, so it runs only as a candidate of an instance.",
                skill = id
            )
        } else if gate::permit(&facts, skill, &permission, false).is_err() {
            text!(
                "{skill} has an outside effect, and is not a candidate of {key}.",
                skill = id,
                key
            )
        } else {
            return Ok(None);
        };
        Ok(Some(Trouble::DoesNotApply(why)))
    }

    /// What the gate makes of a node, and the facts that it went by.
    pub(super) async fn clear(
        &self,
        plan: &Plan,
        node: &PlanNode,
        skill: &Offer,
        set: Vec<(String, String)>,
    ) -> Result<(Cleared, Facts), Trouble> {
        if let Some(trouble) = self.objection(plan, node.origin, skill).await? {
            return Err(trouble);
        }
        let contract = skill.contract().map_err(Trouble::DoesNotApply)?;
        let facts = self.workspace.facts(self.subject, question(skill)).await?;
        let own_type = facts.object_type.as_ref().map(|kind| &kind.id);
        if let Some(theirs) = contract.object_type.as_ref().filter(|id| Some(*id) != own_type) {
            return Err(Trouble::DoesNotApply(text!("It is for an instance of {theirs}.", theirs)));
        }
        let working = contract.work_out(&facts.scope).map_err(Trouble::DoesNotApply)?;
        for (name, typed) in &set {
            if let Some(input) = contract.inputs.iter().find(|input| input.name == *name)
                && let Err(what) = input.admit(input.typed(typed))
                && let Some(fitting) = input.nearest_fitting(&input.typed(typed))
            {
                return Err(Trouble::BadInput { input: name.clone(), fitting, what });
            }
        }
        let amounts = crate::domain::machine::plans::amounts_shown(plan, &node.spec.node);
        let proposal = Proposal { set, by: Proposer::Plan, amounts, ..Proposal::default() };
        match crate::routing::binding::examine(
            &self.workspace.config,
            facts.object_type.as_deref(),
            (skill, working),
            &proposal,
        )
        .await?
        {
            Ok(draft) => Ok((gate::judge_node(plan, &node.spec.node, draft), facts)),
            Err(stopped) if stopped.sheet.is_none() => {
                Err(Trouble::DoesNotApply(stopped.reason.into()))
            }
            Err(stopped) => Err(Trouble::Failed(stopped.reason.into())),
        }
    }
}
