//! Charts that take several lines.

use std::collections::HashMap;

use super::text::{fit, fit_right, gap, prefixed};
use super::theme::Tone::{self, *};
use super::{Line, Span, spans};
use crate::support::words::tr;

/// The part of a column that lies in `row` of `height`, counted from the bottom.
pub(super) fn block(share: f64, row: usize, height: usize) -> char {
    const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let eighths = (share.clamp(0.0, 1.0) * (8 * height) as f64).ceil() as usize;
    EIGHTHS[eighths.saturating_sub(8 * row).min(8)]
}

/// A column for each count, scaled to `top`.
pub fn columns(counts: &[i64], top: i64, height: usize, tone: Tone) -> Vec<Line> {
    let row = |row: usize| {
        let cell = |count: &i64| match block(*count as f64 / top.max(1) as f64, row, height) {
            ' ' if row == 0 => Faint.ink("▁"),
            cell => tone.ink(cell),
        };
        counts.iter().map(cell).collect()
    };
    (0..height).rev().map(row).collect()
}

/// A level over time, on a scale from zero, under its threshold.
pub struct Levels {
    /// Oldest first. The last is today's.
    pub levels: Vec<f64>,
    pub threshold: f64,
    /// When an action is expected to help.
    pub arrival: Option<String>,
    /// Each order on its way: how far into the future it is due, from 0 to 1, and its label.
    pub deliveries: Vec<(f64, Span)>,
    pub tone: Tone,
}

impl Levels {
    /// The cells of the deliveries' labels, by column. One that lacks room keeps its first sign.
    fn marks(&self, past: usize, plot: usize) -> HashMap<usize, Span> {
        let mut cells = HashMap::new();
        for (share, label) in self.deliveries.iter().rev() {
            let room = (plot - past).saturating_sub(label.width());
            let start = past + (share * room as f64) as usize;
            let fits = (start..=start + label.width()).all(|x| !cells.contains_key(&x));
            let signs = label.content.chars().take(if fits { plot - past } else { 1 });
            for (x, sign) in (start..).zip(signs) {
                cells
                    .entry(x)
                    .or_insert(Span { content: sign.to_string().into(), ..label.clone() });
            }
        }
        cells
    }

    /// The last line is the time axis.
    pub fn lines(&self, width: usize, height: usize) -> Vec<Line> {
        let (Some(&level), rows @ 2..) = (self.levels.last(), height.saturating_sub(1)) else {
            return Vec::new();
        };
        let top = self.levels.iter().copied().fold(self.threshold, f64::max).max(f64::MIN_POSITIVE);
        let row_of = |value: f64| ((value / top * rows as f64).ceil() as usize).clamp(1, rows) - 1;
        let (mut level_row, mut threshold_row) = (row_of(level), row_of(self.threshold));
        // A level just short of its threshold still gets a label of its own.
        if level < self.threshold {
            threshold_row = threshold_row.max(1);
            level_row = level_row.min(threshold_row - 1);
        }
        let labels =
            [self.threshold, level].map(|value| format!("{}", (value * 100.0).round() / 100.0));
        let margin = labels.iter().map(String::len).max().unwrap_or(0);
        let plot = width.saturating_sub(margin + 2).max(4);
        let past = plot / 2;
        let arrival = self.arrival.as_ref().map(|_| plot - 2);

        let marks = self.marks(past, plot);

        let cell = |row: usize, x: usize| {
            if let Some(mark) = marks.get(&x).filter(|_| row == 0) {
                return mark.clone();
            }
            if x < past {
                let value = self.levels[x * self.levels.len() / past];
                match block(value / top, row, rows) {
                    ' ' => {}
                    '█' if row < row_of(value) => return Faint.ink("░"),
                    edge => return self.tone.ink(edge),
                }
            }
            match arrival.filter(|_| level_row < threshold_row) {
                Some(end) if x == end && row == level_row => Good.ink("╯"),
                Some(end) if x == end && row == threshold_row => Good.ink("╭"),
                Some(end) if x > end && row == threshold_row => Good.ink("─"),
                Some(end) if x == end && (level_row..threshold_row).contains(&row) => Good.ink("│"),
                Some(end) if (past..end).contains(&x) && row == level_row => Muted.ink("·"),
                _ if row == threshold_row => Muted.ink("╌"),
                _ => gap(1),
            }
        };
        let line = |row: usize| {
            let (label, tick) = if row == level_row {
                (self.tone.bold(&labels[1]), " ┤")
            } else if row == threshold_row {
                (Muted.ink(&labels[0]), " ┤")
            } else {
                (gap(0), " │")
            };
            let axis = prefixed(fit_right(label.into(), margin), Faint.ink(tick));
            prefixed(axis, (0..plot).map(|x| cell(row, x)).collect::<Line>())
        };
        let mut lines: Vec<Line> = (0..rows).rev().map(line).collect();
        let now = fit_right(Muted.ink(tr!("now")).into(), past);
        let due = self.arrival.iter().map(|when| Good.ink(format!("{when} "))).collect();
        let origin = fit(spans![gap(margin + 1), Faint.ink("╰")], margin + 2);
        lines.push(prefixed(prefixed(origin, now), fit_right(due, plot - past)));
        lines
    }
}
