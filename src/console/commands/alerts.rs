//! Handling, snoozing, assigning and arranging alerts.

use std::collections::HashSet;

use anyhow::anyhow;
use indexmap::IndexSet;

use super::marks::subject;
use crate::console::action::Action;
use crate::console::app::{App, Errand};
use crate::console::dialogs::batch::{Batch, Item};
use crate::console::dialogs::confirm::Confirm;
use crate::console::dialogs::form::{Form, optional, required};
use crate::console::dialogs::menu::{Entry, Menu};
use crate::console::dialogs::preview::PreviewDialog;
use crate::console::dialogs::reader::Reader;
use crate::console::look::text::{gap, hang};
use crate::console::look::theme::Tone::*;
use crate::console::look::{labels, spans};
use crate::console::view::View;
use crate::domain::protocol::{
    Alert, AlertOrder, AlertState, Ask, NetworkSummary, Sorting, Target, Window, ask,
};
use crate::support::words::{localized, tr};

const UNEVALUATED_SHOWN: i64 = 500;

impl App {
    pub(super) fn handle(&mut self) {
        if !self.marks.is_empty() {
            return Batch::handle(self, self.targets());
        }
        let Some(target) = self.selected_target() else { return };
        if self.selected_state() == Some(AlertState::Waiting) && !self.is_read_only() {
            let waiting =
                ask::Runs { target: Some(target.clone()), waiting: true, ..Default::default() };
            return self.prepare(waiting, |app, runs| match runs.into_iter().next() {
                Some(run) => app.decide(Action::Decide, run),
                None => app.preview(target),
            });
        }
        if self.is_read_only() || !self.offer_ways_out() {
            self.preview(target);
        }
    }

    fn selected_state(&self) -> Option<AlertState> {
        self.selected_alert().map(|alert| alert.state)
    }

    pub fn is_on_live_alert(&self) -> bool {
        self.selected_state().is_some_and(|state| state != AlertState::Resolved)
    }

    pub(super) fn preview(&mut self, target: Target) {
        PreviewDialog::open(self, ask::Preview::of(target));
    }

    pub(super) fn handle_all(&mut self) {
        self.prepare(ask::Workload { again: false }, |app, mut targets| {
            if app.data.alerts.nav.filter.is_empty() {
                return app.handle_open(targets);
            }
            app.prepare(app.alerts_in(Window::ALL), |app, page| {
                let shown: HashSet<Target> = page.rows.iter().map(Alert::target).collect();
                targets.retain(|target| shown.contains(target));
                app.handle_open(targets);
            });
        });
    }

    fn handle_open(&mut self, targets: Vec<Target>) {
        if targets.is_empty() {
            self.tell(Muted, tr!("No alert is open."));
        } else {
            Batch::handle(self, targets);
        }
    }

    pub(super) fn toggle_following(&mut self) {
        if self.followed_run.take().is_none() {
            self.followed_run = Some(0);
            self.tell(Accent, tr!("Following new runs. Moving the cursor ends that."));
        }
    }

    pub(super) fn jump(&mut self) {
        let form = Form::new(tr!("Jump to the alert of a key"), tr!("jump"), |app, values| {
            let key = required(&values[0], tr!("Key"))?.to_owned();
            let filter = if key.contains('"') { key.clone() } else { format!("key=\"{key}\"") };
            let asked = ask::Alerts { filter, window: Window::first(1), ..app.arrangement.clone() };
            Ok(Some(Errand::new(asked, move |app, mut page| match page.rows.pop() {
                Some(alert) => {
                    app.show(View::Alerts);
                    app.spotlight = None;
                    app.data.alerts.seek(alert);
                }
                None => app.tell(Warn, tr!("{key} has no unresolved alert", key)),
            })))
        });
        form.field(tr!("Key"), "", "").open(self);
    }

