//! The console's state, and the one function that changes it. Nothing here waits for I/O.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use anyhow::{Context, Result};
use indexmap::IndexSet;
use ratatui::layout::Rect;

use super::action::Action;
use super::data::Data;
use super::dialogs::field::Field;
use super::dialogs::{Layer, reader::Reader};
use super::event::{Effect, Event, Input, Ticket};
use super::guide::Tour;
use super::look::figures::SPINNER_STEP;
use super::look::names::Names;
use super::look::theme::Tone;
use super::look::{Line, spans};
use super::reveal::Reveal;
use super::settings::Settings;
use super::spotlight::{Points, Spotlight};
use super::view::{Pane, Regions, View};
use super::walk::Walk;
use crate::domain::protocol::{
    Alert, AlertOrder, Ask, Neighbourhood, Notice, Outlook, Progress, Reply, Request, RunRecord,
    Status, Target, Time, ask,
};
use crate::support::words::tr;

const TOAST_TIME: Duration = Duration::from_secs(6);
const MESSAGES_KEPT: usize = 200;
/// Ages move on with no notice from the engine.
const IDLE_REDRAW: Duration = Duration::from_secs(20);
/// So do alerts become overdue. Asking again is dear deep in a long list, so it is rare.
const IDLE_REFRESH: Duration = Duration::from_secs(300);

type Continuation = Box<dyn FnOnce(&mut App, Result<Reply>)>;
type Sequel = Box<dyn FnOnce(&mut App, Reply)>;

/// A request and what follows its success, as a value that can wait for a confirmation.
pub struct Errand {
    pub request: Request,
    pub then: Sequel,
}

impl Errand {
    pub fn new<A: Ask + 'static>(
        request: A,
        then: impl FnOnce(&mut App, A::Answer) + 'static,
    ) -> Self {
        let then = move |app: &mut App, reply| match answer::<A>(Ok(reply)) {
            Ok(answer) => then(app, answer),
            Err(error) => app.fail(&error),
        };
        Self { request: request.into(), then: Box::new(then) }
    }
}

fn answer<A: Ask>(reply: Result<Reply>) -> Result<A::Answer> {
    A::answer(reply?).context("the engine answered another request")
}

/// A row that can be marked: its instance and, as that may have several, its alert.
pub type RowId = (Target, Option<i64>);

pub enum RunScope {
    Of(Target),
    One(i64),
}

pub struct App {
    pub settings: Settings,
    pub screen: Rect,
    pub now: Time,
    /// When the first alerts were shown.
    pub started_at: Time,
    pub data: Data,
    /// Rises when the workspace changes; answers from an earlier epoch are asked for again.
    pub epoch: u64,
    refreshed_at: Time,

    pub view: View,
    pub focus: Pane,
    pub zoomed: bool,
    /// How far each pane of prose is scrolled.
    pub scroll: HashMap<Pane, usize>,
    pub reveal: Reveal,
    /// Formulas, JSON and digests are shown.
    pub detailed: bool,
    pub spotlight: Option<Spotlight>,
    /// In follow mode, the last run that was shown.
    pub followed_run: Option<i64>,
    pub points: Points,
    pub walk: Walk,
    pub marks: IndexSet<Target>,
    pub last_mark: Option<RowId>,
    /// The order and grouping of the alerts.
    pub arrangement: ask::Alerts,
    /// Which orders are listed, and how they are grouped.
    pub order_book: ask::Orders,
    pub run_scope: Option<RunScope>,
    pub bound_type: Option<String>,
    /// A skill, and the version of it that was asked for by name.
    pub skill_version: Option<(String, String)>,
    pub compared_snapshot: Option<i64>,

    pub dialogs: Vec<Layer>,
    pub filter_input: Option<Field>,
    pub recent_commands: Vec<Action>,
    pub toast: Option<(Line, Time)>,
    /// Newest first.
    pub messages: VecDeque<(Time, Line)>,
    pub refresh: Option<Ticket>,
    pub progress: Option<Progress>,
    pub tour: Tour,

    /// Input that is meant for a row or a dialog which has yet to arrive.
    pub typed_ahead: VecDeque<Input>,
    pub opening: Option<Ticket>,
    /// Requests that a person is waiting for.
    pub errands: usize,
    last_ticket: Ticket,
    awaited: HashMap<Ticket, Continuation>,
    pub effects: Vec<Effect>,
}

