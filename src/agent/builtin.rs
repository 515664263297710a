//! The policy that needs no model: it takes the first candidate whose requirements hold.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::explain::{self, Reasoning};
use super::graph_tools::identity_condition;
use super::session::{EXECUTE_SKILL, FIND_SKILLS, LOAD_SKILL, QUERY_INSTANCES, QUERY_SUBGRAPH, Session};
use crate::bkn::ObjectType;
use crate::execute::Ending;
use crate::protocol::{Excluded, Fields, NearMiss, Outcome, Step, StepStatus, text_of};
use crate::skill;
use crate::words::tr;

/// Each lost race means that another run or a new snapshot got ahead, so few rounds are ever needed.
const MAX_ROUNDS: usize = 20;
const RELATED_ROWS: usize = 20;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Recalled {
    entries: Vec<Value>,
    excluded: Vec<Excluded>,
    near_misses: Vec<NearMiss>,
    reads: Vec<String>,
}

/// Walks the procedure up to its explanation. `wanted` is a skill that a person chose.
pub async fn drive(session: &mut Session<'_>, identity: &Fields, wanted: Option<&str>) -> Result<(Ending, Reasoning)> {
    let mut round = 1;
    loop {
        let (ending, reasoning) = attempt(session, identity, wanted).await?;
        let was_candidate = reasoning.chosen.as_ref().is_some_and(|skill| reasoning.candidates.contains(skill));
        if round == MAX_ROUNDS || !was_candidate || !session.acted.as_ref().is_some_and(|acted| acted.overtaken) {
            return Ok((ending, reasoning));
        }
        (session.version, session.acted, round) = (session.executor.snapshot().await?.version, None, round + 1);
    }
}

async fn attempt(session: &mut Session<'_>, identity: &Fields, wanted: Option<&str>) -> Result<(Ending, Reasoning)> {
    let (run, executor) = (session.run, session.executor);
    let object_type = executor.network.object_type(&run.object_type)?;

    let found = session
        .call(FIND_SKILLS, json!({"object_type_id": object_type.id, "instance_identities": [identity], "top_k": 20}))
        .await?;
    let Recalled { entries, excluded, near_misses, reads } = serde_json::from_value(found)?;
    let candidates: Vec<String> = entries.iter().map(|entry| text_of(&entry["skill_id"])).collect();
    let chosen = wanted.map(skill::id_of).or(candidates.first().cloned());
    let (key, snapshot, by_person) = (run.key.clone(), session.version, wanted.is_some());
    let mut reasoning =
        Reasoning { key, snapshot, candidates, excluded, near_misses, evidence: Vec::new(), chosen, by_person };
    run.trace(Step::Recall, StepStatus::Done, reasoning.recalled(), Vec::new())?;

    reasoning.evidence = evidence(session, object_type, identity, &reads).await?;
    run.trace(Step::Evidence, StepStatus::Done, reasoning.evidence.join("; "), Vec::new())?;

    let Some(skill) = reasoning.chosen.clone() else {
        let ending = Ending::new(Outcome::Blocked, reasoning.why_no_candidate());
        run.trace(Step::Select, StepStatus::Failed, ending.reason.clone(), reasoning.passed_over())?;
        return Ok((ending, reasoning));
    };
    run.trace(Step::Select, StepStatus::Done, skill.clone(), reasoning.passed_over())?;

    // Anything else goes straight to the gate, which says why not.
    if reasoning.candidates.contains(&skill) {
        let loaded = session.call(LOAD_SKILL, json!({"skill_id": skill})).await?;
        run.trace(
            Step::Load,
            StepStatus::Done,
            format!("SKILL.md {}", text_of(&loaded["version"])),
            vec![text_of(&loaded["digest"])],
        )?;
    }
    session.call(EXECUTE_SKILL, json!({"skill_id": skill, "inputs": {}})).await?;
    let ending = session.acted.as_ref().map(|acted| acted.ending.clone());
    Ok((ending.ok_or_else(|| anyhow::anyhow!(tr!("the skill was not executed")))?, reasoning))
}

/// The instance's own row, and the related rows that the contracts read, each cited in a line.
async fn evidence(
    session: &mut Session<'_>,
    object_type: &ObjectType,
    identity: &Fields,
    reads: &[String],
) -> Result<Vec<String>> {
    let condition = identity_condition(identity);
    let own =
        session.call(QUERY_INSTANCES, json!({"ot_id": object_type.id, "condition": condition, "limit": 1})).await?;
    let mut cited = vec![explain::cite(&object_type.id, &own["datas"][0], &[&own["datas"][0]], reads)];

    let mut hops = session.executor.network.hops(&object_type.id);
    hops.retain(|hop| !hop.leads_to_skills() && reads.contains(&hop.relation.id));
    if hops.is_empty() {
        return Ok(cited);
    }
    let path = |hop: &crate::bkn::Hop| {
        let (near, far) = (&object_type.id, &hop.far().object_type);
        json!({
            "object_types": [{"id": near, "condition": condition, "limit": 1}, {"id": far, "limit": RELATED_ROWS}],
            "relation_types": [{"relation_type_id": hop.relation.id, "source_object_type_id": near, "target_object_type_id": far}],
        })
    };
    let subgraph =
        session.call(QUERY_SUBGRAPH, json!({"relation_type_paths": hops.iter().map(path).collect::<Vec<_>>()})).await?;
    for (hop, entry) in hops.iter().zip(subgraph["entries"].as_array().into_iter().flatten()) {
        let links: Vec<&Value> =
            entry["relation_paths"].as_array().into_iter().flatten().map(|path| &path["relations"][0]).collect();
        cited.extend(links.is_empty().then(|| tr!("{relation}: no rows", relation = hop.relation.id)));
        for link in links {
            let object = &entry["objects"][text_of(&link["target_object_id"])];
            cited.push(explain::cite(&hop.relation.id, object, &[&object["properties"], &link["link"]], reads));
        }
    }
    Ok(cited)
}
