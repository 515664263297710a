//! Marks. They are kept by instance, so they outlive sorting, filtering and scrolling.

use indexmap::IndexSet;

use crate::console::action::Action;
use crate::console::app::{App, RowId};
use crate::console::dialogs::menu::{Entry, Menu};
use crate::console::list::filtered;
use crate::console::look::theme::Tone::Warn;
use crate::console::view::View;
use crate::domain::protocol::{Alert, BindingRow, Target, Waiting, Window, ask};
use crate::support::words::tr;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Marking {
    Range,
    All,
    Invert,
}

impl App {
    /// The marked instances, or else the one under the cursor.
    pub(super) fn targets(&self) -> Vec<Target> {
        if self.marks.is_empty() {
            self.selected_target().into_iter().collect()
        } else {
            self.marks.iter().cloned().collect()
        }
    }

    pub(super) fn toggle_mark(&mut self) {
        let Some(target) = self.selected_target() else { return };
        if !self.marks.shift_remove(&target) {
            self.marks.insert(target);
        }
        self.last_mark = self.selected_row();
        self.move_in(self.focus, 1);
    }

    fn selected_row(&self) -> Option<RowId> {
        match self.view {
            View::Alerts => self.data.alerts.selected().map(alert_row),
            View::Queue => self.data.queue.selected().map(queue_row),
            _ => self.data.bindings.selected().map(binding_row),
        }
    }

    pub(super) fn mark_many(&mut self, marking: Marking) {
        let Some(here) = self.selected_row() else { return };
        let ends = [self.last_mark.replace(here.clone()).unwrap_or_else(|| here.clone()), here];
        let held: Vec<RowId> = match self.view {
            View::Alerts => self.data.alerts.held().map(|(_, alert)| alert_row(alert)).collect(),
            View::Queue => self.data.queue.held().map(|(_, row)| queue_row(row)).collect(),
            _ => self.data.bindings.held().map(|(_, row)| binding_row(row)).collect(),
        };
        // Only the engine has the rows outside the window held.
        if marking == Marking::Range && held.contains(&ends[0]) {
            self.mark(marking, &ends, &held);
        } else {
            self.with_shown_rows(move |app, rows| app.mark(marking, &ends, &rows));
        }
    }

    /// All that the filter lets pass, in sight or not.
    fn with_shown_rows(&mut self, then: impl FnOnce(&mut Self, Vec<RowId>) + 'static) {
        match self.view {
            View::Alerts => self.prepare(self.alerts_in(Window::ALL), |app, page| {
                then(app, page.rows.iter().map(alert_row).collect());
            }),
            View::Queue => self.prepare(ask::Queue { window: Window::ALL }, |app, rows| {
                let page = filtered(rows, &app.data.queue.nav.filter).unwrap_or_default();
                then(app, page.rows.iter().map(queue_row).collect());
            }),
            _ => self.prepare(self.bindings_in(Window::ALL), |app, page| {
                then(app, page.rows.iter().map(binding_row).collect());
            }),
        }
    }

    /// Nothing acts on a marked row that the filter hides, unless the person says so.
    pub(super) fn ask_about_hidden_marks(&mut self, action: Action) {
        self.with_shown_rows(move |app, rows| {
            let shown: IndexSet<Target> = rows.into_iter().map(|(target, _)| target).collect();
            let shown: IndexSet<Target> = app.marks.intersection(&shown).cloned().collect();
            let (count, marked) = (shown.len(), app.marks.len());
            if count == marked {
                return app.carry_out(action);
            }
            app.typed_ahead.clear();
            let only_shown = Entry::new(tr!("the {count} shown", count), "", move |app| {
                app.marks.clone_from(&shown);
                app.carry_out(action);
            });
            let all = Entry::new(tr!("all {marked}", marked), "", move |app| app.carry_out(action));
            let entries = (count > 0).then_some(only_shown).into_iter().chain([all]).collect();
            let hidden = marked - count;
            let intro =
                tr!("The filter hides {hidden} of the {marked} marked rows.", hidden, marked);
            app.open(Menu::new(tr!("Act on which?"), entries).intro(vec![Warn.ink(intro).into()]));
        });
    }

    fn mark(&mut self, marking: Marking, ends: &[RowId; 2], rows: &[RowId]) {
        let is_end = |row: &RowId| ends.contains(row);
        let rows = match (marking, rows.iter().position(is_end).zip(rows.iter().rposition(is_end)))
        {
            (Marking::Range, Some((first, last))) => &rows[first..=last],
            (Marking::Range, None) => &[],
            (Marking::All | Marking::Invert, _) => rows,
        };
        let targets = rows.iter().map(|(target, _)| target.clone());
        if marking == Marking::Invert {
            self.marks = targets.filter(|target| !self.marks.contains(target)).collect();
        } else {
            self.marks.extend(targets);
        }
    }
}

fn alert_row(alert: &Alert) -> RowId {
    (alert.target(), Some(alert.id))
}

fn queue_row(row: &Waiting) -> RowId {
    (row.target(), row.run.as_ref().map(|run| run.run))
}

fn binding_row(row: &BindingRow) -> RowId {
    (Target::new(&row.object_type, &row.key), None)
}

/// Names one target, and counts several.
pub fn subject(targets: &[Target]) -> String {
    match targets {
        [only] => only.key.clone(),
        _ => tr!("{count} marked", count = targets.len()),
    }
}
