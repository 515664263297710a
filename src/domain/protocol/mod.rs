//! What front ends and the engine say to each other. Plain data: it knows no other module.
//!
//! The records are also what `--json` prints, so their field names are a public contract.

mod ahead;
mod alerts;
mod bindings;
mod filter;
mod import;
mod library;
mod money;
mod orders;
mod overview;
mod plans;
mod reason;
mod replay;
mod requests;
mod route;
mod runs;
mod skills;
mod team;
mod workspace;

use std::fmt;
use std::time::Duration;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::support::words::tr;

pub use ahead::*;
pub use alerts::*;
pub use bindings::*;
pub use filter::*;
pub use import::*;
pub use library::*;
pub use money::*;
pub use orders::*;
pub use overview::*;
pub use plans::*;
pub use reason::*;
pub use replay::*;
pub use requests::*;
pub use route::*;
pub use runs::*;
pub use skills::*;
pub use team::*;
pub use workspace::*;

/// A JSON object: a row, or a skill's inputs. Its numbers are exact.
pub type Fields = serde_json::Map<String, Value>;

/// A value as people read it: text without quotes, null as nothing.
pub fn text_of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Enough of a digest to tell two apart by eye.
pub fn short_digest(digest: &str) -> String {
    digest.trim_start_matches("sha256:").chars().take(12).collect()
}

/// Declares an enum whose variants have one spelling in JSON, in the database and on screen.
macro_rules! named_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)+ }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $(#[$doc])*
        pub enum $name { $($(#[$variant_doc])* #[serde(rename = $text)] $variant,)+ }

        impl $name {
            #[allow(dead_code)]
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            pub const fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text,)+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl $crate::support::words::ToText for $name {
            fn to_text(&self) -> $crate::support::words::Text {
                self.as_str().into()
            }
        }

        impl std::str::FromStr for $name {
            type Err = anyhow::Error;

            fn from_str(text: &str) -> anyhow::Result<Self> {
                match text {
                    $($text => Ok(Self::$variant),)+
                    _ => anyhow::bail!($crate::support::words::tr!(
                        "`{text}` is not one of: {names}",
                        text,
                        names = [$($text),+].join(", ")
                    )),
                }
            }
        }
    };
}
pub(crate) use named_enum;

/// Milliseconds since the Unix epoch; RFC 3339 in JSON.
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
#[schemars(with = "String")]
pub struct Time(pub i64);

impl Time {
    /// How many milliseconds clocks may differ by.
    pub const SLACK: i64 = 3_600_000;

    pub fn now() -> Self {
        Self(jiff::Timestamp::now().as_millisecond()).after(*crate::support::clock::AHEAD)
    }

    pub fn after(self, span: Duration) -> Self {
        Self(self.0.saturating_add(millis(span)))
    }

    pub fn before(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(millis(span)))
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }

    /// How long before `now` this stored time was. One that is far ahead was written by a wrong
    /// clock, and counts as long past, or it would hold things up until that clock was right.
    pub fn age(self, now: Self) -> Duration {
        if self.0 > now.0 + Self::SLACK { Duration::MAX } else { now.since(self) }
    }

    /// A date or a time as a person types it. With no offset, it is in `zone`.
    pub fn typed(text: &str, zone: &TimeZone) -> anyhow::Result<Self> {
        let text = text.trim();
        let instant = text.parse::<jiff::Timestamp>().or_else(|_| {
            let local: jiff::civil::DateTime = text.replace('/', "-").parse()?;
            Ok::<_, jiff::Error>(local.to_zoned(zone.clone())?.timestamp())
        });
        let Ok(instant) = instant else {
            anyhow::bail!(crate::support::words::tr!(
                "`{text}` is not a time; write it as 2026-01-31 or 2026-01-31 08:30",
                text
            ));
        };
        Ok(Self(instant.as_millisecond()))
    }

    /// The start of a stretch that a person gives by its length, as in `7d`, or by its first moment.
    pub fn typed_since(text: &str, zone: &TimeZone) -> anyhow::Result<Self> {
        if let Ok(span) = humantime::parse_duration(text.trim()) {
            return Ok(Self::now().before(span));
        }
        if text.trim().eq_ignore_ascii_case("today") {
            return Self::typed(&Self::now().in_zone(zone).date().to_string(), zone);
        }
        Self::typed(text, zone).map_err(|_| {
            anyhow::anyhow!(crate::support::words::tr!(
                "`{text}` is neither a length of time, such as 7d, nor a date, such as 2026-01-31",
                text
            ))
        })
    }

    /// In the machine's time zone, by a `strftime` pattern.
    pub fn local(self, pattern: &str) -> String {
        self.in_zone(&crate::support::clock::zone()).strftime(pattern).to_string()
    }

    pub fn in_zone(self, zone: &TimeZone) -> jiff::Zoned {
        self.timestamp().to_zoned(zone.clone())
    }

    fn timestamp(self) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(self.0).unwrap_or(jiff::Timestamp::MAX)
    }
}

