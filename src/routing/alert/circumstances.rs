//! What a decision rests on beside its snapshot. It is kept with the run, so that it can be replayed.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::scope::keys_in;
use super::{Reads, orders, reservations};
use crate::data::graph::{Instance, View};
use crate::data::store::{Row, sql};
use crate::domain::bkn::{AHEAD, DUE_DATES, Hop, MARGIN, NEEDED, ObjectType, joined};
use crate::domain::expr::{self, json_number};
use crate::domain::protocol::{Amount, Fields, OrderRecord, OrderStatus, Stop, Time};
use crate::domain::skill::{AWAITED, NEXT_ORDER};
use crate::routing::ahead::{self, Lookout};

pub const RESERVED: &str = "_reserved";
const STOPS: &str = "stops";
/// Of a longer list, `_needed` is kept only if a contract has read it.
const MAX_NEEDED: usize = 50;
/// Of orders, and of the jobs that it would stop.
pub const MOST_LISTED: usize = 5;

/// What is empty is not stored, so most runs keep only the time.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Circumstances {
    /// As in a [`Time`].
    pub at: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<Note>,
    /// The alerts that a person or another system had raised, as a contract reads `alert`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub raised: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub orders: Vec<Coming>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub awaited: Option<Amount>,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub next_order: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub ahead: Value,
    /// The first jobs that it would stop, as a model is told of them.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub stopped: String,
    /// Of related instances, by type and key.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub reserved: BTreeMap<String, BTreeMap<String, Amount>>,
    /// Of related parts, by key. None if there was no projection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needed: Option<BTreeMap<String, Amount>>,
    /// For a run that has none on record: the names whose values cannot be told any more.
    #[serde(skip)]
    pub lost: Vec<&'static str>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Note {
    pub text: String,
    pub by: Option<String>,
    pub at: Option<Time>,
}

/// An order that was not over, as far as a model is told of it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Coming {
    pub number: Option<String>,
    pub left: Amount,
    pub due: Option<String>,
    pub status: OrderStatus,
    pub supplier: Option<String>,
}

impl From<OrderRecord> for Coming {
    fn from(OrderRecord { number, left, due, status, supplier, .. }: OrderRecord) -> Self {
        Self { number, left, due, status, supplier }
    }
}

/// For each instance, and with no `orders` yet. `scopes` are those that the decisions were worked out from. More is kept than
/// their contracts read, since a replay may put other contracts in their place.
pub async fn gather(
    view: &View<'_>,
    object_type: &ObjectType,
    instances: &[Instance],
    scopes: &[&Fields],
    own_run: Option<i64>,
) -> Result<Vec<Circumstances>> {
    let (store, id) = (view.store, object_type.id.as_str());
    let keys = Vec::from_iter(instances.iter().map(|instance| &instance.key));
    let alerts = alerts(view, id, &keys).await?;
    let awaited = orders::awaited(store, id, &keys, true).await?;
    let next = orders::next(store, id, &keys).await?;
    let at = Time::now().0;
    let of_key = |key: &&String| Circumstances {
        at,
        awaited: awaited.get(*key).filter(|sum| !sum.is_zero()).copied().map(Amount),
        next_order: next.get(*key).cloned().unwrap_or_default(),
        ..alerts.get(*key).cloned().unwrap_or_default()
    };
    let mut all = Vec::from_iter(keys.iter().map(of_key));
    let rows = Vec::from_iter(instances.iter().map(|instance| &instance.row));
    add_reserved(view, id, &rows, own_run, &mut all).await?;
    if view.network.projection.is_some() {
        Box::pin(add_ahead(view, object_type, instances, scopes, &mut all)).await?;
        Box::pin(add_needed(view, id, &rows, scopes, &mut all)).await?;
    }
    Ok(all)
}

