//! Turns Debezium's encoding of a value into what a query would have given.
//!
//! The field's schema says which encoding it is. Without one, it is Debezium's default for the column's type.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::Value;

use crate::data::source::Column;
use crate::domain::bkn::Kind;

const UNAVAILABLE: &str = "__debezium_unavailable_value";
const UNAVAILABLE_BYTES: &str = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";
/// Debezium sends these as text that is not the server's.
const RESPELT: [&str; 6] = ["money", "interval", "timetz", "hstore", "bit", "varbit"];
/// PostgreSQL's limit.
const MAX_SCALE: u64 = 16_383;

/// Stands for a large value that did not change.
pub fn is_unavailable(sent: &Value) -> bool {
    *sent == UNAVAILABLE || *sent == UNAVAILABLE_BYTES
}

/// None if it cannot be read for sure.
pub fn value(column: &Column, schema: &Value, sent: &Value, is_postgres: bool) -> Option<Value> {
    let base = column.base_type().trim_matches('"').to_lowercase();
    let logical = schema["name"].as_str().and_then(|name| name.rsplit('.').next());
    // Nanoseconds in one unit of a time.
    let unit = |is_millis_by_default: bool| match logical {
        Some(name) if name.starts_with("Nano") => 1,
        Some(name) if name.starts_with("Micro") => 1_000,
        None if !is_millis_by_default => 1_000,
        _ => 1_000_000,
    };
    let is_coarse = size(column, 0).map_or(!is_postgres, |digits| digits <= 3);
    let text = match (column.kind, base.as_str(), sent) {
        (_, _, Value::Null) => return Some(Value::Null),
        (Kind::Date, _, Value::Number(days)) => {
            Timestamp::from_second(days.as_i64()?.checked_mul(86_400)?)
                .ok()?
                .strftime("%Y-%m-%d")
                .to_string()
        }
        (Kind::Date, _, Value::String(date)) => date.trim_end_matches('Z').to_owned(),
        (Kind::DateTime, _, Value::Number(count)) => {
            let nanos = i128::from(count.as_i64()?) * unit(is_coarse);
            let (seconds, rest) =
                (nanos.div_euclid(1_000_000_000), nanos.rem_euclid(1_000_000_000));
            moment(Timestamp::new(seconds.try_into().ok()?, rest.try_into().ok()?).ok()?)
        }
        (Kind::DateTime, "timestamptz", Value::String(zoned)) => {
            moment(zoned.parse().ok()?) + "+00"
        }
        (Kind::DateTime, _, Value::String(zoned)) => moment(zoned.parse().ok()?),
        (_, "time", Value::Number(count)) => {
            clock(i128::from(count.as_i64()?) * unit(is_postgres && is_coarse))
        }
        (_, "time", Value::String(time)) => time.trim_end_matches('Z').to_owned(),
        (Kind::Integer | Kind::Boolean, _, Value::Bool(flag)) => u8::from(*flag).to_string(),
        (Kind::Integer, "bit", Value::String(bits)) => bytes(bits)?
            .iter()
            .rev()
            .fold(0, |number, byte| number << 8 | u64::from(*byte))
            .to_string(),
        // Java has no unsigned long.
        (Kind::Integer, _, Value::Number(number)) if column.native.contains("unsigned") => {
            number.as_u64().or(number.as_i64().map(i64::cast_unsigned))?.to_string()
        }
        (Kind::Integer | Kind::Decimal | Kind::Boolean, _, Value::Number(number)) => {
            number.to_string()
        }
        (Kind::Decimal, _, Value::Object(_)) => {
            decimal(&bytes(sent["value"].as_str()?)?, sent["scale"].as_i64()?)?
        }
        (Kind::Integer | Kind::Decimal, _, Value::String(text)) => {
            let is_plain = text.parse::<f64>().is_ok();
            match bytes(text) {
                Some(bytes) if logical == Some("Decimal") => {
                    decimal(&bytes, schema["parameters"]["scale"].as_str()?.parse().ok()?)?
                }
                // `1234` is also base64, and with no schema nothing says which is meant.
                Some(_) if schema.is_null() && is_plain => return None,
                Some(bytes) if schema.is_null() => decimal(&bytes, size(column, 1).unwrap_or(0))?,
                _ => is_plain.then(|| text.clone())?,
            }
        }
        (_, "bytea", Value::String(text)) => format!("\\x{}", binary(schema, text)?),
        (Kind::Other, _, Value::String(text)) => binary(schema, text)?,
        (Kind::Text | Kind::Json, base, Value::String(text)) if !RESPELT.contains(&base) => {
            text.clone()
        }
        _ => return None,
    };
    Some(column.value(&text))
}

/// A number in the brackets of a type such as `decimal(10,2)`.
fn size(column: &Column, at: usize) -> Option<i64> {
    column.native.split(['(', ')']).nth(1)?.split(',').nth(at)?.trim().parse().ok()
}

fn bytes(base64: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(base64).ok()
}

