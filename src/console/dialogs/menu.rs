//! A list to choose from, narrowed by typing: the palette, the help, and every picker.

use crossterm::event::KeyCode;
use unicode_width::UnicodeWidthStr;

use super::field::Field;
use super::{Dialog, Flow, Sheet};
use crate::console::action::Action;
use crate::console::app::App;
use crate::console::chrome::Hint;
use crate::console::event::Input;
use crate::console::keys::Key;
use crate::console::look::text::{fit, fit_right, gap, heading, highlighted, join, wrap};
use crate::console::look::theme::Tone;
use crate::console::look::{Line, spans};
use crate::support::words::tr;

const MOST_ROWS: usize = 24;
const ROOMY: usize = 96;

pub struct Entry {
    pub label: String,
    pub detail: String,
    pub aside: String,
    pub section: Option<String>,
    /// Why it cannot be chosen now. It stays in its place and says so.
    pub unavailable: Option<String>,
    choose: Box<dyn Fn(&mut App)>,
}

impl Entry {
    pub fn new(
        label: impl Into<String>,
        detail: impl Into<String>,
        choose: impl Fn(&mut App) + 'static,
    ) -> Self {
        let (label, detail, choose) = (label.into(), detail.into(), Box::new(choose));
        Self { label, detail, aside: String::new(), section: None, unavailable: None, choose }
    }

    pub fn current(self, is_current: bool) -> Self {
        Self { aside: if is_current { "●".to_owned() } else { String::new() }, ..self }
    }

    /// Lower is better: the label whole, its start, a part of it, the words anywhere, its letters in order.
    fn rank(&self, query: &str) -> Option<u8> {
        let label = self.label.to_lowercase();
        let everything = format!("{label} {} {}", self.detail, self.aside).to_lowercase();
        let mut letters = label.chars();
        let tests = [
            label == query || self.aside == query,
            label.starts_with(query),
            label.contains(query),
            query.split_whitespace().all(|word| everything.contains(word)),
            query.chars().all(|wanted| letters.any(|letter| letter == wanted)),
        ];
        (0..).zip(tests).find(|(_, passed)| *passed).map(|(rank, _)| rank)
    }
}

pub struct Menu {
    title: String,
    intro: Vec<Line>,
    entries: Vec<Entry>,
    query: Option<Field>,
    /// Places in `entries`, best match first.
    matches: Vec<usize>,
    cursor: usize,
}

impl Menu {
    pub fn new(title: String, entries: Vec<Entry>) -> Self {
        let cursor = entries.iter().position(|entry| entry.aside == "●").unwrap_or(0);
        let matches = (0..entries.len()).collect();
        Self { title, intro: Vec::new(), matches, entries, query: None, cursor }
    }

    pub fn searchable(self) -> Self {
        Self { query: Some(Field::new("").placeholder(&tr!("type to search"))), ..self }
    }

    pub fn intro(self, intro: Vec<Line>) -> Self {
        Self { intro, ..self }
    }

    fn search(&mut self, query: &str) {
        let query = query.trim().to_lowercase();
        let ranks =
            self.entries.iter().enumerate().filter_map(|(place, entry)| match query.is_empty() {
                true => Some((0, false, place)),
                false => Some((entry.rank(&query)?, entry.unavailable.is_some(), place)),
            });
        let mut ranked: Vec<_> = ranks.collect();
        ranked.sort_unstable();
        (self.matches, self.cursor) = (ranked.into_iter().map(|(.., place)| place).collect(), 0);
    }

    fn chosen(&self) -> Option<&Entry> {
        self.entries.get(*self.matches.get(self.cursor)?)
    }

