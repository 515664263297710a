//! What each pane shows, as plain lines. Drawing and the mouse both read it.

mod alerts;
mod bindings;
pub mod candidates;
pub mod graph;
mod network;
mod orders;
mod outlook;
pub mod overview;
pub mod reasoning;
mod record;
pub mod runs;
mod skills;
pub mod trace;

use ratatui::layout::{Margin, Rect};

use super::app::App;
use super::list::{Fetch, List, Nav, Row};
use super::look::table::{Column, titled, untitled};
use super::look::text::{banded, gap, paragraphs, prefixed, wrap};
use super::look::theme::Tone;
use super::look::{Line, markup, spans};
use super::view::Pane;
use crate::support::words::tr;

/// A pane shorter than this gives the line of column titles to its rows.
const TITLED_HEIGHT: u16 = 6;
/// The cursor's column, and the marks'.
const GUTTER: usize = 2;

#[derive(Default)]
pub struct Panel {
    /// Follows the pane's name in the top border.
    pub subject: Line,
    /// At the right of the top border.
    pub note: Line,
    pub header: Option<Line>,
    /// Each with the item that a click on it selects.
    pub rows: Vec<(Line, Option<usize>)>,
    /// The item to keep in sight. Without one, `scroll` decides.
    pub cursor: Option<usize>,
    pub scroll: usize,
    /// At the right of the bottom border.
    pub position: Option<String>,
    /// Centred in a pane that has no rows.
    pub placeholder: Vec<Line>,
}

/// The pane being described.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub app: &'a App,
    pub focused: bool,
    /// The room for prose, which is set in from the border.
    pub width: usize,
    pub area: Rect,
}

fn or_blank(text: &Option<String>) -> &str {
    text.as_deref().unwrap_or_default()
}

pub fn list_rows(area: Rect) -> usize {
    area.height.saturating_sub(2 + u16::from(area.height >= TITLED_HEIGHT)).into()
}

pub fn panel(app: &App, pane: Pane, area: Rect) -> Panel {
    let width = area.width.saturating_sub(4).into();
    let context = Context { app, focused: app.focus == pane, width, area };
    let mut panel = match pane {
        Pane::Alerts => alerts::alerts(context),
        Pane::Candidates => candidates::candidates(context),
        Pane::Trace => trace::trace(context),
        Pane::Calls => runs::calls(context),
        Pane::Queue => runs::queue(context),
        Pane::Runs => runs::runs(context),
        Pane::Orders => orders::orders(context),
        Pane::Bindings => bindings::bindings(context),
        Pane::History => bindings::history(context),
        Pane::Skills => skills::skills(context),
        Pane::Skill => skills::skill(context),
        Pane::Network => network::network(context),
        Pane::Definition => network::definition(context),
        Pane::Snapshots => record::snapshots(context),
        Pane::Differences => record::differences(context),
        Pane::Audit => record::audit(context),
        Pane::Outlook => outlook::outlook(context),
        Pane::Graph => graph::graph(context),
        Pane::Causes => overview::causes(context),
        Pane::Flow => overview::flow(context),
        Pane::Routes => overview::routes(context),
        Pane::Backends => overview::backends(context),
    };
    panel.scroll = app.scroll.get(&pane).copied().unwrap_or(0);
    panel
}

impl Panel {
    fn prose(subject: &str, lines: Vec<Line>) -> Self {
        let rows = lines.into_iter().map(|line| (prefixed(gap(1), line), None)).collect();
        Self { subject: Tone::Plain.ink(subject).into(), rows, ..Self::default() }
    }

    /// Loading, failed and empty look different.
    fn vacant(context: Context, fetch: &Fetch, empty: &str) -> Self {
        let placeholder = match &fetch.error {
            Some(error) => paragraphs(Tone::Bad, &format!("✗ {error}"), context.width),
            None if fetch.is_loading() => vec![Tone::Muted.ink(tr!("Loading…")).into()],
            None => empty
                .lines()
                .flat_map(|line| wrap(markup::emphasised(line, Tone::Muted), context.width))
                .collect(),
        };
        Self { placeholder, ..Self::default() }
    }

    /// Where the rows go.
    pub fn rows_area(&self, area: Rect) -> Rect {
        let inner = area.inner(Margin::new(1, 1));
        let header = u16::from(self.header.is_some()).min(inner.height);
        Rect { y: inner.y + header, height: inner.height - header, ..inner }
    }

    pub fn overflow(&self, area: Rect) -> usize {
        self.rows.len().saturating_sub(self.rows_area(area).height.into())
    }

    pub fn first_row(&self, area: Rect) -> usize {
        let is_cursor = |(_, item): &(Line, Option<usize>)| item.is_some() && *item == self.cursor;
        match (self.rows.iter().position(is_cursor), self.rows.iter().rposition(is_cursor)) {
            (Some(first), Some(last)) => {
                (last + 1).saturating_sub(self.rows_area(area).height.into()).min(first)
            }
            _ => self.scroll.min(self.overflow(area)),
        }
    }

