//! Lists alerts. Filtering, sorting and grouping happen in the database, so a front end holds only a window.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::Rule;
use super::reconcile::BAND;
use super::stages::{ALL_UNRESOLVED, ATTENTION, OVERDUE, STAGE, STATE};
use crate::data::store::{Filter, Query, Row, Store, Via, dialect, sql};
use crate::domain::bkn::Network;
use crate::domain::protocol::{
    Alert, AlertOrder, AlertState, NotEvaluated, Page, Sorting, Stage, Target, Time, Window, ask,
};
use crate::support::words::{suggest, tr};

const OWN_GROUPINGS: [&str; 5] = ["severity", "state", "stage", "owner", "rule"];

pub fn groupings(network: &Network, rules: &[Rule]) -> Vec<String> {
    let direct = network.relations.iter().filter(|relation| relation.link.is_none());
    let of_alerting_types = direct.filter(|relation| {
        rules.iter().any(|rule| rule.object_type == relation.source.object_type)
    });
    of_alerting_types
        .map(|relation| relation.id.as_str())
        .chain(OWN_GROUPINGS)
        .map(str::to_owned)
        .collect()
}

pub(super) fn from_alerts(columns: &str) -> String {
    format!(
        "SELECT {columns} FROM alerts a {} cases c WHERE c.id = a.case_id AND $1 > 0",
        dialect::JOIN_IN_ORDER
    )
}

pub(super) fn alert_columns(group: &str) -> String {
    format!(
        "a.*, c.run_id, c.handled_at, {STATE} AS state, {STAGE} AS stage, {} AS attention,
         CASE WHEN {OVERDUE} THEN 1 ELSE 0 END AS overdue, {group} AS grouped",
        *ATTENTION
    )
}

/// Those on instances with these keys, of any type, most pressing first.
pub async fn unresolved_on<'v, 'k>(
    via: impl Into<Via<'v>>,
    keys: impl Iterator<Item = &'k String>,
) -> Result<Vec<Alert>> {
    let query = sql!(from_alerts(&alert_columns("NULL")), Time::now()).and_in("a.key", keys);
    query.push("AND a.resolved_at IS NULL ORDER BY a.urgency + 0, a.id").map(via, alert).await
}

/// Most pressing first.
pub async fn unresolved_of<'v>(
    via: impl Into<Via<'v>>,
    object_type: &str,
    key: &str,
) -> Result<Vec<Alert>> {
    let query = sql!(from_alerts(&alert_columns("NULL")), Time::now())
        .and_equal("a.key", Some(key))
        .and_equal("a.object_type", Some(object_type));
    // The sum keeps the database from walking the index of every unresolved alert.
    query.push("AND a.resolved_at IS NULL ORDER BY a.urgency + 0, a.id").map(via, alert).await
}

/// What the gate needs to know of an unresolved alert.
pub struct Firing {
    pub rule: String,
    pub is_snoozed: bool,
    /// What a contract reads as `alert`.
    pub in_scope: Value,
}

/// By key, most pressing first.
pub async fn firing_on<'v>(
    via: impl Into<Via<'v>>,
    object_type: &str,
    keys: impl Iterator<Item = &String>,
) -> Result<HashMap<String, Vec<Firing>>> {
    let select = "SELECT id, key, rule, severity, level, threshold, snoozed_until FROM alerts
                   WHERE resolved_at IS NULL AND object_type || '' = $1";
    let select = sql!(select, object_type).and_in("key", keys).push("ORDER BY urgency + 0, id");
    let mut firing: HashMap<String, Vec<Firing>> = HashMap::new();
    for row in select.all(via).await? {
        let (rule, in_scope) = (row.get("rule")?, in_scope(&row)?);
        let is_snoozed = row.time("snoozed_until")?.is_some_and(|until| until > Time::now());
        firing.entry(row.get("key")?).or_default().push(Firing { rule, is_snoozed, in_scope });
    }
    Ok(firing)
}

/// A row of `alerts`, as a contract reads `alert`.
pub(super) fn in_scope(row: &Row) -> Result<Value> {
    let (id, rule, severity): (i64, String, String) =
        (row.get("id")?, row.get("rule")?, row.get("severity")?);
    let (level, threshold): (Value, Value) = (row.json("level")?, row.json("threshold")?);
    Ok(
        json!({"id": id, "rule": rule, "severity": severity, "level": level, "threshold": threshold}),
    )
}

