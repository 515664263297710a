//! Gives a contract's inputs their values, each from those who may set it.

use serde_json::Value;

use super::{Offer, Proposal, Proposer, Stopped, Worksheet, slots};
use crate::domain::bkn::ObjectType;
use crate::domain::expr::decimal_of;
use crate::domain::protocol::{Fields, Reason, text_of};
use crate::domain::skill::{Action, Contract, Input, Origin, Working};
use crate::support::words::{Text, suggest, text};

/// The inputs so far, kept even if a later one stops the run, for whoever has to supply it.
pub(super) struct Filling {
    pub working: Working,
    pub inputs: Fields,
    pub missing: Vec<String>,
    pub unanchored: Vec<(String, String)>,
}

/// Every input but those of the `prepare` script.
pub fn fill(
    object_type: Option<&ObjectType>,
    skill: &Offer,
    mut working: Working,
    proposal: &Proposal,
) -> Result<Worksheet, Stopped> {
    let contract = skill.contract().map_err(|why| Reason::CannotRun { why })?;
    for name in contract.estimates().filter(|_| !proposal.amounts.is_empty()) {
        if let Some(shown) = shown_in_place_of(proposal, name, working.scope.get(name)) {
            working.arithmetic.push(text!("{name} = {shown}, as it was shown", name, shown));
            working.scope.insert(name.clone(), shown.clone());
        }
    }
    let mut filling =
        Filling { working, inputs: Fields::new(), missing: Vec::new(), unanchored: Vec::new() };
    let filled = match &contract.action {
        Action::EntryShell(line) => {
            slots::fill(contract, line, object_type, proposal, &mut filling)
        }
        _ => declared(contract, proposal, &mut filling),
    };
    let Filling { working: Working { scope, arithmetic, .. }, inputs, missing, unanchored } =
        filling;
    let skill = skill.clone();
    let sheet = Worksheet { skill, inputs, arithmetic, scope, unanchored, cost_of_nodes: None };
    match filled {
        Err(why) => Err(sheet.stop(Reason::BadInput { why })),
        Ok(()) if missing.is_empty() => Ok(sheet),
        Ok(()) => Err(sheet.stop(Reason::NeedsInput { names: missing })),
    }
}

/// An amount that a person was shown stands while more is needed.
fn shown_in_place_of<'p>(
    proposal: &'p Proposal,
    name: &str,
    needed: Option<&Value>,
) -> Option<&'p Value> {
    let shown = proposal.amounts.get(name)?;
    (decimal_of(shown)? < decimal_of(needed?)?).then_some(shown)
}

fn declared(contract: &Contract, proposal: &Proposal, filling: &mut Filling) -> Result<(), Text> {
    let Filling { working, inputs, missing, .. } = filling;
    if proposal.entry_shell().is_some() {
        return Err(text!("This skill has a contract, so it takes `inputs` and no entry_shell."));
    }
    let find = |name: &str| {
        let found = contract.inputs.iter().find(|input| input.name == name);
        found.ok_or_else(|| unknown_input(contract, name))
    };
    for name in proposal.inputs.keys() {
        if !matches!(find(name)?.origin, Origin::Free { .. }) {
            return Err(text!(
                "{name} is computed by the engine, so a policy may not set it.",
                name
            ));
        }
    }
    for (name, _) in &proposal.set {
        if !find(name)?.is_editable() {
            return Err(text!("{name} is computed by the engine and is not editable.", name));
        }
    }

    let mut unfit = None;
    for input in &contract.inputs {
        let name = &input.name;
        let mut value = match &input.origin {
            Origin::Computed { from, .. } => match working.input(name, from) {
                Ok(value) => Some(value),
                // It may have failed only for want of an input that is missing.
                Err(why) if !input.is_editable() && missing.is_empty() => {
                    unfit.get_or_insert(why);
                    None
                }
                Err(_) => None,
            },
            Origin::Free { default } => {
                let given = proposal.inputs.get(name).filter(|value| !value.is_null());
                given.or(default.as_ref()).cloned()
            }
            Origin::Prepared | Origin::Slot { .. } => continue,
        };
        if let Some((_, typed)) = proposal.set.iter().rfind(|(other, _)| other == name) {
            let value = value.insert(input.typed(typed));
            working.arithmetic.push(if proposal.by == Proposer::Plan {
                text!("{name} = {value}, set by the plan", name, value)
            } else {
                text!("{name} = {value}, set by hand", name, value)
            });
        } else if let Some(shown) = shown_in_place_of(proposal, name, value.as_ref()) {
            working.arithmetic.push(text!("{name} = {shown}, as it was shown", name, shown));
            value = Some(shown.clone());
        }
        match value.map(|value| input.admit(value)) {
            Some(Ok(value)) => {
                inputs.insert(name.clone(), value);
            }
            Some(Err(why)) => unfit = unfit.or(Some(text!("{why}.", why))),
            None if input.is_editable() => missing.push(name.clone()),
            None => {}
        }
        working.scope.insert("inputs".to_owned(), inputs.clone().into());
    }
    unfit.map_or(Ok(()), Err)
}

