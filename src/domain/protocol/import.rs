//! How a file is to be read, and what its import did.

mod refusal;

use serde::{Deserialize, Serialize};

use super::{FieldChange, Time, ask, named_enum};
use crate::support::words::tr;

pub use refusal::{Choice, Fault, ImportRefusal};

/// Of left-out rows, in words.
const TOLD_ROWS: usize = 10;

named_enum! {
    /// How a quote inside a value is written.
    Quotes {
        Double = "double",
        Backslash = "backslash",
        /// Quotes are ordinary characters.
        None = "none",
    }
}

named_enum! {
    Dash {
        Zero = "zero",
        Blank = "blank",
    }
}

named_enum! {
    /// What a blank cell means where the table has a figure.
    Blank {
        Keep = "keep",
        Zero = "zero",
        Clear = "clear",
    }
}

named_enum! {
    /// What to do with a workbook's hidden rows and columns.
    Hidden {
        Skip = "skip",
        Read = "read",
    }
}

named_enum! {
    DateOrder {
        DayFirst = "day-first",
        MonthFirst = "month-first",
    }
}

named_enum! {
    Absent {
        Zeroed = "zeroed",
        Removed = "removed",
    }
}

named_enum! {
    DecimalMark {
        Point = "point",
        Comma = "comma",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ImportReport {
    pub inserted: usize,
    pub updated: usize,
    /// Of the updated rows, those that already held these values.
    pub unchanged: usize,
    pub table: String,
    /// Headers that match no column.
    pub ignored: Vec<String>,
    /// The numbers of the rows of totals, which were left out.
    pub totals_rows: Vec<usize>,
    /// How many awaited actions the file shows, by `as_of`.
    #[serde(default)]
    pub shown: usize,
    pub dry_run: bool,
    /// The worksheet that was read.
    #[serde(default)]
    pub sheet: Option<String>,
    #[serde(default)]
    pub header_row: usize,
    /// How many rows of data the file has.
    #[serde(default)]
    pub read: usize,
    /// The table's columns that the file lacks.
    #[serde(default)]
    pub missing: Vec<String>,
    /// Totals, rules and footers.
    #[serde(default)]
    pub left_out: Vec<LeftOutRow>,
    /// How many hidden rows were left out.
    #[serde(default)]
    pub hidden_rows: usize,
    /// The first of the new rows' keys.
    #[serde(default)]
    pub inserted_keys: Vec<String>,
    /// How many of the table's rows the file lacks, and the first of their keys.
    #[serde(default)]
    pub absent: usize,
    #[serde(default)]
    pub absent_keys: Vec<String>,
    /// Null if they were left as they are.
    #[serde(default)]
    pub absent_were: Option<Absent>,
    /// How many values of known rows differ, and the largest of those changes.
    #[serde(default)]
    pub changed_values: usize,
    #[serde(default)]
    pub changes: Vec<ImportedChange>,
    /// Only for a dry run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub what_if: Option<super::WhatIf>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct LeftOutRow {
    pub row: usize,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ImportedChange {
    pub key: String,
    #[serde(flatten)]
    pub change: FieldChange,
}

impl ask::Import {
    /// When the file was last written, if that is known.
    pub fn file_time(&self) -> Option<Time> {
        if self.content.is_some() {
            return self.modified;
        }
        let modified = self.path.metadata().and_then(|about| about.modified()).ok()?;
        Some(Time(jiff::Timestamp::try_from(modified).ok()?.as_millisecond()))
    }
}

impl ImportReport {
    pub fn what_was_read(&self) -> String {
        let (count, row) = (self.read, self.header_row);
        match &self.sheet {
            Some(sheet) => tr!(
                "Rows read: {count}, from the sheet {sheet}, under the header in row {row}.",
                count,
                sheet,
                row
            ),
            None => tr!("Rows read: {count}, under the header in row {row}.", count, row),
        }
    }

    /// What was skipped or not found.
    pub fn cautions(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if !self.ignored.is_empty() {
            lines.push(tr!(
                "Ignored, as they match no column: {names}",
                names = self.ignored.join(", ")
            ));
        }
        if !self.missing.is_empty() {
            lines.push(tr!(
                "Not in the file, and left as they are: {names}",
                names = self.missing.join(", ")
            ));
        }
        for LeftOutRow { row, text } in self.left_out.iter().take(TOLD_ROWS) {
            lines.push(match self.totals_rows.contains(row) {
                true => tr!("Row {row} holds totals, and was left out: {text}", row, text),
                false => tr!("Row {row} holds a note, and was left out: {text}", row, text),
            });
        }
        if self.left_out.len() > TOLD_ROWS {
            lines.push(tr!(
                "More rows that were left out: {count}",
                count = self.left_out.len() - TOLD_ROWS
            ));
        }
        if self.hidden_rows > 0 {
            lines.push(tr!("Hidden rows that were left out: {count}", count = self.hidden_rows));
        }
        if self.inserted > 0 {
            let more = if self.inserted > self.inserted_keys.len() { ", …" } else { "" };
            lines.push(tr!("New rows: {keys}", keys = self.inserted_keys.join(", ") + more));
        }
        if self.absent > 0 {
            let (count, keys) = (self.absent, self.absent_in_words());
            lines.push(match self.absent_were {
                None => tr!(
                    "Known rows that are absent from the file keep their values: {count} ({keys}).",
                    count,
                    keys
                ),
                Some(Absent::Zeroed) => tr!(
                    "Known rows that are absent from the file are set to zero: {count} ({keys}).",
                    count,
                    keys
                ),
                Some(Absent::Removed) => tr!(
                    "Known rows that are absent from the file are removed: {count} ({keys}).",
                    count,
                    keys
                ),
            });
        }
        lines
    }

    /// The first keys of the absent rows.
    pub fn absent_in_words(&self) -> String {
        self.absent_keys.join(", ")
            + if self.absent > self.absent_keys.len() { ", …" } else { "" }
    }

    pub fn largest_changes(&self) -> Vec<String> {
        let line = |ImportedChange { key, change: FieldChange { name, before, after } }: &ImportedChange| {
            format!("  {key}  {name}: {before} → {after}")
        };
        let title = tr!(
            "Values that would change: {count}. The largest first:",
            count = self.changed_values
        );
        (self.changed_values > 0)
            .then_some(title)
            .into_iter()
            .chain(self.changes.iter().map(line))
            .collect()
    }
}
