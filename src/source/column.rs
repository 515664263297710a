//! A column of the source, and the one spelling of its values, whether a query or a change stream brought them.

use serde_json::Value;

use crate::bkn::Kind;
use crate::expr::text_of_real;

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
    pub is_key: bool,
    /// The server's own name for its type, such as `mediumint unsigned` or `timestamptz`.
    pub native: String,
    /// MySQL's character set for it.
    pub charset: String,
}

impl Column {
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
