//! Decisions on runs that wait for a person.

use std::collections::HashSet;

use crate::console::action::Action;
use crate::console::app::{App, Errand, RunScope};
use crate::console::dialogs::batch::{Batch, Item};
use crate::console::dialogs::confirm::Confirm;
use crate::console::dialogs::form::{Form, optional};
use crate::console::dialogs::menu::{Entry, Menu};
use crate::console::dialogs::preview::PreviewDialog;
use crate::console::dialogs::reader::Reader;
use crate::console::look::text::gap;
use crate::console::look::text::prefixed;
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, labels, markup, names, spans};
use crate::console::view::Pane;
use crate::domain::protocol::{
    Decision, Outcome, Reply, Request, RunRecord, Window, ask, short_digest,
};
use crate::support::words::tr;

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
        let head = spans![labels::outcome(run.outcome), gap(2), Plain.bold(&run.key), gap(2)];
        self.announce(prefixed(head, names::result(&run, self.currency())));
    }

    /// The run in the Trace pane, if it has not ended.
    pub(super) fn run_under_way(&self) -> Option<i64> {
        let traced = self.data.traced_run.get()?;
        traced.iter().find(|run| run.outcome == Outcome::Running).map(|run| run.run)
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

    pub fn decide(&mut self, action: Action, record: RunRecord) {
        let title = format!("{} · {}", tr!("run {run}", run = record.run), record.key);
        match action {
            Action::Retry => self.retry(title, record),
            Action::Decide => self.offer_decisions(title, record),
            _ => self.ask_for_reason(action, title, record),
        }
    }

    /// All but a rejection move money or may, so they then wait for the confirming key.
    fn ask_for_reason(&mut self, action: Action, title: String, record: RunRecord) {
        let title = format!("{} · {title}", (action.spec().summary)());
        let mut intro = self.summary(&record);
        if action == Action::Approve && self.status().is_some_and(|status| status.source_changed) {
            let key = self.settings.keymap.label(Action::Refresh);
            let caution =
                tr!("The source has changed since the snapshot. {key} takes that in.", key);
            intro.push(Warn.bold(caution).into());
        }
        if action == Action::Approve {
            let holds = self.status().into_iter().flat_map(|status| &status.dispatch.holds);
            intro.extend(holds.map(|hold| Warn.ink(hold).into()));
        }
        let body = intro.clone();
        let verb = if action == Action::Reject { tr!("reject") } else { tr!("go on") };
        let takes_reply = action == Action::SettleDone && record.lacks_reply();
        let form = Form::new(title.clone(), verb, move |app, values| {
            let mut request = request(action, &record, optional(&values[0]));
            if let (Request::Settle(asked), Some(reply)) =
                (&mut request, values.get(1).and_then(|text| optional(text)))
            {
                asked.reply = Some(crate::support::json::read(reply)?);
            }
            let errand = errand(request);
            if action == Action::Reject {
                return Ok(Some(errand));
            }
            app.open(
                Confirm::new(title.clone(), body.clone(), label(action), errand).by_key_alone(),
            );
            Ok(None)
        });
        let mut form = form.intro(intro).field(tr!("Reason"), "", &tr!("why, for the history"));
        if takes_reply {
            form = form.field(
                tr!("Reply"),
                "",
                &tr!("the lost reply as JSON; empty if you finished the order yourself"),
            );
        }
        form.open(self);
    }

    fn offered(&self, runs: &[RunRecord]) -> Vec<Action> {
        let is_allowed = |decision| runs.iter().any(|run| run.allowed.contains(decision));
        let offered =
            DECISIONS.iter().filter(|(action, decision)| is_allowed(decision) && self.may(*action));
        offered.map(|(action, _)| *action).collect()
    }

    fn offer_decisions(&mut self, title: String, record: RunRecord) {
        let entry = |action: Action| {
            let record = record.clone();
            Entry::new(label(action), (action.spec().summary)(), move |app| {
                app.decide(action, record.clone())
            })
        };
        let entries: Vec<Entry> =
            self.offered(std::slice::from_ref(&record)).into_iter().map(entry).collect();
        if entries.is_empty() {
            return self.tell(Warn, tr!("Somebody else must decide on this run."));
        }
        self.open(Menu::new(title, entries).intro(self.summary(&record)));
    }

    pub(super) fn decide_marked(&mut self, action: Action) {
        self.prepare(ask::Queue { window: Window::ALL }, move |app, rows| {
            let waiting: Vec<RunRecord> = rows.into_iter().filter_map(|row| row.run).collect();
            let marked = waiting.iter().filter(|run| app.marks.contains(&run.target()));
            let offered = app.offered(&marked.cloned().collect::<Vec<_>>());
            if offered.contains(&action) {
                return app.confirm_for_marked(action, &waiting);
            }
            let entry = |action: Action| {
                let waiting = waiting.clone();
                let confirm = move |app: &mut Self| app.confirm_for_marked(action, &waiting);
                Entry::new(label(action), (action.spec().summary)(), confirm)
            };
            let mut entries: Vec<Entry> = offered.into_iter().map(entry).collect();
            let snooze = |app: &mut Self| app.snooze(app.targets());
            entries.push(Entry::new(tr!("snooze"), tr!("Snooze for a while, or wake"), snooze));
            app.open(Menu::new(tr!("{count} marked", count = app.marks.len()), entries));
        });
    }

    /// What is decided for one line of a call in doubt goes for all its lines, marked or not.
    fn confirm_for_marked(&mut self, action: Action, waiting: &[RunRecord]) {
        let (mut items, mut calls) = (Vec::new(), HashSet::new());
        for run in waiting.iter().filter(|run| self.marks.contains(&run.target())) {
            let is_allowed =
                action.decision().is_some_and(|decision| run.allowed.contains(&decision));
            if is_allowed && calls.insert(run.action) {
                let lines: Vec<_> =
                    waiting.iter().filter(|line| line.action == run.action).collect();
                items.push(Item::deciding(run, &lines, request(action, run, None)));
            }
        }
        let caution = (action == Action::Retry).then(resend_caution);
        Batch::confirm(self, (action.spec().summary)(), items, caution, action == Action::Approve);
    }

    /// What is at stake: the part, the amount, and whether it is real.
    fn summary(&self, run: &RunRecord) -> Vec<Line> {
        let action = Plain.bold(names::summary(&run.quote));
        let terms = Warn.bold(run.quote.terms(self.currency()));
        let mut lines = vec![
            spans![labels::backends(self.is_mock()), gap(1), action, gap(2), terms],
            Line::default(),
            spans![labels::outcome(run.outcome), gap(2), Plain.ink(&run.reason)],
        ];
        if run.lines > 1 && run.outcome == Outcome::Unknown {
            let shared = tr!("This goes for all {count} lines of its call.", count = run.lines);
            lines.push(Warn.ink(shared).into());
        }
        lines.push(markup::facts(&run.inputs, &[]));
        lines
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
            Outcome::Unknown => resend_caution(),
            Outcome::Partial => {
                tr!("It goes on from where it stopped. No accepted call is repeated.")
            }
            _ => return PreviewDialog::retry(self, record),
        };
        let mut body = self.summary(&record);
        body.extend([Line::default(), Warn.ink(caution).into()]);
        let resend = errand(request(Action::Retry, &record, None));
        self.open(Confirm::new(title, body, tr!("retry"), resend).by_key_alone());
    }
}

fn resend_caution() -> String {
    tr!(
        "The same call goes out again with the same key. A backend that ignores the key may act twice."
    )
}

fn label(action: Action) -> String {
    action.spec().hint.map(|hint| hint()).unwrap_or_default()
}

fn request(action: Action, record: &RunRecord, reason: Option<String>) -> Request {
    let run = record.run;
    match action {
        Action::Approve => ask::Approve { run, reason, shown: record.ended_at }.into(),
        Action::Reject => ask::Reject { run, reason }.into(),
        Action::Retry => ask::Retry { run, files: Vec::new(), set: Vec::new() }.into(),
        _ => ask::Settle { run, done: action == Action::SettleDone, reason, reply: None }.into(),
    }
}

fn errand(request: Request) -> Errand {
    let report = |app: &mut App, reply| {
        if let Reply::Approve(run) | Reply::Reject(run) | Reply::Retry(run) | Reply::Settle(run) =
            reply
        {
            app.report_run(*run);
        }
    };
    Errand { request, then: Box::new(report) }
}
