//! Rule and contract expressions: `zen-expression`, over JSON with exact numbers.

mod cost;
mod number;
mod reach;
mod saying;
mod scope;
mod shape;
mod strict;
pub mod summary;
mod syntax;
#[cfg(test)]
mod tests;
mod written;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;
use std::sync::{Arc, LazyLock, Mutex};

use regex::Regex;
use rust_decimal::Decimal;
use serde_json::Value;
pub use zen_expression::Variable;
use zen_expression::expression::{Expression, Standard};
use zen_expression::vm::VM;

use crate::domain::protocol::Fields;
use crate::support::panics;
use crate::support::words::{Text, text, tr};

pub use number::{decimal_of, exact_number, json_number, parse_decimal, text_of_real};
pub use reach::Reach;
pub use saying::{Saying, Template};
pub use scope::{Overlay, Scope, variable};
pub use shape::{Shape, Shapes};
pub use syntax::WrittenPath;
pub use written::WrittenExpr;

const MAX_LENGTH: usize = 4096;
/// A scope that has this name sets the time that `d()` gives, in milliseconds.
pub const NOW: &str = "__now";
const UNKNOWN: &str = "_unknown";

/// How many expressions [`evaluate`] keeps compiled.
const MAX_KEPT: usize = 1000;

static QUOTED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""[^"]*"|'[^']*'"#).expect("a fixed pattern"));

thread_local!(static MACHINE: RefCell<VM> = RefCell::new(VM::new()));

type FurtherNames = Vec<(String, Variable)>;

#[derive(Clone, Debug)]
pub struct Expr {
    text: String,
    one_line: String,
    compiled: Expression<Standard>,
    syntax: syntax::Syntax,
    reach: Reach,
    reached: scope::Reached,
    /// Those that it reads, but for what is only inside its result.
    names: BTreeSet<String>,
    /// It uses a row whole, or gives one.
    takes_rows: bool,
    yields: Shape,
    loops: cost::Loops,
    /// The properties it reads that should be true or false. Text there would simply compare as unequal.
    flags: Vec<WrittenPath>,
    /// The related lists that it mentions.
    relations: Vec<String>,
    split: Option<Arc<summary::Split>>,
    has_dates: bool,
    reads_ahead: bool,
}

/// Stands in a scope for an `ahead` that cannot be worked out. Whatever reads it fails for that reason.
pub fn unknown(why: &Text) -> Value {
    let stored = crate::support::words::as_stored(why).unwrap_or_default();
    serde_json::json!({UNKNOWN: stored})
}

impl Expr {
    /// Parses `text` and checks it against what is in scope.
    pub fn compile(text: &str, scope: &Shapes, wanted: &Shape) -> Result<Self, String> {
        let whole = Self::unsplit(text, scope, wanted)?;
        let split = summary::Split::of(&whole, scope).map(Arc::new);
        Ok(Self { split, ..whole })
    }

