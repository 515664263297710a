//! The business knowledge network: KWeaver's BKN 2.0 files, read into plain data.

mod action;
mod columns;
mod condition;
mod definitions;
mod fold;
mod kind;
mod load;
mod markdown;
mod projection;
mod sections;
mod table;

use indexmap::IndexMap;
use serde_json::Value;

use crate::domain::expr::{Shape, Shapes};
use crate::domain::protocol::{Fields, Severity, Target, text_of};
use crate::support::words::{suggest, tr};

pub use action::{Check, Precondition, Schedule};
pub use columns::Columns;
pub use condition::Condition;
pub use fold::{Fold, Matching};
pub use kind::Kind;
pub use projection::{AHEAD, DUE_DATES, LATE_ORDER, MARGIN, NEEDED, Projection, Rows};
pub use table::Table;

/// The object type that stands for the skill registry, and has no table.
pub const SKILLS: &str = "skills";

/// In a related row, the row of the link table that leads to it.
const LINK: &str = "_link";

/// The tag of a relation that `init` wrote. It goes when an object type that it joins is deleted.
pub const DRAFTED: &str = "drafted";

#[derive(Clone, Debug, Default)]
pub struct Network {
    pub id: String,
    pub name: String,
    pub object_types: IndexMap<String, ObjectType>,
    pub relations: Vec<Relation>,
    /// The enabled action types that have a trigger condition.
    pub triggers: Vec<Trigger>,
    /// The ids of the object types that the config has a rule for.
    pub watched: Vec<String>,
    pub projection: Option<std::sync::Arc<Projection>>,
    /// None where every column is read.
    in_use: Option<Columns>,
    /// The layout before the state added the columns that it uses. None where it adds none.
    pub layout_by_files: Option<String>,
}

/// Where something is written, for messages.
#[derive(Clone, Debug, Default)]
pub struct Place {
    pub file: String,
    pub line: usize,
}

#[derive(Clone, Debug)]
pub struct ObjectType {
    pub id: String,
    pub name: String,
    pub description: String,
    pub table: String,
    pub properties: Vec<Property>,
    /// Declared, but left in the source since nothing uses them.
    pub unread: Vec<Property>,
    pub keys: Vec<String>,
    pub display_key: Option<String>,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub struct Property {
    pub name: String,
    pub display_name: String,
    pub kind: Kind,
    pub description: String,
    pub column: String,
    pub line: usize,
}

#[derive(Clone, Debug)]
pub struct Relation {
    pub id: String,
    pub name: String,
    pub description: String,
    pub source: End,
    pub target: End,
    pub link: Option<LinkTable>,
    pub place: Place,
}

/// One end of a relation. Its properties equal those of the other end, or else its link columns.
#[derive(Clone, Debug, Default)]
pub struct End {
    pub object_type: String,
    pub properties: Vec<String>,
    pub link_columns: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct LinkTable {
    pub table: String,
    /// From the source; empty until it has been asked.
    pub columns: Vec<Property>,
    pub unread: Vec<Property>,
}

#[derive(Clone, Debug)]
pub struct Trigger {
    pub id: String,
    pub object_type: String,
    pub condition: Condition,
    pub severity: Severity,
    pub requires_approval: bool,
    pub preconditions: Vec<Precondition>,
    pub schedule: Option<Schedule>,
    pub place: Place,
}

/// A relation, walked one way.
#[derive(Clone, Copy, Debug)]
pub struct Hop<'n> {
    pub relation: &'n Relation,
    pub outgoing: bool,
}

impl<'n> Hop<'n> {
    pub fn near(self) -> &'n End {
        if self.outgoing { &self.relation.source } else { &self.relation.target }
    }

    pub fn far(self) -> &'n End {
        self.reversed().near()
    }

    pub fn reversed(self) -> Self {
        Self { outgoing: !self.outgoing, ..self }
    }

    pub fn leads_to_skills(self) -> bool {
        self.far().object_type == SKILLS
    }
}