/// What dispatch needs to know of an alert. It holds all that are unresolved at once.
pub struct Brief {
    pub id: i64,
    pub object_type: String,
    pub key: String,
    pub rule: String,
    pub state: AlertState,
    pub stage: Stage,
    pub run: Option<i64>,
    /// When it became due, if it had been taken care of before.
    pub due_again_at: Option<Time>,
}

impl Brief {
    pub fn target(&self) -> Target {
        Target::new(&self.object_type, &self.key)
    }
}

/// Most pressing first.
pub async fn unresolved(store: &Store) -> Result<Vec<Brief>> {
    let select = from_alerts(&format!(
        "a.id, a.object_type, a.key, a.rule, {STATE} AS state, {STAGE} AS stage, c.run_id,
         CASE WHEN c.baseline_band IS NOT NULL THEN c.due_since END AS due_again_at"
    ));
    let read = |row: &Row| {
        let (object_type, key, rule) = (row.get("object_type")?, row.get("key")?, row.get("rule")?);
        Ok(Brief {
            id: row.get("id")?,
            object_type,
            key,
            rule,
            state: row.named("state")?,
            stage: row.named("stage")?,
            run: row.get("run_id")?,
            due_again_at: row.time("due_again_at")?,
        })
    };
    sql!(select, Time::now())
        .push("AND a.resolved_at IS NULL ORDER BY a.urgency, a.key, a.id")
        .map(store, read)
        .await
}

pub async fn several(store: &Store, ids: &[i64]) -> Result<Vec<Alert>> {
    let query = sql!(from_alerts(&alert_columns("NULL")), Time::now());
    query.and_in("a.id", ids.iter().copied()).map(store, alert).await
}

/// How many alerts opened, and how many resolved, in each `step` of milliseconds from `since`.
pub async fn flow(store: &Store, since: Time, step: i64, steps: usize) -> Result<[Vec<i64>; 2]> {
    let mut counts = [vec![0; steps], vec![0; steps]];
    for (column, counts) in ["opened_at", "resolved_at"].into_iter().zip(&mut counts) {
        let select = format!(
            "SELECT ({column} - $1) / $2 AS place, COUNT(*) AS count FROM alerts
              WHERE {column} >= $1 GROUP BY 1"
        );
        for row in sql!(select, since, step).all(store).await? {
            let place = usize::try_from(row.get::<i64>("place")?)?.min(steps - 1);
            counts[place] += row.get::<i64>("count")?;
        }
    }
    Ok(counts)
}

pub async fn first_opened_at(store: &Store) -> Result<Option<Time>> {
    Ok(sql!("SELECT opened_at FROM alerts ORDER BY id LIMIT 1").scalar(store).await?.map(Time))
}

pub(super) async fn by_id(tx: &mut crate::data::store::Tx, id: i64) -> Result<Option<Alert>> {
    Ok(sql!(from_alerts(&alert_columns("NULL")), Time::now())
        .and_equal("a.id", Some(id))
        .map(tx, alert)
        .await?
        .pop())
}

