//! Drives a batch of tasks. Those whose effects are back, and those that may start, share one transaction.
//!
//! A run makes two synced commits: its claim with its intent, and its reply with its outcome. Only
//! calls that are about to leave get an intent, so a crash leaves no more calls in doubt than
//! `--jobs`. Steps that a model or a plan adds to the trace ride along with the next commit, or are
//! flushed within 50 ms.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use tokio::task::JoinSet;

use super::effects::{self, PlanRunner};
use super::spending::{self, Totals};
use super::{HeldRun, LedgerTx, Runner, load};
use crate::action::sandbox::Files;
use crate::action::transport::Script;
use crate::domain::ledger::{Asker, Event};
use crate::domain::machine::{self, Effect, Entry, Input, Task};
use crate::domain::protocol::RunRecord;
use crate::routing::alert::reservations;
use crate::support::words::Language;

const MAX_COMMITS: usize = 3;

/// A task, with what the driver keeps for it.
pub struct Job {
    pub task: Task,
    pub runs: Vec<HeldRun>,
    /// Those of its action's lines that have ended.
    pub further_cases: Vec<i64>,
    /// Jobs of one bundle all start, or none does.
    pub bundle: usize,
    /// For whoever gets it back.
    pub number: usize,
    pub files: Option<Arc<Files>>,
    /// Of its runs that have ended.
    pub records: Vec<RunRecord>,
    /// Its runs may still be in hand.
    pub error: Option<anyhow::Error>,
    pub(super) script: Option<Script>,
}

#[derive(Clone, Copy)]
pub struct Pace {
    pub jobs: usize,
    /// No further bundle is claimed after this.
    pub until: Option<Instant>,
}

impl Pace {
    pub const ONE_BY_ONE: Self = Self { jobs: 1, until: None };
}

impl Job {
    pub fn new(task: Task, runs: Vec<HeldRun>) -> Self {
        let (further_cases, bundle, number, files, records, error, script) = Default::default();
        Self { task, runs, further_cases, bundle, number, files, records, error, script }
    }

    fn cases(&self) -> impl Iterator<Item = i64> {
        let held = self.runs.iter().filter_map(|run| run.case).chain(self.further_cases.clone());
        held.chain(self.task.claimants().filter_map(|claimant| claimant.case))
    }
}

/// A job's part in one transaction.
struct Turn {
    job: Job,
    input: Input,
    /// Its task as it was before, for another try. One that only starts has nothing to lose.
    before: Option<Task>,
    effect: Effect,
}

impl Turn {
    fn new(job: Job, input: Input) -> Self {
        let before = (!matches!(input, Input::Start)).then(|| job.task.clone());
        Self { job, input, before, effect: Effect::Done }
    }
}

struct Driver<'d> {
    runner: &'d Runner,
    plans: Option<PlanRunner>,
    pace: Pace,
    began: Instant,
    waiting: VecDeque<Job>,
    at_work: JoinSet<(Job, Result<Input>)>,
    done: Vec<Job>,
    last_bundle: Option<usize>,
    /// What stopped one claim would stop the others.
    is_stopped: bool,
    totals: Totals,
}

/// Gives back the jobs that it started. They start in their order.
pub async fn drive(
    runner: &Runner,
    plans: Option<PlanRunner>,
    jobs: Vec<Job>,
    pace: Pace,
) -> Result<Vec<Job>> {
    let has_budgets = !runner.workspace.config.budgets.is_empty();
    let pace = Pace { jobs: machine::dispatch::calls_at_once(pace.jobs, has_budgets), ..pace };
    let (at_work, done, last_bundle, is_stopped, totals) = Default::default();
    let (began, waiting) = (Instant::now(), jobs.into());
    let mut driver = Driver {
        runner,
        plans,
        pace,
        began,
        waiting,
        at_work,
        done,
        last_bundle,
        is_stopped,
        totals,
    };
    loop {
        driver.drop_what_may_not_start();
        let mut back = Vec::new();
        if driver.waiting.is_empty() || driver.at_work.len() >= driver.pace.jobs {
            let Some(first) = driver.at_work.join_next().await else { return Ok(driver.done) };
            back.push(first?);
            tokio::task::yield_now().await;
        }
        while let Some(next) = driver.at_work.try_join_next() {
            back.push(next?);
        }
        let mut turns = Vec::new();
        for (job, input) in back {
            match input {
                Ok(input) => turns.push(Turn::new(job, input)),
                Err(error) => driver.done.push(Job { error: Some(error), ..job }),
            }
        }
        driver.drop_what_may_not_start();
        driver.take_turns(turns).await;
    }
}

