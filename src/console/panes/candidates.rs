//! The route of an instance as a track diagram: through its bound skills and the gate to a backend.

use super::{Context, Panel, graph};
use crate::console::action::Action;
use crate::console::app::App;
use crate::console::look::graph::{Graph, Track};
use crate::console::look::text::{gap, hang, heading, prefixed, wrap};
use crate::console::look::theme::Tone::{self, *};
use crate::console::look::{Line, Span, labels, names};
use crate::domain::protocol::{CandidateSet, NearMiss, Outcome, Quote, RunRecord, Stage, Step};
use crate::support::words::tr;

const SKILL: usize = 1;
const GATE: usize = 2;
const BACKEND: usize = 3;

/// What is going on along the tracks.
#[derive(Default)]
pub struct Traffic {
    /// The skill that a run took, and the run.
    taken: Option<(String, RunRecord)>,
    token: Option<f64>,
    /// The skill that the points were set to before.
    former: Option<String>,
    is_flashing: bool,
    /// That nothing qualifies is no trouble, as nothing is needed.
    is_idle: bool,
    shows_near_misses: bool,
    /// Each branch gets a second line.
    is_roomy: bool,
}

impl Traffic {
    pub fn none() -> Self {
        Self { shows_near_misses: true, is_roomy: true, ..Self::default() }
    }

    fn of(context: Context, set: &CandidateSet) -> Self {
        let app = context.app;
        let alert = app.selected_alert().filter(|alert| alert.key == set.key);
        let is_open =
            alert.is_some_and(|alert| matches!(alert.stage, Some(Stage::ToAct | Stage::Blocked)));
        let taken = taken(app, set).filter(|(_, run)| {
            let has_switched = app.points.former.is_some() && run.snapshot < set.snapshot;
            app.is_working() || !(is_open || has_switched)
        });
        let is_needed = |stage| !matches!(stage, Stage::Covered | Stage::Awaited);
        let branches = set.candidates.len() + set.excluded.len() + 1;
        Self {
            token: taken.as_ref().and_then(|(_, run)| progress(app, run)),
            taken,
            former: app.points.former.clone(),
            is_flashing: app.points.flashes_until.is_some(),
            is_idle: !alert.is_some_and(|alert| alert.stage.is_some_and(is_needed)),
            shows_near_misses: app.detailed || context.focused,
            is_roomy: context.height() >= 2 * branches,
        }
    }
}

/// The traced run, if it is this instance's and chose a skill that the diagram can show.
fn taken(app: &App, set: &CandidateSet) -> Option<(String, RunRecord)> {
    let (events, run) = (app.data.trace.get()?, app.traced_run()?);
    let chosen = events.iter().rfind(|event| event.step == Step::Select);
    let skill = run.skill.clone().or(chosen.map(|event| event.detail.to_string()))?;
    let is_candidate = set.candidates.iter().any(|candidate| candidate.skill == skill);
    // Once the data shows an order, its own skill no longer qualifies.
    let has_served =
        run.outcome.is_done() && set.excluded.iter().any(|excluded| excluded.skill == skill);
    let was_refused = run.outcome == Outcome::Blocked
        && run.snapshot == set.snapshot
        && set.near_misses.iter().any(|miss| miss.skill == skill);
    (run.key == set.key && (is_candidate || has_served || was_refused))
        .then(|| (skill, run.clone()))
}

/// The token moves with the steps of the trace, and waits short of the backend for its answer.
fn progress(app: &App, run: &RunRecord) -> Option<f64> {
    const STEPS: usize = 8;
    let steps = app.data.trace.get().map_or(STEPS, Vec::len);
    let Some(due) = app.reveal.due else {
        return (run.outcome == Outcome::Running)
            .then(|| steps.min(STEPS - 1) as f64 / STEPS as f64);
    };
    let left = due.since(app.now).div_duration_f64(app.pace());
    Some((app.reveal.shown as f64 - left) / steps.saturating_sub(1).max(1) as f64)
}

/// The branches that the route has while its near misses are folded away.
pub fn branch_count(app: &App) -> usize {
    let Some(set) = app.data.candidates.get() else { return 0 };
    let taken = taken(app, set).map(|(skill, _)| skill);
    let is_shown = |miss: &&NearMiss| {
        [&taken, &app.points.former].iter().any(|skill| skill.as_ref() == Some(&miss.skill))
    };
    set.candidates.len() + set.excluded.len() + set.near_misses.iter().filter(is_shown).count()
}

