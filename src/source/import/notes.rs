//! Tells a report's totals, rules and footers from its data.

use std::sync::LazyLock;

use regex::Regex;

use super::header::Header;
use super::sheet::Cell;

const TOTAL: &str =
    "(?:grand[ -]?|sub[ -]?)?totals?|sum|(?:zwischen|gesamt)?summe|gesamt(?:ergebnis)?";
const TOTAL_ZH: &str = "小\\s*计|合\\s*计|总\\s*计|汇总";

#[derive(Clone, Copy, PartialEq)]
pub enum Note {
    Totals,
    Other,
}

fn is_label(text: &str) -> bool {
    static LABEL: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = format!(
            r"(?i)^\W*(?:{TOTAL})(?:[\s:(]|\W*$)|\s(?:{TOTAL})\W*$|^(?:{TOTAL_ZH})|(?:{TOTAL_ZH})\W*$"
        );
        Regex::new(&pattern).expect("a fixed pattern")
    });
    LABEL.is_match(text)
}

/// By its looks alone. A row with a key that the table knows is data all the same.
pub fn note(cells: &[Cell], header: &Header) -> Option<Note> {
    let keys = header.columns.iter().filter(|column| column.is_key);
    let keys: Vec<&str> =
        keys.map(|column| cells.get(column.position).map_or("", Cell::text)).collect();
    let filled = || cells.iter().map(Cell::text).filter(|text| !text.is_empty());
    if keys.iter().any(|key| is_label(key))
        || (keys.iter().all(|key| key.is_empty()) && filled().any(is_label))
    {
        return Some(Note::Totals);
    }
    (is_rule(cells) || (header.cells.len() > 1 && is_footer(cells))).then_some(Note::Other)
}

/// The same, for a file whose key is not known yet.
pub fn is_beside_data(cells: &[Cell]) -> bool {
    is_rule(cells) || is_footer(cells) || cells.first().is_some_and(|first| is_label(first.text()))
}

fn is_rule(cells: &[Cell]) -> bool {
    cells.iter().all(|cell| cell.text().chars().all(|c| "-=_*+—─ ".contains(c)))
}

/// A sentence that stands alone in its row.
fn is_footer(cells: &[Cell]) -> bool {
    let mut filled = cells.iter().map(Cell::text).filter(|text| !text.is_empty());
    filled.next().is_some_and(|text| text.contains([' ', ':', '：'])) && filled.next().is_none()
}
