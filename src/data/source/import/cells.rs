//! Turns the cells under the header into typed rows.

use std::sync::OnceLock;

use rust_decimal::Decimal;
use serde_json::Value;

use super::dates::DateStyle;
use super::header::{Constant, Header, Matched, Target};
use super::numbers::NumberStyle;
use super::sheet::{Cell, Row, Sheet};
use super::workbook::{NO_VALUE, PLACEHOLDER};
use super::{Stakes, currency};
use crate::data::source::bulk::Record;
use crate::domain::bkn::Kind;
use crate::domain::expr::{decimal_of, json_number, parse_decimal};
use crate::domain::protocol::{Blank, Choice, Dash, Fault, Fields, ask};
use crate::support::clock;
use crate::support::words::tr;

/// Knows how the file as a whole spells what a single cell leaves open.
pub struct Converter<'c> {
    header: &'c Header,
    separator: Option<u8>,
    numbers: NumberStyle,
    dates: DateStyle,
    request: &'c ask::Import,
    /// The workspace's or, if it has none, the first that the file names.
    currency: OnceLock<String>,
    /// The position of an ignored column that gives the currency of each row's prices.
    currency_column: Option<usize>,
    /// From `--set`.
    pub constants: Fields,
    /// A row with only the constants.
    template: Record,
    /// How many cells a row may have.
    width: usize,
}

/// The rows under the header. Exports that were pasted together repeat it.
pub fn body<'s>(sheet: &'s Sheet, header: &'s Header) -> impl Iterator<Item = Row<'s>> + Clone {
    sheet.rows(header.body).filter(|(_, cells)| !cells.iter().map(Cell::text).eq(&header.cells))
}

impl<'c> Converter<'c> {
    pub fn new(
        sheet: &Sheet,
        header: &'c Header,
        request: &'c ask::Import,
        stakes: &Stakes,
    ) -> Result<Self, Fault> {
        let typed = |wanted: fn(Kind) -> bool| {
            let has_any = header.columns.iter().any(|column| wanted(column.target.property.kind));
            body(sheet, header).take_while(move |_| has_any).flat_map(move |(_, cells)| {
                let columns =
                    header.columns.iter().filter(move |column| wanted(column.target.property.kind));
                columns.filter_map(move |column| match cells.get(column.position) {
                    Some(Cell::Text(text)) => Some(*text),
                    _ => None,
                })
            })
        };
        let is_date = |kind| matches!(kind, Kind::Date | Kind::DateTime);
        let is_currency =
            |name: &String| currency::is_heading(name) && header.ignored.contains(name);
        let mut converter = Self {
            header,
            separator: sheet.separator,
            numbers: NumberStyle::of(typed(Kind::is_number), request.decimal, sheet.separator),
            dates: request.dates.map_or_else(|| DateStyle::of(typed(is_date)), DateStyle::told),
            request,
            currency: match stakes.currency.trim() {
                "" => OnceLock::new(),
                label => label.to_owned().into(),
            },
            currency_column: header.cells.iter().position(is_currency),
            constants: Fields::new(),
            template: Record::new(),
            width: allowed_width(sheet, header),
        };
        for Constant { target, text } in &header.constants {
            // What is typed has a decimal point, whatever the file has.
            let cell = parse_decimal(text).map_or(Cell::Text(text), |_| Cell::Number(text));
            let name = &target.property.name;
            let value = converter.value(Some(&cell), target);
            let Some(value) = value.ok().filter(|value| !value.is_null()) else {
                return Err(tr!("`{text}` cannot be the constant for `{name}`", text, name).into());
            };
            converter.constants.insert(name.clone(), value);
        }
        let constant = |target: &Target| converter.constants.get(&target.property.name).cloned();
        converter.template = header.targets().map(constant).collect();
        Ok(converter)
    }

    /// The row's key and constants alone, if the key can be read.
    pub fn key(&self, cells: &[Cell]) -> Option<Record> {
        let mut key = self.template.clone();
        for (Matched { position, target }, value) in self.header.columns.iter().zip(&mut key) {
            if target.is_key && value.is_none() {
                *value = Some(self.value(cells.get(*position), target).ok()?);
            }
        }
        Some(key)
    }

    pub fn amount(&self, cells: &[Cell], column: &Matched) -> Option<Decimal> {
        decimal_of(&self.value(cells.get(column.position), &column.target).ok()?)
    }

    /// The error lists all that is wrong with it.
    pub fn row(&self, cells: &[Cell]) -> Result<Record, Vec<Fault>> {
        if let Some(cause) = self.separator.and_then(|_| self.misfit(cells)) {
            return Err(vec![cause.into()]);
        }
        // A line that stops short says nothing of its last columns, so they are not blanked.
        let is_given = |(column, _): &(&Matched, _)| {
            column.target.is_key || self.separator.is_none() || column.position < cells.len()
        };
        let (mut row, mut faults) = (self.template.clone(), Vec::new());
        for (column, place) in self.header.columns.iter().zip(&mut row).filter(is_given) {
            match self.cell(cells, column) {
                Ok(value) => *place = Some(value),
                Err(fault) => faults.push(fault.in_column(&self.header.cells[column.position])),
            }
        }
        if faults.is_empty() { Ok(row) } else { Err(faults) }
    }