    pub(super) fn snooze(&mut self, targets: Vec<Target>) {
        let title = tr!("Snooze {subject}", subject = subject(&targets));
        let form = Form::new(title.clone(), tr!("snooze"), move |app, values| {
            let span =
                optional(&values[0]).map(|text| humantime::parse_duration(&text)).transpose();
            let span =
                span.map_err(|_| anyhow!(tr!("write a length of time, such as 30m, 4h or 2d")))?;
            Ok(app.for_each(&title, &targets, move |target| ask::Snooze { target, span }))
        });
        form.says(tr!("Such as 30m, 4h or 2d. Leave it blank to wake."))
            .field(tr!("For"), "1h", "")
            .open(self);
    }

    pub(super) fn assign(&mut self) {
        let targets = self.targets();
        let title = tr!("Owner of {subject}", subject = subject(&targets));
        let me = self.status().map(|status| status.actor.clone()).unwrap_or_default();
        let form = Form::new(title.clone(), tr!("save"), move |app, values| {
            let owner = optional(&values[0]);
            let assign = move |target| ask::Assign { target, owner: owner.clone() };
            Ok(app.for_each(&title, &targets, assign))
        });
        form.field(tr!("Owner"), &me, &tr!("nobody")).open(self);
    }

    pub(super) fn note(&mut self) {
        let targets = self.targets();
        let title = tr!("Note on {subject}", subject = subject(&targets));
        let alert = self.data.alerts.selected().filter(|_| self.marks.is_empty());
        let note = alert.and_then(|alert| alert.note.clone()).unwrap_or_default();
        let form = Form::new(title.clone(), tr!("save"), move |app, values| {
            let note = optional(&values[0]);
            Ok(app
                .for_each(&title, &targets, move |target| ask::Note { target, note: note.clone() }))
        });
        form.field(tr!("Note"), &note, "").open(self);
    }

    /// An errand for one target, or a batch for several.
    fn for_each<A>(
        &mut self,
        title: &str,
        targets: &[Target],
        request: impl Fn(Target) -> A + 'static,
    ) -> Option<Errand>
    where
        A: Ask<Answer = Vec<Alert>> + 'static,
    {
        let title = title.to_owned();
        let [only] = targets else {
            let item = |target: &Target| Item::new(target.clone(), request(target.clone()));
            Batch::start(self, title, targets.iter().map(item).collect());
            return None;
        };
        Some(Errand::new(request(only.clone()), move |app, _| {
            app.marks.clear();
            app.tell(Good, tr!("{title}: saved", title));
        }))
    }

    pub(super) fn rearrange_alerts(&mut self, change: impl FnOnce(&mut ask::Alerts)) {
        change(&mut self.arrangement);
        self.data.alerts.nav.rearrange(true);
        self.last_mark = None;
    }

    pub(super) fn choose_order(&mut self) {
        self.prepare(ask::Network {}, |app, network| {
            let columns = app.sortable_columns(&network);
            app.offer_orders(columns);
        });
    }

    /// The titles of the rules' own columns, and then the properties of what the rules watch.
    fn sortable_columns(&self, network: &NetworkSummary) -> IndexSet<String> {
        let outlooks = self.data.outlooks.get().into_iter().flatten();
        let titles = outlooks.flat_map(|outlook| &outlook.columns).map(|(title, _)| title);
        let types = network.object_types.iter();
        let watched =
            types.filter(|kind| network.rules.iter().any(|rule| rule.object_type == kind.id));
        let properties = watched.flat_map(|kind| &kind.properties).filter(|found| !found.unread);
        let names = titles.map(|title| localized(title)).chain(["route"]);
        names.chain(properties.map(|property| &*property.name)).map(str::to_owned).collect()
    }

