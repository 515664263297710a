//! Gathers what an expression about an instance may read.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

use super::{orders, reservations};
use crate::data::graph::{Instance, Related, View};
use crate::domain::bkn::{AHEAD, Hop, NEEDED, ObjectType, joined};
use crate::domain::expr::{self, Expr, Scope, Variable, json_number, summary};
use crate::domain::gate::UNMET;
use crate::domain::protocol::Fields;
use crate::domain::skill::{AWAITED, NEXT_ORDER};
use crate::routing::ahead;

/// How many items the instances of one batch may go through in a list that they share.
const MAX_SHARED_ITEMS: usize = 2_500_000;

/// Who will read the scopes.
pub struct Reads<'r> {
    pub expressions: Vec<&'r Expr>,
    /// The names that something other than an expression reads.
    pub whole: Box<dyn Fn(&str) -> bool + Send + Sync + 'r>,
    /// A run is worked out from them.
    pub are_for_a_run: bool,
}

impl<'r> Reads<'r> {
    pub fn of(expressions: impl IntoIterator<Item = &'r Expr>) -> Self {
        let expressions = expressions.into_iter().collect();
        Self { expressions, whole: Box::new(|_| false), are_for_a_run: false }
    }

    pub fn reads_ahead(&self) -> bool {
        self.expressions.iter().any(|expr| expr.reads_ahead()) || (self.whole)(AHEAD)
    }

    pub fn mentions(&self, name: &str) -> bool {
        (self.whole)(name) || self.expressions.iter().any(|expr| expr.mentions(name))
    }
}

/// A scope for each of some instances. Those that reach the same list share it.
#[derive(Default)]
pub struct Scopes(Vec<Vec<(String, Arc<Value>)>>);

/// One of [`Scopes`], with what the evaluator has made of the values that several hold.
pub struct SharedScope<'s> {
    names: &'s [(String, Arc<Value>)],
    converted: &'s RefCell<HashMap<*const Value, Variable>>,
}

impl Scope for SharedScope<'_> {
    fn named(&self, name: &str) -> Option<&Value> {
        self.all().find(|(known, _)| *known == name).map(|(_, value)| value)
    }

    fn all(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.names.iter().map(|(name, value)| (name, &**value))
    }

    fn convert(&self, value: &Value) -> Variable {
        let mut converted = self.converted.borrow_mut();
        converted.entry(value).or_insert_with(|| expr::variable(value)).clone()
    }
}

impl Scopes {
    /// For a reader that adds names of its own.
    pub fn copy(&self, place: usize) -> Fields {
        self.0[place].iter().map(|(name, value)| (name.clone(), Value::clone(value))).collect()
    }

    pub fn add(&mut self, place: usize, name: &str, value: Value) {
        self.0[place].push((name.to_owned(), Arc::new(value)));
    }

    /// In the order of the instances.
    pub fn map<T>(&self, mut read: impl FnMut(usize, &SharedScope) -> T) -> Vec<T> {
        let converted = &RefCell::default();
        let scopes = self.0.iter().map(|names| SharedScope { names, converted });
        scopes.enumerate().map(|(place, scope)| read(place, &scope)).collect()
    }
}

/// Only the relations that are read are looked up. `_reserved` leaves out what `own_run` holds.
pub async fn scopes(
    view: &View<'_>,
    object_type: &ObjectType,
    instances: &[Instance],
    reads: &Reads<'_>,
    own_run: Option<i64>,
) -> Result<Scopes> {
    let mut scopes = of_rows(view, object_type, instances, reads, Record::Read { own_run }).await?;
    if reads.reads_ahead() && view.network.has_ahead(&object_type.id) {
        let values = Box::pin(ahead::values(view, object_type, instances, reads)).await?;
        values.into_iter().enumerate().for_each(|(place, value)| scopes.add(place, AHEAD, value));
    }
    if (reads.whole)(UNMET) {
        for (place, unmet) in
            super::actions::unmet(view, object_type, instances).await?.into_iter().enumerate()
        {
            if let Some(unmet) = unmet {
                scopes.add(place, UNMET, unmet.into());
            }
        }
    }
    Ok(scopes)
}

/// From the snapshot alone. What orders and reservations add to a row is left at nothing, and there
/// is no `ahead`.
pub async fn scopes_of_rows(
    view: &View<'_>,
    object_type: &ObjectType,
    instances: &[Instance],
    reads: &Reads<'_>,
) -> Result<Scopes> {
    of_rows(view, object_type, instances, reads, Record::LeftOut).await
}

/// Whether orders, reservations and the projection are looked up.
#[derive(Clone, Copy, PartialEq)]
enum Record {
    Read { own_run: Option<i64> },
    LeftOut,
}

async fn of_rows(
    view: &View<'_>,
    object_type: &ObjectType,
    instances: &[Instance],
    reads: &Reads<'_>,
    record: Record,
) -> Result<Scopes> {
    let rows: Vec<&Fields> = instances.iter().map(|instance| &instance.row).collect();
    let itself = |row: Fields| vec![(object_type.id.clone(), Arc::new(row.into()))];
    let with_orders = with_orders(view, object_type, instances, reads, record).await?;
    let mut scopes = Scopes(with_orders.into_iter().map(itself).collect());
    for hop in view.network.hops(&object_type.id) {
        if reads.mentions(&hop.relation.id) {
            let lists = lists(view, hop, &rows, reads, record).await?;
            for (scope, list) in scopes.0.iter_mut().zip(lists) {
                scope.push((hop.relation.id.clone(), list));
            }
        }
    }
    Ok(scopes)
}

