//! Writes what a book has noted. However often a row changes in one transaction, it is written once.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde_json::Value;

use super::spending::{self, millionths};
use super::transaction::Records;
use super::{LedgerTx, Refused, brakes, orders, plans, runs};
use crate::data::store::{Param, Query, Tx, audit, insert_rows, sql};
use crate::domain::ledger::{Event, Ledger, Run, Step};
use crate::domain::machine::{Choice, Entry, Opening, RunResult};
use crate::domain::protocol::{
    AlertState, CallState, Evidence, Outcome, RunRecord, Stage, Time, millis,
};
use crate::routing::alert::progress::{self, CaseSummary, OrderSummary, TurnedDown};
use crate::routing::alert::{cases, reservations};
use crate::routing::workspace::Workspace;
use crate::support::words::{self, Text};

/// The columns of one row that have changed.
#[derive(Default)]
struct Change {
    is_new: bool,
    columns: IndexMap<&'static str, Param>,
}

macro_rules! set {
    ($change:expr, $($column:ident = $value:expr),+ $(,)?) => {{
        let change = $change;
        $(change.columns.insert(stringify!($column), Param::from($value));)+
    }};
}

struct Journal<'j> {
    tx: &'j mut Tx,
    workspace: &'j Workspace,
    /// As it is after all the entries.
    ledger: &'j Ledger,
    now: Time,
    runs: BTreeMap<i64, Change>,
    /// By action and number.
    calls: BTreeMap<(i64, i64), Change>,
    charges: Vec<Vec<Param>>,
    /// For after the rows.
    statements: Vec<Query>,
    /// Runs that were opened, taken in hand or ended.
    announced: BTreeSet<i64>,
    /// Cases whose summary may have changed.
    cases: BTreeSet<i64>,
    /// Of each run, one for each time that it has ended.
    explanations: BTreeMap<i64, Vec<Text>>,
}

pub async fn write(LedgerTx { tx, book, workspace }: &mut LedgerTx<'_>) -> Result<Records> {
    let entries = std::mem::take(&mut book.entries);
    let ledger = &book.ledger;
    let (runs, calls, charges, statements, announced, cases, explanations) = Default::default();
    let now = book.now;
    let mut journal = Journal {
        tx,
        workspace,
        ledger,
        now,
        runs,
        calls,
        charges,
        statements,
        announced,
        cases,
        explanations,
    };
    journal.require_leases(&entries).await?;
    for entry in &entries {
        journal.note(entry).await?;
    }
    journal.write_rows().await?;
    let mut records = runs::stored(journal.tx, &journal.announced, &journal.explanations).await?;
    journal.write_cases(&records, book.stamp.snapshot).await?;
    journal.announce(&entries, &mut records).await?;
    Ok(records.into_iter().map(|(run, stored)| (run, stored.record)).collect())
}

