//! Opens a workspace, serves requests, and runs the background loops.

mod announce;
mod as_of;
mod build;
mod bundles;
mod chat_services;
mod check;
mod check_guards;
mod check_plans;
pub mod client;
mod columns;
mod compare;
mod definition;
mod dispatch;
mod draft;
mod edits;
mod handover;
mod health;
mod host;
mod housekeeping;
mod import;
mod inspect;
mod loops;
mod outlook;
mod overview;
mod queue;
mod relocate;
mod replay;
mod retention;
mod rule_preview;
mod serve;
mod skill_upgrades;
mod skills;
mod slot;
mod source_watch;
mod stream;
mod stream_state;
mod tokens;
mod upkeep;
mod what_if;

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use tokio::sync::{RwLock, broadcast, watch};
use tokio::task::JoinSet;

use self::build::Builder;
use self::definition::Definition;
use self::source_watch::SourceWatch;
use self::stream::Follower;
use crate::action::runner::{self, Runner};
use crate::agent::Policy;
use crate::config::ModelFlags;
use crate::data::source::Source;
use crate::data::store::Store;
use crate::domain::protocol::{
    Notice, Problem, Progress, Reason, Role, ServerLimits, TokenSummary,
};
use crate::routing::alert::progress;
use crate::routing::workspace::Workspace;
use crate::support::words::{Language, tr};

pub use crate::domain::skill::contract_schema;
pub use check::check;
pub use draft::draft;
pub use health::obstacles;
pub use host::Host;
pub use loops::listen;
pub use rule_preview::check_and_preview;
pub use serve::serve;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Every request that would change something is refused.
    pub read_only: bool,
    pub model: ModelFlags,
}

/// A clone shares everything but who is asking.
#[derive(Clone)]
pub struct Engine {
    workspace: Arc<Workspace>,
    runner: Runner,
    policy: Arc<Policy>,
    source: Source,
    options: Options,
    role: Role,
    notices: Notices,
    source_watch: Arc<SourceWatch>,
    /// Each run holds it shared, so closing can wait for them all. True once closed.
    in_flight: Arc<RwLock<bool>>,
    loops: Arc<Mutex<JoinSet<()>>>,
    pulses: Arc<health::Pulses>,
    stream: Arc<stream::Memory>,
    columns: Arc<columns::Memory>,
    /// Why the files, as they are now, could not be taken up.
    definition_trouble: watch::Sender<Option<String>>,
}

impl Engine {
    /// The first time, this also seeds the source and publishes the skills that it finds.
    async fn open(root: &Path, options: Options) -> Result<Arc<Self>> {
        let (mut definition, policy, source) = load(root, &options).await?;
        definition.guard_record().await?;
        let folder = definition.config.root.join(crate::config::STATE_FOLDER);
        let is_new = !folder.exists();
        let store = Store::open(&definition.config.state).await?;
        // Again, now that a new state database exists.
        definition.guard_record().await?;
        let columns = columns::Memory::new(&store).await?;
        let rules = match definition.set_up(&store, &source).await {
            Ok(rules) => rules,
            Err(error) => return store.close().await.and(Err(error)),
        };
        let Definition { config, network } = definition;
        let runner =
            Runner::new(Workspace::new(store, config, network.into(), rules.into()), actor());
        let engine = Arc::new(Self {
            workspace: Arc::clone(&runner.workspace),
            runner,
            policy,
            source,
            options,
            role: Role::Owner,
            notices: Notices(broadcast::Sender::new(256)),
            source_watch: Arc::default(),
            in_flight: Arc::default(),
            loops: Arc::default(),
            pulses: Arc::default(),
            stream: Arc::default(),
            columns,
            definition_trouble: watch::Sender::default(),
        });
        if let Err(error) = require_guards(&engine.workspace).await {
            return engine.workspace.store.close().await.and(Err(error));
        }
        definition::put_in_force(&engine.workspace, &engine.runner.actor).await?;
        crate::support::files::keep_private(&folder, is_new);
        if !engine.options.read_only {
            runner::calls::hide_recorded_paths(&engine.workspace.store).await?;
            Box::pin(runner::orders::enter_stored_runs(&engine.workspace)).await?;
            runner::recover(&engine.runner).await?;
            runner::reopen_what_the_mock_took(&engine.workspace).await?;
            runner::review_if_backends_changed(&engine.workspace).await?;
            stream_state::forget_void_switch(&engine.workspace).await?;
            // These may need the source, which most commands can do without.
            if let Err(error) = Box::pin(slot::keep_to_the_mode(engine.builder())).await {
                tracing::warn!("{error:#}");
            }
            if let Err(error) = import::record_source_writes_if_due(engine.builder()).await {
                tracing::warn!("{error:#}");
            }
        }
        Ok(engine)
    }

