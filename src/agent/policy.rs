//! Lets the configured policy drive a run, and puts on record what came of it.

use std::sync::Arc;

use anyhow::Result;

use super::explain;
use super::model::{Answer, Chat, Conversation, Interruption, RunTools, converse};
use super::session::Session;
use super::walk::{Decider, walk};
use crate::action::act::Actor;
use crate::action::plan::Follower;
use crate::action::runner::{self, Postscript, Runner};
use crate::config::{ModelMode, ModelSettings};
use crate::domain::gate::Proposer;
use crate::domain::machine::Ending;
use crate::domain::protocol::{
    BUILT_IN, CandidateSet, Outcome, Reason, RunRecord, Step, StepStatus, Target,
};
use crate::support::words::{Text, text};

pub struct Policy {
    pub name: String,
    chat: Option<Chat>,
}

impl Policy {
    pub fn new(settings: &ModelSettings) -> Result<Self> {
        let chat = settings.server.as_ref().map(Chat::new).transpose()?;
        let name = match chat {
            Some(_) => format!("{} ({})", settings.name, settings.mode),
            None => BUILT_IN.to_owned(),
        };
        Ok(Self { name, chat })
    }

    pub fn is_model(&self) -> bool {
        self.chat.is_some()
    }

    pub(super) fn chat(&self) -> Option<&Chat> {
        self.chat.as_ref()
    }

    /// Lends plans the model, if one is connected.
    pub fn follower(&self) -> Option<Arc<Follower>> {
        let chat = self.chat.clone()?;
        Some(Arc::new(move |runner, run, assignment| {
            let chat = chat.clone();
            Box::pin(async move { super::follower::follow(&chat, runner, run, assignment).await })
        }))
    }

    pub fn actor<'a>(&self, runner: &'a Runner) -> Actor<'a> {
        Actor { runner, follower: self.follower() }
    }

    pub(super) async fn drive(&self, session: &mut Session<'_>) -> Result<RunRecord> {
        if let Some(advice) = session.advice.take() {
            walk(session, Decider::Advised(&advice)).await?;
            let postscript = Postscript { tokens: Some(advice.tokens), ..Postscript::default() };
            return runner::add_postscript(session.runner, session.run, postscript).await;
        }
        match self.chat.as_ref().filter(|_| session.asked_for.by == Proposer::Model) {
            None => walk(session, Decider::BuiltIn).await,
            Some(chat) => Box::pin(drive_by_model(chat, session)).await,
        }
    }
}

async fn drive_by_model(chat: &Chat, session: &mut Session<'_>) -> Result<RunRecord> {
    let Session { runner, run, .. } = *session;
    let workspace = &runner.workspace;
    let settings = &workspace.config.model;
    let mut postscript = Postscript::default();
    // With nothing to choose from, asking would only cost tokens.
    let target = Target::new(&run.subject.object_type, &run.subject.key);
    let set = workspace.candidates(&target, None).await?;
    if set.candidates.is_empty() {
        walk(session, Decider::BuiltIn).await?;
        postscript.policy = Some(BUILT_IN.to_owned());
        return runner::add_postscript(runner, run, postscript).await;
    }

    let mut talk = Conversation::in_run(chat, runner, run, &settings.prompt.text);
    let driven = match settings.mode {
        ModelMode::Guided => {
            walk(session, Decider::Guided(&mut talk)).await.map(|_| Text::default())
        }
        ModelMode::React => let_it_react(session, &mut talk, set).await,
    };
    match driven.map_err(anyhow::Error::downcast::<Interruption>) {
        Ok(explanation) => postscript.explanation = explanation,
        Err(Err(error)) => return Err(error),
        Err(Ok(Interruption(Reason::ModelFailed { .. }))) if settings.fallback => {
            let detail = text!("The built-in policy takes over, as `fallback` allows.");
            run.trace.add(Step::Think, StepStatus::Doubtful, detail, Vec::new())?;
            session.start_over().await?;
            session.asked_for.by = Proposer::Engine;
            walk(session, Decider::BuiltIn).await?;
            postscript.policy = Some(format!("{BUILT_IN} (fallback)"));
        }
        Err(Ok(Interruption(reason))) => {
            let is_cancelled = matches!(reason, Reason::Cancelled { .. });
            let outcome = if is_cancelled { Outcome::Rejected } else { Outcome::Failed };
            let explanation = text!("{reason} Nothing was sent.", reason);
            session.acted = None;
            session.finish(&Ending::new(outcome, reason), explanation).await?;
        }
    }
    talk.loading.report(&run.trace, &workspace.registry).await?;
    postscript.tokens = Some(talk.tokens);
    runner::add_postscript(runner, run, postscript).await
}

/// Ends the run, and returns its explanation. The outcome never comes from the model's words.
async fn let_it_react(
    session: &mut Session<'_>,
    talk: &mut Conversation<'_>,
    set: CandidateSet,
) -> Result<Text> {
    let (trace, recalled) = (session.trace, explain::recalled(set.candidates.len(), set.snapshot));
    trace.add(Step::Recall, StepStatus::Done, recalled, Vec::new())?;
    let briefing = session.briefing(set).await?;
    let mut tools = RunTools::in_run(session, &briefing);
    let mut words = tools.see_through(talk).await?;
    let answer = tools.answer.take();
    let (reason, outcome) =
        tools.end_run(answer.as_ref(), words.as_deref().unwrap_or_default()).await?;
    // The outcome is on record, and stands whatever the model does next.
    words = match answer {
        // Its words are in the reason.
        _ if reason.is_declined() => return Ok(outcome),
        _ if words.is_some() => words,
        Some(Answer { reason, .. }) if !reason.trim().is_empty() => Some(reason),
        _ => converse(talk, &mut tools).await.ok().flatten(),
    };
    let words = explain::models_words(&words.unwrap_or_default());
    Ok(words.and(Text::join(" ", explain::unbound(&briefing.set.near_misses))).and(outcome))
}
