//! Orders as a buyer sees them, and the calendar that their dates go by.

use std::time::Duration;

use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;
use serde::{Deserialize, Serialize};

use super::{
    Advice, Amount, Attention, Date, Outcome, PlannedCall, RunRecord, Target, Time, millis,
    named_enum,
};
use crate::support::clock;
use crate::support::words::{Text, tr};

const MAX_DAYS: i64 = 1_000_000;

named_enum! {
    OrderStatus {
        /// Sent, and not in the data yet.
        Awaited = "awaited",
        Open = "open",
        /// In the data, and past its due date with some still to come.
        Late = "late",
        Received = "received",
        Cancelled = "cancelled",
    }
}

named_enum! {
    ChangeKind {
        Cancel = "cancel",
        Amend = "amend",
        Chase = "chase",
        /// A person's word that it has arrived.
        Receive = "receive",
        /// By an action whose contract `rushes`.
        Rush = "rush",
    }
}

named_enum! {
    /// Each puts the most overdue first, within its groups.
    #[derive(Default)]
    OrderGrouping {
        #[default]
        None = "none",
        Order = "order",
        Supplier = "supplier",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct OrderRecord {
    /// The run that placed it. Null for one of the source's own.
    pub run: Option<i64>,
    pub key: String,
    pub number: Option<String>,
    pub qty: Amount,
    /// A date, as in `2027-01-31`.
    pub due: Option<String>,
    pub cost: Option<Amount>,
    pub status: OrderStatus,
    /// What is still to come.
    pub left: Amount,
    pub days_late: i64,
    pub attention: Option<Attention>,
    pub supplier: Option<String>,
    pub object_type: String,
    pub name: String,
    pub skill: Option<String>,
    /// Of its run. It is `unknown` while nobody knows whether the order was placed.
    pub outcome: Option<Outcome>,
    pub placed_at: Option<Time>,
    pub due_at: Option<Time>,
    /// The latest run that changed it or tried to.
    pub changed_by: Option<i64>,
    /// By the projection.
    pub advice: Option<Advice>,
    /// Its run, or else a number below zero.
    pub id: i64,
}

impl OrderRecord {
    pub fn target(&self) -> Target {
        Target::new(&self.object_type, &self.key)
    }

    pub fn is_over(&self) -> bool {
        matches!(self.status, OrderStatus::Received | OrderStatus::Cancelled)
    }

    /// With what is left of it, once some has arrived.
    pub fn quantity(&self) -> String {
        match self.is_over() || self.left == self.qty {
            true => self.qty.to_string(),
            false => tr!("{left} of {qty}", left = self.left, qty = self.qty),
        }
    }

    /// What its status does not say.
    pub fn remark(&self) -> Option<String> {
        match (self.days_late, self.attention) {
            _ if self.outcome.is_some_and(|outcome| !outcome.is_done()) => {
                Some(tr!("its call is in doubt"))
            }
            (1, _) => Some(tr!("1 day late")),
            (days @ 2.., _) => Some(tr!("{days} days late", days)),
            (_, Some(_)) => Some(tr!("not in the data")),
            _ => None,
        }
    }

    /// Its number, or else its run's.
    pub fn title(&self) -> String {
        self.number.clone().unwrap_or_else(|| format!("#{}", self.id))
    }
}

/// What a change did, or would do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct OrderChange {
    /// The order as it is now, and then any that has taken its place.
    pub orders: Vec<OrderRecord>,
    /// Each step in a buyer's words, with its call if it has one.
    pub steps: Vec<(Text, Option<PlannedCall>)>,
    /// None for a dry run.
    pub runs: Vec<RunRecord>,
    /// Pass it as `expect`, and these very steps are taken or none.
    pub fingerprint: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Calendar {
    /// Only a simulated plant has days that are shorter than the clock's.
    pub day: Duration,
    /// When its dates part from the clock's.
    pub since: Time,
}

impl Default for Calendar {
    fn default() -> Self {
        Self { day: Duration::from_hours(24), since: Time(0) }
    }
}

impl Calendar {
    /// The workspace's.
    pub fn current() -> Self {
        let (day, since) = clock::day();
        Self { day, since: Time(since) }
    }

    fn is_real(self) -> bool {
        self.day == Self::default().day
    }

    pub fn date(self, time: Time) -> Date {
        let on_the_clock = |time: Time| Date::of(time.in_zone(&clock::zone()).date());
        if self.is_real() {
            return on_the_clock(time);
        }
        let days = (time.0 - self.since.0).div_euclid(millis(self.day).max(1));
        Date(on_the_clock(self.since).0 + days.clamp(-MAX_DAYS, MAX_DAYS) as i32)
    }

    /// A date as it stands, or else the day on which an instant falls.
    pub fn date_in(self, text: &str) -> Option<Date> {
        match text.parse::<jiff::Timestamp>().ok().filter(|_| text.len() > 10) {
            Some(instant) => Some(self.date(Time(instant.as_millisecond()))),
            None => text.trim().parse().ok().or_else(|| with_year_first(text)).map(Date::of),
        }
    }

    pub fn start_of(self, date: Date) -> Time {
        if self.is_real() {
            let start = date.civil().to_zoned(clock::zone());
            return Time(start.map_or(i64::MAX, |start| start.timestamp().as_millisecond()));
        }
        let days = i64::from(date.0 - self.date(self.since).0);
        Time(self.since.0.saturating_add(days.saturating_mul(millis(self.day))))
    }

    /// None if it is below zero, or beyond all reason.
    pub fn span(self, days: Decimal) -> Option<Duration> {
        let days = Some(days).filter(|days| *days <= Decimal::from(36_500))?;
        Some(Duration::from_millis((days * Decimal::from(millis(self.day))).to_u64()?))
    }

    pub fn days_between(self, from: Time, to: Time) -> Decimal {
        Decimal::from(to.0.saturating_sub(from.0)) / Decimal::from(millis(self.day).max(1))
    }

    /// When the next day begins. An order is late from the day after it was due.
    pub fn day_after(self, time: Time) -> Time {
        self.start_of(Date(self.date(time).0 + 1))
    }

    pub fn days_late(self, due: Time, now: Time) -> i64 {
        let days = self.days_between(self.day_after(due), now).floor().to_i64();
        (days.unwrap_or_default() + 1).max(0)
    }
}

/// As in `2027/1/16` or `2027年1月16日`. With the year last, day and month could be either way round.
fn with_year_first(text: &str) -> Option<jiff::civil::Date> {
    let mut numbers = text.split(|c: char| !c.is_ascii_digit()).filter(|part| !part.is_empty());
    let year = numbers.next().filter(|year| year.len() == 4)?.parse().ok()?;
    jiff::civil::Date::new(year, numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?).ok()
}
