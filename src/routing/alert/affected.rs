//! The instances whose alerts some changed rows could open, change or resolve.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use crate::data::graph::{Instance, View};
use crate::domain::bkn::{Table, joined};
use crate::domain::protocol::Fields;

/// The changed rows, by the id of their table.
#[derive(Default)]
pub struct ChangedRows {
    by_table: HashMap<String, Vec<[Option<Fields>; 2]>>,
    /// Instances whose projection has changed, whether or not their rows have.
    pub further: Affected,
}

/// Whether an object type reads a relation or, if one is given, that property at its far end.
type IsRead<'r> = &'r (dyn Fn(&str, &str, Option<&str>) -> bool + Sync);

/// Keys, by object type.
pub type Affected = HashMap<String, HashSet<String>>;

impl ChangedRows {
    pub fn notice(&mut self, table: &Table, before: Option<Fields>, after: Option<Fields>) {
        self.by_table.entry(table.id.to_owned()).or_default().push([before, after]);
    }

    /// The instances of `table` among `keys`. Only those that did not change themselves are read from `view`.
    pub async fn take_instances(
        &mut self,
        view: &View<'_>,
        table: &Table<'_>,
        keys: &HashSet<String>,
    ) -> Result<Vec<Instance>> {
        let changed =
            self.by_table.remove(table.id).into_iter().flatten().filter_map(|[_, after]| after);
        let mut instances: Vec<Instance> = changed
            .filter_map(|row| Some(Instance { key: joined(&row, &table.keys)?, row }))
            .collect();
        let in_hand: HashSet<&String> = instances.iter().map(|instance| &instance.key).collect();
        let others = keys.iter().filter(|key| !in_hand.contains(key)).cloned().collect();
        instances.extend(view.find(table, &table.keys, &others).await?);
        instances.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        Ok(instances)
    }

    /// The rows themselves, and each instance that reads what changed through a relation.
    pub async fn affected(&self, view: &View<'_>, is_read: IsRead<'_>) -> Result<Affected> {
        let changes = |id: &str| self.by_table.get(id).into_iter().flatten();
        let rows = |id: &str| changes(id).flatten().flatten();
        let mut affected = self.further.clone();
        for object_type in view.network.business_types() {
            let keys = affected.entry(object_type.id.clone()).or_default();
            keys.extend(rows(&object_type.id).filter_map(|row| joined(row, &object_type.keys)));
            for hop in view.network.hops(&object_type.id) {
                let relation = &hop.relation.id;
                if !is_read(&object_type.id, relation, None) {
                    continue;
                }
                let matters = |name: &String| {
                    hop.far().properties.contains(name)
                        || is_read(&object_type.id, relation, Some(name))
                };
                let shows = |change: &&[Option<Fields>; 2]| match change {
                    [Some(old), Some(new)] => new
                        .iter()
                        .any(|(name, value)| old.get(name) != Some(value) && matters(name)),
                    _ => true,
                };
                let far = changes(&hop.far().object_type).filter(shows).flatten().flatten();
                let mut starts = HashSet::new();
                let far: Vec<&Fields> =
                    far.filter(|row| starts.insert(joined(row, &hop.far().properties))).collect();
                if !far.is_empty() {
                    for reached in view.follow(hop.reversed(), &far).await? {
                        keys.extend(reached.iter().map(|related| related.instance.key.clone()));
                    }
                }
                let linked = rows(relation)
                    .filter_map(|link| joined(link, &hop.near().link_columns))
                    .collect();
                let found = view.linked_from(hop, &linked).await?;
                keys.extend(found.into_iter().map(|found| found.key));
            }
        }
        Ok(affected)
    }
}
