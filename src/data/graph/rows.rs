//! How rows are stored: each key's newest in place, and the ones before it in the order that they were replaced.

use std::collections::HashMap;

use anyhow::Result;

use crate::data::store::{Query, Store, Tx, insert_rows, sql};

/// `columns` of the rows of `kind` at `version`. More conditions may follow.
pub fn all(kind: &str, version: i64, columns: &str) -> Query {
    let select = format!(
        "SELECT {columns} FROM (
            SELECT key, data FROM graph_newest WHERE kind = $1 AND valid_from <= $2
            UNION ALL SELECT key, data FROM graph_past WHERE valid_to > $2 AND kind = $1 AND valid_from <= $2
         ) r WHERE 1 = 1"
    );
    sql!(select, kind, version)
}

/// The `key` and `data` for each `value` that `keys` selects, with the kind as `$1` and the version as `$2`.
/// `data` is null where there is no such row. A past row is sought in each later version up to the
/// one that replaced it, which scans none of them.
pub fn by_key(keys: Query) -> Query {
    let of_key = "kind = $1 AND key = wanted.value";
    let past = format!(
        "WITH RECURSIVE later (version) AS (
            SELECT MIN(valid_to) FROM graph_past WHERE valid_to > $2
            UNION ALL SELECT (SELECT MIN(valid_to) FROM graph_past WHERE valid_to > later.version)
              FROM later WHERE version IS NOT NULL
               AND (SELECT valid_from FROM graph_past WHERE valid_to = later.version AND {of_key}) IS NULL
         )
         SELECT data FROM graph_past
          WHERE valid_to = (SELECT MAX(version) FROM later) AND {of_key} AND valid_from <= $2"
    );
    let newest = format!("SELECT data FROM graph_newest WHERE {of_key} AND valid_from <= $2");
    let head = format!("SELECT wanted.value AS key, COALESCE(({newest}), ({past})) AS data FROM (");
    keys.wrap(&head, ") wanted")
}

/// The `data` of one key, if that is its newest. `later` is null if no row at all has been replaced since `version`.
pub fn newest_at(kind: &str, version: i64, key: &str) -> Query {
    let select = "SELECT (SELECT data FROM graph_newest WHERE kind = $1 AND key = $3 AND valid_from <= $2) AS data,
                         (SELECT MIN(valid_to) FROM graph_past WHERE valid_to > $2) AS later";
    sql!(select, kind, version, key)
}

/// The data of those of `keys` that have a row, whether or not it is published.
pub async fn newest(
    store: &Store,
    kind: &str,
    keys: impl Iterator<Item = &String>,
) -> Result<HashMap<String, String>> {
    let select =
        sql!("SELECT key, data FROM graph_newest WHERE kind = $1", kind).and_in("key", keys);
    Ok(select
        .map(store, |row| Ok((row.get("key")?, row.get("data")?)))
        .await?
        .into_iter()
        .collect())
}

/// Writes keys with their data. `replaced` are those of the keys that have a row already.
pub async fn put(
    tx: &mut Tx,
    kind: &str,
    version: i64,
    rows: Vec<(String, String)>,
    replaced: &[String],
) -> Result<()> {
    if !replaced.is_empty() {
        sql!(format!("{KEEP_AS_PAST} kind = $2"), version, kind)
            .and_in("key", replaced)
            .run(tx)
            .await?;
    }
    let rows = rows
        .into_iter()
        .map(|(key, data)| vec![kind.into(), key.into(), version.into(), data.into()])
        .collect();
    let in_place = "ON CONFLICT (kind, key) DO UPDATE SET valid_from = excluded.valid_from, data = excluded.data";
    insert_rows(tx, "INSERT INTO graph_newest (kind, key, valid_from, data)", rows, in_place).await
}

const KEEP_AS_PAST: &str =
    "INSERT INTO graph_past SELECT $1, kind, key, valid_from, data FROM graph_newest WHERE";

pub async fn remove(tx: &mut Tx, kind: &str, version: i64, keys: &[String]) -> Result<()> {
    sql!(format!("{KEEP_AS_PAST} kind = $2"), version, kind).and_in("key", keys).run(tx).await?;
    sql!("DELETE FROM graph_newest WHERE kind = $1", kind)
        .and_in("key", keys)
        .run(tx)
        .await
        .map(drop)
}

/// Removes every row that `version` has not written, and says how many.
pub async fn remove_older(tx: &mut Tx, version: i64) -> Result<u64> {
    sql!(format!("{KEEP_AS_PAST} valid_from < $1"), version).run(tx).await?;
    sql!("DELETE FROM graph_newest WHERE valid_from < $1", version).run(tx).await
}

/// Takes back all that an unpublished `version` wrote.
pub async fn undo(tx: &mut Tx, version: i64) -> Result<()> {
    for statement in [
        "DELETE FROM graph_newest WHERE valid_from = $1",
        "INSERT INTO graph_newest SELECT kind, key, valid_from, data FROM graph_past WHERE valid_to = $1",
        "DELETE FROM graph_past WHERE valid_to = $1",
    ] {
        sql!(statement, version).run(tx).await?;
    }
    Ok(())
}

/// `kind`, `key`, `old` and `new` of each row that differs between two versions. A limit may follow.
pub fn differences(since: i64, version: i64) -> Query {
    // The literal bound lets the partial index serve.
    let later_than_first = if since > 0 { "AND valid_from > 1" } else { "" };
    let opened = format!(
        "SELECT kind, key, CAST(NULL AS TEXT) AS old, data AS new FROM graph_newest WHERE valid_from > $1 AND valid_from <= $2 {later_than_first}
         UNION ALL SELECT kind, key, NULL, data FROM graph_past WHERE valid_to > $2 AND valid_from > $1 AND valid_from <= $2"
    );
    let paired = format!(
        "SELECT kind, key, MAX(old) AS old, MAX(new) AS new FROM (
            {opened} UNION ALL SELECT kind, key, data, NULL FROM graph_past WHERE valid_to > $1 AND valid_to <= $2 AND valid_from <= $1
         ) sides GROUP BY kind, key HAVING COALESCE(MAX(old), '') <> COALESCE(MAX(new), '') ORDER BY MAX(new) IS NULL, kind, key"
    );
    sql!(if since > 0 { paired } else { opened }, since, version)
}
