//! Turns the values of a binlog row into what a query would have given.
//!
//! The catalogue says what each column is, so the server need not log its column metadata.

use mysql_async::Value as Raw;
use mysql_async::binlog::row::BinlogRow;
use mysql_async::binlog::value::BinlogValue;
use serde_json::Value;

use super::{Followed, Image, Stale};
use crate::data::source::Column;
use crate::domain::bkn::Kind;

/// A row before and after its change, in the columns that the network reads.
pub fn images(
    table: &Followed,
    hidden: usize,
    rows: [Option<BinlogRow>; 2],
) -> Result<[Option<Image<'_>>; 2], Stale> {
    let widths = table.columns.len()..=table.columns.len() + hidden;
    if rows.iter().flatten().any(|row| !widths.contains(&row.len())) {
        return Err(Stale("the log holds part of a row, or a row of an altered table".to_owned()));
    }
    let mut images = rows.each_ref().map(|row| row.as_ref().map(|_| Image::new()));
    for (at, column) in
        table.columns.iter().enumerate().filter(|(_, column)| table.reads(&column.name))
    {
        let [before, after] = rows.each_ref().map(|row| row.as_ref()?.as_ref(at));
        for (image, cell) in images.iter_mut().zip([before, after]) {
            let Some(image) = image else { continue };
            match cell.and_then(|cell| value(column, cell)) {
                Some(value) => image.push((column, value)),
                // The snapshot has it already.
                None if before == after => {}
                None => {
                    return Err(Stale(format!(
                        "the log's value for `{}` cannot be read",
                        column.name
                    )));
                }
            }
        }
    }
    Ok(images)
}

fn value(column: &Column, cell: &BinlogValue) -> Option<Value> {
    match cell {
        BinlogValue::Value(Raw::NULL) => Some(Value::Null),
        BinlogValue::Value(raw) if is_readable(column) => {
            text(column, raw).map(|text| column.value(&text))
        }
        BinlogValue::Jsonb(json) => {
            Value::try_from(json.clone()).ok().map(|json| column.value(&json.to_string()))
        }
        _ => None,
    }
}

pub fn is_readable(column: &Column) -> bool {
    match column.base_type() {
        _ if column.native.contains("COMPRESSED") => false,
        // The client library misreads the negative ones.
        "time" => !matches!(arguments(column), "1" | "2"),
        "enum" | "set" => true,
        // Without a character set it is a type such as MariaDB's UUID, which is logged in a form of its own.
        _ => column.kind != Kind::Text || encoding(&column.charset).is_some(),
    }
}

/// Only where the library reads every character as the server does.
fn encoding(charset: &str) -> Option<&'static encoding_rs::Encoding> {
    let label = match charset {
        "utf8" | "utf8mb3" | "utf8mb4" => "utf-8",
        "utf16" | "ucs2" => "utf-16be",
        "utf16le" => "utf-16le",
        "cp932" => "shift_jis",
        "euckr" => "euc-kr",
        "ascii" | "latin1" | "latin2" | "latin5" | "cp1250" | "cp1251" | "cp1256" | "cp1257"
        | "gbk" | "gb18030" => charset,
        _ => return None,
    };
    encoding_rs::Encoding::for_label(label.as_bytes())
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
        (_, Raw::Bytes(bytes)) => {
            let encoding = encoding(&column.charset).unwrap_or(encoding_rs::UTF_8);
            encoding.decode_without_bom_handling(bytes).0.into_owned()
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
