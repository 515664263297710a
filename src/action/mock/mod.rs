//! A stand-in MES, supplier portal and ERP: a real HTTP server that keeps its own count of orders.

mod faults;
mod ledger;
mod orders;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::future::BoxFuture;
use serde_json::{Value, json};

pub use self::faults::Faults;
use self::faults::{Fault, Injector};
pub use self::ledger::{Ledger, Order};

/// Sets a material's bound skill in the source, and returns how many rows that changed.
pub type Rebind = Arc<dyn Fn(String, String) -> BoxFuture<'static, Result<usize>> + Send + Sync>;

pub struct Settings {
    pub listen: SocketAddr,
    pub ledger: Ledger,
    pub faults: Faults,
    pub rebind: Option<Rebind>,
}

impl Settings {
    /// The built-in mock: on a free port, with a ledger that all the workspace's processes share.
    pub fn of_workspace(root: &Path) -> Self {
        Self {
            listen: ([127, 0, 0, 1], 0).into(),
            ledger: Ledger::of_workspace(root),
            faults: Faults::default(),
            rebind: None,
        }
    }
}

/// Stops when dropped.
pub struct Server {
    address: SocketAddr,
    task: tokio::task::AbortHandle,
}

struct Shared {
    ledger: Ledger,
    injector: Mutex<Injector>,
    rebind: Option<Rebind>,
}

impl Server {
    pub async fn start(Settings { listen, ledger, faults, rebind }: Settings) -> Result<Self> {
        let listener = tokio::net::TcpListener::bind(listen).await.with_context(|| {
            format!("the mock cannot listen on {listen}; choose another address")
        })?;
        let routes = orders::ROUTES
            .iter()
            .fold(Router::new(), |routes, path| routes.route(path, post(order)));
        let routes = routes
            .route("/healthz", get(async || Json(json!({"status": "ok"}))))
            .route("/admin/material-binding", post(material_binding))
            .route("/admin/orders", get(list_orders))
            .route("/admin/faults", post(set_faults))
            .fallback(async || refuse(StatusCode::NOT_FOUND, "the mock has no such route"))
            .with_state(Arc::new(Shared {
                ledger,
                injector: Mutex::new(Injector::new(faults)),
                rebind,
            }));
        Ok(Self {
            address: listener.local_addr()?,
            task: tokio::spawn(axum::serve(listener, routes).into_future()).abort_handle(),
        })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn refuse(status: StatusCode, detail: impl std::fmt::Display) -> Response {
    (status, Json(json!({"error": "invalid request", "detail": detail.to_string()})))
        .into_response()
}

async fn order(
    State(shared): State<Arc<Shared>>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    if let Err(fault) = orders::validate(uri.path(), &body) {
        return refuse(StatusCode::BAD_REQUEST, fault);
    }
    let (fault, delay) = shared.injector.lock().unwrap_or_else(PoisonError::into_inner).draw();
    if let Some(Fault::Error { status, retry_after }) = fault {
        let pause = retry_after.map(|seconds| [(header::RETRY_AFTER, seconds.to_string())]);
        return (status, pause, Json(json!({"error": "injected fault"}))).into_response();
    }
    let key = headers.get("Idempotency-Key").and_then(|key| key.to_str().ok());
    let order = match shared.ledger.accept(uri.path(), key, &body) {
        Ok(order) if order.path == uri.path() && order.body == body => order,
        Ok(_) => {
            return refuse(
                StatusCode::UNPROCESSABLE_ENTITY,
                "this Idempotency-Key came with another request before",
            );
        }
        Err(error) => return refuse(StatusCode::INTERNAL_SERVER_ERROR, error),
    };
    // The order is taken first, so a slow or lost reply leaves the caller in real doubt.
    if delay > Duration::ZERO {
        tokio::time::sleep(delay).await;
    }
    match fault.or_else(|| shared.ledger.loses_reply().then_some(Fault::DropReply)) {
        Some(Fault::DropReply) => Body::from_stream(futures::stream::iter([Err::<Bytes, _>(
            std::io::Error::other("dropped"),
        )]))
        .into_response(),
        Some(Fault::BlankReply) => Json(json!({})).into_response(),
        _ => Json(orders::reply(&order)).into_response(),
    }
}

async fn list_orders(State(shared): State<Arc<Shared>>) -> Response {
    shared.ledger.orders().map_or_else(
        |error| refuse(StatusCode::INTERNAL_SERVER_ERROR, error),
        |orders| Json(orders).into_response(),
    )
}

async fn set_faults(State(shared): State<Arc<Shared>>, body: Bytes) -> Response {
    match serde_json::from_slice(&body) {
        Ok(faults) => {
            *shared.injector.lock().unwrap_or_else(PoisonError::into_inner) = Injector::new(faults);
            Json(json!({"status": "ok"})).into_response()
        }
        Err(error) => refuse(StatusCode::BAD_REQUEST, error),
    }
}

async fn material_binding(State(shared): State<Arc<Shared>>, body: Bytes) -> Response {
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let (Some(sku), Some(skill)) =
        (body["sku"].as_str().filter(|sku| !sku.is_empty()), body["bound_skill_id"].as_str())
    else {
        return refuse(StatusCode::BAD_REQUEST, "send `sku` and `bound_skill_id`");
    };
    let Some(rebind) = &shared.rebind else {
        return refuse(
            StatusCode::SERVICE_UNAVAILABLE,
            "this mock has no source to write; start it in a workspace",
        );
    };
    match rebind(sku.to_owned(), skill.to_owned()).await {
        Ok(updated) => {
            Json(json!({"updated": updated, "sku": sku, "bound_skill_id": skill})).into_response()
        }
        Err(error) => refuse(StatusCode::BAD_REQUEST, format!("{error:#}")),
    }
}
