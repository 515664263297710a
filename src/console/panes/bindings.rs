//! What each instance is bound to, and the history of changes.

use super::{Context, Panel, Table, cells};
use crate::console::look::table::column;
use crate::console::look::text::gap;
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, figures, labels, spans};
use crate::protocol::{BindingChange, BindingRow, Target};
use crate::words::tr;

pub fn bindings(context: Context) -> Panel {
    let app = context.app;
    let is_pending = app.status().is_some_and(|status| status.source_changed);
    let columns = [
        column(tr!("KEY")),
        column(tr!("NAME")).elastic(12).optional(2),
        column("").optional(1),
        column(tr!("SKILLS")).elastic(if is_pending { 44 } else { 24 }),
        column(tr!("FROM")).elastic(10).optional(3),
    ];
    let cells = |row: &BindingRow| {
        let skills = match &row.pending {
            Some(pending) => {
                spans![
                    Warn.bold(labels::route(pending)),
                    gap(1),
                    Warn.ink(tr!("(after the next refresh)"))
                ]
            }
            None => if row.skills.is_empty() { Muted } else { Skill }
                .ink(labels::route(&row.skills))
                .into(),
        };
        let alerting =
            Bad.ink(if row.alerting { format!("▲ {}", tr!("alert")) } else { String::new() });
        cells![
            Plain.bold(&row.key),
            Plain.ink(&row.name),
            alerting,
            skills,
            Muted.ink(row.origin())
        ]
    };
    let is_marked = |row: &BindingRow| app.marks.contains(&Target::new(&row.object_type, &row.key));
    let empty = tr!("The snapshot has nothing to bind.");
    let table = Table { columns: &columns, cells: &cells, is_marked: Some(&is_marked), empty };
    let object_type = app.data.bindings.selected().map(|row| Muted.ink(&row.object_type).into());
    Panel {
        note: context.marks_note().or(object_type).unwrap_or_default(),
        ..Panel::table(context, &app.data.bindings, table)
    }
}

pub fn history(context: Context) -> Panel {
    let columns = [
        column("#").right(),
        column(tr!("TIME")).optional(3),
        column(tr!("BY")).optional(1),
        column(tr!("CHANGE")).elastic(40),
        column(""),
        column(tr!("REASON")).elastic(10).optional(2),
    ];
    let cells = |change: &BindingChange| {
        let undoing = match (change.undone_by, change.undoes) {
            (Some(change), _) => tr!("undone by {change}", change),
            (None, Some(change)) => tr!("undoes {change}", change),
            (None, None) => String::new(),
        };
        cells![
            Muted.ink(change.change.to_string()),
            Muted.ink(figures::clock(change.at, context.app.now)),
            Data.ink(&change.actor),
            summary(change),
            Warn.ink(undoing),
            Muted.ink(change.reason.as_deref().unwrap_or_default()),
        ]
    };
    let empty = tr!("No binding has been changed.");
    Panel::table(
        context,
        &context.app.data.history,
        Table { columns: &columns, cells: &cells, is_marked: None, empty },
    )
}

fn summary(change: &BindingChange) -> Line {
    let Some(row) = change.rows.first() else { return Line::default() };
    let others = if change.count > 1 { format!(" +{}", change.count - 1) } else { String::new() };
    let (before, after) = (labels::route(&row.before), labels::route(&row.after));
    spans![
        Plain.bold(row.subject()),
        Warn.ink(others),
        gap(1),
        Muted.ink(before + " → "),
        Skill.ink(after)
    ]
}
