//! Follows the binary log of MySQL or MariaDB, by file and position.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use futures::StreamExt;
use mysql_async::binlog::EventType;
use mysql_async::binlog::events::{EventData, RowsEventData, TableMapEvent};
use mysql_async::prelude::Queryable;
use mysql_async::{BinlogStream, BinlogStreamRequest};
use reqwest::Url;
use tokio::time::timeout;

use super::binlog_setup::{hidden_columns, log_status, versioned_tables};
use super::binlog_values::images;
use super::cascades::{Parent, parents};
use super::{
    ALTERED, Busy, Feed, Followed, Outlet, Position, Stale, Transaction, UNANSWERED_LOGIN,
    binlog_login, digest_of,
};
use crate::data::source::Session;
use crate::domain::bkn::Table;
use crate::domain::protocol::Time;
use crate::support::watchdog::CONNECT_WITHIN;

/// The log that was asked for is gone, or the position is not in it.
const CANNOT_READ_BINLOG: u16 = 1236;
/// MariaDB's compressed events, which the client would pass over in silence.
const COMPRESSED: std::ops::RangeInclusive<u8> = 165..=171;

const LOGGED_AS_TEXT: &str = "a session logged its change as a statement, not as rows";
/// How the statements of a transaction that is logged as rows begin.
const BESIDE_ROWS: [&str; 4] = ["commit", "rollback", "savepoint", "xa "];
/// What MariaDB sends in place of an event that only its own replicas know.
const FILLER: &str = "# dummy";
/// A file and an offset mean something in one server's log alone.
const SERVER: &str = "SELECT CONCAT_WS(' ', @@server_id, @@hostname, @@datadir)";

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
    let log = log_status(&mut locker).await?;
    locker.close().await?;
    let schema = schema(feed, &mut session).await?;
    Ok((session, position(&log.file, log.offset, schema)))
}

pub async fn head(feed: Feed<'_>) -> Result<Position> {
    let mut session = feed.source.read().await?;
    let schema = schema(feed, &mut session).await?;
    let log = log_status(&mut session.connection).await?;
    session.commit().await?;
    Ok(position(&log.file, log.offset, schema))
}

async fn schema(feed: Feed<'_>, session: &mut Session) -> Result<String> {
    Ok(digest_of(&(feed.followed(session).await?, server(session).await?)))
}

async fn server(session: &mut Session) -> Result<String> {
    Ok(session.connection.texts::<1>(SERVER, &[]).await?.concat().concat())
}

fn position(file: &str, offset: u64, schema: String) -> Position {
    let number: u64 = file.rsplit('.').next().and_then(|number| number.parse().ok()).unwrap_or(0);
    Position { mark: number << 32 | offset, schema, resume: file.into() }
}

pub async fn try_login(feed: Feed<'_>, url: &Url) -> Result<()> {
    let mut session = feed.source.read().await?;
    let (log, server) = (log_status(&mut session.connection).await?, server(&mut session).await?);
    session.commit().await?;
    let mut stream = connect(url, &position(&log.file, log.offset, String::new()), &server).await?;
    // The server opens every stream with an event, or refuses it.
    stream.next().await.transpose()?;
    Ok(())
}

pub async fn follow(feed: Feed<'_>, url: &Url, from: Position, outlet: Outlet) -> Result<()> {
    let mut session = feed.source.read().await?;
    if schema(feed, &mut session).await? != from.schema {
        bail!(Stale(ALTERED.to_owned()));
    }
    let names = "SELECT DATABASE(), CAST(@@lower_case_table_names AS CHAR)";
    let [database, folding] = session.connection.texts(names, &[]).await?.pop().unwrap_or_default();
    let mut hidden = HashMap::new();
    for name in feed.table_names() {
        hidden.insert(name.clone(), hidden_columns(&mut session.connection, &name).await?);
    }
    let reader = Reader {
        tables: feed.network.tables(),
        followed: feed.followed(&mut session).await?,
        hidden,
        versioned: versioned_tables(&mut session.connection).await?,
        parents: parents(&mut session.connection, feed).await?,
        database,
        ignores_case: folding != "0",
        position: from,
        open: None,
    };
    let server = server(&mut session).await?;
    session.commit().await?;
    let connected = timeout(CONNECT_WITHIN, connect(url, &reader.position, &server)).await;
    let stream = connected.ok().context(UNANSWERED_LOGIN)??;
    reader.read(stream, &outlet).await
}

async fn connect(url: &Url, from: &Position, server: &str) -> Result<BinlogStream> {
    let mut connection = binlog_login::connect(url).await?;
    let reached: Option<String> = connection.query_first(SERVER).await?;
    ensure!(reached.as_deref() == Some(server), "its address leads to more than one server");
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
    /// By table, how many more columns the log may have than the catalogue.
    hidden: HashMap<String, usize>,
    versioned: Vec<String>,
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
        if text.starts_with(FILLER) {
            return Ok(self.open.is_none());
        }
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
        if self.versioned.iter().any(|table| same(table, &name)) {
            bail!(Stale(format!("`{name}` is system-versioned")));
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
            if let Some(table) = table {
                let hidden = self.hidden.get(&table.name).copied().unwrap_or_default();
                let [before, after] = images(table, hidden, [before, after])?;
                open.add(&self.tables, &table.name, before, after)?;
            }
        }
        Ok(())
    }
}