/// By what is stored with each alert. A column that has to be worked out is left to the caller.
pub(super) async fn stored(
    store: &Store,
    request: &ask::Alerts,
    network: &Network,
    rules: &[Rule],
) -> Result<Page<Alert>> {
    let groupings = groupings(network, rules);
    let filter = Filter::parse(&request.filter)?;
    if let Some(group) = &request.group {
        let remedy = suggest(group, groupings.iter().map(String::as_str));
        ensure!(
            groupings.contains(group),
            tr!("alerts cannot be grouped by `{group}`; {remedy}", group, remedy)
        );
    }
    let (group, order) = ordering(request);
    let unresolved = if request.resolved_too { "" } else { "AND a.resolved_at IS NULL" };
    let attention = &*ATTENTION;
    let needy =
        if request.attention { format!("AND {attention} IS NOT NULL") } else { String::new() };
    let matching = |columns: &str| -> Query {
        let haystack = format!(
            "a.words || ' ' || {STATE} || CASE WHEN {OVERDUE} THEN ' overdue ' ELSE ' ' END
             || COALESCE({STAGE}, '') || ' ' || COALESCE({attention}, '') || ' '
             || LOWER(COALESCE(a.owner, '') || ' ' || COALESCE(a.note, ''))"
        );
        let query =
            sql!(from_alerts(columns), Time::now(), request.group.as_deref().unwrap_or_default())
                .push("AND $2 = $2")
                .push(if request.resolved_too { "" } else { ALL_UNRESOLVED })
                .push(&needy);
        filter.narrow(query, &haystack, |query, name| field(network, query, name))
    };
    let is_narrowed = !filter.is_empty() || request.attention;
    let by_order = format!("ORDER BY {order}");
    // The ids come first, as sorting whole rows is dear. Where no case is needed, skipping through
    // the alerts alone is many times cheaper still.
    let rows_in = |window| {
        let ids = if is_narrowed || order.contains("c.state") {
            matching("a.id")
        } else {
            let all = format!("SELECT a.id FROM alerts a WHERE $2 = $2 {unresolved}");
            sql!(all, Time::now(), request.group.as_deref().unwrap_or_default())
        };
        let rows = format!("{} AND a.id IN (", from_alerts(&alert_columns(&group)));
        ids.push(&by_order).window(window).wrap(&rows, &format!(") {by_order}")).map(store, alert)
    };

    let total = sql!(format!("SELECT COUNT(*) FROM alerts a WHERE 1 = 1 {unresolved}"))
        .count(store)
        .await?;
    let matched = if is_narrowed { matching("COUNT(*)").count(store).await? } else { total };
    let mut window = request.window;
    if window.offset >= matched {
        window.offset = matched.saturating_sub(window.limit).max(0);
    }
    let mut rows = rows_in(window).await?;
    if let Some(id) = request.around.filter(|id| !rows.iter().any(|alert| alert.id == *id)) {
        let ranked = matching(&format!("a.id, ROW_NUMBER() OVER (ORDER BY {order}) AS place"));
        let place = ranked
            .wrap("SELECT place FROM (", ") AS ranked WHERE 1 = 1")
            .and_equal("id", Some(id))
            .scalar::<i64>(store)
            .await?;
        if let Some(place) = place {
            window.offset = (place - 1 - window.limit / 2).max(0);
            rows = rows_in(window).await?;
        }
    }
    Ok(Page { rows, offset: window.offset, matched, total })
}

/// Whether a filter's `name=` can be left to the database.
pub(super) fn is_stored(network: &Network, name: &str) -> bool {
    field(network, &mut sql!(""), name).is_some()
}

/// The SQL for a filter's `name=`. A relation also goes by the type that it leads to.
fn field(network: &Network, query: &mut Query, name: &str) -> Option<String> {
    match name {
        "key" | "name" | "rule" | "severity" | "owner" | "note" => Some(format!("a.{name}")),
        "type" => Some("a.object_type".to_owned()),
        "state" => Some(STATE.to_owned()),
        "stage" => Some(STAGE.to_owned()),
        "attention" => Some(ATTENTION.clone()),
        _ => {
            let relations = network.relations.iter().filter(|relation| relation.goes_by(name));
            let values =
                relations.map(|relation| dialect::json_text("a.groups", &query.bind(&relation.id)));
            let values: Vec<String> = values.collect();
            (!values.is_empty()).then(|| values.join(", "))
        }
    }
}

