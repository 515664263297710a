//! The gate. Whoever proposes an action, it is judged here afresh, on the latest snapshot.

use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Ending, Executor, Run, inputs, plan, planned, sandbox, slots};
use crate::alert::reservations::Reservation;
use crate::binding::{Assessment, Assessor, Eligible};
use crate::protocol::{Fields, Footing, Outcome, Plan, PlannedCall};
use crate::skill::{self, Action, Contract, Entry, Loaded, Working};
use crate::words::tr;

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
    /// An MCP client proposes it, so nobody here asked for it unless a rule did.
    #[serde(skip)]
    pub from_outside: bool,
    /// It is a node's, and `set` is what its plan gives it.
    #[serde(skip)]
    pub by_plan: bool,
    /// The grounds that a person approved.
    #[serde(skip)]
    pub approved: Option<String>,
}

impl Proposal {
    /// KWeaver's tool requires the argument, so its clients send a blank for none.
    pub(super) fn entry_shell(&self) -> Option<&str> {
        self.entry_shell.as_deref().filter(|line| !line.trim().is_empty())
    }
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
    /// All that the gate read.
    pub(super) basis: Value,
    pub(super) scope: Fields,
    pub(super) reservation: Option<Reservation>,
    /// For a skill that runs as a plan.
    pub(super) plan: Option<Plan>,
    /// For a node of one: where its calls are numbered from, and its files.
    pub(super) first_call: i64,
    pub(super) files: Option<Arc<sandbox::Files>>,
}

