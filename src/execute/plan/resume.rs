//! How a plan that has stopped goes on.

use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, bail, ensure};

use super::{artifacts, governance, record};
use crate::alert::cases;
use crate::execute::{Ending, Executor, Mode, Run, calls, runs};
use crate::protocol::{Footing, GivenFile, NodeInput, NodeState, Outcome, Plan, RunRecord};
use crate::skill::{self, Contract};
use crate::store::Tx;
use crate::words::tr;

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
            _ if plan.footing == Footing::ByHand => {
                &[Outcome::Failed, Outcome::Verified, Outcome::Unverified]
            }
            // A draft that was rejected is `rejected`, so one that has failed was approved.
            _ => &[Outcome::Failed, Outcome::Partial, Outcome::Unknown],
        };
        self.require_no_successor(&mut tx, id).await?;
        let (run, row) = self.resume(&mut tx, id, expected).await?;
        let own = match &plan.skill {
            Some((skill, version)) => {
                Some(self.registry.load(&self.registry.require(skill, Some(version)).await?).await?)
            }
            None => None,
        };
        let contract = own.as_ref().and_then(|own| own.skill.contract.as_ref());
        plan.moved = self.moved(&run, &plan, contract).await?;
        match sequel {
            Sequel::Approve { reason } => {
                self.require_other_approver(id, &row)?;
                plan.approved.append(&mut plan.awaiting);
                self.log(&mut tx, "approve", &row, reason).await?;
            }
            Sequel::Retry { set, action, .. } => {
                let is_guarded = contract.is_some_and(|contract| contract.approval.is_some())
                    || self
                        .rules
                        .iter()
                        .any(|rule| rule.requires_approval && rule.object_type == run.object_type);
                for (name, text) in set {
                    self.set_input(&mut plan, name, text).await?;
                    plan.is_overridden |= is_guarded;
                }
                for (name, artifact) in given {
                    let old = plan
                        .given
                        .get_mut(&name)
                        .with_context(|| format!("the plan was given no file `{name}`"))?;
                    *old = crate::protocol::Artifact { kind: old.kind.clone(), ..artifact };
                }
                plan.awaiting.clear();
                self.log(&mut tx, action, &row, None).await?;
            }
        }
        for node in plan
            .nodes
            .iter_mut()
            .filter(|node| !node.state.is_done() && node.state != NodeState::Pending)
        {
            node.has_effect = calls::may_have_effect(
                &calls::between(
                    &mut tx,
                    id,
                    node.first_call,
                    node.first_call + super::CALLS_PER_ATTEMPT,
                )
                .await?,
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

    /// A failed plan left its alert open, so another run may have had it since. Only the latest goes on.
    async fn require_no_successor(&self, tx: &mut Tx, id: i64) -> Result<()> {
        let run = Run::read(&self.store, &runs::row(&mut *tx, id).await?)?;
        let Mode::Live { case } = run.mode else { return Ok(()) };
        let (key, is_current) =
            (&run.key, cases::current(&mut *tx, &run.object_type, &run.key).await? == Some(case));
        ensure!(
            is_current,
            tr!("the alert of run {id} is over; to act on {key} now, start a new run", id, key)
        );
        match runs::of_case(tx, case).await?.first().filter(|latest| latest.run > id) {
            Some(latest) => bail!(tr!(
                "run {run} has taken the place of run {id}; retry that, or start a new one",
                run = latest.run,
                id
            )),
            None => Ok(()),
        }
    }

    /// Whether a changed figure already counts what earlier nodes did is for a person to say.
    async fn moved(
        &self,
        run: &Run,
        plan: &Plan,
        contract: Option<&Contract>,
    ) -> Result<Vec<String>> {
        let now = self
            .latest_view()
            .await?
            .get(&run.object_type, &run.key)
            .await?
            .map(|found| found.row)
            .unwrap_or_default();
        let is_read = |name: &str| {
            contract.is_some_and(|contract| contract.mentions(name))
                || plan
                    .nodes
                    .iter()
                    .flat_map(|node| skill::expressions(&node.spec))
                    .any(|text| text.contains(name))
        };
        let then =
            plan.scope.get(&run.object_type).and_then(|row| row.as_object()).into_iter().flatten();
        let differs = |(name, old): (&String, _)| {
            now.get(name)
                .filter(|new| *new != old && is_read(name))
                .map(|new| format!("{name} {old} → {new}"))
        };
        Ok(then.filter_map(differs).collect())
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
            let calls = calls::between(
                &mut tx,
                id,
                node.first_call,
                node.first_call + super::CALLS_PER_ATTEMPT,
            )
            .await?;
            doubtful = doubtful
                .or((node.state == NodeState::Unknown || calls::any_in_doubt(&calls))
                    .then_some(index));
        }
        let Some(index) = doubtful else { return Ok(None) };
        let (run, row) = self.resume(&mut tx, id, &[Outcome::Unknown]).await?;
        let (node, actor) = (&mut plan.nodes[index], &self.actor);
        if done {
            record::accept_calls(&mut tx, id, node).await?;
            (node.state, node.has_effect, node.reason) =
                (NodeState::Unverified, true, tr!("Settled as done by {actor}.", actor));
        } else {
            let has_effect = record::write_off_calls(&mut tx, id, node).await?;
            (node.state, node.has_effect, node.reason) =
                (NodeState::Failed, has_effect, tr!("Settled as not done by {actor}.", actor));
        }
        let said = format!("{}: {} {}", node.spec.node, node.reason, reason.unwrap_or_default())
            .trim()
            .to_owned();
        let has_state =
            |wanted: fn(NodeState) -> bool| plan.nodes.iter().any(|node| wanted(node.state));
        let outcome = match calls::any_in_doubt(&calls::of_run(&mut tx, id).await?)
            || has_state(|state| state == NodeState::Unknown)
        {
            true => Outcome::Unknown,
            false if has_state(|state| !state.is_done()) => Outcome::Failed,
            false => Outcome::Unverified,
        };
        record::save(&mut tx, id, &plan).await?;
        self.log(&mut tx, if done { "settle_done" } else { "settle_not_done" }, &row, reason)
            .await?;
        let record = run
            .end(
                &mut tx,
                &Ending { result: super::result_of(&plan), ..Ending::new(outcome, said.clone()) },
                &said,
            )
            .await?;
        tx.commit().await?;
        Ok(Some(record))
    }

    async fn set_input(&self, plan: &mut Plan, name: &str, text: &str) -> Result<()> {
        let (id, input) =
            name.split_once('.').context("in a plan, name the node too: --set NODE.INPUT=VALUE")?;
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
        let (_, loaded) =
            governance::pinned(&self.registry, &node.spec).await?.map_err(|why| anyhow!(why))?;
        if let Some(contract) = &loaded.skill.contract {
            let settable = || contract.inputs.iter().filter(|own| own.is_editable());
            let remedy = || crate::words::suggest(input, settable().map(|own| own.name.as_str()));
            let own = settable().find(|own| own.name == input);
            let own = own.with_context(|| {
                format!("{id} has no input `{input}` that can be set; {}", remedy())
            })?;
            own.admit(own.typed(text)).map_err(|why| anyhow!(why))?;
        }
        node.spec.inputs.insert(input.to_owned(), NodeInput::Value(text.into()));
        node.state = if node.state.is_done() { NodeState::Pending } else { node.state };
        Ok(())
    }
}
