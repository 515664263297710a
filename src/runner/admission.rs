//! Lets work that the gate has cleared in: one piece alone, or many as the lines of one call.

use anyhow::Result;

use super::line::{Terms, Work};
use super::spending::{self, Account};
use super::{Choice, Ending, LedgerTx, Line, Run, Runner, brakes, holds, perform, recheck};
use crate::alert::reservations;
use crate::gate::{Basis, Cleared, Warrant};
use crate::ledger::{Clearance, Command, Part, Refusal};
use crate::protocol::{Reason, Step, StepStatus};
use crate::words::Text;
use crate::workspace::Question;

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

/// `seen` is what the gate judged by, and the question that gave it. `covers` are the approvals of
/// later parts that come with this one's.
pub async fn admit<'r>(
    runner: &'r Runner,
    run: &Run,
    seen: (&Basis, Question<'_>),
    cleared: Cleared,
    terms: Terms,
    covers: Vec<String>,
) -> Result<Result<Admission<'r>, Refusal>> {
    // A plan's later nodes would find what its earlier ones did.
    let is_first_effect = terms.0 != Warrant::Harmless
        && runner.workspace.config.source.recheck
        && !cleared.draft.is_plan()
        && !super::action(&runner.workspace.store, run.action).await?.may_have_effect();
    if is_first_effect {
        let lines = [(&run.subject, &cleared.draft.sheet)];
        if let Some(Err(why)) = Box::pin(recheck::all(&runner.workspace, &lines)).await.pop() {
            return Ok(Err(Refusal::Stopped(why)));
        }
    }
    let is_http =
        !cleared.draft.is_plan() && !cleared.draft.sheet.skill.contract()?.steps().is_empty();
    let mut ledger_tx = LedgerTx::of_own(&runner.workspace, run).await?;
    let mut line = match let_in(runner, &mut ledger_tx, run, seen, cleared, terms, covers).await? {
        Ok(line) => line,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let begun = if is_http { line.begin(&mut ledger_tx).await? } else { Ok(()) };
    Ok(begun.map(|()| Admission { ledger_tx, line }).map_err(Refusal::Stopped))
}

