//! The engine walks the procedure, step by step. Only the choice is left to whoever decides.
//!
//! Its trace shows each step as the tool that a model would have used for it.

use anyhow::Result;
use serde_json::json;

use super::act::Reach;
use super::explain::{self, Chooser, Reasoning};
use super::model::{Conversation, guided};
use super::session::Session;
use super::tools::{self, Execution, LOAD_SKILL};
use crate::binding::{Assessment, Assessor};
use crate::gate::{Offer, Proposal};
use crate::protocol::{Fields, Outcome, Reason, Step, StepStatus};
use crate::runner::{Ending, MAX_ROUNDS};
use crate::skill;
use crate::words::{Text, text};

const RELATED_ROWS: usize = 20;

/// Who chooses, unless a person has.
pub enum Decider<'d, 'c> {
    /// It takes the first candidate, with its inputs' defaults.
    BuiltIn,
    Guided(&'d mut Conversation<'c>),
    /// An MCP client, which has already chosen.
    Outside(&'d Execution),
}

/// Goes as far as the explanation. A run that loses a race for its candidate selects again.
pub async fn walk(
    session: &mut Session<'_>,
    mut decider: Decider<'_, '_>,
) -> Result<(Ending, Reasoning)> {
    for _ in 1..MAX_ROUNDS {
        let (ending, reasoning) = attempt(session, &mut decider).await?;
        let is_overtaken = session.acted.as_ref().is_some_and(|own| own.reach == Reach::Overtaken);
        if !is_overtaken || !reasoning.chose_a_candidate() {
            return Ok((ending, reasoning));
        }
        session.start_over().await?;
    }
    attempt(session, &mut decider).await
}

async fn attempt(
    session: &mut Session<'_>,
    decider: &mut Decider<'_, '_>,
) -> Result<(Ending, Reasoning)> {
    let trace = session.setting.trace;
    let assessment = recall(session).await?;
    let evidence = evidence(session, &assessment).await?;
    let Assessment { set, eligible, .. } = assessment;
    let mut options = explain::options(&set, &session.setting.runner.workspace.config.currency);

    let (chosen, chooser) = match decider {
        _ if !session.wishes.skill.is_empty() => {
            (Some(skill::id_of(&session.wishes.skill)), Chooser::Person)
        }
        Decider::Outside(asked) => (
            Some(skill::id_of(&asked.skill_id)),
            Chooser::Outside(asked.reason.clone().unwrap_or_default()),
        ),
        Decider::Guided(conversation) if !eligible.is_empty() => {
            let (briefing, facts) = (session.briefing().await?, session.facts().await?);
            let (context, handbook) =
                ([briefing, facts].join("\n\n"), session.handbook(&set).await?);
            let (skill, reason) =
                guided::choose(conversation, &context, &handbook, &set, options.clone()).await?;
            (Some(skill), Chooser::Model(reason))
        }
        _ => (set.candidates.first().map(|first| first.skill.clone()), Chooser::BuiltIn),
    };
    let reasoning = Reasoning { set, evidence, chosen, chooser };
    let Some(skill) = reasoning.chosen.clone() else {
        let reason: Reason = reasoning.why_no_candidate();
        trace.add(Step::Select, StepStatus::Failed, reason.clone(), reasoning.passed_over())?;
        return Ok((Ending::new(Outcome::Blocked, reason), reasoning));
    };
    if options.len() < 2 {
        options.clear();
    }
    let notes = reasoning
        .why()
        .or(reasoning.given_reason())
        .into_iter()
        .chain(options)
        .chain(reasoning.passed_over());
    trace.add(Step::Select, StepStatus::Done, skill.as_str(), notes.collect())?;

    let mut execution = Execution { skill_id: skill, ..Execution::default() };
    if let Decider::Outside(asked) = decider {
        execution.inputs = asked.inputs.clone();
        execution.entry_shell = asked.entry_shell.clone();
    }
    // Anything but a candidate goes straight to the gate, which says why not.
    if let Some(offer) =
        eligible.iter().map(|sheet| &sheet.skill).find(|offer| offer.entry.id == execution.skill_id)
    {
        let entry = &offer.entry;
        trace.used(tools::shown_load(entry, &offer.loaded));
        let detail = format!("SKILL.md {}", entry.version);
        trace.add(Step::Load, StepStatus::Done, detail, vec![entry.digest.as_str().into()])?;
        if let Decider::Guided(conversation) = decider {
            execution.inputs = Some(free_inputs(session, conversation, offer).await?);
        }
    }
    let result = session.execute(&execution).await?;
    trace.used(tools::shown_execution(&execution, result.1));
    Ok((result.0, reasoning))
}

async fn recall(session: &Session<'_>) -> Result<Assessment> {
    let Session { setting, object_type, instance, .. } = session;
    let workspace = &setting.runner.workspace;
    let view = workspace.view(session.version);
    let own_run = setting.run.map(|run| run.id);
    let assessor = Assessor { near_misses: true, ..workspace.assessor(&view, own_run) };
    let assessment = assessor.assess(object_type, instance).await?;
    setting.trace.used(tools::shown_recall(&view, object_type, instance, &assessment));
    let detail = explain::recalled(assessment.eligible.len(), view.version);
    setting.trace.add(Step::Recall, StepStatus::Done, detail, Vec::new())?;
    Ok(assessment)
}

/// The instance's own row, and the related rows that the contracts read, each cited in a line.
async fn evidence(session: &Session<'_>, assessment: &Assessment) -> Result<Vec<Text>> {
    let Session { setting, object_type, instance, .. } = session;
    let view = setting.runner.workspace.view(session.version);
    let reads = tools::names_read(view.network, assessment);
    let mut cited = vec![explain::cite(&object_type.id, &instance.key, [&instance.row], &reads)];
    setting.trace.used(tools::shown_instance(object_type, instance));

    let mut reached = Vec::new();
    for hop in view.network.hops(&object_type.id) {
        let relation = &hop.relation.id;
        if hop.leads_to_skills() || !reads.contains(relation) {
            continue;
        }
        let related = view.follow(hop, &[&instance.row]).await?.remove(0);
        let related: Vec<_> = related.iter().take(RELATED_ROWS).cloned().collect();
        if related.is_empty() {
            cited.push(text!("{relation}: no rows", relation));
        }
        for found in &related {
            let rows = [&found.instance.row].into_iter().chain(&found.link);
            cited.push(explain::cite(relation, &found.instance.key, rows, &reads));
        }
        reached.push((hop, related));
    }
    if !reached.is_empty() {
        let start = (*object_type, instance);
        setting.trace.used(tools::shown_paths(view.network, start, reached, RELATED_ROWS)?);
    }
    let detail = Text::join("; ", cited.clone());
    setting.trace.add(Step::Evidence, StepStatus::Done, detail, Vec::new())?;
    Ok(cited)
}

/// The model's values for the free inputs that no person has set.
async fn free_inputs(
    session: &Session<'_>,
    conversation: &mut Conversation<'_>,
    offer: &Offer,
) -> Result<Fields> {
    let skill = &offer.loaded.skill;
    let mut open: Vec<_> = offer.contract()?.inputs.iter().collect();
    open.retain(|input| {
        input.is_open_to_policy() && !session.wishes.set.iter().any(|(name, _)| input.goes_by(name))
    });
    // Only the gate knows which slots the instance's own properties fill.
    if open.iter().any(|input| input.label().is_some()) {
        let proposal = Proposal { skill: skill.id.clone(), ..Proposal::default() };
        let sheet = session.setting.try_out(proposal).await?.choice.sheet;
        let filled = sheet.map(|sheet| sheet.inputs).unwrap_or_default();
        open.retain(|input| !filled.contains_key(&input.name));
    }
    if open.is_empty() {
        return Ok(Fields::new());
    }
    let loaded = json!({"skill_id": skill.id, "skill_md_content": skill.instructions});
    conversation.loading.note_result(LOAD_SKILL, &loaded);
    let mut context = vec![skill.instructions.clone()];
    // If it chose the skill, it has been told these.
    if !session.wishes.skill.is_empty() {
        context.extend([session.briefing().await?, session.facts().await?]);
    }
    let context = context.join(
        "

",
    );
    guided::fill(conversation, &context, &open).await
}
