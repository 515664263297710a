//! What every request passes, in this order: its token, its rate, its route, its role and its size.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use serde_json::json;
use tokio::time::timeout;

use super::Server;
use super::routes::{self, Endpoint};
use crate::client::{Client, TOKEN_VARIABLE};
use crate::config::Size;
use crate::failure::{self, Failure, Kind};
use crate::protocol::TokenSummary;
use crate::words::Language;

pub const HEALTH: &str = "/healthz";
pub const DATABASE_PATIENCE: Duration = Duration::from_secs(5);
const BODY_PATIENCE: Duration = Duration::from_secs(120);

pub struct Refusal(pub StatusCode, pub String);

impl From<anyhow::Error> for Refusal {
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
        Self(status, format!("{error:#}"))
    }
}

impl From<serde_json::Error> for Refusal {
    fn from(error: serde_json::Error) -> Self {
        Self(
            StatusCode::BAD_REQUEST,
            format!("the body does not fit this route: {error}; /openapi.json describes it"),
        )
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = (self.0, Json(json!({"error": self.1}))).into_response();
        let advice = match self.0 {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::TOO_MANY_REQUESTS => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        response
            .headers_mut()
            .extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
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
    let ms = crate::protocol::millis(started.elapsed());
    tracing::info!(method = method.as_str(), route, status, ms, holder, "request");
    response
}

/// Left alone, a panic would close the connection with no answer.
async fn unless_it_panics(answer: impl Future<Output = Result<Response, Refusal>>) -> Response {
    let answer = AssertUnwindSafe(answer).catch_unwind().await;
    let panicked = |_| Err(anyhow::Error::from(Failure::internal("Signalbox panicked")).into());
    answer.unwrap_or_else(panicked).into_response()
}

async fn admit(
    server: &Arc<Server>,
    endpoint: Option<&Endpoint>,
    request: Request,
    name: &mut Option<String>,
) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    let credentials = head
        .headers
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.split_once(' '));
    let token = credentials
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map_or("", |(_, token)| token.trim());
    let Some((client, holder)) = holder_of(server, token).await? else {
        let remedy = format!(
            "the token is missing, unknown or revoked; send `Authorization: Bearer TOKEN`, or export {TOKEN_VARIABLE}"
        );
        return Err(Refusal(StatusCode::UNAUTHORIZED, remedy));
    };
    *name = Some(holder.name.clone());
    if server.rates.check_key(&holder.name).is_err() {
        let limit =
            format!("this token is over its limit of {} requests a second", server.limits.rate);
        return Err(Refusal(StatusCode::TOO_MANY_REQUESTS, limit));
    }
    let endpoint = endpoint.ok_or(Refusal(
        StatusCode::NOT_FOUND,
        "there is no such route; /openapi.json lists them".to_owned(),
    ))?;
    if head.method != endpoint.method {
        return Err(Refusal(
            StatusCode::METHOD_NOT_ALLOWED,
            format!("this route takes {}", endpoint.method),
        ));
    }
    if let Some(why) = holder.role.lacks(endpoint.role) {
        return Err(Refusal(StatusCode::FORBIDDEN, why));
    }
    let limit =
        if endpoint.takes_uploads() { server.limits.max_upload } else { server.limits.max_body };
    let body = read_body(&head, body, limit).await?;
    routes::answer(
        endpoint,
        Visit { server: Arc::clone(server), client, token: token.to_owned(), head, body },
    )
    .await
}

async fn holder_of(
    server: &Server,
    token: &str,
) -> Result<Option<(Client, TokenSummary)>, Refusal> {
    let found = timeout(DATABASE_PATIENCE, server.client.on_behalf_of(token))
        .await
        .ok()
        .and_then(Result::ok);
    found.ok_or_else(|| {
        Refusal(StatusCode::SERVICE_UNAVAILABLE, "the state database does not answer".to_owned())
    })
}

async fn read_body(head: &Parts, body: Body, limit: u64) -> Result<Bytes, Refusal> {
    let too_large = || {
        Refusal(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the body is over the limit of {}", Size(limit)),
        )
    };
    let declared = head
        .headers
        .get(header::CONTENT_LENGTH)
        .and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
    if declared.is_some_and(|length| length > limit) {
        return Err(too_large());
    }
    let read =
        timeout(BODY_PATIENCE, axum::body::to_bytes(body, limit.try_into().unwrap_or(usize::MAX)))
            .await;
    read.map_err(|_| {
        Refusal(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time".to_owned())
    })?
    .map_err(|_| too_large())
}

#[cfg(test)]
mod tests {
    #[tokio::test]
    async fn a_panic_is_answered_with_500() {
        let response = super::unless_it_panics(async { panic!("on purpose") }).await;
        assert_eq!(response.status(), 500);
    }
}
