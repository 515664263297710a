//! The book of orders. An order is stored with the run that placed it.

mod enter;
mod figures;
pub(super) mod follow;
mod list;

use anyhow::Result;

pub use self::enter::enter_stored_runs;
pub use self::list::{count_late, list, numbered, of_instances, several};
use crate::data::graph::BATCH;
use crate::data::store::{FOREVER, Param, Tx, sql};
use crate::domain::ledger::Order;
use crate::domain::protocol::Time;
use crate::routing::workspace::Workspace;

/// The columns of a run's row that repeat its order, for the lists and for attention.
pub(super) fn columns(placed: Option<&Order>, workspace: &Workspace) -> [(&'static str, Param); 9] {
    let calendar = workspace.config.calendar;
    let listed = placed.filter(|order| order.is_listed());
    let coming = placed.filter(|order| !order.is_over() && !order.is_correction);
    let late_at = |order: &Order| order.due.map_or(Time(FOREVER), |due| calendar.day_after(due));
    [
        ("order_status", listed.map(|order| order.status().as_str()).into()),
        ("order_number", listed.and_then(|order| order.number.as_ref()).into()),
        ("supplier", listed.and_then(|order| order.supplier.as_ref()).into()),
        ("is_followed", placed.is_some_and(Order::is_followed).into()),
        ("due_at", coming.and_then(|order| order.due).into()),
        ("late_at", coming.map(late_at).into()),
        ("missed_at", coming.and_then(|order| order.missed_at(calendar)).into()),
        ("out_at", coming.and_then(|order| order.out_at).into()),
        ("to_project", workspace.network.projection.as_ref().map(|_| Time::now()).into()),
    ]
}

/// For the runs whose orders the projection has taken in, unless one has changed since it `began`.
pub async fn mark_projected(tx: &mut Tx, runs: &[i64], began: Time) -> Result<()> {
    for runs in runs.chunks(BATCH) {
        let update = sql!("UPDATE runs SET to_project = NULL WHERE to_project <= $1", began);
        update.and_in("id", runs.iter().copied()).run(tx).await?;
    }
    Ok(())
}

/// Leaves out what is as it would be by default, since every order has this text.
pub(super) fn stored(order: &Order) -> Result<Param> {
    let mut stored = serde_json::to_value(order)?;
    stored
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, value| !value.is_null()));
    Ok(stored.to_string().into())
}
