//! The columns that skills use, where the network reads no others.

use super::{Action, Contract};
use crate::domain::bkn::{Columns, Network};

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
