//! KWeaver's conditions, as action triggers and the query tools write them.

use std::cmp::Ordering;
use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use serde_json::Value;

use super::ObjectType;
use crate::domain::expr::decimal_of;
use crate::domain::protocol::{Fields, named_enum, text_of};
use crate::support::clock;
use crate::support::words::tr;

const MAX_DEPTH: usize = 16;
const MAX_BRANCHES: usize = 100;

named_enum! {
    Operation {
        Equal = "==",
        NotEqual = "!=",
        Greater = ">",
        AtLeast = ">=",
        Less = "<",
        AtMost = "<=",
        In = "in",
        NotIn = "not_in",
        Range = "range",
        OutRange = "out_range",
        Like = "like",
        NotLike = "not_like",
        Match = "match",
        Exist = "exist",
        NotExist = "not_exist",
        Null = "null",
        NotNull = "not_null",
        Empty = "empty",
        NotEmpty = "not_empty",
        True = "true",
        False = "false",
        Between = "between",
        Contain = "contain",
        NotContain = "not_contain",
        Prefix = "prefix",
        NotPrefix = "not_prefix",
        MatchPhrase = "match_phrase",
        Regex = "regex",
    }
}

impl Operation {
    fn takes_no_value(self) -> bool {
        use Operation::{Empty, Exist, False, NotEmpty, NotExist, NotNull, Null, True};
        matches!(self, Exist | NotExist | Null | NotNull | Empty | NotEmpty | True | False)
    }
}

#[derive(Clone, Debug)]
pub enum Condition {
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Leaf { field: String, operation: Operation, values: Vec<Value> },
    Pattern { field: String, pattern: Regex },
}

impl Condition {
    pub const ALWAYS: Self = Self::All(Vec::new());

    pub fn parse(json: &Value, object_type: &ObjectType) -> Result<Self> {
        Self::nested(json, object_type, 0)
    }

    fn nested(json: &Value, object_type: &ObjectType, depth: usize) -> Result<Self> {
        ensure!(
            depth <= MAX_DEPTH,
            tr!("conditions nest deeper than the limit of {limit}", limit = MAX_DEPTH)
        );
        let operation = json["operation"]
            .as_str()
            .with_context(|| tr!("a condition needs an `operation`"))?
            .to_lowercase();
        if operation == "and" || operation == "or" {
            let branches = json["sub_conditions"].as_array().map(Vec::as_slice).unwrap_or_default();
            ensure!(
                branches.len() <= MAX_BRANCHES,
                tr!("more `sub_conditions` than the limit of {limit}", limit = MAX_BRANCHES)
            );
            let branches = branches
                .iter()
                .map(|branch| Self::nested(branch, object_type, depth + 1))
                .collect::<Result<_>>()?;
            return Ok(if operation == "and" { Self::All(branches) } else { Self::Any(branches) });
        }
        let operation: Operation = operation.parse()?;
        if let Some(other) = json["object_type_id"].as_str().filter(|id| *id != object_type.id) {
            bail!(tr!(
                "the condition is about `{other}`, but it can only read `{id}`",
                other,
                id = object_type.id
            ));
        }
        let field = json["field"].as_str().with_context(|| tr!("a condition needs a `field`"))?;
        let property =
            object_type.property(field).with_context(|| object_type.unknown_property(field))?;
        let values = match (operation, &json["value"]) {
            _ if operation.takes_no_value() => Vec::new(),
            (Operation::Regex, Value::String(pattern)) => {
                let pattern = Regex::new(pattern)
                    .with_context(|| tr!("`{pattern}` is not a regular expression", pattern))?;
                return Ok(Self::Pattern { field: field.to_owned(), pattern });
            }
            (Operation::Regex, _) => {
                bail!(tr!("`{operation}` needs text as its `value`", operation))
            }
            (Operation::In | Operation::NotIn, Value::Array(values)) => values.clone(),
            (Operation::Range | Operation::OutRange | Operation::Between, Value::Array(values))
                if values.len() == 2 =>
            {
                values.clone()
            }
            (Operation::In | Operation::NotIn, _) => {
                bail!(tr!("`{operation}` needs a list as its `value`", operation))
            }
            (Operation::Range | Operation::OutRange | Operation::Between, _) => {
                bail!(tr!("`{operation}` needs a list of two as its `value`", operation))
            }
            (_, Value::Null | Value::Array(_) | Value::Object(_)) => {
                bail!(tr!("`{operation}` needs a single `value`", operation))
            }
            (_, value) => vec![value.clone()],
        };
        let values: Vec<Value> =
            values.into_iter().map(|value| property.kind.adopt(value)).collect();
        if let Some(value) =
            values.iter().find(|value| property.kind.is_number() && !value.is_number())
        {
            bail!(tr!("`{field}` is a number, and {value} is not", field, value));
        }
        Ok(Self::Leaf { field: field.to_owned(), operation, values })
    }

