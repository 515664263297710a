//! What the console holds of the engine's answers.

use super::list::{List, Nav, Row, Searchable, Slot};
use super::look::{labels, names};
use super::view::Pane;
use crate::domain::protocol::*;

#[derive(Default)]
pub struct Data {
    pub status: Slot<ask::Status>,
    pub labels: Slot<ask::Labels>,
    pub stages: Slot<ask::Stages>,
    pub alerts: List<Alert>,
    /// For the alerts in sight.
    pub outlooks: Slot<ask::Outlooks>,
    pub newest_run: Slot<ask::Runs>,
    pub overview: Slot<ask::Overview>,
    pub causes: List<Cause>,
    pub candidates: Slot<ask::Candidates>,
    pub neighbourhood: Slot<ask::Neighbourhood>,
    pub trace: Slot<ask::Trace>,
    pub plan: Slot<ask::PlanOf>,
    pub traced_run: Slot<ask::Runs>,
    pub calls: List<CallRecord>,
    pub queue: List<Waiting>,
    pub runs: List<RunRecord>,
    pub orders: List<OrderRecord>,
    pub bindings: List<BindingRow>,
    pub history: List<BindingChange>,
    pub skills: List<SkillSummary>,
    pub skill: Slot<ask::Skill>,
    pub network: List<Element>,
    pub snapshots: List<SnapshotSummary>,
    pub differences: Slot<ask::Differences>,
    pub audit: List<AuditEntry>,
}

macro_rules! nav_of {
    ($data:ident, $pane:ident, $($borrow:tt)+) => {
        match $pane {
            Pane::Alerts => Some($($borrow)+ $data.alerts.nav),
            Pane::Calls => Some($($borrow)+ $data.calls.nav),
            Pane::Queue => Some($($borrow)+ $data.queue.nav),
            Pane::Runs => Some($($borrow)+ $data.runs.nav),
            Pane::Orders => Some($($borrow)+ $data.orders.nav),
            Pane::Bindings => Some($($borrow)+ $data.bindings.nav),
            Pane::History => Some($($borrow)+ $data.history.nav),
            Pane::Skills => Some($($borrow)+ $data.skills.nav),
            Pane::Network => Some($($borrow)+ $data.network.nav),
            Pane::Snapshots => Some($($borrow)+ $data.snapshots.nav),
            Pane::Audit => Some($($borrow)+ $data.audit.nav),
            Pane::Causes => Some($($borrow)+ $data.causes.nav),
            _ => None,
        }
    };
}

impl Data {
    pub fn new() -> Self {
        Self { queue: List::steady(), ..Self::default() }
    }

    pub fn nav(&self, pane: Pane) -> Option<&Nav> {
        nav_of!(self, pane, &)
    }

    pub fn nav_mut(&mut self, pane: Pane) -> Option<&mut Nav> {
        nav_of!(self, pane, &mut)
    }
}

/// A row of the network view.
#[derive(Clone, PartialEq)]
pub enum Element {
    /// With the relations that touch it.
    Type(ObjectTypeSummary, Vec<RelationSummary>),
    Relation(RelationSummary),
    Rule(RuleSummary),
}

impl Element {
    pub fn all(network: NetworkSummary) -> Vec<Self> {
        let touching = |id: &str| {
            let relations = network.relations.iter();
            relations.filter(|link| link.source == id || link.target == id).cloned().collect()
        };
        let types =
            network.object_types.iter().map(|kind| Self::Type(kind.clone(), touching(&kind.id)));
        let relations = network.relations.iter().cloned().map(Self::Relation);
        types.chain(relations).chain(network.rules.iter().cloned().map(Self::Rule)).collect()
    }

    pub fn id(&self) -> &str {
        match self {
            Self::Type(kind, _) => &kind.id,
            Self::Relation(relation) => &relation.id,
            Self::Rule(rule) => &rule.id,
        }
    }
}

impl Row for Element {
    fn is(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other) && self.id() == other.id()
    }
}

