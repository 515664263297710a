//! The messages of one run, and the budgets that they are held to.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::Chat;
use super::loading::Loading;
use super::meter::Meter;
use super::reply::Reply;
use super::tool_names::Aliases;
use crate::action::runner::{self, HeldRun, Runner, Trace};
use crate::config::ModelSettings;
use crate::domain::protocol::{Reason, Step, StepStatus, Tokens};
use crate::support::words::{Language, ToText, text};

/// How often the model's words go on the trace as they stream.
const SHOW_EVERY: Duration = Duration::from_millis(100);
pub const RESPONSE_FORMAT: &str = "response_format";
const REASONING_EFFORT: &str = "reasoning_effort";

pub struct Conversation<'c> {
    chat: &'c Chat,
    runner: &'c Runner,
    trace: &'c Trace,
    /// A run that someone may cancel.
    run: Option<i64>,
    settings: &'c ModelSettings,
    pub loading: Loading,
    messages: Vec<Value>,
    recalled: Vec<Value>,
    /// How many forms of `response_format` the server has refused.
    formats_refused: u8,
    /// Null until the server says that it takes tools only without reasoning.
    effort: Value,
    aliases: Aliases,
    steps: u32,
    deadline: tokio::time::Instant,
    pub tokens: Tokens,
}

/// Why the model has no more say.
#[derive(Debug)]
pub struct Interruption(pub Reason);

impl fmt::Display for Interruption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.to_text().fmt(f)
    }
}

impl std::error::Error for Interruption {}

impl<'c> Conversation<'c> {
    pub fn in_run(chat: &'c Chat, runner: &'c Runner, run: &'c HeldRun, prompt: &str) -> Self {
        let settings = &runner.workspace.config.model;
        Self { run: Some(run.id), ..Self::new(chat, runner, &run.trace, settings, prompt) }
    }

    pub fn new(
        chat: &'c Chat,
        runner: &'c Runner,
        trace: &'c Trace,
        settings: &'c ModelSettings,
        prompt: &str,
    ) -> Self {
        let messages = vec![json!({"role": "system", "content": prompt})];
        let deadline = tokio::time::Instant::now() + settings.timeout.min(Duration::from_hours(24));
        Self {
            chat,
            runner,
            trace,
            run: None,
            settings,
            loading: Loading::default(),
            messages,
            recalled: Vec::new(),
            formats_refused: 0,
            effort: Value::Null,
            aliases: Aliases::default(),
            steps: 0,
            deadline,
            tokens: Tokens::default(),
        }
    }

    pub fn tell(&mut self, mut text: String) {
        if !self.recalled.is_empty() {
            let earlier = Value::from(std::mem::take(&mut self.recalled));
            text = format!("Earlier in this conversation: {earlier}\n\n{text}");
        }
        let language = if Language::current() == Language::Chinese {
            "\n\nExplain in Simplified Chinese."
        } else {
            ""
        };
        self.messages.push(json!({"role": "user", "content": text + language}));
    }

    /// An exchange from earlier in a person's conversation. It is quoted, as some providers refuse
    /// an assistant's turn that lacks fields of their own.
    pub fn recall(&mut self, question: &str, answer: &str) {
        self.recalled.push(json!({"question": question, "your_answer": answer}));
    }

    pub fn refused(&self, why: &str) -> Result<()> {
        self.trace.add(
            Step::Gate,
            StepStatus::Failed,
            text!("The model's answer was refused: {why}", why),
            Vec::new(),
        )
    }

    pub fn answer_call(&mut self, id: &str, content: String) {
        self.messages.push(json!({"role": "tool", "tool_call_id": id, "content": content}));
    }

    /// One turn, with `field` (the tools, or a response format) added to the request. It fails only with an [`Interruption`].
    pub async fn ask(&mut self, field: (&str, &Value)) -> Result<Reply> {
        let offered = self.aliases.offer(field.1);
        let (settings, field) = (self.settings, (field.0, &*offered));
        let (runner, run) = (self.runner, self.run);
        let mut meter = Meter::new(self.tokens, settings.token_budget.into());
        let turn = async {
            anyhow::ensure!(
                self.steps < settings.max_steps,
                text!("it used its budget of {steps} steps", steps = settings.max_steps)
            );
            let out_of_time = |_| {
                anyhow!(text!(
                    "it used its time budget of {time}",
                    time = humantime::format_duration(settings.timeout).to_string()
                ))
            };
            tokio::time::timeout_at(self.deadline, self.stream_in_any_format(field, &mut meter))
                .await
                .map_err(out_of_time)?
        };
        let mut answered = tokio::select! {
            biased;
            why = runner::interruption(runner, run, true) => {
                Err(why?.unwrap_or(Reason::Interrupted))
            }
            answered = turn => answered.map_err(|error| Reason::ModelFailed { cause: (&error).into() }),
        };
        self.tokens = meter.total();
        // A cancel that came with the last word must still stop the call that would follow.
        if let Some(why) = runner::interruption(self.runner, self.run, false).await? {
            answered = Err(why);
        }
        if let Err(why) = &answered {
            self.trace.add(Step::Think, StepStatus::Failed, why.clone(), Vec::new())?;
        }
        let mut reply = answered.map_err(Interruption)?;
        self.steps += 1;
        self.loading.answered();
        if reply.calls.is_empty() && field.0 == "tools" {
            reply.find_written_calls(field.1);
        }
        reply.name_calls(self.steps);
        self.messages.push(reply.as_message());
        reply.calls.iter_mut().for_each(|call| self.aliases.restore(&mut call.name));
        Ok(reply)
    }

