//! Changing bindings, and undoing changes.

use anyhow::anyhow;

use super::marks::subject;
use crate::console::action::Action;
use crate::console::app::{App, Errand};
use crate::console::dialogs::confirm::Confirm;
use crate::console::dialogs::editor::{Editor, report_lines};
use crate::console::dialogs::form::{Form, required};
use crate::console::dialogs::menu::{Entry, Menu};
use crate::console::dialogs::preview::PreviewDialog;
use crate::console::dialogs::reader::Reader;
use crate::console::look::labels;
use crate::console::look::theme::Tone::*;
use crate::console::panes::candidates::{Traffic, diagram};
use crate::domain::protocol::{BindReport, Selection, StandingRoute, ask};
use crate::support::words::{localized, tr};

impl App {
    pub(super) fn edit_bindings(&mut self) {
        let targets = self.targets();
        let subject = subject(&targets);
        match targets.as_slice() {
            [] => {}
            [only] => self.prepare(ask::Binding { target: only.clone() }, move |app, skills| {
                let seen = vec![(subject.clone(), skills)];
                Editor::open(app, subject, Selection::Keys(targets), Some(seen), None);
            }),
            _ => Editor::open(self, subject, Selection::Keys(targets), None, None),
        }
    }

    /// Each can be edited, and with no skills is removed.
    pub(super) fn standing_routes(&mut self) {
        self.prepare(ask::StandingRoutes {}, |app, routes| {
            let edit = |StandingRoute { object_type, expression, skills }| {
                let label = format!("{object_type}: {expression}");
                Entry::new(label, labels::route(&skills), move |app| {
                    let selection = Selection::Standing {
                        object_type: Some(object_type.clone()),
                        expression: expression.clone(),
                    };
                    let seen = vec![(expression.clone(), skills.clone())];
                    Editor::open(app, expression.clone(), selection, Some(seen), None);
                })
            };
            let mut entries: Vec<Entry> = routes.into_iter().map(edit).collect();
            entries.push(Entry::new(tr!("New standing route"), String::new(), |app| {
                app.bind_where(true)
            }));
            let intro =
                tr!("A row with no binding of its own takes the first of these that fits it.");
            app.open(
                Menu::new(tr!("Standing routes"), entries).intro(vec![Muted.ink(intro).into()]),
            );
        });
    }

    pub(super) fn bind_where(&mut self, is_standing: bool) {
        let shown_type = self.data.bindings.selected().map(|row| row.object_type.clone());
        let object_type = self.bound_type.clone().or(shown_type);
        let example = tr!("column=value, column<3 or an expression");
        let filter =
            if is_standing { String::new() } else { self.data.bindings.nav.filter.clone() };
        let title = if is_standing {
            tr!("New standing route")
        } else {
            tr!("Bind every row that fits a filter or an expression")
        };
        let form = Form::new(title, tr!("go on"), move |_, values| {
            let expression = required(&values[0], tr!("Where"))?.to_owned();
            let object_type = object_type.clone();
            let selection = if is_standing {
                Selection::Standing { object_type, expression: expression.clone() }
            } else {
                Selection::Where { object_type, expression: expression.clone() }
            };
            // A dry run first, so that a mistake in the expression can be mended here.
            let trial = ask::Bind { dry_run: true, ..ask::Bind::of(selection.clone(), Vec::new()) };
            Ok(Some(Errand::new(trial, |app, _| {
                Editor::open(app, expression, selection, None, None)
            })))
        });
        form.field(tr!("Where"), &filter, &example).open(self);
    }

    pub fn report_binding(&mut self, report: BindReport) {
        self.marks.clear();
        self.invalidate();
        if let Some(refresh) = self.top_dialog::<PreviewDialog>().map(PreviewDialog::refresh) {
            self.opening = Some(self.start(refresh));
            return;
        }
        if report.is_unused() {
            return self.tell(Warn, tr!("The route is saved, but nothing will use it today."));
        }
        let (count, key) = (report.rows.len(), self.settings.keymap.label(Action::Refresh));
        let news = match self.is_streaming() {
            true if report.in_state => tr!("Routes changed: {count}.", count),
            false if report.in_state => {
                tr!("Routes changed: {count}. Press {key} to put them to use.", count, key)
            }
            true => tr!("Rows written to the source: {count}. The stream brings them in.", count),
            false => tr!(
                "Rows written to the source: {count}. Press {key} to put them to use.",
                count,
                key
            ),
        };
        self.tell(Good, news);
    }

    pub(super) fn undo(&mut self) {
        let Some(change) = self.data.history.selected().map(|entry| entry.change) else { return };
        self.prepare(ask::Undo { change, reason: None, dry_run: true }, move |app, report| {
            let undo = ask::Undo { change, reason: None, dry_run: false };
            let errand = Errand::new(undo, Self::report_binding);
            let body = report_lines(&report, app.currency(), usize::MAX);
            app.open(Confirm::new(tr!("Undo change {change}", change), body, tr!("undo"), errand));
        });
    }

    pub(super) fn choose_bound_type(&mut self) {
        self.prepare(ask::Network {}, |app, network| {
            let entries =
                network.object_types.into_iter().filter(|kind| kind.bindable).map(|kind| {
                    Entry::new(kind.id.clone(), localized(&kind.name).to_owned(), move |app| {
                        app.bound_type = Some(kind.id.clone());
                        app.marks.clear();
                        app.data.bindings.nav.rearrange(true);
                    })
                });
            app.open(Menu::new(tr!("Object type"), entries.collect()));
        });
    }

    pub(super) fn candidates_at(&mut self) {
        let Some(target) = self.selected_target() else { return };
        let previous = self.status().map_or(1, |status| (status.snapshot - 1).max(1));
        let title = tr!("Candidates of {key}", key = target.key);
        let form = Form::new(title, tr!("show"), move |_, values| {
            let at = values[0].parse().map_err(|_| anyhow!(tr!("write a whole number")))?;
            let request = ask::Candidates { target: target.clone(), at: Some(at) };
            Ok(Some(Errand::new(request, |app, set| {
                let (key, snapshot) = (&set.key, set.snapshot);
                let title = tr!("Candidates of {key} at snapshot {snapshot}", key, snapshot);
                let currency = app.currency().to_owned();
                let lines = move |width| diagram(&set, &Traffic::none(), &currency, width);
                app.open(Reader::new(title, lines));
            })))
        });
        form.field(tr!("Snapshot"), &previous.to_string(), "").open(self);
    }
}
