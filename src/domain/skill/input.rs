//! One input of a contract: who sets it, and which values fit.

use rust_decimal::Decimal;
use serde_json::Value;

use crate::domain::bkn::Kind;
use crate::domain::expr::{Expr, decimal_of, json_number};
use crate::domain::protocol::{InputValue, text_of};
use crate::support::words::{Text, text};

pub struct Input {
    pub name: String,
    pub kind: Kind,
    pub origin: Origin,
    pub min: Option<Decimal>,
    pub max: Option<Decimal>,
    pub choices: Vec<Value>,
}

pub enum Origin {
    /// The engine works it out. No policy can set it; a person can if it is editable.
    Computed {
        from: Box<Expr>,
        editable: bool,
    },
    /// Only the `prepare` script sets it.
    Prepared,
    Free {
        default: Option<Value>,
    },
    /// A `<label>` in an `Entry shell:` line. A property of either name fills it, or else it is free.
    Slot {
        label: String,
    },
}

impl Input {
    pub fn formula(&self) -> Option<&Expr> {
        match &self.origin {
            Origin::Computed { from, .. } => Some(from),
            _ => None,
        }
    }

    pub fn is_editable(&self) -> bool {
        matches!(
            self.origin,
            Origin::Computed { editable: true, .. } | Origin::Free { .. } | Origin::Slot { .. }
        )
    }

    pub fn is_open_to_policy(&self) -> bool {
        matches!(self.origin, Origin::Free { .. } | Origin::Slot { .. })
    }

    pub fn label(&self) -> Option<&str> {
        if let Origin::Slot { label } = &self.origin { Some(label) } else { None }
    }

    pub fn goes_by(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
            || self.label().is_some_and(|label| label.eq_ignore_ascii_case(name))
    }

    /// What a person typed, as a value of this input's type where it reads as one.
    pub fn typed(&self, text: &str) -> Value {
        self.kind.adopt(text.into())
    }

    /// `value` in its plain spelling, or why it does not fit.
    pub fn admit(&self, value: Value) -> Result<Value, Text> {
        let (name, number) = (&self.name, decimal_of(&value));
        let value = number.map_or(value, |number| json_number(number).into());
        // A numeric key is as good as text.
        let value = if self.kind == Kind::Text && number.is_some() {
            text_of(&value).into()
        } else {
            value
        };
        let is_of_kind = match self.kind {
            Kind::Text => value.is_string(),
            Kind::Integer => number.is_some_and(|number| number.is_integer()),
            Kind::Decimal => number.is_some(),
            Kind::Boolean => value.is_boolean(),
            _ => true,
        };
        if !is_of_kind {
            return Err(text!(
                "{name} must be of type {kind}, and {value} is not",
                name,
                kind = self.kind.to_string(),
                value
            ));
        }
        if let Some(min) = self.min.filter(|min| number.is_some_and(|number| number < *min)) {
            return Err(text!("{name} is {value}, below its minimum of {min}", name, value, min));
        }
        if let Some(max) = self.max.filter(|max| number.is_some_and(|number| number > *max)) {
            return Err(text!("{name} is {value}, above its maximum of {max}", name, value, max));
        }
        if !self.choices.is_empty() && !self.choices.contains(&value) {
            let choices = self.choices.iter().map(text_of).collect::<Vec<_>>().join(", ");
            return Err(text!(
                "{name} is {value}, but must be one of: {choices}",
                name,
                value,
                choices
            ));
        }
        Ok(value)
    }

    /// For a free input that `value` does not fit: the nearest bound, or else the default.
    pub fn nearest_fitting(&self, value: &Value) -> Option<Value> {
        let Origin::Free { default } = &self.origin else { return None };
        let clamped = decimal_of(value).map(|number| {
            number.max(self.min.unwrap_or(number)).min(self.max.unwrap_or(Decimal::MAX))
        });
        clamped
            .map(|number| json_number(number).into())
            .into_iter()
            .chain(default.clone())
            .find_map(|other| self.admit(other).ok())
    }

    pub fn shown(&self, value: Option<&Value>) -> InputValue {
        InputValue {
            name: self.name.clone(),
            kind: self.kind.to_string(),
            value: value.cloned().unwrap_or(Value::Null),
            editable: self.is_editable(),
            min: self.min.map(json_number),
            max: self.max.map(json_number),
            choices: self.choices.clone(),
        }
    }
}
