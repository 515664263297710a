//! Keeps the projection in step with the snapshots, and gives expressions their `ahead`.
//!
//! What assemblies take of a part is stored with it. Its own rows and orders are read anew each time,
//! so a fresh read of the source, or an order that has just gone out, counts at once.

mod list;
mod lookout;
mod read;
mod stored;
mod update;

use anyhow::Result;
use serde_json::{Value, json};

pub use self::list::{count_short, curves, forecast, late_orders, list};
pub use self::lookout::Lookout;
pub use self::update::{Update, is_due};
use crate::data::graph::{Instance, View};
use crate::domain::bkn::{LATE_ORDER, ObjectType};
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
            Ok(course) => in_scope(&course)?,
            Err(why) => expr::unknown(&why),
        };
        if wants_stops {
            value["stops"] = serde_json::to_value(lookout.stops(key).await?)?;
        }
        values.push(value);
    }
    Ok(values)
}

fn in_scope(course: &Course) -> Result<Value> {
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
    Ok(value)
}