impl Driver<'_> {
    fn drop_what_may_not_start(&mut self) {
        let Some(begun) = self.last_bundle else { return };
        let is_late = self.pace.until.is_some_and(|until| Instant::now() > until);
        if is_late || self.is_stopped || self.runner.is_stopping() {
            self.waiting.retain(|job| job.bundle == begun || !job.runs.is_empty());
        }
    }

    async fn take_turns(&mut self, mut turns: Vec<Turn>) {
        let room = self.pace.jobs.saturating_sub(self.at_work.len());
        if turns.is_empty() && self.waiting.is_empty() {
            return;
        }
        let Err(error) = self.commit(&mut turns, room).await else {
            return turns.into_iter().for_each(|turn| self.carry_out(turn));
        };
        self.is_stopped = true;
        if turns.is_empty() {
            turns.extend(self.waiting.pop_front().map(|job| Turn::new(job, Input::Start)));
            self.last_bundle = turns.first().map(|turn| turn.job.bundle);
        }
        for turn in turns {
            self.try_alone(turn, &error).await;
        }
    }

    /// A reply is worth more than one try at putting it on record.
    async fn try_alone(&mut self, turn: Turn, first_error: &anyhow::Error) {
        let mut turns = vec![turn];
        for _ in 1..MAX_COMMITS {
            let Some(before) = turns[0].before.clone() else { break };
            turns[0].job.task = before;
            if self.commit(&mut turns, 0).await.is_ok() {
                return self.carry_out(turns.remove(0));
            }
        }
        let Turn { mut job, input, before, .. } = turns.remove(0);
        if let Some(before) = before {
            let keep_reply = async {
                let mut ledger_tx = lock(self.runner, &[&job]).await?;
                before.keep_reply(&mut ledger_tx.book, input);
                ledger_tx.commit(self.runner).await
            };
            keep_reply.await.ok();
        }
        job.task
            .verdicts
            .retain(|verdict| job.records.iter().any(|record| record.run == verdict.run));
        self.done.push(Job { error: Some(crate::support::failure::copy(first_error)), ..job });
    }

    /// Steps each of `turns`, and adds to them as many waiting jobs as then have room.
    async fn commit(&mut self, turns: &mut Vec<Turn>, room: usize) -> Result<()> {
        let runner = self.runner;
        let next = self.waiting.iter().take(room);
        let jobs = Vec::from_iter(turns.iter().map(|turn| &turn.job).chain(next));
        let mut ledger_tx = lock(runner, &jobs).await?;
        prepare(&mut ledger_tx, &jobs, &mut self.totals).await?;
        let mut held = Vec::new();
        ledger_tx.draw_run_ids(claims_of(turns)).await?;
        for turn in turns.iter_mut() {
            held.push(step(runner, &mut ledger_tx, turn).await?);
        }

        let busy = turns.iter().filter(|turn| turn.effect != Effect::Done).count();
        // The budgets were summed before that money came back.
        let is_refund =
            |event: &Event| matches!(event, Event::Rebooked { .. } | Event::Repriced { .. });
        let must_wait =
            !ledger_tx.book.ledger.budgets.is_empty() && ledger_tx.book.events().any(is_refund);
        let count = if must_wait { 0 } else { room.saturating_sub(busy).min(self.waiting.len()) };
        let first = turns.len();
        for mut job in self.waiting.drain(..count) {
            if self.began.elapsed() > machine::FRESH_FOR {
                job.task.mark_stale();
            }
            self.last_bundle = Some(job.bundle);
            turns.push(Turn::new(job, Input::Start));
        }
        ledger_tx.draw_run_ids(claims_of(&turns[first..])).await?;
        for turn in &mut turns[first..] {
            held.push(step(runner, &mut ledger_tx, turn).await?);
        }

        let totals =
            spending::note_changes(&mut ledger_tx, std::mem::take(&mut self.totals)).await?;
        let mut records = ledger_tx.commit(runner).await?;
        self.totals = totals;
        for (Turn { job, .. }, held) in turns.iter_mut().zip(held) {
            job.runs.extend(held);
            let ended = job.task.verdicts.iter().filter(|verdict| verdict.choice.is_none());
            job.records.extend(ended.filter_map(|verdict| records.remove(&verdict.run)));
            self.is_stopped |= job.records.iter().any(RunRecord::was_held);
        }
        Ok(())
    }

    fn carry_out(&mut self, Turn { mut job, effect, .. }: Turn) {
        if effect == Effect::Done {
            return self.done.push(job);
        }
        let (runner, plans) = (self.runner.clone(), self.plans.clone());
        self.at_work.spawn(Language::current().during(async move {
            let input = effects::perform(&runner, plans, &mut job, effect).await;
            (job, input)
        }));
    }
}

