//! How a run that has stopped goes on: with a person's yes, with a retry, or by itself.

use anyhow::{Result, bail, ensure};

use super::judge::judge;
use super::{Acted, Actor, Entrant, Submission, submit};
use crate::action::plan::{self, Planner};
use crate::action::runner::{
    self, HeldRun, Job, LedgerTx, MAX_ROUNDS, Pace, Refused, Runner, calls, plans, runs,
};
use crate::domain::gate::{Offer, Permission, Proposal, Proposer};
use crate::domain::ledger::{Asker, Refusal, Shown};
use crate::domain::machine::people::{self, Changes, GoesOn, Retry, Yes};
use crate::domain::machine::{Book, Closing, Resumed, Role, Task};
use crate::domain::protocol::{GivenFile, Plan, RunRecord, ask};
use crate::routing::binding;
use crate::routing::workspace::Question;
use crate::support::words::{Text, tr};

/// All are approved, or none is. Those that agree on their group then go as one order.
pub async fn approve(actor: &Actor<'_>, requests: Vec<ask::Approve>) -> Result<Vec<RunRecord>> {
    let runner = actor.runner;
    let ids = Vec::from_iter(requests.iter().map(|request| request.run));
    let mut ledger_tx = LedgerTx::about_all(&runner.workspace, &ids).await?;
    let (mut proposals, mut plans) = (Vec::new(), Vec::new());
    for request in requests {
        match say_yes(runner, &mut ledger_tx, request).await? {
            (run, GoesOn::Proposal(shown)) => proposals.push((run, shown)),
            (run, GoesOn::Plan(plan)) => plans.push((run, *plan)),
            (_, GoesOn::Calls(_)) => bail!("an approval does not resend"),
        }
    }
    ledger_tx.commit(runner).await?;
    let mut records = Box::pin(send_as_approved(actor, proposals)).await?;
    for (run, plan) in plans {
        records.push(runner::to_its_end(runner, &run, drive_plan(actor, &run, plan)).await?);
    }
    records.sort_by_key(|record| ids.iter().position(|id| *id == record.run));
    Ok(records)
}

async fn say_yes(
    runner: &Runner,
    ledger_tx: &mut LedgerTx<'_>,
    request: ask::Approve,
) -> Result<(HeldRun, GoesOn)> {
    let (id, record) = (request.run, runs::get(runner, request.run).await?);
    let has_gone_on =
        tr!("run {run} has gone on since it was shown. {reason}", run = id, reason = record.reason);
    ensure!(request.shown.is_none_or(|shown| record.ended_at == Some(shown)), has_gone_on);

    let begun = plan::begun(runner, ledger_tx, &record).await?;
    let awaiting = &ledger_tx.book.ledger.run(id).map_err(Refused)?.awaiting;
    let lacks_terms = people::awaited_call(awaiting).is_some_and(|shown| shown.figures.is_none());
    let restated =
        if lacks_terms && begun.is_none() { restate(runner, &record).await? } else { None };
    let yes = Yes { actor: &runner.actor, note: request.reason.as_deref(), restated };
    let book = &mut ledger_tx.book;
    book.ledger.self_approval = runner.may_approve_own_runs();
    let goes_on = people::approve(book, id, &runner.worker(), yes, begun).map_err(Refused)?;
    Ok((runner.hold(book.ledger.run(id).map_err(Refused)?, record.subject()), goes_on))
}

/// The call of a run whose record holds no terms, as its own snapshot gives it.
async fn restate(runner: &Runner, record: &RunRecord) -> Result<Option<Shown>> {
    let (workspace, subject) = (&*runner.workspace, &record.subject());
    let question = Question {
        snapshot: Some(record.snapshot),
        own_run: Some(record.run),
        ..Question::default()
    };
    let facts = workspace.facts(subject, question).await?;
    let proposal = runs::proposal(&workspace.store, record.run).await?;
    let cleared =
        Box::pin(judge(Planner { workspace, subject, run: None }, &facts, &proposal)).await?;
    let draft = cleared.ok().map(|cleared| cleared.draft).filter(|draft| {
        Some(&draft.sheet.skill.entry.digest) == record.digest.as_ref()
            && draft.sheet.inputs == record.inputs
    });
    Ok(draft.map(|draft| draft.shown()))
}

pub enum Retried {
    Ended(Box<RunRecord>),
    /// A new run is to take its place.
    Anew(ask::Run),
}

