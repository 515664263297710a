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
use crate::protocol::{Outcome, Preview, Reply, Request, RunRecord, Target, ask};
use crate::words::tr;

/// Nobody reads more than this before confirming, and what was not shown is not sent.
const MOST_PREVIEWS: usize = 200;
const MOST_ROWS: usize = 16;

struct Item {
    target: Target,
    plan: Plan,
    /// Its state and the details, once there is something to say.
    report: Option<Box<(Line, Line)>>,
}

/// What the person was told would become of an item. Later changes to the data do not alter it.
enum Plan {
    Loading,
    Send(Box<Request>),
    Blocked,
    Skipped,
    Unseen,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Asking,
    Working,
    Stopping,
    Over,
}

pub struct Batch {
    ticket: Ticket,
    title: String,
    items: Vec<Item>,
    phase: Phase,
    done: usize,
    troubled: usize,
    cursor: usize,
}

impl Batch {
    /// Previews the calls, and sends them once confirmed.
    pub fn handle(app: &mut App, targets: Vec<Target>) {
        let title = tr!("Handle alerts: {count}", count = targets.len());
        let plan =
            |place, _: &Target| if place < MOST_PREVIEWS { Plan::Loading } else { Plan::Unseen };
        let batch = Self::new(app, title, targets, plan);
        batch.preview(0, app.view == View::Alerts, app);
        app.open_as(batch.ticket, batch);
    }

    /// For an action that has been confirmed already.
    pub fn start(
        app: &mut App,
        title: String,
        targets: Vec<Target>,
        request: impl Fn(Target) -> Request + 'static,
    ) {
        let mut batch = Self::new(app, title, targets, |_, target| {
            Plan::Send(Box::new(request(target.clone())))
        });
        batch.begin(app);
        app.open_as(batch.ticket, batch);
    }

    fn new(
        app: &mut App,
        title: String,
        targets: Vec<Target>,
        plan: impl Fn(usize, &Target) -> Plan,
    ) -> Self {
        let item = |(place, target)| Item { plan: plan(place, &target), target, report: None };
        let items = targets.into_iter().enumerate().map(item).collect();
        Self {
            ticket: app.ticket(),
            title,
            items,
            phase: Phase::Asking,
            done: 0,
            troubled: 0,
            cursor: 0,
        }
    }

    fn preview(&self, place: usize, alerted: bool, app: &mut App) {
        let Some(item) = self.items.get(place).filter(|item| matches!(item.plan, Plan::Loading))
        else {
            return;
        };
        let ticket = self.ticket;
        app.ask(
            ask::Preview { target: item.target.clone(), skill: None, set: Vec::new() },
            move |app, preview| {
                app.with_dialog(ticket, |batch: &mut Self, app| {
                    let item = &mut batch.items[place];
                    let (plan, report) = match preview {
                        Ok(preview) => plan(&item.target, alerted, preview),
                        Err(error) => (Plan::Blocked, failure(&error)),
                    };
                    (item.plan, item.report) = (plan, Some(Box::new(report)));
                    batch.preview(place + 1, alerted, app);
                    Flow::Stay
                });
            },
        );
    }

    fn count(&self, is_counted: fn(&Plan) -> bool) -> usize {
        self.items.iter().filter(|item| is_counted(&item.plan)).count()
    }

    fn is_loading(&self) -> bool {
        self.count(|plan| matches!(plan, Plan::Loading)) > 0
    }

    fn to_send(&self) -> usize {
        self.count(|plan| matches!(plan, Plan::Send(_)))
    }

    fn can_begin(&self) -> bool {
        !self.is_loading() && self.to_send() > 0
    }

    fn begin(&mut self, app: &mut App) {
        self.phase = Phase::Working;
        app.marks.clear();
        self.send_next(app);
    }

