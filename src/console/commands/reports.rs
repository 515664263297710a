//! The report of what was sent, and the handover to the next shift.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine as _};

use crate::console::app::{App, Errand};
use crate::console::dialogs::form::{Form, optional, required};
use crate::console::dialogs::reader::Reader;
use crate::console::event::Effect;
use crate::console::look::markdown::markdown;
use crate::console::look::table::{column, untitled};
use crate::console::look::theme::Tone::*;
use crate::console::look::{Line, figures, names};
use crate::domain::protocol::{Outlay, SentRun, Total, ask};
use crate::support::words::tr;

/// The file has them all.
const ROWS_SHOWN: usize = 500;

impl App {
    pub(super) fn report(&mut self) {
        let title = tr!("Report what was sent, and what it cost");
        let form = Form::new(title, tr!("show"), |_, values| {
            let (since, by) = (optional(&values[0]), optional(&values[1]));
            let asked = ask::ReportCsv { since: since.clone(), by: by.clone() };
            Ok(Some(match by {
                Some(by) => Errand::new(ask::Totals { since, by }, |app, totals| {
                    app.show_totals(&totals, asked)
                }),
                None => Errand::new(ask::Report { since, ..Default::default() }, |app, sent| {
                    app.show_sent(&sent, asked)
                }),
            }))
        });
        form.field(tr!("Since"), "7d", &tr!("the beginning"))
            .field(tr!("Summed by"), "", &tr!("day, skill, backend, actor or a property"))
            .open(self);
    }

    fn show_sent(&mut self, sent: &[SentRun], asked: ask::ReportCsv) {
        let row = |run: &SentRun| {
            let cells = [
                Muted.ink(figures::clock(run.at, self.now)),
                Plain.bold(&run.key),
                Plain.ink(
                    format!(
                        "{} {}",
                        run.number.as_deref().unwrap_or_default(),
                        names::summary(&run.quote)
                    )
                    .trim(),
                ),
                Warn.ink(names::cost(&run.quote, self.currency())),
            ];
            cells.map(Line::from).into()
        };
        let total = Outlay::of(sent.iter().map(|run| &run.quote)).total(self.currency());
        let title = tr!("Runs: {count}. In all: {total}", count = sent.len(), total);
        self.show_report(title, sent.iter().rev().take(ROWS_SHOWN).map(row).collect(), asked);
    }

    fn show_totals(&mut self, totals: &[Total], asked: ask::ReportCsv) {
        let most = totals.iter().map(|total| total.outlay.runs).max().unwrap_or(1).max(1);
        let row = |Total { group, outlay }: &Total| {
            vec![
                Plain.bold(group).into(),
                Plain.ink(outlay.runs).into(),
                figures::bar(outlay.runs as f64 / most as f64, 24, Skill),
                Warn.ink(outlay.total(self.currency())).into(),
            ]
        };
        let rows = totals.iter().take(ROWS_SHOWN).map(row).collect();
        self.show_report(tr!("runs and spend"), rows, asked);
    }

    fn show_report(&mut self, title: String, rows: Vec<Vec<Line>>, asked: ask::ReportCsv) {
        if rows.is_empty() {
            return self.tell(Muted, tr!("Nothing has been sent."));
        }
        let columns = [column(""), column(""), column("").elastic(8), column("").right()];
        let reader = Reader::new(title, move |width| untitled(&columns, rows.clone(), width));
        let export = move |app: &mut Self, path: PathBuf| {
            let ask::ReportCsv { since, by } = asked.clone();
            if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("xlsx")) {
                app.prepare(ask::ReportXlsx { since, by }, |app, workbook| {
                    match BASE64_STANDARD.decode(workbook) {
                        Ok(bytes) => app.effects.push(Effect::Save(path, bytes)),
                        Err(error) => app.fail(&error.into()),
                    }
                });
            } else {
                app.prepare(asked.clone(), |app, csv| {
                    app.effects.push(Effect::Save(path, csv.into()))
                });
            }
        };
        self.open(reader.exported_by(self.now.local("report-%Y%m%d-%H%M%S.csv"), export));
    }

    pub(super) fn handover(&mut self) {
        let form =
            Form::new(tr!("Write up the shift for the next one"), tr!("show"), |_, values| {
                let since = required(&values[0], tr!("Since"))?.to_owned();
                Ok(Some(Errand::new(ask::Handover { since }, |app, text| {
                    let shown = text.lines().take(ROWS_SHOWN).collect::<Vec<_>>().join("\n");
                    let reader = Reader::new(tr!("Handover"), move |width| markdown(&shown, width));
                    let save = move |app: &mut Self, path| {
                        app.effects.push(Effect::Save(path, text.clone().into()))
                    };
                    app.open(reader.exported_by(app.now.local("handover-%Y%m%d-%H%M%S.md"), save));
                })))
            });
        form.field(tr!("Since"), "8h", "").open(self);
    }
}
