//! `skill search` and `skill eval`.

use std::path::Path;

use anyhow::{Context, Result};

use super::arguments::Search;
use super::names::name_of;
use super::output::{self, Column, Output};
use crate::domain::protocol::{Estimate, SkillConditions, SkillHit, ask};
use crate::engine::client::Client;
use crate::support::files::{self, MIB};
use crate::support::words::{localized, tr};

const MAX_QUERY_FILE: u64 = 32 * MIB;

pub async fn search(asked: Search, client: &Client, out: &Output) -> Result<()> {
    let Search { text, limit, of, related, .. } = asked;
    let conditions = SkillConditions {
        state: asked.state,
        candidate_of: asked.candidate_of.map(|key| of.target(&key)),
        object_type: of.object_type,
        tools: asked.tools,
        output: asked.output,
        constraints: asked.constraint,
    };
    let request =
        ask::SearchSkills { text: text.join(" "), limit: Some(limit), related, conditions };
    let found = client.ask(request).await?;
    let message = found.message.iter().filter(|_| out.json);
    found.warnings.iter().chain(message).for_each(|warning| output::warn(warning));
    let description = |hit: &SkillHit| {
        let mark = if hit.output_unknown { tr!("(output not declared) ") } else { String::new() };
        format!("{mark}{:.100}", localized(&hit.description))
    };
    let columns: [Column<SkillHit>; _] = [
        (tr!("SKILL"), &|hit| hit.skill.clone()),
        (tr!("SCORE"), &|hit| format!("{:.3}", hit.score)),
        (tr!("STATE"), &|hit| name_of(hit.state)),
        (tr!("DESCRIPTION"), &description),
    ];
    out.list(&found.hits, &found.message.unwrap_or_default(), columns)
}

/// `example` is what a line should look like.
pub fn json_lines<T: serde::de::DeserializeOwned>(file: &Path, example: &str) -> Result<Vec<T>> {
    let (name, mut bytes) = (file.display().to_string(), files::read(file, MAX_QUERY_FILE)?);
    if file.extension().is_some_and(|ending| ending == "gz") {
        bytes = files::read_at_most(flate2::read::GzDecoder::new(bytes.as_slice()), MAX_QUERY_FILE)
            .context(name.clone())?;
    }
    let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
    let read = |(index, line): (usize, &str)| {
        serde_json::from_str(line).with_context(|| {
            tr!("{name}:{line}: write one {example} a line", name, line = index + 1, example)
        })
    };
    text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty()).map(read).collect()
}

pub async fn evaluate(file: &Path, client: &Client, out: &Output) -> Result<()> {
    let queries = json_lines(file, r#"{"text": "...", "relevant": ["skill"]}"#)?;
    out.record(&client.ask(ask::EvaluateSearch { queries }).await?, |quality| {
        let line = |name: &str, Estimate { mean, low, high }| {
            format!("{name:10} {mean:.3}  [{low:.2}, {high:.2}]")
        };
        let mut lines = vec![
            tr!(
                "queries: {count}, by {method}; each mean with its 95% interval",
                count = quality.queries,
                method = quality.method
            ),
            line("Hit@1", quality.hit_at_1),
            line("Recall@10", quality.recall_at_10),
            line("MRR@10", quality.mrr_at_10),
            tr!(
                "A search took {median} ms at the median, and {p99} ms at p99.",
                median = format!("{:.1}", quality.median_ms),
                p99 = format!("{:.1}", quality.p99_ms)
            ),
        ];
        if let Some(share) = quality.false_answers {
            lines.push(line(&tr!("Off-topic queries that found something:"), share));
        }
        lines
    })
}
