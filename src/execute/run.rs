//! A run in progress: its trace, and how it ends.

use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use serde_json::Value;

use super::Ruling;
use super::hold::Hold;
use super::runs::{of_case, record, row, took_effect, unknown};
use crate::alert::{cases, reservations};
use crate::protocol::{
    AlertState, EventKind, Outcome, RunRecord, Step, StepStatus, Time, Tokens, ToolUse, TraceEvent,
};
use crate::store::{Param, Row, Store, Tx, sql};
use crate::words::tr;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Live {
        case: i64,
    },
    /// On record, with its trace, but it sends nothing.
    DryRun,
    /// Not even on record.
    Preview,
}

pub struct Run {
    pub id: i64,
    pub object_type: String,
    pub key: String,
    pub mode: Mode,
    /// The node of its plan that this copy traces for.
    node: Option<String>,
    pub(super) hold: Hold,
    pub(super) store: Store,
    /// Tool calls that the next step will show.
    tools: Mutex<Vec<ToolUse>>,
    /// The steps of a run that is not on record.
    unrecorded: Mutex<Vec<TraceEvent>>,
}

#[derive(Clone, Debug)]
pub struct Ending {
    pub outcome: Outcome,
    pub reason: String,
    pub result: Value,
    /// It is unknown only for want of a reply.
    pub unanswered: bool,
}

/// What is known of a model's run only after its outcome is on record.
#[derive(Default)]
pub struct Postscript {
    /// The policy that decided in the end, if it is not the one that began.
    pub policy: Option<String>,
    pub tokens: Option<Tokens>,
    pub explanation: Option<String>,
}

impl Ending {
    pub fn new(outcome: Outcome, reason: String) -> Self {
        Self { outcome, reason, result: Value::Null, unanswered: false }
    }

    pub fn status(&self) -> StepStatus {
        match self.outcome {
            Outcome::Verified | Outcome::Previewed | Outcome::Skipped => StepStatus::Done,
            Outcome::Failed | Outcome::Blocked | Outcome::Rejected => StepStatus::Failed,
            _ => StepStatus::Doubtful,
        }
    }
}

impl Run {
    pub fn preview(store: &Store, object_type: &str, key: &str) -> Self {
        let (object_type, key) = (object_type.to_owned(), key.to_owned());
        Self {
            id: 0,
            object_type,
            key,
            mode: Mode::Preview,
            node: None,
            hold: Hold::default(),
            store: store.clone(),
            tools: Mutex::default(),
            unrecorded: Mutex::default(),
        }
    }

    /// From a row of `runs`.
    pub(super) fn read(store: &Store, row: &Row) -> Result<Self> {
        let mode =
            row.get::<Option<i64>>("case_id")?.map_or(Mode::DryRun, |case| Mode::Live { case });
        let base =
            Self::preview(store, &row.get::<String>("object_type")?, &row.get::<String>("key")?);
        let hold = Hold {
            run: row.get("id")?,
            case: row.get("case_id")?,
            nonce: row.get("nonce")?,
            process: row.get("process")?,
        };
        Ok(Self { id: hold.run, mode, hold, ..base })
    }

    pub(super) fn at_node(&self, node: &str) -> Self {
        let base = Self::preview(&self.store, &self.object_type, &self.key);
        Self {
            id: self.id,
            mode: self.mode,
            hold: self.hold.clone(),
            node: Some(node.to_owned()),
            ..base
        }
    }

    pub fn used(&self, tool: ToolUse) {
        self.tools.lock().unwrap_or_else(PoisonError::into_inner).push(tool);
    }

    pub fn trace(
        &self,
        step: Step,
        status: StepStatus,
        detail: String,
        notes: Vec<String>,
    ) -> Result<()> {
        let tools = std::mem::take(&mut *self.tools.lock().unwrap_or_else(PoisonError::into_inner));
        let detail = self.node.as_ref().map(|node| format!("{node}: {detail}")).unwrap_or(detail);
        let event = TraceEvent {
            step,
            detail,
            status,
            node: self.node.clone(),
            notes,
            tools,
            continues: false,
            at: Time::now(),
        };
        if self.mode != Mode::Preview {
            return self.store.log_event(self.id, &event);
        }
        self.unrecorded.lock().unwrap_or_else(PoisonError::into_inner).push(event);
        Ok(())
    }