    /// One at a time and in order, so the most pressing alert gets scarce stock first.
    fn send_next(&mut self, app: &mut App) {
        let request = loop {
            match self.items.get(self.done).map(|item| &item.plan) {
                Some(Plan::Send(request)) if self.phase == Phase::Working => {
                    break Request::clone(request);
                }
                Some(Plan::Send(_) | Plan::Unseen) | None => {
                    self.phase = Phase::Over;
                    return;
                }
                // What its preview said stands as its outcome.
                Some(plan) => self.troubled += usize::from(matches!(plan, Plan::Blocked)),
            }
            self.done += 1;
        };
        let ticket = self.ticket;
        self.cursor = self.done;
        app.work(request, move |app, reply| {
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
                let skill = Skill
                    .ink(run.skill.as_ref().map(|skill| format!("{skill}  ")).unwrap_or_default());
                (
                    run.outcome.is_fine(),
                    (labels::outcome(run.outcome).into(), spans![skill, Muted.ink(&run.reason)]),
                )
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
            if self.is_loading() {
                return spans![badge, gap(1), Muted.ink(tr!("Working out the calls…"))];
            }
            let tally = tr!(
                "{send} to send, {blocked} blocked, {skipped} skipped.",
                send = self.to_send(),
                blocked = self.count(|plan| matches!(plan, Plan::Blocked)),
                skipped = self.count(|plan| matches!(plan, Plan::Skipped))
            );
            let order = tr!("Each goes through the gate on its own, in this order.");
            return spans![badge, gap(1), Plain.bold(tally), gap(1), Plain.ink(order)];
        }
        let mut line = figures::bar(
            done as f64 / count.max(1) as f64,
            20,
            if troubled == 0 { Good } else { Warn },
        );
        line.spans.extend([gap(2), Plain.bold(tr!("{done} of {count} done", done, count))]);
        if troubled > 0 {
            line.spans.extend([gap(2), Warn.ink(tr!("{troubled} to look into", troubled))]);
        }
        line
    }

    fn cells(&self, place: usize, app: &App) -> Vec<Line> {
        let item = &self.items[place];
        let (state, detail) =
            item.report.as_deref().cloned().unwrap_or((Faint.ink("…").into(), Line::default()));
        let state = match self.phase {
            _ if matches!(item.plan, Plan::Unseen) => Muted.ink(tr!("not previewed")).into(),
            Phase::Over if place >= self.done && matches!(item.plan, Plan::Send(_)) => {
                Muted.ink(tr!("not started")).into()
            }
            Phase::Working | Phase::Stopping if place == self.done => {
                figures::spinner(app.now).into()
            }
            _ => state,
        };
        vec![Plain.bold(&item.target.key).into(), state, detail]
    }
}

/// Only a call that the row shows is sent, and only with its fingerprint.
fn plan(target: &Target, alerted: bool, preview: Preview) -> (Plan, (Line, Line)) {
    if let Some(RunRecord { run, outcome, .. }) = preview.earlier {
        let reason = match outcome.is_fine() {
            true => tr!("run {run} already took care of it", run),
            false => tr!(
                "Run {run} has this in hand: {outcome}.",
                run,
                outcome = labels::outcome(outcome).content
            ),
        };
        return (
            Plan::Skipped,
            (labels::outcome(Outcome::Skipped).into(), Muted.ink(reason).into()),
        );
    }
    let (Outcome::Previewed | Outcome::NeedsApproval, Some(call), expect @ Some(_)) =
        (preview.outcome, preview.call, preview.fingerprint)
    else {
        return (
            Plan::Blocked,
            (labels::outcome(preview.outcome).into(), Muted.ink(&preview.reason).into()),
        );
    };
    let state = match preview.outcome {
        Outcome::NeedsApproval => labels::outcome(preview.outcome),
        _ => Skill.ink(preview.skill.unwrap_or_default()),
    };
    let mut detail = spans![Plain.ink(&call.path), gap(1)];
    detail.spans.extend(markup::json(&call.body).spans);
    let run = ask::Run { target: target.clone(), expect, alerted, ..Default::default() };
    (Plan::Send(Box::new(run.into())), (state.into(), detail))
}

fn failure(error: &anyhow::Error) -> (Line, Line) {
    (labels::outcome(Outcome::Failed).into(), Muted.ink(format!("{error:#}")).into())
}

impl Dialog for Batch {
    fn act(&mut self, action: Action, app: &mut App) -> Flow {
        match (action, self.phase) {
            (Action::Confirm, Phase::Asking) if self.can_begin() => self.begin(app),
            (Action::Back | Action::Decline, Phase::Working | Phase::Stopping) => {
                self.phase = Phase::Stopping
            }
            (Action::Choose, Phase::Over) => return Flow::Close,
            _ => match action.distance(MOST_ROWS) {
                Some(by) => {
                    self.cursor = self
                        .cursor
                        .saturating_add_signed(by)
                        .min(self.items.len().saturating_sub(1))
                }
                None => return Flow::Pass,
            },
        }
        Flow::Stay
    }

    fn width(&self) -> u16 {
        112
    }

    fn sheet(&self, app: &App, width: usize, height: usize) -> Sheet<'_> {
        let mut sheet =
            Sheet::new(&self.title, if self.phase == Phase::Asking { Warn } else { Accent });
        sheet.lines = wrap(self.summary(app), width);
        let unseen = self.count(|plan| matches!(plan, Plan::Unseen));
        if unseen > 0 {
            let warning = tr!(
                "Only the first {most} are previewed. The other {unseen} are not sent.",
                most = MOST_PREVIEWS,
                unseen
            );
            sheet.lines.extend(wrap(Warn.ink(warning), width));
        }
        let head = sheet.lines.len();
        sheet.blank();
        let room = height.saturating_sub(5 + head).clamp(1, MOST_ROWS);
        let first = self.cursor.saturating_sub(room / 2).min(self.items.len().saturating_sub(room));
        let places = first..self.items.len().min(first + room);
        let cells = places.clone().map(|place| self.cells(place, app)).collect();
        let rows = untitled(
            &[column(""), column(""), column("").elastic(4)],
            cells,
            width.saturating_sub(2),
        );
        let cut_short =
            rows.get(self.cursor - first).is_some_and(|row| row.to_string().contains('…'));
        sheet.lines.extend(
            places.zip(rows).map(|(place, row)| highlighted(row, place == self.cursor, width)),
        );
        let detail = self.items.get(self.cursor).and_then(|item| item.report.as_deref());
        if let Some((_, detail)) = detail.filter(|_| cut_short) {
            sheet.blank();
            sheet.lines.extend(hang(gap(2), detail.clone(), width).into_iter().take(3));
        }
        sheet.steady_height = Some((self.items.len().min(room) + head.max(2)) as u16 + 8);
        sheet.hints = match self.phase {
            Phase::Asking => {
                let send =
                    Hint::of(app, Action::Confirm, tr!("send {count}", count = self.to_send()));
                self.can_begin()
                    .then_some(send)
                    .into_iter()
                    .chain([Hint::of(app, Action::Back, tr!("cancel"))])
                    .collect()
            }
            Phase::Working | Phase::Stopping => {
                vec![Hint::of(app, Action::Back, tr!("stop after this one"))]
            }
            Phase::Over => vec![Hint::of(app, Action::Back, tr!("close"))],
        };
        sheet.hints.push(Hint::note("↑↓", format!("{}/{}", self.cursor + 1, self.items.len())));
        sheet
    }
}
