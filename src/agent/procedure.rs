//! One run from its claim to its explanation, and what it would do.

use anyhow::{Context, Result};

use super::Policy;
use super::findings::look;
use super::session::Session;
use super::together::Mailbox;
use super::walk::{built_in_choice, select};
use crate::action::act::{self, Retried};
use crate::action::runner::{self, Claim, Refused, Runner, runs};
use crate::domain::gate::{Proposal, Proposer, Stamp};
use crate::domain::ledger::{Asker, ClaimOptions};
use crate::domain::machine::{Claimant, Ending, Subject};
use crate::domain::protocol::{Attention, BUILT_IN, Outcome, Preview, RunRecord, ask};
use crate::routing::alert;

/// None only if automatic dispatch asks, and is held back.
pub async fn handle(
    runner: &Runner,
    policy: &Policy,
    request: ask::Run,
    asker: Asker,
) -> Result<Option<RunRecord>> {
    handle_at(runner, policy, request, asker, None).await
}

pub(super) async fn handle_at(
    runner: &Runner,
    policy: &Policy,
    request: ask::Run,
    asker: Asker,
    mailbox: Option<&Mailbox>,
) -> Result<Option<RunRecord>> {
    let workspace = &*runner.workspace;
    let (_, stamp) = workspace.stamped_snapshot().await?;
    let view = workspace.view(stamp.snapshot);
    let (object_type, instance) = workspace.resolve(&view, &request.target).await?;
    let subject = Subject::new(&object_type.id, &instance.key);
    if request.is_plain()
        && let Some(earlier) = runs::resumable(workspace, &subject).await?
    {
        match Box::pin(act::go_on(&policy.actor(runner), earlier, asker.clone(), &[], &[])).await {
            // Another process may have taken it first; the claim then says so.
            Err(error) if error.is::<Refused>() => {}
            resumed => return resumed.map(Some),
        }
    }
    let advice =
        request.advice.as_deref().cloned().filter(|_| request.is_decided() && policy.is_model());
    let (claimant, asked_for) = as_asked(runner, policy, request, asker, subject, &stamp);
    let gathered = mailbox.map_or(0, |mailbox| mailbox.gathered);
    match runner::claim(runner, (object_type, &instance), claimant, gathered).await? {
        Claim::Granted(run) => {
            let found = (object_type, instance);
            let session = Session::new((runner, policy), &run, found, view.version, asked_for);
            see_through(Session { mailbox, advice, ..session }).await.map(Some)
        }
        Claim::Refused(record) => Ok(Some(*record)),
        Claim::HeldBack => Ok(None),
    }
}

/// Lets the policy drive a run that is in hand.
pub(super) async fn see_through(mut session: Session<'_>) -> Result<RunRecord> {
    let Session { runner, policy, run, .. } = session;
    runner::to_its_end(runner, run, Box::pin(policy.drive(&mut session))).await
}

/// What a request claims, and what it wishes for.
pub(super) fn as_asked(
    runner: &Runner,
    policy: &Policy,
    request: ask::Run,
    asker: Asker,
    subject: Subject,
    stamp: &Stamp,
) -> (Claimant, Proposal) {
    let model_decides = policy.is_model() && !request.is_decided();
    let has_model = model_decides || (policy.is_model() && request.advice.is_some());
    let name = if has_model { policy.name.as_str() } else { BUILT_IN };
    let ask::Run { again, dry_run, skill, set, expect, after, alerted, .. } = request;
    let mut claimant = Claimant {
        asker,
        options: ClaimOptions {
            alerted,
            again,
            after,
            sets_inputs: !set.is_empty(),
            dry_run,
            ..Default::default()
        },
        set: set.clone(),
        ..runner::claimant(runner, subject, stamp.snapshot, name)
    };
    let prompt = &runner.workspace.config.model.prompt;
    claimant.opening.prompt_digest = has_model.then(|| prompt.digest.clone());
    let by = if model_decides { Proposer::Model } else { Proposer::Engine };
    let asked_for = Proposal { skill: skill.unwrap_or_default(), set, by, ..Proposal::default() };
    (claimant, asked_for.with_shown(expect.map(|fingerprint| stamp.read_signed(&fingerprint))))
}

