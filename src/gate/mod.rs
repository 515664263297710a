//! Judges a proposal by the facts, whoever makes it. It has no I/O and no clock.
//!
//! A proposal goes through [`candidate`], [`fill`], [`Worksheet::take_prepared`] if its skill has a
//! `prepare` script, [`Worksheet::draft`], and [`judge`]. Each stage has its own type.

mod approval;
mod call;
mod candidates;
mod follow;
mod inputs;
mod quote;
mod slots;
mod steps;

use std::sync::Arc;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::bkn::ObjectType;
use crate::ledger::Reservation;
use crate::protocol::{Fields, Outcome, PlannedCall, Reason};
use crate::skill::{Contract, Entry, Loaded};
use crate::words::Text;

pub use approval::{differences, fall_in_need, grounds, judge, judge_node, reads};
pub use candidates::{UNMET, Warrant, candidate, permit, plan_stands, prospect, qualify};
pub use follow::{Sent, follow, scope_then};
pub use inputs::fill;
pub use quote::{DECIMALS, Group};
pub use steps::{NO_REFERENCE_YET, Steps};

/// What is true of one instance, in one snapshot.
pub struct Facts<'f> {
    pub key: String,
    pub snapshot: i64,
    /// A snapshot taken for another network would show today's new properties as blank.
    pub fits_network: bool,
    /// None if it is not in the data.
    pub object_type: Option<&'f ObjectType>,
    /// What the contracts in question may read.
    pub scope: Fields,
    pub bound: Vec<String>,
    /// The rules of its unresolved alerts.
    pub rules: Vec<String>,
    /// One of those, under which every action needs approval.
    pub strict_rule: Option<String>,
    /// A rule or another system has raised an alert, and it is not snoozed.
    pub is_awake: bool,
    /// The current versions of the skills in question.
    pub skills: Vec<Offer>,
}

/// What a judgement rests on, kept to tell later whether it still stands.
pub struct Basis {
    pub snapshot: i64,
    pub entries: Vec<Entry>,
    scope: Fields,
    bound: Vec<String>,
    rules: Vec<String>,
}

impl Facts<'_> {
    pub fn basis(&self) -> Basis {
        Basis {
            snapshot: self.snapshot,
            entries: self.skills.iter().map(|offer| offer.entry.clone()).collect(),
            scope: self.scope.clone(),
            bound: self.bound.clone(),
            rules: self.rules.clone(),
        }
    }
}

impl Basis {
    /// Whether the gate would see in this what it saw in the `other`.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.scope, &self.bound, &self.rules, &self.entries)
            == (&other.scope, &other.bound, &other.rules, &other.entries)
    }
}

/// A version of a skill, as it is on this machine.
#[derive(Clone)]
pub struct Offer {
    pub entry: Entry,
    pub loaded: Arc<Loaded>,
    /// Why it cannot run here.
    pub unusable: Option<Text>,
}

impl Offer {
    pub fn contract(&self) -> Result<&Contract, Text> {
        match (&self.unusable, &self.loaded.skill.contract) {
            (None, Some(contract)) => Ok(contract),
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
    /// The fingerprint of the preview that a person confirmed.
    #[serde(skip)]
    pub expect: Option<String>,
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
    /// A person has approved it, on these grounds.
    Approver(String),
}

impl Proposal {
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
}

impl Draft {
    /// The method of a call whose body lists the calls of a plan.
    pub const PLAN: &str = "PLAN";

    pub fn is_plan(&self) -> bool {
        self.call.method == Self::PLAN
    }

    /// Covers the skill's bytes and the call: what a preview shows.
    pub fn fingerprint(&self) -> String {
        let mut shown = vec![json!(self.sheet.skill.entry.digest), json!(self.call)];
        // Later steps may send inputs that the first does not.
        if self.sheet.skill.contract().is_ok_and(|contract| contract.steps().len() > 1) {
            shown.push(self.sheet.inputs.clone().into());
        }
        digest(&shown.into())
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
    /// Covers all that the approval is for.
    pub fingerprint: String,
    pub why: Text,
}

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

    pub fn stop(self, reason: Reason) -> Stopped {
        Stopped { reason, sheet: Some(Box::new(self)) }
    }
}

fn digest(value: &Value) -> String {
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
