//! The form that imports a file, the questions about that file, and its preview.

use anyhow::{Context, Result, bail};

use crate::console::action::Action;
use crate::console::app::{App, Errand};
use crate::console::dialogs::confirm::Confirm;
use crate::console::dialogs::form::{Form, optional, required};
use crate::console::dialogs::menu::{Entry, Menu};
use crate::console::look::theme::Tone::*;
use crate::domain::protocol::{Ask, Choice, DecimalMark, ImportRefusal, ImportReport, ask};
use crate::support::words::tr;

/// How many faults are shown above the choices that settle them.
const SHOWN_FAULTS: usize = 3;

/// An import that is being tried out.
#[derive(Clone)]
struct Trial {
    /// The values of the form.
    typed: Vec<String>,
    chosen: Vec<Choice>,
    /// A dry run, made of both.
    request: ask::Import,
}

impl App {
    pub(super) fn import(&mut self) {
        self.import_form(&[], "");
    }

    fn import_form(&mut self, typed: &[String], error: &str) {
        let title = tr!("Import a CSV, TSV or xlsx file into the source");
        let mut form = Form::new(title, tr!("preview"), |app, values| {
            let request = import_request(values)?;
            app.try_import(Trial { typed: values.to_vec(), chosen: Vec::new(), request });
            Ok(None)
        });
        form = form.intro(error.lines().map(|line| Bad.ink(line).into()));
        let fields = [
            (tr!("File"), String::new()),
            (tr!("Table"), String::new()),
            (tr!("Map"), tr!("Header=column, Header=column")),
            (tr!("Constants"), tr!("column=value, for every row")),
            (tr!("Skip columns"), tr!("headers to leave out")),
            (tr!("Sheet"), tr!("the one that fits")),
            (tr!("Encoding"), "utf-8".to_owned()),
            (tr!("Decimal mark"), tr!("detected, or . or ,")),
            (tr!("As of"), tr!("now, or when it was exported")),
            (tr!("Quotes"), "double, backslash, none".to_owned()),
            (tr!("A dash means"), "zero, blank".to_owned()),
            (tr!("Add up"), tr!("columns to sum over the rows of one key")),
            (tr!("Absent rows"), tr!("keep, remove, or the columns to set to 0")),
            (tr!("New keys"), tr!("yes, if look-alikes are new rows")),
            (tr!("Keep totals"), tr!("yes, if rows such as Total are data")),
        ];
        for (place, (label, hint)) in fields.into_iter().enumerate() {
            form = form.field(label, typed.get(place).map_or("", String::as_str), &hint);
        }
        form.open(self);
    }

    fn try_import(&mut self, trial: Trial) {
        let ticket = self.work(trial.request.clone().into(), move |app, reply| {
            let report = reply.and_then(|reply| {
                ask::Import::answer(reply).context("the engine answered another request")
            });
            match report {
                Ok(report) => app.confirm_import(trial, &report),
                Err(error) => {
                    app.typed_ahead.clear();
                    match error.downcast_ref() {
                        Some(refusal) => app.ask_about_import(trial, refusal),
                        None => app.import_form(&trial.typed, &format!("{error:#}")),
                    }
                }
            }
        });
        self.opening = Some(ticket);
    }

    /// One question at a time: each answer is tried, and may settle others too.
    fn ask_about_import(&mut self, trial: Trial, refusal: &ImportRefusal) {
        let questions = refusal.questions();
        let Some(question) = questions.iter().find(|question| !question.choices.is_empty()) else {
            return self.import_form(&trial.typed, &refusal.to_string());
        };
        let shown = question.faults.iter().take(SHOWN_FAULTS);
        let mut intro: Vec<_> = shown.map(|fault| Warn.ink(fault).into()).collect();
        let count = refusal.faults.len() + refusal.more - intro.len();
        intro.extend((count > 0).then(|| Muted.ink(tr!("further faults: {count}", count)).into()));
        let entry = |choice: &Choice| {
            let mut next = trial.clone();
            choice.clone().apply_to(&mut next.request);
            next.chosen.push(choice.clone());
            Entry::new("", choice.meaning(), move |app| app.try_import(next.clone()))
        };
        let mut entries: Vec<Entry> = question.choices.iter().map(entry).collect();
        let back = move |app: &mut App| app.import_form(&trial.typed, "");
        entries.push(Entry::new("", tr!("Back to the form"), back));
        self.open(Menu::new(refusal.file.clone(), entries).intro(intro));
    }

    fn confirm_import(&mut self, Trial { chosen, request, .. }: Trial, preview: &ImportReport) {
        let import = ask::Import { dry_run: false, ..request };
        let counts = |report: &ImportReport| {
            let ImportReport { table, inserted, updated, .. } = report;
            tr!("{table}: {inserted} new rows, {updated} updated", table, inserted, updated)
        };
        let mut body =
            vec![Plain.ink(counts(preview)).into(), Muted.ink(preview.what_was_read()).into()];
        // With its flag, for whoever goes on to write a script.
        let answer = |choice: &Choice| format!("{} ({})", choice.meaning(), choice.flag());
        body.extend(chosen.iter().map(|choice| Plain.ink(answer(choice)).into()));
        body.extend(preview.cautions().into_iter().map(|line| Warn.ink(line).into()));
        if preview.shown > 0 {
            let shown = tr!("Awaited actions that it shows: {count}", count = preview.shown);
            body.push(Plain.ink(shown).into());
        }
        let what_if = preview.what_if.iter().flat_map(|what_if| what_if.lines());
        body.extend(what_if.map(|line| Accent.bold(line).into()));
        body.extend(preview.warnings.iter().map(|warning| Warn.ink(warning).into()));
        body.extend(
            preview.largest_changes().into_iter().take(9).map(|line| Plain.ink(line).into()),
        );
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
        set,
        skip,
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
        bail!("the import form has fifteen fields")
    };
    let is_yes = |word: &str| ["yes", "y", "是"].contains(&word.trim());
    let listed = |text: &str| -> Vec<String> {
        text.split([',', '，']).map(str::trim).filter_map(optional).collect()
    };
    let pairs = |text: &str, remedy: String| -> Result<Vec<(String, String)>> {
        let pair = |pair: &String| {
            let (left, right) = pair.rsplit_once('=').with_context(|| remedy.clone())?;
            Ok((left.trim().to_owned(), right.trim().to_owned()))
        };
        listed(text).iter().map(pair).collect()
    };
    let keep_absent = ["keep", "保留"].contains(&absent.as_str());
    let remove_absent = ["remove", "删除"].contains(&absent.as_str());
    Ok(ask::Import {
        path: required(file, tr!("File"))?.into(),
        table: required(table, tr!("Table"))?.to_owned(),
        map: pairs(map, tr!("write each mapping as Header=column"))?,
        set: pairs(set, tr!("write each constant as column=value"))?,
        skip: listed(skip),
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
        zero_absent: if keep_absent || remove_absent { Vec::new() } else { listed(absent) },
        keep_absent,
        remove_absent,
        new_keys: is_yes(new_keys),
        keep_totals: is_yes(keep_totals),
        ..ask::Import::default()
    })
}
