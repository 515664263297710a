//! Sends one attempt to its backend, and judges what the answer proves.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use reqwest::StatusCode;
use tokio::sync::{Mutex, OnceCell};

use super::mail;
use crate::action::mock;
use crate::config::{Address, Backend};
use crate::data::access::{Access, Answer};
use crate::domain::machine::{Intent, Reply};
use crate::domain::protocol::{Evidence, PlannedCall, millis};
use crate::routing::workspace::Workspace;
use crate::support::web;
use crate::support::words::{Text, text};

const MAX_REPLY: usize = 1 << 20;

/// All made on first use, since most commands send nothing.
#[derive(Default)]
pub struct Wire {
    accesses: Mutex<HashMap<String, Arc<Access>>>,
    mock: OnceCell<mock::Server>,
}

impl Wire {
    /// Has the built-in mock keep its orders in memory, and not on the workspace's books.
    pub async fn forget_mock_orders(&self, workspace: &Workspace) -> Result<()> {
        let usual = mock::Settings::of_workspace(&workspace.config.root);
        let settings = mock::Settings { ledger: mock::Ledger::default(), ..usual };
        self.mock.get_or_try_init(|| mock::Server::start(settings)).await.map(drop)
    }

    pub async fn send(&self, workspace: &Workspace, intent: &Intent) -> Reply {
        self.timed(workspace, intent.call(), Some(intent)).await
    }

    /// A call that is no effect, and so needs no intent.
    pub async fn read(&self, workspace: &Workspace, call: &PlannedCall) -> Reply {
        let reply = self.timed(workspace, call, None).await;
        if reply.pause == Some(Duration::ZERO) {
            return self.timed(workspace, call, None).await;
        }
        reply
    }

    async fn timed(
        &self,
        workspace: &Workspace,
        call: &PlannedCall,
        intent: Option<&Intent>,
    ) -> Reply {
        let started = Instant::now();
        let reply = self.attempt(workspace, call, intent).await;
        let reply = reply.unwrap_or_else(|error| Reply::none(Evidence::Refused, (&error).into()));
        Reply { duration_ms: millis(started.elapsed()), ..reply }
    }

    /// An error means that nothing left.
    async fn attempt(
        &self,
        workspace: &Workspace,
        call: &PlannedCall,
        intent: Option<&Intent>,
    ) -> Result<Reply> {
        let config = &workspace.config;
        let backend =
            config.backends.get(&call.backend).context("the config has no such backend")?;
        // By now a person may have settled the run as not done, and ordered anew.
        let is_still_ours =
            |intent: &Intent| match workspace.store.locks().surely_is(intent.worker()) {
                true => Ok(()),
                false => {
                    bail!(text!("this process stalled past its lease, or lost the state database"))
                }
            };
        if let Some(intent) = intent.filter(|_| call.method == PlannedCall::MAIL) {
            let may_go = || is_still_ours(intent);
            return Box::pin(mail::send(&config.root, backend, &call.body, intent.key(), may_go))
                .await;
        }
        if backend.address.is_mail() {
            bail!(text!("it is a mail server, so the contract needs `mail` in place of `http`"));
        }
        let base = match &backend.address {
            Address::Mock => {
                let start = || mock::Server::start(mock::Settings::of_workspace(&config.root));
                self.mock.get_or_try_init(start).await?.url().parse()?
            }
            live => live.url()?.clone(),
        };
        let access =
            self.access(&call.backend, || Access::new(&config.root, backend, &base)).await?;
        let mut call = call.clone();
        call.headers
            .extend(intent.map(|intent| ("idempotency-key".to_owned(), intent.key().to_owned())));
        let may_go = || intent.map_or(Ok(()), is_still_ours);
        Ok(match access.send(backend, &call, MAX_REPLY, may_go).await? {
            Ok(answer) => reply(answer, backend),
            Err(error) => Reply::none(Evidence::Unknown, no_reply(error, backend)),
        })
    }

    async fn access(
        &self,
        name: &str,
        new: impl FnOnce() -> Result<Access>,
    ) -> Result<Arc<Access>> {
        let mut known = self.accesses.lock().await;
        if !known.contains_key(name) {
            known.insert(name.to_owned(), Arc::new(new()?));
        }
        Ok(Arc::clone(&known[name]))
    }
}

fn reply(answer: Answer, backend: &Backend) -> Reply {
    let Answer { status, headers, body, retry_after, cut, has_lost_token } = answer;
    let invites_retry = status == StatusCode::TOO_MANY_REQUESTS
        || (status == StatusCode::SERVICE_UNAVAILABLE && backend.idempotent);
    let pause = has_lost_token.then_some(Duration::ZERO).or(retry_after.filter(|_| invites_retry));
    let error = cut.map(|error| match error {
        Some(error) => no_reply(error, backend),
        None => text!("the reply is over the limit of 1 MiB"),
    });
    let is_cut_short = status.is_success() && error.is_some();
    let evidence = if is_cut_short { Evidence::Unknown } else { Evidence::of(status.as_u16()) };
    Reply { evidence, status: Some(status.as_u16()), headers, body, error, pause, duration_ms: 0 }
}

fn no_reply(error: reqwest::Error, backend: &Backend) -> Text {
    if error.is_timeout() {
        let timeout = humantime::format_duration(backend.timeout).to_string();
        return text!("no reply within {timeout}", timeout);
    }
    text!("no reply ({cause})", cause = web::cause(error))
}
