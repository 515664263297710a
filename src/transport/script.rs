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
use tracing::{Instrument, Span};

use super::Transport;
use crate::protocol::{PlannedCall, Reason};
use crate::runner::{Exchange, Line};
use crate::sandbox::{self, GatewayAddress};
use crate::skill::{Action, Invocation};
use crate::words::{Text, ToText, text};

const MAX_CALLS: usize = 50;

#[derive(Default)]
pub struct Script {
    /// The trace's notes on its GETs, which are no effects and go on no record.
    reads: Arc<Mutex<Vec<Text>>>,
}

struct Gateway {
    line: Arc<Line>,
    /// Other programs on this machine can reach the port, but do not know this start of the path.
    secret_path: String,
    calls: AtomicUsize,
    reads: Arc<Mutex<Vec<Text>>>,
    span: Span,
}

impl Transport for Script {
    async fn carry(&self, line: &Arc<Line>) -> Result<Result<Value, Text>> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await;
        let listener = listener.context("cannot open the script's gateway")?;
        let socket = listener.local_addr()?;
        let secret_path = format!("/{}", uuid::Uuid::new_v4().simple());
        let address =
            GatewayAddress { url: format!("http://{socket}{secret_path}"), port: socket.port() };
        let sheet = &line.work.sheet;
        let invocation = match &sheet.skill.contract()?.action {
            Action::Script(command) => Invocation::of(command),
            Action::EntryShell(shell) => shell.invocation(&sheet.inputs, &address.url),
            Action::Http(_) | Action::Plan(_) => bail!("the skill has no script"),
        };
        let calls = AtomicUsize::new(0);
        let reads = Arc::clone(&self.reads);
        let gateway =
            Gateway { line: Arc::clone(line), secret_path, calls, reads, span: Span::current() };
        let router = Router::new().fallback(receive).with_state(Arc::new(gateway));
        let script = sandbox::run(
            &line.runner.workspace.config,
            &invocation,
            &sheet.skill.loaded.skill.package,
            &sheet.inputs,
            Some(&address),
            line.work.files.as_deref(),
        );
        let output = tokio::select! {
            output = script => output?,
            stopped = axum::serve(listener, router).into_future() => {
                bail!("the script's gateway stopped: {stopped:?}")
            }
        };
        Ok(output.map(|text| crate::json::read(&text).unwrap_or_else(|_| text.trim().into())))
    }

    fn describe(
        &self,
        line: &Line,
        made: &[Exchange],
        trouble: Option<&Reason>,
    ) -> (Text, Vec<Text>) {
        let notes = made.iter().map(|Exchange { call, reply, .. }| {
            let request = Text::from(format!("{} {}", call.method, call.path));
            request.and(reply.brief()).and(call.body.to_text())
        });
        let command = &line.work.sheet.skill.entry.id;
        let done = || text!("script of {command}; calls: {count}", command, count = made.len());
        let reads = self.reads.lock().unwrap_or_else(PoisonError::into_inner).clone();
        (trouble.map_or_else(done, Reason::to_text), reads.into_iter().chain(notes).collect())
    }
}

async fn receive(
    State(gateway): State<Arc<Gateway>>,
    method: Method,
    uri: Uri,
    body: Bytes,
) -> Response {
    // In a task of its own, so that a script that hangs up cannot cut a call off.
    let span = gateway.span.clone();
    let forwarded = async move { gateway.forward(method, &uri, &body).await };
    match tokio::spawn(forwarded.instrument(span)).await {
        Ok(Ok((status, Value::String(text)))) => (status, text).into_response(),
        Ok(Ok((status, reply))) => (status, Json(reply)).into_response(),
        Ok(Err(error)) => {
            (StatusCode::FORBIDDEN, Json(json!({"error": format!("{error:#}")}))).into_response()
        }
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

impl Gateway {
    async fn forward(&self, method: Method, uri: &Uri, body: &[u8]) -> Result<(StatusCode, Value)> {
        let path =
            uri.path_and_query().and_then(|own| own.as_str().strip_prefix(&self.secret_path));
        let path = path.context("use TOOL_BACKEND_URL")?.to_owned();
        let backend = self.line.work.sheet.skill.contract()?.backend.clone();
        let backend = backend.context("the contract names no `backend` under `run`")?;
        let body = if body.is_empty() { b"null" } else { body };
        let body = crate::json::read(body).context("the body must be JSON")?;
        let made = self.calls.fetch_add(1, Ordering::Relaxed);
        ensure!(made < MAX_CALLS, "a run makes at most {MAX_CALLS} calls");

        let call = PlannedCall { backend, method: method.to_string(), path, body };
        let reply = if method == Method::GET {
            let runner = &self.line.runner;
            let reply = runner.wire().read(&runner.workspace, &call).await;
            let note = Text::from(format!("GET {}", call.path)).and(reply.brief());
            self.reads.lock().unwrap_or_else(PoisonError::into_inner).push(note);
            reply
        } else {
            self.line.call(call, None).await?.map_err(|why| anyhow!(why.to_text()))?.reply
        };
        match (reply.error, reply.status) {
            (None, Some(status)) => Ok((StatusCode::from_u16(status)?, reply.body)),
            (error, _) => Ok((StatusCode::BAD_GATEWAY, json!({"error": error}))),
        }
    }
}
