//! Works out a figure over a long related list once, for all the instances that share the list.
//!
//! In a scope, a summary then stands in for the list: an entry `[text, value]` for each figure, or
//! `[text]` for one that has no value.

use serde_json::Value;
use zen_expression::Variable;
use zen_expression::expression::{Expression, Standard};

use super::{Expr, Reach, Scope, Shape, Shapes, strict, variable};
use crate::support::words::{Text, text};

/// A list with more items is summed up, where its readers allow that.
pub const LONG_LIST: usize = 200;

/// An expression, taken apart into figures over one relation each, and the rest.
#[derive(Debug)]
pub(super) struct Split {
    /// Each with its relation.
    figures: Vec<(String, Expr)>,
    pub rest: Expression<Standard>,
    /// The relations that `rest` still reads.
    whole: Vec<String>,
}

impl Split {
    pub fn of(Expr { text, relations, syntax, .. }: &Expr, scope: &Shapes) -> Option<Self> {
        // An assignment or a loop could give a relation's name to something else.
        let is_shadowed = syntax.aliases.iter().any(|alias| relations.contains(alias));
        if relations.is_empty() || syntax.has_assignments || is_shadowed {
            return None;
        }
        let (mut figures, mut rest, mut copied) = (Vec::new(), String::new(), 0);
        for span in &syntax.calls {
            let (start, call) = (span.start, &text[span.clone()]);
            if start >= copied
                && let Some(figure) = figure(call, relations, scope)
            {
                let name = placeholder(figures.len());
                rest +=
                    &format!("{}(len({name}) > 0 ? {name}[0] : 0 + null)", &text[copied..start]);
                copied = span.end;
                figures.push(figure);
            }
        }
        rest += &text[copied..];
        let names = Reach::of([rest.as_str()]).names(scope);
        let whole = relations.iter().filter(|name| names.contains(*name));
        let compiled = strict::strict(&zen_expression::compile_expression(&rest).ok()?).ok()?;
        Some(Self { whole: whole.cloned().collect(), figures, rest: compiled })
    }

    /// The values that `rest` reads in place of the figures.
    pub fn placeholders(&self, scope: &impl Scope) -> Result<Vec<(String, Variable)>, Text> {
        let mut found = Vec::new();
        for (relation, figure) in &self.figures {
            let list = scope.named(relation).unwrap_or(&Value::Null);
            let entry = figure.entry_for(relation, list).ok_or_else(|| too_long(relation))?;
            let value = Variable::from_array(entry[1..].iter().map(variable).collect());
            found.push((placeholder(found.len()), value));
        }
        Ok(found)
    }
}

fn placeholder(number: usize) -> String {
    format!("__figure{number}")
}

/// A call that reads one relation and nothing else, and gives a single value.
fn figure(call: &str, relations: &[String], scope: &Shapes) -> Option<(String, Expr)> {
    let reach = Reach::of([call]);
    let relation = relations.iter().find(|name| reach.reads_path(&[name.as_str()]))?;
    let mut paths = reach.named.iter().chain(&reach.whole);
    if paths.any(|path| path.first() != Some(relation)) {
        return None;
    }
    let alone = Shapes::from([(relation.clone(), scope.get(relation)?.clone())]);
    let figure = Expr::unsplit(call, &alone, &Shape::Any).ok()?;
    // What is reserved differs from run to run.
    let is_fixed = !figure.mentions("_reserved") && !figure.mentions("_needed");
    let is_single = matches!(figure.yields, Shape::Number | Shape::Boolean | Shape::Text);
    (is_fixed && is_single).then(|| (relation.clone(), figure))
}

pub fn too_long(relation: &str) -> Text {
    text!(
        "{relation} has too many rows to go through for each instance; sum it up in a query, or in a part of the expression that reads nothing else",
        relation
    )
}

/// The items of a related list are objects.
pub fn is_summary(value: &Value) -> bool {
    value[0].is_array()
}

/// What stands for a list that is too long for its readers.
pub fn refusal() -> Value {
    Value::Array(vec![Value::Array(Vec::new())])
}

/// The figures that `readers` take from a relation, or None if one of them needs the list itself.
pub fn figures<'e>(
    readers: impl IntoIterator<Item = &'e Expr>,
    relation: &str,
) -> Option<Vec<&'e Expr>> {
    let mut found = Vec::new();
    for reader in readers.into_iter().filter(|reader| reader.mentions(relation)) {
        found.extend(reader.figures_over(relation)?);
    }
    found.sort_by_key(|figure| figure.text());
    found.dedup_by_key(|figure| figure.text());
    (!found.is_empty()).then_some(found)
}

/// Of a list, or of a summary that has these figures among others.
pub fn summary(figures: &[&Expr], relation: &str, list: &Value) -> Value {
    figures.iter().map(|figure| figure.entry_for(relation, list).unwrap_or_default()).collect()
}

/// The scope of a figure.
struct OneList<'v>(String, &'v Value);

impl Scope for OneList<'_> {
    fn named(&self, name: &str) -> Option<&Value> {
        (name == self.0).then_some(self.1)
    }

    fn all(&self) -> impl Iterator<Item = (&String, &Value)> {
        std::iter::once((&self.0, self.1))
    }
}

impl Expr {
    pub(super) fn figures_over(&self, relation: &str) -> Option<Vec<&Self>> {
        let has = |names: &[String]| names.iter().any(|name| name == relation);
        let split =
            self.split.as_ref().filter(|split| has(&self.relations) && !has(&split.whole))?;
        let figures = split.figures.iter().filter(|(over, _)| over == relation);
        Some(figures.map(|(_, figure)| figure).collect())
    }

    fn entry_for(&self, relation: &str, list: &Value) -> Option<Vec<Value>> {
        if is_summary(list) {
            return list
                .as_array()?
                .iter()
                .find(|entry| entry[0] == self.text)?
                .as_array()
                .cloned();
        }
        let value = self.value(&OneList(relation.to_owned(), list));
        Some([self.text.as_str().into()].into_iter().chain(value).collect())
    }
}
