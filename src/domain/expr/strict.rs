//! Mends three habits of the evaluator, by rewriting its bytecode: a date that it cannot read is
//! earlier than any other, its time zone is the machine's, and `2 / 30 * 45` is a little over 3.

use std::sync::Arc;

use zen_expression::compiler::{Compare, FetchFastTarget, Opcode};
use zen_expression::expression::{Expression, Standard};

use super::NOW;

/// The name under which an expression that [`has_dates`] needs the time zone.
pub const ZONE: &str = "__zone";

/// Adding to null is an error, which leaves the expression with no value.
const FAIL: &str = "(0 + null)";

/// A quotient is cut at 28 digits. What is within that noise of a short number is that number.
/// The first test only spares an exact number the rest.
const SETTLED_NUMBER: &str = "round(a, 9) == a or round(a, 18) == round(a, 9) ? round(a, 9) : a";

fn settled() -> Result<Vec<Opcode>, String> {
    inline(&format!("type(a) == 'number' ? ({SETTLED_NUMBER}) : a"), 1)
}

pub fn has_dates(code: &[Opcode]) -> bool {
    code.iter().any(|step| is_call(step, "d"))
}

fn is_call(step: &Opcode, name: &str) -> bool {
    matches!(step, Opcode::CallFunction { kind, .. } if kind.to_string() == name)
}

pub fn strict(loose: &Expression<Standard>) -> Result<Expression<Standard>, String> {
    let code = loose.bytecode();
    let has_dates = has_dates(code);
    let divides = code.iter().any(|step| matches!(step, Opcode::Divide));
    let mended = rewrite(code, |at, step| {
        let asks_if_valid = matches!(code.get(at + 1), Some(Opcode::CallMethod { kind, .. }) if kind.to_string() == "isValid");
        match step {
            Opcode::Multiply => Ok([vec![step.clone()], inline(SETTLED_NUMBER, 1)?].concat()),
            Opcode::Divide => Ok([vec![step.clone()], settled()?].concat()),
            _ if divides
                && (matches!(step, Opcode::Add | Opcode::Subtract) || is_call(step, "sum")) =>
            {
                Ok([vec![step.clone()], settled()?].concat())
            }
            Opcode::CallFunction { arg_count: 1, .. }
                if ["ceil", "floor", "trunc", "round"].iter().any(|name| is_call(step, name)) =>
            {
                Ok([settled()?, vec![step.clone()]].concat())
            }
            Opcode::CallFunction { arg_count, .. } if is_call(step, "d") => {
                let zone = if *arg_count == 2 { "b" } else { ZONE };
                match arg_count {
                    0 => inline(&format!("{NOW} == null ? d({ZONE}) : d({NOW}, {ZONE})"), 0),
                    count if asks_if_valid => inline(&any_date("a", zone), *count),
                    count => inline(&date("a", zone), *count),
                }
            }
            Opcode::Compare(order) if has_dates => comparison(match order {
                Compare::More => ">",
                Compare::Less => "<",
                Compare::MoreOrEqual => ">=",
                Compare::LessOrEqual => "<=",
            }),
            Opcode::Equal if has_dates => comparison("=="),
            Opcode::CallMethod { kind, arg_count: count @ 1..=2 }
                if takes_date(&kind.to_string()) =>
            {
                let unit = if *count == 2 { ", c" } else { "" };
                inline(&format!("a.{kind}({}{unit})", date("b", ZONE)), count + 1)
            }
            _ => Ok(vec![step.clone()]),
        }
    })?;
    Ok(Expression::new_standard(Arc::from(mended)))
}

fn takes_date(method: &str) -> bool {
    ["diff", "isSame", "isBefore", "isAfter", "isSameOrBefore", "isSameOrAfter"].contains(&method)
}

/// Numbers are read as SQLite stores times: Julian days or Unix seconds, and else milliseconds.
/// `+00` is how PostgreSQL ends an instant.
fn any_date(name: &str, zone: &str) -> String {
    let number = format!(
        "{name} >= 100000000000 ? {name} : {name} >= 100000000 ? {name} * 1000 \
         : {name} > 1721059 and {name} < 5373485 ? round(({name} - 2440587.5) * 86400) * 1000 : null"
    );
    let text = format!("endsWith({name}, '+00') ? {name} + ':00' : {name}");
    format!(
        "d(type({name}) == 'number' ? ({number}) : type({name}) == 'string' ? ({text}) : {name}, {zone})"
    )
}

fn date(name: &str, zone: &str) -> String {
    let date = any_date(name, zone);
    format!("({date}.isValid() ? {date} : {FAIL})")
}