    pub fn item_at(&self, area: Rect, y: u16) -> Option<usize> {
        let rows = self.rows_area(area);
        let line = y.checked_sub(rows.y).filter(|line| *line < rows.height)?;
        self.rows.get(self.first_row(area) + usize::from(line))?.1
    }
}

/// The rows of a list that are in sight, put together a column at a time.
struct Table<'a, T> {
    context: Context<'a>,
    nav: &'a Nav,
    rows: Vec<TableRow<'a, T>>,
    columns: Vec<Column>,
}

struct TableRow<'a, T> {
    place: usize,
    item: &'a T,
    cells: Vec<Line>,
    is_marked: bool,
}

impl<'a, T: Row> Table<'a, T> {
    fn new(context: Context<'a>, list: &'a List<T>) -> Self {
        let row = |(place, item)| TableRow { place, item, cells: Vec::new(), is_marked: false };
        let rows = list.visible(list_rows(context.area)).map(row).collect();
        Self { context, nav: &list.nav, rows, columns: Vec::new() }
    }

    fn with<C: Into<Line>>(mut self, column: Column, cell: impl Fn(&T) -> C) -> Self {
        self.columns.push(column);
        self.rows.iter_mut().for_each(|row| row.cells.push(cell(row.item).into()));
        self
    }

    fn marking(mut self, is_marked: impl Fn(&T) -> bool) -> Self {
        self.rows.iter_mut().for_each(|row| row.is_marked = is_marked(row.item));
        self
    }

    /// `empty` is what to say when the list has no rows at all.
    fn panel(self, empty: String) -> Panel {
        let Self { context, nav, mut rows, columns } = self;
        let mut panel = Panel::default();
        if rows.is_empty() {
            let empty = if nav.filter.is_empty() { empty } else { tr!("Nothing matches.") };
            panel = Panel::vacant(context, &nav.fetch, &empty);
        }
        let cells = rows.iter_mut().map(|row| std::mem::take(&mut row.cells)).collect();
        let room = (context.width + 1).saturating_sub(GUTTER);
        let lines = if context.area.height >= TITLED_HEIGHT && !rows.is_empty() {
            let (header, lines) = titled(&columns, cells, room);
            panel.header = Some(prefixed(gap(GUTTER), header));
            lines
        } else {
            untitled(&columns, cells, room)
        };
        for (TableRow { place, is_marked, .. }, line) in rows.into_iter().zip(lines) {
            panel.rows.push((context.row(line, place == nav.cursor, is_marked), Some(place)));
        }
        panel.cursor = Some(nav.cursor);

        let more = if nav.may_have_more() { "+" } else { "" };
        panel.subject = Tone::Plain.ink(format!("{}{more}", nav.matched)).into();
        if !nav.filter.is_empty() {
            let count = tr!("{matched} of {total}", matched = nav.matched, total = nav.total);
            let filter = Tone::Warn.bold(format!("/{}", nav.filter));
            panel.subject = spans![Tone::Plain.ink(count + more), gap(1), filter];
        }
        if nav.matched > list_rows(context.area) {
            panel.position = Some(format!("{}/{}{more}", nav.cursor + 1, nav.matched));
        }
        panel
    }
}

impl Context<'_> {
    fn row(&self, line: Line, is_cursor: bool, is_marked: bool) -> Line {
        let pointer = match (is_cursor, self.focused) {
            (true, true) => Tone::Accent.ink("▶"),
            (true, false) => Tone::Muted.ink("▷"),
            (false, _) => gap(1),
        };
        let line =
            prefixed(spans![pointer, if is_marked { Tone::Warn.ink("▌") } else { gap(1) }], line);
        if is_cursor && self.focused { banded(line, self.width + 2) } else { line }
    }

    /// The room for lines, within the border.
    fn height(&self) -> usize {
        self.area.height.saturating_sub(2).into()
    }

    /// The time of day, or the date.
    fn clock(&self, at: Time) -> Span {
        Tone::Muted.ink(figures::clock(at, self.app.now))
    }

    fn key(&self, action: super::action::Action) -> String {
        self.app.settings.keymap.label(action)
    }

    fn marks_note(&self) -> Option<Line> {
        let count = self.app.marks.len();
        (count > 0).then(|| Tone::Warn.bold(tr!("{count} marked", count)).into())
    }
}

/// A row of table cells from spans or lines.
macro_rules! cells {
    ($($cell:expr),* $(,)?) => { vec![$($crate::console::look::Line::from($cell)),*] };
}
use super::look::{Span, figures};
use crate::domain::protocol::Time;
use cells;
