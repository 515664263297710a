//! Works a contract out for one instance: its `let` names and its requirements.

use serde_json::Value;

use super::{Contract, Origin};
use crate::expr::Expr;
use crate::protocol::Fields;
use crate::words::{Text, text};

/// A contract whose requirements hold, and the sums done so far.
pub struct Working {
    /// What expressions may read, with the `let` names added.
    pub scope: Fields,
    pub arithmetic: Vec<Text>,
    notes_sums: bool,
}

/// Why a skill does not apply.
pub struct Objection {
    pub why: Text,
    /// It is no trouble, as something is on its way already.
    pub is_covered: bool,
}

impl From<Text> for Objection {
    fn from(why: Text) -> Self {
        Self { why, is_covered: false }
    }
}

impl Contract {
    /// The error is the reason why the skill does not apply.
    pub fn work_out(&self, scope: &Fields) -> Result<Working, Text> {
        self.work_out_noting(scope, true).map_err(|objection| objection.why)
    }

    /// Writing the sums out is half the work, and only the gate shows them.
    pub fn work_out_noting(&self, scope: &Fields, notes_sums: bool) -> Result<Working, Objection> {
        let (working, unknown) = self.work_out_names(scope, notes_sums);
        // A requirement that can be judged without the unknown values gives the better reason.
        for requirement in &self.requires {
            if unknown.iter().any(|(name, _)| requirement.check.mentions(name)) {
                continue;
            }
            let check = requirement.check.text();
            match requirement.check.holds(&working.scope) {
                Ok(true) => {}
                Ok(false) => {
                    let stock = || text!("It requires {check}.", check);
                    let why = requirement.otherwise.clone().unwrap_or_else(stock);
                    return Err(Objection { why, is_covered: requirement.is_covered });
                }
                Err(_) if !unknown.is_empty() => break,
                Err(why) => {
                    return Err(text!("Cannot tell whether {check}: {why}.", check, why).into());
                }
            }
        }
        if let Some((name, why)) = unknown.first() {
            return Err(cannot_work_out(name, why).into());
        }
        for input in &self.inputs {
            if let Origin::Computed { from, editable: false } = &input.origin
                && !from.mentions("inputs")
            {
                present(from, &working.scope).map_err(|why| cannot_work_out(&input.name, &why))?;
            }
        }
        Ok(working)
    }

    /// With the `let` names added, whether or not the requirements hold.
    pub fn with_names(&self, scope: &Fields) -> Fields {
        self.work_out_names(scope, false).0.scope
    }

    /// A name that has no value is null, and is listed with the reason.
    fn work_out_names(&self, scope: &Fields, notes_sums: bool) -> (Working, Vec<(&str, Text)>) {
        let mut working = Working { scope: scope.clone(), arithmetic: Vec::new(), notes_sums };
        let mut unknown: Vec<(&str, Text)> = Vec::new();
        for (name, expression) in &self.lets {
            let computed = match unknown.iter().find(|(other, _)| expression.mentions(other)) {
                Some((_, why)) => Err(why.clone()),
                None => working.compute(name, expression),
            };
            let value = computed.unwrap_or_else(|why| {
                unknown.push((name, why));
                Value::Null
            });
            working.scope.insert(name.clone(), value);
        }
        (working, unknown)
    }
}

impl Working {
    /// The value of `expression`, noting the arithmetic behind a number.
    fn compute(&mut self, name: &str, expression: &Expr) -> Result<Value, Text> {
        let value = expression.value(&self.scope)?;
        if value.is_number() && self.notes_sums {
            let mut forms = vec![
                name.to_owned(),
                expression.text().split_whitespace().collect::<Vec<_>>().join(" "),
            ];
            forms.extend([expression.with_values(&self.scope), value.to_string()]);
            forms.dedup();
            self.arithmetic.push(forms.join(" = ").into());
        }
        Ok(value)
    }

    /// The value of a computed input, which may not be null.
    pub fn input(&mut self, name: &str, from: &Expr) -> Result<Value, Text> {
        match self.compute(name, from) {
            Ok(Value::Null) => Err(from.why_no_value(&self.scope)),
            other => other,
        }
        .map_err(|why| cannot_work_out(name, &why))
    }
}

fn present(expression: &Expr, scope: &Fields) -> Result<(), Text> {
    if expression.value(scope)?.is_null() { Err(expression.why_no_value(scope)) } else { Ok(()) }
}

fn cannot_work_out(name: &str, why: &Text) -> Text {
    text!("Cannot work out {name}: {why}.", name, why)
}
