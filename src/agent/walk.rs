//! The engine walks the procedure, step by step. Only the choice is left to whoever decides.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::explain::{self, Chooser, Reasoning};
use super::model::{Conversation, guided};
use super::session::Session;
use super::tools::{
    EXECUTE_SKILL, Execution, FIND_SKILLS, LOAD_SKILL, QUERY_INSTANCES, QUERY_SUBGRAPH,
    identity_condition,
};
use crate::execute::{Ending, Proposal, Run};
use crate::protocol::{Excluded, NearMiss, Outcome, Step, StepStatus, text_of};
use crate::skill;
use crate::words::tr;

/// Each lost race means that another run or a new snapshot got ahead, so few rounds are ever needed.
const MAX_ROUNDS: usize = 20;
const RELATED_ROWS: usize = 20;

/// Who chooses, unless a person has.
pub enum Decider<'d, 'c> {
    /// It takes the first candidate, with its inputs' defaults.
    BuiltIn,
    Guided(&'d mut Conversation<'c>),
    /// An MCP client, which has already chosen.
    Outside(&'d Execution),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Recalled {
    entries: Vec<Value>,
    excluded: Vec<Excluded>,
    near_misses: Vec<NearMiss>,
    reads: Vec<String>,
}

/// Goes as far as the explanation. A run that loses a race for its candidate selects again.
pub async fn walk(
    session: &mut Session<'_>,
    mut decider: Decider<'_, '_>,
) -> Result<(Ending, Reasoning)> {
    let mut round = 1;
    loop {
        let (ending, reasoning) = attempt(session, &mut decider).await?;
        let was_candidate =
            reasoning.chosen.as_ref().is_some_and(|skill| reasoning.candidates.contains(skill));
        if round == MAX_ROUNDS
            || !was_candidate
            || !session.acted.as_ref().is_some_and(|acted| acted.overtaken)
        {
            return Ok((ending, reasoning));
        }
        (session.version, session.acted, round) =
            (session.executor.snapshot().await?.version, None, round + 1);
    }
}

async fn attempt(
    session: &mut Session<'_>,
    decider: &mut Decider<'_, '_>,
) -> Result<(Ending, Reasoning)> {
    let run = session.run;
    let recall = json!({"object_type_id": run.object_type, "instance_identities": [session.identity], "top_k": 20});
    let Recalled { entries, excluded, near_misses, reads } =
        serde_json::from_value(session.call(FIND_SKILLS, recall).await?)?;
    let candidates: Vec<String> = entries.iter().map(|entry| text_of(&entry["skill_id"])).collect();
    run.trace(
        Step::Recall,
        StepStatus::Done,
        explain::recalled(candidates.len(), session.version),
        Vec::new(),
    )?;

    let evidence = evidence(session, &reads).await?;
    run.trace(Step::Evidence, StepStatus::Done, evidence.join("; "), Vec::new())?;

    let (chosen, chooser) = match decider {
        _ if !session.wishes.skill.is_empty() => {
            (Some(skill::id_of(&session.wishes.skill)), Chooser::Person)
        }
        Decider::Outside(execution) => (Some(skill::id_of(&execution.skill_id)), Chooser::Outside),
        Decider::Guided(conversation) if !entries.is_empty() => {
            let (skill, reason) =
                guided::choose(conversation, &session.briefing().await?, &evidence, &entries)
                    .await?;
            (Some(skill), Chooser::Model(reason))
        }
        _ => (candidates.first().cloned(), Chooser::BuiltIn),
    };
    let reasoning = Reasoning {
        key: run.key.clone(),
        snapshot: session.version,
        candidates,
        excluded,
        near_misses,
        evidence,
        chosen,
        chooser,
    };
    let Some(skill) = reasoning.chosen.clone() else {
        let ending = Ending::new(Outcome::Blocked, reasoning.why_no_candidate());
        run.trace(
            Step::Select,
            StepStatus::Failed,
            ending.reason.clone(),
            reasoning.passed_over(),
        )?;
        return Ok((ending, reasoning));
    };
    run.trace(Step::Select, StepStatus::Done, skill.clone(), reasoning.passed_over())?;

    let mut execution = json!({"skill_id": skill});
    if let Decider::Outside(asked) = decider {
        execution =
            json!({"skill_id": skill, "inputs": asked.inputs, "entry_shell": asked.entry_shell});
    }
    // Anything else goes straight to the gate, which says why not.
    if reasoning.candidates.contains(&skill) {
        let loaded = session.call(LOAD_SKILL, json!({"skill_id": skill})).await?;
        session.trace_load(&loaded)?;
        if let Decider::Guided(conversation) = decider {
            execution["inputs"] = free_inputs(session, conversation, &skill).await?;
        }
    }
    session.call(EXECUTE_SKILL, execution).await?;
    Ok((session.acted.as_ref().context("the skill was not executed")?.ending.clone(), reasoning))
}

/// The model's values for the free inputs that no person has set.
async fn free_inputs(
    session: &Session<'_>,
    conversation: &mut Conversation<'_>,
    skill: &str,
) -> Result<Value> {
    let registry = &session.executor.registry;
    let loaded = registry.load(&registry.require(skill, None).await?).await?;
    let mut open: Vec<_> =
        loaded.skill.contract.iter().flat_map(|contract| &contract.inputs).collect();
    open.retain(|input| {
        input.is_open_to_policy() && !session.wishes.set.iter().any(|(name, _)| input.goes_by(name))
    });
    // Only the gate knows which slots the instance's own properties fill.
    if open.iter().any(|input| input.label().is_some()) {
        let trial =
            Run::preview(&session.executor.store, &session.run.object_type, &session.run.key);
        let filled = session
            .executor
            .act(&trial, Proposal { skill: skill.to_owned(), ..Proposal::default() })
            .await?
            .ruling
            .inputs;
        open.retain(|input| !filled.contains_key(&input.name));
    }
    if open.is_empty() {
        return Ok(json!({}));
    }
    conversation.loading.note_result(
        LOAD_SKILL,
        &json!({"skill_id": skill, "skill_md_content": loaded.skill.instructions}),
    );
    let context = format!("{}\n\n{}", loaded.skill.instructions, session.briefing().await?);
    Ok(guided::fill(conversation, &context, &open).await?.into())
}

/// The instance's own row, and the related rows that the contracts read, each cited in a line.
async fn evidence(session: &mut Session<'_>, reads: &[String]) -> Result<Vec<String>> {
    let (object_type, condition) = (session.object_type, identity_condition(&session.identity));
    let own = session
        .call(QUERY_INSTANCES, json!({"ot_id": object_type.id, "condition": condition, "limit": 1}))
        .await?;
    let mut cited =
        vec![explain::cite(&object_type.id, &own["datas"][0], &[&own["datas"][0]], reads)];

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
    let subgraph = session
        .call(
            QUERY_SUBGRAPH,
            json!({"relation_type_paths": hops.iter().map(path).collect::<Vec<_>>()}),
        )
        .await?;
    for (hop, entry) in hops.iter().zip(subgraph["entries"].as_array().into_iter().flatten()) {
        let links: Vec<&Value> = entry["relation_paths"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|path| &path["relations"][0])
            .collect();
        cited.extend(
            links.is_empty().then(|| tr!("{relation}: no rows", relation = hop.relation.id)),
        );
        for link in links {
            let object = &entry["objects"][text_of(&link["target_object_id"])];
            cited.push(explain::cite(
                &hop.relation.id,
                object,
                &[&object["properties"], &link["link"]],
                reads,
            ));
        }
    }
    Ok(cited)
}
