//! Tells a report's totals, rules and footers from its data.

use std::sync::LazyLock;

use regex::Regex;

use super::header::Header;
use super::sheet::Cell;
use crate::domain::bkn::Kind;

const TOTAL: &str =
    "(?:grand[ -]?|sub[ -]?)?totals?|sum|(?:zwischen|gesamt)?summe|gesamt(?:ergebnis)?";
const TOTAL_ZH: &str = "小\\s*计|合\\s*计|共\\s*计|总\\s*计|汇总";

#[derive(Clone, Copy, PartialEq)]
pub enum Note {
    Totals,
    /// The heading of a group that counts its rows, such as `Fasteners (2)`.
    Group {
        size: usize,
    },
    Other,
}

fn is_label(text: &str) -> bool {
    static LABEL: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = format!(
            r"(?i)^\W*(?:{TOTAL})(?:[\s:(-]|\W*$)|\s(?:{TOTAL})\W*$|^(?:{TOTAL_ZH})|(?:{TOTAL_ZH})\W*$"
        );
        Regex::new(&pattern).expect("a fixed pattern")
    });
    LABEL.is_match(text)
}

/// List output marks each level of totals with one more star: `*`, `**`, or `* Fasteners`.
fn is_starred(text: &str) -> bool {
    let rest = text.trim_start_matches('*');
    rest.len() < text.len() && (rest.is_empty() || rest.starts_with(' '))
}

/// How many of the cells look like the label of a total.
pub fn labels(cells: &[Cell]) -> usize {
    let has_letters = |text: &str| text.contains(char::is_alphabetic);
    let texts = cells.iter().map(Cell::text);
    texts.filter(|text| is_starred(text) || (has_letters(text) && is_label(text))).count()
}

fn group_size(text: &str) -> Option<usize> {
    text.strip_suffix(')')?.rsplit_once(" (")?.1.parse().ok()
}

/// A cell holds such a word and nothing else.
fn is_subtotal(cells: &[Cell]) -> bool {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(r"(?i)^\W*(?:{TOTAL}|{TOTAL_ZH})\W*$")).expect("a fixed pattern")
    });
    cells.iter().any(|cell| WORD.is_match(cell.text()))
}

/// Such as `Printed by Ann`, or a label with its colon.
fn is_imprint(text: &str) -> bool {
    static START: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)^(?:printed|generated|exported|page)\s|: |：").expect("a fixed pattern")
    });
    START.is_match(text)
}

/// By its looks alone. A row with a key that the table knows is data all the same.
pub fn note(cells: &[Cell], header: &Header) -> Option<Note> {
    let keys = header.columns.iter().filter(|column| column.target.is_key);
    let keys: Vec<&str> =
        keys.map(|column| cells.get(column.position).map_or("", Cell::text)).collect();
    let filled = || cells.iter().map(Cell::text).filter(|text| !text.is_empty());
    let has = |wanted: fn(Kind) -> bool| {
        let columns = header
            .columns
            .iter()
            .filter(|column| !column.target.is_key && wanted(column.target.property.kind));
        columns.filter_map(|column| cells.get(column.position)).any(|cell| !cell.text().is_empty())
    };
    // `TOTAL 5W30` with a name beside it is an oil.
    let may_be_totals = || is_subtotal(cells) || !has(|kind| kind == Kind::Text);
    let lacks_key = keys.iter().all(|key| key.is_empty());
    let is_marked = || is_subtotal(cells) || filled().next().is_some_and(is_starred);
    if (keys.iter().any(|key| is_label(key)) && may_be_totals())
        || keys.iter().any(|key| is_starred(key) || (key.is_empty() && is_marked()))
        || (lacks_key && filled().any(is_label))
    {
        return Some(if is_rule(cells) { Note::Other } else { Note::Totals });
    }
    if let Some(first) = filled().next()
        && let Some(size) = group_size(first)
        && (lacks_key || (keys.contains(&first) && !has(|kind| kind == Kind::Text)))
    {
        return Some(Note::Group { size });
    }
    let is_signed = !has(Kind::is_number) && keys.iter().any(|key| is_imprint(key));
    (is_rule(cells) || (header.cells.len() > 1 && (is_footer(cells) || is_signed)))
        .then_some(Note::Other)
}

/// The same, for a file whose key is not known yet.
pub fn is_beside_data(cells: &[Cell]) -> bool {
    is_rule(cells) || is_footer(cells) || cells.first().is_some_and(|first| is_label(first.text()))
}

/// A line of dashes and the like, or the fence that closes a block of Markdown.
fn is_rule(cells: &[Cell]) -> bool {
    let is_stroke = |c| matches!(c, '-' | '=' | '_' | '*' | '+' | '—' | '─' | ' ' | '`' | '~');
    cells.iter().all(|cell| cell.text().chars().all(is_stroke))
}

/// A sentence that stands alone in its row.
fn is_footer(cells: &[Cell]) -> bool {
    let mut filled = cells.iter().map(Cell::text).filter(|text| !text.is_empty());
    filled.next().is_some_and(|text| filled.next().is_none() && text.contains([' ', ':', '：']))
}
