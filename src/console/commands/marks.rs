//! Marks. They are kept by instance, so they outlive sorting, filtering and scrolling.

use crate::console::app::{App, RowId};
use crate::console::view::View;
use crate::protocol::{Alert, BindingRow, Target, Window};
use crate::words::tr;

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
            _ => self.data.bindings.selected().map(binding_row),
        }
    }

    pub(super) fn mark_many(&mut self, marking: Marking) {
        let Some(here) = self.selected_row() else { return };
        let ends = [self.last_mark.replace(here.clone()).unwrap_or_else(|| here.clone()), here];
        let held: Vec<RowId> = match self.view {
            View::Alerts => self.data.alerts.held().map(|(_, alert)| alert_row(alert)).collect(),
            _ => self.data.bindings.held().map(|(_, row)| binding_row(row)).collect(),
        };
        // Only the engine has the rows outside the window held.
        if marking == Marking::Range && held.contains(&ends[0]) {
            self.mark(marking, &ends, &held);
        } else if self.view == View::Alerts {
            self.prepare(self.alerts_in(Window::ALL), move |app, page| {
                app.mark(marking, &ends, &page.rows.iter().map(alert_row).collect::<Vec<_>>());
            });
        } else {
            self.prepare(self.bindings_in(Window::ALL), move |app, page| {
                app.mark(marking, &ends, &page.rows.iter().map(binding_row).collect::<Vec<_>>());
            });
        }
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