pub fn millis(span: Duration) -> i64 {
    span.as_millis().try_into().unwrap_or(i64::MAX)
}

impl From<Time> for String {
    fn from(time: Time) -> Self {
        format!("{:.3}", time.timestamp())
    }
}

impl TryFrom<String> for Time {
    type Error = jiff::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self(text.parse::<jiff::Timestamp>()?.as_millisecond()))
    }
}

/// An instance as a person names it. The type is needed only where two types share the key.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema,
)]
pub struct Target {
    pub object_type: Option<String>,
    pub key: String,
}

impl Target {
    pub fn new(object_type: &str, key: &str) -> Self {
        Self { object_type: Some(object_type.to_owned()), key: key.to_owned() }
    }

    pub fn key(key: &str) -> Self {
        Self { object_type: None, key: key.to_owned() }
    }
}

/// Which part of a long list to return.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Window {
    pub offset: i64,
    pub limit: i64,
}

impl Window {
    pub const ALL: Self = Self::first(i64::MAX);

    pub const fn first(limit: i64) -> Self {
        Self { offset: 0, limit }
    }

    /// The rows that are in it, and how many there were in all.
    pub fn cut<T>(self, rows: Vec<T>) -> anyhow::Result<(Vec<T>, i64)> {
        let count = rows.len().try_into()?;
        let (offset, limit) = (self.offset.max(0).try_into()?, self.limit.max(0).try_into()?);
        Ok((rows.into_iter().skip(offset).take(limit).collect(), count))
    }
}

impl Default for Window {
    fn default() -> Self {
        Self::ALL
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(rename = "{T}Page")]
pub struct Page<T> {
    pub rows: Vec<T>,
    /// The place of the first row among those matched.
    pub offset: i64,
    pub matched: i64,
    /// How many there are with no filter.
    pub total: i64,
}

impl<T> Default for Page<T> {
    fn default() -> Self {
        Self { rows: Vec::new(), offset: 0, matched: 0, total: 0 }
    }
}

/// What the engine says without being asked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    /// This process or another changed something: ask again for what is on screen.
    Changed,
    /// A build or an import of this process has got this far.
    Progress(Progress),
    /// Background work failed, and will be tried again.
    Trouble(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Progress {
    pub label: String,
    pub done: u64,
    pub total: u64,
}

/// Something wrong in a workspace file.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
pub struct Problem {
    pub file: String,
    pub line: usize,
    pub message: String,
    /// The workspace still works.
    pub warning: bool,
}

impl Problem {
    pub fn error(file: &str, line: usize, message: impl Into<String>) -> Self {
        Self { file: file.to_owned(), line, message: message.into(), warning: false }
    }

    pub fn warning(file: &str, line: usize, message: impl Into<String>) -> Self {
        Self { warning: true, ..Self::error(file, line, message) }
    }

    /// Fails with every error among `problems`, one to a line.
    pub fn refuse(problems: &[Self]) -> anyhow::Result<()> {
        let errors: Vec<String> =
            problems.iter().filter(|p| !p.warning).map(Self::to_string).collect();
        anyhow::ensure!(errors.is_empty(), "{}", errors.join("\n"));
        Ok(())
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, line, message, warning } = self;
        match warning {
            true => write!(f, "{file}:{line}: {}", tr!("warning: {message}", message)),
            false => write!(f, "{file}:{line}: {message}"),
        }
    }
}

/// The JSON object in a model's words. Some models wrap it in a code fence, or think aloud first.
pub fn object_in(words: &str) -> Option<Fields> {
    let answer = words.rsplit("</think>").next()?;
    crate::support::json::read(answer.get(answer.find('{')?..=answer.rfind('}')?)?).ok()
}
