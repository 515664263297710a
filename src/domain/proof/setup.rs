//! What stays the same throughout one world: the skill, the shape of its action, and the backend.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::world::Trouble;
use crate::config::Vars;
use crate::domain::bkn::{Network, ObjectType};
use crate::domain::gate::Offer;
use crate::domain::protocol::SkillState;
use crate::domain::skill::{Entry, Loaded, Package, Skill};

pub const KEY_LIFETIME: Duration = Duration::from_hours(24);
/// These three repeat the contract, for judging what the backend holds.
pub const MOST_UNAPPROVED: i64 = 100;
pub const MOST_ORDERED: i64 = 1000;
pub const MOST_RESERVED: i64 = 1100;

const CONTRACT: &str = r#"
object_type: material
let: {need: material.safety_stock - material.current_stock}
cancel: {http: {backend: erp, path: /cancel, body: '{lines: [inputs], order: order.number}'}}
requires: [{check: need > 0, else: Nothing is short.}]
inputs:
  sku: {type: string, from: material.sku}
  qty: {type: integer, from: need, min: 1, max: 1000, editable: true}
reserves: {object_type: material, key: '"spare"', amount: inputs.qty, limit: 1100 - material.on_order}
approval: inputs.qty > 100
cost: inputs.qty
"#;
const ONE_CALL: &str = "run: {http: {backend: erp, path: /0, body: '{lines: [inputs]}'}}";
const SCRIPT: &str = "run: {script: [python3, order.py], backend: erp}";
const GROUP: &str =
    "group: {by: ['1']}\nrun: {http: {backend: erp, path: /0, body: '{lines: lines}'}}";
const STEPS: &str = "
group: {by: ['1']}
run:
  http:
    - {name: a, backend: mes, path: /0, body: '{lines: lines}', lookup: {path: /0, found: len(result) > 0, after: 1m}}
    - {name: b, backend: erp, path: /1, body: '{lines: lines}', lookup: {path: /1, found: len(result) > 0, after: 1m}}
";
/// A plan's second node, which is free.
const CONFIRM: &str = "
object_type: material
inputs: {sku: {type: string, from: material.sku}, qty: {type: integer, default: 1}}
run: {http: {backend: mes, path: /1, body: '{lines: [inputs]}'}}
cost: 0
";

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub shape: Shape,
    pub is_idempotent: bool,
    pub fault: Option<OldFault>,
    /// What each part is short of at first.
    pub need: i64,
    /// What people may type for a quantity.
    pub quantities: &'static [i64],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Call,
    /// Two calls in one part.
    Script,
    /// Two nodes of one call each. The first is a script that orders what a file says.
    Plan,
    /// One call, shared by the runs that one worker has at the gate.
    Group,
    /// Two calls to two backends, which can be looked up, shared in the same way.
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
    /// An approval outlives a file that was swapped.
    ForgetsSwappedFile,
    /// Only the first step's backend has its budget charged.
    ChargesFirstBackendAlone,
    /// A call that a wrong clock stamped ahead counts as long past.
    TrustsWrongClock,
    /// An approved call goes out with no look at the source.
    ApprovesWithoutReading,
    /// A cancellation gives the order's cost back while its call is in doubt.
    RefundsUnsureCancellation,
}

impl OldFault {
    /// Each with a setup in which it can show, and the promise that it breaks.
    pub fn all() -> [(Setup, &'static str); 14] {
        let setup = |shape, is_idempotent, fault| Setup {
            shape,
            is_idempotent,
            fault: Some(fault),
            need: if fault == Self::ApprovesWithoutReading { 150 } else { 50 },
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
            (setup(Shape::Plan, false, Self::ForgetsSwappedFile), "nothing out of bounds"),
            (setup(Shape::Steps, false, Self::ChargesFirstBackendAlone), "never over budget"),
            (setup(Shape::Steps, false, Self::TrustsWrongClock), "nothing twice"),
            (setup(Shape::Call, false, Self::ApprovesWithoutReading), "nothing out of bounds"),
            (setup(Shape::Call, false, Self::RefundsUnsureCancellation), "never over budget"),
        ]
    }
}

impl Setup {
    pub fn of(shape: Shape) -> Self {
        Self { shape, is_idempotent: false, fault: None, need: 50, quantities: &[500] }
    }

    pub fn has(&self, fault: OldFault) -> bool {
        self.fault == Some(fault)
    }

    /// A search for an old fault leaves out troubles that would only make it longer.
    pub fn tries(&self, trouble: Trouble) -> bool {
        use Trouble::*;
        match self.fault {
            None => true,
            Some(OldFault::TrustsWrongClock) => {
                matches!(trouble, ClockIsSetBack | LostLease { .. })
            }
            Some(OldFault::KeysNeverExpire) => matches!(trouble, DayPasses | BadReply { .. }),
            Some(OldFault::ApprovesWithoutReading) => matches!(trouble, NeedChanges { .. }),
            Some(OldFault::RetrySkipsGate) => {
                matches!(trouble, Rebind | BadReply { lands: false, .. })
            }
            Some(OldFault::LooksTooSoon) => matches!(trouble, LostLease { .. }),
            Some(_) => matches!(trouble, BadReply { .. }),
        }
    }

    pub fn order(&self, is_published: bool) -> Offer {
        let run = match self.shape {
            Shape::Call => ONE_CALL,
            Shape::Script | Shape::Plan => SCRIPT,
            Shape::Group => GROUP,
            Shape::Steps => STEPS,
        };
        offer("order", run, is_published)
    }
}

pub fn confirm() -> Offer {
    offer("confirm", CONFIRM, true)
}

static NETWORK: LazyLock<Network> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    crate::demo::workspace::write(folder.path()).unwrap();
    Network::load(folder.path(), &Vars::default(), &mut Vec::new())
});

pub static MATERIAL: LazyLock<Arc<ObjectType>> =
    LazyLock::new(|| Arc::new(NETWORK.object_type("material").unwrap().clone()));

fn load(contract: &str) -> Arc<Loaded> {
    let (mut package, mut problems) = (Package::default(), Vec::new());
    package.insert("SKILL.md".into(), "---\nname: order\ndescription: Orders.\n---\n".into());
    package.insert("order.py".into(), Vec::new());
    package.insert("assets/contract.yaml".into(), contract.into());
    let skill = Skill::read(package, "order", &NETWORK, &Vars::default(), &mut problems).unwrap();
    assert!(skill.contract.is_some(), "{problems:?}");
    Arc::new(Loaded { skill, errors: Vec::new() })
}

fn offer(id: &str, run: &str, is_published: bool) -> Offer {
    static LOADED: LazyLock<HashMap<&str, Arc<Loaded>>> = LazyLock::new(|| {
        let orders =
            [ONE_CALL, SCRIPT, GROUP, STEPS].map(|run| (run, load(&format!("{CONTRACT}{run}"))));
        orders.into_iter().chain([(CONFIRM, load(CONFIRM))]).collect()
    });
    let entry = Entry {
        id: id.into(),
        state: if is_published { SkillState::Published } else { SkillState::Retired },
        number: 1,
        version: "v1".into(),
        digest: String::new(),
        description: String::new(),
        object_type: None,
        folder: String::new(),
    };
    Offer { entry, loaded: LOADED[run].clone(), unusable: None, change: None }
}
