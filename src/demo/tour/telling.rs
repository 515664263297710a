//! Leads a person through the story: captions, waiting for keys, and going back.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::{Tour, story};
use crate::action::mock::Ledger;
use crate::console::{Action, Caption, Cue, Scene, Stage};
use crate::domain::protocol::{Outcome, RunRecord, Target, ask};
use crate::support::words::tr;

/// Playing by itself, the tour gives up on a model that fails this often at one alert.
const MAX_SETBACKS: usize = 3;

pub struct Telling {
    pub tour: Tour,
    pub stage: Stage,
    pub caption: Caption,
    pub chapters: usize,
    /// Set when the tour plays by itself.
    dwell: Option<Duration>,
    /// The chapters before this one are hurried through.
    resumes_at: usize,
}

/// A tour that is left halfway is just dropped.
impl Drop for Telling {
    fn drop(&mut self) {
        let tour = self.tour.clone();
        Ledger::of_workspace(&tour.workspace).lose_next_reply(false).ok();
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { tour.restore_sync().await.ok() });
        }
    }
}

impl Telling {
    pub fn new(tour: Tour, stage: Stage, dwell: Option<Duration>) -> Self {
        Self {
            tour,
            stage,
            caption: Caption::default(),
            chapters: story::CHAPTERS,
            dwell,
            resumes_at: 0,
        }
    }

    /// An order cannot be taken back, so going back resets the workspace and plays up to there.
    pub async fn lead(mut self) -> Result<()> {
        story::require_seed_data(&self).await?;
        self.chapters +=
            usize::from(self.tour.client.ask(ask::Status {}).await?.short_soon.is_some());
        loop {
            let stage = self.stage.clone();
            let steps_back = stage.scene().steps_back;
            self.tour.borrow_sync().await?;
            tokio::select! {
                ended = story::tell(&mut self) => return ended,
                asked = stage.until(|scene| scene.steps_back > steps_back) => asked?,
            }
            self.resumes_at = self.caption.chapter.max(self.resumes_at).saturating_sub(1);
            self.caption = Caption::default();
            self.tour.borrow_sync().await?;
            Ledger::of_workspace(&self.tour.workspace).lose_next_reply(false)?;
            self.tour.client.ask(ask::Reset {}).await?;
            stage.cue(Cue::Restart);
            stage.until(|scene| scene.snapshot == 1 && scene.traced.is_none()).await?;
        }
    }

    fn is_hurrying(&self) -> bool {
        self.caption.chapter < self.resumes_at
    }

    /// Leads to one order for `key`, wherever the person wanders meanwhile. Gives its number.
    pub async fn handle(&mut self, key: &str, text: String) -> Result<String> {
        let earlier = self.latest_action(key).await?.map(|run| run.run);
        let mut notices = self.tour.client.notices();
        self.stage.cue(Cue::Select(key.to_owned()));
        let run = loop {
            // Before the record, or a send that ended in between would look like none at all.
            let seen = self.stage.scene();
            if let Some(run) = self.latest_action(key).await?.filter(|run| Some(run.run) != earlier)
            {
                break run;
            }
            let setbacks = self.setbacks(key, earlier).await?;
            let text = setbacks
                .first()
                .map_or(text.clone(), |run| tr!("Nothing was sent. {reason}", reason = run.reason));
            ensure!(
                (self.dwell.is_none() && !self.is_hurrying()) || setbacks.len() < MAX_SETBACKS,
                text
            );
            let next = self.prompt_towards(key, &text, &seen);
            tokio::select! {
                biased;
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
            let key = press(Action::Confirm);
            (tr!("This is the exact call. Press `{key}` to send it.", key), Some(Action::Confirm))
        } else if scene.awaits_advice {
            (tr!("The model is being asked for its advice."), None)
        } else if scene.dialog_open {
            let prompt = tr!("Press `{key}` to close this.", key = press(Action::Back));
            (prompt, self.is_hurrying().then_some(Action::Back))
        } else if scene.working {
            (String::new(), None)
        } else if scene.selected.as_deref() == Some(key) {
            let key = press(Action::Handle);
            (tr!("Press `{key}` to preview the call.", key), Some(Action::Handle))
        } else {
            (tr!("Select `{key}` in Alerts.", key), None)
        };
        self.say(text.to_owned(), prompt);
        action
    }

    /// Newest first.
    async fn runs_of(&self, key: &str) -> Result<Vec<RunRecord>> {
        let target = Some(Target::key(key));
        self.tour.client.ask(ask::Runs { target, ..Default::default() }).await
    }

    async fn latest_action(&self, key: &str) -> Result<Option<RunRecord>> {
        let runs = self.runs_of(key).await?;
        Ok(runs.into_iter().find(|run| matches!(run.outcome, Outcome::Verified | Outcome::Unknown)))
    }

    /// The runs after `earlier` that sent nothing, newest first. Only a model has those here.
    async fn setbacks(&self, key: &str, earlier: Option<i64>) -> Result<Vec<RunRecord>> {
        let mut runs = self.runs_of(key).await?;
        runs.retain(|run| {
            Some(run.run) > earlier && run.outcome != Outcome::Running && !run.outcome.is_fine()
        });
        Ok(runs)
    }

    pub fn chapter(&mut self, title: String) {
        let chapter = self.caption.chapter + 1;
        self.caption = Caption { title, chapter, chapters: self.chapters, ..Caption::default() };
        let pace = self.tour.options.pace.unwrap_or(Duration::from_millis(300));
        self.stage.cue(Cue::Pace(if self.is_hurrying() { Duration::ZERO } else { pace }));
    }

    pub fn say(&mut self, text: String, prompt: String) {
        (self.caption.text, self.caption.prompt) = (text, prompt);
        self.stage.cue(Cue::Say(self.caption.clone()));
    }

    pub async fn pause(&mut self, text: String) -> Result<()> {
        let nudges = self.stage.scene().nudges;
        self.say(text, tr!("Press `{key}` to go on.", key = self.stage.key(Action::Tour)));
        tokio::select! {
            nudged = self.stage.until(|scene| scene.nudges > nudges) => nudged,
            () = self.dwell(1) => Ok(()),
        }
    }

    /// Playing by itself, it also answers the question that the action may ask.
    pub async fn await_press(&self, action: Action, done: impl Fn(&Scene) -> bool) -> Result<()> {
        tokio::select! {
            pressed = self.stage.until(&done) => return pressed,
            () = self.dwell(1) => self.stage.cue(Cue::Perform(action)),
        }
        self.stage.until(|scene| done(scene) || scene.dialog_open).await?;
        tokio::select! {
            biased;
            answered = self.stage.until(&done) => return answered,
            () = self.dwell(2) => self.stage.cue(Cue::Perform(Action::Confirm)),
        }
        self.stage.until(&done).await
    }

    /// Makes a run behind the person's back, and shows it.
    pub async fn show_run(&mut self, request: ask::Run) -> Result<RunRecord> {
        let key = request.target.key.clone();
        self.stage.cue(Cue::Select(key.clone()));
        let run = self.tour.client.ask(request).await?;
        self.stage.cue(Cue::Watch(key));
        Ok(run)
    }

    /// A share of the time for one caption; for ever unless the tour plays by itself.
    async fn dwell(&self, divisor: u32) {
        match self.dwell {
            _ if self.is_hurrying() => {}
            Some(time) => tokio::time::sleep(time / divisor).await,
            None => std::future::pending().await,
        }
    }
}