/// A refusal leaves the transaction as it was.
async fn let_in(
    runner: &Runner,
    ledger_tx: &mut LedgerTx<'_>,
    run: &Run,
    (basis, question): (&Basis, Question<'_>),
    Cleared { draft, approval }: Cleared,
    (warrant, part, files): Terms,
    covers: Vec<String>,
) -> Result<Result<Line, Refusal>> {
    let workspace = &*runner.workspace;
    let is_plan = draft.is_plan();
    let has_effects = warrant != Warrant::Harmless;
    // A plan's nodes are charged for themselves.
    let account = Account::of(&draft.sheet, &warrant).filter(|_| !is_plan && run.case.is_some());
    let cost = draft.sheet.cost().ok();
    let work = Work { sheet: draft.sheet, warrant, part: part.clone(), files };
    let line = Line::new(runner, run, work);

    // A stream makes new snapshots all the time, mostly about other rows.
    let mut gate = Ok(());
    let stands = has_effects && Line::still_stands(&mut ledger_tx.tx, basis).await?;
    if has_effects
        && !stands
        && !workspace.facts(&run.subject, question).await?.basis().is_like(basis)
    {
        return Ok(Err(Refusal::Stopped(Reason::Overtaken)));
    }
    if !stands || question.own_run.is_none() {
        gate = line.permit(&mut ledger_tx.tx).await?;
    }
    // A hold may have begun since the claim. A plan that is under way is not left half done for it.
    if run.is_unattended
        && part.task.is_empty()
        && let Some(hold) = holds::reason(&mut ledger_tx.tx, workspace).await?
    {
        gate = Err(hold);
    }
    if let Some(wanted) = &draft.reservation {
        ledger_tx.ledger.reservations = reservations::lock(&mut ledger_tx.tx, wanted).await?;
    }
    // The lines of one call have one account, and the ledger counts their charges itself.
    if let Some(account) = account.as_ref().filter(|_| ledger_tx.details.account.is_none()) {
        ledger_tx.ledger.budgets =
            spending::lock(&mut ledger_tx.tx, &workspace.config, account).await?;
        ledger_tx.details.account = Some(account.clone());
    }
    let clearance = Clearance {
        gate,
        has_effects,
        approval: approval.map(|approval| approval.fingerprint),
        covers,
        reservation: draft.reservation,
        is_charged: account.is_some(),
        cost,
    };
    let worker = run.worker.clone();
    ledger_tx.tx.require_lease(&worker).await?;
    let is_node = !part.task.is_empty();
    let admitted =
        ledger_tx.decide(Command::Admit { run: run.id, worker, part, clearance }).await?;
    if is_node && admitted.is_ok() {
        spending::total_up_plan(run.id).run(&mut ledger_tx.tx).await?;
    }
    Ok(admitted.map(|()| line))
}

/// A run that the gate has cleared, and that waits to share a call.
pub struct Applicant {
    pub run: Run,
    pub basis: Basis,
    pub cleared: Cleared,
    pub choice: Choice,
    /// What its trace says of the gate, once it is let in.
    pub passed: (Text, Vec<Text>),
}

/// Sends one call for those of `applicants` that are let in. They agree on their group. Each gets
/// its ending, or why it was left out.
pub async fn send_together(
    runner: &Runner,
    applicants: Vec<Applicant>,
) -> Result<Vec<Result<Ending, Refusal>>> {
    let workspace = &*runner.workspace;
    let sheets: Vec<_> =
        applicants.iter().map(|own| (&own.run.subject, &own.cleared.draft.sheet)).collect();
    let rechecked = recheck::all(workspace, &sheets).await;
    let cases: Vec<i64> = applicants.iter().filter_map(|own| own.run.case).collect();
    let mut ledger_tx =
        LedgerTx::load_many(workspace, workspace.store.begin().await?, &cases, &[]).await?;
    let (mut lines, mut refusals) = (Vec::new(), Vec::new());
    for (applicant, rechecked) in applicants.into_iter().zip(rechecked) {
        let Applicant { run, basis, cleared, choice, passed: (detail, notes) } = applicant;
        if let Err(why) = rechecked {
            refusals.push(Some(Refusal::Stopped(why)));
            continue;
        }
        let skills = [cleared.draft.sheet.skill.entry.id.clone()];
        let question =
            Question { skills: Some(&skills), own_run: Some(run.id), ..Question::default() };
        let terms = (Warrant::Candidate, Part::default(), None);
        match let_in(runner, &mut ledger_tx, &run, (&basis, question), cleared, terms, Vec::new())
            .await?
        {
            Ok(line) => {
                choice.store(&mut ledger_tx, &run).await?;
                run.trace.add(Step::Gate, StepStatus::Done, detail, notes)?;
                lines.push(line);
                refusals.push(None);
            }
            Err(refusal) => refusals.push(Some(refusal)),
        }
    }
    let mut endings = Vec::new();
    if !lines.is_empty() {
        let line = join(&mut ledger_tx, lines).await?;
        ledger_tx.tx.commit().await?;
        endings = perform::perform_all(line).await?;
    }
    let mut endings = endings.into_iter();
    let verdict = |refusal: Option<Refusal>| match refusal {
        Some(refusal) => Err(refusal),
        None => endings.next().ok_or(Refusal::NotInHand),
    };
    Ok(refusals.into_iter().map(verdict).collect())
}

/// The first line, with the others as its fellows and with the intent of their call.
async fn join(ledger_tx: &mut LedgerTx<'_>, mut lines: Vec<Line>) -> Result<Line> {
    let runs: Vec<i64> = lines.iter().map(|line| line.run.id).collect();
    let mut first = lines.remove(0);
    if !lines.is_empty() {
        brakes::give_places_back(&mut ledger_tx.tx, &runs[1..]).await?;
        ledger_tx.demand(Command::Join { runs, worker: first.run.worker.clone() }).await?;
    }
    first.fellows = lines;
    first.begin(ledger_tx).await?.map_err(Text::from)?;
    Ok(first)
}
