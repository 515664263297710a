//! Gathers what an expression about an instance may read.

use anyhow::Result;
use serde_json::Value;

use super::reservations;
use crate::bkn::ObjectType;
use crate::expr::json_number;
use crate::graph::{Instance, Related, View};
use crate::protocol::Fields;

/// One scope for each instance. Only names that are `mentioned` are looked up,
/// and `_reserved` leaves out what the run `own_run` holds.
pub async fn scopes(
    view: &View<'_>,
    object_type: &ObjectType,
    instances: &[Instance],
    mentioned: &(dyn Fn(&str) -> bool + Sync),
    own_run: Option<i64>,
) -> Result<Vec<Fields>> {
    let rows: Vec<&Fields> = instances.iter().map(|instance| &instance.row).collect();
    let mut scopes: Vec<Fields> = rows
        .iter()
        .map(|row| Fields::from_iter([(object_type.id.clone(), (*row).clone().into())]))
        .collect();
    for hop in view.network.hops(&object_type.id) {
        if !mentioned(&hop.relation.id) {
            continue;
        }
        let reached = view.follow(hop, &rows).await?;
        let keys: Vec<&String> = reached
            .iter()
            .flatten()
            .map(|related| &related.instance.key)
            .filter(|_| mentioned("_reserved"))
            .collect();
        let reserved =
            reservations::totals(view.store, &hop.far().object_type, &keys, own_run).await?;
        let item = |Related { instance: Instance { key, mut row }, link }| {
            row.insert(
                "_reserved".to_owned(),
                json_number(reserved.get(&key).copied().unwrap_or_default()).into(),
            );
            row.extend(link.map(|link| ("_link".to_owned(), link.into())));
            Value::Object(row)
        };
        for (scope, related) in scopes.iter_mut().zip(reached) {
            scope.insert(hop.relation.id.clone(), related.into_iter().map(item).collect());
        }
    }
    Ok(scopes)
}
