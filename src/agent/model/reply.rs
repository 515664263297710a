//! Assembles one answer of an OpenAI-compatible server, from its deltas or whole. Servers differ; all are taken.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::domain::protocol::{Fields, text_of};

const MAX_TOOL_CALLS: usize = 32;
const REASONING: [&str; 2] = ["reasoning_content", "reasoning"];

#[derive(Default)]
pub struct Reply {
    pub content: String,
    pub calls: Vec<ToolCall>,
    /// Prompt and completion tokens, if the server counted them.
    pub usage: Option<(u64, u64)>,
    /// The server said why it stopped, so the answer was not cut off in transit.
    pub is_finished: bool,
    /// It stopped at a limit on its length.
    pub is_out_of_room: bool,
    /// The provider's own fields, such as its reasoning. It may demand them back.
    opaque: Fields,
    reasoning_bytes: usize,
}

#[derive(Default)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    arguments: String,
    index: Option<u64>,
    opaque: Fields,
}

impl ToolCall {
    pub fn arguments(&self) -> Result<Fields, String> {
        if self.arguments.trim().is_empty() {
            return Ok(Fields::new());
        }
        crate::support::json::read(&self.arguments).map_err(|error| {
            format!(
                "the arguments were cut off or are not a JSON object ({error}); send the call again"
            )
        })
    }
}

impl Reply {
    /// Without what some models think aloud first.
    pub fn said(&self) -> String {
        self.content.rsplit("</think>").next().unwrap_or_default().trim().to_owned()
    }

    /// Takes in one chunk, and returns the words in it that a person should see.
    pub fn absorb(&mut self, chunk: &Value) -> Result<String> {
        let usage = &chunk["usage"];
        self.usage =
            usage["prompt_tokens"].as_u64().zip(usage["completion_tokens"].as_u64()).or(self.usage);
        let choice = &chunk["choices"][0];
        let is_whole = choice["message"].is_object();
        let delta = &choice[if is_whole { "message" } else { "delta" }];
        self.is_finished |=
            is_whole || choice["finish_reason"].as_str().is_some_and(|reason| !reason.is_empty());
        self.is_out_of_room |= choice["finish_reason"] == "length";

        let thought =
            REASONING.into_iter().find_map(|field| delta[field].as_str()).unwrap_or_default();
        let said = delta["content"].as_str().unwrap_or_default();
        self.reasoning_bytes += thought.len();
        keep_opaque(&mut self.opaque, delta, &["role", "content", "tool_calls", "index"]);
        self.content.push_str(said);
        for part in delta["tool_calls"].as_array().into_iter().flatten() {
            self.absorb_call(part);
            ensure!(
                self.calls.len() <= MAX_TOOL_CALLS,
                "it made more than {MAX_TOOL_CALLS} tool calls at once"
            );
        }
        Ok(format!("{thought}{said}"))
    }

    /// Neither `index` nor `id` can be relied on. A part continues a call unless something shows that it starts one.
    fn absorb_call(&mut self, part: &Value) {
        let (index, id) = (part["index"].as_u64(), part["id"].as_str().unwrap_or_default());
        let name = part["function"]["name"].as_str().unwrap_or_default();
        let arguments = text_of(&part["function"]["arguments"]);
        let latest = self.calls.iter().rposition(|call| match index {
            Some(_) => {
                call.index == index
                    && (id.is_empty() || call.id.is_empty() || call.id == id || name.is_empty())
            }
            None => id.is_empty() || call.id.is_empty() || call.id == id || name.is_empty(),
        });
        let continued = latest.filter(|at| {
            let call = &self.calls[*at];
            let is_complete = !call.arguments.is_empty() && call.arguments().is_ok();
            let has_same_id = !id.is_empty() && id == call.id;
            // Some servers repeat the name on every part.
            name.is_empty()
                || call.name.is_empty()
                || (name == call.name && (!is_complete || (has_same_id && arguments.is_empty())))
        });
        let at = continued.unwrap_or_else(|| {
            self.calls.push(ToolCall { index, ..ToolCall::default() });
            self.calls.len() - 1
        });
        let call = &mut self.calls[at];
        for (known, given) in [(&mut call.id, id), (&mut call.name, name)] {
            if known.is_empty() {
                given.clone_into(known);
            }
        }
        call.arguments.push_str(&arguments);
        keep_opaque(&mut call.opaque, part, &["index", "id", "type", "function"]);
    }

