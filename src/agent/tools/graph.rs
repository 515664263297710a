//! The tools that query instances and paths, with KWeaver's argument and result names.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::data::graph::{Instance, Related, View};
use crate::domain::bkn::{Condition, Hop, Network, ObjectType, joined};
use crate::domain::protocol::{Fields, ToolUse, text_of};
use crate::routing::registry::Registry;

const MAX_ROWS: usize = 10_000;
/// Rows that are held in order to be sorted or skipped.
const MAX_HELD: usize = 50_000;
const MAX_HOPS: usize = 10;
/// Over all the paths of one answer.
const MAX_STEPS: usize = 30_000;

pub struct GraphTools<'t> {
    pub view: View<'t>,
    pub registry: &'t Registry,
    pub rules: &'t [crate::routing::alert::Rule],
    pub own_run: Option<i64>,
}

#[derive(Deserialize)]
pub struct QueryInstances {
    ot_id: String,
    condition: Option<Value>,
    limit: Option<usize>,
    offset: Option<usize>,
    sort: Option<Vec<Sort>>,
    properties: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub struct QuerySubgraph {
    relation_type_paths: Vec<PathQuery>,
}

#[derive(Deserialize)]
struct PathQuery {
    object_types: Vec<PathNode>,
    relation_types: Vec<PathEdge>,
    limit: Option<usize>,
}

#[derive(Deserialize)]
struct PathNode {
    id: String,
    condition: Option<Value>,
    limit: Option<usize>,
    sort: Option<Vec<Sort>>,
}

#[derive(Deserialize)]
struct Sort {
    field: String,
    direction: Option<String>,
}

#[derive(Deserialize)]
struct PathEdge {
    relation_type_id: String,
}

impl GraphTools<'_> {
    pub async fn query_object_instance(&self, arguments: QueryInstances) -> Result<Value> {
        let object_type = self.view.network.object_type(&arguments.ot_id)?;
        let wanted = arguments.properties.unwrap_or_default();
        let sorts = arguments.sort.unwrap_or_default();
        let mut named = wanted.iter().chain(sorts.iter().map(|sort| &sort.field));
        if let Some(name) = named.find(|name| object_type.property(name).is_none()) {
            bail!(object_type.unknown_property(name));
        }
        let offset = arguments.offset.unwrap_or(0);
        ensure!(
            offset <= MAX_HELD,
            "`offset` is over the limit of {MAX_HELD}; narrow the `condition`"
        );
        let end = offset + limit(arguments.limit, 10)?;
        let condition = condition(arguments.condition.as_ref(), object_type)?;
        let mut found = self
            .matching(object_type, &condition, if sorts.is_empty() { end } else { MAX_HELD } + 1)
            .await?;
        ensure!(
            sorts.is_empty() || found.len() <= MAX_HELD,
            "more than {MAX_HELD} rows would be sorted; narrow the `condition`"
        );
        sort(&mut found, |instance| &instance.row, &sorts);
        let next_offset = (found.len() > end).then_some(end);
        let flat = |instance: Instance| {
            let mut data = labels(object_type, &instance);
            data.extend(
                instance
                    .row
                    .into_iter()
                    .filter(|(name, _)| wanted.is_empty() || wanted.contains(name)),
            );
            data
        };
        let datas: Vec<Fields> = found.into_iter().take(end).skip(offset).map(flat).collect();
        Ok(json!({"datas": datas, "has_more": next_offset.is_some(), "next_offset": next_offset}))
    }

    pub async fn query_instance_subgraph(&self, arguments: QuerySubgraph) -> Result<Value> {
        ensure!(arguments.relation_type_paths.len() <= 100, "ask for at most 100 paths");
        let (mut entries, mut steps) = (Vec::new(), 0);
        for path in &arguments.relation_type_paths {
            let entry = self.walk(path).await?;
            steps +=
                entry["total_count"].as_u64().unwrap_or(0) as usize * path.relation_types.len();
            ensure!(
                steps <= MAX_STEPS,
                "the answer is over the limit of {MAX_STEPS} relations; lower `limit`, or ask for fewer paths"
            );
            entries.push(entry);
        }
        Ok(json!({"entries": entries}))
    }

