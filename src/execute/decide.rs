//! What becomes of a run that waits: approval, rejection, a resend, or a person's word on what happened.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};

use super::{Ending, Executor, Proposal, Ruling, Run, calls, runs};
use crate::alert::cases;
use crate::protocol::{CallRecord, CallState, Outcome, RunRecord, Step, StepStatus};
use crate::skill::Action;
use crate::store::audit::{self, Deed};
use crate::store::{Row, Tx};
use crate::words::tr;

/// Past this many attempts, only a person sends a call again.
const MAX_UNPROMPTED_ATTEMPTS: i64 = 5;

impl Executor {
    /// Takes the run in hand again, and returns what to put to the gate.
    pub async fn approve(&self, id: i64, reason: Option<&str>) -> Result<(Run, Proposal)> {
        let mut tx = self.store.begin().await?;
        let (run, row) = self.resume(&mut tx, id, &[Outcome::NeedsApproval]).await?;
        self.require_other_approver(id, &row)?;
        let proposal =
            Proposal { approved: Some(row.get("fingerprint")?), ..row.json("proposal")? };
        self.log(&mut tx, "approve", &row, reason).await?;
        tx.commit().await?;
        Ok((run, proposal))
    }

    pub(super) fn require_other_approver(&self, id: i64, row: &Row) -> Result<()> {
        let is_allowed = self.config.self_approval || row.get::<String>("actor")? != self.actor;
        anyhow::ensure!(
            is_allowed,
            tr!("you started run {id}, so someone else must approve it", id)
        );
        Ok(())
    }

    pub async fn reject(&self, id: i64, reason: Option<&str>) -> Result<RunRecord> {
        let ending = Ending::new(
            Outcome::Rejected,
            tr!("Rejected by {actor}; nothing was sent.", actor = self.actor),
        );
        self.close_by_hand(
            id,
            &[Outcome::NeedsApproval, Outcome::NeedsInput],
            "reject",
            ending,
            reason,
        )
        .await
    }

    /// A person's word is no check, so a run settled as done is `unverified`.
    pub async fn settle(&self, id: i64, done: bool, reason: Option<&str>) -> Result<RunRecord> {
        if let Some(record) = self.settle_node(id, done, reason).await? {
            return Ok(record);
        }
        let (action, ending) = match done {
            true => (
                "settle_done",
                Ending::new(
                    Outcome::Unverified,
                    tr!("Settled as done by {actor}.", actor = self.actor),
                ),
            ),
            false => (
                "settle_not_done",
                Ending::new(
                    Outcome::Failed,
                    tr!("Settled as not done by {actor}.", actor = self.actor),
                ),
            ),
        };
        // What a partial plan did cannot be settled away.
        let expected: &[Outcome] =
            if done { &[Outcome::Unknown, Outcome::Partial] } else { &[Outcome::Unknown] };
        self.close_by_hand(id, expected, action, ending, reason).await
    }

    async fn close_by_hand(
        &self,
        id: i64,
        expected: &[Outcome],
        action: &str,
        mut ending: Ending,
        reason: Option<&str>,
    ) -> Result<RunRecord> {
        let mut tx = self.store.begin().await?;
        let (run, row) = self.resume(&mut tx, id, expected).await?;
        ending.result = row.json("result")?;
        ending.reason =
            format!("{} {}", ending.reason, reason.unwrap_or_default()).trim().to_owned();
        self.log(&mut tx, action, &row, reason).await?;
        let record = run.end(&mut tx, &ending, &ending.reason).await?;
        tx.commit().await?;
        Ok(record)
    }

    /// What a run asked of the gate, for asking again. That was for one spell of trouble, and suits no later one.
    pub async fn proposal_to_repeat(&self, id: i64) -> Result<Proposal> {
        let row = runs::row(&self.store, id).await?;
        let RunRecord { object_type, key, .. } = runs::record(&row)?;
        let case = cases::current(&self.store, &object_type, &key).await?;
        let is_current = case.is_some() && case == row.get("case_id")?;
        anyhow::ensure!(
            is_current,
            tr!("the alert of run {id} is over; to act on {key} now, start a new run", id, key)
        );
        Ok(row.json::<Option<Proposal>>("proposal")?.unwrap_or_default())
    }

