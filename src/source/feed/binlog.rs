//! Follows the binary log of MySQL or MariaDB, by file and position.

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use mysql_async::binlog::EventType;
use mysql_async::binlog::events::{EventData, RowsEventData, TableMapEvent};
use mysql_async::prelude::Queryable;
use mysql_async::{BinlogStream, BinlogStreamRequest, OptsBuilder, SslOpts};
use percent_encoding::percent_decode_str;
use reqwest::Url;
use sqlx::Row;

use super::binlog_values::image;
use super::{Busy, Feed, Followed, Outlet, Position, Stale, Transaction, digest_of};
use crate::bkn::Table;
use crate::protocol::Time;
use crate::source::Session;
use crate::source::driver::Connection;

/// The log that was asked for is gone, or the position is not in it.
const CANNOT_READ_BINLOG: u16 = 1236;
/// MariaDB's compressed events, which the client would pass over in silence.
const COMPRESSED: std::ops::RangeInclusive<u8> = 165..=171;

const LOGGED_AS_TEXT: &str = "a session logged its change as a statement, not as rows";
/// How the statements of a transaction that is logged as rows begin. `#` is MariaDB's filler.
const BESIDE_ROWS: [&str; 5] = ["commit", "rollback", "savepoint", "xa ", "#"];

/// A variable, the value it needs, and how to set it. One that a server lacks is no obstacle.
const SETTINGS: [(&str, &str, &str); 5] = [
    ("log_bin", "ON", "start the server with --log-bin and --server-id=1"),
    ("binlog_format", "ROW", "run SET GLOBAL binlog_format = 'ROW'"),
    ("binlog_row_image", "FULL", "run SET GLOBAL binlog_row_image = 'FULL'"),
    ("log_bin_compress", "OFF", "run SET GLOBAL log_bin_compress = OFF"),
    ("binlog_row_value_options", "", "run SET GLOBAL binlog_row_value_options = ''"),
];

pub async fn obstacles(feed: Feed<'_>) -> Result<Vec<String>> {
    let (mut connection, mut obstacles) = (feed.source.connect().await?, Vec::new());
    let variables = connection
        .texts::<2>("SHOW GLOBAL VARIABLES WHERE variable_name LIKE '%bin%'", &[])
        .await?;
    for (name, wanted, remedy) in SETTINGS {
        let wrong = variables
            .iter()
            .find(|[known, value]| known == name && !value.eq_ignore_ascii_case(wanted));
        obstacles
            .extend(wrong.map(|[_, value]| {
                format!("streaming cannot work with {name} = {value}; {remedy}")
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
        format!(
            "`{view}` is a view, whose changes are in no log; read its tables, or use `sync: polling`"
        )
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
            format!("streaming needs the {name} privilege; run GRANT {name} ON {on} TO {account}")
        }));
    }
    connection.close().await?;
    Ok(obstacles)
}

/// A commit reaches the log before readers see it. The brief lock waits for those in between, so none falls into a gap.
pub async fn anchor(feed: Feed<'_>) -> Result<(Session, Position)> {
    let (mut locker, reader) = (feed.source.connect().await?, feed.source.connect().await?);
    let tables: Vec<String> =
        feed.table_names().iter().map(|name| format!("{} READ", locker.table(name))).collect();
    let locked = locker
        .script(&format!("SET SESSION lock_wait_timeout = 2; LOCK TABLES {}", tables.join(", ")))
        .await;
    locked.context(Busy)?;
    let mut session = Session::begin(reader, false, Default::default()).await?;
    let (file, offset) = end_of_log(&mut locker).await?;
    locker.close().await?;
    let schema = digest_of(&feed.followed(&mut session).await?);
    Ok((session, position(&file, offset, schema)))
}

pub async fn head(feed: Feed<'_>) -> Result<Position> {
    let mut session = feed.source.read().await?;
    let schema = digest_of(&feed.followed(&mut session).await?);
    let (file, offset) = end_of_log(&mut session.connection).await?;
    session.commit().await?;
    Ok(position(&file, offset, schema))
}