pub(super) fn unknown_input(contract: &Contract, name: &str) -> Text {
    let remedy = suggest(name, contract.inputs.iter().map(|input| input.name.as_str()));
    text!("The skill has no input `{name}`; {remedy}", name, remedy)
}

impl Worksheet {
    /// With these inputs set. The others stay, but for those that are worked out from inputs.
    pub fn amended(&self, set: &[(String, String)]) -> Result<Self, Stopped> {
        let contract = self.skill.contract().map_err(|why| Reason::CannotRun { why })?;
        let stays = |input: &&Input| {
            input.is_editable() && !input.formula().is_some_and(|from| from.reads_path(&["inputs"]))
        };
        let typed =
            |input: &Input| Some((input.name.clone(), text_of(self.inputs.get(&input.name)?)));
        let kept = contract.inputs.iter().filter(stays).filter_map(typed);
        let proposal =
            Proposal { set: kept.chain(set.iter().cloned()).collect(), ..Default::default() };
        let working = contract.working(&self.scope, Fields::new(), false);
        let mut inputs = self.inputs.clone();
        inputs.extend(fill(None, &self.skill, working, &proposal)?.inputs);
        Ok(Self::of(self.skill.clone(), inputs, self.scope.clone()))
    }

    /// `output` is what the `prepare` script printed, or why it failed.
    pub fn take_prepared(mut self, output: Result<String, Text>) -> Result<Self, Stopped> {
        match self.read_prepared(output) {
            Ok(()) => Ok(self),
            Err(why) => Err(self.stop(Reason::PrepareFailed { why })),
        }
    }

    /// What it prints beside the inputs goes to the trace: `notes` line by line, the rest as JSON.
    fn read_prepared(&mut self, output: Result<String, Text>) -> Result<(), Text> {
        let failed = |why: Text| text!("Its prepare script failed: {why}", why);
        let Ok(Value::Object(mut printed)) = crate::support::json::read(output.map_err(failed)?)
        else {
            return Err(text!("Its prepare script did not print a JSON object."));
        };
        for input in &self.skill.contract()?.inputs {
            if matches!(input.origin, Origin::Prepared) {
                let name = &input.name;
                let value = printed.shift_remove(name).filter(|value| !value.is_null());
                let value =
                    value.ok_or_else(|| text!("Its prepare script gave no {name}.", name))?;
                self.inputs.insert(name.clone(), input.admit(value).map_err(failed)?);
            }
        }
        for (name, value) in printed {
            match value {
                Value::Array(lines) if name == "notes" => {
                    self.arithmetic.extend(lines.iter().map(note));
                }
                other => self.arithmetic.push(format!("{name}: {other}").into()),
            }
        }
        Ok(())
    }
}

/// A script's note is text, or `{en, zh}`.
fn note(line: &Value) -> Text {
    match (line["en"].as_str(), line["zh"].as_str()) {
        (Some(en), Some(zh)) => Text::Bilingual { en: en.to_owned(), zh: zh.to_owned() },
        _ => text_of(line).into(),
    }
}