fn claims_of(turns: &[Turn]) -> usize {
    turns.iter().map(|turn| turn.job.task.claimants().count()).sum()
}

async fn lock<'r>(runner: &'r Runner, jobs: &[&Job]) -> Result<LedgerTx<'r>> {
    let cases = Vec::from_iter(BTreeSet::from_iter(jobs.iter().flat_map(|job| job.cases())));
    let runs = jobs.iter().flat_map(|job| &job.runs);
    let loners = Vec::from_iter(runs.filter(|run| run.case.is_none()).map(|run| run.id));
    LedgerTx::locking(&runner.workspace, &cases, &loners).await
}

/// Loads what the jobs may be judged by. Every transaction takes these locks in this order.
async fn prepare(ledger_tx: &mut LedgerTx<'_>, jobs: &[&Job], totals: &mut Totals) -> Result<()> {
    let config = &ledger_tx.workspace.config;
    for (.., sheet) in jobs.iter().filter_map(|job| job.task.sheets().into_iter().next()) {
        for backend in sheet.skill.contract().into_iter().flat_map(|contract| contract.backends()) {
            load::add_backend(&mut ledger_tx.book.ledger, config, backend);
        }
    }
    if !jobs.iter().any(|job| job.task.may_admit()) {
        return Ok(());
    }
    let mut claimants = jobs.iter().flat_map(|job| job.task.claimants());
    let is_automatic = claimants.any(|claimant| claimant.asker == Asker::Automatic);
    let strictest = if is_automatic { Asker::Automatic } else { Asker::Unattended(String::new()) };
    ledger_tx.load_brakes(&strictest).await?;

    let mut wanted = Vec::from_iter(jobs.iter().flat_map(|job| job.task.reservations()));
    wanted.sort_by(|a, b| (&a.object_type, &a.key).cmp(&(&b.object_type, &b.key)));
    wanted.dedup_by(|a, b| (&a.object_type, &a.key) == (&b.object_type, &b.key));
    for wanted in wanted {
        let held = reservations::lock(&mut ledger_tx.tx, &wanted).await?;
        ledger_tx.book.ledger.reservations.extend(held);
    }
    spending::lock(ledger_tx, totals).await
}

/// Gives the runs that it has opened.
async fn step(
    runner: &Runner,
    ledger_tx: &mut LedgerTx<'_>,
    turn: &mut Turn,
) -> Result<Vec<HeldRun>> {
    let (book, task) = (&mut ledger_tx.book, &mut turn.job.task);
    let first_entry = book.entries.len();
    let is_unattended = task.claimants().any(|claimant| claimant.asker.is_unattended());
    turn.effect = task.step(book, turn.input.clone());
    while turn.effect == Effect::ReadFacts {
        let facts = effects::read_facts(&runner.workspace, task).await?;
        turn.effect = task.step(book, Input::Facts(facts));
    }
    let opened = book.entries[first_entry..].iter().filter_map(|entry| match entry {
        Entry::Opening { run, opening } => Some((book.ledger.run(*run).ok()?, &opening.subject)),
        _ => None,
    });
    Ok(opened
        .map(|(run, subject)| HeldRun { is_unattended, ..runner.hold(run, subject.clone()) })
        .collect())
}
