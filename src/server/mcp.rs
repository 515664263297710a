//! The agent's tools over the Model Context Protocol.

use anyhow::Result;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

use crate::client::Client;
use crate::protocol::{EXECUTE_SKILL, ToolSpec, ask};

struct Server(Client);

/// Until the client closes its end.
pub async fn serve_stdio(client: Client) -> Result<()> {
    Server(client).serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(())
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("signalbox", env!("CARGO_PKG_VERSION")))
            .with_instructions("Find an instance's candidate skills, load one, then execute it. Only a candidate can run, and only once.")
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let specs =
            self.0.ask(ask::Tools {}).await.map_err(|error| ErrorData::internal_error(format!("{error:#}"), None))?;
        let tool = |ToolSpec { name, description, parameters }| {
            let hints = ToolAnnotations::new().read_only(name != EXECUTE_SKILL);
            Tool::new(name, description, parameters.as_object().cloned().unwrap_or_default()).with_annotations(hints)
        };
        Ok(ListToolsResult::with_all_items(specs.into_iter().map(tool).collect()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let agent = context.client_info().map_or("unnamed".to_owned(), |client| client.name);
        let request =
            ask::UseTool { name: call.name.into_owned(), arguments: call.arguments.unwrap_or_default(), agent };
        Ok(CallToolResponse::from(match self.0.ask(request).await {
            Ok(result) if result["error"].is_string() || result["exit_code"] == -1 => {
                CallToolResult::structured_error(result)
            }
            Ok(result) => CallToolResult::structured(result),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]),
        }))
    }
}