impl Journal<'_> {
    fn run(&self, id: i64) -> Result<&Run> {
        Ok(self.ledger.run(id).map_err(Refused)?)
    }

    fn row(&mut self, run: i64) -> &mut Change {
        self.runs.entry(run).or_default()
    }

    /// Of each worker that takes a run in hand or goes on with one.
    async fn require_leases(&mut self, entries: &[Entry]) -> Result<()> {
        let at_work = entries.iter().filter_map(|entry| match entry {
            Entry::Ledger(Event::Opened(run)) => self.ledger.run(run.id).ok(),
            Entry::Ledger(Event::Taken { run, .. } | Event::Passed { run })
            | Entry::Ledger(Event::Attempted { action: run, .. }) => self.ledger.run(*run).ok(),
            _ => None,
        });
        for worker in BTreeSet::from_iter(at_work.map(|run| &run.worker)) {
            self.tx.require_lease(worker).await?;
        }
        Ok(())
    }

    async fn note(&mut self, entry: &Entry) -> Result<()> {
        match entry {
            Entry::Ledger(event) => return self.note_event(event).await,
            Entry::Opening {
                run,
                opening: Opening { subject, policy, prompt_digest, snapshot },
            } => set!(
                self.row(*run),
                object_type = &subject.object_type,
                key = &subject.key,
                policy = policy,
                prompt_digest = prompt_digest.as_ref(),
                snapshot = *snapshot,
            ),
            Entry::Choice { run, choice } => note_choice(self.row(*run), choice)?,
            Entry::Woken { case } => cases::wake(self.tx, *case).await?,
            Entry::Reply { action, step, reply } => {
                let call = self.calls.entry((*action, *step)).or_default();
                set!(
                    &mut *call,
                    problem = Param::json(&reply.error)?,
                    duration_ms = reply.duration_ms
                );
                // An attempt that gets no answer leaves an earlier answer on record.
                if let Some(status) = reply.status {
                    set!(call, status = i64::from(status), reply = reply.body.to_string());
                }
            }
            Entry::Found { action, step, reply } => set!(
                self.calls.entry((*action, *step)).or_default(),
                reply = reply.to_string(),
                status = None::<i64>,
                problem = None::<&str>,
            ),
            Entry::Result { run, result: RunResult::Value(value) } => {
                set!(self.row(*run), result = value.to_string(), reply_to = None::<i64>);
            }
            Entry::Result { run, result: RunResult::ReplyTo(step) } => {
                set!(self.row(*run), result = "null", reply_to = *step);
            }
            Entry::Explanation { run, text, is_first } => {
                if !is_first && !self.explanations.contains_key(run) {
                    let earlier = runs::explanations(&runs::row(&mut *self.tx, *run).await?)?;
                    self.explanations.insert(*run, earlier);
                }
                self.explanations.entry(*run).or_default().push(text.clone());
            }
            Entry::Reads { run, digest } => set!(self.row(*run), reads = digest),
            Entry::Prospect { case, prospect } => {
                progress::record_prospect(self.tx, &[*case], *prospect).await?;
            }
            Entry::Plan { run, plan } => plans::save(self.tx, *run, plan).await?,
            Entry::NodeStarted { run, node } => plans::note_start(self.tx, *run, node).await?,
            Entry::Step { .. } | Entry::Audit { .. } => {}
        }
        Ok(())
    }

    async fn note_event(&mut self, event: &Event) -> Result<()> {
        let (ledger, now, never) = (self.ledger, self.now, None::<i64>);
        let latest = |run: &i64| ledger.run(*run).map_err(Refused);
        match event {
            Event::Opened(run) => {
                self.row(run.id).is_new = true;
                set!(
                    self.row(run.id),
                    action_id = run.action,
                    case_id = run.case,
                    nonce = &run.nonce,
                    actor = &run.actor,
                    authors = Param::json(&run.authors)?,
                    started_at = now,
                    is_repeat = run.is_repeat,
                    is_extra = run.is_extra,
                    inputs = "{}",
                    result = "null",
                    unanswered = false,
                );
                if let Some(change) = &run.change {
                    set!(
                        self.row(run.id),
                        changes = Param::json(change)?,
                        errand_for = change.order
                    );
                }
                self.take_in_hand(run.id, &run.worker, run.is_automatic).await?;
            }
            Event::Taken { run, worker, is_automatic } => {
                let (row, none) = (self.row(*run), None::<&str>);
                set!(&mut *row, admitted_at = never, ended_at = never, shown_at = never);
                set!(row, cancelled_by = none, reads = none, awaiting = "[]");
                self.take_in_hand(*run, worker, *is_automatic).await?;
            }
            Event::Ended { run, outcome, reason, awaiting, goes_on } => {
                set!(
                    self.row(*run),
                    outcome = outcome.as_str(),
                    cause = Param::json(reason)?,
                    awaiting = Param::json(awaiting)?,
                    unanswered = *goes_on,
                    ended_at = now,
                );
                if reason.is_no_news() {
                    let update =
                        "UPDATE runs SET announced = $2 WHERE id = $1 AND announced IS NOT NULL";
                    self.statements.push(sql!(update, *run, now));
                }
                if latest(run)?.is_automatic && !latest(run)?.has_passed {
                    brakes::give_place_back(self.tx, *run).await?;
                }
                self.announced.insert(*run);
                self.note_order(*run)?;
            }
            Event::Ordered { run, .. } => self.note_order(*run)?,
            Event::Rushes { run, change } => set!(self.row(*run), changes = Param::json(change)?),
            Event::Repriced { run, cost } => {
                set!(self.row(*run), cost = millionths(Some(*cost)));
                self.statements.push(spending::reprice(*run, *cost));
            }
            Event::Authored { run, .. } => {
                set!(self.row(*run), authors = Param::json(&latest(run)?.authors)?)
            }
            Event::Approved { run, .. } => {
                set!(self.row(*run), approved = Param::json(&latest(run)?.approved)?)
            }
            Event::CancelAsked { run, by } => set!(self.row(*run), cancelled_by = by),
            Event::Passed { run } => {
                if latest(run)?.is_automatic {
                    brakes::use_place(self.tx, *run, now).await?;
                }
                set!(self.row(*run), admitted_at = now);
            }
            Event::Joined { runs } => {
                let lines = i64::try_from(runs.len())?;
                runs.iter()
                    .for_each(|run| set!(self.row(*run), action_id = runs[0], lines = lines));
                if latest(&runs[0])?.is_automatic {
                    brakes::give_places_back(self.tx, &runs[1..]).await?;
                }
            }
            Event::Seen { run } => {
                set!(self.row(*run), seen_at = now);
                self.note_order(*run)?;
            }
            Event::WantedAgain { run, again } => {
                set!(self.row(*run), wanted_again = *again);
                self.cases.extend(latest(run)?.case);
            }
            Event::Reserved(held) => {
                reservations::insert(latest(&held.run)?.case, held).run(self.tx).await?;
            }
            Event::Released { run, part } => {
                if reservations::delete(*run, *part).run(self.tx).await? > 0 {
                    progress::review_soon(self.tx, Some(Stage::Blocked)).await?;
                }
            }
            Event::Charged(charge) => {
                self.charges.push(spending::row(charge, now)?);
                self.statements
                    .extend((charge.part > 0).then(|| spending::total_up_plan(charge.run)));
            }
            Event::Rebooked { run, part, stands } => {
                self.statements.push(spending::rebook(*run, *part, *stands));
                self.statements.extend((*part > Some(0)).then(|| spending::total_up_plan(*run)));
            }
            Event::StepAdded { action, step } => {
                let call = self.calls.entry((*action, step.number)).or_default();
                call.is_new = true;
                set!(
                    call,
                    task = &step.task,
                    backend = &step.call.backend,
                    address = &step.address,
                    method = &step.call.method,
                    path = &step.call.path,
                    body = Param::json(&step.call.body)?,
                    headers = Some(&step.call.headers)
                        .filter(|given| !given.is_empty())
                        .map(serde_json::to_string)
                        .transpose()?,
                    idempotency_key = &step.key,
                    first_at = now,
                    lookup_after = step.lookup_after.map(millis),
                );
            }
            Event::Attempted { action, step, .. } | Event::Learnt { action, step, .. } => {
                let found = ledger.actions.get(action).and_then(|action| action.step(*step));
                let found = found.context("the call was not stored")?;
                let call = self.calls.entry((*action, *step)).or_default();
                set!(
                    &mut *call,
                    state = shown_state(found).as_str(),
                    history = Param::json(&found.attempts)?
                );
                if let Event::Attempted { .. } = event {
                    set!(call, at = now, attempts = i64::try_from(found.attempts.len())?);
                }
            }
        }
        Ok(())
    }

    /// Its order is written as it is after all the entries.
    fn note_order(&mut self, id: i64) -> Result<()> {
        let ledger = self.ledger;
        let run = ledger.run(id).map_err(Refused)?;
        self.cases.extend(run.case.filter(|case| ledger.cases.contains_key(case)));
        let Some(order) = &run.order else { return Ok(()) };
        let workspace = self.workspace;
        set!(self.row(id), brings = orders::stored(order)?);
        if run.outcome != Outcome::Running {
            self.row(id).columns.extend(orders::columns(run.placed(), workspace));
        }
        Ok(())
    }

    async fn take_in_hand(&mut self, run: i64, worker: &str, is_automatic: bool) -> Result<()> {
        set!(self.row(run), outcome = "running", process = worker, automatic = is_automatic);
        if is_automatic {
            brakes::take_place(self.tx, &self.workspace.config.auto, run).await?;
        }
        self.announced.insert(run);
        self.cases.extend(self.run(run)?.case);
        Ok(())
    }

    async fn write_rows(&mut self) -> Result<()> {
        for (run, explanation) in &self.explanations {
            let (phrase, values) = self
                .tx
                .pack(&explanation.iter().map(words::as_stored).collect::<Result<String, _>>()?);
            set!(self.runs.entry(*run).or_default(), phrase_id = phrase, account = values);
        }
        let runs =
            std::mem::take(&mut self.runs).into_iter().map(|(id, row)| (vec![("id", id)], row));
        write_changes(self.tx, "runs", runs.collect()).await?;
        let calls = std::mem::take(&mut self.calls).into_iter();
        let calls =
            calls.map(|((run, number), row)| (vec![("run_id", run), ("number", number)], row));
        write_changes(self.tx, "calls", calls.collect()).await?;
        spending::insert(self.tx, std::mem::take(&mut self.charges)).await?;
        for statement in std::mem::take(&mut self.statements) {
            statement.run(self.tx).await?;
        }
        Ok(())
    }

    async fn write_cases(
        &mut self,
        records: &BTreeMap<i64, runs::Stored>,
        snapshot: i64,
    ) -> Result<()> {
        let (ledger, is_timed) = (self.ledger, self.workspace.config.backends.any_shown_after());
        for id in &self.cases {
            let runs = Vec::from_iter(ledger.runs_of(Some(*id)));
            let ended = runs.iter().filter_map(|run| Some(&records.get(&run.id)?.record));
            let is_errand = |run: i64| ledger.run(run).is_ok_and(Run::is_errand);
            let (errands, done): (Vec<&RunRecord>, Vec<_>) = ended
                .filter(|record| record.outcome.is_done())
                .partition(|record| is_errand(record.run));
            let has_orders = runs.iter().any(|run| run.order.is_some() || run.change.is_some());
            let is_extra = |run: &Run| run.is_extra || run.outcome.is_done();
            let orders = has_orders.then(|| OrderSummary {
                awaits: ledger.awaits_an_order(Some(*id)),
                awaited: ledger.awaited(Some(*id)),
                is_extra: ledger.obstacle(Some(*id)).is_some_and(is_extra),
                is_left_to_people: ledger.left_to_people(Some(*id)).is_some(),
                needs_review: !errands.is_empty(),
            });
            let state = ledger.alert_state(*id);
            // While it stands, the run that declined is the one that a person must read.
            let declined = ledger.declined(Some(*id)).filter(|_| state == AlertState::Open);
            let is_rejected = runs.first().is_some_and(|run| run.outcome == Outcome::Rejected);
            let progress = CaseSummary {
                state,
                stage: ledger.stage(*id),
                in_doubt: runs.iter().any(|run| run.is_unsettled()),
                latest_run: declined.or(runs.first().copied()).map(|run| run.id),
                repeats_until: ledger.repeats_until(Some(*id), self.now),
                turned_down: declined
                    .map(|_| TurnedDown::ByAgent)
                    .or(is_rejected.then_some(TurnedDown::ByPerson)),
                handled: done.first().map(|done| (done.run, done.snapshot != snapshot || is_timed)),
                orders,
            };
            progress::record(self.tx, *id, progress).await?;
        }
        Ok(())
    }

    /// A run is announced before its steps while it is running, and after them once it has ended.
    async fn announce(
        &mut self,
        entries: &[Entry],
        records: &mut BTreeMap<i64, runs::Stored>,
    ) -> Result<()> {
        let is_running = |stored: &&mut runs::Stored| stored.record.outcome == Outcome::Running;
        for stored in records.values_mut().filter(is_running) {
            self.announce_run(stored)?;
        }
        for entry in entries {
            if let Entry::Step { run, event } = entry {
                self.tx.announce_step(*run, event)?;
            }
        }
        for stored in records.values_mut().filter(|stored| !is_running(stored)) {
            self.announce_run(stored)?;
            let RunRecord { run, key, outcome, reason_code, .. } = &stored.record;
            tracing::info!(run, key, %outcome, reason = reason_code, "ended");
        }
        for entry in entries {
            if let Entry::Audit { run, actor, action, detail, reason } = entry {
                let row = runs::row(&mut *self.tx, *run).await?;
                let (key, skill): (String, Option<String>) = (row.get("key")?, row.get("skill")?);
                let inputs: Value = row.json("inputs")?;
                let detail =
                    format!("run {run}: {} {} {detail}", skill.unwrap_or_default(), inputs);
                let (detail, reason) = (detail.trim_end().to_owned(), reason.as_deref());
                let entry =
                    audit::NewEntry { actor, action, subject: key, detail, reason, change: None };
                audit::record(self.tx, entry).await?;
            }
        }
        Ok(())
    }

    fn announce_run(
        &mut self,
        runs::Stored { record, is_a_reply }: &mut runs::Stored,
    ) -> Result<()> {
        // Each line of a shared call would weigh all the others again.
        if record.lines == 1 {
            record.allowed = self.ledger.allowed(self.run(record.run)?, "", self.now);
        }
        let reply = is_a_reply.then(|| record.result.take());
        self.tx.announce_run(record)?;
        record.result = reply.unwrap_or_else(|| record.result.take());
        Ok(())
    }
}

