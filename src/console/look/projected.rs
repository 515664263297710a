//! The chart of a part's projected level, with its deliveries, its demands and the day that it runs out.

use rust_decimal::prelude::ToPrimitive;

use super::chart::block;
use super::text::{fit_right, gap, prefixed};
use super::theme::Tone::*;
use super::{Line, Span, spans};
use crate::domain::protocol::{Amount, Curve, Date};
use crate::support::words::tr;

const FEWEST_DAYS: usize = 14;

/// The last line is the time axis.
pub fn lines(curve: &Curve, width: usize, height: usize) -> Vec<Line> {
    let (Some(first), rows @ 2..) = (curve.levels.first(), height.saturating_sub(1)) else {
        return Vec::new();
    };
    // It ends a little after the last thing that matters, so that this has room.
    let turns = [curve.ahead.short_in, curve.ahead.out_in].into_iter().flatten();
    let turns = turns.map(|day| day as usize).chain(curve.deliveries.iter().map(|one| one.0));
    let days = turns.max().map_or(usize::MAX, |last| last + last / 4 + 2);
    let days = days.max(FEWEST_DAYS).min(curve.levels.len());
    let float = |amount: &Amount| amount.0.to_f64().unwrap_or_default();
    let (levels, floor) =
        (Vec::from_iter(curve.levels[..days].iter().map(float)), float(&curve.floor));
    let top = levels.iter().copied().fold(floor, f64::max).max(f64::MIN_POSITIVE);
    let row_of = |value: f64| ((value / top * rows as f64).ceil() as usize).clamp(1, rows) - 1;

    let labels = [*first, curve.floor].map(|amount| Amount(amount.0.round_dp(2)).to_string());
    let margin = labels.iter().map(String::len).max().unwrap_or(0);
    let plot = width.saturating_sub(margin + 2).max(4);
    let cell = |row: usize, x: usize| {
        // Where a column stands for several days, the lowest shows.
        let from = x * days / plot;
        let until = ((x + 1) * days / plot).max(from + 1);
        let level = levels[from..until].iter().copied().fold(f64::MAX, f64::min);
        match block(level / top, row, rows) {
            _ if level < 0.0 && row == 0 => Bad.ink("×"),
            ' ' | '█' if floor > 0.0 && row == row_of(floor) && row != row_of(level) => {
                Muted.ink("╌")
            }
            ' ' => gap(1),
            '█' if row < row_of(level) => Faint.ink("░"),
            edge => if level < floor { Warn } else { Good }.ink(edge),
        }
    };
    let mut cells =
        Vec::from_iter((0..rows).map(|row| Vec::from_iter((0..plot).map(|x| cell(row, x)))));
    let mut taken = vec![vec![false; plot + 1]; rows];
    let deliveries = curve.deliveries.iter().map(|(day, qty)| (*day, Good.bold(format!("▲{qty}"))));
    let demands = curve.demands.iter().map(|(day, qty)| (*day, Warn.bold(format!("▼{qty}"))));
    for (day, label) in deliveries.chain(demands).filter(|(day, _)| *day < days) {
        let start = (day * plot).div_ceil(days).min(plot.saturating_sub(label.width()));
        let places = start..=(start + label.width()).min(plot);
        let is_free = |row: &usize| places.clone().all(|x| !taken[*row][x]);
        let Some(row) = (rows.saturating_sub(3)..rows).rev().find(is_free) else { continue };
        taken[row][places].fill(true);
        for (cell, sign) in cells[row][start..].iter_mut().zip(label.content.chars()) {
            *cell = Span { content: sign.to_string().into(), ..label.clone() };
        }
    }

    let line = |(row, cells): (usize, Vec<Span>)| {
        let (label, tick) = match row {
            _ if row == row_of(levels[0]) => (Plain.bold(&labels[0]), " ┤"),
            _ if row == row_of(floor) => (Muted.ink(&labels[1]), " ┤"),
            _ => (gap(0), " │"),
        };
        prefixed(prefixed(fit_right(label.into(), margin), Faint.ink(tick)), Line::from(cells))
    };
    let mut lines = Vec::from_iter(cells.into_iter().enumerate().rev().map(line));
    let tone = if curve.ahead.out_on.is_some() { Bad } else { Warn };
    let tone = if curve.ahead.short_on.is_some() { tone } else { Good };
    let (today, verdict) = (Muted.ink(tr!("today")), tone.bold(curve.ahead.verdict()));
    let end = Muted.ink(Date(curve.today.0 + days as i32 - 1).short());
    // The verdict has the date that matters, so the ends of the axis give way to it.
    let mut axis = spans![gap(margin + 1), Faint.ink("╰")];
    let mut spare = plot.saturating_sub(verdict.width());
    if let Some(rest) = spare.checked_sub(today.width() + 2) {
        axis.spans.extend([today, gap(2)]);
        spare = rest;
    }
    axis.push_span(verdict);
    if spare > end.width() {
        axis.spans.extend([gap(spare - end.width()), end]);
    }
    lines.push(axis);
    lines
}
