//! An instance with its neighbours and its skills, or a skill with what is bound to it.

use std::ops::Range;

use super::{Context, Panel};
use crate::console::app::App;
use crate::console::look::graph::{Graph, Track};
use crate::console::look::text::{abridge, gap, prefixed};
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, labels, names, spans};
use crate::console::walk::Place;
use crate::domain::protocol::{CandidateSet, Neighbour, Neighbourhood, SkillDetail};
use crate::support::words::{localized, tr};

/// An edge, and the node at its far end.
struct Spoke {
    relation: String,
    label: Line,
    remark: Line,
}

pub fn graph(context: Context) -> Panel {
    let (app, data, width) = (context.app, &context.app.data, context.width);
    let (name, about, spokes) = match (&app.walk.here, data.skill.get(), data.neighbourhood.get()) {
        (Some(Place::Skill(_)), Some(skill), _) => {
            (&skill.skill, Plain.ink(localized(&skill.description)).into(), bound_to(skill))
        }
        (Some(Place::Instance(_)), _, Some(centre)) => {
            let mut spokes: Vec<Spoke> =
                centre.neighbours.iter().map(|related| neighbour(app, related)).collect();
            spokes.extend(data.candidates.get().iter().flat_map(|set| skills(app, set)));
            let about = [Plain.bold(&centre.name).into(), app.names().figures(&centre.properties)];
            (&centre.key, names::dotted(about), spokes)
        }
        (Some(Place::Skill(_)), ..) => return Panel::vacant(context, &data.skill.fetch, ""),
        _ => {
            return Panel::vacant(context, &data.neighbourhood.fetch, &tr!("Nothing is selected."));
        }
    };
    let trail = app.walk.trail.iter().map(|(place, _)| place.name()).chain([name.as_str()]);
    let trail: Vec<&str> = trail.collect();
    let mut intro = abridge(about, width, (context.height() / 5).max(2));
    intro.push(Line::default());
    let mut panel = Panel::prose(&trail[trail.len().saturating_sub(4)..].join(" › "), intro);

    // Only those in sight are drawn, so that the centre stays on screen as a long list scrolls.
    let (count, cursor) = (spokes.len(), app.walk.cursor);
    let room = context.height().saturating_sub(panel.rows.len()).max(1);
    let places = in_sight(&spokes, cursor, room);
    let spacing = if 2 * count <= room { 2 } else { 1 };
    let chosen = places.iter().position(|place| context.focused && *place == cursor);
    let shown = places.iter().map(|place| &spokes[*place]).collect();
    for (row, line) in fan(name, shown, chosen, spacing, width).into_iter().enumerate() {
        panel.rows.push((prefixed(gap(1), line), places.get(row / spacing).copied()));
    }
    panel.cursor = Some(cursor);
    let left_out = data.neighbourhood.get().map_or(0, |centre| centre.left_out);
    let more = if left_out > 0 { format!(" +{left_out}") } else { String::new() };
    panel.position =
        (count > room || left_out > 0).then(|| format!("{}/{count}{more}", cursor + 1));
    panel
}

/// Without the skills, which the route shows.
pub fn surroundings(app: &App, centre: &Neighbourhood, width: usize, room: usize) -> Vec<Line> {
    let spokes = Vec::from_iter(centre.neighbours.iter().map(|related| neighbour(app, related)));
    let shown = in_sight(&spokes, 0, room).into_iter().map(|place| &spokes[place]);
    fan(&centre.key, shown.collect(), None, 1, width)
}

