//! Front ends for programs: the HTTP server, and MCP.

mod alertmanager;
mod door;
mod events;
mod health;
pub mod mcp;
mod metrics;
mod openapi;
mod routes;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::serve::ListenerExt;
use governor::{DefaultKeyedRateLimiter, Quota};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, watch};

use crate::domain::protocol::{ServerLimits, ask};
use crate::engine::client::Client;

/// How long answers may take to go out once the last run has ended.
const LAST_ANSWERS: Duration = Duration::from_secs(10);

struct Server {
    /// With every right. A request gets its own from [`door`].
    client: Client,
    limits: ServerLimits,
    /// By holder.
    rates: DefaultKeyedRateLimiter<String>,
    endpoints: Vec<routes::Endpoint>,
    traffic: metrics::Traffic,
    /// A place for each event stream.
    streams: Arc<Semaphore>,
    is_stopping: watch::Sender<bool>,
}

/// Until `stop`, and then until what is in flight has ended. `ready` is told the address.
pub async fn serve(
    client: &Client,
    listen: SocketAddr,
    ready: impl FnOnce(SocketAddr) -> Result<()>,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let limits = client.server_limits()?;
    let listener = TcpListener::bind(listen)
        .await
        .with_context(|| format!("cannot listen on {listen}; choose another with --listen"))?;
    let address = listener.local_addr()?;
    client.keep_watch();
    if client.ask(ask::Tokens {}).await?.iter().all(|token| token.revoked_at.is_some()) {
        tracing::warn!(
            "nobody can use this server yet; run `signalbox token add NAME --role ROLE`"
        );
    }
    if !address.ip().is_loopback() {
        tracing::warn!("tokens reach this address as plain text unless a proxy adds TLS");
    }
    let server = Arc::new(Server {
        client: client.clone(),
        limits,
        rates: DefaultKeyedRateLimiter::keyed(Quota::per_second(limits.rate)),
        endpoints: routes::endpoints(),
        traffic: metrics::Traffic::default(),
        streams: Arc::new(Semaphore::new(limits.max_streams as usize)),
        is_stopping: watch::Sender::new(false),
    });
    tracing::info!(%address, "listening");
    ready(address)?;

    let router = Router::new().fallback(door::enter).with_state(Arc::clone(&server));
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    let serving = tokio::spawn(
        axum::serve(listener, router).with_graceful_shutdown(server.stopping()).into_future(),
    );
    stop.await;
    tracing::info!("draining");
    server.is_stopping.send_replace(true);
    client.drain().await;
    tokio::time::timeout(LAST_ANSWERS, serving).await.ok();
    tracing::info!("stopped");
    Ok(())
}

impl Server {
    fn stopping(&self) -> impl Future<Output = ()> + use<> {
        let mut is_stopping = self.is_stopping.subscribe();
        async move { drop(is_stopping.wait_for(|is_stopping| *is_stopping).await) }
    }
}
