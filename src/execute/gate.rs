//! The gate. Whoever proposes an action, it is judged here afresh, on the latest snapshot.

use std::sync::Arc;

use anyhow::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Ending, Executor, Run, sandbox};
use crate::alert::reservations::Reservation;
use crate::binding::{Assessment, Assessor, Eligible};
use crate::protocol::{Fields, Outcome, PlannedCall, text_of};
use crate::skill::{self, Action, Contract, Entry, Input, Loaded, Origin, Working};
use crate::words::{suggest, tr};

const PATH_SAFE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Proposal {
    pub skill: String,
    /// From the policy: free inputs only.
    pub inputs: Fields,
    /// From the policy, for a skill with an `Entry shell:` line: that line with its slots filled.
    #[serde(default)]
    pub entry_shell: Option<String>,
    /// From a person, as typed: free and editable inputs.
    pub set: Vec<(String, String)>,
    /// The fingerprint of the preview that a person confirmed.
    #[serde(skip)]
    pub expect: Option<String>,
    /// A model proposes it, so a call other than the previewed one is put to the person rather than refused.
    #[serde(skip)]
    pub by_model: bool,
    /// The grounds that a person approved.
    #[serde(skip)]
    pub approved: Option<String>,
}

/// As far as the gate got with a proposal.
#[derive(Default)]
pub struct Ruling {
    pub proposal: Proposal,
    pub snapshot: i64,
    pub skill: Option<(Entry, Arc<Loaded>)>,
    pub inputs: Fields,
    pub arithmetic: Vec<String>,
    pub call: Option<PlannedCall>,
    /// Covers the skill's bytes and the call: what a preview shows.
    pub fingerprint: Option<String>,
    /// Covers those, the bindings, and the values that the inputs were computed from: what an approval is for.
    pub grounds: Option<String>,
    /// None if it may go ahead.
    pub stop: Option<Ending>,
    pub not_a_candidate: bool,
    pub(super) scope: Fields,
    pub(super) reservation: Option<Reservation>,
}

enum Halt {
    Stop(Ending),
    Error(anyhow::Error),
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self::Error(error)
    }
}

/// A plain reason blocks the run.
impl From<String> for Halt {
    fn from(reason: String) -> Self {
        Self::Stop(Ending::new(Outcome::Blocked, reason))
    }
}

impl Executor {
    pub(super) async fn examine(&self, run: &Run, proposal: Proposal) -> Result<Ruling> {
        let mut ruling = Ruling { proposal, ..Ruling::default() };
        match self.judge(run, &mut ruling).await {
            Ok(()) => {}
            Err(Halt::Stop(stop)) => ruling.stop = Some(stop),
            Err(Halt::Error(error)) => return Err(error),
        }
        Ok(ruling)
    }

    /// The first half of the gate alone, for a call whose inputs were fixed when it was first sent.
    pub(super) async fn examine_resend(
        &self,
        run: &Run,
        skill: &str,
        inputs: Fields,
    ) -> Result<Result<Ruling, String>> {
        let mut ruling = Ruling {
            proposal: Proposal { skill: skill.to_owned(), ..Proposal::default() },
            inputs,
            ..Ruling::default()
        };
        match self.candidate(run, &mut ruling).await {
            Ok((_, eligible)) => ruling.scope = eligible.working.scope,
            Err(Halt::Stop(stop)) => return Ok(Err(stop.reason)),
            Err(Halt::Error(error)) => return Err(error),
        }
        ruling.scope.insert("inputs".to_owned(), ruling.inputs.clone().into());
        Ok(Ok(ruling))
    }

    async fn candidate(&self, run: &Run, ruling: &mut Ruling) -> Result<(Assessment, Eligible), Halt> {
        let snapshot = self.snapshot().await?;
        ruling.snapshot = snapshot.version;
        self.misfit(&snapshot).map_or(Ok(()), Err)?;
        let (view, key) = (self.view(snapshot.version), &run.key);
        let instance =
            view.get(&run.object_type, key).await?.ok_or_else(|| tr!("{key} is no longer in the data.", key))?;
        let assessor = Assessor { view: &view, registry: &self.registry, near_misses: false, own_run: Some(run.id) };
        let mut assessment = assessor.assess(self.network.object_type(&run.object_type)?, &instance).await?;

        let skill = skill::id_of(&ruling.proposal.skill);
        let Some(index) = assessment.eligible.iter().position(|eligible| eligible.entry.id == skill) else {
            ruling.not_a_candidate = true;
            return Err(Halt::from(match assessment.set.excluded.iter().find(|excluded| excluded.skill == skill) {
                Some(excluded) => tr!("{skill} is excluded for {key}: {reason}", skill, key, reason = excluded.reason),
                None => tr!("{skill} is not bound to {key}, so it is not a candidate.", skill, key),
            }));
        };
        let eligible = assessment.eligible.swap_remove(index);
        ruling.skill = Some((eligible.entry.clone(), Arc::clone(&eligible.loaded)));
        Ok((assessment, eligible))
    }

