//! Turns a file of any known kind into headings and paragraphs, or says why it cannot.

mod docx;
mod html;
mod pdf;
mod pdf_font;
mod text;

use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::support::files::MIB;
use crate::support::panics;
use crate::support::words::tr;

/// Of a file, and of any one part of it when that is unpacked.
pub const MAX_BYTES: u64 = 64 * MIB;
const MAX_TEXT: usize = 8 << 20;
const MAX_TIME: Duration = Duration::from_secs(30);
const STACK: usize = 32 << 20;
const PAGES_NAMED: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Markdown,
    Text,
    Html,
    Docx,
    Pdf,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Contents {
    pub blocks: Vec<Block>,
    /// Pages that show something, and gave no text.
    pub unread_pages: Vec<u32>,
    #[serde(skip)]
    bytes: usize,
}

#[derive(Serialize, Deserialize)]
pub enum Block {
    Heading {
        level: u8,
        text: String,
    },
    Paragraph(String),
    /// What follows is on this page, counted from 1.
    Page(u32),
}

/// Why a file, or some of it, is not searched.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Unread {
    UnknownKind,
    CannotOpen(String),
    TooLarge,
    TooMuchText,
    TooSlow,
    NotUtf8 { line: usize },
    Encrypted,
    Broken,
    NoText,
    Scanned,
    Pages(Vec<u32>),
}

impl Format {
    pub fn of(name: &str) -> Option<Self> {
        Some(match Path::new(name).extension()?.to_ascii_lowercase().to_str()? {
            "md" | "markdown" => Self::Markdown,
            "txt" | "text" => Self::Text,
            "html" | "htm" | "xhtml" => Self::Html,
            "docx" => Self::Docx,
            "pdf" => Self::Pdf,
            _ => return None,
        })
    }

    /// Whether the file is its own text, so that reading it again costs next to nothing.
    pub fn is_plain(self) -> bool {
        matches!(self, Self::Markdown | Self::Text)
    }

    /// A library reads on a thread of its own, so that a file which stalls it costs only that file.
    pub fn read(self, bytes: Vec<u8>) -> Result<Contents, Unread> {
        let deadline = Instant::now() + MAX_TIME;
        let read =
            move || panics::contain(|| self.parse(&bytes, deadline)).unwrap_or(Err(Unread::Broken));
        if self.is_plain() {
            return read();
        }
        let (sender, outcome) = mpsc::channel();
        let reader = std::thread::Builder::new().stack_size(STACK);
        reader.spawn(move || sender.send(read()).is_ok())?;
        outcome.recv_timeout(MAX_TIME).map_err(|error| match error {
            RecvTimeoutError::Timeout => Unread::TooSlow,
            RecvTimeoutError::Disconnected => Unread::Broken,
        })?
    }

    fn parse(self, bytes: &[u8], deadline: Instant) -> Result<Contents, Unread> {
        let contents = match self {
            Self::Markdown => text::markdown(bytes)?,
            Self::Text => text::plain(bytes)?,
            Self::Html => html::read(bytes)?,
            Self::Docx => docx::read(bytes)?,
            Self::Pdf => pdf::read(bytes, deadline)?,
        };
        match contents.bytes {
            0 if !contents.unread_pages.is_empty() => Err(Unread::Scanned),
            0 if !self.is_plain() => Err(Unread::NoText),
            _ => Ok(contents),
        }
    }
}

impl Contents {
    /// A paragraph, or with a `level` a heading. A blank one is dropped.
    fn add(&mut self, level: Option<u8>, text: &str) -> Result<(), Unread> {
        let mut text = text.trim().to_owned();
        // Soft hyphens and the like are not seen, and would cut a word in two for the search.
        text.retain(|c| {
            matches!(c, '\n' | '\t')
                || !(c.is_control() || matches!(c, '\u{ad}' | '\u{200b}' | '\u{feff}'))
        });
        self.bytes += text.len();
        match level {
            _ if self.bytes > MAX_TEXT => return Err(Unread::TooMuchText),
            _ if text.is_empty() => {}
            Some(level) => self.blocks.push(Block::Heading { level, text }),
            None => self.blocks.push(Block::Paragraph(text)),
        }
        Ok(())
    }

