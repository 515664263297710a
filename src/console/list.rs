//! Answers kept fresh, and lists of which only a window is held.

use crate::domain::protocol::{Ask, Page, Request, Term, Window};

/// One question that is asked again when it or the workspace changes, never twice at once.
#[derive(Default)]
pub struct Fetch {
    asked: Option<(Request, u64)>,
    in_flight: bool,
    answered: bool,
    pub error: Option<String>,
}

impl Fetch {
    /// Whether to send `request` now. If so, [`Self::end`] must follow.
    pub fn begin(&mut self, request: Request, epoch: u64) -> bool {
        let wanted = Some((request, epoch));
        if self.in_flight || self.asked == wanted {
            return false;
        }
        (self.asked, self.in_flight) = (wanted, true);
        true
    }

    /// An answer is on its way, perhaps to another question than the one shown.
    pub fn is_in_flight(&self) -> bool {
        self.in_flight
    }

    pub fn is_loading(&self) -> bool {
        self.in_flight && !self.answered
    }

    pub fn end<T>(&mut self, answer: anyhow::Result<T>) -> Option<T> {
        (self.in_flight, self.answered) = (false, true);
        self.error = answer.as_ref().err().map(|error| format!("{error:#}"));
        answer.ok()
    }
}

/// An answer beside its question, so that it is never shown under another's title.
pub struct Slot<A: Ask> {
    pub fetch: Fetch,
    pub shown: Option<(A, A::Answer)>,
}

impl<A: Ask> Default for Slot<A> {
    fn default() -> Self {
        Self { fetch: Fetch::default(), shown: None }
    }
}

impl<A: Ask> Slot<A> {
    pub fn clear(&mut self) {
        (self.shown, self.fetch.asked, self.fetch.error) = (None, None, None);
    }

    pub fn get(&self) -> Option<&A::Answer> {
        self.shown.as_ref().map(|(_, answer)| answer)
    }
}

pub trait Row {
    /// A cursor on the first row stays there as newer rows arrive.
    const NEWEST_FIRST: bool = false;

    fn is(&self, other: &Self) -> bool;
}

/// A row of a list that the console filters itself.
pub trait Searchable {
    fn words(&self) -> String;

    /// For a filter's `name=value`.
    fn field(&self, _name: &str) -> Option<String> {
        None
    }
}

/// A list's cursor and filter. Places count from the first matched row, held or not.
#[derive(Default)]
pub struct Nav {
    pub fetch: Fetch,
    pub cursor: usize,
    pub top: usize,
    pub matched: usize,
    pub total: usize,
    pub filter: String,
    offset: usize,
    held: usize,
    /// Counts changes of filter or order; rows asked for before the last one are outdated.
    revision: u64,
    shown_revision: u64,
    rewinding: bool,
    is_log: bool,
    follows_newest: bool,
}

const STRIDE: usize = 128;
const SEARCHED_ROWS: usize = 5000;

impl Nav {
    pub fn step(&mut self, by: isize) {
        self.cursor = self.cursor.saturating_add_signed(by).min(self.matched.saturating_sub(1));
    }

    pub fn scroll_to_cursor(&mut self, height: usize) {
        self.top = self.top.clamp((self.cursor + 1).saturating_sub(height.max(1)), self.cursor);
        self.top = self.top.min(self.matched.saturating_sub(height.max(1)));
    }

