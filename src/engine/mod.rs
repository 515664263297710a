//! Opens a workspace, serves requests, and runs the background loops.

mod announce;
mod build;
mod check;
mod check_plans;
mod compare;
mod dispatch;
mod draft;
mod housekeeping;
mod import;
mod inspect;
mod relocate;
mod serve;
mod skills;
mod stream;
mod stream_state;
mod tokens;
mod watch;
mod workspace;

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use tokio::sync::{RwLock, broadcast};
use tokio::task::JoinSet;

use self::workspace::Workspace;
use crate::agent::Policy;
use crate::config::ModelFlags;
use crate::execute::Executor;
use crate::protocol::{Notice, Problem, Progress, Role, ServerLimits, TokenSummary};
use crate::source::Source;
use crate::store::Store;

pub use crate::skill::contract_schema;
pub use check::check;
pub use draft::draft;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Every request that would change something is refused.
    pub read_only: bool,
    pub model: ModelFlags,
}

/// A clone shares everything but who is asking.
#[derive(Clone)]
pub struct Engine {
    executor: Arc<Executor>,
    policy: Arc<Policy>,
    source: Source,
    options: Options,
    role: Role,
    notices: broadcast::Sender<Notice>,
    source_watch: Arc<Mutex<watch::SourceWatch>>,
    /// Each run holds it shared, so closing can wait for them all. True once closed.
    in_flight: Arc<RwLock<bool>>,
    loops: Arc<Mutex<JoinSet<()>>>,
    caught_up_at: Arc<tokio::sync::Mutex<Option<std::time::Instant>>>,
    /// How long a source with no log last took to read, which is its lag.
    last_reread_ms: Arc<std::sync::atomic::AtomicI64>,
}

impl Engine {
    /// The first time, this also seeds the source and publishes the skills that it finds.
    pub async fn open(root: &Path, options: Options) -> Result<Arc<Self>> {
        let mut problems = Vec::new();
        let loaded = Workspace::load(root, &mut problems)?;
        if Problem::refuse(&problems).is_err() {
            // The full check, so that the user sees everything at once.
            Problem::refuse(&check(root).await?)?;
        }
        let mut workspace = loaded.context("the workspace cannot be read")?;
        workspace.config.model.apply(&options.model)?;
        let policy = Arc::new(Policy::new(&workspace.config.model)?);
        let source = Source::at(
            workspace.config.source.address.clone().context("`source.url` cannot be read")?,
        );
        workspace.guard_record().await?;
        let store = Store::open(&workspace.config.state).await?;
        // Again, now that a new state database exists.
        workspace.guard_record().await?;
        let executor = match workspace.set_up(&store, &source).await {
            Ok(rules) => Executor::new(
                store,
                Arc::new(workspace.config),
                Arc::new(workspace.network),
                rules.into(),
                actor(),
                crate::agent::plans::follower(&policy),
            ),
            Err(error) => return store.close().await.and(Err(error)),
        };
        let (notices, _) = broadcast::channel(256);
        let engine = Arc::new(Self {
            executor,
            policy,
            source,
            options,
            role: Role::Owner,
            notices,
            source_watch: Arc::default(),
            in_flight: Arc::default(),
            loops: Arc::default(),
            caught_up_at: Default::default(),
            last_reread_ms: Default::default(),
        });
        if !engine.options.read_only {
            engine.executor.recover().await?;
            engine.forget_void_switch().await?;
            // It may need the source, which most commands can do without.
            if let Err(error) = engine.record_source_writes_if_due().await {
                tracing::warn!("{error:#}");
            }
        }
        Ok(engine)
    }

    pub fn acting_as(&self, holder: &TokenSummary) -> Arc<Self> {
        Arc::new(Self {
            executor: self.executor.acting_as(&holder.name),
            role: holder.role,
            ..self.clone()
        })
    }

    pub fn server_limits(&self) -> ServerLimits {
        self.executor.config.server
    }

    pub fn notices(&self) -> broadcast::Receiver<Notice> {
        self.notices.subscribe()
    }

    pub async fn drain(&self) {
        let mut loops =
            std::mem::take(&mut *self.loops.lock().unwrap_or_else(PoisonError::into_inner));
        loops.shutdown().await;
        self.executor.stop_waiting_for_models();
        *self.in_flight.write().await = true;
    }

    pub async fn close(&self) -> Result<()> {
        self.drain().await;
        self.executor.store.close().await
    }

    /// Runs `work` in a task of its own, so that an asker who stops waiting cannot cut a call short.
    fn to_the_end<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        // Boxed at once, or each future around it would hold a copy of its many kilobytes.
        let work: futures::future::BoxFuture<'static, _> = Box::pin(work);
        async move {
            let closed = Arc::clone(&self.in_flight).read_owned().await;
            anyhow::ensure!(!*closed, crate::failure::Failure::unavailable("Signalbox is closing"));
            tokio::spawn(async move {
                let _held = closed;
                work.await
            })
            .await?
        }
    }

    fn notify(&self, notice: Notice) {
        // Nobody may be listening.
        self.notices.send(notice).ok();
    }

    fn progress(&self, progress: Progress) {
        self.notify(Notice::Progress(progress));
    }
}

/// Whom the record names.
fn actor() -> String {
    let names = ["SIGNALBOX_ACTOR", "USER", "LOGNAME", "USERNAME"]
        .into_iter()
        .filter_map(|name| std::env::var(name).ok());
    names.into_iter().find(|name| !name.is_empty()).unwrap_or_else(|| "operator".to_owned())
}
