//! Filters orders by their figures, which are worked out as each order is read.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use crate::domain::protocol::{Calendar, FieldTest, OrderRecord, Term};
use crate::support::words::tr;

type Figure = fn(&OrderRecord) -> Value;

const FIGURES: [(&str, Figure); 5] = [
    ("qty", |order| json!(order.qty)),
    ("left", |order| json!(order.left)),
    ("cost", |order| json!(order.cost)),
    ("due", |order| json!(order.due)),
    ("days_late", |order| json!(order.days_late)),
];

pub struct FigureTest {
    figure: Figure,
    test: FieldTest,
    is_wanted: bool,
}

/// The terms of a filter that test a figure, and a filter of the others.
pub fn split(filter: &str) -> Result<(Vec<FigureTest>, String)> {
    let (mut tests, mut others) = (Vec::new(), Vec::new());
    for term in Term::all(filter)? {
        let figure = |test: &FieldTest| FIGURES.iter().find(|(name, _)| *name == test.name);
        match (term.field.as_ref().and_then(figure), &term.field) {
            (Some(&(_, figure)), Some(test)) => {
                let mut test = test.clone();
                if test.name == "due" {
                    test.values =
                        test.values.iter().map(|typed| date(typed)).collect::<Result<_>>()?;
                }
                tests.push(FigureTest { figure, test, is_wanted: term.is_wanted });
            }
            (None, Some(test @ FieldTest { name, .. })) if !test.is_equality() => {
                let names = FIGURES.map(|(name, _)| name).join(", ");
                bail!(tr!("`{name}` cannot be compared; these can: {names}", name, names));
            }
            _ => others.push(term),
        }
    }
    Ok((tests, Term::line(&others)))
}

/// Dates are compared as text, so they must all be spelt alike. `due=` asks for those with none.
fn date(typed: &str) -> Result<String> {
    if typed.is_empty() {
        return Ok(String::new());
    }
    let date = Calendar::current().date_in(typed);
    Ok(date
        .with_context(|| tr!("`{text}` is not a date; write it as 2026-01-31", text = typed))?
        .to_string())
}

pub fn passing(mut orders: Vec<OrderRecord>, tests: &[FigureTest]) -> Result<Vec<OrderRecord>> {
    for FigureTest { figure, test, is_wanted } in tests {
        let mut verdicts = test.judge(&Vec::from_iter(orders.iter().map(figure)))?.into_iter();
        orders.retain(|_| verdicts.next() == Some(*is_wanted));
    }
    Ok(orders)
}
