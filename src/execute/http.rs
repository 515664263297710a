//! Sends an intent to its backend, and judges what the answer proves.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use reqwest::{Client, Response, StatusCode, Url};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::Executor;
use super::calls::{self, Intent};
use crate::config::{Address, Backend};
use crate::protocol::{CallState, millis, text_of};
use crate::words::tr;
use crate::{mock, web};

const MAX_ATTEMPTS: i64 = 3;
/// A backend that asks for a longer pause gets no further attempt.
const MAX_PAUSE: Duration = Duration::from_secs(30);
const MAX_REPLY: usize = 1 << 20;
const QUOTED_REPLY: usize = 200;

/// All made on first use, since most commands send nothing.
#[derive(Default)]
pub struct Wire {
    clients: tokio::sync::Mutex<std::collections::HashMap<String, Client>>,
    mock: OnceCell<mock::Server>,
}

pub struct Sent {
    pub state: CallState,
    pub status: Option<u16>,
    /// JSON, or else the text.
    pub reply: Value,
    pub error: Option<String>,
    pub attempts: i64,
    pub duration_ms: i64,
}

impl Sent {
    fn without_reply(state: CallState, error: String) -> Self {
        Self {
            state,
            status: None,
            reply: Value::Null,
            error: Some(error),
            attempts: 1,
            duration_ms: 0,
        }
    }

    pub fn answer(&self) -> String {
        self.error.clone().unwrap_or_else(|| text_of(&self.reply))
    }

    pub fn summary(&self, intent: &Intent) -> String {
        let answer = self.status.map_or_else(|| self.answer(), |status| status.to_string());
        format!("{} {} {answer}", intent.call.method, intent.call.path)
    }

    /// Why a call that was not accepted leaves its run as it does.
    pub fn reason(&self, intent: &Intent) -> String {
        let (backend, answer) =
            (&intent.call.backend, self.answer().chars().take(QUOTED_REPLY).collect::<String>());
        let what = self
            .status
            .map_or(answer.clone(), |status| tr!("it answered {status} {answer}", status, answer));
        match self.state {
            CallState::Refused => {
                tr!("The call to {backend} had no effect: {what}.", backend, what = what.trim())
            }
            _ => tr!("The call to {backend} may have landed: {what}.", backend, what = what.trim()),
        }
    }
}

impl Executor {
    /// Has the built-in mock keep its orders in memory, and not on the workspace's books.
    pub async fn forget_mock_orders(&self) -> Result<()> {
        let settings = mock::Settings {
            ledger: mock::Ledger::default(),
            ..mock::Settings::of_workspace(&self.config.root)
        };
        self.wire.mock.get_or_try_init(|| mock::Server::start(settings)).await.map(drop)
    }

    /// The reply is on record when this returns.
    pub(super) async fn send(&self, intent: &Intent) -> Result<Sent> {
        let started = Instant::now();
        let mut attempts = 1;
        let mut sent = loop {
            match self.attempt(intent).await.unwrap_or_else(|error| {
                (Sent::without_reply(CallState::Refused, format!("{error:#}")), None)
            }) {
                (_, Some(pause)) if attempts < MAX_ATTEMPTS && pause <= MAX_PAUSE => {
                    tokio::time::sleep(pause).await
                }
                (sent, _) => break sent,
            }
            attempts += 1;
        };
        (sent.attempts, sent.duration_ms) = (attempts, millis(started.elapsed()));
        // A refusal now says nothing about the attempt that got no answer.
        if intent.doubted && sent.state == CallState::Refused {
            sent.state = CallState::Unknown;
        }
        calls::record_reply(&self.store, intent, &sent).await?;
        Ok(sent)
    }

    /// The answer, and the pause after which the backend invites another try. An error means that nothing left.
    async fn attempt(&self, intent: &Intent) -> Result<(Sent, Option<Duration>)> {
        let call = &intent.call;
        let backend = self
            .config
            .backends
            .get(&call.backend)
            .context("the config no longer has this backend")?;
        let base = match &backend.address {
            Address::Live(url) => url.clone(),
            Address::Mock => {
                let start = || mock::Server::start(mock::Settings::of_workspace(&self.config.root));
                self.wire.mock.get_or_try_init(start).await?.url().parse()?
            }
        };
        let url = web::below(&base, &call.path)?;
        let client = self.client(&call.backend, backend, &base).await?;
        let mut request = client
            .request(call.method.parse()?, url)
            .headers(backend.headers.clone())
            .header("Idempotency-Key", &intent.key);
        if !call.body.is_null() {
            request = request.json(&call.body);
        }
        // By now a person may have settled the run as not done, and ordered anew.
        anyhow::ensure!(
            self.store.locks().surely_is(&intent.hold.process),
            tr!("this process stalled past its lease, or lost the state database")
        );
        let response = match client
            .execute(request.build().map_err(reqwest::Error::without_url)?)
            .await
        {
            Ok(response) => response,
            Err(error) if error.is_connect() => {
                let place = web::host_and_port(&base);
                return Err(anyhow!(tr!(
                    "cannot connect to {place} ({cause}); check that it is up, and its `url` in the config",
                    place,
                    cause = web::cause(error)
                )));
            }
            Err(error) => {
                return Ok((
                    Sent::without_reply(CallState::Unknown, no_reply(error, backend)),
                    None,
                ));
            }
        };
        Ok(read_answer(response, backend).await)
    }

    async fn client(&self, name: &str, backend: &Backend, base: &Url) -> Result<Client> {
        let mut clients = self.wire.clients.lock().await;
        if let Some(client) = clients.get(name) {
            return Ok(client.clone());
        }
        // The connection's own timeout comes first, so that a backend that cannot be reached counts as provably not called.
        let builder = web::client_for(base)
            .timeout(backend.timeout)
            .connect_timeout(backend.timeout.mul_f32(0.9));
        Ok(clients.entry(name.to_owned()).insert_entry(builder.build()?).get().clone())
    }
}

async fn read_answer(response: Response, backend: &Backend) -> (Sent, Option<Duration>) {
    let status = response.status();
    let is_busy = matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE);
    let pause = web::retry_after(&response).filter(|_| is_busy);
    let (body, cut) = web::read_at_most(response, MAX_REPLY).await;
    let error = cut.map(|error| {
        error.map_or_else(
            || tr!("the reply is over the limit of 1 MiB"),
            |error| no_reply(error, backend),
        )
    });
    let state = match status {
        _ if status.is_success() && error.is_none() => CallState::Accepted,
        _ if status.is_client_error() || pause.is_some() => CallState::Refused,
        _ => CallState::Unknown,
    };
    let reply = backend.read_reply(&body);
    (
        Sent { state, status: Some(status.as_u16()), reply, error, attempts: 1, duration_ms: 0 },
        pause,
    )
}

fn no_reply(error: reqwest::Error, backend: &Backend) -> String {
    match error.is_timeout() {
        true => {
            tr!("no reply within {timeout}", timeout = humantime::format_duration(backend.timeout))
        }
        false => tr!("no reply ({cause})", cause = web::cause(error)),
    }
}
