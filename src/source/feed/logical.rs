//! Follows PostgreSQL's logical replication, through a slot and a publication of one name.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use percent_encoding::percent_decode_str;
use pg_walstream::protocol::{
    LogicalReplicationMessage as Message, LogicalReplicationParser, TupleData,
};
use pgwire_replication::{Lsn, ReplicationClient, ReplicationConfig, ReplicationEvent};
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Feed, Followed, Image, Outlet, Position, Stale, Transaction, digest_of, tunnel};
use crate::protocol::Time;
use crate::source::driver::{Connection, postgres};
use crate::source::{Column, Session, Source};

/// PostgreSQL counts time from the year 2000.
const EPOCH_MILLIS: i64 = 946_684_800_000;

/// The table `$1` with its partitions and children, at any depth.
const FAMILY: &str = "WITH RECURSIVE family(member) AS (
    SELECT to_regclass($1)::oid UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = member)";

/// Through JSON, as servers before 15 have no such column.
const IS_FILTERED: &str = "to_jsonb(t) ->> 'rowfilter' IS NOT NULL";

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

pub async fn obstacles(feed: Feed<'_>) -> Result<Vec<String>> {
    let (mut connection, slot) = (feed.source.connect().await?, &feed.settings.slot);
    let facts = "SELECT current_setting('wal_level'), (rolreplication OR rolsuper)::text, quote_ident(rolname),
                        (has_database_privilege(current_database(), 'CREATE') OR EXISTS (SELECT FROM pg_publication WHERE pubname = $1))::text,
                        (EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1)
                         OR (SELECT COUNT(*) FROM pg_replication_slots) < current_setting('max_replication_slots')::int)::text
                   FROM pg_roles WHERE rolname = current_user";
    let [level, may_replicate, role, may_publish, has_room] =
        connection.texts(facts, &[slot]).await?.pop().unwrap_or_default();
    let mut obstacles = Vec::new();
    obstacles.extend((level != "logical").then(|| format!("streaming cannot work with wal_level = {level}; run ALTER SYSTEM SET wal_level = logical, and restart the server")));
    obstacles.extend((may_replicate != "true").then(|| {
        format!("streaming needs a role that may replicate; run ALTER ROLE {role} REPLICATION")
    }));
    obstacles.extend((has_room != "true").then(|| {
        "every replication slot is taken; drop one, or raise max_replication_slots with ALTER SYSTEM and restart"
            .to_owned()
    }));
    let mut owns_all = true;
    for name in feed.table_names() {
        let table = connection.table(&name);
        let facts = format!(
            "{FAMILY} SELECT oid::regclass::text, pg_has_role(relowner, 'USAGE')::text,
                    CASE WHEN relkind NOT IN ('r', 'p') THEN 'view' WHEN oid <> to_regclass($1) AND NOT relispartition THEN 'child' ELSE '' END,
                    (relreplident = 'f' OR EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indimmediate AND indisvalid
                        AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END))::text
               FROM family JOIN pg_class c ON oid = member"
        );
        for [member, is_owned, kind, has_identity] in connection.texts(&facts, &[&table]).await? {
            owns_all &= is_owned == "true";
            obstacles.push(match kind.as_str() {
                "view" => format!("`{member}` is a view, whose changes are in no log; read its tables, or use `sync: polling`"),
                "child" => format!("`{member}` inherits from `{name}`, whose stream leaves it out; use partitions, or `sync: polling`"),
                // Published without one, the table would refuse its owner's updates.
                _ if has_identity != "true" => format!(
                    "`{member}` has no primary key that a stream can use; run ALTER TABLE {member} REPLICA IDENTITY FULL"
                ),
                _ => continue,
            });
        }
    }
    let filtered = format!(
        "SELECT tablename::text FROM pg_publication_tables t WHERE pubname = $1 AND {IS_FILTERED}"
    );
    for [table] in connection.texts(&filtered, &[slot]).await? {
        let remedy = publication(feed, &connection);
        obstacles.push(format!(
            "the publication leaves out rows of `{table}`; as its owner, run {remedy}"
        ));
    }
    if (may_publish != "true" || !owns_all) && !is_published(feed, &mut connection).await? {
        obstacles.push(format!(
            "this role cannot publish the tables; as their owner, run {}",
            publication(feed, &connection)
        ));
    }
    connection.close().await?;
    Ok(obstacles)
}

