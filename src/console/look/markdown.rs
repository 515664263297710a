//! Markdown as coloured lines.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use ratatui::style::Modifier;

use super::table::{column, untitled};
use super::text::{gap, hang};
use super::theme::Tone::{self, *};
use super::{Line, Span, spans};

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
    /// The rows of the table being read.
    table: Vec<Vec<Line>>,
}

impl Page {
    fn take(&mut self, event: Event) {
        match event {
            Event::Start(Tag::Heading { .. }) => {
                (self.tone, self.modifier) = (Some(Accent), Modifier::BOLD)
            }
            Event::Start(Tag::Strong) => self.modifier |= Modifier::BOLD,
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
            Event::Start(row @ (Tag::TableHead | Tag::TableRow)) => {
                self.tone = (row == Tag::TableHead).then_some(Muted);
                self.table.push(Vec::new());
            }
            Event::End(TagEnd::TableCell) => {
                if let Some(row) = self.table.last_mut() {
                    row.push(std::mem::take(&mut self.pending).into());
                }
            }
            Event::End(TagEnd::Table) => {
                let columns: Vec<_> =
                    self.table.iter().take(1).flatten().map(|_| column("").elastic(8)).collect();
                self.lines.extend(untitled(&columns, std::mem::take(&mut self.table), self.width));
                self.end_block();
            }
            Event::End(TagEnd::Item) | Event::HardBreak => self.end_line(),
            Event::End(TagEnd::Heading(_) | TagEnd::Paragraph | TagEnd::CodeBlock) => {
                self.end_block()
            }
            Event::Text(text) if self.in_code => {
                for line in text.lines() {
                    self.lines.extend(hang(Faint.ink("│ "), Data.ink(line), self.width));
                }
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                self.pending
                    .push(self.tone.unwrap_or(Plain).ink(&*text).patch_style(self.modifier));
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

#[test]
fn fuzz() {
    crate::support::fuzz::run(
        &["# T\n\n- a **b**\n  1. `c`\n\n| 中 | e |\n|---|---|\n| f | g |\n\n> h\n\n```\ni\n```"],
        |text| markdown(text, text.len() % 50),
    );
}
