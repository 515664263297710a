//! Decisions on runs that wait for a person.

use crate::console::action::Action;
use crate::console::app::{App, Errand, RunScope};
use crate::console::dialogs::confirm::Confirm;
use crate::console::dialogs::form::{Form, optional};
use crate::console::dialogs::menu::{Entry, Menu};
use crate::console::dialogs::preview::PreviewDialog;
use crate::console::dialogs::reader::Reader;
use crate::console::look::text::gap;
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, labels, markup, spans};
use crate::console::view::Pane;
use crate::protocol::{Decision, Outcome, RunRecord, ask, short_digest};
use crate::words::tr;

/// From a run and a reason.
type Request = fn(i64, Option<String>) -> Errand;

/// The ledger says which of these a run allows.
const DECISIONS: [(Action, Decision); 5] = [
    (Action::Approve, Decision::Approve),
    (Action::Reject, Decision::Reject),
    (Action::SettleDone, Decision::SettleDone),
    (Action::SettleNotDone, Decision::SettleNotDone),
    (Action::Retry, Decision::Retry),
];

impl Action {
    pub(super) fn decision(self) -> Option<Decision> {
        DECISIONS.iter().find(|(action, _)| *action == self).map(|(_, decision)| *decision)
    }
}

impl App {
    pub fn report_run(&mut self, run: RunRecord) {
        self.announce(spans![
            labels::outcome(run.outcome),
            gap(2),
            Plain.bold(&run.key),
            gap(2),
            Plain.ink(&run.reason)
        ]);
    }

    /// The run in the Trace pane, if it has not ended.
    pub(super) fn run_under_way(&self) -> Option<i64> {
        self.data
            .traced_run
            .get()?
            .iter()
            .find(|run| run.outcome == Outcome::Running)
            .map(|run| run.run)
    }

    /// The run's own report follows, so there is nothing to say here.
    pub(super) fn cancel_run(&mut self) {
        if let Some(run) = self.run_under_way() {
            self.start(Errand::new(ask::Cancel { run: Some(run) }, |_, ()| {}));
        }
    }

    pub(super) fn show_plan(&mut self) {
        if let Some(run) = self.data.trace.shown.as_ref().map(|(asked, _)| asked.run) {
            self.open(crate::console::dialogs::plan::PlanView { run });
        }
    }

    pub(super) fn show_prompt(&mut self) {
        self.prepare(ask::Prompt {}, |app, prompt| {
            let title = tr!(
                "System prompt · {file} · {digest}",
                file = prompt.file,
                digest = short_digest(&prompt.digest)
            );
            app.open(Reader::text(title, Accent, prompt.text));
        });
    }

    pub(super) fn open_runs(&mut self) {
        let scope = match self.focus {
            Pane::Calls => self.data.calls.selected().map(|call| RunScope::One(call.run)),
            _ => self.selected_target().map(RunScope::Of),
        };
        scope.into_iter().for_each(|scope| self.show_runs(scope));
    }

    pub(super) fn decide(&mut self, action: Action, record: RunRecord) {
        if self.status().is_some_and(|status| status.role < action.spec().access.role()) {
            return self.perform(action);
        }
        let run = record.run;
        let title = format!("{} · {}", tr!("run {run}", run), record.key);
        let (verb, decision): (String, Request) = match action {
            Action::Approve => (tr!("approve"), |run, reason| {
                Errand::new(ask::Approve { run, reason }, Self::report_run)
            }),
            Action::Reject => (tr!("reject"), |run, reason| {
                Errand::new(ask::Reject { run, reason }, Self::report_run)
            }),
            Action::SettleDone => (tr!("it landed"), |run, reason| settlement(run, true, reason)),
            Action::SettleNotDone => {
                (tr!("it did not"), |run, reason| settlement(run, false, reason))
            }
            Action::Retry => return self.retry(title, record),
            _ => return self.offer_decisions(title, record),
        };
        let title = format!("{} · {title}", (action.spec().summary)());
        let form =
            Form::new(title, verb, move |_, values| Ok(Some(decision(run, optional(&values[0])))));
        let mut intro = summary(&record);
        if action == Action::Approve && self.status().is_some_and(|status| status.source_changed) {
            let key = self.settings.keymap.label(Action::Refresh);
            let caution =
                tr!("The source has changed since the snapshot. {key} takes that in.", key);
            intro.push(Warn.bold(caution).into());
        }
        form.intro(intro).field(tr!("Reason"), "", &tr!("why, for the history")).open(self);
    }

    fn offer_decisions(&mut self, title: String, record: RunRecord) {
        let offered = |decision: &Decision| DECISIONS.iter().find(|(_, own)| own == decision);
        let entries = record.allowed.iter().filter_map(offered).map(|&(action, _)| {
            let (spec, record) = (action.spec(), record.clone());
            let label = spec.hint.map(|hint| hint()).unwrap_or_default();
            Entry::new(label, (spec.summary)(), move |app| app.decide(action, record.clone()))
        });
        self.open(Menu::new(title, entries.collect()).intro(summary(&record)));
    }

    fn retry(&mut self, title: String, record: RunRecord) {
        self.prepare(ask::PlanOf { run: record.run }, |app, plan| {
            app.confirm_retry(title, record, plan.is_some())
        });
    }

    fn confirm_retry(&mut self, title: String, record: RunRecord, has_plan: bool) {
        let caution = match record.outcome {
            _ if has_plan => {
                tr!(
                    "The plan goes on from the node that stopped. No node that had an effect is repeated."
                )
            }
            Outcome::Unknown => {
                tr!(
                    "The same call goes out again with the same key. A backend that ignores the key may act twice."
                )
            }
            Outcome::Partial => {
                tr!("It goes on from where it stopped. No accepted call is repeated.")
            }
            _ => return PreviewDialog::retry(self, record),
        };
        let mut body = summary(&record);
        body.extend([Line::default(), Warn.ink(caution).into()]);
        let resend = Errand::new(
            ask::Retry { files: Vec::new(), run: record.run, set: Vec::new() },
            Self::report_run,
        );
        self.open(Confirm::new(title, body, tr!("retry"), resend));
    }
}

fn settlement(run: i64, done: bool, reason: Option<String>) -> Errand {
    Errand::new(ask::Settle { run, done, reason }, App::report_run)
}

fn summary(run: &RunRecord) -> Vec<Line> {
    vec![
        spans![
            labels::outcome(run.outcome),
            gap(2),
            Skill.bold(run.skill.as_deref().unwrap_or_default())
        ],
        Plain.ink(&run.reason).into(),
        markup::json(&run.inputs.clone().into()),
    ]
}
