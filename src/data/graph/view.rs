//! Reads instances, at one version.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use futures::TryStreamExt;
use serde_json::Value;

use super::{Instance, Memo, rows};
use crate::data::source::Session;
use crate::data::store::{Filter, Query, Row, Store, sql};
use crate::domain::bkn::{
    Fold, Hop, Matching, Network, ObjectType, SKILLS, Table, ambiguous, joined,
};
use crate::domain::protocol::{Fields, Target, Window};
use crate::support::words::tr;

/// How many keys one query looks up.
pub const BATCH: usize = 250;

pub struct View<'e> {
    pub store: &'e Store,
    pub network: &'e Network,
    pub version: i64,
    /// Tables read straight from the source, which stand in for the snapshot's.
    pub(super) current: HashMap<String, Vec<Instance>>,
    /// The parts that have been projected for this version, where that is not stored yet.
    pub projected: Option<Arc<crate::domain::projection::Plant>>,
    memo: Arc<Memo>,
    /// Set for a version that is not published.
    matching: Option<Arc<Matching>>,
}

impl<'e> View<'e> {
    pub fn at(store: &'e Store, network: &'e Network, version: i64) -> Self {
        Self {
            store,
            network,
            version,
            current: HashMap::new(),
            projected: None,
            memo: Arc::default(),
            matching: None,
        }
    }

    /// For a published version.
    pub fn sharing(self, memo: &Arc<Memo>) -> Self {
        Self { memo: Arc::clone(memo), ..self }
    }

    pub(super) fn matched_by(self, matching: Matching) -> Self {
        Self { matching: Some(Arc::new(matching)), ..self }
    }

    pub fn recall(&self, topic: &str) -> Option<Arc<Value>> {
        self.memo.summaries.get(&(self.version, topic.to_owned()))
    }

    pub fn remember(&self, topic: String, value: Value) -> Arc<Value> {
        self.memo.summaries.put((self.version, topic), value)
    }

