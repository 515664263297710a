//! The top line: what needs a person, what is spent, and what is amiss.

use std::time::Duration;

use super::action::Action;
use super::app::App;
use super::look::names::{self, dotted};
use super::look::text::{gap, join, prefixed};
use super::look::theme::Tone::*;
use super::look::{Line, figures, labels, spans};
use crate::domain::protocol::{Period, Role, Stage, Status, SyncMode};
use crate::support::words::tr;

/// The left and right of the top line. Parts with a higher rank go first when room is short.
pub fn header(app: &App, width: usize) -> (Line, Line) {
    let name = Line::from(Accent.bold("signalbox"));
    let Some(status) = app.status() else {
        let trouble = app.data.status.fetch.error.iter().map(|error| Bad.ink(error)).collect();
        return (prefixed(gap(1), join([name, trouble], &gap(2))), Line::default());
    };
    let mut left = Parts::default();
    left.add(5, name);
    left.add(7, Plain.ink(&status.network));
    left.add(0, labels::backends(status.mock));
    if status.read_only {
        left.add(0, Warn.badge(tr!("READ-ONLY")));
    }
    if status.role != Role::Owner {
        left.add(2, Plain.ink(format!("{} ({})", status.actor, status.role)));
    }
    if let Some(dispatch) = dispatch(status) {
        left.add(0, dispatch);
    }
    if app.followed_run.is_some() {
        left.add(2, Skill.badge(tr!("FOLLOW")));
    }
    for health in &status.failing {
        let age = figures::age(app.now.since(health.failing_since.unwrap_or(app.now)));
        let backend = names::backend(&health.backend);
        left.add(0, Bad.bold(tr!("✗ {backend} down {age}", backend, age)));
    }
    add_counts(&mut left, app, status);
    if let Some(spending) = spending(status) {
        left.add(2, spending);
    }
    let key = app.settings.keymap.label(Action::Check);
    if status.definition_trouble.is_some() {
        left.add(0, Bad.bold(tr!("edit not in use ({key})", key)));
    } else if status.dispatch.doubtful {
        left.add(0, Bad.bold(tr!("data in doubt ({key})", key)));
    } else if let count @ 1.. = status.warnings.len() {
        left.add(2, Warn.bold(tr!("warnings: {count} ({key})", count, key)));
    }
    left.add(6, Muted.ink(tr!("policy: {policy}", policy = status.policy)));

    let mut right = Parts::default();
    add_sync(&mut right, app, status);
    right.add(4, Plain.ink(tr!("snapshot {snapshot}", snapshot = status.snapshot)));
    // A connected stream's snapshot is current, however long ago the last change was.
    if !status.stream.as_ref().is_some_and(|stream| stream.connected) {
        let age = figures::age(app.now.since(status.snapshot_at));
        right.add(8, Muted.ink(tr!("{age} old", age)));
    }
    if status.source_changed && !app.is_streaming() {
        let key = app.settings.keymap.label(Action::Refresh);
        right.add(1, Warn.bold(tr!("source has changed ({key})", key)));
    }

    let sides = |rank: u8| {
        let left = prefixed(gap(1), join(left.up_to(rank), &gap(2)));
        (left, prefixed(join(right.up_to(rank), &Faint.ink(" · ")), gap(1)))
    };
    let fits = |(left, right): &(Line, Line)| left.width() + right.width() + 3 <= width;
    (1..=8).rev().map(sides).find(fits).unwrap_or_else(|| sides(0))
}

/// What one side shows, each part with its rank.
#[derive(Default)]
struct Parts(Vec<(u8, Line)>);

impl Parts {
    fn add(&mut self, rank: u8, part: impl Into<Line>) {
        self.0.push((rank, part.into()));
    }

    fn up_to(&self, highest: u8) -> impl Iterator<Item = Line> {
        self.0.iter().filter(move |(rank, _)| *rank <= highest).map(|(_, part)| part.clone())
    }
}

