//! Finds the binding changes that were made straight in the database, as a snapshot is taken.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;

use super::history::{self, Edit, Origin, Place};
use super::{selection, slots};
use crate::data::graph::View;
use crate::data::store::Tx;
use crate::domain::bkn::{Network, Table, joined};
use crate::domain::protocol::Fields;

/// Nobody knows who made such a change.
const ACTOR: &str = "database";

#[derive(Default)]
pub struct ExternalChanges {
    /// Object type and key.
    touched: BTreeSet<(String, String)>,
    /// For each link-table relation, the values at its instance end in the rows that changed.
    touched_links: HashMap<String, HashSet<String>>,
    edits: Vec<Edit>,
}

impl ExternalChanges {
    /// Takes note of a row that differs from the last snapshot.
    pub fn notice(
        &mut self,
        network: &Network,
        table: &Table,
        before: Option<&Fields>,
        after: Option<&Fields>,
    ) {
        if table.is_link {
            let hops = selection::linked(network)
                .flat_map(|object_type| network.skill_hops(&object_type.id));
            for hop in hops.filter(|hop| hop.relation.id == table.id) {
                let values = before
                    .into_iter()
                    .chain(after)
                    .filter_map(|row| joined(row, &hop.near().link_columns));
                self.touched_links.entry(table.id.to_owned()).or_default().extend(values);
            }
        } else if let Some((before, after)) = before.zip(after)
            && network.skill_hops(table.id).iter().any(|hop| {
                joined(before, &hop.near().properties) != joined(after, &hop.near().properties)
            })
        {
            self.touched.extend(joined(after, &table.keys).map(|key| (table.id.to_owned(), key)));
        }
    }

    /// Compares each touched instance in `view`, the version being built, with what Signalbox last knew of it.
    pub async fn work_out(&mut self, view: &View<'_>) -> Result<()> {
        if view.version == 1 {
            return Ok(());
        }
        let previous = View::at(view.store, view.network, view.version - 1);
        let mut pending = history::pending(view.store).await?;
        self.touched.extend(pending.keys().cloned());
        for object_type in selection::linked(view.network) {
            let table = view.network.table_of(object_type);
            let mut keys: HashSet<String> = self
                .touched
                .iter()
                .filter(|(id, _)| *id == object_type.id)
                .map(|(_, key)| key.clone())
                .collect();
            for hop in view.network.skill_hops(&object_type.id) {
                let Some(values) = self.touched_links.get(&hop.relation.id) else { continue };
                keys.extend(
                    view.linked_from(hop, values).await?.into_iter().map(|instance| instance.key),
                );
            }
            let mut both = Vec::new();
            for view in [&previous, view] {
                let instances = view.find(&table, &table.keys, &keys).await?;
                let slots = slots::own_in_snapshot(
                    view,
                    &object_type.id,
                    &instances.iter().map(|instance| &instance.row).collect::<Vec<_>>(),
                )
                .await?;
                both.push(
                    instances
                        .into_iter()
                        .map(|instance| instance.key)
                        .zip(slots)
                        .collect::<std::collections::BTreeMap<_, _>>(),
                );
            }
            for (key, after) in both.pop().unwrap_or_default() {
                // A new instance has no earlier binding to have changed.
                let Some(before) = pending
                    .remove(&(object_type.id.clone(), key.clone()))
                    .or_else(|| both[0].remove(&key))
                else {
                    continue;
                };
                if slots::skills(&before) != slots::skills(&after) {
                    self.edits.push(Edit {
                        object_type: object_type.id.clone(),
                        key,
                        before,
                        after,
                        place: Place::Source,
                    });
                }
            }
        }
        Ok(())
    }

    pub async fn record(&self, tx: &mut Tx, snapshot: i64) -> Result<()> {
        history::mark_seen(tx, snapshot).await?;
        if self.edits.is_empty() {
            return Ok(());
        }
        let reason = format!("changed directly in the source; found by snapshot {snapshot}");
        let origin =
            Origin { actor: ACTOR, reason: Some(&reason), undoes: None, snapshot: Some(snapshot) };
        let change = history::begin(tx, &origin).await?;
        history::complete(tx, change, &self.edits).await
    }
}
