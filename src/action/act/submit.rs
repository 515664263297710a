//! The one path from proposals to backends: the gate, a fresh read, and then the machine.

use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, stream};

use super::Actor;
use super::judge::judge;
use crate::action::plan::Planner;
use crate::action::runner::{self, HeldRun, Job, Pace, Runner, history, recheck, runs};
use crate::domain::gate::{self, Cleared, Facts, Proposal, Stopped};
use crate::domain::machine::{
    self, Applicant, Application, Choice, Claimant, Closing, Ending, Fresh, Passage, SecondLook,
    Subject, Verdict,
};
use crate::domain::protocol::{Outcome, PlannedCall, Reason, RunRecord};
use crate::routing::workspace::Workspace;
use crate::support::words::Text;

pub struct Submission {
    pub entrant: Entrant,
    pub facts: Facts,
    pub proposal: Proposal,
    /// Why the policy has no skill to propose.
    pub no_choice: Option<Reason>,
    pub closing: Closing,
    /// Only those of one bundle can share a call.
    pub bundle: usize,
}

pub enum Entrant {
    Run(HeldRun),
    New(Box<Claimant>),
}

/// What came of a proposal.
pub struct Acted {
    pub call: Option<PlannedCall>,
    pub ending: Ending,
    pub passage: Passage,
    /// What was sent, and what came of it.
    pub account: Text,
    /// These two are set while its run is still in hand.
    pub run: Option<HeldRun>,
    pub choice: Option<Choice>,
    /// This is set once it has ended.
    pub record: Option<RunRecord>,
}

impl Submission {
    fn subject(&self) -> &Subject {
        match &self.entrant {
            Entrant::Run(run) => &run.subject,
            Entrant::New(claimant) => &claimant.opening.subject,
        }
    }

    fn run(&self) -> Option<&HeldRun> {
        if let Entrant::Run(run) = &self.entrant { Some(run) } else { None }
    }

    fn planner<'p>(&'p self, workspace: &'p Workspace) -> Planner<'p> {
        Planner { workspace, subject: self.subject(), run: self.run() }
    }

    async fn judge(&self, workspace: &Workspace) -> Result<Result<Cleared, Stopped>> {
        match self.no_choice.clone() {
            Some(why) => Ok(Err(why.into())),
            None => judge(self.planner(workspace), &self.facts, &self.proposal).await,
        }
    }

    /// `verdict` is by the snapshot.
    async fn apply(
        self,
        workspace: &Workspace,
        place: usize,
        mut verdict: Result<Cleared, Stopped>,
        fresh: &Fresh,
    ) -> Result<Application> {
        let mut then = None;
        if let Ok(cleared) = &verdict {
            match SecondLook::at(&self.facts, &self.proposal, cleared, fresh) {
                Ok(None) => {}
                Ok(Some(look)) => {
                    // Later snapshots are compared with this one, and not with the source.
                    then = gate::scope_then(&cleared.draft.sheet);
                    let second =
                        Box::pin(judge(self.planner(workspace), &look.facts, &look.proposal))
                            .await?;
                    verdict = look.conclude(second);
                }
                Err(stopped) => verdict = Err(stopped),
            }
        }
        let sheet = match &verdict {
            Ok(cleared) => Some(&cleared.draft.sheet),
            Err(stopped) => stopped.sheet.as_deref(),
        };
        let subject = self.subject().clone();
        let Self { entrant, facts, proposal, closing, .. } = self;
        let mut choice = Choice::of(&subject.key, facts.stamp.snapshot, proposal, sheet);
        choice.then = then.or(choice.then);
        let (is_unattended, applicant) = match entrant {
            Entrant::Run(run) => (run.is_unattended, Applicant::Run(run.id)),
            Entrant::New(claimant) => (claimant.asker.is_unattended(), Applicant::New(claimant)),
        };
        let facts = Arc::new(facts);
        Ok(Application {
            place,
            applicant,
            subject,
            facts,
            choice,
            verdict,
            closing,
            is_unattended,
        })
    }
}

/// What is known of a submission before the machine has it.
struct Entered {
    bundle: usize,
    run: Option<HeldRun>,
    call: Option<PlannedCall>,
}

