//! A column of the source, and the one spelling of its values, whether a query or a change stream brought them.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

use crate::domain::bkn::{Fold, Kind, Property, Table};
use crate::domain::expr::text_of_real;
use crate::support::clock;

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
    pub is_key: bool,
    /// The server's own name for its type, such as `mediumint unsigned` or `timestamptz`.
    pub native: String,
    /// MySQL's character set for it.
    pub charset: String,
    /// Its values are instants, which the session gives and takes in UTC.
    pub is_instant: bool,
    /// How its text is compared. None where that is for the other side to say.
    pub fold: Option<Fold>,
}

impl Column {
    pub fn new(name: &str, kind: Kind, native: &str) -> Self {
        let (name, native) = (name.to_owned(), native.to_owned());
        Self {
            name,
            kind,
            is_key: false,
            native,
            charset: String::new(),
            is_instant: false,
            fold: None,
        }
    }

    /// One of its values, as a property of `table` holds it.
    pub fn as_property(&self, table: &Table, property: &Property, value: Value) -> Value {
        // A key keeps the source's own spelling, by which its alerts and actions are on record.
        let identifies = || {
            table
                .joins
                .iter()
                .copied()
                .chain([&table.keys[..]])
                .any(|names| names.contains(&property.name))
        };
        if (self.is_instant || property.kind == Kind::DateTime)
            && let Some(instant) = value.as_str().and_then(|text| self.instant(text))
            && !identifies()
        {
            return instant.to_string().into();
        }
        property.kind.adopt(value)
    }

    fn instant(&self, text: &str) -> Option<Timestamp> {
        text.parse().ok().or_else(|| format!("{text}Z").parse().ok().filter(|_| self.is_instant))
    }

    /// A value that is written to it, or compared with it. Servers refuse or drop an offset.
    pub fn as_parameter(&self, value: Value) -> Value {
        let instant = value
            .as_str()
            .filter(|_| self.kind == Kind::DateTime)
            .and_then(|text| text.parse().ok());
        match instant {
            Some(instant) if self.is_instant => clock::on_the_clock(instant, TimeZone::UTC).into(),
            Some(instant) => clock::on_the_clock(instant, clock::zone()).into(),
            None => value,
        }
    }

    /// The type's name without its size or attributes.
    pub fn base_type(&self) -> &str {
        self.native.split(['(', ' ']).next().unwrap_or_default()
    }

    /// From the text that MySQL or PostgreSQL gives for a value.
    pub fn value(&self, text: &str) -> Value {
        let real = text.parse::<f64>().ok();
        // MySQL prints a FLOAT to 6 digits and logs all its bits, so reals are cut to the digits that both agree on.
        match (self.kind, self.base_type()) {
            (_, "float" | "float4") if let Some(real) = real => Kind::Decimal
                .adopt(text_of_real(format!("{:.5e}", real as f32).parse().unwrap_or(real)).into()),
            (_, "double" | "float8") if let Some(real) = real => {
                Kind::Decimal.adopt(text_of_real(real).into())
            }
            (Kind::Integer | Kind::Decimal | Kind::Boolean | Kind::Json, _) => {
                self.kind.adopt(text.into())
            }

            (Kind::DateTime, _) | (_, "time") if text.contains('.') && !text.contains('+') => {
                text.trim_end_matches('0').trim_end_matches('.').into()
            }
            _ => text.into(),
        }
    }
}
