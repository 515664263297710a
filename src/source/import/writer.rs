//! Writes a file's rows into their table, some at a time, and keeps count.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use rust_decimal::Decimal;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_128;

use super::{Faults, Stakes};
use crate::bkn::{Table, joined};
use crate::expr::decimal_of;
use crate::protocol::{
    Blank, Choice, Fault, FieldChange, Fields, ImportReport, ImportedChange, ask,
};
use crate::source::Session;
use crate::words::tr;

const ROWS_AT_ONCE: usize = 200;
/// SQLite takes 32,766 parameters in one statement.
const VALUES_AT_ONCE: usize = 30_000;
const LISTED_CHANGES: usize = 20;

pub type Digest = [u32; 3];

pub struct Writer<'w> {
    pub session: &'w mut Session,
    pub table: &'w Table<'w>,
    pub request: &'w ask::Import,
    pub stakes: &'w Stakes,
    /// The file's columns that must not be guessed about.
    pub figures: Vec<String>,
    pub report: ImportReport,
    pub faults: Faults,
    pub each_row: &'w mut (dyn FnMut(&Fields) + Send),
    /// By the digest of a key as the table has it: its row in the file.
    pub seen: HashMap<Digest, u32>,
    /// The rows that were inserted, by the likeness of their keys.
    pub new: HashMap<Digest, u32>,
    /// The keys of hidden rows that were left out. They are not absent.
    pub passed_over: HashSet<Digest>,
    /// The keys and texts that are the same in every row so far.
    pub in_common: Option<Fields>,
    pub waiting: Vec<(usize, Fields)>,
    /// The database has refused a row, and with it the rest of the transaction.
    pub is_broken: bool,
}

pub fn digest(key: &str) -> Digest {
    let hash = xxh3_128(key.as_bytes());
    [hash as u32, (hash >> 32) as u32, (hash >> 64) as u32]
}

