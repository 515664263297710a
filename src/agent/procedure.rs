//! A run from its claim to its explanation, and the ways in which one that has stopped goes on.

use anyhow::{Context, Result, bail, ensure};

use super::act::Setting;
use super::session::Session;
use super::together::Seat;
use super::walk::{Decider, walk};
use super::{Policy, explain};
use crate::binding;
use crate::gate::{self, Proposal, Proposer, Warrant};
use crate::ledger::{Asker, Part, Refusal, Wish};
use crate::plan;
use crate::protocol::{GivenFile, Outcome, Plan, Preview, RunRecord, Step, StepStatus, ask};
use crate::runner::{self, Claimant, Claimed, LedgerTx, Line, Refused, Run, Runner, Trace, runs};
use crate::words::{Text, text, tr};
use crate::workspace::Subject;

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
    seat: Option<&Seat>,
) -> Result<Option<RunRecord>> {
    let workspace = &*runner.workspace;
    let view = workspace.latest_view().await?;
    let (object_type, instance) = workspace.resolve(&view, &request.target).await?;
    let ask::Run { again, dry_run, skill, set, expect, after, alerted, .. } = request;

    let is_plain = !again && !dry_run && skill.is_none() && set.is_empty() && expect.is_none();
    let subject = Subject::new(&object_type.id, &instance.key);
    if is_plain && let Some(earlier) = runs::resumable(workspace, &subject).await? {
        match Box::pin(go_on(runner, policy, earlier, asker.clone(), &[], &[])).await {
            // Another process may have taken it first; the claim then says so.
            Err(error) if error.is::<Refused>() => {}
            resumed => return resumed.map(Some),
        }
    }

    let claimant = Claimant {
        asker,
        wish: Wish { alerted, again, after, sets_inputs: !set.is_empty(), dry_run },
        set: set.clone(),
        gathered: seat.map_or(0, |seat| seat.gathered),
        prompt_digest: policy.is_model().then(|| workspace.config.model.prompt.digest.clone()),
        ..Claimant::person(runner, &policy.name)
    };
    let run = match runner::claim(runner, (object_type, &instance), view.version, claimant).await? {
        Claimed::Granted(run) => run,
        Claimed::Refused(record) => return Ok(Some(*record)),
        Claimed::Held => return Ok(None),
    };
    let by = if policy.is_model() { Proposer::Model } else { Proposer::Engine };
    let wishes =
        Proposal { skill: skill.unwrap_or_default(), set, expect, by, ..Proposal::default() };
    let setting = Setting { seat, ..Setting::of(runner, policy, &run) };
    let mut session = Session::new(setting, (object_type, instance), view.version, wishes);
    runner::to_its_end(runner, &run, Box::pin(policy.drive(&mut session, &run))).await.map(Some)
}

/// Always by the built-in policy, so that it is quick, free and repeatable.
pub async fn preview(runner: &Runner, policy: &Policy, request: ask::Preview) -> Result<Preview> {
    let view = runner.workspace.latest_view().await?;
    let (object_type, instance) = runner.workspace.resolve(&view, &request.target).await?;
    let subject = Subject::new(&object_type.id, &instance.key);
    let setting = Setting {
        runner,
        policy,
        subject: &subject,
        trace: &Trace::default(),
        run: None,
        seat: None,
    };
    let skill = request.skill.unwrap_or_default();
    let wishes = Proposal { skill, set: request.set, ..Proposal::default() };
    let mut session = Session::new(setting, (object_type, instance), view.version, wishes);
    let (ending, reasoning) = walk(&mut session, Decider::BuiltIn).await?;

    let (sheet, call) = session.acted.map(|own| (own.choice.sheet, own.call)).unwrap_or_default();
    let (call, fingerprint) = call.unzip();
    let mut inputs = Vec::new();
    if let Some(sheet) = &sheet {
        let declared = sheet.skill.contract()?.inputs.iter();
        inputs.extend(declared.map(|input| input.shown(sheet.inputs.get(&input.name))));
    }
    Ok(Preview {
        candidates: reasoning.set,
        by_model: policy.is_model(),
        skill: reasoning.chosen,
        quote: sheet.as_ref().map(|sheet| sheet.quote(&subject.key)).unwrap_or_default(),
        outcome: ending.outcome,
        reason_code: ending.reason.code().to_owned(),
        reason: ending.reason.into(),
        inputs,
        arithmetic: sheet.map(|sheet| sheet.arithmetic).unwrap_or_default(),
        call,
        fingerprint,
        earlier: runs::obstacle(runner, &subject).await?,
        warnings: Vec::new(),
    })
}

pub async fn approve(runner: &Runner, policy: &Policy, request: ask::Approve) -> Result<RunRecord> {
    let (id, note) = (request.run, request.reason.as_deref());
    let mut ledger_tx = LedgerTx::about(&runner.workspace, id).await?;
    if let Some(shown) = request.shown {
        let RunRecord { ended_at, reason, .. } = runs::get(runner, id).await?;
        let has_gone_on =
            tr!("run {run} has gone on since it was shown. {reason}", run = id, reason);
        ensure!(ended_at == Some(shown), has_gone_on);
    }
    if let Some(begun) = plan::record::get(&mut ledger_tx.tx, id).await? {
        return drive(runner, policy, plan::approve(runner, id, begun, ledger_tx, note).await?)
            .await;
    }
    let grounds =
        ledger_tx.ledger.run(id).map_err(Refused)?.awaiting.first().cloned().unwrap_or_default();
    let run = runner::approve(runner, &mut ledger_tx, id, "", note).await?;
    let proposal = runs::proposal(&mut ledger_tx.tx, id).await?;
    ledger_tx.tx.commit().await?;
    let work = async {
        let proposal = Proposal { by: Proposer::Approver(grounds), ..proposal };
        let acted = Setting::of(runner, policy, &run).act(proposal).await?;
        let outcome = explain::outcome(Some(&acted), &acted.ending);
        let explanation = text!("Approved by {actor}. {outcome}", actor = runner.actor, outcome);
        // The run keeps the inputs that were put up for approval, unless it was admitted.
        runner::finish(runner, &run, None, acted.ending, explanation).await
    };
    runner::to_its_end(runner, &run, work).await
}

