//! What the engine itself can tell of a file, whatever checks its plan has.

use std::io::Cursor;

use calamine::{DataRef, Reader, Xlsx, XlsxError};
use serde_json::Value;
use zip::ZipArchive;

use super::checks::NamedFile;
use crate::domain::protocol::{Finding, Verdict};
use crate::domain::skill::kind_of_file;
use crate::support::files::MIB;
use crate::support::files::unpacked_size;
use crate::support::words::{Text, text};

/// A larger workbook is not read here.
const MAX_UNPACKED: u64 = 256 * MIB;

/// None for a kind whose form is not known. A model that is stuck may write text under any name.
pub fn opens(file: &str, bytes: &[u8]) -> Option<Verdict> {
    let kind = kind_of_file(file);
    let has_part = |name| {
        ZipArchive::new(Cursor::new(bytes)).is_ok_and(|zip| zip.index_for_name(name).is_some())
    };
    let opens = match kind.as_str() {
        "xlsx" => has_part("xl/workbook.xml") && formulas(bytes).is_none_or(|read| read.is_ok()),
        "docx" => has_part("word/document.xml"),
        "pptx" => has_part("ppt/presentation.xml"),
        "pdf" => bytes.starts_with(b"%PDF-"),
        "png" => bytes.starts_with(b"\x89PNG"),
        "json" => serde_json::from_slice::<Value>(bytes).is_ok(),
        _ => return None,
    };
    let finding = if opens { Finding::Passed } else { Finding::Failed };
    Some(Verdict { check: text!("{file} opens as {kind}", file, kind), finding, detail: "".into() })
}

/// What is doubtful about the formulas of a workbook that a model made from `given`. Either may
/// have been asked for, so neither fails the node.
pub fn doubts_about_formulas(file: &str, bytes: &[u8], given: &[NamedFile]) -> Option<Verdict> {
    let count = |file: &str, bytes| {
        if kind_of_file(file) == "xlsx" { formulas(bytes)?.ok() } else { None }
    };
    let doubt = |check: Text, detail| Verdict { check, finding: Finding::Insufficient, detail };
    let made = count(file, bytes)?;
    if made.without_value > 0 {
        let detail = text!(
            "{count} have no value, and read as empty until a program such as LibreOffice recalculates them.",
            count = made.without_value
        );
        return Some(doubt(text!("The formulas of {file} are calculated", file), detail));
    }
    let mut earlier = given.iter().filter(|_| made.all == 0);
    let (source, count) = earlier.find_map(|(source, bytes)| {
        Some((source, count(source, bytes).filter(|had| had.all > 0)?.all))
    })?;
    let detail = text!("It has none, and {source} had {count}.", source, count);
    Some(doubt(text!("{file} has formulas", file), detail))
}

#[derive(Default)]
struct Formulas {
    all: usize,
    without_value: usize,
}

/// None where there is no archive, or one that is too large to read.
fn formulas(bytes: &[u8]) -> Option<Result<Formulas, XlsxError>> {
    let unpacked = unpacked_size(&mut ZipArchive::new(Cursor::new(bytes)).ok()?);
    (unpacked <= MAX_UNPACKED.into()).then(|| count_formulas(bytes))
}

fn count_formulas(bytes: &[u8]) -> Result<Formulas, XlsxError> {
    let (mut book, mut found) = (Xlsx::new(Cursor::new(bytes))?, Formulas::default());
    for sheet in book.sheet_names() {
        let mut cells = match book.worksheet_cells_reader(&sheet) {
            Err(XlsxError::NotAWorksheet(_)) => continue,
            cells => cells?,
        };
        while let Some(cell) = cells.next_cell_with_formula_metadata()? {
            if cell.formula.is_some() {
                found.all += 1;
                found.without_value += usize::from(cell.value == DataRef::Empty);
            }
        }
    }
    Ok(found)
}