impl Writer<'_> {
    pub async fn add(&mut self, number: usize, row: Fields) -> Result<()> {
        let in_common = self.in_common.get_or_insert_with(|| row.clone());
        in_common.retain(|name, value| {
            (value.is_string() || self.table.keys.contains(name)) && row.get(name) == Some(&*value)
        });
        let is_full = self.waiting.len() >= ROWS_AT_ONCE.min(VALUES_AT_ONCE / row.len().max(1));
        if is_full || self.waiting.last().is_some_and(|(_, last)| last.len() != row.len()) {
            self.flush().await?;
        }
        self.waiting.push((number, row));
        Ok(())
    }

    pub async fn flush(&mut self) -> Result<()> {
        let rows = std::mem::take(&mut self.waiting);
        if self.is_broken || rows.is_empty() {
            return Ok(());
        }
        let keys: Vec<Fields> = rows.iter().map(|(_, row)| self.key_of(row)).collect();
        let existing = match self.session.lock_any(self.table, &keys).await {
            Ok(existing) => existing,
            Err(error) => {
                return Err(error.context(format!(
                    "the database refuses a key in row {} or soon after",
                    rows[0].0
                )));
            }
        };
        let existing: Vec<(String, Fields)> =
            existing.into_iter().map(|row| (self.text_of(&row), row)).collect();
        let texts: Vec<String> = keys.iter().map(|key| self.text_of(key)).collect();
        let is_respelt = existing.iter().any(|(own, _)| !texts.contains(own));

        let mut new = Vec::new();
        for (((number, mut row), key), text) in rows.into_iter().zip(keys).zip(texts) {
            let mut found: Vec<Fields> = existing
                .iter()
                .filter(|(own, _)| *own == text)
                .map(|(_, row)| row.clone())
                .collect();
            // Only the database can say which of its keys it takes this one for.
            if found.is_empty() && is_respelt {
                found = self.session.lock(self.table, &key).await?;
            }
            let known = found.first().map_or(text.clone(), |own| self.text_of(own));
            // A column of numbers holds `0123` equal to `123`, and the network does not.
            if known != text
                && crate::expr::parse_decimal(&text).is_some()
                && known.trim_end() != text
            {
                let cause = tr!(
                    "the database takes this key for the existing `{known}`; give the key column a text type",
                    known
                );
                self.faults.add(Fault::new(cause).in_row(number));
            } else if let Some(first) = self.seen.get(&digest(&known)) {
                let cause = tr!(
                    "the key `{known}` is also in row {first}; unless each is a share, such as a bin, remove the wrong row",
                    known,
                    first
                );
                let sums = self.amounts().filter(|name| !self.request.sum.contains(name));
                let fault = Fault::new(cause).settled_by(sums.cloned().map(Choice::Sum));
                self.faults.add(fault.in_row(number));
            } else if found.is_empty() {
                self.seen.insert(digest(&known), number as u32);
                self.new.insert(super::absent::likeness(&known), number as u32);
                self.check_age_of_row(Some(number), &known);
                (self.each_row)(&row);
                if self.report.inserted_keys.len() < LISTED_CHANGES {
                    self.report.inserted_keys.push(known);
                }
                new.push((number, row));
            } else {
                self.seen.insert(digest(&known), number as u32);
                row.extend(self.key_of(&found[0]));
                self.report.updated += 1;
                self.report.unchanged +=
                    usize::from(!self.update(Some(number), &found, row).await?);
                if self.is_broken {
                    return Ok(());
                }
            }
        }
        let first = new.first().map(|(number, _)| *number as u32);
        let keys: Vec<Fields> = new.iter().map(|(_, row)| self.key_of(row)).collect();
        self.insert(new).await?;
        // The database may spell a key that it has just been given in its own way: padded, or in UTC.
        if let Some(first) = first.filter(|_| self.faults.count == 0) {
            for row in self.session.lock_any(self.table, &keys).await? {
                self.seen.entry(digest(&self.text_of(&row))).or_insert(first);
            }
        }
        Ok(())
    }

    /// `found` have the row's key. The answer is whether anything differed.
    pub async fn update(
        &mut self,
        number: Option<usize>,
        found: &[Fields],
        mut row: Fields,
    ) -> Result<bool> {
        if self.request.blank == Some(Blank::Keep) {
            row.retain(|_, value| !value.is_null());
        }
        (self.each_row)(&row);
        let (key, text) = (self.key_of(&row), self.text_of(&row));
        row.retain(|name, value| {
            !key.contains_key(name) && found.iter().any(|own| own.get(name) != Some(value))
        });
        if row.is_empty() {
            return Ok(false);
        }
        for (name, after) in &row {
            let before = found[0].get(name).cloned().unwrap_or_default();
            let change = FieldChange { name: name.clone(), before, after: after.clone() };
            if let Some(fault) = self.doubt_about(&text, &change) {
                self.faults.add(Fault { row: number, ..fault });
            }
            let changes = &mut self.report.changes;
            let place = changes.partition_point(|other| size(&other.change) >= size(&change));
            changes.insert(place, ImportedChange { key: text.clone(), change });
            changes.truncate(LISTED_CHANGES);
        }
        self.report.changed_values += row.len();
        if let Err(error) = self.session.update(self.table, &key, &row).await {
            self.refuse(number, &error);
        }
        Ok(true)
    }

    /// Why a known figure may not simply be changed so.
    fn doubt_about(&self, key: &str, change: &FieldChange) -> Option<Fault> {
        let FieldChange { name, before, after } = change;
        if !self.figures.contains(name) {
            return None;
        }
        if let Some(file) = self.newer_file(key, name) {
            let cause = tr!(
                "`{name}` of {key} would go from {before} back to {after}, as {file} was imported before and is newer",
                name,
                key,
                before,
                after,
                file
            );
            return Some(Fault::new(cause).settled_by([Choice::Older]));
        }
        (after.is_null() && self.request.blank != Some(Blank::Clear)).then(|| {
            let cause = tr!("`{name}` of {key} was {before}, and is blank here", name, key, before);
            let zero = before.is_number().then_some(Blank::Zero);
            let meanings = [Some(Blank::Keep), zero, Some(Blank::Clear)];
            Fault::new(cause).settled_by(meanings.into_iter().flatten().map(Choice::Blank))
        })
    }

    /// For a row that is to be inserted or deleted.
    pub fn check_age_of_row(&mut self, number: Option<usize>, key: &str) {
        if let Some(file) = self.figures.iter().find_map(|name| self.newer_file(key, name)) {
            let cause = tr!(
                "the row {key} would be put back as it was, as {file} was imported before and is newer",
                key,
                file
            );
            self.faults.add(Fault { row: number, cause, choices: vec![Choice::Older] });
        }
    }

    fn newer_file(&self, key: &str, column: &str) -> Option<&str> {
        let mut newer = self.stakes.newer.iter().filter(|_| !self.request.older);
        newer.find(|past| past.coverage.has(key, column)).map(|past| past.file.as_str())
    }

    /// The file's columns of numbers, apart from its keys.
    pub fn amounts(&self) -> impl Iterator<Item = &String> {
        let numbers = self.table.properties.iter().filter(|property| property.kind.is_number());
        numbers.map(|property| &property.name).filter(|name| !self.table.keys.contains(name))
    }

    async fn insert(&mut self, rows: Vec<(usize, Fields)>) -> Result<()> {
        self.report.inserted += rows.len();
        if self
            .session
            .try_insert_all(self.table, rows.iter().map(|(_, row)| row).collect())
            .await?
        {
            return Ok(());
        }
        // One by one, to learn which it was.
        for (number, row) in &rows {
            if !self.is_broken
                && let Err(error) = self.session.insert(self.table, row).await
            {
                self.refuse(Some(*number), &error);
            }
        }
        Ok(())
    }

    fn refuse(&mut self, number: Option<usize>, error: &anyhow::Error) {
        let cause = tr!("the database refuses it: {cause}", cause = format!("{error:#}"));
        self.faults.add(Fault { row: number, ..Fault::new(cause) });
        self.is_broken = !self.session.survives_errors();
    }

    pub fn key_of(&self, row: &Fields) -> Fields {
        self.table
            .keys
            .iter()
            .map(|name| (name.clone(), row.get(name).cloned().unwrap_or_default()))
            .collect()
    }

    pub fn text_of(&self, row: &Fields) -> String {
        joined(row, &self.table.keys).unwrap_or_default()
    }
}

/// How far a number moves, where a blank counts as zero. Any other change comes after those.
fn size(change: &FieldChange) -> Option<Decimal> {
    let number = |value: &Value| decimal_of(value).or(value.is_null().then_some(Decimal::ZERO));
    Some(number(&change.before)?.saturating_sub(number(&change.after)?).abs())
}
