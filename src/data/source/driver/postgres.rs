//! What is particular to reading and writing PostgreSQL.

use std::time::Duration;

use anyhow::Result;
use reqwest::Url;
use sqlx::postgres::{PgConnectOptions, PgDatabaseError, PgErrorPosition};
use sqlx::{ConnectOptions, PgConnection};

use super::Remote;
use crate::data::source::Column;
use crate::domain::bkn::{Fold, Kind};
use crate::support::{clock, database};

pub const TABLES: &str =
    "SELECT CASE WHEN pg_table_is_visible(c.oid) THEN relname::text ELSE nspname || '.' || relname END
                            FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                           WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition
                             AND nspname <> 'information_schema' AND nspname NOT LIKE 'pg\\_%' ORDER BY 1";
/// Types go by their inner names: a cast to `character` would cut a value to one letter, and one to `bpchar` does not.
pub const COLUMNS: &str = "SELECT attname::text,
                                  CASE WHEN pg_type_is_visible(t.oid) THEN '' ELSE t.typnamespace::regnamespace || '.' END || quote_ident(base),
                                  (SELECT COUNT(*) FROM pg_index WHERE indrelid = attrelid AND indisprimary AND attnum = ANY (indkey))::text, '',
                                  (SELECT to_jsonb(c)::text FROM pg_collation c WHERE c.oid = attcollation AND NOT collisdeterministic)
                             FROM pg_attribute a JOIN pg_type d ON d.oid = atttypid
                             JOIN LATERAL (SELECT oid, typname AS base, typnamespace FROM pg_type
                                            WHERE oid = COALESCE(NULLIF(d.typbasetype, 0), d.oid)) t ON true
                            WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum";

pub const APPLICATION: &str = "signalbox";

pub fn options(url: &Url) -> Result<PgConnectOptions> {
    database::postgres_options(url, APPLICATION)
}

/// The session is in UTC with ISO dates, which are sqlx's defaults.
pub async fn open(url: &Url, limit: Duration) -> Result<Remote<PgConnection>> {
    let options = options(url)?;
    let connection = options.connect().await.map_err(|error| database::login_error(url, error))?;
    Ok(Remote::new(connection, |every| database::postgres_watchdog(options, every), limit))
}

/// Its settings end with it, as a pooler may hand the session on to another program.
pub fn begin(writes: bool, lock_wait: Duration) -> String {
    let begin = if writes {
        "BEGIN".to_owned()
    } else {
        // sqlx's login hides the server's own zone. Times with no zone are in the workspace's anyway.
        let zone = clock::zone_name().replace('\'', "''");
        format!("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL TimeZone = '{zone}'")
    };
    format!(
        "{begin}; SELECT set_config('lock_timeout', '{}', true) WHERE current_setting('lock_timeout') = '0'",
        lock_wait.as_millis()
    )
}

/// By the type's output function, which is also what logical replication sends.
pub fn as_text(name: &str, column: &Column) -> String {
    let text = if column.is_instant {
        // As a session in UTC spells it. The offset follows the last digit, and `infinity` has none.
        format!(
            r"regexp_replace(format('%s', {name} AT TIME ZONE 'UTC'), '([0-9])( BC)?$', E'\\1+00\\2')"
        )
    } else {
        format!("format('%s', {name})")
    };
    // `IS NOT NULL` is false of a composite that has a null field.
    format!("CASE WHEN num_nulls({name}) = 0 THEN {text} END")
}

pub fn kind_of(native: &str) -> Kind {
    match native.trim_matches('"') {
        "int2" | "int4" | "int8" => Kind::Integer,
        "numeric" | "float4" | "float8" => Kind::Decimal,
        "bool" => Kind::Boolean,
        "date" => Kind::Date,
        "timestamp" | "timestamptz" => Kind::DateTime,
        "json" | "jsonb" => Kind::Json,
        _ => Kind::Text,
    }
}

pub fn position_of(error: &sqlx::Error) -> Option<usize> {
    match error.as_database_error()?.try_downcast_ref::<PgDatabaseError>()?.position()? {
        PgErrorPosition::Original(position) => Some(position),
        PgErrorPosition::Internal { .. } => None,
    }
}

/// `collation` describes one that is not deterministic, and is empty for any other.
pub fn fold_of(native: &str, collation: &str) -> Option<Fold> {
    let accents = collation.contains("level1") || collation.contains("primary");
    let case = accents
        || collation.contains("level2")
        || collation.contains("secondary")
        || native.ends_with("citext");
    let fold = Fold { case, accents, padding: native == "bpchar", ..Fold::EXACT };
    // Any other collation yields to such a one.
    (fold != Fold::EXACT).then_some(fold)
}
