//! Gives a contract's inputs their values, each from those who may set it.

use serde_json::Value;

use super::gate::Halt;
use super::{Ending, Proposal, Ruling, sandbox};
use crate::config::Config;
use crate::protocol::{Outcome, text_of};
use crate::skill::{Contract, Input, Invocation, Loaded, Origin, Working};
use crate::words::{suggest, tr};

pub(super) fn fill(
    contract: &Contract,
    ruling: &mut Ruling,
    working: &mut Working,
) -> Result<(), Halt> {
    let Proposal { inputs: given, set, by_plan, .. } = &ruling.proposal;
    if ruling.proposal.entry_shell().is_some() {
        return Err(
            tr!("This skill has a contract, so it takes `inputs` and no entry_shell.").into()
        );
    }
    let find = |name: &str| {
        contract
            .inputs
            .iter()
            .find(|input| input.name == name)
            .ok_or_else(|| unknown_input(contract, name))
    };
    for name in given.keys() {
        if !matches!(find(name)?.origin, Origin::Free { .. }) {
            return Err(
                tr!("{name} is computed by the engine, so a policy may not set it.", name).into()
            );
        }
    }
    for (name, _) in set {
        if !find(name)?.is_editable() {
            return Err(tr!("{name} is computed by the engine and is not editable.", name).into());
        }
    }

    let (mut missing, mut unfit) = (Vec::new(), None);
    for input in contract.inputs.iter().filter(|input| !matches!(input.origin, Origin::Prepared)) {
        let name = &input.name;
        let own = match &input.origin {
            Origin::Computed { from, .. } => working.input(name, from).map_err(Some),
            Origin::Free { default } => given
                .get(name)
                .filter(|value| !value.is_null())
                .or(default.as_ref())
                .cloned()
                .ok_or(None),
            Origin::Prepared | Origin::Slot { .. } => Err(None),
        };
        let typed = set.iter().rfind(|(other, _)| other == name).map(|(_, text)| input.typed(text));
        working.arithmetic.extend(typed.as_ref().map(|value| match by_plan {
            true => tr!("{name} = {value}, set by the plan", name, value),
            false => tr!("{name} = {value}, set by hand", name, value),
        }));
        match typed.map_or(own, Ok).map(|value| input.admit(value)) {
            Ok(Ok(value)) => drop(ruling.inputs.insert(name.clone(), value)),
            Ok(Err(why)) => unfit = unfit.or(Some(why + ".")),
            Err(why) if !input.is_editable() && missing.is_empty() => unfit = unfit.or(why),
            Err(_) => missing.extend(input.is_editable().then_some(name.as_str())),
        }
        working.scope.insert("inputs".to_owned(), ruling.inputs.clone().into());
    }
    unfit.map_or(Ok(()), Err)?;
    require_all(&missing)
}

pub(super) fn unknown_input(contract: &Contract, name: &str) -> String {
    let remedy = suggest(name, contract.inputs.iter().map(|input| input.name.as_str()));
    tr!("The skill has no input `{name}`; {remedy}", name, remedy)
}

pub(super) fn require_all(missing: &[&str]) -> Result<(), Halt> {
    match missing.is_empty() {
        true => Ok(()),
        false => Err(Halt::Stop(Ending::new(
            Outcome::NeedsInput,
            tr!("It needs a value for {names}.", names = missing.join(", ")),
        ))),
    }
}

/// What the script prints beside the prepared inputs goes to the trace: `notes` line by line, anything else as JSON.
pub(super) async fn prepare(
    config: &Config,
    command: &[String],
    loaded: &Loaded,
    contract: &Contract,
    ruling: &mut Ruling,
) -> Result<(), Halt> {
    let output = sandbox::run(
        config,
        &Invocation::of(command),
        &loaded.skill.package,
        &ruling.inputs,
        None,
        None,
    )
    .await?;
    let printed = output.map_err(|why| tr!("Its prepare script failed: {why}", why))?;
    let Ok(Value::Object(mut printed)) = serde_json::from_str(&printed) else {
        return Err(tr!("Its prepare script did not print a JSON object.").into());
    };
    for input in contract.inputs.iter().filter(|input| matches!(input.origin, Origin::Prepared)) {
        let Input { name, .. } = input;
        let value = printed
            .shift_remove(name)
            .filter(|value| !value.is_null())
            .ok_or_else(|| tr!("Its prepare script gave no {name}.", name))?;
        ruling.inputs.insert(
            name.clone(),
            input.admit(value).map_err(|why| tr!("Its prepare script failed: {why}", why))?,
        );
    }
    for (name, value) in printed {
        match value {
            Value::Array(lines) if name == "notes" => {
                ruling.arithmetic.extend(lines.iter().map(text_of))
            }
            other => ruling.arithmetic.push(format!("{name}: {other}")),
        }
    }
    Ok(())
}
