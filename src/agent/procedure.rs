//! A run from its claim to its explanation. Whatever goes wrong on the way, it ends on record.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use futures::FutureExt;

use super::session::Session;
use super::walk::{Decider, walk};
use super::{Policy, explain, plans};
use crate::execute::plan::{Sequel, record};
use crate::execute::{Claim, Claimant, Executor, Proposal, Run, runs};
use crate::protocol::{Outcome, Preview, RunRecord, Target, ask};
use crate::words::tr;

pub struct Order {
    pub request: ask::Run,
    pub automatic: bool,
}

/// None only for an automatic order that the brakes held back.
pub async fn handle(
    executor: &Arc<Executor>,
    policy: &Policy,
    Order { request, automatic }: Order,
) -> Result<Option<RunRecord>> {
    let view = executor.latest_view().await?;
    let (object_type, instance) = executor.resolve(&view, &request.target).await?;
    let is_plain = !request.again
        && !request.dry_run
        && request.skill.is_none()
        && request.set.is_empty()
        && request.expect.is_none();
    if is_plain
        && let Some(earlier) = executor.earlier_run(&object_type.id, &instance.key).await?
        && matches!(earlier.outcome, Outcome::Unknown | Outcome::Partial)
        && executor.resends_by_itself(&earlier).await?
    {
        // Another process may have taken it first; the claim below then says so.
        if record::exists(&executor.store, earlier.run).await? {
            if let Ok(reopened) = executor
                .reopen_plan(earlier.run, Sequel::Retry { set: &[], files: &[], action: "resume" })
                .await
            {
                return Box::pin(plans::drive(executor, reopened)).await.map(Some);
            }
        } else if let Ok((run, ruling)) = executor.take_for_resend(earlier.run, "resend").await {
            return Box::pin(resend(executor, &run, &ruling)).await.map(Some);
        }
    }

    let ask::Run { again, dry_run, skill, set, expect, after, alerted, .. } = request;
    let claimant = Claimant {
        policy: policy.name.clone(),
        prompt_digest: policy.is_model().then(|| executor.config.model.prompt.digest.clone()),
        automatic,
        alerted,
        dry_run,
        again,
        after,
        has_inputs: !set.is_empty(),
        from_outside: false,
    };
    let run = match executor.claim(object_type, &instance, view.version, &claimant).await? {
        Claim::Granted(run) => run,
        Claim::Refused(record) => return Ok(Some(*record)),
        Claim::Held => return Ok(None),
    };
    let wishes = Proposal {
        skill: skill.unwrap_or_default(),
        set,
        expect,
        by_model: policy.is_model(),
        ..Proposal::default()
    };
    let mut session = Session::new(executor, &run, (object_type, &instance), view.version, wishes);
    to_its_end(executor, &run, Box::pin(policy.drive(&mut session))).await.map(Some)
}

/// Always by the built-in policy, so that it is quick, free and repeatable.
pub async fn preview(
    executor: &Arc<Executor>,
    policy: &Policy,
    request: ask::Preview,
) -> Result<Preview> {
    let view = executor.latest_view().await?;
    let (object_type, instance) = executor.resolve(&view, &request.target).await?;
    let run = Run::preview(&executor.store, &object_type.id, &instance.key);
    let wishes = Proposal {
        skill: request.skill.unwrap_or_default(),
        set: request.set,
        ..Proposal::default()
    };
    let mut session = Session::new(executor, &run, (object_type, &instance), view.version, wishes);
    let (ending, reasoning) = walk(&mut session, Decider::BuiltIn).await?;
    let ruling = session.acted.map(|acted| acted.ruling).unwrap_or_default();
    let contract = ruling.skill.as_ref().and_then(|(_, loaded)| loaded.skill.contract.as_ref());
    Ok(Preview {
        candidates: executor.candidates(&request.target, None).await?,
        by_model: policy.is_model(),
        skill: reasoning.chosen,
        outcome: ending.outcome,
        reason: ending.reason,
        inputs: contract
            .iter()
            .flat_map(|contract| &contract.inputs)
            .map(|input| input.shown(ruling.inputs.get(&input.name)))
            .collect(),
        arithmetic: ruling.arithmetic,
        call: ruling.call,
        fingerprint: ruling.fingerprint,
        earlier: executor.earlier_run(&object_type.id, &instance.key).await?,
    })
}

