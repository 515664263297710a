//! What an action is in a buyer's terms, and what has been spent.

use std::fmt;

use rust_decimal::Decimal;
use rust_decimal::RoundingStrategy::MidpointAwayFromZero;
use serde::{Deserialize, Serialize};
use serde_json::Number;

use super::{Fields, Outcome, Target, Time, named_enum, text_of};
use crate::support::words::{Text, text};

/// An exact number, such as a sum of money.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
)]
#[serde(into = "Number", try_from = "Number")]
#[schemars(with = "Number", inline)]
pub struct Amount(pub Decimal);

impl Amount {
    /// In the smallest unit that can be paid, by ISO 4217. A sum that would vanish stays as it is.
    pub fn payable(self, currency: &str) -> Self {
        const WHOLE: &str = "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX VND VUV XAF XOF XPF";
        const THOUSANDTHS: &str = "BHD IQD JOD KWD LYD OMR TND";
        let is_among =
            |codes: &str| codes.split(' ').any(|code| code.eq_ignore_ascii_case(currency));
        let decimals = match currency {
            "" => return self,
            _ if is_among(WHOLE) => 0,
            _ if is_among(THOUSANDTHS) => 3,
            _ => 2,
        };
        let rounded = self.0.round_dp_with_strategy(decimals, MidpointAwayFromZero);
        if rounded.is_zero() { self } else { Self(rounded) }
    }

    /// As in `1,134.50 EUR`.
    pub fn money(self, currency: &str) -> String {
        let digits = self.payable(currency).0.abs().normalize().to_string();
        let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
        let mut text = String::from(if self.0 < Decimal::ZERO { "-" } else { "" });
        for (place, digit) in whole.chars().enumerate() {
            if place > 0 && (whole.len() - place) % 3 == 0 {
                text.push(',');
            }
            text.push(digit);
        }
        if !fraction.is_empty() {
            text += &format!(".{fraction:0<2}");
        }
        format!("{text} {currency}").trim_end().to_owned()
    }

    pub fn days(self) -> Text {
        if self.0 < Decimal::ONE {
            let hours = (self.0 * Decimal::from(24)).round_dp(1).normalize();
            return text!("{hours} h", hours);
        }
        match self.0.round_dp(1).normalize() {
            days if days == Decimal::ONE => text!("1 day"),
            days => text!("{days} days", days),
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.normalize().fmt(f)
    }
}

impl From<Amount> for Number {
    fn from(amount: Amount) -> Self {
        amount.to_string().parse().expect("a decimal prints as a JSON number")
    }
}

impl TryFrom<Number> for Amount {
    type Error = rust_decimal::Error;

    fn try_from(number: Number) -> Result<Self, Self::Error> {
        number.as_str().parse().map(Self)
    }
}

/// Each is null where the contract does not say, or the data does not tell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Quote {
    /// The action in a buyer's words.
    pub summary: Option<Text>,
    pub cost: Option<Amount>,
    /// Days until it helps.
    pub lead_time: Option<Amount>,
}

impl Quote {
    /// For a skill that has no `says`.
    pub fn plain_summary(skill: &str, key: &str, inputs: &Fields) -> Text {
        let scalars = inputs.iter().filter(|(_, value)| !value.is_array() && !value.is_object());
        let values = scalars.map(|(name, value)| (name, text_of(value)));
        let values = values.filter(|(_, value)| value != key);
        let values = values.map(|(name, value)| format!("{name} {value}").into());
        Text::join(", ", [text!("{skill} for {key}", skill, key)].into_iter().chain(values))
    }

    /// Its cost and lead time, as far as they are known.
    pub fn terms(&self, currency: &str) -> Text {
        let sum = |cost: Amount| {
            if cost.0.is_zero() { text!("no charge") } else { cost.money(currency).into() }
        };
        let cost = self.cost.map(sum);
        Text::join(" · ", cost.into_iter().chain(self.lead_time.map(Amount::days)))
    }

    pub fn in_full(&self, currency: &str) -> Text {
        Text::join(" · ", self.summary.clone().into_iter().chain([self.terms(currency)]))
    }
}

/// Several quotes together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Outlay {
    pub runs: usize,
    /// Of those that have one. Null if none has.
    pub cost: Option<Amount>,
    /// How many have no cost.
    pub unpriced: usize,
    /// The mean of those that have one.
    pub lead_time: Option<Amount>,
}

