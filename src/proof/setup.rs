//! What stays the same throughout one world: the skill, the shape of its action, and the backend.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use serde_json::json;

use super::world::World;
use crate::bkn::Network;
use crate::config::Vars;
use crate::gate::{Facts, Offer};
use crate::protocol::SkillState;
use crate::skill::{Entry, Loaded, Package, Skill};

pub const KEY_LIFETIME: Duration = Duration::from_hours(24);
pub const LOOKUP_AFTER: Duration = Duration::from_mins(1);
/// These three repeat the contract, for judging what the backend holds.
pub const MOST_UNAPPROVED: i64 = 100;
pub const MOST_ORDERED: i64 = 1000;
pub const MOST_RESERVED: i64 = 1100;

const CONTRACT: &str = r#"
object_type: material
let: {need: material.safety_stock - material.current_stock}
requires: [{check: need > 0, else: Nothing is short.}]
inputs:
  sku: {type: string, from: material.sku}
  qty: {type: integer, from: need, min: 1, max: 1000, editable: true}
reserves: {object_type: material, key: '"spare"', amount: inputs.qty, limit: 1100 - material.on_order}
run: {http: {backend: erp, method: POST, path: /order}}
approval: inputs.qty > 100
cost: inputs.qty
"#;

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub shape: Shape,
    pub is_idempotent: bool,
    pub fault: Option<OldFault>,
    /// What people may type for a quantity.
    pub quantities: &'static [i64],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Call,
    /// Two calls in one part.
    Script,
    /// Two parts of one call each.
    Plan,
    /// One call, shared by the runs that one worker has at the gate.
    Group,
    /// Two calls that can be looked up, shared in the same way.
    Steps,
}

impl Shape {
    pub const ALL: [Self; 5] = [Self::Call, Self::Script, Self::Plan, Self::Group, Self::Steps];

    pub fn is_shared(self) -> bool {
        matches!(self, Self::Group | Self::Steps)
    }

    pub fn calls(self) -> usize {
        if matches!(self, Self::Call | Self::Group) { 1 } else { 2 }
    }
}

/// Each changes what goes into the ledger, or what comes out, to what a faulty release did.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OldFault {
    /// A 409 counts as a refusal.
    ConflictIsRefusal,
    /// "Not done" for one call fails the whole run, though an earlier call was accepted.
    SettlingForgetsAccepted,
    /// A retry is not put to the gate.
    RetrySkipsGate,
    /// A call in doubt is sent again, however old its key is.
    KeysNeverExpire,
    /// Whoever set a quantity may approve it.
    AuthorApproves,
    /// An alert opens again on data that does not show its order yet.
    ReopensUnseen,
    /// A call in doubt gives its cost back to the budget.
    RefundsDoubt,
    /// A shared call in doubt holds its first line alone.
    FreesOtherLines,
    /// "Not found" counts while the call is still on its way.
    LooksTooSoon,
}

impl OldFault {
    /// Each with a setup in which it can show, and the promise that it breaks.
    pub fn all() -> [(Setup, &'static str); 9] {
        let setup = |shape, is_idempotent, fault| Setup {
            shape,
            is_idempotent,
            fault: Some(fault),
            quantities: &[500],
        };
        [
            (setup(Shape::Call, false, Self::ConflictIsRefusal), "nothing twice"),
            (setup(Shape::Script, false, Self::SettlingForgetsAccepted), "nothing twice"),
            (setup(Shape::Plan, false, Self::RetrySkipsGate), "nothing out of bounds"),
            (setup(Shape::Call, true, Self::KeysNeverExpire), "nothing twice"),
            (setup(Shape::Call, false, Self::AuthorApproves), "nothing out of bounds"),
            (setup(Shape::Call, false, Self::ReopensUnseen), "nothing twice"),
            (setup(Shape::Call, false, Self::RefundsDoubt), "never over budget"),
            (setup(Shape::Group, false, Self::FreesOtherLines), "nothing twice"),
            (setup(Shape::Steps, false, Self::LooksTooSoon), "nothing twice"),
        ]
    }
}

static DEFINITION: LazyLock<(Network, Arc<Loaded>)> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    crate::demo::workspace::write(folder.path()).unwrap();
    let mut problems = Vec::new();
    let network = Network::load(folder.path(), &Vars::default(), &mut problems);
    let mut package = Package::default();
    package.insert("SKILL.md".into(), "---\nname: order\ndescription: Orders.\n---\n".into());
    package.insert("assets/contract.yaml".into(), CONTRACT.into());
    let skill = Skill::read(package, "order", &network, &Vars::default(), &mut problems).unwrap();
    assert!(skill.contract.is_some(), "{problems:?}");
    (network, Arc::new(Loaded { skill, errors: Vec::new() }))
});

pub fn facts(world: &World, case: i64) -> Facts<'static> {
    let (network, loaded) = &*DEFINITION;
    let entry = Entry {
        id: "order".into(),
        state: if world.is_published { SkillState::Published } else { SkillState::Retired },
        number: 1,
        version: "v1".into(),
        digest: String::new(),
        description: String::new(),
        object_type: None,
        folder: String::new(),
    };
    let key = format!("P{case}");
    let on_order: i64 = world.in_data.values().sum();
    let material =
        json!({"sku": key, "current_stock": 30, "safety_stock": 80, "on_order": on_order});
    let scope = json!({"material": material});
    Facts {
        key,
        snapshot: 1,
        fits_network: true,
        object_type: network.object_type("material").ok(),
        scope: serde_json::from_value(scope).unwrap(),
        bound: if world.is_bound { vec!["order".into()] } else { Vec::new() },
        rules: Vec::new(),
        strict_rule: None,
        is_awake: true,
        skills: vec![Offer { entry, loaded: loaded.clone(), unusable: None }],
    }
}
