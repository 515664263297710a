//! Works out what the screen needs from the engine, and asks for what is missing or stale.

use anyhow::Result;

use super::app::{App, RunScope};
use super::data::{Data, Element};
use super::list::{List, Row, Slot, filtered};
use super::look::labels;
use super::view::View;
use super::walk::Place;
use crate::domain::protocol::{Ask, Page, Request, SkillSummary, Target, Window, ask};

pub const DIFFERENCES_SHOWN: i64 = 500;
/// Outlooks are asked for by so many rows, so that scrolling seldom has to ask.
const OUTLOOK_STRIDE: usize = 32;

impl App {
    pub(super) fn follow(&mut self) {
        self.keep(|data| &mut data.status, Some(ask::Status {}));
        self.keep(|data| &mut data.labels, Some(ask::Labels {}));
        // Counting every alert is dear, so the list comes first.
        if !self.data.alerts.nav.fetch.is_in_flight() && self.status().is_some() {
            self.keep(|data| &mut data.stages, Some(ask::Stages {}));
        }
        let drawn = self
            .top_dialog::<super::dialogs::plan::PlanView>()
            .map(|view| ask::PlanOf { run: view.run });
        self.keep(|data| &mut data.plan, drawn);
        match self.view {
            View::Alerts => {
                self.follow_alerts();
                self.follow_outlooks();
                let newest = ask::Runs { window: Window::first(1), ..Default::default() };
                self.keep(|data| &mut data.newest_run, self.followed_run.map(|_| newest));
                self.follow_instance(self.route_subject());
                self.follow_run();
            }
            View::Queue => {
                let waiting = ask::Queue { window: self.data.queue.nav.newest() };
                self.keep_list(|data| &mut data.queue, waiting, filtered);
                self.follow_run();
            }
            View::Runs => {
                let mut runs =
                    ask::Runs { window: self.data.runs.nav.newest(), ..Default::default() };
                match &self.run_scope {
                    Some(RunScope::Of(target)) => runs.target = Some(target.clone()),
                    Some(RunScope::One(run)) => runs.run = Some(*run),
                    None => {}
                }
                self.keep_list(|data| &mut data.runs, runs, filtered);
                self.follow_run();
            }
            View::Orders => {
                let nav = &self.data.orders.nav;
                let (filter, window) = (nav.filter.clone(), nav.window());
                let orders = ask::Orders { filter, window, ..self.order_book.clone() };
                self.keep_list(|data| &mut data.orders, orders, |page, _| Ok(page));
                self.follow_run();
            }
            View::Bindings => {
                let bindings = self.bindings_in(self.data.bindings.nav.window());
                self.keep_list(|data| &mut data.bindings, bindings, |page, _| Ok(page));
                let changes = ask::Changes { target: None, window: self.data.history.nav.newest() };
                self.keep_list(|data| &mut data.history, changes, filtered);
                self.follow_instance(self.selected_target());
            }
            View::Skills => {
                let routing_first = |mut skills: Vec<SkillSummary>, filter: &str| {
                    skills.sort_by_key(|skill| skill.object_type.is_none());
                    filtered(skills, filter)
                };
                self.keep_list(|data| &mut data.skills, ask::Skills {}, routing_first);
                let skill = self.data.skills.selected().map(|row| row.skill.clone());
                let skill =
                    skill.map(|skill| ask::Skill { version: self.chosen_version(&skill), skill });
                self.keep(|data| &mut data.skill, skill);
            }
            View::Network => {
                let elements = |network, filter: &str| filtered(Element::all(network), filter);
                self.keep_list(|data| &mut data.network, ask::Network {}, elements);
                let (target, skill) = match self.walk.here.clone() {
                    Some(Place::Instance(target)) => (Some(target), None),
                    Some(Place::Skill(skill)) => (None, Some(ask::Skill { skill, version: None })),
                    None => (None, None),
                };
                self.follow_instance(target);
                self.keep(|data| &mut data.skill, skill);
            }
            View::Overview => self.follow_overview(),
            View::Snapshots => {
                let snapshots = ask::Snapshots { window: self.data.snapshots.nav.newest() };
                self.keep_list(|data| &mut data.snapshots, snapshots, filtered);
                let differences = self.data.snapshots.selected().map(|row| {
                    let base = self.compared_snapshot.filter(|base| *base != row.snapshot);
                    let snapshot = row.snapshot.max(base.unwrap_or(0));
                    let since = base.map(|base| base.min(row.snapshot));
                    ask::Differences { snapshot, since, limit: DIFFERENCES_SHOWN }
                });
                self.keep(|data| &mut data.differences, differences);
            }
            View::Audit => {
                let entries = ask::Audit { window: self.data.audit.nav.newest() };
                self.keep_list(|data| &mut data.audit, entries, filtered);
            }
        }
    }

    pub(super) fn alerts_in(&self, window: Window) -> ask::Alerts {
        let filter = labels::for_the_engine(&self.data.alerts.nav.filter);
        ask::Alerts { filter, window, ..self.arrangement.clone() }
    }

