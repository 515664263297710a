//! Adds up the rows that share a key, and tells their subtotals from their shares.

use std::collections::HashSet;

use rust_decimal::Decimal;
use serde_json::Value;

use super::header::Header;
use crate::data::source::bulk::Record;
use crate::domain::expr::{decimal_of, json_number};
use crate::domain::protocol::{Choice, Fault};
use crate::support::words::tr;

/// One of the rows of a key.
pub struct Share {
    pub row: usize,
    /// Its figures in the summed columns, together.
    pub amount: Decimal,
    /// How many of its cells look like the label of a total.
    pub labels: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Share,
    Subtotal,
    /// Its label and its figure disagree about that.
    Unclear,
}

/// A subtotal has a label that the key's other rows lack, and is the sum of rows next to it.
pub fn roles(rows: &[Share]) -> Vec<Role> {
    let fewest = rows.iter().map(|row| row.labels).min().unwrap_or(0);
    let mut total = Decimal::ZERO;
    let mut running = Vec::new();
    for row in rows {
        if row.labels == fewest {
            total = total.saturating_add(row.amount);
        }
        running.push(total);
    }
    let stops: HashSet<Decimal> = running.iter().copied().chain([Decimal::ZERO]).collect();
    let role = |(row, here): (&Share, &Decimal)| {
        let ends = [here.saturating_sub(row.amount), here.saturating_add(row.amount)];
        match row.labels == fewest {
            true => Role::Share,
            false if ends.iter().any(|end| stops.contains(end)) => Role::Subtotal,
            false => Role::Unclear,
        }
    };
    rows.iter().zip(&running).map(role).collect()
}

/// Whether each key's last row is the sum of its others, too often for chance: subtotals under a
/// label that is not known here, or under none.
pub fn end_in_subtotals<'s>(keys: impl Iterator<Item = &'s Vec<Share>>) -> bool {
    let mut evidence = 0;
    for rows in keys {
        let [others @ .., last] = rows.as_slice() else { continue };
        let sum = others.iter().fold(Decimal::ZERO, |sum, row| sum.saturating_add(row.amount));
        let is_labelled = others.iter().any(|row| row.labels != last.labels);
        if is_labelled || (!others.is_empty() && sum != last.amount) {
            return false;
        }
        evidence += others.iter().filter(|row| !row.amount.is_zero()).count();
    }
    // Two bins with the same stock are no evidence.
    evidence > 1
}

/// The `summed` columns add up, and any other must say the same in both rows, or nothing.
pub fn add_up(
    sum: &mut Record,
    first: usize,
    row: Record,
    summed: &[String],
    header: &Header,
) -> Result<(), Fault> {
    for ((target, total), value) in header.targets().zip(sum).zip(row) {
        let Some(value) = value else { continue };
        let (name, total) = (&target.property.name, total.get_or_insert(Value::Null));
        if total.is_null() {
            *total = value;
        } else if summed.contains(name)
            && let Some((a, b)) = decimal_of(total).zip(decimal_of(&value))
        {
            *total =
                json_number(a.checked_add(b).ok_or_else(|| tr!("the sum is too large"))?).into();
        } else if !value.is_null() && *total != value {
            let cause = tr!(
                "`{name}` is {value} here and {total} in row {first}, which has the same key",
                name,
                value,
                total,
                first
            );
            let add = value.is_number().then(|| Choice::Sum(name.clone()));
            let skip = header.heading_of(name).map(|heading| Choice::Skip(heading.to_owned()));
            return Err(Fault::new(cause).settled_by(add).settled_by(skip));
        }
    }
    Ok(())
}
