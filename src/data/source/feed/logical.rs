//! Follows PostgreSQL's logical replication, through a slot and a publication of one name.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use percent_encoding::percent_decode_str;
use pg_walstream::protocol::{
    LogicalReplicationMessage as Message, LogicalReplicationParser, TupleData,
};
use pgwire_replication::{Lsn, ReplicationClient, ReplicationConfig, ReplicationEvent};
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::ConnectOptions;
use tokio::time::{sleep, timeout};

use super::logical_setup::{
    FAMILY, LIMIT_LOCK_WAITS, is_published, publication, remove_slot, slot_mark,
};
use super::{
    ALTERED, Feed, Followed, Image, Outlet, Position, Stale, Transaction, UNANSWERED_LOGIN,
    digest_of, tunnel,
};
use crate::data::source::driver::postgres;
use crate::data::source::{Column, Session};
use crate::domain::protocol::Time;
use crate::support::watchdog::CONNECT_WITHIN;

/// PostgreSQL counts time from the year 2000.
const EPOCH_MILLIS: i64 = 946_684_800_000;

/// The transactions that the first read already saw, which the slot may send again.
#[derive(Default, Serialize, Deserialize)]
struct Seen {
    /// As `pg_current_snapshot()` gives it: `xmin:xmax:running,...`.
    snapshot: String,
    /// None that commits after this was seen.
    until: u64,
}

impl Seen {
    fn covers(&self, xid: u32, commit: u64) -> bool {
        // The stream has only the low 32 bits of an id, which wrap around.
        let mut ids = self
            .snapshot
            .split([':', ','])
            .filter_map(|id| id.parse::<u64>().ok())
            .map(|id| id as u32)
            .skip(1);
        let is_before_end = ids.next().is_some_and(|end| xid.wrapping_sub(end).cast_signed() < 0);
        commit <= self.until && is_before_end && !ids.any(|running| running == xid)
    }
}

/// The slot comes first, so it holds every transaction that the read does not see.
pub async fn anchor(feed: Feed<'_>) -> Result<(Session, Position)> {
    let (mut connection, slot) = (feed.source.connect().await?, &feed.settings.slot);
    let was_published = is_published(feed, &mut connection).await?;
    if !was_published {
        connection.script(LIMIT_LOCK_WAITS).await?;
        let statements = publication(feed, &mut connection).await?;
        connection.script(&statements).await.context("cannot publish the tables")?;
    }
    // A slot cannot decode the time before its publication.
    if !was_published || slot_mark(&mut connection, slot).await?.is_none() {
        remove_slot(&mut connection, slot).await?;
        connection.script("SET statement_timeout = '10s'").await?;
        connection
            .texts::<1>(
                "SELECT '' FROM pg_create_logical_replication_slot($1::name, 'pgoutput')",
                &[slot],
            )
            .await
            .context(
                "cannot make the replication slot, which needs every write that is open now to end",
            )?;
        connection.script("RESET statement_timeout").await?;
    }
    let mark =
        slot_mark(&mut connection, slot).await?.context("the replication slot is gone again")?;
    let mut session = Session::begin(connection, false, Default::default()).await?;
    // As in the stream, so that both spell a range or a list of instants alike.
    session.connection.script("SET LOCAL TimeZone = 'UTC'").await?;
    let moment = "SELECT pg_current_snapshot()::text, (pg_current_wal_insert_lsn() - '0/0')::text";
    let [snapshot, until] = session.connection.texts(moment, &[]).await?.pop().unwrap_or_default();
    let resume = serde_json::to_value(Seen { snapshot, until: until.parse()? })?;
    let schema = schema(feed, &mut session).await?.1;
    Ok((session, Position { mark, schema, resume }))
}

pub async fn head(feed: Feed<'_>) -> Result<Position> {
    let mut session = feed.source.read().await?;
    let [mark] = session
        .connection
        .texts("SELECT (pg_current_wal_flush_lsn() - '0/0')::text", &[])
        .await?
        .pop()
        .unwrap_or_default();
    let schema = schema(feed, &mut session).await?.1;
    session.commit().await?;
    Ok(Position { mark: mark.parse()?, schema, resume: Value::Null })
}

