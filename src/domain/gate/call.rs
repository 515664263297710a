//! The exact call and reservation that a contract makes of its inputs.

use super::{Draft, NO_REFERENCE_YET, Steps, Stopped, Work, Worksheet};
use crate::domain::ledger::Reservation;
use crate::domain::protocol::{Fields, PlannedCall, Reason, text_of};
use crate::domain::skill::{Action, Contract, pinned};
use crate::support::words::{Text, text};

impl Worksheet {
    pub fn draft(mut self) -> Result<Draft, Stopped> {
        self.scope.insert("inputs".to_owned(), self.inputs.clone().into());
        let later = self.skill.contract().map_or(&[][..], Contract::steps).iter().skip(1);
        let names: Vec<&str> = later.map(|step| step.name.as_str()).collect();
        if !names.is_empty() {
            self.arithmetic.push(text!("after this call: {steps}", steps = names.join(", ")));
        }
        match self.first_call().and_then(|call| Ok((call, self.reservation()?, self.group()?))) {
            Ok((call, reservation, group)) => {
                Ok(Draft { work: self.work(), sheet: self, call, reservation, group })
            }
            Err(why) => Err(self.stop(Reason::BadCall { why })),
        }
    }

    /// By itself. A plan is one only once its nodes are foreseen.
    pub fn work(&self) -> Work {
        let has_steps = self.skill.contract().is_ok_and(|contract| !contract.steps().is_empty());
        if has_steps { Work::Steps } else { Work::Script }
    }

    /// As it would be for this line alone.
    pub(super) fn first_call(&self) -> Result<PlannedCall, Text> {
        let contract = self.skill.contract()?;
        let path = match &contract.action {
            Action::Script(command) => command.join(" "),
            Action::EntryShell(line) => line.shown(&self.inputs),
            Action::Plan(_) => String::new(),
            Action::Http(_) => {
                return Steps::begin(self, &[self.inputs.clone().into()], NO_REFERENCE_YET)?.call();
            }
        };
        Ok(PlannedCall {
            backend: contract.backend.clone().unwrap_or_default(),
            method: PlannedCall::SCRIPT.to_owned(),
            path,
            body: self.inputs.clone().into(),
            ..PlannedCall::default()
        })
    }

    pub fn reservation(&self) -> Result<Option<Reservation>, Text> {
        reservation(self.skill.contract()?, &self.scope)
    }

    /// A newer snapshot may have ended other runs' reservations, and then has a lower limit for that.
    pub fn within_limit_of(&self, now: &Fields, mut wanted: Reservation) -> Reservation {
        let limit = || {
            let contract = self.skill.contract().ok()?;
            let mut scope = contract.with_names(&pinned(now, contract.option_of(&self.inputs)));
            scope.insert("inputs".to_owned(), self.inputs.clone().into());
            contract.reserves.as_ref()?.limit.number(&scope).ok()
        };
        wanted.limit = limit().map_or(wanted.limit, |limit| limit.min(wanted.limit));
        wanted
    }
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