    async fn judge(&self, run: &Run, ruling: &mut Ruling) -> Result<(), Halt> {
        let (assessment, Eligible { entry, loaded, mut working }) = self.candidate(run, ruling).await?;
        let contract = self.registry.runnable(&loaded)?;
        let read = values_read(contract, &run.object_type, &working.scope);
        let filled = fill_inputs(contract, ruling, &mut working);
        ruling.arithmetic = working.arithmetic;
        filled?;
        if let Some(command) = &contract.prepare {
            prepare(command, &loaded, contract, ruling).await?;
        }
        ruling.scope = working.scope;
        ruling.scope.insert("inputs".to_owned(), ruling.inputs.clone().into());
        let call = planned_call(contract, ruling)?;
        ruling.reservation = reservation(contract, &ruling.scope)?;
        ruling.fingerprint = Some(digest(&json!([entry.digest, call])));
        ruling.grounds = Some(digest(&json!([entry.digest, call, ruling.inputs, assessment.bound, read])));
        ruling.call = Some(call);

        if ruling.proposal.expect.is_some() && ruling.proposal.expect != ruling.fingerprint {
            return Err(tr!("The call is no longer the one that was previewed; nothing was sent.").into());
        }
        match &ruling.proposal.approved {
            Some(approved) if Some(approved) == ruling.grounds.as_ref() => Ok(()),
            Some(_) => Err(tr!("The skill, the binding or the data changed after approval was asked for.").into()),
            None => self
                .approval_needed(contract, &assessment, &ruling.scope)
                .map_or(Ok(()), |why| Err(Halt::Stop(Ending::new(Outcome::NeedsApproval, why)))),
        }
    }

    fn approval_needed(&self, contract: &Contract, assessment: &Assessment, scope: &Fields) -> Option<String> {
        // A condition that cannot be judged is no leave to go without.
        if let Some(condition) = contract.approval.as_ref().filter(|condition| condition.holds(scope) != Ok(false)) {
            return Some(tr!(
                "It needs approval, as {condition} ({values}).",
                condition = condition.text(),
                values = condition.with_values(scope)
            ));
        }
        let strict = self
            .rules
            .iter()
            .find(|rule| rule.requires_approval && assessment.alerts.iter().any(|alert| alert.rule == rule.id));
        strict.map(|rule| tr!("It needs approval, as the action type {rule} requires it.", rule = rule.id))
    }
}

fn fill_inputs(contract: &Contract, ruling: &mut Ruling, working: &mut Working) -> Result<(), Halt> {
    let Proposal { inputs: given, set, .. } = &ruling.proposal;
    let find = |name: &str| {
        let remedy = || suggest(name, contract.inputs.iter().map(|input| input.name.as_str()));
        contract
            .inputs
            .iter()
            .find(|input| input.name == name)
            .ok_or_else(|| tr!("The skill has no input `{name}`; {remedy}", name, remedy = remedy()))
    };
    for name in given.keys() {
        if !matches!(find(name)?.origin, Origin::Free { .. }) {
            return Err(tr!("{name} is computed by the engine, so a policy may not set it.", name).into());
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
            Origin::Free { default } => {
                given.get(name).filter(|value| !value.is_null()).or(default.as_ref()).cloned().ok_or(None)
            }
            Origin::Prepared => Err(None),
        };
        let typed = set.iter().rfind(|(other, _)| other == name).map(|(_, text)| input.typed(text));
        working.arithmetic.extend(typed.as_ref().map(|value| tr!("{name} = {value}, set by hand", name, value)));
        match typed.map_or(own, Ok).map(|value| input.admit(value)) {
            Ok(Ok(value)) => drop(ruling.inputs.insert(name.clone(), value)),
            Ok(Err(why)) => unfit = unfit.or(Some(why + ".")),
            Err(why) if !input.is_editable() && missing.is_empty() => unfit = unfit.or(why),
            Err(_) => missing.extend(input.is_editable().then_some(name.as_str())),
        }
        working.scope.insert("inputs".to_owned(), ruling.inputs.clone().into());
    }
    unfit.map_or(Ok(()), Err)?;
    match missing.is_empty() {
        true => Ok(()),
        false => Err(Halt::Stop(Ending::new(
            Outcome::NeedsInput,
            tr!("It needs a value for {names}.", names = missing.join(", ")),
        ))),
    }
}

