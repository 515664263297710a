//! Stores the projection, and gives expressions their `ahead`.
//!
//! What assemblies take of a part is stored with it. Its own rows and orders are read anew each time,
//! so a fresh read of the source, or an order that has just gone out, counts at once.

mod lookout;
pub(super) mod read;
pub(super) mod stored;

use std::collections::HashMap;

use anyhow::Result;
use rust_decimal::Decimal;
use serde_json::{Value, json};

pub use self::lookout::Lookout;
use crate::data::graph::{Instance, View};
use crate::domain::bkn::{DUE_DATES, LATE_ORDER, MARGIN, ObjectType};
use crate::domain::expr::{self, json_number};
use crate::domain::projection::Course;
use crate::routing::alert::Reads;

/// `ahead`, for each instance.
pub async fn values(
    view: &View<'_>,
    object_type: &ObjectType,
    instances: &[Instance],
    reads: &Reads<'_>,
) -> Result<Vec<Value>> {
    if view.network.projection_of(&object_type.id).is_none() {
        return Ok(vec![Value::Null; instances.len()]);
    }
    let mut lookout = Lookout::new(view).await?;
    lookout.look_at(instances, reads.are_for_a_run).await?;
    let wants_stops = reads.expressions.iter().any(|reader| reader.spells("stops"));
    let mut values = Vec::new();
    for Instance { key, .. } in instances {
        let mut value = match lookout.course(key) {
            Ok(course) => in_scope(&course, reads.are_for_a_run)?,
            Err(why) => expr::unknown(&why),
        };
        if wants_stops {
            value["stops"] = serde_json::to_value(lookout.stops(key).await?)?;
        }
        values.push(value);
    }
    Ok(values)
}

/// `_needed`, by key. A part that is not evaluated may need all that it has.
pub async fn needed(view: &View<'_>, keys: &[&String]) -> Result<HashMap<String, Decimal>> {
    let mut lookout = Lookout::new(view).await?;
    lookout.load(keys).await?;
    let of = |key: &String| {
        lookout.course(key).map_or(i64::MAX.into(), |course| course.needed_of_stock())
    };
    Ok(keys.iter().map(|key| ((*key).clone(), of(key).normalize())).collect())
}

fn in_scope(course: &Course, is_for_the_book: bool) -> Result<Value> {
    let ahead = course.ahead();
    let mut value = serde_json::to_value(&ahead)?;
    value["lacking"] = json_number((ahead.need.0 + ahead.late.0).normalize()).into();
    // It has the fields of `_next_order`, so that a contract can take either.
    let late = course.needed_sooner().map(|order| {
        let due_in = order.date.map(|due| due - course.period.today.0);
        let number = Some(&order.name).filter(|name| order.is_row || !name.starts_with('#'));
        json!({"run": order.run, "number": number, "left": json_number(order.qty), "due_in": due_in})
    });
    value[LATE_ORDER] = late.into();
    value["runs_out_first"] = course.runs_out_first().into();
    if is_for_the_book {
        value[MARGIN] = json_number(course.margin()).into();
        let rows = course.supplies.iter().filter(|supply| supply.is_row);
        value[DUE_DATES] = rows.filter_map(|row| Some((row.name.clone(), row.date?))).collect();
    }
    Ok(value)
}
