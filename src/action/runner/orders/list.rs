//! Reads the book of orders.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;

use super::figures;
use crate::action::runner::spending;
use crate::data::graph::BATCH;
use crate::data::store::{FOREVER, Filter, Query, Row, Store, Tx, sql};
use crate::domain::ledger::Order;
use crate::domain::machine::Subject;
use crate::domain::protocol::{
    Advice, Amount, Attention, Date, OrderGrouping, OrderRecord, OrderStatus, Page, Time, Window,
    ask,
};
use crate::routing::workspace::Workspace;

/// Spelt as in its index.
const NOT_OVER: &str = "order_status IN ('awaited', 'open')";
const STATUS: &str =
    "CASE WHEN order_status = 'open' AND late_at <= $1 THEN 'late' ELSE order_status END";
/// Also for one that the data does not show yet.
const IS_LATE: &str = "CASE WHEN late_at <= $1 THEN 'yes' ELSE 'no' END";
const WORDS: &str =
    "LOWER(key || ' ' || COALESCE(order_number, '') || ' ' || COALESCE(supplier, '')
    || ' ' || COALESCE(summary, ''))";

fn select(columns: &str, condition: &str) -> Query {
    sql!(format!("SELECT {columns} FROM runs WHERE $1 > 0 AND {condition}"), Time::now())
}

fn with_those_of_the_source(columns: &str, ours: &str, object_type: &str) -> Query {
    let both = format!(
        "SELECT {columns} FROM (
            SELECT id, key, object_type, skill, summary, order_number, supplier, order_status, late_at,
                   CAST(action_id AS TEXT) AS action_id FROM runs WHERE {ours}
            UNION ALL SELECT id, key, $2, NULL, advice, name, supplier, 'open', late_at, 'theirs ' || name
              FROM projected_supply WHERE run_id IS NULL
         ) runs WHERE $1 > 0"
    );
    sql!(both, Time::now(), object_type)
}

pub async fn list(workspace: &Workspace, asked: &ask::Orders) -> Result<Page<OrderRecord>> {
    let (by_figures, others) = figures::split(&asked.filter)?;
    let (store, filter) = (&workspace.store, Filter::parse(&others)?);
    let field = |_: &mut Query, name: &str| {
        let column = match name {
            "key" | "supplier" | "skill" => name,
            "number" => "order_number",
            "status" => STATUS,
            "late" => IS_LATE,
            _ => return None,
        };
        Some(column.to_owned())
    };
    let all = |columns: &str| {
        let target = asked.target.as_ref();
        let ours = if asked.all { "order_status IS NOT NULL" } else { NOT_OVER };
        let query = match &workspace.network.projection {
            Some(projection) => with_those_of_the_source(columns, ours, &projection.object_type),
            None => select(columns, ours),
        };
        query
            .and_equal("key", target.map(|target| &target.key))
            .and_equal("object_type", target.and_then(|target| target.object_type.as_ref()))
    };
    let words = format!("{WORDS} || ' ' || {STATUS}");
    let matching = |columns: &str| filter.narrow(all(columns), &words, field);
    let total = all("COUNT(*)").count(store).await?;
    let matched = if filter.is_empty() { total } else { matching("COUNT(*)").count(store).await? };

    let late_at =
        if asked.all { format!("COALESCE(late_at, {FOREVER})") } else { "late_at".into() };
    let by_groups = |group: &str| format!("MIN({late_at}) OVER (PARTITION BY {group}), {group},");
    let groups = match asked.group {
        OrderGrouping::None => String::new(),
        OrderGrouping::Order => by_groups("action_id"),
        OrderGrouping::Supplier => by_groups("supplier"),
    };
    let window = if by_figures.is_empty() { asked.window } else { Window::ALL };
    let page = matching("id").push(format!("ORDER BY {groups} {late_at}, id")).window(window);
    let rows = several(workspace, &page.column(store).await?).await?;
    let (rows, matched) = match by_figures.is_empty() {
        true => (rows, matched),
        false => asked.window.cut(figures::passing(rows, &by_figures)?)?,
    };
    Ok(Page { rows, offset: asked.window.offset, matched, total })
}

/// In the order of their ids. A run with no order is left out.
pub async fn several(workspace: &Workspace, runs: &[i64]) -> Result<Vec<OrderRecord>> {
    let columns = "id, key, object_type, skill, outcome, cost, brings, missed_at,
        (SELECT MAX(id) FROM runs errand WHERE errand.errand_for = runs.id) AS changed_by";
    let mut listed = Vec::new();
    for runs in runs.chunks(BATCH) {
        let query = select(columns, "order_status IS NOT NULL").and_in("id", runs.iter().copied());
        let mut orders = query.map(&workspace.store, |row| record(workspace, row)).await?;
        if let Some(projection) = &workspace.network.projection {
            add_projected(workspace, &projection.object_type, runs, &mut orders).await?;
        }
        let mut by_run: HashMap<_, _> = orders.into_iter().map(|order| (order.id, order)).collect();
        listed.extend(runs.iter().filter_map(|run| by_run.remove(run)));
    }
    add_names(workspace, &mut listed).await?;
    Ok(listed)
}

/// Those that are not over, the earliest first. It takes up to [`BATCH`] keys.
pub async fn of_instances(
    workspace: &Workspace,
    keys: impl Iterator<Item = &String>,
) -> Result<Vec<OrderRecord>> {
    let query = select("id", "is_followed = 1 AND late_at + 0 IS NOT NULL").and_in("key", keys);
    several(workspace, &query.push("ORDER BY due_at, id").column(&workspace.store).await?).await
}

