//! Nodes in columns, joined by tracks. Routes, the network and plans are all drawn with it.

use std::collections::BTreeMap;

use super::text::{clip, gap};
use super::theme::Tone;
use super::{Line, Span};

/// The room between two columns.
const LEAST_GAP: usize = 5;
const MOST_GAP: usize = 11;

/// A track's weight tells its state without colour.
#[derive(Clone, Copy, PartialEq)]
pub enum Track {
    /// The way that is taken.
    Live(Tone),
    Open,
    Dark,
}

#[derive(Clone, Copy)]
pub struct NodeId(usize);

struct Node {
    column: usize,
    row: usize,
    label: Line,
    remark: Line,
}

#[derive(Default)]
pub struct Graph {
    nodes: Vec<Node>,
    edges: Vec<(NodeId, NodeId, Track)>,
    /// How far along the live tracks a token stands, from 0 to 1.
    pub token: Option<f64>,
}

impl Graph {
    pub fn node(&mut self, column: usize, row: usize, label: impl Into<Line>) -> NodeId {
        self.nodes.push(Node { column, row, label: label.into(), remark: Line::default() });
        NodeId(self.nodes.len() - 1)
    }

    /// Text after a node that no track leaves. It takes no room in the node's column.
    pub fn remark(&mut self, node: NodeId, remark: impl Into<Line>) {
        self.nodes[node.0].remark = remark.into();
    }

    /// A line of text that starts at a column.
    pub fn text(&mut self, column: usize, row: usize, text: impl Into<Line>) {
        let node = self.node(column, row, Line::default());
        self.remark(node, text);
    }

    /// `to` is in a later column. The track runs along the row of `from`, and turns just before it.
    pub fn link(&mut self, from: NodeId, to: NodeId, track: Track) {
        self.edges.push((from, to, track));
    }

    pub fn lines(&self, width: usize) -> Vec<Line> {
        let (starts, spacing) = self.columns(width);
        // By row, and then from left to right.
        let mut pieces: BTreeMap<(usize, usize), Vec<Span>> = BTreeMap::new();
        for (place, span) in self.tracks(&starts, spacing) {
            pieces.insert(place, vec![span]);
        }
        for Node { column, row, label, remark } in &self.nodes {
            let between = gap(if label.width() > 0 && remark.width() > 0 { 2 } else { 0 });
            let spans = [label.spans.clone(), vec![between], remark.spans.clone()].concat();
            pieces.insert((*row, starts[*column]), spans);
        }
        let height = self.nodes.iter().map(|node| node.row + 1).max().unwrap_or(0);
        let mut lines = vec![(Line::default(), 0); height];
        for ((row, x), spans) in pieces {
            let (line, used) = &mut lines[row];
            if x >= *used {
                line.push_span(gap(x - *used));
                *used = x + spans.iter().map(Span::width).sum::<usize>();
                line.spans.extend(spans);
            }
        }
        lines.into_iter().map(|(line, _)| clip(line, width)).collect()
    }

    /// Where each column starts, and the room between two.
    fn columns(&self, width: usize) -> (Vec<usize>, usize) {
        let count = self.nodes.iter().map(|node| node.column + 1).max().unwrap_or(1);
        let mut widths = vec![0; count];
        for node in &self.nodes {
            widths[node.column] = widths[node.column].max(node.label.width());
        }
        let last = self.nodes.iter().filter(|node| node.column + 1 == count);
        let remarks = last.map(|node| node.remark.width() + 2).max().unwrap_or(0);
        let spare = width.saturating_sub(widths.iter().sum::<usize>() + remarks);
        let spacing = (spare / (count - 1).max(1)).clamp(LEAST_GAP, MOST_GAP);
        let start = |column| widths[..column].iter().sum::<usize>() + column * spacing;
        ((0..count).map(start).collect(), spacing)
    }

