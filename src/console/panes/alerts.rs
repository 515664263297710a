//! The list of alerts.

use std::time::Duration;

use indexmap::IndexSet;

use super::or_blank;
use super::{Context, Panel, Table, list_rows};
use crate::console::action::Action;
use crate::console::app::App;
use crate::console::look::table::column;
use crate::console::look::text::{gap, heading, join, prefixed};
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, figures, labels, spans};
use crate::console::look::{Span, theme::Tone};
use crate::domain::protocol::{Alert, AlertState};
use crate::support::words::{localized, tr};
use serde_json::Number;

const TREND_WIDTH: usize = 8;
const NAME_WIDTH: usize = 10;
/// How long an alert that has just arrived is marked so.
const NEW_FOR: Duration = Duration::from_secs(60);

pub fn alerts(context: Context) -> Panel {
    let app = context.app;
    let outlooks = app.data.outlooks.get().into_iter().flatten();
    let titles: IndexSet<&String> =
        outlooks.flat_map(|outlook| &outlook.columns).map(|(title, _)| title).collect();
    let first_rule = app.data.alerts.held().next().map(|(_, alert)| &alert.rule);
    let several_rules = app.data.alerts.held().any(|(_, alert)| Some(&alert.rule) != first_rule);

    let mut table = Table::new(context, &app.data.alerts)
        .with(column(""), |alert| {
            let (tone, severity) = labels::severity(alert.severity);
            unless_quiet(alert, tone).bold(severity)
        })
        .with(column(tr!("KEY")), |alert| unless_quiet(alert, Plain).bold(&alert.key))
        .with(column(tr!("NAME")).whole(NAME_WIDTH).optional(2), |alert| name(app, alert))
        .with(column(tr!("RULE")).optional(9), |alert| {
            Muted.ink(if several_rules { &alert.rule } else { "" })
        })
        .with(column("").optional(6), |alert| gauge(context, alert))
        .with(column(tr!("LEVEL")).right().optional(1), |alert| level(app, alert))
        .with(column(tr!("TREND")).right().optional(7), |alert| {
            Muted.ink(figures::sparkline(&alert.trend, alert.threshold.as_ref(), TREND_WIDTH))
        });
    if app.status().is_some_and(|status| status.short_soon.is_some()) {
        table =
            table.with(column(tr!("RUNS OUT")).right().optional(3), |alert| runs_out(app, alert));
    }
    for title in titles {
        table = table.with(column(localized(title).to_uppercase()).right().optional(5), |alert| {
            let mut columns = app.outlook(alert).into_iter().flat_map(|outlook| &outlook.columns);
            let found = columns.find(|(name, _)| name == title);
            unless_quiet(alert, Plain).ink(found.map_or("", |(_, value)| value))
        });
    }
    let empty = if app.is_streaming() {
        tr!("All clear: there are no alerts.\nChanges in the source arrive by themselves.")
    } else {
        let key = context.key(Action::Refresh);
        tr!("All clear: there are no alerts.\nPress `{key}` to read the source again.", key)
    };
    let mut panel = table
        .with(column(tr!("ROUTE")).optional(4), |alert| route(app, alert))
        .with(column(tr!("AGE")).right().optional(8), |alert| {
            Muted.ink(figures::age(app.now.since(alert.opened_at)))
        })
        .with(column(tr!("OWNER")).optional(3), |alert| Data.ink(or_blank(&alert.owner)))
        .with(column(tr!("STAGE")).elastic(usize::MAX), |alert| stage(app, alert))
        .marking(|alert| app.marks.contains(&alert.target()))
        .panel(empty);
    if app.arrangement.group.is_some() {
        insert_group_headings(context, &mut panel);
    }
    panel.note = note(context);
    panel
}

fn unless_quiet(alert: &Alert, tone: Tone) -> Tone {
    if matches!(alert.state, AlertState::Snoozed | AlertState::Resolved) { Muted } else { tone }
}

