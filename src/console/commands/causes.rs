//! One remedy for all the alerts that have the same cause.

use crate::console::action::Action;
use crate::console::app::App;
use crate::console::dialogs::batch::Batch;
use crate::console::dialogs::editor::Editor;
use crate::console::dialogs::menu::{Entry, Menu};
use crate::console::look::Line;
use crate::console::look::theme::Tone::*;
use crate::console::panes::overview::remedy;
use crate::console::view::View;
use crate::domain::protocol::{Cause, Remedy, Selection};
use crate::support::words::tr;

const KEYS_LISTED: usize = 48;

impl App {
    pub(super) fn mend(&mut self) {
        let Some(cause) = self.data.causes.selected().cloned() else { return };
        let count = cause.targets.len();
        let mut keys: Vec<String> =
            cause.targets.iter().take(KEYS_LISTED).map(|target| target.key.clone()).collect();
        if count > KEYS_LISTED {
            keys.push(tr!("and {count} more", count = count - KEYS_LISTED));
        }
        let intro =
            vec![Plain.bold(&cause.why).into(), Line::default(), Muted.ink(keys.join("  ")).into()];

        let (needs, detail) = match cause.remedy {
            Remedy::Bind => (Action::EditBindings, tr!("Edit the bindings of all {count}", count)),
            Remedy::Retry | Remedy::Rush => {
                (Action::HandleAll, tr!("Preview the calls of all {count}", count))
            }
            Remedy::Decide => (Action::Decide, tr!("Decide on all {count}", count)),
        };
        let mut entries = Vec::new();
        if self.may(needs) {
            let cause = cause.clone();
            entries.push(Entry::new(remedy(cause.remedy), detail, move |app| {
                app.apply_remedy(&cause)
            }));
        }
        let detail = tr!("Go to their list, with them marked");
        entries.push(Entry::new(tr!("show"), detail, move |app| app.show_marked(&cause)));
        self.open(Menu::new(tr!("Alerts: {count}", count), entries).intro(intro));
    }

    fn apply_remedy(&mut self, cause: &Cause) {
        let targets = cause.targets.clone();
        match cause.remedy {
            Remedy::Bind => {
                let subject = super::marks::subject(&targets);
                let proposal = Some(cause.skills.clone());
                Editor::open(self, subject, Selection::Keys(targets), None, proposal);
            }
            Remedy::Retry | Remedy::Rush => Batch::handle(self, targets),
            Remedy::Decide => {
                self.show_marked(cause);
                self.decide_marked(Action::Decide);
            }
        }
    }

    fn show_marked(&mut self, cause: &Cause) {
        if cause.remedy == Remedy::Decide {
            self.show(View::Queue);
            self.set_filter(String::new());
        } else {
            self.show(View::Alerts);
            let filter = if cause.remedy == Remedy::Rush { "" } else { "stage=blocked,failed" };
            self.set_filter(filter.to_owned());
        }
        self.marks = cause.targets.iter().cloned().collect();
    }
}
