//! Filters and sorts alerts by any column. Most are not stored, so they are worked out for all the
//! alerts that the rest of the filter lets pass.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use serde_json::Value;

use super::list::{is_stored, stored};
use super::{Column, Rule};
use crate::data::graph::{self, View};
use crate::data::store::Store;
use crate::domain::bkn::{Network, ObjectType};
use crate::domain::protocol::{
    Alert, Cell, FieldTest, Page, Severity, Sorting, Term, Time, Window, ask, text_of,
};

const DAY_IN_SECONDS: f64 = 86_400.0;

pub async fn list(
    store: &Store,
    request: &ask::Alerts,
    network: &Network,
    rules: &[Rule],
) -> Result<Page<Alert>> {
    let unknown = |name: &str| Column::unknown(name, &alerting_types(network, rules), rules);
    let (mut tests, mut others) = (Vec::new(), Vec::new());
    for term in Term::all(&request.filter)? {
        match &term.field {
            Some(test) if test.is_equality() && is_stored(network, &test.name) => {}
            Some(test) if has_column(network, rules, &test.name)? => {
                tests.push((in_numbers(test), term.is_wanted));
                continue;
            }
            Some(test) if !test.is_equality() => return Err(unknown(&test.name)),
            // A note may hold `a=b`.
            _ => {}
        }
        others.push(term);
    }
    let sorted_by = match &request.order {
        Sorting::Column(name) if !has_column(network, rules, name)? => return Err(unknown(name)),
        Sorting::Column(name) => Some(name),
        Sorting::Standard(_) => None,
    };
    if tests.is_empty() && sorted_by.is_none() {
        return stored(store, request, network, rules).await;
    }

    let all = ask::Alerts { filter: Term::line(&others), window: Window::ALL, ..request.clone() };
    let Page { mut rows, total, .. } = stored(store, &all, network, rules).await?;
    let version = graph::latest(store).await?.map_or(0, |latest| latest.version);
    let view = &View::at(store, network, version);
    for (test, is_wanted) in tests {
        let found = Box::pin(values(view, rules, &rows, &test.name)).await?;
        let mut verdicts = test.judge(&found)?.into_iter();
        rows.retain(|_| verdicts.next() == Some(is_wanted));
    }
    if let Some(name) = sorted_by {
        let values = Box::pin(values(view, rules, &rows, name)).await?;
        rows = sort_by(rows.into_iter().zip(values), request.reverse);
    }
    window_of(rows, total, request)
}

/// Whether some alert could have a value under this name.
fn has_column(network: &Network, rules: &[Rule], name: &str) -> Result<bool> {
    let mut found = is_own_column(name);
    let mut refusal = None;
    for object_type in alerting_types(network, rules) {
        match Column::find(network, object_type, rules, name) {
            Ok(column) => found |= column.is_some(),
            Err(error) => refusal = Some(error),
        }
    }
    refusal.filter(|_| !found).map_or(Ok(found), Err)
}

fn alerting_types<'n>(network: &'n Network, rules: &[Rule]) -> Vec<&'n ObjectType> {
    let routed = network.routed_types();
    let may_alert = |found: &&ObjectType| {
        routed.iter().any(|routed| routed.id == found.id)
            || rules.iter().any(|rule| rule.object_type == found.id)
    };
    network.business_types().filter(may_alert).collect()
}

/// Whether every alert has this column, whatever its instance.
pub fn is_own_column(name: &str) -> bool {
    own_column(name).is_some()
}

/// What an alert itself says. An age is in days, and a severity is its rank.
fn own_column(name: &str) -> Option<fn(&Alert) -> Value> {
    Some(match name.to_lowercase().as_str() {
        "key" => |alert| alert.key.as_str().into(),
        "name" => |alert| alert.name.as_str().into(),
        "rule" => |alert| alert.rule.as_str().into(),
        "type" => |alert| alert.object_type.as_str().into(),
        "state" => |alert| alert.state.as_str().into(),
        "stage" => |alert| alert.stage.map(|stage| stage.as_str()).into(),
        "attention" => |alert| alert.attention.map(|why| why.as_str()).into(),
        "owner" => |alert| alert.owner.clone().into(),
        "note" => |alert| alert.note.clone().into(),
        "level" => |alert| alert.level.clone().into(),
        "threshold" => |alert| alert.threshold.clone().into(),
        "severity" => |alert| alert.severity.rank().into(),
        "age" => |alert| (Time::now().since(alert.opened_at).as_secs_f64() / DAY_IN_SECONDS).into(),
        _ => return None,
    })
}

