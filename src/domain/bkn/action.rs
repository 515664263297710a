//! An action type's Pre-conditions and its Schedule.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use croner::Cron;
use serde_json::{Value, json};

use super::definitions::Definition;
use super::markdown::{Row, Section};
use super::{Condition, Network, ObjectType, sections};
use crate::domain::protocol::Time;
use crate::support::clock;
use crate::support::words::tr;

#[derive(Clone, Debug)]
pub struct Precondition {
    pub check: Check,
    pub message: String,
}

#[derive(Clone, Debug)]
pub enum Check {
    Property(Condition),
    Relation { id: String, exists: bool },
}

#[derive(Clone, Debug)]
pub enum Schedule {
    Every(Duration),
    Cron(Box<Cron>),
}

impl Schedule {
    pub fn is_due(&self, last: Time, now: Time) -> bool {
        match self {
            Self::Every(pause) => last.age(now) >= *pause,
            Self::Cron(cron) => cron
                .find_next_occurrence(&wall_clock(last), false)
                .is_ok_and(|next| next <= wall_clock(now)),
        }
    }

    fn read(table: &Section, row: &Row) -> Result<Self> {
        let expression = table
            .cell(row, &["Expression", "表达式"])
            .with_context(|| tr!("it has no `Expression`"))?;
        match table.cell(row, &["Type", "类型"]).unwrap_or_default().to_uppercase().as_str() {
            "FIX_RATE" => Ok(Self::Every(
                humantime::parse_duration(expression)
                    .ok()
                    .with_context(|| tr!("write a length of time, such as 5m"))?,
            )),
            "CRON" => Ok(Self::Cron(Box::new(
                expression
                    .parse()
                    .ok()
                    .with_context(|| tr!("write five fields, such as `0 6 * * *`"))?,
            ))),
            _ => bail!(tr!("its `Type` must be FIX_RATE or CRON")),
        }
    }
}

/// A cron expression speaks of the time on the plant's clocks.
fn wall_clock(time: Time) -> chrono::NaiveDateTime {
    let offset = i64::from(time.in_zone(&clock::zone()).offset().seconds()) * 1000;
    chrono::DateTime::from_timestamp_millis(time.0 + offset).unwrap_or_default().naive_utc()
}

impl Precondition {
    fn read(
        network: &Network,
        object_type: &ObjectType,
        table: &Section,
        row: &Row,
    ) -> Result<Self> {
        let object = table.cell(row, &["Object", "对象"]).unwrap_or(&object_type.id);
        ensure!(
            object.eq_ignore_ascii_case(&object_type.id),
            tr!("its `Object` must be the bound one, `{id}`", id = object_type.id)
        );
        let subject = table.cell(row, &["Check", "检查"]).unwrap_or_default();
        let test = table
            .cell(row, &["Condition", "条件"])
            .with_context(|| tr!("it has no `Condition`"))?;
        let check = match subject
            .split_once([':', '：'])
            .map(|(kind, name)| (kind.trim().to_lowercase(), name.trim()))
        {
            Some((kind, field)) if kind == "property" => {
                Check::Property(condition(object_type, field, test)?)
            }
            Some((kind, id)) if kind == "relation" => {
                let is_own = network.hops(&object_type.id).iter().any(|hop| hop.relation.id == id);
                ensure!(
                    is_own,
                    tr!("`{owner}` has no relation `{id}`", owner = object_type.id, id)
                );
                let test = test.to_lowercase();
                ensure!(
                    ["exist", "not_exist"].contains(&test.as_str()),
                    tr!("a relation's `Condition` is exist or not_exist")
                );
                Check::Relation { id: id.to_owned(), exists: test == "exist" }
            }
            _ => bail!(tr!("write its `Check` as property:NAME or relation:ID")),
        };
        let message = table
            .cell(row, &["Message", "消息"])
            .map_or(format!("{subject} {test}"), str::to_owned);
        Ok(Self { check, message })
    }
}

/// From `!= Ready`, `>5`, `in [a, b]` or `exist`.
fn condition(object_type: &ObjectType, field: &str, test: &str) -> Result<Condition> {
    let is_sign = |c: char| "<>=!".contains(c);
    let end = test
        .find(|c: char| c == ' ' || is_sign(c) != test.starts_with(is_sign))
        .unwrap_or(test.len());
    let (operation, value) = test.split_at(end);
    let value = value.trim().trim_matches('`');
    let is_several = [" and ", " or ", ",", "，", "且", "或"]
        .iter()
        .any(|sign| value.to_lowercase().contains(sign));
    ensure!(
        !is_several || value.starts_with(['[', '"', '\'']),
        tr!(
            "give each condition a row of its own, or write `not_in [A, B]`; quote a value that holds a comma"
        )
    );
    let value: Value = serde_yaml::from_str(value).unwrap_or_else(|_| value.into());
    let operation = if operation == "=" { "==" } else { operation };
    Condition::parse(&json!({"field": field, "operation": operation, "value": value}), object_type)
}

impl Definition<'_> {
    pub(super) fn preconditions(
        &mut self,
        network: &Network,
        object_type: &ObjectType,
    ) -> Vec<Precondition> {
        let Some(table) = self.body.section(sections::PRE_CONDITIONS) else { return Vec::new() };
        if table.rows.is_empty() && !table.is_empty() {
            self.error(table.line, tr!("these pre-conditions cannot be read; write them as a table of Object, Check, Condition and Message"));
        }
        let read = |row| {
            let found = Precondition::read(network, object_type, table, row);
            found
                .map_err(|why| {
                    self.error(row.line, tr!("this pre-condition cannot be read: {why}", why))
                })
                .ok()
        };
        table.rows.iter().filter_map(read).collect()
    }

    pub(super) fn schedule(&mut self) -> Option<Schedule> {
        let table = self.body.section(sections::SCHEDULE)?;
        let row = table.rows.first()?;
        let unread = |why: anyhow::Error| tr!("this schedule cannot be read: {why}", why);
        Schedule::read(table, row).map_err(|why| self.error(row.line, unread(why))).ok()
    }
}
