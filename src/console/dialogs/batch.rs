//! One action on many instances: one confirmation, then an outcome for each.

use anyhow::Result;

use super::{Dialog, Flow, Sheet};
use crate::console::action::Action;
use crate::console::app::App;
use crate::console::chrome::Hint;
use crate::console::event::Ticket;
use crate::console::look::table::{column, untitled};
use crate::console::look::text::{gap, hang, highlighted, wrap};
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, figures, labels, markup, spans};
use crate::console::view::View;
use crate::protocol::{Outcome, Preview, Reply, Request, Target, ask};
use crate::words::tr;

/// Nobody reads more than this before confirming; the rest are decided by the engine as they come.
const MOST_PREVIEWS: usize = 200;
const MOST_ROWS: usize = 16;

struct Item {
    target: Target,
    /// Set once its call has been shown: exactly that call is sent, or none.
    fingerprint: Option<String>,
    /// Its state and the details, once there is something to say.
    report: Option<Box<(Line, Line)>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Asking,
    Working,
    Stopping,
    Over,
}

type MakeRequest = Box<dyn Fn(Target, Option<String>) -> Request>;

pub struct Batch {
    ticket: Ticket,
    title: String,
    items: Vec<Item>,
    request: MakeRequest,
    phase: Phase,
    done: usize,
    troubled: usize,
    cursor: usize,
}

impl Batch {
    /// Previews the calls, and sends them once confirmed.
    pub fn handle(app: &mut App, targets: Vec<Target>) {
        let alerted = app.view == View::Alerts;
        let run = move |target, expect| ask::Run { target, expect, alerted, ..Default::default() }.into();
        let batch = Self::new(app, tr!("Handle alerts: {count}", count = targets.len()), targets, Box::new(run));
        batch.preview(0, app);
        app.open_as(batch.ticket, batch);
    }

    /// For an action that has been confirmed already.
    pub fn start(app: &mut App, title: String, targets: Vec<Target>, request: impl Fn(Target) -> Request + 'static) {
        let mut batch = Self::new(app, title, targets, Box::new(move |target, _| request(target)));
        batch.begin(app);
        app.open_as(batch.ticket, batch);
    }

    fn new(app: &mut App, title: String, targets: Vec<Target>, request: MakeRequest) -> Self {
        let items = targets.into_iter().map(|target| Item { target, fingerprint: None, report: None }).collect();
        Self { ticket: app.ticket(), title, items, request, phase: Phase::Asking, done: 0, troubled: 0, cursor: 0 }
    }

    fn preview(&self, place: usize, app: &mut App) {
        let Some(item) = self.items.get(place).filter(|_| place < MOST_PREVIEWS) else { return };
        let ticket = self.ticket;
        app.ask(ask::Preview { target: item.target.clone(), skill: None, set: Vec::new() }, move |app, preview| {
            app.with_dialog(ticket, |batch: &mut Self, app| {
                if batch.phase == Phase::Asking {
                    let item = &mut batch.items[place];
                    item.report = Some(Box::new(preview.as_ref().map_or_else(failure, plan)));
                    item.fingerprint = preview.ok().and_then(|preview| preview.fingerprint);
                    batch.preview(place + 1, app);
                }
                Flow::Stay
            });
        });
    }

    fn begin(&mut self, app: &mut App) {
        self.phase = Phase::Working;
        app.marks.clear();
        self.send_next(app);
    }

    /// One at a time and in order, so the most pressing alert gets scarce stock first.
    fn send_next(&mut self, app: &mut App) {
        let Some(item) = self.items.get(self.done).filter(|_| self.phase == Phase::Working) else {
            self.phase = Phase::Over;
            return;
        };
        let ticket = self.ticket;
        self.cursor = self.done;
        app.work((self.request)(item.target.clone(), item.fingerprint.clone()), move |app, reply| {
            app.with_dialog(ticket, |batch: &mut Self, app| {
                batch.record(reply);
                batch.send_next(app);
                Flow::Stay
            });
        });
    }

    fn record(&mut self, reply: Result<Reply>) {
        let (fine, report) = match &reply {
            Ok(Reply::Run(run)) => {
                let skill = Skill.ink(run.skill.as_ref().map(|skill| format!("{skill}  ")).unwrap_or_default());
                (run.outcome.is_fine(), (labels::outcome(run.outcome).into(), spans![skill, Muted.ink(&run.reason)]))
            }
            Ok(_) => (true, (Good.ink(format!("✓ {}", tr!("done"))).into(), Line::default())),
            Err(error) => (false, failure(error)),
        };
        self.items[self.done].report = Some(Box::new(report));
        self.done += 1;
        self.troubled += usize::from(!fine);
    }

