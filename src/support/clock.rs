//! The workspace's time zone, and the one spelling of an instant: RFC 3339, in UTC.

use std::sync::{LazyLock, RwLock};
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

/// A process serves one workspace.
static ZONE: LazyLock<RwLock<(TimeZone, String)>> =
    LazyLock::new(|| RwLock::new(named(TimeZone::system())));

/// How far `SIGNALBOX_CLOCK_AHEAD` puts the clock forward, so that a simulation need not wait for days.
pub static AHEAD: LazyLock<Duration> = LazyLock::new(|| {
    let text = std::env::var("SIGNALBOX_CLOCK_AHEAD").unwrap_or_default();
    humantime::parse_duration(&text).unwrap_or_default()
});

/// Its length, and when the count of days begins, in milliseconds.
static DAY: RwLock<(Duration, i64)> = RwLock::new((Duration::from_hours(24), 0));

pub fn set_day(length: Duration, since: i64) {
    *DAY.write().unwrap_or_else(|error| error.into_inner()) = (length, since);
}

pub fn day() -> (Duration, i64) {
    *DAY.read().unwrap_or_else(|error| error.into_inner())
}

pub fn set_zone(zone: &TimeZone) {
    *ZONE.write().unwrap_or_else(|error| error.into_inner()) = named(zone.clone());
}

pub fn zone() -> TimeZone {
    ZONE.read().unwrap_or_else(|error| error.into_inner()).0.clone()
}

pub fn zone_name() -> String {
    ZONE.read().unwrap_or_else(|error| error.into_inner()).1.clone()
}

/// Expressions take a zone by name. `TZ=CST-8` has none, so one with the same clock stands in.
fn named(zone: TimeZone) -> (TimeZone, String) {
    let now = Timestamp::now().as_second();
    let offsets = |zone: &TimeZone| {
        let quarters = (0..4).filter_map(|at| Timestamp::from_second(now + at * 91 * 86_400).ok());
        quarters.map(|moment| zone.to_offset(moment)).collect::<Vec<_>>()
    };
    let is_alike = |name: &String| {
        name.starts_with(char::is_uppercase)
            && TimeZone::get(name).is_ok_and(|other| offsets(&other) == offsets(&zone))
    };
    let alike = || jiff::tz::db().available().map(|name| name.to_string()).find(is_alike);
    let name = zone.iana_name().map(str::to_owned).or_else(alike).unwrap_or("UTC".to_owned());
    (zone, name)
}

/// Whether it begins as `2026-01-31` does, which spares most texts a parse.
pub fn looks_like_date(text: &str) -> bool {
    matches!(text.as_bytes(), [year @ .., b'-', _, _, b'-', _, _] if year.len() == 4)
        && text.starts_with(|c: char| c.is_ascii_digit())
        || text.len() > 10 && text.get(..10).is_some_and(looks_like_date)
}

/// A date or a time with no offset is in the workspace's zone.
pub fn instant(text: &str) -> Option<Timestamp> {
    text.parse().ok().or_else(|| {
        let local: jiff::civil::DateTime = text.parse().ok()?;
        Some(local.to_zoned(zone()).ok()?.timestamp())
    })
}

/// As a clock in `zone` shows it, and as databases write a time with no offset.
pub fn on_the_clock(instant: Timestamp, zone: TimeZone) -> String {
    instant.to_zoned(zone).strftime("%Y-%m-%d %H:%M:%S%.f").to_string()
}

/// For a person: an instant is shown in the workspace's zone. Any other text stays as it is.
pub fn shown(text: String) -> String {
    let instant = (looks_like_date(&text) && text.ends_with('Z')).then(|| text.parse().ok());
    match instant.flatten() {
        Some(instant) => Timestamp::to_zoned(instant, zone()).strftime("%F %T").to_string(),
        None => text,
    }
}
