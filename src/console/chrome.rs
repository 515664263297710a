//! What surrounds the panes: header, tabs, tour caption, news and key hints.

use std::time::Duration;

use crossterm::event::KeyCode;
use ratatui::layout::Rect;

use super::action::{ACTIONS, Action, Scope};
use super::app::App;
use super::keys::Key;
use super::look::text::{gap, hang, join, prefixed, wrap};
use super::look::theme::Tone::*;
use super::look::{Line, figures, labels, markup, spans};
use super::view::View;
use crate::protocol::{Role, Status, SyncMode};
use crate::words::tr;

pub struct Hint {
    key: Option<Key>,
    keys: String,
    label: String,
}

impl Hint {
    pub fn of(app: &App, action: Action, label: String) -> Self {
        let keymap = &app.settings.keymap;
        Self { key: keymap.keys(action).first().copied(), keys: keymap.label(action), label }
    }

    /// For the keys of a text input, which are not rebound.
    pub fn fixed(code: KeyCode, label: String) -> Self {
        let key = Key { code, ctrl: false, alt: false };
        Self { key: Some(key), keys: key.to_string(), label }
    }

    pub fn note(keys: &str, label: String) -> Self {
        Self { key: None, keys: keys.to_owned(), label }
    }

    fn line(&self) -> Line {
        spans![gap(1), Accent.bold(&self.keys), gap(1), Muted.ink(&self.label), gap(1)]
    }
}

/// Something on screen that presses a key when clicked.
pub struct Button {
    pub area: Rect,
    pub line: Line,
    pub key: Option<Key>,
}

pub fn buttons(hints: &[Hint], area: Rect) -> Vec<Button> {
    in_a_row(hints.iter().map(|hint| (hint.line(), hint.key)), area)
}

fn in_a_row(items: impl IntoIterator<Item = (Line, Option<Key>)>, area: Rect) -> Vec<Button> {
    let mut x = area.x;
    let place = |(line, key): (Line, Option<Key>)| {
        let width = u16::try_from(line.width()).ok().filter(|width| *width <= area.right() - x)?;
        x += width;
        Some(Button { area: Rect { x: x - width, width, ..area }, line, key })
    };
    items.into_iter().map_while(place).collect()
}

/// The pane's own hints give way, last first, so that help and quit always show.
pub fn hints(app: &App, area: Rect) -> Vec<Button> {
    const ALWAYS: [Action; 4] = [Action::Filter, Action::Palette, Action::Help, Action::Quit];
    let offered = ACTIONS.iter().filter(|spec| {
        spec.scope.covers(Some(app.focus)) && app.unavailable(spec.action).is_none()
    });
    let mut specs: Vec<_> = offered.filter(|spec| spec.hint.is_some()).collect();
    specs.retain(|spec| spec.action != Action::Refresh || !app.is_streaming());
    specs.sort_by_key(|spec| match spec.action {
        action if ALWAYS.contains(&action) => 4,
        Action::Handle | Action::Decide | Action::Expand | Action::EditBindings => 0,
        Action::Refresh if matches!(app.view, View::Alerts | View::Bindings | View::Snapshots) => 1,
        _ if matches!(spec.scope, Scope::In(_)) => 2,
        _ => 3,
    });
    let mut hints: Vec<Hint> =
        specs.iter().filter_map(|spec| Some(Hint::of(app, spec.action, spec.hint?()))).collect();
    while hints.len() > 2
        && hints.iter().map(|hint| hint.line().width()).sum::<usize>() > area.width.into()
    {
        hints.remove(hints.len().saturating_sub(ALWAYS.len() + 1));
    }
    buttons(&hints, area)
}

pub fn tabs(app: &App, area: Rect) -> Vec<Button> {
    let waiting = app.status().map_or(0, |status| status.waiting + status.attention);
    let tab = |(view, action): (View, Action), padding: usize, named: bool| {
        let key = app.settings.keymap.keys(action).first().copied();
        let (digit, title) =
            (key.map(|key| key.to_string()).unwrap_or_default(), view.list().title());
        let mut line = match (view == app.view, named) {
            (true, _) => Accent.badge(format!("{digit} {title}")).into(),
            (false, true) => spans![gap(padding), Accent.ink(digit), gap(1), Muted.ink(title)],
            (false, false) => spans![gap(padding), Accent.ink(digit)],
        };
        if view == View::Queue && waiting > 0 {
            line.push_span(Warn.bold(format!("◆{waiting}")));
        }
        line.push_span(gap(usize::from(view != app.view || padding == 0)));
        (line, key)
    };
    let area = Rect { x: area.x + area.width.min(1), width: area.width.saturating_sub(1), ..area };
    let row = |(padding, named)| in_a_row(View::TABS.map(|entry| tab(entry, padding, named)), area);
    let mut styles = [(1, true), (0, true), (1, false)].into_iter().map(row);
    styles.find(|row| row.len() == View::TABS.len()).unwrap_or_else(|| row((0, false)))
}

