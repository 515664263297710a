//! The mode in which the model calls the tools itself.

use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use serde_json::{Value, json};

use super::Conversation;
use super::reply::ToolCall;
use crate::agent::session::Session;
use crate::agent::tools::{self, EXECUTE_SKILL, FIND_SKILLS, LOAD_SKILL, READ_FILE};
use crate::protocol::{Step, StepStatus, text_of};
use crate::words::tr;

/// A larger result would crowd everything else out of a small model's context.
const MAX_RESULT: usize = 32 << 10;

/// Goes on until the model stops calling tools, and returns its last words.
/// With `until_settled`, it returns None as soon as the run's outcome is fixed, so that this can go on record first.
pub async fn converse(
    session: &mut Session<'_>,
    conversation: &mut Conversation<'_>,
    until_settled: bool,
) -> Result<Option<String>> {
    static OFFERED: LazyLock<Value> =
        LazyLock::new(|| functions(tools::specs(tools::Audience::Run)));
    while !(until_settled && session.is_settled()) {
        let reply = conversation.ask(("tools", &OFFERED)).await?;
        if reply.calls.is_empty() {
            return Ok(Some(reply.content));
        }
        for call in &reply.calls {
            let result = use_tool(session, call).await?;
            if result["error"].is_null() {
                conversation.loading.note_result(&call.name, &result);
            }
            conversation.answer_call(&call.id, result.to_string());
        }
    }
    Ok(None)
}

pub fn functions(tools: Vec<crate::protocol::ToolSpec>) -> Value {
    tools.into_iter().map(|tool| json!({"type": "function", "function": tool})).collect()
}

/// What the model is told. Its own mistakes come back as errors for it to mend.
async fn use_tool(session: &mut Session<'_>, call: &ToolCall) -> Result<Value> {
    let (run, tool) = (session.run, call.name.as_str());
    let step = match tool {
        FIND_SKILLS => Step::Recall,
        LOAD_SKILL | READ_FILE => Step::Load,
        EXECUTE_SKILL => Step::Gate,
        _ => Step::Evidence,
    };
    let result = match call.arguments() {
        Ok(arguments) => {
            // A model may load several skills to compare them. Its choice is the one that it executes.
            if let Some(skill) =
                arguments.get("skill_id").filter(|_| tool == EXECUTE_SKILL && !session.is_settled())
            {
                run.trace(
                    Step::Select,
                    StepStatus::Done,
                    crate::skill::id_of(&text_of(skill)),
                    Vec::new(),
                )?;
            }
            session.call(tool, arguments.into()).await
        }
        Err(why) => Err(anyhow!(why)),
    };
    let result = match result {
        Err(error) if session.is_in_doubt => return Err(error),
        Ok(result) if step == Step::Evidence && result.to_string().len() > MAX_RESULT => {
            Err("the result is too large; ask for fewer rows or properties".to_owned())
        }
        Ok(result) if result["error"].is_string() => Err(text_of(&result["error"])),
        other => other.map_err(|error| format!("{error:#}")),
    };
    let count = |name: &str, result: &Value| result[name].as_array().map_or(0, Vec::len);
    match (&result, tool) {
        (Err(why), _) => run.trace(
            step,
            StepStatus::Failed,
            tr!("{tool} was refused: {why}", tool, why),
            Vec::new(),
        )?,
        // The gate, the call and the checks have put themselves on the trace.
        (Ok(_), EXECUTE_SKILL) => {}
        (Ok(result), FIND_SKILLS) => run.trace(
            step,
            StepStatus::Done,
            crate::agent::explain::recalled(count("entries", result), session.version),
            Vec::new(),
        )?,
        (Ok(result), LOAD_SKILL) => {
            let detail = format!(
                "{} SKILL.md {}",
                text_of(&result["skill_id"]),
                text_of(&result["version"])
            );
            run.trace(step, StepStatus::Done, detail, vec![text_of(&result["digest"])])?;
        }
        (Ok(result), READ_FILE) => {
            run.trace(step, StepStatus::Done, text_of(&result["file_path"]), Vec::new())?
        }
        (Ok(result), _) => run.trace(
            step,
            StepStatus::Done,
            tr!("{tool}: {count} found", tool, count = rows_in(result)),
            Vec::new(),
        )?,
    }
    Ok(result.unwrap_or_else(|why| json!({"error": why})))
}

fn rows_in(result: &Value) -> usize {
    let paths =
        result["entries"].as_array().into_iter().flatten().map(|entry| &entry["relation_paths"]);
    let lists = paths.chain(["datas", "object_types", "relation_types"].map(|name| &result[name]));
    lists.filter_map(Value::as_array).map(Vec::len).sum()
}
