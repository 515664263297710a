//! The one way from a piece of work to a backend. Here, and only here, intents are committed.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::Mutex;
use tracing::Instrument;

use super::{LedgerTx, Refused, Run, Runner, load};
use crate::alert::reservations;
use crate::gate::{self, Cleared, Facts, Offer, Warrant, Worksheet};
use crate::graph;
use crate::ledger::{self, Clearance, Command, Part, Refusal};
use crate::protocol::{CallState, Evidence, Fields, PlannedCall, Reason};
use crate::sandbox::Files;
use crate::skill::{Action, Entry, Registry};
use crate::store::{Param, Row, Tx, sql};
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
    /// None for a script, which makes its own.
    pub call: Option<PlannedCall>,
    pub files: Option<Arc<Files>>,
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
    /// Held for the whole of a call, so that calls go one at a time and in a repeatable order.
    pub(super) progress: Mutex<Progress>,
}

#[derive(Default)]
pub(super) struct Progress {
    /// What the gate last permitted the work by: a snapshot, and the skills' current versions.
    permitted: Option<(i64, Vec<Entry>)>,
    /// Committed together with the admission.
    first: Option<Intent>,
    pub exchanges: Vec<Exchange>,
    /// Why it takes no more calls.
    pub stopped: Option<Reason>,
}

enum Next {
    Send(Intent),
    /// The record has its answer.
    Replay(Exchange),
    Stop(Reason),
}

/// Work that the ledger has let in. The caller may add to the transaction.
pub struct Admission<'r> {
    pub ledger_tx: LedgerTx<'r>,
    line: Line,
}

impl Admission<'_> {
    pub async fn commit(self) -> Result<Line> {
        self.ledger_tx.tx.commit().await.map(|()| self.line)
    }
}

/// `facts` are the answer to `question` that the gate judged by. `covers` are the approvals of later
/// parts that come with this one's.
pub async fn admit<'r>(
    runner: &'r Runner,
    run: &Run,
    (facts, question): (&Facts<'_>, Question<'_>),
    Cleared { draft, approval }: Cleared,
    (warrant, part, files): Terms,
    covers: Vec<String>,
) -> Result<Result<Admission<'r>, Refusal>> {
    let workspace = &*runner.workspace;
    let contract = draft.sheet.skill.contract()?;
    let is_one_call = matches!(contract.action, Action::Http { .. }) && !draft.is_plan();
    let call = is_one_call.then_some(draft.call);
    let has_effects = warrant != Warrant::Harmless;
    let mut line = Line::new(runner, run, Work { sheet: draft.sheet, warrant, part, call, files });
    let mut ledger_tx = LedgerTx::of_own(workspace, run).await?;

    // A stream makes new snapshots all the time, mostly about other rows.
    let mut progress = Progress::default();
    let stamp = stamp_of(facts);
    if has_effects && !still_stands(&mut ledger_tx.tx, &stamp).await? {
        if !workspace.facts(&run.subject, question).await?.is_like(facts) {
            return Ok(Err(Refusal::Stopped(Reason::Overtaken)));
        }
    } else if question.own_run.is_some() {
        progress.permitted = Some(stamp);
    }
    if let Some(wanted) = &draft.reservation {
        ledger_tx.ledger.reservations = reservations::lock(&mut ledger_tx.tx, wanted).await?;
    }
    let clearance = Clearance {
        gate: line.permit(&mut ledger_tx.tx, &mut progress).await?,
        has_effects,
        approval: approval.map(|approval| approval.fingerprint),
        covers,
        reservation: draft.reservation,
    };
    let worker = run.worker.clone();
    let part = line.work.part.clone();
    ledger_tx.tx.require_lease(&worker).await?;
    if let Err(refusal) =
        ledger_tx.decide(Command::Admit { run: run.id, worker, part, clearance }).await?
    {
        return Ok(Err(refusal));
    }
    if let Some(call) = &line.work.call {
        match line.intend(&mut ledger_tx, line.work.part.number + 1, call, Ok(()), false).await? {
            Ok(intent) => progress.first = Some(intent),
            Err(reason) => return Ok(Err(Refusal::Stopped(reason))),
        }
    }
    line.progress = Mutex::new(progress);
    Ok(Ok(Admission { ledger_tx, line }))
}

fn stamp_of(facts: &Facts) -> (i64, Vec<Entry>) {
    (facts.snapshot, facts.skills.iter().map(|offer| offer.entry.clone()).collect())
}

