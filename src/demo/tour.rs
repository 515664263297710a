//! The guided tour: a story told over the real console, on the real engine.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::Mutex;

use super::business::Business;
use super::delivery::deliver;
use super::{REBIND_SQL, RESTORE_SQL};
use crate::client::Client;
use crate::console::{Action, Caption, Cue, Guide, Scene, Stage};
use crate::mock::Ledger;
use crate::protocol::{Outcome, RunRecord, SyncMode, Target, Window, ask, short_digest};
use crate::words::tr;

const CAST: [&str; 3] = ["MAT-001", "MAT-002", "MAT-003"];
const REBOUND: &str = "MAT-002";
const CHAPTERS: usize = 9;
const STREAM_PATIENCE: Duration = Duration::from_secs(30);
/// Playing by itself, the tour gives up on a model that fails this often at one alert.
const MAX_SETBACKS: usize = 3;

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
        let mut is_demo = status.resettable && status.role == crate::protocol::Role::Owner;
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
            self.client.ask(ask::SwitchSync { streaming }).await?;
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
        Telling { tour: self.clone(), stage, dwell, caption: Caption::default() }.tell().boxed()
    }
}

struct Telling {
    tour: Tour,
    stage: Stage,
    /// Set when the tour plays by itself.
    dwell: Option<Duration>,
    caption: Caption,
}

/// A tour that is left halfway is just dropped.
impl Drop for Telling {
    fn drop(&mut self) {
        let tour = self.tour.clone();
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { tour.restore_sync().await.ok() });
        }
    }
}

impl Telling {
    async fn tell(mut self) -> Result<()> {
        self.require_seed_data().await?;
        self.tour.borrow_sync().await?;
        self.stage.cue(Cue::Pace(self.tour.options.pace.unwrap_or(Duration::from_millis(300))));

        self.chapter(tr!("Three alerts, three routes"));
        self.pause(tr!("Three materials are below their safety stock. One agent handles them all, yet each takes its own route: the knowledge network says which skills may handle which material.")).await?;

        self.chapter(tr!("Swap in a substitute"));
        let order = self
            .handle(
                CAST[0],
                tr!("The battery cell is bound to `substitute_swap`, and the graph gives it two substitutes."),
            )
            .await?;
        self.pause(tr!("A script scored the substitutes, and the MES took the swap as `{order}`. The trace is the stored record of each step.", order)).await?;

        self.chapter(tr!("Hurry a supplier"));
        let order = self
            .handle(
                CAST[1],
                tr!("The power module is bound to `supplier_expedite`, and its supplier can rush an order."),
            )
            .await?;
        self.pause(tr!(
            "The supplier portal took it as `{order}`. Same agent, same procedure, another skill.",
            order
        ))
        .await?;

        self.chapter(tr!("Place an order"));
        let order = self
            .handle(
                CAST[2],
                tr!("The connector is bound to `standard_replenish`: a plain purchase order."),
            )
            .await?;
        self.pause(tr!(
            "The ERP issued `{order}`. Three alerts reached three systems, and no code chose between them.",
            order
        ))
        .await?;

        let business = Business::open(&self.tour.workspace).await?;
        self.rebind(&business).await?;

        self.chapter(tr!("The route has changed"));
        let order = self.handle(REBOUND, tr!("The power module's candidate is now `standard_replenish`. It was handled before, so the preview warns you.")).await?;
        self.pause(tr!("This time the ERP issued `{order}`. The explanation says that `supplier_expedite` would qualify, but is not bound.", order)).await?;

        self.show_one_prompt().await?;
        self.resolve(&business).await?;
        self.stream(&business).await
    }

    /// With a model: the routes differed, and what it was told did not.
    async fn show_one_prompt(&mut self) -> Result<()> {
        let runs = self.tour.client.ask(ask::Runs::default()).await?;
        let digests: Vec<String> = runs.into_iter().filter_map(|run| run.prompt_digest).collect();
        let Some(digest) =
            digests.first().filter(|first| digests.iter().all(|digest| digest == *first))
        else {
            return Ok(());
        };
        let (count, digest, key) =
            (digests.len(), short_digest(digest), self.stage.key(Action::ShowPrompt));
        self.pause(tr!("The model got one and the same prompt, `{digest}`, in all {count} runs. It names no skill: `{key}` shows it.", digest, count, key)).await
    }

