//! The one way from a piece of work to a backend. Here, and only here, intents are committed.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;
use tokio::sync::Mutex;
use tracing::Instrument;

use super::lookup::LookedUp;
use super::{LedgerTx, Refused, Run, Runner, load, runs};
use crate::gate::{self, Basis, Offer, Steps, Warrant, Worksheet};
use crate::graph;
use crate::ledger::{self, Command, Part, Refusal};
use crate::protocol::{CallState, Evidence, Fields, PlannedCall, Reason};
use crate::sandbox::Files;
use crate::skill::Registry;
use crate::store::{Param, Row, Tx, Via, sql};
use crate::transport::Reply;
use crate::workspace::Question;

const MAX_TRIES: usize = 3;
/// A backend that asks for a longer pause gets no further try.
const MAX_PAUSE: Duration = Duration::from_secs(30);

/// One part of an action, with its inputs fixed.
pub struct Work {
    pub sheet: Worksheet,
    pub warrant: Warrant,
    pub part: Part,
    pub files: Option<Arc<Files>>,
}

impl Work {
    /// False for a script, which makes its own calls, and for a plan.
    pub fn is_http(&self) -> bool {
        self.sheet.skill.contract().is_ok_and(|own| !own.steps().is_empty())
    }
}

/// What entitles a piece of work to run, its place in the action, and its files.
pub type Terms = (Warrant, Part, Option<Arc<Files>>);

/// An attempt that is on disk. Nothing can be sent without one, and only this file makes one.
pub struct Intent {
    call: PlannedCall,
    key: String,
    worker: String,
    step: i64,
    attempt: usize,
}

impl Intent {
    pub fn parts(&self) -> (&PlannedCall, &str, &str) {
        (&self.call, &self.key, &self.worker)
    }
}

/// A call, with its latest reply.
#[derive(Clone)]
pub struct Exchange {
    pub call: PlannedCall,
    pub key: String,
    pub reply: Reply,
    /// What all its attempts add up to.
    pub state: CallState,
}

pub struct Line {
    pub runner: Runner,
    pub run: Run,
    pub work: Work,
    /// The other runs that its one call serves.
    pub fellows: Vec<Line>,
    /// What the gate last permitted the work by.
    permitted: Mutex<Option<Basis>>,
    /// Held for the whole of a call, so that calls go one at a time and in a repeatable order.
    pub(super) progress: Mutex<Progress>,
}

#[derive(Default)]
pub(super) struct Progress {
    /// Committed together with the admission.
    first: Option<Intent>,
    /// A step was answered from the record, so time may have passed since the source was read.
    is_resumed: bool,
    pub exchanges: Vec<Exchange>,
    /// Why it takes no more calls.
    pub stopped: Option<Reason>,
}

/// A call, with its number in the action and, unless a script makes it, its place in the contract.
#[derive(Clone, Copy)]
struct Attempt<'a> {
    step: i64,
    call: &'a PlannedCall,
    steps: Option<&'a Steps<'a>>,
}

enum Next {
    Send(Intent),
    /// The record has its answer.
    Replay(Exchange),
    Stop(Reason),
}

impl Line {
    /// For work that was admitted earlier. Its calls on record are taken up, not made anew.
    pub async fn resumed(
        runner: &Runner,
        run: &Run,
        skill: &Offer,
        inputs: Fields,
        (warrant, part, files): Terms,
    ) -> Result<Self> {
        let workspace = &runner.workspace;
        let contract = skill.contract()?;
        // Steps that are yet to go out are worked out from the data that the gate first saw.
        let mut snapshot = None;
        if !contract.steps().is_empty() && part.task.is_empty() {
            snapshot = Some(runs::row(&workspace.store, run.id).await?.get("snapshot")?);
        }
        let question =
            Question { skills: Some(&[]), pinned: Some(skill), own_run: Some(run.id), snapshot };
        let scope = workspace.facts(&run.subject, question).await?.scope;
        let scope = contract.work_out(&scope).map_or(scope, |working| working.scope);
        let sheet = Worksheet::of(skill.clone(), inputs, scope);
        Ok(Self::new(runner, run, Work { sheet, warrant, part, files }))
    }