pub fn candidates(context: Context) -> Panel {
    let (app, width) = (context.app, context.width);
    let Some(set) = app.data.candidates.get() else {
        return Panel::vacant(context, &app.data.candidates.fetch, &tr!("Nothing is selected."));
    };
    let traffic = Traffic::of(context, set);
    let mut lines = diagram(set, &traffic, app.currency(), width);
    lines.extend(set.why.iter().flat_map(|why| hang(Skill.bold("▸ "), Plain.ink(why), width)));
    if let Some(centre) = app.neighbourhood_of(&set.key) {
        let room = context.height().saturating_sub(lines.len() + 2);
        if room > 0 && !centre.neighbours.is_empty() {
            lines.extend([Line::default(), heading(&tr!("Graph"), width)]);
            lines.extend(graph::surroundings(app, centre, width, room));
        }
    }
    let note = if traffic.is_flashing {
        Warn.badge(tr!("route switched"))
    } else {
        Muted.ink(tr!("snapshot {snapshot}", snapshot = set.snapshot))
    };
    let mut panel = Panel { note: note.into(), ..Panel::prose(&set.key, lines) };
    if !traffic.shows_near_misses && !set.near_misses.is_empty() {
        let (count, key) = (set.near_misses.len(), context.key(Action::Details));
        panel.position = Some(tr!("other skills: {count} ({key})", count, key));
    }
    panel
}

