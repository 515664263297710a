//! What every request passes, in this order: its token, its rate, its route, its role and its size.
//!
//! Requests with no valid token are not rate-limited, since each costs only one indexed read.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use serde_json::json;
use tokio::time::timeout;

use super::Server;
use super::routes::{self, Endpoint};
use crate::config::Size;
use crate::domain::protocol::{RoleTooLow, TokenSummary};
use crate::engine::client::{Client, TOKEN_VARIABLE};
use crate::support::failure::{self, Failure, Kind};
use crate::support::words::Language;

pub const HEALTH: &str = "/healthz";
pub const DATABASE_PATIENCE: Duration = Duration::from_secs(5);
const BODY_PATIENCE: Duration = Duration::from_secs(120);

pub struct HttpError {
    status: StatusCode,
    message: String,
}

impl HttpError {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }
}

impl From<anyhow::Error> for HttpError {
    fn from(error: anyhow::Error) -> Self {
        let status = match failure::kind_of(&error) {
            Some(Kind::Internal) => StatusCode::INTERNAL_SERVER_ERROR,
            Some(Kind::Unavailable) => StatusCode::SERVICE_UNAVAILABLE,
            None => StatusCode::UNPROCESSABLE_ENTITY,
        };
        if status.is_server_error() {
            // Only the cause, as what is said around it may quote the request.
            tracing::error!(cause = %error.root_cause(), "a request failed");
        }
        Self::new(status, format!("{error:#}"))
    }
}

impl From<serde_json::Error> for HttpError {
    fn from(error: serde_json::Error) -> Self {
        let why = format!("the body does not fit this route: {error}; /openapi.json describes it");
        Self::new(StatusCode::BAD_REQUEST, why)
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            StatusCode::TOO_MANY_REQUESTS => Some([(header::RETRY_AFTER, "1")]),
            _ => None,
        };
        (self.status, advice, Json(json!({"error": self.message}))).into_response()
    }
}

/// A request that has been let in.
pub struct Visit {
    pub server: Arc<Server>,
    /// With the holder's name and role.
    pub client: Client,
    pub token: String,
    pub head: Parts,
    pub body: Bytes,
}

pub async fn enter(State(server): State<Arc<Server>>, request: Request) -> Response {
    let (started, method) = (Instant::now(), request.method().clone());
    if request.uri().path() == HEALTH && matches!(method, Method::GET | Method::HEAD) {
        return super::health::answer(&server).await.into_response();
    }
    let endpoint = server.endpoints.iter().find(|endpoint| endpoint.path == request.uri().path());
    let mut holder = None;
    let wanted = request.headers().get(header::ACCEPT_LANGUAGE).and_then(|tags| tags.to_str().ok());
    let language = wanted.map_or(Language::current(), Language::of_tag);
    let answer = language.during(admit(&server, endpoint, request, &mut holder));
    let response = unless_it_panics(answer).await;
    // Never the path as it was sent, which could hold anything, a token included.
    let (route, status) =
        (endpoint.map_or("other", |endpoint| &endpoint.path), response.status().as_u16());
    server.traffic.count(route, status, started.elapsed());
    let ms = crate::domain::protocol::millis(started.elapsed());
    tracing::info!(method = method.as_str(), route, status, ms, holder, "request");
    response
}

/// Left alone, a panic would close the connection with no answer.
async fn unless_it_panics(answer: impl Future<Output = Result<Response, HttpError>>) -> Response {
    let answer = AssertUnwindSafe(answer).catch_unwind().await;
    let panicked = |_| Err(anyhow::Error::from(Failure::internal("Signalbox panicked")).into());
    answer.unwrap_or_else(panicked).into_response()
}

async fn admit(
    server: &Arc<Server>,
    endpoint: Option<&Endpoint>,
    request: Request,
    name: &mut Option<String>,
) -> Result<Response, HttpError> {
    let (head, body) = request.into_parts();
    let credentials =
        header_text(&head, header::AUTHORIZATION).and_then(|text| text.split_once(' '));
    let token = credentials
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map_or("", |(_, token)| token.trim());
    let Some((client, holder)) = holder_of(server, token).await? else {
        let remedy = format!(
            "the token is missing, unknown or revoked; send `Authorization: Bearer TOKEN`, or export {TOKEN_VARIABLE}"
        );
        return Err(HttpError::new(StatusCode::UNAUTHORIZED, remedy));
    };
    *name = Some(holder.name.clone());
    if server.rates.check_key(&holder.name).is_err() {
        let limit =
            format!("this token is over its limit of {} requests a second", server.limits.rate);
        return Err(HttpError::new(StatusCode::TOO_MANY_REQUESTS, limit));
    }
    let unknown = "there is no such route; /openapi.json lists them";
    let endpoint = endpoint.ok_or_else(|| HttpError::new(StatusCode::NOT_FOUND, unknown))?;
    if head.method != endpoint.method {
        let why = format!("this route takes {}", endpoint.method);
        return Err(HttpError::new(StatusCode::METHOD_NOT_ALLOWED, why));
    }
    if let Some(error) = holder.role.lacks(endpoint.role) {
        let refusal = RoleTooLow { error, role: holder.role };
        return Ok((StatusCode::FORBIDDEN, Json(refusal)).into_response());
    }
    let limit =
        if endpoint.takes_uploads() { server.limits.max_upload } else { server.limits.max_body };
    let body = read_body(&head, body, limit).await?;
    let visit = Visit { server: Arc::clone(server), client, token: token.to_owned(), head, body };
    routes::answer(endpoint, visit).await
}

fn header_text(head: &Parts, name: header::HeaderName) -> Option<&str> {
    head.headers.get(name)?.to_str().ok()
}

async fn holder_of(
    server: &Server,
    token: &str,
) -> Result<Option<(Client, TokenSummary)>, HttpError> {
    match timeout(DATABASE_PATIENCE, server.client.on_behalf_of(token)).await {
        Ok(Ok(holder)) => Ok(holder),
        _ => Err(HttpError::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the state database does not answer",
        )),
    }
}

async fn read_body(head: &Parts, body: Body, limit: u64) -> Result<Bytes, HttpError> {
    let too_large = || {
        let why = format!("the body is over the limit of {}", Size(limit));
        HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, why)
    };
    let declared = header_text(head, header::CONTENT_LENGTH).and_then(|text| text.parse().ok());
    if declared.is_some_and(|length: u64| length > limit) {
        return Err(too_large());
    }
    let read = axum::body::to_bytes(body, limit.try_into().unwrap_or(usize::MAX));
    match timeout(BODY_PATIENCE, read).await {
        Ok(body) => body.map_err(|_| too_large()),
        Err(_) => {
            Err(HttpError::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time"))
        }
    }
}

#[cfg(test)]
mod tests {
    #[tokio::test]
    async fn a_panic_is_answered_with_500() {
        let response = super::unless_it_panics(async { panic!("on purpose") }).await;
        assert_eq!(response.status(), 500);
    }
}
