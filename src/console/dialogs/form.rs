//! A few labelled inputs. If the engine refuses them, the form stays open with what was typed.

use anyhow::Result;
use crossterm::event::KeyCode;
use unicode_width::UnicodeWidthStr;

use super::field::Field;
use super::{Dialog, Flow, Sheet};
use crate::console::app::{App, Errand};
use crate::console::chrome::Hint;
use crate::console::event::{Input, Ticket};
use crate::console::keys::Key;
use crate::console::look::figures::spinner;
use crate::console::look::text::{fit, gap, paragraphs, prefixed, wrap};
use crate::console::look::theme::Tone;
use crate::console::look::{Line, spans};
use crate::support::words::tr;

/// Gets the trimmed values, in order. With no errand the form closes at once.
type Submit = Box<dyn Fn(&mut App, &[String]) -> Result<Option<Errand>>>;

pub struct Form {
    ticket: Ticket,
    title: String,
    verb: String,
    intro: Vec<Line>,
    fields: Vec<(String, Field)>,
    focus: usize,
    submit: Submit,
    busy: bool,
    error: Option<String>,
}

impl Form {
    pub fn new(
        title: String,
        verb: String,
        submit: impl Fn(&mut App, &[String]) -> Result<Option<Errand>> + 'static,
    ) -> Self {
        let (ticket, intro, fields, submit) =
            (Ticket::default(), Vec::new(), Vec::new(), Box::new(submit));
        Self { ticket, title, verb, intro, fields, focus: 0, submit, busy: false, error: None }
    }

    pub fn intro(mut self, lines: impl IntoIterator<Item = Line>) -> Self {
        self.intro.extend(lines);
        self
    }

    pub fn says(self, text: String) -> Self {
        self.intro([Tone::Plain.ink(text).into()])
    }

    pub fn field(mut self, label: String, proposal: &str, placeholder: &str) -> Self {
        self.fields.push((label, Field::proposing(proposal).placeholder(placeholder)));
        self
    }

    pub fn open(mut self, app: &mut App) {
        self.ticket = app.ticket();
        self.move_focus(0);
        app.open_as(self.ticket, self);
    }

    fn move_focus(&mut self, by: isize) {
        self.focus =
            (self.focus as isize + by).rem_euclid(self.fields.len().max(1) as isize) as usize;
        for (place, (_, field)) in self.fields.iter_mut().enumerate() {
            field.focus(place == self.focus);
        }
    }

    fn send(&mut self, app: &mut App) -> Flow {
        let values: Vec<String> =
            self.fields.iter().map(|(_, field)| field.text().trim().to_owned()).collect();
        let errand = match (self.submit)(app, &values) {
            Ok(Some(errand)) => errand,
            Ok(None) => return Flow::Close,
            Err(error) => return self.refused(&error),
        };
        (self.busy, self.error) = (true, None);
        let ticket = self.ticket;
        app.work(errand.request, move |app, reply| match reply {
            Ok(reply) => {
                app.with_layer(ticket, |_, _| Flow::Close);
                (errand.then)(app, reply);
            }
            Err(error) if app.is_open(ticket) => {
                app.with_dialog(ticket, |form: &mut Self, _| form.refused(&error))
            }
            Err(error) => app.fail(&error),
        });
        Flow::Stay
    }

    fn refused(&mut self, error: &anyhow::Error) -> Flow {
        (self.busy, self.error) = (false, Some(format!("{error:#}")));
        Flow::Stay
    }
}

impl Dialog for Form {
    fn type_in(&mut self, input: &Input, app: &mut App) -> Flow {
        match input {
            Input::Key(Key { code: KeyCode::Esc, .. }) => return Flow::Close,
            Input::Key(Key { code: KeyCode::PageUp | KeyCode::PageDown, .. }) => return Flow::Pass,
            _ if self.busy => {}
            Input::Key(Key { code: KeyCode::Enter, .. }) => return self.send(app),
            Input::Key(Key { code: KeyCode::Tab | KeyCode::Down, .. }) => self.move_focus(1),
            Input::Key(Key { code: KeyCode::BackTab | KeyCode::Up, .. }) => self.move_focus(-1),
            _ => {
                if self.fields.get_mut(self.focus).is_some_and(|(_, field)| field.edit(input)) {
                    self.error = None;
                }
            }
        }
        Flow::Stay
    }

    fn sheet(&self, app: &App, width: usize, _height: usize) -> Sheet<'_> {
        let mut sheet = Sheet::new(&self.title, Tone::Accent);
        sheet.lines = self.intro.iter().flat_map(|line| wrap(line.clone(), width)).collect();
        if !self.intro.is_empty() {
            sheet.blank();
        }
        let label_width =
            self.fields.iter().map(|(label, _)| label.width()).max().unwrap_or(0).min(width / 2);
        for (label, field) in &self.fields {
            sheet.input(field_label(label, label_width, field), field);
        }
        if let Some(error) = &self.error {
            sheet.blank();
            sheet.lines.extend(paragraphs(Tone::Bad, &format!("✗ {error}"), width));
        }
        if self.busy {
            sheet.blank();
            sheet.lines.push(spans![spinner(app.now), gap(1), Tone::Muted.ink(tr!("Working…"))]);
        } else {
            sheet.hints.push(Hint::fixed(KeyCode::Enter, self.verb.clone()));
            sheet.hints.extend(
                (self.fields.len() > 1).then(|| Hint::fixed(KeyCode::Tab, tr!("next field"))),
            );
        }
        sheet.hints.push(Hint::fixed(KeyCode::Esc, tr!("close")));
        sheet
    }
}

pub fn field_label(label: &str, width: usize, field: &Field) -> Line {
    match field.has_focus() {
        true => prefixed(fit(Tone::Accent.bold(label), width), Tone::Accent.bold(" › ")),
        false => prefixed(fit(Tone::Muted.ink(label), width), gap(3)),
    }
}

/// A value that may be left blank.
pub fn optional(value: &str) -> Option<String> {
    (!value.is_empty()).then(|| value.to_owned())
}

pub fn required(value: &str, label: String) -> Result<&str> {
    anyhow::ensure!(!value.is_empty(), tr!("{label} must be filled in", label));
    Ok(value)
}
