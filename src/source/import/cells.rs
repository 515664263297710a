//! Turns the cells under the header into typed rows.

use serde_json::Value;

use super::dates::DateStyle;
use super::header::{Header, Matched};
use super::numbers::NumberStyle;
use super::sheet::{Cell, Row, Sheet};
use super::workbook::NO_VALUE;
use crate::bkn::Kind;
use crate::clock;
use crate::expr::{json_number, parse_decimal};
use crate::protocol::{Dash, Fields, ask};

/// Knows how the file as a whole spells what a single cell leaves open.
pub struct Converter<'c> {
    header: &'c Header,
    separator: Option<u8>,
    numbers: NumberStyle,
    dates: DateStyle,
    dash: Option<Dash>,
    /// How many cells a row may have.
    width: usize,
}

/// The rows under the header. Exports that were pasted together repeat it.
pub fn body<'s>(sheet: &'s Sheet, header: &'s Header) -> impl Iterator<Item = Row<'s>> + Clone {
    sheet.rows(header.body).filter(|(_, cells)| !cells.iter().map(Cell::text).eq(&header.cells))
}

impl<'c> Converter<'c> {
    pub fn new(sheet: &Sheet, header: &'c Header, request: &ask::Import) -> Self {
        let typed = |wanted: fn(Kind) -> bool| {
            body(sheet, header).flat_map(move |(_, cells)| {
                let columns =
                    header.columns.iter().filter(move |column| wanted(column.property.kind));
                columns.filter_map(move |column| match cells.get(column.position) {
                    Some(Cell::Text(text)) => Some(*text),
                    _ => None,
                })
            })
        };
        Self {
            header,
            separator: sheet.separator,
            numbers: NumberStyle::of(typed(Kind::is_number), request.decimal, sheet.separator),
            dates: DateStyle::of(typed(|kind| matches!(kind, Kind::Date | Kind::DateTime))),
            dash: request.dash,
            width: allowed_width(sheet, header),
        }
    }

    /// The row's key alone, if it can be read.
    pub fn key(&self, cells: &[Cell]) -> Option<Fields> {
        let keys = self.header.columns.iter().filter(|column| column.is_key);
        keys.map(|own| {
            Some((own.property.name.clone(), self.value(cells.get(own.position), own).ok()?))
        })
        .collect()
    }

    /// The error lists all that is wrong with it.
    pub fn row(&self, cells: &[Cell]) -> Result<Fields, Vec<String>> {
        if let Some(fault) = self.separator.and_then(|_| self.misfit(cells)) {
            return Err(vec![fault]);
        }
        // A line that stops short says nothing of its last columns, so they are not blanked.
        let is_given = |column: &&Matched| {
            column.is_key || self.separator.is_none() || column.position < cells.len()
        };
        let (mut row, mut faults) = (Fields::new(), Vec::new());
        for column in self.header.columns.iter().filter(is_given) {
            match self.value(cells.get(column.position), column) {
                Ok(value) => drop(row.insert(column.property.name.clone(), value)),
                Err(fault) => {
                    faults.push(format!("column `{}`: {fault}", self.header.cells[column.position]))
                }
            }
        }
        if faults.is_empty() { Ok(row) } else { Err(faults) }
    }

    /// Cells may have slipped a column.
    fn misfit(&self, cells: &[Cell]) -> Option<String> {
        let named =
            self.header.cells.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let filled =
            cells.iter().rposition(|cell| !cell.text().is_empty()).map_or(0, |last| last + 1);
        let may_have_split = self.separator == Some(b',') && has_split_number(cells);
        if filled > self.header.cells.len()
            || cells.len() > self.width
            || (may_have_split && filled > named)
        {
            let count = cells.len();
            Some(format!(
                "it has {count} cells, and the header {named}; put quotes around a value that holds the separator, \
                 such as \"1,200\", or remove the separator at the row's end"
            ))
        } else if cells.len() == 1 && named > 1 {
            Some(format!(
                "it has one cell, and the header {named}; complete the row, or remove it if it is a note"
            ))
        } else {
            None
        }
    }

