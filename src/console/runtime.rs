//! The event loop: it does the I/O that the state asks for, and draws after each change.

use std::collections::HashMap;
use std::io::Write;
use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::Result;
use crossterm::event::EventStream;
use futures::StreamExt;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{broadcast, mpsc, watch};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep, sleep_until};

use super::action::Action;
use super::app::App;
use super::event::{Effect, Event, Ticket};
use super::guide::{Cue, Guide, Scene, Stage};
use super::terminal::Terminal;
use crate::domain::protocol::{Notice, Time};
use crate::engine::client::Client;
use crate::support::words::Language;

/// A burst of changes costs one round of questions this often.
const CHANGE_INTERVAL: Duration = Duration::from_millis(80);
/// Answers that arrive together share a frame. A key never waits for this.
const FRAME_INTERVAL: Duration = Duration::from_millis(12);

pub struct Runtime {
    app: App,
    client: Client,
    terminal: Terminal,
    jobs: JoinSet<Event>,
    cancellable: HashMap<Ticket, AbortHandle>,
    guide: Option<Box<dyn Guide>>,
    guiding: Option<AbortHandle>,
    cues: mpsc::UnboundedSender<Cue>,
    scene: watch::Sender<Scene>,
}

pub async fn drive(mut app: App, client: Client, guide: Option<Box<dyn Guide>>) -> Result<()> {
    let stop = crate::support::signals::stop()?;
    let terminal = Terminal::take(app.settings.mouse)?;
    let (cues, cued) = mpsc::unbounded_channel();
    let notices = client.notices();
    client.keep_watch();
    app.tour.on_offer = guide.is_some();
    if guide.as_ref().is_some_and(|guide| guide.starts_itself()) {
        app.perform(Action::Tour);
    }
    let (jobs, cancellable, scene) = (JoinSet::new(), HashMap::new(), watch::Sender::default());
    let mut runtime =
        Runtime { app, client, terminal, jobs, cancellable, guide, guiding: None, cues, scene };
    tokio::select! {
        ended = runtime.run(notices, cued) => ended,
        () = stop => Ok(()),
    }
}

impl Runtime {
    async fn run(
        &mut self,
        mut notices: broadcast::Receiver<Notice>,
        mut cued: mpsc::UnboundedReceiver<Cue>,
    ) -> Result<()> {
        let mut keyboard = EventStream::new();
        let (width, height) = self.terminal.size()?;
        let mut event = Some(Event::Resized(width, height));
        let (mut next_frame, mut frame_owed) = (Instant::now(), false);
        let (mut next_change, mut change_owed) = (Instant::now(), false);
        loop {
            let from_a_person = matches!(event, Some(Event::Input(_)));
            if let Some(event) = event {
                if self.apply(event)?.is_break() {
                    return Ok(());
                }
                frame_owed = true;
            }
            if frame_owed && (from_a_person || Instant::now() >= next_frame) {
                self.terminal.draw(&self.app)?;
                (next_frame, frame_owed) = (Instant::now() + FRAME_INTERVAL, false);
            }
            event = tokio::select! {
                biased;
                input = keyboard.next() => match input {
                    Some(input) => Event::from_terminal(input?),
                    None => return Ok(()),
                },
                () = sleep_until(next_change), if change_owed => {
                    (next_change, change_owed) = (Instant::now() + CHANGE_INTERVAL, false);
                    Some(Event::Notice(Notice::Changed))
                }
                Some(job) = self.jobs.join_next() => match job {
                    Err(error) if error.is_cancelled() => None,
                    job => Some(job?),
                },
                Some(cue) = cued.recv() => Some(Event::Cue(cue)),
                notice = notices.recv() => match notice {
                    Ok(Notice::Changed) | Err(RecvError::Lagged(_)) => {
                        change_owed = true;
                        None
                    }
                    notice => Some(Event::Notice(notice?)),
                },
                () = sleep_until(next_frame), if frame_owed => None,
                () = sleep(self.app.next_tick()) => Some(Event::Tick),
            };
        }
    }

    fn apply(&mut self, event: Event) -> Result<ControlFlow<()>> {
        if let Event::Answered(ticket, _) = &event {
            self.cancellable.remove(ticket);
        }
        let effects = self.app.update(event, Time::now());
        if self.app.tour.running {
            self.scene.send_replace(self.app.scene());
        }
        for effect in effects {
            match effect {
                Effect::Ask(ticket, request) => {
                    let client = self.client.clone();
                    let job = self
                        .jobs
                        .spawn(async move { Event::Answered(ticket, client.send(*request).await) });
                    self.cancellable.insert(ticket, job);
                }
                Effect::Cancel(ticket) => {
                    self.cancellable.remove(&ticket).iter().for_each(AbortHandle::abort)
                }
                Effect::Save(path, bytes) => {
                    self.jobs.spawn_blocking(move || {
                        let written = std::fs::create_dir_all(path.parent().unwrap_or(&path))
                            .and_then(|()| {
                                crate::support::files::create_private(&path)?.write_all(&bytes)
                            });
                        Event::Saved(path, written)
                    });
                }
                Effect::Attach(ticket, path) => {
                    self.jobs.spawn_blocking(move || {
                        Event::Attached(ticket, crate::engine::client::given_file(None, &path))
                    });
                }
                Effect::Copy(text) => self.terminal.copy(&text)?,
                Effect::CaptureMouse(capture) => self.terminal.capture_mouse(capture)?,
                Effect::SwitchLanguage if Language::current() == Language::English => {
                    Language::Chinese.activate()
                }
                Effect::SwitchLanguage => Language::English.activate(),
                Effect::StartGuide => self.start_guide(),
                Effect::StopGuide => self.guiding.take().iter().for_each(AbortHandle::abort),
                Effect::Quit => return Ok(ControlFlow::Break(())),
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn start_guide(&mut self) {
        let Some(guide) = &self.guide else { return };
        let (cues, keymap) = (self.cues.clone(), self.app.settings.keymap.clone());
        let story = guide.lead(Stage { cues: cues.clone(), scene: self.scene.subscribe(), keymap });
        self.guiding = Some(self.jobs.spawn(async move {
            // Through the same channel, so that the end cannot overtake the last caption.
            cues.send(Cue::End(story.await)).ok();
            Event::Tick
        }));
    }
}
