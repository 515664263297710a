//! Rule and contract expressions: `zen-expression`, over JSON with exact numbers.

mod cost;
mod number;
mod reach;
mod saying;
mod shape;
mod strict;
pub mod summary;
mod written;

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use regex::{Captures, Regex};
use rust_decimal::Decimal;
use serde_json::Value;
pub use zen_expression::Variable;
use zen_expression::expression::{Expression, Standard};

use crate::panics;
use crate::protocol::Fields;
use crate::words::{Text, text};

pub use number::{decimal_of, exact_number, json_number, parse_decimal, text_of_real};
pub use reach::Reach;
pub use saying::{Saying, Template};
pub use shape::{Shape, Shapes};
pub use written::WrittenExpr;

const MAX_LENGTH: usize = 4096;

/// A quoted string, a member of something computed (`#.x`, `a[0].x`), or a dotted path from the scope.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r#""[^"]*"|'[^']*'|\.[A-Za-z_][A-Za-z0-9_.]*|(?<path>[A-Za-z_][A-Za-z0-9_]*(\.[A-Za-z_][A-Za-z0-9_]*)*)"#,
    )
    .expect("a fixed pattern")
});

static CLOCK: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"\b(d|date|time)\s*\(|["']now["']"#).expect("a fixed pattern"));

type FurtherNames = Vec<(String, Variable)>;

#[derive(Clone, Debug)]
pub struct Expr {
    text: String,
    compiled: Expression<Standard>,
    /// Every word in it: a superset of the names and properties that it reads.
    words: BTreeSet<String>,
    yields: Shape,
    loops: cost::Loops,
    /// The properties it reads that should be true or false. Text there would simply compare as unequal.
    flags: Vec<String>,
    /// The related lists that it mentions.
    relations: Vec<String>,
    split: Option<Arc<summary::Split>>,
    has_dates: bool,
}

/// The names that an expression may read.
pub trait Scope {
    fn named(&self, name: &str) -> Option<&Value>;

    fn all(&self) -> impl Iterator<Item = (&String, &Value)>;

    /// One of its own values, as the evaluator takes it.
    fn convert(&self, value: &Value) -> Variable {
        variable(value)
    }
}

impl Scope for Fields {
    fn named(&self, name: &str) -> Option<&Value> {
        self.get(name)
    }

    fn all(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.iter()
    }
}

impl Expr {
    /// Parses `text` and checks it against what is in scope.
    pub fn compile(text: &str, scope: &Shapes, wanted: &Shape) -> Result<Self, String> {
        let whole = Self::unsplit(text, scope, wanted)?;
        let split = summary::Split::of(&whole.text, &whole.relations, scope).map(Arc::new);
        Ok(Self { split, ..whole })
    }

