//! The config's `projection`, compiled: how a part's rows give the figures that are projected.

use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;
use serde_json::Value;

use crate::domain::expr::{Expr, Scope, Shape, decimal_of};
use crate::domain::projection::{Dated, Figures, Line};
use crate::domain::protocol::{Calendar, text_of};
use crate::support::words::{Text, text};

pub const AHEAD: &str = "ahead";
/// In `ahead`, for the book of orders: by an order's number, the day that the source has for it.
pub const DUE_DATES: &str = "_due_dates";
/// There too: how much supply could fall away before something must be ordered.
pub const MARGIN: &str = "_margin";
/// In a related row: what that part's own demand takes of its stock.
pub const NEEDED: &str = "_needed";
pub const LATE_ORDER: &str = "late_order";

#[derive(Debug)]
pub struct Projection {
    pub object_type: String,
    pub on_hand: Expr,
    pub floor: Option<Expr>,
    pub lead_time: Option<Expr>,
    pub daily_use: Option<Expr>,
    pub horizon: usize,
    pub supply: Vec<Rows>,
    pub demand: Vec<Rows>,
    pub components: Option<Rows>,
    /// Reads the sum of the supply back from `ahead`.
    pub on_order: Expr,
}

#[derive(Debug)]
pub struct Rows {
    /// Gives a list of `[qty, date, name, supplier, parts of the key...]`.
    pub cells: Expr,
    /// The first two as they are written, for messages.
    pub qty: String,
    pub date: Option<String>,
    /// The type of its rows. None for a total.
    pub of: Option<String>,
}

/// What an expression may read of `ahead`.
pub fn ahead_shape() -> Shape {
    let numbers = ["need", "total", "late", "lacking", "spare", "short_in", "out_in", "on_order"];
    let dates = ["short_on", "out_on"].map(|name| (name, Shape::Text));
    let stops = ("stops", Shape::List(Box::new(Shape::Any)));
    let all = numbers.map(|name| (name, Shape::Number)).into_iter().chain(dates).chain([
        stops,
        (LATE_ORDER, Shape::Any),
        ("runs_out_first", Shape::Boolean),
    ]);
    Shape::Object(all.map(|(name, shape)| (name.to_owned(), shape)).collect())
}

impl Projection {
    /// All but that of `components`.
    pub fn of_figures(&self) -> impl Iterator<Item = &Expr> {
        let optional = [&self.floor, &self.lead_time, &self.daily_use].into_iter().flatten();
        let rows = self.supply.iter().chain(&self.demand).map(|rows| &rows.cells);
        optional.chain(rows).chain([&self.on_hand])
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.of_figures().chain(self.components.iter().map(|rows| &rows.cells))
    }

    /// A blank figure is never taken for zero.
    pub fn figures(&self, scope: &impl Scope, calendar: Calendar) -> Result<Figures, Text> {
        let number = |figure: &Option<Expr>| {
            figure.as_ref().map_or(Ok(Decimal::ZERO), |figure| figure.number(scope))
        };
        let dated = |lists: &[Rows]| {
            let mut all = Vec::new();
            for (list, rows) in lists.iter().enumerate() {
                all.extend(
                    rows.read(scope, calendar)?.into_iter().map(|row| Dated { list, ..row }),
                );
            }
            all.retain(|row| !row.qty.is_zero());
            all.shrink_to_fit();
            Ok::<_, Text>(all)
        };
        Ok(Figures {
            on_hand: self.on_hand.number(scope)?,
            floor: number(&self.floor)?,
            lead_time: number(&self.lead_time)?
                .ceil()
                .max(Decimal::ZERO)
                .to_u32()
                .unwrap_or(u32::MAX) as usize,
            daily_use: number(&self.daily_use)?,
            supply: Some(dated(&self.supply)?).filter(|_| !self.supply.is_empty()),
            demand: dated(&self.demand)?,
        })
    }

    pub fn components(&self, scope: &impl Scope) -> Result<Vec<Line>, Text> {
        let Some(rows) = &self.components else { return Ok(Vec::new()) };
        let line = |row: Dated| Some(Line(row.key?.into(), row.qty));
        Ok(rows.read(scope, Calendar::default())?.into_iter().filter_map(line).collect())
    }
}

impl Rows {
    fn read(&self, scope: &impl Scope, calendar: Calendar) -> Result<Vec<Dated>, Text> {
        let rows = self.cells.value(scope)?;
        let read = |cells: &Value| {
            let word =
                |value: &Value| Some(text_of(value)).filter(|text| !text.is_empty()).map(Box::from);
            let key = cells.as_array().and_then(|cells| cells.get(4..)).unwrap_or_default();
            let key = Vec::from_iter(key.iter().map(text_of)).join("/");
            let fault = |why: Text| if key.is_empty() { why } else { why.labelled(&key) };
            let blank = |name: &String| fault(text!("{name} is blank", name));
            let qty = decimal_of(&cells[0]).ok_or_else(|| blank(&self.qty))?.normalize();
            let date = self.date.as_ref().filter(|_| !qty.is_zero()).map(|name| {
                let value: Box<str> = word(&cells[1]).ok_or_else(|| blank(name))?;
                let date = calendar.date_in(&value).map(|date| date.0);
                date.ok_or_else(|| {
                    fault(text!("{name} is `{value}`, which is no date", name, value = &*value))
                })
            });
            let (date, name, supplier) = (date.transpose()?, word(&cells[2]), word(&cells[3]));
            Ok(Dated {
                date,
                qty,
                key: self.of.as_ref().map(|_| key.into()),
                name,
                supplier,
                list: 0,
            })
        };
        rows.as_array().into_iter().flatten().map(read).collect()
    }
}