    async fn require_seed_data(&self) -> Result<()> {
        let client = &self.tour.client;
        let status = client.ask(ask::Status {}).await?;
        let changes = client.ask(ask::Changes { target: None, window: Window::first(1) }).await?;
        let open = client.ask(ask::Workload { again: false }).await?;
        let is_cast = open.len() == CAST.len()
            && open.iter().all(|target| CAST.contains(&target.key.as_str()));
        let (reset, tour) = (self.stage.key(Action::Reset), self.stage.key(Action::Tour));
        ensure!(
            status.runs == 0 && !status.source_changed && changes.is_empty() && is_cast,
            tr!(
                "The tour starts from the seed data. Run {reset} first, then press {tour}.",
                reset,
                tour
            )
        );
        Ok(())
    }

    async fn rebind(&mut self, business: &Business) -> Result<()> {
        self.chapter(tr!("A route is data"));
        self.stage.cue(Cue::Select(REBOUND.to_owned()));
        self.caption.code = Some(REBIND_SQL.to_owned());
        self.pause(tr!("Purchasing wants no more rush fees. Next, one line of SQL runs in the business database:"))
            .await?;
        let before = self.tour.client.ask(ask::Status {}).await?.snapshot;
        business.execute(REBIND_SQL).await?;

        self.chapter(tr!("Refresh the snapshot"));
        let prompt = tr!(
            "Press `{key}` to take a new snapshot, and watch Candidates.",
            key = self.stage.key(Action::Refresh)
        );
        self.say(
            tr!(
                "The header says that the source has changed, but Candidates has not: the agent sees only the snapshot."
            ),
            prompt,
        );
        self.await_press(Action::Refresh, |scene| scene.snapshot > before).await
    }

    async fn resolve(&mut self, business: &Business) -> Result<()> {
        self.chapter(tr!("The goods arrive"));
        self.pause(tr!("The alerts are handled, not resolved: only the data can say that a shortage is over. Next, the mock delivers.")).await?;
        self.stage.cue(Cue::ShowResolved);
        for order in Ledger::of_workspace(&self.tour.workspace).orders()? {
            deliver(business, &order).await?;
        }
        let count = self.tour.client.ask(ask::Build {}).await?.alerts_resolved;
        self.pause(tr!("Stock is back, and {count} alerts resolved.", count)).await
    }

    async fn stream(&mut self, business: &Business) -> Result<()> {
        self.chapter(tr!("Follow the source"));
        self.stage.cue(Cue::Select(REBOUND.to_owned()));
        let prompt =
            tr!("Press `{key}` to switch to streaming.", key = self.stage.key(Action::SwitchSync));
        // The person may switch back while they read.
        loop {
            self.caption.code = None;
            self.say(
                tr!(
                    "So far, each change waited for a refresh. Streaming takes it in as it commits."
                ),
                prompt.clone(),
            );
            self.await_press(Action::SwitchSync, |scene| scene.streaming).await?;

            self.caption.code = Some(RESTORE_SQL.to_owned());
            self.pause(tr!("The header says that the stream is connected. Next, the power module runs short again and is rebound. Watch Candidates:"))
                .await?;
            if self.stage.scene().streaming {
                break;
            }
        }
        let before = self.tour.client.ask(ask::Status {}).await?.snapshot;
        business.execute(RESTORE_SQL).await?;
        let arrived = tokio::time::timeout(
            STREAM_PATIENCE,
            self.stage.until(|scene| scene.snapshot > before),
        )
        .await;
        arrived.ok().with_context(|| tr!("the stream did not bring the change"))??;

        let (bind, help) = (self.stage.key(Action::EditBindings), self.stage.key(Action::Help));
        let text = tr!(
            "The route changed with no refresh. The console is yours: `{bind}` edits bindings, `{help}` lists every key.",
            bind,
            help
        );
        let nudges = self.stage.scene().nudges;
        self.say(text, tr!("Press `{key}` to end the tour.", key = self.stage.key(Action::Tour)));
        self.stage.until(|scene| scene.nudges > nudges).await
    }

