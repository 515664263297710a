//! What a MySQL or MariaDB server must be like for its binary log to show every change.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use sqlx::Row;

use super::{Feed, binlog_values, costs_a_fresh_read};
use crate::data::source::driver::Connection;
use crate::support::words::tr;

/// A variable, the value it needs, and the statement that sets it, if one can. One that a server
/// lacks is no obstacle.
const SETTINGS: [(&str, &str, Option<&str>); 5] = [
    ("log_bin", "ON", None),
    ("binlog_format", "ROW", Some("SET GLOBAL binlog_format = 'ROW'")),
    ("binlog_row_image", "FULL", Some("SET GLOBAL binlog_row_image = 'FULL'")),
    ("log_bin_compress", "OFF", Some("SET GLOBAL log_bin_compress = OFF")),
    ("binlog_row_value_options", "", Some("SET GLOBAL binlog_row_value_options = ''")),
];

pub async fn obstacles(feed: Feed<'_>) -> Result<Vec<String>> {
    let (mut connection, mut obstacles) = (feed.source.connect().await?, Vec::new());
    let variables = connection
        .texts::<2>("SHOW GLOBAL VARIABLES WHERE variable_name LIKE '%bin%'", &[])
        .await?;
    for (name, wanted, statement) in SETTINGS {
        let remedy = match statement {
            Some(statement) => tr!("run {statement}", statement),
            None => tr!("start the server with --log-bin and --server-id=1"),
        };
        let wrong = variables
            .iter()
            .find(|[known, value]| known == name && !value.eq_ignore_ascii_case(wanted));
        obstacles.extend(wrong.map(|[_, value]| {
            tr!("streaming cannot work with {name} = {value}; {remedy}", name, value, remedy)
        }));
    }
    let views = connection
        .texts::<1>(
            "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type = 'VIEW'",
            &[],
        )
        .await?;
    let read_views = views.concat().into_iter().filter(|view| feed.table_names().contains(view));
    obstacles.extend(read_views.map(|view| {
        tr!("`{view}` is a view, whose changes are in no log; read its tables, or use `sync: polling`", view)
    }));

    let grants = connection.texts::<1>("SHOW GRANTS", &[]).await?.concat();
    let [account, database] =
        connection.texts("SELECT CURRENT_USER(), DATABASE()", &[]).await?.pop().unwrap_or_default();
    let account = format!("'{}'", account.replace('@', "'@'"));
    let has = |names: &[&str], scope: &str| {
        grants.iter().any(|grant| {
            grant.contains(scope)
                && names.iter().chain(&["ALL PRIVILEGES"]).any(|name| grant.contains(name))
        })
    };
    // What a role grants is not listed, so with one there is no telling.
    let has_role = grants.iter().any(|grant| grant.starts_with("GRANT") && !grant.contains(" ON "));
    for (names, scope, on) in [
        (&["REPLICATION SLAVE", "REPLICATION REPLICA"][..], "*.*", "*.*".to_owned()),
        (&["REPLICATION CLIENT", "BINLOG MONITOR"], "*.*", "*.*".to_owned()),
        (&["LOCK TABLES"], ".*", format!("{}.*", connection.quoted(&database))),
    ] {
        let missing = (!has(names, scope) && !has_role).then_some(names[0]);
        obstacles.extend(missing.map(|name| {
            tr!(
                "streaming needs the {name} privilege; run GRANT {name} ON {on} TO {account}",
                name,
                on,
                account
            )
        }));
    }
    if obstacles.is_empty() {
        obstacles.extend(silence(&mut connection, &database).await?);
    }
    connection.close().await?;
    Ok(obstacles)
}

/// Where the log ends, and the databases that it is limited to or leaves out.
pub struct LogStatus {
    pub file: String,
    pub offset: u64,
    only: String,
    ignored: String,
}

