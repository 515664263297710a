//! Lets the configured policy drive a run, and puts on record what came of it.

use anyhow::Result;

use super::explain;
use super::model::{Chat, Conversation, Interruption, react};
use super::session::Session;
use super::walk::{Decider, walk};
use crate::config::{ModelMode, ModelSettings};
use crate::execute::{Ending, Mode, Postscript};
use crate::protocol::{CandidateSet, Outcome, RunRecord, Step, StepStatus, Target};
use crate::words::tr;

/// The name that runs and the screen give the policy that needs no model.
pub const BUILT_IN: &str = "built-in";

pub struct Policy {
    pub name: String,
    pub(super) chat: Option<Chat>,
}

impl Policy {
    pub fn new(settings: &ModelSettings) -> Result<Self> {
        let chat = settings.server.as_ref().map(Chat::new).transpose()?;
        let name = if chat.is_some() {
            format!("{} ({})", settings.name, settings.mode)
        } else {
            BUILT_IN.to_owned()
        };
        Ok(Self { name, chat })
    }

    pub fn is_model(&self) -> bool {
        self.chat.is_some()
    }

    pub(super) async fn drive(&self, session: &mut Session<'_>) -> Result<RunRecord> {
        match &self.chat {
            None => walk_to_the_end(session, Decider::BuiltIn).await,
            Some(chat) => Box::pin(Self::drive_by_model(chat, session)).await,
        }
    }

    async fn drive_by_model(chat: &Chat, session: &mut Session<'_>) -> Result<RunRecord> {
        let (executor, run, settings) =
            (session.executor, session.run, &session.executor.config.model);
        // With nothing to choose from, asking would only cost tokens.
        let set = executor.candidates(&Target::new(&run.object_type, &run.key), None).await?;
        if set.candidates.is_empty() {
            walk_to_the_end(session, Decider::BuiltIn).await?;
            return run
                .add(Postscript { policy: Some(BUILT_IN.to_owned()), ..Postscript::default() })
                .await;
        }

        let mut conversation = Conversation::new(chat, executor, run);
        let mut postscript = Postscript::default();
        let driven = match settings.mode {
            ModelMode::Guided => {
                walk_to_the_end(session, Decider::Guided(&mut conversation)).await.map(drop)
            }
            ModelMode::React => let_it_react(session, &mut conversation, &set)
                .await
                .map(|explanation| postscript.explanation = Some(explanation)),
        };
        match driven.map_err(anyhow::Error::downcast::<Interruption>) {
            Ok(()) => {}
            Err(Err(error)) => return Err(error),
            Err(Ok(Interruption::Failed(_))) if settings.fallback => {
                run.trace(
                    Step::Think,
                    StepStatus::Doubtful,
                    tr!("The built-in policy takes over, as `fallback` allows."),
                    Vec::new(),
                )?;
                (session.acted, session.wishes.by_model, session.obeys_allowed_tools) =
                    (None, false, false);
                walk_to_the_end(session, Decider::BuiltIn).await?;
                postscript.policy = Some(format!("{BUILT_IN} (fallback)"));
            }
            Err(Ok(interruption)) => {
                let ending = interruption.ending();
                run.finish(
                    session.version,
                    None,
                    &ending,
                    &tr!("{reason} Nothing was sent.", reason = ending.reason),
                )
                .await?;
            }
        }
        conversation.loading.report(run, &executor.registry).await?;
        run.add(Postscript { tokens: Some(conversation.tokens), ..postscript }).await
    }
}

pub(super) async fn walk_to_the_end(
    session: &mut Session<'_>,
    decider: Decider<'_, '_>,
) -> Result<RunRecord> {
    let (mut ending, reasoning) = walk(session, decider).await?;
    let run = session.run;
    if run.mode == Mode::DryRun
        && let Some(earlier) = session.executor.earlier_run(&run.object_type, &run.key).await?
    {
        ending.reason = tr!(
            "{reason} Run {run} came first, and is {outcome}.",
            reason = ending.reason,
            run = earlier.run,
            outcome = earlier.outcome
        );
    }
    session
        .run
        .finish(
            session.version,
            session.ruling(),
            &ending,
            &reasoning.explanation(session.ruling(), &ending),
        )
        .await
}

/// Ends the run, and returns its explanation. The outcome comes from what was executed, never from the model's words.
async fn let_it_react(
    session: &mut Session<'_>,
    conversation: &mut Conversation<'_>,
    set: &CandidateSet,
) -> Result<String> {
    session.obeys_allowed_tools = true;
    conversation.tell(session.briefing().await?);
    let last_words = react::converse(session, conversation, true).await?;
    let ending = match (&session.acted, &session.refusal) {
        (Some(acted), _) => acted.ending.clone(),
        (None, Some(why)) => {
            Ending::new(Outcome::Blocked, tr!("The model's call was refused: {why}.", why))
        }
        (None, None) => Ending::new(
            Outcome::Blocked,
            tr!("The model ended without executing a skill, so nothing was done."),
        ),
    };
    session.run.finish(session.version, session.ruling(), &ending, "").await?;
    // The outcome is on record, and stands whatever the model does next.
    let words = match last_words {
        Some(words) => Some(words),
        None => react::converse(session, conversation, false).await.ok().flatten(),
    };
    let facts =
        explain::unbound(&set.near_misses).chain([explain::outcome(session.ruling(), &ending)]);
    Ok(explain::models_words(&words.unwrap_or_default())
        .into_iter()
        .chain(facts)
        .collect::<Vec<_>>()
        .join(" "))
}
