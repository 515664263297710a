//! What each instance is bound to, and the history of changes.

use super::or_blank;
use super::{Context, Panel, Table};
use crate::console::look::table::column;
use crate::console::look::text::gap;
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, labels, spans};
use crate::domain::protocol::{BindingChange, BindingRow, Target};
use crate::support::words::tr;

pub fn bindings(context: Context) -> Panel {
    let app = context.app;
    let is_pending = app.status().is_some_and(|status| status.source_changed);
    let skills = |row: &BindingRow| match &row.pending {
        Some(pending) => {
            let when = Warn.ink(tr!("(after the next refresh)"));
            spans![Warn.bold(labels::route(pending)), gap(1), when]
        }
        None if row.skills.is_empty() => Muted.ink(labels::route(&[])).into(),
        None => Skill.ink(labels::route(&row.skills)).into(),
    };
    let alert = format!("▲ {}", tr!("alert"));
    let panel = Table::new(context, &app.data.bindings)
        .with(column(tr!("KEY")), |row| Plain.bold(&row.key))
        .with(column(tr!("NAME")).whole(12).optional(1), |row| Plain.ink(&row.name))
        .with(column("").optional(2), |row| Bad.ink(if row.alerting { &alert } else { "" }))
        .with(column(tr!("SKILLS")).whole(if is_pending { 44 } else { 24 }), skills)
        .with(column(tr!("FROM")).elastic(16).optional(3), |row| Muted.ink(row.origin()))
        .marking(|row| app.marks.contains(&Target::new(&row.object_type, &row.key)))
        .panel(tr!("The snapshot has nothing to bind."));
    let object_type = app.data.bindings.selected().map(|row| Muted.ink(&row.object_type).into());
    Panel { note: context.marks_note().or(object_type).unwrap_or_default(), ..panel }
}

pub fn history(context: Context) -> Panel {
    let undoing = |change: &BindingChange| match (change.undone_by, change.undoes) {
        (Some(change), _) => tr!("undone by {change}", change),
        (None, Some(change)) => tr!("undoes {change}", change),
        (None, None) => String::new(),
    };
    Table::new(context, &context.app.data.history)
        .with(column("#").right(), |row| Muted.ink(row.change))
        .with(column(tr!("TIME")).optional(3), |row| context.clock(row.at))
        .with(column(tr!("BY")).optional(1), |row| Data.ink(&row.actor))
        .with(column(tr!("CHANGE")).elastic(40), summary)
        .with(column(""), |row| Warn.ink(undoing(row)))
        .with(column(tr!("REASON")).elastic(10).optional(2), |row| Muted.ink(or_blank(&row.reason)))
        .panel(tr!("No binding has been changed."))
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
