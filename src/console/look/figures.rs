//! Numbers and times as small pictures.

use std::time::Duration;

use serde_json::Number;

use super::theme::Tone;
use super::{Line, Span, spans};
use crate::domain::protocol::Time;
use crate::support::words::tr;

pub const SPINNER_STEP: Duration = Duration::from_millis(100);

/// Heavy up to `share` and light beyond it, so it reads without colour.
pub fn bar(share: f64, width: usize, tone: Tone) -> Line {
    let mut filled = (share.clamp(0.0, 1.0) * width as f64).round() as usize;
    if share > 0.0 && share < 1.0 && width > 1 {
        filled = filled.clamp(1, width - 1);
    }
    spans![tone.ink("━".repeat(filled)), Tone::Faint.ink("─".repeat(width - filled))]
}

/// Nothing where either number is missing: a missing number is not zero.
pub fn gauge(level: Option<&Number>, threshold: Option<&Number>, width: usize, tone: Tone) -> Line {
    match (level.and_then(Number::as_f64), threshold.and_then(Number::as_f64)) {
        (Some(..=0.0), Some(_)) => tone.bold(format!("✗{}", "╍".repeat(width - 1))).into(),
        (Some(level), Some(threshold)) if threshold > 0.0 => bar(level / threshold, width, tone),
        _ => Line::default(),
    }
}

/// On the gauge's scale, from zero to the threshold, so that rows can be compared.
pub fn sparkline(trend: &[Number], threshold: Option<&Number>, width: usize) -> String {
    const BARS: [char; 6] = ['▁', '▂', '▃', '▄', '▅', '▆'];
    let latest: Vec<f64> =
        trend[trend.len().saturating_sub(width)..].iter().filter_map(Number::as_f64).collect();
    let full = threshold.and_then(Number::as_f64).filter(|full| *full > 0.0);
    let Some(full) = full.filter(|_| latest.len() > 1) else { return String::new() };
    let top = BARS.len() - 1;
    latest
        .iter()
        .map(|level| BARS[((level / full * top as f64).round() as usize).min(top)])
        .collect()
}

pub fn spinner(now: Time) -> Span {
    const FRAMES: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
    Tone::Accent.ink(FRAMES[(now.0 / SPINNER_STEP.as_millis() as i64).rem_euclid(10) as usize])
}

/// Never finer than a minute, so an idle screen has nothing to redraw.
pub fn age(span: Duration) -> String {
    match span.as_secs() / 60 {
        0 => tr!("<1m"),
        minutes @ ..60 => tr!("{minutes}m", minutes),
        minutes @ ..2880 => tr!("{hours}h", hours = minutes / 60),
        minutes => tr!("{days}d", days = minutes / 1440),
    }
}

/// The time of day, with the date unless it is today.
pub fn clock(at: Time, now: Time) -> String {
    at.local(if at.local("%F") == now.local("%F") { "%H:%M:%S" } else { "%m-%d %H:%M" })
}

#[test]
fn trends_share_one_scale() {
    let trend = |level: i32, threshold: i32| {
        sparkline(&[level.into(), level.into()], Some(&threshold.into()), 8)
    };
    assert_eq!([trend(197, 380), trend(0, 60), trend(60, 60)], ["▄▄", "▁▁", "▆▆"]);
}
