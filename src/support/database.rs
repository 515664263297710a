//! What every connection to a database server shares, be it to the source or to the state: the rule
//! for TLS, and the way to ask a silent server whether it is at work.

use std::time::Duration;

use anyhow::{Result, anyhow};
use percent_encoding::percent_decode_str;
use reqwest::Url;
use sqlx::mysql::MySqlConnectOptions;
use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, Connection, Executor, IntoArguments, MySql, Postgres};

use crate::support::watchdog::Watchdog;
use crate::support::web::is_loopback;

/// Any slow statement of ours counts, since behind a pooler a connection has no lasting id. One that
/// waits on its client does not: that client may be the one that hears nothing.
const POSTGRES_AT_WORK: &str = "SELECT 1 FROM pg_stat_activity
     WHERE application_name = current_setting('application_name') AND datname = current_database()
       AND backend_type = 'client backend' AND pid <> pg_backend_pid()
       AND state NOT LIKE 'idle%' AND wait_event_type IS DISTINCT FROM 'Client'
       AND (query_start < now() - interval '1 second') IS NOT FALSE";
const MYSQL_AT_WORK: &str = "SELECT 1 FROM information_schema.processlist
     WHERE user = SUBSTRING_INDEX(USER(), '@', 1) AND db = DATABASE() AND id <> CONNECTION_ID()
       AND command IN ('Query', 'Prepare', 'Execute') AND time >= 1
       AND COALESCE(state, '') NOT IN ('Writing to net', 'Sending to client')";

pub fn postgres_options(url: &Url, application: &str) -> Result<PgConnectOptions> {
    let options = PgConnectOptions::from_url(&with_tls_mode(url))?;
    // PgBouncer refuses a login that sets `extra_float_digits`.
    Ok(options.application_name(application).extra_float_digits(None))
}

pub fn mysql_options(url: &Url) -> Result<MySqlConnectOptions> {
    // `||` keeps the meaning that the server gives it.
    Ok(MySqlConnectOptions::from_url(&with_tls_mode(url))?.pipes_as_concat(false))
}

/// The drivers would go on in clear with a server that declines TLS, or with whoever poses as it.
pub fn with_tls_mode(url: &Url) -> Url {
    let mut secured = url.clone();
    if must_demand_tls(url, |name| std::env::var(name).ok()) {
        let mode = if is_postgres(url) { "require" } else { "required" };
        secured.query_pairs_mut().append_pair("sslmode", mode);
    }
    secured
}

/// Whether it leads to another machine, and nobody has chosen a mode.
fn must_demand_tls(url: &Url, variable: impl Fn(&str) -> Option<String>) -> bool {
    let given = |name: &str| {
        url.query_pairs().filter(|(key, _)| key == name).last().map(|(_, value)| value.into_owned())
    };
    if given("sslmode").or(given("ssl-mode")).is_some() {
        return false;
    }
    let host = percent_decode_str(url.host_str().unwrap_or_default()).decode_utf8_lossy();
    if !is_postgres(url) {
        return given("socket").is_none() && !is_loopback(&host);
    }
    let host = given("host").unwrap_or(host.into_owned());
    let address = given("hostaddr").or(variable("PGHOSTADDR"));
    let is_socket = host.starts_with('/');
    let is_local = is_socket || (is_loopback(&host) && address.is_none_or(|ip| is_loopback(&ip)));
    !is_local && variable("PGSSLMODE").is_none()
}

fn is_postgres(url: &Url) -> bool {
    url.scheme().starts_with("postgres")
}

/// Adds the remedy to a failure of TLS that the URL did not ask for.
pub fn login_error(url: &Url, error: sqlx::Error) -> anyhow::Error {
    match error {
        sqlx::Error::Tls(cause) if with_tls_mode(url) != *url => {
            let mode = if is_postgres(url) { "sslmode=disable" } else { "ssl-mode=disabled" };
            anyhow!(
                "{cause}; turn TLS on there, or add `{mode}` to the URL to send the password and \
                 the data in clear"
            )
        }
        other => other.into(),
    }
}

pub fn postgres_watchdog(options: PgConnectOptions, ask_every: Duration) -> Watchdog {
    Watchdog::new(ask_every, move || is_at_work::<Postgres>(options.clone(), POSTGRES_AT_WORK))
}

pub fn mysql_watchdog(options: MySqlConnectOptions, ask_every: Duration) -> Watchdog {
    Watchdog::new(ask_every, move || is_at_work::<MySql>(options.clone(), MYSQL_AT_WORK))
}

async fn is_at_work<D>(
    options: <D::Connection as Connection>::Options,
    question: &'static str,
) -> bool
where
    D: sqlx::Database,
    D::Arguments: IntoArguments<D>,
    for<'c> &'c mut D::Connection: Executor<'c, Database = D>,
{
    let asked = async {
        let mut connection = options.connect().await?;
        let busy = sqlx::query(question).fetch_all(&mut connection).await?;
        connection.close().await.map(|()| !busy.is_empty())
    };
    // A server that refuses, as when it has no connection to spare, may well be at work.
    asked.await.unwrap_or_else(|error| error.as_database_error().is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_machine_must_offer_tls_unless_a_mode_is_chosen() {
        for (url, variable, is_demanded) in [
            ("postgres://ann@db.example/erp", None, true),
            ("postgresql://ann@10.0.0.7/erp?application_name=sslmode", None, true),
            ("postgres://ann@127.example/erp", None, true),
            ("postgres://ann@localhost/erp?host=db.example", None, true),
            ("postgres://ann@localhost/erp?hostaddr=10.0.0.7", None, true),
            ("postgres://ann@localhost/erp", Some(("PGHOSTADDR", "10.0.0.7")), true),
            ("postgres://ann@db.example/erp?socket=/run/x", None, true),
            ("postgres://ann@db.example/erp?sslmode=disable", None, false),
            ("postgres://ann@db.example/erp?sslmode=prefer", None, false),
            ("postgres://ann@db.example/erp", Some(("PGSSLMODE", "verify-full")), false),
            ("postgres://ann@localhost/erp", None, false),
            ("postgres://ann@127.0.0.2/erp", None, false),
            ("postgres://ann@[::1]/erp", None, false),
            ("postgres://ann@%2Frun%2Fpostgresql/erp", None, false),
            ("postgres://ann@db.example/erp?host=/run/postgresql", None, false),
            ("mysql://ann@db.example/erp", None, true),
            ("mariadb://ann@db.example/erp?host=localhost", None, true),
            ("mysql://ann@db.example/erp", Some(("PGSSLMODE", "disable")), true),
            ("mysql://ann@db.example/erp?ssl-mode=disabled", None, false),
            ("mysql://ann@db.example/erp?socket=/run/mysqld.sock", None, false),
            ("mysql://ann@LOCALHOST/erp", None, false),
        ] {
            let read = |name: &str| Some(variable.filter(|(set, _)| *set == name)?.1.to_owned());
            assert_eq!(must_demand_tls(&url.parse().unwrap(), read), is_demanded, "{url}");
        }
    }
}