    /// Every row, and which of them is under the cursor.
    fn rows(&self, width: usize) -> (Vec<Line>, usize) {
        let widest = |text: fn(&Entry) -> &str| {
            self.entries.iter().map(|e| text(e).width()).max().unwrap_or(0)
        };
        let (label_width, aside_width) =
            (widest(|entry| &entry.label).min(width / 2), widest(|entry| &entry.aside));
        // A long aside is the first thing to give way.
        let aside_width = if aside_width > 8 && width < ROOMY { 0 } else { aside_width };
        let in_sections = self.query.as_ref().is_none_or(|query| query.text().trim().is_empty());
        let (mut rows, mut cursor_row, mut section) = (Vec::new(), 0, None);
        for (place, entry) in self.matches.iter().map(|&index| &self.entries[index]).enumerate() {
            if in_sections && entry.section.as_ref() != section {
                section = entry.section.as_ref();
                rows.extend(section.map(|title| heading(title, width)));
            }
            let (label, detail) = match entry.unavailable {
                Some(_) => (Tone::Muted.ink(&entry.label), Tone::Muted.ink(&entry.detail)),
                None => (Tone::Accent.bold(&entry.label), Tone::Plain.ink(&entry.detail)),
            };
            let detail = fit(detail, width.saturating_sub(label_width + aside_width + 6));
            let aside = fit_right(Tone::Muted.ink(&entry.aside).into(), aside_width);
            let row = join([fit(label, label_width), detail, aside], &gap(2));
            if place == self.cursor {
                cursor_row = rows.len();
            }
            rows.push(highlighted(row, place == self.cursor, width));
        }
        (rows, cursor_row)
    }
}

impl Dialog for Menu {
    fn type_in(&mut self, input: &Input, app: &mut App) -> Flow {
        let Some(query) = &mut self.query else { return Flow::Pass };
        let action = match input {
            Input::Key(Key { code: KeyCode::Esc, .. }) => return Flow::Close,
            Input::Key(Key { code: KeyCode::Enter, .. }) => Action::Choose,
            Input::Key(Key { code: KeyCode::Down | KeyCode::Tab, .. }) => Action::Down,
            Input::Key(Key { code: KeyCode::Up | KeyCode::BackTab, .. }) => Action::Up,
            Input::Key(Key { code: KeyCode::PageDown, .. }) => Action::PageDown,
            Input::Key(Key { code: KeyCode::PageUp, .. }) => Action::PageUp,
            _ => {
                if query.edit(input) {
                    let text = query.text();
                    self.search(&text);
                }
                return Flow::Stay;
            }
        };
        self.act(action, app)
    }

    fn act(&mut self, action: Action, app: &mut App) -> Flow {
        match (action.distance(10), self.chosen()) {
            (Some(by), _) => {
                self.cursor =
                    self.cursor.saturating_add_signed(by).min(self.matches.len().saturating_sub(1))
            }
            (None, _) if action != Action::Choose => return Flow::Pass,
            (None, Some(entry)) if entry.unavailable.is_none() => {
                (entry.choose)(app);
                return Flow::Close;
            }
            (None, _) => {}
        }
        Flow::Stay
    }

    fn width(&self) -> u16 {
        match (&self.query, self.intro.is_empty()) {
            (Some(_), _) => ROOMY as u16,
            (None, false) => 72,
            (None, true) => 56,
        }
    }

    fn sheet(&self, _app: &App, width: usize, height: usize) -> Sheet<'_> {
        let mut sheet = Sheet::new(&self.title, Tone::Accent);
        sheet.lines = self.intro.iter().flat_map(|line| wrap(line.clone(), width)).collect();
        if let Some(query) = &self.query {
            sheet.input(Tone::Accent.bold("› ").into(), query);
            sheet.steady_height = Some(MOST_ROWS as u16 + 7);
        }
        if !sheet.lines.is_empty() {
            sheet.blank();
        }
        let explains = self.entries.iter().any(|entry| entry.unavailable.is_some());
        let room =
            height.saturating_sub(sheet.lines.len() + usize::from(explains)).clamp(1, MOST_ROWS);
        let (rows, cursor_row) = self.rows(width);
        let first = cursor_row.saturating_sub(room / 2).min(rows.len().saturating_sub(room));
        sheet.lines.extend(rows.into_iter().skip(first).take(room));
        match self.chosen().map(|entry| &entry.unavailable) {
            None => sheet.lines.push(Tone::Muted.ink(tr!("Nothing matches.")).into()),
            Some(Some(reason)) => sheet.lines.push(spans![gap(2), Tone::Warn.ink(reason)]),
            Some(None) if explains => sheet.blank(),
            Some(None) => {}
        }
        sheet.hints = vec![
            Hint::fixed(KeyCode::Enter, tr!("choose")),
            Hint::note("↑↓", tr!("move")),
            Hint::fixed(KeyCode::Esc, tr!("close")),
        ];
        sheet
    }
}