/// With `synchronous_commit = off`, readers see a commit before it is flushed, and only what is flushed
/// is streamed. PostgreSQL flushes it within three times `wal_writer_delay`. What is still not flushed
/// by then is therefore no commit.
pub async fn wait_for_flush(feed: Feed<'_>) -> Result<()> {
    let mut connection = feed.source.connect().await?;
    let facts = "SELECT pg_current_wal_insert_lsn()::text, setting FROM pg_settings WHERE name = 'wal_writer_delay'";
    let [written, delay] = connection.texts(facts, &[]).await?.pop().unwrap_or_default();
    let deadline = Instant::now() + Duration::from_millis(delay.parse()?) * 3;
    let is_behind = "SELECT '' WHERE pg_current_wal_flush_lsn() < $1::text::pg_lsn";
    while Instant::now() < deadline
        && !connection.texts::<1>(is_behind, &[&written]).await?.is_empty()
    {
        sleep(Duration::from_millis(10)).await;
    }
    connection.close().await
}

/// The tables by their oids, and a digest of what can change under a stream that says nothing of it: columns, a rewrite, the publication.
async fn schema(feed: Feed<'_>, session: &mut Session) -> Result<(HashMap<u32, Followed>, String)> {
    let (mut tables, mut facts) = (HashMap::new(), Vec::new());
    for table in feed.followed(session).await? {
        let select = format!(
            "{FAMILY} SELECT to_regclass($1)::oid::text,
                (SELECT array_agg((oid, relfilenode) ORDER BY oid) FROM family JOIN pg_class ON oid = member)::text,
                (SELECT array_agg((attnum, atttypid, atttypmod, enumlabel) ORDER BY attnum, enumsortorder)
                   FROM pg_attribute LEFT JOIN pg_enum ON enumtypid = atttypid WHERE attrelid = to_regclass($1))::text"
        );
        let name = session.connection.table(&table.name);
        let [oid, files, columns] =
            session.connection.texts(&select, &[&name]).await?.pop().unwrap_or_default();
        facts.push(format!("{files} {columns} {table:?}"));
        tables.insert(oid.parse().unwrap_or_default(), table);
    }
    Ok((tables, digest_of(&(facts, is_published(feed, &mut session.connection).await?))))
}

