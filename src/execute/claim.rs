//! Starts a run. One transaction decides who has an instance in hand, so it is never handled twice.

use anyhow::{Context, Result};

use super::runs::{self, took_effect};
use super::{Ending, Executor, Run, brakes};
use crate::alert::cases;
use crate::bkn::ObjectType;
use crate::graph::Instance;
use crate::protocol::{EventKind, Outcome, RunRecord, Time};
use crate::store::{Row, Tx, sql};
use crate::words::tr;

/// Who asks, and for what.
#[derive(Clone, Default)]
pub struct Claimant {
    pub policy: String,
    pub prompt_digest: Option<String>,
    /// Automatic dispatch, which keeps to its rate.
    pub automatic: bool,
    /// It came off a list of alerts, so it may not open a manual one if they have resolved since.
    pub alerted: bool,
    pub dry_run: bool,
    pub again: bool,
    /// With `again` or `automatic`: the latest run that the asker knows of.
    pub after: Option<i64>,
    /// It brings inputs that a waiting run lacked.
    pub has_inputs: bool,
    /// An MCP client, which may not undo a person's snooze.
    pub from_outside: bool,
}

#[expect(clippy::large_enum_variant, reason = "it is taken apart at once")]
pub enum Claim {
    Granted(Run),
    /// On record, and already over.
    Refused(Box<RunRecord>),
    /// Automatic dispatch is paused or at its rate cap, or another process got there first. Nothing is on record.
    Held,
}

impl Executor {
    pub async fn claim(
        &self,
        object_type: &ObjectType,
        instance: &Instance,
        snapshot: i64,
        claimant: &Claimant,
    ) -> Result<Claim> {
        // Off a list of alerts, it touches one case alone. Otherwise it may have to open an alert.
        let mut tx = if claimant.alerted {
            self.store.begin_shared().await?
        } else {
            self.store.begin().await?
        };
        let case = cases::current(&mut tx, &object_type.id, &instance.key).await?;
        if let Some(case) = case
            && !tx.lock_row("cases", case, !claimant.automatic).await?
        {
            return Ok(Claim::Held);
        }
        let (earlier, alerting) = match case {
            Some(case) => {
                (runs::of_case(&mut tx, case).await?, cases::is_alerting(&mut tx, case).await?)
            }
            None => Default::default(),
        };
        let refusal = match claimant.alerted && !alerting {
            true => Some(Ending::new(Outcome::Skipped, tr!("Its alert has resolved."))),
            false => refusal(&earlier, claimant).filter(|_| !claimant.dry_run),
        };
        if claimant.automatic {
            let is_overtaken =
                refusal.is_some() || earlier.first().map(|latest| latest.run) != claimant.after;
            if is_overtaken || !brakes::allow_one_more(&mut tx, &self.config.auto).await? {
                return Ok(Claim::Held);
            }
        }
        let case = match refusal.is_none() && !claimant.dry_run {
            true if claimant.from_outside && alerting => case,
            true => Some(cases::take_up(&mut tx, &self.network, object_type, instance).await?),
            false => None,
        };
        let row = self
            .insert_run(&mut tx, case, (&object_type.id, &instance.key), snapshot, claimant)
            .await?;
        let run = Run::read(&self.store, &row)?;

        if let Some(refusal) = refusal {
            let record = run.end(&mut tx, &refusal, &refusal.reason).await?;
            tx.commit().await?;
            return Ok(Claim::Refused(Box::new(record)));
        }
        for waiting in earlier.iter().filter(|earlier| case.is_some() && is_unsent(earlier)) {
            let replaced = Ending::new(
                Outcome::Rejected,
                tr!("Run {run} took its place; nothing was sent.", run = run.id),
            );
            let row = runs::row(&mut tx, waiting.run).await?;
            Run::read(&self.store, &row)?.end(&mut tx, &replaced, &replaced.reason).await?;
            if waiting.outcome == Outcome::NeedsApproval {
                self.log(&mut tx, "replace", &row, Some(&replaced.reason)).await?;
            }
        }
        run.update_case(&mut tx).await?;
        tx.announce(EventKind::Run, Some(run.id), &runs::record(&row)?)?;
        tx.commit().await?;
        Ok(Claim::Granted(run))
    }

    /// A run that has no instance in hand. `subject` gives its type and key.
    pub(super) async fn open_unbound(&self, subject: &Run, policy: &str) -> Result<Run> {
        let (snapshot, claimant) = (
            self.snapshot().await?.version,
            Claimant { policy: policy.to_owned(), ..Claimant::default() },
        );
        let mut tx = self.store.begin_shared().await?;
        let row = self
            .insert_run(&mut tx, None, (&subject.object_type, &subject.key), snapshot, &claimant)
            .await?;
        let run = Run::read(&self.store, &row)?;
        tx.announce(EventKind::Run, Some(run.id), &runs::record(&row)?)?;
        tx.commit().await.map(|()| run)
    }