fn publication(feed: Feed<'_>, connection: &Connection) -> String {
    let (name, tables) = (
        &feed.settings.slot,
        feed.table_names().iter().map(|name| connection.table(name)).collect::<Vec<_>>().join(", "),
    );
    format!(
        "DROP PUBLICATION IF EXISTS {name}; CREATE PUBLICATION {name} FOR TABLE {tables} WITH (publish_via_partition_root)"
    )
}

async fn is_published(feed: Feed<'_>, connection: &mut Connection) -> Result<bool> {
    let published = format!(
        "SELECT '' FROM pg_publication_tables t JOIN pg_publication p USING (pubname)
          WHERE pubname = $1 AND format('%I.%I', schemaname, tablename)::regclass = to_regclass($2)
            AND pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT {IS_FILTERED}"
    );
    for name in feed.table_names() {
        if connection
            .texts::<1>(&published, &[&feed.settings.slot, &connection.table(&name)])
            .await?
            .is_empty()
        {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Up to where the slot's changes are confirmed. None if it is gone, or the server has dropped the log that it needs.
async fn slot_mark(connection: &mut Connection, slot: &str) -> Result<Option<u64>> {
    let select = "SELECT (confirmed_flush_lsn - '0/0')::text FROM pg_replication_slots
                   WHERE slot_name = $1 AND database = current_database() AND wal_status IS DISTINCT FROM 'lost'";
    Ok(connection.texts(select, &[slot]).await?.pop().and_then(|[mark]| mark.parse().ok()))
}

async fn remove_slot(connection: &mut Connection, slot: &str) -> Result<bool> {
    let remove = "SELECT '' FROM pg_replication_slots, pg_drop_replication_slot(slot_name) WHERE slot_name = $1 AND database = current_database()";
    Ok(!connection.texts::<1>(remove, &[slot]).await?.is_empty())
}

/// Whether there was one.
pub async fn drop_slot(source: &Source, slot: &str) -> Result<bool> {
    let mut connection = source.connect().await?;
    anyhow::ensure!(
        matches!(connection, Connection::Postgres(_)),
        "only a PostgreSQL source has a replication slot"
    );
    let existed = remove_slot(&mut connection, slot).await?;
    // One that the tables' owner made is theirs to drop, and costs nothing.
    connection.script(&format!("DROP PUBLICATION IF EXISTS {slot}")).await.ok();
    connection.close().await?;
    Ok(existed)
}

/// The slot comes first, so it holds every transaction that the read does not see.
pub async fn anchor(feed: Feed<'_>) -> Result<(Session, Position)> {
    let (mut connection, slot) = (feed.source.connect().await?, &feed.settings.slot);
    let was_published = is_published(feed, &mut connection).await?;
    if !was_published {
        connection
            .script(&publication(feed, &connection))
            .await
            .context("cannot publish the tables")?;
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
        bail!(Stale("a table was altered".to_owned()));
    }

    let mut client = connect(url, &feed.settings.slot, position.mark).await?;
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
            let read = tables
                .iter()
                .filter(|read| read.name == table.name)
                .flat_map(|read| read.properties);
            read.into_iter().all(|property| {
                layout.iter().any(|(column, _)| column.name.eq_ignore_ascii_case(&property.column))
            })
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
    cells.map(|((column, _), cell)| (column.name.as_str(), value(column, cell))).collect()
}

async fn connect(url: &Url, slot: &str, mark: u64) -> Result<ReplicationClient> {
    let options = postgres::options(url)?;
    let (host, port) = tunnel::address(url, &options).await?;
    let password = url
        .password()
        .map(|password| percent_decode_str(password).decode_utf8_lossy().into_owned())
        .or(std::env::var("PGPASSWORD").ok());
    let config = ReplicationConfig::new(
        host,
        options.get_username(),
        password.unwrap_or_default(),
        options.get_database().unwrap_or_default(),
        slot,
        slot,
    )
    .with_port(port)
    .with_start_lsn(Lsn::from_u64(mark))
    .with_status_interval(Duration::from_secs(1))
    .with_wakeup_interval(Duration::from_secs(1))
    // As in the session that reads the tables, so that both spell a value alike.
    .with_options(
        "-c TimeZone=UTC -c DateStyle=ISO,MDY -c extra_float_digits=2 -c client_encoding=UTF8",
    );
    let client = ReplicationClient::connect(config).await?;
    client.update_applied_lsn(Lsn::from_u64(mark));
    Ok(client)
}
