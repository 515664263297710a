//! An assistant's outside MCP servers, connected for the length of one question.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use rmcp::model::CallToolRequestParams;
use rmcp::service::RunningService;
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{RoleClient, ServiceExt};
use serde_json::{Value, json};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use crate::config::McpServer;
use crate::domain::protocol::{Fields, ToolSpec, text_of};
use crate::support::web;

const PATIENCE: Duration = Duration::from_secs(30);
/// All that a server's command gets of the environment, beside its own `env`. The rest may hold other secrets.
const INHERITED: [&str; 4] = ["PATH", "HOME", "LANG", "TMPDIR"];

pub struct Connected {
    pub name: String,
    pub tools: Vec<ToolSpec>,
    service: RunningService<RoleClient, ()>,
    /// What to blank in its results and errors.
    secrets: Vec<String>,
    _child: Option<Child>,
}

impl Connected {
    pub async fn to(name: &str, server: &McpServer, root: &Path) -> Result<Self> {
        let connecting = async {
            let (service, child) = connect(server, root).await?;
            let spec = |tool: rmcp::model::Tool| ToolSpec {
                name: tool.name.to_string(),
                description: tool.description.as_deref().unwrap_or_default().to_owned(),
                parameters: Value::Object(Fields::clone(&tool.input_schema)),
            };
            let tools = service.list_all_tools().await?.into_iter().map(spec).collect();
            anyhow::Ok(Self {
                name: name.to_owned(),
                tools,
                service,
                secrets: server.secrets(),
                _child: child,
            })
        };
        let connected = timeout(PATIENCE, connecting).await.context("it did not answer in time")?;
        connected.map_err(|error| anyhow!(blanked(error.to_string(), &server.secrets())))
    }

    /// Unless its tool lists its arguments without this one.
    pub fn takes(&self, tool: &str, argument: &str) -> bool {
        let listed = self
            .tools
            .iter()
            .find(|spec| spec.name == tool)
            .and_then(|spec| spec.parameters["properties"].as_object());
        listed.is_none_or(|names| names.is_empty() || names.contains_key(argument))
    }

    pub async fn call(&self, tool: &str, arguments: Fields) -> Result<Value> {
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let result = timeout(PATIENCE, self.service.call_tool(request))
            .await
            .context("its server did not answer in time")?;
        let result =
            json!(result.map_err(|error| anyhow!(blanked(error.to_string(), &self.secrets)))?);
        let texts: Vec<String> = result["content"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|block| text_of(&block["text"]))
            .collect();
        let text = Some(&result["structuredContent"])
            .filter(|content| content.is_object())
            .map_or(texts.join("\n"), Value::to_string);
        let text = blanked(text, &self.secrets);
        ensure!(result["isError"] != true, text);
        Ok(crate::support::json::read(&text)
            .ok()
            .filter(Value::is_object)
            .unwrap_or_else(|| json!({"text": text})))
    }

    pub async fn close(self) {
        timeout(Duration::from_secs(1), self.service.cancel()).await.ok();
    }
}

async fn connect(
    server: &McpServer,
    root: &Path,
) -> Result<(RunningService<RoleClient, ()>, Option<Child>)> {
    match server {
        McpServer::Unset(variable) => Err(variable.clone().into()),
        McpServer::Http { url, headers } => {
            let client = web::client_for(url).default_headers(headers.clone()).build()?;
            let config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
            Ok((().serve(StreamableHttpClientTransport::with_client(client, config)).await?, None))
        }
        McpServer::Command { words, env } => {
            let (program, arguments) = words.split_first().context("its `command` is empty")?;
            let inherited =
                INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
            let mut command = Command::new(program);
            command
                .args(arguments)
                .current_dir(root)
                .env_clear()
                .envs(inherited)
                .envs(env.iter().cloned())
                .kill_on_drop(true);
            let spawned =
                command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
            let mut child = spawned.map_err(|error| anyhow!("cannot start {program}: {error}"))?;
            let pipes = child.stdout.take().zip(child.stdin.take()).context("it has no pipes")?;
            Ok((().serve(pipes).await?, Some(child)))
        }
    }
}

fn blanked(text: String, secrets: &[String]) -> String {
    secrets.iter().fold(text, |text, secret| text.replace(secret, "[redacted]"))
}
