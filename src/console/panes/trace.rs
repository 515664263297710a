//! The stored steps of a run.

use super::{Context, Panel};
use crate::console::action::Action;
use crate::console::look::text::{abridge, banded, beside, clip, fit, gap, prefixed, wrap};
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, figures, labels, spans};
use crate::console::view::View;
use crate::protocol::{Step, StepStatus, TraceEvent};
use crate::words::tr;

const STEP_WIDTH: usize = 10;

/// How much of each step is shown. The fullest that fits is used.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Depth {
    /// A line for each step, and this many more for the explanation.
    Brief(usize),
    Wrapped,
    WithNotes,
    Spaced,
}

pub fn trace(context: Context) -> Panel {
    let (app, data) = (context.app, &context.app.data);
    let Some((asked, events)) = &data.trace.shown else {
        let empty = match app.view {
            View::Alerts if data.alerts.selected().is_some() => {
                tr!("Not handled yet.\nPress `{key}` to preview the call.", key = context.key(Action::Handle))
            }
            _ => tr!("A run's steps appear here."),
        };
        return Panel::vacant(context, &data.trace.fetch, &empty);
    };
    let room = usize::from(context.area.height.saturating_sub(2));
    let fits =
        |depth: &Depth| events.iter().map(|event| step(event, *depth, context.width).len()).sum::<usize>() <= room;
    let depths = [Depth::Spaced, Depth::WithNotes, Depth::Wrapped];
    let depth = depths.into_iter().find(fits).unwrap_or(Depth::Brief(room.saturating_sub(events.len())));

    let mut panel = Panel::default();
    for (place, event) in events.iter().take(app.reveal.shown).enumerate() {
        for (row, line) in step(event, depth, context.width).into_iter().enumerate() {
            let line = match context.focused && place == app.reveal.cursor && row == 0 {
                true => banded(prefixed(Accent.ink("▶"), line), context.width + 2),
                false => prefixed(gap(1), line),
            };
            panel.rows.push((line, Some(place)));
        }
    }
    panel.cursor = Some(if context.focused { app.reveal.cursor } else { app.reveal.shown.saturating_sub(1) });
    panel.subject = Plain.ink(tr!("run {run}", run = asked.run)).into();
    if let Some(run) = data.traced_run.get().and_then(|runs| runs.iter().find(|run| run.run == asked.run)) {
        panel.subject.push_span(Plain.ink(format!(" · {}", run.key)));
        panel.note = labels::outcome(run.outcome).into();
        panel.position = Some(tr!("policy: {policy}", policy = run.policy));
    }
    if app.reveal.due.is_some() {
        panel.note = figures::spinner(app.now).into();
    }
    panel
}

fn step(event: &TraceEvent, depth: Depth, width: usize) -> Vec<Line> {
    let name = prefixed(labels::step_mark(event.status), fit(Accent.ink(labels::step(event.step)), STEP_WIDTH));
    let room = width.saturating_sub(name.width());
    let detail = match event.status {
        StepStatus::Done => Plain,
        StepStatus::Doubtful => Warn,
        StepStatus::Failed => Bad,
    }
    .ink(&event.detail);
    let mut lines = match depth {
        Depth::Brief(spare) if event.step == Step::Explain => abridge(detail.into(), room, 1 + spare),
        Depth::Brief(_) => vec![clip(detail.into(), room)],
        _ => wrap(detail, room),
    };
    if depth >= Depth::WithNotes {
        lines.extend(event.notes.iter().flat_map(|note| wrap(Muted.ink(note), room)));
    }
    if depth < Depth::Spaced || event.step == Step::Explain {
        return beside(name, lines);
    }
    lines.push(Line::default());
    let stem = spans![Faint.ink("│"), gap(STEP_WIDTH + 1)];
    let prefixes = std::iter::once(name).chain(std::iter::repeat(stem));
    prefixes.zip(lines).map(|(prefix, line)| prefixed(prefix, line)).collect()
}
