//! What will be short, one part's movements, and the orders that it stops.

use std::collections::HashMap;

use crate::console::app::App;
use crate::console::dialogs::menu::{Entry, Menu};
use crate::console::dialogs::reader::Reader;
use crate::console::look::graph::{Graph, NodeId, Track};
use crate::console::look::table::{column, titled};
use crate::console::look::text::gap;
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, labels, spans};
use crate::domain::protocol::{Forecast, Movement, Shortage, Stop, Target, Window, ask};
use crate::support::words::tr;

/// The `ahead` command lists them all.
const PARTS_SHOWN: i64 = 200;
const STOPS_DRAWN: usize = 40;

impl App {
    pub(super) fn list_shortages(&mut self) {
        self.prepare(
            ask::Ahead { within: None, window: Window::first(PARTS_SHOWN) },
            |app, found| {
                let unknown = found.first_not_evaluated.iter().map(|part| {
                    let detail = format!("{} · {}", tr!("not evaluated"), part.reason);
                    let target = Target::new(&part.object_type, &part.key);
                    Entry::new(&part.key, detail, move |app| app.show_movements(target.clone()))
                });
                let entries = Vec::from_iter(found.page.rows.iter().map(entry).chain(unknown));
                if entries.is_empty() {
                    return app.tell(Good, tr!("Nothing will be short."));
                }
                app.open(Menu::new(
                    tr!("Will be short: {count}", count = found.page.matched),
                    entries,
                ));
            },
        );
    }

    pub(super) fn show_movements(&mut self, target: Target) {
        self.prepare(ask::Forecast { target }, |app, forecast| {
            app.open(Reader::new(title(&forecast.shortage), move |width| {
                let mut lines = movements(&forecast, width);
                lines.push(Line::default());
                lines.extend(way_up(&forecast.shortage, width));
                lines
            }));
        });
    }

    pub(super) fn show_stops(&mut self, target: Target) {
        self.prepare(ask::Forecast { target }, |app, Forecast { shortage, .. }| {
            app.open(Reader::new(title(&shortage), move |width| way_up(&shortage, width)));
        });
    }
}

fn title(part: &Shortage) -> String {
    format!("{} {} · {}", part.key, part.name, part.ahead.verdict())
}

fn entry(part: &Shortage) -> Entry {
    let stops = (!part.stops.is_empty()).then(|| tr!("stops {orders}", orders = part.stopped()));
    // The day comes first, as a narrow list cuts the end.
    let detail = Vec::from_iter([part.ahead.verdict(), part.name.clone()].into_iter().chain(stops))
        .join(" · ");
    let target = part.target();
    let mut entry = Entry::new(&part.key, detail, move |app| app.show_movements(target.clone()));
    entry.section = Some(match part.ahead.short_in {
        Some(0) => tr!("Short today"),
        Some(..=7) => tr!("Within a week"),
        _ => tr!("Later"),
    });
    entry
}

fn movements(Forecast { floor, movements, .. }: &Forecast, width: usize) -> Vec<Line> {
    let row = |movement: &Movement| {
        let level = match movement.level {
            level if level.0.is_sign_negative() => Bad.bold(format!("! {level}")),
            level if level < *floor => Warn.bold(format!("! {level}")),
            level => Plain.ink(level),
        };
        let tone = if movement.qty.0.is_sign_negative() { Plain } else { Good };
        let (date, what) = (Muted.ink(movement.date), Plain.ink(movement.what()));
        let cells = [date, tone.ink(movement.qty), level, what, labels::advice(movement.advice)];
        cells.map(Line::from).into()
    };
    let columns = [
        column(tr!("DATE")),
        column(tr!("QTY")).right(),
        column(tr!("LEVEL")).right(),
        column(tr!("CAUSE")).elastic(12),
        column(""),
    ];
    let (heading, rows) = titled(&columns, movements.iter().map(row).collect(), width);
    [heading].into_iter().chain(rows).collect()
}

/// A tree: the part, the assemblies that it goes into, and the orders for those.
fn way_up(part: &Shortage, width: usize) -> Vec<Line> {
    if part.stops.is_empty() {
        return vec![Muted.ink(tr!("It stops no order.")).into()];
    }
    let mut stops = Vec::from_iter(part.stops.iter().take(STOPS_DRAWN));
    let earliest = stops[0];
    stops.sort_by_key(|stop| &stop.via);
    let last = stops.iter().map(|stop| stop.via.len()).max().unwrap_or(1);
    let mut graph = Graph::default();
    let mut nodes: HashMap<&[String], NodeId> = HashMap::new();
    for (row, stop @ Stop { via, .. }) in stops.into_iter().enumerate() {
        let track = if stop == earliest { Track::Live(Bad) } else { Track::Open };
        let mut way = Vec::from_iter(via.iter().enumerate().map(|(depth, key)| {
            let label = if depth == 0 { Accent.badge(key) } else { Plain.bold(key) };
            *nodes.entry(&via[..=depth]).or_insert_with(|| graph.node(depth, row, label))
        }));
        let order = graph.node(last, row, Bad.bold(&stop.name));
        graph.remark(
            order,
            spans![Plain.ink(format!("× {}", stop.qty)), gap(2), Muted.ink(stop.date)],
        );
        way.push(order);
        way.windows(2).for_each(|pair| graph.link(pair[0], pair[1], track));
    }
    let mut lines = graph.lines(width);
    let count = part.stops.len().saturating_sub(STOPS_DRAWN);
    lines.extend((count > 0).then(|| Muted.ink(tr!("and {count} more", count)).into()));
    lines
}
