//! The selected alert's level over time, and what is being done about it or would be.

use std::time::Duration;

use rust_decimal::prelude::ToPrimitive;
use serde_json::Number;

use super::{Context, Panel};
use crate::console::app::App;
use crate::console::look::chart::Levels;
use crate::console::look::text::{abridge, hang, prefixed};
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, figures, labels, names, projected, spans};
use crate::domain::protocol::{Alert, OrderRecord, Outlook};
use crate::support::words::tr;

const LOWEST_CHART: usize = 3;
const HIGHEST_CHART: usize = 30;

pub fn outlook(context: Context) -> Panel {
    let (app, width, height) = (context.app, context.width, context.height());
    let Some(alert) = app.data.alerts.selected() else {
        return Panel::vacant(context, &app.data.alerts.nav.fetch, &tr!("Nothing is selected."));
    };
    let outlook = app.outlook(alert).cloned().unwrap_or_default();
    let mut text = Vec::new();
    if let Some(note) = &alert.note {
        let at = alert.note_at.map(|at| figures::clock(at, app.now));
        let signed: Vec<String> = alert.note_by.clone().into_iter().chain(at).collect();
        let note = spans![Warn.ink(note), Muted.ink(format!("  {}", signed.join(", ")))];
        text.extend(hang(Warn.ink("¶ "), note, width).into_iter().take(3));
    }
    let most = if height < LOWEST_CHART + 4 { 1 } else { 2 };
    let mark = if outlook.sent_at.is_some() { Good.bold("✓ ") } else { Accent.bold("▸ ") };
    if outlook.quote.summary.is_some() {
        let summary = prefixed(mark, Plain.bold(names::summary(&outlook.quote)));
        text.extend(abridge(summary, width, most));
    }
    let centre = app.neighbourhood_of(&alert.key);
    let terms = names::dotted([
        Good.bold(outlook.receipt.clone().unwrap_or_default()).into(),
        Warn.ink(outlook.quote.terms(app.currency())).into(),
        centre.map(|centre| app.names().partners(centre)).unwrap_or_default(),
    ]);
    text.extend(abridge(terms, width, most).into_iter().filter(|line| line.width() > 0));
    if let Some(centre) = centre.filter(|_| height >= text.len() + 9) {
        text.extend(abridge(app.names().figures(&centre.properties), width, 2));
    }

    let room = height.saturating_sub(text.len()).clamp(LOWEST_CHART, HIGHEST_CHART);
    let chart = match &outlook.curve {
        Some(curve) => Some(projected::lines(curve, width, room)),
        None => levels(app, alert, &outlook).map(|chart| chart.lines(width, room)),
    };
    // The first line of the text comes before the chart.
    let fits = room + text.len().min(1) <= height;
    let mut lines: Vec<Line> = chart.filter(|_| fits).unwrap_or_default();
    lines.extend(text);
    lines.truncate(height);
    let subject = format!("{} {}", alert.key, alert.name);
    Panel { note: labels::standing(alert).into(), ..Panel::prose(&subject, lines) }
}

fn levels(app: &App, alert: &Alert, outlook: &Outlook) -> Option<Levels> {
    let mut levels: Vec<f64> = alert.trend.iter().filter_map(Number::as_f64).collect();
    let threshold = alert.threshold.as_ref()?.as_f64()?;
    let wait = |order: &OrderRecord| order.due_at.map(|due| due.since(app.now).as_secs_f64());
    let longest = outlook.orders.iter().filter_map(wait).fold(1.0, f64::max);
    let delivery = |order: &OrderRecord| {
        let tone = if order.attention.is_some() { Bad } else { Good };
        (wait(order).map_or(1.0, |wait| wait / longest), tone.bold(format!("▲{}", order.left)))
    };
    let deliveries = outlook.orders.iter().map(delivery).collect();
    if alert.stage.is_none() {
        levels.extend(outlook.level.as_ref().and_then(Number::as_f64));
        return Some(Levels { levels, threshold, arrival: None, deliveries, tone: Good });
    }
    let days = outlook.quote.lead_time.and_then(|days| days.0.to_f64());
    let wait = days.and_then(|days| Duration::try_from_secs_f64(days * 86_400.0).ok());
    let due = wait.map(|wait| outlook.sent_at.unwrap_or(app.now).after(wait));
    let next = outlook.orders.first().filter(|_| outlook.sent_at.is_some());
    let due = next.map_or(due, |order| order.due_at).map(|due| {
        let is_today = due.local("%F") == app.now.local("%F");
        tr!("due {time}", time = due.local(if is_today { "%H:%M" } else { "%m-%d" }))
    });
    let arrival = next.filter(|order| order.days_late > 0).and_then(OrderRecord::remark).or(due);
    let tone = labels::severity(alert.severity).0;
    Some(Levels { levels, threshold, arrival, deliveries, tone })
}