fn position(file: &str, offset: u64, schema: String) -> Position {
    let number: u64 = file.rsplit('.').next().and_then(|number| number.parse().ok()).unwrap_or(0);
    Position { mark: number << 32 | offset, schema, resume: file.into() }
}

async fn end_of_log(connection: &mut Connection) -> Result<(String, u64)> {
    let Connection::MySql(connection) = connection else { bail!("this is not MySQL") };
    // MySQL 8.4 knows only the second, and MariaDB only the first.
    let row = match sqlx::raw_sql("SHOW MASTER STATUS").fetch_optional(&mut *connection).await {
        Ok(row) => row,
        Err(first) => sqlx::raw_sql("SHOW BINARY LOG STATUS")
            .fetch_optional(connection)
            .await
            .map_err(|_| first)?,
    };
    let row = row.context("the server keeps no binary log")?;
    Ok((row.try_get_unchecked(0)?, row.try_get_unchecked::<&str, _>(1)?.parse()?))
}

pub async fn follow(feed: Feed<'_>, url: &Url, from: Position, outlet: Outlet) -> Result<()> {
    let mut session = feed.source.read().await?;
    let followed = feed.followed(&mut session).await?;
    if digest_of(&followed) != from.schema {
        bail!(Stale("a table was altered".to_owned()));
    }
    let names = "SELECT DATABASE(), CAST(@@lower_case_table_names AS CHAR)";
    let [database, folding] = session.connection.texts(names, &[]).await?.pop().unwrap_or_default();
    let parents = parents(&mut session.connection, feed).await?;
    session.commit().await?;

    let stream = connect(url, &from).await?;
    let (tables, ignores_case) = (feed.network.tables(), folding != "0");
    let reader =
        Reader { tables, followed, parents, database, ignores_case, position: from, open: None };
    reader.read(stream, &outlet).await
}

/// A column whose changes, and whose row's deletion, cascade into followed tables. InnoDB does not log what cascades.
struct Parent {
    table: String,
    /// None if the account may not see the table.
    column: Option<usize>,
}

async fn parents(connection: &mut Connection, feed: Feed<'_>) -> Result<Vec<Parent>> {
    let select = "SELECT r.table_name, r.referenced_table_name, COALESCE(CAST(c.ordinal_position - 1 AS CHAR), '')
                    FROM information_schema.referential_constraints r
                    JOIN information_schema.key_column_usage k
                      ON k.table_schema = DATABASE() AND k.table_name = r.table_name AND k.constraint_name = r.constraint_name
                    LEFT JOIN information_schema.columns c
                      ON c.table_schema = DATABASE() AND c.table_name = k.referenced_table_name AND c.column_name = k.referenced_column_name
                   WHERE r.constraint_schema = DATABASE() AND k.referenced_table_name IS NOT NULL
                     AND (delete_rule IN ('CASCADE', 'SET NULL') OR update_rule IN ('CASCADE', 'SET NULL'))";
    let (mut cascades, mut parents) =
        (connection.texts::<3>(select, &[]).await?, Vec::<Parent>::new());
    while let Some(at) = cascades.iter().position(|[child, ..]| {
        feed.table_names().contains(child) || parents.iter().any(|parent| parent.table == *child)
    }) {
        let [_, table, column] = cascades.swap_remove(at);
        parents.push(Parent { table, column: column.parse().ok() });
    }
    Ok(parents)
}

