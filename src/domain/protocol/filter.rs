//! The filter line of a list.

use std::sync::LazyLock;

use anyhow::{Result, anyhow, ensure};
use regex::Regex;

use crate::support::words::tr;

const MAX_TERMS: usize = 32;

/// A row is kept if every term holds for it.
pub struct Term {
    /// As it was typed.
    pub text: String,
    /// False after `!`.
    pub is_wanted: bool,
    pub pattern: Pattern,
    /// A list with no such field goes by `pattern`.
    pub field: Option<FieldTest>,
}

/// `name=a,b`.
pub struct FieldTest {
    pub name: String,
    pub values: Vec<String>,
}

pub enum Pattern {
    Word(String),
    /// `~word`: its letters in order.
    Fuzzy(String),
    /// `/pattern`.
    Regex(String),
}

impl Term {
    pub fn all(line: &str) -> Result<Vec<Self>> {
        static TERM: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"!?\w+="[^"]*"|\S+"#).expect("a valid pattern"));
        let words = TERM.find_iter(line).map(|found| found.as_str());
        let words = words.filter(|word| !word.trim_start_matches(['!', '~', '/']).is_empty());
        let terms = words.map(Self::parse).collect::<Result<Vec<_>>>()?;
        ensure!(
            terms.len() <= MAX_TERMS,
            tr!("a filter takes at most {limit} words", limit = MAX_TERMS)
        );
        Ok(terms)
    }

    fn parse(text: &str) -> Result<Self> {
        let word = text.strip_prefix('!').unwrap_or(text);
        let mut field = None;
        let pattern = if let Some(pattern) = word.strip_prefix('/') {
            let pattern = pattern.strip_suffix('/').unwrap_or(pattern);
            Regex::new(pattern).map_err(|_| {
                anyhow!(tr!("`{pattern}` is not a valid regular expression", pattern))
            })?;
            Pattern::Regex(pattern.to_owned())
        } else if let Some(letters) = word.strip_prefix('~') {
            Pattern::Fuzzy(letters.to_owned())
        } else {
            field = word.split_once('=').map(|(name, rest)| FieldTest::new(name, rest));
            Pattern::Word(word.to_owned())
        };
        Ok(Self { text: text.to_owned(), is_wanted: word.len() == text.len(), pattern, field })
    }
}

impl FieldTest {
    pub fn new(name: &str, values: &str) -> Self {
        let values = match values.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(quoted) => vec![quoted.to_owned()],
            None => values.split(',').take(MAX_TERMS).map(str::to_owned).collect(),
        };
        Self { name: name.to_lowercase(), values }
    }

    pub fn accepts(&self, actual: &str) -> bool {
        self.values.iter().any(|value| value.eq_ignore_ascii_case(actual))
    }
}