pub async fn retry(runner: &Runner, policy: &Policy, request: ask::Retry) -> Result<RunRecord> {
    match act::retry(&policy.actor(runner), request).await? {
        Retried::Ended(record) => Ok(*record),
        Retried::Anew(request) => {
            let asker = Asker::Person(runner.actor.clone());
            handle(runner, policy, request, asker).await?.context("the run was held back")
        }
    }
}

/// Always by the built-in policy, so that it is quick, free and repeatable.
pub async fn preview(runner: &Runner, policy: &Policy, request: ask::Preview) -> Result<Preview> {
    let workspace = &*runner.workspace;
    let view = workspace.latest_view().await?;
    let (object_type, instance) = workspace.resolve(&view, &request.target).await?;
    let subject = Subject::new(&object_type.id, &instance.key);
    let mut read = instance.row.clone();
    let found = look(workspace, view.version, object_type, &[instance], None).await?;
    let mut findings = found.into_iter().next().context("the instance was not assessed")?;
    let asked_for = Proposal {
        skill: request.skill.unwrap_or_default(),
        set: request.set,
        ..Proposal::default()
    };
    let choice = built_in_choice(&findings, &asked_for);
    let skill = select(&mut findings, choice, &workspace.config.currency).skill;
    let (ending, sheet, call) = match skill.clone() {
        Ok(skill) => {
            let proposal = Proposal { skill, ..asked_for };
            let preview =
                act::preview(workspace, &subject, None, &findings.facts, &proposal).await?;
            (preview.ending, preview.sheet, preview.call)
        }
        Err(why) => (Ending::new(Outcome::Blocked, why), None, None),
    };
    let (call, fingerprint) = call.unzip();
    let mut inputs = Vec::new();
    if let Some(sheet) = &sheet {
        let declared = sheet.skill.contract()?.inputs.iter();
        inputs.extend(declared.map(|input| input.shown(sheet.inputs.get(&input.name))));
    }
    let rules = workspace.rules.iter().filter(|rule| rule.object_type == object_type.id);
    let offers = findings.facts.skills.iter().filter(|offer| match &sheet {
        Some(sheet) => offer.entry.id == sheet.skill.entry.id,
        None => findings.facts.bound.contains(&offer.entry.id),
    });
    let contracts = offers.filter_map(|offer| offer.contract().ok());
    read.retain(|name, _| {
        contracts.clone().any(|contract| contract.rests_on(name))
            || rules.clone().any(|rule| rule.expressions().any(|test| test.spells(name)))
    });
    let alerts = alert::unresolved_of(&workspace.store, &subject.object_type, &subject.key).await?;
    let declined = alerts.iter().find(|alert| alert.attention == Some(Attention::Declined));
    let declined = match declined.and_then(|alert| alert.run) {
        Some(run) => Some(runs::get(runner, run).await?.reason),
        None => None,
    };
    Ok(Preview {
        note: alerts.into_iter().find_map(|alert| alert.note),
        declined,
        candidates: findings.set,
        by_model: policy.is_model(),
        skill: skill.ok(),
        quote: sheet.as_ref().map(|sheet| sheet.quote(&subject.key)).unwrap_or_default(),
        outcome: ending.outcome,
        reason_code: ending.reason.code().to_owned(),
        reason: ending.reason.into(),
        inputs,
        read,
        arithmetic: sheet.map(|sheet| sheet.arithmetic).unwrap_or_default(),
        call,
        fingerprint,
        earlier: runs::obstacle(runner, &subject).await?,
        warnings: Vec::new(),
    })
}
