//! A network with `columns: used` leaves a column in the source until something uses it.
//!
//! Such a column is in `unread`, and not in `properties`, so no snapshot, stream, tool or screen
//! comes across it. Expressions may still name it, which is how it comes to be read.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Check, Condition, LINK, Network, Property, Relation, SKILLS};
use crate::domain::expr::Reach;
use crate::support::words::{suggest, tr};
use crate::support::yaml::Node;

/// In the frontmatter of an object type, or of a relation with a link table.
pub const ALSO_READ: &str = "also_read";
const ALL: &str = "all";

/// Properties, by the id of their object type, or of the relation whose link table has them.
#[derive(Clone, Debug, Default)]
pub struct Columns(BTreeMap<String, OfTable>);

#[derive(Clone, Debug, Default, Serialize)]
struct OfTable {
    all: bool,
    names: BTreeSet<String>,
}

impl Columns {
    pub fn add<'n>(&mut self, table: &str, names: impl IntoIterator<Item = &'n String>) {
        self.0.entry(table.to_owned()).or_default().names.extend(names.into_iter().cloned());
    }

    fn add_all(&mut self, table: &str) {
        self.0.entry(table.to_owned()).or_default().all = true;
    }

    pub fn extend(&mut self, more: &Self) {
        for (table, columns) in &more.0 {
            self.add(table, &columns.names);
            if columns.all {
                self.add_all(table);
            }
        }
    }

    fn has(&self, table: &str, name: &str) -> bool {
        self.0.get(table).is_some_and(|columns| columns.all || columns.names.contains(name))
    }

    /// Those that expressions about an instance of `object_type` reach.
    pub fn add_reached(&mut self, network: &Network, object_type: &str, reach: &Reach) {
        let mut rows = vec![(vec![object_type], object_type)];
        for hop in network.hops(object_type) {
            let relation = hop.relation.id.as_str();
            rows.push((vec![relation], &hop.far().object_type));
            rows.extend(hop.relation.link.as_ref().map(|_| (vec![relation, LINK], relation)));
        }
        for (row, table) in rows {
            let agrees = |path: &&Vec<String>| path.iter().zip(&row).all(|(a, b)| a == b);
            self.add(
                table,
                reach.named.iter().filter(agrees).filter_map(|path| path.get(row.len())),
            );
            if reach.whole.iter().filter(agrees).any(|path| path.len() <= row.len()) {
                self.add_all(table);
            }
        }
    }

    fn add_tested(&mut self, object_type: &str, condition: &Condition) {
        match condition {
            Condition::All(parts) | Condition::Any(parts) => {
                parts.iter().for_each(|part| self.add_tested(object_type, part));
            }
            Condition::Leaf { field, .. } | Condition::Pattern { field, .. } => {
                self.add(object_type, [field]);
            }
        }
    }

    /// `known` is None for a link table, whose columns only the source knows.
    pub(super) fn add_listed(&mut self, table: &str, list: &Node, known: Option<&[Property]>) {
        if !list.is_list() {
            match list.text().as_deref() {
                Some(ALL) => self.add_all(table),
                _ => list.problem(tr!("give a list such as `[city, country]`, or `all`")),
            }
            return;
        }
        for item in list.items() {
            let Some(name) = item.text() else { continue };
            if let Some(known) = known.filter(|known| !known.iter().any(|one| one.name == name)) {
                let remedy = suggest(&name, known.iter().map(|property| property.name.as_str()));
                item.problem(tr!(
                    "`{table}` has no property `{name}`; {remedy}",
                    table,
                    name,
                    remedy
                ));
            }
            self.add(table, [&name]);
        }
    }

    /// Sorts a table's columns into those that are among these, and the rest.
    fn part(&self, table: &str, read: &mut Vec<Property>, unread: &mut Vec<Property>) {
        read.append(unread);
        read.sort_by(|a, b| (a.line, &a.name).cmp(&(b.line, &b.name)));
        unread.extend(read.extract_if(.., |property| !self.has(table, &property.name)));
    }
}

impl Network {
    pub fn reads_on_demand(&self) -> bool {
        self.in_use.is_some()
    }

    /// Adds to `listed` what the network itself uses, and leaves the rest unread.
    pub(super) fn read_only_what_is_used(&mut self, listed: Columns) {
        let mut used = listed;
        used.add_all(SKILLS);
        for object_type in self.business_types() {
            used.add(&object_type.id, object_type.keys.iter().chain(&object_type.display_key));
        }
        for relation in &self.relations {
            for end in [&relation.source, &relation.target] {
                used.add(&end.object_type, &end.properties);
                used.add(&relation.id, &end.link_columns);
                // A binding is written back with all that its row holds.
                if end.object_type == SKILLS {
                    used.add_all(&relation.id);
                }
            }
        }
        for trigger in &self.triggers {
            used.add_tested(&trigger.object_type, &trigger.condition);
            for precondition in &trigger.preconditions {
                if let Check::Property(condition) = &precondition.check {
                    used.add_tested(&trigger.object_type, condition);
                }
            }
        }
        self.in_use = Some(used);
        self.set_unused_aside();
    }

    pub fn read_also(&mut self, more: &Columns) {
        self.in_use.iter_mut().for_each(|used| used.extend(more));
        self.set_unused_aside();
    }

    pub fn set_unused_aside(&mut self) {
        let Some(used) = &self.in_use else { return };
        for object_type in self.object_types.values_mut() {
            used.part(&object_type.id, &mut object_type.properties, &mut object_type.unread);
        }
        for relation in &mut self.relations {
            if let Some(link) = &mut relation.link {
                used.part(&relation.id, &mut link.columns, &mut link.unread);
            }
        }
    }

