//! The instances whose alerts some changed rows could open, change or resolve.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use crate::bkn::{Table, joined};
use crate::graph::{Instance, View};
use crate::protocol::Fields;

/// The changed rows, by the id of their table.
#[derive(Default)]
pub struct ChangedRows {
    before: HashMap<String, Vec<Fields>>,
    after: HashMap<String, Vec<Fields>>,
}

/// Keys, by object type.
pub type Affected = HashMap<String, HashSet<String>>;

impl ChangedRows {
    pub fn notice(&mut self, table: &Table, before: Option<Fields>, after: Option<Fields>) {
        self.before.entry(table.id.to_owned()).or_default().extend(before);
        self.after.entry(table.id.to_owned()).or_default().extend(after);
    }

    /// The instances of `table` among `keys`. Only those that did not change themselves are read from `view`.
    pub async fn take_instances(
        &mut self,
        view: &View<'_>,
        table: &Table<'_>,
        keys: &HashSet<String>,
    ) -> Result<Vec<Instance>> {
        let changed = self.after.remove(table.id).into_iter().flatten();
        let mut instances: Vec<Instance> = changed
            .filter_map(|row| Some(Instance { key: joined(&row, &table.keys)?, row }))
            .collect();
        let in_hand: HashSet<&String> = instances.iter().map(|instance| &instance.key).collect();
        let others = keys.iter().filter(|key| !in_hand.contains(key)).cloned().collect();
        instances.extend(view.find(table, &table.keys, &others).await?);
        instances.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        Ok(instances)
    }

    /// The rows themselves, and each instance that reaches one through a relation which `is_read`
    /// for its type.
    pub async fn affected(
        &self,
        view: &View<'_>,
        is_read: &(dyn Fn(&str, &str) -> bool + Sync),
    ) -> Result<Affected> {
        let rows = |id: &str| self.before.get(id).into_iter().chain(self.after.get(id)).flatten();
        let mut affected = Affected::new();
        for object_type in view.network.business_types() {
            let keys = affected.entry(object_type.id.clone()).or_default();
            keys.extend(rows(&object_type.id).filter_map(|row| joined(row, &object_type.keys)));
            for hop in view
                .network
                .hops(&object_type.id)
                .into_iter()
                .filter(|hop| is_read(&object_type.id, &hop.relation.id))
            {
                let far: Vec<&Fields> = rows(&hop.far().object_type).collect();
                if !far.is_empty() {
                    keys.extend(
                        view.follow(hop.reversed(), &far)
                            .await?
                            .into_iter()
                            .flatten()
                            .map(|related| related.instance.key),
                    );
                }
                let linked = rows(&hop.relation.id)
                    .filter_map(|link| joined(link, &hop.near().link_columns))
                    .collect();
                keys.extend(
                    view.find(&view.network.table_of(object_type), &hop.near().properties, &linked)
                        .await?
                        .into_iter()
                        .map(|found| found.key),
                );
            }
        }
        Ok(affected)
    }
}
