//! Filters orders by their figures, which are worked out as each order is read.

use anyhow::{Result, bail};
use serde_json::{Value, json};

use crate::domain::protocol::{FieldTest, OrderRecord, Term};
use crate::support::words::{suggest, tr};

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
                tests.push(FigureTest { figure, test: test.clone(), is_wanted: term.is_wanted });
            }
            (None, Some(test @ FieldTest { name, .. })) if !test.is_equality() => {
                let remedy = suggest(name, FIGURES.map(|(name, _)| name));
                bail!(tr!("there is no column `{name}`; {remedy}", name, remedy));
            }
            _ => others.push(term),
        }
    }
    Ok((tests, Term::line(&others)))
}

pub fn passing(mut orders: Vec<OrderRecord>, tests: &[FigureTest]) -> Result<Vec<OrderRecord>> {
    for FigureTest { figure, test, is_wanted } in tests {
        let mut verdicts = test.judge(&Vec::from_iter(orders.iter().map(figure)))?.into_iter();
        orders.retain(|_| verdicts.next() == Some(*is_wanted));
    }
    Ok(orders)
}