fn name(app: &App, alert: &Alert) -> Line {
    let is_recent = alert.opened_at > app.started_at && app.now.since(alert.opened_at) < NEW_FOR;
    spans![
        Accent.bold(if is_recent && alert.run.is_none() { "✦ " } else { "" }),
        Warn.ink(if alert.note.is_some() { "¶ " } else { "" }),
        unless_quiet(alert, Plain).ink(&alert.name)
    ]
}

/// The level and its threshold. A resolved alert keeps the reading at which it last fired, which is
/// no longer the level.
fn reading<'a>(app: &'a App, alert: &'a Alert) -> (Option<&'a Number>, Option<&'a Number>) {
    match (alert.state, app.outlook(alert)) {
        (AlertState::Resolved, Some(now)) => (now.level.as_ref(), now.threshold.as_ref()),
        (AlertState::Resolved, None) => (None, None),
        _ => (alert.level.as_ref(), alert.threshold.as_ref()),
    }
}

fn gauge(context: Context, alert: &Alert) -> Line {
    let (level, threshold) = reading(context.app, alert);
    let (tone, _) = labels::severity(alert.severity);
    let tone = if alert.state == AlertState::Resolved { Good } else { unless_quiet(alert, tone) };
    figures::gauge(level, threshold, if context.width > 140 { 12 } else { 6 }, tone)
}

fn level(app: &App, alert: &Alert) -> Line {
    let tone = unless_quiet(alert, Plain);
    match reading(app, alert) {
        (Some(level), Some(full)) => spans![tone.ink(level), Muted.ink(format!("/{full}"))],
        (Some(level), None) => tone.ink(level).into(),
        (None, _) => Line::default(),
    }
}

fn runs_out(app: &App, alert: &Alert) -> Span {
    let curve = app.outlook(alert).and_then(|outlook| outlook.curve.as_ref());
    match curve.and_then(|curve| curve.ahead.out_on.zip(curve.ahead.out_in)) {
        Some((_, 0)) => unless_quiet(alert, Bad).bold(tr!("today")),
        Some((date, ..=7)) => unless_quiet(alert, Warn).ink(date.short()),
        Some((date, _)) => Muted.ink(date.short()),
        None => Span::default(),
    }
}

fn route(app: &App, alert: &Alert) -> Span {
    match app.outlook(alert).map(|outlook| (&outlook.receipt, &outlook.route)) {
        Some((Some(receipt), _)) => Good.ink(receipt),
        Some((None, Some(skill))) => Skill.ink(skill),
        Some((None, None)) => Muted.ink("–"),
        None => gap(1),
    }
}

fn stage(app: &App, alert: &Alert) -> Line {
    let mut stage = Line::from(labels::standing(alert));
    if let Some(until) = alert.snoozed_until {
        stage.spans.extend([gap(1), Muted.ink(figures::age(until.since(app.now)))]);
    }
    stage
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
    let direction = if arrangement.reverse { "↑" } else { "↓" };
    let order = format!("{direction} {}", labels::word(&arrangement.order));
    let not_evaluated = context.app.status().map_or(0, |status| status.not_evaluated);
    let parts = [
        context.marks_note(),
        context.app.status().and_then(|status| status.short_soon).filter(|count| *count > 0).map(
            |count| {
                let key = context.key(Action::Shortages);
                Warn.ink(tr!("{key}: {count} short within a week", key, count)).into()
            },
        ),
        (not_evaluated > 0)
            .then(|| Warn.ink(tr!("{count} not evaluated", count = not_evaluated)).into()),
        arrangement.resolved_too.then(|| Muted.ink(tr!("with resolved")).into()),
        arrangement.group.as_ref().map(|group| Muted.ink(tr!("by {group}", group)).into()),
        Some(Muted.ink(order).into()),
    ];
    join(parts.into_iter().flatten(), &Faint.ink(" · "))
}
