//! The mode in which the engine walks the procedure, and the model only answers its questions.

use anyhow::Result;
use serde_json::{Value, json};

use super::Conversation;
use crate::agent::tools::entry;
use crate::domain::bkn::Kind;
use crate::domain::expr::json_number;
use crate::domain::protocol::{CandidateSet, Fields, object_in, text_of};
use crate::domain::skill::{self, Input, Origin};
use crate::support::words::{Text, localized};

/// One of `candidates`, and the model's reason.
pub async fn choose(
    conversation: &mut Conversation<'_>,
    briefing: &str,
    handbook: &str,
    set: &CandidateSet,
    options: Vec<Text>,
) -> Result<(String, String)> {
    let candidates = &set.candidates;
    let ids: Vec<String> = candidates.iter().map(|candidate| candidate.skill.clone()).collect();
    let listed: Vec<String> = candidates
        .iter()
        .map(|candidate| format!("- {}: {}", candidate.skill, localized(&candidate.description)))
        .collect();
    // A small model overlooks a handbook that does not stand next to the question.
    let task = if handbook.is_empty() {
        "Give your reason in one or two sentences, and choose one candidate.".to_owned()
    } else {
        format!(
            "{handbook}\n\nAs your reason, work through the handbook's conditions with this alert's data, briefly. \
             Then choose the candidate that it calls for."
        )
    };
    let question = format!(
        "{briefing}\n\nCandidates:\n{}\n\nWhat each would do:\n- {}\n\n{task}",
        listed.join("\n"),
        Text::join("\n- ", options.into_iter().chain(set.why.clone()))
    );
    conversation.loading.offer(
        &candidates
            .iter()
            .map(|candidate| entry(&candidate.skill, &candidate.description))
            .collect::<Vec<_>>(),
    );
    // The reason comes first, so that the choice can follow from it.
    let properties =
        json!({"reason": {"type": "string"}, "skill_id": {"type": "string", "enum": ids}});
    let read = |answer: Fields| {
        let text = |name| answer.get(name).map(text_of).unwrap_or_default();
        let chosen = skill::candidate_name(&text("skill_id"), None);
        ids.contains(&chosen)
            .then_some((chosen, text("reason")))
            .ok_or_else(|| format!("`skill_id` must be one of: {}.", ids.join(", ")))
    };
    insist(conversation, question, ("choice", properties), read).await
}

/// Values for the free `inputs` of the skill that `instructions` describe.
pub async fn fill(
    conversation: &mut Conversation<'_>,
    instructions: &str,
    inputs: &[&Input],
) -> Result<Fields> {
    let question = format!(
        "The skill's instructions:\n\n{instructions}\n\nGive a value for each of its free inputs."
    );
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
