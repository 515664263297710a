//! How a plan starts other than through a binding, and how one that has stopped goes on.

use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use serde_json::Value;

use super::trial::Handling;
use super::{Context, artifacts, foresee, governance, record};
use crate::alert::cases;
use crate::bkn::SKILLS;
use crate::execute::gate::Halt;
use crate::execute::{Claim, Claimant, Ending, Executor, Mode, Proposal, Ruling, Run, calls, inputs, runs};
use crate::protocol::{
    Fields, Footing, GivenFile, NodeInput, NodeSpec, NodeState, Outcome, Plan, Problem, RunRecord, Step, StepStatus,
    Target,
};
use crate::skill::{self, Action, Entry, Loaded};
use crate::store::Tx;
use crate::words::tr;
use crate::yaml::Document;

/// What a person asks of a plan that has stopped.
pub enum Sequel<'s> {
    Approve {
        reason: Option<&'s str>,
    },
    /// `set` is by `NODE.INPUT`.
    Retry {
        set: &'s [(String, String)],
        files: &'s [GivenFile],
        action: &'s str,
    },
}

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
        if let Some(contract) =
            found.1.skill.contract.as_ref().filter(|contract| matches!(contract.action, Action::Plan(_)))
        {
            self.registry.runnable(&found.1).map_err(|why| anyhow!(why))?;
            let standing = Context { executor: self, run, handling: Handling::Checked }.standing(&found.1).await?;
            if let (None, Some(theirs)) = (&standing, &contract.object_type) {
                bail!("{skill} is for an instance of {theirs}; bind it, and use `run KEY`");
            }
            if let Some(port) = contract.consumes.iter().find(|port| port.required && !given.contains_key(&port.name)) {
                bail!("{skill} needs a {}; give it with --file {}=PATH", port.kind, port.name);
            }
            let mut working =
                contract.work_out(&standing.map(|(_, scope)| scope).unwrap_or_default()).map_err(|why| anyhow!(why))?;
            let mut ruling =
                Ruling { proposal: Proposal { set: set.to_vec(), ..Proposal::default() }, ..Ruling::default() };
            inputs::fill(contract, &mut ruling, &mut working).map_err(|halt| match halt {
                Halt::Stop(stop) => anyhow!(stop.reason),
                Halt::Error(error) => error,
            })?;
            scope = working.scope;
        }
        let set = set.iter().map(|(name, text)| (name.clone(), Value::from(text.as_str()))).collect();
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
        let (found, plan) = self.plan_by_hand(&unrecorded, Footing::ByHand, skill, (set, files)).await?;
        let mut plan = self.foresee(&unrecorded, plan).await?.map_err(|why| anyhow!(why))?.plan;
        plan.awaiting.clear();
        let run = self.open_unbound(&unrecorded, "by hand").await?;
        let inputs = set.iter().map(|(name, text)| (name.clone(), text.clone().into())).collect();
        let ruling =
            Ruling { skill: Some(found), inputs, snapshot: self.snapshot().await?.version, ..Ruling::default() };
        let mut tx = run.hold.begin_intent(&self.store).await?;
        run.record_ruling(&mut tx, &ruling).await?;
        record::save(&mut tx, run.id, &plan).await?;
        tx.commit().await?;
        Ok((run, plan))
    }

    /// Checks a model's plan like any other, and puts it up for approval. `nodes` is as in a contract.
    pub async fn draft(self: &Arc<Self>, nodes: &Value, target: Option<&Target>, policy: &str) -> Result<RunRecord> {
        let view = self.latest_view().await?;
        let subject = match target {
            Some(target) => Some(self.resolve(&view, target).await?),
            None => None,
        };
        let shapes = subject.as_ref().map(|(object_type, _)| self.network.scope(object_type)).unwrap_or_default();
        let document = Document::parse("plan", &nodes.to_string()).map_err(|problem| anyhow!(problem.message))?;
        let specs = skill::read_plan(&document.root(), &shapes, None);
        Problem::refuse(&document.into_problems())?;
        let (mut unrecorded, mut scope) = (Run::preview(&self.store, SKILLS, "drafted"), Fields::new());
        if let Some((object_type, instance)) = &subject {
            let assessor =
                crate::binding::Assessor { view: &view, registry: &self.registry, near_misses: false, own_run: None };
            let alerts = crate::alert::unresolved_of(&self.store, &object_type.id, &instance.key).await?;
            let mentioned = |name: &str| specs.iter().flat_map(skill::expressions).any(|text| text.contains(name));
            scope = assessor.scope(object_type, instance, &alerts, &mentioned).await?;
            unrecorded = Run::preview(&self.store, &object_type.id, &instance.key);
        }
        let foreseen = self
            .foresee(&unrecorded, foresee::of_nodes(Footing::Drafted, specs, scope))
            .await?
            .map_err(|why| anyhow!(why))?;

        let run = match &subject {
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
            tr!("A model drafted the plan {path}, so it waits for approval. Its calls: {calls}", path, calls),
        );
        run.trace(Step::Gate, StepStatus::Doubtful, waits.reason.clone(), foreseen.notes)?;
        let record = run.end(&mut tx, &waits, "").await?;
        tx.commit().await?;
        Ok(record)
    }

    /// Takes the run in hand again. What is done stays done, and [`Self::drive`] goes on from the node that stopped.
    pub async fn reopen_plan(self: &Arc<Self>, id: i64, sequel: Sequel<'_>) -> Result<(Run, Plan)> {
        let given = match &sequel {
            Sequel::Retry { files, .. } => artifacts::take_in(&self.store, files, &[]).await?,
            Sequel::Approve { .. } => Default::default(),
        };
        let mut tx = self.store.begin().await?;
        let mut plan = record::get(&mut tx, id).await?.context("the run has no plan")?;
        let expected: &[Outcome] = match sequel {
            Sequel::Approve { .. } if plan.awaiting.is_empty() => &[Outcome::NeedsApproval],
            Sequel::Approve { .. } => &[Outcome::NeedsApproval, Outcome::Partial],
            // With no effects, a finished plan may take a corrected file.
            _ if plan.footing == Footing::ByHand => &[Outcome::Failed, Outcome::Verified, Outcome::Unverified],
            // A draft that was rejected is `rejected`, so one that has failed was approved.
            _ => &[Outcome::Failed, Outcome::Partial, Outcome::Unknown],
        };
        self.require_no_successor(&mut tx, id).await?;
        let (run, row) = self.resume(&mut tx, id, expected).await?;
        match sequel {
            Sequel::Approve { reason } => {
                self.require_other_approver(id, &row)?;
                plan.approved.append(&mut plan.awaiting);
                self.log(&mut tx, "approve", &row, reason).await?;
            }
            Sequel::Retry { set, action, .. } => {
                set.iter().try_for_each(|(name, text)| set_input(&mut plan, name, text))?;
                for (name, artifact) in given {
                    let old =
                        plan.given.get_mut(&name).with_context(|| format!("the plan was given no file `{name}`"))?;
                    *old = crate::protocol::Artifact { kind: old.kind.clone(), ..artifact };
                }
                plan.awaiting.clear();
                self.log(&mut tx, action, &row, None).await?;
            }
        }
        for node in plan.nodes.iter_mut().filter(|node| !node.state.is_done() && node.state != NodeState::Pending) {
            node.has_effect = calls::may_have_effect(
                &calls::between(&mut tx, id, node.first_call, node.first_call + super::CALLS_PER_ATTEMPT).await?,
            );
            node.state = match (node.has_effect, node.state) {
                (false, _) => NodeState::Pending,
                (true, NodeState::Failed) => NodeState::Failed,
                // Its calls on record are taken up, and none is made anew.
                (true, _) => NodeState::Running,
            };
        }
        record::save(&mut tx, id, &plan).await?;
        tx.commit().await?;
        Ok((run, plan))
    }

    /// A failed plan left its alert open, so another run may have had it since.
    async fn require_no_successor(&self, tx: &mut Tx, id: i64) -> Result<()> {
        let run = Run::read(&self.store, &runs::row(&mut *tx, id).await?)?;
        let Mode::Live { case } = run.mode else { return Ok(()) };
        let (key, is_current) = (&run.key, cases::current(&mut *tx, &run.object_type, &run.key).await? == Some(case));
        ensure!(is_current, tr!("the alert of run {id} is over; to act on {key} now, start a new run", id, key));
        let is_harmless =
            |later: &RunRecord| matches!(later.outcome, Outcome::Failed | Outcome::Blocked | Outcome::Rejected);
        match runs::of_case(tx, case).await?.iter().find(|later| later.run > id && !is_harmless(later)) {
            Some(later) => bail!(tr!("Run {run} has it in hand.", run = later.run)),
            None => Ok(()),
        }
    }

    /// A person's word on the one node that is in doubt. The plan then waits to be resumed. None if no node is.
    pub(in crate::execute) async fn settle_node(
        &self,
        id: i64,
        done: bool,
        reason: Option<&str>,
    ) -> Result<Option<RunRecord>> {
        let mut tx = self.store.begin().await?;
        let Some(mut plan) = record::get(&mut tx, id).await? else { return Ok(None) };
        if runs::record(&runs::row(&mut tx, id).await?)?.outcome != Outcome::Unknown {
            return Ok(None);
        }
        let mut doubtful = None;
        for (index, node) in plan
            .nodes
            .iter()
            .enumerate()
            .filter(|(_, node)| matches!(node.state, NodeState::Unknown | NodeState::Running))
        {
            let calls =
                calls::between(&mut tx, id, node.first_call, node.first_call + super::CALLS_PER_ATTEMPT).await?;
            doubtful = doubtful.or((node.state == NodeState::Unknown || calls::any_in_doubt(&calls)).then_some(index));
        }
        let Some(index) = doubtful else { return Ok(None) };
        let (run, row) = self.resume(&mut tx, id, &[Outcome::Unknown]).await?;
        let (node, actor) = (&mut plan.nodes[index], &self.actor);
        if done {
            record::accept_calls(&mut tx, id, node).await?;
            (node.state, node.has_effect, node.reason) =
                (NodeState::Unverified, true, tr!("Settled as done by {actor}.", actor));
        } else {
            record::write_off_calls(&mut tx, id, node).await?;
            (node.state, node.has_effect, node.reason) =
                (NodeState::Failed, false, tr!("Settled as not done by {actor}.", actor));
        }
        let said = format!("{}: {} {}", node.spec.node, node.reason, reason.unwrap_or_default()).trim().to_owned();
        let has_state = |wanted: fn(NodeState) -> bool| plan.nodes.iter().any(|node| wanted(node.state));
        let outcome = match calls::any_in_doubt(&calls::of_run(&mut tx, id).await?)
            || has_state(|state| state == NodeState::Unknown)
        {
            true => Outcome::Unknown,
            false if has_state(|state| !state.is_done()) => Outcome::Failed,
            false => Outcome::Unverified,
        };
        record::save(&mut tx, id, &plan).await?;
        self.log(&mut tx, if done { "settle_done" } else { "settle_not_done" }, &row, reason).await?;
        let record = run
            .end(&mut tx, &Ending { result: super::result_of(&plan), ..Ending::new(outcome, said.clone()) }, &said)
            .await?;
        tx.commit().await?;
        Ok(Some(record))
    }
}

fn set_input(plan: &mut Plan, name: &str, text: &str) -> Result<()> {
    let (id, input) = name.split_once('.').context("in a plan, name the node too: --set NODE.INPUT=VALUE")?;
    let node = plan
        .nodes
        .iter_mut()
        .find(|node| node.spec.node == id)
        .with_context(|| format!("the plan has no node `{id}`"))?;
    ensure!(!node.has_effect, "{id} has had its effect, and is never repeated");
    ensure!(
        !matches!(node.spec.inputs.get(input), Some(NodeInput::Artifact { .. })),
        "`{input}` is an artifact, not a value"
    );
    node.spec.inputs.insert(input.to_owned(), NodeInput::Value(text.into()));
    node.state = if node.state.is_done() { NodeState::Pending } else { node.state };
    Ok(())
}