    /// What is asked of a relation's link table, and is not among the columns that the source has.
    pub fn unknown_link_columns(&self, relation: &Relation) -> Vec<&String> {
        let columns = || relation.link.iter().flat_map(|link| &link.columns);
        let used = self.in_use.as_ref().and_then(|used| used.0.get(&relation.id));
        let names = used.into_iter().flat_map(|used| &used.names);
        names.filter(|name| !columns().any(|column| column.name == **name)).collect()
    }

    /// With every column that it declares, for writing to the source.
    pub fn whole(&self) -> Self {
        let (mut whole, mut all) = (self.clone(), Columns::default());
        self.tables().iter().for_each(|table| all.add_all(table.id));
        whole.read_also(&all);
        whole
    }

    /// With no trace of the unread columns, for expressions that cannot have them read.
    pub fn as_read(&self) -> Self {
        let mut network = self.clone();
        network.object_types.values_mut().for_each(|object_type| object_type.unread.clear());
        let links = network.relations.iter_mut().flat_map(|relation| &mut relation.link);
        links.for_each(|link| link.unread.clear());
        network
    }

    /// The first of `wanted` that is left in the source, as `table.property`.
    pub fn first_unread(&self, wanted: &Columns) -> Option<String> {
        let types = self.object_types.values().map(|found| (&found.id, &found.unread));
        let links = self
            .relations
            .iter()
            .filter_map(|found| Some((&found.id, &found.link.as_ref()?.unread)));
        types.chain(links).find_map(|(table, unread)| {
            let property = unread.iter().find(|property| wanted.has(table, &property.name))?;
            Some(format!("{table}.{}", property.name))
        })
    }

    /// Whether expressions about `object_type` would find a blank where the source has a value.
    pub fn leaves_unread(&self, object_type: &str, expression: &str) -> bool {
        self.reads_on_demand() && {
            let mut wanted = Columns::default();
            wanted.add_reached(self, object_type, &Reach::of([expression]));
            self.first_unread(&wanted).is_some()
        }
    }

    /// What is read of the link tables, whether or not the source has been asked for their columns.
    pub(super) fn link_columns_in_use(&self) -> String {
        let Some(used) = &self.in_use else { return String::new() };
        let links = self.relations.iter().filter(|relation| relation.link.is_some());
        links.map(|relation| serde_json::json!(used.0.get(&relation.id)).to_string()).collect()
    }
}

#[test]
fn an_expression_reads_the_columns_that_it_can_reach() {
    use super::{End, Kind, LinkTable, ObjectType, Place};

    let properties =
        |names: &str| names.split(' ').map(|name| Property::of_column(name, Kind::Text)).collect();
    let mut network = Network::default();
    for (id, unread) in [("part", "a b"), ("vendor", "a c"), ("staff", "a")] {
        let object_type = ObjectType {
            id: id.into(),
            name: String::new(),
            description: String::new(),
            table: id.into(),
            properties: Vec::new(),
            unread: properties(unread),
            keys: Vec::new(),
            display_key: None,
            place: Place::default(),
        };
        network.object_types.insert(id.into(), object_type);
    }
    let end = |id: &str| End { object_type: id.into(), ..End::default() };
    network.relations.push(Relation {
        id: "offers".into(),
        name: String::new(),
        description: String::new(),
        source: end("part"),
        target: end("vendor"),
        link: Some(LinkTable { table: "o".into(), columns: Vec::new(), unread: properties("a d") }),
        place: Place::default(),
    });
    network.in_use = Some(Columns::default());

    for (expression, read) in [
        ("part.a > 0 and 'part.b' != ''", "part.a"),
        ("(part.b ?? 0) + 1", "part.b"),
        ("part['b'] == null", "part.b"),
        ("$root.part.a", "part.a"),
        ("`${part.a}`", "part.a"),
        ("d(part.a).isBefore(part.b)", "part.a part.b"),
        ("len(offers) > 0 and offers[0] != null", ""),
        ("offers[len(offers) - 1].c", "vendor.c"),
        ("sum(map(offers, #._link.d))", "offers.d"),
        ("filter(offers as o, o.a > part.b)[0]._link.a", "part.b vendor.a offers.a"),
        ("some(offers as part, part.a > 0)", "vendor.a"),
        ("(part.a ? offers[0] : null).c", "part.a vendor.c"),
        ("best.c", "vendor.c"),
        ("{row: part}", "part.a part.b"),
        ("part[part.a]", "part.a part.b"),
        ("len(values(part))", "part.a part.b"),
        ("x = part; x.a", "part.a part.b"),
        ("best._link", "offers.a offers.d"),
        ("best", "vendor.a vendor.c offers.a offers.d"),
        ("keys($root)", "part.a part.b vendor.a vendor.c offers.a offers.d"),
    ] {
        let (mut reach, mut wanted) = (Reach::default(), Columns::default());
        reach.add_let("best", "offers[0]");
        reach.add(expression);
        wanted.add_reached(&network, "part", &reach);
        let mut widened = network.clone();
        widened.read_also(&wanted);
        let tables = widened.tables();
        let names = tables.iter().flat_map(|table| {
            table.properties.iter().map(|property| format!("{}.{}", table.id, property.name))
        });
        assert_eq!(names.collect::<Vec<_>>().join(" "), read, "{expression}");
    }
}