impl App {
    pub fn new(settings: Settings, now: Time) -> Self {
        Self {
            settings,
            screen: Rect::ZERO,
            now,
            data: Data::new(),
            epoch: 0,
            refreshed_at: now,
            view: View::Alerts,
            focus: Pane::Alerts,
            zoomed: false,
            scroll: HashMap::new(),
            reveal: Reveal::default(),
            started_at: now,
            detailed: false,
            spotlight: None,
            followed_run: None,
            points: Points::default(),
            walk: Walk::default(),
            messages: VecDeque::new(),
            marks: IndexSet::new(),
            last_mark: None,
            arrangement: ask::Alerts { order: AlertOrder::Need.into(), ..ask::Alerts::default() },
            order_book: ask::Orders::default(),
            run_scope: None,
            bound_type: None,
            skill_version: None,
            compared_snapshot: None,
            dialogs: Vec::new(),
            filter_input: None,
            recent_commands: Vec::new(),
            toast: None,
            refresh: None,
            progress: None,
            tour: Tour::default(),
            typed_ahead: VecDeque::new(),
            opening: None,
            errands: 0,
            last_ticket: Ticket::default(),
            awaited: HashMap::new(),
            effects: Vec::new(),
        }
    }

    pub fn update(&mut self, event: Event, now: Time) -> Vec<Effect> {
        self.now = now;
        match event {
            Event::Input(input) => self.receive(input),
            Event::Resized(width, height) => self.screen = Rect::new(0, 0, width, height),
            Event::Answered(ticket, reply) => {
                self.opening.take_if(|opening| *opening == ticket);
                if let Some(then) = self.awaited.remove(&ticket) {
                    then(self, reply);
                }
            }
            Event::Attached(ticket, file) => {
                super::dialogs::ask::AskPane::attach(self, ticket, file)
            }
            Event::Saved(path, Ok(())) => {
                self.tell(Tone::Good, tr!("Wrote {path}", path = path.display()))
            }
            Event::Saved(path, Err(error)) => {
                self.fail(&anyhow::Error::new(error).context(path.display().to_string()))
            }
            Event::Notice(Notice::Changed) => self.invalidate(),
            Event::Notice(Notice::Progress(progress)) => self.progress = Some(progress),
            Event::Notice(Notice::Trouble(trouble)) => self.tell(Tone::Bad, trouble),
            Event::Cue(cue) => self.take_cue(cue),
            Event::Tick if self.has_gone_stale() => self.invalidate(),
            Event::Tick => {}
        }
        self.follow();
        self.replay_typed_ahead();
        self.tidy();
        // Tidying may scroll a list, or move the spotlight.
        self.follow();
        std::mem::take(&mut self.effects)
    }

    /// How long the screen stays true if nothing happens.
    pub fn next_tick(&self) -> Duration {
        let spinner = self.is_working().then(|| self.now.after(SPINNER_STEP));
        let toast = self.toast.as_ref().map(|(_, until)| *until);
        let spotlight = self.spotlight.as_ref().and_then(|spotlight| spotlight.until);
        let deadlines = [spinner, self.reveal.due, toast, spotlight, self.points.flashes_until];
        deadlines.into_iter().flatten().fold(self.now.after(IDLE_REDRAW), Time::min).since(self.now)
    }

    fn has_gone_stale(&self) -> bool {
        let age = self.now.since(self.refreshed_at);
        let mut snoozes = self.data.alerts.held().filter_map(|(_, alert)| alert.snoozed_until);
        let has_failed =
            self.data.nav(self.view.list()).is_some_and(|nav| nav.fetch.error.is_some());
        age >= IDLE_REFRESH
            || (age >= IDLE_REDRAW && has_failed)
            || snoozes.any(|end| self.refreshed_at < end && end <= self.now)
    }

    pub fn is_working(&self) -> bool {
        self.errands > 0 || self.refresh.is_some() || self.reveal.due.is_some()
    }

    /// The time between two steps of a new trace.
    pub fn pace(&self) -> Duration {
        self.tour.pace.unwrap_or(self.settings.pace)
    }

    fn tidy(&mut self) {
        let now = self.now;
        // A first snapshot is taken after the console starts, and its alerts are no news.
        if self.data.alerts.nav.fetch.is_loading() || self.status().is_none() {
            self.started_at = Time(i64::MAX);
        } else {
            self.started_at = self.started_at.min(now);
        }
        self.toast.take_if(|(_, until)| *until <= now);
        if self.errands == 0 && self.refresh.is_none() {
            self.progress = None;
        }
        let trace =
            self.data.trace.shown.as_ref().filter(|_| self.view.panes().contains(&Pane::Trace));
        let trace = trace.map(|(asked, events)| (asked.run, events.as_slice()));
        let pace = self.pace();
        self.reveal.advance(trace, pace, now);
        self.move_spotlight();
        self.select_for_tour();
        for (pane, area) in Regions::of(self).panes {
            if let Some(nav) = self.data.nav_mut(pane) {
                nav.scroll_to_cursor(super::panes::list_rows(area));
            }
        }
    }

    pub fn invalidate(&mut self) {
        self.epoch += 1;
        self.refreshed_at = self.now;
    }

    pub fn ticket(&mut self) -> Ticket {
        self.last_ticket.0 += 1;
        self.last_ticket
    }

    pub fn send(
        &mut self,
        request: Request,
        then: impl FnOnce(&mut Self, Result<Reply>) + 'static,
    ) -> Ticket {
        let ticket = self.ticket();
        self.awaited.insert(ticket, Box::new(then));
        self.effects.push(Effect::Ask(ticket, Box::new(request)));
        ticket
    }

