//! Reads a file into rows of cells.

use std::io::Cursor;

use anyhow::{Context, Result, anyhow, bail, ensure};
use calamine::{Data, Reader};
use encoding_rs::Encoding;

use super::header::{Destination, SEARCHED_ROWS};
use crate::expr::text_of_real;
use crate::files::{self, MIB};
use crate::protocol::ask;
use crate::words::suggest;

const MAX_FILE: u64 = 256 * MIB;
const MAX_UNPACKED: u64 = 1024 * MIB;
const MAX_CELLS: usize = 30_000_000;
const SEPARATORS: [u8; 4] = *b",;\t|";

#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    Text(String),
    /// A spreadsheet's number, in machine spelling.
    Number(String),
    /// A spreadsheet's `#N/A` and the like.
    Error(String),
}

impl Cell {
    pub fn text(&self) -> &str {
        let (Self::Text(text) | Self::Number(text) | Self::Error(text)) = self;
        text
    }
}

pub struct Sheet {
    /// Each with the number that an editor shows for it. Empty rows are left out.
    pub rows: Vec<(usize, Vec<Cell>)>,
    /// None for a workbook.
    pub separator: Option<u8>,
}

/// None for a file with nothing in it.
pub fn read(request: &ask::Import, destination: &Destination) -> Result<Option<Sheet>> {
    let bytes = files::read_or_uploaded(&request.path, request.content.as_deref(), MAX_FILE)?;
    let ending = request.path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let sheet = match ending.as_str() {
        "xlsx" | "xlsm" => workbook(bytes, request.sheet.as_deref(), destination),
        "xls" | "xlsb" | "ods" | "numbers" => {
            Err(anyhow!("this format is not read; save it as .xlsx or CSV"))
        }
        _ => delimited(&bytes, request.encoding.as_deref(), &|sheet| destination.best_row(sheet).1),
    };
    Ok(Some(sheet.with_context(|| request.path.display().to_string())?)
        .filter(|sheet| !sheet.rows.is_empty()))
}

/// For a table whose columns are not known yet.
pub fn read_unnamed(path: &std::path::Path) -> Result<Sheet> {
    // The right separator gives many rows the same number of cells.
    let regularity = |sheet: &Sheet| {
        let widths = sheet.rows.iter().map(|(_, cells)| cells.len());
        let widest = widths.clone().max().unwrap_or(1);
        widths.filter(|width| *width == widest).count() * (widest - 1)
    };
    delimited(&files::read(path, MAX_FILE)?, None, &regularity)
}

fn delimited(bytes: &[u8], label: Option<&str>, score: &dyn Fn(&Sheet) -> usize) -> Result<Sheet> {
    let label = label.unwrap_or("utf-8");
    let encoding = Encoding::for_label(label.as_bytes()).with_context(|| {
        format!("unknown encoding `{label}`; try gbk, windows-1252 or utf-16le")
    })?;
    let (text, encoding, garbled) = encoding.decode(bytes);
    ensure!(
        !garbled && !text.contains('\0'),
        "row {} is not {} text; name the file's encoding, as in --encoding gbk or --encoding windows-1252",
        files::first_garbled_line(&text),
        encoding.name()
    );
    let cells =
        text.bytes().filter(|byte| SEPARATORS.contains(byte) || b"\r\n".contains(byte)).count();
    ensure!(
        cells <= MAX_CELLS,
        "it is over the limit of {} million cells; split it",
        MAX_CELLS / 1_000_000
    );
    // The right separator is the one under which some row names the most columns.
    let fit =
        |separator: &&u8| split(&text, **separator, SEARCHED_ROWS).map_or(0, |sheet| score(&sheet));
    let separator = SEPARATORS.iter().rev().max_by_key(fit).unwrap_or(&b',');
    split(&text, *separator, usize::MAX)
}

fn split(text: &str, separator: u8, limit: usize) -> Result<Sheet> {
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let (mut rows, mut counted, mut line) = (Vec::new(), 0, 1);
    for record in reader.records() {
        let record = record?;
        // The reader's own position lies before any empty lines that it skipped.
        let before = record.position().map_or(0, |position| position.byte() as usize);
        let start = text.len()
            - text.get(before..).unwrap_or_default().trim_start_matches(['\r', '\n']).len();
        let passed = &text[counted..start];
        line += passed.matches('\n').count().max(passed.matches('\r').count());
        counted = start;
        if record.iter().any(|cell| !cell.trim().is_empty()) {
            rows.push((
                line,
                record.iter().map(|cell| Cell::Text(cell.trim().to_owned())).collect(),
            ));
        }
        if rows.len() == limit {
            return Ok(Sheet { rows, separator: Some(separator) });
        }
    }
    // The reader lets an unclosed quote swallow the rest of the file into its last row.
    let last = text[counted..].trim_end();
    if last.contains(['\n', '\r']) && last.matches('"').count() % 2 == 1 {
        bail!("row {line} opens a quote that is never closed; close it or remove it");
    }
    Ok(Sheet { rows, separator: Some(separator) })
}

