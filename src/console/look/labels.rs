//! The word, mark and tone of each state. No state is told by colour alone.

use super::Span;
use super::theme::Tone::{self, *};
use crate::domain::protocol::{
    Alert, AlertState, Attention, OrderStatus, Outcome, Severity, SkillState, Stage, StepStatus,
};
use crate::support::words::{name_of, tr};

/// A fixed value in plain words, such as `needs approval`.
pub fn word(value: impl std::fmt::Display) -> String {
    name_of(value).replace('_', " ")
}

pub fn severity(severity: Severity) -> (Tone, String) {
    match severity {
        Severity::Critical => (Bad, tr!("CRIT")),
        Severity::Warning => (Warn, tr!("WARN")),
        Severity::Info => (Data, tr!("INFO")),
    }
}

/// An alert that has resolved has none.
pub fn stage(stage: Option<Stage>) -> Span {
    let Some(stage) = stage else { return marked(Good, '✓', AlertState::Resolved) };
    match stage {
        Stage::ToAct => marked(Plain, '○', stage),
        Stage::Blocked | Stage::Failed => marked(Bad, '✗', stage),
        Stage::Running => outcome(Outcome::Running),
        Stage::NeedsApproval | Stage::NeedsInput | Stage::Partial => marked(Warn, '◆', stage),
        Stage::Unknown => outcome(Outcome::Unknown),
        Stage::Awaited => marked(Good, '◔', stage),
        Stage::Covered => marked(Good, '●', stage),
        Stage::Snoozed => marked(Muted, '◌', stage),
    }
}

pub fn order_status(status: OrderStatus) -> Span {
    match status {
        OrderStatus::Awaited => marked(Good, '◔', status),
        OrderStatus::Open => Good.ink(format!("● {}", tr!("on order"))),
        OrderStatus::Late => marked(Bad, '!', status),
        OrderStatus::Received => marked(Muted, '✓', status),
        OrderStatus::Cancelled => marked(Muted, '✗', status),
    }
}

pub fn attention(attention: Attention) -> Span {
    Bad.bold(format!("! {}", word(attention)))
}

/// Its attention, if it has any, or else its stage.
pub fn standing(alert: &Alert) -> Span {
    alert.attention.map_or_else(|| stage(alert.stage), attention)
}

/// The engine filters by English names, so a translated label becomes the field that it stands for.
pub fn for_the_engine(filter: &str) -> String {
    let stages = Stage::ALL.iter().map(|stage| (word(stage), format!("stage={stage}")));
    let needs = Attention::ALL.iter().map(|need| (word(need), format!("attention={need}")));
    let grades = Severity::ALL.iter().map(|grade| (word(grade), format!("severity={grade}")));
    let resolved = (word(AlertState::Resolved), "state=resolved".to_owned());
    let known: Vec<_> = stages.chain(needs).chain(grades).chain([resolved]).collect();
    let term = |term: &str| {
        let typed = term.rsplit(['=', '!']).next().unwrap_or(term);
        match known.iter().find(|(label, _)| label == typed && !label.is_ascii()) {
            Some((_, field)) if term.starts_with('!') => format!("!{field}"),
            Some((_, field)) => field.clone(),
            None => term.to_owned(),
        }
    };
    filter.split(' ').map(term).collect::<Vec<_>>().join(" ")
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
    let mark = match outcome {
        Outcome::Running => '◐',
        Outcome::Verified => '✓',
        Outcome::Unverified => '~',
        Outcome::Failed | Outcome::Blocked | Outcome::Rejected => '✗',
        Outcome::Unknown => '?',
        Outcome::Partial | Outcome::NeedsApproval | Outcome::NeedsInput => '◆',
        Outcome::Skipped => '–',
        Outcome::Previewed => '○',
    };
    marked(outcome_tone(outcome), mark, outcome)
}

pub fn skill_state(state: SkillState) -> Span {
    match state {
        SkillState::Published => marked(Good, '●', state),
        SkillState::Draft => marked(Warn, '○', state),
        SkillState::Retired => marked(Bad, '✗', state),
        SkillState::Superseded => marked(Muted, '–', state),
    }
}

pub fn step_mark(status: StepStatus) -> Span {
    match status {
        StepStatus::Done => Good.ink("✓ "),
        StepStatus::Doubtful => Warn.ink("? "),
        StepStatus::Failed => Bad.ink("✗ "),
    }
}

pub fn backends(mock: bool) -> Span {
    if mock { Data.badge(tr!("MOCK")) } else { Bad.badge(tr!("LIVE")) }
}

/// Skills in the order they are tried.
pub fn route(skills: &[String]) -> String {
    if skills.is_empty() { tr!("no skill") } else { skills.join(" › ") }
}

fn marked(tone: Tone, mark: char, value: impl std::fmt::Display) -> Span {
    tone.ink(format!("{mark} {}", word(value)))
}

pub fn advice(advice: Option<crate::domain::protocol::Advice>) -> Span {
    let is_pressing = advice.is_some_and(|advice| advice.is_pressing());
    let tone = if is_pressing { Tone::Bad } else { Tone::Warn };
    tone.ink(advice.map(|advice| advice.words()).unwrap_or_default())
}
