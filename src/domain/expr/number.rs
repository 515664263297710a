//! Exact decimals to and from JSON.

use rust_decimal::Decimal;
use serde_json::{Number, Value};

pub fn parse_decimal(text: &str) -> Option<Decimal> {
    // `Decimal` would read `1_000` as a thousand.
    if text.contains('_') {
        return None;
    }
    if text.contains(['e', 'E']) { Decimal::from_scientific(text).ok() } else { text.parse().ok() }
}

pub fn decimal_of(value: &Value) -> Option<Decimal> {
    parse_decimal(value.as_number()?.as_str())
}

/// With no trailing zeros, so that equal numbers are equal JSON.
pub fn json_number(number: Decimal) -> Number {
    number.normalize().to_string().parse().expect("a decimal prints as a JSON number")
}

/// SQLite and Excel keep decimals as doubles, good for 15 digits. Rounding to those drops the noise of 0.1 + 0.2.
pub fn text_of_real(stored: f64) -> String {
    format!("{stored:.14e}").parse::<f64>().unwrap_or(stored).to_string()
}

/// As [`json_number`], but a column's 65 digits all stay, though sums use only the first 28.
pub fn exact_number(text: &str) -> Option<Number> {
    let plain = if text.contains('.') && !text.contains(['e', 'E']) {
        text.trim_end_matches('0').trim_end_matches('.')
    } else {
        text
    };
    let long = plain.parse().ok().filter(|_| plain.len() > 28 && !plain.contains(['e', 'E']));
    long.or_else(|| parse_decimal(text).map(json_number))
}
