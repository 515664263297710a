//! Markdown and plain text.

use encoding_rs::{Encoding, UTF_8};
use pulldown_cmark::{Event, Options, Parser, Tag};

use super::{Contents, Unread};
use crate::support::files;

/// A byte order mark overrules `encoding`.
pub fn decode(bytes: &[u8], encoding: &'static Encoding) -> Result<String, Unread> {
    let (text, _, is_garbled) = encoding.decode(bytes);
    if is_garbled || text.contains('\0') {
        return Err(Unread::NotUtf8 { line: files::first_garbled_line(&text) });
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

pub fn plain(bytes: &[u8]) -> Result<Contents, Unread> {
    let mut contents = Contents::default();
    contents.add_lines(&decode(bytes, UTF_8)?)?;
    Ok(contents)
}

pub fn markdown(bytes: &[u8]) -> Result<Contents, Unread> {
    let (markdown, mut contents, mut read_to) = (decode(bytes, UTF_8)?, Contents::default(), 0);
    if markdown.len() > super::MAX_TEXT {
        return Err(Unread::TooMuchText);
    }
    let options = Options::ENABLE_TABLES | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS;
    for (event, span) in Parser::new_ext(&markdown, options).into_offset_iter() {
        // Only the outermost blocks.
        let (Event::Start(tag), true) = (event, span.start >= read_to) else { continue };
        read_to = span.end;
        let block = markdown[span].trim();
        match tag {
            Tag::MetadataBlock(_) => {}
            Tag::Heading { level, .. } => {
                let line = block.lines().next().unwrap_or_default();
                contents.add(Some(level as u8), line.trim_matches(['#', ' ']))?;
            }
            _ => contents.add(None, block)?,
        }
    }
    Ok(contents)
}
