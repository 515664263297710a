//! What a name in a filter or a sort stands for, and its value for each instance.

use anyhow::{Result, bail};
use serde_json::Value;

use super::{Reads, Rule, scopes};
use crate::data::graph::{BATCH, Instance, View};
use crate::domain::bkn::{Network, ObjectType, Property};
use crate::domain::expr::{Expr, Shape};
use crate::support::words::{suggest, tr};

/// Both stand for the days until a projected instance runs out, unless the user has the name.
const RUNS_OUT: [&str; 2] = ["runs_out", "days"];

/// Names that every list of alerts has, for whoever misspells one.
const ALSO_SUGGESTED: [&str; 7] = ["severity", "level", "age", "state", "stage", "owner", "route"];

pub enum Column<'n> {
    Key,
    Name,
    Property(&'n Property),
    /// A rule's own column, or a figure of the projection.
    Worked(Box<Expr>),
}

impl<'n> Column<'n> {
    /// A title such as `Days left / 可用天数` goes by `days_left`, `可用天数` and `days`. A relation
    /// goes by the property that it joins on.
    pub fn find<'r>(
        network: &Network,
        object_type: &'n ObjectType,
        rules: impl IntoIterator<Item = &'r Rule>,
        name: &str,
    ) -> Result<Option<Self>> {
        let name = &as_typed(name);
        let rules = rules.into_iter().filter(|rule| rule.object_type == object_type.id);
        let of_rules = Vec::from_iter(rules.flat_map(|rule| &rule.columns));
        let titled = |fits: &dyn Fn(&str) -> bool| {
            let found = of_rules.iter().find(|(title, _)| spellings(title).any(|half| fits(&half)));
            found.map(|(_, column)| Self::Worked(Box::new(column.clone())))
        };
        let property = |fits: &dyn Fn(&Property) -> bool| {
            object_type.properties.iter().find(|property| fits(property)).map(Self::Property)
        };
        let relations = network.relations.iter().filter(|relation| relation.goes_by(name));
        let joined = relations
            .filter(|relation| relation.source.object_type == object_type.id)
            .find_map(|relation| relation.source.properties.first());
        let found = titled(&|title| title == name)
            .or_else(|| property(&|property| Some(&property.name) == joined))
            .or_else(|| property(&|property| as_typed(&property.name) == *name))
            .or_else(|| (name == "key").then_some(Self::Key))
            .or_else(|| (name == "name").then_some(Self::Name))
            .or_else(|| property(&|found| spellings(&found.display_name).any(|it| it == *name)))
            .or_else(|| titled(&|title| title.split('_').next() == Some(name)));
        // Such a column would match no row, and its negation every row.
        let unread = object_type.unread.iter().find(|unread| as_typed(&unread.name) == *name);
        if let (None, Some(unread)) = (&found, unread) {
            bail!(object_type.unknown_property(&unread.name));
        }
        Ok(found.or_else(|| Self::projected(network, object_type, name)))
    }

    fn projected(network: &Network, object_type: &ObjectType, name: &str) -> Option<Self> {
        network.projection_of(&object_type.id).filter(|_| RUNS_OUT.contains(&name))?;
        let days = Expr::compile("ahead.out_in", &network.scope(object_type), &Shape::Any);
        days.ok().map(|days| Self::Worked(Box::new(days)))
    }

    /// In the order of `instances`. A value that cannot be worked out is null.
    pub async fn values(
        &self,
        view: &View<'_>,
        object_type: &ObjectType,
        instances: &[Instance],
    ) -> Result<Vec<Value>> {
        let each = |value: &dyn Fn(&Instance) -> Value| Ok(instances.iter().map(value).collect());
        match self {
            Self::Key => each(&|instance| instance.key.as_str().into()),
            Self::Name => each(&|instance| object_type.display(&instance.row).into()),
            Self::Property(property) => {
                each(&|instance| instance.row.get(&property.name).cloned().unwrap_or_default())
            }
            Self::Worked(column) => {
                let (reads, mut values) = (Reads::of([&**column]), Vec::new());
                for batch in instances.chunks(BATCH) {
                    let scopes = scopes(view, object_type, batch, &reads, None).await?;
                    values.extend(scopes.map(|_, scope| column.value(scope).unwrap_or_default()));
                }
                Ok(values)
            }
        }
    }

    /// The error for a name that none of these types has.
    pub fn unknown(name: &str, types: &[&ObjectType], rules: &[Rule]) -> anyhow::Error {
        let titles = rules.iter().flat_map(|rule| &rule.columns);
        let properties = types.iter().flat_map(|object_type| &object_type.properties);
        let known: Vec<String> = (titles.filter_map(|(title, _)| spellings(title).next()))
            .chain(properties.map(|property| property.name.clone()))
            .chain(ALSO_SUGGESTED.map(str::to_owned))
            .collect();
        let remedy = suggest(name, known.iter().map(String::as_str));
        anyhow::anyhow!(tr!("there is no column `{name}`; {remedy}", name, remedy))
    }
}

/// One for each language of a title.
fn spellings(title: &str) -> impl Iterator<Item = String> {
    title.split(" / ").map(as_typed)
}

fn as_typed(title: &str) -> String {
    let words = title.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_").to_lowercase()
}
