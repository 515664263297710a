//! Reads instances and follows relations, at one version.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, anyhow, bail};
use futures::TryStreamExt;

use super::{Instance, Related, rows};
use crate::bkn::{Hop, Network, ObjectType, SKILLS, Table, ambiguous, joined};
use crate::protocol::{Fields, Target, Window};
use crate::source::Session;
use crate::store::{Filter, Query, Row, Store, sql};
use crate::words::tr;

/// How many keys one query looks up.
pub const BATCH: usize = 250;

pub struct View<'e> {
    pub store: &'e Store,
    pub network: &'e Network,
    pub version: i64,
    /// Tables read straight from the source, which stand in for the snapshot's.
    current: HashMap<String, Vec<Instance>>,
}

impl<'e> View<'e> {
    pub fn at(store: &'e Store, network: &'e Network, version: i64) -> Self {
        Self { store, network, version, current: HashMap::new() }
    }

    /// Answers for `table` as the source has it now, from memory.
    pub async fn read_current(
        &mut self,
        source: &mut Session,
        table: &Table<'_>,
    ) -> Result<&[Instance]> {
        let keyed = |row| {
            std::future::ready(Ok(joined(&row, &table.keys).map(|key| Instance { key, row })))
        };
        let rows =
            source.select(table, &Fields::new()).await?.try_filter_map(keyed).try_collect().await?;
        Ok(self.current.entry(table.id.to_owned()).insert_entry(rows).into_mut())
    }

    /// As [`Self::read_current`], for only the rows that `hop` leads to from these.
    pub async fn read_current_along(
        &mut self,
        source: &mut Session,
        hop: Hop<'_>,
        from: &[Fields],
    ) -> Result<()> {
        let (near, far) = (hop.near(), hop.far());
        let mut ends = (from.to_vec(), &near.properties);
        if let Some(table) = hop.relation.link_table() {
            let links = self.read_matching(source, &table, &near.link_columns, ends).await?;
            ends = (links, &far.link_columns);
        }
        if far.object_type != SKILLS {
            let network = self.network;
            let table = network.table_of(network.object_type(&far.object_type)?);
            self.read_matching(source, &table, &far.properties, ends).await?;
        }
        Ok(())
    }

    /// The rows of `table` whose `own` properties equal `theirs` in one of `rows`.
    async fn read_matching(
        &mut self,
        source: &mut Session,
        table: &Table<'_>,
        own: &[String],
        (mut rows, theirs): (Vec<Fields>, &Vec<String>),
    ) -> Result<Vec<Fields>> {
        let mut asked = HashSet::new();
        rows.retain(|row| joined(row, theirs).is_some_and(|value| asked.insert(value)));
        let filter = |row: &Fields| {
            own.iter().cloned().zip(theirs.iter().map(|name| row[name].clone())).collect()
        };
        let found = source.find_any(table, &rows.iter().map(filter).collect::<Vec<_>>()).await?;
        let current = self.current.entry(table.id.to_owned()).or_default();
        let keyed =
            |row: &Fields| Some(Instance { key: joined(row, &table.keys)?, row: row.clone() });
        current.extend(found.iter().filter_map(keyed));
        // In the snapshot's order. Two relations may lead to one row.
        current.sort_by(|a, b| a.key.cmp(&b.key));
        current.dedup_by(|a, b| a == b && !table.is_link);
        Ok(found)
    }

    fn rows_of(&self, kind: &str, columns: &str) -> Query {
        rows::all(kind, self.version, columns)
    }

