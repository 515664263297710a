//! The `import` command.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::arguments::{first_equals, last_equals};
use super::output::{self, Output, with_progress};
use crate::domain::protocol::{
    Blank, Dash, DateOrder, DecimalMark, Hidden, ImportReport, Quotes, ask,
};
use crate::engine::client::Client;
use crate::support::words::tr;

const ANSWERS: &str = "Answers, for when an import is refused";

#[derive(Args)]
pub struct Import {
    /// The file to read
    file: PathBuf,
    /// The table that the rows go into
    #[arg(long)]
    table: String,
    /// Fill a column from a header of another name
    #[arg(long, value_name = "HEADER=COLUMN", value_parser = last_equals)]
    map: Vec<(String, String)>,
    /// Give every row this value. Only known rows that have it can count as absent
    #[arg(long, value_name = "COLUMN=VALUE", value_parser = first_equals)]
    set: Vec<(String, String)>,
    /// Leave out this column of the file
    #[arg(long, value_name = "HEADER")]
    skip: Vec<String>,
    /// When it was exported (`now`, or "2026-01-31 06:00"), so that earlier orders count as shown
    #[arg(long, value_name = "TIME")]
    as_of: Option<String>,
    /// Add this column up over the rows that share a key
    #[arg(long, value_name = "COLUMN")]
    sum: Vec<String>,
    /// Keep the known rows that the file lacks
    #[arg(long, group = "absent")]
    keep_absent: bool,
    /// Set this column to 0 in the known rows that the file lacks
    #[arg(long, value_name = "COLUMN", group = "absent")]
    zero_absent: Vec<String>,
    /// Delete the known rows that the file lacks
    #[arg(long, group = "absent")]
    remove_absent: bool,
    /// Show what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// The file's encoding, such as gbk or windows-1252 [default: UTF-8, or what a byte-order mark says]
    #[arg(long, help_heading = ANSWERS)]
    encoding: Option<String>,
    /// The worksheet to read, where several fit
    #[arg(long, help_heading = ANSWERS)]
    sheet: Option<String>,
    /// How the file writes a quote inside a value: double, backslash or none
    #[arg(long, value_name = "STYLE", help_heading = ANSWERS)]
    quotes: Option<Quotes>,
    /// The decimal mark, where the file does not show it: point or comma
    #[arg(long, value_name = "MARK", help_heading = ANSWERS)]
    decimal: Option<DecimalMark>,
    /// How to read a date such as 01/02/2026: day-first or month-first
    #[arg(long, value_name = "ORDER", help_heading = ANSWERS)]
    dates: Option<DateOrder>,
    /// What a lone dash means in a column of numbers: zero or blank
    #[arg(long, value_name = "MEANING", help_heading = ANSWERS)]
    dash: Option<Dash>,
    /// What a blank cell does to a known figure: keep, zero or clear
    #[arg(long, value_name = "MEANING", help_heading = ANSWERS)]
    blank: Option<Blank>,
    /// What to do with a workbook's hidden rows and columns: skip or read
    #[arg(long, value_name = "TREATMENT", help_heading = ANSWERS)]
    hidden: Option<Hidden>,
    /// Take sums with this sign or code as they are, though the workspace has another currency
    #[arg(long, value_name = "MARK", help_heading = ANSWERS)]
    currency: Vec<String>,
    /// Keys that look like a known one are new rows
    #[arg(long, help_heading = ANSWERS)]
    new_keys: bool,
    /// Rows that look like a total or a note are data
    #[arg(long, conflicts_with = "skip_totals", help_heading = ANSWERS)]
    keep_totals: bool,
    /// Rows that may be totals are left out
    #[arg(long, help_heading = ANSWERS)]
    skip_totals: bool,
    /// Zero or delete absent rows even where the file seems to cover only a part of the table
    #[arg(long, help_heading = ANSWERS)]
    whole_table: bool,
    /// Overwrite figures that came from a newer file
    #[arg(long, help_heading = ANSWERS)]
    older: bool,
    /// The file is complete, though it ends in the middle of a row
    #[arg(long, help_heading = ANSWERS)]
    short_last_line: bool,
    /// A formula's saved 0 is its result, though the workbook awaits calculation
    #[arg(long, help_heading = ANSWERS)]
    trust_formulas: bool,
    /// With --as-of: the file lacks this column, and the table's values are up to date
    #[arg(long, value_name = "COLUMN", help_heading = ANSWERS)]
    unchanged: Vec<String>,
}

impl From<Import> for ask::Import {
    fn from(flags: Import) -> Self {
        Self {
            path: flags.file,
            content: None,
            modified: None,
            table: flags.table,
            map: flags.map,
            set: flags.set,
            skip: flags.skip,
            as_of: flags.as_of,
            sum: flags.sum,
            keep_absent: flags.keep_absent,
            zero_absent: flags.zero_absent,
            remove_absent: flags.remove_absent,
            dry_run: flags.dry_run,
            encoding: flags.encoding,
            sheet: flags.sheet,
            quotes: flags.quotes,
            decimal: flags.decimal,
            dates: flags.dates,
            dash: flags.dash,
            blank: flags.blank,
            hidden: flags.hidden,
            currency: flags.currency,
            new_keys: flags.new_keys,
            keep_totals: flags.keep_totals,
            skip_totals: flags.skip_totals,
            whole_table: flags.whole_table,
            older: flags.older,
            short_last_line: flags.short_last_line,
            trust_formulas: flags.trust_formulas,
            unchanged: flags.unchanged,
        }
    }
}

pub async fn run(flags: Import, client: &Client, out: &Output) -> Result<()> {
    let report = with_progress(client, client.ask(ask::Import::from(flags))).await?;
    report.warnings.iter().for_each(|warning| output::warn(warning));
    out.record(&report, imported)
}

fn imported(report: &ImportReport) -> Vec<String> {
    let ImportReport { inserted, updated, unchanged, table, shown, dry_run, .. } = report;
    let mut lines = vec![tr!(
        "{table}: {inserted} inserted, {updated} updated ({unchanged} of those were already so).",
        table,
        inserted,
        updated,
        unchanged
    )];
    lines.push(report.what_was_read());
    lines.extend(report.cautions());
    if *dry_run {
        lines.extend(report.largest_changes());
        lines.extend(report.what_if.iter().flat_map(|what_if| what_if.lines()));
    }
    lines.extend((*shown > 0).then(|| tr!("Awaited actions that it shows: {shown}.", shown)));
    lines.push(if *dry_run {
        tr!("Dry run: nothing was written.")
    } else {
        tr!("In batch mode, it takes effect at the next `build`.")
    });
    lines
}
