//! Limits on what may be spent with nobody's approval.

use anyhow::Result;
use jiff::ToSpan;
use jiff::tz::TimeZone;
use rust_decimal::Decimal;

use super::Written;
use crate::domain::protocol::{Period, Time};
use crate::support::words::tr;
use crate::support::yaml::{Later, section};

section! {
    pub struct Budget {
        /// The budget's name.
        pub id: String,
        /// The most that may be spent.
        pub limit: Decimal,
        /// The calendar period, whose weeks begin on Monday.
        pub per: Period,
        /// Only what goes to this backend counts.
        pub backend: Option<Written>,
        /// Only what this skill or plan sends counts.
        pub skill: Option<Written>,
        /// An expression, such as the instance's supplier, whose every value has the whole limit.
        /// It reads only the instance's own row. Blanks share one limit, and what was spent before
        /// you wrote it counts as blank.
        pub each: Option<Written>,
    }
}

impl Budget {
    /// All that it means, and nothing of where it is written.
    pub fn meaning(&self) -> String {
        let [backend, skill] =
            [&self.backend, &self.skill].map(|name| name.as_ref().map(|name| &name.text));
        let each = self.each.as_ref().map_or("", |each| &each.text);
        format!("{} {} {} {backend:?} {skill:?}{each}", self.id, self.limit.normalize(), self.per)
    }
}

pub(super) fn read(nodes: &[Later<Budget>]) -> Vec<Budget> {
    let mut budgets: Vec<Budget> = Vec::new();
    for node in nodes {
        match node.value() {
            Some(budget) if budget.limit < Decimal::ZERO => {
                node.problem(tr!("`limit` cannot be below 0"))
            }
            Some(budget) if budgets.iter().any(|other| other.id == budget.id) => {
                node.problem(tr!("two budgets have the id `{id}`; rename one", id = budget.id));
            }
            budget => budgets.extend(budget),
        }
    }
    budgets
}

/// When the period that holds `now` begins, and when the next does. A week begins on Monday.
pub fn period_around(now: Time, per: Period, zone: &TimeZone) -> Result<(Time, Time)> {
    let today = now.in_zone(zone).date();
    let (first, length) = match per {
        Period::Day => (today, 1.day()),
        Period::Week => {
            (today.checked_sub(today.weekday().to_monday_zero_offset().days())?, 1.week())
        }
        Period::Month => (today.first_of_month(), 1.month()),
        Period::Quarter => {
            (today.first_of_month().checked_sub(((today.month() - 1) % 3).months())?, 3.months())
        }
        Period::Year => (today.first_of_year(), 1.year()),
    };
    let start = |day: jiff::civil::Date| {
        anyhow::Ok(Time(day.to_zoned(zone.clone())?.timestamp().as_millisecond()))
    };
    Ok((start(first)?, start(first.checked_add(length)?)?))
}

#[test]
fn periods_follow_the_plants_calendar() {
    let zone = TimeZone::get("Europe/Berlin").unwrap();
    let time = |text| Time::typed(text, &zone).unwrap();
    // The clocks go forward on this Sunday.
    let around = |per| period_around(time("2026-03-28T23:30Z"), per, &zone).unwrap();
    assert_eq!(around(Period::Day), (time("2026-03-28T23:00Z"), time("2026-03-29T22:00Z")));
    assert_eq!(around(Period::Week), (time("2026-03-23"), time("2026-03-30")));
    assert_eq!(around(Period::Month), (time("2026-03-01"), time("2026-04-01")));
    assert_eq!(around(Period::Quarter), (time("2026-01-01"), time("2026-04-01")));
    assert_eq!(around(Period::Year), (time("2026-01-01"), time("2027-01-01")));
}
