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
use serde_json::Value;

pub use self::list::{count_short, curves, forecast, late_orders, list};
pub use self::lookout::Lookout;
pub use self::update::{Update, is_due};
use crate::data::graph::{Instance, View};
use crate::domain::bkn::ObjectType;
use crate::domain::expr;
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
            Ok(course) => serde_json::to_value(course.ahead())?,
            Err(why) => expr::unknown(&why),
        };
        if wants_stops {
            value["stops"] = serde_json::to_value(lookout.stops(key).await?)?;
        }
        values.push(value);
    }
    Ok(values)
}