pub async fn log_status(connection: &mut Connection) -> Result<LogStatus> {
    let Connection::MySql(connection) = connection else { bail!("this is not MySQL") };
    // MySQL 8.4 knows only the second, and MariaDB only the first.
    let row = match connection.first_row("SHOW MASTER STATUS").await {
        Ok(row) => row,
        Err(first) => connection.first_row("SHOW BINARY LOG STATUS").await.map_err(|_| first)?,
    };
    let row = row.with_context(|| tr!("the server keeps no binary log"))?;
    Ok(LogStatus {
        file: row.try_get_unchecked(0)?,
        offset: row.try_get_unchecked::<&str, _>(1)?.parse()?,
        only: row.try_get_unchecked(2)?,
        ignored: row.try_get_unchecked(3)?,
    })
}

/// Why the log would stay quiet while the tables change.
async fn silence(connection: &mut Connection, database: &str) -> Result<Option<String>> {
    let log = log_status(connection).await?;
    let lists = |names: &str| names.split(',').any(|name| name == database);
    if lists(&log.ignored) || !(log.only.is_empty() || lists(&log.only)) {
        return Ok(Some(tr!(
            "the binary log leaves out the database `{database}`; change binlog-do-db and binlog-ignore-db, or use `sync: polling`",
            database
        )));
    }
    let mut facts = HashMap::new();
    for show in [
        "SHOW GLOBAL VARIABLES WHERE variable_name IN ('log_slave_updates', 'log_replica_updates', 'read_only', 'wsrep_on')",
        "SHOW GLOBAL STATUS WHERE variable_name = 'Slaves_running'",
    ] {
        facts.extend(
            connection.texts(show, &[]).await?.into_iter().map(|[name, value]| (name, value)),
        );
    }
    let is_on = |name: &str| facts.get(name).is_some_and(|value| value != "OFF" && value != "0");
    let is_replica = ["Slaves_running", "read_only", "wsrep_on"].into_iter().any(is_on);
    Ok((is_replica && !is_on("log_slave_updates") && !is_on("log_replica_updates")).then(|| {
        tr!("this server is a replica with log_slave_updates = OFF, so its log lacks what it replicates; \
         start it with --log-slave-updates, or use `sync: polling`")
    }))
}

/// MariaDB logs such a table's history as if it were rows of the table.
pub async fn versioned_tables(connection: &mut Connection) -> Result<Vec<String>> {
    let select = "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type = 'SYSTEM VERSIONED'";
    Ok(connection.texts::<1>(select, &[]).await?.concat())
}

/// A long unique key and an index on an expression each add a column to the log, after the others.
pub async fn hidden_columns(connection: &mut Connection, table: &str) -> Result<usize> {
    let select = "SELECT CAST(COUNT(DISTINCT IF(index_type = 'HASH', index_name, NULL)) + COUNT(*) - COUNT(column_name) AS CHAR)
                    FROM information_schema.statistics WHERE table_schema = DATABASE() AND table_name = ?";
    let [count] = connection.texts(select, &[table]).await?.pop().unwrap_or_default();
    Ok(count.parse()?)
}

pub async fn cautions(feed: Feed<'_>) -> Result<Vec<String>> {
    let mut session = feed.source.read().await?;
    let versioned = versioned_tables(&mut session.connection).await?;
    let mut cautions = Vec::new();
    for table in feed.followed(&mut session).await? {
        if versioned.contains(&table.name) {
            cautions.push(tr!("`{table}` is system-versioned, so each change to it costs a fresh read of every table; use `sync: polling`", table = table.name));
        }
        for column in &table.columns {
            // A compressed column hides the rest of its row too.
            let is_in_the_way = table.reads(&column.name) || column.native.contains("COMPRESSED");
            if is_in_the_way && !binlog_values::is_readable(column) {
                cautions.push(costs_a_fresh_read(&table.name, &column.name));
            }
        }
    }
    session.commit().await?;
    Ok(cautions)
}
