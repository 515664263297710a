//! Screens are drawn in roles. A theme turns roles into colours once the frame is complete.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;

use super::Span;
use crate::support::words::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Muted,
    Faint,
    Accent,
    Good,
    Warn,
    Bad,
    Data,
    Skill,
    Base,
    Raised,
    Selected,
}

impl Tone {
    /// The stand-in that [`Theme::apply`] replaces.
    pub const fn role(self) -> Color {
        Color::Indexed(self as u8)
    }

    pub fn style(self) -> Style {
        Style::new().fg(self.role())
    }

    /// Every span is made here, so no outside text reaches the terminal unchecked.
    pub fn ink(self, text: impl std::fmt::Display) -> Span {
        Span::styled(printable(&text.to_string()).into_owned(), self.style())
    }

    pub fn bold(self, text: impl std::fmt::Display) -> Span {
        self.ink(text).patch_style(Modifier::BOLD)
    }

    pub fn badge(self, text: impl std::fmt::Display) -> Span {
        Self::Base
            .bold(format!(" {} ", &text.to_string()))
            .patch_style(Style::new().bg(self.role()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Scheme {
    Dark,
    Light,
    /// No colour: bold, dim and reverse video only.
    Mono,
}

/// In the order of [`Tone`].
const DARK: [u32; 12] = [
    0xd8dee9, 0x8d97ab, 0x454d61, 0x7aa7ff, 0x86d194, 0xf0c070, 0xff7b86, 0x72d0dc, 0xc3a2ff,
    0x14171f, 0x1e232f, 0x2b3550,
];
const LIGHT: [u32; 12] = [
    0x232936, 0x5f687a, 0xb4bbc8, 0x1f5fd1, 0x1a7a3c, 0x9a6200, 0xc62a3c, 0x0b7285, 0x7440c4,
    0xfbfbf9, 0xeff1f4, 0xd9e4fa,
];

#[derive(Clone, Copy, Debug)]
pub struct Theme {
    pub scheme: Scheme,
    pub accent: Option<u32>,
    pub true_colour: bool,
}

impl Theme {
    pub fn apply(&self, buffer: &mut Buffer) {
        let mut palette = if self.scheme == Scheme::Light { LIGHT } else { DARK };
        if let Some(accent) = self.accent {
            palette[Tone::Accent as usize] = accent;
        }
        let colours = palette
            .map(|rgb| if self.true_colour { Color::from_u32(rgb) } else { nearest_of_256(rgb) });
        let role = |colour, otherwise: Tone| match colour {
            Color::Indexed(role) if usize::from(role) < colours.len() => usize::from(role),
            _ => otherwise as usize,
        };
        for cell in &mut buffer.content {
            let (ink, paper) = (role(cell.fg, Tone::Plain), role(cell.bg, Tone::Base));
            if self.scheme != Scheme::Mono {
                (cell.fg, cell.bg) = (colours[ink], colours[paper]);
                continue;
            }
            (cell.fg, cell.bg) = (Color::Reset, Color::Reset);
            if paper != Tone::Base as usize && paper != Tone::Raised as usize {
                cell.modifier |= Modifier::REVERSED;
            } else if ink == Tone::Faint as usize {
                cell.modifier |= Modifier::DIM;
            }
        }
    }
}

/// The closest of xterm's colour cube and grey ramp.
fn nearest_of_256(rgb: u32) -> Color {
    const LEVELS: [u8; 6] = [0, 95, 135, 175, 215, 255];
    let [_, wanted @ ..] = rgb.to_be_bytes();
    let channels = |index: u8| match usize::from(index - 16) {
        cube @ ..216 => [LEVELS[cube / 36], LEVELS[cube / 6 % 6], LEVELS[cube % 6]],
        _ => [8 + 10 * (index - 232); 3],
    };
    let distance = |index: &u8| -> u32 {
        channels(*index).iter().zip(wanted).map(|(a, b)| u32::from(a.abs_diff(b)).pow(2)).sum()
    };
    Color::Indexed((16..=255).min_by_key(distance).unwrap_or(16))
}