async fn connect(url: &Url, from: &Position) -> Result<BinlogStream> {
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let option = |names: [&str; 2]| {
        url.query_pairs()
            .find(|(name, _)| names.contains(&name.as_ref()))
            .map(|(_, value)| value.into_owned())
    };
    let mode = option(["ssl-mode", "sslmode"]).unwrap_or("preferred".to_owned()).to_lowercase();
    let roots = option(["ssl-ca", "sslca"]).map(|file| std::path::PathBuf::from(file).into());
    let tls = SslOpts::default()
        .with_root_certs(roots.into_iter().collect())
        .with_danger_accept_invalid_certs(!mode.starts_with("verify"))
        .with_danger_skip_domain_validation(mode != "verify_identity");
    let options = OptsBuilder::default()
        .ip_or_hostname(url.host_str().unwrap_or_default().trim_matches(['[', ']']))
        .tcp_port(url.port().unwrap_or(3306))
        .user(
            Some(decoded(url.username()))
                .filter(|user| !user.is_empty())
                .or(Some("root".to_owned())),
        )
        .pass(url.password().map(decoded))
        .prefer_socket(false);
    let mut connection =
        match mysql_async::Conn::new(options.clone().ssl_opts((mode != "disabled").then_some(tls)))
            .await
        {
            Err(mysql_async::Error::Driver(_)) if mode == "preferred" => {
                mysql_async::Conn::new(options).await?
            }
            other => other?,
        };
    // Heartbeats let the server notice a reader that has gone.
    connection
        .query_drop(
            "SET @master_heartbeat_period = 5000000000, @source_heartbeat_period = 5000000000",
        )
        .await?;
    let file = from.resume.as_str().unwrap_or_default();
    let request = BinlogStreamRequest::new(fastrand::u32(1 << 30..))
        .with_filename(file.as_bytes())
        .with_pos(from.mark & 0xffff_ffff);
    Ok(connection.get_binlog_stream(request).await?)
}

struct Reader<'r> {
    tables: Vec<Table<'r>>,
    followed: Vec<Followed>,
    parents: Vec<Parent>,
    database: String,
    ignores_case: bool,
    position: Position,
    open: Option<Transaction>,
}

