//! What surrounds the panes: header, tabs, tour caption, news and key hints.

use crossterm::event::KeyCode;
use ratatui::layout::Rect;

use super::action::{ACTIONS, Action, Scope};
use super::app::App;
use super::keys::Key;
use super::look::text::{gap, hang, join, prefixed, wrap};
use super::look::theme::Tone::*;
use super::look::{Line, figures, markup, spans};
use super::view::{Pane, View};
use crate::support::words::tr;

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

    /// Those whose flag is set.
    pub fn offered(
        app: &App,
        hints: impl IntoIterator<Item = (bool, Action, String)>,
    ) -> Vec<Self> {
        let shown = hints.into_iter().filter(|(is_shown, ..)| *is_shown);
        shown.map(|(_, action, label)| Self::of(app, action, label)).collect()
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
        Action::Handle
        | Action::Decide
        | Action::ChangeOrder
        | Action::Expand
        | Action::EditBindings => 0,
        Action::Details if app.view.panes().contains(&Pane::Trace) => 1,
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

/// Where the names do not fit on one line, the operator's tabs get a second.
pub fn tabs_height(app: &App) -> u16 {
    // For the margin, the badge of the view in sight, and the counts of what waits and is late.
    const EXTRA: usize = 10;
    let names: usize = View::TABS.iter().map(|(view, _)| Plain.ink(view.title()).width() + 3).sum();
    if names + EXTRA > app.screen.width.into() && app.screen.height >= 20 { 2 } else { 1 }
}

pub fn tabs(app: &App, area: Rect) -> Vec<Button> {
    let waiting = app.status().map_or(0, |status| status.waiting + status.attention);
    let tab = |view: View, action: Action, padding: usize, named: bool| {
        let key = app.settings.keymap.keys(action).first().copied();
        let (digit, title) = (key.map(|key| key.to_string()).unwrap_or_default(), view.title());
        let mut line = match (view == app.view, named) {
            (true, _) => Accent.badge(format!("{digit} {title}")).into(),
            (false, true) => spans![gap(padding), Accent.ink(digit), gap(1), Muted.ink(title)],
            (false, false) => spans![gap(padding), Accent.ink(digit)],
        };
        if view == View::Queue && waiting > 0 {
            line.push_span(Warn.bold(format!("◆{waiting}")));
        }
        if let (View::Orders, Some(late @ 1..)) = (view, app.status().map(|now| now.late_orders)) {
            line.push_span(Bad.bold(format!("!{late}")));
        }
        line.push_span(gap(usize::from(view != app.view || padding == 0)));
        (line, key)
    };
    let area = Rect { x: area.x + area.width.min(1), width: area.width.saturating_sub(1), ..area };
    let (dispatchers, operators) = View::TABS.split_at(View::DISPATCHERS);
    // Roomy if it fits, and else tight. At last the operator's tabs, and then all, go by their digits.
    let line = |(tabs, area): (&[(View, Action)], Rect)| {
        let row = |(padding, named): (usize, &[(View, Action)])| {
            let tab =
                |entry: &(View, Action)| tab(entry.0, entry.1, padding, named.contains(entry));
            in_a_row(tabs.iter().map(tab), area)
        };
        let styles = [(1, tabs), (0, tabs), (0, dispatchers), (1, &[])];
        let whole = styles.into_iter().map(row).find(|row| row.len() == tabs.len());
        whole.unwrap_or_else(|| row((0, &[])))
    };
    if area.height < 2 {
        return line((&View::TABS, area));
    }
    [dispatchers, operators].into_iter().zip(area.rows()).flat_map(line).collect()
}

/// Work under way, or else the latest result.
pub fn news(app: &App) -> Option<Line> {
    if app.refresh.is_none() && app.progress.is_none() {
        let working = (app.errands > 0)
            .then(|| spans![figures::spinner(app.now), gap(1), Muted.ink(tr!("Working…"))]);
        // A run's result would give the ending away while its trace is still unfolding.
        let toast = app.toast.as_ref().filter(|_| app.reveal.due.is_none());
        return working.or(toast.map(|(line, _)| line.clone()));
    }
    let label = app.progress.as_ref().map(|progress| progress.label.clone());
    let label = label.unwrap_or_else(|| tr!("Reading the source"));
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
        Some(_) => {
            // A steady height keeps the panes still, but a small screen has no line to spare.
            let least = if app.screen.height < 30 { 4 } else { 5 };
            u16::try_from(caption_lines(app).len() + 2).unwrap_or(u16::MAX).max(least)
        }
        None => u16::from(invitation(app).is_some()),
    }
}

pub fn caption_lines(app: &App) -> Vec<Line> {
    let Some(caption) = &app.tour.caption else { return Vec::new() };
    let width = usize::from(app.screen.width.saturating_sub(4));
    let mut lines = wrap(markup::emphasised(&caption.text, Plain), width);
    lines.extend(caption.code.iter().flat_map(|code| wrap(Warn.bold(code), width)));
    let figure =
        |(figure, label): &(String, String)| spans![Good.badge(figure), gap(1), Plain.ink(label)];
    if !caption.figures.is_empty() {
        lines.extend(wrap(join(caption.figures.iter().map(figure), &gap(3)), width));
    }
    if !caption.prompt.is_empty() {
        lines.extend(hang(Skill.bold("▶ "), markup::emphasised(&caption.prompt, Skill), width));
    }
    lines
}

pub fn invitation(app: &App) -> Option<Line> {
    let is_fresh = app.status().is_some_and(|status| status.runs == 0 && !status.read_only);
    (app.offers_tour() && !app.tour.invited && is_fresh).then(|| {
        let key = app.settings.keymap.label(Action::Tour);
        let text = tr!("New here? Press `{key}` for a two-minute tour.", key);
        prefixed(spans![gap(1), Skill.badge(tr!("Tour")), gap(1)], markup::emphasised(&text, Plain))
    })
}
