//! All that goes into the console's state, and all that it asks of the world.

use std::path::PathBuf;

use crossterm::event::{Event as TerminalEvent, KeyEventKind, MouseButton, MouseEventKind};
use ratatui::layout::Position;

use super::guide::Cue;
use super::keys::Key;
use crate::domain::protocol::{Notice, Reply, Request};

/// Ties an answer to whoever asked. One that nobody holds any more is dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Ticket(pub u64);

#[derive(Clone, Debug)]
pub enum Input {
    Key(Key),
    Paste(String),
    Click(Position),
    Wheel(Position, isize),
}

pub enum Event {
    Input(Input),
    Resized(u16, u16),
    Answered(Ticket, anyhow::Result<Reply>),
    Saved(PathBuf, std::io::Result<()>),
    Attached(Ticket, anyhow::Result<crate::domain::protocol::GivenFile>),
    Notice(Notice),
    Cue(Cue),
    Tick,
}

impl Event {
    /// Nothing for what the console ignores, such as key releases and mouse moves.
    pub fn from_terminal(event: TerminalEvent) -> Option<Self> {
        let input = match event {
            TerminalEvent::Key(key) if key.kind != KeyEventKind::Release => Input::Key(key.into()),
            TerminalEvent::Paste(text) => Input::Paste(text),
            TerminalEvent::Resize(width, height) => return Some(Self::Resized(width, height)),
            TerminalEvent::Mouse(mouse) => {
                let at = Position::new(mouse.column, mouse.row);
                match mouse.kind {
                    MouseEventKind::Down(MouseButton::Left) => Input::Click(at),
                    MouseEventKind::ScrollDown => Input::Wheel(at, 1),
                    MouseEventKind::ScrollUp => Input::Wheel(at, -1),
                    _ => return None,
                }
            }
            _ => return None,
        };
        Some(Self::Input(input))
    }
}

pub enum Effect {
    Ask(Ticket, Box<Request>),
    Cancel(Ticket),
    /// Writes a new file; never over an old one.
    Save(PathBuf, Vec<u8>),
    /// Reads a file for the dialog that holds the ticket.
    Attach(Ticket, PathBuf),
    Copy(String),
    CaptureMouse(bool),
    SwitchLanguage,
    StartGuide,
    StopGuide,
    Quit,
}
