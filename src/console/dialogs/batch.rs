//! One action on many instances: one confirmation, then an outcome for each.

mod item;
mod sheet;

use anyhow::Result;
use crossterm::event::KeyCode;

pub use self::item::Item;
use self::item::Plan;
use super::field::Field;
use super::form::optional;
use super::inputs::inputs_form;
use super::{Dialog, Flow, Sheet};
use crate::console::action::Action;
use crate::console::app::{App, Errand};
use crate::console::event::{Input, Ticket};
use crate::console::keys::Key;
use crate::console::view::View;
use crate::domain::protocol::{Bundle, Planned, Reply, Request, Sums, Target, ask};
use crate::support::words::tr;

/// Nobody reads more than this before confirming, and what was not shown is not sent.
const MOST_PREVIEWS: usize = 200;
const PAGE: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Loading,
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
    /// Its items are runs that it previewed itself.
    is_handling: bool,
    /// Its items count against the budgets.
    spends: bool,
    /// The budgets that they would pass together.
    sums: Sums,
    caution: Option<String>,
    /// For decisions that take one. While it has the focus, no letter is a command.
    reason: Option<Field>,
    /// They came off the list of alerts.
    alerted: bool,
    done: usize,
    cursor: usize,
}

impl Batch {
    /// Previews the calls, and sends them once confirmed.
    pub fn handle(app: &mut App, targets: Vec<Target>) {
        let title = tr!("Handle alerts: {count}", count = targets.len());
        let items = targets.into_iter().map(Item::unseen).collect();
        let batch = Self::new(app, title, items);
        let batch = Self { phase: Phase::Loading, is_handling: true, spends: true, ..batch };
        batch.preview(0, app);
        app.open_as(batch.ticket, batch);
    }

    pub fn confirm(
        app: &mut App,
        title: String,
        mut items: Vec<Item>,
        caution: Option<String>,
        spends: bool,
    ) {
        let takes_reason = items.iter_mut().any(|item| item.reason_mut().is_some());
        let reason = takes_reason.then(|| Field::new("").placeholder(&tr!("why, for the history")));
        let mut batch = Self { caution, spends, reason, ..Self::new(app, title, items) };
        batch.focus_reason(true);
        batch.add_up(app);
        app.open_as(batch.ticket, batch);
    }

    /// For an action that has been confirmed already.
    pub fn start(app: &mut App, title: String, items: Vec<Item>) {
        let mut batch = Self::new(app, title, items);
        batch.begin(app);
        app.open_as(batch.ticket, batch);
    }

    fn new(app: &mut App, title: String, items: Vec<Item>) -> Self {
        Self {
            ticket: app.ticket(),
            title,
            items,
            phase: Phase::Asking,
            is_handling: false,
            spends: false,
            sums: Sums::default(),
            caution: None,
            reason: None,
            alerted: app.view != View::Bindings,
            done: 0,
            cursor: 0,
        }
    }

    fn preview(&self, place: usize, app: &mut App) {
        let ticket = self.ticket;
        let Some(item) = self.items.get(place).filter(|_| place < MOST_PREVIEWS) else {
            let targets = Some(self.to_send().map(|item| item.target.clone()).collect());
            app.ask(ask::Bundles { targets, ..Default::default() }, move |app, bundles| {
                app.with_dialog(ticket, |batch: &mut Self, app| match bundles {
                    Ok(bundles) => batch.gather(&bundles, app),
                    Err(error) => {
                        app.fail(&error);
                        Flow::Close
                    }
                });
            });
            return;
        };
        let asked = ask::Preview::of(item.target.clone());
        app.ask(asked.clone(), move |app, preview| {
            app.update_dialog(ticket, |batch: &mut Self, app| {
                batch.items[place].take_preview(asked, batch.alerted, preview);
                batch.preview(place + 1, app);
            });
        });
    }

    /// Puts the lines of each order together, where its first line stood.
    fn gather(&mut self, bundles: &[Bundle], app: &mut App) -> Flow {
        let mut placed = Vec::new();
        let targets: Vec<Target> = self.items.iter().map(|item| item.target.clone()).collect();
        for (mut place, mut item) in self.items.drain(..).enumerate() {
            let bundle = bundles.iter().find(|bundle| bundle.targets.contains(&item.target));
            if let Some(Bundle { group: Some(group), targets: lines }) = bundle {
                place = targets.iter().position(|target| *target == lines[0]).unwrap_or(place);
                item.order = Some((place, group.clone()));
            }
            placed.push((place, item));
        }
        placed.sort_by_key(|(place, _)| *place);
        self.items = placed.into_iter().map(|(_, item)| item).collect();
        self.phase = Phase::Asking;
        self.add_up(app);
        Flow::Stay
    }

    fn add_up(&self, app: &mut App) {
        if !self.spends {
            return;
        }
        let planned = |item: &Item| {
            let (skill, cost) = (item.skill.clone()?, item.quote.cost?);
            Some(Planned { target: item.target.clone(), skill, cost })
        };
        let (ticket, lines) = (self.ticket, self.to_send().filter_map(planned).collect());
        app.prepare(ask::Afford { lines }, move |app, sums| {
            app.update_dialog(ticket, |batch: &mut Self, _| batch.sums = sums);
        });
    }

    fn to_send(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(|item| item.request().is_some())
    }

    fn can_begin(&self) -> bool {
        self.phase == Phase::Asking && !self.is_typing() && self.to_send().next().is_some()
    }

    fn is_typing(&self) -> bool {
        self.reason.as_ref().is_some_and(Field::has_focus)
    }

    fn focus_reason(&mut self, focused: bool) {
        self.reason.iter_mut().for_each(|field| field.focus(focused));
    }

