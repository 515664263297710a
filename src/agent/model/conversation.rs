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
use crate::config::ModelSettings;
use crate::execute::{Ending, Executor, Run};
use crate::protocol::{Outcome, Step, StepStatus, Tokens};
use crate::words::tr;

/// How often the model's words go on the trace as they stream.
const SHOW_EVERY: Duration = Duration::from_millis(100);

pub struct Conversation<'c> {
    chat: &'c Chat,
    executor: &'c Executor,
    run: &'c Run,
    settings: &'c ModelSettings,
    pub loading: Loading,
    messages: Vec<Value>,
    steps: u32,
    deadline: tokio::time::Instant,
    pub tokens: Tokens,
}

/// Why the model has no more say in this run.
#[derive(Debug)]
pub enum Interruption {
    Cancelled(String),
    /// The server failed, or a budget ran out.
    Failed(String),
}

impl Interruption {
    pub fn ending(&self) -> Ending {
        Ending::new(
            if matches!(self, Self::Cancelled(_)) { Outcome::Rejected } else { Outcome::Failed },
            self.to_string(),
        )
    }
}

impl fmt::Display for Interruption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&match self {
            Self::Cancelled(actor) => tr!("Cancelled by {actor}.", actor),
            Self::Failed(cause) => tr!("The model did not finish: {cause}.", cause),
        })
    }
}

impl std::error::Error for Interruption {}

impl<'c> Conversation<'c> {
    pub fn new(chat: &'c Chat, executor: &'c Executor, run: &'c Run) -> Self {
        Self::under(chat, executor, run, &executor.config.model, &executor.config.model.prompt.text)
    }

    pub fn under(
        chat: &'c Chat,
        executor: &'c Executor,
        run: &'c Run,
        settings: &'c ModelSettings,
        prompt: &str,
    ) -> Self {
        let messages = vec![json!({"role": "system", "content": prompt})];
        let deadline = tokio::time::Instant::now() + settings.timeout.min(Duration::from_hours(24));
        Self {
            chat,
            executor,
            run,
            settings,
            loading: Loading::default(),
            messages,
            steps: 0,
            deadline,
            tokens: Tokens::default(),
        }
    }

    pub fn tell(&mut self, text: String) {
        let language = if crate::words::Language::current() == crate::words::Language::Chinese {
            "\n\nExplain in Simplified Chinese."
        } else {
            ""
        };
        self.messages.push(json!({"role": "user", "content": text + language}));
    }

    /// An exchange from earlier in a person's conversation.
    pub fn recall(&mut self, question: &str, answer: &str) {
        self.messages.extend([
            json!({"role": "user", "content": question}),
            json!({"role": "assistant", "content": answer}),
        ]);
    }

    pub fn refused(&self, why: &str) -> Result<()> {
        self.run.trace(
            Step::Gate,
            StepStatus::Failed,
            tr!("The model's answer was refused: {why}", why),
            Vec::new(),
        )
    }

    pub fn answer_call(&mut self, id: &str, content: String) {
        self.messages.push(json!({"role": "tool", "tool_call_id": id, "content": content}));
    }

    /// One turn, with `field` (the tools, or a response format) added to the request. It fails only with an [`Interruption`].
    pub async fn ask(&mut self, field: (&str, &Value)) -> Result<Reply> {
        let settings = self.settings;
        let mut meter = Meter::new(self.tokens, settings.token_budget.into());
        let turn = async {
            anyhow::ensure!(
                self.steps < settings.max_steps,
                tr!("it used its budget of {steps} steps", steps = settings.max_steps)
            );
            let out_of_time = |_| {
                anyhow!(tr!(
                    "it used its time budget of {time}",
                    time = humantime::format_duration(settings.timeout)
                ))
            };
            tokio::time::timeout_at(self.deadline, self.stream(settings, field, &mut meter))
                .await
                .map_err(out_of_time)?
        };
        let answered = tokio::select! {
            biased;
            actor = self.executor.cancellation(self.run) => Err(Interruption::Cancelled(actor?)),
            answered = turn => answered.map_err(|error| Interruption::Failed(format!("{error:#}"))),
        };
        self.tokens = meter.total();
        // A cancel that came with the last word must still stop the call that would follow.
        let answered = self
            .executor
            .cancelled_by(self.run)
            .await?
            .map_or(answered, |actor| Err(Interruption::Cancelled(actor)));
        let mut reply = answered.inspect_err(|why| {
            drop(self.run.trace(Step::Think, StepStatus::Failed, why.to_string(), Vec::new()))
        })?;
        self.steps += 1;
        self.loading.answered();
        reply.name_calls(self.steps);
        self.messages.push(reply.as_message());
        Ok(reply)
    }

    async fn stream(
        &self,
        settings: &ModelSettings,
        (name, value): (&str, &Value),
        meter: &mut Meter,
    ) -> Result<Reply> {
        let (model, streams, usage) =
            (json!(settings.name), json!(true), json!({"include_usage": true}));
        let mut fields = IndexMap::from([
            ("model", &model),
            ("stream", &streams),
            ("stream_options", &usage),
            (name, value),
        ]);
        fields.extend(settings.extra.iter().map(|(name, value)| (name.as_str(), value)));
        fields.retain(|name, value| {
            !value.is_null()
                && (*name != "stream_options"
                    || settings.extra.get("stream") != Some(&false.into()))
        });
        let request = serde_json::to_string(&Request { fields, messages: &self.messages })?;
        let mut words = Words { run: self.run, waiting: String::new(), shown_at: None };
        let on_retry = |cause| self.run.trace(Step::Think, StepStatus::Doubtful, cause, Vec::new());
        let limits = (settings.retries, self.deadline);
        let reply = self
            .chat
            .complete(&request, limits, meter, &mut |new| words.add(new), &on_retry)
            .await?;
        anyhow::ensure!(
            !reply.is_out_of_room || !reply.calls.is_empty(),
            tr!(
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
    run: &'w Run,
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
        self.run.think(std::mem::take(&mut self.waiting), continues)
    }
}

impl Drop for Words<'_> {
    fn drop(&mut self) {
        self.show().ok();
    }
}
