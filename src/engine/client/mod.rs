//! The front ends' only way to the engine: in this process, or on a server.

mod remote;
mod upload;

pub use upload::given_file;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use tokio::sync::broadcast;

use self::remote::Remote;
use crate::domain::protocol::{
    Ask, Draft, Notice, Problem, Reply, Request, Role, ServerLimits, TokenSummary,
};
use crate::engine::{self, Host};

pub use self::remote::TOKEN_VARIABLE;
pub use crate::engine::{Options, contract_schema};

#[derive(Clone)]
pub enum Client {
    /// With whoever holds a token, if it acts for them.
    Local(Arc<Host>, Option<TokenSummary>),
    Remote(Arc<Remote>),
}

impl Client {
    pub async fn open(workspace: &Path, options: Options) -> Result<Self> {
        Ok(Self::Local(Host::open(workspace, options).await?, None))
    }

    /// With the token in [`TOKEN_VARIABLE`]. A token that may not even look is refused here if it
    /// lacks the role `needed`, and otherwise by its first request.
    pub async fn attach(server: &str, read_only: bool, needed: Option<Role>) -> Result<Self> {
        Ok(Self::Remote(Remote::attach(server, read_only, needed).await?))
    }

    /// Every problem in a workspace, which need not be one that opens.
    pub async fn check(workspace: &Path) -> Result<Vec<Problem>> {
        engine::check_and_preview(workspace).await
    }

    /// It needs no workspace.
    pub fn validate(skills: &Path) -> Result<Vec<Problem>> {
        crate::domain::skill::validate(skills)
    }

    pub async fn columns_to_choose_from(
        options: &crate::domain::protocol::DraftOptions,
    ) -> Result<Vec<String>> {
        engine::draft::columns_to_choose_from(options).await
    }

    /// Writes a new workspace for the database at `url`.
    pub async fn draft(
        workspace: &Path,
        options: &crate::domain::protocol::DraftOptions,
    ) -> Result<Draft> {
        engine::draft(workspace, options).await
    }

    pub async fn ask<A: Ask>(&self, request: A) -> Result<A::Answer> {
        A::answer(self.send(request.into()).await?).context("the engine answered another request")
    }

    pub async fn send(&self, request: Request) -> Result<Reply> {
        match self {
            Self::Local(host, holder) => {
                host.take_up_edits_if_due().await;
                let engine = host.engine();
                let engine =
                    holder.as_ref().map_or(engine.clone(), |holder| engine.acting_as(holder));
                engine::serve(&engine, request).await
            }
            Self::Remote(remote) => remote.send(request).await,
        }
    }

    pub fn notices(&self) -> broadcast::Receiver<Notice> {
        match self {
            Self::Local(host, _) => host.engine().notices(),
            Self::Remote(remote) => remote.notices(),
        }
    }

    /// Starts what a long-lived front end needs: following other processes and the source,
    /// recovering their runs, and automatic dispatch. A server does all that itself.
    pub fn keep_watch(&self) {
        if let Self::Local(host, _) = self {
            host.keep_watch();
        }
    }

    /// Of [`Self::keep_watch`], only the notices of what other processes change.
    pub fn keep_listening(&self) {
        if let Self::Local(host, _) = self {
            engine::listen(&host.engine());
        }
    }

    /// The same engine, with the name and the role of whoever holds `token`. None if nobody does.
    pub async fn on_behalf_of(&self, token: &str) -> Result<Option<(Self, TokenSummary)>> {
        let host = self.host()?;
        let holder = host.engine().holder_of(token).await?;
        Ok(holder.map(|holder| (Self::Local(Arc::clone(host), Some(holder.clone())), holder)))
    }

    /// Why this process cannot work. Empty if it can.
    pub async fn obstacles(&self) -> Result<Vec<String>> {
        engine::obstacles(&self.host()?.engine()).await
    }

    pub fn server_limits(&self) -> Result<ServerLimits> {
        Ok(self.host()?.engine().server_limits())
    }

    fn host(&self) -> Result<&Arc<Host>> {
        let Self::Local(host, _) = self else {
            bail!("a server needs its workspace; leave out --server")
        };
        Ok(host)
    }

    /// Lets the runs in flight end, and starts no more.
    pub async fn drain(&self) {
        if let Self::Local(host, _) = self {
            host.engine().drain().await;
        }
    }

    /// Drains, and writes out what is buffered.
    pub async fn close(&self) -> Result<()> {
        match self {
            Self::Local(host, _) => host.engine().close().await,
            Self::Remote(_) => Ok(()),
        }
    }
}