/// Another `binary.handling.mode` sends a string, and does not say in which encoding.
fn binary(schema: &Value, text: &str) -> Option<String> {
    bytes(text).filter(|_| schema["type"] != "string").map(hex::encode)
}

fn moment(at: Timestamp) -> String {
    at.strftime("%Y-%m-%d %H:%M:%S%.f").to_string()
}

/// MySQL's TIME is a span, which may be negative or longer than a day.
fn clock(nanos: i128) -> String {
    let (sign, micros) = (if nanos < 0 { "-" } else { "" }, nanos.abs() / 1_000);
    let seconds = micros / 1_000_000;
    format!(
        "{sign}{:02}:{:02}:{:02}.{:06}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60,
        micros % 1_000_000
    )
}

/// From big-endian two's complement, which may be longer than any machine integer.
fn decimal(bytes: &[u8], scale: i64) -> Option<String> {
    let is_negative = *bytes.first()? >= 0x80;
    let places =
        usize::try_from(Some(scale.unsigned_abs()).filter(|places| *places <= MAX_SCALE)?).ok()?;
    // Least significant first.
    let mut digits = vec![0];
    let mut multiply_and_add = |factor: u32, mut carry: u32| {
        for digit in &mut digits {
            carry += *digit * factor;
            (*digit, carry) = (carry % 10, carry / 10);
        }
        while carry > 0 {
            digits.push(carry % 10);
            carry /= 10;
        }
    };
    bytes
        .iter()
        .for_each(|byte| multiply_and_add(256, u32::from(if is_negative { !byte } else { *byte })));
    multiply_and_add(1, is_negative.into());
    let digits: String = digits.iter().rev().map(u32::to_string).collect();
    let sign = if is_negative { "-" } else { "" };
    if scale <= 0 {
        return Some(format!("{sign}{digits}{}", "0".repeat(places)));
    }
    let padded = format!("{digits:0>width$}", width = places + 1);
    let (whole, fraction) = padded.split_at(padded.len() - places);
    Some(format!("{sign}{whole}.{fraction}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::data::source::driver::{mysql, postgres};
    use crate::domain::protocol::text_of;

    fn read(is_postgres: bool, native: &str, schema: &Value, sent: &Value) -> Option<String> {
        let base = native.split('(').next().unwrap();
        let kind = if is_postgres { postgres::kind_of(base) } else { mysql::kind_of(native) };
        let column = Column::new("c", kind, native);
        value(&column, schema, sent, is_postgres).as_ref().map(text_of)
    }

    #[test]
    fn with_no_schema_the_column_says_how_to_read_a_value() {
        for (is_postgres, native, sent, expected) in [
            (
                false,
                "decimal(65,2)",
                json!("AQAAAAAAAAAAAAAAAAAAAAA="),
                Some("3402823669209384634633746074317682114.56"),
            ),
            (false, "decimal(9,4)", json!("/wA="), Some("-0.0256")),
            (false, "decimal(9,2)", json!("12.50"), Some("12.5")),
            (false, "decimal(9,0)", json!("1234"), None),
            (false, "bigint unsigned", json!(-1), Some("18446744073709551615")),
            (false, "bit(1)", json!(true), Some("1")),
            (false, "bit(16)", json!("AgE="), Some("258")),
            (false, "date", json!(-1), Some("1969-12-31")),
            (false, "datetime(6)", json!(-500_000), Some("1969-12-31 23:59:59.5")),
            (false, "timestamp", json!("2026-01-02T03:04:50Z"), Some("2026-01-02 03:04:50")),
            (false, "time(3)", json!(-90_000_500_000_i64), Some("-25:00:00.5")),
            (false, "varbinary(4)", json!("3q0="), Some("dead")),
            (true, "numeric", json!({"scale": 3, "value": "B88="}), Some("1.999")),
            (true, "timestamp(3)", json!(1500), Some("1970-01-01 00:00:01.5")),
            (
                true,
                "timestamptz",
                json!("2026-01-02T03:04:05.120000Z"),
                Some("2026-01-02 03:04:05.12+00"),
            ),
            (true, "time(3)", json!(60_000), Some("00:01:00")),
            (true, "bool", json!(false), Some("false")),
            (true, "bytea", json!("3q0="), Some("\\xdead")),
            (true, "timestamp", json!(9_223_372_036_825_200_000_i64), None),
            (true, "interval", json!(1), None),
        ] {
            assert_eq!(
                read(is_postgres, native, &Value::Null, &sent).as_deref(),
                expected,
                "{native} {sent}"
            );
        }
    }

    #[test]
    fn a_schema_overrules_the_column() {
        let millis = json!({"name": "org.apache.kafka.connect.data.Timestamp"});
        assert_eq!(read(true, "timestamp", &millis, &json!(1000)).unwrap(), "1970-01-01 00:00:01");
        assert_eq!(
            read(false, "decimal(9,0)", &json!({"type": "string"}), &json!("1234")).unwrap(),
            "1234"
        );
    }
}
