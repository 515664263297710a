//! Starts a run. One transaction decides who has an instance in hand, so it is never handled twice.

use anyhow::Result;

use super::decisions::as_typed;
use super::journal::Opening;
use super::{LedgerTx, Run, Runner, brakes, holds};
use crate::alert::cases;
use crate::bkn::ObjectType;
use crate::graph::Instance;
use crate::ledger::{Asker, Claim, Command, Refusal, Wish};
use crate::protocol::{Outcome, RunRecord};
use crate::workspace::Subject;

pub struct Claimant {
    pub asker: Asker,
    pub wish: Wish,
    pub policy: String,
    pub prompt_digest: Option<String>,
    /// False for an MCP client, which may not undo a person's snooze.
    pub wakes: bool,
    /// The inputs that the asker sets.
    pub set: Vec<(String, String)>,
    /// How many runs wait to share a call with this one.
    pub gathered: i64,
}

impl Claimant {
    pub fn person(runner: &Runner, policy: &str) -> Self {
        Self {
            asker: Asker::Person(runner.actor.clone()),
            wish: Wish::default(),
            policy: policy.to_owned(),
            prompt_digest: None,
            wakes: true,
            set: Vec::new(),
            gathered: 0,
        }
    }
}

pub enum Claimed {
    Granted(Run),
    /// On record, and already over.
    Refused(Box<RunRecord>),
    /// Automatic dispatch is held back, or another process got there first. Nothing is on record.
    Held,
}

pub async fn claim(
    runner: &Runner,
    (object_type, instance): (&ObjectType, &Instance),
    snapshot: i64,
    claimant: Claimant,
) -> Result<Claimed> {
    let workspace = &*runner.workspace;
    let is_automatic = claimant.asker == Asker::Automatic;
    let Wish { alerted, dry_run, .. } = claimant.wish;
    // Off a list of alerts, it touches one case alone. Otherwise it may have to open an alert.
    let store = &workspace.store;
    let mut tx = if alerted { store.begin_shared().await? } else { store.begin().await? };
    let mut case = cases::current(&mut tx, &object_type.id, &instance.key).await?;
    let is_unattended = claimant.asker.is_unattended() && !dry_run;
    let hold = if is_unattended { holds::reason(&mut tx, workspace).await? } else { None };
    match case {
        Some(case) if !tx.lock_row("cases", case, !is_automatic).await? => {
            return Ok(Claimed::Held);
        }
        None if !alerted && !dry_run && hold.is_none() => {
            case = Some(cases::take_up(&mut tx, &workspace.network, object_type, instance).await?);
        }
        _ => {}
    }
    let mut ledger_tx = LedgerTx::load(workspace, tx, case, None).await?;
    ledger_tx.ledger.hold = hold;
    if is_automatic {
        ledger_tx.ledger.dispatch_room =
            brakes::room(&mut ledger_tx.tx, &workspace.config.auto, claimant.gathered).await?;
    }
    let wakes = claimant.wakes || !ledger_tx.ledger.cases.values().any(|case| case.is_alerting);
    let subject = Subject::new(&object_type.id, &instance.key);
    let Ok(run) = open(runner, &mut ledger_tx, case, subject, snapshot, claimant).await? else {
        return Ok(Claimed::Held);
    };
    if ledger_tx.run(run.id)?.outcome != Outcome::Running {
        let record = ledger_tx.record()?;
        ledger_tx.tx.commit().await?;
        return Ok(Claimed::Refused(Box::new(record)));
    }
    if wakes && run.case.is_some() {
        cases::take_up(&mut ledger_tx.tx, &workspace.network, object_type, instance).await?;
    }
    // A claim that a crash loses has sent nothing.
    ledger_tx.tx.commit_unsynced().await?;
    Ok(Claimed::Granted(Run { is_unattended, ..run }))
}

/// A run that has no instance in hand, and so may send nothing real.
pub async fn open_unbound(runner: &Runner, subject: Subject, policy: &str) -> Result<Run> {
    let workspace = &*runner.workspace;
    let snapshot = workspace.snapshot().await?.version;
    let tx = workspace.store.begin_shared().await?;
    let mut ledger_tx = LedgerTx::load(workspace, tx, None, None).await?;
    let claimant = Claimant::person(runner, policy);
    let run = open(runner, &mut ledger_tx, None, subject, snapshot, claimant).await?;
    ledger_tx.tx.commit_unsynced().await?;
    Ok(run.map_err(super::Refused)?)
}

async fn open(
    runner: &Runner,
    ledger_tx: &mut LedgerTx<'_>,
    case: Option<i64>,
    subject: Subject,
    snapshot: i64,
    Claimant { asker, wish, policy, prompt_digest, set, .. }: Claimant,
) -> Result<Result<Run, Refusal>> {
    let run = ledger_tx.tx.next_id("runs").await?;
    let worker = runner.workspace.store.locks().process();
    let awaits_approval = |run: &&crate::ledger::Run| run.outcome == Outcome::NeedsApproval;
    let waiting = ledger_tx.ledger.runs_of(case).find(awaits_approval).map(|run| run.id);
    let opening = Opening { subject: subject.clone(), policy, prompt_digest, snapshot };
    ledger_tx.details.opening = Some(opening);
    let repeated = wish.after.filter(|_| wish.sets_inputs);
    let claim = Claim { run, case, worker, asker, wish };
    if let Err(refusal) = ledger_tx.decide(Command::Claim(claim)).await? {
        return Ok(Err(refusal));
    }
    if let Some(earlier) = repeated {
        ledger_tx.audit(&runner.actor, "retry", earlier, &as_typed(&set), None).await?;
    }
    if let Some(waiting) = waiting
        && let Some(reason) = ledger_tx.run(waiting)?.reason.clone()
        && ledger_tx.run(waiting)?.outcome == Outcome::Rejected
    {
        let reason = crate::words::Text::from(reason).to_string();
        ledger_tx.audit(&runner.actor, "replace", waiting, "", Some(&reason)).await?;
    }
    Ok(Ok(runner.hold(ledger_tx.run(run)?, subject)))
}
