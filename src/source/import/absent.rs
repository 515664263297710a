//! The rows that the table has and the file lacks: gone from the export, or under a respelt key.

use std::pin::pin;

use anyhow::{Result, ensure};
use futures::TryStreamExt;

use super::writer::{Writer, digest};
use crate::bkn::{Fold, Table, joined};
use crate::protocol::{Fields, ask};

const LISTED_KEYS: usize = 20;

/// The same for a key and for what a spreadsheet or a typist makes of it.
pub fn likeness(key: &str) -> [u32; 3] {
    let key = Fold::LOOSEST
        .apply(key.trim().trim_matches(['"', '\'']))
        .replace(['‐', '–', '—', '−'], "-");
    let part = |part: &str| match part.parse::<f64>() {
        // A spreadsheet keeps 15 digits.
        Ok(_)
            if part.len() > 15
                && part.bytes().all(|byte| byte.is_ascii_digit())
                && !part.starts_with('0') =>
        {
            format!("{:0<width$}", &part[..15], width = part.len())
        }
        Ok(number) if number.is_finite() => number.to_string(),
        _ => part.trim().to_owned(),
    };
    digest(&key.split('/').map(part).collect::<Vec<_>>().join("/"))
}

/// As a spreadsheet shows a long number: 4.00638E+12.
fn abbreviations(key: &str) -> impl Iterator<Item = [u32; 3]> {
    let number = key.parse::<f64>().ok().filter(|_| key.len() > 11);
    (0..=8).filter_map(move |places| Some(likeness(&format!("{:.places$e}", number?))))
}

/// `zeroed` are the columns to set to zero in those rows.
pub async fn settle(
    writer: &mut Writer<'_>,
    request: &ask::Import,
    zeroed: &[String],
) -> Result<()> {
    let table = writer.table;
    let wanted = table
        .properties
        .iter()
        .filter(|own| table.keys.contains(&own.name) || zeroed.contains(&own.name));
    let properties: Vec<_> = wanted.cloned().collect();
    let narrow = Table::plain(table.name, &properties, table.keys.clone());
    let changes_them = request.remove_absent || !zeroed.is_empty();
    let mut absent = Vec::new();
    {
        let mut rows = pin!(writer.session.select(&narrow, &Fields::new()).await?);
        while let Some(row) = rows.try_next().await? {
            let key =
                joined(&row, &table.keys).filter(|key| !writer.seen.contains_key(&digest(key)));
            let Some(key) = key else { continue };
            let twin =
                abbreviations(&key).chain([likeness(&key)]).find_map(|own| writer.new.get(&own));
            if let Some(number) = twin.filter(|_| !request.new_keys) {
                let fault = format!(
                    "its key is new, but looks like the known `{key}`, which the file lacks; export keys as text, \
                     or say that it is another with --new-keys"
                );
                writer.faults.add(*number as usize, fault);
            }
            writer.report.absent += 1;
            if writer.report.absent_keys.len() < LISTED_KEYS {
                writer.report.absent_keys.push(key);
            }
            absent.extend(changes_them.then_some(row));
        }
    }
    ensure!(
        absent.is_empty() || !writer.seen.is_empty(),
        "the file has no rows, so every row of the table would be changed; export it again"
    );
    for row in absent {
        let mut changed = writer.key_of(&row);
        if request.remove_absent {
            writer.session.delete(table, &changed).await?;
        } else if !writer.is_broken {
            changed.extend(zeroed.iter().map(|name| (name.clone(), 0.into())));
            writer.update(0, &[row], changed).await?;
        }
    }
    Ok(())
}
