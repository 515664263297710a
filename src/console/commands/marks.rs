//! Marks. They are kept by instance, so they outlive sorting, filtering and scrolling.

use crate::console::app::App;
use crate::console::view::View;
use crate::protocol::{Target, Window};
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
        self.last_mark = self.data.nav(self.focus).map(|nav| nav.cursor);
        self.move_in(self.focus, 1);
    }

    /// Asks the engine for the rows, as most of them may lie outside the window held.
    pub(super) fn mark_many(&mut self, marking: Marking) {
        let cursor = self.data.nav(self.focus).map_or(0, |nav| nav.cursor);
        let from = self.last_mark.replace(cursor).unwrap_or(cursor);
        let window = match marking {
            Marking::Range => Window { offset: from.min(cursor) as i64, limit: from.abs_diff(cursor) as i64 + 1 },
            Marking::All | Marking::Invert => Window::ALL,
        };
        if self.view == View::Alerts {
            self.prepare(self.alerts_in(window), move |app, page| {
                app.mark(marking, page.rows.iter().map(|alert| alert.target()));
            });
        } else {
            self.prepare(self.bindings_in(window), move |app, page| {
                app.mark(marking, page.rows.iter().map(|row| Target::new(&row.object_type, &row.key)));
            });
        }
    }

    fn mark(&mut self, marking: Marking, targets: impl Iterator<Item = Target>) {
        if marking == Marking::Invert {
            self.marks = targets.filter(|target| !self.marks.contains(target)).collect();
        } else {
            self.marks.extend(targets);
        }
    }
}

/// Names one target, and counts several.
pub fn subject(targets: &[Target]) -> String {
    match targets {
        [only] => only.key.clone(),
        _ => tr!("{count} marked", count = targets.len()),
    }
}