    /// A server that refuses a schema may still take JSON mode, and any takes the schema in words.
    async fn stream_in_any_format(
        &mut self,
        (name, value): (&str, &Value),
        meter: &mut Meter,
    ) -> Result<Reply> {
        if name != RESPONSE_FORMAT {
            return self.stream_at_any_effort((name, value), meter).await;
        }
        let formats = [
            self.settings.extra.get(name).unwrap_or(value),
            &json!({"type": "json_object"}),
            &Value::Null,
        ];
        loop {
            let format = formats[usize::from(self.formats_refused)];
            match self.stream((name, format), meter).await {
                Err(error) if !format.is_null() && error.to_string().contains(name) => {
                    self.formats_refused += 1
                }
                other => return other,
            }
        }
    }

    /// Some models reason by default, and refuse tools while they do. An effort that the user set is left alone.
    async fn stream_at_any_effort(
        &mut self,
        field: (&str, &Value),
        meter: &mut Meter,
    ) -> Result<Reply> {
        let is_open = self.effort.is_null() && !self.settings.extra.contains_key(REASONING_EFFORT);
        match self.stream(field, meter).await {
            Err(error) if is_open && error.to_string().contains(REASONING_EFFORT) => {
                let note = text!(
                    "The model takes tools only with `reasoning_effort: none`, so it is asked that way. Set that under `extra` to save this request."
                );
                self.trace.add(Step::Think, StepStatus::Doubtful, note, Vec::new())?;
                self.effort = "none".into();
                self.stream(field, meter).await
            }
            other => other,
        }
    }

    async fn stream(&self, (name, value): (&str, &Value), meter: &mut Meter) -> Result<Reply> {
        let settings = self.settings;
        let (model, streams, usage) =
            (json!(settings.name), json!(true), json!({"include_usage": true}));
        let mut fields = IndexMap::from([
            ("model", &model),
            ("stream", &streams),
            ("stream_options", &usage),
            (REASONING_EFFORT, &self.effort),
            (name, value),
        ]);
        // A format goes only with a question that asks for JSON.
        let extra = settings.extra.iter().filter(|(name, _)| *name != RESPONSE_FORMAT);
        fields.extend(extra.map(|(name, value)| (name.as_str(), value)));
        fields.retain(|name, value| {
            !value.is_null()
                && (*name != "stream_options"
                    || settings.extra.get("stream") != Some(&false.into()))
        });
        let request = serde_json::to_string(&Request { fields, messages: &self.messages })?;
        let mut words = Words { trace: self.trace, waiting: String::new(), shown_at: None };
        let on_retry = |cause| self.trace.add(Step::Think, StepStatus::Doubtful, cause, Vec::new());
        let limits = (settings.retries, self.deadline);
        let reply = self
            .chat
            .complete(&request, limits, meter, &mut |new| words.add(new), &on_retry)
            .await?;
        anyhow::ensure!(
            !reply.is_out_of_room || !reply.calls.is_empty(),
            text!(
                "its answer was cut off at max_tokens or at the end of its context; raise that limit"
            )
        );
        Ok(reply)
    }
}

/// It borrows, since the tools and the messages go out again at every turn.
#[derive(serde::Serialize)]
struct Request<'r> {
    #[serde(flatten)]
    fields: IndexMap<&'r str, &'r Value>,
    messages: &'r [Value],
}

/// The model's words on their way to the trace. The last of them go when this is dropped, however the turn ends.
struct Words<'w> {
    trace: &'w Trace,
    waiting: String,
    shown_at: Option<Instant>,
}

impl Words<'_> {
    fn add(&mut self, new: &str) -> Result<()> {
        self.waiting.push_str(new);
        if self.shown_at.is_none_or(|at| at.elapsed() >= SHOW_EVERY) { self.show() } else { Ok(()) }
    }

    fn show(&mut self) -> Result<()> {
        if self.waiting.trim().is_empty() {
            return Ok(());
        }
        let continues = self.shown_at.replace(Instant::now()).is_some();
        self.trace.think(std::mem::take(&mut self.waiting), continues)
    }
}

impl Drop for Words<'_> {
    fn drop(&mut self) {
        self.show().ok();
    }
}
