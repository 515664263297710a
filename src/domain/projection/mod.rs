//! Looks ahead: textbook MRP, lot for lot and with no capacity, in exact decimals.
//!
//! It knows no table and no property. [`Course`] works out one part, and [`Plant`] passes what each
//! assembly must make down to its components.

mod course;
mod movements;
mod pegging;
mod plant;
#[cfg(test)]
mod tests;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

pub use course::Course;
pub use movements::movements;
pub use pegging::Pegging;
pub use plant::{Plant, Reading};

use crate::domain::protocol::Date;
use crate::support::words::Text;

pub const MAX_HORIZON: usize = 1000;
/// Of a bill of materials.
pub const MAX_LEVELS: usize = 100;
/// With ten decimals, sums of such quantities stay exact, so what was added can be taken off again.
const MAX_QUANTITY: i64 = 1_000_000_000_000_000;
const DECIMALS: u32 = 10;

/// Today is day 0, and the day `horizon` is the last that counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Period {
    pub today: Date,
    pub horizon: usize,
}

impl Period {
    /// A date in the past counts as today.
    pub fn day_of(self, date: Option<i32>) -> usize {
        date.map_or(0, |date| usize::try_from(date - self.today.0).unwrap_or(0))
    }

    pub fn date_of(self, day: usize) -> Date {
        Date(self.today.0 + day as i32)
    }
}

/// What a part's own rows say. The names are short, as every part is stored with them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    pub on_hand: Decimal,
    pub floor: Decimal,
    pub lead_time: usize,
    pub daily_use: Decimal,
    /// None if the projection names none.
    pub supply: Option<Vec<Dated>>,
    pub demand: Vec<Dated>,
}

/// A row of supply or demand, or a total.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Dated {
    /// As in a [`Date`]. A total may have none, and then counts as today's.
    #[serde(rename = "d")]
    pub date: Option<i32>,
    #[serde(rename = "q")]
    pub qty: Decimal,
    /// The key of its row; none for a total.
    #[serde(rename = "k")]
    pub key: Option<Box<str>>,
    #[serde(rename = "n", default, skip_serializing_if = "Option::is_none")]
    pub name: Option<Box<str>>,
    #[serde(rename = "s", default, skip_serializing_if = "Option::is_none")]
    pub supplier: Option<Box<str>>,
    /// Its place in the projection's `supply` or `demand`.
    #[serde(rename = "l")]
    pub list: usize,
}

impl Dated {
    pub fn title(&self) -> &str {
        self.name.as_deref().or(self.key.as_deref()).unwrap_or_default()
    }
}

/// An order in our own book that is not over.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Booked {
    pub run: i64,
    /// Below zero for what is cancelled, and still in the data.
    pub qty: Decimal,
    pub due: Option<i32>,
    pub number: Option<String>,
    pub supplier: Option<String>,
    /// Only then is it supply. Once the data shows it, the source's rows have it.
    pub is_awaited: bool,
}

/// A line of the bill of materials, seen from either end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line(pub String, pub Decimal);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// None for a component that has no row. The error says which figure is blank.
    pub figures: Option<Result<Figures, Text>>,
    pub orders: Vec<Booked>,
    pub components: Vec<Line>,
    /// Each with its own level in the bill, where the top is 0.
    pub assemblies: Vec<(Line, usize)>,
    /// What its assemblies take on each day from today on, up to the last that they take any.
    pub taken: Vec<Decimal>,
    /// The parts of the loop that it is in.
    pub in_loop: Option<String>,
}

impl Part {
    fn level(&self) -> usize {
        let above = self.assemblies.iter().map(|(_, level)| level + 1);
        above.max().filter(|_| self.in_loop.is_none()).unwrap_or(0).min(MAX_LEVELS)
    }
}

/// What making `qty` of an assembly takes of a component.
fn share(qty: Decimal, per: Decimal) -> Decimal {
    let most = Decimal::from(MAX_QUANTITY);
    qty.checked_mul(per).map_or(most, |share| share.clamp(-most, most).round_dp(DECIMALS))
}
