//! The one table of routes. The door's checks and the OpenAPI document both come from it.

use axum::Json;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::door::{HttpError, Visit};
use super::{alertmanager, events, mcp, metrics, openapi};
use crate::domain::protocol::{EVENT_STREAM, ImportRefusal, ROUTES, Role, Route, ask};

pub struct Endpoint {
    pub method: Method,
    pub path: String,
    pub role: Role,
    pub purpose: Purpose,
}

#[derive(Clone, Copy)]
pub enum Purpose {
    Protocol(&'static Route),
    Events,
    Alertmanager,
    PlainAlert,
    Mcp,
    Metrics,
    OpenApi,
}

impl Endpoint {
    pub fn takes_uploads(&self) -> bool {
        matches!(self.purpose, Purpose::Protocol(route) if matches!(route.name, "Import" | "AddSkills" | "Bind" | "RunSkill" | "Retry" | "Compare" | "Question"))
    }
}

pub fn endpoints() -> Vec<Endpoint> {
    let others = [
        (Method::GET, EVENT_STREAM, Role::Viewer, Purpose::Events),
        (Method::POST, "/v1/hooks/alertmanager", Role::Alerter, Purpose::Alertmanager),
        (Method::POST, "/v1/hooks/alert", Role::Alerter, Purpose::PlainAlert),
        (Method::POST, "/mcp", Role::Viewer, Purpose::Mcp),
        (Method::POST, "/api/agent-retrieval/v1/mcp", Role::Viewer, Purpose::Mcp),
        (Method::GET, "/metrics", Role::Viewer, Purpose::Metrics),
        (Method::GET, "/openapi.json", Role::Viewer, Purpose::OpenApi),
    ];
    let others = others.map(|(method, path, role, purpose)| Endpoint {
        method,
        path: path.to_owned(),
        role,
        purpose,
    });
    let protocol = |route: &'static Route| Endpoint {
        method: Method::POST,
        path: route.path(),
        role: route.role,
        purpose: Purpose::Protocol(route),
    };
    ROUTES.iter().map(protocol).chain(others).collect()
}

pub async fn answer(endpoint: &Endpoint, visit: Visit) -> Result<Response, HttpError> {
    let raise =
        async |alerts| Ok(Json(visit.client.ask(ask::Raise { alerts }).await?).into_response());
    match endpoint.purpose {
        Purpose::Protocol(route) => {
            let request =
                (route.read_request)(if visit.body.is_empty() { b"{}" } else { &visit.body })?;
            let reply = visit.client.send(request).await;
            if let Some(import) =
                reply.as_ref().err().and_then(|error| error.downcast_ref::<ImportRefusal>())
            {
                let body = serde_json::json!({"error": import.to_string(), "import": import});
                return Ok((StatusCode::UNPROCESSABLE_ENTITY, Json(body)).into_response());
            }
            Ok(Json(reply?).into_response())
        }
        Purpose::Events => events::stream(visit).await,
        Purpose::Alertmanager => {
            raise(serde_json::from_slice::<alertmanager::Notification>(&visit.body)?.alerts()).await
        }
        Purpose::PlainAlert => raise(vec![serde_json::from_slice(&visit.body)?]).await,
        Purpose::Mcp => Ok(mcp::serve_http(visit).await),
        Purpose::Metrics => {
            let text = metrics::exposition(&visit.client, &visit.server.traffic).await?;
            Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text)
                .into_response())
        }
        Purpose::OpenApi => Ok(Json(openapi::document(&visit.server.endpoints)).into_response()),
    }
}