    pub fn ask<A: Ask + 'static>(
        &mut self,
        request: A,
        then: impl FnOnce(&mut Self, Result<A::Answer>) + 'static,
    ) -> Ticket {
        self.send(request.into(), |app, reply| then(app, answer::<A>(reply)))
    }

    /// Like [`Self::send`], with a spinner meanwhile and fresh data afterwards.
    pub fn work(
        &mut self,
        request: Request,
        then: impl FnOnce(&mut Self, Result<Reply>) + 'static,
    ) -> Ticket {
        let writes = !request.only_reads();
        self.errands += 1;
        self.send(request, move |app, reply| {
            app.errands -= 1;
            if writes {
                app.invalidate();
            }
            then(app, reply);
        })
    }

    pub fn start(&mut self, errand: Errand) -> Ticket {
        self.work(errand.request, |app, reply| match reply {
            Ok(reply) => (errand.then)(app, reply),
            Err(error) => app.fail(&error),
        })
    }

    /// Asks for what a dialog needs. Keys pressed meanwhile are kept for that dialog.
    pub fn prepare<A: Ask + 'static>(
        &mut self,
        request: A,
        then: impl FnOnce(&mut Self, A::Answer) + 'static,
    ) {
        self.opening = Some(self.start(Errand::new(request, then)));
    }

    pub fn cancel(&mut self, ticket: Ticket) {
        self.awaited.remove(&ticket);
        self.effects.push(Effect::Cancel(ticket));
    }

    pub fn tell(&mut self, tone: Tone, text: impl std::fmt::Display) {
        let mark = match tone {
            Tone::Good => "✓ ",
            Tone::Bad => "✗ ",
            _ => "• ",
        };
        self.announce(spans![tone.bold(mark), Tone::Plain.ink(text)]);
    }

    pub fn announce(&mut self, line: Line) {
        self.remember(line.clone());
        self.toast = Some((line, self.now.after(TOAST_TIME)));
    }

    fn remember(&mut self, line: Line) {
        self.messages.push_front((self.now, line));
        self.messages.truncate(MESSAGES_KEPT);
    }

    /// An error stays until it has been read. Keys typed in the hope of success are dropped.
    pub fn fail(&mut self, error: &anyhow::Error) {
        self.typed_ahead.clear();
        self.remember(spans![Tone::Bad.bold("✗ "), Tone::Plain.ink(format!("{error:#}"))]);
        self.open(Reader::text(tr!("That did not work"), Tone::Bad, format!("{error:#}")));
    }

    pub fn status(&self) -> Option<&Status> {
        self.data.status.get()
    }

    pub fn currency(&self) -> &str {
        self.status().map_or("", |status| &status.currency)
    }

    pub fn is_mock(&self) -> bool {
        self.status().is_some_and(|status| status.mock)
    }

    pub fn names(&self) -> Names<'_> {
        Names(self.data.labels.get())
    }

    pub fn outlook(&self, alert: &Alert) -> Option<&Outlook> {
        self.data.outlooks.get()?.iter().find(|outlook| outlook.alert == alert.id)
    }

    /// The neighbourhood in hand, unless it is still another instance's.
    pub fn neighbourhood_of(&self, key: &str) -> Option<&Neighbourhood> {
        self.data.neighbourhood.get().filter(|centre| centre.key == key)
    }

    /// The record of the run whose trace is shown.
    pub fn traced_run(&self) -> Option<&RunRecord> {
        let (asked, _) = self.data.trace.shown.as_ref()?;
        self.data.traced_run.get()?.iter().find(|run| run.run == asked.run)
    }

    pub fn is_read_only(&self) -> bool {
        self.status().is_some_and(|status| {
            status.read_only || status.role == crate::domain::protocol::Role::Viewer
        })
    }

    pub fn selected_target(&self) -> Option<Target> {
        match self.view {
            View::Alerts => self.data.alerts.selected().map(|alert| alert.target()),
            View::Queue => self.data.queue.selected().map(|row| row.target()),
            View::Orders => self.data.orders.selected().map(|order| order.target()),
            View::Bindings => {
                self.data.bindings.selected().map(|row| Target::new(&row.object_type, &row.key))
            }
            _ => None,
        }
    }

    pub fn selected_alert(&self) -> Option<&Alert> {
        match self.view {
            View::Alerts => self.data.alerts.selected(),
            View::Queue => self.data.queue.selected()?.alert.as_ref(),
            _ => None,
        }
    }

    pub fn selected_run(&self) -> Option<&RunRecord> {
        match self.view {
            View::Queue => self.data.queue.selected()?.run.as_ref(),
            View::Runs => self.data.runs.selected(),
            _ => None,
        }
    }

    pub fn chosen_version(&self, skill: &str) -> Option<String> {
        let (of_skill, version) = self.skill_version.as_ref()?;
        (of_skill == skill).then(|| version.clone())
    }
}
