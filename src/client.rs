//! The front ends' only way to the engine.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::sync::broadcast;

use crate::engine::{self, Engine};
use crate::protocol::{Ask, Draft, Notice, Problem, Reply, Request};

pub use crate::engine::Options;

#[derive(Clone)]
pub struct Client {
    engine: Arc<Engine>,
}

impl Client {
    pub async fn open(workspace: &Path, options: Options) -> Result<Self> {
        Ok(Self { engine: Engine::open(workspace, options).await? })
    }

    /// Every problem in a workspace, which need not be one that opens.
    pub async fn check(workspace: &Path) -> Result<Vec<Problem>> {
        engine::check(workspace).await
    }

    /// Writes a new workspace for the database at `url`.
    pub async fn draft(workspace: &Path, url: &str) -> Result<Draft> {
        engine::draft(workspace, url).await
    }

    pub async fn ask<A: Ask>(&self, request: A) -> Result<A::Answer> {
        A::answer(self.send(request.into()).await?).context("the engine answered another request")
    }

    pub async fn send(&self, request: Request) -> Result<Reply> {
        self.engine.serve(request).await
    }

    pub fn notices(&self) -> broadcast::Receiver<Notice> {
        self.engine.notices()
    }

    /// Starts what a long-lived front end needs: following other processes and the source,
    /// recovering their runs, and automatic dispatch.
    pub fn keep_watch(&self) {
        self.engine.keep_watch();
    }

    /// Lets the runs in flight end, and writes out what is buffered.
    pub async fn close(&self) -> Result<()> {
        self.engine.close().await
    }
}
