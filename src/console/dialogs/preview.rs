//! The exact call for one instance, before it is sent.

use super::form::Form;
use super::{Dialog, Flow, Sheet};
use crate::console::action::Action;
use crate::console::app::{App, Errand};
use crate::console::chrome::Hint;
use crate::console::event::Ticket;
use crate::console::look::text::{LABEL_WIDTH, abridge, beside, gap, hang, label, labelled, wrap};
use crate::console::look::theme::Tone::{self, *};
use crate::console::look::{Line, figures, labels, markup, spans};
use crate::protocol::{InputValue, Outcome, Preview, RunRecord, ask, text_of};
use crate::words::tr;

pub struct PreviewDialog {
    ticket: Ticket,
    asked: ask::Preview,
    preview: Preview,
    /// It was opened from an unresolved alert, and is moot if that resolves first.
    alerted: bool,
    /// The run that this is a retry of.
    retried: Option<i64>,
}

impl PreviewDialog {
    pub fn open(app: &mut App, asked: ask::Preview) {
        let alerted = app.is_on_live_alert();
        Self::load(app, asked, alerted, None);
    }

    /// For a run that failed or lacks an input. What a person set for it is kept, and the rest is worked out afresh.
    pub fn retry(app: &mut App, record: RunRecord) {
        app.prepare(ask::SetByHand { run: record.run }, move |app, set| {
            Self::load(
                app,
                ask::Preview { target: record.target(), skill: record.skill, set },
                true,
                Some(record.run),
            );
        });
    }

    fn load(app: &mut App, asked: ask::Preview, alerted: bool, retried: Option<i64>) {
        app.prepare(asked.clone(), move |app, preview| {
            let ticket = app.ticket();
            let dialog = Self { ticket, asked, preview, alerted, retried };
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

    pub fn sendable_key(&self) -> Option<String> {
        self.can_send().then(|| self.asked.target.key.clone())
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
            app.with_dialog(ticket, |dialog: &mut Self, app| {
                let warned_of = dialog.rival().map(|earlier| earlier.run);
                (dialog.asked, dialog.preview) = (asked, preview);
                if dialog.rival().is_some_and(|earlier| Some(earlier.run) != warned_of) {
                    app.typed_ahead.clear();
                }
                Flow::Stay
            });
        })
    }

    fn pick(&self, by: isize, app: &mut App) {
        let candidates = &self.preview.candidates.candidates;
        if candidates.len() > 1 {
            let current = candidates
                .iter()
                .position(|c| Some(&c.skill) == self.preview.skill.as_ref())
                .unwrap_or(0);
            let next =
                &candidates[(current as isize + by).rem_euclid(candidates.len() as isize) as usize];
            let asked = ask::Preview {
                target: self.asked.target.clone(),
                skill: Some(next.skill.clone()),
                set: vec![],
            };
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
            target,
            again: after.is_some(),
            skill,
            set,
            expect,
            after,
            alerted: self.alerted,
            dry_run: false,
        };
        app.start(Errand::new(run, App::report_run));
    }

    fn skills(&self, width: usize) -> Vec<Line> {
        let set = &self.preview.candidates;
        let mut lines = Vec::new();
        for candidate in &set.candidates {
            if Some(&candidate.skill) == self.preview.skill.as_ref() {
                lines.push(spans![
                    Good.ink("● "),
                    Skill.bold(&candidate.skill),
                    gap(1),
                    Muted.ink(&candidate.version)
                ]);
                let height = if width > 70 { 2 } else { 1 };
                lines.extend(beside(
                    gap(2),
                    abridge(
                        Muted.ink(&candidate.description).into(),
                        width.saturating_sub(2),
                        height,
                    ),
                ));
            } else {
                lines.push(spans![Muted.ink("○ "), Plain.ink(&candidate.skill)]);
            }
        }
        for excluded in &set.excluded {
            lines.extend(hang(
                Bad.ink("✗ "),
                spans![Plain.ink(&excluded.skill), gap(2), Muted.ink(&excluded.reason)],
                width,
            ));
        }
        lines
    }

    fn hints(&self, app: &App) -> Vec<Hint> {
        let verb = match self.preview.outcome {
            Outcome::NeedsApproval => tr!("ask for approval"),
            _ if self.rival().is_some() => tr!("send again"),
            _ => tr!("send"),
        };
        let hints = [
            (self.can_send() && !app.is_read_only(), Action::Confirm, verb),
            (!self.editable().is_empty(), Action::EditInputs, tr!("edit inputs")),
            (self.preview.candidates.candidates.len() > 1, Action::Next, tr!("next candidate")),
            (true, Action::Back, tr!("cancel")),
        ];
        hints
            .into_iter()
            .filter(|(shown, ..)| *shown)
            .map(|(_, action, label)| Hint::of(app, action, label))
            .collect()
    }
}

impl Dialog for PreviewDialog {
    fn act(&mut self, action: Action, app: &mut App) -> Flow {
        match action {
            Action::Confirm if self.can_send() && !app.is_read_only() => {
                self.send(app);
                return Flow::Close;
            }
            Action::Next => self.pick(1, app),
            Action::Previous => self.pick(-1, app),
            Action::EditInputs => self.form().into_iter().for_each(|form| form.open(app)),
            _ => return Flow::Pass,
        }
        Flow::Stay
    }

