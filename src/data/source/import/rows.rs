//! Goes through the rows under the header: leaves out what is not data, and hands on the rest.

use std::collections::HashMap;

use anyhow::Result;
use indexmap::IndexMap;

use super::cells::{self, Converter};
use super::header::Header;
use super::notes::{self, Note};
use super::sheet::{Cell, Sheet};
use super::sums::{self, Role, Share};
use super::writer::{Writer, digest};
use crate::data::source::bulk::Record;
use crate::domain::protocol::{Choice, Fault, Hidden, LeftOutRow, Progress};
use crate::support::words::tr;

const LISTED_ROWS: usize = 1000;

pub struct Rows<'r> {
    pub sheet: &'r Sheet,
    pub header: &'r Header,
    pub converter: &'r Converter<'r>,
    pub summed: &'r [String],
    pub progress: &'r (dyn Fn(Progress) + Sync),
}

impl Rows<'_> {
    pub async fn write(&self, writer: &mut Writer<'_>) -> Result<()> {
        let mut shares: IndexMap<String, Vec<Share>> = IndexMap::new();
        // Rows such as `Fasteners (2)`, by the count of data rows at which their group should end.
        let mut groups: HashMap<usize, Vec<usize>> = HashMap::new();
        let mut count = 0_usize;
        for (done, (number, cells)) in cells::body(self.sheet, self.header).enumerate() {
            self.tell_progress(writer, done, self.sheet.len());
            // A seed file takes no flag that could settle a doubt about a group.
            let note = notes::note(&cells, self.header)
                .filter(|note| !(writer.stakes.is_seed && matches!(note, Note::Group { .. })));
            if let Some(note) = note
                && !is_data(writer, self.converter.key(&cells)).await?
            {
                if let Note::Group { size } = note {
                    groups.remove(&count);
                    groups.entry(count.saturating_add(size)).or_default().push(number);
                }
                leave_out(writer, number, note, &cells);
                continue;
            }
            count += 1;
            if !self.is_to_be_read(writer, number, &cells) {
                continue;
            }
            let key = (!self.summed.is_empty()).then(|| self.converter.key(&cells)).flatten();
            if let Some(key) = key {
                shares.entry(writer.keys.text(&key)).or_default().push(self.share(number, &cells));
            } else if let Some(row) = self.convert(writer, number, &cells) {
                writer.add(number, row).await?;
            }
        }
        groups.remove(&count);
        let is_settled = writer.request.skip_totals || writer.request.keep_totals;
        for number in groups.into_values().flatten().filter(|_| !is_settled) {
            let cause = tr!("it looks like the heading of a group, but its count does not fit");
            writer.faults.add(doubt_about_totals(cause).in_row(number));
        }
        self.write_sums(writer, &shares).await?;
        writer.flush().await
    }

    /// False for a row that is hidden or cut off, until somebody says that it counts.
    fn is_to_be_read(&self, writer: &mut Writer<'_>, number: usize, cells: &[Cell]) -> bool {
        let (request, has_figures) = (writer.request, !writer.figures.is_empty());
        let is_hidden = self.sheet.hidden_rows.contains(&number);
        if is_hidden && request.hidden == Some(Hidden::Skip) {
            let key = self.converter.key(cells).map(|key| digest(&writer.keys.text(&key)));
            writer.passed_over.extend(key);
            writer.report.hidden_rows += 1;
            return false;
        }
        let is_cut = self.sheet.unended_row == Some(number) && cells.len() < self.header.width();
        let fault = if is_hidden && has_figures && request.hidden.is_none() {
            super::doubt_about_hidden(tr!("it is hidden or filtered out"))
        } else if is_cut && has_figures && !request.short_last_line {
            Fault::new(tr!(
                "the file ends in the middle of this row; it may still be being written"
            ))
            .settled_by([Choice::ShortLastLine])
        } else {
            return true;
        };
        writer.faults.add(fault.in_row(number));
        false
    }

    fn convert(&self, writer: &mut Writer<'_>, number: usize, cells: &[Cell]) -> Option<Record> {
        writer.report.read += 1;
        let report = |faults: Vec<Fault>| {
            faults.into_iter().for_each(|fault| writer.faults.add(fault.in_row(number)))
        };
        self.converter.row(cells).map_err(report).ok()
    }

    fn share(&self, number: usize, cells: &[Cell]) -> Share {
        let columns = self.header.columns.iter().filter(|column| {
            self.summed.contains(&column.target.property.name)
                && !self.sheet.repeats.contains(&(number, column.position))
        });
        let amounts = columns.filter_map(|column| self.converter.amount(cells, column));
        let amount = amounts.reduce(|sum, amount| sum.saturating_add(amount)).unwrap_or_default();
        Share { row: number, amount, labels: notes::labels(cells) }
    }

    async fn write_sums(
        &self,
        writer: &mut Writer<'_>,
        keys: &IndexMap<String, Vec<Share>>,
    ) -> Result<()> {
        let request = writer.request;
        let end_in_subtotals = sums::end_in_subtotals(keys.values());
        for (done, shares) in keys.values().enumerate() {
            self.tell_progress(writer, done, keys.len());
            let mut roles = sums::roles(shares);
            if end_in_subtotals && let [_, .., last] = roles.as_mut_slice() {
                *last = Role::Unclear;
            }
            let mut sum: Option<(usize, Record)> = None;
            for (&Share { row: number, .. }, role) in shares.iter().zip(roles) {
                let cells = self.sheet.cells_of(number);
                if role == Role::Subtotal || (role == Role::Unclear && request.skip_totals) {
                    leave_out(writer, number, Note::Totals, &cells);
                } else if role == Role::Unclear && !request.keep_totals {
                    let cause = match end_in_subtotals {
                        true => {
                            tr!("it is the sum of its key's other rows, and may be their subtotal")
                        }
                        false => tr!(
                            "it is labelled like a subtotal, but is not the sum of its key's other rows"
                        ),
                    };
                    writer.faults.add(doubt_about_totals(cause).in_row(number));
                } else if let Some(mut row) = self.convert(writer, number, &cells) {
                    let Some((first, sum)) = &mut sum else {
                        sum = Some((number, row));
                        continue;
                    };
                    // A figure that is merged over a key's rows counts once.
                    for (column, value) in self.header.columns.iter().zip(&mut row) {
                        if self.sheet.repeats.contains(&(number, column.position)) {
                            *value = None;
                        }
                    }
                    sums::add_up(sum, *first, row, self.summed, self.header)
                        .unwrap_or_else(|fault| writer.faults.add(fault.in_row(number)));
                }
            }
            if let Some((number, row)) = sum {
                writer.add(number, row).await?;
            }
        }
        writer.report.totals_rows.sort_unstable();
        writer.report.left_out.sort_by_key(|left_out| left_out.row);
        Ok(())
    }

    fn tell_progress(&self, writer: &Writer<'_>, done: usize, total: usize) {
        if done.is_multiple_of(500) {
            let label = writer.table.name.to_owned();
            (self.progress)(Progress { label, done: done as u64, total: total as u64 });
        }
    }
}

fn doubt_about_totals(cause: String) -> Fault {
    Fault::new(cause).settled_by([Choice::SkipTotals, Choice::KeepTotals])
}

/// Whether a row that looks like a note is not one: a supplier may well be called Total.
async fn is_data(writer: &mut Writer<'_>, key: Option<Record>) -> Result<bool> {
    let Some(key) = key.filter(|_| !writer.is_broken) else { return Ok(false) };
    let key = writer.keys.parts(&key).cloned().collect();
    Ok(writer.request.keep_totals || writer.session.has(writer.table, key).await?)
}

fn leave_out(writer: &mut Writer<'_>, row: usize, note: Note, cells: &[Cell]) {
    let report = &mut writer.report;
    if note != Note::Other {
        report.totals_rows.push(row);
    }
    if report.left_out.len() < LISTED_ROWS {
        let text = cells.iter().map(Cell::text).find(|text| !text.is_empty());
        report
            .left_out
            .push(LeftOutRow { row, text: text.unwrap_or_default().chars().take(60).collect() });
    }
}
