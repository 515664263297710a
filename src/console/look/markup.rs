//! JSON, YAML and Markdown as coloured lines.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use ratatui::style::Modifier;
use serde_json::Value;

use super::text::{gap, hang, join};
use super::theme::Tone::{self, *};
use super::{Line, Span, spans};
use crate::protocol::{Fields, text_of};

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
            enclose("{", fields.iter().map(|(name, value)| member(name, json(value))).collect(), "}")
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
    unfold(None, value, (0, ""), width, &mut lines);
    lines
}

fn unfold(name: Option<&str>, value: &Value, (depth, comma): (usize, &str), width: usize, lines: &mut Vec<Line>) {
    let named = |line: Line| match name {
        Some(name) => member(name, line),
        None => line,
    };
    let mut whole = named(json(value));
    whole.push_span(Muted.ink(comma));
    let fits = depth + whole.width() <= width;
    let (open, children, close): (_, Vec<_>, _) = match value {
        Value::Object(fields) if !fits => ("{", fields.iter().map(|(name, v)| (Some(name.as_str()), v)).collect(), "}"),
        Value::Array(items) if !fits => ("[", items.iter().map(|item| (None, item)).collect(), "]"),
        _ => return lines.extend(hang(gap(depth), whole, width)),
    };
    lines.extend(hang(gap(depth), named(Muted.ink(open).into()), width));
    for (place, (name, child)) in children.iter().enumerate() {
        unfold(*name, child, (depth + 2, if place + 1 < children.len() { "," } else { "" }), width, lines);
    }
    lines.push(spans![gap(depth), Muted.ink(close), Muted.ink(comma)]);
}

/// `name value` pairs, leaving out blanks and the values in `except`.
pub fn facts(fields: &Fields, except: &[&str]) -> Line {
    let known = fields.iter().map(|(name, value)| (name, text_of(value)));
    let shown = known.filter(|(_, text)| !text.is_empty() && !except.contains(&text.as_str()));
    join(shown.map(|(name, text)| spans![Muted.ink(format!("{name}=")), Muted.bold(text)]), &gap(2))
}

pub fn yaml(source: &str, width: usize) -> Vec<Line> {
    let line = |line: &str| {
        let text = line.trim_start();
        let is_key = |key: &str| key.trim_start_matches("- ").chars().all(|c| c.is_alphanumeric() || c == '_');
        let body = match text.split_once(':') {
            _ if text.starts_with('#') => Muted.ink(text).into(),
            Some((key, rest)) if is_key(key) => spans![Data.ink(key), Muted.ink(":"), Plain.ink(rest)],
            _ => Plain.ink(text).into(),
        };
        hang(gap(line.len() - text.len()), body, width)
    };
    source.lines().flat_map(line).collect()
}

/// Prose in which `backticks` set off keys and names.
pub fn emphasised(text: &str, tone: Tone) -> Line {
    text.split('`').enumerate().map(|(at, part)| if at % 2 == 1 { Accent.bold(part) } else { tone.ink(part) }).collect()
}

pub fn markdown(source: &str, width: usize) -> Vec<Line> {
    let mut page = Page { width, ..Page::default() };
    Parser::new_ext(source, Options::ENABLE_TABLES).for_each(|event| page.take(event));
    page.end_block();
    page.lines.pop();
    page.lines
}

#[derive(Default)]
struct Page {
    width: usize,
    lines: Vec<Line>,
    pending: Vec<Span>,
    bullet: Option<String>,
    /// The next number of each open list, if it is numbered.
    lists: Vec<Option<u64>>,
    tone: Option<Tone>,
    modifier: Modifier,
    in_code: bool,
}

impl Page {
    fn take(&mut self, event: Event) {
        match event {
            Event::Start(Tag::Heading { .. }) => (self.tone, self.modifier) = (Some(Accent), Modifier::BOLD),
            Event::Start(Tag::Strong | Tag::TableHead) => self.modifier |= Modifier::BOLD,
            Event::End(TagEnd::Strong) => self.modifier -= Modifier::BOLD,
            Event::Start(Tag::Emphasis) => self.modifier |= Modifier::ITALIC,
            Event::End(TagEnd::Emphasis) => self.modifier -= Modifier::ITALIC,
            Event::Start(Tag::CodeBlock(_)) => {
                self.end_line();
                self.in_code = true;
            }
            Event::Start(Tag::List(first)) => {
                self.end_line();
                self.lists.push(first);
            }
            Event::Start(Tag::Item) => {
                let number = self.lists.last_mut().and_then(Option::as_mut);
                let number = number.map(|next| std::mem::replace(next, next.saturating_add(1)));
                self.bullet = Some(number.map_or("• ".to_owned(), |number| format!("{number}. ")));
            }
            Event::End(TagEnd::List(_)) => {
                self.lists.pop();
                self.end_block();
            }
            Event::End(TagEnd::TableCell) => self.pending.push(Faint.ink(" │ ")),
            Event::End(TagEnd::TableHead | TagEnd::TableRow) => {
                self.pending.pop();
                self.end_line();
            }
            Event::End(TagEnd::Item) | Event::HardBreak => self.end_line(),
            Event::End(TagEnd::Heading(_) | TagEnd::Paragraph | TagEnd::CodeBlock | TagEnd::Table) => self.end_block(),
            Event::Text(text) if self.in_code => {
                for line in text.lines() {
                    self.lines.extend(hang(Faint.ink("│ "), Data.ink(line), self.width));
                }
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                self.pending.push(self.tone.unwrap_or(Plain).ink(&*text).patch_style(self.modifier));
            }
            Event::Code(text) => self.pending.push(Data.ink(&*text)),
            Event::SoftBreak => self.pending.push(gap(1)),
            Event::Rule => self.lines.push(Faint.ink("─".repeat(self.width)).into()),
            _ => {}
        }
    }

    fn end_line(&mut self) {
        (self.tone, self.modifier, self.in_code) = (None, Modifier::empty(), false);
        if !self.pending.is_empty() {
            let indent = gap(2 * self.lists.len().saturating_sub(1));
            let prefix = spans![indent, Accent.ink(self.bullet.take().unwrap_or_default())];
            self.lines.extend(hang(prefix, std::mem::take(&mut self.pending), self.width));
        }
    }

    fn end_block(&mut self) {
        self.end_line();
        if self.lists.is_empty() && self.lines.last().is_some_and(|line| line.width() > 0) {
            self.lines.push(Line::default());
        }
    }
}
