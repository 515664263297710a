//! How a guided tour drives the console, without the console knowing the story.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::BoxFuture;
use tokio::sync::{mpsc, watch};

use super::action::Action;
use super::keys::Keymap;

pub trait Guide: Send + Sync {
    /// Whether to begin at once, rather than be offered.
    fn starts_itself(&self) -> bool;

    /// Tells the whole story. It is dropped if the person ends the tour.
    fn lead(&self, stage: Stage) -> BoxFuture<'static, Result<()>>;
}

#[derive(Clone, Debug, Default)]
pub struct Caption {
    pub title: String,
    /// This chapter, and how many there are.
    pub chapter: (usize, usize),
    /// What just happened. Backticks set off names and keys, here and in `prompt`.
    pub text: String,
    pub code: Option<String>,
    /// What to press.
    pub prompt: String,
}

pub enum Cue {
    Say(Caption),
    /// Goes to the alert of this key.
    Select(String),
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
    /// A request is under way.
    pub working: bool,
    /// The run whose trace is on screen to its last step.
    pub traced: Option<i64>,
    pub snapshot: i64,
    /// The stream is connected.
    pub streaming: bool,
    /// How often the person has asked to go on.
    pub nudges: u64,
}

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
    pub pace: Option<Duration>,
}