/// An answer for each, in order, as far as `pace` let them start. None for one whose claim was held
/// back. After an error, a run that was handed in is still in hand.
pub async fn submit(
    actor: &Actor<'_>,
    submissions: Vec<Submission>,
    pace: Pace,
) -> Result<Vec<Option<Result<Acted>>>> {
    let (runner, workspace) = (actor.runner, &*actor.runner.workspace);
    // Only scripts take time here, and they run side by side.
    let judging = Vec::from_iter(submissions.iter().map(|submission| submission.judge(workspace)));
    let verdicts: Vec<_> = stream::iter(judging).buffered(pace.jobs.max(1)).collect().await;
    let cleared = submissions.iter().zip(&verdicts).filter_map(|(submission, verdict)| {
        let cleared = verdict.as_ref().ok()?.as_ref().ok()?;
        Some((submission.subject(), submission.run().map(|run| run.id), &cleared.draft.sheet))
    });
    let mut fresh = recheck::read(workspace, &Vec::from_iter(cleared)).await.into_iter();
    let facts = Vec::from_iter(submissions.iter().map(|submission| &submission.facts));
    let own_run = submissions.first().filter(|_| facts.len() == 1).and_then(Submission::run);
    let mut kept = Box::pin(history::to_keep(workspace, &facts, own_run.map(|run| run.id))).await;

    let mut answers = Vec::from_iter(submissions.iter().map(|_| None));
    let (mut entered, mut applications) = (Vec::new(), Vec::new());
    for (place, (submission, verdict)) in submissions.into_iter().zip(verdicts).enumerate() {
        let (bundle, run) = (submission.bundle, submission.run().cloned());
        let fresh = if matches!(verdict, Ok(Ok(_))) { fresh.next() } else { None };
        let fresh = fresh.unwrap_or(Fresh::AsInSnapshot);
        let mut call = None;
        match async { submission.apply(workspace, place, verdict?, &fresh).await }.await {
            Ok(mut application) => {
                application.choice.circumstances = kept[place].take();
                call = application.verdict.as_ref().ok().map(|cleared| cleared.draft.call.clone());
                applications.push(application);
            }
            Err(error) => answers[place] = Some(Err(error)),
        }
        entered.push(Entered { bundle, run, call });
    }

    let jobs = into_jobs(runner, applications, &entered);
    let all: Vec<Vec<usize>> = jobs.iter().map(|job| job.task.places().collect()).collect();
    let mut started = if all.is_empty() { entered.len() } else { 0 };
    for job in runner::drive(runner, Some(actor.plan_runner()), jobs, pace).await? {
        started = started.max(entered.partition_point(|other| other.bundle <= job.bundle));
        let places = all[job.number].clone();
        take_answers(runner, job, &places, &mut entered, &mut answers).await;
    }
    answers.truncate(started);
    Ok(answers)
}

fn into_jobs(runner: &Runner, applications: Vec<Application>, entered: &[Entered]) -> Vec<Job> {
    let (mut jobs, mut applications) = (Vec::new(), applications.into_iter().peekable());
    while let Some(first) = applications.peek() {
        let Entered { bundle, run, .. } = &entered[first.place];
        let worker = run.as_ref().map_or_else(|| runner.worker(), |run| run.worker.clone());
        let is_of_bundle = |next: &Application| entered[next.place].bundle == *bundle;
        let lines = std::iter::from_fn(|| applications.next_if(is_of_bundle)).collect();
        for task in machine::into_tasks(&worker, lines) {
            let runs = task.places().filter_map(|place| entered[place].run.clone()).collect();
            let mut job = Job::new(task, runs);
            (job.bundle, job.number) = (*bundle, jobs.len());
            jobs.push(job);
        }
    }
    jobs
}

async fn take_answers(
    runner: &Runner,
    Job { task, runs: held, mut records, error, .. }: Job,
    places: &[usize],
    entered: &mut [Entered],
    answers: &mut [Option<Result<Acted>>],
) {
    let mut verdicts = task.verdicts.clone();
    if let Some(error) = error {
        // Runs that were claimed here are ended here.
        for (place, run) in task.lines().filter(|(place, _)| entered[*place].run.is_none()) {
            let Some(run) = held.iter().find(|held| held.id == run) else { continue };
            if let Ok(record) = runner::abandon(runner, run, (&error).into()).await {
                records.push(record);
                verdicts.push(Verdict::of_ended(place, run.id));
            }
        }
        places
            .iter()
            .for_each(|place| answers[*place] = Some(Err(crate::support::failure::copy(&error))));
    }
    for Verdict { place, run, passage, ending, account, choice } in verdicts {
        let mut record =
            records.iter().position(|record| record.run == run).map(|at| records.swap_remove(at));
        // Another process has ended it.
        if record.is_none() && choice.is_none() {
            match runs::get(runner, run).await {
                Ok(stored) => record = Some(stored),
                Err(error) => {
                    answers[place] = Some(Err(error));
                    continue;
                }
            }
        }
        answers[place] = Some(Ok(Acted {
            call: entered[place].call.take(),
            ending: ending.unwrap_or_else(|| Ending::new(Outcome::Skipped, Reason::NotRecorded)),
            passage,
            account,
            run: held.iter().find(|held| held.id == run && record.is_none()).cloned(),
            choice: choice.map(|choice| *choice),
            record,
        }));
    }
}
