//! The word, mark and tone of each state. No state is told by colour alone.

use super::Span;
use super::theme::Tone::{self, *};
use crate::protocol::{
    Alert, AlertOrder, Attention, Outcome, Severity, SkillState, Stage, Step, StepStatus,
};
use crate::words::tr;

pub fn severity(severity: Severity) -> (Tone, String) {
    match severity {
        Severity::Critical => (Bad, tr!("CRIT")),
        Severity::Warning => (Warn, tr!("WARN")),
        Severity::Info => (Data, tr!("INFO")),
    }
}

/// An alert that has resolved has none.
pub fn stage(stage: Option<Stage>) -> Span {
    match stage {
        Some(Stage::ToAct) => marked(Plain, '○', tr!("to act")),
        Some(Stage::Blocked) => outcome(Outcome::Blocked),
        Some(Stage::Failed) => outcome(Outcome::Failed),
        Some(Stage::Running) => outcome(Outcome::Running),
        Some(Stage::NeedsApproval) => outcome(Outcome::NeedsApproval),
        Some(Stage::NeedsInput) => outcome(Outcome::NeedsInput),
        Some(Stage::Unknown) => outcome(Outcome::Unknown),
        Some(Stage::Partial) => outcome(Outcome::Partial),
        Some(Stage::Awaited) => marked(Good, '◔', tr!("awaited")),
        Some(Stage::Covered) => marked(Good, '●', tr!("covered")),
        Some(Stage::Snoozed) => marked(Muted, '◌', tr!("snoozed")),
        None => marked(Good, '✓', tr!("resolved")),
    }
}

pub fn attention(attention: Attention) -> Span {
    let word = match attention {
        Attention::NotEvaluated => tr!("not evaluated"),
        Attention::NotSeen => tr!("not seen"),
        Attention::Worse => tr!("worse"),
        Attention::Overdue => tr!("overdue"),
        Attention::Repeating => tr!("repeating"),
    };
    Bad.bold(format!("! {word}"))
}

/// Its attention, if it has any, or else its stage.
pub fn standing(alert: &Alert) -> Span {
    alert.attention.map_or_else(|| stage(alert.stage), attention)
}

/// The engine filters by English names, so a translated label becomes the field that it stands for.
pub fn for_the_engine(filter: &str) -> String {
    let word = |label: Span| label.content.chars().skip(2).collect::<String>();
    let stages = Stage::ALL.iter().map(|own| (word(stage(Some(*own))), format!("stage={own}")));
    let needs =
        Attention::ALL.iter().map(|own| (word(attention(*own)), format!("attention={own}")));
    let grades = Severity::ALL.iter().map(|own| (severity(*own).1, format!("severity={own}")));
    let resolved = (word(stage(None)), "state=resolved".to_owned());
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
        Step::Follow => tr!("follow"),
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
        AlertOrder::Need => tr!("need"),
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
