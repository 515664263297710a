//! A one-line text input.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Modifier, Style};
use ratatui::widgets::Widget;
use tui_textarea::{CursorMove, TextArea};

use crate::console::event::Input;
use crate::console::keys::Key;
use crate::console::look::theme::Tone;
use crate::support::words::printable;

pub struct Field(Box<TextArea<'static>>);

impl Field {
    pub fn new(text: &str) -> Self {
        let mut area = TextArea::new(vec![printable(text).into_owned()]);
        area.set_cursor_line_style(Style::new());
        area.set_selection_style(Style::new().bg(Tone::Selected.role()));
        area.move_cursor(CursorMove::End);
        Self(Box::new(area))
    }

    /// The text starts out selected, so typing replaces it.
    pub fn proposing(text: &str) -> Self {
        let mut field = Self::new(text);
        if !text.is_empty() {
            field.0.select_all();
        }
        field
    }

    pub fn placeholder(mut self, text: &str) -> Self {
        self.0.set_placeholder_text(printable(text));
        self.0.set_placeholder_style(Tone::Muted.style().add_modifier(Modifier::ITALIC));
        self
    }

    pub fn text(&self) -> String {
        self.0.lines().concat()
    }

    pub fn is_proposal(&self) -> bool {
        self.0.is_selecting()
    }

    pub fn replace(&mut self, text: &str) {
        self.0.cancel_selection();
        self.0.clear();
        self.0.insert_str(printable(text));
    }

    pub fn focus(&mut self, focused: bool) {
        self.0.set_cursor_style(if focused { Modifier::REVERSED.into() } else { Style::new() });
        let selected = Style::new().bg(Tone::Selected.role());
        self.0.set_selection_style(if focused { selected } else { Style::new() });
    }

    pub fn has_focus(&self) -> bool {
        self.0.cursor_style() != Style::new()
    }

    /// Whether the text changed. The lines of a paste are joined by spaces.
    pub fn edit(&mut self, input: &Input) -> bool {
        let before = self.text();
        match input {
            Input::Paste(text) => {
                self.0.insert_str(printable(
                    text.replace("\r\n", "\n").trim_end_matches(['\r', '\n']),
                ));
            }
            Input::Key(key) if *key == Key::ctrl('u') => self.replace(""),
            Input::Key(key)
                if *key == Key::ctrl('m') || matches!(key.code, KeyCode::Enter | KeyCode::Tab) => {}
            Input::Key(key) => {
                self.0.input(KeyEvent::from(*key));
            }
            Input::Click(_) | Input::Wheel(..) => {}
        }
        self.text() != before
    }

    pub fn draw(&self, area: Rect, buffer: &mut Buffer) {
        if !area.is_empty() {
            self.0.as_ref().render(area, buffer);
        }
    }
}
