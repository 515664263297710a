//! The gate for one node, and the commit of its intent.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use serde_json::json;

use super::Context;
use super::node::Trouble;
use crate::alert::{cases, reservations};
use crate::execute::gate::Halt;
use crate::execute::{Mode, Proposal, Ruling, calls};
use crate::protocol::{Fields, Footing, Plan, PlanNode, Step, StepStatus};
use crate::skill::{Action, Entry, Loaded};
use crate::words::tr;

/// What the gate made of a node, and why it would need approval.
pub struct Cleared {
    pub ruling: Ruling,
    pub approval: Option<String>,
    /// What an approval is for: this node, this call, and the data as the person was told of it.
    pub fingerprint: String,
}

impl Context<'_> {
    /// It writes nothing.
    pub async fn clear(
        &self,
        plan: &Plan,
        node: &PlanNode,
        found: &(Entry, Arc<Loaded>),
        set: Vec<(String, String)>,
    ) -> Result<Cleared, Trouble> {
        let (executor, loaded) = (self.executor, &found.1);
        self.objection(plan, node.origin, found)
            .await?
            .map_or(Ok(()), |why| Err(Trouble::DoesNotApply(why)))?;
        let contract = executor.registry.runnable(loaded).map_err(Trouble::DoesNotApply)?;
        executor
            .lacks_for_scripts(loaded)
            .await?
            .map_or(Ok(()), |why| Err(Trouble::DoesNotApply(why)))?;
        let scope = match (self.standing(loaded).await?, &contract.object_type) {
            (Some((_, scope)), theirs)
                if theirs.as_ref().is_none_or(|theirs| *theirs == self.run.object_type) =>
            {
                scope
            }
            (_, Some(theirs)) => {
                return Err(Trouble::DoesNotApply(tr!(
                    "It is for an instance of {theirs}.",
                    theirs
                )));
            }
            (_, None) => Fields::new(),
        };
        let working = contract.work_out(&scope).map_err(Trouble::DoesNotApply)?;
        for (input, text) in set.iter().filter_map(|(name, text)| {
            Some((contract.inputs.iter().find(|input| input.name == *name)?, text))
        }) {
            if let (Err(what), Some(fitting)) =
                (input.admit(input.typed(text)), input.nearest_fitting(&input.typed(text)))
            {
                return Err(Trouble::BadInput { input: input.name.clone(), fitting, what });
            }
        }
        let proposal =
            Proposal { skill: found.0.id.clone(), set, by_plan: true, ..Proposal::default() };
        let mut ruling = Ruling {
            proposal,
            skill: Some(found.clone()),
            snapshot: executor.snapshot().await?.version,
            ..Ruling::default()
        };
        match executor.work_out_call(self.run, contract, loaded, working, &mut ruling).await {
            Ok(_) => {}
            Err(Halt::Stop(stop)) => return Err(Trouble::Failed(stop.reason)),
            Err(Halt::Error(error)) => return Err(error.into()),
        }
        let approval = match plan.footing {
            Footing::Trial => None,
            Footing::Drafted if loaded.skill.has_effects() => {
                Some(tr!("It needs approval, as a model drafted the plan."))
            }
            _ if loaded.skill.has_effects() && plan.is_overridden => Some(tr!(
                "It needs approval, as a person has set an input in a plan that can ask for one."
            )),
            _ => contract.asks_approval(&ruling.scope),
        };
        let moved = (loaded.skill.has_effects() && !plan.moved.is_empty()).then(|| {
            tr!(
                "It needs approval, as the data has moved since the plan began: {moved}.",
                moved = plan.moved.join(", ")
            )
        });
        let fingerprint = super::handoff::digest_of_values(&json!([
            node.spec.node,
            ruling.fingerprint,
            plan.moved
        ]));
        Ok(Cleared { ruling, approval: moved.or(approval), fingerprint })
    }

    /// Commits the node's reservation and its intent, with what it saw, so that a crash can be taken up from there.
    pub async fn admit(
        &self,
        node: &PlanNode,
        ruling: &Ruling,
    ) -> Result<Option<calls::Intent>, Trouble> {
        let (run, (_, loaded)) =
            (self.run, ruling.skill.as_ref().context("the gate passed no skill")?);
        let mut tx = run.hold.begin_intent(&self.executor.store).await?;
        if let (Mode::Live { case }, true) = (run.mode, loaded.skill.has_effects()) {
            if !cases::is_alerting(&mut tx, case).await? {
                return Err(Trouble::Stuck(tr!("Its alert has resolved.")));
            }
            reservations::release_node(&mut tx, run.id, node.first_call).await?;
            if let Some(wanted) = &ruling.reservation
                && !reservations::reserve(&mut tx, (run.id, node.first_call), case, wanted).await?
            {
                return Err(Trouble::Failed(tr!(
                    "Other runs have reserved too much of {key} for {amount} more.",
                    key = wanted.key,
                    amount = wanted.amount
                )));
            }
        }
        let is_http = loaded
            .skill
            .contract
            .as_ref()
            .is_some_and(|contract| matches!(contract.action, Action::Http { .. }));
        let intent = match ruling.call.clone().filter(|_| is_http) {
            Some(call) => Some(
                calls::intend(&mut tx, &self.executor.config, &run.hold, node.first_call + 1, call)
                    .await?,
            ),
            None => None,
        };
        super::record::note_start(&mut tx, run.id, node).await?;
        run.trace(
            Step::Gate,
            StepStatus::Done,
            tr!("may run within the plan; inputs valid"),
            ruling.arithmetic.clone(),
        )?;
        tx.commit().await?;
        Ok(intent)
    }
}
