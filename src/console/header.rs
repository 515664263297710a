//! The top line: what needs a person, what is spent, and what is amiss.

use std::time::Duration;

use super::action::Action;
use super::app::App;
use super::look::names::{self, dotted};
use super::look::text::{gap, join, prefixed};
use super::look::theme::Tone::*;
use super::look::{Line, figures, labels, spans};
use crate::protocol::{Period, Role, Stage, Status, SyncMode};
use crate::words::tr;

/// The left and right of the top line. Parts with a higher rank go first when room is short.
pub fn header(app: &App, width: usize) -> (Line, Line) {
    let name = Line::from(Accent.bold("signalbox"));
    let Some(status) = app.status() else {
        let trouble = app.data.status.fetch.error.iter().map(|error| Bad.ink(error)).collect();
        return (prefixed(gap(1), join([name, trouble], &gap(2))), Line::default());
    };
    let mut left = vec![
        (5, name),
        (7, Plain.ink(&status.network).into()),
        (0, labels::backends(status.mock).into()),
    ];
    left.extend(status.read_only.then(|| (0, Warn.badge(tr!("READ-ONLY")).into())));
    left.extend(
        (status.role != Role::Owner)
            .then(|| (2, Plain.ink(format!("{} ({})", status.actor, status.role)).into())),
    );
    left.extend(dispatch(status).map(|line| (0, line)));
    left.extend(app.followed_run.map(|_| (2, Skill.badge(tr!("FOLLOW")).into())));
    for health in &status.failing {
        let age = figures::age(app.now.since(health.failing_since.unwrap_or(app.now)));
        let backend = names::backend(&health.backend);
        left.push((0, Bad.bold(tr!("✗ {backend} down {age}", backend, age)).into()));
    }
    left.extend(counts(app, status));
    left.extend(spending(status).map(|line| (2, line)));
    let key = app.settings.keymap.label(Action::Check);
    if status.definition_trouble.is_some() {
        left.push((0, Bad.bold(tr!("edit not in use ({key})", key)).into()));
    } else if status.dispatch.doubtful {
        left.push((0, Bad.bold(tr!("data in doubt ({key})", key)).into()));
    } else if let count @ 1.. = status.warnings.len() {
        left.push((2, Warn.bold(tr!("warnings: {count} ({key})", count, key)).into()));
    }
    left.push((6, Muted.ink(tr!("policy: {policy}", policy = status.policy)).into()));
    let mut right = sync(app, status);
    right.push((4, Plain.ink(tr!("snapshot {snapshot}", snapshot = status.snapshot)).into()));
    // A connected stream's snapshot is current, however long ago the last change was.
    if !status.stream.as_ref().is_some_and(|stream| stream.connected) {
        right.push((
            8,
            Muted
                .ink(tr!("{age} old", age = figures::age(app.now.since(status.snapshot_at))))
                .into(),
        ));
    }
    if status.source_changed && !app.is_streaming() {
        let key = app.settings.keymap.label(Action::Refresh);
        right.push((1, Warn.bold(tr!("source has changed ({key})", key)).into()));
    }
    let sides = |rank: u8| {
        let kept = |parts: &[(u8, Line)]| -> Vec<Line> {
            parts.iter().filter(|(own, _)| *own <= rank).map(|(_, line)| line.clone()).collect()
        };
        (
            prefixed(gap(1), join(kept(&left), &gap(2))),
            prefixed(join(kept(&right), &Faint.ink(" · ")), gap(1)),
        )
    };
    (1..=8)
        .rev()
        .map(sides)
        .find(|(left, right)| left.width() + right.width() + 3 <= width)
        .unwrap_or_else(|| sides(0))
}

/// The mode, and a stream's connection and lag, each with its rank.
fn sync(app: &App, status: &Status) -> Vec<(u8, Line)> {
    let mode = match status.sync {
        SyncMode::Batch => tr!("batch"),
        SyncMode::Streaming => tr!("streaming"),
        SyncMode::Polling => tr!("polling"),
        SyncMode::Kafka => "Kafka".to_owned(),
    };
    let Some(stream) = &status.stream else { return vec![(5, Muted.ink(mode).into())] };
    let state = match (stream.connected, &stream.trouble) {
        (true, _) => (1, Good.ink(tr!("connected")).into()),
        (false, None) => (1, Warn.bold(tr!("connecting")).into()),
        (false, Some(_)) => (
            0,
            Bad.bold(tr!("stream down ({key})", key = app.settings.keymap.label(Action::Check)))
                .into(),
        ),
    };
    let mut parts = vec![(1, Plain.ink(mode).into()), state];
    if let Some(millis) = stream.lag_ms.filter(|_| stream.connected) {
        // The source's clock may be ahead of this one.
        let (tone, lag) = match millis.max(0).unsigned_abs() {
            millis @ ..1000 => (Muted, format!("{millis}ms")),
            millis @ ..60_000 => (Warn, format!("{}s", millis / 1000)),
            millis => (Warn, figures::age(Duration::from_millis(millis))),
        };
        parts.push((4, tone.ink(tr!("lag {lag}", lag)).into()));
    }
    parts
}

fn dispatch(status: &Status) -> Option<Line> {
    let badge = |tone: super::look::theme::Tone| tone.badge(tr!("AUTO"));
    match &status.dispatch {
        own if !own.auto => own.paused.then(|| Warn.bold(tr!("paused")).into()),
        own if own.paused => Some(spans![badge(Warn), gap(1), Warn.bold(tr!("paused"))]),
        own if own.held.is_empty() => Some(badge(Good).into()),
        _ => Some(spans![badge(Warn), gap(1), Warn.bold(tr!("held back"))]),
    }
}

/// Each with its rank.
fn counts(app: &App, status: &Status) -> Vec<(u8, Line)> {
    let Some(stages) = app.data.stages.get() else { return Vec::new() };
    let at =
        |wanted: &[Stage]| wanted.iter().filter_map(|own| stages.get(own.as_str())).sum::<i64>();
    let needy = status.waiting + status.attention + at(&[Stage::Blocked, Stage::Failed]);
    let mut pressing = vec![Plain.bold(tr!("{count} to act", count = at(&[Stage::ToAct]))).into()];
    if needy > 0 {
        pressing.push(Warn.bold(tr!("{count} need you", count = needy)).into());
    }
    let mut parts = vec![(1, dotted(pressing))];
    if let count @ 1.. = at(&[Stage::Running, Stage::Awaited, Stage::Covered]) {
        parts.push((3, Good.ink(tr!("{count} on the way", count)).into()));
    }
    parts
}

/// Against the budget that is nearest to its limit, if there is one.
fn spending(status: &Status) -> Option<Line> {
    let share = |own: &crate::protocol::BudgetStatus| {
        own.spent.0.checked_div(own.limit.0).unwrap_or(rust_decimal::Decimal::MAX)
    };
    let Some(budget) = status.budgets.iter().max_by_key(|own| share(own)) else {
        let sum = status.spent_today.money(&status.currency);
        let today = spans![Muted.ink(tr!("today")), gap(1), Plain.ink(sum)];
        return (!status.spent_today.0.is_zero()).then_some(today);
    };
    let period = match budget.per {
        Period::Day => tr!("today"),
        Period::Week => tr!("this week"),
        Period::Month => tr!("this month"),
    };
    let tone = if budget.spent >= budget.limit { Bad } else { Plain };
    let limit = format!(" / {}", budget.limit.money(&status.currency));
    Some(spans![Muted.ink(period), gap(1), tone.ink(budget.spent.money("")), Muted.ink(limit)])
}
