//! The engine walks the procedure, step by step. Only the choice is left to whoever decides.

use anyhow::{Context, Result};

use super::explain::{self, Chooser, Reasoning};
use super::findings::{Findings, look, offer_of};
use super::model::{Answer, Conversation, guided};
use super::session::Session;
use super::tools::Execution;
use crate::action::act;
use crate::action::runner::{MAX_ROUNDS, Trace, runs};
use crate::domain::gate::{Facts, Offer, Proposal};
use crate::domain::machine::{Closing, Ending, Passage, Subject};
use crate::domain::protocol::{
    CandidateSet, ModelAdvice, Outcome, Reason, Reference, RunRecord, Step, StepStatus, Time,
    TraceEvent,
};
use crate::domain::skill::{self, Input, Skill};
use crate::routing::workspace::Workspace;
use crate::support::words::{Text, text};

/// Who chooses, unless a person has.
pub enum Decider<'d, 'c> {
    /// It takes the first candidate, with its inputs' defaults.
    BuiltIn,
    Guided(&'d mut Conversation<'c>),
    /// A person, who saw this advice in the preview.
    Advised(&'d ModelAdvice),
    /// An MCP client, which has already chosen.
    Outside(&'d Execution),
}

/// A choice among the candidates.
pub struct Selection {
    /// Or why there is none.
    pub skill: Result<String, Reason>,
    pub reasoning: Text,
    pub is_a_candidate: bool,
}

/// What a person asked for, or else the first candidate.
pub fn built_in_choice(findings: &Findings, asked_for: &Proposal) -> (Option<String>, Chooser) {
    if asked_for.skill.is_empty() {
        return (
            findings.set.candidates.first().map(|first| first.skill.clone()),
            Chooser::BuiltIn,
        );
    }
    // A skill that is named with no option stands for its best.
    let name = skill::candidate_name(&asked_for.skill, None);
    let mut candidates = findings.set.candidates.iter().map(|candidate| &candidate.skill);
    (
        Some(candidates.find(|other| skill::id_of(other) == name).cloned().unwrap_or(name)),
        Chooser::Person,
    )
}

/// Adds the choice to the findings' steps.
pub fn select(
    findings: &mut Findings,
    (chosen, chooser): (Option<String>, Chooser),
    currency: &str,
) -> Selection {
    let offer = chosen.as_ref().and_then(|skill| offer_of(&findings.set, &findings.facts, skill));
    // Anything but a candidate goes straight to the gate, which says why not.
    let load = offer.map(|Offer { entry, .. }| {
        let (skill, version) = (entry.id.clone(), entry.version.clone());
        let step = TraceEvent::new(
            Step::Load,
            StepStatus::Done,
            format!("SKILL.md {version}"),
            Time::now(),
        );
        let refers_to = Some(Reference::Skill { skill, version });
        TraceEvent { refers_to, ..step.with_notes(vec![entry.digest.as_str().into()]) }
    });
    let Findings { set, evidence, steps, .. } = findings;
    let reasoning = Reasoning { set, evidence, chosen, chooser };
    let skill = reasoning.chosen.clone().ok_or_else(|| reasoning.why_no_candidate());
    let mut notes = Vec::from_iter(reasoning.why().or_else(|| reasoning.given_reason()));
    if set.candidates.len() > 1 {
        notes.extend(explain::options(set, currency));
    }
    let step = match &skill {
        Ok(skill) => TraceEvent::new(Step::Select, StepStatus::Done, skill.as_str(), Time::now()),
        Err(why) => TraceEvent::new(Step::Select, StepStatus::Failed, why.clone(), Time::now()),
    };
    notes.extend(reasoning.passed_over());
    steps.push(step.with_notes(notes));
    let is_a_candidate = load.is_some();
    steps.extend(load);
    Selection { skill, reasoning: reasoning.explanation(), is_a_candidate }
}

/// To the run's end. One that loses a race for its candidate selects again.
pub async fn walk(session: &mut Session<'_>, mut decider: Decider<'_, '_>) -> Result<RunRecord> {
    let mut round = 1;
    loop {
        let (mut ending, closing) = attempt(session, &mut decider, round < MAX_ROUNDS).await?;
        let acted = session.acted.as_ref();
        if acted.is_some_and(|acted| acted.passage == Passage::Overtaken && acted.record.is_none())
        {
            session.start_over().await?;
            round += 1;
            continue;
        }
        if session.run.case.is_none()
            && let Some(RunRecord { run, outcome, .. }) =
                runs::obstacle(session.runner, session.subject()).await?
        {
            ending = ending.and(text!("Run {run} came first, and is {outcome}.", run, outcome));
        }
        let explanation = closing.explanation(&ending.reason, ending.reason.clone().into());
        return session.finish(&ending, explanation).await;
    }
}

async fn attempt(
    session: &mut Session<'_>,
    decider: &mut Decider<'_, '_>,
    has_rounds_left: bool,
) -> Result<(Ending, Closing)> {
    let (workspace, trace) = (&*session.runner.workspace, session.trace);
    let (instances, currency) =
        (std::slice::from_ref(&session.instance), &workspace.config.currency);
    let found =
        look(workspace, session.version, session.object_type, instances, Some(session.run.id))
            .await?;
    let mut findings = found.into_iter().next().context("the instance was not assessed")?;
    findings.steps.drain(..).try_for_each(|step| trace.push(step))?;

    let set = &findings.set;
    let choice = match decider {
        Decider::Outside(asked) => (
            Some(skill::candidate_name(&asked.skill_id, None)),
            Chooser::Outside(asked.reason.clone().unwrap_or_default()),
        ),
        Decider::Advised(advice) => {
            let (skill, _) = built_in_choice(&findings, &session.asked_for);
            (skill, Chooser::Advised(explain::advised(advice)))
        }
        Decider::Guided(conversation)
            if session.asked_for.skill.is_empty() && !set.candidates.is_empty() =>
        {
            let briefing = session.briefing(set.clone()).await?;
            let Answer { skill, reason, .. } = guided::choose(conversation, &briefing).await?;
            if skill.is_none() {
                let closing =
                    Closing::Chosen { reasoning: Text::default(), may_select_again: false };
                return Ok((decline(trace, &reason)?, closing));
            }
            (skill, Chooser::Model(reason))
        }
        _ => built_in_choice(&findings, &session.asked_for),
    };
    let Selection { skill, reasoning, is_a_candidate } = select(&mut findings, choice, currency);
    findings.steps.drain(..).try_for_each(|step| trace.push(step))?;
    let closing =
        Closing::Chosen { reasoning, may_select_again: is_a_candidate && has_rounds_left };
    let mut execution = match skill {
        Ok(skill_id) => Execution::of(skill_id),
        Err(why) => return Ok((Ending::new(Outcome::Blocked, why), closing)),
    };
    match decider {
        Decider::BuiltIn | Decider::Advised(_) => {}
        Decider::Outside(asked) => {
            execution.inputs = asked.inputs.clone();
            execution.entry_shell = asked.entry_shell.clone();
        }
        Decider::Guided(conversation) => {
            let (skill, set) = (&execution.skill_id, &session.asked_for.set);
            let open = open_inputs(workspace, &findings.set, &findings.facts, skill, set).await?;
            if let Some((skill, inputs)) = open {
                // If it chose the skill, it has had the briefing.
                let briefing = match session.asked_for.skill.is_empty() {
                    true => String::new(),
                    false => session.briefing(findings.set.clone()).await?.in_words(),
                };
                execution.inputs =
                    Some(guided::fill(conversation, &briefing, skill, &inputs).await?);
            }
        }
    }
    let acted = session.propose(&execution, findings.facts, closing.clone()).await?;
    Ok((acted.ending.clone(), closing))
}

/// Puts on the trace that a model or an outside agent would not act.
pub fn decline(trace: &Trace, why: &str) -> Result<Ending> {
    let reason = Reason::Declined { why: explain::tidied(why) };
    trace.add(Step::Select, StepStatus::Doubtful, text!("No candidate was chosen."), Vec::new())?;
    Ok(Ending::new(Outcome::Blocked, reason))
}

/// A candidate's free inputs that no person has `set`. None if there are none.
pub async fn open_inputs<'f>(
    workspace: &Workspace,
    candidates: &CandidateSet,
    facts: &'f Facts,
    skill: &str,
    set: &[(String, String)],
) -> Result<Option<(&'f Skill, Vec<&'f Input>)>> {
    let Some(offer) = offer_of(candidates, facts, skill) else { return Ok(None) };
    let skill = &offer.loaded.skill;
    let mut open: Vec<_> = offer.contract()?.inputs.iter().collect();
    open.retain(|input| {
        input.is_open_to_policy() && !set.iter().any(|(name, _)| input.goes_by(name))
    });
    // Only the gate knows which slots the instance's own properties fill.
    if open.iter().any(|input| input.label().is_some()) {
        let proposal = Proposal { skill: skill.id.clone(), ..Proposal::default() };
        let subject = Subject::new(&candidates.object_type, &candidates.key);
        let sheet = act::preview(workspace, &subject, None, facts, &proposal).await?.sheet;
        let filled = sheet.map(|sheet| sheet.inputs).unwrap_or_default();
        open.retain(|input| !filled.contains_key(&input.name));
    }
    Ok((!open.is_empty()).then_some((skill, open)))
}
