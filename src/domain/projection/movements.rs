//! A part's movements in their order, each with the level after it and its cause.

use rust_decimal::Decimal;

use super::{Course, Part, share};
use crate::domain::protocol::MovementKind::{self, *};
use crate::domain::protocol::{Advice, Amount, Movement};

/// `assembly` gives the course of a part that this one goes into.
pub fn movements(
    part: &Part,
    course: &Course,
    assembly: impl Fn(&str) -> Option<Course>,
) -> Vec<Movement> {
    let period = course.period;
    let mut all: Vec<(usize, MovementKind, Decimal, String, Option<Advice>)> =
        vec![(0, Stock, course.on_hand, String::new(), None)];
    for (supply, advice) in course.advice() {
        let kind = if supply.is_awaited { Awaited } else { Supply };
        all.push((supply.day, kind, supply.qty, supply.name.clone(), advice));
    }
    for row in part.figures.iter().flatten().flat_map(|figures| &figures.demand) {
        let day = Some(period.day_of(row.date)).filter(|day| *day <= period.horizon);
        all.extend(day.map(|day| (day, Demand, -row.qty, row.title().to_owned(), None)));
    }
    for (line, _) in &part.assemblies {
        for (day, qty) in assembly(&line.0).map(|above| above.starts()).unwrap_or_default() {
            all.push((day, Component, -share(qty, line.1), line.0.clone(), None));
        }
    }

    // Daily use is summed up to each day on which something else happens.
    let ahead = course.ahead();
    let turns = [ahead.short_in, ahead.out_in].into_iter().flatten().map(|day| day as usize);
    let days = all.iter().map(|one| one.0).chain(turns).chain([period.horizon]);
    let mut days = Vec::from_iter(days.filter(|day| *day <= period.horizon));
    days.sort_unstable();
    for pair in days.windows(2) {
        let used = course.daily_use * Decimal::from(pair[1] - pair[0]);
        all.push((pair[1], DailyUse, -used, String::new(), None));
    }

    all.retain(|(_, kind, qty, ..)| *kind == Stock || !qty.is_zero());
    all.sort_by_key(|one| one.0);
    let mut level = Decimal::ZERO;
    let movement = |(day, kind, qty, cause, advice): (usize, MovementKind, Decimal, String, _)| {
        level += qty;
        let (qty, level) = (Amount(qty.normalize()), Amount(level.normalize()));
        let cause = if cause.is_empty() { kind.to_string() } else { cause };
        Movement { date: period.date_of(day), qty, level, cause, kind, advice }
    };
    all.into_iter().map(movement).collect()
}
