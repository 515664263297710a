//! `/healthz`, which needs no token.

use axum::Json;
use axum::http::StatusCode;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::Server;
use super::door::{DATABASE_PATIENCE, HttpError};

pub async fn answer(server: &Server) -> Result<Json<Value>, HttpError> {
    let why = match timeout(DATABASE_PATIENCE, server.client.obstacles()).await {
        Ok(Ok(obstacles)) if obstacles.is_empty() => return Ok(Json(json!({"status": "ok"}))),
        Ok(Ok(obstacles)) => obstacles.join("; "),
        _ => "the state database does not answer".to_owned(),
    };
    Err(HttpError::new(StatusCode::SERVICE_UNAVAILABLE, why))
}
