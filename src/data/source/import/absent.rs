//! The rows that the table has and the file lacks: gone from the export, or under a respelt key.

use std::pin::pin;

use anyhow::{Result, ensure};
use futures::TryStreamExt;
use serde_json::Value;

use super::writer::{Digest, KeyPlaces, Writer, digest};
use crate::data::source::rows::{FILTERS_AT_ONCE, fields};
use crate::domain::bkn::{Fold, Table, joined};
use crate::domain::expr::decimal_of;
use crate::domain::protocol::{Choice, Fault, Fields};
use crate::support::words::tr;

/// In a smaller table, a correction of a few rows is already most of it.
const MIN_TABLE: usize = 10;
const LISTED_KEYS: usize = 20;

/// The same for a key and for what a spreadsheet or a typist makes of it.
pub fn likeness(key: &str) -> Digest {
    let mut key = Fold::LOOSEST.apply(key.trim().trim_matches(['"', '\'']));
    if !key.is_ascii() {
        key = key.replace(['‐', '–', '—', '−'], "-");
    }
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
fn abbreviations(key: &str) -> impl Iterator<Item = Digest> {
    let number = key.parse::<f64>().ok().filter(|_| key.len() > 11);
    (0..=8).filter_map(move |places| Some(likeness(&format!("{:.places$e}", number?))))
}

/// Some of the absent rows.
#[derive(Default)]
struct Tally {
    count: usize,
    /// One of them has a figure that is neither blank nor 0, so that keeping it is a guess.
    has_figures: bool,
}

impl Tally {
    fn add(&mut self, has_figures: bool) {
        self.count += 1;
        self.has_figures |= has_figures;
    }

    /// Whether a file with this many known rows looks like a full export that has dropped these.
    fn is_suspect(&self, listed: usize) -> bool {
        self.has_figures && listed > self.count && listed + self.count >= MIN_TABLE
    }
}

/// Only the rows that agree with `constants` can be absent. `zeroed` are the columns to set to zero
/// in them. The answer has the keys of those that it changed.
pub async fn settle(
    writer: &mut Writer<'_>,
    constants: &Fields,
    zeroed: &[String],
) -> Result<Vec<Digest>> {
    let (table, request) = (writer.table, writer.request);
    let names = || table.properties.iter().map(|property| &property.name);
    let in_common = names().zip(writer.in_common.take().unwrap_or_default());
    let mut in_common: Fields =
        in_common.filter_map(|(name, value)| Some((name.clone(), value?))).collect();
    let free_keys = table.keys.iter().filter(|name| !constants.contains_key(*name)).count();
    // A single row has everything in common with itself.
    let is_telling = |name: &String| match table.keys.contains(name) {
        true => free_keys > 1,
        false => writer.seen.len() > 1,
    };
    in_common.retain(|name, _| is_telling(name) && !constants.contains_key(name));
    let wanted = table.properties.iter().filter(|property| {
        let name = &property.name;
        [&table.keys[..], zeroed, &writer.figures].iter().any(|names| names.contains(name))
            || constants.contains_key(name)
            || in_common.contains_key(name)
    });
    let properties: Vec<_> = wanted.cloned().collect();
    let narrow = Table::plain(table.name, &properties, table.keys.clone());
    let changes_them = request.remove_absent || !zeroed.is_empty();
    let mut absent = Vec::new();
    // All absent rows, and those with the same warehouse, say, as each row of the file.
    let (mut all, mut alike) = (Tally::default(), Tally::default());
    // What the file's rows have in common, and some absent row does not.
    let mut limits = Fields::new();
    {
        let keys = KeyPlaces::of(&narrow);
        let mut rows = pin!(writer.session.select_values(&narrow, constants).await?);
        while let Some(values) = rows.try_next().await? {
            let key = keys.stored_text(&values);
            let digest = digest(&key);
            if key.is_empty()
                || writer.seen.contains_key(&digest)
                || writer.passed_over.contains(&digest)
            {
                continue;
            }
            let (key, row) = (key.into_owned(), fields(&narrow, values));
            let twin = || {
                abbreviations(&key).chain([likeness(&key)]).find_map(|like| writer.new.get(&like))
            };
            if !request.new_keys
                && !writer.new.is_empty()
                && let Some(number) = twin()
            {
                let cause = tr!(
                    "its key is new, but looks like the known `{key}`, which the file lacks; if it is that row, export keys as text",
                    key
                );
                let fault = Fault::new(cause).settled_by([Choice::NewKeys]);
                writer.faults.add(fault.in_row(*number as usize));
            }
            let has_figures =
                writer.figures.iter().filter_map(|name| row.get(name)).any(is_something);
            let mut is_alike = true;
            for (name, value) in &in_common {
                if row.get(name).is_some_and(|other| other != value && !other.is_null()) {
                    limits.entry(name).or_insert_with(|| value.clone());
                    is_alike &= !table.keys.contains(name);
                }
            }
            all.add(has_figures);
            if is_alike {
                alike.add(has_figures);
            }
            if writer.report.absent_keys.len() < LISTED_KEYS {
                writer.report.absent_keys.push(key);
            }
            absent.extend(changes_them.then_some(row));
        }
    }
    writer.report.absent = all.count;
    ensure!(
        absent.is_empty() || !writer.seen.is_empty(),
        tr!("the file has no rows, so every row of the table would be changed; export it again")
    );
    let listed = writer.report.updated;
    if changes_them && !limits.is_empty() && !request.whole_table {
        let cause = tr!(
            "the file may cover only a part of the table: all its rows have the same {columns}, and some absent rows have another",
            columns = limits.keys().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
        );
        let fault = Fault::new(cause).settled_by(as_choices(&limits));
        writer.faults.add(fault.settled_by([Choice::WholeTable]));
    } else if !changes_them
        && !request.keep_absent
        && (all.is_suspect(listed) || alike.is_suspect(listed))
    {
        limits.retain(|name, _| table.keys.contains(name));
        writer.faults.add(doubt_about_absent(writer).settled_by(as_choices(&limits)));
    }
    if writer.faults.count > 0 {
        return Ok(Vec::new());
    }
    let mut changed = Vec::new();
    for rows in absent.chunks(FILTERS_AT_ONCE) {
        let mut removed = Vec::new();
        for row in rows {
            let text = joined(row, &table.keys).unwrap_or_default();
            let stored = |name: &String| row.get(name).cloned().unwrap_or_default();
            changed.push(digest(&text));
            if request.remove_absent {
                writer.check_age_of_row(None, &text);
                removed.push(table.keys.iter().map(|name| (name.clone(), stored(name))).collect());
            } else {
                let value = |name| match table.keys.contains(name) {
                    true => Some(stored(name)),
                    false => zeroed.contains(name).then(|| 0.into()),
                };
                writer.update(
                    None,
                    &text,
                    &[names().map(stored).collect()],
                    names().map(value).collect(),
                );
            }
        }
        writer.session.delete_any(table, &removed).await?;
        writer.write().await?;
    }
    Ok(changed)
}

fn doubt_about_absent(writer: &Writer<'_>) -> Fault {
    let cause = tr!(
        "known rows are absent from a file that lists most others: {count} ({keys}). An export may leave out what has run out",
        count = writer.report.absent,
        keys = writer.report.absent_in_words()
    );
    let amounts = writer.amounts().filter(|name| writer.figures.contains(name));
    Fault::new(cause)
        .settled_by([Choice::KeepAbsent])
        .settled_by(amounts.cloned().map(Choice::ZeroAbsent))
        .settled_by([Choice::RemoveAbsent])
}

fn as_choices(limits: &Fields) -> impl Iterator<Item = Choice> {
    limits.iter().map(|(column, value)| Choice::Set {
        column: column.clone(),
        value: value.as_str().map_or_else(|| value.to_string(), str::to_owned),
    })
}

fn is_something(value: &Value) -> bool {
    !value.is_null() && decimal_of(value).is_none_or(|number| !number.is_zero())
}