    async fn walk(&self, query: &PathQuery) -> Result<Value> {
        let started = std::time::Instant::now();
        let (network, most) = (self.view.network, limit(query.limit, 2000)?);
        ensure!(
            (1..=MAX_HOPS).contains(&query.relation_types.len()),
            "a path has 1 to {MAX_HOPS} `relation_types`"
        );
        ensure!(
            query.object_types.len() == query.relation_types.len() + 1,
            "a path has one more of `object_types` than of `relation_types`"
        );
        let first = &query.object_types[0];
        let mut here = network.object_type(&first.id)?;
        let mut starts = self
            .matching(
                here,
                &condition(first.condition.as_ref(), here)?,
                if first.sort.is_some() { MAX_ROWS } else { limit(first.limit, 1000)? },
            )
            .await?;
        arrange(&mut starts, |instance| &instance.row, first)?;

        let mut paths: Vec<Path> = starts.into_iter().map(|start| Path::at(here, start)).collect();
        for (edge, node) in query.relation_types.iter().zip(&query.object_types[1..]) {
            let fits = |hop: &Hop| {
                hop.relation.id == edge.relation_type_id && hop.far().object_type == node.id
            };
            let hop = network.hops(&here.id).into_iter().find(fits);
            let hop = hop.with_context(|| {
                format!(
                    "no relation `{}` joins `{}` and `{}`",
                    edge.relation_type_id, here.id, node.id
                )
            })?;
            let there = network.object_type(&node.id)?;
            let test = condition(node.condition.as_ref(), there)?;
            let reached = self
                .view
                .follow(hop, &paths.iter().map(|path| &path.end.row).collect::<Vec<_>>())
                .await?;
            let mut longer = Vec::new();
            // Paths that meet share their list, which is sifted once.
            let mut sifted: HashMap<*const Related, Vec<&Related>> = HashMap::new();
            for (path, related) in paths.iter().zip(&reached) {
                if let Entry::Vacant(place) = sifted.entry(related.as_ptr()) {
                    let fits = |found: &&Related| test.holds(&found.instance.row) == Ok(true);
                    let mut fitting: Vec<&Related> = related.iter().filter(fits).collect();
                    arrange(&mut fitting, |found| &found.instance.row, node)?;
                    place.insert(fitting);
                }
                for found in sifted[&related.as_ptr()].iter().take(most - longer.len()) {
                    longer.push(path.along(hop, (here, there), (*found).clone()));
                }
            }
            paths = longer;
            here = there;
        }
        Ok(subgraph(&paths, crate::domain::protocol::millis(started.elapsed())))
    }

    /// One read where the condition fixes the key; a scan otherwise.
    pub(super) async fn matching(
        &self,
        object_type: &ObjectType,
        condition: &Condition,
        limit: usize,
    ) -> Result<Vec<Instance>> {
        let pinned: Fields = object_type
            .keys
            .iter()
            .filter_map(|name| Some((name.clone(), condition.pins(name)?.clone())))
            .collect();
        let fits = |instance: &Instance| condition.holds(&instance.row) == Ok(true);
        if let Some(key) = joined(&pinned, &object_type.keys) {
            return Ok(self
                .view
                .get(&object_type.id, &key)
                .await?
                .into_iter()
                .filter(fits)
                .collect());
        }
        let (mut found, mut after) = (Vec::new(), String::new());
        while found.len() < limit {
            let page = self.view.page(&object_type.id, &after).await?;
            let Some(last) = page.last() else { break };
            after = last.key.clone();
            found.extend(page.into_iter().filter(fits).take(limit - found.len()));
        }
        Ok(found)
    }
}

/// A path so far, and the instance that it has reached.
struct Path {
    objects: Vec<Arc<Value>>,
    relations: Vec<Arc<Value>>,
    end: Instance,
}

impl Path {
    fn at(object_type: &ObjectType, start: Instance) -> Self {
        Self {
            objects: vec![object(object_type, &start).into()],
            relations: Vec::new(),
            end: start,
        }
    }

    fn along(&self, hop: Hop, (here, there): (&ObjectType, &ObjectType), found: Related) -> Self {
        let relation = json!({
            "relation_type_id": hop.relation.id,
            "relation_type_name": hop.relation.name,
            "source_object_id": instance_id(here, &self.end),
            "target_object_id": instance_id(there, &found.instance),
            "link": found.link,
        });
        Self {
            objects: [self.objects.as_slice(), &[object(there, &found.instance).into()]].concat(),
            relations: [self.relations.as_slice(), &[relation.into()]].concat(),
            end: found.instance,
        }
    }
}

fn subgraph(paths: &[Path], ms: i64) -> Value {
    let objects: Fields = (paths.iter().flat_map(|path| &path.objects))
        .map(|object| (text_of(&object["_instance_id"]), Value::clone(object)))
        .collect();
    let walked: Value = (paths.iter())
        .map(|path| json!({"relations": Vec::from_iter(path.relations.iter().map(Arc::as_ref)), "length": path.relations.len()}))
        .collect();
    json!({"objects": objects, "total_count": paths.len(), "relation_paths": walked, "overall_ms": ms})
}

