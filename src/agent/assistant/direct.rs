//! The engine's own way through the tools, for when no model drives them.

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use super::from_record;
use super::toolbox::Toolbox;
use crate::agent::tools::{LOAD_SKILL, PREVIEW, knowledge};
use crate::domain::protocol::{Fields, Target, text_of};
use crate::routing::alert;
use crate::support::words::tr;

const PASSAGES: usize = 3;
const NEIGHBOURS: usize = 5;
const MAX_KEYS_TRIED: usize = 100;
const ASKING: &str = "what which who whom when where why how is are does do can should tell explain show list describe";
const ASKING_IN_CHINESE: [&str; 7] = ["吗", "谁", "什么", "哪", "怎", "多少", "如何"];

/// An instance that the question is about, as the snapshot has it.
#[derive(Clone, Serialize)]
pub struct Subject {
    object_type: String,
    key: String,
    name: String,
    properties: Fields,
    alerts: Vec<String>,
    related: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct Findings {
    instance: Option<Subject>,
    /// Nothing was sent.
    preview: Option<Value>,
    /// Alerts, orders or runs, where the question is about those.
    record: Option<Value>,
    documents: Value,
}

impl Toolbox<'_> {
    pub async fn describe(&self, target: &Target) -> Result<Subject> {
        let view = self.runner.workspace.latest_view().await?;
        let (object_type, instance) = self.runner.workspace.resolve(&view, target).await?;
        let mut related = Vec::new();
        for hop in view.network.hops(&object_type.id) {
            let reached = view.follow(hop, &[&instance.row]).await?.remove(0);
            let keys: Vec<&str> =
                reached.iter().take(NEIGHBOURS).map(|found| found.instance.key.as_str()).collect();
            related.extend(
                (!keys.is_empty()).then(|| format!("{} {}", hop.relation.id, keys.join(", "))),
            );
        }
        let alerts = alert::unresolved_of(view.store, &object_type.id, &instance.key).await?;
        let alerts = alerts
            .iter()
            .map(|alert| format!("{} ({}, {})", alert.rule, alert.severity, alert.state))
            .collect();
        let (object_type, name) = (object_type.id.clone(), object_type.display(&instance.row));
        Ok(Subject {
            object_type,
            key: instance.key,
            name,
            properties: instance.row,
            alerts,
            related,
        })
    }

    /// The first word that is an instance's key. A bare number is more often an amount, so it does not count.
    async fn named_in(&self, question: &str) -> Option<Subject> {
        let words = question
            .split(|c: char| !c.is_ascii_alphanumeric() && !"-_/.".contains(c))
            .map(|word| word.trim_matches('.'));
        for word in words
            .filter(|word| !word.is_empty() && word.parse::<f64>().is_err())
            .take(MAX_KEYS_TRIED)
        {
            let as_code = word.contains(|c: char| c.is_ascii_digit()).then(|| word.to_uppercase());
            for key in [word.to_owned()].into_iter().chain(as_code) {
                if let Ok(subject) = self.describe(&Target::key(&key)).await {
                    return Some(subject);
                }
            }
        }
        None
    }

    async fn use_own(&mut self, tool: &str, arguments: Value) -> Result<Value> {
        self.use_tool(tool, serde_json::from_value(arguments)?).await
    }
}

fn asks(word: &str) -> bool {
    ASKING.split(' ').any(|asking| word.eq_ignore_ascii_case(asking))
}

