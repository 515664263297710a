//! Snapshots, their differences, and the audit log.

use serde_json::Value;

use super::or_blank;
use super::{Context, Panel, Table};
use crate::console::follow::DIFFERENCES_SHOWN;
use crate::console::look::table::column;
use crate::console::look::text::gap;
use crate::console::look::theme::Tone::{self, *};
use crate::console::look::{Line, spans};
use crate::domain::protocol::{RowChange, RowChangeKind, text_of};
use crate::support::words::tr;

pub fn snapshots(context: Context) -> Panel {
    let app = context.app;
    let count = |sign, count: i64, tone: Tone| {
        if count == 0 { Faint.ink("·") } else { tone.ink(format!("{sign}{count}")) }
    };
    Table::new(context, &app.data.snapshots)
        .with(column("#").right(), |row| Plain.bold(row.snapshot))
        .with(column(tr!("TIME")), |row| context.clock(row.at))
        .with(column(tr!("BY")).elastic(8).optional(1), |row| Data.ink(&row.actor))
        .with(column(tr!("ADDED")).right(), |row| count('+', row.added, Good))
        .with(column(tr!("CHANGED")).right(), |row| count('~', row.changed, Warn))
        .with(column(tr!("REMOVED")).right(), |row| count('-', row.removed, Bad))
        .marking(|row| Some(row.snapshot) == app.compared_snapshot)
        .panel(String::new())
}

pub fn differences(context: Context) -> Panel {
    let slot = &context.app.data.differences;
    let Some((asked, changes)) = &slot.shown else {
        return Panel::vacant(context, &slot.fetch, &tr!("Nothing is selected."));
    };
    let subject = match asked.since {
        Some(since) => format!("{since} → {}", asked.snapshot),
        None => tr!("snapshot {snapshot}", snapshot = asked.snapshot),
    };
    let mut panel = Panel::prose(&subject, changes.iter().flat_map(change_lines).collect());
    if changes.is_empty() {
        panel.placeholder = vec![Muted.ink(tr!("No row differs.")).into()];
    } else if changes.len() as i64 >= DIFFERENCES_SHOWN {
        panel.note = Muted.ink(tr!("the first {count}", count = DIFFERENCES_SHOWN)).into();
    }
    panel
}

fn change_lines(row: &RowChange) -> Vec<Line> {
    let sign = match row.change {
        RowChangeKind::Added => Good.bold("+ "),
        RowChangeKind::Changed => Warn.bold("~ "),
        RowChangeKind::Removed => Bad.bold("- "),
    };
    let shown = |value: &Value| {
        if value.is_null() {
            "null".to_owned()
        } else {
            crate::support::clock::shown(text_of(value))
        }
    };
    let fields = row.fields.iter().map(|field| {
        let (before, after) = (Bad.ink(shown(&field.before)), Good.ink(shown(&field.after)));
        spans![gap(4), Data.ink(&field.name), gap(2), before, Muted.ink(" → "), after]
    });
    std::iter::once(spans![sign, Muted.ink(&row.of), gap(1), Plain.bold(&row.key)])
        .chain(fields)
        .collect()
}

pub fn audit(context: Context) -> Panel {
    Table::new(context, &context.app.data.audit)
        .with(column("#").right().optional(3), |row| Muted.ink(row.id))
        .with(column(tr!("TIME")), |row| context.clock(row.at))
        .with(column(tr!("BY")), |row| Data.ink(&row.actor))
        .with(column(tr!("ACTION")), |row| Accent.ink(&row.action))
        .with(column(tr!("SUBJECT")).elastic(12), |row| Plain.bold(&row.subject))
        .with(column(tr!("DETAIL")).elastic(16).optional(1), |row| Plain.ink(&row.detail))
        .with(column(tr!("REASON")).elastic(12).optional(2), |row| Muted.ink(or_blank(&row.reason)))
        .panel(tr!("Nothing has been changed."))
}
