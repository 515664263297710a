//! Dialogs. Each owns a copy of what it acts on, so live updates cannot swap its target.

pub mod ask;
pub mod batch;
pub mod confirm;
pub mod editor;
pub mod field;
pub mod form;
mod inputs;
pub mod menu;
pub mod plan;
pub mod preview;
pub mod reader;

use std::any::Any;

use ratatui::layout::{Margin, Rect};

use super::action::Action;
use super::app::App;
use super::chrome::{Button, Hint, buttons};
use super::event::{Input, Ticket};
use super::look::Line;
use super::look::theme::Tone;
use field::Field;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Stay,
    Close,
    /// Not for this dialog: the usual meaning applies.
    Pass,
}

pub trait Dialog: Any {
    /// A key or a paste, before it is looked up as an action.
    fn type_in(&mut self, _input: &Input, _app: &mut App) -> Flow {
        Flow::Pass
    }

    fn act(&mut self, _action: Action, _app: &mut App) -> Flow {
        Flow::Pass
    }

    /// The width it would like for its content.
    fn width(&self) -> u16 {
        72
    }

    fn sheet(&self, app: &App, width: usize, height: usize) -> Sheet<'_>;
}

/// What a dialog shows.
pub struct Sheet<'a> {
    pub title: String,
    pub tone: Tone,
    pub lines: Vec<Line>,
    /// Inputs drawn over the lines: row, column, field.
    pub inputs: Vec<(usize, usize, &'a Field)>,
    pub hints: Vec<Hint>,
    /// The height that it is centred for, so that it does not jump as its content changes.
    pub steady_height: Option<u16>,
}

impl<'a> Sheet<'a> {
    pub fn new(title: impl Into<String>, tone: Tone) -> Self {
        let (lines, inputs, hints) = (Vec::new(), Vec::new(), Vec::new());
        Self { title: title.into(), tone, lines, inputs, hints, steady_height: None }
    }

    pub fn blank(&mut self) {
        self.lines.push(Line::default());
    }

    pub fn input(&mut self, label: Line, field: &'a Field) {
        self.inputs.push((self.lines.len(), label.width(), field));
        self.lines.push(label);
    }
}

pub struct Layer {
    pub ticket: Ticket,
    dialog: Box<dyn Dialog>,
    scroll: usize,
}

/// A sheet with its place on the screen.
pub struct Placed<'a> {
    pub sheet: Sheet<'a>,
    pub frame: Rect,
    pub content: Rect,
    pub first_line: usize,
    pub overflow: usize,
}

impl Layer {
    pub fn place(&self, app: &App) -> Placed<'_> {
        let screen = app.screen;
        let below = super::chrome::caption_height(app).min(screen.height / 3) + 1;
        let room = Rect { y: 1, height: screen.height.saturating_sub(1 + below), ..screen };
        let width = (self.dialog.width() + 6).min(room.width);
        let (columns, rows) = (width.saturating_sub(6), room.height.saturating_sub(4));
        let sheet = self.dialog.sheet(app, columns.into(), rows.into());
        let lines = u16::try_from(sheet.lines.len()).unwrap_or(u16::MAX);
        let padding = u16::from(lines.saturating_add(4) <= room.height);
        let height = lines.saturating_add(2 + 2 * padding).min(room.height);
        let spare = room.height.saturating_sub(sheet.steady_height.unwrap_or(0).max(height));
        let frame = Rect::new((room.width - width) / 2, room.y + spare * 2 / 5, width, height);
        let content = frame.inner(Margin::new(3, 1 + padding));
        let overflow = sheet.lines.len().saturating_sub(content.height.into());
        let typing = sheet.inputs.iter().find(|(.., field)| field.has_focus());
        let needed = typing.map_or(0, |(row, ..)| (row + 2).saturating_sub(content.height.into()));
        let first_line = self.scroll.max(needed).min(overflow);
        Placed { first_line, overflow, sheet, frame, content }
    }
}

impl Placed<'_> {
    /// The hints, set into the bottom border.
    pub fn buttons(&self) -> Vec<Button> {
        let border = Rect { y: self.frame.bottom().saturating_sub(1), height: 1, ..self.frame };
        buttons(&self.sheet.hints, border.inner(Margin::new(2, 0)))
    }
}

impl App {
    pub fn open(&mut self, dialog: impl Dialog) {
        let ticket = self.ticket();
        self.open_as(ticket, dialog);
    }

    /// For a dialog that gets answers, which find it by its ticket.
    pub fn open_as(&mut self, ticket: Ticket, dialog: impl Dialog) {
        self.toast = None;
        self.dialogs.push(Layer { ticket, dialog: Box::new(dialog), scroll: 0 });
    }

    pub fn is_open(&self, ticket: Ticket) -> bool {
        self.dialogs.iter().any(|layer| layer.ticket == ticket)
    }

    /// Whether the dialog is still open and took the change.
    pub fn with_layer(
        &mut self,
        ticket: Ticket,
        change: impl FnOnce(&mut dyn Dialog, &mut Self) -> Flow,
    ) -> bool {
        let Some(depth) = self.dialogs.iter().position(|layer| layer.ticket == ticket) else {
            return false;
        };
        let mut layer = self.dialogs.remove(depth);
        let flow = change(layer.dialog.as_mut(), self);
        if flow != Flow::Close {
            self.dialogs.insert(depth.min(self.dialogs.len()), layer);
        }
        flow != Flow::Pass
    }

    pub fn with_dialog<D: Dialog>(
        &mut self,
        ticket: Ticket,
        change: impl FnOnce(&mut D, &mut Self) -> Flow,
    ) {
        self.with_layer(ticket, |dialog, app| {
            (dialog as &mut dyn Any).downcast_mut().map_or(Flow::Pass, |dialog| change(dialog, app))
        });
    }

    /// Changes a dialog, if it is still open, and leaves it open.
    pub fn update_dialog<D: Dialog>(
        &mut self,
        ticket: Ticket,
        change: impl FnOnce(&mut D, &mut Self),
    ) {
        self.with_dialog(ticket, |dialog, app| {
            change(dialog, app);
            Flow::Stay
        });
    }

    pub fn top_dialog<D: Dialog>(&self) -> Option<&D> {
        (self.dialogs.last()?.dialog.as_ref() as &dyn Any).downcast_ref()
    }

    pub fn dialog_buttons(&self) -> Vec<Button> {
        self.dialogs.last().map(|layer| layer.place(self).buttons()).unwrap_or_default()
    }

    pub fn scroll_dialog(&mut self, by: isize) {
        let most = self.dialogs.last().map_or(0, |layer| layer.place(self).overflow);
        if let Some(layer) = self.dialogs.last_mut() {
            layer.scroll = layer.scroll.min(most).saturating_add_signed(by).min(most);
        }
    }
}