    /// Whether an `unknown` run may be sent again with nobody asking for just that.
    pub async fn resends_by_itself(&self, record: &RunRecord) -> Result<bool> {
        let row = runs::row(&self.store, record.run).await?;
        let (Outcome::Unknown | Outcome::Partial, true, Some(case)) =
            (record.outcome, row.flag("unanswered")?, row.get::<Option<i64>>("case_id")?)
        else {
            return Ok(false);
        };
        if super::plan::record::exists(&self.store, record.run).await? {
            let is_safe = |call: &CallRecord| {
                call.state != CallState::Unknown
                    || (self.bars_resend(call).is_none() && call.attempts < MAX_UNPROMPTED_ATTEMPTS)
            };
            return Ok(calls::of_run(&self.store, record.run).await?.iter().all(is_safe)
                && cases::is_alerting(&self.store, case).await?);
        }
        let Ok(ruling) = self.cleared_for_resend(&row).await? else { return Ok(false) };
        let is_http = ruling
            .skill
            .iter()
            .filter_map(|(_, loaded)| loaded.skill.contract.as_ref())
            .any(|contract| matches!(contract.action, Action::Http { .. }));
        let has_attempts_left = calls::of_run(&self.store, record.run)
            .await?
            .iter()
            .all(|call| call.attempts < MAX_UNPROMPTED_ATTEMPTS);
        Ok(is_http && has_attempts_left && cases::is_alerting(&self.store, case).await?)
    }

    /// Takes an `unknown` run in hand, to be passed to [`Self::resend`]. `action` is what the audit log calls that.
    pub async fn take_for_resend(&self, id: i64, action: &str) -> Result<(Run, Ruling)> {
        let cleared = self.cleared_for_resend(&runs::row(&self.store, id).await?).await?;
        let ruling = cleared.map_err(|why| {
            anyhow!(tr!(
                "run {id} cannot be sent again: {why} Find out what happened, then settle it as done or not done.",
                id,
                why
            ))
        })?;
        let mut tx = self.store.begin().await?;
        let (run, row) = self.resume(&mut tx, id, &[Outcome::Unknown]).await?;
        self.log(&mut tx, action, &row, None).await?;
        tx.commit().await?;
        Ok((run, ruling))
    }

    pub async fn resend(self: &Arc<Self>, run: &Run, ruling: &Ruling) -> Result<Ending> {
        let contract = ruling
            .skill
            .as_ref()
            .and_then(|(_, loaded)| loaded.skill.contract.as_ref())
            .context("the gate passed no contract")?;
        run.trace(
            Step::Gate,
            StepStatus::Done,
            tr!("still a candidate; sending again with the same key and body"),
            Vec::new(),
        )?;
        let mut intent = None;
        if let Action::Http { .. } = contract.action {
            let mut tx = run.hold.begin_intent(&self.store).await?;
            let first = calls::of_run(&mut tx, run.id)
                .await?
                .pop()
                .context("the run has no call to send again")?;
            intent =
                Some(calls::intend(&mut tx, &self.config, &run.hold, 1, first.planned()).await?);
            tx.commit().await?;
        }
        self.perform(run, contract, ruling, intent).await
    }

    /// Why it is not safe to send this call again.
    pub(super) fn bars_resend(
        &self,
        CallRecord { backend, address, .. }: &CallRecord,
    ) -> Option<String> {
        match self.config.backends.get(backend).filter(|now| now.address.to_string() == *address) {
            None => Some(tr!(
                "The call went to {address}, and {backend} no longer points there.",
                address,
                backend
            )),
            Some(now) if !now.idempotent => Some(tr!(
                "The backend {backend} is not `idempotent`, so it might act twice.",
                backend
            )),
            Some(_) => None,
        }
    }

    async fn cleared_for_resend(&self, row: &Row) -> Result<Result<Ruling, String>> {
        let (run, record) = (Run::read(&self.store, row)?, runs::record(row)?);
        for call in calls::of_run(&self.store, run.id).await? {
            if let Some(why) = self.bars_resend(&call) {
                return Ok(Err(why));
            }
        }
        let ruling =
            self.examine_resend(&run, &record.skill.unwrap_or_default(), record.inputs).await?;
        Ok(ruling.and_then(|ruling| {
            match ruling.skill.as_ref().map(|(entry, _)| &entry.digest) == record.digest.as_ref() {
                true => Ok(ruling),
                false => Err(tr!("Another version of the skill has been published since.")),
            }
        }))
    }

    pub(super) async fn log(
        &self,
        tx: &mut Tx,
        action: &str,
        row: &Row,
        reason: Option<&str>,
    ) -> Result<()> {
        let RunRecord { run, key, skill, inputs, .. } = runs::record(row)?;
        let detail =
            format!("run {run}: {} {}", skill.unwrap_or_default(), serde_json::Value::from(inputs));
        audit::record(
            tx,
            Deed { actor: &self.actor, action, subject: key, detail, reason, change: None },
        )
        .await
    }
}
