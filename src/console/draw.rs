//! Paints the state. It changes nothing and waits for nothing.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect, Size};
use ratatui::style::{Modifier, Style};
use ratatui::widgets::{Block, BorderType, Clear, Widget};

use super::action::Action;
use super::app::App;
use super::chrome::{self, Button};
use super::dialogs::Placed;
use super::look::text::{clip, gap, prefixed, wrap};
use super::look::theme::{Scheme, Tone};
use super::look::{Line, spans};
use super::panes;
use super::view::{Pane, Regions, SMALLEST};
use crate::support::words::tr;

pub fn draw(app: &App, buffer: &mut Buffer) {
    let mut canvas = Canvas { buffer, app };
    let Size { width, height } = SMALLEST;
    if app.screen.width < width || app.screen.height < height {
        let notice = tr!("Too small: {width}x{height} is the least.", width, height);
        canvas.centred(app.screen, wrap(Tone::Warn.ink(notice), app.screen.width.into()));
    } else {
        canvas.screen();
    }
    app.settings.theme.apply(buffer);
}

/// The buffer may be smaller than the state's screen while a resize is on its way, so all is clipped.
struct Canvas<'a> {
    buffer: &'a mut Buffer,
    app: &'a App,
}

impl Canvas<'_> {
    fn screen(&mut self) {
        let app = self.app;
        let regions = Regions::of(app);
        self.buttons(chrome::tabs(app, regions.tabs));
        let news = chrome::news(app).map(|news| {
            let area =
                if app.dialogs.is_empty() { bottom_border(regions.body) } else { regions.footer };
            let line = padded(news, area.width.into());
            (Rect { width: u16::try_from(line.width()).unwrap_or(area.width), ..area }, line)
        });
        for &(pane, area) in &regions.panes {
            self.pane(pane, area, news.as_ref().map_or(Rect::ZERO, |(area, _)| *area));
        }
        if app.dialogs.is_empty() {
            self.footer(regions.footer);
        }
        for layer in &app.dialogs {
            self.fade();
            self.dialog(&layer.place(app));
        }
        // These stay bright behind a dialog: the badge matters most just before sending.
        self.header(regions.header);
        self.caption(regions.caption);
        news.into_iter().for_each(|(area, line)| self.line(area, line));
    }

    fn header(&mut self, area: Rect) {
        let (left, right) = super::header::header(self.app, area.width.into());
        self.fill(area, Tone::Raised);
        self.line(area, left);
        self.right(area, right);
    }

    fn footer(&mut self, area: Rect) {
        let Some(field) = &self.app.filter_input else {
            return self.buttons(chrome::hints(self.app, area));
        };
        self.line(area, Tone::Warn.bold(" / ").into());
        let input = Rect { x: area.x + 3, width: area.width - 4, ..area };
        field.draw(input.intersection(self.buffer.area), self.buffer);
    }

    /// `news` is where the latest result will be written, over the border.
    fn pane(&mut self, pane: Pane, area: Rect, news: Rect) {
        let focused = self.app.focus == pane;
        let panel = panes::panel(self.app, pane, area);
        let name =
            if focused { Tone::Accent.bold(pane.title()) } else { Tone::Muted.bold(pane.title()) };
        let mut title = spans![name];
        if panel.subject.width() > 0 {
            title = prefixed(prefixed(title, gap(1)), panel.subject.clone());
        }
        if self.app.zoomed {
            title.push_span(Tone::Muted.ink(format!(" · {}", tr!("zoomed"))));
        }
        let border = if focused { Tone::Accent } else { Tone::Faint };
        self.frame(area, border, title, panel.note.clone());
        let (rows, first, overflow) =
            (panel.rows_area(area), panel.first_row(area), panel.overflow(area));
        let position: Line = match &panel.position {
            Some(position) => Tone::Muted.ink(position).into(),
            None => scroll_marks(first, overflow),
        };
        let border = bottom_border(area);
        let start = usize::from(border.right()).saturating_sub(position.width() + 2);
        if !news.intersects(border) || start >= news.right().into() {
            self.border_note(border, position);
        }
        if let Some(header) = panel.header {
            self.line(area.inner(Margin::new(1, 1)), header);
        }
        if panel.rows.is_empty() {
            self.centred(rows, panel.placeholder);
        }
        self.lines(rows, panel.rows.into_iter().skip(first).map(|(line, _)| line));
    }

    fn dialog(&mut self, placed: &Placed) {
        let Placed { sheet, frame, content, first_line, overflow } = placed;
        self.fill(*frame, Tone::Raised);
        self.frame(*frame, sheet.tone, sheet.tone.bold(&sheet.title).into(), Line::default());
        self.lines(*content, sheet.lines.iter().skip(*first_line).cloned());
        for (row, column, field) in &sheet.inputs {
            let Some(line) = row.checked_sub(*first_line).and_then(|row| content.rows().nth(row))
            else {
                continue;
            };
            let indent = u16::try_from(*column).unwrap_or(u16::MAX).min(line.width);
            let area = Rect { x: line.x + indent, width: line.width - indent, ..line };
            field.draw(area.intersection(self.buffer.area), self.buffer);
        }
        self.border_note(bottom_border(*frame), scroll_marks(*first_line, *overflow));
        self.buttons(placed.buttons());
    }

    fn caption(&mut self, area: Rect) {
        let app = self.app;
        let Some(caption) = &app.tour.caption else {
            let invitation = chrome::invitation(app).filter(|_| app.dialogs.is_empty());
            return invitation.into_iter().for_each(|line| self.line(area, line));
        };
        let title =
            spans![Tone::Skill.badge(tr!("Tour")), gap(1), Tone::Plain.bold(&caption.title)];
        let dots = spans![
            Tone::Skill.ink("●".repeat(caption.chapter)),
            Tone::Faint.ink("○".repeat(caption.chapters.saturating_sub(caption.chapter)))
        ];
        self.fill(area, Tone::Raised);
        self.frame(area, Tone::Skill, title, dots);
        let [back, key] =
            [Action::TourBack, Action::EndTour].map(|action| app.settings.keymap.label(action));
        let leave = tr!("{back} goes back · {key} ends the tour", back, key);
        self.border_note(bottom_border(area), Tone::Muted.ink(leave).into());
        // Where it does not all fit, what to press matters most.
        let (inner, lines) = (area.inner(Margin::new(2, 1)), chrome::caption_lines(app));
        let skipped = lines.len().saturating_sub(inner.height.into());
        self.lines(inner, lines.into_iter().skip(skipped));
    }

    fn frame(&mut self, area: Rect, tone: Tone, title: Line, note: Line) {
        let needs_weight = self.app.settings.theme.scheme == Scheme::Mono && tone != Tone::Faint;
        let kind = if needs_weight { BorderType::Thick } else { BorderType::Rounded };
        Block::bordered().border_type(kind).border_style(tone.style()).render(area, self.buffer);
        let top = Rect { height: area.height.min(1), ..area }.inner(Margin::new(1, 0));
        let title = padded(title, top.width.into());
        if title.width() + note.width() + 3 <= top.width.into() {
            self.border_note(top, note);
        }
        self.line(top, title);
    }

    fn border_note(&mut self, border: Rect, note: Line) {
        if note.width() > 0 {
            self.right(border, padded(note, border.width.into()));
        }
    }

    fn buttons(&mut self, buttons: Vec<Button>) {
        buttons.into_iter().for_each(|button| self.line(button.area, button.line));
    }

    fn fade(&mut self) {
        for cell in &mut self.buffer.content {
            (cell.fg, cell.bg, cell.modifier) =
                (Tone::Faint.role(), Tone::Base.role(), Modifier::empty());
        }
    }

    fn fill(&mut self, area: Rect, tone: Tone) {
        let area = area.intersection(self.buffer.area);
        // A wide character that straddles the left edge would otherwise hide the border.
        for y in area.top()..area.bottom() {
            let beside = area.x.checked_sub(1).and_then(|x| self.buffer.cell_mut((x, y)));
            if let Some(cell) =
                beside.filter(|cell| unicode_width::UnicodeWidthStr::width(cell.symbol()) > 1)
            {
                cell.set_symbol(" ");
            }
        }
        Clear.render(area, self.buffer);
        self.buffer.set_style(area, Style::new().bg(tone.role()));
    }

    fn centred(&mut self, area: Rect, lines: Vec<Line>) {
        let above = usize::from(area.height).saturating_sub(lines.len()) / 2;
        let centre = |line: Line| {
            prefixed(gap(usize::from(area.width).saturating_sub(line.width()) / 2), line)
        };
        let blanks = std::iter::repeat_n(Line::default(), above);
        self.lines(area, blanks.chain(lines.into_iter().map(centre)));
    }

    fn lines(&mut self, area: Rect, lines: impl IntoIterator<Item = Line>) {
        area.rows().zip(lines).for_each(|(row, line)| self.line(row, line));
    }

    fn right(&mut self, area: Rect, line: Line) {
        let width = u16::try_from(line.width()).unwrap_or(u16::MAX).min(area.width);
        self.line(Rect { x: area.right() - width, width, ..area }, line);
    }

    fn line(&mut self, area: Rect, line: Line) {
        let area = area.intersection(self.buffer.area);
        if !area.is_empty() {
            self.buffer.set_line(area.x, area.y, &clip(line, area.width.into()), area.width);
        }
    }
}

fn bottom_border(area: Rect) -> Rect {
    Rect { y: area.bottom().saturating_sub(1), height: area.height.min(1), ..area }
        .inner(Margin::new(1, 0))
}

fn padded(line: Line, room: usize) -> Line {
    prefixed(prefixed(gap(1), clip(line, room.saturating_sub(2))), gap(1))
}

fn scroll_marks(first: usize, overflow: usize) -> Line {
    let marks = match (first > 0, first < overflow) {
        (false, false) => return Line::default(),
        (false, true) => "↓",
        (true, true) => "↑↓",
        (true, false) => "↑",
    };
    Tone::Muted.ink(format!("{marks} {}", tr!("more"))).into()
}
