//! The exact call for one instance, before it is sent.

mod advice;
mod sheet;

use self::advice::Advice;
pub use self::sheet::outdated_warning;
use super::editor::Editor;
use super::form::Form;
use super::inputs::inputs_form;
use super::{Dialog, Flow, Sheet};
use crate::console::action::Action;
use crate::console::app::{App, Errand};
use crate::console::event::Ticket;
use crate::domain::protocol::{InputValue, Outcome, Preview, RunRecord, Selection, ask};
use crate::support::words::{nearest, tr};

pub struct PreviewDialog {
    ticket: Ticket,
    asked: ask::Preview,
    preview: Preview,
    /// It was opened from an unresolved alert, and is moot if that resolves first.
    alerted: bool,
    /// The run that this is a retry of.
    retried: Option<i64>,
    /// Among the skills that could be bound, the one picked.
    remedy: usize,
    advice: Advice,
}

impl PreviewDialog {
    pub fn open(app: &mut App, asked: ask::Preview) {
        let alerted = app.is_on_live_alert();
        Self::load(app, asked, alerted, None);
    }

    /// For a run that failed or lacks an input. What a person set for it is kept, and the rest is worked out afresh.
    pub fn retry(app: &mut App, record: RunRecord) {
        app.prepare(ask::SetByHand { run: record.run }, move |app, set| {
            let asked = ask::Preview { target: record.target(), skill: record.skill, set };
            Self::load(app, asked, true, Some(record.run));
        });
    }

    fn load(app: &mut App, asked: ask::Preview, alerted: bool, retried: Option<i64>) {
        app.prepare(asked.clone(), move |app, preview| {
            let ticket = app.ticket();
            let advice = Advice::NotAsked;
            let mut dialog = Self { ticket, asked, preview, alerted, retried, remedy: 0, advice };
            dialog.ask_for_advice(app);
            // Keys typed before the warning was on screen are no answer to it.
            if dialog.rival().is_some() {
                app.typed_ahead.clear();
            }
            let form = dialog
                .form()
                .filter(|_| retried.is_some() && dialog.preview.outcome == Outcome::NeedsInput);
            app.open_as(ticket, dialog);
            if let Some(form) = form {
                form.open(app);
            }
        });
    }

    /// An earlier run to warn of. The one being retried is none.
    fn rival(&self) -> Option<&RunRecord> {
        let is_retried =
            |run: &RunRecord| Some(run.run) == self.retried && run.outcome == Outcome::NeedsInput;
        self.preview.earlier.as_ref().filter(|earlier| !is_retried(earlier))
    }

    /// For the tour, which waits for the model's advice.
    pub fn sendable_key(&self) -> Option<String> {
        let is_ready = self.can_send() && !self.awaits_advice();
        is_ready.then(|| self.asked.target.key.clone())
    }

    fn can_send(&self) -> bool {
        matches!(self.preview.outcome, Outcome::Previewed | Outcome::NeedsApproval)
    }

    fn editable(&self) -> Vec<InputValue> {
        self.preview.inputs.iter().filter(|input| input.editable).cloned().collect()
    }

    /// Previews something else in the dialog of this ticket.
    fn revision(ticket: Ticket, asked: ask::Preview) -> Errand {
        Errand::new(asked.clone(), move |app, preview| {
            app.update_dialog(ticket, |dialog: &mut Self, app| {
                let warned_of = dialog.rival().map(|earlier| earlier.run);
                let is_newer = preview.candidates.snapshot != dialog.preview.candidates.snapshot;
                (dialog.asked, dialog.preview) = (asked, preview);
                if is_newer {
                    dialog.ask_for_advice(app);
                }
                if dialog.rival().is_some_and(|earlier| Some(earlier.run) != warned_of) {
                    app.typed_ahead.clear();
                }
            });
        })
    }

    /// Where nothing qualifies: the skills that would, a misspelt one's likely meaning first.
    fn remedies(&self) -> Vec<&str> {
        let set = &self.preview.candidates;
        let misses =
            set.near_misses.iter().filter(|miss| miss.would_qualify && set.candidates.is_empty());
        let mut skills: Vec<&str> = misses.map(|miss| miss.skill.as_str()).collect();
        let meant = set
            .excluded
            .iter()
            .find_map(|excluded| nearest(&excluded.skill, skills.iter().copied()));
        skills.sort_by_key(|skill| Some(*skill) != meant);
        skills
    }