    pub(super) fn bindings_in(&self, window: Window) -> ask::Bindings {
        let filter = self.data.bindings.nav.filter.clone();
        ask::Bindings { object_type: self.bound_type.clone(), filter, window }
    }

    fn follow_alerts(&mut self) {
        let request = self.alerts_in(self.data.alerts.nav.window());
        // The anchor is left out of the comparison, or every cursor move would ask again.
        if self.data.alerts.nav.fetch.begin(request.clone().into(), self.epoch) {
            let around = self.data.alerts.anchor().map(|alert| alert.id);
            let request = ask::Alerts { around, ..request };
            self.load(|data| &mut data.alerts, request, |page, _| Ok(page));
        }
    }

    fn follow_outlooks(&mut self) {
        let first = self.data.alerts.nav.top / OUTLOOK_STRIDE * OUTLOOK_STRIDE;
        let count = OUTLOOK_STRIDE + usize::from(self.screen.height).min(200);
        let near = self.data.alerts.held().skip_while(|(place, _)| *place < first).take(count);
        let alerts: Vec<i64> = near.map(|(_, alert)| alert.id).collect();
        let request = (!alerts.is_empty()).then_some(ask::Outlooks { alerts });
        self.keep(|data| &mut data.outlooks, request);
    }

    /// One answer feeds the charts and the list of causes.
    fn follow_overview(&mut self) {
        let request = ask::Overview { stretches: super::panes::overview::stretches(self) };
        if self.data.causes.nav.fetch.begin(request.clone().into(), self.epoch) {
            let revision = self.data.causes.nav.revision();
            self.ask(request.clone(), move |app, answer| {
                let Data { overview, causes, .. } = &mut app.data;
                overview.shown = answer.as_ref().ok().map(|answer| (request, answer.clone()));
                let page = answer.and_then(|answer| filtered(answer.causes, &causes.nav.filter));
                causes.accept(page, revision);
            });
        }
    }

    fn follow_instance(&mut self, target: Option<Target>) {
        let candidates = target.clone().map(|target| ask::Candidates { target, at: None });
        self.keep(|data| &mut data.candidates, candidates);
        let neighbourhood = target.map(|target| ask::Neighbourhood { target });
        self.keep(|data| &mut data.neighbourhood, neighbourhood);
    }

    fn follow_run(&mut self) {
        let mut run = match self.view {
            View::Alerts => self.data.alerts.selected().and_then(|alert| {
                self.outlook(alert).and_then(|outlook| outlook.run).or(alert.run)
            }),
            View::Orders => {
                self.data.orders.selected().and_then(|order| order.changed_by.or(order.run))
            }
            _ => self.selected_run().map(|record| record.run),
        };
        let mut record = run.map(|run| ask::Runs { run: Some(run), ..Default::default() });
        if let Some(target) = self.watched() {
            let window = Window::first(1);
            let newest = ask::Runs { target: Some(target), window, ..Default::default() };
            let found = self.data.traced_run.shown.as_ref().filter(|(asked, _)| *asked == newest);
            run = found.and_then(|(_, runs)| Some(runs.first()?.run));
            record = Some(newest);
        }
        self.keep(|data| &mut data.trace, run.map(|run| ask::Trace { run }));
        self.keep(|data| &mut data.traced_run, record);
        let window = self.data.calls.nav.newest();
        let calls = match (self.view, run) {
            (View::Alerts, _) => ask::Calls { run: None, after: None, window },
            (_, Some(_)) => ask::Calls { run, after: None, window },
            (_, None) => ask::Calls { run, after: None, window: Window::first(0) },
        };
        self.keep_list(|data| &mut data.calls, calls, filtered);
    }

    fn keep<A: Ask + Clone + 'static>(
        &mut self,
        slot: fn(&mut Data) -> &mut Slot<A>,
        request: Option<A>,
    ) {
        let Some(request) = request else { return slot(&mut self.data).clear() };
        if slot(&mut self.data).fetch.begin(request.clone().into(), self.epoch) {
            self.ask(request.clone(), move |app, answer| {
                let slot = slot(&mut app.data);
                slot.shown = slot.fetch.end(answer).map(|answer| (request, answer));
            });
        }
    }

    fn keep_list<A: Ask + Clone + 'static, T: Row + 'static>(
        &mut self,
        list: fn(&mut Data) -> &mut List<T>,
        request: A,
        page: fn(A::Answer, &str) -> Result<Page<T>>,
    ) {
        if list(&mut self.data).nav.fetch.begin(Into::<Request>::into(request.clone()), self.epoch)
        {
            self.load(list, request, page);
        }
    }

    fn load<A: Ask + 'static, T: Row + 'static>(
        &mut self,
        list: fn(&mut Data) -> &mut List<T>,
        request: A,
        page: fn(A::Answer, &str) -> Result<Page<T>>,
    ) {
        let revision = list(&mut self.data).nav.revision();
        self.ask(request, move |app, answer| {
            let list = list(&mut app.data);
            list.accept(answer.and_then(|answer| page(answer, &list.nav.filter)), revision);
        });
    }
}