pub(super) enum Halt {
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
    pub(super) async fn examine(self: &Arc<Self>, run: &Run, proposal: Proposal) -> Result<Ruling> {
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

    /// Whether the gate would see now what it saw then. A stream makes new snapshots all the time, mostly about other rows.
    pub(super) async fn still_stands(&self, run: &Run, ruling: &Ruling) -> Result<bool> {
        let mut now = Ruling { proposal: ruling.proposal.clone(), ..Ruling::default() };
        match self.candidate(run, &mut now).await {
            Err(Halt::Error(error)) => Err(error),
            found => Ok(found.is_ok() && now.basis == ruling.basis),
        }
    }

    async fn candidate(
        &self,
        run: &Run,
        ruling: &mut Ruling,
    ) -> Result<(Assessment, Eligible), Halt> {
        let snapshot = self.snapshot().await?;
        ruling.snapshot = snapshot.version;
        self.misfit(&snapshot).map_or(Ok(()), Err)?;
        let (view, key) = (self.view(snapshot.version), &run.key);
        let instance = view
            .get(&run.object_type, key)
            .await?
            .ok_or_else(|| tr!("{key} is no longer in the data.", key))?;
        let assessor = Assessor {
            view: &view,
            registry: &self.registry,
            near_misses: false,
            own_run: Some(run.id),
        };
        let mut assessment =
            assessor.assess(self.network.object_type(&run.object_type)?, &instance).await?;

        let skill = skill::id_of(&ruling.proposal.skill);
        let Some(index) =
            assessment.eligible.iter().position(|eligible| eligible.entry.id == skill)
        else {
            ruling.not_a_candidate = true;
            return Err(Halt::from(
                match assessment.set.excluded.iter().find(|excluded| excluded.skill == skill) {
                    Some(excluded) => tr!(
                        "{skill} is excluded for {key}: {reason}",
                        skill,
                        key,
                        reason = excluded.reason
                    ),
                    None => {
                        tr!("{skill} is not bound to {key}, so it is not a candidate.", skill, key)
                    }
                },
            ));
        };
        let eligible = assessment.eligible.swap_remove(index);
        ruling.skill = Some((eligible.entry.clone(), Arc::clone(&eligible.loaded)));
        let rules: Vec<&String> = assessment.alerts.iter().map(|alert| &alert.rule).collect();
        ruling.basis =
            json!([eligible.entry.digest, assessment.bound, rules, eligible.working.scope]);
        self.lacks_for_scripts(&eligible.loaded).await?.map_or(Ok(()), Err)?;
        Ok((assessment, eligible))
    }

    /// Why its scripts cannot run here.
    pub(super) async fn lacks_for_scripts(&self, loaded: &Loaded) -> Result<Option<String>> {
        let Some((contract, program)) =
            loaded.skill.contract.as_ref().and_then(|own| Some((own, own.programs().next()?)))
        else {
            return Ok(None);
        };
        if self.config.sandbox.required
            && let Some(shortfall) = sandbox::shortfall(&self.config.sandbox)
        {
            return Ok(Some(shortfall));
        }
        let is_lacking = !contract.packages.is_empty()
            && !sandbox::has_packages(&self.config, program, &contract.packages).await?;
        let packages = contract.packages.join(", ");
        Ok(is_lacking.then(|| {
            tr!(
                "It needs the Python packages {packages}; install them with pip, for the {program} on the PATH.",
                packages,
                program
            )
        }))
    }

    /// Fills in the ruling's inputs, call, reservation and fingerprint. It returns the slot values that the key is no part of.
    pub(super) async fn work_out_call(
        &self,
        run: &Run,
        contract: &Contract,
        loaded: &Loaded,
        mut working: Working,
        ruling: &mut Ruling,
    ) -> Result<Vec<(String, String)>, Halt> {
        let filled = match &contract.action {
            Action::EntryShell(line) => slots::fill(
                contract,
                line,
                self.network.object_type(&run.object_type)?,
                ruling,
                &mut working,
            ),
            _ => inputs::fill(contract, ruling, &mut working).map(|()| Vec::new()),
        };
        ruling.arithmetic = working.arithmetic;
        let unanchored = filled?;
        if let Some(command) = &contract.prepare {
            inputs::prepare(&self.config, command, loaded, contract, ruling).await?;
        }
        ruling.scope = working.scope;
        ruling.scope.insert("inputs".to_owned(), ruling.inputs.clone().into());
        ruling.call = Some(planned::call(contract, ruling)?);
        ruling.reservation = planned::reservation(contract, &ruling.scope)?;
        ruling.fingerprint = Some(digest(&json!([
            ruling.skill.as_ref().map(|(entry, _)| &entry.digest),
            ruling.call
        ])));
        Ok(unanchored)
    }

    /// Puts the plan's calls in the place of the one call. It returns why one of them needs approval.
    async fn work_out_plan(
        self: &Arc<Self>,
        run: &Run,
        found: &(Entry, Arc<Loaded>),
        ruling: &mut Ruling,
    ) -> Result<Option<String>, Halt> {
        let own = found
            .1
            .skill
            .contract
            .iter()
            .flat_map(|contract| &contract.inputs)
            .filter(|input| input.is_editable());
        let set = own
            .filter_map(|input| Some((input.name.clone(), ruling.inputs.get(&input.name)?.clone())))
            .collect();
        let plan =
            plan::of_skill(Footing::Bound, found, ruling.scope.clone(), set, Default::default());
        let foreseen = Box::pin(self.foresee(run, plan)).await??;
        ruling.arithmetic.extend(foreseen.notes);
        ruling.fingerprint = Some(digest(&json!([found.0.digest, foreseen.call])));
        // The nodes reserve for themselves.
        (ruling.call, ruling.plan, ruling.reservation) =
            (Some(foreseen.call), Some(foreseen.plan), None);
        Ok(foreseen.approval)
    }

    async fn judge(self: &Arc<Self>, run: &Run, ruling: &mut Ruling) -> Result<(), Halt> {
        let (assessment, Eligible { entry, loaded, working }) = self.candidate(run, ruling).await?;
        let contract = self.registry.runnable(&loaded)?;
        let read = values_read(contract, &run.object_type, &working.scope);
        let unanchored = self.work_out_call(run, contract, &loaded, working, ruling).await?;
        let for_a_node = match contract.is_planned() {
            true => self
                .work_out_plan(run, &(entry.clone(), Arc::clone(&loaded)), ruling)
                .await
                .inspect_err(|_| (ruling.call, ruling.fingerprint) = (None, None))?,
            false => None,
        };
        ruling.grounds = Some(digest(&json!([
            entry.digest,
            ruling.call,
            ruling.inputs,
            assessment.bound,
            read
        ])));

        if ruling.proposal.expect.is_some() && ruling.proposal.expect != ruling.fingerprint {
            return Err(
                tr!("The call is no longer the one that was previewed; nothing was sent.").into()
            );
        }
        match &ruling.proposal.approved {
            Some(approved) if Some(approved) == ruling.grounds.as_ref() => Ok(()),
            Some(_) => {
                Err(tr!("The skill, the binding or the data changed after approval was asked for.")
                    .into())
            }
            None => self
                .approval_needed(contract, &assessment, &ruling.scope)
                .or(for_a_node)
                .or(self.overreach(run, ruling, &unanchored).await?)
                .map(|why| match ruling.call.as_ref().filter(|_| ruling.plan.is_some()) {
                    Some(call) => tr!("{why} Its calls: {calls}", why, calls = call.body),
                    None => why,
                })
                .map_or(Ok(()), |why| Err(Halt::Stop(Ending::new(Outcome::NeedsApproval, why)))),
        }
    }

    fn approval_needed(
        &self,
        contract: &Contract,
        assessment: &Assessment,
        scope: &Fields,
    ) -> Option<String> {
        if let Some(why) = contract.asks_approval(scope) {
            return Some(why);
        }
        let strict = self.rules.iter().find(|rule| {
            rule.requires_approval && assessment.alerts.iter().any(|alert| alert.rule == rule.id)
        });
        strict.map(|rule| {
            tr!("It needs approval, as the action type {rule} requires it.", rule = rule.id)
        })
    }
}

/// The data that a contract reads. Other columns, such as a time stamp, may change without voiding an approval.
fn values_read(contract: &Contract, object_type: &str, scope: &Fields) -> Value {
    fn read(contract: &Contract, value: &Value) -> Value {
        match value {
            Value::Object(fields) => {
                let kept = fields
                    .iter()
                    .filter(|(name, _)| contract.mentions(name) && *name != "_reserved");
                kept.map(|(name, value)| (name.clone(), read(contract, value))).collect()
            }
            Value::Array(items) => items.iter().map(|item| read(contract, item)).collect(),
            other => other.clone(),
        }
    }
    let is_data = |name: &String| {
        name == object_type
            || (contract.mentions(name) && !contract.lets.iter().any(|(other, _)| other == name))
    };
    scope
        .iter()
        .filter(|(name, _)| is_data(name))
        .map(|(name, value)| (name.clone(), read(contract, value)))
        .collect()
}

fn digest(value: &Value) -> String {
    hex::encode(Sha256::digest(value.to_string()))
}