    async fn insert_run(
        &self,
        tx: &mut Tx,
        case: Option<i64>,
        (object_type, key): (&str, &str),
        snapshot: i64,
        claimant: &Claimant,
    ) -> Result<Row> {
        let insert = "INSERT INTO runs (case_id, object_type, key, nonce, process, actor, automatic, policy, snapshot, started_at, prompt_digest,
                                        inputs, outcome, reason, result, explanation, unanswered)
                      VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, '{}', 'running', '', 'null', '', 0) RETURNING *";
        let (nonce, process) =
            (uuid::Uuid::new_v4().simple().to_string(), self.store.locks().process());
        tx.require_lease(&process).await?;
        let Claimant { automatic, policy, prompt_digest, .. } = claimant;
        let actor = if *automatic { "auto" } else { &self.actor };
        let inserted = sql!(
            insert,
            case,
            object_type,
            key,
            nonce,
            process,
            actor,
            *automatic,
            policy,
            snapshot,
            Time::now(),
            prompt_digest.as_ref()
        );
        inserted.first(tx).await?.context("the run was not stored")
    }

    /// The run that stands in the way of a new one on this instance.
    pub async fn earlier_run(&self, object_type: &str, key: &str) -> Result<Option<RunRecord>> {
        let Some(case) = cases::current(&self.store, object_type, key).await? else {
            return Ok(None);
        };
        Ok(standing(&runs::of_case(&self.store, case).await?).cloned())
    }

    /// Takes a waiting run in hand again, if its outcome is still `expected`.
    pub(super) async fn resume(
        &self,
        tx: &mut Tx,
        id: i64,
        expected: &[Outcome],
    ) -> Result<(Run, Row)> {
        let row = runs::row(&mut *tx, id).await?;
        let outcome: Outcome = row.named("outcome")?;
        let wanted = expected.iter().map(|outcome| outcome.as_str()).collect::<Vec<_>>().join(", ");
        anyhow::ensure!(
            expected.contains(&outcome),
            tr!(
                "run {id} is {outcome}; this is only for a run that is {wanted}",
                id,
                outcome,
                wanted
            )
        );
        let update = "UPDATE runs SET outcome = 'running', process = $2, ended_at = NULL WHERE id = $1 RETURNING *";
        let resumed = sql!(update, id, self.store.locks().process()).first(&mut *tx).await?;
        let run = Run::read(&self.store, &resumed.context("the run was not stored")?)?;
        run.update_case(tx).await?;
        Ok((run, row))
    }
}

fn is_unsent(run: &RunRecord) -> bool {
    matches!(run.outcome, Outcome::NeedsApproval | Outcome::NeedsInput)
}

/// The run that is in hand, or else the latest that took effect.
fn standing(runs: &[RunRecord]) -> Option<&RunRecord> {
    let in_hand = runs.iter().find(|run| {
        is_unsent(run)
            || matches!(run.outcome, Outcome::Running | Outcome::Unknown | Outcome::Partial)
    });
    in_hand.or_else(|| runs.iter().find(|run| took_effect(run)))
}

fn refusal(earlier: &[RunRecord], claimant: &Claimant) -> Option<Ending> {
    let standing = standing(earlier)?;
    let run = standing.run;
    let again = claimant.again && claimant.after.is_none_or(|known| known >= run);
    let skipped = |reason| Some(Ending::new(Outcome::Skipped, reason));
    match standing.outcome {
        Outcome::Running => skipped(tr!("Run {run} has it in hand.", run)),
        Outcome::Unknown if claimant.again => Some(Ending::new(
            Outcome::Blocked,
            tr!(
                "The outcome of run {run} is unknown; retry or settle it before asking for another.",
                run
            ),
        )),
        Outcome::Unknown => skipped(tr!(
            "The outcome of run {run} is unknown; it waits to be retried or settled.",
            run
        )),
        Outcome::Partial => Some(Ending::new(
            if claimant.again { Outcome::Blocked } else { Outcome::Skipped },
            tr!("Run {run} is partly done; it waits to be retried or settled.", run),
        )),
        _ if again => None,
        Outcome::NeedsInput if claimant.has_inputs => None,
        Outcome::NeedsInput => skipped(tr!("Run {run} waits for an input.", run)),
        Outcome::NeedsApproval => skipped(tr!("Run {run} waits for approval.", run)),
        _ => skipped(tr!("Already handled by run {run}. {reason}", run, reason = standing.reason)),
    }
}
