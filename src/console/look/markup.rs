//! JSON, YAML and the engine's prose as coloured lines.

use serde_json::Value;

use super::text::{gap, hang, join, prefixed, wrap};
use super::theme::Tone::{self, *};
use super::{Line, spans};
use crate::domain::protocol::{Fields, text_of};

/// On one line.
pub fn json(value: &Value) -> Line {
    let enclose = |open, parts: Vec<Line>, close| {
        let mut line = join(parts, &Muted.ink(", "));
        line.spans.insert(0, Muted.ink(open));
        line.push_span(Muted.ink(close));
        line
    };
    match value {
        Value::Object(fields) => {
            let members = fields.iter().map(|(name, value)| member(name, json(value)));
            enclose("{", members.collect(), "}")
        }
        Value::Array(items) => enclose("[", items.iter().map(json).collect(), "]"),
        Value::String(_) => Good.ink(value.to_string()).into(),
        Value::Null => Muted.ink("null").into(),
        _ => Warn.ink(value.to_string()).into(),
    }
}

fn member(name: &str, value: Line) -> Line {
    join([Data.ink(Value::from(name).to_string()).into(), value], &Muted.ink(": "))
}

/// Indented; whatever fits on one line stays on one.
pub fn json_block(value: &Value, width: usize) -> Vec<Line> {
    let mut lines = Vec::new();
    unfold(None, value, 0, "", width, &mut lines);
    lines
}

fn unfold(
    name: Option<&str>,
    value: &Value,
    depth: usize,
    comma: &str,
    width: usize,
    lines: &mut Vec<Line>,
) {
    let named = |line: Line| match name {
        Some(name) => member(name, line),
        None => line,
    };
    let mut whole = named(json(value));
    whole.push_span(Muted.ink(comma));
    let fits = depth + whole.width() <= width;
    let (open, children, close): (_, Vec<_>, _) = match value {
        Value::Object(fields) if !fits => {
            ("{", fields.iter().map(|(name, v)| (Some(name.as_str()), v)).collect(), "}")
        }
        Value::Array(items) if !fits => ("[", items.iter().map(|item| (None, item)).collect(), "]"),
        _ => return lines.extend(hang(gap(depth), whole, width)),
    };
    lines.extend(hang(gap(depth), named(Muted.ink(open).into()), width));
    for (place, (name, child)) in children.iter().enumerate() {
        let comma = if place + 1 < children.len() { "," } else { "" };
        unfold(*name, child, depth + 2, comma, width, lines);
    }
    lines.push(spans![gap(depth), Muted.ink(close), Muted.ink(comma)]);
}

/// `name value` pairs, leaving out blanks and the values in `except`.
pub fn facts(fields: &Fields, except: &[&str]) -> Line {
    let known =
        fields.iter().map(|(name, value)| (name, crate::support::clock::shown(text_of(value))));
    let shown = known.filter(|(_, text)| !text.is_empty() && !except.contains(&text.as_str()));
    join(shown.map(|(name, text)| spans![Muted.ink(format!("{name}=")), Muted.bold(text)]), &gap(2))
}

/// A unified diff, without its line numbers.
pub fn difference(text: &str) -> Vec<Line> {
    let line = |line: &str| match line.chars().next() {
        _ if line.starts_with("--- ") || line.starts_with("@@") => None,
        _ if line.starts_with("+++ ") => Some(Data.bold(&line[4..])),
        Some('+') => Some(Good.ink(line)),
        Some('-') => Some(Bad.ink(line)),
        _ => Some(Muted.ink(line)),
    };
    text.lines().filter_map(line).map(Line::from).collect()
}

pub fn yaml(source: &str, width: usize) -> Vec<Line> {
    let line = |line: &str| {
        let text = line.trim_start();
        let is_key = |key: &str| {
            key.trim_start_matches("- ").chars().all(|c| c.is_alphanumeric() || c == '_')
        };
        let body = match text.split_once(':') {
            _ if text.starts_with('#') => Muted.ink(text).into(),
            Some((key, rest)) if is_key(key) => {
                spans![Data.ink(key), Muted.ink(":"), Plain.ink(rest)]
            }
            _ => Plain.ink(text).into(),
        };
        hang(gap(line.len() - text.len()), body, width)
    };
    source.lines().flat_map(line).collect()
}

/// Prose in which `backticks` set off keys and names.
pub fn emphasised(text: &str, tone: Tone) -> Line {
    text.split('`')
        .enumerate()
        .map(|(at, part)| if at % 2 == 1 { Accent.bold(part) } else { tone.ink(part) })
        .collect()
}

/// Prose whose bracketed parts step back, so that the sentence can be read past them.
pub fn with_asides(text: &str, tone: Tone) -> Line {
    let (mut line, mut depth, mut start) = (Line::default(), 0usize, 0);
    for (at, letter) in text.char_indices() {
        let (opens, closes) =
            (matches!(letter, '(' | '{' | '（'), matches!(letter, ')' | '}' | '）'));
        if opens && depth == 0 {
            line.push_span(tone.ink(&text[start..at]));
            start = at;
        } else if closes && depth == 1 {
            line.push_span(Muted.ink(&text[start..at + letter.len_utf8()]));
            start = at + letter.len_utf8();
        }
        depth = (depth + usize::from(opens)).saturating_sub(usize::from(closes));
    }
    line.push_span(tone.ink(&text[start..]));
    line
}

/// A line of arithmetic: `name = working = result` has its name and result stand out.
pub fn working(text: &str, width: usize) -> Vec<Line> {
    let line = match text.split_once(" = ") {
        None => Muted.ink(text).into(),
        Some((name, rest)) => match rest.rsplit_once(" = ") {
            Some((working, result)) => {
                spans![Data.ink(name), Muted.ink(format!(" = {working} = ")), Warn.ink(result)]
            }
            None => spans![Data.ink(name), Muted.ink(format!(" = {rest}"))],
        },
    };
    if line.width() <= width {
        return vec![line];
    }
    let lines = wrap(line, width.saturating_sub(2)).into_iter().enumerate();
    lines.map(|(row, line)| prefixed(gap(2 * row.min(1)), line)).collect()
}
