//! The model's advice in a preview. It arrives in its own time, and never changes the call that is shown.

use super::PreviewDialog;
use crate::console::app::App;
use crate::console::event::Ticket;
use crate::console::look::text::{abridge, beside};
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, spans};
use crate::domain::protocol::{ModelAdvice, ask, text_of};
use crate::support::words::tr;

/// Unless details are shown. The call must stay in sight.
const MOST_LINES: usize = 4;

pub enum Advice {
    NotAsked,
    Asked(Ticket),
    Given(Box<ModelAdvice>),
    Failed(String),
}

impl Advice {
    pub fn given(&self) -> Option<&ModelAdvice> {
        if let Self::Given(advice) = self { Some(advice) } else { None }
    }
}

impl PreviewDialog {
    pub(super) fn ask_for_advice(&mut self, app: &mut App) {
        self.stop_asking(app);
        let has_choice = !self.preview.candidates.candidates.is_empty();
        if !self.preview.by_model || !has_choice || app.is_read_only() {
            return;
        }
        let (dialog, target) = (self.ticket, self.asked.target.clone());
        self.advice = Advice::Asked(app.ask(ask::Advise { target }, move |app, answer| {
            app.update_dialog(dialog, |dialog: &mut Self, _| {
                dialog.advice = match answer {
                    Ok(advice) => Advice::Given(Box::new(advice)),
                    Err(error) => Advice::Failed(format!("{error:#}")),
                };
            });
        }));
    }

    /// Nobody would read the answer, and it costs tokens.
    pub(super) fn stop_asking(&mut self, app: &mut App) {
        if let Advice::Asked(ticket) = std::mem::replace(&mut self.advice, Advice::NotAsked) {
            app.cancel(ticket);
        }
    }

    pub fn awaits_advice(&self) -> bool {
        matches!(self.advice, Advice::Asked(_))
    }

    /// The preview of what the model advises, unless that is the one on screen.
    pub(super) fn other_advice(&self) -> Option<ask::Preview> {
        let ModelAdvice { skill, inputs, .. } = self.advice.given()?;
        let set = Vec::from_iter(inputs.iter().map(|(name, value)| (name.clone(), text_of(value))));
        let is_shown = |(name, value): &(String, String)| {
            let mut shown = self.preview.inputs.iter();
            shown.any(|input| input.name == *name && text_of(&input.value) == *value)
        };
        let agrees = *skill == self.preview.skill && set.iter().all(is_shown);
        let target = self.asked.target.clone();
        (skill.is_some() && !agrees).then(|| ask::Preview { target, skill: skill.clone(), set })
    }

    pub(super) fn take_advice(&self, app: &mut App) {
        if let Some(asked) = self.other_advice() {
            app.opening = Some(app.start(Self::revision(self.ticket, asked)));
        }
    }

    pub(super) fn advice_lines(&self, app: &App, width: usize) -> Vec<Line> {
        let (verdict, reason) = match &self.advice {
            Advice::NotAsked => return Vec::new(),
            Advice::Asked(_) => (Muted.ink(tr!("The model is being asked for its advice.")), ""),
            Advice::Failed(why) => (Warn.bold(tr!("There is no advice.")), why.as_str()),
            Advice::Given(advice) => {
                let verdict = match self.other_advice() {
                    Some(other) => {
                        let set = other.set.iter().map(|(name, value)| format!("{name} {value}"));
                        let choice = Vec::from_iter(other.skill.clone().into_iter().chain(set));
                        Warn.bold(tr!("The model advises {choice}.", choice = choice.join(", ")))
                    }
                    None if advice.skill.is_some() => Good.bold(tr!("The model agrees.")),
                    None => Bad.bold(tr!("The model advises sending nothing.")),
                };
                (verdict, advice.reason.as_str())
            }
        };
        let most = if app.detailed { usize::MAX } else { MOST_LINES };
        let words = spans![verdict, Plain.ink(format!(" {reason}"))];
        beside(Accent.bold("» "), abridge(words, width.saturating_sub(2), most))
    }
}
