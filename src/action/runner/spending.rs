//! The record of what was charged, and the budgets that it counts against.

use anyhow::Result;
use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;

use super::LedgerTx;
use crate::config::{self, Config, DEFAULT_BACKEND, period_around};
use crate::data::store::{self, Param, Query, Row, Store, Tx, Via, insert_rows, sql};
use crate::domain::gate::DECIMALS;
use crate::domain::ledger::{Account, Backends, Budget, Charge, Consent, Event};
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

/// In the period that is running. Wholes and millionths are summed apart, or the sum could overflow.
async fn spent(via: Via<'_>, config: &Config, per: Period, budget: &Budget) -> Result<Decimal> {
    let (from, until) = period_around(Time::now(), per, &config.timezone)?;
    let select = "SELECT backend, further_backends, skill, route,
                         CAST(SUM(amount / 1000000) AS BIGINT) AS wholes,
                         CAST(SUM(amount % 1000000) AS BIGINT) AS rest
                    FROM spending WHERE at >= $1 AND at < $2 AND stands = 1 GROUP BY 1, 2, 3, 4";
    let mut total = Decimal::ZERO;
    for row in sql!(select, from, until).all(via).await? {
        let account = Account {
            backend: row.get("backend")?,
            further_backends: row.json("further_backends")?,
            skill: row.get("skill")?,
            route: row.get("route")?,
        };
        if budget.counts(&account) {
            total += Decimal::from(row.get::<Option<i64>>("wholes")?.unwrap_or_default());
            total += amount(&row, "rest")?.unwrap_or_default().0;
        }
    }
    Ok(total)
}

/// Each of the config's, with what is left of it.
pub async fn left(mut via: Via<'_>, config: &Config) -> Result<Vec<Budget>> {
    let mut budgets = Vec::new();
    for config::Budget { id, per, limit, skill, backend, .. } in &config.budgets {
        let backends = backend.as_ref().map(|name| match name.text.as_str() {
            DEFAULT_BACKEND => {
                let listed = config.backends.names().filter(|name| *name != DEFAULT_BACKEND);
                Backends::AllBut(listed.map(str::to_owned).collect())
            }
            name => Backends::Named(name.to_owned()),
        });
        let skill = skill.as_ref().map(|name| skill::id_of(&name.text));
        let budget = Budget { id: id.clone(), left: *limit, skill, backends };
        let spent = spent(via.again(), config, *per, &budget).await?;
        budgets.push(Budget { left: limit - spent, ..budget });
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
        totals.budgets.iter_mut().for_each(|budget| budget.left = book.ledger.left_of(budget));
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
        let status = budgets.iter().find(|budget| budget.id == overrun.budget);
        let Some((status, cost)) = status.zip(overrun.cost) else { continue };
        let budget = &status.id;
        let news = match status.passed_by(Amount(cost)) {
            Some(by) if Some(by.0) == overrun.by => continue,
            Some(by) => {
                text!("By now it would pass {budget} by {by}.", budget, by = by.money(currency))
            }
            None => text!("By now {budget} has room for it.", budget),
        };
        record.reason = std::mem::take(&mut record.reason).and(news);
    }
}

pub async fn today(store: &Store, config: &Config) -> Result<Amount> {
    spent(store.into(), config, Period::Day, &Budget::default()).await.map(Amount)
}

/// Where each budget stands.
pub async fn budgets(store: &Store, config: &Config) -> Result<Vec<BudgetStatus>> {
    let status = |(written, budget): (&config::Budget, Budget)| BudgetStatus {
        id: budget.id,
        per: written.per,
        limit: Amount(written.limit),
        spent: Amount(written.limit - budget.left),
        backend: written.backend.as_ref().map(|name| name.text.clone()),
        skill: budget.skill,
    };
    Ok(config.budgets.iter().zip(left(store.into(), config).await?).map(status).collect())
}

pub(super) fn row(
    Charge { run, part, account, amount, .. }: &Charge,
    now: Time,
) -> Result<Vec<Param>> {
    let Account { backend, further_backends, skill, route } = account;
    let mut row = vec![Param::from(*run), (*part).into(), now.into(), millionths(*amount).into()];
    row.extend([
        backend.into(),
        skill.into(),
        route.into(),
        Param::json(further_backends)?,
        true.into(),
    ]);
    Ok(row)
}

/// Work that is admitted again, after it came to nothing, takes the place of its old charge.
pub(super) async fn insert(tx: &mut Tx, rows: Vec<Vec<Param>>) -> Result<()> {
    let head = "INSERT INTO spending (run_id, part, at, amount, backend, skill, route, further_backends, stands)";
    let tail = "ON CONFLICT (run_id, part) DO UPDATE SET at = excluded.at, amount = excluded.amount,
        backend = excluded.backend, skill = excluded.skill, further_backends = excluded.further_backends, stands = 1";
    insert_rows(tx, head, rows, tail).await
}

pub(super) fn rebook(run: i64, part: Option<i64>, stands: bool) -> Query {
    sql!("UPDATE spending SET stands = $2 WHERE run_id = $1", run, stands).and_equal("part", part)
}

/// A plan's own `cost` is an estimate. Once its nodes are charged, it costs what they do.
pub(super) fn total_up_plan(run: i64) -> Query {
    let update = "UPDATE runs SET cost = (SELECT CASE WHEN COUNT(*) = COUNT(amount)
            THEN CAST(SUM(amount) AS BIGINT) END FROM spending WHERE run_id = $1 AND stands = 1)
        WHERE id = $1 AND EXISTS (SELECT 1 FROM spending WHERE run_id = $1 AND stands = 1)";
    sql!(update, run)
}
