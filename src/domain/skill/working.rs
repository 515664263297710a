//! Works a contract out for one instance: its `let` names and its requirements.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::options::{OPTION, PINNED, pinned};
use super::{Contract, Origin};
use crate::domain::bkn::AHEAD;
use crate::domain::expr::{Expr, Overlay, Scope};
use crate::domain::protocol::Fields;
use crate::support::words::{Text, text};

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

    /// Only the gate shows the sums, so others need not have them written out.
    pub fn work_out_noting(&self, scope: &Fields, notes_sums: bool) -> Result<Working, Objection> {
        Ok(self.working(scope, self.applies(scope)?, notes_sums))
    }

    /// Its `let` names, if its requirements hold. Where no option is pinned, the first that they hold for counts.
    pub fn applies(&self, scope: &Fields) -> Result<Fields, Objection> {
        let mut objections = Vec::new();
        for key in self.option_keys(scope) {
            match self.applies(&pinned(scope, Some(&key))) {
                Err(objection) => objections.push(objection),
                names => return names,
            }
        }
        if let Some(objection) =
            objections.into_iter().min_by_key(|objection| !objection.is_covered)
        {
            return Err(objection);
        }
        let (mut above, unknown) = self.work_out_names(scope);
        above.extend(scope.get_key_value(PINNED).map(|(name, key)| (name.clone(), key.clone())));
        let no_option = || Err(text!("No such option is offered.").into());
        let lacks_option = self.options.is_some() && above[OPTION].is_null();
        if lacks_option && scope.contains_key(PINNED) {
            return no_option();
        }
        let with_names = Overlay { above: &above, below: scope };
        // A requirement that can be judged without the unknown values gives the better reason.
        for requirement in &self.requires {
            if unknown.iter().any(|(name, _)| requirement.check.reads_path(&[name])) {
                continue;
            }
            let check = requirement.check.text();
            match requirement.check.holds(&with_names) {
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
        if lacks_option {
            return no_option();
        }
        if let Some((name, why)) = unknown.first() {
            return Err(cannot_work_out(name, why).into());
        }
        for input in &self.inputs {
            if let Origin::Computed { from, editable: false } = &input.origin
                && !from.reads_path(&["inputs"])
            {
                present(from, &with_names).map_err(|why| cannot_work_out(&input.name, &why))?;
            }
        }
        Ok(above)
    }

    /// `names` are from [`Self::applies`].
    pub fn working(&self, scope: &Fields, names: Fields, notes_sums: bool) -> Working {
        let mut working =
            Working { scope: joined(scope, names), arithmetic: Vec::new(), notes_sums };
        for (name, expression) in self.lets.iter().filter(|_| notes_sums) {
            let value = &working.scope[name];
            working.arithmetic.extend(sum_behind(name, expression, value, &working.scope));
        }
        working
    }

    /// With the `let` names added, whether or not the requirements hold.
    pub fn with_names(&self, scope: &Fields) -> Fields {
        joined(scope, self.work_out_names(scope).0)
    }

    /// The `let` names alone. One that has no value is null, and is listed with the reason.
    fn work_out_names(&self, scope: &Fields) -> (Fields, Vec<(&str, Text)>) {
        let mut names = Fields::with_capacity(self.lets.len());
        let mut unknown: Vec<(&str, Text)> = Vec::new();
        for (name, expression) in &self.lets {
            let computed = match unknown.iter().find(|(other, _)| expression.reads_path(&[other])) {
                Some((_, why)) => Err(why.clone()),
                None => expression.value(&Overlay { above: &names, below: scope }),
            };
            let value = computed.unwrap_or_else(|why| {
                unknown.push((name, why));
                Value::Null
            });
            names.insert(name.clone(), value);
        }
        (names, unknown)
    }
}

impl Working {
    /// The value of a computed input, which may not be null.
    pub fn input(&mut self, name: &str, from: &Expr) -> Result<Value, Text> {
        let value = present(from, &self.scope).map_err(|why| cannot_work_out(name, &why))?;
        if self.notes_sums {
            self.arithmetic.extend(sum_behind(name, from, &value, &self.scope));
        }
        Ok(value)
    }
}

fn joined(scope: &Fields, names: Fields) -> Fields {
    let mut joined = scope.clone();
    joined.extend(names);
    joined
}

/// As in `ahead.need ?? (a - b)`. A sum shows only the side that counts.
static WHOLE_FALLBACK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^ahead\.\w+ \?\? \(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)$"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is sound")
}

fn without_ahead(sum: &str) -> String {
    static FALLBACK: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bahead\.\w+ \?\? "));
    match sum.contains("ahead.") {
        true => FALLBACK.replace_all(&WHOLE_FALLBACK.replace(sum, "$1"), "").into_owned(),
        false => sum.to_owned(),
    }
}

/// For a number, a line such as `need = target - stock = 80 - 15 = 65`.
fn sum_behind(name: &str, expression: &Expr, value: &Value, scope: &Fields) -> Option<Text> {
    let number = value.as_number()?.as_str();
    let with_values = expression.with_values(scope);
    let is_projected = scope.get(AHEAD).is_some_and(|ahead| !ahead.is_null());
    let [written, with_values] = match expression.on_one_line().split_once(" ?? (") {
        Some((figure, _)) if is_projected && WHOLE_FALLBACK.is_match(expression.on_one_line()) => {
            [figure.to_owned(), figure.to_owned()]
        }
        _ if is_projected => [expression.on_one_line().to_owned(), with_values],
        _ => [expression.on_one_line(), &with_values].map(without_ahead),
    };
    let mut forms = vec![name, &written, &with_values, number];
    forms.dedup();
    Some(forms.join(" = ").into())
}

fn present(expression: &Expr, scope: &impl Scope) -> Result<Value, Text> {
    let value = expression.value(scope)?;
    if value.is_null() { Err(expression.why_no_value(scope)) } else { Ok(value) }
}

fn cannot_work_out(name: &str, why: &Text) -> Text {
    text!("Cannot work out {name}: {why}.", name, why)
}
