//! Walks a contract's HTTP steps: each call, what its reply proves, and how to look it up.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::header::{HeaderName, HeaderValue};
use serde_json::Value;

use super::Worksheet;
use crate::domain::expr::{Expr, Overlay};
use crate::domain::ledger::NEVER;
use crate::domain::protocol::{Evidence, Fields, PlannedCall, text_of};
use crate::domain::skill::{Contract, HttpStep, Lookup, recipient};
use crate::support::words::{Text, text};

/// Stands for the action's reference until there is an action.
pub const NO_REFERENCE_YET: &str = "sbx-(new)";

#[derive(Clone)]
pub struct Steps<'s> {
    contract: &'s Contract,
    sheet: &'s Worksheet,
    /// What the calls add to the sheet's scope.
    pub names: Fields,
    index: usize,
}

/// What a lookup's reply says of a call.
pub enum Found {
    /// With what stands for its lost reply.
    Yes(Value),
    No,
    /// It is an error or a login page, or `found` cannot be worked out.
    Unclear(Option<Text>),
}

impl<'s> Steps<'s> {
    /// `lines` are the inputs of all the runs that share the action. `sheet` is the first one's.
    pub fn begin(sheet: &'s Worksheet, lines: &[Value], reference: &str) -> Result<Self, Text> {
        let contract = sheet.skill.contract()?;
        let mut steps = Self { contract, sheet, names: Fields::new(), index: 0 };
        if contract.group.is_some() {
            steps.names.insert("lines".to_owned(), lines.into());
        }
        steps.add_name("reference", reference.into());
        Ok(steps)
    }

    /// A name that the user has taken stays the user's.
    fn add_name(&mut self, name: &str, value: Value) {
        if !self.sheet.scope.contains_key(name) {
            self.names.insert(name.to_owned(), value);
        }
    }

