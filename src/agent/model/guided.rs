//! The mode in which the engine walks the procedure, and the model only answers its questions.

use anyhow::Result;
use serde_json::{Value, json};

use super::Conversation;
use crate::agent::briefing::Briefing;
use crate::agent::tools::{LOAD_SKILL, entry};
use crate::domain::bkn::Kind;
use crate::domain::expr::json_number;
use crate::domain::protocol::{Fields, object_in, text_of};
use crate::domain::skill::{self, Input, Origin, Skill};

/// It stands among the candidates' names.
const DECLINE: &str = "decline";

/// What a model makes of a briefing.
pub struct Answer {
    /// One of the candidates. None if it declines.
    pub skill: Option<String>,
    pub reason: String,
    pub inputs: Fields,
}

pub async fn choose(conversation: &mut Conversation<'_>, briefing: &Briefing) -> Result<Answer> {
    let candidates = &briefing.set.candidates;
    let ids: Vec<&str> = candidates.iter().map(|candidate| candidate.skill.as_str()).collect();
    let reasoning = if briefing.handbook.passages.is_empty() && briefing.note.is_none() {
        "Give your reason in one or two sentences."
    } else {
        "As your reason, briefly work through what the note and the handbook say, with this alert's data."
    };
    let question = format!(
        "{}\n\n{reasoning} Then choose the candidate that is called for. \
         If none of them should run, choose `{DECLINE}`, and a person takes over.",
        briefing.in_words()
    );
    let entries =
        candidates.iter().map(|candidate| entry(&candidate.skill, &candidate.description));
    conversation.loading.offer(&entries.collect::<Vec<_>>());
    let choices = [&ids[..], &[DECLINE]].concat();
    // The reason comes first, so that the choice can follow from it.
    let properties =
        json!({"reason": {"type": "string"}, "skill_id": {"type": "string", "enum": choices}});
    let read = |answer: Fields| {
        let text = |name| answer.get(name).map(text_of).unwrap_or_default();
        let chosen = skill::candidate_name(&text("skill_id"), None);
        if !choices.contains(&chosen.as_str()) {
            return Err(format!("`skill_id` must be one of: {}.", choices.join(", ")));
        }
        let skill = Some(chosen).filter(|chosen| ids.contains(&chosen.as_str()));
        Ok(Answer { skill, reason: text("reason"), inputs: Fields::new() })
    };
    insist(conversation, question, ("choice", properties), read).await
}

/// Values for these free inputs of `skill`. `briefing` is empty if the model has had it.
pub async fn fill(
    conversation: &mut Conversation<'_>,
    briefing: &str,
    skill: &Skill,
    inputs: &[&Input],
) -> Result<Fields> {
    let instructions = &skill.instructions;
    let loaded = json!({"skill_id": skill.id, "skill_md_content": instructions});
    conversation.loading.note_result(LOAD_SKILL, &loaded);
    let question = format!(
        "{briefing}\n\nThe skill's instructions:\n\n{instructions}\n\nGive a value for each of its free inputs."
    );
    let question = question.trim_start().to_owned();
    let properties = inputs.iter().map(|input| (input.name.clone(), schema_of(input))).collect();
    let read = |answer: Fields| {
        let given = inputs.iter().filter_map(|input| {
            Some((input, answer.get(&input.name).filter(|value| !value.is_null())?))
        });
        given
            .map(|(input, value)| {
                Ok((input.name.clone(), input.admit(value.clone()).map_err(|why| why.to_string())?))
            })
            .collect()
    };
    insist(conversation, question, ("inputs", properties), read).await
}

pub fn schema_of(input: &Input) -> Value {
    let kind = match input.kind {
        Kind::Decimal => Some("number"),
        Kind::Text | Kind::Integer | Kind::Boolean => Some(input.kind.as_str()),
        _ => None,
    };
    let default = match &input.origin {
        Origin::Free { default: Some(default) } => Some(format!("The default is {default}.")),
        Origin::Slot { label } => {
            Some(format!("Fills <{label}>, unless the instance has such a property."))
        }
        _ => None,
    };
    let choices = Some(&input.choices).filter(|choices| !choices.is_empty());
    let mut schema = json!({"type": kind, "minimum": input.min.map(json_number), "maximum": input.max.map(json_number), "enum": choices, "description": default});
    schema
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, value| !value.is_null()));
    schema
}

/// Asks until `read` takes the answer, or a budget runs out. Not every server enforces the schema.
async fn insist<T>(
    conversation: &mut Conversation<'_>,
    question: String,
    (name, properties): (&str, Value),
    read: impl Fn(Fields) -> Result<T, String>,
) -> Result<T> {
    let required: Vec<&String> =
        properties.as_object().into_iter().flat_map(Fields::keys).collect();
    let is_strict = properties
        .as_object()
        .into_iter()
        .flat_map(Fields::values)
        .all(|property| property["type"].is_string());
    let schema = json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
    let format = json!({"type": "json_schema", "json_schema": {"name": name, "strict": is_strict, "schema": schema}});
    conversation.tell(format!("{question}\nAnswer with JSON of this schema alone: {schema}"));
    loop {
        let content =
            conversation.ask((super::conversation::RESPONSE_FORMAT, &format)).await?.content;
        match object_in(&content).ok_or("That is not a JSON object.".to_owned()).and_then(&read) {
            Ok(value) => return Ok(value),
            Err(why) => {
                conversation.refused(&why)?;
                conversation.tell(format!("{why} Answer again, with JSON alone."));
            }
        }
    }
}