    fn summary(&self, app: &App) -> Line {
        let (done, count, troubled) = (self.done, self.items.len(), self.troubled);
        if self.phase == Phase::Asking {
            let badge = labels::backends(app.status().is_some_and(|status| status.mock));
            return spans![badge, gap(1), Plain.ink(tr!("Each goes through the gate on its own, in this order."))];
        }
        let mut line = figures::bar(done as f64 / count.max(1) as f64, 20, if troubled == 0 { Good } else { Warn });
        line.spans.extend([gap(2), Plain.bold(tr!("{done} of {count} done", done, count))]);
        if troubled > 0 {
            line.spans.extend([gap(2), Warn.ink(tr!("{troubled} to look into", troubled))]);
        }
        line
    }

    fn cells(&self, place: usize, app: &App) -> Vec<Line> {
        let item = &self.items[place];
        let (state, detail) = item.report.as_deref().cloned().unwrap_or((Faint.ink("…").into(), Line::default()));
        let state = match self.phase {
            Phase::Over if place >= self.done => Muted.ink(tr!("not started")).into(),
            Phase::Working | Phase::Stopping if place == self.done => figures::spinner(app.now).into(),
            _ => state,
        };
        vec![Plain.bold(&item.target.key).into(), state, detail]
    }
}

fn plan(preview: &Preview) -> (Line, Line) {
    match (&preview.earlier, &preview.call) {
        (Some(earlier), _) => {
            let reason = tr!("run {run} already took care of it", run = earlier.run);
            (labels::outcome(Outcome::Skipped).into(), Muted.ink(reason).into())
        }
        (None, Some(call)) if preview.outcome == Outcome::Previewed => {
            let mut detail = spans![Plain.ink(&call.path), gap(1)];
            detail.spans.extend(markup::json(&call.body).spans);
            (Skill.ink(preview.skill.as_deref().unwrap_or_default()).into(), detail)
        }
        _ => (labels::outcome(preview.outcome).into(), Muted.ink(&preview.reason).into()),
    }
}

fn failure(error: &anyhow::Error) -> (Line, Line) {
    (labels::outcome(Outcome::Failed).into(), Muted.ink(format!("{error:#}")).into())
}

impl Dialog for Batch {
    fn act(&mut self, action: Action, app: &mut App) -> Flow {
        match (action, self.phase) {
            (Action::Confirm, Phase::Asking) => self.begin(app),
            (Action::Back | Action::Decline, Phase::Working | Phase::Stopping) => self.phase = Phase::Stopping,
            (Action::Choose, Phase::Over) => return Flow::Close,
            _ => match action.distance(MOST_ROWS) {
                Some(by) => self.cursor = self.cursor.saturating_add_signed(by).min(self.items.len().saturating_sub(1)),
                None => return Flow::Pass,
            },
        }
        Flow::Stay
    }

    fn width(&self) -> u16 {
        112
    }

    fn sheet(&self, app: &App, width: usize, height: usize) -> Sheet<'_> {
        let mut sheet = Sheet::new(&self.title, if self.phase == Phase::Asking { Warn } else { Accent });
        sheet.lines = wrap(self.summary(app), width);
        sheet.blank();
        let room = height.saturating_sub(6).clamp(1, MOST_ROWS);
        let first = self.cursor.saturating_sub(room / 2).min(self.items.len().saturating_sub(room));
        let places = first..self.items.len().min(first + room);
        let cells = places.clone().map(|place| self.cells(place, app)).collect();
        let rows = untitled(&[column(""), column(""), column("").elastic(4)], cells, width.saturating_sub(2));
        let cut_short = rows.get(self.cursor - first).is_some_and(|row| row.to_string().contains('…'));
        sheet.lines.extend(places.zip(rows).map(|(place, row)| highlighted(row, place == self.cursor, width)));
        let detail = self.items.get(self.cursor).and_then(|item| item.report.as_deref());
        if let Some((_, detail)) = detail.filter(|_| cut_short) {
            sheet.blank();
            sheet.lines.extend(hang(gap(2), detail.clone(), width).into_iter().take(3));
        }
        sheet.steady_height = Some(self.items.len().min(room) as u16 + 10);
        sheet.hints = match self.phase {
            Phase::Asking => {
                vec![Hint::of(app, Action::Confirm, tr!("send all")), Hint::of(app, Action::Back, tr!("cancel"))]
            }
            Phase::Working | Phase::Stopping => vec![Hint::of(app, Action::Back, tr!("stop after this one"))],
            Phase::Over => vec![Hint::of(app, Action::Back, tr!("close"))],
        };
        sheet.hints.push(Hint::note("↑↓", format!("{}/{}", self.cursor + 1, self.items.len())));
        sheet
    }
}
