//! `find_skills`, with KWeaver's argument and result names.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::graph::{GraphTools, identity_condition};
use crate::domain::bkn::{Condition, Network, ObjectType, SKILLS};
use crate::domain::protocol::{Candidate, Fields, Quote, SkillState};
use crate::routing::binding::{self, Assessment, Assessor};
use crate::routing::registry::Registry;

const INSTANCES_PER_RECALL: usize = 1000;

const NO_CANDIDATE: &str = "No skill is a candidate for this.";

#[derive(Deserialize)]
pub struct FindSkills {
    object_type_id: String,
    instance_identities: Option<Vec<Fields>>,
    skill_query: Option<String>,
    top_k: Option<usize>,
}

impl GraphTools<'_> {
    /// For one instance, the result also says what was excluded or nearly fits, and what the contracts read.
    pub async fn find_skills(&self, arguments: FindSkills) -> Result<Value> {
        let top_k = arguments.top_k.filter(|top_k| *top_k != 0).unwrap_or(10);
        ensure!(top_k <= 20, "`top_k` must be from 1 to 20");
        let object_type = self.view.network.object_type(&arguments.object_type_id)?;
        let identities: Vec<Fields> = arguments
            .instance_identities
            .into_iter()
            .flatten()
            .filter(|identity| !identity.is_empty())
            .collect();
        let mut instances = Vec::new();
        for identity in identities.iter().take(INSTANCES_PER_RECALL) {
            instances.extend(
                self.matching(
                    object_type,
                    &Condition::parse(&identity_condition(identity), object_type)?,
                    INSTANCES_PER_RECALL,
                )
                .await?,
            );
        }

        let (mut result, mut found) = (json!({}), Vec::new());
        if identities.is_empty() {
            found = self.skills_of_type(object_type).await?;
        }
        let assessor = Assessor {
            view: &self.view,
            registry: self.registry,
            rules: self.rules,
            near_misses: instances.len() == 1,
            quotes_sole_skill: true,
            own_run: self.own_run,
        };
        for instance in instances.iter().take(INSTANCES_PER_RECALL) {
            let assessment = assessor.assess(object_type, instance).await?;
            found.extend(
                assessment
                    .set
                    .candidates
                    .iter()
                    .map(|candidate| (candidate.skill.clone(), candidate.description.clone())),
            );
            if instances.len() == 1 {
                result = beside_entries(self.view.network, &assessment);
            }
        }

        let has_candidates = !found.is_empty();
        if let Some(query) =
            arguments.skill_query.filter(|query| has_candidates && !query.trim().is_empty())
        {
            found = self.ranked(found, &query, top_k).await?;
        }
        let mut entries = Vec::<Value>::new();
        for (id, description) in found {
            if entries.len() < top_k && !entries.iter().any(|entry| entry["skill_id"] == id) {
                entries.push(entry(&id, &description));
            }
        }
        if entries.is_empty() {
            result["message"] = match has_candidates {
                true => {
                    "There are candidates, but none matches `skill_query`; ask again without it."
                }
                false => NO_CANDIDATE,
            }
            .into();
        }
        result["entries"] = entries.into();
        result["snapshot"] = self.view.version.into();
        Ok(result)
    }

    /// Those of `skills` that search finds, best first, and then those that merely contain one of the words.
    async fn ranked(
        &self,
        mut skills: Vec<(String, String)>,
        query: &str,
        top_k: usize,
    ) -> Result<Vec<(String, String)>> {
        let ids: Vec<String> = skills.iter().map(|(id, _)| id.clone()).collect();
        let hits = self.registry.search(query, Some(&ids), &Default::default(), top_k).await?.hits;
        let (rank, query) =
            (|id: &String| hits.iter().position(|hit| hit.skill == *id), query.to_lowercase());
        skills.retain(|(id, description)| {
            let text = format!("{id} {} {description}", id.replace('_', "-")).to_lowercase();
            rank(id).is_some() || query.split_whitespace().any(|word| text.contains(word))
        });
        skills.sort_by_key(|(id, _)| rank(id).unwrap_or(usize::MAX));
        Ok(skills)
    }

    /// The published skills that the type's first instances are bound to; for `skills` itself, all of them.
    async fn skills_of_type(&self, object_type: &ObjectType) -> Result<Vec<(String, String)>> {
        let entries = if object_type.id == SKILLS {
            self.registry.published(None, i64::MAX).await?
        } else {
            let instances =
                self.matching(object_type, &Condition::ALWAYS, INSTANCES_PER_RECALL).await?;
            let mut ids = binding::bound_skills(
                &self.view,
                &object_type.id,
                &instances.iter().map(|found| &found.row).collect::<Vec<_>>(),
            )
            .await?
            .concat();
            ids.sort();
            ids.dedup();
            Registry::entries(self.view.store, &ids).await?
        };
        Ok(entries
            .into_iter()
            .filter(|entry| entry.state == SkillState::Published)
            .map(|entry| (entry.id, entry.description))
            .collect())
    }
}

pub fn entry(id: &str, description: &str) -> Value {
    json!({"skill_id": id, "name": id.replace('_', "-"), "description": description})
}

/// The relations and properties that the skills' contracts read, keys aside.
pub fn names_read<'n>(network: &'n Network, assessment: &Assessment) -> BTreeSet<&'n String> {
    let mut names: BTreeSet<&String> =
        network.relations.iter().map(|relation| &relation.id).collect();
    for table in network.tables() {
        let properties = table.properties.iter().map(|found| &found.name);
        names.extend(properties.filter(|name| !table.keys.contains(name)));
    }
    names.retain(|name| assessment.rests_on(name));
    names
}

fn beside_entries(network: &Network, assessment: &Assessment) -> Value {
    let options = assessment.set.candidates.iter().map(|Candidate { skill, quote, score, .. }| {
        let Quote { summary, cost, lead_time } = quote;
        json!({"skill_id": skill, "summary": summary, "cost": cost, "lead_time": lead_time, "score": score})
    });
    json!({
        "object_type_id": assessment.set.object_type,
        "key": assessment.set.key,
        "options": options.collect::<Value>(),
        "why": assessment.set.why,
        "excluded": assessment.set.excluded,
        "near_misses": assessment.set.near_misses,
        "reads": names_read(network, assessment),
    })
}