pub fn shown_instance(object_type: &ObjectType, instance: &Instance) -> ToolUse {
    let condition = identity_condition(&object_type.identity(&instance.row));
    let mut data = labels(object_type, instance);
    data.extend(instance.row.clone());
    ToolUse {
        tool: super::QUERY_INSTANCES.to_owned(),
        arguments: json!({"ot_id": object_type.id, "condition": condition, "limit": 1}),
        result: json!({"datas": [data]}),
    }
}

pub fn shown_paths(
    network: &Network,
    (here, start): (&ObjectType, &Instance),
    reached: Vec<(Hop, Vec<Related>)>,
    limit: usize,
) -> Result<ToolUse> {
    let condition = identity_condition(&here.identity(&start.row));
    let start = Path::at(here, start.clone());
    let (mut queries, mut entries) = (Vec::new(), Vec::new());
    for (hop, related) in reached {
        let there = network.object_type(&hop.far().object_type)?;
        queries.push(json!({
            "object_types": [
                {"id": here.id, "condition": condition, "limit": 1},
                {"id": there.id, "limit": limit},
            ],
            "relation_types": [{
                "relation_type_id": hop.relation.id,
                "source_object_type_id": here.id,
                "target_object_type_id": there.id,
            }],
        }));
        let paths: Vec<Path> =
            related.into_iter().map(|found| start.along(hop, (here, there), found)).collect();
        entries.push(subgraph(&paths, 0));
    }
    Ok(ToolUse {
        tool: super::QUERY_SUBGRAPH.to_owned(),
        arguments: json!({"relation_type_paths": queries}),
        result: json!({"entries": entries}),
    })
}

/// The condition that each of these properties has its value.
pub fn identity_condition(identity: &Fields) -> Value {
    let leaves: Vec<Value> = identity
        .iter()
        .map(|(field, value)| json!({"field": field, "operation": "==", "value": value}))
        .collect();
    json!({"operation": "and", "sub_conditions": leaves})
}

fn condition(json: Option<&Value>, object_type: &ObjectType) -> Result<Condition> {
    let json = json.filter(|json| json.as_object().is_none_or(|fields| !fields.is_empty()));
    json.map_or(Ok(Condition::ALWAYS), |json| Condition::parse(json, object_type))
}

fn limit(asked: Option<usize>, default: usize) -> Result<usize> {
    let limit = asked.unwrap_or(default);
    ensure!((1..=MAX_ROWS).contains(&limit), "`limit` must be from 1 to {MAX_ROWS}");
    Ok(limit)
}

/// Applies a node's `sort` and `limit`.
fn arrange<T>(items: &mut Vec<T>, row: impl Fn(&T) -> &Fields, node: &PathNode) -> Result<()> {
    sort(items, row, node.sort.as_deref().unwrap_or_default());
    items.truncate(limit(node.limit, 1000)?);
    Ok(())
}

/// Blank values come last.
fn sort<T>(items: &mut [T], row: impl Fn(&T) -> &Fields, sorts: &[Sort]) {
    for sort in sorts.iter().rev() {
        let value = |item: &T| row(item).get(&sort.field).cloned().unwrap_or(Value::Null);
        let rank = |value: &Value| {
            (value.is_null(), value.is_string(), value.is_boolean(), value.is_number())
        };
        items.sort_by(|a, b| {
            let (a, b) = (value(a), value(b));
            let order = Condition::compare(&a, &b).unwrap_or(std::cmp::Ordering::Equal);
            rank(&a).cmp(&rank(&b)).then(
                if sort
                    .direction
                    .as_ref()
                    .is_some_and(|direction| direction.eq_ignore_ascii_case("desc"))
                {
                    order.reverse()
                } else {
                    order
                },
            )
        });
    }
}

fn instance_id(object_type: &ObjectType, instance: &Instance) -> String {
    format!(
        "{}-{}",
        object_type.id,
        object_type.identity(&instance.row).values().map(text_of).collect::<Vec<_>>().join("_")
    )
}

fn labels(object_type: &ObjectType, instance: &Instance) -> Fields {
    let display = Some(object_type.display(&instance.row))
        .filter(|name| !name.is_empty())
        .unwrap_or(instance.key.clone());
    Fields::from_iter([
        ("_instance_id".to_owned(), instance_id(object_type, instance).into()),
        ("_instance_identity".to_owned(), object_type.identity(&instance.row).into()),
        ("_display".to_owned(), display.into()),
    ])
}

fn object(object_type: &ObjectType, instance: &Instance) -> Value {
    let mut object = Value::from(labels(object_type, instance));
    object["object_type_id"] = object_type.id.clone().into();
    object["object_type_name"] = object_type.name.clone().into();
    object["properties"] = instance.row.clone().into();
    object
}