/// Text beside a date is read as a date.
fn comparison(operator: &str) -> Result<Vec<Opcode>, String> {
    let (a, b) = (date("a", ZONE), date("b", ZONE));
    let is_mixed = "type(a) + type(b) in ['datestring', 'stringdate']";
    inline(&format!("({is_mixed}) ? {a} {operator} {b} : a {operator} b"), 2)
}

/// Code that takes `count` values off the stack as `a`, `b` and `c`, and puts `formula` there.
/// The machine has no variables, so they are held as the one item of a loop.
fn inline(formula: &str, count: u32) -> Result<Vec<Opcode>, String> {
    let compiled =
        zen_expression::compile_expression(formula).map_err(|error| error.to_string())?;
    let body = rewrite(compiled.bytecode(), |_, step| {
        let name = match step {
            Opcode::FetchEnv(name) => name,
            Opcode::FetchFast(path) if let [_, FetchFastTarget::String(name)] = &path[..] => name,
            _ => "",
        };
        Ok(match ["a", "b", "c"].iter().position(|letter| *letter == name) {
            Some(_) if count == 1 => vec![Opcode::Pointer(0)],
            Some(place) => {
                vec![Opcode::Pointer(0), Opcode::PushNumber(place.into()), Opcode::Fetch]
            }
            None => vec![step.clone()],
        })
    })?;
    let list = |length: u32| vec![Opcode::PushNumber(length.into()), Opcode::Array];
    let item = if count == 1 { Vec::new() } else { list(count) };
    Ok([item, list(1), vec![Opcode::Begin], body, vec![Opcode::End]].concat())
}

/// Replaces each step but the jumps, which go on landing where they did.
fn rewrite(
    code: &[Opcode],
    replace: impl Fn(usize, &Opcode) -> Result<Vec<Opcode>, String>,
) -> Result<Vec<Opcode>, String> {
    let (mut written, mut starts) = (Vec::new(), Vec::new());
    for (at, step) in code.iter().enumerate() {
        starts.push(written.len());
        written.extend(replace(at, step)?);
    }
    starts.push(written.len());
    for (at, step) in code.iter().enumerate() {
        if let Opcode::Jump(kind, distance) = step {
            let (next, distance) = (at + 1, *distance as usize);
            let target =
                if kind.to_string() == "Backward" { next - distance } else { next + distance };
            written[starts[at]] = Opcode::Jump(*kind, starts[target].abs_diff(starts[next]) as u32);
        }
    }
    Ok(written)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::domain::expr::{Expr, Shape, Shapes};

    fn value(text: &str, x: Value) -> Option<String> {
        let expression =
            Expr::compile(text, &Shapes::from([("x".to_owned(), Shape::Any)]), &Shape::Any);
        let scope = json!({"x": x});
        Some(expression.unwrap().value(scope.as_object().unwrap()).ok()?.to_string())
    }

    #[test]
    fn a_quotient_leaves_no_crumb() {
        for (text, want) in [
            ("ceil(x / 30 * 45)", "3"),
            ("floor(1 / 3 * 3 * x)", "2"),
            ("ceil(x / 3 + x / 3 + x / 3)", "2"),
            ("x / 30 * 45 > 3", "false"),
            ("x / 6 + x / 6 + x / 6 < 1 or sum(map([1, 1, 1], # / 3)) < 1", "false"),
            ("ceil(3.000000001 * 1)", "4"),
            ("(x / 0) ?? 7", "7"),
            ("map([1, 2], # > 1 ? ceil(# / 30 * 45) : sum(map([4], # * x)))", "[8,3]"),
        ] {
            assert_eq!(value(text, json!(2)).as_deref(), Some(want), "{text}");
        }
    }

    #[test]
    fn an_unreadable_date_is_not_the_past() {
        for text in ["d(x) < d()", "d(x).isBefore(d())", "d().isAfter(x)", "d().diff(x, 'day') > 1"]
        {
            for x in [
                json!(null),
                json!(""),
                json!("0000-00-00"),
                json!("soon"),
                json!(0),
                json!(20_260_131),
            ] {
                assert_eq!(value(text, x.clone()), None, "{text} of {x}");
            }
            for x in [
                json!("2020-01-01"),
                json!("2020-01-01 08:00:00+00"),
                json!(1_600_000_000),
                json!(2_459_000.5),
            ] {
                assert_eq!(value(text, x.clone()).as_deref(), Some("true"), "{text} of {x}");
            }
            assert_eq!(value(text, json!(4_000_000_000_i64)).as_deref(), Some("false"), "{text}");
        }
        assert_eq!(value("d(x).isValid()", json!(null)).as_deref(), Some("false"));
        assert_eq!(value("x != null and x < d()", json!(null)).as_deref(), Some("false"));
        assert_eq!(value("x < d()", json!("2020-01-01")).as_deref(), Some("true"));
    }
}
