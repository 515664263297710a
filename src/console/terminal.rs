//! Takes the terminal over, and gives it back on exit and on panic alike.

use std::io::{IsTerminal, Stdout, stdin, stdout};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use crossterm::event::{
    DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture,
};
use crossterm::terminal::{
    EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode,
};
use crossterm::{cursor, execute, style};
use ratatui::backend::CrosstermBackend;

use super::app::App;
use super::draw::draw;
use crate::support::words::tr;

static TAKEN: AtomicBool = AtomicBool::new(false);

pub struct Terminal(ratatui::Terminal<CrosstermBackend<std::io::BufWriter<Stdout>>>);

pub fn require_terminal() -> Result<()> {
    let advice =
        tr!("the console needs a terminal; see `signalbox --help` for the commands that do not");
    ensure!(stdin().is_terminal() && stdout().is_terminal(), advice);
    Ok(())
}

impl Terminal {
    pub fn take(mouse: bool) -> Result<Self> {
        static HOOK: Once = Once::new();
        require_terminal()?;
        HOOK.call_once(|| crate::support::panics::before_report(restore));
        // The theme has already weighed NO_COLOR against `--theme`.
        style::force_color_output(true);
        // Large enough for a whole frame, which then reaches the terminal in one piece.
        let output = std::io::BufWriter::with_capacity(1 << 17, stdout());
        let terminal = Self(ratatui::Terminal::new(CrosstermBackend::new(output))?);
        TAKEN.store(true, Ordering::SeqCst);
        enable_raw_mode()?;
        execute!(stdout(), EnterAlternateScreen)?;
        // The legacy Windows console has no bracketed paste, and works without it.
        execute!(stdout(), EnableBracketedPaste).ok();
        if mouse {
            terminal.capture_mouse(true)?;
        }
        Ok(terminal)
    }

    pub fn capture_mouse(&self, capture: bool) -> Result<()> {
        Ok(if capture {
            execute!(stdout(), EnableMouseCapture)
        } else {
            execute!(stdout(), DisableMouseCapture)
        }?)
    }

    /// Through the terminal, so that it also works over SSH.
    pub fn copy(&self, text: &str) -> Result<()> {
        Ok(execute!(stdout(), crossterm::clipboard::CopyToClipboard::to_clipboard_from(text))?)
    }

    pub fn size(&self) -> Result<(u16, u16)> {
        Ok(self.0.size().map(|size| (size.width, size.height))?)
    }

    pub fn draw(&mut self, app: &App) -> Result<()> {
        ensure!(TAKEN.load(Ordering::SeqCst), "a background task panicked");
        self.0.draw(|frame| draw(app, frame.buffer_mut()))?;
        Ok(())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        restore();
    }
}

/// Each step is tried even if the one before failed: there is nowhere left to report to.
fn restore() {
    if TAKEN.swap(false, Ordering::SeqCst) {
        execute!(stdout(), DisableMouseCapture).ok();
        execute!(stdout(), DisableBracketedPaste).ok();
        execute!(stdout(), style::ResetColor, LeaveAlternateScreen, cursor::Show).ok();
        disable_raw_mode().ok();
    }
}
