//! Cuts the Markdown body of a .bkn file into sections, tables and code blocks, keeping their lines.

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};

#[derive(Default)]
pub struct Body {
    /// The prose between the title and the first section.
    pub description: String,
    pub sections: Vec<Section>,
}

#[derive(Default)]
pub struct Section {
    pub title: String,
    pub line: usize,
    pub headers: Vec<String>,
    pub rows: Vec<Row>,
    /// Paragraph and list lines, each with its number.
    pub prose: Vec<(usize, String)>,
    /// The first fenced block, and the line of its opening fence.
    pub code: Option<(usize, String)>,
}

pub struct Row {
    pub line: usize,
    cells: Vec<String>,
}

/// The spellings of one heading or column: English first.
pub type Names = &'static [&'static str];

/// Bold type and a remark in brackets, as in `**Keys** (required)`, make no difference.
pub fn is_named(text: &str, names: Names) -> bool {
    let text = text.split(['(', '（']).next().unwrap_or(text).trim_matches([' ', '*']);
    names.iter().any(|name| name.eq_ignore_ascii_case(text))
}

impl Body {
    pub fn parse(text: &str, lines_above: usize) -> Self {
        let line_starts: Vec<usize> = text.match_indices('\n').map(|(at, _)| at + 1).collect();
        let line_at =
            |offset: usize| lines_above + 1 + line_starts.partition_point(|start| *start <= offset);
        let mut sections = vec![Section::default()];
        let mut cells = Vec::new();
        let (mut in_code, mut prose_to) = (false, 0);
        for (event, range) in Parser::new_ext(text, Options::ENABLE_TABLES).into_offset_iter() {
            let (line, raw) = (line_at(range.start), &text[range.clone()]);
            if let Event::Start(Tag::Heading { level: HeadingLevel::H3, .. }) = event {
                let title = raw.trim().trim_matches('#').trim().to_owned();
                sections.push(Section { title, line, ..Section::default() });
            }
            let Some(section) = sections.last_mut() else { continue };
            match event {
                // The raw text, because Markdown would read `__x__` in a name as emphasis.
                Event::Start(Tag::TableCell) => cells.push(cell_text(raw)),
                Event::End(TagEnd::TableHead) => section.headers = std::mem::take(&mut cells),
                Event::End(TagEnd::TableRow) => section.add_row(line, std::mem::take(&mut cells)),
                Event::Start(Tag::Paragraph) if raw.starts_with('|') => {
                    section.add_loose_table(line, raw)
                }
                // An item holds the text of those inside it.
                Event::Start(Tag::Paragraph | Tag::Item) if range.start >= prose_to => {
                    prose_to = range.end;
                    section.prose.extend(
                        raw.lines()
                            .enumerate()
                            .map(|(below, text)| (line + below, text.trim().to_owned())),
                    );
                }
                Event::Start(Tag::CodeBlock(_)) if section.code.is_none() => {
                    section.code = Some((line, String::new()));
                    in_code = true;
                }
                Event::End(TagEnd::CodeBlock) => in_code = false,
                Event::Text(text) if in_code => {
                    section.code.iter_mut().for_each(|(_, code)| code.push_str(&text))
                }
                _ => {}
            }
        }
        let opening = sections.remove(0).prose.into_iter().map(|(_, text)| text);
        Self { description: opening.collect::<Vec<_>>().join(" "), sections }
    }

    pub fn section(&self, names: Names) -> Option<&Section> {
        self.sections.iter().find(|section| is_named(&section.title, names))
    }
}

fn cell_text(raw: &str) -> String {
    raw.trim().trim_matches('`').replace("\\|", "|").replace("\\_", "_")
}

impl Section {
    fn add_row(&mut self, line: usize, cells: Vec<String>) {
        if cells.iter().any(|cell| !cell.is_empty()) {
            self.rows.push(Row { line, cells });
        }
    }

    /// Markdown sees a paragraph where the separator does not match the header, or an empty line parts the rows.
    fn add_loose_table(&mut self, first_line: usize, raw: &str) {
        let is_separator = |text: &str| text.chars().all(|c| matches!(c, '|' | '-' | ':' | ' '));
        for (line, text) in (first_line..).zip(raw.lines()).filter(|(_, text)| !is_separator(text))
        {
            let Some(text) = text.trim().strip_prefix('|') else {
                self.prose.push((line, text.trim().to_owned()));
                continue;
            };
            let cells = text
                .replace("\\|", "\0")
                .split('|')
                .map(|cell| cell_text(&cell.replace('\0', "|")))
                .collect();
            if self.headers.is_empty() { self.headers = cells } else { self.add_row(line, cells) }
        }
    }

    /// None if the column is absent, or the cell is empty or a dash.
    pub fn cell<'r>(&self, row: &'r Row, column: Names) -> Option<&'r str> {
        let index = self.headers.iter().position(|header| is_named(header, column))?;
        row.cells.get(index).map(String::as_str).filter(|cell| !matches!(*cell, "" | "-" | "—"))
    }

    /// The value and line of `Label: value`, which may be bold or a list item.
    pub fn labelled(&self, label: Names) -> Option<(usize, String)> {
        self.prose.iter().find_map(|(line, text)| {
            let (name, value) = text.split_once([':', '：'])?;
            let trim = |text: &str| {
                text.trim_matches([' ', '*', '`', '>'])
                    .trim_start_matches(['-', ' ', '*'])
                    .to_owned()
            };
            is_named(&trim(name), label).then(|| (*line, trim(value)))
        })
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.prose.is_empty() && self.code.is_none()
    }
}