    /// How the source compares the keys of a relation or an object type.
    pub(super) async fn fold_of(&self, id: &str) -> Result<Fold> {
        let matching =
            match self.matching.clone().or_else(|| self.memo.matchings.get(&self.version)) {
                Some(matching) => matching,
                None => {
                    // Version 0 has only what is read from the source.
                    let version = if self.version == 0 { i64::MAX } else { self.version };
                    self.memo
                        .matchings
                        .put(self.version, super::snapshots::matching(self.store, version).await?)
                }
            };
        Ok(matching.get(id).copied().unwrap_or_default())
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
        self.memo = Arc::default();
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

    /// The rows of `table` whose `properties` equal `theirs` in one of `rows`.
    async fn read_matching(
        &mut self,
        source: &mut Session,
        table: &Table<'_>,
        properties: &[String],
        (mut rows, theirs): (Vec<Fields>, &Vec<String>),
    ) -> Result<Vec<Fields>> {
        let mut asked = HashSet::new();
        rows.retain(|row| joined(row, theirs).is_some_and(|value| asked.insert(value)));
        let filter = |row: &Fields| {
            properties.iter().cloned().zip(theirs.iter().map(|name| row[name].clone())).collect()
        };
        let found = source.find_any(table, &rows.iter().map(filter).collect::<Vec<_>>()).await?;
        self.memo = Arc::default();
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

    /// As [`Self::get`] for each of up to [`super::BATCH`] keys, in no order.
    pub async fn get_all(
        &self,
        object_type: &ObjectType,
        keys: impl Iterator<Item = &String>,
    ) -> Result<Vec<Instance>> {
        self.instances(self.listed(&object_type.id, keys.map(String::as_str).collect::<Vec<_>>()))
            .await
    }

    /// As [`Self::get`], by any spelling that the source holds equal.
    pub async fn get_as_typed(
        &self,
        object_type: &ObjectType,
        key: &str,
    ) -> Result<Option<Instance>> {
        let exact = self.get(&object_type.id, key).await?;
        if exact.is_some() {
            return Ok(exact);
        }
        let (table, fold) =
            (self.network.table_of(object_type), self.fold_of(&object_type.id).await?);
        Ok(self
            .find_alike(&table, &object_type.keys, fold, &HashSet::from([key.to_owned()]))
            .await?
            .pop())
    }

    /// The one instance that a person's key stands for. Where types share it, those that are routed come first.
    pub async fn resolve(
        &self,
        target: &Target,
        is_routed: impl Fn(&ObjectType) -> bool,
    ) -> Result<(&'e ObjectType, Instance)> {
        let mut found = Vec::new();
        for object_type in self.network.types_for(target)? {
            let instance = self.get_as_typed(object_type, &target.key).await?;
            found.extend(instance.map(|instance| (object_type, instance)));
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
        let searched = self.network.object_type(object_type)?;
        // Such a field would match no row, and its negation every row.
        if let Some(unread) = searched.unread.iter().find(|unread| filter.has_field(&unread.name)) {
            bail!(searched.unknown_property(&unread.name));
        }
        let properties = &searched.properties;
        let field = |query: &mut Query, name: &str| {
            let relations = self.network.relations.iter();
            let mut relations =
                relations.filter(|relation| relation.source.object_type == object_type);
            let joined = relations
                .find(|relation| relation.goes_by(name))
                .map(|relation| &relation.source.properties);
            let name = joined.and_then(|joined| joined.first()).map_or(name, String::as_str);
            let property =
                properties.iter().find(|property| property.name.eq_ignore_ascii_case(name));
            let value = property.map(|property| value_of(query, &property.name));
            value.or_else(|| (name == "key").then(|| "key".to_owned()))
        };
        let matching = |columns| {
            let mut query = self.rows_of(object_type, columns);
            if filter.is_empty() {
                return query;
            }
            // The values alone: a row's JSON also holds the names of its properties.
            let values = properties.iter().map(|property| value_of(&mut query, &property.name));
            let values: String =
                values.map(|value| format!(" || ' ' || COALESCE({value}, '')")).collect();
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
                (false, _) => {
                    self.join_entries(table, properties.join(",")).and_in("j.value", values)
                }
            };
        let mut found = self.instances(keys).await?;
        found.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(found)
    }

    /// As [`Self::find`], overlooking what `fold` does.
    pub(super) async fn find_alike(
        &self,
        table: &Table<'_>,
        properties: &[String],
        fold: Fold,
        values: &HashSet<String>,
    ) -> Result<Vec<Instance>> {
        if fold == Fold::EXACT || values.is_empty() {
            return self.find(table, properties, values).await;
        }
        let wanted: HashSet<String> = values.iter().map(|value| fold.apply(value)).collect();
        let is_wanted = |found: &Instance| {
            joined(&found.row, properties).is_some_and(|value| wanted.contains(&fold.apply(&value)))
        };
        if let Some(rows) = self.current.get(table.id) {
            return Ok(rows.iter().filter(|found| is_wanted(found)).cloned().collect());
        }
        let loose: HashSet<String> =
            values.iter().map(|value| Fold::LOOSEST.apply(value)).collect();
        let mut found = self.find(table, properties, &loose).await?;
        let respelt = self.join_entries(table, super::joins::loose_columns(properties));
        found.extend(self.instances(respelt.and_in("j.value", &loose)).await?);
        found.retain(is_wanted);
        found.sort_by(|a, b| a.key.cmp(&b.key));
        found.dedup_by(|a, b| a.key == b.key);
        Ok(found)
    }

    /// The keys of the rows that have an entry under `columns`, in the column `value`.
    fn join_entries(&self, table: &Table, columns: String) -> Query {
        let select = "SELECT j.key AS value FROM graph_joins j
                       WHERE j.kind = $1 AND j.columns = $3 AND j.valid_from <= $2 AND j.valid_to > $2";
        sql!(select, table.id, self.version, columns)
    }

    /// How many rows of `table` fill in `properties`, which some relation must join on.
    pub async fn count_filled(&self, table: &Table<'_>, properties: &[String]) -> Result<i64> {
        let query = if properties == table.keys {
            self.rows_of(table.id, "COUNT(*)")
        } else {
            self.join_entries(table, properties.join(","))
                .wrap("SELECT COUNT(*) FROM (", ") filled")
        };
        query.count(self.store).await
    }
}

fn instance(row: &Row) -> Result<Instance> {
    Ok(Instance { key: row.get("key")?, row: row.json("data")? })
}

fn value_of(query: &mut Query, property: &str) -> String {
    format!(
        "CAST({} AS TEXT)",
        crate::data::store::dialect::json_text("data", &query.bind(property))
    )
}
