//! A run's plan as a graph, kept current: why each node is there, what it saw, and why its output can be trusted.

use super::{Dialog, Flow, Sheet};
use crate::console::action::Action;
use crate::console::app::App;
use crate::console::chrome::Hint;
use crate::console::look::text::{beside, fit, gap, paragraphs, wrap};
use crate::console::look::theme::Tone::{self, *};
use crate::console::look::{Line, markup, spans};
use crate::protocol::{Finding, NodeState, Plan, PlanNode, short_digest};
use crate::words::tr;

const LABEL_WIDTH: usize = 8;

pub struct PlanView {
    pub run: i64,
}

impl Dialog for PlanView {
    fn act(&mut self, action: Action, _app: &mut App) -> Flow {
        if action == Action::Choose { Flow::Close } else { Flow::Pass }
    }

    fn width(&self) -> u16 {
        110
    }

    fn sheet(&self, app: &App, width: usize, _height: usize) -> Sheet<'_> {
        let mut sheet =
            Sheet::new(format!("{} · {}", tr!("Plan"), tr!("run {run}", run = self.run)), Accent);
        sheet.lines = match (app.data.plan.get(), &app.data.plan.fetch.error) {
            (Some(Some(plan)), _) => graph(plan, width),
            (Some(None), _) => {
                paragraphs(Muted, &tr!("This run has no plan, or its plan has not started."), width)
            }
            (None, Some(error)) => paragraphs(Bad, error, width),
            (None, None) => paragraphs(Muted, &tr!("Working…"), width),
        };
        sheet.hints =
            vec![Hint::note("↑↓", tr!("scroll")), Hint::of(app, Action::Back, tr!("close"))];
        sheet
    }
}

fn graph(plan: &Plan, width: usize) -> Vec<Line> {
    let mut lines = Vec::new();
    for (node, (lead, below)) in plan.nodes.iter().zip(plan.lanes()) {
        let (spec, (tone, mark, state)) = (&node.spec, look_of(node.state));
        let skill = Skill.ink(format!("{} {}", spec.skill, spec.version));
        lines.push(spans![
            Faint.ink(lead),
            tone.bold(mark),
            gap(1),
            Plain.bold(&spec.node),
            gap(2),
            skill,
            gap(2),
            tone.ink(state)
        ]);
        let room = width.saturating_sub(below.chars().count() + LABEL_WIDTH).max(10);
        for (label, fact) in facts(plan, node) {
            let labelled = beside(fit(Muted.ink(label), LABEL_WIDTH), wrap(fact, room));
            lines.extend(
                labelled
                    .into_iter()
                    .map(|line| crate::console::look::text::prefixed(Faint.ink(&below), line)),
            );
        }
    }
    lines
}

fn facts(plan: &Plan, node: &PlanNode) -> Vec<(String, Line)> {
    let mut facts = vec![(tr!("why"), Plain.ink(&node.why).into())];
    facts.extend(
        (!node.saw.inputs.is_empty())
            .then(|| (tr!("saw"), markup::json(&node.saw.inputs.clone().into()))),
    );
    let digest = |digest: &str| Muted.ink(format!(" {}", short_digest(digest)));
    let seen = node.saw.artifacts.iter().map(|(name, found)| {
        spans![Plain.ink(format!("{name} ← {}", found.producer)), digest(&found.digest)]
    });
    facts.extend(seen.map(|line| (tr!("saw"), line)));
    facts.extend(
        node.outputs
            .values()
            .map(|made| (tr!("made"), spans![Plain.ink(&made.file), digest(&made.digest)])),
    );
    for verdict in &node.verdicts {
        let finding = match verdict.finding {
            Finding::Passed => Good.ink(tr!("passed")),
            Finding::Failed => Bad.ink(tr!("failed")),
            Finding::Insufficient => Warn.ink(tr!("insufficient evidence")),
        };
        facts.push((
            tr!("check"),
            spans![finding, gap(1), Plain.ink(&verdict.check), gap(1), Muted.ink(&verdict.detail)],
        ));
    }
    let mut repairs = plan.repairs.iter().filter(|repair| repair.node == node.spec.node).peekable();
    if repairs.peek().is_none()
        && matches!(node.state, NodeState::Skipped | NodeState::NeedsApproval | NodeState::Failed)
    {
        facts.push((String::new(), Warn.ink(&node.reason).into()));
    }
    for repair in repairs {
        facts.push((tr!("seen"), Bad.ink(&repair.observation).into()));
        facts.push((
            tr!("repair"),
            spans![Warn.bold(repair.kind.as_str()), gap(1), Plain.ink(&repair.hypothesis)],
        ));
        facts.extend(
            repair.verified_by.iter().map(|checks| (tr!("proved"), Good.ink(checks).into())),
        );
    }
    facts
}

fn look_of(state: NodeState) -> (Tone, &'static str, String) {
    match state {
        NodeState::Pending => (Muted, "○", tr!("pending")),
        NodeState::Running => (Accent, "◐", tr!("running")),
        NodeState::Verified => (Good, "✓", tr!("verified")),
        NodeState::Unverified => (Warn, "✓", tr!("unverified")),
        NodeState::Skipped => (Muted, "–", tr!("skipped")),
        NodeState::Bypassed => (Good, "»", tr!("bypassed")),
        NodeState::Failed => (Bad, "✗", tr!("failed")),
        NodeState::Unknown => (Warn, "?", tr!("unknown")),
        NodeState::NeedsApproval => (Warn, "◆", tr!("needs approval")),
    }
}