impl Reader<'_> {
    async fn read(mut self, mut stream: BinlogStream, outlet: &Outlet) -> Result<()> {
        let mut knows_format = false;
        while let Some(event) = stream.next().await {
            let event = match event {
                Err(mysql_async::Error::Server(error)) if error.code == CANNOT_READ_BINLOG => {
                    bail!(Stale(format!("the binary log cannot be resumed: {}", error.message)))
                }
                other => other?,
            };
            let header = event.header();
            if COMPRESSED.contains(&header.event_type_raw()) {
                bail!(Stale("the binary log holds compressed events".to_owned()));
            }
            let is_heartbeat = matches!(header.event_type(), Ok(EventType::HEARTBEAT_EVENT))
                || header.event_type_raw() == 41;
            // Events that the server makes up for a new reader, and those inside a compressed payload, have no position.
            if header.log_pos() > 0 && !is_heartbeat {
                self.position.mark =
                    self.position.mark & !0xffff_ffff | u64::from(header.log_pos());
            }
            let ends = match event.read_data()? {
                _ if is_heartbeat => false,
                Some(EventData::FormatDescriptionEvent(_)) => {
                    knows_format = true;
                    header.log_pos() > 0
                }
                // The first one only repeats the request, and its checksum would be read as part of the name.
                Some(EventData::RotateEvent(_)) if !knows_format => false,
                Some(EventData::RotateEvent(next)) => {
                    self.position = position(
                        &next.name(),
                        next.position(),
                        std::mem::take(&mut self.position.schema),
                    );
                    self.open.is_none()
                }
                Some(EventData::QueryEvent(query)) => self.statement(&query.query())?,
                Some(EventData::RowsEvent(rows)) => {
                    self.rows(
                        &rows,
                        stream
                            .get_tme(rows.table_id())
                            .context("the binary log has rows of an unknown table")?,
                    )?;
                    false
                }
                Some(EventData::XidEvent(_)) => true,
                // It shows in the tables at its XA COMMIT, which leads to a fresh read.
                Some(EventData::XaPrepareLogEvent(_)) => self.open.take().is_some(),
                Some(EventData::ExecuteLoadQueryEvent(_)) => {
                    bail!(Stale(LOGGED_AS_TEXT.to_owned()))
                }
                Some(EventData::IncidentEvent(_)) => {
                    bail!(Stale("the server says that its log has lost changes".to_owned()))
                }
                Some(
                    EventData::GtidEvent(_)
                    | EventData::AnonymousGtidEvent(_)
                    | EventData::TransactionPayloadEvent(_)
                    | EventData::TableMapEvent(_),
                ) => false,
                _ => self.open.is_none(),
            };
            if ends {
                // The log's own times are whole seconds, so the lag counts from the moment of reading unless it is longer.
                let at = Time(i64::from(header.timestamp()) * 1000 + 999).min(Time::now());
                self.open
                    .take()
                    .unwrap_or_default()
                    .commit(outlet, &self.position, Some(at))
                    .await?;
            }
        }
        bail!("the server closed the binary log")
    }

    /// Whether it ends a transaction.
    fn statement(&mut self, text: &str) -> Result<bool, Stale> {
        let text = text.trim().to_lowercase();
        let has_changes = self.open.as_ref().is_some_and(|open| !open.0.is_empty());
        let names = |table: &str| {
            let is_word = |c: char| c.is_alphanumeric() || c == '_';
            text.match_indices(&table.to_lowercase()).any(|(at, name)| {
                !text[..at].ends_with(is_word) && !text[at + name.len()..].starts_with(is_word)
            })
        };
        if text == "begin" || text.starts_with("xa start") {
            self.open = Some(Transaction::default());
        } else if text.starts_with("xa commit") || (text.starts_with("rollback") && has_changes) {
            return Err(Stale(
                "a transaction ended in a way that the log does not show row by row".to_owned(),
            ));
        } else if text.starts_with("drop database")
            || self
                .followed
                .iter()
                .map(|table| &table.name)
                .chain(self.parents.iter().map(|parent| &parent.table))
                .any(|name| names(name))
        {
            let verb: Vec<&str> = text.split_whitespace().take(1).collect();
            return Err(Stale(format!(
                "a table was changed by the statement {}",
                verb.concat().to_uppercase()
            )));
        } else if self.open.is_some() && !BESIDE_ROWS.iter().any(|start| text.starts_with(start)) {
            // Through a view or a trigger, it may change tables that it does not name.
            return Err(Stale(LOGGED_AS_TEXT.to_owned()));
        }
        Ok(text == "commit" || text == "rollback" || self.open.is_none())
    }

    fn rows(&mut self, rows: &RowsEventData, map: &TableMapEvent) -> Result<()> {
        let name = map.table_name();
        let same = |a: &str, b: &str| a == b || (self.ignores_case && a.eq_ignore_ascii_case(b));
        let table = self.followed.iter().find(|table| same(&table.name, &name));
        let referenced: Vec<_> =
            self.parents.iter().filter(|parent| same(&parent.table, &name)).collect();
        let open = self.open.get_or_insert_default();
        if !same(&map.database_name(), &self.database) || (table.is_none() && referenced.is_empty())
        {
            return Ok(());
        }
        for row in rows.rows(map) {
            let (before, after) = row.map_err(|error| {
                Stale(format!("a row of `{name}` cannot be read from the log: {error}"))
            })?;
            let cascades = |parent: &&Parent| match (&before, &after, parent.column) {
                (Some(before), Some(after), Some(column)) => {
                    before.as_ref(column) != after.as_ref(column)
                }
                _ => before.is_some(),
            };
            if referenced.iter().any(cascades) {
                bail!(Stale(format!("a change to `{name}` may have cascaded")));
            }
            let images =
                |row| table.zip(row).map(|(table, row)| image(&table.columns, row)).transpose();
            let (before, after) = (images(before)?, images(after)?);
            table.map_or(Ok(()), |table| open.add(&self.tables, &table.name, before, after))?;
        }
        Ok(())
    }
}
