//! Judges a proposal by the facts, whoever makes it. It has no I/O and no clock.
//!
//! A proposal goes through [`candidate`], [`fill`], [`Worksheet::take_prepared`] if its skill has a
//! `prepare` script, [`Worksheet::draft`], and [`judge`]. Each stage has its own type.

mod approval;
mod brings;
mod call;
mod candidates;
mod follow;
mod inputs;
mod quote;
mod recheck;
mod slots;
mod steps;

use std::sync::Arc;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::domain::bkn::ObjectType;
use crate::domain::ledger::{Consent, Figures, Reservation, Shown};
use crate::domain::protocol::{ChangeKind, Fields, Outcome, Plan, PlannedCall, Reason};
use crate::domain::skill::{Contract, Entry, Loaded};
use crate::support::words::Text;

pub use approval::{judge, judge_node};
pub use brings::{SHOWN_WITHIN_DAYS, levels, order_in_scope};
pub use candidates::{Permission, UNMET, candidate, permit, plan_stands, prospect, qualify};
pub use follow::{Sent, scope_later, scope_then};
pub use inputs::fill;
pub use quote::{DECIMALS, Group, LARGEST, under_minimum};
pub use recheck::{differences, fall_in_need, reads, recheck, shows_own_effect};
pub use steps::{Found, NO_REFERENCE_YET, Steps};

/// What is true of one instance, in one snapshot.
#[derive(Clone, Default)]
pub struct Facts {
    pub key: String,
    pub stamp: Stamp,
    /// A snapshot taken for another network would show today's new properties as blank.
    pub fits_network: bool,
    /// None if it is not in the data.
    pub object_type: Option<Arc<ObjectType>>,
    /// What the contracts in question may read.
    pub scope: Fields,
    pub bound: Vec<String>,
    /// The rules of its unresolved alerts.
    pub rules: Vec<String>,
    /// One of those, under which every action needs approval.
    pub strict_rule: Option<String>,
    /// A rule or another system has raised an alert, and it is not snoozed.
    pub is_awake: bool,
    /// One of its alerts is.
    pub is_snoozed: bool,
    /// The current versions of the skills in question.
    pub skills: Vec<Offer>,
}

/// While it stays the same, so do the data, the bindings and the skills.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub snapshot: i64,
    /// Drawn at random with each change to the registry, and never shown.
    pub registry: String,
}

impl Stamp {
    /// A preview's fingerprint. It is signed, or an asker could name amounts that were never shown.
    pub fn sign(&self, shown: &Shown) -> String {
        format!("{shown}.{:.32}", digest(&json!([self.registry, shown.to_string()])))
    }

    /// With a signature that no longer holds, only the very same call will do.
    pub fn read_signed(&self, fingerprint: &str) -> Shown {
        let shown = Shown::read(fingerprint.rsplit_once('.').map_or(fingerprint, |(body, _)| body));
        if self.sign(&shown) == fingerprint { shown } else { Shown { figures: None, ..shown } }
    }
}

/// A version of a skill, as it is on this machine.
#[derive(Clone)]
pub struct Offer {
    pub entry: Entry,
    pub loaded: Arc<Loaded>,
    /// Why it cannot run here.
    pub unusable: Option<Text>,
    /// Set where it stands for the steps that change one of its orders.
    pub change: Option<ChangeKind>,
}

