//! The exact call and reservation that a contract makes of its inputs.

use super::{Draft, NO_REFERENCE_YET, Steps, Stopped, Worksheet};
use crate::ledger::Reservation;
use crate::protocol::{Fields, PlannedCall, Reason, text_of};
use crate::skill::{Action, Contract};
use crate::words::{Text, text};

impl Worksheet {
    pub fn draft(mut self) -> Result<Draft, Stopped> {
        self.scope.insert("inputs".to_owned(), self.inputs.clone().into());
        let later = self.skill.contract().map_or(&[][..], Contract::steps).iter().skip(1);
        let names: Vec<&str> = later.map(|step| step.name.as_str()).collect();
        if !names.is_empty() {
            self.arithmetic.push(text!("after this call: {steps}", steps = names.join(", ")));
        }
        let worked_out = self.skill.contract().and_then(|contract| {
            Ok((first_call(contract, &self)?, reservation(contract, &self.scope)?, self.group()?))
        });
        match worked_out {
            Ok((call, reservation, group)) => Ok(Draft { sheet: self, call, reservation, group }),
            Err(why) => Err(self.stop(Reason::BadCall { why })),
        }
    }
}

/// As it would be for this line alone.
fn first_call(contract: &Contract, sheet: &Worksheet) -> Result<PlannedCall, Text> {
    let path = match &contract.action {
        Action::Script(command) => command.join(" "),
        Action::EntryShell(line) => line.shown(&sheet.inputs),
        Action::Plan(_) => String::new(),
        Action::Http(_) => {
            return Steps::begin(sheet, vec![sheet.inputs.clone().into()], NO_REFERENCE_YET)?
                .call();
        }
    };
    Ok(PlannedCall {
        backend: contract.backend.clone().unwrap_or_default(),
        method: "SCRIPT".to_owned(),
        path,
        body: sheet.inputs.clone().into(),
    })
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
