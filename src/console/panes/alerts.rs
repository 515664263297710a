//! The list of alerts.

use std::time::Duration;

use indexmap::IndexSet;

use super::{Context, Panel, Table, cells, list_rows};
use crate::console::action::Action;
use crate::console::look::table::column;
use crate::console::look::text::{fit, gap, heading, join, prefixed};
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, figures, labels, spans};
use crate::console::view::{ALERTS_WIDTH, Regions};
use crate::protocol::{Alert, AlertState};
use crate::words::{localized, tr};

const TREND_WIDTH: usize = 8;
const NAME_WIDTH: usize = 10;
/// Places in a row.
const NAME: usize = 2;
const TREND: usize = 6;
/// How long an alert that has just arrived is marked so.
const NEW_FOR: Duration = Duration::from_secs(60);

pub fn alerts(context: Context) -> Panel {
    let app = context.app;
    let outlooks = app.data.outlooks.get().into_iter().flatten();
    let titles: IndexSet<&String> =
        outlooks.flat_map(|own| &own.columns).map(|(title, _)| title).collect();
    let mut name_width = NAME_WIDTH;
    if !Regions::is_side_by_side(app) && !app.zoomed {
        name_width += usize::from(context.area.width.saturating_sub(ALERTS_WIDTH));
    }
    let mut columns = vec![
        column(""),
        column(tr!("KEY")),
        column(tr!("NAME")).elastic(name_width).optional(2),
        column(tr!("RULE")).optional(9),
        column("").optional(6),
        column(tr!("LEVEL")).right().optional(1),
        column(tr!("TREND")).right().optional(7),
    ];
    columns
        .extend(titles.iter().map(|own| column(localized(own).to_uppercase()).right().optional(5)));
    columns.extend([
        column(tr!("ROUTE")).elastic(9).optional(4),
        column(tr!("AGE")).right().optional(8),
        column(tr!("OWNER")).optional(3),
        column(tr!("STAGE")),
    ]);
    let first_rule = app.data.alerts.held().next().map(|(_, alert)| &alert.rule);
    let several_rules = app.data.alerts.held().any(|(_, alert)| Some(&alert.rule) != first_rule);
    let cells = |alert: &Alert| {
        let mut cells = row(context, alert, several_rules, &titles);
        cells[NAME] = fit(cells[NAME].clone(), name_width.max(cells[NAME].width()));
        // Beside a rule's own columns, a trend would leave the names no room.
        if !titles.is_empty() && context.width < name_width + 90 {
            cells[TREND] = Line::default();
        }
        cells
    };
    let table = Table {
        columns: &columns,
        cells: &cells,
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

fn row(context: Context, alert: &Alert, with_rule: bool, titles: &IndexSet<&String>) -> Vec<Line> {
    let app = context.app;
    let outlook = app.outlook(alert);
    let (tone, severity) = labels::severity(alert.severity);
    let is_quiet = matches!(alert.state, AlertState::Snoozed | AlertState::Resolved);
    let (tone, text) = if is_quiet { (Muted, Muted) } else { (tone, Plain) };
    // A resolved alert keeps the reading at which it last fired, which is no longer the level.
    let (level, threshold, gauge_tone) = if alert.state == AlertState::Resolved {
        let threshold = outlook.and_then(|own| own.threshold.as_ref());
        (outlook.and_then(|own| own.level.as_ref()), threshold, Good)
    } else {
        (alert.level.as_ref(), alert.threshold.as_ref(), tone)
    };
    let reading = match (level, threshold) {
        (Some(level), Some(full)) => spans![text.ink(level), Muted.ink(format!("/{full}"))],
        (Some(level), None) => text.ink(level).into(),
        (None, _) => Line::default(),
    };
    let mut stage = Line::from(labels::standing(alert));
    if let Some(until) = alert.snoozed_until {
        stage.spans.extend([gap(1), Muted.ink(figures::age(until.since(app.now)))]);
    }
    let route = match outlook.map(|own| (&own.receipt, &own.route)) {
        Some((Some(receipt), _)) => Good.ink(receipt),
        Some((None, Some(skill))) => Skill.ink(skill),
        Some((None, None)) => Muted.ink("–"),
        None => gap(1),
    };
    let age = app.now.since(alert.opened_at);
    let is_new = alert.opened_at > app.started_at && age < NEW_FOR && alert.run.is_none();
    let mut cells = cells![
        tone.bold(severity),
        text.bold(&alert.key),
        spans![
            Accent.bold(if is_new { "✦ " } else { "" }),
            Warn.ink(if alert.note.is_some() { "¶ " } else { "" }),
            text.ink(&alert.name)
        ],
        Muted.ink(if with_rule { &alert.rule } else { "" }),
        figures::gauge(level, threshold, if context.width > 110 { 12 } else { 6 }, gauge_tone),
        reading,
        Muted.ink(figures::sparkline(&alert.trend, alert.threshold.as_ref(), TREND_WIDTH)),
    ];
    for title in titles {
        let own = outlook.and_then(|own| own.columns.iter().find(|(own, _)| own == *title));
        cells.push(text.ink(own.map_or("", |(_, value)| value)).into());
    }
    let owner = Data.ink(alert.owner.as_deref().unwrap_or_default());
    cells.extend(cells![route, Muted.ink(figures::age(age)), owner, stage]);
    cells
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
