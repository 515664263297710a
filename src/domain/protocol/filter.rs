//! The filter line of a list.

use std::cmp::Ordering;
use std::sync::LazyLock;

use anyhow::{Result, anyhow, ensure};
use regex::{Regex, RegexBuilder};
use rust_decimal::Decimal;
use serde_json::Value;

use super::text_of;
use crate::support::words::tr;

const MAX_TERMS: usize = 32;

/// A row is kept if every term holds for it.
pub struct Term {
    /// As it was typed.
    pub text: String,
    /// False after `!`, and for `name!=value`.
    pub is_wanted: bool,
    pub pattern: Pattern,
    /// A list with no such field goes by `pattern`.
    pub field: Option<FieldTest>,
}

/// `name=a,b`, or `name<3`.
#[derive(Clone)]
pub struct FieldTest {
    pub name: String,
    pub sign: Sign,
    pub values: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sign {
    Equal,
    Below,
    AtMost,
    Above,
    AtLeast,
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
        static TERM: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"!?\w+(?:[<>!]?=|[<>])"[^"]*"|!?\w+\s*[<>]=?\s*\S*|\S+"#)
                .expect("a valid pattern")
        });
        let words = TERM.find_iter(line).map(|found| found.as_str());
        let words = words.filter(|word| !word.trim_start_matches(['!', '~', '/']).is_empty());
        let mut terms = words.map(Self::parse).collect::<Result<Vec<_>>>()?;
        // The list stays whole while `name<` waits for its number.
        terms.retain(|term| !term.field.as_ref().is_some_and(FieldTest::is_unfinished));
        ensure!(
            terms.len() <= MAX_TERMS,
            tr!("a filter takes at most {limit} words", limit = MAX_TERMS)
        );
        let tests = terms.iter().flat_map(|term| &term.field);
        ensure!(
            tests.map(|test| test.values.len()).max() <= Some(MAX_TERMS),
            tr!("a field takes at most {limit} values in a filter", limit = MAX_TERMS)
        );
        Ok(terms)
    }

    fn parse(text: &str) -> Result<Self> {
        let word = text.strip_prefix('!').unwrap_or(text);
        let (mut field, mut is_wanted) = (None, word.len() == text.len());
        let pattern = if let Some(pattern) = word.strip_prefix('/') {
            let pattern = pattern.strip_suffix('/').unwrap_or(pattern);
            Regex::new(pattern).map_err(|_| {
                anyhow!(tr!("`{pattern}` is not a valid regular expression", pattern))
            })?;
            Pattern::Regex(pattern.to_owned())
        } else if let Some(letters) = word.strip_prefix('~') {
            Pattern::Fuzzy(letters.to_owned())
        } else if let Some((name, sign, rest)) = split_at_sign(word) {
            is_wanted ^= sign == "!=";
            let sign = Sign::of(sign);
            field = Some(FieldTest { sign, ..FieldTest::new(name, rest) });
            Pattern::Word(format!("{name}{}{rest}", sign.as_str()))
        } else {
            Pattern::Word(word.to_owned())
        };
        Ok(Self { text: text.to_owned(), is_wanted, pattern, field })
    }

    /// The filter line that has just these.
    pub fn line(terms: &[Self]) -> String {
        terms.iter().map(|term| term.text.as_str()).collect::<Vec<_>>().join(" ")
    }
}

fn split_at_sign(word: &str) -> Option<(&str, &str, &str)> {
    static FIELD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(\w+)\s*([<>!]?=|[<>])\s*(.*)$").expect("a valid pattern"));
    let (_, [name, sign, rest]) = FIELD.captures(word)?.extract();
    Some((name, sign, rest))
}

impl Pattern {
    /// For rows that are in memory.
    pub fn regex(&self) -> Result<Regex> {
        let pattern = match self {
            Self::Regex(pattern) => pattern.clone(),
            Self::Word(word) => regex::escape(word),
            Self::Fuzzy(letters) => {
                letters.chars().map(|letter| regex::escape(&letter.to_string()) + ".*").collect()
            }
        };
        Ok(RegexBuilder::new(&pattern).case_insensitive(true).build()?)
    }
}