    fn edit(&self, app: &mut App) {
        let (ticket, place) = (self.ticket, self.cursor);
        let Some(item) = self.items.get(place).filter(|item| !item.inputs.is_empty()) else {
            return;
        };
        let target = item.target.clone();
        let title = tr!("Inputs for {key}", key = target.key);
        let preview = move |set| {
            let asked = ask::Preview { target: target.clone(), skill: None, set };
            Errand::new(asked.clone(), move |app, preview| {
                app.update_dialog(ticket, |batch: &mut Self, app| {
                    if batch.phase == Phase::Asking {
                        batch.items[place].take_preview(asked, batch.alerted, Ok(preview));
                        batch.add_up(app);
                    }
                });
            })
        };
        inputs_form(title, tr!("preview"), item.inputs.clone(), item.set.clone(), preview)
            .open(app);
    }

    fn begin(&mut self, app: &mut App) {
        self.phase = Phase::Working;
        if let Some(field) = self.reason.take() {
            let reasons = self.items.iter_mut().filter_map(Item::reason_mut);
            reasons.for_each(|reason| *reason = optional(field.text().trim()));
        }
        app.marks.clear();
        self.send_next(app);
    }

    /// One call at a time and in order, so the most pressing alert gets scarce stock first.
    fn send_next(&mut self, app: &mut App) {
        let is_passed = |item: &Item| !matches!(item.plan, Plan::Send(_) | Plan::Unseen);
        self.done += self.items[self.done..].iter().take_while(|item| is_passed(item)).count();
        let rest = &self.items[self.done..];
        let first = rest.first().filter(|_| self.phase == Phase::Working);
        let Some((first, mut request)) =
            first.and_then(|item| Some((item, item.request()?.clone())))
        else {
            self.phase = Phase::Over;
            return;
        };
        let mut count = 1;
        // The engine knows which of them go as one order.
        let yes = |item: &Item| match item.request() {
            Some(Request::Approve(yes)) => Some(yes.clone()),
            _ => None,
        };
        if yes(first).is_some() {
            count = rest.len().min(MOST_PREVIEWS);
            request = ask::ApproveTogether { runs: rest[..count].iter().filter_map(yes).collect() }
                .into();
        } else if first.order.is_some() {
            count = rest.iter().take_while(|item| item.order == first.order).count();
            let run = |item: &Item| match item.request() {
                Some(Request::Run(run)) => Some(run.clone()),
                _ => None,
            };
            request =
                ask::RunTogether { runs: rest[..count].iter().filter_map(run).collect() }.into();
        }
        let ticket = self.ticket;
        self.cursor = self.done;
        app.work(request, move |app, reply| {
            app.update_dialog(ticket, |batch: &mut Self, app| {
                batch.record(count, &reply, app.currency());
                batch.send_next(app);
            });
        });
    }

    fn record(&mut self, count: usize, reply: &Result<Reply>, currency: &str) {
        let sent = self.items[self.done..self.done + count].iter_mut();
        for item in sent.filter(|item| item.request().is_some()) {
            item.take_reply(reply, currency);
        }
        self.done += count;
    }

    /// Those that came to nothing, and that a second try could send.
    fn to_try_again(&self) -> Vec<Target> {
        let is_over = self.phase == Phase::Over && self.is_handling;
        let left = self.items.iter().filter(|item| is_over && item.can_be_tried_again());
        left.map(|item| item.target.clone()).collect()
    }
}

impl Dialog for Batch {
    fn type_in(&mut self, input: &Input, _app: &mut App) -> Flow {
        use KeyCode::{Down, Enter, Esc, PageDown, PageUp, Tab, Up};
        let Some(field) = &mut self.reason else { return Flow::Pass };
        match input {
            Input::Key(Key { code: Tab, .. }) => field.focus(true),
            _ if !field.has_focus() => return Flow::Pass,
            Input::Key(Key { code: Esc, .. }) => return Flow::Close,
            Input::Key(Key { code: Up | Down | PageUp | PageDown, .. }) => return Flow::Pass,
            Input::Key(Key { code: Enter, .. }) => field.focus(false),
            _ => _ = field.edit(input),
        }
        Flow::Stay
    }

    fn act(&mut self, action: Action, app: &mut App) -> Flow {
        match (action, self.phase) {
            (Action::Confirm, _) if self.can_begin() => self.begin(app),
            (Action::EditInputs, Phase::Asking) => self.edit(app),
            (Action::RefreshHere, Phase::Asking) if self.is_handling && app.may(action) => {
                let targets = self.items.iter().map(|item| item.target.clone()).collect();
                app.prepare(ask::Build {}, |app, _| Self::handle(app, targets));
                return Flow::Close;
            }
            (Action::DropLine, Phase::Asking) => {
                self.items.get_mut(self.cursor).into_iter().for_each(Item::toggle);
                self.add_up(app);
            }
            (Action::Back | Action::Decline, Phase::Working | Phase::Stopping) => {
                self.phase = Phase::Stopping;
            }
            (Action::Again, _) if !self.to_try_again().is_empty() => {
                Self::handle(app, self.to_try_again());
                return Flow::Close;
            }
            (Action::Choose, Phase::Over) => return Flow::Close,
            _ => {
                let Some(by) = action.distance(PAGE) else { return Flow::Pass };
                let last = self.items.len().saturating_sub(1);
                self.cursor = self.cursor.saturating_add_signed(by).min(last);
            }
        }
        Flow::Stay
    }

    fn width(&self) -> u16 {
        108
    }

    fn sheet(&self, app: &App, width: usize, height: usize) -> Sheet<'_> {
        sheet::sheet(self, app, width, height)
    }
}
