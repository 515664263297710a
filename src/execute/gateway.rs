//! A script's only way to its backend: a loopback server, for one run, that commits an intent for each call.

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{Ending, Executor, Ruling, Run, calls, sandbox, verify};
use crate::protocol::{CallRecord, CallState, Outcome, PlannedCall, Step, StepStatus};
use crate::skill::{Action, Contract, Invocation};
use crate::words::tr;

const MAX_CALLS: i64 = 50;

struct Gateway {
    executor: Arc<Executor>,
    hold: super::hold::Hold,
    /// Its calls are numbered from just past this.
    first_call: i64,
    backend: Option<String>,
    /// Other programs on this machine can reach the port, but do not know this first part of the path.
    secret_path: String,
    /// What the run called before, if this is a retry.
    earlier: Vec<CallRecord>,
    /// Held for the whole of a call, so calls go one at a time and in a repeatable order.
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    count: i64,
    /// Why no more calls are taken.
    closed: Option<String>,
}

pub async fn run_script(
    executor: &Arc<Executor>,
    run: &Run,
    contract: &Contract,
    ruling: &Ruling,
) -> Result<Ending> {
    let (_, loaded) = ruling.skill.as_ref().context("the gate passed no skill")?;
    let own_calls = || {
        calls::between(
            &executor.store,
            run.id,
            ruling.first_call,
            ruling.first_call + MAX_CALLS + 1,
        )
    };
    let gateway = Arc::new(Gateway {
        executor: Arc::clone(executor),
        hold: run.hold.clone(),
        first_call: ruling.first_call,
        backend: contract.backend.clone(),
        secret_path: format!("/{}", uuid::Uuid::new_v4().simple()),
        earlier: own_calls().await?,
        ledger: Mutex::default(),
    });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0")
        .await
        .context("cannot open the script's gateway")?;
    let socket = listener.local_addr()?;
    let address = sandbox::GatewayAddress {
        url: format!("http://{socket}{}", gateway.secret_path),
        port: socket.port(),
    };
    let invocation = match &contract.action {
        Action::Script(command) => Invocation::of(command),
        Action::EntryShell(line) => line.invocation(&ruling.inputs, &address.url),
        Action::Http { .. } | Action::Plan(_) => anyhow::bail!("the skill has no script"),
    };
    let server =
        axum::serve(listener, Router::new().fallback(receive).with_state(Arc::clone(&gateway)))
            .into_future();
    let output = tokio::select! {
        output = sandbox::run(&executor.config, &invocation, &loaded.skill.package, &ruling.inputs, Some(&address), ruling.files.as_deref()) => output,
        stopped = server => Err(anyhow::anyhow!("the script's gateway stopped: {stopped:?}")),
    };
    // Waits for a call that the script left in flight.
    gateway.ledger.lock().await.closed = Some("the run has ended".to_owned());
    conclude(run, contract, ruling, output?, &own_calls().await?)
}

