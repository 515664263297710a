//! A file's rows of cells, packed into little more room than their text takes.

use std::collections::HashSet;

use anyhow::{Context, Result, anyhow, ensure};

use super::header::Destination;
use super::{delimited, workbook};
use crate::domain::protocol::ask;
use crate::support::files::{self, MIB};

const MAX_FILE: u64 = 256 * MIB;
pub const MAX_UNPACKED: u64 = 1024 * MIB;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'s> {
    Text(&'s str),
    /// A spreadsheet's number, in machine spelling.
    Number(&'s str),
    /// A spreadsheet's `#N/A` and the like, or a formula with no saved value.
    Error(&'s str),
}

impl<'s> Cell<'s> {
    pub fn text(&self) -> &'s str {
        let (Self::Text(text) | Self::Number(text) | Self::Error(text)) = self;
        text
    }
}

/// With the number that an editor shows for it.
pub type Row<'s> = (usize, Vec<Cell<'s>>);

#[derive(Default)]
pub struct Sheet {
    /// Each cell is a letter for its kind, its text, and a zero byte.
    packed: String,
    /// Each row's number, and where it ends in `packed`. Empty rows are left out.
    ends: Vec<(u32, u32)>,
    /// None for a workbook.
    pub separator: Option<u8>,
    /// A worksheet's.
    pub name: Option<String>,
    /// The row number and column of each figure that only repeats a merged cell above it.
    pub repeats: HashSet<(usize, usize)>,
    /// By their numbers.
    pub hidden_rows: HashSet<usize>,
    pub hidden_columns: HashSet<usize>,
    /// The number of a text's last row, if no line's end follows it.
    pub unended_row: Option<usize>,
}

impl Sheet {
    pub fn push<'c>(
        &mut self,
        number: usize,
        cells: impl Iterator<Item = Cell<'c>> + Clone,
    ) -> Result<()> {
        if cells.clone().all(|cell| cell.text().is_empty()) {
            return Ok(());
        }
        ensure!(
            self.ends.last().is_none_or(|(last, _)| (*last as usize) < number),
            "row {number} is out of order; save the file again"
        );
        for cell in cells {
            let kind = match cell {
                Cell::Text(_) => "t",
                Cell::Number(_) => "n",
                Cell::Error(_) => "e",
            };
            // Gaps, merged cells and shared strings take no room in a file.
            let length = self.packed.len() + cell.text().len() + 2;
            ensure!(
                length as u64 <= MAX_UNPACKED,
                "at row {number}, it is over the limit of {} MiB in memory; split it",
                MAX_UNPACKED / MIB
            );
            // Left to double by itself, it could take nearly twice the limit.
            self.packed.reserve_exact(length.next_power_of_two() - self.packed.len());
            self.packed.push_str(kind);
            match cell.text().as_bytes().contains(&0) {
                true => self.packed.extend(cell.text().split('\0')),
                false => self.packed.push_str(cell.text()),
            }
            self.packed.push('\0');
        }
        self.ends.push((number as u32, self.packed.len() as u32));
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Of the row with this number.
    pub fn cells_of(&self, number: usize) -> Vec<Cell<'_>> {
        let index = self.ends.partition_point(|(other, _)| (*other as usize) < number);
        self.rows(index).next().unwrap_or_default().1
    }

    /// From the row with this index on.
    pub fn rows(&self, first: usize) -> impl Iterator<Item = Row<'_>> + Clone {
        (first..self.len()).map(|index| {
            let start = index.checked_sub(1).map_or(0, |before| self.ends[before].1);
            let (number, end) = self.ends[index];
            let (mut rest, mut cells) = (&self.packed[start as usize..end as usize], Vec::new());
            // Cells are too short for `split` to pay.
            while let Some(length) = rest.bytes().position(|byte| byte == 0) {
                cells.push(match (rest.as_bytes()[0], &rest[1..length]) {
                    (b'n', text) => Cell::Number(text),
                    (b'e', text) => Cell::Error(text),
                    (_, text) => Cell::Text(text),
                });
                rest = &rest[length + 1..];
            }
            (number as usize, cells)
        })
    }
}

/// None for a file with nothing in it.
pub fn read(request: &ask::Import, destination: &Destination) -> Result<Option<Sheet>> {
    let bytes = files::read_or_uploaded(&request.path, request.content.as_deref(), MAX_FILE)?;
    let ending = request.path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let sheet = match ending.as_str() {
        "xlsx" | "xlsm" => workbook::read(&bytes, request, destination),
        "xls" | "xlsb" | "ods" | "numbers" => {
            Err(anyhow!("this format is not read; save it as .xlsx or CSV"))
        }
        _ => {
            let score = |sheet: &Sheet| destination.best_row(sheet).1;
            delimited::read(&bytes, request.encoding.as_deref(), request.quotes, &score)
        }
    };
    Ok(Some(sheet.with_context(|| request.path.display().to_string())?)
        .filter(|sheet| sheet.len() > 0))
}

/// For a table whose columns are not known yet.
pub fn read_unnamed(path: &std::path::Path) -> Result<Sheet> {
    // The right separator gives many rows the same number of cells.
    let regularity = |sheet: &Sheet| {
        let widths = sheet.rows(0).map(|(_, cells)| cells.len());
        let widest = widths.clone().max().unwrap_or(1);
        widths.filter(|width| *width == widest).count() * (widest - 1)
    };
    delimited::read(&files::read(path, MAX_FILE)?, None, None, &regularity)
}