pub async fn retry(runner: &Runner, policy: &Policy, request: ask::Retry) -> Result<RunRecord> {
    let store = &runner.workspace.store;
    let asker = Asker::Person(runner.actor.clone());
    let ask::Retry { run: id, set, files } = request;
    let earlier = runs::get(runner, id).await?;
    if plan::record::exists(store, id).await? {
        // Where a plan's call cannot be sent again, the answer is the run as it stands.
        return go_on(runner, policy, id, asker, &set, &files).await.or_else(|error| {
            let Some(Refused(Refusal::CannotResend { why, .. })) = error.downcast_ref() else {
                return Err(error);
            };
            Ok(RunRecord { reason: earlier.reason.clone().and(why.clone()), ..earlier })
        });
    }
    ensure!(files.is_empty(), "only a plan takes files");
    match earlier.outcome {
        Outcome::Unknown | Outcome::Partial if set.is_empty() => {
            return go_on(runner, policy, id, asker, &[], &[]).await;
        }
        Outcome::Unknown | Outcome::Partial => bail!(tr!(
            "an unknown call is sent again exactly as it was, so its inputs cannot be set"
        )),
        Outcome::NeedsInput if set.is_empty() => {
            bail!(tr!("{reason} Give it with --set NAME=VALUE.", reason = earlier.reason))
        }
        Outcome::NeedsInput | Outcome::Failed => {}
        outcome => {
            let wanted =
                &[Outcome::Unknown, Outcome::Partial, Outcome::Failed, Outcome::NeedsInput];
            bail!(Refused(Refusal::WrongOutcome { run: id, outcome, wanted }))
        }
    }
    // As a repeat of that run, it may go where that run could, but not past one that acted since.
    let request = ask::Run {
        target: earlier.target(),
        skill: earlier.skill,
        set: [runs::set_by_hand(store, id).await?, set].concat(),
        again: true,
        after: Some(id),
        alerted: true,
        ..ask::Run::default()
    };
    handle(runner, policy, request, asker).await?.context("the run was held back")
}

/// Goes on with a run's action from its calls on record.
async fn go_on(
    runner: &Runner,
    policy: &Policy,
    id: i64,
    asker: Asker,
    set: &[(String, String)],
    files: &[GivenFile],
) -> Result<RunRecord> {
    let workspace = &*runner.workspace;
    if plan::record::exists(&workspace.store, id).await? {
        return drive(runner, policy, plan::retry(runner, id, asker, set, files).await?).await;
    }
    let RunRecord { skill, version, inputs, .. } = runs::get(runner, id).await?;
    let entry = workspace.registry.require(&skill.unwrap_or_default(), version.as_deref()).await?;
    let skill = binding::offer(&workspace.registry, entry).await?;

    let mut ledger_tx = LedgerTx::about(workspace, id).await?;
    let run = runner::resume(runner, &mut ledger_tx, id, asker, &[]).await?;
    let mut lines = vec![(run, inputs)];
    lines.extend(runner::fellows(runner, &mut ledger_tx, &lines[0].0).await?);
    // The gate would stop the call anyway. Asked now, it leaves the runs as they were.
    let action = ledger_tx.action(id)?;
    if action.is_in_doubt() && !action.has_lookup() {
        for (line, _) in &lines {
            let facts = workspace
                .facts_for(&line.subject, Some(line.id), &skill, &Warrant::Candidate)
                .await?;
            gate::permit(&facts, &skill, &Warrant::Candidate)
                .map_err(|why| Refused(Refusal::CannotResend { run: id, why }))?;
        }
    }
    ledger_tx.tx.commit().await?;
    // After an error, recovery ends the other lines.
    let work = async {
        let mut resumed = Vec::new();
        for (line, inputs) in &lines {
            let detail = text!("going on from the calls on record, with the same keys and bodies");
            line.trace.add(Step::Gate, StepStatus::Done, detail, Vec::new())?;
            let terms = (Warrant::Candidate, Part::default(), None);
            resumed.push(Line::resumed(runner, line, &skill, inputs.clone(), terms).await?);
        }
        let mut first = resumed.remove(0);
        first.fellows = resumed;
        let mut records = Vec::new();
        for ((line, _), ending) in lines.iter().zip(runner::perform_all(first).await?) {
            let mut explanation = Text::default();
            if !ending.reason.is_no_news() {
                explanation = text!("It was taken up again. {reason}", reason = ending.reason);
            }
            records.push(runner::finish(runner, line, None, ending, explanation).await?);
        }
        Ok(records.swap_remove(0))
    };
    runner::to_its_end(runner, &lines[0].0, work).await
}

pub async fn run_skill(
    runner: &Runner,
    policy: &Policy,
    asked: ask::RunSkill,
) -> Result<RunRecord> {
    drive(runner, policy, plan::by_hand(runner, &asked.skill, &asked.set, &asked.files).await?)
        .await
}

async fn drive(runner: &Runner, policy: &Policy, (run, plan): (Run, Plan)) -> Result<RunRecord> {
    let work = async {
        let ending = Setting::of(runner, policy, &run).driver(&run).drive(plan).await?;
        let explanation = Text::from(ending.reason.clone());
        runner::finish(runner, &run, None, ending, explanation).await
    };
    runner::to_its_end(runner, &run, work).await
}
