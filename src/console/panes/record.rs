//! Snapshots, their differences, and the audit log.

use serde_json::Value;

use super::{Context, Panel, Table, cells};
use crate::console::follow::DIFFERENCES_SHOWN;
use crate::console::look::table::column;
use crate::console::look::text::gap;
use crate::console::look::theme::Tone::{self, *};
use crate::console::look::{Line, figures, spans};
use crate::protocol::{AuditEntry, RowChange, RowChangeKind, SnapshotSummary, text_of};
use crate::words::tr;

pub fn snapshots(context: Context) -> Panel {
    let app = context.app;
    let columns = [
        column("#").right(),
        column(tr!("TIME")),
        column(tr!("BY")).elastic(8).optional(1),
        column(tr!("ADDED")).right(),
        column(tr!("CHANGED")).right(),
        column(tr!("REMOVED")).right(),
    ];
    let count = |sign, count: i64, tone: Tone| {
        if count == 0 { Faint.ink("·") } else { tone.ink(format!("{sign}{count}")) }
    };
    let cells = |row: &SnapshotSummary| {
        cells![
            Plain.bold(row.snapshot.to_string()),
            Muted.ink(figures::clock(row.at, app.now)),
            Data.ink(&row.actor),
            count('+', row.added, Good),
            count('~', row.changed, Warn),
            count('-', row.removed, Bad),
        ]
    };
    let is_marked = |row: &SnapshotSummary| Some(row.snapshot) == app.compared_snapshot;
    let table = Table {
        columns: &columns,
        cells: &cells,
        is_marked: Some(&is_marked),
        empty: String::new(),
    };
    Panel::table(context, &app.data.snapshots, table)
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
        if value.is_null() { "null".to_owned() } else { crate::clock::shown(text_of(value)) }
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
    let columns = [
        column("#").right().optional(3),
        column(tr!("TIME")),
        column(tr!("BY")),
        column(tr!("ACTION")),
        column(tr!("SUBJECT")).elastic(12),
        column(tr!("DETAIL")).elastic(16).optional(1),
        column(tr!("REASON")).elastic(12).optional(2),
    ];
    let cells = |entry: &AuditEntry| {
        cells![
            Muted.ink(entry.id.to_string()),
            Muted.ink(figures::clock(entry.at, context.app.now)),
            Data.ink(&entry.actor),
            Accent.ink(&entry.action),
            Plain.bold(&entry.subject),
            Plain.ink(&entry.detail),
            Muted.ink(entry.reason.as_deref().unwrap_or_default()),
        ]
    };
    let empty = tr!("Nothing has been changed.");
    Panel::table(
        context,
        &context.app.data.audit,
        Table { columns: &columns, cells: &cells, is_marked: None, empty },
    )
}
