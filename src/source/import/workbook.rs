//! Reads the worksheet of an xlsx file that a person would see and mean.

use std::collections::BTreeMap;
use std::io::Cursor;

use anyhow::{Context, Result, ensure};
use calamine::{Data, DataRef, Dimensions, Reader, SheetVisible, XlsxError};

use super::header::{Destination, SEARCHED_ROWS};
use super::sheet::{Cell, MAX_UNPACKED, Sheet};
use crate::expr::text_of_real;
use crate::files::MIB;
use crate::words::suggest;

/// Stands in a [`Cell::Error`] for a formula that no spreadsheet has worked out.
pub const NO_VALUE: &str = "=";

type Book = calamine::Xlsx<Cursor<Vec<u8>>>;

/// A cell's text, and the kind of cell to make of it.
type Owned = (String, fn(&str) -> Cell);

const BLANK: Owned = (String::new(), |text| Cell::Text(text));

pub fn read(bytes: Vec<u8>, wanted: Option<&str>, destination: &Destination) -> Result<Sheet> {
    const NOT_XLSX: &str =
        "this is not an .xlsx workbook, or it has a password; save it again as .xlsx or CSV";
    let unpacked = zip::ZipArchive::new(Cursor::new(&bytes)).context(NOT_XLSX)?.decompressed_size();
    ensure!(
        unpacked.unwrap_or(0) <= MAX_UNPACKED.into(),
        "unpacked, it is over the limit of {} MiB",
        MAX_UNPACKED / MIB
    );
    let mut book = calamine::Xlsx::new(Cursor::new(bytes)).context(NOT_XLSX)?;
    if let Some(wanted) = wanted {
        let names = book.sheet_names();
        let remedy = || {
            format!(
                "no sheet is named `{wanted}`; {}",
                suggest(wanted, names.iter().map(String::as_str))
            )
        };
        let name =
            names.iter().find(|own| own.eq_ignore_ascii_case(wanted)).with_context(remedy)?;
        return worksheet(&mut book, name, usize::MAX);
    }
    let visible = book.sheets_metadata().iter().filter(|own| own.visible == SheetVisible::Visible);
    let mut tops = Vec::new();
    for name in visible.map(|own| own.name.clone()).collect::<Vec<_>>() {
        let top = worksheet(&mut book, &name, SEARCHED_ROWS)?;
        tops.push((name, destination.best_row(&top).1, destination.header(&top).is_ok()));
    }
    tops.sort_by_key(|(_, score, _)| std::cmp::Reverse(*score));
    let fitting: Vec<&str> =
        tops.iter().filter(|(.., fits)| *fits).map(|(name, ..)| name.as_str()).collect();
    let chosen = match fitting.as_slice() {
        [] => &tops.first().context("no sheet is visible; name one with --sheet")?.0,
        [only] => *only,
        several => several
            .iter()
            .find(|name| name.eq_ignore_ascii_case(&destination.table))
            .with_context(|| {
                format!(
                    "the sheets {} all fit this table; choose one with --sheet",
                    several.join(", ")
                )
            })?,
    };
    worksheet(&mut book, chosen, usize::MAX)
}

/// Cell by cell: a range would allocate the whole rectangle out to the farthest stray cell.
fn worksheet(book: &mut Book, name: &str, limit: usize) -> Result<Sheet> {
    let mut sheet = Sheet::default();
    sheet.name = Some(name.to_owned());
    if let Err(XlsxError::NotAWorksheet(_)) = book.worksheet_cells_reader(name) {
        return Ok(sheet);
    }
    let mut merged = Merged::of(book.merge_cells_by_sheet_name(name)?);
    let mut reader = book.worksheet_cells_reader(name)?;
    let (mut number, mut row) = (0, Vec::<Owned>::new());
    loop {
        let found = reader.next_cell_with_formula_metadata()?;
        if found.as_ref().is_none_or(|cell| cell.pos.0 != number) {
            sheet.repeats.extend(
                merged.fill(number, &mut row).into_iter().map(|at| (number as usize + 1, at)),
            );
            sheet.push(number as usize + 1, row.iter().map(|(text, cell)| cell(text)))?;
            row.clear();
        }
        let Some(found) = found.filter(|_| sheet.len() < limit) else { return Ok(sheet) };
        let (column, is_formula) = (found.pos.1 as usize, found.formula.is_some());
        number = found.pos.0;
        let cell = cell_of(found.value, is_formula);
        if !cell.0.is_empty() {
            ensure!(
                column < 1000,
                "row {} is wider than the limit of 1,000 columns",
                u64::from(number) + 1
            );
            row.resize(row.len().max(column + 1), BLANK);
            row[column] = cell;
        }
    }
}

/// A value that is merged downwards is in the file once, and a person reads it in each row.
struct Merged {
    /// The last row of each range, by its first row and column.
    ends: BTreeMap<(u32, u32), u32>,
    /// By column: the last row, and the value.
    open: BTreeMap<usize, (u32, Owned)>,
}

impl Merged {
    fn of(ranges: Vec<Dimensions>) -> Self {
        Self {
            ends: ranges.iter().map(|range| (range.start, range.end.0)).collect(),
            open: BTreeMap::new(),
        }
    }

    /// Gives the columns that it filled with a figure.
    fn fill(&mut self, number: u32, row: &mut Vec<Owned>) -> Vec<usize> {
        let mut figures = Vec::new();
        if row.is_empty() {
            return figures;
        }
        self.open.retain(|_, (last, _)| *last >= number);
        for (column, (_, cell)) in &self.open {
            row.resize(row.len().max(column + 1), BLANK);
            row[*column] = cell.clone();
            figures.extend(
                cell.0.starts_with(|c: char| c.is_ascii_digit() || c == '-').then_some(*column),
            );
        }
        for (&(_, column), &last) in self.ends.range((number, 0)..=(number, u32::MAX)) {
            let column = column as usize;
            self.open.extend(row.get(column).map(|cell| (column, (last, cell.clone()))));
        }
        figures
    }
}

fn cell_of(value: DataRef, is_formula: bool) -> Owned {
    let text = match Data::from(value) {
        Data::Empty if is_formula => return (NO_VALUE.to_owned(), |text| Cell::Error(text)),
        Data::Error(error) => return (error.to_string(), |text| Cell::Error(text)),
        Data::Int(whole) => return (whole.to_string(), |text| Cell::Number(text)),
        Data::Float(real) => return (text_of_real(real), |text| Cell::Number(text)),
        // A time of day or a length of time, with no date.
        Data::DateTime(moment) if moment.is_duration() || moment.as_f64() < 1.0 => {
            let seconds = (moment.as_f64() * 86_400.0).round() as i64;
            let (sign, seconds) = (if seconds < 0 { "-" } else { "" }, seconds.unsigned_abs());
            format!("{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
        }
        Data::DateTime(moment) => match moment.as_datetime() {
            Some(moment) => moment.to_string().trim_end_matches(" 00:00:00").to_owned(),
            None => return ("####".to_owned(), |text| Cell::Error(text)),
        },
        other => other.to_string().trim().to_owned(),
    };
    (text, BLANK.1)
}
