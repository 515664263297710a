//! A conversation with an assistant, about the alert that was selected when it opened.

use crossterm::event::KeyCode;

use super::field::Field;
use super::form::{Form, required};
use super::plan::PlanView;
use super::preview::PreviewDialog;
use super::{Dialog, Flow, Sheet};
use crate::console::app::App;
use crate::console::chrome::Hint;
use crate::console::event::{Effect, Input, Ticket};
use crate::console::keys::Key;
use crate::console::look::markdown::markdown;
use crate::console::look::text::{hang, paragraphs};
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, figures, spans};
use crate::domain::protocol::{Ask, AssistantSummary, GivenFile, Plan, Reply, Target, Turn, ask};
use crate::support::words::tr;

const SCROLL_STEP: usize = 5;

pub struct AskPane {
    ticket: Ticket,
    assistants: Vec<AssistantSummary>,
    chosen: usize,
    about: Option<Target>,
    turns: Vec<Turn>,
    /// The question that is with the assistant.
    pending: Option<String>,
    starts_anew: bool,
    shows_trace: bool,
    /// Lines from the end of the conversation.
    scrolled: usize,
    /// How far it could scroll when it was last drawn.
    overflow: std::cell::Cell<usize>,
    question: Field,
    /// They go with the next question.
    files: Vec<GivenFile>,
    /// Of the last answer's draft.
    plan: Option<Plan>,
}

impl AskPane {
    pub fn open(app: &mut App) {
        let about = app.selected_target().or(app.selected_run().map(|run| run.target()));
        app.prepare(ask::Assistants {}, move |app, assistants| {
            let mut question = Field::new("").placeholder(&tr!("a question, or what has happened"));
            question.focus(true);
            let pane = Self {
                ticket: app.ticket(),
                assistants,
                chosen: 0,
                about,
                turns: Vec::new(),
                pending: None,
                starts_anew: false,
                shows_trace: false,
                scrolled: 0,
                overflow: Default::default(),
                question,
                files: Vec::new(),
                plan: None,
            };
            pane.load(app);
            app.open_as(pane.ticket, pane);
        });
    }

    fn agent(&self) -> Option<String> {
        self.assistants.get(self.chosen).map(|assistant| assistant.agent.clone())
    }

    fn load(&self, app: &mut App) {
        let (ticket, chosen) = (self.ticket, self.chosen);
        app.ask(ask::Conversation { agent: self.agent() }, move |app, turns| {
            app.update_dialog(ticket, |pane: &mut Self, _| {
                if pane.chosen == chosen && !pane.starts_anew && pane.turns.is_empty() {
                    pane.turns = turns.unwrap_or_default();
                }
            });
        });
    }

    fn send(&mut self, app: &mut App) {
        let (ticket, text) = (self.ticket, self.question.text().trim().to_owned());
        if text.is_empty() {
            if let Some(target) = self.offered() {
                PreviewDialog::open(app, ask::Preview::of(target));
            } else if let Some(run) = self.drafted() {
                app.open(PlanView { run });
            }
            return;
        }
        self.question.replace("");
        (self.pending, self.scrolled) = (Some(text.clone()), 0);
        let question = ask::Question {
            text,
            agent: self.agent(),
            about: self.about.clone(),
            new: self.starts_anew,
            files: self.files.clone(),
        };
        app.work(question.into(), move |app, reply| {
            let mut heard = Ok(());
            app.update_dialog(ticket, |pane: &mut Self, app| {
                heard = pane.hear(reply);
                pane.load_plan(app);
            });
            heard.unwrap_or_else(|error| app.fail(&error));
        });
    }

    /// After an error, the question is back in its field.
    fn hear(&mut self, reply: anyhow::Result<Reply>) -> anyhow::Result<()> {
        let asked = self.pending.take().unwrap_or_default();
        self.turns
            .extend(ask::Question::answer(reply.inspect_err(|_| self.question.replace(&asked))?));
        self.starts_anew = false;
        if self.drafted().is_some() {
            self.files.clear();
        }
        Ok(())
    }

    /// The instance whose preview the last answer leads to. It never opens by itself: a `y` meant for the field would send it.
    fn offered(&self) -> Option<Target> {
        let found =
            &self.turns.last().filter(|_| self.pending.is_none())?.preview.as_ref()?.candidates;
        Some(Target::new(&found.object_type, &found.key))
    }

    fn drafted(&self) -> Option<i64> {
        Some(self.turns.last().filter(|_| self.pending.is_none())?.drafted.as_ref()?.run)
    }

    fn load_plan(&mut self, app: &mut App) {
        self.plan = None;
        let (Some(run), ticket) = (self.drafted(), self.ticket) else { return };
        app.ask(ask::PlanOf { run }, move |app, plan| {
            app.update_dialog(ticket, |pane: &mut Self, _| {
                pane.plan = plan.ok().flatten();
            });
        });
    }

    fn ask_for_file(&self, app: &mut App) {
        let ticket = self.ticket;
        let form =
            Form::new(tr!("Attach a file to the question"), tr!("attach"), move |app, values| {
                app.effects.push(Effect::Attach(ticket, required(&values[0], tr!("File"))?.into()));
                Ok(None)
            });
        form.field(tr!("File"), "", "").open(app);
    }