/// The run of an instance's order with this number, unless that was cancelled.
pub async fn numbered(tx: &mut Tx, subject: &Subject, number: &str) -> Result<Option<i64>> {
    let query = select("id", "order_status <> 'cancelled'").and_equal("key", Some(&subject.key));
    let query = query.and_equal("object_type", Some(&subject.object_type));
    query.and_equal("order_number", Some(number)).scalar(tx).await
}

pub async fn count_late(store: &Store) -> Result<i64> {
    select("COUNT(*)", NOT_OVER).push("AND late_at <= $1").count(store).await
}

fn record(workspace: &Workspace, row: &Row) -> Result<OrderRecord> {
    let (order, now, config) = (row.json::<Order>("brings")?, Time::now(), &workspace.config);
    let due = order.due.filter(|_| !order.is_over());
    let days_late = due.map_or(0, |due| config.calendar.days_late(due, now));
    let is_missed = row.time("missed_at")?.is_some_and(|missed| missed <= now);
    let attention = match (days_late, is_missed) {
        (1.., _) => Some(Attention::Late),
        (_, true) => Some(Attention::NotSeen),
        _ => None,
    };
    Ok(OrderRecord {
        run: row.get("id")?,
        id: row.get("id")?,
        advice: None,
        key: row.get("key")?,
        qty: Amount(order.qty),
        due: order.due.map(|due| config.calendar.date(due).to_string()),
        cost: spending::amount(row, "cost")?.map(|cost| cost.payable(&config.currency)),
        status: match order.status() {
            OrderStatus::Open if days_late > 0 => OrderStatus::Late,
            status => status,
        },
        left: Amount(order.left),
        days_late,
        attention,
        object_type: row.get("object_type")?,
        name: String::new(),
        skill: row.get("skill")?,
        outcome: Some(row.named("outcome")?),
        placed_at: Some(order.placed_at),
        due_at: order.due,
        changed_by: row.get("changed_by")?,
        number: order.number,
        supplier: order.supplier,
    })
}

/// Gives our own orders their advice, and adds those of `ids` that are the source's.
async fn add_projected(
    workspace: &Workspace,
    object_type: &str,
    ids: &[i64],
    orders: &mut Vec<OrderRecord>,
) -> Result<()> {
    let (store, calendar) = (&workspace.store, workspace.config.calendar);
    let all = || sql!("SELECT * FROM projected_supply WHERE 1 = 1");
    let date =
        |row: &Row, column| anyhow::Ok(row.get::<Option<i64>>(column)?.map(|day| Date(day as i32)));
    let advice = |row: &Row| {
        let action = row.get::<Option<String>>("advice")?.map(|name| name.parse()).transpose()?;
        let needed_on = date(row, "needed_on")?;
        anyhow::Ok(action.map(|action| Advice { action, needed_on }))
    };
    let of_ours =
        all().and_in("key", orders.iter().map(|order| &order.key)).push("AND run_id IS NOT NULL");
    let advised = of_ours.map(store, |row| Ok((row.get::<i64>("run_id")?, advice(row)?))).await?;
    let advised: HashMap<_, _> = advised.into_iter().collect();
    for order in orders.iter_mut().filter(|order| !order.is_over()) {
        order.advice = advised.get(&order.id).copied().flatten();
    }
    let theirs = |row: &Row| {
        let (due, qty) = (date(row, "due")?, Amount(row.get::<String>("qty")?.parse()?));
        let days_late = due.map_or(0, |due| i64::from(calendar.date(Time::now()).0 - due.0).max(0));
        Ok(OrderRecord {
            run: None,
            id: row.get("id")?,
            key: row.get("key")?,
            number: row.get("name")?,
            qty,
            left: qty,
            due: due.map(String::from),
            due_at: due.map(|due| calendar.start_of(due)),
            cost: None,
            status: if days_late > 0 { OrderStatus::Late } else { OrderStatus::Open },
            days_late,
            attention: (days_late > 0).then_some(Attention::Late),
            advice: advice(row)?,
            supplier: row.get("supplier")?,
            object_type: object_type.to_owned(),
            name: String::new(),
            skill: None,
            outcome: None,
            placed_at: None,
            changed_by: None,
        })
    };
    orders.extend(all().and_in("id", ids.iter().copied()).map(store, theirs).await?);
    Ok(())
}

async fn add_names(workspace: &Workspace, orders: &mut [OrderRecord]) -> Result<()> {
    if orders.is_empty() {
        return Ok(());
    }
    let view = workspace.latest_view().await?;
    for object_type in workspace.network.object_types.values() {
        let is_of_type = |order: &&mut OrderRecord| order.object_type == object_type.id;
        let mut orders = Vec::from_iter(orders.iter_mut().filter(is_of_type));
        let keys = BTreeSet::from_iter(orders.iter().map(|order| &order.key));
        let mut names = HashMap::new();
        for keys in Vec::from_iter(keys).chunks(BATCH) {
            let found = view.get_all(object_type, keys.iter().copied()).await?.into_iter();
            names.extend(found.map(|one| (one.key, object_type.display(&one.row))));
        }
        for order in &mut orders {
            order.name = names.get(&order.key).cloned().unwrap_or_default();
        }
    }
    Ok(())
}