    pub fn take_unrecorded(&self) -> Vec<TraceEvent> {
        std::mem::take(&mut *self.unrecorded.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// A model's words, a few at a time.
    pub fn think(&self, detail: String, continues: bool) -> Result<()> {
        if self.mode == Mode::Preview {
            return Ok(());
        }
        let (step, status) = (Step::Think, StepStatus::Done);
        self.store.log_event(
            self.id,
            &TraceEvent {
                step,
                detail,
                status,
                node: self.node.clone(),
                notes: Vec::new(),
                tools: Vec::new(),
                continues,
                at: Time::now(),
            },
        )
    }

    pub async fn add(
        &self,
        Postscript { policy, tokens, explanation }: Postscript,
    ) -> Result<RunRecord> {
        let update = "UPDATE runs SET policy = COALESCE($2, policy), tokens = $3, explanation = TRIM(COALESCE($4, '') || ' ' || explanation)
                       WHERE id = $1 RETURNING *";
        let mut tx = self.store.begin_shared().await?;
        let added = sql!(update, self.id, policy, Param::json(&tokens)?, explanation.as_ref())
            .map(&mut tx, record)
            .await?
            .pop();
        explanation.map_or(Ok(()), |explanation| {
            self.trace(Step::Explain, StepStatus::Done, explanation, Vec::new())
        })?;
        tx.commit().await?;
        added.ok_or_else(|| unknown(self.id))
    }

    pub(super) async fn record_ruling(&self, tx: &mut Tx, ruling: &Ruling) -> Result<()> {
        let entry = ruling.skill.as_ref().map(|(entry, _)| entry);
        let update = "UPDATE runs SET snapshot = $2, skill = $3, version = $4, digest = $5, inputs = $6, proposal = $7, fingerprint = $8 WHERE id = $1";
        let (skill, version, digest) =
            (entry.map(|e| &e.id), entry.map(|e| &e.version), entry.map(|e| &e.digest));
        let (inputs, proposal) = (Param::json(&ruling.inputs)?, Param::json(&ruling.proposal)?);
        sql!(
            update,
            self.id,
            ruling.snapshot,
            skill,
            version,
            digest,
            inputs,
            proposal,
            ruling.grounds.as_ref()
        )
        .run(tx)
        .await
        .map(drop)
    }

    /// Puts the outcome on record, with what the gate made of the last proposal, if there was one.
    pub async fn finish(
        &self,
        snapshot: i64,
        ruling: Option<&Ruling>,
        ending: &Ending,
        explanation: &str,
    ) -> Result<RunRecord> {
        let (mut tx, is_own) = self.hold.begin(&self.store).await?;
        if !is_own {
            return self.finish_late(tx, ending).await;
        }
        match ruling {
            Some(ruling) => self.record_ruling(&mut tx, ruling).await?,
            None => drop(
                sql!("UPDATE runs SET snapshot = $2 WHERE id = $1", self.id, snapshot)
                    .run(&mut tx)
                    .await?,
            ),
        }
        let record = self.end(&mut tx, ending, explanation).await?;
        tx.commit().await?;
        Ok(record)
    }

    /// For a run that was taken up again: its skill and inputs stay as they are on record.
    pub async fn finish_as_recorded(
        &self,
        ending: &Ending,
        explanation: &str,
    ) -> Result<RunRecord> {
        let (mut tx, is_own) = self.hold.begin(&self.store).await?;
        if !is_own {
            return self.finish_late(tx, ending).await;
        }
        let record = self.end(&mut tx, ending, explanation).await?;
        tx.commit().await?;
        Ok(record)
    }

    /// The outcome on record stands.
    async fn finish_late(&self, mut tx: Tx, ending: &Ending) -> Result<RunRecord> {
        let stored = record(&row(&mut tx, self.id).await?)?;
        let news = tr!(
            "Its process came back after its lease had lapsed, and reports: {reason}",
            reason = ending.reason
        );
        self.trace(Step::Explain, StepStatus::Doubtful, news, Vec::new())?;
        tx.commit().await.map(|()| stored)
    }

    /// Puts a late acceptance before whoever settles the run, even if they have said that nothing landed.
    /// It has an answer now, so it is never sent again by itself.
    pub(super) async fn hear_late(
        &self,
        tx: &mut Tx,
        sent: &super::http::Sent,
        intent: &super::calls::Intent,
    ) -> Result<()> {
        if matches!(
            record(&row(&mut *tx, self.id).await?)?.outcome,
            Outcome::Failed | Outcome::Unknown
        ) {
            let reason = tr!(
                "The backend did accept the call, and its reply came late: {call}.",
                call = sent.summary(intent)
            );
            self.end(
                tx,
                &Ending {
                    result: sent.reply.clone(),
                    ..Ending::new(Outcome::Unknown, reason.clone())
                },
                &reason,
            )
            .await?;
        }
        Ok(())
    }

    /// `explanation` is added to any that the run has from before.
    pub(super) async fn end(
        &self,
        tx: &mut Tx,
        ending: &Ending,
        explanation: &str,
    ) -> Result<RunRecord> {
        let update = "UPDATE runs SET outcome = $2, reason = $3, result = $4, unanswered = $5, ended_at = $6,
                             explanation = TRIM(explanation || ' ' || $7) WHERE id = $1 RETURNING *";
        let Ending { outcome, reason, result, unanswered } = ending;
        // Whatever ends a plan, these four would let its alert be handled anew.
        let claims_no_effect = matches!(
            outcome,
            Outcome::Failed | Outcome::Blocked | Outcome::Rejected | Outcome::NeedsApproval
        );
        let is_partial = claims_no_effect
            && super::plan::record::exists(&mut *tx, self.id).await?
            && super::calls::may_have_effect(&super::calls::of_run(&mut *tx, self.id).await?);
        let outcome = if is_partial { &Outcome::Partial } else { outcome };
        let ended = sql!(
            update,
            self.id,
            outcome.as_str(),
            reason,
            Param::json(result)?,
            *unanswered,
            Time::now(),
            explanation
        );
        let ended = ended.map(&mut *tx, record).await?.pop().ok_or_else(|| unknown(self.id))?;
        if *outcome == Outcome::Failed {
            reservations::release(tx, self.id).await?;
        }
        self.update_case(tx).await?;
        tx.announce(EventKind::Run, Some(self.id), &ended)?;
        if !explanation.is_empty() {
            self.trace(Step::Explain, StepStatus::Done, explanation.to_owned(), Vec::new())?;
        }
        Ok(ended)
    }

    /// A case's state is always derived from its runs, in the transaction that changes one.
    pub(super) async fn update_case(&self, tx: &mut Tx) -> Result<()> {
        let Mode::Live { case } = self.mode else { return Ok(()) };
        let runs = of_case(&mut *tx, case).await?;
        let any = |outcomes: &[Outcome]| runs.iter().any(|run| outcomes.contains(&run.outcome));
        let handled_at =
            runs.iter().filter(|run| took_effect(run)).filter_map(|run| run.ended_at).max();
        let state = match handled_at {
            _ if any(&[Outcome::Running]) => AlertState::Running,
            _ if any(&[
                Outcome::Unknown,
                Outcome::Partial,
                Outcome::NeedsApproval,
                Outcome::NeedsInput,
            ]) =>
            {
                AlertState::Waiting
            }
            Some(_) => AlertState::Handled,
            None => AlertState::Open,
        };
        let (in_doubt, latest_run) = (
            any(&[Outcome::Running, Outcome::Unknown, Outcome::Partial]),
            runs.first().map(|run| run.run),
        );
        cases::record_progress(
            tx,
            case,
            cases::Progress { state, in_doubt, latest_run, handled_at },
        )
        .await
    }
}