/// The mode, and a stream's connection and lag.
fn add_sync(parts: &mut Parts, app: &App, status: &Status) {
    let mode =
        if status.sync == SyncMode::Kafka { "Kafka".into() } else { labels::word(status.sync) };
    let Some(stream) = &status.stream else { return parts.add(5, Muted.ink(mode)) };
    parts.add(1, Plain.ink(mode));
    let key = app.settings.keymap.label(Action::Check);
    match (stream.connected, &stream.trouble) {
        (true, _) => parts.add(1, Good.ink(tr!("connected"))),
        (false, None) => parts.add(1, Warn.bold(tr!("connecting"))),
        (false, Some(_)) => parts.add(0, Bad.bold(tr!("stream down ({key})", key))),
    }
    if let Some(millis) = stream.lag_ms.filter(|_| stream.connected) {
        // The source's clock may be ahead of this one.
        let (tone, lag) = match millis.max(0).unsigned_abs() {
            millis @ ..1000 => (Muted, format!("{millis}ms")),
            millis @ ..60_000 => (Warn, format!("{}s", millis / 1000)),
            millis => (Warn, figures::age(Duration::from_millis(millis))),
        };
        parts.add(4, tone.ink(tr!("lag {lag}", lag)));
    }
}

fn dispatch(status: &Status) -> Option<Line> {
    let badge = |tone: super::look::theme::Tone| tone.badge(tr!("AUTO"));
    match &status.dispatch {
        dispatch if !dispatch.auto => dispatch.paused.then(|| Warn.bold(tr!("paused")).into()),
        dispatch if dispatch.paused => Some(spans![badge(Warn), gap(1), Warn.bold(tr!("paused"))]),
        dispatch if dispatch.held.is_empty() => Some(badge(Good).into()),
        _ => Some(spans![badge(Warn), gap(1), Warn.bold(tr!("held back"))]),
    }
}

fn add_counts(parts: &mut Parts, app: &App, status: &Status) {
    let Some(stages) = app.data.stages.get() else { return };
    let at = |wanted: &[Stage]| {
        wanted.iter().filter_map(|stage| stages.get(stage.as_str())).sum::<i64>()
    };
    let needy = status.waiting + status.attention + at(&[Stage::Blocked, Stage::Failed]);
    let mut pressing = vec![Plain.bold(tr!("{count} to act", count = at(&[Stage::ToAct]))).into()];
    if needy > 0 {
        pressing.push(Warn.bold(tr!("{count} need you", count = needy)).into());
    }
    parts.add(1, dotted(pressing));
    if let count @ 1.. = at(&[Stage::Running, Stage::Awaited, Stage::Covered]) {
        parts.add(3, Good.ink(tr!("{count} on the way", count)));
    }
}

/// Against the budget that is nearest to its limit, if there is one.
fn spending(status: &Status) -> Option<Line> {
    let share = |budget: &crate::domain::protocol::BudgetStatus| {
        budget.spent.0.checked_div(budget.limit.0).unwrap_or(rust_decimal::Decimal::MAX)
    };
    let Some(budget) = status.budgets.iter().max_by_key(|budget| share(budget)) else {
        let sum = status.spent_today.money(&status.currency);
        let today = spans![Muted.ink(tr!("today")), gap(1), Plain.ink(sum)];
        return (!status.spent_today.0.is_zero()).then_some(today);
    };
    let period = match budget.per {
        Period::Day => tr!("today"),
        Period::Week => tr!("this week"),
        Period::Month => tr!("this month"),
        Period::Quarter => tr!("this quarter"),
        Period::Year => tr!("this year"),
    };
    let tone = if budget.spent >= budget.limit { Bad } else { Plain };
    let limit = format!(" / {}", budget.limit.money(&status.currency));
    Some(spans![Muted.ink(period), gap(1), tone.ink(budget.spent.money("")), Muted.ink(limit)])
}
