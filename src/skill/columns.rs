//! The columns that skills use, where the network reads no others.

use anyhow::Result;

use super::registry::{entry, versions};
use super::{Action, Contract, Loaded, Package, Registry};
use crate::bkn::{Columns, Network};
use crate::store::Store;
use crate::words::{Text, text};

impl Contract {
    /// A skill that names no object type may run for any of `routed_types`.
    pub fn columns(&self, network: &Network, routed_types: &[String]) -> Columns {
        let mut reach = self.reach();
        self.slots().for_each(|slot| reach.add(slot.text()));

        let mut columns = Columns::default();
        let types = self.object_type.as_ref().map_or(routed_types, std::slice::from_ref);
        for object_type in types.iter().filter_map(|id| network.object_types.get(id)) {
            columns.add_reached(network, &object_type.id, &reach);
            if matches!(self.action, Action::EntryShell(_)) {
                let names = object_type.declared().map(|property| &property.name);
                let fills_a_slot = |name: &&String| self.inputs.iter().any(|one| one.goes_by(name));
                columns.add(&object_type.id, names.filter(fills_a_slot));
            }
        }
        columns
    }
}

impl Registry {
    /// Every version that was ever published, since each one's actions are followed by its contract.
    pub async fn ever_published(store: &Store) -> Result<Vec<(String, Package)>> {
        let mut packages = Vec::new();
        for entry in versions().push("AND v.was_published = 1").map(store, entry).await? {
            let package = Self::stored_package(store, &entry).await?;
            packages.push((entry.id, package));
        }
        Ok(packages)
    }

    /// A skill that was published a moment ago must not take an unread column for a blank.
    pub fn why_not_read(&self, loaded: &Loaded) -> Option<Text> {
        let contract = loaded.skill.contract.as_ref().filter(|_| self.network.reads_on_demand())?;
        let routed = self.network.types_with_rules_or_skills();
        let column = self.network.first_unread(&contract.columns(&self.network, &routed))?;
        Some(text!("It uses {column}, which is not read from the source yet.", column))
    }
}
