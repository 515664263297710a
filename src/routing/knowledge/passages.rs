//! Cuts a Markdown page into passages: at each heading, and between blocks where a section is long.

use pulldown_cmark::{Event, Options, Parser, Tag};

use crate::domain::protocol::Passage;

/// In bytes. A block of twice that, such as a long table, is cut between its lines.
const LENGTH: usize = 1500;

pub fn of(page: &str, markdown: &str) -> Vec<Passage> {
    let markdown = &markdown.replace("\r\n", "\n");
    let (mut passages, mut headings) = (Vec::<Passage>::new(), Vec::new());
    let (mut read_to, mut is_new_section) = (0, true);
    for (event, span) in Parser::new_ext(
        markdown,
        Options::ENABLE_TABLES | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS,
    )
    .into_offset_iter()
    {
        // Only the outermost blocks.
        let (Event::Start(tag), true) = (event, span.start >= read_to) else { continue };
        read_to = span.end;
        let block = markdown[span].trim();
        match (tag, passages.last_mut()) {
            (Tag::MetadataBlock(_), _) => {}
            (Tag::Heading { level, .. }, _) => {
                headings.retain(|(outer, _)| *outer < level);
                headings.push((
                    level,
                    block.lines().next().unwrap_or_default().trim_matches(['#', ' ']),
                ));
                is_new_section = true;
            }
            (_, Some(last)) if !is_new_section && last.text.len() + block.len() <= LENGTH => {
                last.text.extend(["\n\n", block])
            }
            _ => {
                let title = headings.iter().map(|(_, text)| *text).collect::<Vec<_>>().join(" › ");
                for text in pieces(block) {
                    let id = format!("{page}#{}", passages.len() + 1);
                    passages.push(Passage {
                        id,
                        page: page.to_owned(),
                        title: title.clone(),
                        text,
                    });
                }
                is_new_section = false;
            }
        }
    }
    passages
}

fn pieces(block: &str) -> Vec<String> {
    let mut pieces = Vec::<String>::new();
    for line in block.split_inclusive('\n') {
        match pieces.last_mut() {
            Some(last) if last.len() + line.len() <= 2 * LENGTH => last.push_str(line),
            _ => pieces.push(line.to_owned()),
        }
    }
    pieces
}

#[test]
fn fuzz() {
    crate::support::fuzz::run(
        &[include_str!("../../../assets/knowledge/suppliers/terms.md")],
        |text| of("page", text),
    );
}
