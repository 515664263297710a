//! What an xlsx file says about its cells beside their values. The cell reader does not give it.

use std::collections::{HashMap, HashSet};
use std::io::{BufReader, Cursor};

use anyhow::{Context, Result};
use quick_xml::events::{BytesStart, Event};
use zip::ZipArchive;

use super::workbook::MAX_COLUMNS;

pub type Archive<'b> = ZipArchive<Cursor<&'b [u8]>>;

/// Rows and columns count from 0.
#[derive(Default)]
pub struct Layout {
    pub hidden_rows: HashSet<u32>,
    pub hidden_columns: HashSet<usize>,
    pub merges: Vec<Merge>,
}

/// A merged range, by its first column.
pub struct Merge {
    pub column: u32,
    pub first_row: u32,
    pub last_row: u32,
}

pub struct Package<'b> {
    archive: Archive<'b>,
    /// The part that holds each sheet, by the sheet's name.
    parts: HashMap<String, String>,
    /// Its writer asks a spreadsheet to work out the formulas, as it has not done so itself.
    pub awaits_calculation: bool,
}

impl<'b> Package<'b> {
    pub fn open(mut archive: Archive<'b>) -> Result<Self> {
        let mut workbook = String::new();
        each_element(&mut archive, "_rels/.rels", |element| {
            if attribute(element, "Type").is_some_and(|kind| kind.ends_with("/officeDocument")) {
                workbook = attribute(element, "Target").unwrap_or_default();
            }
        })?;
        let (folder, file) = workbook.split_at(workbook.rfind('/').map_or(0, |slash| slash + 1));
        let mut targets = HashMap::new();
        each_element(&mut archive, &format!("{folder}_rels/{file}.rels"), |element| {
            targets.extend(attribute(element, "Id").zip(attribute(element, "Target")));
        })?;
        let (mut parts, mut awaits_calculation) = (HashMap::new(), false);
        each_element(&mut archive, &workbook, |element| match element.local_name().as_ref() {
            "sheet" => {
                let target = attribute(element, "id").and_then(|id| targets.remove(&id));
                let in_folder = |part: String| {
                    if part.starts_with('/') { part } else { format!("{folder}{part}") }
                };
                parts.extend(attribute(element, "name").zip(target.map(in_folder)));
            }
            "calcPr" => awaits_calculation = is_set(element, "fullCalcOnLoad"),
            _ => {}
        })?;
        Ok(Self { archive, parts, awaits_calculation })
    }

    pub fn layout(&mut self, sheet: &str) -> Result<Layout> {
        let part =
            self.parts.get(sheet).with_context(|| format!("the sheet {sheet} is missing"))?;
        let (mut layout, mut row) = (Layout::default(), 0_u32);
        each_element(&mut self.archive, part, |element| {
            let number = |name| attribute(element, name)?.parse::<u32>().ok();
            let is_hidden = |size| is_set(element, "hidden") || number(size) == Some(0);
            match element.local_name().as_ref() {
                "row" => {
                    row = number("r").unwrap_or(row.saturating_add(1));
                    if is_hidden("ht") {
                        layout.hidden_rows.insert(row.saturating_sub(1));
                    }
                }
                "col" if is_hidden("width") => {
                    let [first, last] = ["min", "max"].map(|end| number(end).unwrap_or(0) as usize);
                    layout.hidden_columns.extend(first.saturating_sub(1)..last.min(MAX_COLUMNS));
                }
                "mergeCell" => {
                    layout.merges.extend(attribute(element, "ref").as_deref().and_then(merge));
                }
                _ => {}
            }
        })?;
        Ok(layout)
    }
}

/// Of a range such as `B2:C4`.
fn merge(range: &str) -> Option<Merge> {
    let (first, last) = range.split_once(':')?;
    let row = |cell: &str| {
        cell.trim_start_matches(|c: char| !c.is_ascii_digit()).parse::<u32>().ok()?.checked_sub(1)
    };
    let letters = first.bytes().filter(u8::is_ascii_alphabetic).take(4);
    let column =
        letters.fold(0, |sum, letter| sum * 26 + u32::from(letter.to_ascii_uppercase() - b'A' + 1));
    Some(Merge { column: column.checked_sub(1)?, first_row: row(first)?, last_row: row(last)? })
}

fn each_element(
    archive: &mut Archive,
    part: &str,
    mut visit: impl FnMut(&BytesStart),
) -> Result<()> {
    // The names of parts ignore letter case.
    let is_wanted = |index: &usize| {
        let name = archive.name_for_index(*index).and_then(Result::ok).unwrap_or_default();
        name.replace('\\', "/").eq_ignore_ascii_case(part.trim_start_matches('/'))
    };
    let index = (0..archive.len()).find(is_wanted).with_context(|| format!("{part} is missing"))?;
    let mut reader = quick_xml::Reader::from_reader(BufReader::new(archive.by_index(index)?));
    reader.config_mut().check_end_names = false;
    let mut buffer = Vec::new();
    loop {
        match reader.read_event_into(&mut buffer)? {
            Event::Start(element) | Event::Empty(element) => visit(&element),
            Event::Eof => return Ok(()),
            _ => {}
        }
        buffer.clear();
    }
}

fn attribute(element: &BytesStart, name: &str) -> Option<String> {
    let mut attributes = element.attributes();
    let mut attributes = attributes.with_checks(false).flatten();
    let found = attributes.find(|attribute| attribute.key.local_name().as_ref() == name)?;
    Some(found.normalized_value(quick_xml::XmlVersion::Implicit1_0).ok()?.into_owned())
}

fn is_set(element: &BytesStart, name: &str) -> bool {
    attribute(element, name).is_some_and(|value| value == "1" || value == "true")
}