pub async fn look_up(toolbox: &mut Toolbox<'_>, selected: Option<&Subject>) -> Result<Findings> {
    let question = toolbox.answer.question.clone();
    let named = toolbox.named_in(&question).await;
    let lower = question.to_lowercase();
    let words: Vec<&str> =
        lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let is_question = question.contains(['?', '？'])
        || words.first().is_some_and(|first| asks(first))
        || ASKING_IN_CHINESE.iter().any(|word| question.contains(word));
    let means_selected = words.iter().any(|word| ["this", "it", "its"].contains(word))
        || question.contains(['这', '它']);
    let instance = named.or(selected.cloned().filter(|_| means_selected));

    if let Some((tool, arguments)) =
        from_record::tool_for(&question, instance.as_ref().map(|subject| subject.key.as_str()))
    {
        let record = Some(toolbox.use_own(tool, arguments).await?);
        return Ok(Findings { record, ..Findings::default() });
    }
    if let Some(subject) =
        instance.as_ref().filter(|subject| !subject.alerts.is_empty() && !is_question)
    {
        let preview = toolbox
            .use_own(PREVIEW, json!({"key": subject.key, "object_type_id": subject.object_type}))
            .await?;
        return Ok(Findings { instance, preview: Some(preview), ..Findings::default() });
    }
    let mut findings = Findings { instance, ..Findings::default() };
    for entry in toolbox.catalogue.clone() {
        let registry = &toolbox.runner.workspace.registry;
        let loaded =
            registry.load(&registry.require(&text_of(&entry["skill_id"]), None).await?).await?;
        if loaded
            .skill
            .traits
            .allowed_tools
            .iter()
            .flatten()
            .any(|tool| tool.ends_with(knowledge::SEARCH))
        {
            toolbox.use_own(LOAD_SKILL, json!({"skill_id": entry["skill_id"]})).await?;
            let topic = question
                .split_whitespace()
                .filter(|word| !asks(word))
                .collect::<Vec<_>>()
                .join(" ");
            // What the instance is called, and what it is linked to, is how the documents would speak of it.
            let about = findings
                .instance
                .iter()
                .flat_map(|subject| subject.related.iter().chain([&subject.name]));
            let query = about.fold(topic.clone(), |query, more| format!("{query} {more}"));
            // If the documents lack those names, the question is asked by itself.
            for query in [query, topic] {
                findings.documents = toolbox
                    .use_own(knowledge::SEARCH, json!({"query": query, "top_k": PASSAGES}))
                    .await?;
                if findings.instance.is_none() || findings.documents["passages"] != json!([]) {
                    break;
                }
            }
            break;
        }
    }
    Ok(findings)
}

impl Findings {
    /// As Markdown. `why` says what became of the model.
    pub fn in_words(&self, why: &str) -> String {
        let mut parts = Vec::from_iter(self.record.iter().map(from_record::in_words));
        if let Some(Subject { key, name, properties, alerts, related, .. }) = &self.instance {
            let filled = properties.iter().filter(|(_, value)| !value.is_null());
            let properties = filled
                .map(|(name, value)| format!("{name} {}", text_of(value)))
                .collect::<Vec<_>>()
                .join(", ");
            let lines: String = alerts
                .iter()
                .chain([&properties])
                .chain(related)
                .map(|line| format!("\n- {line}"))
                .collect();
            parts.push(format!("**{key}** {name}{lines}"));
        }
        for passage in self.documents["passages"].as_array().into_iter().flatten() {
            let [title, id, text] = ["title", "id", "text"].map(|field| text_of(&passage[field]));
            parts.push(format!("**{title}** [{id}]\n\n{text}"));
        }
        let others = [
            self.preview.as_ref().map(|preview| &preview["error"]),
            Some(&self.documents["error"]),
            Some(&self.documents["text"]),
        ];
        parts.extend(others.into_iter().flatten().map(text_of).filter(|text| !text.is_empty()));
        let is_foreign =
            ["passages", "error", "text"].iter().all(|field| self.documents[field].is_null());
        parts.extend(
            (is_foreign && !self.documents.is_null())
                .then(|| format!("```\n{:#}\n```", self.documents)),
        );
        let opening = match parts.is_empty() {
            true => tr!(
                "{why}, and nothing in the data or the documents matches. Which instance or which procedure do you mean?",
                why
            ),
            false => tr!("{why}, so this is what was found, word for word.", why),
        };
        [opening].into_iter().chain(parts).collect::<Vec<_>>().join("\n\n")
    }
}
