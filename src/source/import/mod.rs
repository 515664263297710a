//! Upserts a CSV, TSV or Excel file into a table of the source: all of it or none.

mod absent;
mod cells;
mod dates;
mod delimited;
mod header;
mod notes;
mod numbers;
mod outline;
mod sheet;
mod workbook;
mod writer;

use std::collections::HashMap;
use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;

use self::cells::Converter;
use self::header::Destination;
use self::notes::Note;
use self::writer::Writer;
use super::Session;
use crate::bkn::{Network, Table};
use crate::expr::{decimal_of, json_number};
use crate::protocol::{Absent, Fields, ImportReport, LeftOutRow, Progress, ask};

pub use outline::Outline;

const LISTED_ERRORS: usize = 50;
const LISTED_ROWS: usize = 1000;

/// What is wrong with a file, by row. Only the first are kept.
#[derive(Debug, Default)]
pub struct Faults {
    pub rows: Vec<(usize, String)>,
    count: usize,
}

impl Faults {
    fn add(&mut self, row: usize, fault: String) {
        self.count += 1;
        self.rows.insert(self.rows.partition_point(|(other, _)| *other <= row), (row, fault));
        self.rows.truncate(LISTED_ERRORS);
    }
}

/// The rows that kept a file from being imported.
#[derive(Debug)]
pub struct Refusal {
    file: String,
    pub faults: Faults,
}

impl std::error::Error for Refusal {}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (row, message) in &self.faults.rows {
            writeln!(f, "{}: row {row}: {message}", self.file)?;
        }
        if self.faults.count > LISTED_ERRORS {
            writeln!(f, "and {} more", self.faults.count - LISTED_ERRORS)?;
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
    let sheet = sheet::read(request, &destination)?.with_context(|| Empty(file.clone()))?;
    let header = destination.header(&sheet).with_context(|| file.clone())?;
    let summed = destination.amounts(&header, "--sum", &request.sum)?;
    let zeroed = destination.amounts(&header, "--zero-absent", &request.zero_absent)?;
    ensure!(
        zeroed.is_empty() || !request.remove_absent,
        "use --zero-absent or --remove-absent, not both"
    );

    let properties = header.properties();
    let table = &Table::plain(&destination.table, &properties, destination.keys.clone());
    let report = ImportReport {
        table: destination.table.clone(),
        dry_run: request.dry_run,
        sheet: sheet.name.clone(),
        header_row: header.row,
        ignored: header.ignored.clone(),
        missing: destination.missing(&header),
        absent_were: match (request.remove_absent, zeroed.is_empty()) {
            (true, _) => Some(Absent::Removed),
            (false, false) => Some(Absent::Zeroed),
            (false, true) => None,
        },
        ..ImportReport::default()
    };
    let (seen, new, faults) = (HashMap::new(), HashMap::new(), Faults::default());
    let mut writer = Writer {
        session,
        table,
        report,
        faults,
        each_row,
        seen,
        new,
        waiting: Vec::new(),
        is_broken: false,
    };
    let converter = Converter::new(&sheet, &header, request);
    let mut sums: IndexMap<String, (usize, Fields)> = IndexMap::new();
    for (done, (number, cells)) in cells::body(&sheet, &header).enumerate() {
        if done % 500 == 0 {
            progress(Progress {
                label: table.name.to_owned(),
                done: done as u64,
                total: sheet.len() as u64,
            });
        }
        if let Some(note) = notes::note(&cells, &header)
            && !is_data(&mut writer, converter.key(&cells), request).await?
        {
            leave_out(&mut writer.report, number, note, &cells);
            continue;
        }
        if !summed.is_empty()
            && notes::is_subtotal(&cells)
            && converter.key(&cells).is_some_and(|key| sums.contains_key(&writer.text_of(&key)))
        {
            leave_out(&mut writer.report, number, Note::Totals, &cells);
            continue;
        }
        writer.report.read += 1;
        match converter.row(&cells) {
            Err(faults) => faults.into_iter().for_each(|fault| writer.faults.add(number, fault)),
            Ok(row) if summed.is_empty() => writer.add(number, row).await?,
            Ok(mut row) => match sums.get_mut(&writer.text_of(&row)) {
                None => drop(sums.insert(writer.text_of(&row), (number, row))),
                Some(sum) => {
                    // A figure that is merged over a key's rows counts once.
                    for column in header
                        .columns
                        .iter()
                        .filter(|own| sheet.repeats.contains(&(number, own.position)))
                    {
                        row.shift_remove(&column.property.name);
                    }
                    add_up(sum, row, &summed)
                        .unwrap_or_else(|fault| writer.faults.add(number, fault))
                }
            },
        }
    }
    for (number, row) in sums.into_values() {
        writer.add(number, row).await?;
    }
    writer.flush().await?;
    if writer.faults.count == 0 {
        absent::settle(&mut writer, request, &zeroed).await.with_context(|| file.clone())?;
    }
    if writer.faults.count > 0 {
        bail!(Refusal { file, faults: writer.faults });
    }
    Ok(writer.report)
}

/// Whether a row that looks like a note is not one: a supplier may well be called Total.
async fn is_data(
    writer: &mut Writer<'_>,
    key: Option<Fields>,
    request: &ask::Import,
) -> Result<bool> {
    let Some(key) = key.filter(|_| !writer.is_broken) else { return Ok(false) };
    Ok(request.keep_totals || writer.session.has(writer.table, &key).await?)
}

fn leave_out(report: &mut ImportReport, row: usize, note: Note, cells: &[sheet::Cell]) {
    if note == Note::Totals {
        report.totals_rows.push(row);
    }
    if report.left_out.len() < LISTED_ROWS {
        let text = cells.iter().map(sheet::Cell::text).find(|text| !text.is_empty());
        report
            .left_out
            .push(LeftOutRow { row, text: text.unwrap_or_default().chars().take(60).collect() });
    }
}

/// The `summed` columns add up, and any other must say the same in both rows, or nothing.
fn add_up(
    (first, sum): &mut (usize, Fields),
    row: Fields,
    summed: &[String],
) -> Result<(), String> {
    for (name, value) in row {
        let total = sum.entry(&name).or_insert(serde_json::Value::Null);
        if total.is_null() {
            *total = value;
        } else if summed.contains(&name)
            && let Some((a, b)) = decimal_of(total).zip(decimal_of(&value))
        {
            *total = json_number(a.checked_add(b).ok_or("the sum is too large")?).into();
        } else if !value.is_null() && *total != value {
            return Err(format!(
                "`{name}` is {value} here and {total} in row {first}, which has the same key; make them agree or, if each is a share of the whole, add --sum {name}"
            ));
        }
    }
    Ok(())
}
