//! A run's plan as a graph, kept current: why each node is there, what it saw, and why its output can be trusted.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::form::{Form, required};
use super::{Dialog, Flow, Sheet};
use crate::console::action::Action;
use crate::console::app::App;
use crate::console::chrome::Hint;
use crate::console::event::Effect;
use crate::console::look::graph::{Graph, NodeId, Track};
use crate::console::look::labels;
use crate::console::look::text::{beside, fit, gap, hang, paragraphs, prefixed, wrap};
use crate::console::look::theme::Tone::{self, *};
use crate::console::look::{Line, markup, spans};
use crate::domain::protocol::{Authority, Finding, NodeState, Plan, PlanNode, ask, short_digest};
use crate::support::words::tr;

const LABEL_WIDTH: usize = 8;

pub struct PlanView {
    pub run: i64,
}

impl Dialog for PlanView {
    fn act(&mut self, action: Action, app: &mut App) -> Flow {
        match action {
            Action::Choose if is_a_draft(app) => {
                let asked = ask::Runs { run: Some(self.run), ..Default::default() };
                app.prepare(asked, |app, runs| {
                    runs.into_iter().for_each(|record| app.decide(Action::Approve, record))
                });
                Flow::Stay
            }
            Action::Choose => Flow::Close,
            Action::Export if !files_made(app).is_empty() => {
                save_files(app, self.run);
                Flow::Stay
            }
            _ => Flow::Pass,
        }
    }

    fn width(&self) -> u16 {
        110
    }

    fn sheet(&self, app: &App, width: usize, _height: usize) -> Sheet<'_> {
        let mut sheet =
            Sheet::new(format!("{} · {}", tr!("Plan"), tr!("run {run}", run = self.run)), Accent);
        sheet.lines = match (app.data.plan.get(), &app.data.plan.fetch.error) {
            (Some(Some(plan)), _) => {
                [request(plan, width), graph(plan, width), account(plan, app.detailed, width)]
                    .concat()
            }
            (Some(None), _) => {
                paragraphs(Muted, &tr!("This run has no plan, or its plan has not started."), width)
            }
            (None, Some(error)) => paragraphs(Bad, error, width),
            (None, None) => paragraphs(Muted, &tr!("Working…"), width),
        };
        sheet.hints =
            vec![Hint::note("↑↓", tr!("scroll")), Hint::of(app, Action::Back, tr!("close"))];
        if is_a_draft(app) {
            sheet.hints.insert(0, Hint::of(app, Action::Choose, tr!("approve")));
        }
        if !files_made(app).is_empty() {
            sheet.hints.insert(0, Hint::of(app, Action::Export, tr!("save the files")));
        }
        sheet
    }
}

fn is_a_draft(app: &App) -> bool {
    let is_untried = |plan: &Plan| plan.nodes.iter().all(|node| node.attempts == 0);
    let plan = app.data.plan.get().and_then(Option::as_ref);
    app.may(Action::Approve)
        && plan.is_some_and(|plan| plan.authority == Authority::Drafted && is_untried(plan))
}

/// Each name, with its digest.
fn files_made(app: &App) -> Vec<(String, String)> {
    let made = app.data.plan.get().into_iter().flatten().flat_map(Plan::files_made);
    made.map(|(name, artifact)| (name, artifact.digest.clone())).collect()
}

fn save_files(app: &mut App, run: i64) {
    let files = files_made(app);
    let form =
        Form::new(tr!("Save what the plan made"), tr!("save the files"), move |app, values| {
            let folder = PathBuf::from(required(&values[0], tr!("Folder"))?);
            for (name, digest) in files.clone() {
                let path = folder.join(name);
                app.ask(ask::ArtifactContent { digest }, move |app, content| {
                    match content.and_then(|content| Ok(BASE64_STANDARD.decode(content)?)) {
                        Ok(bytes) => app.effects.push(Effect::Save(path, bytes)),
                        Err(error) => app.fail(&error),
                    }
                });
            }
            Ok(None)
        });
    form.field(tr!("Folder"), &format!("run-{run}"), "").open(app);
}

fn request(plan: &Plan, width: usize) -> Vec<Line> {
    let Some(request) = &plan.request else { return Vec::new() };
    let quoted = |line| hang(Accent.bold("> "), Plain.ink(line), width);
    request.lines().flat_map(quoted).chain([Line::default()]).collect()
}

