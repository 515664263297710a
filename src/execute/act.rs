//! Gate, execute, verify: the one path from a proposal to a backend.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::calls::{self, Intent};
use super::{Ending, Executor, Mode, Proposal, Ruling, Run, cancel, gateway, verify};
use crate::alert::{cases, reservations};
use crate::config::Address;
use crate::graph;
use crate::protocol::{CallState, Outcome, Plan, Step, StepStatus, Time};
use crate::skill::{Action, Contract, Registry};
use crate::store::sql;
use crate::words::tr;

pub struct Acted {
    pub ruling: Ruling,
    pub ending: Ending,
    /// Nothing was sent, because the data or a reservation moved under it. Selecting again may succeed.
    pub overtaken: bool,
}

impl Executor {
    pub async fn act(self: &Arc<Self>, run: &Run, proposal: Proposal) -> Result<Acted> {
        let ruling = self.examine(run, proposal).await?;
        if let Some(stop) = ruling.stop.clone() {
            let Proposal { approved, expect, by_model, .. } = &ruling.proposal;
            let is_unforeseen = *by_model
                && expect.is_some()
                && ruling.fingerprint.is_some()
                && *expect != ruling.fingerprint;
            let stop = match approved {
                Some(_) => void_approval(&stop),
                None if is_unforeseen => Ending::new(
                    Outcome::NeedsApproval,
                    tr!(
                        "It needs approval, as the model's call is not the one that was previewed."
                    ),
                ),
                None => stop,
            };
            return stopped(run, stop, ruling.not_a_candidate, ruling);
        }
        let passed = if ruling.proposal.approved.is_some() {
            tr!("bound, published, inputs valid, approved")
        } else {
            tr!("bound, published, inputs valid")
        };
        let call = ruling.call.clone().context("the gate passed no call")?;
        let Mode::Live { case } = run.mode else {
            run.trace(Step::Gate, StepStatus::Done, passed, ruling.arithmetic.clone())?;
            let reason = tr!(
                "Not sent: {method} {path} {body}",
                method = call.method,
                path = call.path,
                body = call.body
            );
            return Ok(Acted {
                ruling,
                ending: Ending::new(Outcome::Previewed, reason),
                overtaken: false,
            });
        };

        // What the gate saw must still stand at the moment that the intent is committed.
        let (entry, loaded) = ruling.skill.clone().context("the gate passed no skill")?;
        let mut tx = run.hold.begin_intent(&self.store).await?;
        if let Some(actor) = cancel::requested(&mut tx, run).await? {
            drop(tx);
            return stopped(
                run,
                Ending::new(Outcome::Rejected, tr!("Cancelled by {actor}.", actor)),
                false,
                ruling,
            );
        }
        let is_same_snapshot =
            graph::latest(&mut tx).await?.is_some_and(|latest| latest.version == ruling.snapshot);
        let is_current = Registry::entries(&mut tx, std::slice::from_ref(&entry.id)).await?
            == [entry]
            && (is_same_snapshot || self.still_stands(run, &ruling).await?);
        let (hindrance, overtaken) = match &ruling.reservation {
            _ if !is_current => (Some(tr!("The snapshot or the skill changed just now.")), true),
            _ if !cases::is_alerting(&mut tx, case).await? => {
                (Some(tr!("Its alert has resolved.")), false)
            }
            Some(wanted) if !reservations::reserve(&mut tx, (run.id, 0), case, wanted).await? => (
                Some(tr!(
                    "Other runs have reserved too much of {key} for {amount} more.",
                    key = wanted.key,
                    amount = wanted.amount
                )),
                true,
            ),
            _ => (None, false),
        };
        if let Some(reason) = hindrance {
            drop(tx);
            return stopped(run, Ending::new(Outcome::Blocked, reason), overtaken, ruling);
        }
        run.record_ruling(&mut tx, &ruling).await?;
        sql!("UPDATE runs SET admitted_at = $2 WHERE id = $1", run.id, Time::now())
            .run(&mut tx)
            .await?;
        let contract = loaded.skill.contract.as_ref().context("the gate passed no contract")?;
        // Had any of its calls needed an approval that it lacks, the gate would have stopped it.
        let plan = ruling.plan.clone().map(|plan| Plan {
            approved: plan.awaiting.clone(),
            awaiting: Vec::new(),
            ..plan
        });
        if let Some(plan) = &plan {
            super::plan::record::save(&mut tx, run.id, plan).await?;
        }
        let intent = match contract.action {
            Action::Http { .. } if plan.is_none() => {
                Some(calls::intend(&mut tx, &self.config, &run.hold, 1, call).await?)
            }
            _ => None,
        };
        let mut notes = ruling.arithmetic.clone();
        notes.extend(ruling.reservation.iter().map(|held| {
            tr!("reserved {amount} of {key}", amount = held.amount.normalize(), key = held.key)
        }));
        run.trace(Step::Gate, StepStatus::Done, passed, notes)?;
        tx.commit().await?;

        let ending = match plan {
            Some(plan) => Box::pin(self.drive(run, plan)).await?,
            None => self.perform(run, contract, &ruling, intent).await?,
        };
        Ok(Acted { ruling, ending, overtaken: false })
    }