    /// The value of a cell, if it agrees with its column's constant and is in the right currency.
    fn cell(&self, cells: &[Cell], column: &Matched) -> Result<Value, Fault> {
        let (cell, target) = (cells.get(column.position), &column.target);
        let text = cell.map_or("", Cell::text);
        if let Some(constant) = self.constants.get(&target.property.name) {
            if !text.is_empty() && self.value(cell, target)? != *constant {
                return Err(tr!("`{text}` is not the constant {constant}", text, constant).into());
            }
            return Ok(constant.clone());
        }
        let value = self.value(cell, target)?;
        if value.is_number() {
            let beside = self.currency_column.filter(|_| target.is_price);
            let beside = beside.and_then(|at| cells.get(at)).map(Cell::text);
            // `Value in local currency` holds sums, not the names of currencies.
            let is_name = |text: &&str| !text.is_empty() && !text.contains(char::is_numeric);
            let mark = currency::split(text).1.or(beside.filter(is_name));
            self.check_currency(mark, column)?;
        }
        Ok(value)
    }

    pub fn check_heading(&self, column: &Matched) -> Result<(), Fault> {
        let mark = currency::in_header(&self.header.cells[column.position]);
        self.check_currency(mark.filter(|_| column.target.property.kind.is_number()), column)
    }

    /// A column that is named for a currency, such as `price_usd`, is in that one.
    fn check_currency(&self, mark: Option<&str>, column: &Matched) -> Result<(), Fault> {
        let Some(mark) = mark else { return Ok(()) };
        let name = column.target.property.name.to_uppercase();
        let expected = currency::in_header(&name)
            .unwrap_or_else(|| self.currency.get_or_init(|| mark.to_owned()));
        let mut accepted = self.request.currency.iter().map(String::as_str).chain([expected]);
        if accepted.any(|other| currency::agree(mark, other)) {
            return Ok(());
        }
        let cause =
            tr!("it is in {mark}, not in {expected}, and nothing is converted", mark, expected);
        let heading = self.header.cells[column.position].clone();
        Err(Fault::new(cause).settled_by([Choice::Skip(heading), Choice::Currency(mark.into())]))
    }

    /// Cells may have slipped a column.
    fn misfit(&self, cells: &[Cell]) -> Option<String> {
        let named = self.header.width();
        let filled =
            cells.iter().rposition(|cell| !cell.text().is_empty()).map_or(0, |last| last + 1);
        let may_have_split = || self.separator == Some(b',') && has_split_number(cells);
        if filled > self.header.cells.len()
            || cells.len() > self.width
            || (filled > named && may_have_split())
        {
            let count = cells.len();
            Some(tr!(
                "it has {count} cells, and the header {named}; put quotes around a value that holds the separator, \
                 such as \"1,200\", or remove the separator at the row's end",
                count,
                named
            ))
        } else if cells.len() == 1 && named > 1 {
            Some(tr!(
                "it has one cell, and the header {named}; complete the row, or remove it if it is a note",
                named
            ))
        } else {
            None
        }
    }

    fn value(&self, cell: Option<&Cell>, column: &Target) -> Result<Value, Fault> {
        let (kind, text) = (column.property.kind, cell.map_or("", Cell::text));
        // Most cells of a large file end here.
        if kind.is_number()
            && let Ok(whole) = text.parse::<i64>()
        {
            return Ok(whole.into());
        }
        let bare = if kind.is_number() { currency::split(text).0 } else { text.into() };
        if kind.is_number() && is_dash(&bare) && !column.is_key {
            match self.request.dash {
                Some(Dash::Zero) => return Ok(0.into()),
                Some(Dash::Blank) => {}
                None => {
                    let cause = tr!("`{text}` could mean 0 or no value", text);
                    let meanings = [Dash::Zero, Dash::Blank].map(Choice::Dash);
                    return Err(Fault::new(cause).settled_by(meanings));
                }
            }
        }
        if text.is_empty()
            || text == "NULL"
            || text == "\\N"
            || (kind != Kind::Text && stands_for_nothing(&bare))
        {
            let is_amount = column.is_figure && kind.is_number();
            return match self.request.blank {
                _ if column.is_key => {
                    Err(tr!("the key is blank; fill it in or remove the row").into())
                }
                Some(Blank::Zero) if is_amount => Ok(0.into()),
                _ => Ok(Value::Null),
            };
        }
        match (kind, cell) {
            (_, Some(Cell::Error(NO_VALUE | PLACEHOLDER))) => {
                let cause = tr!(
                    "its formula has no saved value, or only a 0 in place of one; recalculate the workbook in a spreadsheet, and save it"
                );
                Err(Fault::new(cause)
                    .settled_by((text == PLACEHOLDER).then_some(Choice::TrustFormulas)))
            }
            (_, Some(Cell::Error(_))) => {
                Err(tr!("the cell shows the error {text}; mend its formula", text).into())
            }
            (Kind::Integer | Kind::Decimal, cell) => {
                let number = match cell {
                    Some(Cell::Number(_)) => {
                        parse_decimal(text).ok_or_else(|| tr!("{text} is too large", text))?
                    }
                    _ => self.numbers.read(&bare)?,
                };
                if kind == Kind::Integer && !number.is_integer() {
                    return Err(tr!("`{text}` is not a whole number", text).into());
                }
                Ok(json_number(number).into())
            }
            (Kind::Boolean, _) => Kind::boolean(text).map(Value::Bool).ok_or_else(|| {
                tr!("`{text}` is neither true nor false; write true, false, 1 or 0", text).into()
            }),
            (Kind::Date | Kind::DateTime, _) => {
                let text = self.dates.read(text)?;
                let instant =
                    if column.is_instant { clock::instant(&text) } else { text.parse().ok() };
                Ok(instant
                    .filter(|_| kind == Kind::DateTime && (column.is_instant || !column.is_key))
                    .map_or(text, |instant| instant.to_string())
                    .into())
            }
            (Kind::Json, _) => serde_json::from_str(text)
                .map_err(|error| tr!("it is not JSON: {error}", error).into()),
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