    /// Fails with the name of a blank or ill-typed property, unless the other parts decide without it.
    pub fn holds(&self, row: &Fields) -> Result<bool, &str> {
        let (branches, decisive) = match self {
            Self::All(branches) => (branches, false),
            Self::Any(branches) => (branches, true),
            Self::Leaf { field, operation, values } => {
                return test(row.get(field).unwrap_or(&Value::Null), *operation, values)
                    .ok_or(field);
            }
            Self::Pattern { field, pattern } => {
                let found =
                    row.get(field).filter(|found| !found.is_null()).ok_or(field.as_str())?;
                return Ok(pattern.is_match(&text_of(found)));
            }
        };
        let mut verdict = Ok(!decisive);
        for branch in branches {
            match branch.holds(row) {
                Ok(found) if found == decisive => return Ok(decisive),
                Ok(_) => {}
                undecided => verdict = undecided,
            }
        }
        verdict
    }

    /// The value that `name` must equal for the condition to hold, if there is one.
    pub fn pins(&self, name: &str) -> Option<&Value> {
        match self {
            Self::All(branches) => branches.iter().find_map(|branch| branch.pins(name)),
            Self::Leaf { field, operation: Operation::Equal, values } if field == name => {
                values.first()
            }
            _ => None,
        }
    }

    pub fn compare(a: &Value, b: &Value) -> Option<Ordering> {
        match (a, b) {
            (Value::Number(_), Value::Number(_)) => Some(decimal_of(a)?.cmp(&decimal_of(b)?)),
            (Value::String(a), Value::String(b))
                if clock::looks_like_date(a) && clock::looks_like_date(b) && a != b =>
            {
                Some(clock::instant(a)?.cmp(&clock::instant(b)?))
            }
            (Value::String(a), Value::String(b)) => Some(a.cmp(b)),
            (Value::Bool(a), Value::Bool(b)) => Some(a.cmp(b)),
            _ => None,
        }
    }
}

fn test(found: &Value, operation: Operation, values: &[Value]) -> Option<bool> {
    let against = |index: usize| Condition::compare(found, values.get(index)?);
    let text = || Some((text_of(found).to_lowercase(), text_of(values.first()?).to_lowercase()));
    Some(match operation {
        Operation::Exist | Operation::NotNull => !found.is_null(),
        Operation::NotExist | Operation::Null => found.is_null(),
        Operation::Empty => found.is_null() || found == "",
        Operation::NotEmpty => !test(found, Operation::Empty, values)?,
        _ if found.is_null() => return None,
        Operation::Equal => against(0)?.is_eq(),
        Operation::NotEqual => against(0)?.is_ne(),
        Operation::Greater => against(0)?.is_gt(),
        Operation::AtLeast => against(0)?.is_ge(),
        Operation::Less => against(0)?.is_lt(),
        Operation::AtMost => against(0)?.is_le(),
        Operation::In => values.contains(found),
        Operation::NotIn => !values.contains(found),
        Operation::Range => against(0)?.is_ge() && against(1)?.is_lt(),
        Operation::OutRange => !test(found, Operation::Range, values)?,
        Operation::Between => against(0)?.is_ge() && against(1)?.is_le(),
        Operation::True => found.as_bool()?,
        Operation::False => !found.as_bool()?,
        Operation::Contain => match found {
            Value::Array(items) => items.contains(values.first()?),
            _ => text_of(found).contains(&text_of(values.first()?)),
        },
        Operation::NotContain => !test(found, Operation::Contain, values)?,
        Operation::Prefix => text_of(found).starts_with(&text_of(values.first()?)),
        Operation::NotPrefix => !test(found, Operation::Prefix, values)?,
        Operation::MatchPhrase => text().map(|(found, phrase)| found.contains(&phrase))?,
        Operation::Regex => return None,
        Operation::Like => text().map(|(found, part)| found.contains(part.trim_matches('%')))?,
        Operation::NotLike => !test(found, Operation::Like, values)?,
        Operation::Match => text()
            .map(|(found, words)| words.split_whitespace().any(|word| found.contains(word)))?,
    })
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |parts: &[Self], between| {
            parts.iter().map(Self::to_string).collect::<Vec<_>>().join(between)
        };
        match self {
            Self::All(branches) => write!(f, "({})", list(branches, " and ")),
            Self::Any(branches) => write!(f, "({})", list(branches, " or ")),
            Self::Pattern { field, pattern } => write!(f, "{field} regex {pattern}"),
            Self::Leaf { field, operation, values } => {
                write!(
                    f,
                    "{field} {operation} {}",
                    values.iter().map(Value::to_string).collect::<Vec<_>>().join(", ")
                )
            }
        }
    }
}