    /// Sends `intent` or, with none, runs the contract's script; then checks the result.
    pub(super) async fn perform(
        self: &Arc<Self>,
        run: &Run,
        contract: &Contract,
        ruling: &Ruling,
        intent: Option<Intent>,
    ) -> Result<Ending> {
        let mut ending = match intent {
            Some(intent) => self.call(run, contract, ruling, intent).await?,
            None => gateway::run_script(self, run, contract, ruling).await?,
        };
        let backend = contract.backend.as_ref().and_then(|name| self.config.backends.get(name));
        if backend.is_some_and(|backend| backend.address == Address::Mock) {
            ending.reason = tr!("{reason} The backend was the mock.", reason = ending.reason);
        }
        Ok(ending)
    }

    async fn call(
        &self,
        run: &Run,
        contract: &Contract,
        ruling: &Ruling,
        intent: Intent,
    ) -> Result<Ending> {
        let sent = self.send(&intent).await?;
        let status = match sent.state {
            CallState::Accepted => StepStatus::Done,
            CallState::Refused => StepStatus::Failed,
            CallState::Sending | CallState::Unknown => StepStatus::Doubtful,
        };
        let notes = vec![
            format!("→ {}", intent.call.body),
            format!("← {}", sent.answer()),
            format!("Idempotency-Key: {}", intent.key),
        ];
        run.trace(Step::Execute, status, sent.summary(&intent), notes)?;
        match sent.state {
            CallState::Accepted => {
                verify::check(run, contract, &ruling.scope, sent.reply, true, None)
            }
            CallState::Refused => Ok(Ending {
                result: sent.reply.clone(),
                ..Ending::new(Outcome::Failed, sent.reason(&intent))
            }),
            _ => Ok(Ending {
                outcome: Outcome::Unknown,
                reason: sent.reason(&intent),
                result: sent.reply,
                unanswered: true,
            }),
        }
    }
}

fn void_approval(stop: &Ending) -> Ending {
    Ending::new(
        Outcome::Blocked,
        tr!("The approval no longer applies, and nothing was sent. {reason}", reason = stop.reason),
    )
}

fn stopped(run: &Run, mut ending: Ending, overtaken: bool, ruling: Ruling) -> Result<Acted> {
    run.trace(Step::Gate, ending.status(), ending.reason.clone(), ruling.arithmetic.clone())?;
    // A dry run must not join the queue of what waits on a person.
    if run.mode == Mode::DryRun && ending.outcome != Outcome::Blocked {
        ending.outcome = Outcome::Previewed;
    }
    Ok(Acted { ruling, ending, overtaken })
}