/// What the script prints beside the prepared inputs goes to the trace: `notes` line by line, anything else as JSON.
async fn prepare(command: &[String], loaded: &Loaded, contract: &Contract, ruling: &mut Ruling) -> Result<(), Halt> {
    let output = sandbox::run(command, &loaded.skill.package, &ruling.inputs, None).await?;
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
        ruling
            .inputs
            .insert(name.clone(), input.admit(value).map_err(|why| tr!("Its prepare script failed: {why}", why))?);
    }
    for (name, value) in printed {
        match value {
            Value::Array(lines) if name == "notes" => ruling.arithmetic.extend(lines.iter().map(text_of)),
            other => ruling.arithmetic.push(format!("{name}: {other}")),
        }
    }
    Ok(())
}

fn planned_call(contract: &Contract, ruling: &Ruling) -> Result<PlannedCall, String> {
    let (backend, inputs) = (contract.backend.clone().unwrap_or_default(), Value::from(ruling.inputs.clone()));
    let (method, template, body) = match &contract.action {
        Action::Script(command) => {
            return Ok(PlannedCall { backend, method: "SCRIPT".to_owned(), path: command.join(" "), body: inputs });
        }
        Action::Http { method, path, body } => (method, path, body),
    };
    let mut path = template.clone();
    for (name, value) in ruling.inputs.iter().filter(|(name, _)| template.contains(&format!("{{{name}}}"))) {
        let text = text_of(value);
        // No encoding keeps these from changing which resource the path means.
        if matches!(text.as_str(), "" | "." | "..") {
            return Err(tr!("{name} is `{text}`, which cannot be part of a path.", name, text));
        }
        path = path.replace(&format!("{{{name}}}"), &utf8_percent_encode(&text, PATH_SAFE).to_string());
    }
    let body = match body {
        Some(body) => {
            body.value(&ruling.scope).map_err(|why| tr!("Cannot work out {name}: {why}.", name = "body", why))?
        }
        None if method == "GET" => Value::Null,
        None => inputs,
    };
    Ok(PlannedCall { backend, method: method.to_string(), path, body })
}

fn reservation(contract: &Contract, scope: &Fields) -> Result<Option<Reservation>, String> {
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
    let found = work_out().map_err(|why: String| tr!("Cannot work out {name}: {why}.", name = "reserves", why))?;
    if found.amount.is_sign_negative() || found.amount > found.limit {
        return Err(tr!(
            "It would reserve {amount} of {key}, whose limit is {limit}.",
            amount = found.amount,
            key = found.key,
            limit = found.limit
        ));
    }
    Ok(Some(found))
}

/// The data that a contract reads. Other columns, such as a time stamp, may change without voiding an approval.
fn values_read(contract: &Contract, object_type: &str, scope: &Fields) -> Value {
    fn read(contract: &Contract, value: &Value) -> Value {
        match value {
            Value::Object(fields) => {
                let kept = fields.iter().filter(|(name, _)| contract.mentions(name) && *name != "_reserved");
                kept.map(|(name, value)| (name.clone(), read(contract, value))).collect()
            }
            Value::Array(items) => items.iter().map(|item| read(contract, item)).collect(),
            other => other.clone(),
        }
    }
    let is_data = |name: &String| {
        name == object_type || (contract.mentions(name) && !contract.lets.iter().any(|(other, _)| other == name))
    };
    scope.iter().filter(|(name, _)| is_data(name)).map(|(name, value)| (name.clone(), read(contract, value))).collect()
}

fn digest(value: &Value) -> String {
    hex::encode(Sha256::digest(value.to_string()))
}
