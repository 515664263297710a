//! The filter line of a list, as SQL.

use anyhow::{Result, anyhow};

use super::{Query, dialect};
use crate::words::tr;

const MAX_TERMS: usize = 32;

/// Words that must all occur. `!word` must not, `~word` is fuzzy, and `/pattern` is a regex.
pub struct Filter(Vec<Term>);

struct Term {
    negated: bool,
    is_regex: bool,
    pattern: String,
}

impl Filter {
    pub fn parse(line: &str) -> Result<Self> {
        let words = line
            .split_whitespace()
            .filter(|word| !word.trim_start_matches(['!', '~', '/']).is_empty());
        let terms = words.map(Term::parse).collect::<Result<Vec<_>>>()?;
        anyhow::ensure!(
            terms.len() <= MAX_TERMS,
            tr!("a filter takes at most {limit} words", limit = MAX_TERMS)
        );
        Ok(Self(terms))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Appends a condition for each term. `haystack` is a SQL expression in lower case.
    pub fn narrow(&self, query: Query, haystack: &str) -> Query {
        self.0.iter().fold(query, |mut query, term| {
            let (not, pattern) = (if term.negated { "NOT" } else { "" }, query.bind(&term.pattern));
            query.push(match term.is_regex {
                true => format!("AND {not} ({haystack}) {}", dialect::matches_regex(&pattern)),
                false => format!("AND {not} ({haystack}) LIKE {pattern} ESCAPE '\\'"),
            })
        })
    }
}

impl Term {
    fn parse(word: &str) -> Result<Self> {
        let (negated, word) = word.strip_prefix('!').map_or((false, word), |rest| (true, rest));
        if let Some(pattern) = word.strip_prefix('/') {
            let pattern = pattern.strip_suffix('/').unwrap_or(pattern);
            regex::Regex::new(pattern).map_err(|_| {
                anyhow!(tr!("`{pattern}` is not a valid regular expression", pattern))
            })?;
            return Ok(Self { negated, is_regex: true, pattern: format!("(?i){pattern}") });
        }
        let (between, word) = word.strip_prefix('~').map_or(("", word), |rest| ("%", rest));
        let literal =
            |c| if matches!(c, '%' | '_' | '\\') { format!("\\{c}") } else { c.to_string() };
        let letters: Vec<String> = word.to_lowercase().chars().map(literal).collect();
        Ok(Self { negated, is_regex: false, pattern: format!("%{}%", letters.join(between)) })
    }
}