macro_rules! rows {
    ($($kind:ty: by $id:ident, newest first $newest:literal;)+) => {$(
        impl Row for $kind {
            const NEWEST_FIRST: bool = $newest;

            fn is(&self, other: &Self) -> bool {
                self.$id == other.$id
            }
        }
    )+};
}

rows! {
    Alert: by id, newest first false;
    OrderRecord: by id, newest first false;
    Cause: by why, newest first false;
    BindingRow: by key, newest first false;
    SkillSummary: by skill, newest first false;
    RunRecord: by run, newest first true;
    CallRecord: by id, newest first true;
    BindingChange: by change, newest first true;
    SnapshotSummary: by snapshot, newest first true;
    AuditEntry: by id, newest first true;
}

impl Row for Waiting {
    const NEWEST_FIRST: bool = true;

    fn is(&self, other: &Self) -> bool {
        let run = |row: &Self| row.run.as_ref().map(|run| run.run);
        run(self) == run(other) && self.target() == other.target()
    }
}

impl Searchable for Waiting {
    fn words(&self) -> String {
        let run = self.run.as_ref().map(RunRecord::words).unwrap_or_default();
        let name = self.alert.as_ref().map_or("", |alert| &alert.name);
        let attention = self.attention().map(|why| format!("{why} {}", labels::attention(why)));
        format!("{} {name} {} {run}", self.target().key, attention.unwrap_or_default())
    }

    fn field(&self, name: &str) -> Option<String> {
        match name {
            "key" => Some(self.target().key),
            "attention" => Some(self.attention().map_or("", Attention::as_str).to_owned()),
            "owner" => Some(self.alert.iter().filter_map(|alert| alert.owner.clone()).collect()),
            _ => self.run.as_ref()?.field(name),
        }
    }
}

impl Searchable for Cause {
    fn words(&self) -> String {
        self.why.to_string()
    }
}

impl Searchable for Element {
    fn words(&self) -> String {
        self.id().to_owned()
    }
}

impl Searchable for SkillSummary {
    fn words(&self) -> String {
        format!("{} {} {}", self.skill, self.state, self.description)
    }
}

impl Searchable for RunRecord {
    fn words(&self) -> String {
        let skill = self.skill.as_deref().unwrap_or_default();
        let Self { run, key, outcome, actor, reason, .. } = self;
        let (label, result) = (labels::outcome(*outcome), names::result(self, ""));
        let summary = names::summary(&self.quote);
        format!("{run} {key} {skill} {outcome} {label} {actor} {reason} {summary} {result}")
    }

    fn field(&self, name: &str) -> Option<String> {
        match name {
            "run" => Some(self.run.to_string()),
            "key" => Some(self.key.clone()),
            "skill" | "route" => Some(self.skill.clone().unwrap_or_default()),
            "outcome" | "stage" => Some(self.outcome.to_string()),
            "by" => Some(self.actor.clone()),
            _ => None,
        }
    }
}

impl Searchable for CallRecord {
    fn words(&self) -> String {
        let Self { key, backend, path, state, body, reply, quote, .. } = self;
        format!("{key} {backend} {path} {state} {body} {reply} {}", names::summary(quote))
    }

    fn field(&self, name: &str) -> Option<String> {
        match name {
            "key" => Some(self.key.clone()),
            "backend" => Some(self.backend.clone()),
            "state" => Some(self.state.to_string()),
            _ => None,
        }
    }
}

impl Searchable for BindingChange {
    fn words(&self) -> String {
        let rows: Vec<String> =
            self.rows.iter().map(|row| format!("{} {}", row.key, row.after.join(" "))).collect();
        format!("{} {} {}", self.actor, self.reason.as_deref().unwrap_or_default(), rows.join(" "))
    }
}

impl Searchable for SnapshotSummary {
    fn words(&self) -> String {
        format!("{} {}", self.snapshot, self.actor)
    }
}

impl Searchable for AuditEntry {
    fn words(&self) -> String {
        let reason = self.reason.as_deref().unwrap_or_default();
        format!("{} {} {} {} {reason}", self.actor, self.action, self.subject, self.detail)
    }
}
