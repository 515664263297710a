//! The slot and the publication, and what a PostgreSQL server must be like for them to do it no harm.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Feed, costs_a_fresh_read};
use crate::data::source::Source;
use crate::data::source::driver::{Connection, postgres};
use crate::support::words::tr;

/// The table `$1` with its partitions and children, at any depth.
pub const FAMILY: &str = "WITH RECURSIVE family(member) AS (
    SELECT to_regclass($1)::oid UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = member)";

/// Making or dropping a publication locks its tables.
pub const LIMIT_LOCK_WAITS: &str = "SET lock_timeout = '10s'";
/// A follower notices within a second that the mode has changed.
const RELEASED_WITHIN: Duration = Duration::from_secs(5);

/// Through JSON, as servers before 15 have no such column.
const IS_FILTERED: &str = "to_jsonb(t) ->> 'rowfilter' IS NOT NULL";

pub async fn obstacles(feed: Feed<'_>) -> Result<Vec<String>> {
    let (mut connection, slot) = (feed.source.connect().await?, &feed.settings.slot);
    let mut obstacles = server_obstacles(&mut connection, slot).await?;
    let members = members(feed, &mut connection).await?;
    obstacles
        .extend(members.iter().filter_map(|member| member.hidden.clone().or(member.harm.clone())));

    let remedy = publication(feed, &mut connection).await?;
    let filtered = format!(
        "SELECT tablename::text FROM pg_publication_tables t WHERE pubname = $1 AND {IS_FILTERED}"
    );
    for [table] in connection.texts(&filtered, &[slot]).await? {
        obstacles.push(tr!(
            "the publication leaves out rows of `{table}`; as its owner, run {remedy}",
            table,
            remedy
        ));
    }
    let may_create = "SELECT '' WHERE has_database_privilege(current_database(), 'CREATE')";
    let may_publish = members.iter().all(|member| member.is_owned)
        && !connection.texts::<1>(may_create, &[]).await?.is_empty();
    if !may_publish && !is_published(feed, &mut connection).await? {
        obstacles
            .push(tr!("this role cannot publish the tables; as their owner, run {remedy}", remedy));
    }
    connection.close().await?;
    Ok(obstacles)
}

async fn server_obstacles(connection: &mut Connection, slot: &str) -> Result<Vec<String>> {
    // On Amazon's servers, a role replicates as a member of rds_replication.
    let facts = "SELECT current_setting('wal_level'), current_setting('synchronous_standby_names'), quote_ident(rolname),
                        (rolreplication OR rolsuper OR pg_has_role(to_regrole('rds_replication'), 'MEMBER') IS TRUE)::text,
                        (EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1)
                         OR (SELECT COUNT(*) FROM pg_replication_slots) < current_setting('max_replication_slots')::int)::text
                   FROM pg_roles WHERE rolname = current_user";
    let [level, standbys, role, may_replicate, has_room] =
        connection.texts(facts, &[slot]).await?.pop().unwrap_or_default();
    let mut obstacles = Vec::new();
    if level != "logical" {
        obstacles.push(tr!("streaming cannot work with wal_level = {level}; run ALTER SYSTEM SET wal_level = logical, and restart the server", level));
    }
    let is_ours = |name: &str| name == "*" || name.eq_ignore_ascii_case(postgres::APPLICATION);
    if standbys.split([' ', ',', '(', ')', '"']).any(is_ours) {
        obstacles.push(tr!("with synchronous_standby_names = '{standbys}', the stream would count as a standby, and commits \
             would wait for it; list your standbys by name, or use `sync: polling`", standbys));
    }
    if may_replicate != "true" {
        obstacles.push(tr!("streaming needs a role that may replicate; run ALTER ROLE {role} REPLICATION, or on RDS, GRANT rds_replication TO {role}", role));
    }
    if has_room != "true" {
        obstacles.push(tr!("every replication slot is taken; drop one, or raise max_replication_slots with ALTER SYSTEM and restart"));
    }
    Ok(obstacles)
}

/// A table that the network reads, or a partition or child of one.
struct Member {
    is_owned: bool,
    /// Why the stream would not show what a read shows.
    hidden: Option<String>,
    /// Why it would refuse its owner's updates once it is published.
    harm: Option<String>,
}

async fn members(feed: Feed<'_>, connection: &mut Connection) -> Result<Vec<Member>> {
    let facts = format!(
        "{FAMILY} SELECT oid::regclass::text, pg_has_role(relowner, 'USAGE')::text,
                CASE WHEN relkind NOT IN ('r', 'p') THEN 'view' WHEN oid <> to_regclass($1) AND NOT relispartition THEN 'child'
                     WHEN relpersistence <> 'p' THEN 'unlogged' WHEN oid = to_regclass($1) AND row_security_active(oid) THEN 'secured' END,
                (relreplident = 'f' OR EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indimmediate AND indisvalid
                    AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END))::text,
                (SELECT MIN(attname::text) FROM pg_attribute WHERE attrelid = c.oid AND attgenerated = 'v' AND NOT attisdropped AND relreplident = 'f')
           FROM family JOIN pg_class c ON oid = member"
    );
    let mut members = Vec::new();
    for name in feed.table_names() {
        let table = connection.table(&name);
        for [member, is_owned, kind, has_identity, computed] in
            connection.texts(&facts, &[&table]).await?
        {
            let hidden = match kind.as_str() {
                "view" => Some(tr!(
                    "`{member}` is a view, whose changes are in no log; read its tables, or use `sync: polling`",
                    member
                )),
                "child" => Some(tr!(
                    "`{member}` inherits from `{name}`, whose stream leaves it out; use partitions, or `sync: polling`",
                    member,
                    name
                )),
                "unlogged" => Some(tr!(
                    "`{member}` is unlogged; run ALTER TABLE {member} SET LOGGED, or use `sync: polling`",
                    member
                )),
                "secured" => Some(tr!(
                    "`{member}` has row-level security, and the stream would bring rows that this role may not read; use `sync: polling`",
                    member
                )),
                _ => None,
            };
            let harm = if has_identity != "true" {
                Some(tr!(
                    "`{member}` has no primary key that a stream can use; run ALTER TABLE {member} REPLICA IDENTITY FULL",
                    member
                ))
            } else if !computed.is_empty() {
                Some(tr!(
                    "`{member}` has REPLICA IDENTITY FULL and the virtual column `{computed}`, so once published it would refuse \
                     every UPDATE; give it a primary key and REPLICA IDENTITY DEFAULT, or use `sync: polling`",
                    member,
                    computed
                ))
            } else {
                None
            };
            members.push(Member { is_owned: is_owned == "true", hidden, harm });
        }
    }
    Ok(members)
}