    /// Leads to one action on `key`, wherever the person wanders meanwhile. Gives the order's number.
    async fn handle(&mut self, key: &str, text: String) -> Result<String> {
        let earlier = self.latest_action(key).await?.map(|run| run.run);
        let mut notices = self.tour.client.notices();
        self.stage.cue(Cue::Select(key.to_owned()));
        let run = loop {
            if let Some(run) = self.latest_action(key).await?.filter(|run| Some(run.run) != earlier)
            {
                break run;
            }
            let setbacks = self.setbacks(key, earlier).await?;
            if let Some(waiting) =
                setbacks.first().filter(|run| run.outcome == Outcome::NeedsApproval)
            {
                self.pause(tr!("The model proposed `{inputs}`, which is not what you previewed, so it waits. Next, the tour approves it.", inputs = serde_json::Value::from(waiting.inputs.clone()))).await?;
                // The person may have got there first.
                self.tour.client.ask(ask::Approve { run: waiting.run, reason: None }).await.ok();
                continue;
            }
            let text = setbacks
                .first()
                .map_or(text.clone(), |run| tr!("Nothing was sent. {reason}", reason = run.reason));
            ensure!(self.dwell.is_none() || setbacks.len() < MAX_SETBACKS, text);
            let seen = self.stage.scene();
            let next = self.prompt_towards(key, &text, &seen);
            tokio::select! {
                moved = self.stage.until(|scene| *scene != seen) => moved?,
                _ = notices.recv() => {}
                () = self.dwell(2), if next.is_some() => {
                    next.into_iter().for_each(|action| self.stage.cue(Cue::Perform(action)));
                    self.stage.until(|scene| *scene != seen).await?;
                }
            }
        };
        self.say(text, String::new());
        self.stage
            .until(|scene| scene.selected.as_deref() != Some(key) || scene.traced == Some(run.run))
            .await?;
        let orders = Ledger::of_workspace(&self.tour.workspace).orders()?;
        Ok(orders.last().context("the mock has no order on record")?.number.clone())
    }

    /// Says what to press next, and gives that action.
    fn prompt_towards(&mut self, key: &str, text: &str, scene: &Scene) -> Option<Action> {
        let press = |action| self.stage.key(action);
        let (prompt, action) = if scene.previewing.as_deref() == Some(key) {
            (
                tr!(
                    "This is the exact call. Press `{key}` to send it.",
                    key = press(Action::Confirm)
                ),
                Some(Action::Confirm),
            )
        } else if scene.dialog_open {
            (tr!("Press `{key}` to close this.", key = press(Action::Back)), None)
        } else if scene.working {
            (String::new(), None)
        } else if scene.selected.as_deref() == Some(key) {
            (
                tr!("Press `{key}` to preview the call.", key = press(Action::Handle)),
                Some(Action::Handle),
            )
        } else {
            (tr!("Select `{key}` in Alerts.", key), None)
        };
        self.say(text.to_owned(), prompt);
        action
    }

    async fn latest_action(&self, key: &str) -> Result<Option<RunRecord>> {
        let runs = self
            .tour
            .client
            .ask(ask::Runs { target: Some(Target::key(key)), ..Default::default() })
            .await?;
        Ok(runs.into_iter().find(|run| run.outcome == Outcome::Verified))
    }

    /// The runs after `earlier` that sent nothing, newest first. Only a model has those here.
    async fn setbacks(&self, key: &str, earlier: Option<i64>) -> Result<Vec<RunRecord>> {
        let mut runs = self
            .tour
            .client
            .ask(ask::Runs { target: Some(Target::key(key)), ..Default::default() })
            .await?;
        runs.retain(|run| {
            Some(run.run) > earlier && run.outcome != Outcome::Running && !run.outcome.is_fine()
        });
        Ok(runs)
    }

    fn chapter(&mut self, title: String) {
        self.caption = Caption {
            title,
            chapter: (self.caption.chapter.0 + 1, CHAPTERS),
            ..Caption::default()
        };
    }

    fn say(&mut self, text: String, prompt: String) {
        (self.caption.text, self.caption.prompt) = (text, prompt);
        self.stage.cue(Cue::Say(self.caption.clone()));
    }

    async fn pause(&mut self, text: String) -> Result<()> {
        let nudges = self.stage.scene().nudges;
        self.say(text, tr!("Press `{key}` to go on.", key = self.stage.key(Action::Tour)));
        tokio::select! {
            nudged = self.stage.until(|scene| scene.nudges > nudges) => nudged,
            () = self.dwell(1) => Ok(()),
        }
    }

    async fn await_press(&self, action: Action, done: impl Fn(&Scene) -> bool) -> Result<()> {
        tokio::select! {
            pressed = self.stage.until(&done) => return pressed,
            () = self.dwell(1) => self.stage.cue(Cue::Perform(action)),
        }
        self.stage.until(&done).await
    }

    /// A share of the time for one caption; for ever unless the tour plays by itself.
    async fn dwell(&self, divisor: u32) {
        match self.dwell {
            Some(time) => tokio::time::sleep(time / divisor).await,
            None => std::future::pending().await,
        }
    }
}
