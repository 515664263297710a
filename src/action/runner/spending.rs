//! The record of what was charged, and the budgets that it counts against.

use anyhow::Result;
use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;

use super::LedgerTx;
use crate::config::{self, Config, DEFAULT_BACKEND, period_around};
use crate::data::store::{self, Param, Query, Row, Store, Tx, Via, insert_rows, sql};
use crate::domain::gate::DECIMALS;
use crate::domain::ledger::{Account, Backends, Budget, Charge, Consent, Event, Overrun};
use crate::domain::protocol::{Amount, BudgetStatus, Period, RunRecord, Time};
use crate::domain::skill;
use crate::support::words::text;

/// The setting that is drawn anew with each charge, where there are budgets.
const STAMP: &str = "spending_stamp";

pub fn millionths(amount: Option<Decimal>) -> Option<i64> {
    amount?.checked_mul(10_i64.pow(DECIMALS).into())?.to_i64()
}

pub fn amount(row: &Row, column: &str) -> Result<Option<Amount>> {
    Ok(row.get::<Option<i64>>(column)?.map(|millionths| Amount(Decimal::new(millionths, DECIMALS))))
}

/// Takes off what was spent in the period that is running. Wholes and millionths are summed apart,
/// or the sum could overflow.
async fn less_spent(
    via: Via<'_>,
    config: &Config,
    per: Period,
    mut budget: Budget,
) -> Result<Budget> {
    let (from, until) = period_around(Time::now(), per, &config.timezone)?;
    let select = "SELECT backend, further_backends, skill, route, split_by,
                         CAST(SUM(amount / 1000000) AS BIGINT) AS wholes,
                         CAST(SUM(amount % 1000000) AS BIGINT) AS rest
                    FROM spending WHERE at >= $1 AND at < $2 AND stands = 1 GROUP BY 1, 2, 3, 4, 5";
    for row in sql!(select, from, until).all(via).await? {
        let account = Account {
            backend: row.get("backend")?,
            further_backends: row.json("further_backends")?,
            skill: row.get("skill")?,
            route: row.get("route")?,
            values: row.json("split_by")?,
        };
        let wholes = Decimal::from(row.get::<Option<i64>>("wholes")?.unwrap_or_default());
        budget.take(&account, wholes + amount(&row, "rest")?.unwrap_or_default().0);
    }
    Ok(budget)
}

/// Each of the config's, with what is left of it.
pub async fn left(mut via: Via<'_>, config: &Config) -> Result<Vec<Budget>> {
    let mut budgets = Vec::new();
    for config::Budget { id, per, limit, skill, backend, each } in &config.budgets {
        let backends = backend.as_ref().map(|name| match name.text.as_str() {
            DEFAULT_BACKEND => {
                let listed = config.backends.names().filter(|name| *name != DEFAULT_BACKEND);
                Backends::AllBut(listed.map(str::to_owned).collect())
            }
            name => Backends::Named(name.to_owned()),
        });
        let skill = skill.as_ref().map(|name| skill::id_of(&name.text));
        let (each, spent_by) = (each.as_ref().map(|each| each.text.clone()), Default::default());
        let budget = Budget { id: id.clone(), left: *limit, skill, backends, each, spent_by };
        budgets.push(less_spent(via.again(), config, *per, budget).await?);
    }
    Ok(budgets)
}

/// The budgets as a driver last knew them, so that a batch sums them once.
#[derive(Default)]
pub(super) struct Totals {
    budgets: Vec<Budget>,
    stamp: Option<String>,
    /// The end of the day, when any period may end.
    until: Time,
}

/// Nobody else is charged to a budget until the transaction ends.
pub(super) async fn lock(
    LedgerTx { tx, book, workspace }: &mut LedgerTx<'_>,
    totals: &mut Totals,
) -> Result<()> {
    let config = &workspace.config;
    if config.budgets.is_empty() {
        return Ok(());
    }
    tx.take_turn("budgets").await?;
    let stamp = store::setting(&mut *tx, STAMP).await?;
    if stamp != totals.stamp || book.now >= totals.until {
        let until = period_around(book.now, Period::Day, &config.timezone)?.1;
        *totals = Totals { budgets: left(tx.into(), config).await?, stamp, until };
    }
    book.ledger.budgets.clone_from(&totals.budgets);
    Ok(())
}

/// The totals as they will be once the transaction has committed.
pub(super) async fn note_changes(
    LedgerTx { tx, book, .. }: &mut LedgerTx<'_>,
    mut totals: Totals,
) -> Result<Totals> {
    if !book.ledger.budgets.is_empty() && !book.ledger.charges.is_empty() {
        tx.set(STAMP, totals.stamp.insert(uuid::Uuid::new_v4().to_string())).await?;
        for Charge { account, amount, .. } in book.ledger.charges.iter().filter(|one| one.stands) {
            let amount = amount.unwrap_or_default();
            totals.budgets.iter_mut().for_each(|budget| budget.take(account, amount));
        }
    }
    let is_rebooked = book.events().any(|event| matches!(event, Event::Rebooked { .. }));
    Ok(if is_rebooked { Totals::default() } else { totals })
}

