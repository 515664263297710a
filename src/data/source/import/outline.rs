//! Works out a table from a CSV file: its columns, their types and a key.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result};

use super::numbers::NumberStyle;
use super::sheet::{self, Cell, Sheet};
use super::{cells, dates::DateStyle, header::SEARCHED_ROWS, notes};
use crate::data::source::Column;
use crate::domain::bkn::Kind;
use crate::support::words::tr;

pub struct Outline {
    pub columns: Vec<Column>,
    sheet: Sheet,
    /// The index of its header.
    index: usize,
}

impl Outline {
    /// The first column is the key if no two rows share it.
    pub fn of(path: &Path) -> Result<Self> {
        let sheet = sheet::read_unnamed(path)?;
        let width = |cells: &[Cell]| cells.iter().filter(|cell| !cell.text().is_empty()).count();
        // A title above the header is narrower than it is.
        let top = sheet.rows(0).take(SEARCHED_ROWS).enumerate().collect::<Vec<_>>().into_iter();
        let (index, (_, header)) = top
            .rev()
            .max_by_key(|(_, (_, cells))| width(cells))
            .with_context(|| tr!("it is empty"))?;
        let mut columns = Vec::new();
        for (position, name) in
            header.iter().map(Cell::text).enumerate().filter(|(_, name)| !name.is_empty())
        {
            let body = sheet.rows(index + 1).filter(|(_, cells)| !notes::is_beside_data(cells));
            let texts: Vec<&str> =
                body.map(|(_, cells)| cells.get(position).map_or("", Cell::text)).collect();
            let mut seen = HashSet::new();
            let is_key = columns.is_empty()
                && texts.iter().all(|text| !text.is_empty() && seen.insert(*text));
            columns
                .push(Column { is_key, ..Column::new(name, kind_of(texts, sheet.separator), "") });
        }
        Ok(Self { columns, sheet, index })
    }

    /// The file, with its own separator and only these columns.
    pub fn with_only(&self, names: &[&str]) -> Result<String> {
        let separator = self.sheet.separator.unwrap_or(b',');
        let mut writer =
            csv::WriterBuilder::new().delimiter(separator).flexible(true).from_writer(Vec::new());
        let (_, header) = self.sheet.rows(self.index).next().unwrap_or_default();
        // A cell past the header's end stays, so that the import reports its row.
        let is_kept = |at: usize| header.get(at).is_none_or(|cell| names.contains(&cell.text()));
        for (_, cells) in self.sheet.rows(self.index) {
            let kept = cells.iter().enumerate().filter(|(at, _)| is_kept(*at));
            writer.write_record(kept.map(|(_, cell)| cell.text()))?;
        }
        Ok(String::from_utf8(writer.into_inner()?)?)
    }
}

fn kind_of(mut texts: Vec<&str>, separator: Option<u8>) -> Kind {
    texts.retain(|text| !text.is_empty() && !cells::stands_for_nothing(text));
    let numbers = NumberStyle::of(texts.iter().copied(), None, separator);
    let dates = DateStyle::of(texts.iter().copied());
    // A code such as 0123 would lose its zero.
    let is_code =
        |text: &str| text.starts_with('0') && text[1..].starts_with(|c: char| c.is_ascii_digit());
    let all =
        |fits: &dyn Fn(&str) -> bool| !texts.is_empty() && texts.iter().all(|text| fits(text));
    if all(&|text| !is_code(text) && numbers.could_read(text)) {
        Kind::Decimal
    } else if all(&|text| text.len() > 1 && Kind::boolean(text).is_some()) {
        Kind::Boolean
    } else if all(&|text| dates.read(text).is_ok()) {
        if all(&|text| !text.contains(':')) { Kind::Date } else { Kind::DateTime }
    } else {
        Kind::Text
    }
}