fn conclude(
    run: &Run,
    contract: &Contract,
    ruling: &Ruling,
    output: Result<String, String>,
    calls: &[CallRecord],
) -> Result<Ending> {
    let may_have_effect = calls::may_have_effect(calls);
    let answer = |call: &CallRecord| {
        call.status.map(|status| status.to_string()).or(call.error.clone()).unwrap_or_default()
    };
    let notes: Vec<String> = calls
        .iter()
        .map(|call| format!("{} {} {} {}", call.method, call.path, answer(call), call.body))
        .collect();
    let command = ruling.skill.as_ref().map(|(entry, _)| entry.id.as_str()).unwrap_or_default();
    let in_doubt =
        calls.iter().find(|call| matches!(call.state, CallState::Unknown | CallState::Sending));
    let (outcome, reason) = match (&output, in_doubt, calls.last()) {
        (_, Some(call), _) => (
            Outcome::Unknown,
            tr!(
                "The call to {backend} may have landed: {what}.",
                backend = call.backend,
                what = answer(call)
            ),
        ),
        (Err(why), ..) if may_have_effect => {
            (Outcome::Unknown, tr!("The script failed after a call: {why}.", why))
        }
        (Err(why), ..) => (Outcome::Failed, tr!("The script failed, with no effect: {why}.", why)),
        (Ok(_), _, Some(call)) if !may_have_effect => (
            Outcome::Failed,
            tr!(
                "The call to {backend} had no effect: {what}.",
                backend = call.backend,
                what = answer(call)
            ),
        ),
        (Ok(printed), ..) => {
            run.trace(
                Step::Execute,
                StepStatus::Done,
                tr!("script of {command}; calls: {count}", command, count = calls.len()),
                notes,
            )?;
            let result = serde_json::from_str(printed).unwrap_or_else(|_| printed.trim().into());
            let refused: Vec<String> = calls
                .iter()
                .filter(|call| call.state == CallState::Refused)
                .map(|call| format!("{} {} ({})", call.method, call.path, answer(call)))
                .collect();
            let refusal = (!refused.is_empty())
                .then(|| tr!("The backend refused {calls}.", calls = refused.join(", ")));
            return verify::check(run, contract, &ruling.scope, result, may_have_effect, refusal);
        }
    };
    let ending = Ending::new(outcome, reason);
    run.trace(Step::Execute, ending.status(), ending.reason.clone(), notes)?;
    Ok(ending)
}

async fn receive(
    State(gateway): State<Arc<Gateway>>,
    method: Method,
    uri: Uri,
    body: Bytes,
) -> Response {
    // A task of its own: a script that hangs up must not cut a call off between its intent and its reply.
    let forwarded = tokio::spawn(async move { gateway.forward(method, &uri, &body).await });
    match forwarded.await {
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
        let path = uri
            .path_and_query()
            .and_then(|whole| whole.as_str().strip_prefix(&self.secret_path))
            .context("use TOOL_BACKEND_URL")?;
        let backend =
            self.backend.clone().context("the contract names no `backend` under `run`")?;
        let body = if body.is_empty() {
            Value::Null
        } else {
            serde_json::from_slice(body).context("the body must be JSON")?
        };
        let call = PlannedCall { backend, method: method.to_string(), path: path.to_owned(), body };

        let mut ledger = self.ledger.lock().await;
        ledger.closed.as_ref().map_or(Ok(()), |why| Err(anyhow::anyhow!("{why}")))?;
        anyhow::ensure!(ledger.count < MAX_CALLS, "a run makes at most {MAX_CALLS} calls");
        // Shut until this call is known to be settled: a script's own retry would get a new key, and order twice.
        ledger.closed = Some(
            "an earlier call of this run may or may not have landed, so no more are made"
                .to_owned(),
        );
        let earlier = self.earlier.get(usize::try_from(ledger.count)?);
        anyhow::ensure!(
            earlier.is_none_or(|earlier| earlier.planned() == call),
            "a retry must repeat the calls of the first attempt exactly"
        );
        ledger.count += 1;

        let (state, status, reply) = match earlier
            .filter(|earlier| earlier.state == CallState::Accepted)
        {
            Some(earlier) => (
                earlier.state,
                earlier.status.and_then(|status| status.try_into().ok()),
                earlier.reply.clone(),
            ),
            None => {
                let mut tx = self.hold.begin_intent(&self.executor.store).await?;
                let intent = calls::intend(
                    &mut tx,
                    &self.executor.config,
                    &self.hold,
                    self.first_call + ledger.count,
                    call,
                )
                .await?;
                tx.commit().await?;
                let sent = self.executor.send(&intent).await?;
                let reply = sent.error.as_ref().map_or(sent.reply, |error| json!({"error": error}));
                (sent.state, sent.status.filter(|_| sent.error.is_none()), reply)
            }
        };
        if state != CallState::Unknown {
            ledger.closed = None;
        }
        Ok((
            status
                .and_then(|status| StatusCode::from_u16(status).ok())
                .unwrap_or(StatusCode::BAD_GATEWAY),
            reply,
        ))
    }
}
