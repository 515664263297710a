//! Where the business database is, and how Signalbox keeps up with it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::Url;

use super::kafka::KafkaSettings;
use super::queries::{self, Query};
use super::read::sqlite_path;
use crate::domain::protocol::{Problem, SyncMode};
use crate::support::words::tr;
use crate::support::yaml::{Later, section};

/// Has no `Debug`, and its `Display` leaves the password out.
#[derive(Clone, PartialEq)]
pub enum SourceAddress {
    Sqlite(PathBuf),
    /// MySQL or MariaDB.
    MySql(Url),
    Postgres(Url),
    /// No database: the tables come from backends, and are read into memory.
    Api,
}

impl SourceAddress {
    /// The error never quotes the URL.
    pub fn parse(root: &Path, text: &str) -> Result<Self, String> {
        if text == "api" {
            return Ok(Self::Api);
        }
        if let Some(path) = sqlite_path(text) {
            return Ok(Self::Sqlite(root.join(path)));
        }
        // An `@` past the host means that the password was cut in two, and its end would be shown as the address.
        let url = Url::parse(text)
            .ok()
            .filter(|url| url.has_host() && url.path().len() > 1 && !url.path().contains('@'));
        match url.as_ref().map(Url::scheme).zip(url.clone()) {
            Some(("mysql" | "mariadb", url)) => Ok(Self::MySql(url)),
            Some(("postgres" | "postgresql", url)) => Ok(Self::Postgres(url)),
            _ => Err(tr!(
                "expected `sqlite:PATH`, `mysql://USER:PASSWORD@HOST/DATABASE` or the same with `postgres://`; \
                      percent-encode any @ / # or ? in the password"
            )),
        }
    }

    /// The URL for the config, and whether `variable` now stands for its password.
    pub fn without_password(&self, variable: &str) -> (String, bool) {
        let mut url = match self {
            Self::Sqlite(file) => return (format!("sqlite:{}", file.display()), false),
            Self::Api => return ("api".to_owned(), false),
            Self::MySql(url) | Self::Postgres(url) => url.clone(),
        };
        let (secret, kept): (Vec<_>, Vec<_>) = url
            .query_pairs()
            .into_owned()
            .partition(|(name, _)| name.to_lowercase().contains("password"));
        if !secret.is_empty() {
            url.set_query(None);
            if !kept.is_empty() {
                url.query_pairs_mut().extend_pairs(kept);
            }
        }
        let has_password = url.password().is_some() || !secret.is_empty();
        // The braces go in afterwards, or they would be percent-encoded. A URL with a host always takes a password.
        url.set_password(has_password.then_some(variable)).ok();
        (
            url.as_str().replacen(&format!(":{variable}@"), &format!(":${{{variable}}}@"), 1),
            has_password,
        )
    }

    pub fn file(&self) -> Option<&Path> {
        if let Self::Sqlite(file) = self { Some(file) } else { None }
    }
}

impl fmt::Display for SourceAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Api => f.write_str("api"),
            Self::Sqlite(file) => write!(f, "{}", file.display()),
            Self::MySql(url) | Self::Postgres(url) => {
                let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
                write!(
                    f,
                    "{}://{}{port}{}",
                    url.scheme(),
                    url.host_str().unwrap_or_default(),
                    url.path()
                )
            }
        }
    }
}

pub struct SourceSettings {
    /// The folder that its paths start from.
    pub root: PathBuf,
    /// None if `source.url` is wrong, which is then among the problems.
    pub address: Option<SourceAddress>,
    pub line: usize,
    pub seed: Option<PathBuf>,
    pub sync: SyncMode,
    pub every: Duration,
    pub recheck: bool,
    pub queries: Vec<Query>,
    pub api_tables: std::sync::Arc<[super::ApiTable]>,
    pub query_timeout: Duration,
    /// The name of PostgreSQL's replication slot and publication.
    pub slot: String,
    pub kafka: KafkaSettings,
}

section! {
    pub(super) struct SourceKeys<'d> {
        /// Its address: `sqlite:PATH`, `mysql://...`, `postgres://...`, or `api` for tables that
        /// backends give.
        #[key(required = true)]
        url: Option<Later<'d, String>>,
        /// A folder of `TABLE.csv` files that fill a new SQLite source. Its tables come from
        /// `assets/schema.sql`, or else from the BKN files.
        seed: Option<String>,
        /// How Signalbox keeps up with it.
        sync: SyncMode = SyncMode::Batch,
        /// The pause between two reads, when polling.
        every: Duration = Duration::from_secs(30),
        /// Whether a call's values are read again just before it is sent.
        recheck: bool = true,
        /// How long a query may take, or a statement wait for a lock.
        query_timeout: Duration = SourceSettings::QUERY_TIMEOUT,
        /// The name of PostgreSQL's replication slot and publication. Default: made from `state`.
        slot: Option<Later<'d, String>>,
        /// Where Debezium publishes changes, for `sync: kafka`.
        kafka: KafkaSettings,
    }
}

impl SourceSettings {
    pub const QUERY_TIMEOUT: Duration = Duration::from_mins(1);

    pub(super) fn new(
        root: &Path,
        state: &super::StateAddress,
        keys: SourceKeys,
        backends: &super::Backends,
        problems: &mut Vec<Problem>,
    ) -> Self {
        let url = keys.url;
        let slot = keys.slot.and_then(|slot| {
            let is_valid = |name: &String| {
                (1..=63).contains(&name.len())
                    && name.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'_'))
            };
            slot.accept(
                Some(slot.value()?)
                    .filter(is_valid)
                    .ok_or_else(|| tr!("use up to 63 lower-case letters, digits and `_`")),
            )
        });
        // One for each state database, since a slot remembers one reader's place.
        let own_slot = || {
            format!(
                "signalbox_{:08x}",
                xxhash_rust::xxh3::xxh3_64(state.to_string().as_bytes()) as u32
            )
        };
        let address =
            url.as_ref().and_then(|url| url.accept(SourceAddress::parse(root, &url.value()?)));
        let api_tables = queries::read_api_tables(root, backends, problems);
        let is_beside_a_database =
            address.as_ref().is_some_and(|given| *given != SourceAddress::Api);
        if let Some(table) = api_tables.first().filter(|_| is_beside_a_database) {
            problems.push(Problem::error(
                &table.file,
                1,
                tr!("a table from an API needs `source.url: api`"),
            ));
        }
        Self {
            root: root.to_owned(),
            address,
            api_tables: api_tables.into(),
            line: url.map_or(1, |url| url.line()),
            seed: keys.seed.map(|seed| root.join(seed)),
            sync: keys.sync,
            every: keys.every,
            recheck: keys.recheck,
            queries: queries::read_all(root, problems),
            query_timeout: keys.query_timeout,
            slot: slot.unwrap_or_else(own_slot),
            kafka: keys.kafka,
        }
    }

    pub fn file(&self) -> Option<&Path> {
        self.address.as_ref()?.file()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_stands_for_the_password() {
        for (given, written) in [
            ("mysql://ann:s%40fe@db:3307/erp", "mysql://ann:${SOURCE_PASSWORD}@db:3307/erp"),
            (
                "postgres://ann@db/erp?password=x&sslmode=require",
                "postgres://ann:${SOURCE_PASSWORD}@db/erp?sslmode=require",
            ),
            ("postgres://ann@db/erp", "postgres://ann@db/erp"),
        ] {
            let address = SourceAddress::parse(Path::new(""), given).unwrap();
            assert_eq!(
                address.without_password("SOURCE_PASSWORD"),
                (written.to_owned(), given != written)
            );
        }
    }
}
