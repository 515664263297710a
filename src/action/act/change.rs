//! Cancels, amends and chases orders, and records those that were placed some other way.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rust_decimal::Decimal;

use super::judge::preview_in_place_of;
use super::{Actor, Entrant, Submission, submit};
use crate::action::runner::{
    self, Claim, HeldRun, Job, LedgerTx, Pace, Refused, Runner, load, orders, runs,
};
use crate::domain::bkn::{AHEAD, MARGIN};
use crate::domain::expr::{decimal_of, json_number, parse_decimal};
use crate::domain::gate::{self, Cleared, Draft, Offer, Proposal, Worksheet};
use crate::domain::ledger::{Change, ClaimOptions, Command, Order, Progress};
use crate::domain::machine::{
    self, Applicant, Application, Choice, Closing, Ending, Entry, Role, Subject, Task,
};
use crate::domain::protocol::{
    Amount, BUILT_IN, BY_HAND, ChangeKind, Fields, OrderChange, OrderRecord, Outcome, PlannedCall,
    Quote, Reason, RunRecord, Time, ask,
};
use crate::domain::skill::{AWAITED, pinned};
use crate::routing::alert::{cases, progress};
use crate::routing::workspace::{Question, Workspace};
use crate::support::words::{Text, text, tr};

/// An order, with what it was worked out from.
struct Placed {
    record: RunRecord,
    case: Option<i64>,
    order: Order,
    /// None if its skill is lost, or did not place it.
    sheet: Option<Worksheet>,
}

/// What a request comes to.
struct Errand {
    change: Change,
    summary: Text,
    inputs: Fields,
    /// None if it is only recorded.
    draft: Option<Draft>,
    /// The order that then takes its place.
    anew: Option<(Text, Option<PlannedCall>)>,
}

pub async fn change_order(actor: &Actor<'_>, asked: ask::ChangeOrder) -> Result<OrderChange> {
    let (runner, workspace) = (actor.runner, &*actor.runner.workspace);
    let placed = Placed::read(workspace, asked.run).await?;
    let errand = Box::pin(placed.errand(workspace, &asked)).await?;
    let call = errand.draft.as_ref().map(|draft| draft.call.clone());
    let steps =
        Vec::from_iter([(errand.summary.clone(), call)].into_iter().chain(errand.anew.clone()));
    let fingerprint = gate::digest(&serde_json::json!([placed.order.left, steps]));
    ensure!(
        asked.expect.as_ref().is_none_or(|expected| *expected == fingerprint),
        Text::from(Reason::NotAsPreviewed)
    );
    let mut done = Vec::new();
    if !asked.dry_run {
        let record = Box::pin(placed.carry_out(runner, errand)).await?;
        let anew = order_anew(actor, &record).await?;
        done.extend([record].into_iter().chain(anew));
    }
    let ids = Vec::from_iter([asked.run].into_iter().chain(done.iter().map(|record| record.run)));
    Ok(OrderChange {
        orders: orders::several(workspace, &ids).await?,
        steps,
        runs: done,
        fingerprint,
    })
}

impl Placed {
    async fn read(workspace: &Workspace, run: i64) -> Result<Self> {
        let store = &workspace.store;
        let case = runs::case_of(store, run).await?;
        let record = runs::in_order(store, &[run]).await?.pop().context("the run is gone")?;
        let ledger = load::of_case(store, &workspace.config, case).await?;
        let order = ledger.runs.get(&run).and_then(|run| run.order.clone()).unwrap_or_default();
        let skill = runs::skill_of(workspace, record.skill.clone(), record.version.clone()).await?;
        let mut sheet = None;
        // A change goes to the supplier that the order went to, whatever the row says by now.
        if let Some(skill) =
            skill.filter(|skill| record.policy != BY_HAND && skill.contract().is_ok())
        {
            let snapshot = Some(record.snapshot);
            let question =
                Question { skills: Some(&[]), pinned: Some(&skill), snapshot, own_run: None };
            let scope = workspace.facts(&record.subject(), question).await?.scope;
            let contract = skill.contract()?;
            let scope = contract.with_names(&pinned(&scope, contract.option_of(&record.inputs)));
            sheet = Some(Worksheet::of(skill, record.inputs.clone(), scope));
        }
        Ok(Self { record, case, order, sheet })
    }