    fn can_bind(&self, app: &App) -> bool {
        self.preview.candidates.candidates.is_empty() && app.may(Action::BindHere)
    }

    fn bind(&self, app: &mut App) {
        let target = self.asked.target.clone();
        let proposal = self.remedies().get(self.remedy).map(|skill| vec![(*skill).to_owned()]);
        Editor::open(app, target.key.clone(), Selection::Keys(vec![target]), None, proposal);
    }

    /// Takes a new snapshot, and works the call out again from it.
    pub fn refresh(&self) -> Errand {
        let (ticket, asked) = (self.ticket, ask::Preview { skill: None, ..self.asked.clone() });
        Errand::new(ask::Build {}, move |app, _| {
            // Nobody has seen the new call, so no key that is already typed can be its answer.
            app.typed_ahead.clear();
            app.opening = Some(app.start(Self::revision(ticket, asked)));
        })
    }

    fn pick(&mut self, by: isize, app: &mut App) {
        let remedies = self.remedies().len().max(1) as isize;
        self.remedy = (self.remedy as isize + by).rem_euclid(remedies) as usize;
        let candidates = &self.preview.candidates.candidates;
        if candidates.len() > 1 {
            let chosen = self.preview.skill.as_ref();
            let current = candidates.iter().position(|other| Some(&other.skill) == chosen);
            let next = (current.unwrap_or(0) as isize + by).rem_euclid(candidates.len() as isize);
            let skill = Some(candidates[next as usize].skill.clone());
            let asked = ask::Preview { skill, ..ask::Preview::of(self.asked.target.clone()) };
            app.opening = Some(app.start(Self::revision(self.ticket, asked)));
        }
    }

    fn form(&self) -> Option<Form> {
        let (ticket, inputs) = (self.ticket, self.editable());
        let asked = ask::Preview { skill: self.preview.skill.clone(), ..self.asked.clone() };
        (!inputs.is_empty()).then(|| {
            let (title, verb) = (tr!("Inputs for {key}", key = asked.target.key), tr!("preview"));
            let preview = move |set| Self::revision(ticket, ask::Preview { set, ..asked.clone() });
            inputs_form(title, verb, inputs, self.asked.set.clone(), preview)
        })
    }

    fn send(&self, app: &mut App) {
        let ask::Preview { target, skill, set } = self.asked.clone();
        let after = self.preview.earlier.as_ref().map(|earlier| earlier.run);
        let expect = self.preview.fingerprint.clone();
        let run = ask::Run {
            target: target.clone(),
            again: after.is_some(),
            skill,
            set,
            expect,
            decided: true,
            advice: self.advice.given().cloned().map(Box::new),
            after,
            alerted: self.alerted,
            dry_run: false,
        };
        app.start(Errand::new(run, App::report_run));
        app.move_on_from(target);
    }
}

impl Dialog for PreviewDialog {
    fn act(&mut self, action: Action, app: &mut App) -> Flow {
        match action {
            Action::Confirm if self.can_send() && !app.is_read_only() => {
                self.send(app);
                self.stop_asking(app);
                return Flow::Close;
            }
            Action::Back | Action::Decline => {
                self.stop_asking(app);
                return Flow::Close;
            }
            Action::TakeAdvice => self.take_advice(app),
            Action::Next => self.pick(1, app),
            Action::Previous => self.pick(-1, app),
            Action::BindHere if self.can_bind(app) => self.bind(app),
            Action::RefreshHere if app.may(action) => app.opening = Some(app.start(self.refresh())),
            Action::EditInputs => self.form().into_iter().for_each(|form| form.open(app)),
            _ => return Flow::Pass,
        }
        Flow::Stay
    }

    fn width(&self) -> u16 {
        92
    }

    fn sheet(&self, app: &App, width: usize, _height: usize) -> Sheet<'_> {
        sheet::sheet(self, app, width)
    }
}
