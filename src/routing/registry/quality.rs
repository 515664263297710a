//! Scores search against queries whose right answers are known.

use std::collections::HashSet;
use std::time::Instant;

use anyhow::{Result, bail, ensure};

use super::Registry;
use super::{current_versions, entry};
use crate::domain::protocol::{Estimate, LabelledQuery, SearchQuality, SkillConditions};
use crate::domain::skill::id_of;

const TOP: usize = 10;
const RESAMPLES: usize = 2000;
const MAX_QUERIES: usize = 10_000;

/// What a query file may call a skill.
fn names_of(id: &str, folder: &str) -> Vec<String> {
    folder.split('/').chain([id]).map(id_of).collect()
}

impl Registry {
    pub async fn search_quality(&self, queries: &[LabelledQuery]) -> Result<SearchQuality> {
        ensure!((1..=MAX_QUERIES).contains(&queries.len()), "give from 1 to {MAX_QUERIES} queries");
        let entries = current_versions().map(&self.store, entry).await?;
        let known: HashSet<String> =
            entries.iter().flat_map(|entry| names_of(&entry.id, &entry.folder)).collect();
        for (number, query) in (1..).zip(queries) {
            if let Some(name) = query.relevant.iter().find(|name| !known.contains(&id_of(name))) {
                bail!(
                    "query {number} names `{name}`, which is no skill and no skill's folder; add it first"
                );
            }
        }
        ensure!(
            queries.iter().any(|query| !query.relevant.is_empty()),
            "give a query that has a relevant skill too"
        );
        let conditions = SkillConditions::default();
        // The first search brings the index and the embeddings up to date, which is no query's time.
        let method = self.search(&queries[0].text, None, &conditions, TOP).await?.method;
        let (mut scores, mut times) = ([const { Vec::new() }; 3], Vec::new());
        let mut answered = Vec::new();
        for query in queries {
            let started = Instant::now();
            let found = self.search(&query.text, None, &conditions, TOP).await?;
            times.push(started.elapsed().as_secs_f64() * 1e3);
            ensure!(found.warnings.is_empty(), "{}", found.warnings.join("\n"));
            if query.relevant.is_empty() {
                answered.push(f64::from(!found.hits.is_empty()));
                continue;
            }
            let rank_of = |name: &String| {
                found
                    .hits
                    .iter()
                    .position(|hit| names_of(&hit.skill, &hit.folder).contains(&id_of(name)))
            };
            let ranks: Vec<usize> = query.relevant.iter().filter_map(rank_of).collect();
            let first = ranks.iter().min();
            scores[0].push(f64::from(first == Some(&0)));
            scores[1].push(ranks.len() as f64 / query.relevant.len() as f64);
            scores[2].push(first.map_or(0.0, |rank| 1.0 / (*rank + 1) as f64));
        }
        let [hit_at_1, recall_at_10, mrr_at_10] = scores.map(|scores| estimate(&scores));
        let [median_ms, p99_ms] = quantiles(times, [0.5, 0.99]);
        Ok(SearchQuality {
            queries: queries.len(),
            method,
            hit_at_1,
            recall_at_10,
            mrr_at_10,
            false_answers: (!answered.is_empty()).then(|| estimate(&answered)),
            median_ms,
            p99_ms,
        })
    }
}

fn estimate(scores: &[f64]) -> Estimate {
    let (mut random, count) = (fastrand::Rng::with_seed(0), scores.len());
    let resampled =
        |_| (0..count).map(|_| scores[random.usize(..count)]).sum::<f64>() / count as f64;
    let [low, high] = quantiles((0..RESAMPLES).map(resampled).collect(), [0.025, 0.975]);
    Estimate { mean: scores.iter().sum::<f64>() / count as f64, low, high }
}

fn quantiles(mut values: Vec<f64>, shares: [f64; 2]) -> [f64; 2] {
    values.sort_by(f64::total_cmp);
    shares.map(|share| values[((values.len() - 1) as f64 * share).round() as usize])
}
