//! What the model would choose. Asking it sends nothing, and puts nothing on record.

use anyhow::{Context, Result, ensure};

use super::Policy;
use super::briefing::Briefing;
use super::explain::tidied;
use super::findings::look;
use super::model::{Answer, Conversation, RunTools, guided};
use super::walk::open_inputs;
use crate::action::act;
use crate::action::runner::{Runner, Trace};
use crate::config::ModelMode;
use crate::domain::gate::{Facts, Proposal, Proposer};
use crate::domain::machine::Subject;
use crate::domain::protocol::{Fields, ModelAdvice, Quote, Reason, Target};
use crate::routing::workspace::Workspace;
use crate::support::words::{Text, tr};

/// For an instance as it is now.
pub async fn advise_on(runner: &Runner, policy: &Policy, target: &Target) -> Result<ModelAdvice> {
    let workspace = &*runner.workspace;
    let view = workspace.latest_view().await?;
    let (object_type, instance) = workspace.resolve(&view, target).await?;
    let found = look(workspace, view.version, object_type, std::slice::from_ref(&instance), None);
    let findings = found.await?.pop().context("the instance was not assessed")?;
    ensure!(!findings.set.candidates.is_empty(), tr!("Nothing can be sent."));
    let briefing = Briefing::gather(workspace, object_type, &instance, findings.set).await?;
    advise(runner, policy, &briefing, &findings.facts).await
}

/// For a briefing with at least one candidate, and the facts that those were found in.
pub async fn advise(
    runner: &Runner,
    policy: &Policy,
    briefing: &Briefing,
    facts: &Facts,
) -> Result<ModelAdvice> {
    let chat = policy.chat().with_context(|| tr!("No model is connected"))?;
    let workspace = &*runner.workspace;
    let (settings, trace) = (&workspace.config.model, Trace::default());
    let mut talk = Conversation::new(chat, runner, &trace, settings, &settings.prompt.text);
    let answer = match settings.mode {
        ModelMode::Guided => {
            let mut answer = guided::choose(&mut talk, briefing).await?;
            if let Some(name) = &answer.skill
                && let Some((skill, open)) =
                    open_inputs(workspace, &briefing.set, facts, name, &[]).await?
            {
                answer.inputs = guided::fill(&mut talk, "", skill, &open).await?;
            }
            answer
        }
        ModelMode::React => {
            let mut tools = RunTools::advising(runner, &trace, briefing);
            let reason = tools.see_through(&mut talk).await?.unwrap_or_default();
            // As in a run, words alone send nothing.
            tools.answer.unwrap_or(Answer { skill: None, reason, inputs: Fields::new() })
        }
    };
    let quote = quote(workspace, briefing, facts, &answer).await?;
    let Answer { skill, reason, inputs } = answer;
    let (reason, policy) = (tidied(&reason), policy.name.clone());
    Ok(ModelAdvice { skill, inputs, quote, reason, policy, tokens: talk.tokens })
}

/// With the model's own inputs. One that a run would refuse is no advice.
async fn quote(
    workspace: &Workspace,
    briefing: &Briefing,
    facts: &Facts,
    answer: &Answer,
) -> Result<Quote> {
    let set = &briefing.set;
    let chosen = set.candidates.iter().find(|one| Some(&one.skill) == answer.skill.as_ref());
    let Some(chosen) = chosen.filter(|_| !answer.inputs.is_empty()) else {
        return Ok(chosen.map(|chosen| chosen.quote.clone()).unwrap_or_default());
    };
    let (skill, inputs) = (chosen.skill.clone(), answer.inputs.clone());
    let proposal = Proposal { skill, inputs, by: Proposer::Model, ..Proposal::default() };
    let subject = Subject::new(&set.object_type, &set.key);
    let tried = act::preview(workspace, &subject, None, facts, &proposal).await?;
    if let Reason::BadInput { why } = tried.ending.reason.bare() {
        anyhow::bail!(Text::from(Reason::ModelRefused { why: why.clone() }));
    }
    Ok(tried.sheet.map_or_else(|| chosen.quote.clone(), |sheet| sheet.quote(&set.key)))
}