    fn width(&self) -> u16 {
        100
    }

    fn sheet(&self, app: &App, width: usize, _height: usize) -> Sheet<'_> {
        let preview = &self.preview;
        let tone = match preview.outcome {
            Outcome::Previewed if self.rival().is_none() => Accent,
            Outcome::Blocked => Bad,
            _ => Warn,
        };
        let title = tr!(
            "Handle {key} · {name}",
            key = preview.candidates.key,
            name = preview.candidates.name
        );
        let mut sheet = Sheet::new(title, tone);
        let inner = width.saturating_sub(LABEL_WIDTH);
        if let Some(earlier) = self.rival() {
            sheet.lines.extend(hang(
                Warn.bold("! "),
                Warn.ink(earlier_warning(earlier, app)),
                width,
            ));
        }
        for warning in &preview.warnings {
            sheet.lines.extend(hang(Warn.bold("! "), Warn.ink(warning), width));
        }
        if preview.outcome != Outcome::Previewed {
            sheet.lines.extend(hang(
                spans![labels::outcome(preview.outcome), gap(2)],
                Plain.ink(&preview.reason),
                width,
            ));
        }
        if preview.by_model && self.can_send() {
            let caveat = tr!(
                "The model decides. If it proposes another call than this, that one waits for approval."
            );
            sheet.lines.extend(wrap(Muted.ink(caveat), width));
        }
        if app.is_read_only() {
            sheet.lines.push(Warn.ink(tr!("This console is read-only.")).into());
        }
        let mut section = |name: String, lines: Vec<Line>| {
            if !lines.is_empty() && !sheet.lines.is_empty() {
                sheet.blank();
            }
            sheet.lines.extend(beside(label(&name), lines));
        };
        section(tr!("Skill"), self.skills(inner));
        if let Some(call) = &preview.call {
            let badge = labels::backends(app.status().is_some_and(|status| status.mock));
            let request = Plain.bold(format!("{} {}", call.method, call.path));
            let arrow = if call.backend.is_empty() { "" } else { " → " };
            let mut lines = wrap(
                spans![request, Muted.ink(arrow), Data.ink(&call.backend), gap(2), badge],
                inner,
            );
            lines.extend(markup::json_block(&call.body, inner));
            section(tr!("Call"), lines);
        }
        section(
            tr!("Editable"),
            self.editable().iter().flat_map(|input| input_line(input, inner)).collect(),
        );
        section(
            tr!("Arithmetic"),
            preview
                .arithmetic
                .iter()
                .flat_map(|line| markup::working(&line.to_string(), inner))
                .collect(),
        );
        sheet.hints = self.hints(app);
        sheet
    }
}

fn earlier_warning(earlier: &RunRecord, app: &App) -> String {
    let (run, actor) = (earlier.run, &earlier.actor);
    let age = figures::age(app.now.since(earlier.started_at));
    if earlier.outcome.is_fine() {
        tr!(
            "Already handled by {actor}, {age} ago (run {run}). Sending again is a second action.",
            actor,
            age,
            run
        )
    } else {
        tr!(
            "Run {run} has this in hand: {outcome}.",
            run,
            outcome = labels::outcome(earlier.outcome).content
        )
    }
}

fn input_line(input: &InputValue, width: usize) -> Vec<Line> {
    let value: (Tone, String) =
        if input.value.is_null() { (Bad, tr!("missing")) } else { (Warn, text_of(&input.value)) };
    let line = spans![
        Data.ink(&input.name),
        Muted.ink(" = "),
        value.0.bold(value.1),
        gap(3),
        Muted.ink(limits(input))
    ];
    wrap(line, width)
}

fn limits(input: &InputValue) -> String {
    match (&input.min, &input.max) {
        _ if !input.choices.is_empty() => {
            input.choices.iter().map(text_of).collect::<Vec<_>>().join(" | ")
        }
        (Some(min), Some(max)) => format!("{}, {min} – {max}", input.kind),
        (Some(min), None) => format!("{}, ≥ {min}", input.kind),
        (None, Some(max)) => format!("{}, ≤ {max}", input.kind),
        (None, None) => input.kind.clone(),
    }
}

/// Only what the person changes is set, so the rest is still computed. A blank gives an input back.
fn inputs_form(
    title: String,
    verb: String,
    inputs: Vec<InputValue>,
    already_set: Vec<(String, String)>,
    errand: impl Fn(Vec<(String, String)>) -> Errand + 'static,
) -> Form {
    let shown = inputs.clone();
    let form = Form::new(title, verb, move |_, values| {
        let is_set = |(input, value): &(&InputValue, &String)| {
            let earlier = already_set.iter().any(|(name, _)| *name == input.name);
            !value.is_empty() && (earlier || **value != text_of(&input.value))
        };
        let set = inputs
            .iter()
            .zip(values)
            .filter(is_set)
            .map(|(input, value)| (input.name.clone(), value.clone()));
        Ok(Some(errand(set.collect())))
    });
    shown.iter().fold(form, |form, input| {
        let limits = labelled(&input.name, Muted.ink(limits(input)), usize::MAX);
        form.intro(limits).field(input.name.clone(), &text_of(&input.value), "")
    })
}
