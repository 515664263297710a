//! Writes a file's rows into their table, some at a time, and keeps count.

use std::borrow::Cow;
use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasherDefault, Hasher};

use anyhow::{Context, Result};
use rust_decimal::Decimal;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_128;

use super::{Faults, Stakes};
use crate::data::source::Session;
use crate::data::source::bulk::{Record, VALUES_AT_ONCE, Write};
use crate::data::source::rows::FILTERS_AT_ONCE;
use crate::domain::bkn::Table;
use crate::domain::expr::{decimal_of, parse_decimal};
use crate::domain::protocol::{
    Blank, Choice, Fault, FieldChange, ImportReport, ImportedChange, ask, text_of,
};
use crate::support::words::tr;

const LISTED_CHANGES: usize = 20;

pub type Digest = [u32; 3];
pub type ByDigest<V> = HashMap<Digest, V, BuildHasherDefault<DigestHasher>>;

/// A digest is well mixed already, and hashing it again would cost as much as finding it.
#[derive(Default)]
pub struct DigestHasher(u64);

impl Hasher for DigestHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.first_chunk().map_or(self.0, |start| u64::from_ne_bytes(*start));
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// Where the parts of a table's key stand among its properties.
pub struct KeyPlaces(Vec<usize>);

impl KeyPlaces {
    pub fn of(table: &Table) -> Self {
        let place =
            |key: &String| table.properties.iter().position(|property| property.name == *key);
        Self(table.keys.iter().filter_map(place).collect())
    }

    pub fn parts<'r>(&self, row: &'r Record) -> impl Iterator<Item = &'r Value> {
        self.0.iter().map(|at| row[*at].as_ref().unwrap_or(&Value::Null))
    }

    pub fn text(&self, row: &Record) -> String {
        key_text(self.parts(row)).into_owned()
    }

    pub fn stored_text<'r>(&self, row: &'r [Value]) -> Cow<'r, str> {
        key_text(self.0.iter().map(|at| &row[*at]))
    }
}

/// As [`crate::domain::bkn::joined`] spells it. It is empty if a part is blank.
fn key_text<'v>(parts: impl Iterator<Item = &'v Value>) -> Cow<'v, str> {
    let mut key = Cow::Borrowed("");
    for part in parts {
        let part = part.as_str().map_or_else(|| text_of(part).into(), Cow::Borrowed);
        match (key.is_empty(), part.is_empty()) {
            (_, true) => return part,
            (true, false) => key = part,
            (false, false) => key.to_mut().extend(["/", &part]),
        }
    }
    key
}

/// A row of the file, for whoever watches the import.
pub struct FileRow<'r> {
    table: &'r Table<'r>,
    record: &'r Record,
}

impl FileRow<'_> {
    pub fn get(&self, column: &str) -> Option<&Value> {
        let mut cells = self.table.properties.iter().zip(self.record);
        cells.find(|(property, _)| property.name.eq_ignore_ascii_case(column))?.1.as_ref()
    }
}

pub struct Writer<'w> {
    pub session: &'w mut Session,
    pub table: &'w Table<'w>,
    pub keys: &'w KeyPlaces,
    pub request: &'w ask::Import,
    pub stakes: &'w Stakes,
    /// The file's columns that must not be guessed about.
    pub figures: Vec<String>,
    pub report: ImportReport,
    pub faults: Faults,
    pub each_row: &'w mut (dyn FnMut(FileRow) + Send),
    /// By the digest of a key as the table has it: its row in the file.
    pub seen: ByDigest<u32>,
    /// The rows that were inserted, by the likeness of their keys.
    pub new: ByDigest<u32>,
    /// The keys of hidden rows that were left out. They are not absent.
    pub passed_over: HashSet<Digest>,
    /// The keys and texts that are the same in every row so far.
    pub in_common: Option<Record>,
    /// Rows of the file that are not compared with the table yet.
    pub waiting: Vec<(usize, Record)>,
    /// What follows from those that are.
    pub writes: Vec<Write>,
    /// The size of the last of the report's changes, once it has all that it lists.
    pub smallest_listed: Option<Option<Decimal>>,
    /// The database has refused a row, and with it the rest of the transaction.
    pub is_broken: bool,
}

