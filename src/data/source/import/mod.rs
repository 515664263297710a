//! Upserts a CSV, TSV or Excel file into a table of the source: all of it or none.
//!
//! Where a file could be read in two ways, the answer is an [`ImportRefusal`] with the choices
//! that settle it.

mod absent;
mod cells;
mod currency;
mod dates;
mod delimited;
mod header;
mod history;
mod layout;
mod notes;
mod numbers;
mod outline;
mod rows;
mod sheet;
mod sums;
mod workbook;
mod writer;

use std::collections::HashSet;
use std::fmt;

use anyhow::{Context, Result, bail, ensure};

use self::cells::Converter;
use self::header::Destination;
use self::history::Coverage;
use self::rows::Rows;
use self::writer::{ByDigest, KeyPlaces, Writer};
use super::Session;
use crate::domain::bkn::{Network, Table};
use crate::domain::protocol::{
    Absent, Choice, Fault, Hidden, ImportRefusal, ImportReport, Progress, ask,
};
use crate::support::words::tr;

pub use history::{History, PastImport};
pub use outline::Outline;
pub use writer::FileRow;

const LISTED_FAULTS: usize = 50;

/// What depends on the table, and so what an import must not guess about.
#[derive(Default)]
pub struct Stakes {
    /// The columns that a rule or a contract reads. Those that do not hold text are its *figures*.
    pub read: Vec<String>,
    /// A query reads the table, so any column may be among those.
    pub feeds_query: bool,
    /// The columns that a contract's cost names.
    pub prices: Vec<String>,
    /// The workspace's. It may be empty.
    pub currency: String,
    /// The imports whose files are newer than this one.
    pub newer: Vec<PastImport>,
    pub is_seed: bool,
}

pub struct Imported {
    pub report: ImportReport,
    pub coverage: Coverage,
}

/// What is wrong with a file. Only the first faults, by row, are kept.
#[derive(Default)]
struct Faults {
    listed: Vec<Fault>,
    count: usize,
}

impl Faults {
    fn add(&mut self, fault: Fault) {
        self.count += 1;
        self.listed.insert(self.listed.partition_point(|other| other.row <= fault.row), fault);
        self.listed.truncate(LISTED_FAULTS);
    }
}

/// A file with nothing in it: a failed export, or else the seed of an empty table.
#[derive(Debug)]
pub struct Empty(String);

impl fmt::Display for Empty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&tr!("{file} is empty; export it again", file = self.0))
    }
}

/// Writes into `session`, which the caller commits or, for a dry run or an error, drops.
pub async fn apply(
    session: &mut Session,
    network: &Network,
    request: &ask::Import,
    stakes: &Stakes,
    progress: &(dyn Fn(Progress) + Sync),
    each_row: &mut (dyn FnMut(FileRow) + Send),
) -> Result<Imported> {
    let file = request.path.display().to_string();
    let refusal = |fault| ImportRefusal::of(request, vec![fault]);
    let destination = Destination::find(session, network, request, stakes).await?;
    let sheet = sheet::read(request, &destination)
        .map_err(|error| {
            error.downcast().map_or_else(|other| other, |fault| refusal(fault).into())
        })?
        .with_context(|| Empty(file.clone()))?;
    let header = destination.header(&sheet).map_err(refusal)?;
    let summed = destination.amounts(&header, "--sum", &request.sum)?;
    let zeroed = destination.amounts(&header, "--zero-absent", &request.zero_absent)?;
    let for_absent = [request.keep_absent, !zeroed.is_empty(), request.remove_absent];
    ensure!(
        for_absent.iter().filter(|is_given| **is_given).count() < 2,
        "use only one of --keep-absent, --zero-absent and --remove-absent"
    );
    let converter = Converter::new(&sheet, &header, request, stakes).map_err(refusal)?;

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
    let keys = KeyPlaces::of(table);
    let mut writer = Writer {
        session,
        table,
        keys: &keys,
        request,
        stakes,
        figures: header.figures(),
        report,
        faults: Faults::default(),
        each_row,
        seen: ByDigest::default(),
        new: ByDigest::default(),
        passed_over: HashSet::new(),
        in_common: None,
        waiting: Vec::new(),
        writes: Vec::new(),
        smallest_listed: None,
        is_broken: false,
    };
    for column in header.columns.iter().filter(|column| column.target.is_figure) {
        let heading = &header.cells[column.position];
        if request.hidden.is_none() && sheet.hidden_columns.contains(&column.position) {
            writer.faults.add(doubt_about_hidden(tr!("the column `{heading}` is hidden", heading)));
        }
        if let Err(fault) = converter.check_heading(column) {
            writer.faults.add(fault.in_column(heading).in_row(header.row));
        }
    }
    let rows =
        Rows { sheet: &sheet, header: &header, converter: &converter, summed: &summed, progress };
    rows.write(&mut writer).await?;
    let mut changed = Vec::new();
    if writer.faults.count == 0 {
        let settled = absent::settle(&mut writer, &converter.constants, &zeroed).await;
        changed = settled.with_context(|| file.clone())?;
    }
    let Faults { listed, count } = writer.faults;
    if count > 0 {
        bail!(ImportRefusal { more: count - listed.len(), faults: listed, file });
    }
    let coverage = Coverage::new(writer.figures, writer.seen.into_keys().chain(changed));
    Ok(Imported { report: writer.report, coverage })
}

fn doubt_about_hidden(cause: String) -> Fault {
    Fault::new(cause).settled_by([Hidden::Skip, Hidden::Read].map(Choice::Hidden))
}
