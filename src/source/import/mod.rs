//! Upserts a CSV, TSV or Excel file into a table of the source: all of it or none.

mod cells;
mod dates;
mod header;
mod numbers;
mod outline;
mod sheet;

use std::collections::HashMap;
use std::fmt;

use anyhow::{Context, Result, bail};

use self::header::Destination;
use super::Session;
use crate::bkn::{Network, Table};
use crate::protocol::{Fields, ImportReport, Progress, ask, text_of};

pub use outline::Outline;

const LISTED_ERRORS: usize = 50;

/// The rows that kept a file from being imported.
#[derive(Debug)]
pub struct Refusal {
    file: String,
    pub rows: Vec<(usize, String)>,
}

impl std::error::Error for Refusal {}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (row, message) in self.rows.iter().take(LISTED_ERRORS) {
            writeln!(f, "{}: row {row}: {message}", self.file)?;
        }
        if self.rows.len() > LISTED_ERRORS {
            writeln!(f, "and {} more", self.rows.len() - LISTED_ERRORS)?;
        }
        write!(f, "nothing was written")
    }
}

/// A file with nothing in it: a failed export, or else the seed of an empty table.
#[derive(Debug)]
pub struct Empty(String);

impl fmt::Display for Empty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is empty; export it again", self.0)
    }
}

/// Writes into `session`, which the caller commits or, for a dry run or an error, drops.
pub async fn apply(
    session: &mut Session,
    network: &Network,
    request: &ask::Import,
    progress: &(dyn Fn(Progress) + Sync),
    each_row: &mut (dyn FnMut(&Fields) + Send),
) -> Result<ImportReport> {
    let file = request.path.display().to_string();
    let destination = Destination::find(session, network, &request.table, &request.map).await?;
    let mut report = ImportReport {
        table: destination.table.clone(),
        dry_run: request.dry_run,
        ..ImportReport::default()
    };
    let mut sheet = sheet::read(request, &destination)?.with_context(|| Empty(file.clone()))?;
    let header = destination.header(&sheet).with_context(|| file.clone())?;
    let totals =
        sheet.rows.extract_if(header.index + 1.., |(_, cells)| header.is_totals_row(cells));
    report.totals_rows = totals.map(|(number, _)| number).collect();
    let (rows, mut errors) = cells::convert(&sheet, &header, request.decimal);
    report.ignored.clone_from(&header.ignored);
    errors.extend(repeated_keys(&rows, &destination.keys));
    errors.sort();
    if !errors.is_empty() {
        bail!(Refusal { file, rows: errors });
    }

    let properties = header.properties();
    let table = Table::plain(&destination.table, &properties, destination.keys);
    for (done, (number, row)) in rows.iter().enumerate() {
        if done % 500 == 0 {
            progress(Progress {
                label: destination.table.clone(),
                done: done as u64,
                total: rows.len() as u64,
            });
        }
        each_row(row);
        if let Err(error) = upsert(session, &table, row, &mut report).await {
            errors.push((*number, format!("the database refuses it: {error}")));
            if !session.survives_errors() {
                break;
            }
        }
    }
    if !errors.is_empty() {
        bail!(Refusal { file, rows: errors });
    }
    Ok(report)
}

async fn upsert(
    session: &mut Session,
    table: &Table<'_>,
    row: &Fields,
    report: &mut ImportReport,
) -> Result<()> {
    let (key, values): (Fields, Fields) =
        row.clone().into_iter().partition(|(name, _)| table.keys.contains(name));
    let existing = session.lock(table, &key).await?;
    if existing.is_empty() {
        report.inserted += 1;
        return session.insert(table, row).await;
    }
    if let Some(other) =
        existing.iter().find(|found| key.iter().any(|(name, value)| found.get(name) != Some(value)))
    {
        let other = crate::bkn::joined(other, &table.keys).unwrap_or_default();
        bail!("it takes this key for the existing `{other}`; give the key column a text type");
    }
    report.updated += 1;
    if existing
        .iter()
        .all(|found| values.iter().all(|(name, value)| found.get(name) == Some(value)))
    {
        report.unchanged += 1;
        return Ok(());
    }
    session.update(table, &key, &values).await
}

fn repeated_keys(rows: &[(usize, Fields)], keys: &[String]) -> Vec<(usize, String)> {
    let mut first_at = HashMap::new();
    let repeat = |(number, row): &(usize, Fields)| {
        let key: Vec<String> = keys.iter().filter_map(|name| row.get(name)).map(text_of).collect();
        let first = *first_at.entry(key.clone()).or_insert(*number);
        (first != *number).then(|| {
            (
                *number,
                format!("the key `{}` is also in row {first}; keep one of the two", key.join("/")),
            )
        })
    };
    rows.iter().filter_map(repeat).collect()
}
