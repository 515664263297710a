//! Which skills may be nodes of a plan. It is asked when a node is brought in, and again before each attempt.

use std::sync::Arc;

use anyhow::Result;

use super::Context;
use crate::binding::{Assessment, Assessor};
use crate::execute::Mode;
use crate::protocol::{Fields, Footing, NodeOrigin, NodeSpec, Plan, SkillState};
use crate::skill::{Entry, Loaded, Registry};
use crate::words::tr;

/// The pinned version, which must have been published, of a skill that is published now.
pub async fn pinned(
    registry: &Registry,
    spec: &NodeSpec,
) -> Result<Result<(Entry, Arc<Loaded>), String>> {
    let version = Some(spec.version.as_str()).filter(|version| !version.is_empty());
    let (current, entry) = match (
        registry.require(&spec.skill, None).await,
        registry.require(&spec.skill, version).await,
    ) {
        (Ok(current), Ok(entry)) => (current, entry),
        (Err(error), _) | (_, Err(error)) => return Ok(Err(format!("{error:#}"))),
    };
    if current.state != SkillState::Published || entry.state == SkillState::Draft {
        return Ok(Err(tr!(
            "{skill} {version} is not published.",
            skill = entry.id,
            version = entry.version
        )));
    }
    let loaded = registry.load(&entry).await?;
    Ok(Ok((entry, loaded)))
}

impl Context<'_> {
    /// The instance's candidates, and what `loaded` may read of it. None for a plan that is for no instance, or one that is gone.
    pub async fn standing(&self, loaded: &Arc<Loaded>) -> Result<Option<(Assessment, Fields)>> {
        let (run, view) = (self.run, self.executor.latest_view().await?);
        let Some(instance) = view.get(&run.object_type, &run.key).await? else { return Ok(None) };
        let object_type = view.network.object_type(&run.object_type)?;
        let assessor = Assessor {
            view: &view,
            registry: &self.executor.registry,
            near_misses: false,
            own_run: None,
        };
        let mentioned = |name: &str| {
            loaded.skill.contract.as_ref().is_some_and(|contract| contract.mentions(name))
        };
        let assessment = assessor.assess(object_type, &instance).await?;
        let scope = assessor.scope(object_type, &instance, &assessment.alerts, &mentioned).await?;
        Ok(Some((assessment, scope)))
    }

    /// Why this skill may not be such a node of this plan.
    pub async fn objection(
        &self,
        plan: &Plan,
        origin: NodeOrigin,
        (entry, loaded): &(Entry, Arc<Loaded>),
    ) -> Result<Option<String>> {
        let (skill, key) = (&entry.id, &self.run.key);
        if !loaded.skill.has_effects()
            || (plan.footing == Footing::Trial && origin == NodeOrigin::Listed)
        {
            return Ok(None);
        }
        let has_no_case = plan.footing == Footing::Drafted && self.run.mode == Mode::DryRun;
        let Some((assessment, _)) = self.standing(loaded).await?.filter(|_| !has_no_case) else {
            return Ok(Some(tr!(
                "{skill} has an outside effect, so it runs only as a candidate of an instance.",
                skill
            )));
        };
        let own = plan
            .skill
            .as_ref()
            .filter(|_| plan.footing == Footing::Bound && origin == NodeOrigin::Listed);
        if let Some((own, version)) = own {
            let current = self.executor.registry.require(own, None).await?;
            let still_stands = assessment.bound.contains(own)
                && (current.state, &current.version) == (SkillState::Published, version);
            return Ok((!still_stands).then(|| {
                tr!("{own} {version} is no longer published and bound to {key}.", own, version, key)
            }));
        }
        let is_candidate =
            assessment.eligible.iter().any(|eligible| eligible.entry.digest == entry.digest);
        Ok((!is_candidate).then(|| {
            tr!("{skill} has an outside effect, and is not a candidate of {key}.", skill, key)
        }))
    }
}
