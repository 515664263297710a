//! Cuts a document into passages: at each heading and page, and between paragraphs where a section is long.

use std::path::Path;

use unicode_segmentation::UnicodeSegmentation;

use super::formats::{Block, Contents};
use crate::domain::protocol::Passage;

/// In bytes. A paragraph of twice that, such as a long table, is cut between its lines or sentences.
const LENGTH: usize = 1500;
/// In characters. Every passage below a heading repeats it, so a longer one is taken for a paragraph.
const HEADING: usize = 200;

/// A passage is cited by its page, as `#page=3`, which PDF viewers open. With no pages, it is cited by its number.
pub fn of(file: &str, contents: &Contents) -> Vec<Passage> {
    let (mut passages, mut headings) = (Vec::<Passage>::new(), Vec::<(u8, &str)>::new());
    let (mut page, mut is_new_section) = (None, true);
    let name = Path::new(file).file_stem().unwrap_or_default().to_string_lossy();
    for block in &contents.blocks {
        let text = match block {
            Block::Page(number) => {
                (page, is_new_section) = (Some(number), true);
                continue;
            }
            Block::Heading { level, text } if text.chars().count() <= HEADING => {
                headings.retain(|(outer, _)| outer < level);
                headings.push((*level, text));
                is_new_section = true;
                continue;
            }
            Block::Heading { text, .. } | Block::Paragraph(text) => text,
        };
        if let Some(last) = passages.last_mut()
            && !is_new_section
            && last.text.len() + text.len() <= LENGTH
        {
            last.text.extend(["\n\n", text]);
            continue;
        }
        let title = match headings.is_empty() {
            true => name.to_string(),
            false => headings.iter().map(|(_, text)| *text).collect::<Vec<_>>().join(" › "),
        };
        for text in pieces(text) {
            let id = match page {
                Some(number) => format!("{file}#page={number}"),
                None => format!("{file}#{}", passages.len() + 1),
            };
            passages.push(Passage { id, page: file.to_owned(), title: title.clone(), text });
        }
        is_new_section = false;
    }
    passages
}

fn pieces(paragraph: &str) -> Vec<String> {
    let mut pieces = Vec::<String>::new();
    let lines = paragraph.split_inclusive('\n');
    let parts = lines
        .flat_map(|line| split_if_long(line, line.split_sentence_bounds()))
        .flat_map(|sentence| split_if_long(sentence, sentence.split_word_bounds()))
        .flat_map(|word| split_if_long(word, word.split_inclusive(|_| true)));
    for part in parts {
        match pieces.last_mut() {
            Some(last) if last.len() + part.len() <= 2 * LENGTH => last.push_str(part),
            _ => pieces.push(part.to_owned()),
        }
    }
    pieces
}

fn split_if_long<'t>(text: &'t str, parts: impl Iterator<Item = &'t str>) -> Vec<&'t str> {
    if text.len() > 2 * LENGTH { parts.collect() } else { vec![text] }
}