fn workbook(bytes: Vec<u8>, wanted: Option<&str>, destination: &Destination) -> Result<Sheet> {
    const NOT_XLSX: &str =
        "this is not an .xlsx workbook, or it has a password; save it again as .xlsx or CSV";
    let unpacked = zip::ZipArchive::new(Cursor::new(&bytes)).context(NOT_XLSX)?.decompressed_size();
    ensure!(
        unpacked.unwrap_or(0) <= MAX_UNPACKED.into(),
        "unpacked, it is over the limit of {} MiB",
        MAX_UNPACKED / MIB
    );
    let mut book = calamine::Xlsx::new(Cursor::new(bytes)).context(NOT_XLSX)?;
    let (names, room) = (book.sheet_names(), &mut { MAX_UNPACKED });
    let named = |name: &str| names.iter().find(|other| other.eq_ignore_ascii_case(name));
    if let Some(wanted) = wanted {
        let remedy = || {
            format!(
                "no sheet is named `{wanted}`; {}",
                suggest(wanted, names.iter().map(String::as_str))
            )
        };
        return worksheet(&mut book, named(wanted).with_context(remedy)?, room);
    }
    let mut sheets = names
        .iter()
        .map(|name| Ok((name, worksheet(&mut book, name, room)?)))
        .collect::<Result<Vec<_>>>()?;
    sheets.sort_by_key(|(_, sheet)| std::cmp::Reverse(destination.best_row(sheet).1));
    let fitting: Vec<&str> = sheets
        .iter()
        .filter(|(_, sheet)| destination.header(sheet).is_ok())
        .map(|(name, _)| name.as_str())
        .collect();
    let chosen = match fitting.as_slice() {
        [] => sheets.first().map(|(name, _)| name.as_str()),
        [only] => Some(*only),
        several => {
            let by_name = several.iter().find(|name| name.eq_ignore_ascii_case(&destination.table));
            Some(*by_name.with_context(|| {
                format!(
                    "the sheets {} all fit this table; choose one with --sheet",
                    several.join(", ")
                )
            })?)
        }
    };
    let index = sheets
        .iter()
        .position(|(name, _)| Some(name.as_str()) == chosen)
        .context("the workbook has no sheets")?;
    Ok(sheets.swap_remove(index).1)
}

/// Cell by cell: a range would allocate the whole rectangle out to the farthest stray cell.
fn worksheet(
    book: &mut calamine::Xlsx<Cursor<Vec<u8>>>,
    name: &str,
    room: &mut u64,
) -> Result<Sheet> {
    let mut rows: Vec<(usize, Vec<Cell>)> = Vec::new();
    let mut reader = match book.worksheet_cells_reader(name) {
        Err(calamine::XlsxError::NotAWorksheet(_)) => return Ok(Sheet { rows, separator: None }),
        other => other?,
    };
    while let Some(found) = reader.next_cell()? {
        let (row, column) = found.get_position();
        let (number, column, cell) =
            (row as usize + 1, column as usize, cell_of(found.get_value().clone().into()));
        if cell.text().is_empty() {
            continue;
        }
        ensure!(column < 1000, "row {number} is wider than the limit of 1,000 columns");
        if rows.last().is_none_or(|(last, _)| *last != number) {
            rows.push((number, Vec::new()));
        }
        if let Some((_, cells)) = rows.last_mut() {
            // Gaps and shared strings take no room in the file.
            let bytes =
                (column + 1).saturating_sub(cells.len()) * size_of::<Cell>() + cell.text().len();
            let too_large = || {
                format!(
                    "at row {number}, it is over the limit of {} MiB in memory; split it",
                    MAX_UNPACKED / MIB
                )
            };
            *room = room.checked_sub(bytes as u64).with_context(too_large)?;
            cells.resize(cells.len().max(column + 1), Cell::Text(String::new()));
            cells[column] = cell;
        }
    }
    Ok(Sheet { rows, separator: None })
}

fn cell_of(data: Data) -> Cell {
    match data {
        Data::Int(whole) => Cell::Number(whole.to_string()),
        Data::Float(real) => Cell::Number(text_of_real(real)),
        Data::DateTime(moment) => {
            let text = moment.as_datetime().map(|moment| moment.to_string()).unwrap_or_default();
            Cell::Text(text.trim_end_matches(" 00:00:00").to_owned())
        }
        Data::Error(error) => Cell::Error(error.to_string()),
        other => Cell::Text(other.to_string().trim().to_owned()),
    }
}

#[test]
fn fuzz() {
    crate::fuzz::run(&["Title\n\nsku,name\r\n\"A,1\",\"é\n\"\"x\"\"\"\n\n中,2\r"], |text| {
        split(text, b',', usize::MAX)
    });
}
