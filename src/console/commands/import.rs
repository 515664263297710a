//! The form that imports a file, and its preview.

use anyhow::{Context, Result, bail};

use crate::console::action::Action;
use crate::console::app::{App, Errand};
use crate::console::dialogs::confirm::Confirm;
use crate::console::dialogs::form::{Form, optional, required};
use crate::console::look::theme::Tone::*;
use crate::protocol::{DecimalMark, ImportReport, ask};
use crate::words::tr;

impl App {
    pub(super) fn import(&mut self) {
        let form = Form::new(
            tr!("Import a CSV, TSV or xlsx file into the source"),
            tr!("preview"),
            |_, values| {
                let trial = import_request(values)?;
                let import = ask::Import { dry_run: false, ..trial.clone() };
                Ok(Some(Errand::new(trial, |app, report| app.confirm_import(import, &report))))
            },
        );
        form.field(tr!("File"), "", "")
            .field(tr!("Table"), "", "")
            .field(tr!("Map"), "", &tr!("Header=column, Header=column"))
            .field(tr!("Sheet"), "", &tr!("the one that fits"))
            .field(tr!("Encoding"), "", "utf-8")
            .field(tr!("Decimal mark"), "", &tr!("detected, or . or ,"))
            .field(tr!("As of"), "", &tr!("now, or when it was exported"))
            .field(tr!("Quotes"), "", "double, backslash, none")
            .field(tr!("A dash means"), "", "zero, blank")
            .field(tr!("Add up"), "", &tr!("columns to sum over the rows of one key"))
            .field(tr!("Absent rows"), "", &tr!("kept; or remove, or the columns to set to 0"))
            .field(tr!("New keys"), "", &tr!("yes, if look-alikes are new rows"))
            .field(tr!("Keep totals"), "", &tr!("yes, if rows such as Total are data"))
            .open(self);
    }

    fn confirm_import(&mut self, import: ask::Import, trial: &ImportReport) {
        let counts = |report: &ImportReport| {
            let ImportReport { table, inserted, updated, .. } = report;
            tr!("{table}: {inserted} new rows, {updated} updated", table, inserted, updated)
        };
        let mut body =
            vec![Plain.ink(counts(trial)).into(), Muted.ink(trial.what_was_read()).into()];
        body.extend(trial.cautions().into_iter().map(|line| Warn.ink(line).into()));
        if trial.shown > 0 {
            let shown = tr!("Awaited actions that it shows: {count}", count = trial.shown);
            body.push(Plain.ink(shown).into());
        }
        body.extend(trial.warnings.iter().map(|warning| Warn.ink(warning).into()));
        body.extend(trial.largest_changes().into_iter().take(9).map(|line| Plain.ink(line).into()));
        let title = import.path.display().to_string();
        let errand = Errand::new(import, move |app, report| {
            let key = app.settings.keymap.label(Action::Refresh);
            let news = match app.is_streaming() {
                true => tr!("{counts}. The stream brings them in.", counts = counts(&report)),
                false => {
                    tr!("{counts}. Press {key} to put them to use.", counts = counts(&report), key)
                }
            };
            app.tell(Good, news);
        });
        self.open(Confirm::new(title, body, tr!("import"), errand));
    }
}

fn import_request(values: &[String]) -> Result<ask::Import> {
    let [
        file,
        table,
        map,
        sheet,
        encoding,
        decimal,
        as_of,
        quotes,
        dash,
        sum,
        absent,
        new_keys,
        keep_totals,
    ] = values
    else {
        bail!("the import form has thirteen fields")
    };
    let is_yes = |word: &str| ["yes", "y", "是"].contains(&word.trim());
    let pair = |pair: &str| {
        let (header, column) =
            pair.rsplit_once('=').with_context(|| tr!("write each mapping as Header=column"))?;
        Ok((header.trim().to_owned(), column.trim().to_owned()))
    };
    let listed =
        |text: &str| -> Vec<String> { text.split([',', '，']).filter_map(optional).collect() };
    let remove_absent = ["remove", "删除"].contains(&absent.trim());
    Ok(ask::Import {
        path: required(file, tr!("File"))?.into(),
        content: None,
        table: required(table, tr!("Table"))?.to_owned(),
        map: map
            .split([',', '，'])
            .filter(|pair| !pair.trim().is_empty())
            .map(pair)
            .collect::<Result<_>>()?,
        encoding: optional(encoding),
        decimal: match decimal.as_str() {
            "" => None,
            "." => Some(DecimalMark::Point),
            "," => Some(DecimalMark::Comma),
            word => Some(word.parse()?),
        },
        sheet: optional(sheet),
        as_of: optional(as_of),
        dry_run: true,
        quotes: optional(quotes).map(|word| word.parse()).transpose()?,
        dash: optional(dash).map(|word| word.parse()).transpose()?,
        sum: listed(sum),
        zero_absent: if remove_absent { Vec::new() } else { listed(absent) },
        remove_absent,
        new_keys: is_yes(new_keys),
        keep_totals: is_yes(keep_totals),
    })
}
