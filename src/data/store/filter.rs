//! The filter line of a list, as SQL.

use anyhow::Result;

use super::{Query, dialect};
use crate::domain::protocol::{FieldTest, Pattern, Term};

pub struct Filter(Vec<Term>);

impl Filter {
    pub fn parse(line: &str) -> Result<Self> {
        Term::all(line).map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_field(&self, name: &str) -> bool {
        let mut fields = self.0.iter().filter_map(|term| term.field.as_ref());
        fields.any(|field| field.name.eq_ignore_ascii_case(name))
    }

    /// Appends a condition for each term. `haystack` is a SQL expression in lower case, and `field`
    /// gives the SQL for a field's name, if the list has that field.
    pub fn narrow(
        &self,
        mut query: Query,
        haystack: &str,
        field: impl Fn(&mut Query, &str) -> Option<String>,
    ) -> Query {
        for term in &self.0 {
            let exact = term.field.as_ref().filter(|test| test.is_equality());
            let exact = exact.and_then(|FieldTest { name, values, .. }| {
                let column = field(&mut query, name)?;
                let values = values.iter().map(|value| format!("LOWER({})", query.bind(value)));
                let values = values.collect::<Vec<_>>().join(", ");
                Some(format!("LOWER(COALESCE({column}, '')) IN ({values})"))
            });
            let condition = exact.unwrap_or_else(|| search(&mut query, haystack, &term.pattern));
            let not = if term.is_wanted { "" } else { "NOT" };
            query = query.push(format!("AND {not} ({condition})"));
        }
        query
    }
}

fn search(query: &mut Query, haystack: &str, pattern: &Pattern) -> String {
    let (word, between) = match pattern {
        Pattern::Regex(pattern) => {
            let pattern = query.bind(format!("(?i){pattern}"));
            return format!("({haystack}) {}", dialect::matches_regex(&pattern));
        }
        Pattern::Word(word) => (word, ""),
        Pattern::Fuzzy(word) => (word, "%"),
    };
    let literal = |c| if matches!(c, '%' | '_' | '\\') { format!("\\{c}") } else { c.to_string() };
    let letters: Vec<String> = word.to_lowercase().chars().map(literal).collect();
    let like = query.bind(format!("%{}%", letters.join(between)));
    format!("({haystack}) LIKE {like} ESCAPE '\\'")
}