/// Each instance's row. A name is added only where it is spelt out, so a row that is sent whole stays as it is.
async fn with_orders(
    view: &View<'_>,
    object_type: &ObjectType,
    instances: &[Instance],
    reads: &Reads<'_>,
    record: Record,
) -> Result<Vec<Fields>> {
    let mut rows = Vec::from_iter(instances.iter().map(|instance| instance.row.clone()));
    let keys = Vec::from_iter(instances.iter().map(|instance| &instance.key));
    let looked_up = if record == Record::LeftOut { &[] } else { &keys[..] };
    let is_wanted = |name: &str| {
        object_type.property(name).is_none()
            && reads.expressions.iter().any(|expr| expr.spells(name))
    };
    if is_wanted(AWAITED) {
        let awaited =
            orders::awaited(view.store, &object_type.id, looked_up, reads.are_for_a_run).await?;
        for (row, key) in rows.iter_mut().zip(&keys) {
            let sum = awaited.get(*key).copied().unwrap_or_default();
            row.insert(AWAITED.to_owned(), json_number(sum).into());
        }
    }
    if is_wanted(NEXT_ORDER) {
        let mut next = orders::next(view.store, &object_type.id, looked_up).await?;
        for (row, key) in rows.iter_mut().zip(&keys) {
            row.insert(NEXT_ORDER.to_owned(), next.remove(*key).unwrap_or_default());
        }
    }
    Ok(rows)
}

pub(super) fn keys_in(lists: &[Arc<[Related]>]) -> Vec<&String> {
    lists.iter().flat_map(|list| list.iter()).map(|related| &related.instance.key).collect()
}

/// For each of `rows`, its related list or a summary of it.
async fn lists(
    view: &View<'_>,
    hop: Hop<'_>,
    rows: &[&Fields],
    reads: &Reads<'_>,
    record: Record,
) -> Result<Vec<Arc<Value>>> {
    let relation = &hop.relation.id;
    let figures = summary::figures(reads.expressions.iter().copied(), relation)
        .filter(|_| !(reads.whole)(relation));
    let question: Vec<&str> = figures.iter().flatten().map(|figure| figure.text()).collect();
    let topic =
        |start: &Option<String>| format!("{:?}", (relation, hop.outgoing, start, &question));

    let starts: Vec<_> = rows.iter().map(|row| joined(row, &hop.near().properties)).collect();
    let mut sharers: HashMap<&Option<String>, (&Fields, usize)> = HashMap::new();
    for (start, row) in starts.iter().zip(rows) {
        sharers.entry(start).or_insert((row, 0)).1 += 1;
    }
    let mut found: HashMap<&Option<String>, Arc<Value>> = HashMap::new();
    if figures.is_some() {
        found
            .extend(sharers.keys().filter_map(|start| Some((*start, view.recall(&topic(start))?))));
    }
    // A list that was too long for one batch is not read again only to refuse the next.
    let length_topic = |start| format!("length of {}", topic(start));
    for (start, (_, count)) in sharers.iter().filter(|(_, (_, count))| *count > 1) {
        let length = view.recall(&length_topic(*start)).and_then(|length| length.as_u64());
        if length.is_some_and(|length| count * length as usize > MAX_SHARED_ITEMS) {
            found.insert(start, Arc::new(summary::refusal()));
        }
    }
    let unread: Vec<_> = sharers.iter().filter(|(start, _)| !found.contains_key(*start)).collect();
    let from: Vec<&Fields> = unread.iter().map(|(_, (row, _))| *row).collect();
    let reached = view.follow(hop, &from).await?;

    let reads_needed = reads.expressions.iter().any(|reader| reader.spells(NEEDED));
    let (mut reserved, mut needed) = (HashMap::new(), HashMap::new());
    if let Record::Read { own_run } = record {
        let far = &hop.far().object_type;
        if reads.mentions("_reserved") {
            reserved = reservations::totals(view.store, far, &keys_in(&reached), own_run).await?;
        }
        if reads_needed && view.network.projection_of(far).is_some() {
            needed = Box::pin(ahead::needed(view, &keys_in(&reached))).await?;
        }
    }
    let list = |related: &[Related], is_read: &dyn Fn(&str) -> bool| -> Value {
        let item = |Related { instance, link }: &Related| {
            let kept = instance.row.iter().filter(|(name, _)| is_read(name));
            let mut row: Fields = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
            let held = reserved.get(&instance.key).copied().unwrap_or_default();
            row.extend(
                is_read("_reserved").then(|| ("_reserved".to_owned(), json_number(held).into())),
            );
            if reads_needed {
                row.entry(NEEDED).or_insert(
                    json_number(needed.get(&instance.key).copied().unwrap_or_default()).into(),
                );
            }
            row.extend(link.clone().map(|link| ("_link".to_owned(), link.into())));
            Value::Object(row)
        };
        related.iter().map(item).collect()
    };
    for ((start, (_, count)), related) in unread.into_iter().zip(reached) {
        let value = match &figures {
            Some(figures) if related.len() > summary::LONG_LIST => {
                let narrow =
                    list(&related, &|name| figures.iter().any(|figure| figure.may_read(name)));
                drop(related);
                view.remember(topic(start), summary::summary(figures, relation, &narrow))
            }
            _ if *count > 1 && count * related.len() > MAX_SHARED_ITEMS => {
                view.remember(length_topic(start), related.len().into());
                Arc::new(summary::refusal())
            }
            _ => Arc::new(list(&related, &|_| true)),
        };
        found.insert(start, value);
    }
    Ok(starts.iter().map(|start| Arc::clone(&found[start])).collect())
}