    /// Some servers pass a model's calls on as text: in `<tool_call>` tags, or as bare JSON.
    /// Only those that begin a line and end the reply count, so that a call which is quoted is not made.
    pub fn find_written_calls(&mut self, tools: &Value) {
        let mut said = self.said();
        for mark in ["<tool_call>", "</tool_call>", "<|tool_call|>", "```json", "```"] {
            said = said.replace(mark, "\n");
        }
        let is_offered = |call: &&Value| {
            tools
                .as_array()
                .into_iter()
                .flatten()
                .any(|tool| tool["function"]["name"] == call["name"])
        };
        let line_starts = [0].into_iter().chain(said.match_indices('\n').map(|(at, _)| at + 1));
        let values = line_starts
            .filter(|at| said[*at..].starts_with(['[', '{']))
            .take(MAX_TOOL_CALLS)
            .find_map(|at| {
                serde_json::Deserializer::from_str(&said[at..])
                    .into_iter()
                    .collect::<Result<Vec<Value>, _>>()
                    .ok()
            });
        let written: Vec<Value> = values
            .into_iter()
            .flatten()
            .flat_map(|value| value.as_array().cloned().unwrap_or(vec![value]))
            .collect();
        for call in written.iter().filter(is_offered).take(MAX_TOOL_CALLS) {
            let arguments = text_of(call.get("arguments").unwrap_or(&call["parameters"]));
            self.calls.push(ToolCall {
                name: text_of(&call["name"]),
                arguments,
                ..ToolCall::default()
            });
        }
    }

    /// Gives each call an id that no other in this turn has.
    pub fn name_calls(&mut self, turn: u32) {
        for at in 0..self.calls.len() {
            if self.calls[at].id.is_empty()
                || self.calls[..at].iter().any(|other| other.id == self.calls[at].id)
            {
                self.calls[at].id = format!("call_{turn}_{at}");
            }
        }
    }

    /// What later turns repeat of it. Broken arguments go back as `{}`, since llama.cpp answers 500 to them.
    pub fn as_message(&self) -> Value {
        let mut message = Value::from(self.opaque.clone());
        message["role"] = "assistant".into();
        message["content"] = self.content.as_str().into();
        let call = |call: &ToolCall| {
            let arguments = Value::from(call.arguments().unwrap_or_default()).to_string();
            let mut sent = Value::from(call.opaque.clone());
            sent["id"] = call.id.as_str().into();
            sent["type"] = "function".into();
            sent["function"] = json!({"name": call.name, "arguments": arguments});
            sent
        };
        if !self.calls.is_empty() {
            message["tool_calls"] = self.calls.iter().map(call).collect();
        }
        message
    }

    pub fn bytes(&self) -> usize {
        self.content.len()
            + self.reasoning_bytes
            + self.calls.iter().map(|call| call.name.len() + call.arguments.len()).sum::<usize>()
    }
}

/// Adds the fields of `part` that are not `known`. Texts and lists come in pieces, and a label is repeated.
fn keep_opaque(kept: &mut Fields, part: &Value, known: &[&str]) {
    for (name, new) in part.as_object().into_iter().flatten() {
        if known.contains(&name.as_str())
            || new.is_null()
            || new.as_array().is_some_and(Vec::is_empty)
        {
            continue;
        }
        match (kept.entry(name).or_insert(Value::Null), new) {
            (Value::String(text), Value::String(more))
                if text != more || REASONING.contains(&name.as_str()) =>
            {
                text.push_str(more)
            }
            (Value::Array(items), Value::Array(more)) => items.extend_from_slice(more),
            (Value::Object(fields), Value::Object(_)) => keep_opaque(fields, new, &[]),
            (old, _) => *old = new.clone(),
        }
    }
}

#[test]
fn fuzz() {
    let call = json!({"index": 0, "id": "a", "function": {"name": "f", "arguments": "{}"}});
    let delta = json!({"content": "x", "reasoning_content": "y", "tool_calls": [call]});
    let usage = json!({"prompt_tokens": 1, "completion_tokens": 2});
    let seeds = ["delta", "message"]
        .map(|part| json!({"choices": [{part: delta, "finish_reason": "stop"}], "usage": usage}));
    crate::support::fuzz::run_json(&seeds, |chunk| {
        let mut reply = Reply::default();
        (
            reply.absorb(chunk),
            reply.absorb(&seeds[0]),
            reply.said(),
            reply.calls.iter().map(ToolCall::arguments).collect::<Vec<_>>(),
        )
    });
}