/// The places of the spokes to draw. The relations share the room, so a long one hides no other.
fn in_sight(spokes: &[Spoke], cursor: usize, room: usize) -> Vec<usize> {
    let sizes = Vec::from_iter(spokes.chunk_by(|a, b| a.relation == b.relation).map(<[_]>::len));
    let fits = |share: &usize| sizes.iter().map(|size| size.min(share)).sum::<usize>() <= room;
    let share = (1..=room).rfind(fits).unwrap_or(1);
    let (mut places, mut start) = (Vec::new(), 0);
    for size in sizes {
        let at = if (start..start + size).contains(&cursor) { cursor - start } else { 0 };
        places.extend(around(at, size, share).map(|place| start + place));
        start += size;
    }
    let at = places.iter().position(|place| *place == cursor).unwrap_or(0);
    places[around(at, places.len(), room)].to_vec()
}

/// At most `room` of `count` places, with `at` near their middle.
fn around(at: usize, count: usize, room: usize) -> Range<usize> {
    let first = at.saturating_sub(room / 2).min(count.saturating_sub(room));
    first..count.min(first + room)
}

fn fan(
    centre: &str,
    spokes: Vec<&Spoke>,
    chosen: Option<usize>,
    spacing: usize,
    width: usize,
) -> Vec<Line> {
    let mut graph = Graph::default();
    let start = graph.node(0, 0, Accent.badge(centre));
    let track = |is_chosen| if is_chosen { Track::Live(Accent) } else { Track::Open };
    let mut place = 0;
    for related in spokes.chunk_by(|a, b| a.relation == b.relation) {
        let edge = graph.node(1, place * spacing, Data.ink(&related[0].relation));
        let places = place..place + related.len();
        graph.link(start, edge, track(chosen.is_some_and(|place| places.contains(&place))));
        for spoke in related {
            let is_chosen = chosen == Some(place);
            let mark = if is_chosen { Accent.bold("▶ ") } else { Muted.ink("○ ") };
            let end = graph.node(2, place * spacing, prefixed(mark, spoke.label.clone()));
            graph.remark(end, spoke.remark.clone());
            graph.link(edge, end, track(is_chosen));
            place += 1;
        }
    }
    graph.lines(width)
}

fn neighbour(app: &App, related: &Neighbour) -> Spoke {
    let mut name = app.names().of(&related.relation);
    if related.total > 1 {
        name += &format!(" ({})", related.total);
    }
    let mut remark = vec![Plain.ink(&related.name).into()];
    match &related.alert {
        Some(alert) => {
            let (tone, severity) = labels::severity(alert.severity);
            let gauge = alert.level.as_ref().zip(alert.threshold.as_ref());
            let gauge = gauge.map_or(severity, |(level, threshold)| format!("{level}/{threshold}"));
            remark.insert(0, tone.bold(format!("▲ {gauge}")).into());
            remark.push(labels::standing(alert).into());
        }
        None => remark.push(app.names().figures(&related.properties)),
    }
    Spoke {
        relation: if related.outgoing { format!("{name} ▸") } else { format!("◂ {name}") },
        label: Plain.bold(&related.key).into(),
        remark: names::dotted(remark),
    }
}

fn skills(app: &App, set: &CandidateSet) -> Vec<Spoke> {
    let spoke = |via: &str, label, remark| Spoke {
        relation: format!("{} ▸", app.names().of(via)),
        label: spans![label],
        remark: spans![remark],
    };
    let candidates = set.candidates.iter();
    let candidates =
        candidates.map(|candidate| spoke(&candidate.via, Skill.bold(&candidate.skill), gap(0)));
    let excluded = set.excluded.iter();
    let excluded = excluded.map(|excluded| {
        spoke(&excluded.via, Muted.ink(&excluded.skill), Muted.ink(&excluded.reason))
    });
    candidates.chain(excluded).collect()
}

fn bound_to(skill: &SkillDetail) -> Vec<Spoke> {
    let relation = format!("◂ {}", tr!("Bound to it: {count}", count = skill.bound.count));
    let spoke = |key| Spoke {
        relation: relation.clone(),
        label: Plain.bold(key).into(),
        remark: Line::default(),
    };
    skill.bound.keys.iter().map(spoke).collect()
}