    fn listed<'k>(&self, kind: &str, keys: impl IntoIterator<Item = &'k str>) -> Query {
        let mut query = sql!("SELECT listed.value FROM", kind, self.version);
        let list = query.bind_list("listed", keys);
        query.push(list)
    }

    async fn instances(&self, keys: Query) -> Result<Vec<Instance>> {
        let read = |row: &Row| {
            let (key, row) = (row.get("key")?, row.json::<Option<Fields>>("data")?);
            Ok(row.map(|row| Instance { key, row }))
        };
        Ok(rows::by_key(keys).map(self.store, read).await?.into_iter().flatten().collect())
    }

    pub async fn get(&self, object_type: &str, key: &str) -> Result<Option<Instance>> {
        let newest = rows::newest_at(object_type, self.version, key)
            .first(self.store)
            .await?
            .context("no answer")?;
        match newest.json::<Option<Fields>>("data")? {
            None if newest.get::<Option<i64>>("later")?.is_some() => {
                Ok(self.instances(self.listed(object_type, [key])).await?.pop())
            }
            row => Ok(row.map(|row| Instance { key: key.to_owned(), row })),
        }
    }

    /// The one instance that a person's key stands for. Where types share it, those that are routed come first.
    pub async fn resolve(
        &self,
        target: &Target,
        is_routed: impl Fn(&ObjectType) -> bool,
    ) -> Result<(&'e ObjectType, Instance)> {
        let mut found = Vec::new();
        for object_type in self.network.types_for(target)? {
            found.extend(
                self.get(&object_type.id, &target.key)
                    .await?
                    .map(|instance| (object_type, instance)),
            );
        }
        if found.iter().any(|(object_type, _)| is_routed(object_type)) {
            found.retain(|(object_type, _)| is_routed(object_type));
        }
        if found.len() > 1 {
            bail!(ambiguous(&target.key, found.iter().map(|(object_type, _)| *object_type)));
        }
        found.pop().ok_or_else(|| {
            anyhow!(tr!(
                "`{key}` is not in snapshot {version}; check the spelling, or run `build` if it is new",
                key = target.key,
                version = self.version
            ))
        })
    }

    /// Up to [`BATCH`] instances, in key order, from just past `after`.
    pub async fn page(&self, object_type: &str, after: &str) -> Result<Vec<Instance>> {
        let mut query = self.rows_of(object_type, "key, data");
        let after = query.bind(after);
        query
            .push(format!("AND key > {after} ORDER BY key LIMIT {BATCH}"))
            .map(self.store, instance)
            .await
    }

    /// A window of the instances whose key or values match, and how many match.
    pub async fn search(
        &self,
        object_type: &str,
        filter: &Filter,
        window: Window,
    ) -> Result<(Vec<Instance>, i64)> {
        let properties = &self.network.object_type(object_type)?.properties;
        let field = |query: &mut Query, name: &str| {
            let relations = self.network.relations.iter();
            let mut relations = relations.filter(|own| own.source.object_type == object_type);
            let joined = relations.find(|own| own.goes_by(name)).map(|own| &own.source.properties);
            let name = joined.and_then(|own| own.first()).map_or(name, String::as_str);
            let property = properties.iter().find(|own| own.name.eq_ignore_ascii_case(name));
            let value = property.map(|own| value_of(query, &own.name));
            value.or_else(|| (name == "key").then(|| "key".to_owned()))
        };
        let matching = |columns| {
            let mut query = self.rows_of(object_type, columns);
            if filter.is_empty() {
                return query;
            }
            // The values alone: a row's JSON also holds the names of its properties.
            let values = properties.iter().map(|own| value_of(&mut query, &own.name));
            let values: String =
                values.map(|own| format!(" || ' ' || COALESCE({own}, '')")).collect();
            // A parameter that no term uses would be refused.
            query = query.push(format!("AND (1 = 1 OR (key{values}) = '')"));
            filter.narrow(query, &format!("LOWER(key{values})"), field)
        };
        let rows = matching("key, data")
            .push("ORDER BY key")
            .window(window)
            .map(self.store, instance)
            .await?;
        Ok((rows, matching("COUNT(*)").count(self.store).await?))
    }

    pub async fn by_keys(
        &self,
        object_type: &ObjectType,
        keys: &HashSet<String>,
    ) -> Result<Vec<Instance>> {
        self.find(&self.network.table_of(object_type), &object_type.keys, keys).await
    }

    /// The rows of `table` whose `properties`, joined, are among `values`.
    pub async fn find(
        &self,
        table: &Table<'_>,
        properties: &[String],
        values: &HashSet<String>,
    ) -> Result<Vec<Instance>> {
        if let Some(rows) = self.current.get(table.id) {
            let wanted = |found: &&Instance| {
                joined(&found.row, properties).is_some_and(|value| values.contains(&value))
            };
            return Ok(rows.iter().filter(wanted).cloned().collect());
        }
        if values.is_empty() {
            return Ok(Vec::new());
        }
        let keys =
            match (properties == table.keys, values.iter().next().filter(|_| values.len() == 1)) {
                (true, Some(key)) => {
                    return Ok(self.get(table.id, key).await?.into_iter().collect());
                }
                (true, None) => self.listed(table.id, values.iter().map(String::as_str)),
                (false, _) => self.join_entries(table, properties).and_in("j.value", values),
            };
        let mut found = self.instances(keys).await?;
        found.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(found)
    }

    /// The keys of the rows that fill in `properties`, in the column `value`.
    fn join_entries(&self, table: &Table, properties: &[String]) -> Query {
        let select = "SELECT j.key AS value FROM graph_joins j
                       WHERE j.kind = $1 AND j.columns = $3 AND j.valid_from <= $2 AND j.valid_to > $2";
        sql!(select, table.id, self.version, properties.join(","))
    }

    /// How many rows of `table` fill in `properties`, which some relation must join on.
    pub async fn count_filled(&self, table: &Table<'_>, properties: &[String]) -> Result<i64> {
        let query = if properties == table.keys {
            self.rows_of(table.id, "COUNT(*)")
        } else {
            self.join_entries(table, properties).wrap("SELECT COUNT(*) FROM (", ") filled")
        };
        query.count(self.store).await
    }

    /// For each row of `from`, what lies at the other end of `hop`. A skill comes as the id that the data names.
    pub async fn follow(&self, hop: Hop<'_>, from: &[&Fields]) -> Result<Vec<Vec<Related>>> {
        let (near, far) = (hop.near(), hop.far());
        let starts: Vec<Option<String>> =
            from.iter().map(|row| joined(row, &near.properties)).collect();
        let values: HashSet<String> = starts.iter().flatten().cloned().collect();

        // Each start leads to values at the far end, through a link row or by itself.
        let mut leads: HashMap<String, Vec<(String, Option<Fields>)>> = HashMap::new();
        match hop.relation.link_table() {
            None => {
                leads.extend(values.into_iter().map(|value| (value.clone(), vec![(value, None)])))
            }
            Some(table) => {
                for link in self.find(&table, &near.link_columns, &values).await? {
                    if let (Some(start), Some(end)) = (
                        joined(&link.row, &near.link_columns),
                        joined(&link.row, &far.link_columns),
                    ) {
                        leads.entry(start).or_default().push((end, Some(link.row)));
                    }
                }
            }
        }

        let ends: HashSet<String> = leads.values().flatten().map(|(end, _)| end.clone()).collect();
        let mut reached: HashMap<String, Vec<Instance>> = HashMap::new();
        if far.object_type == SKILLS {
            reached.extend(ends.into_iter().map(|id| (id.clone(), vec![named_skill(id)])));
        } else {
            let table = self.network.table_of(self.network.object_type(&far.object_type)?);
            for found in self.find(&table, &far.properties, &ends).await? {
                reached
                    .entry(joined(&found.row, &far.properties).unwrap_or_default())
                    .or_default()
                    .push(found);
            }
        }

        let related = |start: &Option<String>| {
            let leads = start.as_ref().and_then(|start| leads.get(start)).into_iter().flatten();
            let instances = leads.flat_map(|(end, link)| {
                reached.get(end).into_iter().flatten().map(move |found| (found, link))
            });
            instances
                .map(|(found, link)| Related { instance: found.clone(), link: link.clone() })
                .collect()
        };
        Ok(starts.iter().map(related).collect())
    }
}

fn named_skill(id: String) -> Instance {
    let row = [("skill_id", id.trim().replace('-', "_")), ("name", id.trim().replace('_', "-"))];
    Instance {
        row: row.into_iter().map(|(name, value)| (name.to_owned(), value.into())).collect(),
        key: id,
    }
}

fn instance(row: &Row) -> Result<Instance> {
    Ok(Instance { key: row.get("key")?, row: row.json("data")? })
}

fn value_of(query: &mut Query, property: &str) -> String {
    format!("CAST({} AS TEXT)", crate::store::dialect::json_text("data", &query.bind(property)))
}