/// Adds quotes up one by one, so that they need not be kept.
#[derive(Default)]
pub struct OutlaySum {
    runs: usize,
    cost: Sum,
    lead_time: Sum,
}

#[derive(Default)]
struct Sum {
    count: usize,
    total: Decimal,
}

impl OutlaySum {
    pub fn add(&mut self, quote: &Quote) {
        self.runs += 1;
        for (sum, amount) in [(&mut self.cost, quote.cost), (&mut self.lead_time, quote.lead_time)]
        {
            if let Some(Amount(amount)) = amount {
                *sum = Sum { count: sum.count + 1, total: sum.total.saturating_add(amount) };
            }
        }
    }

    pub fn outlay(&self) -> Outlay {
        let Self { runs, cost, lead_time } = self;
        let mean = lead_time.total.checked_div(lead_time.count.into());
        Outlay {
            runs: *runs,
            cost: (cost.count > 0).then_some(Amount(cost.total)),
            unpriced: runs - cost.count,
            lead_time: mean.map(|days| Amount(days.round_dp(2))),
        }
    }
}

impl Outlay {
    pub fn of<'q>(quotes: impl IntoIterator<Item = &'q Quote>) -> Self {
        let mut sum = OutlaySum::default();
        quotes.into_iter().for_each(|quote| sum.add(quote));
        sum.outlay()
    }

    /// A sum that leaves something out says so.
    pub fn total(&self, currency: &str) -> Text {
        match (self.cost, self.unpriced) {
            (cost, 0) => cost.unwrap_or_default().money(currency).into(),
            (None, _) => text!("no price"),
            (Some(cost), count) => {
                text!("{cost}, and {count} with no price", cost = cost.money(currency), count)
            }
        }
    }

    pub fn terms(&self, currency: &str) -> Text {
        Text::join(
            " · ",
            [self.total(currency)].into_iter().chain(self.lead_time.map(Amount::days)),
        )
    }
}

named_enum! {
    Period {
        Day = "day",
        Week = "week",
        Month = "month",
        Quarter = "quarter",
        Year = "year",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct BudgetStatus {
    /// For a budget with `each`, `ID/VALUE`.
    pub id: String,
    pub per: Period,
    pub limit: Amount,
    pub spent: Amount,
    /// Set if it is only for these.
    pub backend: Option<String>,
    pub skill: Option<String>,
}

impl BudgetStatus {
    /// By how much a further `cost` would pass the limit, if it would.
    pub fn passed_by(&self, cost: Amount) -> Option<Amount> {
        let by = self.spent.0 + cost.0 - self.limit.0;
        (by > Decimal::ZERO && cost.0 > Decimal::ZERO).then_some(Amount(by))
    }
}

/// A previewed run, as it is held against the budgets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Planned {
    pub target: Target,
    pub skill: String,
    pub cost: Amount,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Overspend {
    pub budget: String,
    pub by: Amount,
}

/// What keeps previewed runs from going, when they are taken together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Sums {
    pub overspent: Vec<Overspend>,
    /// A sentence for each order that would wait as a whole.
    pub waits: Vec<String>,
}

/// Instances whose runs would share one call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Bundle {
    /// What they agree on. Null for an instance whose skill has no `group`.
    pub group: Option<String>,
    pub targets: Vec<Target>,
}

/// A run whose action took effect, or may have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct SentRun {
    pub run: i64,
    pub key: String,
    pub skill: Option<String>,
    /// The order's.
    #[serde(default)]
    pub number: Option<String>,
    #[serde(flatten)]
    pub quote: Quote,
    pub at: Time,
    pub outcome: Outcome,
    pub actor: String,
    pub backends: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Total {
    pub group: String,
    #[serde(flatten)]
    pub outlay: Outlay,
}

#[test]
fn money_is_grouped_and_in_its_currencys_own_unit() {
    for (amount, currency, expected) in [
        ("0", "EUR", "0 EUR"),
        ("945.00", "EUR", "945 EUR"),
        ("1134.5", "EUR", "1,134.50 EUR"),
        ("-1234567", "EUR", "-1,234,567 EUR"),
        ("4.2879", "EUR", "4.29 EUR"),
        ("0.0035", "EUR", "0.0035 EUR"),
        ("100.50", "JPY", "101 JPY"),
        ("4.2879", "KWD", "4.288 KWD"),
        ("4.2879", "", "4.2879"),
    ] {
        assert_eq!(Amount(amount.parse().unwrap()).money(currency), expected);
    }
}
