//! What the model would choose. Asking it sends nothing, and puts nothing on record.

use anyhow::{Context, Result};

use super::Policy;
use super::briefing::Briefing;
use super::findings::{Findings, look};
use super::model::{Answer, Conversation, RunTools, guided};
use super::walk::open_inputs;
use crate::action::runner::{Runner, Trace};
use crate::config::ModelMode;
use crate::domain::protocol::{ModelAdvice, Reason, Target};
use crate::support::words::{ToText, tr};

/// For a briefing with at least one candidate.
pub async fn advise(runner: &Runner, policy: &Policy, briefing: &Briefing) -> Result<ModelAdvice> {
    ask(runner, policy, briefing, None).await
}

/// For an instance as it is now, with the inputs that the model would give.
pub async fn advise_on(runner: &Runner, policy: &Policy, target: &Target) -> Result<ModelAdvice> {
    let workspace = &*runner.workspace;
    let view = workspace.latest_view().await?;
    let (object_type, instance) = workspace.resolve(&view, target).await?;
    let found = look(workspace, view.version, object_type, std::slice::from_ref(&instance), None);
    let findings = found.await?.pop().context("the instance was not assessed")?;
    anyhow::ensure!(!findings.set.candidates.is_empty(), tr!("Nothing can be sent."));
    let briefing =
        Briefing::gather(workspace, object_type, &instance, findings.set.clone()).await?;
    ask(runner, policy, &briefing, Some(&findings)).await
}

async fn ask(
    runner: &Runner,
    policy: &Policy,
    briefing: &Briefing,
    findings: Option<&Findings>,
) -> Result<ModelAdvice> {
    let chat = policy.chat().with_context(|| tr!("No model is connected"))?;
    let (settings, trace) = (&runner.workspace.config.model, Trace::default());
    let mut talk = Conversation::new(chat, runner, &trace, settings, &settings.prompt.text);
    let Answer { skill, reason, mut inputs } = match settings.mode {
        ModelMode::Guided => guided::choose(&mut talk, briefing).await?,
        ModelMode::React => {
            let mut tools = RunTools::advising(runner, &trace, briefing);
            tools.see_through(&mut talk).await?;
            tools.answer.with_context(|| Reason::ModelDidNothing.to_text())?
        }
    };
    let findings = findings.filter(|_| settings.mode == ModelMode::Guided);
    if let Some((findings, name)) = findings.zip(skill.as_ref())
        && let Some((skill, open)) = open_inputs(&runner.workspace, findings, name, &[]).await?
    {
        inputs = guided::fill(&mut talk, "", skill, &open).await?;
    }
    let reason = super::explain::tidied(&reason);
    Ok(ModelAdvice { skill, inputs, reason, policy: policy.name.clone(), tokens: talk.tokens })
}