fn note_choice(row: &mut Change, choice: &Choice) -> Result<()> {
    let Choice { snapshot, proposal, skill, inputs, quote, then, seen_within, circumstances } =
        choice;
    set!(
        row,
        snapshot = *snapshot,
        skill = skill.as_ref().map(|entry| &entry.id),
        version = skill.as_ref().map(|entry| &entry.version),
        digest = skill.as_ref().map(|entry| &entry.digest),
        inputs = Param::json(inputs)?,
        proposal = Param::json(proposal)?,
        scope_then = then.as_ref().map(Value::to_string),
        seen_within = seen_within.map(millis),
        circumstances = circumstances.as_ref(),
        summary = Param::json(&quote.summary)?,
        cost = millionths(quote.cost.map(|cost| cost.0)),
        lead_time = millionths(quote.lead_time.map(|days| days.0)),
    );
    Ok(())
}

/// Each change comes with its row's key. New rows with the same columns go in together.
async fn write_changes(
    tx: &mut Tx,
    table: &str,
    changes: Vec<(Vec<(&'static str, i64)>, Change)>,
) -> Result<()> {
    let mut new_rows: IndexMap<Vec<&str>, Vec<Vec<Param>>> = IndexMap::new();
    for (key, Change { is_new, columns }) in changes {
        if !is_new {
            update(tx, table, key, columns).await?;
            continue;
        }
        let key = key.into_iter().map(|(name, value)| (name, Param::from(value)));
        let (names, values) = columns.into_iter().chain(key).unzip();
        new_rows.entry(names).or_default().push(values);
    }
    for (names, rows) in new_rows {
        insert_rows(tx, &format!("INSERT INTO {table} ({})", names.join(", ")), rows, "").await?;
    }
    Ok(())
}

pub(super) async fn update(
    tx: &mut Tx,
    table: &str,
    key: Vec<(&'static str, i64)>,
    columns: impl IntoIterator<Item = (&'static str, Param)>,
) -> Result<()> {
    let (names, values): (Vec<&str>, Vec<Param>) = columns.into_iter().unzip();
    let set =
        Vec::from_iter(names.iter().zip(1..).map(|(name, place)| format!("{name} = ${place}")));
    let update = Query::new(format!("UPDATE {table} SET {} WHERE 1 = 1", set.join(", ")), values);
    let narrow = |update: Query, (name, value)| update.and_equal(name, Some(value));
    key.into_iter().fold(update, narrow).run(tx).await.map(drop)
}

/// The list of calls says what the backend said, even where a check then doubted it.
fn shown_state(step: &Step) -> CallState {
    let last = step.attempts.last().and_then(|attempt| attempt.last());
    if last == Some(&Evidence::Unconfirmed) { CallState::Accepted } else { step.state() }
}