    /// The rows will be others. The cursor goes to the top, or else stays with its row.
    pub fn rearrange(&mut self, rewind: bool) {
        self.revision += 1;
        self.rewinding = rewind;
        self.fetch.asked = None;
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// The row under the cursor has yet to arrive.
    pub fn is_catching_up(&self) -> bool {
        let outside =
            self.matched > 0 && !(self.offset..self.offset + self.held).contains(&self.cursor);
        self.fetch.in_flight
            && (outside || !self.fetch.answered || self.revision != self.shown_revision)
    }

    /// A log that filled its window, so its count is only a floor.
    pub fn may_have_more(&self) -> bool {
        self.is_log && self.total as i64 >= self.newest().limit
    }

    /// For lists that the engine filters and counts.
    pub fn window(&self) -> Window {
        let stride = if self.rewinding { 0 } else { (self.cursor / STRIDE).saturating_sub(1) };
        Window { offset: (stride * STRIDE) as i64, limit: 3 * STRIDE as i64 }
    }

    /// For logs, which grow as the cursor nears their end.
    pub fn newest(&self) -> Window {
        let scrolled = (self.cursor / STRIDE + 2) * STRIDE;
        Window::first(
            if self.filter.is_empty() { scrolled } else { scrolled.max(SEARCHED_ROWS) } as i64
        )
    }
}

pub struct List<T> {
    pub nav: Nav,
    rows: Vec<T>,
    /// A row for the cursor to go to when the next rows arrive.
    sought: Option<T>,
}

impl<T: Row> Default for List<T> {
    fn default() -> Self {
        Self {
            nav: Nav { is_log: T::NEWEST_FIRST, follows_newest: T::NEWEST_FIRST, ..Nav::default() },
            rows: Vec::new(),
            sought: None,
        }
    }
}

impl<T: Row> List<T> {
    /// For rows that a key decides on: a newer one must never slip under the cursor.
    pub fn steady() -> Self {
        let mut list = Self::default();
        list.nav.follows_newest = false;
        list
    }

    pub fn get(&self, place: usize) -> Option<&T> {
        self.rows.get(place.checked_sub(self.nav.offset)?)
    }

    pub fn selected(&self) -> Option<&T> {
        self.get(self.nav.cursor)
    }

    /// The row that the cursor should stay with when new rows arrive.
    pub fn anchor(&self) -> Option<&T> {
        let stays_on_top = self.nav.rewinding || (self.nav.follows_newest && self.nav.cursor == 0);
        self.sought.as_ref().or(self.selected().filter(|_| !stays_on_top))
    }

    /// False if no row that is held fits.
    pub fn select(&mut self, fits: impl Fn(&T) -> bool) -> bool {
        let place = self.held().find(|(_, row)| fits(row)).map(|(place, _)| place);
        self.nav.cursor = place.unwrap_or(self.nav.cursor);
        place.is_some()
    }

    /// Goes to a row wherever it is, lifting the filter.
    pub fn seek(&mut self, row: T) {
        self.sought = Some(row);
        self.nav.filter.clear();
        self.nav.rearrange(false);
    }

    pub fn held(&self) -> impl Iterator<Item = (usize, &T)> {
        (self.nav.offset..).zip(&self.rows)
    }

    pub fn visible(&self, height: usize) -> impl Iterator<Item = (usize, &T)> {
        self.held().skip_while(|(place, _)| *place < self.nav.top).take(height)
    }

    pub fn accept(&mut self, page: anyhow::Result<Page<T>>, revision: u64) {
        let page = self.nav.fetch.end(page);
        if revision != self.nav.revision {
            return;
        }
        self.nav.shown_revision = revision;
        let page = page.unwrap_or_default();
        let count = |number: i64| usize::try_from(number).unwrap_or(0);
        let found =
            self.anchor().and_then(|anchor| page.rows.iter().position(|row| row.is(anchor)));
        self.sought = None;
        let nav = &mut self.nav;
        if let Some(place) = found {
            let line = nav.cursor.saturating_sub(nav.top);
            nav.cursor = count(page.offset) + place;
            // A list seen from its top stays so, or a more pressing row would arrive out of sight.
            nav.top = if nav.top == 0 { 0 } else { nav.cursor.saturating_sub(line) };
        } else if std::mem::take(&mut nav.rewinding) {
            nav.cursor = 0;
        }
        (nav.offset, nav.held) = (count(page.offset), page.rows.len());
        (nav.matched, nav.total) = (count(page.matched), count(page.total));
        nav.step(0);
        self.rows = page.rows;
    }
}

/// Filters rows by the syntax that the engine uses for alerts and bindings.
pub fn filtered<T: Searchable>(mut rows: Vec<T>, filter: &str) -> anyhow::Result<Page<T>> {
    let total = rows.len() as i64;
    for Term { is_wanted, pattern, field, .. } in Term::all(filter)? {
        let regex = pattern.regex()?;
        rows.retain(|row| {
            let exact = field.as_ref().and_then(|test| Some(test.accepts(&row.field(&test.name)?)));
            exact.unwrap_or_else(|| regex.is_match(&row.words())) == is_wanted
        });
    }
    Ok(Page { offset: 0, matched: rows.len() as i64, total, rows })
}