/// Each node has a row of its own, one column past the last node that it waits for.
pub(super) fn graph(plan: &Plan, width: usize) -> Vec<Line> {
    let mut graph = Graph::default();
    let mut placed: Vec<(String, usize, NodeId)> = Vec::new();
    for (row, node) in plan.nodes.iter().enumerate() {
        let earlier = placed.iter().filter(|(name, ..)| node.spec.after.contains(name));
        let earlier: Vec<_> = earlier.cloned().collect();
        let column = earlier.iter().map(|(_, column, _)| column + 1).max().unwrap_or(0);
        let (tone, mark) = look_of(node.state);
        let id = graph.node(column, row, tone.bold(format!("{mark} {}", node.spec.node)));
        let is_reached = !matches!(node.state, NodeState::Pending | NodeState::Skipped);
        for (.., before) in earlier {
            graph.link(before, id, if is_reached { Track::Live(tone) } else { Track::Dark });
        }
        placed.push((node.spec.node.clone(), column, id));
    }
    graph.lines(width)
}

fn account(plan: &Plan, detailed: bool, width: usize) -> Vec<Line> {
    let mut lines = Vec::new();
    for node in &plan.nodes {
        let (spec, state) = (&node.spec, labels::word(node.state));
        let (tone, mark) = look_of(node.state);
        let skill = Skill.ink(format!("{} {}", spec.skill, spec.version));
        let name = Plain.bold(&spec.node);
        lines.push(Line::default());
        lines.push(spans![tone.bold(mark), gap(1), name, gap(2), skill, gap(2), tone.ink(state)]);
        let room = width.saturating_sub(2 + LABEL_WIDTH).max(10);
        for (label, fact) in facts(plan, node, detailed) {
            let label = prefixed(gap(2), fit(Muted.ink(label), LABEL_WIDTH));
            lines.extend(beside(label, wrap(fact, room)));
        }
    }
    lines
}

fn facts(plan: &Plan, node: &PlanNode, detailed: bool) -> Vec<(String, Line)> {
    let mut facts = vec![(tr!("why"), Plain.ink(&node.why).into())];
    let intentions = node.intentions(plan).into_iter();
    facts.extend(intentions.map(|(label, fact)| (label.to_string(), Plain.ink(&fact).into())));
    facts.extend(node.warnings.iter().map(|warning| ("!".to_owned(), Warn.ink(warning).into())));
    if !node.saw.inputs.is_empty() {
        facts.push((tr!("saw"), markup::facts(&node.saw.inputs, &[])));
    }
    let digest = |digest: &str| {
        if detailed { Muted.ink(format!(" {}", short_digest(digest))) } else { gap(0) }
    };
    let seen = node.saw.artifacts.iter().map(|(name, found)| {
        spans![Plain.ink(format!("{name} ← {}", found.producer)), digest(&found.digest)]
    });
    facts.extend(seen.map(|line| (tr!("saw"), line)));
    for made in node.outputs.values() {
        facts.push((tr!("made"), spans![Plain.ink(&made.file), digest(&made.digest)]));
    }
    for verdict in &node.verdicts {
        let tone = match verdict.finding {
            Finding::Passed => Good,
            Finding::Failed => Bad,
            Finding::Insufficient => Warn,
        };
        let finding = tone.ink(labels::word(verdict.finding));
        let (check, detail) = (Plain.ink(&verdict.check), Muted.ink(&verdict.detail));
        facts.push((tr!("check"), spans![finding, gap(1), check, gap(1), detail]));
    }
    if node.tokens > 0 {
        facts.push((tr!("spent"), Muted.ink(tr!("{count} tokens", count = node.tokens)).into()));
    }
    let mut repairs = plan.repairs.iter().filter(|repair| repair.node == node.spec.node).peekable();
    if repairs.peek().is_none()
        && matches!(node.state, NodeState::Skipped | NodeState::NeedsApproval | NodeState::Failed)
    {
        facts.push((String::new(), Warn.ink(&node.reason).into()));
    }
    for repair in repairs {
        facts.push((tr!("seen"), Bad.ink(&repair.observation).into()));
        let guess = spans![Warn.bold(repair.kind), gap(1), Plain.ink(&repair.hypothesis)];
        facts.push((tr!("repair"), guess));
        facts.extend(
            repair.verified_by.iter().map(|checks| (tr!("proved"), Good.ink(checks).into())),
        );
    }
    facts
}

fn look_of(state: NodeState) -> (Tone, &'static str) {
    match state {
        NodeState::Pending => (Muted, "○"),
        NodeState::Running => (Accent, "◐"),
        NodeState::Verified => (Good, "✓"),
        NodeState::Unverified => (Warn, "✓"),
        NodeState::Skipped => (Muted, "–"),
        NodeState::Bypassed => (Good, "»"),
        NodeState::Failed => (Bad, "✗"),
        NodeState::Unknown => (Warn, "?"),
        NodeState::NeedsApproval => (Warn, "◆"),
    }
}
