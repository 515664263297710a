//! The instances whose alerts some changed rows could open, change or resolve.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::Rule;
use crate::bkn::{Table, joined};
use crate::graph::View;
use crate::protocol::Fields;

/// Each changed row as it was and as it is, by the id of its table.
#[derive(Default)]
pub struct ChangedRows(HashMap<String, Vec<Fields>>);

/// Keys, by object type.
pub type Affected = HashMap<String, HashSet<String>>;

impl ChangedRows {
    pub fn notice(&mut self, table: &Table, before: Option<&Fields>, after: Option<&Fields>) {
        self.0.entry(table.id.to_owned()).or_default().extend(before.into_iter().chain(after).cloned());
    }

    /// The rows themselves, and each instance with a rule that reads one of them through a relation.
    pub async fn affected(&self, view: &View<'_>, rules: &[Rule]) -> Result<Affected> {
        let rows = |id: &str| self.0.get(id).into_iter().flatten();
        let mut affected = Affected::new();
        for object_type in view.network.business_types() {
            let keys = affected.entry(object_type.id.clone()).or_default();
            keys.extend(rows(&object_type.id).filter_map(|row| joined(row, &object_type.keys)));
            let is_read = |id: &str| rules.iter().any(|rule| rule.object_type == object_type.id && rule.mentions(id));
            for hop in view.network.hops(&object_type.id).into_iter().filter(|hop| is_read(&hop.relation.id)) {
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
                let linked = rows(&hop.relation.id).filter_map(|link| joined(link, &hop.near().link_columns)).collect();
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
