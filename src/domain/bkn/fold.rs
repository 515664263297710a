//! Which differences between two keys a database overlooks.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fold {
    pub case: bool,
    pub accents: bool,
    /// Spaces at the end.
    pub padding: bool,
    /// Only the case of A to Z, as in SQLite.
    pub ascii: bool,
    /// As Unicode's collation does: full-width forms, invisible characters, and ß against ss.
    pub forms: bool,
    /// The key has several columns, so each `/` in it may end one.
    pub parts: bool,
}

/// By the id of a relation, or of an object type for its own key. One that is absent is exact.
pub type Matching = BTreeMap<String, Fold>;

const INVISIBLE: [char; 4] = ['\u{200b}', '\u{200c}', '\u{200d}', '\u{feff}'];

impl Fold {
    pub const EXACT: Self = Self {
        case: false,
        accents: false,
        padding: false,
        ascii: false,
        forms: false,
        parts: false,
    };
    pub const LOOSEST: Self =
        Self { case: true, accents: true, padding: true, ascii: false, forms: true, parts: true };

    /// For a comparison of two columns: the stricter collation wins, and either may be padded.
    pub fn with(self, other: Self) -> Self {
        Self {
            case: self.case && other.case,
            accents: self.accents && other.accents,
            padding: self.padding || other.padding,
            ascii: self.ascii || other.ascii,
            forms: self.forms && other.forms,
            parts: self.parts || other.parts,
        }
    }

    /// Two keys that it holds equal give the same text. Most keys are in capitals, and stay as they are.
    pub fn apply(self, key: &str) -> String {
        let mut text = key.to_owned();
        if self.forms && !text.is_ascii() {
            text = text
                .nfkd()
                .filter(|c| !INVISIBLE.contains(c))
                .collect::<String>()
                .replace('ß', "ss");
        }
        if self.padding && self.parts {
            text = text
                .split('/')
                .map(|part| part.trim_end_matches(' '))
                .collect::<Vec<_>>()
                .join("/");
        } else if self.padding {
            text.truncate(text.trim_end_matches(' ').len());
        }
        if self.accents && !text.is_ascii() {
            text = text.nfd().filter(|c| !('\u{300}'..='\u{36f}').contains(c)).collect();
            text = text.replace('ß', "s");
        }
        match (self.case, self.ascii) {
            (false, _) => text,
            (true, true) => text.to_ascii_uppercase(),
            (true, false) => text.to_uppercase(),
        }
    }
}

#[test]
fn it_joins_no_more_and_no_less_than_the_collation() {
    let nocase = Fold { case: true, ascii: true, ..Fold::EXACT };
    let general = Fold { case: true, accents: true, padding: true, ..Fold::EXACT };
    let unicode = Fold { forms: true, ..general };
    for (fold, a, b, is_same) in [
        (nocase, "Ø10", "ø10", false),
        (general, "1 /2", "1/2", false),
        (Fold { parts: true, ..general }, "W1 /a", "W1/A", true),
        (general, "Maß", "MASS", false),
        (general, "Maß", "Mas ", true),
        (unicode, "Maß", "MASS", true),
        (unicode, "Ｐ－１\u{200b}", "p-1", true),
    ] {
        assert_eq!(fold.apply(a) == fold.apply(b), is_same, "{a} and {b}");
    }
}