impl Sign {
    fn of(sign: &str) -> Self {
        let ordered = [Self::Below, Self::AtMost, Self::Above, Self::AtLeast];
        ordered.into_iter().find(|known| known.as_str() == sign).unwrap_or(Self::Equal)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::Below => "<",
            Self::AtMost => "<=",
            Self::Above => ">",
            Self::AtLeast => ">=",
        }
    }

    fn allows(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::Below => order.is_lt(),
            Self::AtMost => order.is_le(),
            Self::Above => order.is_gt(),
            Self::AtLeast => order.is_ge(),
        }
    }
}

impl FieldTest {
    pub fn new(name: &str, values: &str) -> Self {
        let values = match values.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(quoted) => vec![quoted.to_owned()],
            None => values.split(',').map(str::to_owned).collect(),
        };
        Self { name: name.to_lowercase(), sign: Sign::Equal, values }
    }

    pub fn is_equality(&self) -> bool {
        self.sign == Sign::Equal
    }

    fn is_unfinished(&self) -> bool {
        !self.is_equality() && self.values == [""]
    }

    /// A blank is neither below nor above anything.
    pub fn accepts(&self, actual: &str) -> bool {
        self.values.iter().any(|typed| match (Cell::of(actual), Cell::of(typed)) {
            // The key `0123` is not the key `123`.
            _ if self.is_equality() => typed.to_lowercase() == actual.to_lowercase(),
            (actual @ Cell::Number(_), typed @ Cell::Number(_))
            | (actual @ Cell::Text(_), typed @ Cell::Text(_)) => {
                self.sign.allows(actual.order(&typed, false))
            }
            _ => false,
        })
    }

    /// For each value of a column, whether it passes.
    pub fn judge(&self, column: &[Value]) -> Result<Vec<bool>> {
        let numbers = Vec::from_iter(self.values.iter().filter_map(|typed| number_in(typed)));
        // `1,000` would otherwise be two limits.
        let is_one_number = numbers.len() == 1 && self.values.len() == 1;
        ensure!(
            self.is_equality() || is_one_number || !column.iter().any(Value::is_number),
            tr!("`{name}` holds numbers; compare it with one, such as 3 or 2.5", name = self.name)
        );
        let passes = |value: &Value| match value.as_f64() {
            Some(number) if self.is_equality() => numbers.contains(&number),
            _ => self.accepts(&text_of(value)),
        };
        Ok(column.iter().map(passes).collect())
    }
}

/// A value as lists show it, with a number rounded to two places.
pub fn cell_text(value: &Value) -> String {
    let number = value.as_number().and_then(|number| number.as_str().parse::<Decimal>().ok());
    match number {
        Some(number) => number.round_dp(2).normalize().to_string(),
        None => crate::support::clock::shown(text_of(value)),
    }
}

fn number_in(text: &str) -> Option<f64> {
    // Adding zero makes -0 equal to 0.
    text.parse::<f64>().ok().filter(|number| number.is_finite()).map(|number| number + 0.0)
}

/// A value as lists compare it.
pub enum Cell {
    Number(f64),
    /// In lower case.
    Text(String),
    Blank,
}

impl Cell {
    pub fn of(text: &str) -> Self {
        match number_in(text) {
            Some(number) => Self::Number(number),
            None if text.is_empty() => Self::Blank,
            None => Self::Text(text.to_lowercase()),
        }
    }

    /// Numbers come before text, and blanks come last in either direction.
    pub fn order(&self, other: &Self, reverse: bool) -> Ordering {
        let order = match (self, other) {
            (Self::Blank, Self::Blank) => return Ordering::Equal,
            (Self::Blank, _) => return Ordering::Greater,
            (_, Self::Blank) => return Ordering::Less,
            (Self::Number(ours), Self::Number(theirs)) => ours.total_cmp(theirs),
            (Self::Text(ours), Self::Text(theirs)) => ours.cmp(theirs),
            (Self::Number(_), Self::Text(_)) => Ordering::Less,
            (Self::Text(_), Self::Number(_)) => Ordering::Greater,
        };
        if reverse { order.reverse() } else { order }
    }
}