    fn unsplit(text: &str, scope: &Shapes, wanted: &Shape) -> Result<Self, String> {
        check_size(text)?;
        // The crate would name the first byte of such a character.
        let is_stray = |c: &char| !c.is_ascii() && !text.contains('`');
        if let Some(stray) = QUOTED.replace_all(text, "").chars().find(is_stray) {
            let code = u32::from(stray);
            return Err(tr!(
                "`{stray}` (U+{code}) can only stand inside quotes; retype it with plain spaces and signs",
                stray,
                code = format!("{code:04X}")
            ));
        }
        let yields = shape::check(text, scope, wanted)?;
        let compiled =
            zen_expression::compile_expression(text).map_err(|error| error.to_string())?;
        let (text, mut reach) = (text.trim(), Reach::default());
        let (result, syntax) =
            syntax::parse(text, |tree| (reach.origins(tree.root), syntax::Syntax::of(text, tree)))
                .ok_or_else(|| tr!("the expression cannot be parsed"))?;
        let names = reach.names(scope);
        reach.whole.extend(result);
        let is_flag = |path: &&WrittenPath| shape::at(scope, &path.names) == Some(&Shape::Boolean);
        let relations =
            scope.iter().filter(|(name, shape)| names.contains(*name) && shape.is_related_list());
        Ok(Self {
            text: text.to_owned(),
            one_line: syntax::on_one_line(text),
            loops: cost::Loops::of(compiled.bytecode())?,
            has_dates: strict::has_dates(compiled.bytecode()),
            compiled: strict::strict(&compiled)?,
            flags: syntax.paths.iter().filter(is_flag).cloned().collect(),
            relations: relations.map(|(name, _)| name.clone()).collect(),
            takes_rows: reach.whole.iter().any(|path| !shape::names_inside(scope, path).is_empty()),
            reached: scope::Reached::of(&reach),
            split: None,
            reads_ahead: reach.spells("ahead") && reach.reads_path(&["ahead"]),
            syntax,
            reach,
            names,
            yields,
        })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn on_one_line(&self) -> &str {
        &self.one_line
    }

    pub fn yields(&self) -> &Shape {
        &self.yields
    }

    pub fn written_paths(&self) -> &[WrittenPath] {
        &self.syntax.paths
    }

    /// Whether it reads a name of the scope, or a member of anything, that is called `name`.
    pub fn mentions(&self, name: &str) -> bool {
        // `$root` gives every name.
        self.names.contains(name) || self.reach.whole.first().is_some_and(Vec::is_empty)
    }

    /// Whether it writes the name out, and does not merely use a row that has it.
    pub fn spells(&self, name: &str) -> bool {
        self.reach.spells(name)
    }

    /// As [`Self::mentions`], but the property may also be part of its result.
    pub fn may_read(&self, property: &str) -> bool {
        self.takes_rows || self.mentions(property)
    }

    /// Whether it may read this path from the top of the scope, or something inside it.
    pub fn reads_path(&self, path: &[&str]) -> bool {
        self.reach.reads_path(path)
    }

    pub fn reads_ahead(&self) -> bool {
        self.reads_ahead
    }

    /// Whether its value may change with no change to the data.
    pub fn reads_clock(&self) -> bool {
        self.reach.reads_clock
    }

    /// Whether it does arithmetic, or calls `min`, `max`, `ceil`, `floor`, `round` or `sum`.
    pub fn calculates(&self) -> bool {
        self.reach.calculates
    }

    /// The error says, for a person, why there is no value.
    pub fn value(&self, scope: &impl Scope) -> Result<Value, Text> {
        let result = self.run(scope)?;
        cost::check_result(&result)?;
        Ok(self.in_written_order(&result))
    }

    pub fn holds(&self, scope: &impl Scope) -> Result<bool, Text> {
        self.run(scope)?.as_bool().ok_or_else(|| self.why_no_value(scope))
    }

    pub fn number(&self, scope: &impl Scope) -> Result<Decimal, Text> {
        let number = self.run(scope)?.as_number().map(|number| number.normalize());
        number.ok_or_else(|| self.why_no_value(scope))
    }

    fn run(&self, scope: &impl Scope) -> Result<Variable, Text> {
        let is_no_flag = |value: &Value| !value.is_boolean() && !value.is_null();
        if let Some(path) = self.flags.iter().find(|path| path.value(scope).is_some_and(is_no_flag))
        {
            return Err(text!("{name} is neither true nor false", name = &path.text));
        }
        if self.reads_ahead
            && let Some(why) = scope.named("ahead").and_then(|ahead| ahead[UNKNOWN].as_str())
        {
            return Err(serde_json::from_str(why).unwrap_or_default());
        }
        let (compiled, further) = self.code_for(scope)?;
        let mut names = self.reached.names(scope, &self.relations);
        for (name, value) in further {
            names.insert(Variable::key(&name), value);
        }
        if self.has_dates {
            let zone = Variable::String(crate::support::clock::zone_name().into());
            names.insert(Variable::key(strict::ZONE), zone);
            if let Some(now) = scope.named(NOW) {
                names.insert(Variable::key(NOW), variable(now));
            }
        }
        let context = Variable::from_object(names);
        self.loops.allow(&context).map_err(|why| why.in_english())?;
        // The crate panics on a date format that it cannot read. A machine starts each run empty.
        let run = || MACHINE.with_borrow_mut(|machine| compiled.evaluate_with(context, machine));
        match panics::contain(run) {
            Some(result) => result.map_err(|_| self.why_no_value(scope)),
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
    fn in_written_order(&self, value: &Variable) -> Value {
        match value {
            Variable::Object(fields) => {
                let fields = fields.borrow();
                let mut fields: Vec<_> = fields.iter().collect();
                fields.sort_by_cached_key(|&(name, _)| (self.text.find(&**name), name.as_str()));
                (fields.into_iter())
                    .map(|(name, value)| (name.as_str(), self.in_written_order(value)))
                    .collect()
            }
            Variable::Array(items) => {
                items.borrow().iter().map(|item| self.in_written_order(item)).collect()
            }
            other => other.to_value(),
        }
    }

    /// The expression with values in place of names: `80 - 15 - (null ?? 0)`.
    pub fn with_values(&self, scope: &impl Scope) -> String {
        let mut filled = String::with_capacity(self.one_line.len());
        for path in &self.syntax.paths {
            filled += &path.before;
            match path.value(scope) {
                Some(Value::Number(number)) => filled += number.as_str(),
                Some(Value::Array(_) | Value::Object(_)) | None => filled += &path.text,
                Some(value) => _ = write!(filled, "{value}"),
            }
        }
        filled + &self.syntax.after
    }

    pub fn why_no_value(&self, scope: &impl Scope) -> Text {
        let paths = || self.syntax.paths.iter();
        let is_blank = |path: &&WrittenPath| path.value(scope).is_some_and(Value::is_null);
        if let Some(path) = paths().filter(|path| !path.may_be_blank).find(is_blank) {
            return text!("{name} is blank", name = &path.text);
        }
        for path in paths().filter(|path| path.is_date) {
            if let Some(Value::String(value)) = path.value(scope)
                && crate::support::clock::instant(value).is_none()
            {
                return text!("{name} is `{value}`, which is no date", name = &path.text, value);
            }
        }
        text!(
            "a value in `{expression}` is blank or of the wrong kind",
            expression = self.with_values(scope)
        )
    }
}

/// For an expression that is stored as text, as a plan's are. It was type-checked when it was read.
pub fn evaluate(text: &str, scope: &Fields) -> Result<Value, Text> {
    /// By the text and the names in scope, since to read any other name is an error.
    type Kept = HashMap<(String, Vec<String>), Arc<Expr>>;
    static KEPT: LazyLock<Mutex<Kept>> = LazyLock::new(Mutex::default);
    let kept = || KEPT.lock().unwrap_or_else(|error| error.into_inner());
    let key = (text.to_owned(), scope.keys().cloned().collect());
    let found = kept().get(&key).cloned();
    if let Some(expression) = found {
        return expression.value(scope);
    }
    let shapes = scope.keys().map(|name| (name.clone(), Shape::Any)).collect();
    let expression = Arc::new(Expr::compile(text, &shapes, &Shape::Any)?);
    if kept().len() >= MAX_KEPT {
        kept().clear();
    }
    kept().insert(key, Arc::clone(&expression));
    expression.value(scope)
}

/// Before the crate's parser sees it.
fn check_size(text: &str) -> Result<(), String> {
    if text.len() > MAX_LENGTH {
        return Err(tr!(
            "the expression is over the limit of {limit} bytes; split it with `let`",
            limit = MAX_LENGTH
        ));
    }
    cost::check_nesting(&QUOTED.replace_all(text, "")).and_then(|()| cost::check_ranges(text))
}