/// The SQL for a row's group, with the grouping's name as `$2`, and for the whole order.
fn ordering(request: &ask::Alerts) -> (String, String) {
    let by_state = format!(
        "CASE {STATE} WHEN 'waiting' THEN 0 WHEN 'open' THEN 1 WHEN 'running' THEN 2 WHEN 'handled' THEN 3 WHEN 'snoozed' THEN 4 ELSE 5 END"
    );
    let blanks_last = |value: String| (value.clone(), Some(format!("{value} = '', {value}")));
    let (group, group_order) = match request.group.as_deref() {
        None => ("NULL".to_owned(), None),
        Some("severity") => ("a.severity".to_owned(), Some(format!("a.urgency / {BAND}"))),
        Some("state") => (STATE.to_owned(), Some(by_state.clone())),
        Some("stage") => blanks_last(format!("COALESCE({STAGE}, '')")),
        Some("owner") => blanks_last("COALESCE(a.owner, '')".to_owned()),
        Some("rule") => blanks_last("a.rule".to_owned()),
        Some(_) => blanks_last(format!("COALESCE({}, '')", dialect::json_text("a.groups", "$2"))),
    };
    let order = match request.order {
        Sorting::Standard(order) => order,
        Sorting::Column(_) => AlertOrder::default(),
    };
    let leading = match order {
        AlertOrder::Severity => vec![],
        AlertOrder::Level => vec![format!("a.urgency % {BAND}")],
        AlertOrder::Age => vec!["a.opened_at".to_owned()],
        AlertOrder::Key => vec!["a.key".to_owned()],
        AlertOrder::State => vec![by_state],
        AlertOrder::Need => vec![format!(
            "CASE WHEN {} IS NOT NULL THEN 0 ELSE CASE COALESCE({STAGE}, '')
                WHEN 'to_act' THEN 2 WHEN 'running' THEN 2 WHEN 'failed' THEN 1 WHEN 'blocked' THEN 1
                WHEN 'awaited' THEN 3 WHEN 'covered' THEN 3 WHEN 'snoozed' THEN 4 WHEN '' THEN 5
                ELSE 0 END END",
            *ATTENTION
        )],
        AlertOrder::RunsOut => Vec::from(["out_on", "short_on"].map(|day| {
            format!("COALESCE((SELECT {day} FROM projected p WHERE p.key = a.key), {})", i32::MAX)
        })),
        AlertOrder::Owner => vec!["a.owner IS NULL".to_owned(), "a.owner".to_owned()],
    };
    let terms = leading.into_iter().chain(["a.urgency", "a.key", "a.id"].map(str::to_owned));
    let directed = terms.map(|term| if request.reverse { format!("{term} DESC") } else { term });
    (group, group_order.into_iter().chain(directed).collect::<Vec<_>>().join(", "))
}

pub(super) fn alert(row: &Row) -> Result<Alert> {
    let (state, name): (_, String) = (row.named("state")?, row.get("name")?);
    let is_from_outside = row.get::<Option<String>>("origin")?.is_some();
    Ok(Alert {
        id: row.get("id")?,
        key: row.get("key")?,
        rule: row.get("rule")?,
        severity: row.named("severity")?,
        state,
        stage: row.get::<Option<String>>("stage")?.map(|name| name.parse()).transpose()?,
        attention: row.get::<Option<String>>("attention")?.map(|name| name.parse()).transpose()?,
        object_type: row.get("object_type")?,
        name: if name.is_empty() && is_from_outside { tr!("(not in the data)") } else { name },
        level: row.json("level")?,
        threshold: row.json("threshold")?,
        trend: row.json("trend")?,
        opened_at: Time(row.get("opened_at")?),
        handled_at: row.time("handled_at")?,
        resolved_at: row.time("resolved_at")?,
        overdue: row.flag("overdue")?,
        owner: row.get("owner")?,
        note: row.get("note")?,
        note_by: row.get("note_by")?,
        note_at: row.time("note_at")?,
        snoozed_until: row.time("snoozed_until")?.filter(|_| state == AlertState::Snoozed),
        run: row.get("run_id")?,
        group: row.get("grouped")?,
        sorted_by: None,
    })
}

pub async fn not_evaluated(store: &Store, window: Window) -> Result<Vec<NotEvaluated>> {
    let read = |row: &Row| {
        Ok(NotEvaluated {
            key: row.get("key")?,
            rule: row.get("rule")?,
            object_type: row.get("object_type")?,
            reason: row.get("reason")?,
        })
    };
    sql!("SELECT * FROM not_evaluated ORDER BY rule, key").window(window).map(store, read).await
}

pub async fn count_not_evaluated(store: &Store) -> Result<i64> {
    sql!("SELECT COUNT(*) FROM not_evaluated").count(store).await
}

/// Those of `keys` that have an unresolved alert.
pub async fn alerting(store: &Store, object_type: &str, keys: &[&String]) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for keys in keys.chunks(crate::data::graph::BATCH) {
        let query = sql!(
            "SELECT DISTINCT key FROM alerts WHERE resolved_at IS NULL AND object_type = $1",
            object_type
        );
        found.extend(query.and_in("key", keys.iter().copied()).column::<String>(store).await?);
    }
    Ok(found)
}
