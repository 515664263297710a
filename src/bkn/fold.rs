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
}

/// By the id of a relation, or of an object type for its own key. One that is absent is exact.
pub type Matching = BTreeMap<String, Fold>;

impl Fold {
    pub const EXACT: Self = Self { case: false, accents: false, padding: false };
    pub const LOOSEST: Self = Self { case: true, accents: true, padding: true };

    /// For a comparison of two columns: the stricter collation wins, and either may be padded.
    pub fn with(self, other: Self) -> Self {
        Self {
            case: self.case && other.case,
            accents: self.accents && other.accents,
            padding: self.padding || other.padding,
        }
    }

    /// Two keys that it holds equal give the same text. Most keys are in capitals, and stay as they are.
    pub fn apply(self, key: &str) -> String {
        let mut text = key.to_owned();
        if self.padding && key.contains(' ') {
            text =
                key.split('/').map(|part| part.trim_end_matches(' ')).collect::<Vec<_>>().join("/");
        }
        if self.accents && !text.is_ascii() {
            text = text.nfd().filter(|c| !('\u{300}'..='\u{36f}').contains(c)).collect();
        }
        if self.case { text.to_uppercase() } else { text }
    }
}