/// So that `age>2h` and `severity>=warning` compare as [`own_column`] counts.
fn in_numbers(test: &FieldTest) -> FieldTest {
    let number = |typed: &String| match test.name.as_str() {
        "age" => Some(humantime::parse_duration(typed).ok()?.as_secs_f64() / DAY_IN_SECONDS),
        "severity" => Some(typed.to_lowercase().parse::<Severity>().ok()?.rank() as f64),
        _ => None,
    };
    let value = |typed| number(typed).map_or_else(|| typed.clone(), |number| number.to_string());
    FieldTest { values: test.values.iter().map(value).collect(), ..test.clone() }
}

/// For each alert, the column of its own rule or of its instance, or else what the alert says.
async fn values(
    view: &View<'_>,
    rules: &[Rule],
    alerts: &[Alert],
    name: &str,
) -> Result<Vec<Value>> {
    let of_alert = own_column(name);
    let mut values = Vec::from_iter(alerts.iter().map(of_alert.unwrap_or(|_| Value::Null)));
    // The name then means the same in `name<x` as in `name=x`.
    if of_alert.is_some() && is_stored(view.network, name) {
        return Ok(values);
    }
    let mut by_rule: HashMap<(&String, &String), Vec<usize>> = HashMap::new();
    for (place, alert) in alerts.iter().enumerate() {
        by_rule.entry((&alert.object_type, &alert.rule)).or_default().push(place);
    }
    for ((object_type, id), places) in by_rule {
        let Ok(object_type) = view.network.object_type(object_type) else { continue };
        let rule = rules.iter().find(|rule| rule.id == *id);
        let Ok(Some(column)) = Column::find(view.network, object_type, rule, name) else {
            continue;
        };
        let keys: HashSet<String> = places.iter().map(|place| alerts[*place].key.clone()).collect();
        let instances = view.by_keys(object_type, &keys).await?;
        let found = column.values(view, object_type, &instances).await?;
        let found: HashMap<_, _> = instances.iter().map(|row| &row.key).zip(found).collect();
        for place in places {
            values[place] = found.get(&alerts[place].key).cloned().unwrap_or_default();
        }
    }
    Ok(values)
}

/// Each group stays whole, and alerts with equal values keep their order.
pub fn sort_by(rows: impl Iterator<Item = (Alert, Value)>, reverse: bool) -> Vec<Alert> {
    let with_cell = |(alert, value): (Alert, Value)| {
        let cell = Cell::of(&text_of(&value));
        (Alert { sorted_by: Some(value).filter(|value| !value.is_null()), ..alert }, cell)
    };
    let mut rows: Vec<(Alert, Cell)> = rows.map(with_cell).collect();
    for group in rows.chunk_by_mut(|a, b| a.0.group == b.0.group) {
        group.sort_by(|a, b| a.1.order(&b.1, reverse));
    }
    rows.into_iter().map(|(alert, _)| alert).collect()
}

/// The part of `rows`, which are all that match, that the request asks for.
pub fn window_of(rows: Vec<Alert>, total: i64, request: &ask::Alerts) -> Result<Page<Alert>> {
    let (matched, limit) = (i64::try_from(rows.len())?, request.window.limit.max(0));
    let mut offset = request.window.offset.max(0);
    if offset >= matched {
        offset = matched.saturating_sub(limit).max(0);
    }
    let sought = (0..).zip(&rows).find(|(_, alert)| Some(alert.id) == request.around);
    if let Some((place, _)) = sought.filter(|(place, _)| !(0..limit).contains(&(place - offset))) {
        offset = (place - limit / 2).max(0);
    }
    let rows = rows.into_iter().skip(offset.try_into()?).take(limit.try_into()?).collect();
    Ok(Page { rows, offset, matched, total })
}
