//! Turns the values of a binlog row into what a query would have given.
//!
//! The catalogue says what each column is, so the server need not log its column metadata.

use mysql_async::Value as Raw;
use mysql_async::binlog::row::BinlogRow;
use mysql_async::binlog::value::BinlogValue;
use serde_json::Value;

use super::{Image, Stale};
use crate::bkn::Kind;
use crate::source::Column;

pub fn image(columns: &[Column], row: BinlogRow) -> Result<Image<'_>, Stale> {
    if row.len() != columns.len() {
        return Err(Stale("the log holds part of a row, or a row of an altered table".to_owned()));
    }
    let cell = |(column, at): (&'_ Column, usize)| {
        let value = match row.as_ref(at) {
            Some(BinlogValue::Value(Raw::NULL)) => Some(Value::Null),
            Some(BinlogValue::Value(raw)) => text(column, raw).map(|text| column.value(&text)),
            Some(BinlogValue::Jsonb(json)) => {
                Value::try_from(json.clone()).ok().map(|json| column.value(&json.to_string()))
            }
            _ => None,
        };
        value.ok_or_else(|| Stale(format!("the log's value for `{}` cannot be read", column.name)))
    };
    columns
        .iter()
        .zip(0..)
        .map(|(column, at)| Ok((column.name.as_str(), cell((column, at))?)))
        .collect()
}

fn text(column: &Column, raw: &Raw) -> Option<String> {
    Some(match (column.base_type(), raw) {
        ("enum", Raw::Int(index)) => usize::try_from(index - 1)
            .ok()
            .and_then(|index| members(column).into_iter().nth(index))
            .unwrap_or_default(),
        ("set", Raw::Bytes(bits)) => {
            let is_set =
                |index: usize| bits.get(index / 8).is_some_and(|byte| byte >> (index % 8) & 1 == 1);
            members(column)
                .into_iter()
                .enumerate()
                .filter(|(index, _)| is_set(*index))
                .map(|(_, name)| name)
                .collect::<Vec<_>>()
                .join(",")
        }
        ("bit", Raw::Bytes(bytes)) => {
            bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)).to_string()
        }
        ("year", Raw::Bytes(year)) if year == b"1900" => "0".to_owned(),
        ("timestamp", Raw::Int(seconds)) => timestamp(&seconds.to_string())?,
        ("timestamp", Raw::Bytes(epoch)) => timestamp(str::from_utf8(epoch).ok()?)?,
        (_, Raw::Int(number)) => integer(column, number.cast_unsigned()),
        (_, Raw::UInt(number)) => integer(column, *number),
        (_, Raw::Float(real)) => real.to_string(),
        (_, Raw::Double(real)) => real.to_string(),
        ("date", Raw::Date(year, month, day, ..)) => format!("{year:04}-{month:02}-{day:02}"),
        (_, Raw::Date(year, month, day, hour, minute, second, micros)) => {
            format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{micros:06}")
        }
        (_, Raw::Time(is_negative, days, hours, minute, second, micros)) => {
            format!(
                "{}{:02}:{minute:02}:{second:02}.{micros:06}",
                if *is_negative { "-" } else { "" },
                days * 24 + u32::from(*hours)
            )
        }
        // The log drops the zero bytes that pad a BINARY(n).
        ("binary", Raw::Bytes(bytes)) => {
            format!(
                "{:0<width$}",
                hex::encode(bytes),
                width = 2 * arguments(column).parse::<usize>().ok()?
            )
        }
        (_, Raw::Bytes(bytes)) if column.kind == Kind::Other => hex::encode(bytes),
        // No character set and not a number: a type such as MariaDB's UUID, which the log holds in its own form.
        (_, Raw::Bytes(_)) if column.kind == Kind::Text && column.charset.is_empty() => {
            return None;
        }
        (_, Raw::Bytes(bytes)) => {
            let label = if column.charset.is_empty() || column.charset.starts_with("utf8") {
                "utf-8"
            } else {
                &column.charset
            };
            let label = if matches!(label, "utf16" | "ucs2") { "utf-16be" } else { label };
            encoding_rs::Encoding::for_label(label.as_bytes())?
                .decode_without_bom_handling(bytes)
                .0
                .into_owned()
        }
        (_, Raw::NULL) => return None,
    })
}

/// From its bits alone, since the log does not always say whether a column is signed.
fn integer(column: &Column, bits: u64) -> String {
    let spare = match column.base_type() {
        "tinyint" => 56,
        "smallint" => 48,
        "mediumint" => 40,
        "int" => 32,
        _ => 0,
    };
    if column.native.contains("unsigned") {
        (bits << spare >> spare).to_string()
    } else {
        ((bits << spare).cast_signed() >> spare).to_string()
    }
}

fn timestamp(epoch: &str) -> Option<String> {
    let (seconds, micros) = epoch.split_once('.').unwrap_or((epoch, "0"));
    match seconds.parse().ok()? {
        0 => Some("0000-00-00 00:00:00".to_owned()),
        seconds => Some(format!(
            "{}.{micros}",
            jiff::Timestamp::from_second(seconds).ok()?.strftime("%Y-%m-%d %H:%M:%S")
        )),
    }
}

fn arguments(column: &Column) -> &str {
    column
        .native
        .split_once('(')
        .and_then(|(_, rest)| rest.rsplit_once(')'))
        .map_or("", |(inside, _)| inside)
}

/// The names in `enum('a','it''s')`.
fn members(column: &Column) -> Vec<String> {
    let mut list = csv::ReaderBuilder::new()
        .has_headers(false)
        .quote(b'\'')
        .from_reader(arguments(column).as_bytes());
    list.records()
        .flatten()
        .next()
        .map(|names| names.iter().map(|name| name.replace("\\\\", "\\")).collect())
        .unwrap_or_default()
}
