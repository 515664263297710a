//! The graph of skills: who produces what another consumes. Running one after another never adds to it.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use anyhow::Result;

use super::Registry;
use super::{current_versions, entry};
use crate::data::store::{Row, Store, sql};
use crate::domain::protocol::{Edge, EdgeOrigin, SkillState};
use crate::domain::skill::{Consumes, Entry, Loaded, Skill};

const MAX_PRODUCERS: i64 = 50;
const MAX_WALKED: usize = 500;

/// How a hand-off from `producer` went. With no `consumer`, it is about the producer's own work.
pub async fn record(
    store: &Store,
    consumer: Option<&str>,
    kind: &str,
    producer: &str,
    passed: bool,
) -> Result<()> {
    let upsert = "INSERT INTO confirmed_edges AS e (consumer, kind, producer, passed, failed, passed_last) VALUES ($1, $2, $3, $4, $5, $4)
                  ON CONFLICT (consumer, kind, producer) DO UPDATE SET passed = e.passed + $4, failed = e.failed + $5, passed_last = $4";
    let mut tx = store.begin_shared().await?;
    sql!(upsert, consumer.unwrap_or_default(), kind, producer, passed, !passed)
        .run(&mut tx)
        .await?;
    tx.commit_unsynced().await
}

impl Registry {
    /// The published skills that produce `kind`: the best record first, and then the cheapest.
    pub async fn producers(&self, kind: &str) -> Result<Vec<(Entry, Arc<Loaded>)>> {
        let mut query = current_versions();
        let bound = query.bind(kind);
        let query = query.push(format!(
            "AND s.state = 'published' AND v.digest IN (SELECT digest FROM skill_products WHERE kind = {bound})"
        ));
        let mut producers = Vec::new();
        for found in query
            .push(format!("ORDER BY s.id LIMIT {MAX_PRODUCERS}"))
            .map(&self.store, entry)
            .await?
        {
            let loaded = self.load(&found).await?;
            producers.push((found, loaded));
        }
        let select = "SELECT producer, passed, failed FROM confirmed_edges WHERE kind = $1";
        let read = |row: &Row| {
            Ok((
                row.get::<String>("producer")?,
                row.get::<i64>("passed")?,
                row.get::<i64>("failed")?,
            ))
        };
        let mut records: HashMap<String, (f64, f64)> = HashMap::new();
        for (producer, passed, failed) in sql!(select, kind).map(&self.store, read).await? {
            let record = records.entry(producer).or_default();
            record.0 += passed as f64;
            record.1 += failed as f64;
        }
        // No record scores a half. A failure weighs double, so that a pass and a failure rank below none.
        let score = |entry: &Entry| {
            let (passed, failed) = records.get(&entry.id).copied().unwrap_or_default();
            (passed + 1.0) / (passed + 2.0 * failed + 2.0)
        };
        let cost = |loaded: &Loaded| loaded.skill.traits.cost.unwrap_or(f32::MAX);
        producers.sort_by(|a, b| {
            score(&b.0).total_cmp(&score(&a.0)).then(cost(&a.1).total_cmp(&cost(&b.1)))
        });
        Ok(producers)
    }

    /// Those that `port` accepts: first the ones whose last hand-off to `consumer` passed.
    pub async fn suppliers(
        &self,
        consumer: &str,
        port: &Consumes,
    ) -> Result<Vec<(EdgeOrigin, Entry, Arc<Loaded>)>> {
        let select = sql!(
            "SELECT producer FROM confirmed_edges WHERE consumer = $1 AND kind = $2 AND passed_last = 1",
            consumer,
            &port.kind
        );
        let confirmed: Vec<String> = select.column(&self.store).await?;
        let origin = |entry: &Entry| match port.from {
            _ if confirmed.contains(&entry.id) => EdgeOrigin::Confirmed,
            Some(_) => EdgeOrigin::Declared,
            None => EdgeOrigin::Inferred,
        };
        let fitting =
            self.producers(&port.kind).await?.into_iter().filter(|(entry, _)| {
                entry.id != consumer && port.accepts(&entry.id, &entry.version)
            });
        let mut suppliers: Vec<_> =
            fitting.map(|(entry, loaded)| (origin(&entry), entry, loaded)).collect();
        suppliers.sort_by_key(|(origin, ..)| *origin != EdgeOrigin::Confirmed);
        Ok(suppliers)
    }

    async fn named_as_required(&self, skill: &Skill) -> Result<Vec<Edge>> {
        let mut named = crate::domain::skill::mentions::required(&skill.instructions);
        named.shift_remove(&skill.id);
        named.truncate(MAX_WALKED);
        let known = self.current(&Vec::from_iter(named.keys().cloned())).await?;
        named.retain(|id, _| {
            known.iter().any(|entry| entry.id == *id && entry.state != SkillState::Retired)
        });
        let edge = |(producer, passage)| Edge {
            consumer: skill.id.clone(),
            input: String::new(),
            kind: String::new(),
            producer: Some(producer),
            required: true,
            when: None,
            version: None,
            origin: EdgeOrigin::Inferred,
            passage: Some(passage),
        };
        Ok(named.into_iter().map(edge).collect())
    }

    /// What `skills` consume, what those producers consume, and so on: nearest first.
    pub async fn edges_from(&self, skills: &[String]) -> Result<Vec<Edge>> {
        let (mut edges, mut seen, mut queue) =
            (Vec::new(), skills.to_vec(), VecDeque::from(skills.to_vec()));
        while let Some(consumer) = queue.pop_front().filter(|_| seen.len() <= MAX_WALKED) {
            let loaded = self.load(&self.require(&consumer, None).await?).await?;
            let mut found = self.named_as_required(&loaded.skill).await?;
            for port in loaded.skill.consumes() {
                let edge = |origin, producer| Edge {
                    consumer: loaded.skill.id.clone(),
                    input: port.name.clone(),
                    kind: port.kind.clone(),
                    required: port.required,
                    when: port.when.clone(),
                    version: port.version.clone(),
                    producer,
                    origin,
                    passage: None,
                };
                let suppliers = self.suppliers(&loaded.skill.id, port).await?;
                found.extend(suppliers.is_empty().then(|| edge(EdgeOrigin::Declared, None)));
                found.extend(
                    suppliers.into_iter().map(|(origin, entry, _)| edge(origin, Some(entry.id))),
                );
            }
            for id in found.iter().flat_map(|edge| &edge.producer) {
                if !seen.contains(id) {
                    seen.push(id.clone());
                    queue.push_back(id.clone());
                }
            }
            edges.extend(found);
        }
        Ok(edges)
    }
}
