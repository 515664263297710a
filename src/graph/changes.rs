//! Works out the rows that a run of streamed changes leaves.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail};

use super::View;
use crate::bkn::{Table, joined};
use crate::protocol::Fields;
use crate::source::feed::{Change, Stale};

/// By key: the row as it now is, or None if it is gone. Whatever cannot be worked out for sure is [`Stale`].
pub async fn outcome(
    view: &View<'_>,
    table: &Table<'_>,
    changes: &[&Change],
) -> Result<HashMap<String, Option<Fields>>> {
    let key_of = |row: &Option<Fields>| joined(row.as_ref()?, &table.keys);
    let mut keys: HashSet<String> =
        changes.iter().flat_map(|change| [key_of(&change.before), key_of(&change.after)]).flatten().collect();
    let twins: Vec<String> = keys.iter().filter(|_| table.is_link).map(|key| format!("{key}#2")).collect();
    keys.extend(twins);
    let stored: HashMap<String, Fields> =
        view.find(table, &table.keys, &keys).await?.into_iter().map(|found| (found.key, found.row)).collect();
    let stale = |why: &str| Stale(format!("a change to `{}` {why}", table.name));

    let mut rows: HashMap<String, Option<Fields>> = HashMap::new();
    for Change { before, after, .. } in changes {
        if before.as_ref().is_some_and(|before| table.keys.iter().any(|name| !before.contains_key(name))) {
            bail!(stale("does not say which row it was"));
        }
        let mut old = None;
        if let Some(key) = key_of(before) {
            if stored.contains_key(&format!("{key}#2")) {
                bail!(stale("is to a link that is there twice"));
            }
            old = rows.insert(key.clone(), None).unwrap_or_else(|| stored.get(&key).cloned());
        }
        let Some(after) = after else { continue };
        let given = |name: &String| Some((name.clone(), after.get(name).or_else(|| old.as_ref()?.get(name))?.clone()));
        let row: Fields = table
            .properties
            .iter()
            .map(|property| given(&property.name))
            .collect::<Option<_>>()
            .ok_or_else(|| stale("leaves out a value"))?;
        let Some(key) = joined(&row, &table.keys) else { continue };
        if rows.get(&key).map_or(stored.contains_key(&key), Option::is_some) {
            bail!(stale("gives two rows one key"));
        }
        rows.insert(key, Some(row));
    }
    Ok(rows)
}
