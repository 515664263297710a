//! The stored steps of a run.

use super::{Context, Panel};
use crate::console::action::Action;
use crate::console::look::text::{abridge, banded, fit, gap, prefixed, wrap};
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, figures, labels, markup, spans};
use crate::console::view::View;
use crate::protocol::{Outcome, Step, StepStatus, TraceEvent, short_digest};
use crate::words::tr;

const STEP_WIDTH: usize = 10;

/// A detail gets this many lines before any notes get one.
const FIRST_HELPING: usize = 2;

pub fn trace(context: Context) -> Panel {
    let (app, data) = (context.app, &context.app.data);
    let Some((asked, events)) = &data.trace.shown else {
        let empty = match app.view {
            View::Alerts if data.alerts.selected().is_some() => {
                tr!(
                    "Not handled yet.\nPress `{key}` to preview the call.",
                    key = context.key(Action::Handle)
                )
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
    panel.cursor =
        Some(if context.focused { app.reveal.cursor } else { app.reveal.shown.saturating_sub(1) });
    panel.subject = Plain.ink(tr!("run {run}", run = asked.run)).into();
    if let Some(run) =
        data.traced_run.get().and_then(|runs| runs.iter().find(|run| run.run == asked.run))
    {
        panel.subject.push_span(Plain.ink(format!(" · {}", run.key)));
        panel.note = labels::outcome(run.outcome).into();
        let mut facts = vec![tr!("policy: {policy}", policy = run.policy)];
        facts.extend(
            run.tokens.map(|used| tr!("{count} tokens", count = used.prompt + used.completion)),
        );
        facts.extend(
            run.prompt_digest
                .iter()
                .map(|digest| tr!("prompt {digest}", digest = short_digest(digest))),
        );
        if run.outcome == Outcome::Running && run.prompt_digest.is_some() {
            facts.insert(0, tr!("{key} cancels", key = context.key(Action::CancelRun)));
        }
        // The border has room for only so many.
        while facts.len() > 1 && Line::from(facts.join(" · ")).width() + 4 > context.width {
            facts.pop();
        }
        panel.position = Some(facts.join(" · "));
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
    let is_key =
        |event: &TraceEvent| event.step == Step::Explain || event.status != StepStatus::Done;
    let mut shares: Vec<Share> = events.iter().map(|event| Share::new(event, room)).collect();
    if let Some(last) = shares.last_mut() {
        last.is_streaming = last.event.step == Step::Think;
    }
    for share in shares.iter_mut().filter(|share| is_key(share.event) || share.is_streaming) {
        share.detail_lines += grant(share.wanted - 1);
    }
    for share in &mut shares {
        share.detail_lines +=
            grant(share.wanted.min(FIRST_HELPING).saturating_sub(share.detail_lines));
    }
    for share in
        shares.iter_mut().filter(|share| matches!(share.event.step, Step::Select | Step::Gate))
    {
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
    shares
        .into_iter()
        .enumerate()
        .map(|(place, share)| share.lines(room, is_spaced && place < gaps))
        .collect()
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
    /// A model may still be writing it, so its end matters more than its start.
    is_streaming: bool,
}

impl<'a> Share<'a> {
    fn new(event: &'a TraceEvent, room: usize) -> Self {
        let tone = match event.status {
            StepStatus::Done if event.step == Step::Select => Skill,
            StepStatus::Done if event.step == Step::Think => Muted,
            StepStatus::Done => Plain,
            StepStatus::Doubtful => Warn,
            StepStatus::Failed => Bad,
        };
        let detail = markup::with_asides(&event.detail.to_string(), tone);
        let notes =
            event.notes.iter().flat_map(|note| markup::working(&note.to_string(), room)).collect();
        Self {
            event,
            wanted: wrap(detail.clone(), room).len(),
            detail,
            detail_lines: 1,
            notes,
            note_lines: 0,
            is_streaming: false,
        }
    }

    fn lines(self, room: usize, joins_next: bool) -> Vec<Line> {
        let mut lines = match self.is_streaming {
            true => {
                wrap(self.detail, room).split_off(self.wanted.saturating_sub(self.detail_lines))
            }
            false => abridge(self.detail, room, self.detail_lines),
        };
        lines.extend(self.notes.into_iter().take(self.note_lines));
        lines.extend(joins_next.then(Line::default));
        let name = fit(Accent.ink(labels::step(self.event.step)), STEP_WIDTH);
        let stem = spans![
            Faint.ink(if self.event.step == Step::Explain { " " } else { "│" }),
            gap(STEP_WIDTH + 1)
        ];
        // A model's words are not a step that succeeded.
        let is_talk = self.event.step == Step::Think && self.event.status == StepStatus::Done;
        let mark = if is_talk { Muted.ink("~ ") } else { labels::step_mark(self.event.status) };
        let prefixes = std::iter::once(prefixed(mark, name)).chain(std::iter::repeat(stem));
        prefixes.zip(lines).map(|(prefix, line)| prefixed(prefix, line)).collect()
    }
}