pub async fn retry(
    actor: &Actor<'_>,
    ask::Retry { run: id, set, files }: ask::Retry,
) -> Result<Retried> {
    let (runner, store) = (actor.runner, &actor.runner.workspace.store);
    let earlier = runs::get(runner, id).await?;
    let has_plan = plans::get(store, id).await?.is_some();
    let changes = Changes { inputs: !set.is_empty(), files: !files.is_empty() };
    match people::retry(id, earlier.outcome, &earlier.reason, has_plan, changes) {
        Retry::Refused(refusal) => bail!(Refused(refusal)),
        Retry::Unfit(why) => bail!(why),
        Retry::Anew if runs::errand(store, id).await?.is_some() => {
            bail!(tr!("run {id} did not change its order; ask for the change again", id))
        }
        // As a repeat of that run, it may go where that run could, but not past one that acted since.
        Retry::Anew => Ok(Retried::Anew(ask::Run {
            target: earlier.target(),
            skill: earlier.skill,
            set: [runs::set_by_hand(store, id).await?, set].concat(),
            again: true,
            after: Some(id),
            alerted: true,
            ..ask::Run::default()
        })),
        Retry::GoOn => {
            let gone_on = go_on(actor, id, Asker::Person(runner.actor.clone()), &set, &files).await;
            let record = gone_on.or_else(|error| match error.downcast_ref() {
                // Where a plan's call cannot be sent again, the answer is the run as it stands.
                Some(Refused(Refusal::CannotResend { why, .. })) if has_plan => {
                    Ok(RunRecord { reason: earlier.reason.clone().and(why.clone()), ..earlier })
                }
                _ => Err(error),
            });
            Ok(Retried::Ended(Box::new(record?)))
        }
    }
}

/// Goes on with a run's action from its record. `set` and `files` are for a plan's nodes.
pub async fn go_on(
    actor: &Actor<'_>,
    id: i64,
    asker: Asker,
    set: &[(String, String)],
    files: &[GivenFile],
) -> Result<RunRecord> {
    let (runner, workspace) = (actor.runner, &*actor.runner.workspace);
    let given = plan::artifacts::take_in(&workspace.store, files, &[]).await?;
    let mut ledger_tx = LedgerTx::about(workspace, id).await?;
    let record = runs::get(runner, id).await?;
    // Whoever gives a file shapes the call, as whoever sets an input does.
    let digests = given.iter().map(|(name, file)| (name.clone(), file.digest.clone()));
    let changes: Vec<_> = set.iter().cloned().chain(digests).collect();
    let mut begun = plan::begun(runner, &mut ledger_tx, &record).await?;
    let mut amended = Ok(());
    if let Some(plan) = &mut begun {
        amended = plan::amend(workspace, &record.object_type, plan, set, given).await;
    }
    ledger_tx.load_brakes(&asker).await?;
    let resumed =
        people::resume(&mut ledger_tx.book, id, &runner.worker(), &asker, &changes, begun);
    // That it cannot go on at all says more than that a change does not fit.
    let goes_on = resumed.map_err(Refused)?;
    amended?;
    Box::pin(carry_on(actor, ledger_tx, &record, goes_on, matches!(asker, Asker::Person(_)))).await
}

pub async fn run_skill(actor: &Actor<'_>, asked: ask::RunSkill) -> Result<RunRecord> {
    let (run, plan) = plan::by_hand(actor.runner, &asked.skill, &asked.set, &asked.files).await?;
    runner::to_its_end(actor.runner, &run, drive_plan(actor, &run, plan)).await
}

/// Commits the decision that took the run in hand, and does what follows from it.
async fn carry_on(
    actor: &Actor<'_>,
    ledger_tx: LedgerTx<'_>,
    record: &RunRecord,
    goes_on: GoesOn,
    is_asked_for: bool,
) -> Result<RunRecord> {
    let runner = actor.runner;
    let mut run =
        runner.hold(ledger_tx.book.ledger.run(record.run).map_err(Refused)?, record.subject());
    run.is_asked_for = is_asked_for;
    match goes_on {
        GoesOn::Proposal(_) => bail!("only an approval puts a proposal to the gate again"),
        GoesOn::Plan(plan) => {
            ledger_tx.commit(runner).await?;
            runner::to_its_end(runner, &run, drive_plan(actor, &run, *plan)).await
        }
        GoesOn::Calls(lines) => {
            let job = job_of_calls(runner, &ledger_tx.book, record, &lines, is_asked_for).await?;
            ledger_tx.commit(runner).await?;
            let record = drive_alone(runner, &run, job).await?;
            Ok(Box::pin(super::order_anew(actor, &record)).await?.unwrap_or(record))
        }
    }
}