enum Branch<'s> {
    /// A skill with its backend and its terms.
    Open(&'s str, Option<&'s str>, &'s Quote),
    /// Bound, but its requirements do not hold.
    Excluded(&'s str, String),
    Unbound(&'s NearMiss),
}

impl Branch<'_> {
    fn skill(&self) -> &str {
        match self {
            Self::Open(skill, ..) | Self::Excluded(skill, _) => skill,
            Self::Unbound(miss) => &miss.skill,
        }
    }
}

pub fn diagram(set: &CandidateSet, traffic: &Traffic, currency: &str, width: usize) -> Vec<Line> {
    let taken = traffic.taken.as_ref().map(|(skill, _)| skill.as_str());
    let is_taken = |name: &&str| {
        taken.is_none_or(|taken| *name == taken || name.starts_with(&format!("{taken}#")))
    };
    let live =
        set.candidates.iter().map(|candidate| candidate.skill.as_str()).find(is_taken).or(taken);
    let is_former = |skill: &str| traffic.former.as_deref() == Some(skill);
    let mut branches = Vec::new();
    for candidate in &set.candidates {
        branches.push(Branch::Open(
            &candidate.skill,
            candidate.backend.as_deref(),
            &candidate.quote,
        ));
    }
    for excluded in &set.excluded {
        branches.push(match &traffic.taken {
            Some((skill, run)) if *skill == excluded.skill => {
                Branch::Open(skill, excluded.backend.as_deref(), &run.quote)
            }
            _ => Branch::Excluded(&excluded.skill, excluded.reason.to_string()),
        });
    }
    let unbound = set.near_misses.iter().filter(|miss| {
        traffic.shows_near_misses || is_former(&miss.skill) || taken == Some(&miss.skill)
    });
    branches.extend(unbound.map(Branch::Unbound));
    // The old route stays where it was, so that the points are seen to move.
    branches.sort_by_key(|branch| !is_former(branch.skill()));

    let mut graph = Graph::default();
    graph.token = traffic.token;
    let start = graph.node(0, 0, Accent.badge(&set.key));
    let mut row = 0;
    if set.candidates.is_empty() && set.excluded.is_empty() {
        let end = graph.node(SKILL, 0, Warn.bold(format!("✗ {}", tr!("No skill is bound."))));
        graph.link(start, end, Track::Dark);
        row += 1;
    }
    for branch in &branches {
        let is_live = live == Some(branch.skill());
        let skill = branch.skill();
        let (label, track, remark) = match branch {
            Branch::Open(..) if is_live => {
                let tone = if traffic.is_flashing { Warn } else { Skill };
                (tone.bold(format!("● {skill}")), Track::Live(tone), None)
            }
            Branch::Open(..) => (Plain.ink(format!("○ {skill}")), Track::Open, None),
            Branch::Excluded(_, why) if traffic.is_idle => {
                (Muted.ink(format!("– {skill}")), Track::Dark, Some(Muted.ink(why)))
            }
            Branch::Excluded(_, why) => {
                let tone = if set.candidates.is_empty() { Bad } else { Muted };
                (Muted.ink(format!("✗ {skill}")), Track::Dark, Some(tone.ink(why)))
            }
            Branch::Unbound(_) if is_live => {
                (Bad.bold(format!("✗ {skill}")), Track::Live(Bad), None)
            }
            Branch::Unbound(miss) => {
                (Muted.ink(format!("· {skill}")), Track::Dark, Some(Muted.ink(verdict(miss))))
            }
        };
        let fits = |remark: &Span| set.key.len() + label.width() + remark.width() + 15 <= width;
        let mut beneath =
            remark.clone().filter(|remark| traffic.is_roomy && !fits(remark)).map(Line::from);
        let node = graph.node(SKILL, row, label.clone());
        graph.link(start, node, track);
        match (branch, remark) {
            (_, Some(_)) if beneath.is_some() => {}
            (_, Some(remark)) => graph.remark(node, remark),
            (&Branch::Open(_, backend, quote), None) => {
                let run = traffic.taken.as_ref().filter(|_| is_live).map(|(_, run)| run);
                let (gate, onward, answer) = passage(run, track, traffic.token.is_some());
                let gate = graph.node(GATE, row, gate);
                graph.link(node, gate, track);
                let name = backend.map_or_else(|| tr!("plan"), names::backend);
                let name = if is_live { Data.bold(name) } else { Muted.ink(name) };
                let backend = graph.node(BACKEND, row, name);
                graph.link(gate, backend, onward);
                let quote = run.map_or(quote, |run| &run.quote);
                let terms = if is_live { Warn } else { Muted }.ink(quote.terms(currency));
                if traffic.is_roomy {
                    let summary = Muted.ink(names::summary(quote));
                    let parts = [answer.unwrap_or_default(), terms, summary];
                    beneath = Some(names::dotted(parts.map(Line::from)));
                } else {
                    graph.remark(backend, answer.unwrap_or(terms));
                }
            }
            (_, None) => {
                let gate = graph.node(GATE, row, Bad.badge(tr!("gate")));
                graph.link(node, gate, track);
                let refusal = Bad.ink(tr!("refused: not bound"));
                if traffic.is_roomy {
                    beneath = Some(refusal.into());
                } else {
                    graph.remark(gate, refusal);
                }
            }
        }
        row += 1;
        if let Some(text) = beneath {
            graph.text(SKILL, row, prefixed(gap(2), text));
            row += 1;
        }
    }
    let mut lines = graph.lines(width);
    if set.candidates.is_empty() && !set.excluded.is_empty() && !traffic.is_idle {
        lines.extend(wrap(Warn.ink(tr!("None of its skills can be used now.")), width));
    }
    lines
}

/// The gate's signal, the track beyond it, and what the backend answered.
fn passage(run: Option<&RunRecord>, track: Track, is_moving: bool) -> (Span, Track, Option<Span>) {
    let gate = |tone: Tone| {
        if track == Track::Open { Muted.ink(tr!("gate")) } else { tone.bold(tr!("gate")) }
    };
    let Some(run) = run else { return (gate(Plain), track, None) };
    let tone = labels::outcome_tone(run.outcome);
    let answer = run
        .receipt()
        .map_or(labels::outcome(run.outcome), |receipt| Good.bold(format!("✓ {receipt}")));
    let answer = Some(answer).filter(|_| !is_moving);
    match run.outcome {
        Outcome::Blocked | Outcome::Rejected | Outcome::NeedsApproval | Outcome::NeedsInput => {
            (gate(tone), Track::Dark, answer)
        }
        _ if is_moving => (gate(Plain), track, None),
        _ => (gate(Good), Track::Live(tone), answer),
    }
}

fn verdict(miss: &NearMiss) -> String {
    match &miss.reason {
        Some(reason) => tr!("not bound · {reason}", reason),
        None => tr!("not bound, would qualify"),
    }
}
