//! The record of what was charged, and the budgets that it counts against.

use std::collections::BTreeSet;

use anyhow::Result;
use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;

use crate::config::{Budget, Config, Written, period_around};
use crate::gate::{DECIMALS, Warrant, Worksheet};
use crate::ledger::{self, Charge, Ledger, Overrun, Part};
use crate::protocol::{Amount, BudgetStatus, Period, RunRecord, Time};
use crate::skill;
use crate::store::{Param, Query, Row, Store, Tx, Via, sql};
use crate::words::{Text, text};
use crate::workspace::Workspace;

/// What decides which budgets a charge counts against.
#[derive(Clone)]
pub struct Account {
    backend: String,
    /// Those that its later steps call.
    further_backends: BTreeSet<String>,
    skill: String,
    route: String,
}

impl Account {
    /// None for work that calls no backend itself.
    pub fn of(sheet: &Worksheet, warrant: &Warrant) -> Option<Self> {
        let contract = sheet.skill.contract().ok()?;
        let skill = sheet.skill.entry.id.clone();
        let route = match warrant {
            Warrant::Harmless => return None,
            Warrant::ListedIn { plan, .. } => plan.clone(),
            Warrant::Candidate => skill.clone(),
        };
        let backend = contract.backend.clone()?;
        let further = contract.backends().filter(|name| **name != backend);
        Some(Self { further_backends: further.cloned().collect(), backend, skill, route })
    }

    fn counts_against(&self, budget: &Budget, config: &Config) -> bool {
        let skill = budget.skill.as_ref().map(|name| skill::id_of(&name.text));
        let calls = |name: &Written| {
            let mut called = self.further_backends.iter().chain([&self.backend]);
            called.any(|called| config.backends.is_named(called, &name.text))
        };
        skill.is_none_or(|id| id == self.skill || id == self.route)
            && budget.backend.as_ref().is_none_or(calls)
    }
}

pub fn millionths(amount: Option<Decimal>) -> Option<i64> {
    amount?.checked_mul(10_i64.pow(DECIMALS).into())?.to_i64()
}

pub fn amount(row: &Row, column: &str) -> Result<Option<Amount>> {
    Ok(row.get::<Option<i64>>(column)?.map(|millionths| Amount(Decimal::new(millionths, DECIMALS))))
}

/// In the period that is running.
async fn spent(
    via: Via<'_>,
    config: &Config,
    per: Period,
    counts: impl Fn(&Account) -> bool,
) -> Result<Decimal> {
    let (from, until) = period_around(Time::now(), per, &config.timezone)?;
    let select =
        "SELECT backend, further_backends, skill, route, CAST(SUM(amount) AS BIGINT) AS amount
                    FROM spending WHERE at >= $1 AND at < $2 AND stands = 1 GROUP BY 1, 2, 3, 4";
    let mut total = Decimal::ZERO;
    for row in sql!(select, from, until).all(via).await? {
        let account = Account {
            backend: row.get("backend")?,
            further_backends: row.json("further_backends")?,
            skill: row.get("skill")?,
            route: row.get("route")?,
        };
        if counts(&account) {
            total += amount(&row, "amount")?.unwrap_or_default().0;
        }
    }
    Ok(total)
}

async fn budgets_for(
    mut via: Via<'_>,
    config: &Config,
    account: &Account,
) -> Result<Vec<ledger::Budget>> {
    let mut budgets = Vec::new();
    for budget in config.budgets.iter().filter(|budget| account.counts_against(budget, config)) {
        let spent =
            spent(via.again(), config, budget.per, |own| own.counts_against(budget, config))
                .await?;
        budgets.push(ledger::Budget { id: budget.id.clone(), left: budget.limit - spent });
    }
    Ok(budgets)
}