pub fn digest(key: &str) -> Digest {
    let hash = xxh3_128(key.as_bytes());
    [hash as u32, (hash >> 32) as u32, (hash >> 64) as u32]
}

impl Writer<'_> {
    pub async fn add(&mut self, number: usize, row: Record) -> Result<()> {
        let in_common = self.in_common.get_or_insert_with(|| row.clone());
        for (at, (common, value)) in in_common.iter_mut().zip(&row).enumerate() {
            common.take_if(|common| {
                value.as_ref() != Some(common) || !(common.is_string() || self.keys.0.contains(&at))
            });
        }
        if self.waiting.len() >= FILTERS_AT_ONCE.min(VALUES_AT_ONCE / row.len().max(1)) {
            self.flush().await?;
        }
        self.waiting.push((number, row));
        Ok(())
    }

    pub async fn flush(&mut self) -> Result<()> {
        let rows = std::mem::take(&mut self.waiting);
        let Some(&(first, _)) = rows.first().filter(|_| !self.is_broken) else { return Ok(()) };
        let keys = self.keys;
        let wanted = rows.iter().flat_map(|(_, row)| keys.parts(row)).cloned().collect();
        let existing =
            self.session.lock_keys(self.table, wanted).await.with_context(|| {
                format!("the database refuses a key in row {first} or soon after")
            })?;
        let texts: Vec<String> = rows.iter().map(|(_, row)| keys.text(row)).collect();
        let mut by_key: ByDigest<Vec<Vec<Value>>> =
            texts.iter().map(|text| (digest(text), Vec::new())).collect();
        let mut is_respelt = false;
        for row in existing {
            match by_key.get_mut(&digest(&keys.stored_text(&row))) {
                Some(found) => found.push(row),
                None => is_respelt = true,
            }
        }
        for ((number, row), text) in rows.into_iter().zip(&texts) {
            let found = &by_key[&digest(text)];
            if found.is_empty() && is_respelt {
                // Only the database can say which of its keys it takes this one for.
                let key = keys.parts(&row).cloned().collect();
                let found = self.session.lock_keys(self.table, key).await?;
                self.compare(number, row, text, &found);
            } else {
                self.compare(number, row, text, found);
            }
        }
        self.write().await
    }

    /// `found` are the table's rows with this row's key, which the file spells `text`.
    fn compare(&mut self, number: usize, mut row: Record, text: &str, found: &[Vec<Value>]) {
        let known = found.first().map_or(text.into(), |stored| self.keys.stored_text(stored));
        // A column of numbers holds `0123` equal to `123`, and the network does not.
        if known != text && parse_decimal(text).is_some() && known.trim_end() != text {
            let cause = tr!(
                "the database takes this key for the existing `{known}`; give the key column a text type",
                known
            );
            return self.faults.add(Fault::new(cause).in_row(number));
        }
        match self.seen.entry(digest(&known)) {
            Entry::Vacant(place) => place.insert(number as u32),
            Entry::Occupied(place) => {
                let cause = tr!(
                    "the key `{known}` is also in row {first}; unless each is a share, such as a bin, remove the wrong row",
                    known,
                    first = place.get()
                );
                let sums = self.amounts().filter(|name| !self.request.sum.contains(name));
                let fault = Fault::new(cause).settled_by(sums.cloned().map(Choice::Sum));
                return self.faults.add(fault.in_row(number));
            }
        };
        if let Some(stored) = found.first() {
            for &at in &self.keys.0 {
                if row[at].as_ref() != Some(&stored[at]) {
                    row[at] = Some(stored[at].clone());
                }
            }
            self.report.updated += 1;
            self.report.unchanged += usize::from(!self.update(Some(number), &known, found, row));
        } else {
            self.new.insert(super::absent::likeness(text), number as u32);
            self.check_age_of_row(Some(number), text);
            (self.each_row)(FileRow { table: self.table, record: &row });
            if self.report.inserted_keys.len() < LISTED_CHANGES {
                self.report.inserted_keys.push(text.to_owned());
            }
            self.report.inserted += 1;
            self.writes.push(Write { is_new: true, record: row, number: Some(number) });
        }
    }

    /// `found` have the row's key. The answer is whether anything differs.
    pub fn update(
        &mut self,
        number: Option<usize>,
        key: &str,
        found: &[Vec<Value>],
        mut row: Record,
    ) -> bool {
        if self.request.blank == Some(Blank::Keep) {
            row.iter_mut().for_each(|value| drop(value.take_if(|value| value.is_null())));
        }
        (self.each_row)(FileRow { table: self.table, record: &row });
        let (table, keys, mut changed) = (self.table, self.keys, 0);
        for (at, value) in row.iter_mut().enumerate().filter(|(at, _)| !keys.0.contains(at)) {
            value.take_if(|value| found.iter().all(|stored| stored[at] == *value));
            let Some(after) = value else { continue };
            let (name, before) = (&table.properties[at].name, &found[0][at]);
            if let Some(fault) = self.doubt_about(key, name, before, after) {
                self.faults.add(Fault { row: number, ..fault });
            }
            self.list_if_large(key, name, before, after);
            changed += 1;
        }
        self.report.changed_values += changed;
        if changed > 0 {
            self.writes.push(Write { is_new: false, record: row, number });
        }
        changed > 0
    }

    fn list_if_large(&mut self, key: &str, name: &str, before: &Value, after: &Value) {
        let moved = size(before, after);
        if self.smallest_listed.is_some_and(|smallest| smallest >= moved) {
            return;
        }
        let size_of = |listed: &ImportedChange| size(&listed.change.before, &listed.change.after);
        let change =
            FieldChange { name: name.into(), before: before.clone(), after: after.clone() };
        let changes = &mut self.report.changes;
        let place = changes.partition_point(|other| size_of(other) >= moved);
        changes.insert(place, ImportedChange { key: key.to_owned(), change });
        changes.truncate(LISTED_CHANGES);
        self.smallest_listed = changes.get(LISTED_CHANGES - 1).map(size_of);
    }

    /// Sends [`Self::writes`] to the database.
    pub async fn write(&mut self) -> Result<()> {
        let writes = std::mem::take(&mut self.writes);
        if self.is_broken {
            return Ok(());
        }
        let refusals = self.session.write_all(self.table, &writes).await?;
        self.is_broken = refusals.is_broken;
        for (row, error) in refusals.rows {
            let cause = tr!("the database refuses it: {cause}", cause = format!("{error:#}"));
            self.faults.add(Fault { row, ..Fault::new(cause) });
        }
        // The database may spell a key that it has just been given in its own way: padded, or in UTC.
        let new = writes.iter().filter(|write| write.is_new);
        if let Some(first) = new.clone().find_map(|write| write.number)
            && self.faults.count == 0
        {
            let keys = new.flat_map(|write| self.keys.parts(&write.record)).cloned().collect();
            let properties: Vec<_> =
                self.keys.0.iter().map(|at| self.table.properties[*at].clone()).collect();
            let only_keys = Table::plain(self.table.name, &properties, self.table.keys.clone());
            for key in self.session.lock_keys(&only_keys, keys).await? {
                self.seen.entry(digest(&key_text(key.iter()))).or_insert(first as u32);
            }
        }
        Ok(())
    }

    /// Why a known figure may not simply be changed so.
    fn doubt_about(
        &self,
        key: &str,
        name: &String,
        before: &Value,
        after: &Value,
    ) -> Option<Fault> {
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
}

/// How far a number moves, where a blank counts as zero. Any other change comes after those.
fn size(before: &Value, after: &Value) -> Option<Decimal> {
    let number = |value: &Value| decimal_of(value).or(value.is_null().then_some(Decimal::ZERO));
    Some(number(before)?.saturating_sub(number(after)?).abs())
}
