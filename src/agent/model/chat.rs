//! One streamed request to a chat completions API, with bounded retries.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use eventsource_stream::Eventsource;
use futures::{StreamExt, TryStreamExt};
use reqwest::{Client, Response, header};
use serde_json::Value;
use tokio::time::Instant;

use super::meter::Meter;
use super::reply::Reply;
use super::server_error::{self, ServerError};
use crate::config::Backend;
use crate::support::web;
use crate::support::words::{Text, text};

/// A streamed token costs a few hundred bytes of framing.
const MAX_BYTES: usize = 32 << 20;
const FIRST_PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Chat {
    /// None if the server cannot be called.
    client: Option<Client>,
    server: Backend,
}

/// Is told of each new word. Its error ends the request.
pub type Listener<'l> = &'l mut (dyn FnMut(&str) -> Result<()> + Send);

enum Failure {
    /// With the pause that the server asked for, if it did.
    Passing(Text, Option<Duration>),
    Lasting(anyhow::Error),
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::Lasting(error)
    }
}

impl Chat {
    pub fn new(server: &Backend) -> Result<Self> {
        let client = |url| web::client_for(url).build();
        Ok(Self {
            client: server.address.url().ok().map(client).transpose()?,
            server: server.clone(),
        })
    }

    /// The caller enforces the deadline; no pause is begun that would outlast it. `on_retry` gets the cause of each retry.
    pub async fn complete(
        &self,
        request: &str,
        (retries, deadline): (u32, Instant),
        meter: &mut Meter,
        listener: Listener<'_>,
        on_retry: &(dyn Fn(Text) -> Result<()> + Sync),
    ) -> Result<Reply> {
        let mut attempt = 0;
        loop {
            meter.begin(request.len())?;
            match self.attempt(request, meter, listener).await {
                Ok(reply) => return Ok(reply),
                Err(Failure::Lasting(error)) => return Err(error),
                Err(Failure::Passing(cause, _)) if attempt == retries => {
                    return Err(anyhow!(cause));
                }
                Err(Failure::Passing(cause, asked)) => {
                    let pause = asked.unwrap_or(FIRST_PAUSE * 2u32.pow(attempt.min(6)));
                    ensure!(pause < deadline.saturating_duration_since(Instant::now()), cause);
                    on_retry(text!(
                        "{cause}; trying again in {pause}",
                        cause,
                        pause = humantime::format_duration(pause).to_string()
                    ))?;
                    tokio::time::sleep(pause).await;
                }
            }
            attempt += 1;
        }
    }

    async fn attempt(
        &self,
        request: &str,
        meter: &mut Meter,
        listener: Listener<'_>,
    ) -> Result<Reply, Failure> {
        let url = web::route(
            self.server.address.url().inspect_err(|_| meter.waive())?,
            "chat/completions",
        );
        let client = self.client.as_ref().context("the model has no client")?;
        let post = client.post(url.clone()).header(header::CONTENT_TYPE, "application/json");
        let sent = post.headers(self.server.headers.clone()).body(request.to_owned()).send().await;
        if sent
            .as_ref()
            .map_or_else(reqwest::Error::is_connect, |response| !response.status().is_success())
        {
            meter.waive();
        }
        let response = sent.map_err(|error| {
            Failure::Passing(
                text!(
                    "the model server at {place} cannot be reached ({cause})",
                    place = web::host_and_port(&url),
                    cause = web::cause(error)
                ),
                None,
            )
        })?;
        let (status, pause) = (response.status(), web::retry_after(&response));
        let is_json = response
            .headers()
            .get(header::CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
        if status.is_success() && !is_json {
            return self.read_stream(response, meter, listener).await;
        }
        let body = self.server.read_reply(&web::read_at_most(response, MAX_BYTES).await.0);
        if !status.is_success() {
            let error = ServerError::of(&body);
            let cause = text!(
                "the model server answered {status}: {answer}",
                status = status.as_u16(),
                answer = error.message()
            );
            return Err(if server_error::is_passing(status) {
                Failure::Passing(cause, pause.or(error.pause()))
            } else {
                anyhow!(cause).into()
            });
        }
        let mut reply = Reply::default();
        take_in(&body, &mut reply, meter, listener)?;
        finished(reply)
    }

    async fn read_stream(
        &self,
        response: Response,
        meter: &mut Meter,
        listener: Listener<'_>,
    ) -> Result<Reply, Failure> {
        let mut bytes = 0;
        let bounded =
            response.bytes_stream().map_err(|error| anyhow!(web::cause(error))).map(move |chunk| {
                bytes += chunk.as_ref().map_or(0, |chunk| chunk.len());
                ensure!(bytes <= MAX_BYTES, "it is over the limit of {} MiB", MAX_BYTES >> 20);
                chunk
            });
        let (mut events, mut reply) = (bounded.eventsource(), Reply::default());
        while let Some(event) = events.next().await {
            let data = event
                .map_err(|cause| {
                    Failure::Passing(
                        text!("the model's answer broke off ({cause})", cause = cause.to_string()),
                        None,
                    )
                })?
                .data;
            if data.trim() == "[DONE]" {
                return Ok(reply);
            }
            let chunk =
                Some(self.server.read_reply(data.as_bytes())).filter(|chunk| !chunk.is_string());
            let chunk =
                chunk.with_context(|| text!("the model server sent something that is not JSON"))?;
            take_in(&chunk, &mut reply, meter, listener)?;
        }
        finished(reply)
    }
}

fn take_in(
    chunk: &Value,
    reply: &mut Reply,
    meter: &mut Meter,
    listener: Listener<'_>,
) -> Result<(), Failure> {
    if let Some(error) = ServerError::within(chunk) {
        let cause =
            text!("the model server gave up on its answer: {answer}", answer = error.message());
        return Err(if error.is_passing() {
            Failure::Passing(cause, error.pause())
        } else {
            anyhow!(cause).into()
        });
    }
    let words = reply.absorb(chunk)?;
    Ok(listener(&words).and(meter.hear(reply))?)
}

/// Half an answer may hold a whole tool call, which the model might have gone on to take back.
fn finished(reply: Reply) -> Result<Reply, Failure> {
    match reply.is_finished {
        true => Ok(reply),
        false => Err(Failure::Passing(
            text!(
                "the model server sent no complete answer; check that its address ends in /v1 or the like"
            ),
            None,
        )),
    }
}
