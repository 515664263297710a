//! Work that is a script. Its only way to its backend is a gateway: a loopback server of its own.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, anyhow, bail, ensure};
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tracing::{Instrument, Span};

use super::Wire;
use crate::action::sandbox::{self, Files, GatewayAddress};
use crate::domain::gate::Worksheet;
use crate::domain::machine::{Input, Reply};
use crate::domain::protocol::{PlannedCall, Reason};
use crate::domain::skill::{Action, Invocation};
use crate::routing::workspace::Workspace;
use crate::support::words::{Text, ToText};

const MAX_CALLS: usize = 50;

type Asker = oneshot::Sender<Result<Reply, Reason>>;

/// One that is running. Its calls come one at a time, so their order can be repeated.
pub struct Script {
    calls: mpsc::UnboundedReceiver<(PlannedCall, Asker)>,
    /// It waits for the answer to the call that came last.
    asker: Option<Asker>,
    process: JoinSet<Result<Input>>,
}

struct Gateway {
    workspace: Arc<Workspace>,
    wire: Arc<Wire>,
    sheet: Worksheet,
    /// Other programs on this machine can reach the port, but do not know this start of the path.
    secret_path: String,
    calls: mpsc::UnboundedSender<(PlannedCall, Asker)>,
    count: AtomicUsize,
    /// The trace's notes on its GETs, which are no effects and go on no record.
    reads: Mutex<Vec<Text>>,
    span: Span,
}

impl Script {
    pub fn start(
        workspace: Arc<Workspace>,
        wire: Arc<Wire>,
        sheet: Worksheet,
        files: Option<Arc<Files>>,
    ) -> Self {
        let (sender, calls) = mpsc::unbounded_channel();
        let secret_path = format!("/{}", uuid::Uuid::new_v4().simple());
        let (count, reads, span) = (AtomicUsize::new(0), Mutex::default(), Span::current());
        let gateway =
            Gateway { workspace, wire, sheet, secret_path, calls: sender, count, reads, span };
        let mut process = JoinSet::new();
        process.spawn(run(Arc::new(gateway), files).in_current_span());
        Self { calls, asker: None, process }
    }

    /// Its next call, or its end.
    pub async fn next(&mut self) -> Result<Input> {
        tokio::select! {
            biased;
            ended = self.process.join_next() => ended.context("the script has ended")??,
            Some((call, asker)) = self.calls.recv() => {
                self.asker = Some(asker);
                Ok(Input::ScriptCall(call))
            }
        }
    }

    /// A script that has hung up gets none.
    pub fn answer(&mut self, answer: Result<Reply, Reason>) {
        self.asker.take().map(|asker| asker.send(answer));
    }
}

async fn run(gateway: Arc<Gateway>, files: Option<Arc<Files>>) -> Result<Input> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await;
    let listener = listener.context("cannot open the script's gateway")?;
    let socket = listener.local_addr()?;
    let Gateway { workspace, sheet, secret_path, .. } = &*gateway;
    let address =
        GatewayAddress { url: format!("http://{socket}{secret_path}"), port: socket.port() };
    let invocation = match &sheet.skill.contract()?.action {
        Action::Script(command) => Invocation::of(command),
        Action::EntryShell(shell) => shell.invocation(&sheet.inputs, &address.url),
        Action::Http(_) | Action::Plan(_) => bail!("the skill has no script"),
    };
    let router = Router::new().fallback(receive).with_state(Arc::clone(&gateway));
    let (config, package) = (&workspace.config, &sheet.skill.loaded.skill.package);
    let script =
        sandbox::run(config, &invocation, package, &sheet.inputs, Some(&address), files.as_deref());
    let output = tokio::select! {
        output = script => output?,
        stopped = axum::serve(listener, router).into_future() => {
            bail!("the script's gateway stopped: {stopped:?}")
        }
    };
    let result =
        output.map(|text| crate::support::json::read(&text).unwrap_or_else(|_| text.trim().into()));
    let reads = gateway.reads.lock().unwrap_or_else(PoisonError::into_inner).clone();
    Ok(Input::ScriptEnded(result, reads))
}

async fn receive(
    State(gateway): State<Arc<Gateway>>,
    method: Method,
    uri: Uri,
    body: Bytes,
) -> Response {
    match gateway.forward(method, &uri, &body).instrument(gateway.span.clone()).await {
        Ok((status, Value::String(text))) => (status, text).into_response(),
        Ok((status, reply)) => (status, Json(reply)).into_response(),
        Err(error) => {
            (StatusCode::FORBIDDEN, Json(json!({"error": format!("{error:#}")}))).into_response()
        }
    }
}

impl Gateway {
    async fn forward(&self, method: Method, uri: &Uri, body: &[u8]) -> Result<(StatusCode, Value)> {
        let path =
            uri.path_and_query().and_then(|whole| whole.as_str().strip_prefix(&self.secret_path));
        let path = path.context("use TOOL_BACKEND_URL")?.to_owned();
        let backend = self.sheet.skill.contract()?.backend.clone();
        let backend = backend.context("the contract names no `backend` under `run`")?;
        let body = if body.is_empty() { b"null" } else { body };
        let body = crate::support::json::read(body).context("the body must be JSON")?;
        let made = self.count.fetch_add(1, Ordering::Relaxed);
        ensure!(made < MAX_CALLS, "a run makes at most {MAX_CALLS} calls");

        let call =
            PlannedCall { backend, method: method.to_string(), path, body, ..Default::default() };
        let reply = if method == Method::GET {
            let reply = self.wire.read(&self.workspace, &call).await;
            let note = Text::from(format!("GET {}", call.path)).and(reply.brief());
            self.reads.lock().unwrap_or_else(PoisonError::into_inner).push(note);
            reply
        } else {
            let (asker, answer) = oneshot::channel();
            self.calls.send((call, asker)).ok();
            answer.await.context("the script has ended")?.map_err(|why| anyhow!(why.to_text()))?
        };
        match (reply.error, reply.status) {
            // A reply that a person gave has no status.
            (None, status) => Ok((StatusCode::from_u16(status.unwrap_or(200))?, reply.body)),
            (error, _) => Ok((StatusCode::BAD_GATEWAY, json!({"error": error}))),
        }
    }
}
