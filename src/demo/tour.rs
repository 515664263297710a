//! The guided tour: a story told over the real console, on the real engine.

mod story;
mod telling;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::Mutex;

use self::telling::Telling;
use super::plant;
use crate::console::{Guide, Stage};
use crate::domain::protocol::{SyncMode, Target, ask};
use crate::engine::client::Client;
use crate::support::words::{Language, tr};

const CAST: [&str; 3] = ["MAT-001", "MAT-002", "MAT-003"];

/// Fits a freshly written demo workspace out for the tour: prices have a currency, the rule
/// chooses, and it looks ahead.
pub fn furnish(workspace: &Path) -> Result<()> {
    let changes = [
        ("hold: 30m", &*format!("hold: 30m{}", plant::CHOOSE)),
        ("dispatch: manual", "dispatch: manual\ncurrency: EUR"),
    ];
    plant::edit(&workspace.join(crate::config::FILE), &changes)?;
    super::factory::furnish(workspace)?;
    if Language::current() == Language::Chinese {
        let names = [
            ("Battery cell", tr!("Battery cell")),
            ("Power module", tr!("Power module")),
            ("Connector depot", tr!("Connector depot")),
            ("Connector", tr!("Connector")),
            ("Cell works", tr!("Cell works")),
            ("Power electronics plant", tr!("Power electronics plant")),
        ];
        let names: Vec<_> =
            names.iter().map(|(english, chinese)| (*english, chinese.as_str())).collect();
        for table in ["materials", "suppliers"] {
            plant::edit(&workspace.join(format!("assets/data/{table}.csv")), &names)?;
        }
    }
    Ok(())
}

#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "tour")]
pub struct Options {
    /// Play by itself: the tour presses its own keys, and the plant handles its own alerts
    #[arg(long)]
    pub auto: bool,
    /// How long each caption stays when the tour plays by itself [default: 6s]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, requires = "auto")]
    dwell: Option<Duration>,
    /// The time between two steps of a trace in the tour [default: 300ms]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pace: Option<Duration>,
}

#[derive(Clone)]
pub struct Tour {
    client: Client,
    workspace: PathBuf,
    options: Options,
    starts_itself: bool,
    /// The mode that a tour under way found, and must leave behind.
    found_sync: Arc<Mutex<Option<SyncMode>>>,
}

impl Tour {
    pub fn starting_now(client: &Client, workspace: &Path, options: Options) -> Box<dyn Guide> {
        Box::new(Self {
            client: client.clone(),
            workspace: workspace.to_owned(),
            options,
            starts_itself: true,
            found_sync: Arc::default(),
        })
    }

    /// A tour to offer, if this is the demo workspace and nothing in it is real.
    pub async fn on_offer(client: &Client, workspace: &Path) -> Result<Option<Self>> {
        // The tour writes the source itself, which only the workspace's owner can.
        let status = client.ask(ask::Status {}).await?;
        let mut is_demo = status.resettable && status.role == crate::domain::protocol::Role::Owner;
        for key in CAST {
            is_demo = is_demo
                && client.ask(ask::Neighbourhood { target: Target::key(key) }).await.is_ok();
        }
        if !is_demo {
            return Ok(None);
        }
        let (client, workspace) = (client.clone(), workspace.to_owned());
        Ok(Some(Self {
            client,
            workspace,
            options: Options::default(),
            starts_itself: false,
            found_sync: Arc::default(),
        }))
    }

    /// The story starts in batch mode, whatever the workspace is in.
    async fn borrow_sync(&self) -> Result<()> {
        let mut found = self.found_sync.lock().await;
        found.get_or_insert(self.client.ask(ask::Status {}).await?.sync);
        self.switch_sync(false).await
    }

    pub async fn restore_sync(&self) -> Result<()> {
        let mut found = self.found_sync.lock().await;
        match found.take() {
            Some(mode) => self.switch_sync(mode != SyncMode::Batch).await,
            None => Ok(()),
        }
    }

    async fn switch_sync(&self, streaming: bool) -> Result<()> {
        if (self.client.ask(ask::Status {}).await?.sync != SyncMode::Batch) != streaming {
            self.client.ask(ask::SwitchSync { streaming, polling: false }).await?;
        }
        Ok(())
    }
}

impl Guide for Tour {
    fn starts_itself(&self) -> bool {
        self.starts_itself
    }

    fn lead(&self, stage: Stage) -> BoxFuture<'static, Result<()>> {
        let dwell = self.options.auto.then(|| self.options.dwell.unwrap_or(Duration::from_secs(6)));
        Telling::new(self.clone(), stage, dwell).lead().boxed()
    }
}