/// A table may have been altered since it was published, so that it now refuses its owner's writes.
pub async fn withdraw_if_harmful(feed: Feed<'_>) -> Result<()> {
    let mut connection = feed.source.connect().await?;
    if members(feed, &mut connection).await?.iter().any(|member| member.harm.is_some()) {
        drop_publication(&mut connection, &feed.settings.slot).await;
    }
    connection.close().await
}

/// One that the tables' owner made is theirs to drop.
async fn drop_publication(connection: &mut Connection, name: &str) {
    connection.script(&format!("{LIMIT_LOCK_WAITS}; DROP PUBLICATION IF EXISTS {name}")).await.ok();
}

/// From PostgreSQL 18 on, a table refuses updates if its identity has a generated column that is not published.
async fn can_publish_generated(connection: &mut Connection) -> Result<bool> {
    let select = "SELECT '' WHERE current_setting('server_version_num')::int >= 180000";
    Ok(!connection.texts::<1>(select, &[]).await?.is_empty())
}

pub async fn cautions(feed: Feed<'_>) -> Result<Vec<String>> {
    let mut session = feed.source.read().await?;
    let unsent = if can_publish_generated(&mut session.connection).await? { "'v'" } else { "'s'" };
    let select = format!(
        "SELECT attname::text FROM pg_attribute WHERE attrelid = to_regclass($1) AND attgenerated = {unsent}"
    );
    let mut cautions = Vec::new();
    for table in feed.followed(&mut session).await? {
        let name = session.connection.table(&table.name);
        for [column] in session.connection.texts(&select, &[&name]).await? {
            if table.reads(&column) {
                cautions.push(costs_a_fresh_read(&table.name, &column));
            }
        }
    }
    let idle = "SELECT slot_name::text FROM pg_replication_slots
                  WHERE slot_name ~ '^signalbox_' AND slot_name <> $1 AND NOT active AND database = current_database()";
    for [slot] in session.connection.texts(idle, &[&feed.settings.slot]).await? {
        cautions.push(tr!(
            "the server keeps its log for the idle slot {slot}; if that was for this workspace in \
             another folder, run SELECT pg_drop_replication_slot('{slot}')",
            slot
        ));
    }
    session.commit().await?;
    Ok(cautions)
}

/// The statements that make it.
pub async fn publication(feed: Feed<'_>, connection: &mut Connection) -> Result<String> {
    let name = &feed.settings.slot;
    let tables: Vec<String> =
        feed.table_names().iter().map(|name| connection.table(name)).collect();
    let generated = if can_publish_generated(connection).await? {
        ", publish_generated_columns = stored"
    } else {
        ""
    };
    Ok(format!(
        "DROP PUBLICATION IF EXISTS {name}; CREATE PUBLICATION {name} FOR TABLE {} WITH (publish_via_partition_root{generated})",
        tables.join(", ")
    ))
}

pub async fn is_published(feed: Feed<'_>, connection: &mut Connection) -> Result<bool> {
    let published = format!(
        "SELECT '' FROM pg_publication_tables t JOIN pg_publication p USING (pubname)
          WHERE pubname = $1 AND format('%I.%I', schemaname, tablename)::regclass = to_regclass($2)
            AND pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT {IS_FILTERED}
            AND (to_jsonb(p) ->> 'pubgencols' IS DISTINCT FROM 'n'
                 OR NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = to_regclass($2) AND attgenerated = 's'))"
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
pub async fn slot_mark(connection: &mut Connection, slot: &str) -> Result<Option<u64>> {
    let select = "SELECT (confirmed_flush_lsn - '0/0')::text FROM pg_replication_slots
                   WHERE slot_name = $1 AND database = current_database() AND wal_status IS DISTINCT FROM 'lost'";
    Ok(connection.texts(select, &[slot]).await?.pop().and_then(|[mark]| mark.parse().ok()))
}

pub async fn remove_slot(connection: &mut Connection, slot: &str) -> Result<bool> {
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
    let deadline = Instant::now() + RELEASED_WITHIN;
    let in_use = "SELECT '' FROM pg_replication_slots WHERE slot_name = $1 AND active";
    while Instant::now() < deadline && !connection.texts::<1>(in_use, &[slot]).await?.is_empty() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let existed = remove_slot(&mut connection, slot).await?;
    drop_publication(&mut connection, slot).await;
    connection.close().await?;
    Ok(existed)
}