/// Nobody else is charged to a budget until `tx` ends.
pub(super) async fn lock(
    tx: &mut Tx,
    config: &Config,
    account: &Account,
) -> Result<Vec<ledger::Budget>> {
    if !config.budgets.is_empty() {
        tx.take_turn("budgets").await?;
    }
    budgets_for(tx.into(), config, account).await
}

/// The limits that it would pass if it were sent now.
pub async fn foresee(workspace: &Workspace, sheet: &Worksheet) -> Result<Vec<Overrun>> {
    let Some(account) = Account::of(sheet, &Warrant::Candidate) else { return Ok(Vec::new()) };
    let budgets = budgets_for((&workspace.store).into(), &workspace.config, &account).await?;
    Ok(Ledger { budgets, ..Ledger::default() }.overruns(&Part::default(), sheet.cost().ok()))
}

pub fn in_words(overruns: &[Overrun], sheet: &Worksheet, currency: &str) -> Text {
    let sentence = |Overrun { budget, by, .. }: &Overrun| match sheet.cost() {
        Ok(cost) => text!(
            "It needs approval, as its {cost} would pass the budget {budget} by {by}.",
            cost = Amount(cost).money(currency),
            budget,
            by = Amount(by.unwrap_or_default()).money(currency)
        ),
        Err(why) => text!(
            "It needs approval, as the budget {budget} applies and its cost is not known: {why}.",
            budget,
            why
        ),
    };
    Text::join(" ", overruns.iter().map(sentence))
}

/// Others go on spending while a run waits, so its reason gains where each budget stands by now.
pub(super) fn bring_up_to_date(
    record: &mut RunRecord,
    awaiting: &[String],
    budgets: &[BudgetStatus],
    currency: &str,
) {
    for budget in budgets {
        let cost = awaiting.iter().find_map(|waiver| ledger::waived_sum(waiver, &budget.id));
        let Some(cost) = cost else { continue };
        let (by, budget) = (budget.passed_by(Amount(cost)), &budget.id);
        let news = match by.map(|by| by.money(currency)) {
            Some(by) if record.reason.to_string().contains(&format!(" {by}")) => continue,
            Some(by) => text!("By now it would pass {budget} by {by}.", budget, by),
            None => text!("By now {budget} has room for it.", budget),
        };
        record.reason = std::mem::take(&mut record.reason).and(news);
    }
}

pub async fn today(store: &Store, config: &Config) -> Result<Amount> {
    spent(store.into(), config, Period::Day, |_| true).await.map(Amount)
}

/// Where each budget stands.
pub async fn budgets(store: &Store, config: &Config) -> Result<Vec<BudgetStatus>> {
    let mut budgets = Vec::new();
    for budget @ Budget { id, per, limit, .. } in &config.budgets {
        let spent =
            spent(store.into(), config, *per, |own| own.counts_against(budget, config)).await?;
        budgets.push(BudgetStatus {
            id: id.clone(),
            per: *per,
            limit: Amount(*limit),
            spent: Amount(spent),
            backend: budget.backend.as_ref().map(|name| name.text.clone()),
            skill: budget.skill.as_ref().map(|name| skill::id_of(&name.text)),
        });
    }
    Ok(budgets)
}

/// A node that is admitted again, after it came to nothing, takes the place of its old charge.
pub(super) fn insert(charge: &Charge, account: Account, now: Time) -> Result<Query> {
    let Account { backend, further_backends, skill, route } = account;
    let upsert = "INSERT INTO spending (run_id, part, at, backend, skill, route, amount,
                                        further_backends, stands)
                  VALUES ($1, $2, $3, $4, $5, $6, $7, $8, 1) ON CONFLICT (run_id, part)
                  DO UPDATE SET at = $3, backend = $4, skill = $5, amount = $7,
                                further_backends = $8, stands = 1";
    let (amount, further) = (millionths(charge.amount), Param::json(&further_backends)?);
    Ok(sql!(upsert, charge.run, charge.part, now, backend, skill, route, amount, further))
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