impl Network {
    pub fn object_type(&self, id: &str) -> anyhow::Result<&ObjectType> {
        self.object_types.get(id).ok_or_else(|| {
            let remedy = suggest(id, self.object_types.keys().map(String::as_str));
            anyhow::anyhow!(tr!("unknown object type `{id}`; {remedy}", id, remedy))
        })
    }

    /// The object types whose instances come from the source.
    pub fn business_types(&self) -> impl Iterator<Item = &ObjectType> {
        self.object_types.values().filter(|object_type| object_type.id != SKILLS)
    }

    /// The types that a person's key may belong to.
    pub fn types_for(&self, target: &Target) -> anyhow::Result<Vec<&ObjectType>> {
        match &target.object_type {
            Some(id) => Ok(vec![self.object_type(id)?]),
            None => Ok(self.business_types().collect()),
        }
    }

    /// Each relation that touches a type, walked away from it. One from a type to itself leads to its targets.
    pub fn hops<'n>(&'n self, object_type: &str) -> Vec<Hop<'n>> {
        let touching = self
            .relations
            .iter()
            .filter(|r| r.source.object_type == object_type || r.target.object_type == object_type);
        touching
            .map(|relation| Hop { relation, outgoing: relation.source.object_type == object_type })
            .collect()
    }

    /// The relations that bind a type to skills, direct ones first.
    pub fn skill_hops(&self, object_type: &str) -> Vec<Hop<'_>> {
        let mut hops = self.hops(object_type);
        hops.retain(|hop| hop.leads_to_skills());
        hops.sort_by_key(|hop| hop.relation.link.is_some());
        hops
    }

    /// Whether its bindings are kept in the state, as the source has no place for them.
    pub fn binds_in_state(&self, object_type: &str) -> bool {
        self.skill_hops(object_type).is_empty()
    }

    /// The business types by how likely it is that a route means them: those with a relation to
    /// skills, those with a rule, and the rest.
    pub fn types_by_likelihood(&self) -> [Vec<&ObjectType>; 3] {
        let (others, linked): (Vec<_>, _) =
            self.business_types().partition(|object_type| self.binds_in_state(&object_type.id));
        let (watched, rest) = others.into_iter().partition(|object_type| {
            self.watched.contains(&object_type.id)
                || self.triggers.iter().any(|trigger| trigger.object_type == object_type.id)
        });
        [linked, watched, rest]
    }

    /// By id.
    pub fn types_with_rules_or_skills(&self) -> Vec<String> {
        let [linked, watched, _] = self.types_by_likelihood();
        linked.iter().chain(&watched).map(|object_type| object_type.id.clone()).collect()
    }

    /// The types that routes are likeliest to mean.
    pub fn routed_types(&self) -> Vec<&ObjectType> {
        self.types_by_likelihood().into_iter().find(|types| !types.is_empty()).unwrap_or_default()
    }

    /// What an expression about an instance of this type may read.
    pub fn scope(&self, object_type: &ObjectType) -> Shapes {
        let alert = [
            ("id", Shape::Number),
            ("rule", Shape::Text),
            ("severity", Shape::Text),
            ("level", Shape::Number),
            ("threshold", Shape::Number),
        ];
        let mut itself = shapes(object_type.declared());
        let figures = ["run", "left", "due_in"].map(|name| (name.to_owned(), Shape::Number));
        let next_order = figures.into_iter().chain([("number".to_owned(), Shape::Text)]).collect();
        itself.entry("_awaited".to_owned()).or_insert(Shape::Number);
        itself.entry("_next_order".to_owned()).or_insert(Shape::Object(next_order));
        let mut scope = Shapes::from([
            (object_type.id.clone(), Shape::Object(itself)),
            (
                "alert".to_owned(),
                Shape::Object(alert.map(|(name, shape)| (name.to_owned(), shape)).into()),
            ),
        ]);
        for hop in self.hops(&object_type.id) {
            let Some(far) = self.object_types.get(&hop.far().object_type) else { continue };
            let mut related = shapes(far.declared());
            related.insert("_reserved".to_owned(), Shape::Number);
            related.insert(NEEDED.to_owned(), Shape::Number);
            related.extend(hop.relation.link.iter().map(|link| {
                (LINK.to_owned(), Shape::Object(shapes(link.columns.iter().chain(&link.unread))))
            }));
            scope.insert(hop.relation.id.clone(), Shape::List(Box::new(Shape::Object(related))));
        }
        scope.entry(AHEAD.to_owned()).or_insert_with(projection::ahead_shape);
        scope
    }

    /// Whether `ahead` is ours in expressions about this type, and not a name of the user's.
    pub fn has_ahead(&self, object_type: &str) -> bool {
        object_type != AHEAD && self.hops(object_type).iter().all(|hop| hop.relation.id != AHEAD)
    }

    pub fn projection_of(&self, object_type: &str) -> Option<&Projection> {
        self.projection.as_deref().filter(|projection| projection.object_type == object_type)
    }
}