/// The left and right of the top line. Parts with a higher rank go first when room is short.
pub fn header(app: &App, width: usize) -> (Line, Line) {
    let name = Line::from(Accent.bold("signalbox"));
    let Some(status) = app.status() else {
        let trouble = app.data.status.fetch.error.iter().map(|error| Bad.ink(error)).collect();
        return (prefixed(gap(1), join([name, trouble], &gap(2))), Line::default());
    };
    let mut left = vec![
        (3, name),
        (6, Plain.ink(&status.network).into()),
        (0, labels::backends(status.mock).into()),
    ];
    left.extend(status.read_only.then(|| (0, Warn.badge(tr!("READ-ONLY")).into())));
    left.extend(
        (status.role != Role::Owner)
            .then(|| (2, Plain.ink(format!("{} ({})", status.actor, status.role)).into())),
    );
    left.extend(dispatch(status).map(|line| (1, line)));
    let key = app.settings.keymap.label(Action::Check);
    if status.definition_trouble.is_some() {
        left.push((0, Bad.bold(tr!("edit not in use ({key})", key)).into()));
    } else if status.dispatch.doubtful {
        left.push((0, Bad.bold(tr!("data in doubt ({key})", key)).into()));
    } else if let count @ 1.. = status.warnings.len() {
        left.push((2, Warn.bold(tr!("warnings: {count} ({key})", count, key)).into()));
    }
    left.push((4, Muted.ink(tr!("policy: {policy}", policy = status.policy)).into()));
    let mut right = sync(app, status);
    right.push((2, Plain.ink(tr!("snapshot {snapshot}", snapshot = status.snapshot)).into()));
    // A connected stream's snapshot is current, however long ago the last change was.
    if !status.stream.as_ref().is_some_and(|stream| stream.connected) {
        right.push((
            7,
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
        parts.push((2, tone.ink(tr!("lag {lag}", lag)).into()));
    }
    parts
}

fn dispatch(status: &Status) -> Option<Line> {
    let span = match &status.dispatch {
        dispatch if !dispatch.auto => return None,
        dispatch if dispatch.paused => Warn.bold(tr!("auto: paused")),
        dispatch if !dispatch.held.is_empty() => Warn.bold(tr!("auto: held back")),
        _ => Good.bold(tr!("auto: on")),
    };
    Some(span.into())
}

/// Work under way, or else the latest result.
pub fn news(app: &App) -> Option<Line> {
    if app.refresh.is_none() && app.progress.is_none() {
        let working = (app.errands > 0)
            .then(|| spans![figures::spinner(app.now), gap(1), Muted.ink(tr!("Working…"))]);
        // A run's result would give the ending away while its trace is still unfolding.
        return working.or(app
            .toast
            .as_ref()
            .filter(|_| app.reveal.due.is_none())
            .map(|(line, _)| line.clone()));
    }
    let label = app
        .progress
        .as_ref()
        .map_or_else(|| tr!("Reading the source"), |progress| progress.label.clone());
    let mut parts = vec![spans![figures::spinner(app.now), gap(1), Plain.ink(label)]];
    if let Some(progress) = app.progress.as_ref().filter(|progress| progress.total > 0) {
        parts.push(figures::bar(progress.done as f64 / progress.total as f64, 16, Accent));
        parts.push(Muted.ink(format!("{}/{}", progress.done, progress.total)).into());
    }
    parts.extend(app.refresh.map(|_| Hint::of(app, Action::Back, tr!("cancel")).line()));
    Some(join(parts, &gap(1)))
}

pub fn caption_height(app: &App) -> u16 {
    match &app.tour.caption {
        Some(_) => u16::try_from(caption_lines(app).len() + 2).unwrap_or(u16::MAX).max(5),
        None => u16::from(invitation(app).is_some()),
    }
}

pub fn caption_lines(app: &App) -> Vec<Line> {
    let Some(caption) = &app.tour.caption else { return Vec::new() };
    let width = usize::from(app.screen.width.saturating_sub(4));
    let mut lines = wrap(markup::emphasised(&caption.text, Plain), width);
    lines.extend(caption.code.iter().flat_map(|code| wrap(Warn.bold(code), width)));
    if !caption.prompt.is_empty() {
        lines.extend(hang(Skill.bold("▶ "), markup::emphasised(&caption.prompt, Skill), width));
    }
    lines
}

pub fn invitation(app: &App) -> Option<Line> {
    let is_fresh = app.status().is_some_and(|status| status.runs == 0 && !status.read_only);
    (app.offers_tour() && !app.tour.invited && is_fresh).then(|| {
        let text = tr!(
            "New here? Press `{key}` for a two-minute tour.",
            key = app.settings.keymap.label(Action::Tour)
        );
        prefixed(spans![gap(1), Skill.badge(tr!("Tour")), gap(1)], markup::emphasised(&text, Plain))
    })
}
