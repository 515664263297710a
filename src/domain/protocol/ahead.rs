//! What the projection says of a part: when it runs short, why, and what that stops.

use std::fmt;

use jiff::civil;
use serde::{Deserialize, Serialize};

use super::{Amount, Fields, Target, named_enum};
use crate::support::words::tr;

/// A day, counted from 1970. It is written as `2027-01-31`.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
)]
#[serde(into = "String", try_from = "String")]
#[schemars(with = "String", inline)]
pub struct Date(pub i32);

impl Date {
    const EPOCH: civil::Date = civil::date(1970, 1, 1);

    pub fn of(date: civil::Date) -> Self {
        Self((date.duration_since(Self::EPOCH).as_hours() / 24) as i32)
    }

    pub fn civil(self) -> civil::Date {
        Self::EPOCH.saturating_add(jiff::SignedDuration::from_hours(24 * i64::from(self.0)))
    }

    /// As in `01-31`.
    pub fn short(self) -> String {
        self.civil().strftime("%m-%d").to_string()
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.civil().fmt(f)
    }
}

impl From<Date> for String {
    fn from(date: Date) -> Self {
        date.to_string()
    }
}

impl TryFrom<String> for Date {
    type Error = jiff::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self::of)
    }
}

/// What an expression reads as `ahead`, but for `stops`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Ahead {
    /// The first day below the floor, and below zero.
    pub short_on: Option<Date>,
    pub out_on: Option<Date>,
    /// What to order today, and in the whole horizon.
    pub need: Amount,
    pub total: Amount,
    /// Supply that is due after it is needed, and supply that nothing needs.
    pub late: Amount,
    pub spare: Amount,
    /// The first two, in days from today.
    pub short_in: Option<i32>,
    pub out_in: Option<i32>,
    /// The source's own supply. Null if the projection names none.
    pub on_order: Option<Amount>,
}

