//! Asks before a risky errand. The focus starts on Cancel.

use super::{Dialog, Flow, Sheet};
use crate::console::action::Action;
use crate::console::app::{App, Errand};
use crate::console::chrome::Hint;
use crate::console::look::text::{fit_right, gap, wrap};
use crate::console::look::theme::Tone;
use crate::console::look::{Line, spans};
use crate::support::words::tr;

pub struct Confirm {
    title: String,
    body: Vec<Line>,
    verb: String,
    errand: Option<Errand>,
    on_verb: bool,
    has_buttons: bool,
}

impl Confirm {
    pub fn new(title: String, body: Vec<Line>, verb: String, errand: Errand) -> Self {
        Self { title, body, verb, errand: Some(errand), on_verb: false, has_buttons: true }
    }

    /// With a line for each sentence.
    pub fn plain(title: String, sentences: &[String], verb: String, errand: Errand) -> Self {
        let body = sentences.iter().map(|sentence| Tone::Plain.ink(sentence).into());
        Self::new(title, body.collect(), verb, errand)
    }

    /// For what moves money, or cannot be undone: no run of `tab` and `enter` confirms it.
    pub fn by_key_alone(self) -> Self {
        Self { has_buttons: false, ..self }
    }
}

impl Dialog for Confirm {
    fn act(&mut self, action: Action, app: &mut App) -> Flow {
        match action {
            Action::Next | Action::Previous if self.has_buttons => {
                self.on_verb = !self.on_verb;
                Flow::Stay
            }
            Action::Choose if !self.on_verb => Flow::Close,
            Action::Choose | Action::Confirm => {
                if let Some(errand) = self.errand.take() {
                    app.start(errand);
                }
                Flow::Close
            }
            _ => Flow::Pass,
        }
    }

    fn sheet(&self, app: &App, width: usize, _height: usize) -> Sheet<'_> {
        let mut sheet = Sheet::new(&self.title, Tone::Warn);
        sheet.lines = self.body.iter().flat_map(|line| wrap(line.clone(), width)).collect();
        let button = |text: &str, tone: Tone, focused| match focused {
            true => tone.badge(text),
            false => Tone::Muted.ink(format!(" {text} ")),
        };
        let cancel = button(&tr!("cancel"), Tone::Accent, !self.on_verb);
        if self.has_buttons {
            sheet.blank();
            let buttons = spans![cancel, gap(2), button(&self.verb, Tone::Warn, self.on_verb)];
            sheet.lines.push(fit_right(buttons, width));
        }
        // What is confirmed may itself be a cancellation.
        let leave = if self.has_buttons { tr!("cancel") } else { tr!("close") };
        sheet.hints = vec![
            Hint::of(app, Action::Confirm, self.verb.clone()),
            Hint::of(app, Action::Back, leave),
        ];
        sheet
    }
}