    fn scope(&self) -> Overlay<'_, Fields> {
        Overlay { above: &self.names, below: &self.sheet.scope }
    }

    /// None once all are done.
    pub fn step(&self) -> Option<&'s HttpStep> {
        self.contract.steps().get(self.index)
    }

    pub fn advance(&mut self, reply: &Value) {
        if let Some(step) = self.step() {
            let mut replies = self.names.shift_remove("steps").unwrap_or_default();
            replies[&step.name] = reply.clone();
            self.add_name("steps", replies);
        }
        self.index += 1;
    }

    pub fn call(&self) -> Result<PlannedCall, Text> {
        let step = self.step().ok_or_else(|| text!("it has no further step"))?;
        let body = match &step.body {
            Some(body) => self.body(body)?,
            None if step.method == "GET" => Value::Null,
            None => self.sheet.inputs.clone().into(),
        };
        if step.method == PlannedCall::MAIL {
            recipient(&body)?;
        }
        let path = step.path.fill(&self.sheet.inputs, &self.scope())?;
        let (backend, method) = (step.backend.clone(), step.method.to_string());
        let headers = step.headers.as_ref().map(|headers| self.headers(headers)).transpose();
        let headers = headers
            .map_err(|why| text!("Cannot work out {name}: {why}.", name = "headers", why))?;
        Ok(PlannedCall { backend, method, path, body, headers: headers.unwrap_or_default() })
    }

    /// A value is only ever text: it cannot begin another header, or redirect the call.
    fn headers(&self, written: &Expr) -> Result<BTreeMap<String, String>, Text> {
        const NOT_ITS_OWN: [&str; 4] =
            ["host", "content-length", "transfer-encoding", "connection"];
        let Value::Object(given) = written.value(&self.scope())? else {
            return Err(text!("it must give an object"));
        };
        let header = |(name, value): (String, Value)| {
            let (name, text) = (name.to_lowercase(), text_of(&value));
            let is_sound =
                HeaderName::try_from(&name).is_ok() && HeaderValue::try_from(&text).is_ok();
            match value {
                Value::Null => Err(text!("{name} is blank", name)),
                _ if !is_sound || NOT_ITS_OWN.contains(&name.as_str()) => {
                    Err(text!("`{name}` cannot be sent as a header", name))
                }
                _ => Ok((name, text)),
            }
        };
        given.into_iter().map(header).collect()
    }

    /// Whether this step reads something that the reply to `earlier` does not hold.
    pub fn misses_part_of(&self, earlier: &str) -> bool {
        let sent = self.step().into_iter().flat_map(HttpStep::sent);
        sent.flat_map(Expr::written_paths).any(|path| {
            let is_of_reply =
                matches!(&path.names[..], [top, name, ..] if top == "steps" && name == earlier);
            is_of_reply
                && !path.may_be_blank
                && path.value(&self.scope()).is_none_or(Value::is_null)
        })
    }

    fn body(&self, body: &Expr) -> Result<Value, Text> {
        let value = body.value(&self.scope());
        value.map_err(|why| text!("Cannot work out {name}: {why}.", name = "body", why))
    }

    /// For judging a reply that came with these.
    pub fn with_headers(&self, headers: &Value) -> Self {
        let mut steps = self.clone();
        steps.add_name("headers", headers.clone());
        steps
    }

    /// What a whole reply to this step proves. The step's `result` takes the place of one that says yes.
    pub fn judge(&self, status: u16, reply: &mut Value) -> Evidence {
        let by_status = Evidence::of(status);
        match self.is_refusal(status, reply) {
            Ok(true) => return Evidence::Refused,
            _ if by_status != Evidence::Accepted => return by_status,
            Ok(false) => {}
            Err(_) => return Evidence::Unknown,
        }
        if let Some(result) = self.step().and_then(|step| step.result.as_ref()) {
            match result.value(&self.clone().with_reply(status, reply).scope()) {
                Ok(kept) => *reply = kept,
                Err(_) => return Evidence::Unknown,
            }
        }
        if self.can_go_on_from(status, reply) { Evidence::Accepted } else { Evidence::Unknown }
    }

    fn is_refusal(&self, status: u16, reply: &Value) -> Result<bool, Text> {
        let Some(refused) = self.step().and_then(|step| step.refused.as_ref()) else {
            return Ok(false);
        };
        refused.holds(&self.clone().with_reply(status, reply).scope())
    }

    /// A login page comes with 200 too. Without a lookup, the checks have their say afterwards.
    fn can_go_on_from(&self, status: u16, reply: &Value) -> bool {
        let is_last = self.index + 1 == self.contract.steps().len();
        if is_last && self.lookup().is_none() {
            return true;
        }
        let mut next = self.clone();
        next.advance(reply);
        if !is_last {
            return next.call().is_ok();
        }
        let next = next.with_reply(status, reply);
        let holds = |check: &Expr| check.holds(&next.scope()) == Ok(true);
        self.contract.checks.iter().all(holds) || self.contract.awaits_approval.iter().any(holds)
    }

    pub fn lookup(&self) -> Option<&'s Lookup> {
        self.step()?.lookup.as_ref()
    }

    pub fn lookup_after(&self) -> Option<Duration> {
        Some(self.lookup()?.after.unwrap_or(NEVER))
    }

    pub fn lookup_call(&self, lookup: &Lookup, backend: &str) -> Result<PlannedCall, Text> {
        Ok(PlannedCall {
            backend: backend.to_owned(),
            method: lookup.method.to_string(),
            path: lookup.path.fill(&self.sheet.inputs, &self.scope())?,
            body: lookup.body.as_ref().map_or(Ok(Value::Null), |body| self.body(body))?,
            ..PlannedCall::default()
        })
    }

    pub fn found(&self, lookup: &Lookup, status: u16, reply: &Value) -> Found {
        // A 404 may be a proxy's, so it counts only where the contract reads the status.
        let is_answer =
            (200..300).contains(&status) || (status == 404 && lookup.found.mentions("status"));
        // A login page has a length too, and no field.
        let is_readable = reply.is_array() || reply.is_object() || status == 404;
        let is_error = status != 404 && self.is_refusal(status, reply) == Ok(true);
        if !is_answer || !is_readable || is_error {
            return Found::Unclear(None);
        }
        let steps = self.clone().with_reply(status, reply);
        let stand_in = || match &lookup.result {
            Some(result) => result.value(&steps.scope()),
            None => Ok(reply.clone()),
        };
        let found = lookup.found.holds(&steps.scope());
        match found.and_then(|is_found| is_found.then(stand_in).transpose()) {
            Ok(reply) => reply.map_or(Found::No, Found::Yes),
            Err(why) => Found::Unclear(Some(why)),
        }
    }

    fn with_reply(mut self, status: u16, reply: &Value) -> Self {
        self.names.insert("result".to_owned(), reply.clone());
        self.add_name("status", status.into());
        self
    }
}
