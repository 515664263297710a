//! The names that an expression may read, and the part of them that it is handed.

use serde_json::Value;
use zen_expression::Variable;
use zen_expression::variable::VariableMap;

use super::{Reach, decimal_of};
use crate::domain::protocol::Fields;

/// A related list with more items may be shared by many scopes, which can then convert it once.
const SHORT_LIST: usize = 16;

pub trait Scope {
    fn named(&self, name: &str) -> Option<&Value>;

    /// Only for an expression that uses `$root` whole.
    fn all(&self) -> impl Iterator<Item = (&String, &Value)>;

    /// One of its related lists, as the evaluator takes it.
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

/// Further names above a scope, which is then not copied.
pub struct Overlay<'s, S> {
    pub above: &'s Fields,
    pub below: &'s S,
}

impl<S: Scope> Scope for Overlay<'_, S> {
    fn named(&self, name: &str) -> Option<&Value> {
        self.above.get(name).or_else(|| self.below.named(name))
    }

    fn all(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.below.all().filter(|(name, _)| !self.above.contains_key(*name)).chain(self.above)
    }
}

/// As much of a value as an expression can reach. Of a list, it is that much of each item.
#[derive(Clone, Debug, Default)]
pub struct Reached {
    is_whole: bool,
    members: Vec<(String, Reached)>,
}

impl Reached {
    pub fn of(reach: &Reach) -> Self {
        let mut top = Self::default();
        for path in reach.named.iter().chain(&reach.whole) {
            path.iter().fold(&mut top, Self::member).is_whole = reach.whole.contains(path);
        }
        top
    }

    fn member(&mut self, name: &String) -> &mut Self {
        let place = self.members.iter().position(|(member, _)| member == name);
        let place = place.unwrap_or_else(|| {
            self.members.push((name.clone(), Self::default()));
            self.members.len() - 1
        });
        &mut self.members[place].1
    }

    /// The top of the scope, for the evaluator.
    pub fn names(&self, scope: &impl Scope, relations: &[String]) -> VariableMap {
        if self.is_whole {
            return scope
                .all()
                .map(|(name, value)| (Variable::key(name), variable(value)))
                .collect();
        }
        let mut names = VariableMap::new();
        for (name, reached) in &self.members {
            let Some(value) = scope.named(name) else { continue };
            let is_long = value.as_array().is_some_and(|items| items.len() > SHORT_LIST);
            let is_shared = is_long && relations.contains(name);
            let value = if is_shared { scope.convert(value) } else { reached.convert(value) };
            names.insert(Variable::key(name), value);
        }
        names
    }

    fn convert(&self, value: &Value) -> Variable {
        match value {
            Value::Array(items) if !self.is_whole => {
                Variable::from_array(items.iter().map(|item| self.convert(item)).collect())
            }
            Value::Object(fields) if !self.is_whole => {
                Variable::from_object(self.names(fields, &[]))
            }
            _ => variable(value),
        }
    }
}

/// The crate's own conversion takes numbers through `f64`, which would lose digits.
pub fn variable(value: &Value) -> Variable {
    match value {
        Value::Number(_) => decimal_of(value).map_or(Variable::Null, Variable::Number),
        Value::Array(items) => Variable::from_array(items.iter().map(variable).collect()),
        Value::Object(fields) => Variable::from_object(
            fields.iter().map(|(name, value)| (Variable::key(name), variable(value))).collect(),
        ),
        other => other.into(),
    }
}
