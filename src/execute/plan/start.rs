//! How a plan starts other than through a binding.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use serde_json::Value;

use super::trial::Handling;
use super::{Context, artifacts, foresee, governance, record};
use crate::bkn::SKILLS;
use crate::execute::gate::Halt;
use crate::execute::{Claim, Claimant, Ending, Executor, Proposal, Ruling, Run, inputs};
use crate::protocol::{
    Fields, Footing, GivenFile, NodeSpec, Outcome, Plan, Problem, RunRecord, Step, StepStatus,
    Target,
};
use crate::skill::{self, Action, Entry, Loaded};
use crate::words::tr;
use crate::yaml::Document;

impl Executor {
    pub async fn drive(self: &Arc<Self>, run: &Run, plan: Plan) -> Result<Ending> {
        Context { executor: self, run, handling: Handling::Checked }.drive(plan).await
    }

    /// A plan for the published `skill`, with a person's values and files.
    pub(super) async fn plan_by_hand(
        self: &Arc<Self>,
        run: &Run,
        footing: Footing,
        skill: &str,
        (set, files): (&[(String, String)], &[GivenFile]),
    ) -> Result<((Entry, Arc<Loaded>), Plan)> {
        let spec = NodeSpec { skill: skill::id_of(skill), ..NodeSpec::default() };
        let found = governance::pinned(&self.registry, &spec).await?.map_err(|why| anyhow!(why))?;
        let given = artifacts::take_in(&self.store, files, found.1.skill.consumes()).await?;
        let mut scope = Fields::new();
        if let Some(contract) = found
            .1
            .skill
            .contract
            .as_ref()
            .filter(|contract| matches!(contract.action, Action::Plan(_)))
        {
            self.registry.runnable(&found.1).map_err(|why| anyhow!(why))?;
            let standing = Context { executor: self, run, handling: Handling::Checked }
                .standing(&found.1)
                .await?;
            if let (None, Some(theirs)) = (&standing, &contract.object_type) {
                bail!("{skill} is for an instance of {theirs}; bind it, and use `run KEY`");
            }
            if let Some(port) = contract
                .consumes
                .iter()
                .find(|port| port.required && !given.contains_key(&port.name))
            {
                bail!("{skill} needs a {}; give it with --file {}=PATH", port.kind, port.name);
            }
            let mut working = contract
                .work_out(&standing.map(|(_, scope)| scope).unwrap_or_default())
                .map_err(|why| anyhow!(why))?;
            let mut ruling = Ruling {
                proposal: Proposal { set: set.to_vec(), ..Proposal::default() },
                ..Ruling::default()
            };
            inputs::fill(contract, &mut ruling, &mut working).map_err(|halt| match halt {
                Halt::Stop(stop) => anyhow!(stop.reason),
                Halt::Error(error) => error,
            })?;
            scope = working.scope;
        }
        let set =
            set.iter().map(|(name, text)| (name.clone(), Value::from(text.as_str()))).collect();
        let plan = foresee::of_skill(footing, &found, scope, set, given);
        Ok((found, plan))
    }

    /// It is for no instance, so no node can have an outside effect. The run is on record, and [`Self::drive`] is next.
    pub async fn start_by_hand(
        self: &Arc<Self>,
        skill: &str,
        set: &[(String, String)],
        files: &[GivenFile],
    ) -> Result<(Run, Plan)> {
        let unrecorded = Run::preview(&self.store, SKILLS, &skill::id_of(skill));
        let (found, plan) =
            self.plan_by_hand(&unrecorded, Footing::ByHand, skill, (set, files)).await?;
        let mut plan = self.foresee(&unrecorded, plan).await?.map_err(|why| anyhow!(why))?.plan;
        plan.awaiting.clear();
        let run = self.open_unbound(&unrecorded, "by hand").await?;
        let inputs = set.iter().map(|(name, text)| (name.clone(), text.clone().into())).collect();
        let ruling = Ruling {
            skill: Some(found),
            inputs,
            snapshot: self.snapshot().await?.version,
            ..Ruling::default()
        };
        let mut tx = run.hold.begin_intent(&self.store).await?;
        run.record_ruling(&mut tx, &ruling).await?;
        record::save(&mut tx, run.id, &plan).await?;
        tx.commit().await?;
        Ok((run, plan))
    }

    /// Checks a model's plan like any other, and puts it up for approval. `nodes` is as in a contract.
    pub async fn draft(
        self: &Arc<Self>,
        nodes: &Value,
        target: Option<&Target>,
        policy: &str,
    ) -> Result<RunRecord> {
        let view = self.latest_view().await?;
        let subject = match target {
            Some(target) => Some(self.resolve(&view, target).await?),
            None => None,
        };
        let shapes = subject
            .as_ref()
            .map(|(object_type, _)| self.network.scope(object_type))
            .unwrap_or_default();
        let document = Document::parse("plan", &nodes.to_string())
            .map_err(|problem| anyhow!(problem.message))?;
        let specs = skill::read_plan(&document.root(), &shapes, None);
        Problem::refuse(&document.into_problems())?;
        let (mut unrecorded, mut scope) =
            (Run::preview(&self.store, SKILLS, "drafted"), Fields::new());
        if let Some((object_type, instance)) = &subject {
            let assessor = crate::binding::Assessor {
                view: &view,
                registry: &self.registry,
                near_misses: false,
                own_run: None,
            };
            let alerts =
                crate::alert::unresolved_of(&self.store, &object_type.id, &instance.key).await?;
            let mentioned = |name: &str| {
                specs.iter().flat_map(skill::expressions).any(|text| text.contains(name))
            };
            scope = assessor.scope(object_type, instance, &alerts, &mentioned).await?;
            unrecorded = Run::preview(&self.store, &object_type.id, &instance.key);
        }
        let foreseen = self
            .foresee(&unrecorded, foresee::of_nodes(Footing::Drafted, specs, scope))
            .await?
            .map_err(|why| anyhow!(why))?;

        let mut acts = false;
        for node in &foreseen.plan.nodes {
            acts |= governance::pinned(&self.registry, &node.spec)
                .await?
                .is_ok_and(|(_, own)| own.skill.has_effects());
        }
        // One that only reads or writes words must not count as the instance's one action.
        let run = match subject.as_ref().filter(|_| acts) {
            None => self.open_unbound(&unrecorded, policy).await?,
            Some((object_type, instance)) => {
                match self
                    .claim(
                        object_type,
                        instance,
                        view.version,
                        &Claimant { policy: policy.to_owned(), ..Claimant::default() },
                    )
                    .await?
                {
                    Claim::Granted(run) => run,
                    Claim::Refused(record) => bail!(record.reason),
                    Claim::Held => bail!("the run was held back"),
                }
            }
        };
        let (mut tx, _) = run.hold.begin(&self.store).await?;
        record::save(&mut tx, run.id, &foreseen.plan).await?;
        let (path, calls) = (foreseen.call.path, foreseen.call.body);
        let waits = Ending::new(
            Outcome::NeedsApproval,
            tr!(
                "A model drafted the plan {path}, so it waits for approval. Its calls: {calls}",
                path,
                calls
            ),
        );
        run.trace(Step::Gate, StepStatus::Doubtful, waits.reason.clone(), foreseen.notes)?;
        let record = run.end(&mut tx, &waits, "").await?;
        tx.commit().await?;
        Ok(record)
    }
}
