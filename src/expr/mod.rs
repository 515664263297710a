//! Rule and contract expressions: `zen-expression`, over JSON with exact numbers.

mod cost;
mod number;
mod saying;
mod shape;
mod written;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use rust_decimal::Decimal;
use serde_json::Value;
use zen_expression::Variable;
use zen_expression::expression::{Expression, Standard};

use crate::panics;
use crate::protocol::Fields;
use crate::words::{Text, text};

pub use number::{decimal_of, exact_number, json_number, parse_decimal, text_of_real};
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
}

impl Expr {
    /// Parses `text` and checks it against what is in scope.
    pub fn compile(text: &str, scope: &Shapes, wanted: &Shape) -> Result<Self, String> {
        if text.len() > MAX_LENGTH {
            return Err(format!(
                "the expression is over the limit of {MAX_LENGTH} bytes; split it with `let`"
            ));
        }
        // The crate would name the first byte of such a character.
        let is_stray = |c: &char| !c.is_ascii() && !text.contains('`');
        let unquoted = TOKEN.replace_all(text, "");
        cost::check_nesting(&unquoted).and_then(|()| cost::check_ranges(text))?;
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
        let words =
            text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
        let paths =
            TOKEN.captures_iter(text).filter_map(|token| Some(token.name("path")?.as_str()));
        let flags = paths
            .filter(|path| shape::at(scope, path) == Some(&Shape::Boolean))
            .map(str::to_owned)
            .collect();
        let text = text.trim().to_owned();
        Ok(Self { words: words.map(str::to_owned).collect(), text, compiled, yields, loops, flags })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn yields(&self) -> &Shape {
        &self.yields
    }

    pub fn mentions(&self, name: &str) -> bool {
        self.words.contains(name) || (name.contains('-') && self.text.contains(name))
    }

    /// Whether its value may change with no change to the data. Every date function may give now.
    pub fn reads_clock(&self) -> bool {
        ["d", "date", "time", "now"].iter().any(|word| self.words.contains(*word))
            && CLOCK.is_match(&self.text)
    }

    /// The error says, for a person, why there is no value.
    pub fn value(&self, scope: &Fields) -> Result<Value, Text> {
        if let Some(name) = self.flags.iter().find(|path| {
            lookup(scope, path).is_some_and(|value| !value.is_boolean() && !value.is_null())
        }) {
            return Err(text!("{name} is neither true nor false", name));
        }
        let reads_all = self.words.contains("root");
        let read: Vec<_> =
            scope.iter().filter(|(name, _)| reads_all || self.mentions(name)).collect();
        self.loops.allow(read.iter().map(|(_, value)| *value))?;
        // The crate panics on a date format that it cannot read.
        match panics::contain(|| self.compiled.evaluate(object(read.into_iter()))) {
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

    pub fn holds(&self, scope: &Fields) -> Result<bool, Text> {
        self.value(scope)?.as_bool().ok_or_else(|| self.why_no_value(scope))
    }

    pub fn number(&self, scope: &Fields) -> Result<Decimal, Text> {
        decimal_of(&self.value(scope)?).ok_or_else(|| self.why_no_value(scope))
    }

    /// The expression with values in place of names: `80 - 15 - (null ?? 0)`.
    pub fn with_values(&self, scope: &Fields) -> String {
        let fill = |token: &Captures| match token
            .name("path")
            .and_then(|path| lookup(scope, path.as_str()))
        {
            Some(value) if !value.is_array() && !value.is_object() => value.to_string(),
            _ => token[0].to_owned(),
        };
        TOKEN.replace_all(&self.text, fill).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub fn why_no_value(&self, scope: &Fields) -> Text {
        let expects_null = |rest: &str| {
            ["??", "==", "!="].iter().any(|operator| rest.trim_start().starts_with(operator))
        };
        let blank =
            TOKEN.captures_iter(&self.text).filter_map(|token| token.name("path")).find(|path| {
                lookup(scope, path.as_str()).is_some_and(Value::is_null)
                    && !expects_null(&self.text[path.end()..])
            });
        match blank {
            Some(path) => text!("{name} is blank", name = path.as_str()),
            None => {
                text!(
                    "a value in `{expression}` is blank or of the wrong kind",
                    expression = self.with_values(scope)
                )
            }
        }
    }
}

fn lookup<'s>(scope: &'s Fields, path: &str) -> Option<&'s Value> {
    let mut names = path.split('.');
    let root = scope.get(names.next()?)?;
    names.try_fold(root, |value, name| value.get(name))
}

/// The crate's own conversion takes numbers through `f64`, which would lose digits.
fn variable(value: &Value) -> Variable {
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
