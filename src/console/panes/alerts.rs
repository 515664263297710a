//! The list of alerts.

use super::{Context, Panel, Table, cells, list_rows};
use crate::console::action::Action;
use crate::console::look::table::column;
use crate::console::look::text::{gap, heading, join, prefixed};
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, figures, labels, spans};
use crate::protocol::{Alert, AlertState};
use crate::words::tr;

const TREND_WIDTH: usize = 8;

pub fn alerts(context: Context) -> Panel {
    let app = context.app;
    let columns = [
        column(""),
        column(tr!("KEY")),
        column(tr!("NAME")).elastic(12).optional(2),
        column(tr!("RULE")).optional(7),
        column("").optional(3),
        column(tr!("LEVEL")).right().optional(1),
        column(tr!("TREND")).right().optional(6),
        column(tr!("AGE")).right().optional(4),
        column(tr!("OWNER")).optional(5),
        column(tr!("STAGE")),
    ];
    let first_rule = app.data.alerts.held().next().map(|(_, alert)| &alert.rule);
    let several_rules = app.data.alerts.held().any(|(_, alert)| Some(&alert.rule) != first_rule);
    let table = Table {
        columns: &columns,
        cells: &|alert| row(context, alert, several_rules),
        is_marked: Some(&|alert| app.marks.contains(&alert.target())),
        empty: match app.is_streaming() {
            true => {
                tr!("All clear: no rule is firing.\nChanges in the source arrive by themselves.")
            }
            false => tr!(
                "All clear: no rule is firing.\nPress `{key}` to read the source again.",
                key = context.key(Action::Refresh)
            ),
        },
    };
    let mut panel = Panel::table(context, &app.data.alerts, table);
    if app.arrangement.group.is_some() {
        insert_group_headings(context, &mut panel);
    }
    panel.note = note(context);
    panel
}

fn row(context: Context, alert: &Alert, with_rule: bool) -> Vec<Line> {
    let (tone, severity) = labels::severity(alert.severity);
    let is_quiet = matches!(alert.state, AlertState::Snoozed | AlertState::Resolved);
    let (tone, text) = if is_quiet { (Muted, Muted) } else { (tone, Plain) };
    // A resolved alert keeps the reading at which it last fired, which is no longer the level.
    let reading = alert.level.as_ref().filter(|_| alert.state != AlertState::Resolved);
    let gauge_width = if context.width > 100 { 16 } else { 10 };
    let level = match (reading, &alert.threshold) {
        (Some(level), Some(threshold)) => {
            spans![text.ink(level.to_string()), Muted.ink(format!("/{threshold}"))]
        }
        (Some(level), None) => text.ink(level.to_string()).into(),
        (None, _) => Line::default(),
    };
    let state = match alert.snoozed_until.filter(|_| alert.state == AlertState::Snoozed) {
        Some(until) => {
            spans![
                labels::stage(alert.stage),
                gap(1),
                Muted.ink(figures::age(until.since(context.app.now)))
            ]
        }
        None => alert.attention.map_or(labels::stage(alert.stage), labels::attention).into(),
    };
    cells![
        tone.bold(severity),
        text.bold(&alert.key),
        spans![text.ink(&alert.name), Warn.ink(if alert.note.is_some() { " ¶" } else { "" })],
        Muted.ink(if with_rule { &alert.rule } else { "" }),
        figures::gauge(reading, alert.threshold.as_ref(), gauge_width, tone),
        level,
        Muted.ink(figures::sparkline(&alert.trend, TREND_WIDTH)),
        Muted.ink(figures::age(context.app.now.since(alert.opened_at))),
        Data.ink(alert.owner.as_deref().unwrap_or_default()),
        state,
    ]
}

fn insert_group_headings(context: Context, panel: &mut Panel) {
    let alerts = context.app.data.alerts.visible(list_rows(context.area)).map(|(_, alert)| alert);
    let mut current = None;
    for (alert, row) in alerts.zip(std::mem::take(&mut panel.rows)) {
        let group = alert.group.as_deref().unwrap_or_default();
        if current.replace(group) != Some(group) {
            let title = if group.is_empty() { tr!("(none)") } else { group.to_owned() };
            panel
                .rows
                .push((prefixed(gap(2), heading(&title, context.width.saturating_sub(1))), None));
        }
        panel.rows.push(row);
    }
}

fn note(context: Context) -> Line {
    let arrangement = &context.app.arrangement;
    let order = format!(
        "{} {}",
        if arrangement.reverse { "↑" } else { "↓" },
        labels::order(arrangement.order)
    );
    let not_evaluated = context.app.status().map_or(0, |status| status.not_evaluated);
    let parts = [
        context.marks_note(),
        (not_evaluated > 0)
            .then(|| Warn.ink(tr!("{count} not evaluated", count = not_evaluated)).into()),
        arrangement.resolved_too.then(|| Muted.ink(tr!("with resolved")).into()),
        arrangement.group.as_ref().map(|group| Muted.ink(tr!("by {group}", group)).into()),
        Some(Muted.ink(order).into()),
    ];
    join(parts.into_iter().flatten(), &Faint.ink(" · "))
}