async fn still_stands(tx: &mut Tx, (snapshot, entries): &(i64, Vec<Entry>)) -> Result<bool> {
    let ids: Vec<String> = entries.iter().map(|entry| entry.id.clone()).collect();
    Ok(graph::latest(&mut *tx).await?.is_some_and(|latest| latest.version == *snapshot)
        && Registry::entries(tx, &ids).await? == *entries)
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
        let scope = workspace.facts_for(&run.subject, Some(run.id), skill, &warrant).await?.scope;
        let scope = contract.work_out(&scope).map_or(scope, |working| working.scope);
        let sheet = Worksheet::of(skill.clone(), inputs, scope);
        let mut call = None;
        if matches!(contract.action, Action::Http { .. }) {
            let mut sent = load::action(&workspace.store, run.id).await?.part(part.number).steps;
            call = Some(sent.pop().context("the run has no call to send again")?.call);
        }
        Ok(Self::new(runner, run, Work { sheet, warrant, part, call, files }))
    }

    fn new(runner: &Runner, run: &Run, work: Work) -> Self {
        Self { runner: runner.clone(), run: run.clone(), work, progress: Mutex::default() }
    }

    /// The inner error says why the call was not made. After one, no other is.
    pub async fn call(&self, call: PlannedCall) -> Result<Result<Exchange, Reason>> {
        let mut progress = self.progress.lock().await;
        if let Some(reason) = &progress.stopped {
            return Ok(Err(reason.clone()));
        }
        let made = self.make(&mut progress, &call).await;
        match &made {
            Ok(Ok(exchange)) => progress.exchanges.push(exchange.clone()),
            Ok(Err(reason)) => progress.stopped = Some(reason.clone()),
            Err(error) => progress.stopped = Some(Reason::Error { error: error.into() }),
        }
        made
    }

    async fn make(
        &self,
        progress: &mut Progress,
        call: &PlannedCall,
    ) -> Result<Result<Exchange, Reason>> {
        let step = self.work.part.number + 1 + i64::try_from(progress.exchanges.len())?;
        let mut last = None;
        for tries in 1..=MAX_TRIES {
            let is_asked_for = self.run.is_asked_for && tries == 1;
            let intent = match self.next(progress, step, call, is_asked_for).await? {
                Next::Send(intent) => intent,
                Next::Replay(exchange) => return Ok(Ok(exchange)),
                Next::Stop(reason) => return Ok(last.ok_or(reason)),
            };
            let PlannedCall { backend, method, path, .. } = call;
            let span =
                tracing::info_span!("call", backend, method, path, attempt = intent.attempt + 1);
            let exchange = last.insert(self.send(intent).instrument(span).await?);
            match exchange.reply.pause.filter(|pause| *pause <= MAX_PAUSE && tries < MAX_TRIES) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => break,
            }
        }
        last.context("no attempt was made").map(Ok)
    }

    async fn next(
        &self,
        progress: &mut Progress,
        step: i64,
        call: &PlannedCall,
        is_asked_for: bool,
    ) -> Result<Next> {
        if let Some(intent) = progress.first.take() {
            return Ok(Next::Send(intent));
        }
        let mut ledger_tx = LedgerTx::of_own(&self.runner.workspace, &self.run).await?;
        let action = ledger_tx.action(self.run.id)?;
        let on_record = match action.step(step).filter(|own| own.call == *call) {
            Some(own) if own.has(&[Evidence::Accepted]) => Some(CallState::Accepted),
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
            return Ok(Next::Replay(Exchange { call: call.clone(), key, reply, state }));
        }
        let gate = self.permit(&mut ledger_tx.tx, progress).await?;
        ledger_tx.tx.require_lease(&self.run.worker).await?;
        match self.intend(&mut ledger_tx, step, call, gate, is_asked_for).await? {
            Ok(intent) => ledger_tx.tx.commit().await.map(|()| Next::Send(intent)),
            Err(reason) => Ok(Next::Stop(reason)),
        }
    }

    /// What the gate says now. No snapshot or release can be committed while `tx` is open.
    async fn permit(&self, tx: &mut Tx, progress: &mut Progress) -> Result<Result<(), Reason>> {
        if let Some(stamp) = &progress.permitted
            && still_stands(tx, stamp).await?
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
        progress.permitted = verdict.is_ok().then(|| stamp_of(&facts));
        Ok(verdict)
    }

    /// The intent counts once `ledger_tx` is committed.
    async fn intend(
        &self,
        ledger_tx: &mut LedgerTx<'_>,
        step: i64,
        call: &PlannedCall,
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
            gate,
            is_asked_for,
        };
        match ledger_tx.decide(Command::Send(send)).await? {
            Ok(()) => {}
            Err(Refusal::Stopped(reason)) => return Ok(Err(reason)),
            Err(other) => return Err(Refused(other).into()),
        }
        let key = self.row(&mut ledger_tx.tx, step).await?.get("idempotency_key")?;
        let attempt = ledger_tx.step(self.run.id, step)?.attempts.len() - 1;
        Ok(Ok(Intent { call: call.clone(), key, worker, step, attempt }))
    }

    async fn row(&self, tx: &mut Tx, step: i64) -> Result<Row> {
        let select = "SELECT idempotency_key, status, reply, problem FROM calls
                       WHERE run_id = $1 AND number = $2";
        sql!(select, self.run.id, step).first(tx).await?.context("the call was not stored")
    }

    async fn send(&self, intent: Intent) -> Result<Exchange> {
        let reply = self.runner.wire().send(&self.runner.workspace, &intent).await;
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
        let run = self.run.id;
        let mut ledger_tx = LedgerTx::of_own(&self.runner.workspace, &self.run).await?;
        // An attempt that gets no answer leaves an earlier answer on record.
        let update = sql!(
            "UPDATE calls SET status = COALESCE($3, status), reply = COALESCE($4, reply),
                              error = NULL, problem = $5, duration_ms = $6
              WHERE run_id = $1 AND number = $2",
            run,
            step,
            reply.status.map(i64::from),
            reply.status.map(|_| reply.body.to_string()),
            Param::json(&reply.error)?,
            reply.duration_ms
        );
        if ledger_tx.step(run, step)?.state() != CallState::Accepted {
            update.run(&mut ledger_tx.tx).await?;
        }
        ledger_tx.details.result = Some(reply.body.clone());
        ledger_tx.demand(Command::Answer { run, step, attempt, evidence: reply.evidence }).await?;
        let state = ledger_tx.step(run, step)?.state();
        ledger_tx.tx.commit_unsynced().await.map(|()| state)
    }
}