pub async fn follow(
    feed: Feed<'_>,
    url: &Url,
    mut position: Position,
    outlet: Outlet,
) -> Result<()> {
    let mut session = feed.source.read().await?;
    let (followed, schema) = schema(feed, &mut session).await?;
    if slot_mark(&mut session.connection, &feed.settings.slot)
        .await?
        .is_none_or(|confirmed| confirmed > position.mark)
    {
        bail!(Stale("the replication slot was dropped, or has moved on".to_owned()));
    }
    session.commit().await?;
    if schema != position.schema {
        bail!(Stale(ALTERED.to_owned()));
    }

    let start = Lsn::from_u64(position.mark);
    let connecting = async {
        let login = login(url, &feed.settings.slot).await?.with_start_lsn(start);
        anyhow::Ok(ReplicationClient::connect(login).await?)
    };
    let connected = timeout(CONNECT_WITHIN, connecting).await;
    let mut client = connected.ok().context(UNANSWERED_LOGIN)??;
    client.update_applied_lsn(start);
    let (seen, tables): (Seen, _) =
        (serde_json::from_value(position.resume.clone())?, feed.network.tables());
    let mut parser = LogicalReplicationParser::with_protocol_version(1);
    let mut layouts: HashMap<u32, Vec<(&Column, bool)>> = HashMap::new();
    let (mut transaction, mut is_open, mut is_seen) = (Transaction::default(), false, false);
    let mut stored = outlet.stored.clone();
    loop {
        let event = tokio::select! {
            event = client.recv() => event?.context("the server ended the replication")?,
            Ok(()) = stored.changed() => {
                client.update_applied_lsn(Lsn::from_u64(*stored.borrow()));
                continue;
            }
        };
        let (id, before, after) = match event {
            ReplicationEvent::Begin { xid, final_lsn, .. } => {
                (is_open, is_seen) = (true, seen.covers(xid, final_lsn.as_u64()));
                continue;
            }
            ReplicationEvent::Commit { end_lsn, commit_time_micros, .. } => {
                (is_open, position.mark) = (false, position.mark.max(end_lsn.as_u64()));
                transaction
                    .commit(
                        &outlet,
                        &position,
                        Some(Time(EPOCH_MILLIS + commit_time_micros / 1000)),
                    )
                    .await?;
                continue;
            }
            // Without these, a quiet table would make the server keep the log of all the busy ones.
            ReplicationEvent::KeepAlive { wal_end, .. }
                if !is_open && wal_end.as_u64() > position.mark =>
            {
                position.mark = wal_end.as_u64();
                transaction.commit(&outlet, &position, None).await?;
                continue;
            }
            ReplicationEvent::XLogData { data, .. } => {
                match parser.parse_wal_message(&data)?.message {
                    Message::Relation { relation_id, columns, .. } => {
                        let known = |name: &str| {
                            followed
                                .get(&relation_id)?
                                .columns
                                .iter()
                                .find(|column| column.name == name)
                        };
                        match columns
                            .iter()
                            .map(|column| Some((known(&column.name)?, column.is_key())))
                            .collect()
                        {
                            Some(layout) => layouts.insert(relation_id, layout),
                            None => layouts.remove(&relation_id),
                        };
                        continue;
                    }
                    _ if is_seen => continue,
                    Message::Insert { relation_id, tuple } => (relation_id, None, Some(tuple)),
                    // With no old row, the key has not changed, and the new row has it.
                    Message::Update { relation_id, old_tuple, new_tuple, .. } => {
                        (relation_id, Some(old_tuple.unwrap_or(new_tuple.clone())), Some(new_tuple))
                    }
                    Message::Delete { relation_id, old_tuple, .. } => {
                        (relation_id, Some(old_tuple), None)
                    }
                    Message::Truncate { .. } => bail!(Stale("a table was truncated".to_owned())),
                    _ => continue,
                }
            }
            _ => continue,
        };
        let Some(table) = followed.get(&id) else { continue };
        // A generated column is not sent, and would go stale.
        let is_whole = |layout: &&Vec<(&Column, bool)>| {
            table
                .read
                .iter()
                .all(|name| layout.iter().any(|(column, _)| column.name.to_lowercase() == *name))
        };
        let layout = layouts.get(&id).filter(is_whole).ok_or_else(|| {
            Stale(format!("the stream's columns of `{}` are not the table's", table.name))
        })?;
        transaction.add(
            &tables,
            &table.name,
            before.map(|row| image(layout, &row, true)),
            after.map(|row| image(layout, &row, false)),
        )?;
    }
}

/// A large value that did not change is left out, which is not the same as null. An old row has only its identity.
fn image<'c>(layout: &[(&'c Column, bool)], row: &TupleData, is_old: bool) -> Image<'c> {
    let cells = layout
        .iter()
        .zip(&row.columns)
        .filter(|((_, identifies), cell)| !cell.is_unchanged() && (*identifies || !is_old));
    let value = |column: &Column, cell: &pg_walstream::protocol::ColumnData| {
        if cell.is_null() {
            Value::Null
        } else {
            column.value(&String::from_utf8_lossy(cell.as_bytes()))
        }
    };
    cells.map(|((column, _), cell)| (*column, value(column, cell))).collect()
}

/// It uses no slot, and so disturbs no stream.
pub async fn try_login(url: &Url) -> Result<()> {
    let mut client = ReplicationClient::connect_gated(login(url, "unused").await?).await?;
    client.simple_query("IDENTIFY_SYSTEM").await?;
    Ok(())
}

async fn login(url: &Url, slot: &str) -> Result<ReplicationConfig> {
    let options = postgres::options(url)?;
    let (host, port) = tunnel::address(url, &options).await?;
    // Only as a URL do the options tell the password that they found, be it in PGPASSWORD or .pgpass.
    let found = options.clone().username("user").host("host").to_url_lossy();
    let password = percent_decode_str(found.password().unwrap_or_default()).decode_utf8_lossy();
    let database = options.get_database().unwrap_or_default();
    Ok(ReplicationConfig::new(host, options.get_username(), password, database, slot, slot)
        .with_port(port)
        .with_application_name(postgres::APPLICATION)
        .with_status_interval(Duration::from_secs(1))
        .with_wakeup_interval(Duration::from_secs(1))
        // As in the session that reads the tables, so that both spell a value alike.
        .with_options("-c TimeZone=UTC -c DateStyle=ISO,MDY -c client_encoding=UTF8"))
}
