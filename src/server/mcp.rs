//! The agent's tools over the Model Context Protocol.

use std::io::Cursor;

use anyhow::{Result, anyhow};
use futures::TryStreamExt;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::door::Visit;
use crate::domain::protocol::{ToolSpec, ask, tools};
use crate::engine::client::Client;

const MAX_MESSAGE: usize = 4 << 20;

struct Server {
    client: Client,
    /// The network that the request's `X-Kn-ID` header names.
    network: Option<String>,
}

/// Until the client closes its end.
pub async fn serve_stdio(client: Client) -> Result<()> {
    let (refuse, mut refused) = tokio::sync::mpsc::unbounded_channel();
    let lines = FramedRead::new(tokio::io::stdin(), LinesCodec::new_with_max_length(MAX_MESSAGE))
        .map_ok(|line| Cursor::new(line + "\n"))
        .inspect_err(move |error| drop(refuse.send(error.to_string())))
        .map_err(std::io::Error::other);
    let served = async {
        let pipes = (StreamReader::new(lines), tokio::io::stdout());
        Server { client, network: None }.serve(pipes).await?.waiting().await?;
        Ok(())
    };
    let served = served.await;
    refused.try_recv().map_or(served, |why| {
        Err(anyhow!("a message is one line of UTF-8, with a limit of 4 MiB: {why}"))
    })
}

/// With no session, so that each request answers to its own token, and any server behind a proxy can take it.
pub(super) async fn serve_http(
    Visit { client, head, body, .. }: Visit,
) -> axum::response::Response {
    let network =
        head.headers.get("x-kn-id").map(|id| String::from_utf8_lossy(id.as_bytes()).into_owned());
    // The check on `Host` guards servers that ask for no token.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(body.len().max(1))
        .disable_allowed_hosts();
    let server = move || Ok(Server { client: client.clone(), network: network.clone() });
    let sessions = std::sync::Arc::new(NeverSessionManager::default());
    let request = axum::http::Request::from_parts(head, axum::body::Body::from(body));
    let service = StreamableHttpService::new(server, sessions, config);
    service.handle(request).await.map(axum::body::Body::new)
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("signalbox", env!("CARGO_PKG_VERSION")))
            .with_instructions("List the alerts, preview an instance to get its briefing, then execute one candidate or decline, and give your reason. Only a candidate can run, and only once.")
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let specs = self.client.ask(ask::Tools {}).await;
        let specs = specs.map_err(|error| ErrorData::internal_error(format!("{error:#}"), None))?;
        let tool = |ToolSpec { name, description, parameters }: ToolSpec| {
            let hints = ToolAnnotations::new().read_only(!tools::writes(&name));
            Tool::new(name, description, parameters.as_object().cloned().unwrap_or_default())
                .with_annotations(hints)
        };
        Ok(ListToolsResult::with_all_items(specs.into_iter().map(tool).collect()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let agent = context.client_info().map_or("unnamed".to_owned(), |client| client.name);
        let mut arguments = call.arguments.unwrap_or_default();
        if let Some(network) = &self.network
            && arguments.get("kn_id").is_none_or(|id| id.is_null() || id == "")
        {
            arguments.insert("kn_id".to_owned(), network.clone().into());
        }
        let request = ask::UseTool { name: call.name.into_owned(), arguments, agent };
        Ok(CallToolResponse::from(match self.client.ask(request).await {
            Ok(result) if result["error"].is_string() || result["exit_code"] == -1 => {
                CallToolResult::structured_error(result)
            }
            Ok(result) => CallToolResult::structured(result),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]),
        }))
    }
}
