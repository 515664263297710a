//! The graph of skills: who produces what another consumes. Running one after another never adds to it.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;

use super::registry::{current_versions, entry};
use super::{Consumes, Entry, Loaded, Registry};
use crate::protocol::{Edge, EdgeOrigin};
use crate::store::{Tx, sql};

const MAX_PRODUCERS: i64 = 50;
const MAX_WALKED: usize = 500;

pub async fn confirm(tx: &mut Tx, consumer: &str, kind: &str, producer: &str) -> Result<()> {
    let insert = "INSERT INTO confirmed_edges (consumer, kind, producer) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
    sql!(insert, consumer, kind, producer).run(tx).await.map(drop)
}

impl Registry {
    /// The published skills that produce `kind`.
    pub async fn producers(&self, kind: &str) -> Result<Vec<(Entry, Arc<Loaded>)>> {
        let mut query = current_versions();
        let kind = query.bind(kind);
        let query = query.push(format!(
            "AND s.state = 'published' AND v.digest IN (SELECT digest FROM skill_products WHERE kind = {kind})"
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
        Ok(producers)
    }

    /// Those that `port` accepts: first the ones that runs have confirmed, and then the cheapest.
    pub async fn suppliers(
        &self,
        consumer: &str,
        port: &Consumes,
    ) -> Result<Vec<(EdgeOrigin, Entry, Arc<Loaded>)>> {
        let select = sql!(
            "SELECT producer FROM confirmed_edges WHERE consumer = $1 AND kind = $2",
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
        let cost = |loaded: &Loaded| loaded.skill.traits.cost.unwrap_or(f32::MAX);
        suppliers.sort_by(|a, b| {
            (b.0 == EdgeOrigin::Confirmed)
                .cmp(&(a.0 == EdgeOrigin::Confirmed))
                .then(cost(&a.2).total_cmp(&cost(&b.2)))
        });
        Ok(suppliers)
    }

    /// What `skills` consume, what those producers consume, and so on: nearest first.
    pub async fn edges_from(&self, skills: &[String]) -> Result<Vec<Edge>> {
        let (mut edges, mut seen, mut queue) =
            (Vec::new(), skills.to_vec(), VecDeque::from(skills.to_vec()));
        while let Some(consumer) = queue.pop_front().filter(|_| seen.len() <= MAX_WALKED) {
            let loaded = self.load(&self.require(&consumer, None).await?).await?;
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
                };
                let suppliers = self.suppliers(&loaded.skill.id, port).await?;
                edges.extend(suppliers.is_empty().then(|| edge(EdgeOrigin::Declared, None)));
                for (origin, Entry { id, .. }, _) in suppliers {
                    if !seen.contains(&id) {
                        seen.push(id.clone());
                        queue.push_back(id.clone());
                    }
                    edges.push(edge(origin, Some(id)));
                }
            }
        }
        Ok(edges)
    }
}
