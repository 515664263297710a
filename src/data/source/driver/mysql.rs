//! What is particular to reading and writing MySQL and MariaDB.

use std::time::Duration;

use anyhow::Result;
use reqwest::Url;
use sqlx::mysql::MySqlRow;
use sqlx::{AssertSqlSafe, ConnectOptions, MySqlConnection};

use super::{Remote, plain};
use crate::data::source::Column;
use crate::domain::bkn::{Fold, Kind};
use crate::support::database;

pub const TABLES: &str =
    "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() ORDER BY 1";
pub const COLUMNS: &str = "SELECT column_name, column_type, IF(column_key = 'PRI', '1', '0'), character_set_name, collation_name
                             FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = ? ORDER BY ordinal_position";

/// In the server's own time zone, as its other clients are.
pub const BEGIN_READ: &str =
    "SET time_zone = DEFAULT; SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
                              START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY";

/// The session is in UTC and utf8mb4, which are sqlx's defaults.
pub async fn open(url: &Url, limit: Duration) -> Result<Remote<MySqlConnection>> {
    let options = database::mysql_options(url)?;
    let connection = options.connect().await.map_err(|error| database::login_error(url, error))?;
    let mut remote =
        Remote::new(connection, |every| database::mysql_watchdog(options, every), limit);
    // MariaDB reads only the first comment, and MySQL only the second.
    let set_up = format!(
        "SET lock_wait_timeout = LEAST(@@lock_wait_timeout, {}),
             @usual_limit = /*M! @@max_statement_time */ /*!50708 @@max_execution_time */",
        remote.lock_wait.as_secs()
    );
    sqlx::raw_sql(AssertSqlSafe(set_up)).execute(&mut remote.connection).await?;
    Ok(remote)
}

pub fn limit_time(millis: Option<u128>) -> String {
    let usual = || "@usual_limit".to_owned();
    let seconds =
        millis.map_or_else(usual, |millis| format!("{}.{:03}", millis / 1000, millis % 1000));
    let millis = millis.map_or_else(usual, |millis| millis.to_string());
    format!("SET /*M! max_statement_time = {seconds} */ /*!50708 max_execution_time = {millis} */")
}

impl Remote<MySqlConnection> {
    /// For a statement that cannot be prepared.
    pub async fn first_row(&mut self, statement: &'static str) -> Result<Option<MySqlRow>> {
        let asking = sqlx::raw_sql(statement).fetch_optional(&mut self.connection);
        self.watchdog.wait(asking).await?.map_err(plain)
    }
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
        // In UTC, whatever the session's zone. The zero date stays as it is.
        _ if column.is_instant => format!(
            "IF(UNIX_TIMESTAMP({name}) > 0,
                CAST(TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP({name}) SECOND AS CHAR),
                CAST({name} AS CHAR))"
        ),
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
