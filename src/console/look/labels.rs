//! The word, mark and tone of each state. No state is told by colour alone.

use super::Span;
use super::theme::Tone::{self, *};
use crate::protocol::{AlertOrder, AlertState, Outcome, Severity, SkillState, Step, StepStatus};
use crate::words::tr;

pub fn severity(severity: Severity) -> (Tone, String) {
    match severity {
        Severity::Critical => (Bad, tr!("CRIT")),
        Severity::Warning => (Warn, tr!("WARN")),
        Severity::Info => (Data, tr!("INFO")),
    }
}

pub fn alert_state(state: AlertState) -> Span {
    match state {
        AlertState::Open => marked(Plain, '○', tr!("open")),
        AlertState::Running => marked(Accent, '◐', tr!("running")),
        AlertState::Waiting => marked(Warn, '◆', tr!("waiting")),
        AlertState::Handled => marked(Good, '●', tr!("handled")),
        AlertState::Snoozed => marked(Muted, '◌', tr!("snoozed")),
        AlertState::Resolved => marked(Good, '✓', tr!("resolved")),
    }
}

pub fn outcome_tone(outcome: Outcome) -> Tone {
    match outcome {
        Outcome::Verified => Good,
        Outcome::Running => Accent,
        Outcome::Skipped | Outcome::Previewed => Muted,
        Outcome::Failed | Outcome::Blocked | Outcome::Rejected => Bad,
        Outcome::Unverified
        | Outcome::Unknown
        | Outcome::Partial
        | Outcome::NeedsApproval
        | Outcome::NeedsInput => Warn,
    }
}

pub fn outcome(outcome: Outcome) -> Span {
    let (mark, word) = match outcome {
        Outcome::Running => ('◐', tr!("running")),
        Outcome::Verified => ('✓', tr!("verified")),
        Outcome::Unverified => ('~', tr!("unverified")),
        Outcome::Failed => ('✗', tr!("failed")),
        Outcome::Unknown => ('?', tr!("unknown")),
        Outcome::Partial => ('◆', tr!("partial")),
        Outcome::NeedsApproval => ('◆', tr!("needs approval")),
        Outcome::NeedsInput => ('◆', tr!("needs input")),
        Outcome::Blocked => ('✗', tr!("blocked")),
        Outcome::Rejected => ('✗', tr!("rejected")),
        Outcome::Skipped => ('–', tr!("skipped")),
        Outcome::Previewed => ('○', tr!("previewed")),
    };
    marked(outcome_tone(outcome), mark, word)
}

pub fn skill_state(state: SkillState) -> Span {
    match state {
        SkillState::Published => marked(Good, '●', tr!("published")),
        SkillState::Draft => marked(Warn, '○', tr!("draft")),
        SkillState::Retired => marked(Bad, '✗', tr!("retired")),
        SkillState::Superseded => marked(Muted, '–', tr!("superseded")),
    }
}

pub fn step(step: Step) -> String {
    match step {
        Step::Recall => tr!("recall"),
        Step::Evidence => tr!("evidence"),
        Step::Select => tr!("select"),
        Step::Load => tr!("load"),
        Step::Gate => tr!("gate"),
        Step::Execute => tr!("execute"),
        Step::Verify => tr!("verify"),
        Step::Explain => tr!("explain"),
        Step::Plan => tr!("plan"),
        Step::Handoff => tr!("handoff"),
        Step::Repair => tr!("repair"),
        Step::Think => tr!("think"),
    }
}

pub fn step_mark(status: StepStatus) -> Span {
    match status {
        StepStatus::Done => Good.ink("✓ "),
        StepStatus::Doubtful => Warn.ink("? "),
        StepStatus::Failed => Bad.ink("✗ "),
    }
}

pub fn order(order: AlertOrder) -> String {
    match order {
        AlertOrder::Severity => tr!("severity"),
        AlertOrder::Level => tr!("level"),
        AlertOrder::Age => tr!("age"),
        AlertOrder::Key => tr!("key"),
        AlertOrder::State => tr!("state"),
        AlertOrder::Owner => tr!("owner"),
    }
}

pub fn backends(mock: bool) -> Span {
    if mock { Data.badge(tr!("MOCK")) } else { Bad.badge(tr!("LIVE")) }
}

/// Skills in the order they are tried.
pub fn route(skills: &[String]) -> String {
    if skills.is_empty() { tr!("no skill") } else { skills.join(" › ") }
}

fn marked(tone: Tone, mark: char, word: String) -> Span {
    tone.ink(format!("{mark} {word}"))
}