    fn has_steps(&self, kind: ChangeKind) -> bool {
        let contract = self.sheet.as_ref().and_then(|sheet| sheet.skill.contract().ok());
        contract.is_some_and(|contract| contract.change(kind).is_some())
    }

    /// What the steps of a change are worked out from.
    fn sheet_for(&self, change: &Change, inputs: Fields) -> Result<Worksheet> {
        let Worksheet { skill, mut scope, .. } = self.sheet.clone().context("its skill is lost")?;
        let order = gate::order_in_scope(&self.order, &self.record.result, &change.reason);
        scope.entry("order").or_insert(order);
        Ok(Worksheet::of(Offer { change: Some(change.kind), ..skill }, inputs, scope))
    }

    async fn errand(&self, workspace: &Workspace, asked: &ask::ChangeOrder) -> Result<Errand> {
        use ChangeKind::*;
        let (run, key, kind) = (asked.run, &self.record.key, asked.change);
        let is_by_hand =
            asked.by_hand || kind == Receive || (kind == Chase && !self.has_steps(Chase));
        let mut change = Change::new(run, kind);
        let current = cases::current(&workspace.store, &self.record.object_type, key).await?;
        let cases = Vec::from_iter(self.case.into_iter().chain(current));
        let ledger =
            load::ledger((&workspace.store).into(), &workspace.config, &cases, &[run]).await?;
        let options =
            ClaimOptions { change: Some(change.clone()), is_by_hand, ..Default::default() };
        ledger.may_change(current, &options).map_err(Refused)?;

        change.reason = asked.reason.clone().unwrap_or_default();
        change.due = asked.due.as_deref().map(|due| date(workspace, due)).transpose()?;
        let (mut inputs, mut anew) = (self.record.inputs.clone(), None);
        if kind == Amend {
            let (amended, is_a_cut) = self.amended(&asked.set, is_by_hand, &mut change)?;
            if is_by_hand || (is_a_cut && self.has_steps(Amend)) {
                inputs = amended;
            } else {
                ensure!(
                    self.order.left == self.order.qty,
                    tr!("some of it has arrived, so it cannot be ordered anew; cancel the rest")
                );
                (change.kind, change.due, change.anew) = (Cancel, None, asked.set.clone());
                let withdrawn = ledger.awaited(current).withdrawn;
                anew = Some(self.foresee_anew(workspace, &asked.set, withdrawn).await?);
            }
        }
        let number = self.order.number.clone().unwrap_or_else(|| format!("#{run}"));
        let (left, qty) = (Amount(self.order.left).to_string(), Amount(self.order.qty).to_string());
        let summary = match change.kind {
            Cancel => text!(
                "Cancel {number}: {qty} × {key}",
                number,
                key,
                qty = if self.order.is_over() { qty } else { left }
            ),
            Amend => {
                let new = Amount(change.qty.unwrap_or_default()).to_string();
                text!("Amend {number}: {new} × {key}, in place of {qty}", number, new, key, qty)
            }
            Chase => text!("Chase {number}: {left} × {key}", number, left, key),
            Receive => text!("Receive {number}: {left} × {key}", number, left, key),
            Rush => bail!(tr!("to rush an order, run the skill that rushes for {key}", key)),
        };
        let due = change.due.map(|due| text!("due {time}", time = due.local("%F")));
        let summary = Text::join(", ", [summary].into_iter().chain(due));
        if is_by_hand {
            return Ok(Errand { change, summary, inputs, draft: None, anew });
        }
        ensure!(
            self.has_steps(change.kind),
            tr!(
                "the contract of run {run} has no `cancel`; settle it with the supplier, and record that with --by-hand",
                run
            )
        );
        let sheet = self.sheet_for(&change, inputs.clone())?;
        let reads_number =
            sheet.skill.contract()?.expressions().any(|one| one.reads_path(&["order", "number"]));
        ensure!(
            self.order.number.is_some() || !reads_number,
            tr!(
                "the order of run {run} has no number; settle it with the supplier, and record that with --by-hand",
                run
            )
        );
        let draft = sheet.draft().map_err(|stopped| Text::from(stopped.reason))?;
        Ok(Errand { change, summary, inputs, draft: Some(draft), anew })
    }