/// Others go on spending while a run waits, so its reason gains where each budget stands by now.
pub(super) fn bring_up_to_date(
    record: &mut RunRecord,
    awaiting: &[Consent],
    budgets: &[BudgetStatus],
    currency: &str,
) {
    for consent in awaiting {
        let Consent::Overrun(overrun) = consent else { continue };
        let Some(by) = passed_by(overrun, budgets) else { continue };
        let budget = &overrun.budget;
        let news = match by {
            Some(by) if Some(by.0) == overrun.by => continue,
            Some(by) => {
                text!("By now it would pass {budget} by {by}.", budget, by = by.money(currency))
            }
            None => text!("By now {budget} has room for it.", budget),
        };
        record.reason = std::mem::take(&mut record.reason).and(news);
    }
}

/// By how much it would pass its budget now, if it would. None if that cannot be told.
pub(super) fn passed_by(overrun: &Overrun, budgets: &[BudgetStatus]) -> Option<Option<Amount>> {
    let id_of = |label: &str| label.split('/').next().map(str::to_owned);
    let status = budgets.iter().find(|budget| budget.id == overrun.budget).cloned().or_else(|| {
        let sibling = budgets.iter().find(|budget| id_of(&budget.id) == id_of(&overrun.budget))?;
        Some(BudgetStatus { spent: Amount::default(), ..sibling.clone() })
    });
    Some(status?.passed_by(Amount(overrun.cost?)))
}

pub async fn today(store: &Store, config: &Config) -> Result<Amount> {
    let overdrawn = less_spent(store.into(), config, Period::Day, Budget::default()).await?;
    Ok(Amount(overdrawn.left.abs()))
}

/// Where each budget stands. One that is split has a row for each value that has spent.
pub async fn budgets(store: &Store, config: &Config) -> Result<Vec<BudgetStatus>> {
    let mut statuses = Vec::new();
    for (written, budget) in config.budgets.iter().zip(left(store.into(), config).await?) {
        let status = |value: Option<&str>, spent: Decimal| BudgetStatus {
            id: budget.label(value),
            per: written.per,
            limit: Amount(written.limit),
            spent: Amount(spent),
            backend: written.backend.as_ref().map(|name| name.text.clone()),
            skill: budget.skill.clone(),
        };
        statuses.extend(budget.spent_by.iter().map(|(value, spent)| status(Some(value), *spent)));
        statuses
            .extend(budget.spent_by.is_empty().then(|| status(None, written.limit - budget.left)));
    }
    Ok(statuses)
}

pub(super) fn row(
    Charge { run, part, account, amount, .. }: &Charge,
    now: Time,
) -> Result<Vec<Param>> {
    let Account { backend, further_backends, skill, route, values } = account;
    let mut row = vec![Param::from(*run), (*part).into(), now.into(), millionths(*amount).into()];
    row.extend([
        backend.into(),
        skill.into(),
        route.into(),
        Param::json(further_backends)?,
        Param::json(values)?,
        true.into(),
    ]);
    Ok(row)
}

/// Work that is admitted again, after it came to nothing, takes the place of its old charge.
pub(super) async fn insert(tx: &mut Tx, rows: Vec<Vec<Param>>) -> Result<()> {
    let head = "INSERT INTO spending (run_id, part, at, amount, backend, skill, route, further_backends, split_by, stands)";
    let tail = "ON CONFLICT (run_id, part) DO UPDATE SET at = excluded.at, amount = excluded.amount,
        backend = excluded.backend, skill = excluded.skill, further_backends = excluded.further_backends,
        split_by = excluded.split_by, stands = 1";
    insert_rows(tx, head, rows, tail).await
}

pub(super) fn rebook(run: i64, part: Option<i64>, stands: bool) -> Query {
    sql!("UPDATE spending SET stands = $2 WHERE run_id = $1", run, stands).and_equal("part", part)
}

pub(super) fn reprice(run: i64, cost: Decimal) -> Query {
    sql!(
        "UPDATE spending SET amount = $2 WHERE run_id = $1 AND part = 0",
        run,
        millionths(Some(cost))
    )
}

/// A plan's own `cost` is an estimate. Once its nodes are charged, it costs what they do.
pub(super) fn total_up_plan(run: i64) -> Query {
    let update = "UPDATE runs SET cost = (SELECT CASE WHEN COUNT(*) = COUNT(amount)
            THEN CAST(SUM(amount) AS BIGINT) END FROM spending WHERE run_id = $1 AND stands = 1)
        WHERE id = $1 AND EXISTS (SELECT 1 FROM spending WHERE run_id = $1 AND stands = 1)";
    sql!(update, run)
}
