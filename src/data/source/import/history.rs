//! What a table's recent imports covered, so that an older file cannot undo a newer one.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::writer::{Digest, digest};
use crate::domain::protocol::Time;

/// A file with more rows counts as covering every row.
const MAX_KEYS: usize = 10_000;
const MAX_IMPORTS: usize = 20;

/// The figures that a file spoke for.
#[derive(Clone, Serialize, Deserialize)]
pub struct Coverage {
    columns: Vec<String>,
    /// The start of each key's digest. None for every row.
    keys: Option<BTreeSet<u32>>,
}

impl Coverage {
    pub fn new(columns: Vec<String>, keys: impl Iterator<Item = Digest>) -> Self {
        let keys: Vec<u32> = keys.take(MAX_KEYS + 1).map(|digest| digest[0]).collect();
        Self { columns, keys: (keys.len() <= MAX_KEYS).then(|| keys.into_iter().collect()) }
    }

    pub fn has(&self, key: &str, column: &str) -> bool {
        self.columns.iter().any(|name| name == column)
            && self.keys.as_ref().is_none_or(|keys| keys.contains(&digest(key)[0]))
    }

    fn includes(&self, other: &Self) -> bool {
        let has_rows = |keys| other.keys.as_ref().is_some_and(|others| others.is_subset(keys));
        other.columns.iter().all(|column| self.columns.contains(column))
            && self.keys.as_ref().is_none_or(has_rows)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PastImport {
    pub file: String,
    /// When the file was written, not when it was imported.
    pub time: Time,
    pub coverage: Coverage,
}

/// Newest first.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct History(Vec<PastImport>);

impl History {
    pub fn newer_than(&self, time: Time) -> Vec<PastImport> {
        // A time that is far ahead came from a wrong clock, and must hold up no import.
        let latest = Time(Time::now().0 + Time::SLACK);
        self.0.iter().filter(|past| past.time > time && past.time <= latest).cloned().collect()
    }

    pub fn add(&mut self, import: PastImport) {
        if import.coverage.columns.is_empty() {
            return;
        }
        self.0.retain(|past| past.time > import.time || !import.coverage.includes(&past.coverage));
        self.0.insert(self.0.partition_point(|past| past.time > import.time), import);
        self.0.truncate(MAX_IMPORTS);
    }
}