    /// Its new inputs, and whether they only cut it down, which needs no further leave.
    fn amended(
        &self,
        set: &[(String, String)],
        is_by_hand: bool,
        change: &mut Change,
    ) -> Result<(Fields, bool)> {
        ensure!(!set.is_empty(), tr!("say what changes, as in --set qty=65"));
        let (order, mut inputs, mut needs_approval) = (&self.order, Fields::new(), false);
        if let Some(sheet) = &self.sheet {
            let amended = sheet.amended(set).map_err(|stopped| Text::from(stopped.reason))?;
            let contract = amended.skill.contract()?;
            change.qty =
                contract.brings.as_ref().and_then(|brings| brings.qty.number(&amended.scope).ok());
            change.cost = amended.cost().ok();
            needs_approval = contract.asks_approval(&amended.scope).is_some();
            inputs = amended.inputs;
        } else {
            change.qty =
                set.iter().find(|(name, _)| name == "qty").and_then(|(_, qty)| parse_decimal(qty));
        }
        // Totals cannot tell a delivery from a cut in the ERP, and a person can.
        let received = if is_by_hand { Decimal::ZERO } else { order.qty - order.left };
        let Some(qty) = change.qty.filter(|qty| *qty > received) else {
            bail!(tr!(
                "the new quantity must be above {received}; or else cancel the order",
                received = Amount(received)
            ));
        };
        let costs_no_more = order.cost.is_none_or(|old| change.cost.is_some_and(|new| new <= old));
        Ok((inputs, qty <= order.qty && costs_no_more && !needs_approval))
    }

    /// Nothing is cancelled for an order that could not be placed.
    async fn foresee_anew(
        &self,
        workspace: &Workspace,
        set: &[(String, String)],
        mut withdrawn: Decimal,
    ) -> Result<(Text, Option<PlannedCall>)> {
        let subject = self.record.subject();
        let mut facts = workspace.facts(&subject, Question::default()).await?;
        if self.order.state == Progress::Open && self.order.is_booked {
            withdrawn += self.order.left;
        }
        if let Some(sum) =
            facts.scope.get_mut(&subject.object_type).and_then(|row| row.get_mut(AWAITED))
        {
            *sum = json_number(-withdrawn).into();
        }
        if let Some(ahead) = facts.scope.get_mut(AHEAD)
            && let Some(margin) = ahead.get(MARGIN).and_then(decimal_of)
        {
            ahead["need"] = json_number((self.order.left - margin).max(Decimal::ZERO)).into();
        }
        let skill = candidate_of(workspace, self.record.run).await?;
        let proposal = Proposal { skill, set: set.to_vec(), ..Proposal::default() };
        let foreseen =
            preview_in_place_of(self.order.cost, workspace, &subject, None, &facts, &proposal)
                .await?;
        let why = Text::from(foreseen.ending.reason);
        let Some((sheet, (call, _))) = foreseen.sheet.zip(foreseen.call) else {
            bail!(tr!("it could not be ordered anew, so it was not cancelled: {why}", why));
        };
        let summary = sheet.quote(&subject.key).in_full(&workspace.config.currency);
        let wait = Some(why).filter(|_| foreseen.ending.outcome == Outcome::NeedsApproval);
        Ok((Text::join(". ", [summary].into_iter().chain(wait)), Some(call)))
    }

