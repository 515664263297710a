//! The front ends' only way to the engine: in this process, or on a server.

mod remote;
mod upload;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use tokio::sync::broadcast;

use self::remote::Remote;
use crate::engine::{self, Engine};
use crate::protocol::{Ask, Draft, Notice, Problem, Reply, Request, ServerLimits, TokenSummary};

pub use self::remote::TOKEN_VARIABLE;
pub use crate::engine::{Options, contract_schema};

#[derive(Clone)]
pub enum Client {
    Local(Arc<Engine>),
    Remote(Arc<Remote>),
}

impl Client {
    pub async fn open(workspace: &Path, options: Options) -> Result<Self> {
        Ok(Self::Local(Engine::open(workspace, options).await?))
    }

    /// With the token in [`TOKEN_VARIABLE`].
    pub async fn attach(server: &str, read_only: bool) -> Result<Self> {
        Ok(Self::Remote(Remote::attach(server, read_only).await?))
    }

    /// Every problem in a workspace, which need not be one that opens.
    pub async fn check(workspace: &Path) -> Result<Vec<Problem>> {
        engine::check(workspace).await
    }

    /// It needs no workspace.
    pub fn validate(skills: &Path) -> Result<Vec<Problem>> {
        crate::skill::validate(skills)
    }

    /// Writes a new workspace for the database at `url`.
    pub async fn draft(workspace: &Path, url: &str) -> Result<Draft> {
        engine::draft(workspace, url).await
    }

    pub async fn ask<A: Ask>(&self, request: A) -> Result<A::Answer> {
        A::answer(self.send(request.into()).await?).context("the engine answered another request")
    }

    pub async fn send(&self, request: Request) -> Result<Reply> {
        match self {
            Self::Local(engine) => engine::serve(engine, request).await,
            Self::Remote(remote) => remote.send(request).await,
        }
    }

    pub fn notices(&self) -> broadcast::Receiver<Notice> {
        match self {
            Self::Local(engine) => engine.notices(),
            Self::Remote(remote) => remote.notices(),
        }
    }

    /// Starts what a long-lived front end needs: following other processes and the source,
    /// recovering their runs, and automatic dispatch. A server does all that itself.
    pub fn keep_watch(&self) {
        if let Self::Local(engine) = self {
            engine::start_all(engine);
        }
    }

    /// Of [`Self::keep_watch`], only the notices of what other processes change.
    pub fn keep_listening(&self) {
        if let Self::Local(engine) = self {
            engine::listen(engine);
        }
    }

    /// The same engine, with the name and the role of whoever holds `token`. None if nobody does.
    pub async fn on_behalf_of(&self, token: &str) -> Result<Option<(Self, TokenSummary)>> {
        let engine = self.engine()?;
        Ok(engine
            .holder_of(token)
            .await?
            .map(|holder| (Self::Local(engine.acting_as(&holder)), holder)))
    }

    pub fn server_limits(&self) -> Result<ServerLimits> {
        Ok(self.engine()?.server_limits())
    }

    fn engine(&self) -> Result<&Arc<Engine>> {
        let Self::Local(engine) = self else {
            bail!("a server needs its workspace; leave out --server")
        };
        Ok(engine)
    }

    /// Lets the runs in flight end, and starts no more.
    pub async fn drain(&self) {
        if let Self::Local(engine) = self {
            engine.drain().await;
        }
    }

    /// Drains, and writes out what is buffered.
    pub async fn close(&self) -> Result<()> {
        match self {
            Self::Local(engine) => engine.close().await,
            Self::Remote(_) => Ok(()),
        }
    }
}
