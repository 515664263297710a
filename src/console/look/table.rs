//! Columns that shrink, then give way, as the room narrows.

use super::Line;
use super::text::{fit, fit_right, gap, join};
use super::theme::Tone;

const GUTTER: usize = 2;
/// One very long name must not drive every other column off the screen.
const LONGEST_WHOLE: usize = 48;

pub struct Column {
    title: String,
    /// It takes spare room, and may be cut down to this.
    shrinks_to: Option<usize>,
    /// It is cut only once every column of a higher rank has gone.
    stays_whole: bool,
    /// Columns with a higher rank go first. Zero never goes.
    dispensable: u8,
    right: bool,
}

pub fn column(title: impl Into<String>) -> Column {
    Column {
        title: title.into(),
        shrinks_to: None,
        stays_whole: false,
        dispensable: 0,
        right: false,
    }
}

impl Column {
    pub fn elastic(self, least: usize) -> Self {
        Self { shrinks_to: Some(least), ..self }
    }

    /// For names, which are worth more than the columns that would go before them.
    pub fn whole(self, least: usize) -> Self {
        Self { stays_whole: true, ..self.elastic(least) }
    }

    pub fn optional(self, rank: u8) -> Self {
        Self { dispensable: rank, ..self }
    }

    pub fn right(self) -> Self {
        Self { right: true, ..self }
    }
}

/// The header, and a line for each row. A column with nothing in it is left out.
pub fn titled(columns: &[Column], rows: Vec<Vec<Line>>, room: usize) -> (Line, Vec<Line>) {
    let titles = columns.iter().map(|column| Tone::Muted.ink(&column.title).into());
    arrange(columns, titles.collect(), rows, room)
}

pub fn untitled(columns: &[Column], rows: Vec<Vec<Line>>, room: usize) -> Vec<Line> {
    arrange(columns, vec![Line::default(); columns.len()], rows, room).1
}

fn arrange(
    columns: &[Column],
    titles: Vec<Line>,
    rows: Vec<Vec<Line>>,
    room: usize,
) -> (Line, Vec<Line>) {
    let widths = widths(columns, &titles, &rows, room);
    let line = |cells: Vec<Line>| {
        let shown = cells.into_iter().zip(columns).zip(&widths).filter(|(_, width)| **width > 0);
        let fitted =
            shown.map(
                |((cell, column), &width)| {
                    if column.right { fit_right(cell, width) } else { fit(cell, width) }
                },
            );
        join(fitted, &gap(GUTTER))
    };
    (line(titles), rows.into_iter().map(line).collect())
}

fn widths(columns: &[Column], titles: &[Line], rows: &[Vec<Line>], room: usize) -> Vec<usize> {
    let places = 0..columns.len();
    let natural =
        |place: usize| match rows.iter().filter_map(|row| row.get(place)).map(Line::width).max() {
            None | Some(0) => 0,
            Some(widest) => widest.max(titles[place].width()),
        };
    let natural: Vec<usize> = places.clone().map(natural).collect();
    let least = |place: usize| natural[place].min(columns[place].shrinks_to.unwrap_or(usize::MAX));
    let wanted = |place: usize| match columns[place].stays_whole {
        true => natural[place].min(LONGEST_WHOLE),
        false => least(place),
    };
    let mut widths: Vec<usize> = places.clone().map(wanted).collect();
    let used = |widths: &[usize]| {
        let shown = widths.iter().filter(|width| **width > 0);
        shown.map(|width| width + GUTTER).sum::<usize>().saturating_sub(GUTTER)
    };
    while used(&widths) > room {
        let can_give = |&place: &usize| {
            widths[place] > least(place) || (widths[place] > 0 && columns[place].dispensable > 0)
        };
        let next = places.clone().filter(can_give).max_by_key(|&place| columns[place].dispensable);
        let Some(place) = next else { break };
        widths[place] = if widths[place] > least(place) { least(place) } else { 0 };
    }
    let elastic: Vec<usize> =
        places.filter(|&at| columns[at].shrinks_to.is_some() && widths[at] > 0).collect();
    let mut spare = room.saturating_sub(used(&widths));
    for &place in &elastic {
        let more = spare.min(natural[place] - widths[place]);
        widths[place] += more;
        spare -= more;
    }
    if let Some(&last) = elastic.last() {
        widths[last] += spare;
    }
    widths
}