    pub fn attach(app: &mut App, ticket: Ticket, file: anyhow::Result<GivenFile>) {
        match file {
            Ok(file) => app.update_dialog(ticket, |pane: &mut Self, _| {
                pane.files.retain(|other| other.name != file.name);
                pane.files.push(file);
            }),
            Err(error) => app.fail(&error),
        }
    }

    fn transcript(&self, app: &App, width: usize) -> Vec<Line> {
        let asked = |question: &str| hang(Accent.bold("> "), Plain.bold(question), width);
        let next = |text: String| hang(Accent.bold("→ "), Accent.ink(text), width);
        let mut lines = Vec::new();
        if let Some(assistant) = self.assistants.get(self.chosen) {
            lines = paragraphs(Muted, &assistant.description, width);
        }
        for turn in &self.turns {
            lines.push(Line::default());
            lines.extend(asked(&turn.question));
            for event in turn.trace.iter().filter(|_| self.shows_trace) {
                let step = Muted.ink(format!("{:9}", event.step));
                lines.extend(hang(step, Muted.ink(&event.detail), width));
                for note in &event.notes {
                    lines.extend(hang(Muted.ink(" ".repeat(9)), Muted.ink(note), width));
                }
            }
            lines.extend(markdown(&turn.answer, width));
            if let Some(run) = &turn.drafted {
                let name = Warn.bold(format!("◆ {} ", tr!("run {run}", run = run.run)));
                lines.extend(hang(name, Plain.ink(&run.reason), width));
            }
            for citation in turn.citations.iter().filter(|citation| !citation.retrieved) {
                let flag = tr!("[{id}] was never retrieved; do not rely on it.", id = citation.id);
                lines.extend(hang(Bad.bold("✗ "), Bad.ink(flag), width));
            }
            for warning in &turn.warnings {
                lines.extend(hang(Warn.bold("! "), Warn.ink(warning), width));
            }
        }
        if let Some(Target { key, .. }) = self.offered() {
            lines.extend(next(tr!("Enter previews the call for {key}.", key)));
        }
        if self.drafted().is_some() {
            lines.extend(self.plan.iter().flat_map(|plan| super::plan::graph(plan, width)));
            lines.extend(next(tr!("Enter opens the plan, to approve it.")));
        }
        for file in &self.files {
            lines.extend(hang(Data.bold("+ "), Data.ink(&file.file), width));
        }
        if let Some(question) = &self.pending {
            lines.push(Line::default());
            lines.extend(asked(question));
            let working = Muted.ink(format!(" {}", tr!("Working…")));
            lines.push(spans![figures::spinner(app.now), working]);
        }
        lines
    }
}

impl Dialog for AskPane {
    fn type_in(&mut self, input: &Input, app: &mut App) -> Flow {
        let key = if let Input::Key(key) = input { Some(*key) } else { None };
        let is_idle = self.pending.is_none();
        match key.map(|key| key.code) {
            Some(KeyCode::Esc) => return Flow::Close,
            Some(KeyCode::Up | KeyCode::PageUp) => {
                self.scrolled = (self.scrolled + SCROLL_STEP).min(self.overflow.get())
            }
            Some(KeyCode::Down | KeyCode::PageDown) => {
                self.scrolled = self.scrolled.saturating_sub(SCROLL_STEP)
            }
            Some(KeyCode::Enter) if is_idle => self.send(app),
            Some(KeyCode::Tab) if is_idle => {
                self.chosen = (self.chosen + 1) % self.assistants.len().max(1);
                (self.turns, self.starts_anew, self.scrolled) = (Vec::new(), false, 0);
                self.load(app);
            }
            _ if key == Some(Key::ctrl('n')) && is_idle => {
                self.turns.clear();
                self.files.clear();
                self.starts_anew = true;
            }
            _ if key == Some(Key::ctrl('f')) && is_idle => self.ask_for_file(app),
            _ if key == Some(Key::ctrl('o')) => self.shows_trace = !self.shows_trace,
            _ => _ = self.question.edit(input),
        }
        Flow::Stay
    }

    fn width(&self) -> u16 {
        100
    }

    fn sheet(&self, app: &App, width: usize, height: usize) -> Sheet<'_> {
        let subject =
            [Some(tr!("Ask")), self.agent(), self.about.as_ref().map(|target| target.key.clone())];
        let mut sheet =
            Sheet::new(subject.into_iter().flatten().collect::<Vec<_>>().join(" · "), Accent);
        let (lines, room) = (self.transcript(app, width), height.saturating_sub(2));
        self.overflow.set(lines.len().saturating_sub(room));
        let first = self.overflow.get().saturating_sub(self.scrolled);
        sheet.lines = lines.into_iter().skip(first).take(room).collect();
        sheet.lines.resize(room + 1, Line::default());
        sheet.input(Accent.bold("> ").into(), &self.question);
        sheet.hints = vec![
            Hint::fixed(KeyCode::Enter, tr!("ask")),
            Hint::fixed(KeyCode::Tab, tr!("assistant")),
            Hint::note("↑↓", tr!("scroll")),
            Hint::note("^f", tr!("file")),
            Hint::note("^o", tr!("steps")),
            Hint::note("^n", tr!("new")),
            Hint::fixed(KeyCode::Esc, tr!("close")),
        ];
        sheet
    }
}
