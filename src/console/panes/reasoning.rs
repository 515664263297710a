//! A trace in a dispatcher's words. The record itself is one key away.

use std::sync::LazyLock;

use regex::Regex;

use crate::console::app::App;
use crate::console::look::text::{hang, wrap};
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, labels, markup, names, spans};
use crate::domain::protocol::{
    CandidateSet, Excluded, Outcome, RunRecord, Step, StepStatus, TraceEvent,
};
use crate::support::words::{Text, tr};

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
                let stopped = match run.outcome {
                    Outcome::NeedsApproval if run.quote.summary.is_some() => {
                        tr!(
                            "Waits for approval: {action}",
                            action = run.quote.in_full(app.currency())
                        )
                    }
                    _ => tr!("It cannot go ahead as it is"),
                };
                step.detail = labels::outcome_tone(run.outcome).ink(stopped).into();
                step.notes = remarks(&event.notes);
            }
            _ if !is_plain_success => {}
            (Step::Evidence, _) => {
                let rows = app.names().in_evidence(&event.detail.to_string());
                step.detail = markup::with_asides(&rows, Plain);
            }
            (Step::Select, _) => {
                step.detail = spans![Plain.ink(tr!("Chose ")), Skill.bold(&event.detail)];
                let gate = events[place..].iter().find(|later| later.step == Step::Gate);
                if let Some(scores) = gate.and_then(|gate| scores(&gate.notes)) {
                    step.detail.push_span(Plain.ink(format!(" · {scores}")));
                }
                // The route folds the near misses away, and shows the other candidates.
                let folded = [
                    tr!("{skill} would qualify but is not bound.", skill = ""),
                    tr!("{skill} also qualifies, and was passed over.", skill = ""),
                ];
                step.notes = verbatim(place, event).notes;
                step.notes.retain(|note| !folded.iter().any(|end| note.ends_with(end)));
            }
            (Step::Gate, _) => {
                let detail = event.detail.to_string();
                if detail == tr!("bound, published, inputs valid") {
                    step.detail = Plain.ink(tr!("Checked, and no approval is needed")).into();
                } else if detail == tr!("bound, published, inputs valid, approved") {
                    step.detail = Plain.ink(tr!("Checked and approved")).into();
                }
                step.notes = remarks(&event.notes);
            }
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

/// Of the notes on how a call came about, those that are words: what a skill's script had to say.
fn remarks(notes: &[Text]) -> Vec<String> {
    static FORMULA: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^\S+ = |^[^=]*(: |：)").expect("a valid pattern"));
    notes.iter().map(ToString::to_string).filter(|note| !FORMULA.is_match(note)).collect()
}

/// The results of the remarks that go on to show their sums, as in "B scores 0.8 = 0.5 + 0.3".
pub fn scores(notes: &[Text]) -> Option<String> {
    let remarks = remarks(notes);
    let results = Vec::from_iter(remarks.iter().filter_map(|note| Some(note.split_once(" = ")?.0)));
    (!results.is_empty()).then(|| results.join(" · "))
}

/// How the built-in policy would reason about an alert that has no run yet.
pub fn foreseen(set: &CandidateSet, currency: &str, width: usize) -> Vec<Line> {
    let step = |text: Line| hang(Muted.ink("○ "), text, width);
    let mut lines = match &set.candidates[..] {
        [] => Vec::new(),
        [only] => step(Plain.ink(tr!("{skill} can handle it.", skill = only.title())).into()),
        all => {
            step(Plain.ink(tr!("There are {count} ways to handle it.", count = all.len())).into())
        }
    };
    for Excluded { skill, reason, .. } in &set.excluded {
        let why = tr!("{skill} cannot be used: {reason}", skill, reason);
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
