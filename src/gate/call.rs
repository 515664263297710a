//! The exact call and reservation that a contract makes of its inputs.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::{Draft, Stopped, Worksheet};
use crate::ledger::Reservation;
use crate::protocol::{Fields, PlannedCall, Reason, text_of};
use crate::skill::{Action, Contract};
use crate::words::{Text, text};

const PATH_SAFE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

impl Worksheet {
    pub fn draft(mut self) -> Result<Draft, Stopped> {
        self.scope.insert("inputs".to_owned(), self.inputs.clone().into());
        let worked_out = self.skill.contract().and_then(|contract| {
            Ok((shared_call(&[&self])?, reservation(contract, &self.scope)?, self.group()?))
        });
        match worked_out {
            Ok((call, reservation, group)) => Ok(Draft { sheet: self, call, reservation, group }),
            Err(why) => Err(self.stop(Reason::BadCall { why })),
        }
    }
}

/// The one call for all of `lines`, which agree on their group. The first gives all but `lines`.
pub fn shared_call(lines: &[&Worksheet]) -> Result<PlannedCall, Text> {
    let first = lines[0];
    let contract = first.skill.contract()?;
    if contract.group.is_none() {
        return call(contract, first);
    }
    let mut sheet = first.clone();
    let inputs = lines.iter().map(|line| Value::from(line.inputs.clone()));
    sheet.scope.insert("lines".to_owned(), inputs.collect());
    call(contract, &sheet)
}

fn call(contract: &Contract, sheet: &Worksheet) -> Result<PlannedCall, Text> {
    let backend = contract.backend.clone().unwrap_or_default();
    let inputs = Value::from(sheet.inputs.clone());
    let script = |path| PlannedCall {
        backend: backend.clone(),
        method: "SCRIPT".to_owned(),
        path,
        body: inputs.clone(),
    };
    let (method, template, body) = match &contract.action {
        Action::Script(command) => return Ok(script(command.join(" "))),
        Action::EntryShell(line) => return Ok(script(line.shown(&sheet.inputs))),
        Action::Plan(_) => return Ok(script(String::new())),
        Action::Http { method, path, body } => (method, path, body),
    };
    let mut path = template.clone();
    for (name, value) in
        sheet.inputs.iter().filter(|(name, _)| template.contains(&format!("{{{name}}}")))
    {
        let text = text_of(value);
        // No encoding keeps these from changing which resource the path means.
        if matches!(text.as_str(), "" | "." | "..") {
            return Err(text!("{name} is `{text}`, which cannot be part of a path.", name, text));
        }
        path = path
            .replace(&format!("{{{name}}}"), &utf8_percent_encode(&text, PATH_SAFE).to_string());
    }
    let body = match body {
        Some(body) => body
            .value(&sheet.scope)
            .map_err(|why| text!("Cannot work out {name}: {why}.", name = "body", why))?,
        None if method == "GET" => Value::Null,
        None => inputs,
    };
    Ok(PlannedCall { backend, method: method.to_string(), path, body })
}

fn reservation(contract: &Contract, scope: &Fields) -> Result<Option<Reservation>, Text> {
    let Some(reserves) = &contract.reserves else { return Ok(None) };
    let work_out = || {
        let key = Some(text_of(&reserves.key.value(scope)?))
            .filter(|key| !key.is_empty())
            .ok_or_else(|| reserves.key.why_no_value(scope))?;
        Ok(Reservation {
            object_type: reserves.object_type.clone(),
            key,
            amount: reserves.amount.number(scope)?,
            limit: reserves.limit.number(scope)?,
        })
    };
    let found = work_out()
        .map_err(|why: Text| text!("Cannot work out {name}: {why}.", name = "reserves", why))?;
    if found.amount.is_sign_negative() || found.amount > found.limit {
        return Err(text!(
            "It would reserve {amount} of {key}, whose limit is {limit}.",
            amount = found.amount,
            key = found.key,
            limit = found.limit
        ));
    }
    Ok(Some(found))
}