/// By key, as far as the unresolved alerts tell.
async fn alerts(
    view: &View<'_>,
    object_type: &str,
    keys: &[&String],
) -> Result<HashMap<String, Circumstances>> {
    let select = "SELECT id, key, rule, severity, level, threshold, note, note_by, note_at
                    FROM alerts WHERE resolved_at IS NULL AND object_type || '' = $1";
    let select = sql!(select, object_type).and_in("key", keys.iter().copied());
    let mut found: HashMap<String, Circumstances> = HashMap::new();
    for row in select.push("ORDER BY urgency + 0, id").all(view.store).await? {
        let then = found.entry(row.get("key")?).or_default();
        then.add_alert(&row)?;
        if let (None, Some(text)) = (&then.note, row.get("note")?) {
            then.note = Some(Note { text, by: row.get("note_by")?, at: row.time("note_at")? });
        }
    }
    Ok(found)
}

async fn add_reserved(
    view: &View<'_>,
    object_type: &str,
    rows: &[&Fields],
    own_run: Option<i64>,
    all: &mut [Circumstances],
) -> Result<()> {
    let reserved = reservations::types(view.store).await?;
    for hop in view.network.hops(object_type) {
        let far = &hop.far().object_type;
        if !reserved.contains(far) {
            continue;
        }
        let lists = view.follow(hop, rows).await?;
        let keys = keys_in(&lists);
        let totals = reservations::totals(view.store, far, &keys, own_run).await?;
        for (then, list) in all.iter_mut().zip(&lists) {
            for (key, sum) in list.iter().filter_map(|to| totals.get_key_value(&to.instance.key)) {
                then.reserved.entry(far.clone()).or_default().insert(key.clone(), Amount(*sum));
            }
        }
    }
    Ok(())
}

async fn add_ahead(
    view: &View<'_>,
    object_type: &ObjectType,
    instances: &[Instance],
    scopes: &[&Fields],
    all: &mut [Circumstances],
) -> Result<()> {
    if !view.network.has_ahead(&object_type.id) {
        return Ok(());
    }
    let values = match scopes.iter().map(|scope| scope.get(AHEAD).cloned()).collect() {
        Some(as_read) => as_read,
        None => {
            let reads = Reads { are_for_a_run: true, ..Reads::of([]) };
            ahead::values(view, object_type, instances, &reads).await?
        }
    };
    for (then, mut value) in all.iter_mut().zip::<Vec<Value>>(values) {
        if let Some(figures) = value.as_object_mut() {
            // These two serve the order book, and no choice.
            figures.retain(|name, figure| !figure.is_null() && name != DUE_DATES && name != MARGIN);
        }
        then.ahead = value;
    }
    let runs_out = |(then, _): &(&mut Circumstances, _)| !then.ahead["out_on"].is_null();
    let short = Vec::from_iter(all.iter_mut().zip(instances).filter(runs_out));
    if !short.is_empty() {
        let mut lookout = Lookout::new(view).await?;
        lookout.load(&Vec::from_iter(short.iter().map(|(_, part)| &part.key))).await?;
        for (then, part) in short {
            then.stopped = Stop::listed(&lookout.stops(&part.key).await?, MOST_LISTED);
        }
    }
    Ok(())
}

async fn add_needed(
    view: &View<'_>,
    object_type: &str,
    rows: &[&Fields],
    scopes: &[&Fields],
    all: &mut [Circumstances],
) -> Result<()> {
    all.iter_mut().for_each(|then| then.needed = Some(BTreeMap::new()));
    for hop in view.network.hops(object_type) {
        let Some(projection) = view.network.projection_of(&hop.far().object_type) else { continue };
        let relation = &hop.relation.id;
        let is_read = |scope: &&Fields| scope.contains_key(relation);
        // The bill of materials is long, and few contracts look at it.
        if projection.expressions().any(|figure| figure.mentions(relation))
            && !scopes.iter().any(is_read)
        {
            continue;
        }
        let mut lists = view.follow(hop, rows).await?;
        for (list, scope) in lists.iter_mut().zip(scopes) {
            if list.len() > MAX_NEEDED && !is_read(scope) {
                *list = Default::default();
            }
        }
        let keys = keys_in(&lists);
        let needed = ahead::needed(view, &keys).await?;
        for (then, list) in all.iter_mut().zip(&lists) {
            let sums = list.iter().filter_map(|to| needed.get_key_value(&to.instance.key));
            let sums = sums.map(|(key, sum)| (key.clone(), Amount(*sum)));
            then.needed.get_or_insert_default().extend(sums);
        }
    }
    Ok(())
}