    /// Paragraphs that blank lines keep apart.
    fn add_lines(&mut self, text: &str) -> Result<(), Unread> {
        let lines: Vec<&str> = text.lines().map(str::trim_end).collect();
        lines.split(|line| line.is_empty()).try_for_each(|lines| self.add(None, &lines.join("\n")))
    }
}

/// Gathers the text of a format with tags. A table's row is one paragraph, so that its cells are read together.
#[derive(Default)]
struct Flow {
    contents: Contents,
    text: String,
    level: Option<u8>,
    open_cells: usize,
}

impl Flow {
    fn end_paragraph(&mut self) -> Result<(), Unread> {
        if self.open_cells == 0 {
            return self.flush();
        }
        self.level = None;
        self.space();
        Ok(())
    }

    fn space(&mut self) {
        if !self.text.ends_with([' ', '\n']) {
            self.text.push(' ');
        }
    }

    fn start_cell(&mut self) {
        self.open_cells += 1;
        self.space();
        self.text.push_str("| ");
    }

    fn end_cell(&mut self) {
        self.open_cells = self.open_cells.saturating_sub(1);
    }

    fn flush(&mut self) -> Result<(), Unread> {
        let (text, level) = (std::mem::take(&mut self.text), self.level.take());
        let is_empty_row = text.chars().all(|c| c == '|' || c.is_whitespace());
        if is_empty_row { Ok(()) } else { self.contents.add(level, &text) }
    }

    fn finish(mut self) -> Result<Contents, Unread> {
        self.flush()?;
        Ok(self.contents)
    }
}

impl From<std::io::Error> for Unread {
    fn from(error: std::io::Error) -> Self {
        Self::CannotOpen(error.to_string())
    }
}

impl Unread {
    pub fn line(&self) -> usize {
        if let Self::NotUtf8 { line } = self { *line } else { 1 }
    }

    /// With the remedy.
    pub fn in_words(&self) -> String {
        let why = match self {
            Self::UnknownKind => {
                tr!("its kind is unknown; save it as PDF, docx, HTML, Markdown or .txt")
            }
            Self::CannotOpen(cause) => tr!("it cannot be opened ({cause})", cause),
            Self::TooLarge => tr!(
                "it is over the limit of {limit} MiB, packed or unpacked; split it",
                limit = MAX_BYTES / MIB
            ),
            Self::TooMuchText => {
                tr!("its text is over the limit of {limit} MiB; split it", limit = MAX_TEXT >> 20)
            }
            Self::TooSlow => tr!(
                "reading it took over {limit} s; split it, or run `check` to try again",
                limit = MAX_TIME.as_secs()
            ),
            Self::NotUtf8 { .. } => tr!("it is not UTF-8; save it as UTF-8"),
            Self::Encrypted => tr!("it is encrypted; save a copy with no password"),
            Self::Broken => {
                tr!("it is broken, or not of the kind that its name says; save it again")
            }
            Self::NoText => tr!("it has no text"),
            Self::Scanned => {
                tr!("it has no text that can be read, as in a scan; put it through OCR")
            }
            Self::Pages(pages) => {
                let named = pages.iter().take(PAGES_NAMED).map(u32::to_string);
                let more = (pages.len() > PAGES_NAMED).then(|| "…".to_owned());
                return tr!(
                    "these pages are not searched, as they have no text that can be read: {pages}; if they are scans, put the file through OCR",
                    pages = named.chain(more).collect::<Vec<_>>().join(", ")
                );
            }
        };
        tr!("not searched: {why}", why)
    }
}

#[test]
fn fuzz() {
    let seeds = [
        include_str!("../../../../assets/knowledge/suppliers/terms.md"),
        "<meta charset=gbk><h1>A &amp; 中</h1><table><tr><td>b<td><pre>c\n</pre></table><script>d</script>",
    ];
    crate::support::fuzz::run(&seeds, |text| {
        [Format::Markdown, Format::Text, Format::Html].map(|format| {
            let contents = format.parse(text.as_bytes(), Instant::now());
            contents.map(|contents| super::passages::of("page", &contents))
        })
    });
}
