//! Turns the cells under the header into typed rows.

use serde_json::Value;

use super::dates::DateStyle;
use super::header::{Header, Matched};
use super::numbers::NumberStyle;
use super::sheet::{Cell, Sheet};
use crate::bkn::Kind;
use crate::expr::{json_number, parse_decimal};
use crate::protocol::{DecimalMark, Fields};

/// Something found in a row, with the row's number.
type ByRow<T> = Vec<(usize, T)>;

/// How the file as a whole spells what a single cell leaves open.
struct Styles {
    numbers: NumberStyle,
    dates: DateStyle,
}

/// The sound rows, and what is wrong with the others.
pub fn convert(
    sheet: &Sheet,
    header: &Header,
    mark: Option<DecimalMark>,
) -> (ByRow<Fields>, ByRow<String>) {
    // Exports that were pasted together repeat the header.
    let body: Vec<_> = sheet
        .rows
        .iter()
        .skip(header.index + 1)
        .filter(|(_, cells)| *cells != header.cells)
        .collect();
    let typed = |wanted: fn(Kind) -> bool| -> Vec<&str> {
        let columns = header.columns.iter().filter(|column| wanted(column.property.kind));
        let cells = columns
            .flat_map(|column| body.iter().filter_map(|(_, cells)| cells.get(column.position)));
        cells.filter(|cell| matches!(cell, Cell::Text(_))).map(Cell::text).collect()
    };
    let styles = Styles {
        numbers: NumberStyle::of(&typed(Kind::is_number), mark, sheet.separator),
        dates: DateStyle::of(&typed(|kind| matches!(kind, Kind::Date | Kind::DateTime))),
    };

    let (mut rows, mut errors) = (Vec::new(), Vec::new());
    for (number, cells) in body {
        if let Some(fault) = misfit(cells, header).filter(|_| sheet.separator.is_some()) {
            errors.push((*number, fault));
            continue;
        }
        let (mut row, errors_before) = (Fields::new(), errors.len());
        // A line that stops short says nothing of its last columns, so they are not blanked.
        let is_given = |column: &&Matched| {
            column.is_key || sheet.separator.is_none() || column.position < cells.len()
        };
        for column in header.columns.iter().filter(is_given) {
            match value(cells.get(column.position), column, &styles) {
                Ok(value) => drop(row.insert(column.property.name.clone(), value)),
                Err(fault) => errors.push((
                    *number,
                    format!("column `{}`: {fault}", header.cells[column.position].text()),
                )),
            }
        }
        if errors.len() == errors_before {
            rows.push((*number, row));
        }
    }
    (rows, errors)
}

/// Cells may have slipped a column, or the line may be a footer.
fn misfit(cells: &[Cell], header: &Header) -> Option<String> {
    let width = |cells: &[Cell]| {
        cells.iter().rposition(|cell| !cell.text().is_empty()).map_or(0, |last| last + 1)
    };
    let expected = width(&header.cells);
    if width(cells) > header.cells.len() {
        Some(format!(
            "it has {} cells, and the header {expected}; put quotes around a value that holds the separator",
            width(cells)
        ))
    } else if cells.len() == 1 && expected > 1 {
        Some(format!(
            "it has one cell, and the header {expected}; complete the row, or remove it if it is a note"
        ))
    } else {
        None
    }
}

fn value(cell: Option<&Cell>, column: &Matched, styles: &Styles) -> Result<Value, String> {
    let (kind, text) = (column.property.kind, cell.map_or("", Cell::text));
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
        (_, Some(Cell::Error(_))) => {
            Err(format!("the cell shows the error {text}; mend its formula"))
        }
        (Kind::Integer | Kind::Decimal, cell) => {
            let number = match cell {
                Some(Cell::Number(_)) => {
                    parse_decimal(text).ok_or_else(|| format!("{text} is too large"))?
                }
                _ => styles.numbers.read(text)?,
            };
            if kind == Kind::Integer && !number.is_integer() {
                return Err(format!("`{text}` is not a whole number"));
            }
            Ok(json_number(number).into())
        }
        (Kind::Boolean, _) => Kind::boolean(text).map(Value::Bool).ok_or_else(|| {
            format!("`{text}` is neither true nor false; write true, false, 1 or 0")
        }),
        (Kind::Date | Kind::DateTime, _) => styles.dates.read(text).map(Value::String),
        (Kind::Json, _) => {
            serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))
        }
        (Kind::Other, Some(Cell::Number(_))) => Ok(Kind::Decimal.adopt(text.into())),
        (Kind::Text | Kind::Other, _) => Ok(text.into()),
    }
}

pub fn stands_for_nothing(text: &str) -> bool {
    ["null", "n/a", "na", "-", "—"].contains(&text.to_lowercase().as_str())
}
