//! Dates as people write them, rewritten as ISO 8601.

use jiff::civil::{Date, Time};

use crate::domain::protocol::{Choice, DateOrder, Fault};
use crate::support::words::tr;

const CLEAR: [&str; 10] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y年%m月%d日",
    "%d.%m.%Y",
    "%d %b %Y",
    "%d-%b-%Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
];
const DAY_FIRST: [&str; 2] = ["%d/%m/%Y", "%d-%m-%Y"];
const MONTH_FIRST: [&str; 2] = ["%m/%d/%Y", "%m-%d-%Y"];
const TIMES: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];

/// Whether the file's unambiguous dates put the day first, the month first, or both.
pub struct DateStyle {
    day_first: bool,
    month_first: bool,
}

impl DateStyle {
    pub fn of<'t>(texts: impl IntoIterator<Item = &'t str>) -> Self {
        let mut style = Self { day_first: false, month_first: false };
        for day in texts.into_iter().map(|text| parts(text).0) {
            let (by_day, by_month) =
                (date(day, &DAY_FIRST).is_some(), date(day, &MONTH_FIRST).is_some());
            style.day_first |= by_day && !by_month;
            style.month_first |= by_month && !by_day;
        }
        style
    }

    pub fn told(order: DateOrder) -> Self {
        Self {
            day_first: order == DateOrder::DayFirst,
            month_first: order == DateOrder::MonthFirst,
        }
    }

    pub fn read(&self, text: &str) -> Result<String, Fault> {
        if text.parse::<jiff::Timestamp>().is_ok() {
            return Ok(text.to_owned());
        }
        let unreadable = || Fault::new(tr!("`{text}` is not a date; write it as 2026-01-31", text));
        let (day, time) = parts(text);
        let day = match (date(day, &CLEAR), date(day, &DAY_FIRST), date(day, &MONTH_FIRST)) {
            (Some(day), ..) | (_, Some(day), None) | (_, None, Some(day)) => day,
            (_, Some(day), Some(other))
                if day == other || (self.day_first && !self.month_first) =>
            {
                day
            }
            (_, _, Some(day)) if self.month_first && !self.day_first => day,
            (_, Some(day), Some(other)) => {
                let cause = tr!("`{text}` could mean {one} or {other}", text, one = day, other);
                let orders = [DateOrder::DayFirst, DateOrder::MonthFirst];
                return Err(Fault::new(cause).settled_by(orders.map(Choice::Dates)));
            }
            (None, None, None) => return Err(unreadable()),
        };
        if time.is_empty() {
            return Ok(day.to_string());
        }
        let time = TIMES
            .iter()
            .find_map(|pattern| Time::strptime(pattern, time).ok())
            .ok_or_else(unreadable)?;
        Ok(format!("{day} {time}"))
    }
}

/// The day, and the time of day if there is one.
fn parts(text: &str) -> (&str, &str) {
    let gap = text.find(':').and_then(|colon| text[..colon].rfind([' ', 'T']));
    gap.map_or((text, ""), |gap| (text[..gap].trim_end(), &text[gap + 1..]))
}

/// A year of two digits would leave even the order of the parts open, so it is not read.
fn date(text: &str, patterns: &[&str]) -> Option<Date> {
    patterns
        .iter()
        .find_map(|pattern| Date::strptime(pattern, text).ok().filter(|date| date.year() >= 1000))
}

#[test]
fn fuzz() {
    crate::support::fuzz::run(
        &[
            "2026-12-25T10:00:00+08:00",
            "25.12.2026 10:00",
            "12/25/26",
            "2026年12月25日",
            "25 Dec 2026",
        ],
        |text| DateStyle::of([text]).read(text),
    );
}
