//! What setting a standing route takes: its expression, and who would use it.

use anyhow::{Context, Result};

use super::impact::with_route;
use super::{routes, slots};
use crate::data::graph::{BATCH, Instance, View};
use crate::domain::bkn::{Network, ObjectType};
use crate::domain::expr::{Shape, parse_decimal};
use crate::domain::protocol::{BindReport, FieldTest, Fields, Rebinding, Term};
use crate::routing::alert::{Column, Rule};
use crate::support::words::tr;

/// A filter as the expression that is stored, which then means the same whatever becomes of a
/// rule's columns.
pub fn expression_for(
    network: &Network,
    object_type: &ObjectType,
    rules: &[Rule],
    terms: &[Term],
) -> Result<String> {
    let mut conditions = Vec::new();
    for Term { text, is_wanted, field, .. } in terms {
        let refusal = || {
            tr!(
                "a standing route cannot go by `{text}`; compare a property of {id} with a value, \
                 or write an expression",
                text,
                id = object_type.id
            )
        };
        let test = field.as_ref().with_context(refusal)?;
        let (value, shape) = match Column::find(network, object_type, rules, &test.name)? {
            Some(Column::Worked(column)) => {
                (format!("({})", column.on_one_line()), column.yields().clone())
            }
            column => {
                let property = match (column, &object_type.keys[..]) {
                    (Some(Column::Property(property)), _) => Some(property),
                    (Some(Column::Key), [key]) => object_type.property(key),
                    _ => None,
                };
                let property = property.with_context(refusal)?;
                (format!("{}.{}", object_type.id, property.name), property.kind.shape())
            }
        };
        let each = test.values.iter().map(|typed| condition(&value, &shape, test, typed));
        let each =
            each.collect::<Option<Vec<_>>>().filter(|each| each.len() == 1 || test.is_equality());
        let any = each.with_context(refusal)?.join(" or ");
        conditions.push(match is_wanted {
            false => format!("not ({any})"),
            true if test.values.len() > 1 => format!("({any})"),
            true => any,
        });
    }
    Ok(conditions.join(" and "))
}

/// As in a list, case does not count and a blank is neither below nor above anything.
fn condition(value: &str, shape: &Shape, test: &FieldTest, typed: &str) -> Option<String> {
    let (typed, sign) = (typed.to_lowercase(), test.sign.as_str());
    match (shape, parse_decimal(&typed)) {
        (Shape::Text, _) if test.is_equality() => {
            let quote = ['\'', '"'].into_iter().find(|quote| !typed.contains([*quote, '\\']))?;
            Some(format!("lower({value} ?? '') == {quote}{typed}{quote}"))
        }
        (Shape::Text, _) => None,
        _ if typed.is_empty() => Some(format!("{value} == null")),
        (Shape::Boolean, _) if test.is_equality() => {
            typed.parse::<bool>().ok().map(|flag| format!("{value} == {flag}"))
        }
        (_, Some(number)) if test.is_equality() => Some(format!("{value} == {number}")),
        (_, number) => Some(format!("{value} != null and {value} {sign} {}", number?)),
    }
}

/// Notes how many of `fitting` would take the route that `row` sets, and why if none would.
pub async fn count_takers(
    view: &View<'_>,
    row: &Rebinding,
    fitting: &[Instance],
    report: &mut BindReport,
) -> Result<()> {
    let before = routes::standing(view.store, Some(&row.object_type), routes::LATEST).await?;
    let after = with_route(&before, row, &row.after);
    let (mut takers, mut unbound) = (0, 0);
    for batch in fitting.chunks(BATCH) {
        let mut bound = slots::own_after_next_snapshot(view, &row.object_type, batch).await?;
        unbound += bound.iter().filter(|slots| slots::skills(slots).is_empty()).count();
        let rows: Vec<&Fields> = batch.iter().map(|instance| &instance.row).collect();
        routes::fill(view, &after, &rows, &mut bound).await?;
        let expressions = bound.iter().filter_map(|slots| routes::expression_of(slots));
        takers += expressions.filter(|expression| *expression == row.key).count();
    }
    report.taken_by = Some(takers);
    let count = fitting.len();
    report.warnings.extend(match (count, unbound, takers) {
        (0, ..) => Some(tr!("nothing will use this route today, since no row fits it")),
        (_, 0, _) => Some(tr!(
            "nothing will use this route today, since every row that fits it ({count}) has a \
             binding of its own; unbind those rows, or rebind them instead",
            count
        )),
        (.., 0) => Some(tr!(
            "nothing will use this route today, since a newer standing route takes its rows first"
        )),
        _ => None,
    });
    Ok(())
}