    fn unsplit(text: &str, scope: &Shapes, wanted: &Shape) -> Result<Self, String> {
        check_size(text)?;
        // The crate would name the first byte of such a character.
        let is_stray = |c: &char| !c.is_ascii() && !text.contains('`');
        let unquoted = TOKEN.replace_all(text, "");
        if let Some(stray) = unquoted.chars().find(is_stray) {
            let code = u32::from(stray);
            return Err(format!(
                "`{stray}` (U+{code:04X}) can only stand inside quotes; retype it with plain spaces and signs"
            ));
        }
        let yields = shape::check(text, scope, wanted)?;
        let compiled =
            zen_expression::compile_expression(text).map_err(|error| error.to_string())?;
        let loops = cost::Loops::of(compiled.bytecode())?;
        let words = words_of(text);
        let relations =
            scope.iter().filter(|(name, own)| words.contains(*name) && own.is_related_list());
        let relations = relations.map(|(name, _)| name.clone()).collect();
        let paths =
            TOKEN.captures_iter(text).filter_map(|token| Some(token.name("path")?.as_str()));
        let flags = paths
            .filter(|path| shape::at(scope, path) == Some(&Shape::Boolean))
            .map(str::to_owned)
            .collect();
        let text = text.trim().to_owned();
        let has_dates = strict::has_dates(compiled.bytecode());
        let compiled = strict::strict(&compiled)?;
        Ok(Self { words, text, compiled, yields, loops, flags, relations, split: None, has_dates })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn yields(&self) -> &Shape {
        &self.yields
    }

    pub fn mentions(&self, name: &str) -> bool {
        // A name such as `on order` is no single word.
        let is_word = || name.chars().all(|c| c.is_alphanumeric() || c == '_');
        self.words.contains(name) || (!is_word() && self.text.contains(name))
    }

    /// As [`Self::mentions`], but it may also reach a property without naming it.
    pub fn may_read(&self, property: &str) -> bool {
        self.mentions(property)
            || ["keys", "values", "root", "merge"].iter().any(|word| self.words.contains(*word))
            || self.text.contains('[')
            || !property.chars().all(|c| c.is_alphanumeric() || c == '_')
    }

    /// Whether its value may change with no change to the data. Every date function may give now.
    pub fn reads_clock(&self) -> bool {
        ["d", "date", "time", "now"].iter().any(|word| self.words.contains(*word))
            && CLOCK.is_match(&self.text)
    }

    /// The error says, for a person, why there is no value.
    pub fn value(&self, scope: &impl Scope) -> Result<Value, Text> {
        if let Some(name) = self.flags.iter().find(|path| {
            lookup(scope, path).is_some_and(|value| !value.is_boolean() && !value.is_null())
        }) {
            return Err(text!("{name} is neither true nor false", name));
        }
        let reads_all = self.words.contains("root");
        let read: Vec<_> =
            scope.all().filter(|(name, _)| reads_all || self.mentions(name)).collect();
        self.loops.allow(read.iter().map(|(_, value)| *value))?;
        let (compiled, mut added) = self.code_for(scope)?;
        if self.has_dates {
            added.push((strict::ZONE.to_owned(), (&Value::from(crate::clock::zone_name())).into()));
        }
        let own = read.iter().map(|(name, value)| (Variable::key(name), scope.convert(value)));
        let added = added.into_iter().map(|(name, value)| (Variable::key(&name), value));
        let context = Variable::from_object(own.chain(added).collect());
        // The crate panics on a date format that it cannot read.
        match panics::contain(|| compiled.evaluate(context)) {
            Some(Ok(value)) => {
                cost::check_result(&value)?;
                Ok(self.in_written_order(value.to_value()))
            }
            Some(Err(_)) => Err(self.why_no_value(scope)),
            None => Err(text!(
                "`{expression}` cannot be worked out; look for a wrong date format or a number out of range",
                expression = self.with_values(scope)
            )),
        }
    }

    /// With further names that it needs, where a summary stands in for a related list.
    fn code_for(&self, scope: &impl Scope) -> Result<(&Expression<Standard>, FurtherNames), Text> {
        let is_summed = |name: &&String| scope.named(name).is_some_and(summary::is_summary);
        let mut summed = self.relations.iter().filter(is_summed).peekable();
        let is_any_summed = summed.peek().is_some();
        if let Some(relation) = summed.find(|name| self.figures_over(name).is_none()) {
            return Err(summary::too_long(relation));
        }
        match &self.split {
            Some(split) if is_any_summed => Ok((&split.rest, split.placeholders(scope)?)),
            _ => Ok((&self.compiled, Vec::new())),
        }
    }

    /// The crate's objects have no order. A body should read as its contract wrote it, and the same each time.
    fn in_written_order(&self, value: Value) -> Value {
        match value {
            Value::Object(fields) => {
                let mut fields: Vec<_> = fields.into_iter().collect();
                fields.sort_by_cached_key(|(name, _)| (self.text.find(name), name.clone()));
                fields
                    .into_iter()
                    .map(|(name, value)| (name, self.in_written_order(value)))
                    .collect()
            }
            Value::Array(items) => {
                items.into_iter().map(|item| self.in_written_order(item)).collect()
            }
            other => other,
        }
    }

    pub fn holds(&self, scope: &impl Scope) -> Result<bool, Text> {
        self.value(scope)?.as_bool().ok_or_else(|| self.why_no_value(scope))
    }

    pub fn number(&self, scope: &impl Scope) -> Result<Decimal, Text> {
        decimal_of(&self.value(scope)?).ok_or_else(|| self.why_no_value(scope))
    }

    /// The expression with values in place of names: `80 - 15 - (null ?? 0)`.
    pub fn with_values(&self, scope: &impl Scope) -> String {
        let fill = |token: &Captures| match token
            .name("path")
            .and_then(|path| lookup(scope, path.as_str()))
        {
            Some(value) if !value.is_array() && !value.is_object() => value.to_string(),
            _ => token[0].to_owned(),
        };
        TOKEN.replace_all(&self.text, fill).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub fn why_no_value(&self, scope: &impl Scope) -> Text {
        let expects_null = |rest: &str| {
            ["??", "==", "!="].iter().any(|operator| rest.trim_start().starts_with(operator))
        };
        let blank =
            TOKEN.captures_iter(&self.text).filter_map(|token| token.name("path")).find(|path| {
                lookup(scope, path.as_str()).is_some_and(Value::is_null)
                    && !expects_null(&self.text[path.end()..])
            });
        let no_date = TOKEN.captures_iter(&self.text).find_map(|token| {
            let path =
                token.name("path").filter(|path| self.text[..path.start()].ends_with("d("))?;
            let value = lookup(scope, path.as_str())?.as_str()?;
            crate::clock::instant(value).is_none().then(|| (path.as_str(), value.to_owned()))
        });
        match (blank, no_date) {
            (Some(path), _) => text!("{name} is blank", name = path.as_str()),
            (None, Some((name, value))) => {
                text!("{name} is `{value}`, which is no date", name, value)
            }
            (None, None) => {
                text!(
                    "a value in `{expression}` is blank or of the wrong kind",
                    expression = self.with_values(scope)
                )
            }
        }
    }
}

/// Before the crate's parser sees it.
fn check_size(text: &str) -> Result<(), String> {
    if text.len() > MAX_LENGTH {
        return Err(format!(
            "the expression is over the limit of {MAX_LENGTH} bytes; split it with `let`"
        ));
    }
    cost::check_nesting(&TOKEN.replace_all(text, "")).and_then(|()| cost::check_ranges(text))
}

fn words_of(text: &str) -> BTreeSet<String> {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

fn lookup<'s>(scope: &'s impl Scope, path: &str) -> Option<&'s Value> {
    let mut names = path.split('.');
    let root = scope.named(names.next()?)?;
    names.try_fold(root, |value, name| value.get(name))
}

/// The crate's own conversion takes numbers through `f64`, which would lose digits.
pub fn variable(value: &Value) -> Variable {
    match value {
        Value::Number(_) => decimal_of(value).map_or(Variable::Null, Variable::Number),
        Value::Array(items) => Variable::from_array(items.iter().map(variable).collect()),
        Value::Object(fields) => object(fields.iter()),
        other => other.into(),
    }
}

fn object<'v>(fields: impl Iterator<Item = (&'v String, &'v Value)>) -> Variable {
    Variable::from_object(
        fields.map(|(name, value)| (Variable::key(name), variable(value))).collect(),
    )
}
