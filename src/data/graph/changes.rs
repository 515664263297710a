//! Works out the rows that a run of streamed changes leaves.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail};

use crate::data::source::feed::{Change, Stale};
use crate::domain::bkn::{Table, joined};
use crate::domain::protocol::Fields;

/// The keys whose stored rows [`outcome`] needs.
pub fn keys(table: &Table, changes: &[Change]) -> HashSet<String> {
    let rows = changes.iter().flat_map(|change| [&change.before, &change.after]).flatten();
    let mut keys: HashSet<String> = rows.filter_map(|row| joined(row, &table.keys)).collect();
    let twins: Vec<String> =
        keys.iter().filter(|_| table.is_link).map(|key| format!("{key}#2")).collect();
    keys.extend(twins);
    keys
}

/// By key: the row as it now is, or None if it is gone. Whatever cannot be worked out for sure is [`Stale`].
pub fn outcome(
    table: &Table,
    changes: Vec<Change>,
    stored: &HashMap<String, String>,
) -> Result<HashMap<String, Option<Fields>>> {
    let stale = |why: &str| Stale(format!("a change to `{}` {why}", table.name));

    let mut rows: HashMap<String, Option<Fields>> = HashMap::new();
    for Change { before, after, .. } in changes {
        if before
            .as_ref()
            .is_some_and(|before| table.keys.iter().any(|name| !before.contains_key(name)))
        {
            bail!(stale("does not say which row it was"));
        }
        let old_key = before.and_then(|before| joined(&before, &table.keys));
        if old_key
            .as_ref()
            .is_some_and(|key| table.is_link && stored.contains_key(&format!("{key}#2")))
        {
            bail!(stale("is to a link that is there twice"));
        }
        let earlier = old_key.as_ref().and_then(|key| rows.insert(key.clone(), None));
        let Some(mut row) = after else { continue };
        if !row.keys().eq(table.properties.iter().map(|property| &property.name)) {
            let stored = || {
                old_key
                    .and_then(|key| stored.get(&key))
                    .map(|data| serde_json::from_str(data))
                    .transpose()
            };
            let old = earlier.map_or_else(stored, Ok)?;
            row = completed(table, row, old.unwrap_or_default())
                .ok_or_else(|| stale("leaves out a value"))?;
        }
        let Some(key) = joined(&row, &table.keys) else { continue };
        if rows.get(&key).map_or(stored.contains_key(&key), Option::is_some) {
            bail!(stale("gives two rows one key"));
        }
        rows.insert(key, Some(row));
    }
    Ok(rows)
}

/// In the table's order, with the old value wherever the change gives none.
fn completed(table: &Table, mut given: Fields, mut old: Fields) -> Option<Fields> {
    let mut field =
        |name: &String| given.swap_remove_entry(name).or_else(|| old.swap_remove_entry(name));
    table.properties.iter().map(|property| field(&property.name)).collect()
}