pub async fn approve(executor: &Arc<Executor>, request: ask::Approve) -> Result<RunRecord> {
    if record::exists(&executor.store, request.run).await? {
        return plans::drive(
            executor,
            executor
                .reopen_plan(request.run, Sequel::Approve { reason: request.reason.as_deref() })
                .await?,
        )
        .await;
    }
    let (run, proposal) = executor.approve(request.run, request.reason.as_deref()).await?;
    let work = async {
        let acted = executor.act(&run, proposal).await?;
        let outcome = explain::outcome(Some(&acted.ruling), &acted.ending);
        // The run keeps the inputs that were put up for approval, unless the gate let them through and so recorded them.
        run.finish_as_recorded(
            &acted.ending,
            &tr!("Approved by {actor}. {outcome}", actor = executor.actor, outcome),
        )
        .await
    };
    to_its_end(executor, &run, work).await
}

pub async fn retry(
    executor: &Arc<Executor>,
    policy: &Policy,
    request: ask::Retry,
) -> Result<Option<RunRecord>> {
    if record::exists(&executor.store, request.run).await? {
        let sequel = Sequel::Retry { set: &request.set, files: &request.files, action: "retry" };
        return plans::drive(executor, executor.reopen_plan(request.run, sequel).await?)
            .await
            .map(Some);
    }
    ensure!(request.files.is_empty(), "only a plan takes files");
    let earlier = runs::get(&executor.store, request.run).await?;
    let (id, outcome) = (earlier.run, earlier.outcome);
    match outcome {
        Outcome::Unknown => {
            ensure!(
                request.set.is_empty(),
                tr!("an unknown call is sent again exactly as it was, so its inputs cannot be set")
            );
            let (run, ruling) = executor.take_for_resend(id, "retry").await?;
            return Box::pin(resend(executor, &run, &ruling)).await.map(Some);
        }
        Outcome::NeedsInput => {
            ensure!(
                !request.set.is_empty(),
                tr!("{reason} Give it with --set NAME=VALUE.", reason = earlier.reason)
            )
        }
        Outcome::Failed => {}
        _ => bail!(tr!(
            "run {id} is {outcome}; this is only for a run that is {wanted}",
            id,
            outcome,
            wanted = "unknown, failed, needs_input"
        )),
    }
    let set = [executor.proposal_to_repeat(id).await?.set, request.set].concat();
    let target = Target::new(&earlier.object_type, &earlier.key);
    // As a repeat of that run, it may go where that run could, but not past one that has acted since.
    let request = ask::Run {
        target,
        skill: earlier.skill,
        set,
        again: true,
        after: Some(id),
        alerted: true,
        ..ask::Run::default()
    };
    handle(executor, policy, Order { request, automatic: false }).await
}

async fn resend(
    executor: &Arc<Executor>,
    run: &Run,
    ruling: &crate::execute::Ruling,
) -> Result<RunRecord> {
    let work = async {
        let ending = executor.resend(run, ruling).await?;
        run.finish_as_recorded(
            &ending,
            &tr!("It was sent again with the same key. {reason}", reason = ending.reason),
        )
        .await
    };
    to_its_end(executor, run, work).await
}

pub(super) async fn to_its_end(
    executor: &Executor,
    run: &Run,
    work: impl Future<Output = Result<RunRecord>>,
) -> Result<RunRecord> {
    match AssertUnwindSafe(work).catch_unwind().await {
        Ok(Ok(record)) => Ok(record),
        Ok(Err(error)) => executor.abandon(run, &format!("{error:#}")).await,
        Err(_) => executor.abandon(run, "Signalbox panicked").await,
    }
}
