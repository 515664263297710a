//! What a model needs in order to choose, put before it so that it need not find the queries itself.

use anyhow::Result;

use super::session::Session;
use crate::domain::protocol::{CandidateSet, Fields, Step, StepStatus, text_of};
use crate::routing::knowledge;
use crate::support::words::{localized, text};

const NEIGHBOURS: usize = 5;
const PASSAGES: usize = 3;

impl Session<'_> {
    /// The instance's row, and the rows that it is related to.
    pub async fn facts(&self) -> Result<String> {
        let view = self.runner.workspace.view(self.version);
        let mut lines =
            vec![format!("Data:\n- {}: {}", self.object_type.id, in_words(&self.instance.row))];
        for hop in
            view.network.hops(&self.object_type.id).into_iter().filter(|hop| !hop.leads_to_skills())
        {
            let related = view.follow(hop, &[&self.instance.row]).await?.remove(0);
            for found in related.iter().take(NEIGHBOURS) {
                let rows: Vec<String> =
                    [&found.instance.row].into_iter().chain(&found.link).map(in_words).collect();
                lines.push(format!("- {}: {}", hop.relation.id, rows.join(", ")));
            }
            if related.len() > NEIGHBOURS {
                lines.push(format!("- {}: {} more", hop.relation.id, related.len() - NEIGHBOURS));
            }
        }
        Ok(lines.join("\n"))
    }

    /// The passages that speak of these candidates. With one, there is nothing to choose.
    pub async fn handbook(&self, set: &CandidateSet) -> Result<String> {
        let workspace = &self.runner.workspace;
        let collections = knowledge::collections(&workspace.config)?;
        if set.candidates.len() < 2 || collections.is_empty() {
            return Ok(String::new());
        }
        let query: Vec<String> = set
            .candidates
            .iter()
            .map(|candidate| format!("{} {}", candidate.skill, localized(&candidate.description)))
            .collect();
        let mut found =
            workspace.library.search(&query.join(" "), &collections, PASSAGES).await?.hits;
        let Some(&(best, _)) = found.first() else { return Ok(String::new()) };
        // A small model takes whatever a passage says for a fact about this alert.
        found.retain(|(score, _)| *score >= best / 2.0);
        let ids = found.iter().map(|(_, passage)| passage.id.as_str().into()).collect();
        self.trace.add(
            Step::Evidence,
            StepStatus::Done,
            text!("The handbook was searched for the candidates."),
            ids,
        )?;
        let passages: Vec<String> =
            found.iter().map(|(_, passage)| format!("[{}] {}", passage.id, passage.text)).collect();
        Ok(format!("Handbook:\n{}", passages.join("\n")))
    }
}

fn in_words(row: &Fields) -> String {
    let filled = row.iter().filter(|(_, value)| !value.is_null());
    filled
        .map(|(name, value)| format!("{name}={:.200}", text_of(value)))
        .collect::<Vec<_>>()
        .join(", ")
}
