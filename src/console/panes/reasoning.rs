//! A trace in a dispatcher's words. The record itself is one key away.

use crate::console::app::App;
use crate::console::look::text::{hang, wrap};
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, labels, markup, names, spans};
use crate::domain::protocol::{CandidateSet, Excluded, RunRecord, Step, StepStatus, TraceEvent};
use crate::support::words::tr;

/// One step as it is told.
pub struct Told {
    /// Among the run's events.
    pub place: usize,
    pub status: StepStatus,
    pub detail: Line,
    pub notes: Vec<String>,
}

/// As the record has it.
pub fn verbatim(place: usize, event: &TraceEvent) -> Told {
    let tone = match event.status {
        StepStatus::Done if event.step == Step::Select => Skill,
        StepStatus::Done if event.step == Step::Think => Muted,
        StepStatus::Done => Plain,
        StepStatus::Doubtful => Warn,
        StepStatus::Failed => Bad,
    };
    let detail = markup::with_asides(&event.detail.to_string(), tone);
    let notes = event.notes.iter().map(ToString::to_string).collect();
    Told { place, status: event.status, detail, notes }
}

pub fn retell(app: &App, events: &[TraceEvent], run: Option<&RunRecord>) -> Vec<Told> {
    let conclusion = events.iter().rposition(|event| event.step == Step::Explain);
    let mut told = Vec::new();
    for (place, event) in events.iter().enumerate() {
        let mut step = Told { notes: Vec::new(), ..verbatim(place, event) };
        let is_plain_success = event.status == StepStatus::Done && event.node.is_none();
        match (event.step, run) {
            (Step::Load, _) if event.status == StepStatus::Done => continue,
            (Step::Explain, _) if Some(place) != conclusion => continue,
            (Step::Explain, Some(run)) => {
                step.status = run.outcome.status();
                step.detail = spans![labels::outcome_tone(run.outcome).bold(tr!("So: "))];
                step.detail.spans.extend(names::result(run, app.currency()).spans);
                // A model's own account is worth its room.
                let account = run.prompt_digest.iter().map(|_| event.detail.to_string());
                step.notes.extend(account.filter(|account| *account != run.reason.to_string()));
            }
            // The conclusion gives the reason.
            (Step::Gate, Some(run)) if event.detail.to_string() == run.reason.to_string() => {
                let stopped = tr!("The gate does not let it through");
                step.detail = labels::outcome_tone(run.outcome).ink(stopped).into();
            }
            _ if !is_plain_success => {}
            (Step::Evidence, _) => {
                let rows = app.names().in_evidence(&event.detail.to_string());
                step.detail = markup::with_asides(&rows, Plain);
            }
            (Step::Select, _) => {
                step.detail = spans![Plain.ink(tr!("Chose ")), Skill.bold(&event.detail)];
                // The route folds the near misses away, and shows the other candidates.
                let folded = [
                    tr!("{skill} would qualify but is not bound.", skill = ""),
                    tr!("{skill} also qualifies, and was passed over.", skill = ""),
                ];
                step.notes = verbatim(place, event).notes;
                step.notes.retain(|note| !folded.iter().any(|end| note.ends_with(end)));
            }
            (Step::Gate, _) => step.detail = Plain.ink(tr!("The gate lets it through")).into(),
            (Step::Execute, Some(run)) if run.quote.summary.is_some() => {
                let sent = tr!("Sent: {summary}", summary = names::summary(&run.quote));
                step.detail = Plain.ink(sent).into();
            }
            (Step::Verify, _) => step.detail = Plain.ink(tr!("The reply confirms it")).into(),
            _ => {}
        }
        told.push(step);
    }
    told
}

/// How the built-in policy would reason about an alert that has no run yet.
pub fn foreseen(set: &CandidateSet, currency: &str, width: usize) -> Vec<Line> {
    let step = |text: Line| hang(Muted.ink("○ "), text, width);
    let (count, bound) = (set.candidates.len(), set.candidates.len() + set.excluded.len());
    let tally = tr!("Skills bound: {bound}. Of those, {count} can handle it.", bound, count);
    let mut lines = step(Plain.ink(tally).into());
    for Excluded { skill, reason, .. } in &set.excluded {
        let why = tr!("{skill} is excluded: {reason}", skill, reason);
        lines.extend(step(Muted.ink(why).into()));
    }
    lines.extend(set.why.iter().flat_map(|why| step(Plain.ink(why).into())));
    match set.candidates.first() {
        Some(first) => {
            let action = Plain.ink(first.quote.in_full(currency));
            lines.extend(step(spans![Accent.bold(tr!("So: ")), action]));
        }
        None => lines.extend(wrap(Warn.ink(tr!("Nothing can be sent.")), width)),
    }
    lines
}
