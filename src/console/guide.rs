//! How a guided tour drives the console, without the console knowing the story.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::BoxFuture;
use tokio::sync::{mpsc, watch};

use super::action::Action;
use super::app::{App, Errand};
use super::dialogs::confirm::Confirm;
use super::dialogs::preview::PreviewDialog;
use super::event::Effect;
use super::keys::Keymap;
use super::view::View;
use crate::domain::protocol::{Status, Step, Target, TraceEvent, ask};
use crate::support::words::tr;

pub trait Guide: Send + Sync {
    /// Whether to begin at once, rather than be offered.
    fn starts_itself(&self) -> bool;

    /// Tells the whole story. It is dropped if the person ends the tour.
    fn lead(&self, stage: Stage) -> BoxFuture<'static, Result<()>>;
}

#[derive(Clone, Debug, Default)]
pub struct Caption {
    pub title: String,
    pub chapter: usize,
    pub chapters: usize,
    /// What just happened. Backticks set off names and keys, here and in `prompt`.
    pub text: String,
    pub code: Option<String>,
    /// A scorecard: each figure, and what it counts.
    pub figures: Vec<(String, String)>,
    /// What to press.
    pub prompt: String,
    /// It speaks of the outlook, which a small screen then shows in place of the trace.
    pub is_on_chart: bool,
}

pub enum Cue {
    Say(Caption),
    /// Goes to the alert of this key.
    Select(String),
    /// Shows the newest run of this key, as it unfolds.
    Watch(String),
    /// The workspace was reset, so the screen starts afresh.
    Restart,
    Perform(Action),
    ShowResolved,
    /// The time between two steps of a new trace.
    Pace(Duration),
    End(Result<()>),
}

/// What a guide can see of the screen.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scene {
    pub selected: Option<String>,
    pub dialog_open: bool,
    /// The key whose call is previewed and can be sent.
    pub previewing: Option<String>,
    pub awaits_advice: bool,
    /// A request is under way.
    pub working: bool,
    /// The run whose trace is on screen to its last step.
    pub traced: Option<i64>,
    pub snapshot: i64,
    /// The stream is connected.
    pub streaming: bool,
    /// How often the person has asked to go on, and to go back.
    pub nudges: u64,
    pub steps_back: u64,
}

#[derive(Clone)]
pub struct Stage {
    pub(super) cues: mpsc::UnboundedSender<Cue>,
    pub(super) scene: watch::Receiver<Scene>,
    pub(super) keymap: Keymap,
}

impl Stage {
    pub fn cue(&self, cue: Cue) {
        // A console that has gone is about to drop its guide.
        self.cues.send(cue).ok();
    }

    pub fn key(&self, action: Action) -> String {
        self.keymap.label(action)
    }

    pub fn scene(&self) -> Scene {
        self.scene.borrow().clone()
    }

    pub async fn until(&self, holds: impl Fn(&Scene) -> bool) -> Result<()> {
        self.scene.clone().wait_for(holds).await.map(drop).context("the console has closed")
    }
}

/// The console's side of a tour.
#[derive(Default)]
pub struct Tour {
    pub on_offer: bool,
    pub running: bool,
    /// The invitation has been acted on or waved away.
    pub invited: bool,
    pub caption: Option<Caption>,
    pub nudges: u64,
    pub steps_back: u64,
    pub pace: Option<Duration>,
    /// The key to select, once its alert is in the list.
    wanted: Option<String>,
}

impl App {
    pub fn scene(&self) -> Scene {
        let is_told = |events: &[TraceEvent]| {
            events.iter().take(self.reveal.shown).any(|event| event.step == Step::Explain)
        };
        let told = self.data.trace.shown.as_ref().filter(|(_, events)| is_told(events));
        let selected = self.selected_target().filter(|_| self.view == View::Alerts);
        let stream = self.status().and_then(|status| status.stream.as_ref());
        Scene {
            selected: selected.map(|target| target.key),
            dialog_open: !self.dialogs.is_empty(),
            awaits_advice: self.top_dialog().is_some_and(PreviewDialog::awaits_advice),
            previewing: self.top_dialog::<PreviewDialog>().and_then(PreviewDialog::sendable_key),
            working: self.is_working(),
            traced: told.map(|(asked, _)| asked.run),
            snapshot: self.status().map_or(0, |status| status.snapshot),
            streaming: stream.is_some_and(|stream| stream.connected),
            nudges: self.tour.nudges,
            steps_back: self.tour.steps_back,
        }
    }

    pub(super) fn take_cue(&mut self, cue: Cue) {
        match cue {
            _ if !self.tour.running => {}
            Cue::Say(caption) => self.tour.caption = Some(caption),
            Cue::Select(key) => {
                self.show(View::Alerts);
                self.spotlight = None;
                self.tour.wanted = Some(key);
            }
            Cue::Watch(key) => self.watch(Target::key(&key)),
            Cue::Restart => {
                self.dialogs.clear();
                self.arrangement.resolved_too = false;
                self.start_afresh();
            }
            Cue::Perform(action) => self.act(action),
            Cue::ShowResolved => self.arrangement.resolved_too = true,
            Cue::Pace(pace) => self.tour.pace = Some(pace),
            Cue::End(outcome) => {
                self.end_tour();
                outcome.unwrap_or_else(|error| self.fail(&error));
            }
        }
    }

    pub(super) fn select_for_tour(&mut self) {
        let alerts = &mut self.data.alerts;
        self.tour.wanted.take_if(|key| alerts.select(|alert| alert.key == *key));
    }

    /// An import ends the offer, as the tour would reset its rows.
    pub fn offers_tour(&self) -> bool {
        self.tour.on_offer
            && (self.tour.running || self.status().is_none_or(|status| status.resettable))
    }

    /// It starts from the seed data, so a workspace that has been used is reset first.
    pub(super) fn start_tour(&mut self) {
        let begin = |app: &mut Self| {
            app.tour.running = true;
            app.tour.invited = true;
            app.effects.push(Effect::StartGuide);
        };
        let is_used =
            |status: &Status| status.runs > 0 || status.snapshot > 1 || status.source_changed;
        if !self.status().is_some_and(is_used) {
            return begin(self);
        }
        let errand = Errand::new(ask::Reset {}, move |app, _| {
            app.start_afresh();
            begin(app);
        });
        let body = [
            tr!("The tour starts from the seed data."),
            tr!("Every run and binding change is lost."),
        ];
        let confirm = Confirm::plain(tr!("Start the tour again"), &body, tr!("reset"), errand);
        self.open(confirm.by_key_alone());
    }

    pub fn end_tour(&mut self) {
        self.tour = Tour { on_offer: self.tour.on_offer, invited: true, ..Tour::default() };
        self.effects.push(Effect::StopGuide);
    }
}
