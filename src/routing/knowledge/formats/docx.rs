//! The text of a Word document, with tracked changes taken as accepted. Only Word knows where its pages break.

use std::collections::HashMap;
use std::io::Cursor;

use quick_xml::Reader;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesStart, Event};
use zip::ZipArchive;

use super::{Contents, Flow, MAX_BYTES, Unread, text};
use crate::support::files;

/// The stream in which Office wraps a document with a password, as its name is stored.
const ENCRYPTED: &[u8] = b"E\0n\0c\0r\0y\0p\0t\0e\0d\0P\0a\0c\0k\0a\0g\0e\0";
/// Text that was deleted or moved away, a former style, a second copy for old programs, and phonetic guides.
const UNSEEN: [&str; 5] = ["del", "moveFrom", "pPrChange", "Fallback", "rt"];

type Archive<'b> = ZipArchive<Cursor<&'b [u8]>>;

pub fn read(bytes: &[u8]) -> Result<Contents, Unread> {
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(|_| {
        let is_encrypted = bytes.windows(ENCRYPTED.len()).any(|name| name == ENCRYPTED);
        if is_encrypted { Unread::Encrypted } else { Unread::Broken }
    })?;
    let relations = part(&mut archive, "_rels/.rels")?.ok_or(Unread::Broken)?;
    let main = elements(&relations)
        .filter(|link| {
            attribute(link, "Type").is_some_and(|kind| kind.ends_with("/officeDocument"))
        })
        .find_map(|link| attribute(&link, "Target"))
        .ok_or(Unread::Broken)?;
    let levels = heading_levels(&part(&mut archive, "word/styles.xml")?.unwrap_or_default());
    let mut flow = Flow::default();
    let body = part(&mut archive, main.trim_start_matches('/'))?.ok_or(Unread::Broken)?;
    gather(&body, &levels, &mut flow)?;
    for notes in ["word/footnotes.xml", "word/endnotes.xml"] {
        gather(&part(&mut archive, notes)?.unwrap_or_default(), &levels, &mut flow)?;
    }
    flow.finish()
}

fn part(archive: &mut Archive, name: &str) -> Result<Option<String>, Unread> {
    let Some(index) = archive.index_for_name(name) else { return Ok(None) };
    let file = archive.by_index(index).map_err(|_| Unread::Broken)?;
    if file.size() > MAX_BYTES {
        return Err(Unread::TooLarge);
    }
    let bytes = files::read_at_most(file, MAX_BYTES).map_err(|_| Unread::Broken)?;
    text::decode(&bytes, encoding_rs::UTF_8).map(Some).map_err(|_| Unread::Broken)
}

fn elements(xml: &str) -> impl Iterator<Item = BytesStart<'_>> {
    let mut reader = Reader::from_str(xml);
    let events = std::iter::from_fn(move || reader.read_event().ok());
    events.take_while(|event| *event != Event::Eof).filter_map(|event| match event {
        Event::Start(element) | Event::Empty(element) => Some(element),
        _ => None,
    })
}

fn attribute(element: &BytesStart, name: &str) -> Option<String> {
    let mut attributes = element.attributes().flatten();
    Some(attributes.find(|found| found.key.local_name().as_ref() == name)?.value.into_owned())
}

/// Outline levels count from 0, and 9 is body text.
fn outline_level(element: &BytesStart) -> Option<u8> {
    attribute(element, "val")?.parse::<u8>().ok().filter(|level| *level < 9).map(|level| level + 1)
}

/// By a style's id, which differs from one language to the next. Its name does not.
fn heading_levels(styles: &str) -> HashMap<String, u8> {
    let (mut levels, mut style) = (HashMap::new(), String::new());
    for element in elements(styles) {
        let value = || attribute(&element, "val").unwrap_or_default();
        let level = match element.local_name().as_ref() {
            "style" => {
                style = attribute(&element, "styleId").unwrap_or_default();
                None
            }
            "name" => match value().to_lowercase().as_str() {
                "title" => Some(0),
                name => name.strip_prefix("heading ").and_then(|level| level.parse().ok()),
            },
            "outlineLvl" => outline_level(&element),
            _ => None,
        };
        levels.extend(level.map(|level| (style.clone(), level)));
    }
    levels
}

fn gather(xml: &str, levels: &HashMap<String, u8>, flow: &mut Flow) -> Result<(), Unread> {
    let (mut reader, mut is_text) = (Reader::from_str(xml), false);
    reader.config_mut().expand_empty_elements = true;
    loop {
        match reader.read_event().map_err(|_| Unread::Broken)? {
            Event::Start(element) => match element.local_name().as_ref() {
                name if UNSEEN.contains(&name) => {
                    reader.read_to_end(element.name()).map_err(|_| Unread::Broken)?;
                }
                "t" => is_text = true,
                "tab" | "ptab" | "txbxContent" => flow.space(),
                "br" | "cr" if flow.level.is_some() || flow.open_cells > 0 => flow.space(),
                "br" | "cr" => flow.text.push('\n'),
                "noBreakHyphen" => flow.text.push('-'),
                "tc" => flow.start_cell(),
                "pStyle" => {
                    flow.level = attribute(&element, "val").and_then(|id| levels.get(&id).copied());
                }
                "outlineLvl" => flow.level = outline_level(&element),
                _ => {}
            },
            Event::End(element) => match element.local_name().as_ref() {
                "t" => is_text = false,
                "tc" => flow.end_cell(),
                "p" | "tr" => flow.end_paragraph()?,
                _ => {}
            },
            Event::Text(text) if is_text => flow.text.push_str(&text.xml10_content()),
            Event::CData(text) if is_text => flow.text.push_str(&text.xml10_content()),
            Event::GeneralRef(name) if is_text => {
                flow.text.extend(name.resolve_char_ref().ok().flatten());
                flow.text.extend(resolve_xml_entity(&name.xml10_content()));
            }
            Event::Eof => return Ok(()),
            _ => {}
        }
    }
}
