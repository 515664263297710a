//! The loop in which a model calls tools, for a run and for an assistant alike.

use std::borrow::Cow;

use anyhow::Result;
use serde_json::{Value, json};

use super::Conversation;
use crate::domain::protocol::{Fields, ToolSpec};

pub trait Tools {
    /// As [`functions`] gives them.
    fn offered(&self) -> Cow<'static, Value>;

    /// What the model is told. Its own mistakes come back as results with an `error`, for it to mend.
    async fn call(&mut self, tool: &str, arguments: Result<Fields, String>) -> Result<Value>;

    fn is_finished(&self) -> bool {
        false
    }
}

pub fn functions(tools: Vec<ToolSpec>) -> Value {
    tools.into_iter().map(|tool| json!({"type": "function", "function": tool})).collect()
}

/// The model's last words, once it stops calling tools. None if the tools were finished first.
pub async fn converse(
    talk: &mut Conversation<'_>,
    tools: &mut impl Tools,
) -> Result<Option<String>> {
    while !tools.is_finished() {
        let reply = talk.ask(("tools", &tools.offered())).await?;
        if reply.calls.is_empty() {
            return Ok(Some(reply.said()));
        }
        for call in &reply.calls {
            let result = tools.call(&call.name, call.arguments()).await?;
            if result["error"].is_null() {
                talk.loading.note_result(&call.name, &result);
            }
            talk.answer_call(&call.id, result.to_string());
        }
    }
    Ok(None)
}
