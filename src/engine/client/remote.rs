//! The protocol over HTTP, and a server's event stream turned back into notices.

use std::sync::{Arc, Once};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use eventsource_stream::Eventsource;
use futures::{FutureExt, StreamExt};
use reqwest::header::{ACCEPT_LANGUAGE, AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{Response, StatusCode, Url};
use serde_json::Value;
use tokio::sync::{broadcast, watch};
use tokio::time::{sleep, timeout};

use crate::domain::protocol::{
    EVENT_STREAM, ImportRefusal, Notice, Reply, Request, Role, RoleTooLow, ask,
};
use crate::support::watchdog::Watchdog;
use crate::support::web;
use crate::support::words::{Language, tr};

pub const TOKEN_VARIABLE: &str = "SIGNALBOX_TOKEN";
const RECONNECT_AFTER: Duration = Duration::from_secs(1);
/// The server says something every second, so this long a silence is a dead connection.
const SILENCE: Duration = Duration::from_secs(4);
const LONGEST_WAIT: Duration = Duration::from_secs(25);
/// While an answer is awaited, the server is asked this often whether it is there.
const ASK_EVERY: Duration = Duration::from_secs(5);
const MAX_TRIES_WHEN_BUSY: usize = 60;
const MAX_ERROR: usize = 1 << 20;

pub struct Remote {
    http: reqwest::Client,
    base: Url,
    read_only: bool,
    notices: broadcast::Sender<Notice>,
    listening: Once,
    /// True while the event stream shows that the server no longer answers.
    is_silent: watch::Sender<bool>,
}

impl Remote {
    pub async fn attach(server: &str, read_only: bool, needed: Option<Role>) -> Result<Arc<Self>> {
        let base = Url::parse(server)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && url.password().is_none());
        let base =
            base.context("write --server as http://HOST:PORT or https://HOST, with no password")?;
        let token = std::env::var(TOKEN_VARIABLE).ok().filter(|token| !token.trim().is_empty());
        let token = token.with_context(|| {
            format!("export {TOKEN_VARIABLE}; `token add` on the server makes one")
        })?;
        let mut bearer = HeaderValue::try_from(format!("Bearer {}", token.trim()))
            .with_context(|| format!("{TOKEN_VARIABLE} does not hold a token"))?;
        bearer.set_sensitive(true);
        let http = web::client_for(&base)
            .default_headers(HeaderMap::from_iter([(AUTHORIZATION, bearer)]))
            .build()?;
        let remote = Self {
            http,
            base,
            read_only,
            notices: broadcast::Sender::new(256),
            listening: Once::new(),
            is_silent: watch::Sender::new(false),
        };
        // So that a wrong address or token is an error now, and not a console that stays empty.
        let probe =
            timeout(LONGEST_WAIT, remote.send(ask::Events { after: None, limit: Some(0) }.into()))
                .await;
        if let Err(error) = probe.ok().with_context(|| tr!("the server has fallen silent"))? {
            let RoleTooLow { role, .. } = error.downcast()?;
            if let Some(why) = needed.and_then(|needed| role.lacks(needed)) {
                bail!(why);
            }
        }
        Ok(Arc::new(remote))
    }

    /// A request may rightly take long, so it is given up only with a server that has fallen silent.
    pub async fn send(&self, request: Request) -> Result<Reply> {
        let only_reads = request.only_reads();
        let mut is_silent = self.is_silent.subscribe();
        let silence = async { is_silent.wait_for(|is_silent| *is_silent).await.is_ok() };
        let mut watchdog = self.watchdog()?;
        tokio::select! {
            reply = watchdog.wait(self.post(request)) => match reply {
                Err(why) if !only_reads => Err(may_be_done(why.to_string())),
                reply => reply?,
            },
            true = silence, if only_reads => bail!(tr!("the server has fallen silent")),
        }
    }

    fn watchdog(&self) -> Result<Watchdog> {
        let (http, health) = (self.http.clone(), web::below(&self.base, "healthz")?);
        // These two are a proxy's answers. The server's own 503 shows that it is there.
        let is_there = |response: Response| {
            !matches!(response.status(), StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT)
        };
        Ok(Watchdog::new(ASK_EVERY, move || {
            http.get(health.clone()).send().map(move |answer| answer.is_ok_and(is_there))
        }))
    }

    async fn post(&self, request: Request) -> Result<Reply> {
        ensure!(
            !self.read_only || request.only_reads(),
            tr!("Signalbox is read-only here; start it without --read-only to change anything")
        );
        let request = tokio::task::spawn_blocking(|| super::upload::attach_file(request)).await??;
        let route = request.route();
        let lost = |error: reqwest::Error| match error.is_connect() || request.only_reads() {
            true => self.unreachable(error),
            false => may_be_done(web::cause(error)),
        };
        let mut tries = 0;
        let response = loop {
            let response = self
                .http
                .post(web::below(&self.base, &route.path())?)
                .header(ACCEPT_LANGUAGE, Language::current().tag())
                .json(&request)
                .send()
                .await
                .map_err(lost)?;
            tries += 1;
            // Nothing was done with a request that was refused for its rate.
            match web::retry_after(&response)
                .filter(|_| response.status() == StatusCode::TOO_MANY_REQUESTS)
            {
                Some(pause) if tries < MAX_TRIES_WHEN_BUSY => sleep(pause.min(LONGEST_WAIT)).await,
                _ => break accepted(response).await?,
            }
        };
        let mut reply = (route.read_reply)(&response.bytes().await.map_err(lost)?).context(
            "the answer cannot be read; is that a Signalbox server, and of this version?",
        )?;
        if let Reply::Status(status) = &mut reply {
            status.read_only |= self.read_only;
        }
        Ok(reply)
    }

    fn unreachable(&self, error: reqwest::Error) -> anyhow::Error {
        anyhow!(tr!(
            "cannot reach the server at {place} ({cause})",
            place = web::host_and_port(&self.base),
            cause = web::cause(error)
        ))
    }

    pub fn notices(self: &Arc<Self>) -> broadcast::Receiver<Notice> {
        let notices = self.notices.subscribe();
        self.listening.call_once(|| drop(tokio::spawn(Arc::clone(self).listen())));
        notices
    }

    /// Each connection begins and ends with `Changed`, so whatever happened in between is asked for.
    async fn listen(self: Arc<Self>) {
        let mut is_lost = false;
        loop {
            let Err(error) = self.relay(&mut is_lost).await;
            if error.is::<RoleTooLow>() {
                return;
            }
            self.is_silent.send_replace(error.is::<tokio::time::error::Elapsed>());
            if !std::mem::replace(&mut is_lost, true) {
                let cause = format!("{error:#}");
                tracing::warn!(cause, "lost the server");
                self.notices
                    .send(Notice::Trouble(tr!("lost the server, and trying again: {cause}", cause)))
                    .ok();
                self.notices.send(Notice::Changed).ok();
            }
            sleep(RECONNECT_AFTER).await;
        }
    }

    async fn relay(&self, is_lost: &mut bool) -> Result<std::convert::Infallible> {
        let request =
            self.http.get(web::below(&self.base, &format!("{EVENT_STREAM}?logged=false"))?).send();
        let response = timeout(SILENCE, request).await?.map_err(|error| self.unreachable(error))?;
        let mut events = timeout(SILENCE, accepted(response)).await??.bytes_stream().eventsource();
        *is_lost = false;
        self.is_silent.send_replace(false);
        while let Some(Ok(event)) = timeout(SILENCE, events.next()).await? {
            if let Ok(notice) = serde_json::from_str(&event.data) {
                self.notices.send(notice).ok();
            }
        }
        bail!(tr!("it closed the connection"))
    }
}

fn may_be_done(cause: String) -> anyhow::Error {
    anyhow!(tr!(
        "the server did not answer ({cause}), and may have done it all the same; look before you ask again",
        cause
    ))
}

async fn accepted(response: Response) -> Result<Response> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let said: Value =
        serde_json::from_slice(&web::read_at_most(response, MAX_ERROR).await.0).unwrap_or_default();
    if let Ok(refusal) = serde_json::from_value::<ImportRefusal>(said["import"].clone()) {
        bail!(refusal);
    }
    if let Ok(refusal) = serde_json::from_value::<RoleTooLow>(said.clone()) {
        bail!(refusal);
    }
    let error = said["error"].as_str().map(str::to_owned);
    bail!(error.unwrap_or_else(|| tr!("the server answered {status}", status)))
}