fn shapes<'p>(properties: impl Iterator<Item = &'p Property>) -> Shapes {
    properties.map(|property| (property.name.clone(), property.kind.shape())).collect()
}

impl ObjectType {
    pub fn property(&self, name: &str) -> Option<&Property> {
        self.properties.iter().find(|property| property.name == name)
    }

    /// Read or not.
    pub fn declared(&self) -> impl Iterator<Item = &Property> {
        self.properties.iter().chain(&self.unread)
    }

    pub fn unknown_property(&self, name: &str) -> String {
        if self.unread.iter().any(|property| property.name == name) {
            return tr!(
                "`{id}.{name}` stays in the source, as nothing uses it; to have it read, list it \
                 under `also_read` in {file}",
                id = self.id,
                name,
                file = self.place.file
            );
        }
        let remedy = suggest(name, self.properties.iter().map(|property| property.name.as_str()));
        tr!("`{table}` has no property `{name}`; {remedy}", table = self.id, name, remedy)
    }

    /// The primary key's properties and values.
    pub fn identity(&self, row: &Fields) -> Fields {
        self.keys
            .iter()
            .map(|name| (name.clone(), row.get(name).cloned().unwrap_or(Value::Null)))
            .collect()
    }

    /// The name that people know an instance by; empty if it has none beside its key.
    pub fn display(&self, row: &Fields) -> String {
        let name =
            self.display_key.as_ref().filter(|name| self.keys != std::slice::from_ref(*name));
        name.and_then(|name| row.get(name)).map(text_of).unwrap_or_default()
    }
}

impl Property {
    /// A column that no BKN file describes.
    pub fn of_column(column: &str, kind: Kind) -> Self {
        let name = column.to_owned();
        Self {
            column: name.clone(),
            name,
            display_name: String::new(),
            kind,
            description: String::new(),
            line: 1,
        }
    }
}

/// The values of `names` as one text, as in an instance's key. None if any is blank.
pub fn joined(row: &Fields, names: &[String]) -> Option<String> {
    let parts = names.iter().map(|name| row.get(name).map(text_of).filter(|text| !text.is_empty()));
    Some(parts.collect::<Option<Vec<_>>>()?.join("/"))
}

pub fn ambiguous<'n>(key: &str, types: impl Iterator<Item = &'n ObjectType>) -> String {
    let types = types.map(|object_type| object_type.id.as_str()).collect::<Vec<_>>().join(", ");
    tr!("`{key}` is a key of several object types ({types}); choose one with --type", key, types)
}

impl Relation {
    /// Whether a filter's `name=` means the value that this direct relation joins on.
    pub fn goes_by(&self, name: &str) -> bool {
        let mut names =
            [&self.id, &self.target.object_type].into_iter().chain(&self.source.properties);
        self.link.is_none() && names.any(|known| known.eq_ignore_ascii_case(name))
    }
}
