//! Answers a question as one of the declared assistants. An assistant reads, previews and drafts; it never executes a skill.

mod citations;
mod compose;
mod direct;
mod from_record;
pub mod memory;
mod servers;
mod toolbox;

use anyhow::{Result, anyhow, ensure};
use serde_json::json;

use self::toolbox::Toolbox;
use super::Policy;
use super::model::{Chat, Conversation, Interruption};
use crate::action::runner::{Runner, Trace};
use crate::config::{self, Assistant, Config, ModelMode, ModelSettings};
use crate::domain::protocol::{AssistantSummary, Time, Turn, ask};
use crate::support::words::{suggest, tr};

const MAX_QUESTION: usize = 8000;
/// How many earlier turns a model is shown.
const RECENT_TURNS: i64 = 10;
/// The engine's part of the prompt. The soul comes first, and says the rest.
const GROUND_RULES: &str = include_str!("ground_rules.md");

pub fn named<'c>(config: &'c Config, name: Option<&str>) -> Result<&'c Assistant> {
    let name = name.unwrap_or(config::DEFAULT_ASSISTANT).trim().to_lowercase();
    config.assistants.iter().find(|assistant| assistant.name == name).ok_or_else(|| {
        let remedy =
            suggest(&name, config.assistants.iter().map(|assistant| assistant.name.as_str()));
        anyhow!(tr!("there is no assistant `{name}`; {remedy}", name, remedy))
    })
}

/// Its settings and its server, which is the workspace's unless it names one.
fn model_of<'c>(
    config: &'c Config,
    assistant: &'c Assistant,
) -> Option<(&'c ModelSettings, &'c config::Backend)> {
    let settings = assistant.model.as_ref().unwrap_or(&config.model);
    Some((settings, settings.server.as_ref().or(config.model.server.as_ref())?))
}

pub fn summaries(config: &Config) -> Vec<AssistantSummary> {
    let summary = |assistant: &Assistant| AssistantSummary {
        agent: assistant.name.clone(),
        description: assistant.description.clone(),
        skills: assistant
            .skills
            .iter()
            .map(|skill| crate::domain::skill::id_of(&skill.text))
            .collect(),
        model: model_of(config, assistant).map(|(settings, _)| settings.name.clone()),
        mcp: assistant.servers.iter().map(|(name, _)| name.clone()).collect(),
    };
    config.assistants.iter().map(summary).collect()
}

pub async fn answer(runner: &Runner, policy: &Policy, request: ask::Question) -> Result<Turn> {
    let (assistant, question) = (
        named(&runner.workspace.config, request.agent.as_deref())?,
        request.text.trim().to_owned(),
    );
    ensure!(
        (1..=MAX_QUESTION).contains(&question.chars().count()),
        tr!("ask in 1 to {limit} characters", limit = MAX_QUESTION)
    );
    let mut earlier = memory::conversation(runner, &assistant.name, RECENT_TURNS).await?;
    let conversation = earlier.last().map_or(1, |last| last.conversation + i64::from(request.new));
    earlier.retain(|turn| turn.conversation == conversation);

    let trace = Trace::default();
    let answer = Turn {
        agent: assistant.name.clone(),
        conversation,
        question,
        at: Time::now(),
        ..Turn::default()
    };
    let mut toolbox = Toolbox::open(runner, policy, assistant, &trace, answer).await?;
    toolbox.files = request.files;
    let selected = match &request.about {
        Some(target) => toolbox.describe(target).await.ok(),
        None => None,
    };
    let by_model = match model_of(&runner.workspace.config, assistant) {
        None => Err(tr!("No model is connected")),
        Some((settings, _)) if settings.mode == ModelMode::Guided && !toolbox.files.is_empty() => {
            Err(String::new())
        }
        Some((settings, server)) => {
            let chat = Chat::new(server)?;
            let mut talk =
                Conversation::new(&chat, runner, &trace, settings, &briefing(&toolbox).await?);
            earlier.iter().for_each(|turn| talk.recall(&turn.question, &turn.answer));
            let words = converse(&mut toolbox, &mut talk, settings.mode, selected.as_ref()).await;
            toolbox.answer.tokens = Some(talk.tokens);
            toolbox.answer.loading =
                talk.loading.report(&trace, &runner.workspace.registry).await?;
            match words.map_err(anyhow::Error::downcast::<Interruption>) {
                Ok(words) if !words.is_empty() => Ok((settings.name.clone(), words)),
                Ok(_) => Err(tr!("The model said nothing")),
                Err(interruption) => {
                    Err(interruption?.to_string().trim_end_matches(['.', '。']).to_owned())
                }
            }
        }
    };
    let mut words = match by_model {
        Ok((model, words)) => {
            toolbox.answer.model = Some(model);
            words
        }
        Err(_) if !toolbox.files.is_empty() => String::new(),
        Err(why) => direct::look_up(&mut toolbox, selected.as_ref()).await?.in_words(&why),
    };
    // Words alone would leave the file untouched, whatever they claim.
    if !toolbox.files.is_empty() && toolbox.answer.drafted.is_none() {
        words = compose::from_words(&mut toolbox).await?;
        toolbox.answer.model = None;
    }
    let (mut answer, outside) = toolbox.close().await;
    answer.citations = citations::check(&words, &answer, &earlier, &outside);
    if answer.model.is_some() && !answer.passages.is_empty() && answer.citations.is_empty() {
        answer.warnings.push(tr!("The answer cites none of the passages that were retrieved."));
    }
    answer.answer = words;
    answer.trace = trace.take_unrecorded();
    memory::keep(runner, &answer).await?;
    Ok(answer)
}

async fn briefing(toolbox: &Toolbox<'_>) -> Result<String> {
    let notes = memory::notes(&toolbox.runner.workspace.store, &toolbox.assistant.name).await?;
    let notes: Vec<String> = notes.into_iter().map(|note| note.note).collect();
    let (soul, skills) = (&toolbox.assistant.soul, json!(toolbox.catalogue));
    Ok(format!(
        "{soul}\n\n{GROUND_RULES}\nYour skills: {skills}\nYour notes from earlier conversations: {}",
        json!(notes)
    ))
}

async fn converse(
    toolbox: &mut Toolbox<'_>,
    talk: &mut Conversation<'_>,
    mode: ModelMode,
    selected: Option<&direct::Subject>,
) -> Result<String> {
    talk.loading.offer(&toolbox.catalogue);
    let question = &toolbox.answer.question;
    let mut question = selected.map_or(question.clone(), |subject| {
        format!("{question}\n\nSelected on the person's screen: {}", json!(subject))
    });
    if !toolbox.files.is_empty() {
        let names: Vec<&String> = toolbox.files.iter().map(|file| &file.name).collect();
        question += &format!(
            "\n\nDraft a plan for these files, whose producer is `given`: {}",
            json!(names)
        );
    }
    if mode == ModelMode::Guided {
        let findings = json!(direct::look_up(toolbox, selected).await?);
        talk.tell(format!(
            "{question}\n\nThe tools have been used for you. Answer from what they found alone: {findings}"
        ));
        return Ok(talk.ask(("tools", &json!(null))).await?.said());
    }
    talk.tell(question);
    Ok(super::model::converse(talk, toolbox).await?.unwrap_or_default())
}
