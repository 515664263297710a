//! The stored steps of a run.

use super::{Context, Panel};
use crate::console::action::Action;
use crate::console::look::text::{abridge, banded, fit, gap, prefixed, wrap};
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, figures, labels, markup, spans};
use crate::console::view::View;
use crate::protocol::{Step, StepStatus, TraceEvent};
use crate::words::tr;

const STEP_WIDTH: usize = 10;

/// A detail gets this many lines before any notes get one.
const FIRST_HELPING: usize = 2;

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
    let steps = lay_out(events, context.width, context.area.height.saturating_sub(2).into());
    let mut panel = Panel::default();
    for (place, lines) in steps.into_iter().take(app.reveal.shown).enumerate() {
        for (row, line) in lines.into_iter().enumerate() {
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

/// Every step gets a line. Spare lines go to what a dispatcher wants most; the rest is one key away.
fn lay_out(events: &[TraceEvent], width: usize, height: usize) -> Vec<Vec<Line>> {
    let room = width.saturating_sub(2 + STEP_WIDTH);
    let mut spare = height.saturating_sub(events.len());
    let mut grant = |wanted: usize| {
        let granted = wanted.min(spare);
        spare -= granted;
        granted
    };
    let is_key = |event: &TraceEvent| event.step == Step::Explain || event.status != StepStatus::Done;
    let mut shares: Vec<Share> = events.iter().map(|event| Share::new(event, room)).collect();
    for share in shares.iter_mut().filter(|share| is_key(share.event)) {
        share.detail_lines += grant(share.wanted - 1);
    }
    for share in &mut shares {
        share.detail_lines += grant(share.wanted.min(FIRST_HELPING).saturating_sub(share.detail_lines));
    }
    for share in shares.iter_mut().filter(|share| matches!(share.event.step, Step::Select | Step::Gate)) {
        share.note_lines = grant(share.notes.len());
    }
    let gaps = events.len().saturating_sub(1);
    let granted = grant(gaps);
    let is_spaced = granted == gaps;
    let mut spare = if is_spaced { spare } else { granted };
    for share in &mut shares {
        let more = spare.min(share.wanted - share.detail_lines);
        share.detail_lines += more;
        spare -= more;
    }
    shares.into_iter().enumerate().map(|(place, share)| share.lines(room, is_spaced && place < gaps)).collect()
}

/// One step's part of the pane.
struct Share<'a> {
    event: &'a TraceEvent,
    detail: Line,
    /// The lines that the whole detail takes.
    wanted: usize,
    detail_lines: usize,
    notes: Vec<Line>,
    note_lines: usize,
}

impl<'a> Share<'a> {
    fn new(event: &'a TraceEvent, room: usize) -> Self {
        let tone = match event.status {
            StepStatus::Done if event.step == Step::Select => Skill,
            StepStatus::Done => Plain,
            StepStatus::Doubtful => Warn,
            StepStatus::Failed => Bad,
        };
        let detail = markup::with_asides(&event.detail, tone);
        let notes = event.notes.iter().flat_map(|note| markup::working(note, room)).collect();
        Self { event, wanted: wrap(detail.clone(), room).len(), detail, detail_lines: 1, notes, note_lines: 0 }
    }

    fn lines(self, room: usize, joins_next: bool) -> Vec<Line> {
        let mut lines = abridge(self.detail, room, self.detail_lines);
        lines.extend(self.notes.into_iter().take(self.note_lines));
        lines.extend(joins_next.then(Line::default));
        let name = fit(Accent.ink(labels::step(self.event.step)), STEP_WIDTH);
        let stem = spans![Faint.ink(if self.event.step == Step::Explain { " " } else { "│" }), gap(STEP_WIDTH + 1)];
        let prefixes =
            std::iter::once(prefixed(labels::step_mark(self.event.status), name)).chain(std::iter::repeat(stem));
        prefixes.zip(lines).map(|(prefix, line)| prefixed(prefix, line)).collect()
    }
}
