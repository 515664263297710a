//! What is particular to reading and writing MySQL and MariaDB.

use anyhow::Result;
use reqwest::Url;
use sqlx::mysql::MySqlConnectOptions;
use sqlx::{ConnectOptions, MySqlConnection};

use crate::bkn::{Fold, Kind};
use crate::source::Column;

pub const TABLES: &str =
    "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() ORDER BY 1";
pub const COLUMNS: &str = "SELECT column_name, column_type, IF(column_key = 'PRI', '1', '0'), character_set_name, collation_name
                             FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = ? ORDER BY ordinal_position";

/// The session is in UTC and utf8mb4, which are sqlx's defaults.
pub async fn open(url: &Url) -> Result<MySqlConnection> {
    Ok(MySqlConnectOptions::from_url(url)?.connect().await?)
}

pub fn kind_of(native: &str) -> Kind {
    match native.split(['(', ' ']).next().unwrap_or_default() {
        "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "year" | "bit" => Kind::Integer,
        "decimal" | "float" | "double" => Kind::Decimal,
        "date" => Kind::Date,
        "datetime" | "timestamp" => Kind::DateTime,
        "json" => Kind::Json,
        binary if binary.ends_with("binary") || binary.ends_with("blob") => Kind::Other,
        shape
            if ["point", "linestring", "polygon", "geometry", "collection"]
                .iter()
                .any(|end| shape.ends_with(end)) =>
        {
            Kind::Other
        }
        _ => Kind::Text,
    }
}

pub fn as_text(name: &str, column: &Column) -> String {
    match column.kind {
        Kind::Other if !column.native.contains("binary") && !column.native.contains("blob") => {
            format!("LOWER(HEX({name}))")
        }
        // A query's text in a binary collation is described as bytes too.
        Kind::Other => {
            format!("IF(CHARSET({name}) = 'binary', LOWER(HEX({name})), CAST({name} AS CHAR))")
        }
        // Adding zero drops the padding of ZEROFILL, and turns bits into their number.
        Kind::Integer => format!("CAST({name} + 0 AS CHAR)"),
        _ => format!("CAST({name} AS CHAR)"),
    }
}

pub fn fold_of(collation: &str) -> Option<Fold> {
    let has = |parts: &[&str]| parts.iter().any(|part| collation.contains(part));
    let case = collation.ends_with("_ci");
    // A language's own collation keeps some of its accented letters apart.
    let accents = has(&["_ai_"]) || (case && has(&["_general_", "_unicode_"]));
    let forms = accents && !has(&["_general_"]);
    let padding = !has(&["nopad", "0900", "binary"]);
    (!collation.is_empty()).then_some(Fold { case, accents, padding, forms, ..Fold::EXACT })
}
