//! Reads CSV and its relatives, and refuses quotes that could be read in two ways.

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::Encoding;
use regex::Regex;

use super::header::SEARCHED_ROWS;
use super::sheet::{Cell, Sheet};
use crate::domain::protocol::{Choice, Fault, Quotes};
use crate::support::files;
use crate::support::words::tr;

const MAX_CELLS: usize = 30_000_000;
/// Those that a refusal offers. `--encoding` takes any other too.
const USUAL_ENCODINGS: [&str; 5] = ["gbk", "windows-1252", "big5", "shift_jis", "utf-16le"];
const SEPARATORS: [u8; 4] = *b",;\t|";

/// The right separator is the one under which the first rows have the highest `score`.
pub fn read(
    bytes: &[u8],
    label: Option<&str>,
    quotes: Option<Quotes>,
    score: &dyn Fn(&Sheet) -> usize,
) -> Result<Sheet> {
    let label = label.unwrap_or("utf-8");
    let encoding = Encoding::for_label(label.as_bytes()).with_context(|| {
        tr!("unknown encoding `{label}`; try gbk, windows-1252 or utf-16le", label)
    })?;
    let (text, encoding, garbled) = encoding.decode(bytes);
    if garbled || text.contains('\0') {
        let cause = tr!(
            "it is not {encoding} text; save the file as UTF-8, or name its encoding",
            encoding = encoding.name()
        );
        let fitting = USUAL_ENCODINGS.into_iter().filter(|label| {
            let decoded = Encoding::for_label(label.as_bytes()).map(|other| other.decode(bytes));
            // UTF-16 reads nearly any bytes, but then finds no line's end in them.
            decoded.is_some_and(|(text, _, garbled)| {
                !garbled && !text.contains('\0') && text.contains(['\r', '\n'])
            })
        });
        let choices = fitting.map(|label| Choice::Encoding(label.to_owned()));
        bail!(Fault::new(cause).in_row(files::first_garbled_line(&text)).settled_by(choices));
    }
    let cells =
        || text.bytes().filter(|byte| SEPARATORS.contains(byte) || b"\r\n".contains(byte)).count();
    ensure!(
        text.len() <= MAX_CELLS || cells() <= MAX_CELLS,
        tr!(
            "it is over the limit of {limit} million cells; split it",
            limit = MAX_CELLS / 1_000_000
        )
    );
    let fit = |separator: &&u8| {
        split(&text, **separator, quotes, SEARCHED_ROWS, |_, _, _| Ok(()))
            .map_or(0, |sheet| score(&sheet))
    };
    let separator = *SEPARATORS.iter().rev().max_by_key(fit).unwrap_or(&b',');
    let grammar = grammar(separator, quotes)?;
    split(&text, separator, quotes, usize::MAX, |line, written, width| {
        if quotes == Some(Quotes::None) || !written.contains('"') {
            return Ok(());
        }
        if !grammar.is_match(written) {
            let cause = tr!(
                "it has a quote that is never closed, or one inside a quoted value that is not doubled; \
                 write an inch mark as \"\""
            );
            let others = [Quotes::Backslash, Quotes::None].into_iter();
            let choices = others.filter(|style| Some(*style) != quotes).map(Choice::Quotes);
            bail!(Fault::new(cause).in_row(line).settled_by(choices));
        }
        let is_row = |line: &str| line.split(char::from(separator)).count() == width;
        if quotes.is_none() && width > 1 && written.lines().filter(|line| is_row(line)).count() > 1
        {
            let cause = tr!("it has a quoted value that runs on into what looks like the next row");
            let choices = [Quotes::None, Quotes::Double].map(Choice::Quotes);
            bail!(Fault::new(cause).in_row(line).settled_by(choices));
        }
        Ok(())
    })
}

/// A well-formed row. The reader takes any other too, and then shifts its columns.
fn grammar(separator: u8, quotes: Option<Quotes>) -> Result<Regex> {
    let separator = format!(r"\x{separator:02x}");
    let inside = if quotes == Some(Quotes::Backslash) { r#"[^"\\]|\\.|"""# } else { r#"[^"]|"""# };
    let cell = format!(r#"(?:"(?:{inside})*" *|[^"{separator}][^{separator}]*|)"#);
    Ok(Regex::new(&format!("(?s)^{cell}(?:{separator}{cell})*$"))?)
}

/// `check` gets each row's number, its text as written, and how many cells it has.
fn split(
    text: &str,
    separator: u8,
    quotes: Option<Quotes>,
    limit: usize,
    check: impl Fn(usize, &str, usize) -> Result<()>,
) -> Result<Sheet> {
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .quoting(quotes != Some(Quotes::None))
        .escape((quotes == Some(Quotes::Backslash)).then_some(b'\\'))
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let (mut sheet, mut record) = (Sheet::default(), csv::StringRecord::new());
    sheet.separator = Some(separator);
    let (mut counted, mut end, mut line) = (0, 0, 1);
    while sheet.len() < limit && reader.read_record(&mut record)? {
        let start =
            text.len() - text.get(end..).unwrap_or_default().trim_start_matches(['\r', '\n']).len();
        let passed = &text[counted..start];
        let count = |ending| passed.bytes().filter(|byte| *byte == ending).count();
        line += count(b'\n').max(count(b'\r'));
        (counted, end) = (start, reader.position().byte() as usize);
        check(
            line,
            text.get(start..end).unwrap_or_default().trim_end_matches(['\r', '\n']),
            record.len(),
        )?;
        sheet.push(line, record.iter().map(|cell| Cell::Text(unguarded(cell.trim()))))?;
    }
    sheet.unended_row = (!text.ends_with(['\r', '\n'])).then_some(line);
    Ok(sheet)
}

/// Exports write `="0123"` to keep a spreadsheet from dropping the zero.
fn unguarded(cell: &str) -> &str {
    let inside = cell.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"'));
    inside.filter(|inside| !inside.contains('"')).unwrap_or(cell)
}

#[test]
fn fuzz() {
    crate::support::fuzz::run(
        &["Title\n\nsku,name\r\n\"A,1\",\"é\n\"\"x\"\"\"\n\n中,2\r"],
        |text| {
            split(text, b',', None, usize::MAX, |_, _, _| Ok(())).map(|sheet| sheet.rows(0).count())
        },
    );
}
