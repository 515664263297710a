//! The stored steps of a run.

use super::reasoning::{self, Told};
use super::{Context, Panel};
use crate::console::action::Action;
use crate::console::app::App;
use crate::console::look::text::{abridge, banded, fit, gap, prefixed, wrap};
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, figures, labels, markup, spans};
use crate::console::view::View;
use crate::domain::protocol::{Outcome, Step, StepStatus, TraceEvent, short_digest};
use crate::support::words::tr;

/// For the steps' names, which only the detailed trace has.
const STEP_WIDTH: usize = 10;

/// A detail gets this many lines before any notes get one.
const FIRST_HELPING: usize = 2;

fn told(app: &App) -> Vec<Told> {
    let events = app.data.trace.get().map_or(&[][..], Vec::as_slice);
    if app.detailed {
        let verbatim = |(place, event)| reasoning::verbatim(place, event);
        return events.iter().enumerate().map(verbatim).collect();
    }
    reasoning::retell(app, events, app.traced_run())
}

/// The places of the events that the cursor can be on.
pub fn steps_shown(app: &App) -> Vec<usize> {
    told(app).iter().map(|step| step.place).filter(|place| *place < app.reveal.shown).collect()
}

fn untraced(context: Context) -> Panel {
    let (app, data) = (context.app, &context.app.data);
    let alert = data.alerts.selected().filter(|_| app.view == View::Alerts);
    let set = data.candidates.get().filter(|set| alert.is_some_and(|alert| alert.key == set.key));
    let Some(set) = set.filter(|_| data.trace.fetch.error.is_none()) else {
        return Panel::vacant(context, &data.trace.fetch, &tr!("A run's steps appear here."));
    };
    let mut lines = reasoning::foreseen(set, app.currency(), context.width);
    lines.drain(..lines.len().saturating_sub(context.height()));
    let mut panel = Panel::prose(&set.key, lines);
    panel.note = Muted.ink(tr!("not handled yet")).into();
    panel.position = Some(tr!("{key} previews the call", key = context.key(Action::Handle)));
    panel
}

pub fn trace(context: Context) -> Panel {
    let app = context.app;
    let Some((asked, events)) = &app.data.trace.shown else { return untraced(context) };
    let step_width = if app.detailed { STEP_WIDTH } else { 0 };
    let steps = lay_out(events, told(app), step_width, context.width, context.height());
    let mut panel = Panel::default();
    for (place, lines) in steps.into_iter().filter(|(place, _)| *place < app.reveal.shown) {
        for (row, line) in lines.into_iter().enumerate() {
            let line = if context.focused && place == app.reveal.cursor && row == 0 {
                banded(prefixed(Accent.ink("▶"), line), context.width + 2)
            } else {
                prefixed(gap(1), line)
            };
            panel.rows.push((line, Some(place)));
        }
    }
    // Where not all fits, the conclusion stays in sight.
    let last = panel.rows.last().and_then(|(_, place)| *place);
    let conclusion =
        events.iter().take(app.reveal.shown).rposition(|event| event.step == Step::Explain);
    let is_running = app.traced_run().is_some_and(|run| run.outcome == Outcome::Running);
    let in_sight = conclusion.filter(|_| !is_running).or(last);
    panel.cursor = if context.focused { Some(app.reveal.cursor) } else { in_sight };
    panel.subject = Plain.ink(tr!("run {run}", run = asked.run)).into();
    if let Some(run) = app.traced_run() {
        panel.subject.push_span(Plain.ink(format!(" · {}", run.key)));
        panel.note = labels::outcome(run.outcome).into();
        let mut facts = vec![tr!("policy: {policy}", policy = run.policy)];
        if let Some(used) = run.tokens {
            facts.push(tr!("{count} tokens", count = used.prompt + used.completion));
        }
        if let Some(digest) = &run.prompt_digest {
            facts.push(tr!("prompt {digest}", digest = short_digest(digest)));
        }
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
fn lay_out(
    events: &[TraceEvent],
    told: Vec<Told>,
    step_width: usize,
    width: usize,
    height: usize,
) -> Vec<(usize, Vec<Line>)> {
    let room = width.saturating_sub(2 + step_width);
    let gaps = told.len().saturating_sub(1);
    let mut shares: Vec<Share> =
        told.into_iter().map(|step| Share::new(&events[step.place], step, room)).collect();
    if let Some(conclusion) = shares.iter_mut().rfind(|share| share.event.step == Step::Explain) {
        // In its plain form it is short, and is never the part that is cut.
        conclusion.detail_lines = if step_width == 0 { conclusion.wanted } else { 1 };
    }
    let mut spare = height.saturating_sub(shares.iter().map(|share| share.detail_lines).sum());
    let mut grant = |wanted: usize| {
        let granted = wanted.min(spare);
        spare -= granted;
        granted
    };
    let is_key =
        |event: &TraceEvent| event.step == Step::Explain || event.status != StepStatus::Done;
    if let Some(last) = shares.last_mut() {
        last.is_streaming = last.event.step == Step::Think;
    }
    for share in shares.iter_mut().filter(|share| is_key(share.event) || share.is_streaming) {
        share.detail_lines += grant(share.wanted - share.detail_lines);
    }
    for share in &mut shares {
        share.detail_lines +=
            grant(share.wanted.min(FIRST_HELPING).saturating_sub(share.detail_lines));
    }
    for share in shares
        .iter_mut()
        .filter(|share| matches!(share.event.step, Step::Select | Step::Gate | Step::Explain))
    {
        share.note_lines = grant(share.notes.len());
    }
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
        .map(|(row, share)| (share.place, share.lines(step_width, room, is_spaced && row < gaps)))
        .collect()
}

/// One step's part of the pane.
struct Share<'a> {
    event: &'a TraceEvent,
    place: usize,
    status: StepStatus,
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
    fn new(
        event: &'a TraceEvent,
        Told { place, status, detail, notes }: Told,
        room: usize,
    ) -> Self {
        let notes = notes.iter().flat_map(|note| markup::working(note, room)).collect();
        Self {
            event,
            place,
            status,
            wanted: wrap(detail.clone(), room).len(),
            detail,
            detail_lines: 1,
            notes,
            note_lines: 0,
            is_streaming: false,
        }
    }

    fn lines(self, step_width: usize, room: usize, joins_next: bool) -> Vec<Line> {
        let mut lines = match self.is_streaming {
            true => {
                wrap(self.detail, room).split_off(self.wanted.saturating_sub(self.detail_lines))
            }
            false => abridge(self.detail, room, self.detail_lines),
        };
        lines.extend(self.notes.into_iter().take(self.note_lines));
        lines.extend(joins_next.then(Line::default));
        let name = fit(Accent.ink(labels::word(self.event.step)), step_width);
        let stem = spans![
            Faint.ink(if self.event.step == Step::Explain { " " } else { "│" }),
            gap(step_width + 1)
        ];
        // A model's words are not a step that succeeded.
        let is_talk = self.event.step == Step::Think && self.event.status == StepStatus::Done;
        let mark = if is_talk { Muted.ink("~ ") } else { labels::step_mark(self.status) };
        let prefixes = std::iter::once(prefixed(mark, name)).chain(std::iter::repeat(stem));
        prefixes.zip(lines).map(|(prefix, line)| prefixed(prefix, line)).collect()
    }
}
