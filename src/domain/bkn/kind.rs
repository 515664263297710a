//! Property types, and how a stored value becomes one.

use serde_json::Value;

use crate::domain::expr::{Shape, exact_number};
use crate::domain::protocol::{named_enum, text_of};
use crate::support::words::tr;

named_enum! {
    Kind {
        Text = "string",
        Integer = "integer",
        Decimal = "decimal",
        Boolean = "boolean",
        Date = "date",
        DateTime = "datetime",
        Json = "json",
        /// Passed on as the source has it.
        Other = "other",
    }
}

const BKN_TYPES: [(&str, Kind); 17] = [
    ("string", Kind::Text),
    ("integer", Kind::Integer),
    ("decimal", Kind::Decimal),
    ("float", Kind::Decimal),
    ("boolean", Kind::Boolean),
    ("date", Kind::Date),
    ("datetime", Kind::DateTime),
    ("time", Kind::Text),
    ("text", Kind::Text),
    ("json", Kind::Json),
    ("binary", Kind::Other),
    ("unsigned integer", Kind::Integer),
    ("timestamp", Kind::DateTime),
    ("vector", Kind::Other),
    ("point", Kind::Other),
    ("shape", Kind::Other),
    ("ip", Kind::Text),
];

impl Kind {
    pub fn of_bkn_type(name: &str) -> Result<Self, String> {
        let found = BKN_TYPES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        let remedy = || crate::support::words::suggest(name, BKN_TYPES.map(|(known, _)| known));
        found
            .map(|(_, kind)| *kind)
            .ok_or_else(|| tr!("unknown property type `{name}`; {remedy}", name, remedy = remedy()))
    }

    pub fn shape(self) -> Shape {
        match self {
            Self::Text => Shape::Text,
            Self::Integer | Self::Decimal => Shape::Number,
            Self::Boolean => Shape::Boolean,
            Self::Date | Self::DateTime | Self::Json | Self::Other => Shape::Any,
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal)
    }

    /// A value that does not fit stays as it is: a rule that reads it then says so, rather than guess.
    pub fn adopt(self, stored: Value) -> Value {
        let is_plain_whole = self.is_number() && stored.as_i64().is_some_and(|whole| whole != 0);
        if stored.is_null()
            || self == Self::Other
            || (self == Self::Text && stored.is_string())
            || is_plain_whole
        {
            return stored;
        }
        let text = text_of(&stored);
        let adopted = match self {
            _ if text.trim().is_empty() => Some(Value::Null),
            Self::Text => Some(Value::String(text)),
            Self::Integer | Self::Decimal => exact_number(text.trim()).map(Value::Number),
            Self::Boolean => Self::boolean(&text).map(Value::Bool),
            Self::Json => crate::support::json::read(&text).ok().map(plain_json),
            Self::Date | Self::DateTime | Self::Other => None,
        };
        adopted.unwrap_or(stored)
    }

    pub fn boolean(text: &str) -> Option<bool> {
        match text.trim().to_lowercase().as_str() {
            "true" | "t" | "yes" | "y" | "1" | "1.0" | "是" => Some(true),
            "false" | "f" | "no" | "n" | "0" | "0.0" | "否" => Some(false),
            _ => None,
        }
    }
}

/// Servers differ in the order of keys and in trailing zeros.
fn plain_json(value: Value) -> Value {
    match value {
        Value::Object(mut fields) => {
            fields.sort_keys();
            fields.into_iter().map(|(name, value)| (name, plain_json(value))).collect()
        }
        Value::Array(items) => items.into_iter().map(plain_json).collect(),
        Value::Number(_) => Kind::Decimal.adopt(value),
        other => other,
    }
}
