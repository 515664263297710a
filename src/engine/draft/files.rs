//! The text of a drafted workspace's files.

use serde_json::Value;

use super::plan::{End, Names, Object, Plan, Relation};
use crate::domain::bkn::{DRAFTED, Kind};

const NOTHING_MORE: &str = "also_read: []\n";

pub fn config(source: &str, example: &Object, relations: &[Relation]) -> String {
    let id = &example.id;
    let own_ends =
        relations.iter().map(|relation| &relation.source).filter(|end| end.object_type == *id);
    let joins: Vec<&String> =
        own_ends.flat_map(|end| &end.pairs).map(|(property, _)| property).collect();
    let number = example.properties.iter().rfind(|(name, column)| {
        column.kind.is_number() && !column.is_key && !joins.contains(&name)
    });
    let when = match (number, example.properties.last()) {
        (Some((name, _)), _) => format!("{id}.{name} < 10"),
        (None, Some((name, _))) => format!("{id}.{name} == null"),
        (None, None) => "false".to_owned(),
    };
    format!(
        "# Every key is described in docs/settings.md.
version: 1
retention: {{snapshots: 7d, artifacts: 90d}}

source:
  {source}
  sync: batch

# Nothing alerts until there is a rule. Put one such as this in place of the empty list:
# alerts:
#   - id: example
#     object_type: {id}
#     when: {when}
alerts: []
"
    )
}

/// Each file of `bkn/`, with its path.
pub fn network(name: &str, plan: &Plan) -> Vec<(String, String)> {
    let mut overview = head(
        "knowledge_network",
        &Names::without(&[]).take(name, "network"),
        name,
        "columns: used\n",
    );
    overview += "# Network\n\nDrafted from the database's keys. Rename, describe and delete as you see fit.\n\n\
        With `columns: used`, a column stays in the source until a rule, a contract, a route or a relation uses it.\n\
        To have another read, list it under `also_read` in its file.\n";
    let objects = plan
        .objects
        .iter()
        .map(|object| (format!("bkn/object_types/{}.bkn", object.id), object_type(object)));
    let relations = plan
        .relations
        .iter()
        .map(|one| (format!("bkn/relation_types/{}.bkn", one.id), relation_type(one)));
    [("bkn/network.bkn".to_owned(), overview)].into_iter().chain(objects).chain(relations).collect()
}

fn object_type(Object { id, table, properties }: &Object) -> String {
    let rows = properties.iter().map(|(name, column)| {
        let kind = if column.kind == Kind::Other { "binary" } else { column.kind.as_str() };
        [name.as_str(), &column.name, kind, "", &column.name]
    });
    let keys: Vec<&str> = properties
        .iter()
        .filter(|(_, column)| column.is_key)
        .map(|(name, _)| name.as_str())
        .collect();
    let title = properties
        .iter()
        .map(|(name, _)| name.as_str())
        .find(|name| name.ends_with("name") || *name == "title");
    let display = title.or(keys.first().copied()).unwrap_or_default();
    [
        format!("{}## ObjectType: {id}\n", head("object_type", id, table, NOTHING_MORE)),
        section(
            "Data Properties",
            ["Name", "Display Name", "Type", "Description", "Mapped Field"],
            rows,
        ),
        format!("\n### Keys\n\nPrimary Keys: {}\nDisplay Key: {display}\n", keys.join(", ")),
        section("Data Source", ["Type", "ID", "Name"], [["data_view", table, table]]),
    ]
    .concat()
}

fn relation_type(Relation { id, name, link_table, source, target }: &Relation) -> String {
    let kind = if link_table.is_some() { "data_view" } else { "direct" };
    let also_read = if link_table.is_some() { NOTHING_MORE } else { "" };
    let head = head("relation_type", id, name, &format!("tags: [{DRAFTED}]\n{also_read}"));
    let mut text = format!("{head}## RelationType: {id}\n");
    text += &section(
        "Endpoint",
        ["Source", "Target", "Type"],
        [[&source.object_type, &target.object_type, kind]],
    );
    if let Some(table) = link_table {
        text += &section("Mapping View", ["Type", "ID"], [["data_view", table]]);
        text += &section("Source Mapping", ["Source Property", "View Property"], pairs(source));
        text += &section(
            "Target Mapping",
            ["View Property", "Target Property"],
            pairs(target).map(|[property, link]| [link, property]),
        );
    } else {
        let rules = pairs(source).zip(pairs(target)).map(|([from, _], [to, _])| [from, to]);
        text += &section("Mapping Rules", ["Source Property", "Target Property"], rules);
    }
    text
}

fn pairs(end: &End) -> impl Iterator<Item = [&str; 2]> {
    end.pairs.iter().map(|(property, column)| [property.as_str(), column.as_str()])
}

/// JSON's quoting is also YAML's.
fn head(kind: &str, id: &str, name: &str, more: &str) -> String {
    format!("---\ntype: {kind}\nid: {id}\nname: {}\n{more}---\n\n", Value::from(name))
}

fn section<'c, const N: usize>(
    title: &str,
    headers: [&str; N],
    rows: impl IntoIterator<Item = [&'c str; N]>,
) -> String {
    let line = |cells: [&str; N]| {
        format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
    };
    let rows: String = rows.into_iter().map(&line).collect();
    format!("\n### {title}\n\n{}{}|\n{rows}", line(headers), "|---".repeat(N))
}
