//! Claims one run ahead of its proposal, for a policy that takes its time or a person who names a key.

use anyhow::{Result, bail};

use super::{HeldRun, LedgerTx, Runner};
use crate::data::graph::Instance;
use crate::domain::bkn::ObjectType;
use crate::domain::ledger::{Asker, ClaimOptions};
use crate::domain::machine::{self, Claimant, Claimed, Opening, Subject};
use crate::domain::protocol::RunRecord;
use crate::routing::alert::cases;

pub enum Claim {
    Granted(HeldRun),
    /// On record, and already over.
    Refused(Box<RunRecord>),
    HeldBack,
}

/// A person's, with no case yet.
pub fn claimant(runner: &Runner, subject: Subject, snapshot: i64, policy: &str) -> Claimant {
    Claimant {
        case: None,
        opening: Opening { subject, policy: policy.to_owned(), prompt_digest: None, snapshot },
        nonce: uuid::Uuid::new_v4().simple().to_string(),
        asker: Asker::Person(runner.actor.clone()),
        options: ClaimOptions::default(),
        wakes: true,
        set: Vec::new(),
        steps: Vec::new(),
    }
}

/// `gathered` is how many runs wait to share a call with it, and so a place under the rate cap.
pub async fn claim(
    runner: &Runner,
    (object_type, instance): (&ObjectType, &Instance),
    mut claimant: Claimant,
    gathered: usize,
) -> Result<Claim> {
    let workspace = &*runner.workspace;
    let ClaimOptions { alerted, dry_run, .. } = claimant.options;
    // Off a list of alerts, it touches one case alone. Otherwise it may have to open an alert.
    let store = &workspace.store;
    let mut tx = if alerted { store.begin_shared().await? } else { store.begin().await? };
    claimant.case = cases::current(&mut tx, &object_type.id, &instance.key).await?;
    let is_held =
        claimant.asker.is_unattended() && super::holds::reason(&mut tx, workspace).await?.is_some();
    if claimant.case.is_none() && !alerted && !dry_run && !is_held {
        claimant.case =
            Some(cases::take_up(&mut tx, &workspace.network, object_type, instance).await?);
    }
    tx.lock_rows("cases", claimant.case.as_slice()).await?;
    let mut ledger_tx = LedgerTx::load(workspace, tx, claimant.case.as_slice(), &[]).await?;
    ledger_tx.load_brakes(&claimant.asker).await?;
    ledger_tx.book.ledger.dispatch_room += i64::try_from(gathered)?;
    let is_quiet = !ledger_tx.book.ledger.cases.values().any(|case| case.is_alerting);
    let claim = open(runner, &mut ledger_tx, claimant).await?;
    match claim {
        Opened::Granted(run) => {
            if is_quiet && run.case.is_some() {
                cases::take_up(&mut ledger_tx.tx, &workspace.network, object_type, instance)
                    .await?;
            }
            ledger_tx.commit(runner).await.map(|_| Claim::Granted(run))
        }
        Opened::Refused(run) => {
            Ok(Claim::Refused(Box::new(ledger_tx.commit_for(runner, run).await?)))
        }
        Opened::HeldBack => Ok(Claim::HeldBack),
    }
}

/// A run that has no instance in hand, and so may send nothing real.
pub async fn open_unbound(runner: &Runner, subject: Subject, policy: &str) -> Result<HeldRun> {
    let claimant = claimant(runner, subject, runner.workspace.snapshot().await?.version, policy);
    let mut ledger_tx = LedgerTx::locking(&runner.workspace, &[], &[]).await?;
    let Opened::Granted(run) = open(runner, &mut ledger_tx, claimant).await? else {
        bail!("the run was held back");
    };
    ledger_tx.commit(runner).await.map(|_| run)
}

/// A run about an order, in the instance's present case. `placed_in` is that order's own case. It
/// is in hand once the transaction has committed.
pub async fn claim_errand<'r>(
    runner: &'r Runner,
    mut claimant: Claimant,
    placed_in: Option<i64>,
) -> Result<(LedgerTx<'r>, HeldRun)> {
    let (workspace, subject) = (&*runner.workspace, claimant.opening.subject.clone());
    let mut tx = workspace.store.begin().await?;
    let case = cases::current_or_quiet(&mut tx, &subject.object_type, &subject.key).await?;
    let mut cases = Vec::from_iter(placed_in.filter(|earlier| *earlier != case));
    cases.push(case);
    let mut ledger_tx = LedgerTx::load(workspace, tx, &cases, &[]).await?;
    claimant.case = Some(case);
    ledger_tx.book.ledger.may_change(claimant.case, &claimant.options).map_err(super::Refused)?;
    match open(runner, &mut ledger_tx, claimant).await? {
        Opened::Granted(run) => Ok((ledger_tx, run)),
        _ => bail!("the run was held back"),
    }
}

enum Opened {
    Granted(HeldRun),
    Refused(i64),
    HeldBack,
}

async fn open(runner: &Runner, ledger_tx: &mut LedgerTx<'_>, claimant: Claimant) -> Result<Opened> {
    ledger_tx.draw_run_ids(1).await?;
    let (subject, is_unattended) =
        (claimant.opening.subject.clone(), claimant.asker.is_unattended());
    Ok(match machine::claim(&mut ledger_tx.book, &runner.worker(), claimant) {
        Claimed::Granted(id) => {
            let run = ledger_tx.book.ledger.run(id).map_err(super::Refused)?;
            Opened::Granted(HeldRun { is_unattended, ..runner.hold(run, subject) })
        }
        Claimed::Refused(id) => Opened::Refused(id),
        Claimed::HeldBack => Opened::HeldBack,
    })
}