    async fn carry_out(&self, runner: &Runner, errand: Errand) -> Result<RunRecord> {
        let Errand { change, summary, inputs, draft, .. } = errand;
        let (workspace, subject) = (&*runner.workspace, self.record.subject());
        let snapshot = workspace.snapshot().await?.version;
        let is_by_hand = draft.is_none();
        let policy = if is_by_hand { BY_HAND } else { BUILT_IN };
        let mut claimant = runner::claimant(runner, subject.clone(), snapshot, policy);
        let (kind, reason) =
            (change.kind, Some(change.reason.clone()).filter(|why| !why.is_empty()));
        claimant.options = ClaimOptions { change: Some(change), is_by_hand, ..Default::default() };
        let skill =
            runs::skill_of(workspace, self.record.skill.clone(), self.record.version.clone());
        let choice = Choice {
            snapshot,
            skill: skill.await?.map(|skill| skill.entry),
            inputs,
            quote: Quote { summary: Some(summary.clone()), ..Quote::default() },
            ..Choice::default()
        };
        let (mut ledger_tx, run) = runner::claim_errand(runner, claimant, self.case).await?;
        let book = &mut ledger_tx.book;
        book.audit(self.record.run, &runner.actor, audit_name(kind), "", reason.as_deref());
        book.entries.push(Entry::Choice { run: run.id, choice: Box::new(choice.clone()) });
        let Some(draft) = draft else { return end_by_hand(runner, ledger_tx, &run, reason).await };
        ledger_tx.commit(runner).await?;

        let reasoning =
            text!("{actor} asked for it.", actor = runner.actor).and(reason.unwrap_or_default());
        let application = Application {
            place: 0,
            applicant: Applicant::Run(run.id),
            subject,
            facts: Arc::default(),
            choice,
            verdict: Ok(Cleared { draft, approval: None }),
            closing: Closing::Chosen { reasoning, may_select_again: false },
            is_unattended: false,
        };
        let job =
            Job::new(Task::new(&run.worker, Role::change(), vec![application]), vec![run.clone()]);
        super::resume::drive_alone(runner, &run, job).await
    }
}

/// The skill that placed an order, with its option: an amendment stays with its vendor.
async fn candidate_of(workspace: &Workspace, run: i64) -> Result<String> {
    let Placed { record, sheet, .. } = Placed::read(workspace, run).await?;
    let contract = sheet.as_ref().and_then(|sheet| sheet.skill.contract().ok());
    let option = contract.and_then(|contract| contract.option_of(&record.inputs));
    Ok(crate::domain::skill::candidate_name(record.skill.as_deref().unwrap_or_default(), option))
}

fn audit_name(kind: ChangeKind) -> &'static str {
    match kind {
        ChangeKind::Cancel => "order_cancel",
        ChangeKind::Amend => "order_amend",
        ChangeKind::Chase | ChangeKind::Rush => "order_chase",
        ChangeKind::Receive => "order_receive",
    }
}

fn date(workspace: &Workspace, typed: &str) -> Result<Time> {
    Time::typed(typed, &workspace.config.timezone)
}

async fn end_by_hand(
    runner: &Runner,
    mut ledger_tx: LedgerTx<'_>,
    run: &HeldRun,
    note: Option<String>,
) -> Result<RunRecord> {
    // The data may have had it all along.
    let case = Vec::from_iter(ledger_tx.book.ledger.run(run.id).map_err(Refused)?.case);
    progress::review_at(&mut ledger_tx.tx, &case, Time(0)).await?;
    let reason = Reason::ByHand { actor: runner.actor.clone() }.and(note.unwrap_or_default());
    let ending = Ending::new(Outcome::Unverified, reason.clone());
    machine::end(&mut ledger_tx.book, run.id, &run.worker, &ending, reason.into());
    ledger_tx.commit_for(runner, run.id).await
}

/// What the later steps of an errand that has stopped are worked out from.
pub(super) async fn resumed(
    workspace: &Workspace,
    change: &Change,
    inputs: Fields,
) -> Result<Worksheet> {
    Placed::read(workspace, change.order).await?.sheet_for(change, inputs)
}

