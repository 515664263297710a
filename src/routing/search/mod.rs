//! Finds documents by their words and, where endpoints are configured, by their meaning. It knows no skill and no page.

mod endpoints;
mod index;
mod topic;
mod vectors;

use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexMap;
use serde::de::DeserializeOwned;

use crate::config::Config;
use crate::data::store::Store;
use crate::support::words::tr;

pub use index::{Document, Index, Stored, is_cjk};

/// How far down each list the fusion looks, and how many of the fused a reranker reads.
const DEPTH: usize = 50;
const RERANKED: usize = 20;
/// Reciprocal rank fusion's usual constant.
const DAMPING: f32 = 60.0;
const MAX_QUERY: usize = 64 << 10;

pub struct Search<'s, T> {
    pub text: &'s str,
    /// Only the documents of these groups.
    pub groups: Option<&'s [String]>,
    /// The hard conditions. What fails them takes no place in any list.
    pub admits: &'s (dyn Fn(&T) -> bool + Sync),
    pub limit: usize,
}

pub struct Found<T> {
    /// Best first. A score is BM25's, or a sum of reciprocal ranks where lists were fused.
    pub hits: Vec<(f32, T)>,
    pub method: String,
    pub warnings: Vec<String>,
}

impl<T: DeserializeOwned + Send> Search<'_, T> {
    /// An endpoint that fails costs its list and a warning, not the search.
    pub async fn run(
        &self,
        index: &Index,
        config: &Arc<Config>,
        store: &Store,
    ) -> Result<Found<T>> {
        anyhow::ensure!(
            self.text.len() <= MAX_QUERY,
            "the query is over the limit of {} KiB",
            MAX_QUERY >> 10
        );
        let settings = &config.search;
        let is_hybrid = settings.embeddings.is_some() || settings.rerank.is_some();
        let depth = if is_hybrid { self.limit.max(DEPTH) } else { self.limit.max(topic::BEST) };
        let mut ranked = self.by_words(index, depth)?;
        let (mut methods, mut warnings, mut lists) =
            (vec!["words"], Vec::new(), vec![ranked.clone()]);
        let mut without = |what: &str, error: anyhow::Error| {
            warnings.push(tr!(
                "searched without `{what}`: {cause}",
                what,
                cause = format!("{error:#}")
            ));
        };
        if let Some(endpoint) = &settings.embeddings {
            match vectors::nearest(index, endpoint, store, self.text, self.groups).await {
                Ok(mut nearest) => {
                    let is_sure =
                        nearest.first().is_some_and(|(best, _)| *best >= settings.sure_similarity);
                    if ranked.is_empty() && !is_sure {
                        nearest.clear();
                    }
                    let close = nearest
                        .into_iter()
                        .take_while(|(similarity, _)| *similarity >= settings.min_similarity);
                    lists.push(self.admitted(
                        close.map(|(similarity, key)| Ok((similarity, index.get(&key)?))),
                        depth,
                    )?);
                    ranked = fuse(&lists);
                    methods.push("embeddings");
                }
                Err(error) => without("embeddings", error),
            }
        }
        if let Some(endpoint) = settings.rerank.as_ref().filter(|_| ranked.len() > 1) {
            let best = &ranked[..ranked.len().min(RERANKED)];
            match endpoints::rerank(
                endpoint,
                self.text,
                best.iter().map(|(_, found)| found.gist.as_str()),
            )
            .await
            {
                // One more vote, not the last word: it reads only the start of a long query and of each document.
                Ok(order) => {
                    lists
                        .push(order.iter().filter_map(|place| best.get(*place).cloned()).collect());
                    ranked = fuse(&lists);
                    methods.push("rerank");
                }
                Err(error) => without("rerank", error),
            }
        }
        let hits = ranked
            .into_iter()
            .take(self.limit)
            .map(|(score, found)| Ok((score, serde_json::from_str(&found.data)?)));
        Ok(Found { hits: hits.collect::<Result<_>>()?, method: methods.join("+"), warnings })
    }

    /// Looks ever further down until enough have passed the conditions, so it equals ranking only those that pass.
    /// It finds nothing unless one of the best is about the query.
    pub fn by_words(&self, index: &Index, wanted: usize) -> Result<Vec<(f32, Stored)>> {
        let mut depth = wanted;
        loop {
            let matches = index.matches(self.text, self.groups, depth)?;
            let is_all = matches.len() < depth;
            let admitted = self.admitted(matches, wanted)?;
            if is_all || admitted.len() == wanted {
                // The conditions choose among documents. They do not change what the query is about.
                let best = index.matches(self.text, None, topic::BEST)?;
                let is_on_topic = topic::is_among(index, self.text, &admitted)?
                    || topic::is_among(index, self.text, &best.collect::<Result<Vec<_>>>()?)?;
                return Ok(if is_on_topic { admitted } else { Vec::new() });
            }
            depth *= 8;
        }
    }

    fn admitted(
        &self,
        found: impl Iterator<Item = Result<(f32, Stored)>>,
        wanted: usize,
    ) -> Result<Vec<(f32, Stored)>> {
        let passes = |found: &Result<(f32, Stored)>| {
            found.as_ref().map_or(true, |(_, found)| {
                serde_json::from_str(&found.data).is_ok_and(|data| (self.admits)(&data))
            })
        };
        found.filter(passes).take(wanted).collect()
    }
}

fn fuse(lists: &[Vec<(f32, Stored)>]) -> Vec<(f32, Stored)> {
    let mut fused: IndexMap<&str, (f32, Stored)> = IndexMap::new();
    for (rank, (_, found)) in lists.iter().flat_map(|list| list.iter().enumerate()) {
        fused.entry(&found.key).or_insert_with(|| (0.0, found.clone())).0 +=
            1.0 / (DAMPING + rank as f32 + 1.0);
    }
    let mut fused: Vec<_> = fused.into_values().collect();
    fused.sort_by(|a, b| b.0.total_cmp(&a.0));
    fused
}
