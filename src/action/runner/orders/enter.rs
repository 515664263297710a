//! Finishes the migration that brought the book: enters the orders that were stored before it.

use anyhow::Result;

use crate::action::runner::{LedgerTx, runs};
use crate::data::graph::BATCH;
use crate::data::store::{self, Row, sql};
use crate::domain::gate::Worksheet;
use crate::domain::ledger::{Command, Order, Progress};
use crate::domain::machine::Subject;
use crate::domain::protocol::{Fields, RunRecord, Time};
use crate::routing::alert::{cases, progress};
use crate::routing::workspace::{Question, Workspace};

const TO_DO: &str = "orders_to_enter";
/// An order that was due longer ago than this, for a shortage that is over, has arrived.
const LONG_AGO_DAYS: u32 = 30;

pub async fn enter_stored_runs(workspace: &Workspace) -> Result<()> {
    let store = &workspace.store;
    if store::setting(store, TO_DO).await?.is_none() {
        return Ok(());
    }
    let select = format!(
        "SELECT r.id, r.case_id, CASE WHEN {} THEN 1 ELSE 0 END AS is_live
           FROM runs r JOIN cases c ON c.id = r.case_id
          WHERE r.brings IS NULL AND r.changes IS NULL
            AND r.outcome IN ('verified', 'unverified', 'unknown', 'partial', 'running') ORDER BY r.id",
        cases::is_live()
    );
    let read = |row: &Row| Ok((row.get("id")?, row.get("case_id")?, row.flag("is_live")?));
    let stored: Vec<(i64, i64, bool)> = sql!(select, Time::now()).map(store, read).await?;
    for batch in stored.chunks(BATCH) {
        let (ids, cases): (Vec<i64>, Vec<i64>) =
            batch.iter().map(|(id, case, _)| (*id, *case)).unzip();
        let mut orders = Vec::new();
        for (record, (.., is_live)) in runs::in_order(store, &ids).await?.iter().zip(batch) {
            orders.extend(
                order_of(workspace, record, *is_live).await?.map(|order| (record.run, order)),
            );
        }
        let mut ledger_tx = LedgerTx::load(workspace, store.begin().await?, &cases, &[]).await?;
        for (run, order) in orders {
            // Another process may have been quicker.
            if ledger_tx.book.ledger.run(run).is_ok_and(|run| run.order.is_none()) {
                ledger_tx.demand(Command::Note { run, order: Box::new(order) })?;
            }
        }
        ledger_tx.into_tx().await?.commit().await?;
    }
    let mut tx = store.begin().await?;
    progress::review_soon(&mut tx, None).await?;
    tx.unset(TO_DO).await?;
    tx.commit().await
}

async fn order_of(workspace: &Workspace, run: &RunRecord, is_live: bool) -> Result<Option<Order>> {
    // A skill that is lost or damaged must not keep the workspace from opening.
    let Ok(Some(skill)) = runs::skill_of(workspace, run.skill.clone(), run.version.clone()).await
    else {
        return Ok(None);
    };
    let Ok(contract) = skill.contract() else { return Ok(None) };
    let Some(brings) = &contract.brings else { return Ok(None) };
    let mut sheet = Worksheet::of(skill.clone(), run.inputs.clone(), Fields::new());
    if brings.qty.number(&sheet.scope).is_err() {
        let snapshot = Some(run.snapshot);
        let question =
            Question { skills: Some(&[]), pinned: Some(&skill), snapshot, own_run: None };
        let facts = workspace.facts(&Subject::new(&run.object_type, &run.key), question).await?;
        sheet = Worksheet::of(skill.clone(), sheet.inputs, contract.with_names(&facts.scope));
    }
    let (sent_at, calendar) = (run.ended_at.unwrap_or(run.started_at), workspace.config.calendar);
    let Some(mut order) = sheet.order(&Fields::new(), sent_at, calendar) else { return Ok(None) };
    sheet.complete(&mut order, &Fields::from_iter([("result".to_owned(), run.result.clone())]));
    let lead_time = run.quote.lead_time.and_then(|days| calendar.span(days.0));
    order.due = lead_time.map(|span| sent_at.after(span));
    order.cost = run.quote.cost.map(|cost| cost.0);
    if run.seen_at.is_some() || !is_live {
        order.mark_seen();
    }
    if !is_live && order.due.unwrap_or(sent_at).after(calendar.day * LONG_AGO_DAYS) < Time::now() {
        (order.state, order.left) = (Progress::Received, Default::default());
    }
    Ok(Some(order))
}
