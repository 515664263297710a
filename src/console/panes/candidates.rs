//! The skills that may handle the selected instance, and its neighbourhood in the graph.

use super::{Context, Panel};
use crate::console::look::text::{abridge, clip, fit, gap, hang, heading, prefixed};
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, Span, markup, spans};
use crate::console::view::View;
use crate::protocol::{CandidateSet, Neighbour, Neighbourhood};
use crate::words::tr;

const NEIGHBOURS_PER_RELATION: usize = 12;
/// Narrower than this, the graph shows names but no properties.
const DETAILED_WIDTH: usize = 50;

pub fn candidates(context: Context) -> Panel {
    let (data, width) = (&context.app.data, context.width);
    let Some(set) = data.candidates.get() else {
        return Panel::vacant(context, &data.candidates.fetch, &tr!("Nothing is selected."));
    };
    let mut lines = Vec::new();
    let alert = data
        .alerts
        .selected()
        .filter(|alert| context.app.view == View::Alerts && alert.key == set.key);
    if let Some(note) = alert.and_then(|alert| alert.note.as_ref()) {
        lines.extend(hang(Warn.ink("¶ "), Warn.ink(note), width));
    }
    lines.extend(candidate_lines(set, width));
    if let Some(neighbourhood) =
        data.neighbourhood.get().filter(|neighbourhood| neighbourhood.key == set.key)
    {
        if width >= DETAILED_WIDTH {
            lines.push(Line::default());
        }
        lines.push(heading(&tr!("Graph"), width));
        lines.extend(graph(neighbourhood, width));
    }
    let note = Muted.ink(tr!("snapshot {snapshot}", snapshot = set.snapshot)).into();
    Panel { note, ..Panel::prose(&set.key, lines) }
}

pub fn candidate_lines(set: &CandidateSet, width: usize) -> Vec<Line> {
    let mut lines = Vec::new();
    if set.candidates.is_empty() {
        let text = if set.excluded.is_empty() {
            tr!("No skill is bound.")
        } else {
            tr!("No bound skill qualifies.")
        };
        lines.extend(hang(Warn.bold("! "), Warn.ink(text), width));
    }
    for candidate in &set.candidates {
        let name = spans![
            Good.ink("● "),
            Skill.bold(&candidate.skill),
            gap(1),
            Muted.ink(&candidate.version)
        ];
        let via = Muted.ink(tr!("via {relation}", relation = candidate.via));
        let fits = name.width() + 2 + via.width() <= width;
        lines.extend(if fits { opposite(name, via, width) } else { vec![name] });
    }
    for excluded in &set.excluded {
        lines.extend(opposite(
            spans![Bad.ink("✗ "), Plain.ink(&excluded.skill)],
            Bad.ink(&excluded.reason),
            width,
        ));
    }
    for miss in &set.near_misses {
        let name = spans![Faint.ink("○ "), Muted.ink(&miss.skill)];
        let verdict = match &miss.reason {
            _ if width < DETAILED_WIDTH => tr!("not bound"),
            _ if miss.would_qualify => tr!("not bound, would qualify"),
            Some(reason) => tr!("not bound · {reason}", reason),
            None => tr!("not bound"),
        };
        let room = width.saturating_sub(name.width() + 1);
        let verdict = clip(Muted.ink(verdict).into(), room);
        lines.push(prefixed(fit(name, width.saturating_sub(verdict.width())), verdict));
    }
    lines
}

/// A remark at the right of a name, or beneath it if both do not fit.
fn opposite(name: Line, remark: Span, width: usize) -> Vec<Line> {
    match width.checked_sub(remark.width()).filter(|room| *room >= name.width() + 2) {
        Some(room) => vec![prefixed(fit(name, room), remark)],
        None => std::iter::once(name).chain(hang(gap(2), remark, width)).collect(),
    }
}

fn graph(centre: &Neighbourhood, width: usize) -> Vec<Line> {
    let is_detailed = width >= DETAILED_WIDTH;
    let mut lines = vec![spans![Accent.bold(&centre.key), gap(1), Plain.ink(&centre.name)]];
    let relations: Vec<&[Neighbour]> = centre
        .neighbours
        .chunk_by(|a, b| (&a.relation, a.outgoing) == (&b.relation, b.outgoing))
        .collect();
    if is_detailed {
        let stem = Faint.ink(if relations.is_empty() { "  " } else { "│ " });
        let facts = markup::facts(&centre.properties, &[&centre.key, &centre.name]);
        lines.extend(under(&stem.into(), facts, width));
    }
    for (place, neighbours) in relations.iter().enumerate() {
        let (branch, stem) =
            if place + 1 == relations.len() { ("╰─ ", "   ") } else { ("├─ ", "│  ") };
        let head = if neighbours[0].outgoing { "▶ " } else { "◀ " };
        lines.push(spans![Faint.ink(branch), Data.ink(&neighbours[0].relation)]);
        for (place, neighbour) in neighbours.iter().enumerate().take(NEIGHBOURS_PER_RELATION) {
            let (twig, under_twig) = if place + 1 == neighbours.len() {
                ("╰─", "    ")
            } else {
                ("├─", "│   ")
            };
            let (key, name) = (Plain.bold(&neighbour.key), Plain.ink(&neighbour.name));
            lines.push(spans![
                Faint.ink(stem),
                Faint.ink(twig),
                Muted.ink(head),
                key,
                gap(1),
                name
            ]);
            if is_detailed {
                let mut fields = neighbour.link.clone().unwrap_or_default();
                fields.extend(neighbour.properties.clone());
                let facts = markup::facts(&fields, &[&centre.key, &neighbour.key, &neighbour.name]);
                lines.extend(under(&spans![Faint.ink(stem), Faint.ink(under_twig)], facts, width));
            }
        }
        if let Some(count @ 1..) = neighbours.len().checked_sub(NEIGHBOURS_PER_RELATION) {
            lines.push(spans![
                Faint.ink(stem),
                Faint.ink("╰─ "),
                Muted.ink(tr!("and {count} more", count))
            ]);
        }
    }
    lines
}

/// Wrapped text with the tree's stem running down its left.
fn under(stem: &Line, text: Line, width: usize) -> Vec<Line> {
    let lines = abridge(text, width.saturating_sub(stem.width()), 2);
    lines
        .into_iter()
        .filter(|line| line.width() > 0)
        .map(|line| prefixed(stem.clone(), line))
        .collect()
}
