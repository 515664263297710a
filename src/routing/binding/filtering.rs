//! Picks instances by a filter line, for the list of bindings and for `bind --where` alike.

use std::collections::HashSet;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use regex::Regex;
use serde_json::Value;

use super::slots;
use crate::data::graph::{BATCH, Instance, View};
use crate::domain::bkn::{Kind, Network, ObjectType};
use crate::domain::expr::{Expr, Shape};
use crate::domain::protocol::{FieldTest, Pattern, Term, ask, text_of};
use crate::routing::alert::{self, Column, Rule};
use crate::support::words::tr;

/// The terms of `text`. None if it is an expression, or a mistaken one: `!part.activ` must get its
/// error, and not match every row as a word that none has.
pub fn terms_of(network: &Network, text: &str) -> Option<Vec<Term>> {
    static OF_EXPRESSIONS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[A-Za-z_]\w*\.[A-Za-z_]|[(\[<>=]|^(and|or|not|in)$").expect("a valid pattern")
    });
    let is_of_expression = |term: &Term| match (&term.field, &term.pattern) {
        (Some(test), _) => test.values.iter().any(|value| value.starts_with(['=', '\''])),
        (None, Pattern::Word(word)) => OF_EXPRESSIONS.is_match(word),
        (None, _) => false,
    };
    let compiles =
        |object_type| Expr::compile(text, &network.scope(object_type), &Shape::Boolean).is_ok();
    let is_unfinished = text.trim_end().trim_end_matches('=').ends_with(['<', '>']);
    if is_unfinished || network.business_types().any(compiles) {
        return None;
    }
    let terms = Term::all(text).ok()?;
    // A list passes over a word that is still being typed, such as a lone `!`. A change must not.
    let is_whole = Term::line(&terms).split_whitespace().eq(text.split_whitespace());
    (is_whole && !terms.is_empty() && !terms.iter().any(is_of_expression)).then_some(terms)
}

/// What a filter's name stands for.
enum Field<'n> {
    Column(Column<'n>),
    /// The first skill that it is bound to.
    Route,
    /// Any of them.
    Skill,
    /// Of any of its unresolved alerts.
    OfAlerts,
}

pub struct Filtering<'f> {
    pub view: &'f View<'f>,
    pub rules: &'f [Rule],
    pub object_type: &'f ObjectType,
}

impl<'f> Filtering<'f> {
    /// Whether [`View::search`] can judge it, so that the rows need not all be read.
    pub fn is_searchable(&self, term: &Term) -> Result<bool> {
        let Some(test) = &term.field else { return Ok(true) };
        let is_plain = match self.field(&test.name)? {
            None | Some(Field::Column(Column::Key)) => true,
            Some(Field::Column(Column::Property(property))) => {
                let mut relations = self.view.network.relations.iter();
                property.kind == Kind::Text
                    && (property.name.eq_ignore_ascii_case(&test.name)
                        || relations.any(|relation| relation.goes_by(&test.name)))
            }
            Some(_) => false,
        };
        Ok(is_plain && test.is_equality())
    }

    fn field(&self, name: &str) -> Result<Option<Field<'f>>> {
        let network = self.view.network;
        Ok(match Column::find(network, self.object_type, self.rules, name)? {
            Some(column) => Some(Field::Column(column)),
            None if name == "route" => Some(Field::Route),
            None if name == "skill" => Some(Field::Skill),
            None => alert::is_own_column(name).then_some(Field::OfAlerts),
        })
    }

    /// For a change. An exception that excepts nothing is most likely a slip, and would let every row in.
    pub async fn selecting(&self, rows: Vec<Instance>, terms: &[Term]) -> Result<Vec<Instance>> {
        for term in terms.iter().filter(|term| !term.is_wanted && !rows.is_empty()) {
            let left = self.passing(rows.clone(), std::slice::from_ref(term)).await?;
            ensure!(
                left.len() < rows.len(),
                tr!(
                    "`{term}` leaves out no row; mend it, or drop it if you mean them all",
                    term = term.text
                )
            );
        }
        self.passing(rows, terms).await
    }

    /// A name that stands for nothing is an error, since its negation would pass every row.
    pub async fn passing(&self, mut rows: Vec<Instance>, terms: &[Term]) -> Result<Vec<Instance>> {
        for term in terms {
            let verdicts = match (&term.field, &term.pattern) {
                (Some(test), Pattern::Word(line)) => self.judge(&rows, test, line).await?,
                (_, pattern) => {
                    let regex = pattern.regex()?;
                    rows.iter().map(|instance| regex.is_match(&words(instance))).collect()
                }
            };
            let mut verdicts = verdicts.into_iter();
            rows.retain(|_| verdicts.next() == Some(term.is_wanted));
        }
        Ok(rows)
    }

    /// `line` is the test as a filter of its own.
    async fn judge(&self, rows: &[Instance], test: &FieldTest, line: &str) -> Result<Vec<bool>> {
        let Self { view, rules, object_type } = *self;
        let unknown = || Column::unknown(&test.name, &[object_type], rules);
        match self.field(&test.name)?.ok_or_else(unknown)? {
            Field::Column(column) => test.judge(&column.values(view, object_type, rows).await?),
            Field::OfAlerts => {
                let request = ask::Alerts { filter: line.to_owned(), ..Default::default() };
                let alerts = alert::list(view.store, &request, view.network, rules).await?.rows;
                let ours = alerts.into_iter().filter(|alert| alert.object_type == object_type.id);
                let keys: HashSet<String> = ours.map(|alert| alert.key).collect();
                Ok(rows.iter().map(|instance| keys.contains(&instance.key)).collect())
            }
            field @ (Field::Route | Field::Skill) => {
                let most = if matches!(field, Field::Route) { 1 } else { usize::MAX };
                let mut verdicts = Vec::new();
                for batch in rows.chunks(BATCH) {
                    for bound in slots::after_next_snapshot(view, &object_type.id, batch).await? {
                        let mut skills = slots::skills(&bound);
                        skills.resize(skills.len().clamp(1, most), String::new());
                        verdicts.push(skills.iter().any(|skill| test.accepts(skill)));
                    }
                }
                Ok(verdicts)
            }
        }
    }
}

fn words(instance: &Instance) -> String {
    let key = Value::from(instance.key.as_str());
    [&key].into_iter().chain(instance.row.values()).map(text_of).collect::<Vec<_>>().join(" ")
}
