//! Reads the worksheet of an xlsx file that a person would see and mean.

use std::collections::BTreeMap;
use std::io::Cursor;

use anyhow::{Context, Result, ensure};
use calamine::{Data, DataRef, Reader, SheetVisible, XlsxError};

use super::header::{Destination, SEARCHED_ROWS};
use super::layout::{Layout, Merge, Package};
use super::sheet::{Cell, MAX_UNPACKED, Sheet};
use crate::domain::expr::text_of_real;
use crate::domain::protocol::{Choice, Fault, Hidden, ask};
use crate::support::files::MIB;
use crate::support::words::{suggest, tr};

/// Stands in a [`Cell::Error`] for a formula that no spreadsheet has worked out.
pub const NO_VALUE: &str = "=";
/// The same for a 0 that was saved in place of a result, as XlsxWriter does.
pub const PLACEHOLDER: &str = "=0";
pub const MAX_COLUMNS: usize = 1000;

struct Book<'b> {
    cells: calamine::Xlsx<Cursor<&'b [u8]>>,
    package: Package<'b>,
    request: &'b ask::Import,
}

/// A sheet that may be the one to read.
struct Candidate {
    name: String,
    layout: Layout,
    /// How many of the table's columns its header names.
    score: usize,
    fits: bool,
}

/// A cell's text, and the kind of cell to make of it.
type Owned = (String, fn(&str) -> Cell);

const BLANK: Owned = (String::new(), |text| Cell::Text(text));

pub fn read(bytes: &[u8], request: &ask::Import, destination: &Destination) -> Result<Sheet> {
    const NOT_XLSX: &str =
        "this is not an .xlsx workbook, or it has a password; save it again as .xlsx or CSV";
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).context(NOT_XLSX)?;
    ensure!(
        crate::support::files::unpacked_size(&mut archive) <= MAX_UNPACKED.into(),
        "unpacked, it is over the limit of {} MiB",
        MAX_UNPACKED / MIB
    );
    let cells = calamine::Xlsx::new(Cursor::new(bytes)).context(NOT_XLSX)?;
    let mut book = Book { cells, package: Package::open(archive).context(NOT_XLSX)?, request };
    let names = book.cells.sheet_names();
    let which = |cause, names: &[String]| {
        Fault::new(cause).settled_by(names.iter().cloned().map(Choice::Sheet))
    };
    if let Some(wanted) = &request.sheet {
        let name =
            names.iter().find(|name| name.eq_ignore_ascii_case(wanted)).ok_or_else(|| {
                let remedy = suggest(wanted, names.iter().map(String::as_str));
                which(tr!("no sheet is named `{wanted}`; {remedy}", wanted, remedy), &names)
            })?;
        let layout = book.package.layout(name)?;
        return worksheet(&mut book, name, &layout, usize::MAX);
    }
    let sheets = book.cells.sheets_metadata().iter();
    let visible = sheets.filter(|sheet| sheet.visible == SheetVisible::Visible);
    let mut candidates = Vec::new();
    for name in visible.map(|sheet| sheet.name.clone()).collect::<Vec<_>>() {
        let layout = book.package.layout(&name)?;
        let top = worksheet(&mut book, &name, &layout, SEARCHED_ROWS)?;
        let (score, fits) = (destination.best_row(&top).1, destination.header(&top).is_ok());
        candidates.push(Candidate { name, layout, score, fits });
    }
    candidates.sort_by_key(|candidate| std::cmp::Reverse(candidate.score));
    let fitting: Vec<&Candidate> = candidates.iter().filter(|candidate| candidate.fits).collect();
    let chosen = match fitting.as_slice() {
        [] => candidates.first().ok_or_else(|| which(tr!("no sheet is visible"), &names))?,
        [only] => *only,
        several => {
            let named =
                several.iter().find(|sheet| sheet.name.eq_ignore_ascii_case(&destination.table));
            *named.ok_or_else(|| {
                let names: Vec<_> = several.iter().map(|sheet| sheet.name.clone()).collect();
                which(
                    tr!("the sheets {names} all fit this table", names = names.join(", ")),
                    &names,
                )
            })?
        }
    };
    worksheet(&mut book, &chosen.name, &chosen.layout, usize::MAX)
}

/// Cell by cell: a range would allocate the whole rectangle out to the farthest stray cell.
fn worksheet(book: &mut Book, name: &str, layout: &Layout, limit: usize) -> Result<Sheet> {
    let mut sheet = Sheet::default();
    sheet.name = Some(name.to_owned());
    sheet.hidden_rows = layout.hidden_rows.iter().map(|row| *row as usize + 1).collect();
    sheet.hidden_columns = layout.hidden_columns.clone();
    let skips_hidden = book.request.hidden == Some(Hidden::Skip);
    let doubts_zero = book.package.awaits_calculation && !book.request.trust_formulas;
    let mut merged = Merged::of(&layout.merges);
    let mut reader = match book.cells.worksheet_cells_reader(name) {
        Err(XlsxError::NotAWorksheet(_)) => return Ok(sheet),
        reader => reader?,
    };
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
        let mut cell = cell_of(found.value, is_formula);
        if is_formula && doubts_zero && cell.0 == "0" {
            cell = (PLACEHOLDER.to_owned(), |text| Cell::Error(text));
        }
        let is_skipped = skips_hidden && layout.hidden_columns.contains(&column);
        if !cell.0.is_empty() && !is_skipped {
            ensure!(
                column < MAX_COLUMNS,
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
    fn of(merges: &[Merge]) -> Self {
        Self {
            ends: merges
                .iter()
                .map(|merge| ((merge.first_row, merge.column), merge.last_row))
                .collect(),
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