/// The second half of an amendment, once `record` has cancelled the order for certain.
pub async fn order_anew(actor: &Actor<'_>, record: &RunRecord) -> Result<Option<RunRecord>> {
    let (runner, workspace) = (actor.runner, &*actor.runner.workspace);
    let change = runs::errand(&workspace.store, record.run).await?;
    let Some(change) = change.filter(|change| record.outcome.is_done() && !change.anew.is_empty())
    else {
        return Ok(None);
    };
    let view = workspace.latest_view().await?;
    let (object_type, instance) = workspace.resolve(&view, &record.target()).await?;
    let mut claimant = runner::claimant(runner, record.subject(), view.version, BUILT_IN);
    let options = ClaimOptions { again: true, sets_inputs: true, ..Default::default() };
    claimant.options = ClaimOptions { replaces: true, ..options };
    let run = match runner::claim(runner, (object_type, &instance), claimant, 0).await? {
        Claim::Granted(run) => run,
        Claim::Refused(refused) => return Ok(Some(*refused)),
        Claim::HeldBack => return Ok(None),
    };
    let place = async {
        let question = Question { own_run: Some(run.id), ..Question::default() };
        let skill = candidate_of(workspace, change.order).await?;
        let reasoning = text!("It takes the place of the order of run {run}.", run = change.order);
        let submission = Submission {
            entrant: Entrant::Run(run.clone()),
            facts: workspace.facts(&run.subject, question).await?,
            proposal: Proposal { skill, set: change.anew, ..Proposal::default() },
            no_choice: None,
            closing: Closing::Chosen { reasoning, may_select_again: false },
            bundle: 0,
        };
        let acted = submit(actor, vec![submission], Pace::ONE_BY_ONE).await?.pop().flatten();
        acted.context("the run was held back")??.record.context("the run did not end")
    };
    runner::to_its_end(runner, &run, Box::pin(place)).await.map(Some)
}

/// It is followed by the figures that the part's first ordering skill goes by.
pub async fn add_order(runner: &Runner, asked: ask::AddOrder) -> Result<OrderRecord> {
    let workspace = &*runner.workspace;
    let (Amount(qty), number) = (asked.qty, asked.number.trim());
    ensure!(
        qty > Decimal::ZERO && qty <= gate::LARGEST.into(),
        tr!("the quantity must be above 0, and at most 10¹²")
    );
    ensure!(!number.is_empty(), tr!("{label} must be filled in", label = tr!("Order number")));
    let view = workspace.latest_view().await?;
    let (object_type, instance) = workspace.resolve(&view, &asked.target).await?;
    let subject = Subject::new(&object_type.id, &instance.key);
    let facts = workspace.facts(&subject, Question::default()).await?;
    let is_booked = |skill: &&Offer| {
        skill
            .contract()
            .is_ok_and(|found| found.brings.as_ref().is_some_and(|it| it.on_order.is_some()))
    };
    let skill = facts.skills.iter().find(is_booked).or(facts.skills.first());
    let (now, calendar) = (Time::now(), workspace.config.calendar);
    let usual = skill.and_then(|skill| {
        let scope = skill.contract().ok()?.with_names(&facts.scope);
        Worksheet::of(skill.clone(), Fields::new(), scope).order(&facts.scope, now, calendar)
    });
    let shown_by = now.after(calendar.day * gate::SHOWN_WITHIN_DAYS);
    let usual = usual.unwrap_or(Order { placed_at: now, shown_by, ..Order::default() });
    let order = Order {
        qty,
        left: qty,
        cost: None,
        number: Some(number.to_owned()),
        due: asked.due.map(|due| date(workspace, &due)).transpose()?.or(usual.due),
        supplier: asked.supplier.or(usual.supplier.clone()),
        ..usual
    };

    let mut claimant = runner::claimant(runner, subject.clone(), view.version, BY_HAND);
    claimant.options.is_by_hand = true;
    let (mut ledger_tx, run) = runner::claim_errand(runner, claimant, None).await?;
    if let Some(twin) = orders::numbered(&mut ledger_tx.tx, &subject, number).await? {
        bail!(tr!("{number} is in the book already, as run {twin}", number, twin));
    }
    let summary =
        text!("Ordered by hand: {qty} × {key}", qty = asked.qty.to_string(), key = subject.key);
    let choice = Choice {
        snapshot: view.version,
        skill: skill.map(|skill| skill.entry.clone()),
        quote: Quote { summary: Some(summary), ..Quote::default() },
        ..Choice::default()
    };
    ledger_tx.book.entries.push(Entry::Choice { run: run.id, choice: Box::new(choice) });
    ledger_tx.demand(Command::Note { run: run.id, order: Box::new(order) })?;
    let detail = format!("{number} {}", asked.qty);
    ledger_tx.book.audit(run.id, &runner.actor, "order_add", &detail, asked.reason.as_deref());
    end_by_hand(runner, ledger_tx, &run, asked.reason).await?;
    orders::several(workspace, &[run.id]).await?.pop().context("the order was not stored")
}