impl Offer {
    pub fn contract(&self) -> Result<&Contract, Text> {
        match (&self.unusable, &self.loaded.skill.contract) {
            (None, Some(contract)) => match self.change {
                Some(kind) => contract.change(kind).ok_or_else(Text::default),
                None => Ok(contract),
            },
            (why, _) => Err(why.clone().unwrap_or_default()),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Proposal {
    pub skill: String,
    /// From the policy: free inputs only.
    pub inputs: Fields,
    /// From the policy, for a skill with an `Entry shell:` line: that line with its slots filled.
    #[serde(default)]
    pub entry_shell: Option<String>,
    /// From a person or a plan, as typed: free and editable inputs.
    pub set: Vec<(String, String)>,
    /// What a person has said yes to.
    #[serde(skip)]
    pub shown: Option<Shown>,
    /// Amounts that are to go out in place of larger ones.
    #[serde(skip)]
    pub amounts: Fields,
    #[serde(skip)]
    pub by: Proposer,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Proposer {
    /// A person, or the built-in policy.
    #[default]
    Engine,
    Model,
    /// An MCP client, so nobody here asked for it unless a rule did.
    Outside,
    Plan,
    /// A person has approved it.
    Approver,
}

impl Proposal {
    pub fn with_shown(self, shown: Option<Shown>) -> Self {
        let figures = shown.as_ref().and_then(|shown| shown.figures.as_ref());
        Self {
            amounts: figures.map(|figures| figures.amounts.clone()).unwrap_or_default(),
            shown,
            ..self
        }
    }

    /// KWeaver's tool requires the argument, so its clients send a blank for none.
    pub fn entry_shell(&self) -> Option<&str> {
        self.entry_shell.as_deref().filter(|line| !line.trim().is_empty())
    }
}

/// A skill's inputs, and how they came about.
#[derive(Clone)]
pub struct Worksheet {
    pub skill: Offer,
    pub inputs: Fields,
    pub arithmetic: Vec<Text>,
    /// What its expressions read: the data, the `let` names and `inputs`.
    pub scope: Fields,
    /// The policy's values for slots, in a line that the instance's key is no part of.
    pub unanchored: Vec<(String, String)>,
    /// For a plan, what its nodes cost, where all their calls can be worked out beforehand.
    pub cost_of_nodes: Option<Decimal>,
}

/// The exact call, not yet judged.
#[derive(Clone)]
pub struct Draft {
    pub sheet: Worksheet,
    pub call: PlannedCall,
    pub reservation: Option<Reservation>,
    pub group: Option<Group>,
    pub work: Work,
}

/// How an action is carried out.
#[derive(Clone)]
pub enum Work {
    Steps,
    /// It makes its own calls.
    Script,
    Plan(Arc<Foreseen>),
}

/// A plan whose calls were worked out before any is made.
#[derive(Clone)]
pub struct Foreseen {
    pub plan: Plan,
    /// Its body lists each node's call.
    pub call: PlannedCall,
    pub notes: Vec<Text>,
    /// None unless some node calls a backend, and the cost of each such call is known by now.
    pub cost: Option<Decimal>,
    /// By `NODE.INPUT`.
    pub amounts: Fields,
    /// Why some node needs approval, and the calls of all that do.
    pub approval: Option<Text>,
    pub awaiting: Vec<Consent>,
}

impl Draft {
    /// Its nodes reserve, and are charged, for themselves.
    pub fn with_plan(mut self, foreseen: Foreseen) -> Self {
        self.sheet.arithmetic.extend(foreseen.notes.iter().cloned());
        self.sheet.cost_of_nodes = foreseen.cost;
        let call = foreseen.call.clone();
        Self { call, reservation: None, work: Work::Plan(Arc::new(foreseen)), ..self }
    }

    /// What a person would say yes to.
    pub fn shown(&self) -> Shown {
        let mut shown = self.sheet.shown(&self.call);
        if let (Work::Plan(foreseen), Some(figures)) = (&self.work, &mut shown.figures) {
            figures.amounts.extend(foreseen.amounts.clone());
        }
        shown
    }
}

/// It may go out, once it has any approval that it needs.
#[derive(Clone)]
pub struct Cleared {
    pub draft: Draft,
    pub approval: Option<Approval>,
}

#[derive(Clone)]
pub struct Approval {
    pub shown: Shown,
    pub why: Text,
}

#[derive(Clone)]
pub struct Stopped {
    pub reason: Reason,
    /// As far as it got.
    pub sheet: Option<Box<Worksheet>>,
}

impl Stopped {
    pub fn outcome(&self) -> Outcome {
        if matches!(self.reason, Reason::NeedsInput { .. }) {
            return Outcome::NeedsInput;
        }
        Outcome::Blocked
    }
}

impl From<Reason> for Stopped {
    fn from(reason: Reason) -> Self {
        Self { reason, sheet: None }
    }
}

impl Worksheet {
    /// For inputs that were fixed earlier.
    pub fn of(skill: Offer, inputs: Fields, mut scope: Fields) -> Self {
        scope.insert("inputs".to_owned(), inputs.clone().into());
        let (arithmetic, unanchored) = Default::default();
        Self { skill, inputs, scope, arithmetic, unanchored, cost_of_nodes: None }
    }

    /// The quantities that were worked out: inputs, and estimates that its summary shows.
    pub fn amounts(&self) -> Fields {
        let Ok(contract) = self.skill.contract() else { return Fields::new() };
        let estimates = contract.estimates().filter_map(|name| self.scope.get_key_value(name));
        let inputs = contract.inputs.iter().filter(|input| contract.is_amount(input));
        let inputs = inputs.filter_map(|input| self.inputs.get_key_value(&input.name));
        let amounts = estimates.filter(|(_, amount)| amount.is_number()).chain(inputs);
        amounts.map(|(name, amount)| (name.clone(), amount.clone())).collect()
    }

    fn shown(&self, call: &PlannedCall) -> Shown {
        let skill = &self.skill.entry.digest;
        let mut parts = vec![json!(skill), json!(call)];
        // Later steps may send inputs that the first does not.
        if self.skill.contract().is_ok_and(|contract| contract.steps().len() > 1) {
            parts.push(self.inputs.clone().into());
        }
        let skill = skill[skill.len().saturating_sub(12)..].to_owned();
        let figures = Figures { skill, amounts: self.amounts(), cost: self.cost().ok() };
        Shown { digest: digest(&parts.into()), figures: Some(figures) }
    }

    pub fn stop(self, reason: Reason) -> Stopped {
        Stopped { reason, sheet: Some(Box::new(self)) }
    }
}

pub fn digest(value: &Value) -> String {
    hex::encode(Sha256::digest(value.to_string()))
}

/// `value` with only the fields that are read, at any depth.
fn keep(value: &Value, is_read: &dyn Fn(&str) -> bool) -> Value {
    match value {
        Value::Object(fields) => (fields.iter().filter(|(name, _)| is_read(name)))
            .map(|(name, value)| (name.clone(), keep(value, is_read)))
            .collect(),
        Value::Array(items) => items.iter().map(|item| keep(item, is_read)).collect(),
        other => other.clone(),
    }
}