    fn value(&self, cell: Option<&Cell>, column: &Matched) -> Result<Value, String> {
        let (kind, text) = (column.property.kind, cell.map_or("", Cell::text));
        if kind.is_number() && is_dash(text) && !column.is_key {
            return match self.dash {
                Some(Dash::Zero) => Ok(0.into()),
                Some(Dash::Blank) => Ok(Value::Null),
                None => Err(format!(
                    "`{text}` could mean 0 or no value; say which with --dash zero or --dash blank"
                )),
            };
        }
        if text.is_empty()
            || text == "NULL"
            || text == "\\N"
            || (kind != Kind::Text && stands_for_nothing(text))
        {
            return if column.is_key {
                Err("the key is blank; fill it in or remove the row".to_owned())
            } else {
                Ok(Value::Null)
            };
        }
        match (kind, cell) {
            (_, Some(Cell::Error(NO_VALUE))) => Err(
                "its formula has no saved value; open the workbook in a spreadsheet, and save it"
                    .to_owned(),
            ),
            (_, Some(Cell::Error(_))) => {
                Err(format!("the cell shows the error {text}; mend its formula"))
            }
            (Kind::Integer | Kind::Decimal, cell) => {
                let number = match cell {
                    Some(Cell::Number(_)) => {
                        parse_decimal(text).ok_or_else(|| format!("{text} is too large"))?
                    }
                    _ => self.numbers.read(text)?,
                };
                if kind == Kind::Integer && !number.is_integer() {
                    return Err(format!("`{text}` is not a whole number"));
                }
                Ok(json_number(number).into())
            }
            (Kind::Boolean, _) => Kind::boolean(text).map(Value::Bool).ok_or_else(|| {
                format!("`{text}` is neither true nor false; write true, false, 1 or 0")
            }),
            (Kind::Date | Kind::DateTime, _) => {
                let text = self.dates.read(text)?;
                let instant =
                    if column.is_instant { clock::instant(&text) } else { text.parse().ok() };
                Ok(instant
                    .filter(|_| kind == Kind::DateTime && (column.is_instant || !column.is_key))
                    .map_or(text, |own| own.to_string())
                    .into())
            }
            (Kind::Json, _) => {
                serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))
            }
            (Kind::Other, Some(Cell::Number(_))) => Ok(Kind::Decimal.adopt(text.into())),
            (Kind::Text | Kind::Other, _) => Ok(text.into()),
        }
    }
}

/// The header's, unless every row ends in further separators and one of them cannot be a split number.
fn allowed_width(sheet: &Sheet, header: &Header) -> usize {
    let rows = body(sheet, header).filter(|(_, cells)| cells.len() > 1);
    let width = rows.clone().next().map_or(0, |(_, cells)| cells.len());
    let is_habit = width > header.cells.len()
        && rows.clone().all(|(_, cells)| cells.len() >= width)
        && rows.clone().any(|(_, cells)| !has_split_number(&cells));
    if is_habit { width } else { header.cells.len() }
}

/// Two cells that could be `1,200` with no quotes.
fn has_split_number(cells: &[Cell]) -> bool {
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit()).then_some(text.len());
    cells.windows(2).any(|pair| {
        let (head, tail) = (pair[0].text().trim_start_matches(['-', '(']), pair[1].text());
        let tail = tail.split(['.', ')', '-']).next().unwrap_or_default();
        matches!(digits(head), Some(1..=3)) && !head.starts_with('0') && digits(tail) == Some(3)
    })
}

/// Excel's accounting formats show zero so.
fn is_dash(text: &str) -> bool {
    ["-", "–", "—", "－"].contains(&text)
}

pub fn stands_for_nothing(text: &str) -> bool {
    is_dash(text) || ["null", "n/a", "na"].iter().any(|word| word.eq_ignore_ascii_case(text))
}