/// After an error, recovery ends the job's other lines.
pub(super) async fn drive_alone(runner: &Runner, run: &HeldRun, job: Job) -> Result<RunRecord> {
    let work = async {
        let job = runner::drive(runner, None, vec![job], Pace::ONE_BY_ONE).await?.pop();
        job.and_then(|job| job.error).map_or(Ok(()), Err)?;
        runs::get(runner, run.id).await
    };
    runner::to_its_end(runner, run, Box::pin(work)).await
}

/// A run that loses a race is worked out again, and goes with the others that did.
async fn send_as_approved(
    actor: &Actor<'_>,
    mut waiting: Vec<(HeldRun, Option<Shown>)>,
) -> Result<Vec<RunRecord>> {
    let (runner, mut records) = (actor.runner, Vec::new());
    for round in 1..=MAX_ROUNDS {
        let answers = submit_approved(actor, &waiting, round < MAX_ROUNDS).await;
        let mut answers = answers.unwrap_or_else(|error| vec![Some(Err(error))]).into_iter();
        let mut why = Text::from("the run was held back");
        for (run, shown) in std::mem::take(&mut waiting) {
            match answers.next().flatten() {
                Some(Ok(Acted { record: Some(record), .. })) => records.push(record),
                Some(Ok(_)) => waiting.push((run, shown)),
                stopped => {
                    why = stopped.and_then(Result::err).map_or(why, |error| (&error).into());
                    records.push(runner::abandon(runner, &run, why.clone()).await?);
                }
            }
        }
        if waiting.is_empty() {
            break;
        }
    }
    Ok(records)
}

async fn submit_approved(
    actor: &Actor<'_>,
    approved: &[(HeldRun, Option<Shown>)],
    may_try_again: bool,
) -> Result<Vec<Option<Result<Acted>>>> {
    let (workspace, mut submissions) = (&*actor.runner.workspace, Vec::new());
    for (run, shown) in approved {
        let proposal = runs::proposal(&workspace.store, run.id).await?;
        let question = Question { own_run: Some(run.id), ..Question::default() };
        submissions.push(Submission {
            entrant: Entrant::Run(run.clone()),
            facts: workspace.facts(&run.subject, question).await?,
            proposal: Proposal { by: Proposer::Approver, ..proposal }.with_shown(shown.clone()),
            no_choice: None,
            closing: Closing::Approved { actor: actor.runner.actor.clone(), may_try_again },
            bundle: 0,
        });
    }
    submit(actor, submissions, Pace::ONE_BY_ONE).await
}

async fn drive_plan(actor: &Actor<'_>, run: &HeldRun, plan: Plan) -> Result<RunRecord> {
    let ending = actor.plan_runner()(run.clone(), plan).await?;
    runner::finish(actor.runner, run, None, &ending, Text::from(ending.reason.clone())).await
}

async fn job_of_calls(
    runner: &Runner,
    book: &Book,
    first: &RunRecord,
    lines: &[i64],
    is_asked_for: bool,
) -> Result<Job> {
    let workspace = &*runner.workspace;
    let name = first.skill.as_deref().unwrap_or_default();
    let entry = workspace.registry.require(name, first.version.as_deref()).await?;
    let skill: Offer = binding::offer(&workspace.registry, entry).await?;
    let (mut resumed, mut held) = (Vec::new(), Vec::new());
    let errand = runs::errand(&workspace.store, first.run).await?;
    for record in runs::in_order(&workspace.store, lines).await? {
        let run = runner.hold(book.ledger.run(record.run).map_err(Refused)?, record.subject());
        if let Some(change) = &errand {
            let sheet = super::change::resumed(workspace, change, record.inputs).await?;
            resumed.push(Resumed { run: run.id, subject: run.subject.clone(), sheet });
            held.push(run);
            continue;
        }
        // Steps that are yet to go out are worked out from the data that the gate first saw.
        let line =
            plan::resumed(workspace, &run, &skill, record.inputs, Some(record.snapshot)).await?;
        for facts in workspace
            .facts_for(&[&run.subject], Some(run.id), &skill, &Permission::Candidate)
            .await?
        {
            people::may_resend(book, first.run, &facts, &line.sheet).map_err(Refused)?;
        }
        resumed.push(line);
        held.push(run);
    }
    let inputs = runs::lines(&workspace.store, first.action).await?;
    let replies = calls::replies(&workspace.store, first.run).await?;
    let worker = &book.ledger.run(first.run).map_err(Refused)?.worker;
    let role = if errand.is_some() { Role::change() } else { Role::action() };
    let mut job =
        Job::new(Task::resumed(worker, role, resumed, inputs, replies, is_asked_for), held);
    job.further_cases = book.ledger.cases.keys().copied().collect();
    Ok(job)
}