    fn offer_orders(&mut self, columns: IndexSet<String>) {
        let orders = [
            (AlertOrder::Need, tr!("what needs a person first")),
            (AlertOrder::Severity, tr!("the most severe first")),
            (AlertOrder::Level, tr!("the emptiest gauge first")),
            (AlertOrder::RunsOut, tr!("the first to run out first")),
            (AlertOrder::Age, tr!("the oldest first")),
            (AlertOrder::Key, tr!("alphabetically")),
            (AlertOrder::State, tr!("waiting, then open, then handled")),
            (AlertOrder::Owner, tr!("alphabetically")),
        ];
        let looks_ahead = self.status().is_some_and(|status| status.short_soon.is_some());
        let orders =
            orders.into_iter().filter(|(order, _)| looks_ahead || *order != AlertOrder::RunsOut);
        let orders = orders.map(|(order, detail)| (Sorting::from(order), detail));
        let columns =
            columns.into_iter().map(|name| (Sorting::Column(name), tr!("in rising order")));
        let entries = orders.chain(columns).map(|(order, detail)| {
            let (label, is_current) = (labels::word(&order), order == self.arrangement.order);
            let choose = move |app: &mut Self| {
                app.rearrange_alerts(|alerts| {
                    (alerts.order, alerts.reverse) = (order.clone(), false)
                })
            };
            Entry::new(label, detail, choose).current(is_current)
        });
        self.open(Menu::new(tr!("Sort by"), entries.collect()));
    }

    pub(super) fn choose_grouping(&mut self) {
        let groupings = self.status().map(|status| status.groupings.clone()).unwrap_or_default();
        let entries = std::iter::once(None).chain(groupings.into_iter().map(Some)).map(|group| {
            let label = group.clone().unwrap_or_else(|| tr!("no groups"));
            let is_current = group == self.arrangement.group;
            let choose = move |app: &mut Self| {
                app.rearrange_alerts(|alerts| alerts.group.clone_from(&group))
            };
            Entry::new(label, "", choose).current(is_current)
        });
        self.open(Menu::new(tr!("Group by"), entries.collect()));
    }

    pub(super) fn list_not_evaluated(&mut self) {
        let request = ask::NotEvaluated { window: Window::first(UNEVALUATED_SHOWN) };
        self.prepare(request, |app, rows| {
            if rows.is_empty() {
                return app.tell(Good, tr!("Every rule could judge every row."));
            }
            let count = app.status().map_or(0, |status| status.not_evaluated);
            app.open(Reader::new(tr!("{count} not evaluated", count), move |width| {
                let lines = rows.iter().flat_map(|row| {
                    let subject = spans![Plain.bold(&row.key), gap(2), Data.ink(&row.rule), gap(2)];
                    hang(subject, Muted.ink(&row.reason), width)
                });
                lines.collect()
            }));
        });
    }

    pub(super) fn toggle_pause(&mut self) {
        let Some(status) = self.status() else { return };
        let dispatch = status.dispatch.clone();
        let paused = !dispatch.paused && !dispatch.doubtful;
        let mut body: Vec<_> =
            status.warnings.iter().map(|warning| Warn.ink(warning).into()).collect();
        let errand = Errand::new(ask::Pause { paused }, |app, status| match status {
            _ if status.paused => {
                app.tell(Warn, tr!("Paused. Only what a person confirms is sent."))
            }
            _ if status.auto => app.tell(Good, tr!("Automatic dispatch is on.")),
            _ => app.tell(Good, tr!("Resumed.")),
        });
        if paused {
            self.start(errand);
            return;
        }
        let by_hand = tr!("`run --all` and outside agents may send again.");
        body.push(Plain.ink(if dispatch.auto { dispatch_caution() } else { by_hand }).into());
        self.open(Confirm::new(tr!("Resume dispatch"), body, tr!("resume"), errand).by_key_alone());
    }

    pub(super) fn dispatch_once(&mut self) {
        let errand = Errand::new(ask::Dispatch {}, |app, runs| {
            app.show(View::Runs);
            app.tell(Accent, tr!("Runs dispatched: {count}", count = runs.len()));
        });
        let title = tr!("Run one pass of automatic dispatch");
        self.open(Confirm::plain(title, &[dispatch_caution()], tr!("send"), errand).by_key_alone());
    }
}

fn dispatch_caution() -> String {
    tr!("Open alerts are handled with no preview, within the limits of automatic dispatch.")
}