    pub(super) fn new(runner: &Runner, run: &Run, work: Work) -> Self {
        let (fellows, permitted, progress) = Default::default();
        Self { runner: runner.clone(), run: run.clone(), work, fellows, permitted, progress }
    }

    /// This one, and then its fellows.
    pub fn all(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(&self.fellows)
    }

    /// For HTTP work, adds the first intent to the transaction that admits it.
    pub(super) async fn begin(
        &mut self,
        ledger_tx: &mut LedgerTx<'_>,
    ) -> Result<Result<(), Reason>> {
        let lines = self.all().map(|line| line.work.sheet.inputs.clone().into()).collect();
        let steps = self.steps_with((&mut ledger_tx.tx).into(), lines).await?;
        let attempt =
            Attempt { step: self.work.part.number + 1, call: &steps.call()?, steps: Some(&steps) };
        let intent = self.intend(ledger_tx, attempt, Ok(()), false).await?;
        Ok(intent.map(|intent| self.progress.get_mut().first = Some(intent)))
    }

    /// At the first step. Some lines of an action that is taken up again may have ended.
    pub async fn steps(&self) -> Result<Steps<'_>> {
        let store = &self.runner.workspace.store;
        let mut lines = Vec::new();
        if self.work.sheet.skill.contract()?.group.is_some() {
            lines = runs::lines(store, self.run.action).await?;
        }
        self.steps_with(store.into(), lines).await
    }

    async fn steps_with(&self, via: Via<'_>, lines: Vec<Value>) -> Result<Steps<'_>> {
        let sheet = &self.work.sheet;
        let mut reference = String::new();
        if sheet.skill.contract()?.rests_on("reference") {
            // The nonce is random, so that no other workspace and no restored backup makes the same.
            let nonce: String = runs::row(via, self.run.action).await?.get("nonce")?;
            reference = format!("sbx-{nonce:.12}-{}", self.work.part.number / Part::SIZE + 1);
        }
        Ok(Steps::begin(sheet, lines, &reference)?)
    }

    /// Locks and loads the case of every line.
    pub(super) async fn ledger_tx(&self) -> Result<LedgerTx<'_>> {
        if self.fellows.is_empty() {
            return LedgerTx::of_own(&self.runner.workspace, &self.run).await;
        }
        LedgerTx::about(&self.runner.workspace, self.run.id).await
    }

    /// The inner error says why the call was not made. After one, no other is.
    pub async fn call(
        &self,
        call: PlannedCall,
        steps: Option<&Steps<'_>>,
    ) -> Result<Result<Exchange, Reason>> {
        let mut progress = self.progress.lock().await;
        if let Some(reason) = &progress.stopped {
            return Ok(Err(reason.clone()));
        }
        let step = self.work.part.number + 1 + i64::try_from(progress.exchanges.len())?;
        let made = self.make(&mut progress, Attempt { step, call: &call, steps }).await;
        match &made {
            Ok(Ok(exchange)) => progress.exchanges.push(exchange.clone()),
            Ok(Err(reason)) => progress.stopped = Some(reason.clone()),
            Err(error) => progress.stopped = Some(Reason::Error { error: error.into() }),
        }
        made
    }

    /// The call that was committed with the admission, or that is on record for this step.
    pub async fn fixed_call(&self) -> Result<Option<PlannedCall>> {
        let progress = self.progress.lock().await;
        if let Some(intent) = &progress.first {
            return Ok(Some(intent.call.clone()));
        }
        let step = self.work.part.number + 1 + i64::try_from(progress.exchanges.len())?;
        let action = load::action(&self.runner.workspace.store, self.run.action).await?;
        Ok(action.step(step).map(|step| step.call.clone()))
    }

    pub async fn stop(&self, reason: Reason) {
        self.progress.lock().await.stopped = Some(reason);
    }

    async fn make(
        &self,
        progress: &mut Progress,
        attempt: Attempt<'_>,
    ) -> Result<Result<Exchange, Reason>> {
        let lookup = attempt.steps.filter(|steps| steps.lookup_after().is_some());
        let mut last = None;
        for tries in 1..=MAX_TRIES {
            let is_asked_for = self.run.is_asked_for && tries == 1;
            let mut unsettled = None;
            if let Some(steps) = lookup.filter(|_| progress.first.is_none()) {
                match Box::pin(self.look_up(attempt.step, steps, is_asked_for)).await? {
                    LookedUp::NoNeed => {}
                    LookedUp::Settled => last = None,
                    LookedUp::Unsettled(why) => unsettled = Some(why),
                    LookedUp::Stop(why) => return Ok(Err(why)),
                }
            }
            let intent = match self.next(progress, attempt, is_asked_for).await? {
                Next::Send(intent) => intent,
                Next::Replay(exchange) => return Ok(Ok(exchange)),
                Next::Stop(reason) => return Ok(last.ok_or(unsettled.unwrap_or(reason))),
            };
            let PlannedCall { backend, method, path, .. } = attempt.call;
            let span =
                tracing::info_span!("call", backend, method, path, attempt = intent.attempt + 1);
            let exchange = last.insert(self.send(intent, attempt.steps).instrument(span).await?);
            match exchange.reply.pause.filter(|pause| *pause <= MAX_PAUSE && tries < MAX_TRIES) {
                Some(pause) => tokio::time::sleep(pause).await,
                None if lookup.is_some() && exchange.state == CallState::Unknown => {}
                None => break,
            }
        }
        last.context("no attempt was made").map(Ok)
    }

    async fn next(
        &self,
        progress: &mut Progress,
        attempt @ Attempt { step, call, .. }: Attempt<'_>,
        is_asked_for: bool,
    ) -> Result<Next> {
        if let Some(intent) = progress.first.take() {
            return Ok(Next::Send(intent));
        }
        let mut ledger_tx = self.ledger_tx().await?;
        let action = ledger_tx.action(self.run.id)?;
        let on_record = match action.step(step).filter(|own| own.call == *call) {
            Some(own) if own.has(&[Evidence::Accepted, Evidence::Found]) => {
                Some(CallState::Accepted)
            }
            // A person found it. Later steps may do without its reply, and a script could not.
            Some(own) if own.has(&[Evidence::Landed]) && attempt.steps.is_some() => {
                Some(CallState::Accepted)
            }
            Some(own) if !own.may_have_effect() && action.has_gone_past(own) => Some(own.state()),
            _ => None,
        };
        if let Some(state) = on_record {
            let row = self.row(&mut ledger_tx.tx, step).await?;
            let status = row.get::<Option<i64>>("status")?.and_then(|own| own.try_into().ok());
            let mut reply = Reply::on_record(status, row.json("reply")?);
            if state == CallState::Refused {
                reply.evidence = Evidence::Refused;
                reply.error = row.json("problem")?;
            }
            let key = row.get("idempotency_key")?;
            progress.is_resumed = attempt.steps.is_some();
            return Ok(Next::Replay(Exchange { call: call.clone(), key, reply, state }));
        }
        let mut gate = Ok(());
        for line in self.all() {
            gate = gate.and(line.permit(&mut ledger_tx.tx).await?);
        }
        if gate.is_ok() && std::mem::take(&mut progress.is_resumed) {
            let lines: Vec<_> = self.all().map(|own| (&own.run.subject, &own.work.sheet)).collect();
            gate = super::recheck::before_going_on(&self.runner.workspace, &lines).await;
        }
        ledger_tx.tx.require_lease(&self.run.worker).await?;
        match self.intend(&mut ledger_tx, attempt, gate, is_asked_for).await? {
            Ok(intent) => ledger_tx.tx.commit().await.map(|()| Next::Send(intent)),
            Err(reason) => Ok(Next::Stop(reason)),
        }
    }

    /// What the gate says now. No snapshot or release can be committed while `tx` is open.
    pub(super) async fn permit(&self, tx: &mut Tx) -> Result<Result<(), Reason>> {
        let mut permitted = self.permitted.lock().await;
        if let Some(basis) = &*permitted
            && Self::still_stands(tx, basis).await?
        {
            return Ok(Ok(()));
        }
        let Work { sheet, warrant, .. } = &self.work;
        let facts = self
            .runner
            .workspace
            .facts_for(&self.run.subject, Some(self.run.id), &sheet.skill, warrant)
            .await?;
        let verdict = gate::permit(&facts, &sheet.skill, warrant);
        *permitted = verdict.is_ok().then(|| facts.basis());
        Ok(verdict)
    }

    /// Its snapshot is still the latest, and its skills' versions are still the current ones.
    pub(super) async fn still_stands(tx: &mut Tx, basis: &Basis) -> Result<bool> {
        let ids: Vec<String> = basis.entries.iter().map(|entry| entry.id.clone()).collect();
        Ok(graph::latest(&mut *tx).await?.is_some_and(|latest| latest.version == basis.snapshot)
            && Registry::entries(tx, &ids).await? == basis.entries)
    }

    /// The intent counts once `ledger_tx` is committed.
    async fn intend(
        &self,
        ledger_tx: &mut LedgerTx<'_>,
        Attempt { step, call, steps }: Attempt<'_>,
        gate: Result<(), Reason>,
        is_asked_for: bool,
    ) -> Result<Result<Intent, Reason>> {
        load::add_backend(&mut ledger_tx.ledger, &self.runner.workspace.config, &call.backend);
        let worker = self.run.worker.clone();
        let send = ledger::Send {
            run: self.run.id,
            worker: worker.clone(),
            part: self.work.part.clone(),
            step,
            call: call.clone(),
            lookup_after: steps.and_then(Steps::lookup_after),
            gate,
            is_asked_for,
        };
        match ledger_tx.decide(Command::Send(send)).await? {
            Ok(()) => {}
            Err(Refusal::Stopped(reason)) => return Ok(Err(reason)),
            Err(other) => return Err(Refused(other).into()),
        }
        let key = self.row(&mut ledger_tx.tx, step).await?.get("idempotency_key")?;
        let attempt = ledger_tx.step(self.run.action, step)?.attempts.len() - 1;
        Ok(Ok(Intent { call: call.clone(), key, worker, step, attempt }))
    }

    async fn row(&self, tx: &mut Tx, step: i64) -> Result<Row> {
        let select = "SELECT idempotency_key, status, reply, problem FROM calls
                       WHERE run_id = $1 AND number = $2";
        sql!(select, self.run.action, step).first(tx).await?.context("the call was not stored")
    }

    async fn send(&self, intent: Intent, steps: Option<&Steps<'_>>) -> Result<Exchange> {
        let mut reply = self.runner.wire().send(&self.runner.workspace, &intent).await;
        if let (Some(steps), Some(status), None) = (steps, reply.status, &reply.error) {
            reply.evidence = steps.judge(status, &reply.body);
        }
        tracing::info!(status = reply.status, evidence = %reply.evidence, ms = reply.duration_ms, "answered");
        // A reply may be the only proof of an order, so it outlasts a connection that breaks.
        let mut recorded = self.record(&intent, &reply).await;
        for _ in 1..MAX_TRIES {
            if recorded.is_err() {
                recorded = self.record(&intent, &reply).await;
            }
        }
        Ok(Exchange { state: recorded?, call: intent.call, key: intent.key, reply })
    }

    /// If a crash loses this, the attempt is merely unknown, so it needs no sync of its own.
    async fn record(&self, intent: &Intent, reply: &Reply) -> Result<CallState> {
        let Intent { step, attempt, .. } = *intent;
        let Run { id: run, action, .. } = self.run;
        let mut ledger_tx = self.ledger_tx().await?;
        // An attempt that gets no answer leaves an earlier answer on record.
        let update = sql!(
            "UPDATE calls SET status = COALESCE($3, status), reply = COALESCE($4, reply),
                              error = NULL, problem = $5, duration_ms = $6
              WHERE run_id = $1 AND number = $2",
            action,
            step,
            reply.status.map(i64::from),
            reply.status.map(|_| reply.body.to_string()),
            Param::json(&reply.error)?,
            reply.duration_ms
        );
        if ledger_tx.step(action, step)?.state() != CallState::Accepted {
            update.run(&mut ledger_tx.tx).await?;
        }
        ledger_tx.details.result = Some(reply.body.clone());
        ledger_tx.demand(Command::Answer { run, step, attempt, evidence: reply.evidence }).await?;
        let state = ledger_tx.step(action, step)?.state();
        ledger_tx.tx.commit_unsynced().await.map(|()| state)
    }
}