    fn tracks(&self, starts: &[usize], spacing: usize) -> BTreeMap<(usize, usize), Span> {
        let mut cells: BTreeMap<(usize, usize), Cell> = BTreeMap::new();
        let mut live_path = Vec::new();
        for &(from, to, track) in &self.edges {
            let (from, to) = (&self.nodes[from.0], &self.nodes[to.0]);
            let first = starts[from.column] + from.label.width() + 1;
            let last = starts[to.column] - 2;
            let turn = starts[to.column] - spacing + 2;
            let mut path: Vec<_> = (first..=turn).map(|x| (from.row, x)).collect();
            if to.row > from.row {
                path.extend((from.row + 1..=to.row).map(|row| (row, turn)));
            } else {
                path.extend((to.row..from.row).rev().map(|row| (row, turn)));
            }
            path.extend((turn + 1..=last).map(|x| (to.row, x)));
            for (step, place) in path.iter().enumerate() {
                let back = step.checked_sub(1).map_or(LEFT, |before| arm(*place, path[before]));
                let on = path.get(step + 1).map_or(RIGHT, |next| arm(*place, *next));
                cells.entry(*place).or_default().lay(back | on, track);
            }
            if matches!(track, Track::Live(_)) {
                live_path.extend(path);
            }
        }
        let mut spans: BTreeMap<_, _> =
            cells.into_iter().map(|(at, cell)| (at, cell.span())).collect();
        if let Some(share) = self.token.filter(|_| !live_path.is_empty()) {
            let step = (share.clamp(0.0, 1.0) * (live_path.len() - 1) as f64).round() as usize;
            spans.insert(live_path[step], Tone::Warn.bold("◆"));
        }
        spans
    }
}

const LEFT: u8 = 1;
const RIGHT: u8 = 2;
const UP: u8 = 4;
const DOWN: u8 = 8;

fn arm((row, x): (usize, usize), (to_row, to_x): (usize, usize)) -> u8 {
    if to_row == row {
        if to_x < x { LEFT } else { RIGHT }
    } else if to_row < row {
        UP
    } else {
        DOWN
    }
}

/// The directions in which tracks leave a cell.
#[derive(Default)]
struct Cell {
    arms: u8,
    live_arms: u8,
    live: Option<Tone>,
    is_open: bool,
}

impl Cell {
    fn lay(&mut self, arms: u8, track: Track) {
        self.arms |= arms;
        self.is_open |= track == Track::Open;
        if let Track::Live(tone) = track {
            self.live_arms |= arms;
            self.live = Some(tone);
        }
    }

    fn span(&self) -> Span {
        // Each is indexed by the arms.
        const LIGHT: &str = " ───│╯╰┴│╮╭┬│┤├┼";
        const DASHED: &str = " ╌╌╌╎╯╰┴╎╮╭┬╎┤├┼";
        const HEAVY: &str = " ━━━┃┛┗┻┃┓┏┳┃┫┣╋";
        /// The heavy arms, the light ones, and the points that they make.
        const POINTS: [(u8, u8, char); 8] = [
            (LEFT | RIGHT, DOWN, '┯'),
            (LEFT | RIGHT, UP, '┷'),
            (LEFT | RIGHT, UP | DOWN, '┿'),
            (UP | DOWN, RIGHT, '┠'),
            (UP | RIGHT, DOWN, '┡'),
            (DOWN | RIGHT, UP, '┢'),
            (LEFT | DOWN, RIGHT, '┱'),
            (LEFT | UP, RIGHT, '┹'),
        ];
        let glyph = |set: &str, arms: u8| set.chars().nth(arms.into()).unwrap_or(' ');
        match self.live {
            Some(tone) => {
                let arms = (self.live_arms, self.arms & !self.live_arms);
                let points = POINTS.iter().find(|(heavy, light, _)| (*heavy, *light) == arms);
                tone.ink(points.map_or_else(|| glyph(HEAVY, self.live_arms), |found| found.2))
            }
            None if self.is_open => Tone::Muted.ink(glyph(LIGHT, self.arms)),
            None => Tone::Faint.ink(glyph(DASHED, self.arms)),
        }
    }
}

#[test]
fn the_points_are_set_to_the_live_track_and_the_token_is_on_it() {
    let mut graph = Graph { token: Some(1.0), ..Graph::default() };
    let start = graph.node(0, 0, "零件");
    for (row, track) in [Track::Dark, Track::Live(Tone::Good), Track::Open].into_iter().enumerate()
    {
        let end = graph.node(1, row, "x");
        graph.link(start, end, track);
    }
    let lines: Vec<String> = graph.lines(10).iter().map(Line::to_string).collect();
    assert_eq!(lines, ["零件 ━┱╌ x", "      ┡◆ x", "      ╰─ x"]);
}