impl Ahead {
    /// In a buyer's words.
    pub fn verdict(&self) -> String {
        match (self.out_on.zip(self.out_in), self.short_on.zip(self.short_in)) {
            (Some((_, 0)), _) => tr!("runs out today"),
            (Some((date, _)), _) => tr!("runs out on {date}", date = date.short()),
            (_, Some((_, 0))) => tr!("short today"),
            (_, Some((date, _))) => tr!("short on {date}", date = date.short()),
            _ => tr!("enough"),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Shortage {
    pub key: String,
    #[serde(flatten)]
    pub ahead: Ahead,
    /// The demand that would wait for it, earliest first.
    pub stops: Vec<Stop>,
    pub name: String,
    pub object_type: String,
}

impl Shortage {
    pub fn target(&self) -> Target {
        Target::new(&self.object_type, &self.key)
    }

    /// The first few by name.
    pub fn stopped(&self) -> String {
        Stop::listed(&self.stops, 3)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Shortages {
    pub page: super::Page<Shortage>,
    /// How many parts could not be projected, and the first of those.
    pub not_evaluated: i64,
    pub first_not_evaluated: Vec<super::NotEvaluated>,
}

/// A demand row with its own properties, and these beside them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Stop {
    #[serde(rename = "_name")]
    pub name: String,
    #[serde(rename = "_date")]
    pub date: Date,
    #[serde(rename = "_qty")]
    pub qty: Amount,
    /// The keys from the part that is short up to the one that this demand is for.
    #[serde(rename = "_via")]
    pub via: Vec<String>,
    #[serde(flatten)]
    pub row: Fields,
}

impl Stop {
    pub fn listed(stops: &[Self], most: usize) -> String {
        let mut names = Vec::from_iter(stops.iter().take(most).map(|stop| stop.name.clone()));
        if stops.len() > most {
            names.push(tr!("and {count} more", count = stops.len() - most));
        }
        names.join(", ")
    }
}

named_enum! {
    MovementKind {
        Stock = "stock",
        Supply = "supply",
        /// An order of ours that the data does not show yet.
        Awaited = "awaited",
        Demand = "demand",
        /// What an assembly takes.
        Component = "component",
        DailyUse = "daily_use",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Movement {
    pub date: Date,
    /// Below zero for what goes out.
    pub qty: Amount,
    /// After it.
    pub level: Amount,
    /// The order's name or the assembly's key. With neither, it repeats `kind`.
    pub cause: String,
    pub kind: MovementKind,
    pub advice: Option<Advice>,
}

impl Movement {
    pub fn what(&self) -> String {
        let cause = if self.cause == self.kind.as_str() { "" } else { &self.cause };
        let what = match self.kind {
            MovementKind::Stock => tr!("in stock"),
            MovementKind::Supply => tr!("delivery {cause}", cause),
            MovementKind::Awaited => tr!("delivery {cause}, not in the data yet", cause),
            MovementKind::Demand => tr!("needed for {cause}", cause),
            MovementKind::Component => tr!("goes into {cause}", cause),
            MovementKind::DailyUse => tr!("daily use, up to this day"),
        };
        what.trim_end().to_owned()
    }
}

named_enum! {
    AdviceKind {
        PullIn = "pull_in",
        PushOut = "push_out",
        Cancel = "cancel",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Advice {
    pub action: AdviceKind,
    pub needed_on: Option<Date>,
}

impl Advice {
    pub fn is_pressing(&self) -> bool {
        self.action == AdviceKind::PullIn
    }

    pub fn words(&self) -> String {
        let date = self.needed_on.map(Date::short).unwrap_or_default();
        match self.action {
            AdviceKind::PullIn => tr!("pull in to {date}", date),
            AdviceKind::PushOut => tr!("push out to {date}", date),
            AdviceKind::Cancel => tr!("cancel: nothing needs it"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Forecast {
    pub shortage: Shortage,
    pub floor: Amount,
    pub movements: Vec<Movement>,
}

/// A part's projected level, for a chart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Curve {
    pub ahead: Ahead,
    pub today: Date,
    pub floor: Amount,
    /// At the end of each day, from today on.
    pub levels: Vec<Amount>,
    /// Each day from today that has any, with its sum. Daily use is left out.
    pub deliveries: Vec<(usize, Amount)>,
    pub demands: Vec<(usize, Amount)>,
}

/// What a snapshot would change, if it were taken with a file imported.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct WhatIf {
    /// The keys whose alerts would open, and close.
    pub opens: Vec<String>,
    pub closes: Vec<String>,
    /// The demand that would newly wait for a part, and that would no longer.
    pub stops: Vec<Stop>,
    pub frees: Vec<Stop>,
}

impl WhatIf {
    pub fn lines(&self) -> Vec<String> {
        const NAMED: usize = 8;
        let keys = |keys: &[String]| {
            let mut named = keys[..keys.len().min(NAMED)].to_vec();
            named.extend((keys.len() > NAMED).then(|| "…".to_owned()));
            (keys.len(), named.join(", "))
        };
        let stops = |stops: &[Stop]| (stops.len(), Stop::listed(stops, NAMED));
        type Wording = fn(usize, String) -> String;
        let lines: [(_, Wording); 4] = [
            (keys(&self.opens), |count, all| {
                tr!("Alerts that would open: {count} ({all})", count, all)
            }),
            (keys(&self.closes), |count, all| {
                tr!("Alerts that would close: {count} ({all})", count, all)
            }),
            (stops(&self.stops), |count, all| {
                tr!("Orders that would be stopped: {count} ({all})", count, all)
            }),
            (stops(&self.frees), |count, all| {
                tr!("Orders that could go again: {count} ({all})", count, all)
            }),
        ];
        let lines = lines.into_iter().filter(|((count, _), _)| *count > 0);
        let lines = Vec::from_iter(lines.map(|((count, all), line)| line(count, all)));
        if lines.is_empty() { vec![tr!("No alert would open or close.")] } else { lines }
    }
}
