//! The language model, its budgets and its prompt: from `model:`, the command line and an `agent.json`.

use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderValue};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::agent_file::AgentFile;
use super::{Address, Backend};
use crate::domain::protocol::{Fields, Problem, Prompt, named_enum};
use crate::support::files;
use crate::support::words::tr;
use crate::support::yaml::{FromYaml, Later, Node, section};

pub const PROMPT_FILE: &str = "config/prompt.md";
pub const STOCK_PROMPT: &str = include_str!("../../config/prompt.md");
/// The key for a server named on the command line. The config's key is for the config's server alone.
const KEY_VARIABLE: &str = "SIGNALBOX_MODEL_KEY";
/// The engine sets these, and the gate's promises rest on some of them.
const OWN_FIELDS: [&str; 3] = ["model", "messages", "tools"];

named_enum! {
    ModelMode {
        React = "react",
        Guided = "guided",
    }
}

pub struct ModelSettings {
    /// None where no model is connected.
    pub server: Option<Backend>,
    pub name: String,
    pub mode: ModelMode,
    pub prompt: Prompt,
    pub max_steps: u32,
    pub token_budget: u32,
    pub timeout: Duration,
    pub retries: u32,
    pub fallback: bool,
    /// Added to each request. A null removes a field.
    pub extra: Fields,
}

/// Connects a model without editing a file.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct ModelFlags {
    /// An OpenAI-compatible server, such as http://127.0.0.1:11434/v1; its key is $SIGNALBOX_MODEL_KEY
    #[arg(long, global = true, value_name = "URL")]
    pub model_url: Option<String>,
    /// The model's name on that server
    #[arg(long, global = true, value_name = "NAME")]
    pub model: Option<String>,
    /// react (it calls the tools) or guided (it only chooses and explains)
    #[arg(long, global = true, value_name = "MODE")]
    pub model_mode: Option<ModelMode>,
}

section! {
    pub(super) struct ModelKeys<'d> {
        /// An OpenAI-compatible server, up to `/chat/completions`.
        url: Option<Later<'d, String>>,
        /// The model's name there.
        name: String = "default".to_owned(),
        /// Its key, which never goes to a `--model-url`. It is sent as a bearer token, or as
        /// Azure's `api-key` header if `url` has an `api-version`.
        api_key: Option<Later<'d, String>>,
        /// More headers for each request.
        headers: Option<Later<'d, HeaderMap>>,
        /// In `react` the model calls tools, and in `guided` it only chooses and explains. Default:
        /// `react`.
        mode: Option<ModelMode>,
        /// The file with the system prompt. `signalbox prompt` shows it. Default:
        /// `config/prompt.md`.
        prompt: Option<String>,
        /// The most requests in one run.
        max_steps: u32 as NonZeroU32 = 12,
        /// The most prompt and completion tokens in one run. Where a server does not count, 4 bytes
        /// are a token.
        token_budget: u32 as NonZeroU32 = 100_000,
        /// The time for one run, with its retries.
        timeout: Duration = Duration::from_mins(5),
        /// How often a failed request is repeated. That follows no connection, a broken stream,
        /// 408, 429 or 5xx. `Retry-After` and Gemini's `retryDelay` are honoured, and one that
        /// outlasts `timeout` fails the run at once.
        retries: u32 = 2,
        /// Whether the built-in policy finishes a run whose server or budget gave out. Its policy
        /// then reads `built-in (fallback)`.
        fallback: bool = false,
        /// Fields to add to each request, where `null` removes one.
        extra: IndexMap<String, Later<'d, Value>>,
    }
}

impl ModelSettings {
    /// What the config says wins over what `agent` says.
    pub(super) fn new(
        root: &Path,
        keys: ModelKeys,
        agent: &AgentFile,
        problems: &mut Vec<Problem>,
    ) -> Self {
        let server = keys.url.and_then(|url| {
            configured_server(&url, keys.api_key.as_deref(), keys.headers.as_deref())
        });
        let mut extra = agent.sampling.clone();
        for (name, value) in keys.extra {
            if OWN_FIELDS.contains(&name.as_str()) {
                value.problem(tr!("Signalbox sets `{name}` itself; remove it", name));
            }
            extra.extend(value.json().map(|value| (name, value)));
        }
        let mut from_file = |file: &str| {
            files::read_definition(root, file)
                .map_err(|problem| problems.push(problem))
                .ok()
                .map(|text| prompt(file, &text))
        };
        let prompt = match keys.prompt {
            Some(file) => from_file(&file),
            None => agent
                .prompt
                .clone()
                .or_else(|| root.join(PROMPT_FILE).exists().then(|| from_file(PROMPT_FILE))?),
        };
        Self {
            server,
            name: keys.name,
            mode: keys.mode.or(agent.mode).unwrap_or(ModelMode::React),
            prompt: prompt.unwrap_or_else(|| self::prompt("built in", STOCK_PROMPT)),
            max_steps: keys.max_steps,
            token_budget: keys.token_budget,
            timeout: keys.timeout,
            retries: keys.retries,
            fallback: keys.fallback,
            extra,
        }
    }

    pub fn apply(&mut self, flags: &ModelFlags) -> Result<()> {
        if let Some(url) = &flags.model_url {
            self.server =
                Some(server(url, std::env::var(KEY_VARIABLE).ok()).context("--model-url")?);
        }
        anyhow::ensure!(
            self.server.is_some() || (flags.model.is_none() && flags.model_mode.is_none()),
            tr!("no model server is configured; add --model-url URL")
        );
        self.name = flags.model.clone().unwrap_or(std::mem::take(&mut self.name));
        self.mode = flags.model_mode.unwrap_or(self.mode);
        Ok(())
    }
}

pub(super) fn prompt(file: &str, text: &str) -> Prompt {
    Prompt {
        file: file.to_owned(),
        digest: format!("sha256:{}", hex::encode(Sha256::digest(text))),
        text: text.to_owned(),
    }
}

/// From the keys that every model server has.
pub(super) fn configured_server(
    url: &Node,
    api_key: Option<&Node>,
    headers: Option<&Node>,
) -> Option<Backend> {
    let (address, key) = (url.setting(), api_key.and_then(Node::setting));
    let own_headers = headers.and_then(HeaderMap::read);
    if let Some(variable) =
        [Some(url), api_key, headers].into_iter().flatten().find_map(Node::unset_variable)
    {
        return Some(Backend::at(Address::Unset(variable)));
    }
    let mut server = url.accept(server(&address?, key))?;
    server.headers.extend(own_headers.unwrap_or_default());
    Some(server)
}

/// The messages quote neither the address nor the key.
fn server(url: &str, key: Option<String>) -> Result<Backend> {
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.with_context(|| {
        tr!("expected an http:// or https:// address, such as http://127.0.0.1:11434/v1")
    })?;
    let is_azure = url.query_pairs().any(|(name, _)| name == "api-version");
    let mut server = Backend::at(Address::Live(url));
    if let Some(key) = key.as_deref().map(str::trim).filter(|key| !key.is_empty()) {
        let (name, value) = if is_azure {
            ("api-key", key.to_owned())
        } else {
            ("authorization", format!("Bearer {key}"))
        };
        let mut value: HeaderValue = value
            .parse()
            .with_context(|| tr!("the API key holds a character that a header cannot"))?;
        value.set_sensitive(true);
        server.headers.insert(name, value);
    }
    Ok(server)
}
