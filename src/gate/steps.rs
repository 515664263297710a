//! Walks a contract's HTTP steps: each call, what its reply proves, and how to look it up.

use std::time::Duration;

use serde_json::Value;

use super::Worksheet;
use crate::ledger::NEVER;
use crate::protocol::{Evidence, Fields, PlannedCall};
use crate::skill::{Contract, HttpStep};
use crate::words::{Text, text};

/// Stands for the action's reference until there is an action.
pub const NO_REFERENCE_YET: &str = "sbx-(new)";

#[derive(Clone)]
pub struct Steps<'s> {
    contract: &'s Contract,
    inputs: &'s Fields,
    scope: Fields,
    /// False where the user has taken the name `steps`.
    keeps_replies: bool,
    index: usize,
}

impl<'s> Steps<'s> {
    /// `lines` are the inputs of all the runs that share the action. `sheet` is the first one's.
    pub fn begin(sheet: &'s Worksheet, lines: Vec<Value>, reference: &str) -> Result<Self, Text> {
        let contract = sheet.skill.contract()?;
        let mut scope = sheet.scope.clone();
        if contract.group.is_some() {
            scope.insert("lines".to_owned(), lines.into());
        }
        scope.entry("reference").or_insert(reference.into());
        let keeps_replies = !scope.contains_key("steps");
        Ok(Self { contract, inputs: &sheet.inputs, scope, keeps_replies, index: 0 })
    }

    /// None once all are done.
    pub fn step(&self) -> Option<&'s HttpStep> {
        self.contract.steps().get(self.index)
    }

    /// What the calls have added to the sheet's scope.
    pub fn names(&self) -> Fields {
        let named = |name: &str| Some((name.to_owned(), self.scope.get(name)?.clone()));
        ["lines", "reference", "steps"].into_iter().filter_map(named).collect()
    }

    pub fn advance(&mut self, reply: Value) {
        if let Some(step) = self.step().filter(|_| self.keeps_replies) {
            self.scope.entry("steps").or_insert(Value::Null)[&step.name] = reply;
        }
        self.index += 1;
    }

    pub fn call(&self) -> Result<PlannedCall, Text> {
        let step = self.step().ok_or_else(Text::default)?;
        let body = match &step.body {
            Some(body) => body
                .value(&self.scope)
                .map_err(|why| text!("Cannot work out {name}: {why}.", name = "body", why))?,
            None if step.method == "GET" => Value::Null,
            None => self.inputs.clone().into(),
        };
        let path = step.path.fill(self.inputs, &self.scope)?;
        Ok(PlannedCall {
            backend: step.backend.clone(),
            method: step.method.to_string(),
            path,
            body,
        })
    }

    /// What a whole reply to this step proves.
    pub fn judge(&self, status: u16, reply: &Value) -> Evidence {
        let by_status = Evidence::of(status);
        let refused = self.step().and_then(|step| step.refused.as_ref());
        match refused.map(|refused| refused.holds(&self.with_reply(status, reply))) {
            Some(Ok(true)) => Evidence::Refused,
            _ if by_status != Evidence::Accepted => by_status,
            Some(Err(_)) => Evidence::Unknown,
            _ if self.can_go_on_from(status, reply) => Evidence::Accepted,
            _ => Evidence::Unknown,
        }
    }

    /// A login page comes with 200 too. Without a lookup, the checks have their say afterwards.
    fn can_go_on_from(&self, status: u16, reply: &Value) -> bool {
        let is_last = self.index + 1 == self.contract.steps().len();
        if is_last && self.lookup_after().is_none() {
            return true;
        }
        let mut next = self.clone();
        next.advance(reply.clone());
        if !is_last {
            return next.call().is_ok();
        }
        let scope = next.with_reply(status, reply);
        self.contract.checks.iter().all(|check| check.holds(&scope) == Ok(true))
    }

    pub fn lookup_after(&self) -> Option<Duration> {
        Some(self.step()?.lookup.as_ref()?.after.unwrap_or(NEVER))
    }

    pub fn lookup(&self) -> Option<Result<PlannedCall, Text>> {
        let step = self.step()?;
        let path = step.lookup.as_ref()?.path.fill(self.inputs, &self.scope);
        let (backend, method) = (step.backend.clone(), "GET".to_owned());
        Some(path.map(|path| PlannedCall { backend, method, path, body: Value::Null }))
    }

    /// What stands for the lost reply, if the lookup's reply shows the call. An error settles nothing.
    pub fn found(&self, status: u16, reply: &Value) -> Result<Option<Value>, Text> {
        let lookup = self.step().and_then(|step| step.lookup.as_ref()).ok_or_else(Text::default)?;
        // A 404 may be a proxy's, so it counts only where the contract reads the status.
        let is_answer =
            (200..300).contains(&status) || (status == 404 && lookup.found.mentions("status"));
        // A login page has a length too, and no field.
        let is_readable = reply.is_array() || reply.is_object() || status == 404;
        let scope = self.with_reply(status, reply);
        let refused = self.step().and_then(|step| step.refused.as_ref());
        let is_error = status != 404 && refused.is_some_and(|own| own.holds(&scope) == Ok(true));
        if !is_answer || !is_readable || is_error {
            return Err(Text::default());
        }
        if !lookup.found.holds(&scope)? {
            return Ok(None);
        }
        match &lookup.result {
            Some(result) => result.value(&scope).map(Some),
            None => Ok(Some(reply.clone())),
        }
    }

    fn with_reply(&self, status: u16, reply: &Value) -> Fields {
        let mut scope = self.scope.clone();
        scope.insert("result".to_owned(), reply.clone());
        scope.entry("status").or_insert(status.into());
        scope
    }
}
