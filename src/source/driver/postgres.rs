//! What is particular to reading and writing PostgreSQL.

use anyhow::Result;
use reqwest::Url;
use sqlx::postgres::{PgConnectOptions, PgDatabaseError, PgErrorPosition};
use sqlx::{ConnectOptions, PgConnection};

use crate::bkn::{Fold, Kind};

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
    // PgBouncer refuses a login that sets `extra_float_digits`.
    Ok(PgConnectOptions::from_url(url)?.application_name(APPLICATION).extra_float_digits(None))
}

/// The session is in UTC with ISO dates, which are sqlx's defaults.
pub async fn open(url: &Url) -> Result<PgConnection> {
    Ok(options(url)?.connect().await?)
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