    /// For the files as they are now. It shares the state, the runs in hand and the notices.
    async fn reopen(&self) -> Result<Arc<Self>> {
        let (old, store) = (&self.workspace.config, &self.workspace.store);
        let (mut definition, policy, source) = load(&old.root, &self.options).await?;
        ensure!(
            definition.config.state.to_string() == old.state.to_string()
                && definition.config.server == old.server,
            tr!("`state` and `server` change only with a restart")
        );
        definition.guard_record().await?;
        let columns = columns::Memory::new(store).await?;
        let rules = definition.set_up(store, &source).await?;
        // A misspelt column would otherwise stop a process that was working.
        if let Ok(mut session) = source.read().await {
            Problem::refuse(
                &crate::data::source::describe(&mut session, &mut definition.network).await?,
            )?;
        }
        let Definition { config, network } = definition;
        let runner = self.runner.moved_to(Workspace::new(
            store.clone(),
            config,
            network.into(),
            rules.into(),
        ));
        let workspace = Arc::clone(&runner.workspace);
        require_guards(&workspace).await?;
        definition::put_in_force(&workspace, &runner.actor).await?;
        if !self.options.read_only {
            runner::reopen_what_the_mock_took(&workspace).await?;
            runner::review_if_backends_changed(&workspace).await?;
        }
        stream_state::forget_void_switch(&workspace).await?;
        // A backend that was added or dropped changes which skills can run.
        let mut tx = store.begin().await?;
        progress::review_soon(&mut tx, None).await?;
        tx.commit().await?;
        let (source_watch, stream) = Default::default();
        Ok(Arc::new(Self {
            workspace,
            runner,
            policy,
            source,
            source_watch,
            stream,
            columns,
            ..self.clone()
        }))
    }

    pub fn acting_as(&self, holder: &TokenSummary) -> Arc<Self> {
        Arc::new(Self {
            runner: self.runner.acting_as(&holder.name),
            role: holder.role,
            ..self.clone()
        })
    }

    pub fn server_limits(&self) -> ServerLimits {
        self.workspace.config.server
    }

    pub fn notices(&self) -> broadcast::Receiver<Notice> {
        self.notices.0.subscribe()
    }

    async fn stop_loops(&self) {
        let mut loops =
            std::mem::take(&mut *self.loops.lock().unwrap_or_else(PoisonError::into_inner));
        loops.shutdown().await;
    }

    pub async fn drain(&self) {
        self.stop_loops().await;
        self.runner.stop_waiting_for_models(Reason::Interrupted);
        *self.in_flight.write().await = true;
    }

    pub async fn close(&self) -> Result<()> {
        self.drain().await;
        self.workspace.store.close().await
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
            anyhow::ensure!(
                !*closed,
                crate::support::failure::Failure::unavailable("Signalbox is closing")
            );
            tokio::spawn(Language::current().during(async move {
                let _held = closed;
                work.await
            }))
            .await?
        }
    }

    /// None for a token that was never made, or is revoked.
    pub async fn holder_of(&self, token: &str) -> Result<Option<TokenSummary>> {
        tokens::holder_of(&self.workspace.store, token).await
    }

    fn builder(&self) -> Builder<'_> {
        let Self { workspace, source, notices, runner, .. } = self;
        Builder { workspace, source, notices, actor: &runner.actor }
    }

    fn follower(&self) -> Follower<'_> {
        Follower { builder: self.builder(), memory: &self.stream }
    }
}

async fn require_guards(Workspace { config, network, registry, .. }: &Workspace) -> Result<()> {
    Problem::refuse(&check_guards::budgets(config, network, Some(registry)).await?)
}

async fn load(root: &Path, options: &Options) -> Result<(Definition, Arc<Policy>, Source)> {
    let mut problems = Vec::new();
    let loaded = Definition::load(root, &mut problems)?;
    if Problem::refuse(&problems).is_err() {
        // The full check, so that the user sees everything at once.
        Problem::refuse(&check(root).await?)?;
        Problem::refuse(&problems)?;
    }
    let mut definition = loaded.context("the workspace cannot be read")?;
    definition.config.model.apply(&options.model)?;
    let policy = Arc::new(Policy::new(&definition.config.model)?);
    let address =
        definition.config.source.address.clone().context("`source.url` cannot be read")?;
    let source = Source::with_queries(address, &definition.config.source);
    Ok((definition, policy, source))
}

/// Tells the front ends of this process what goes on.
#[derive(Clone)]
pub struct Notices(broadcast::Sender<Notice>);

impl Notices {
    fn send(&self, notice: Notice) {
        // Nobody may be listening.
        self.0.send(notice).ok();
    }

    fn progress(&self, progress: Progress) {
        self.send(Notice::Progress(progress));
    }
}

/// Whom the record names.
fn actor() -> String {
    let names = ["SIGNALBOX_ACTOR", "USER", "LOGNAME", "USERNAME"]
        .into_iter()
        .filter_map(|name| std::env::var(name).ok());
    names.into_iter().find(|name| !name.is_empty()).unwrap_or_else(|| "operator".to_owned())
}