impl Circumstances {
    /// From a row of `alerts`. One that a rule raised is left out, as a replay asks the rules again.
    pub fn add_alert(&mut self, row: &Row) -> Result<()> {
        let rule: String = row.get("rule")?;
        if rule == super::MANUAL || rule.starts_with(super::outside::PREFIX) {
            self.raised.push(super::list::in_scope(row)?);
        }
        Ok(())
    }

    /// Completes a scope from [`super::scopes_of_rows`]. Gives the names that it has no value for.
    pub fn lay_over(
        &self,
        view: &View<'_>,
        object_type: &ObjectType,
        scope: &mut Fields,
    ) -> Result<Vec<String>> {
        let mut lost = self.lost.clone();
        lost.retain(|name| ![RESERVED, NEEDED].contains(name));
        scope.insert(expr::NOW.to_owned(), self.at.into());
        let awaited = json_number(self.awaited.unwrap_or_default().0).into();
        for (name, value) in [(AWAITED, awaited), (NEXT_ORDER, self.next_order.clone())] {
            if object_type.property(name).is_some() {
                lost.retain(|other| *other != name);
            } else if let Some(figure) = scope[&object_type.id].get_mut(name) {
                *figure = value;
            }
        }
        if view.network.has_ahead(&object_type.id) {
            scope.insert(AHEAD.to_owned(), self.ahead.clone());
            lost.extend((self.ahead.is_object() && self.ahead[STOPS].is_null()).then_some(STOPS));
        }
        for hop in view.network.hops(&object_type.id) {
            if let Some(Value::Array(list)) = scope.get_mut(&hop.relation.id) {
                lost.extend(self.lay_over_list(view, hop, list)?);
            }
        }
        Ok(lost.into_iter().map(str::to_owned).collect())
    }

    fn lay_over_list(
        &self,
        view: &View<'_>,
        hop: Hop<'_>,
        list: &mut [Value],
    ) -> Result<Vec<&'static str>> {
        let mut lost = Vec::new();
        if hop.leads_to_skills() {
            return Ok(lost);
        }
        let far = view.network.object_type(&hop.far().object_type)?;
        let is_projected = view.network.projection_of(&far.id).is_some();
        for row in list.iter_mut().filter_map(Value::as_object_mut) {
            let key = joined(row, &far.keys).unwrap_or_default();
            let reserved = self.reserved.get(&far.id).and_then(|sums| sums.get(&key));
            let reserved = Some(reserved.copied().unwrap_or_default());
            let needed = match self.needed.as_ref().filter(|_| is_projected) {
                Some(sums) => sums.get(&key).copied(),
                None => Some(Amount::default()),
            };
            let sums = [
                (RESERVED, reserved.filter(|_| !self.lost.contains(&RESERVED))),
                (NEEDED, needed.filter(|_| !(is_projected && self.lost.contains(&NEEDED)))),
            ];
            for (name, sum) in sums.into_iter().filter(|(name, _)| far.property(name).is_none()) {
                match (row.get_mut(name), sum) {
                    (Some(figure), Some(sum)) => *figure = json_number(sum.0).into(),
                    (Some(_), None) => lost.push(name),
                    (None, _) => {}
                }
            }
        }
        Ok(lost)
    }
}
