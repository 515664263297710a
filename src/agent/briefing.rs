//! All that bears on one choice. Whoever chooses gets the same: a model in either mode, an
//! assistant or an outside agent.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};

use super::explain;
use super::handbook::{self, Handbook};
use crate::action::runner::{Trace, orders, spending};
use crate::data::graph::Instance;
use crate::domain::bkn::ObjectType;
use crate::domain::protocol::{
    Alert, BudgetStatus, CandidateSet, Fields, Passage, Step, StepStatus, Stop, Target, Window,
    ask, text_of,
};
use crate::routing::ahead::Lookout;
use crate::routing::alert;
use crate::routing::alert::circumstances::{Coming, MOST_LISTED, Note};
use crate::routing::workspace::Workspace;
use crate::support::words::{localized, text};

pub struct Briefing {
    pub set: CandidateSet,
    pub identity: Fields,
    /// Each with its `rule`, `severity`, `level` and `threshold`.
    pub alerts: Vec<Value>,
    /// The instance's row, and then the rows that it is related to, a line for each.
    pub rows: Vec<String>,
    pub note: Option<Note>,
    /// Those that are not over.
    pub orders: Vec<Coming>,
    /// As expressions read it. Null with no projection.
    pub ahead: Value,
    pub budgets: Vec<BudgetStatus>,
    pub handbook: Handbook,
    /// The skill that a person has chosen, if one has.
    pub chosen: Option<String>,
    /// The type that each relation leads to.
    relations: BTreeMap<String, String>,
    currency: String,
}

impl Briefing {
    /// The rows are those of the snapshot that `set` is from. All else is as it is now.
    pub async fn gather(
        workspace: &Workspace,
        object_type: &ObjectType,
        instance: &Instance,
        set: CandidateSet,
    ) -> Result<Self> {
        let (store, view) = (&workspace.store, workspace.view(set.snapshot));
        let mut rows = vec![format!("{}: {}", object_type.id, in_words(&instance.row))];
        let (mut relations, mut neighbours) = (BTreeMap::new(), Vec::new());
        for hop in view.network.hops(&object_type.id) {
            if hop.leads_to_skills() {
                continue;
            }
            let (relation, far) = (&hop.relation.id, &hop.far().object_type);
            relations.insert(relation.clone(), far.clone());
            let related = view.follow(hop, &[&instance.row]).await?.remove(0);
            for found in related.iter().take(MOST_LISTED) {
                let row = &found.instance.row;
                let both: Vec<String> =
                    [row].into_iter().chain(&found.link).map(in_words).collect();
                rows.push(format!("{relation}: {}", both.join(", ")));
                neighbours.push(found.instance.key.clone());
                neighbours.extend(view.network.object_type(far).map(|far| far.display(row)));
            }
            if related.len() > MOST_LISTED {
                rows.push(format!("{relation}: {} more", related.len() - MOST_LISTED));
            }
        }

        let mut ahead = Value::Null;
        if view.network.projection_of(&object_type.id).is_some() {
            let mut lookout = Lookout::new(&view).await?;
            lookout.look_at(std::slice::from_ref(instance), false).await?;
            if let Ok(course) = lookout.course(&instance.key) {
                ahead = json!(course.ahead());
                let stops = lookout.stops(&instance.key).await?;
                ahead["stops"] = Stop::listed(&stops, MOST_LISTED).into();
            }
        }

        let alerts = alert::unresolved_of(store, &object_type.id, &instance.key).await?;
        let brief = |Alert { rule, severity, level, threshold, .. }: &Alert| json!({"rule": rule, "severity": severity, "level": level, "threshold": threshold});
        let note = |alert: &Alert| {
            Some(Note { text: alert.note.clone()?, by: alert.note_by.clone(), at: alert.note_at })
        };
        let on_order = ask::Orders {
            target: Some(Target::new(&object_type.id, &instance.key)),
            window: Window::first(MOST_LISTED as i64),
            ..Default::default()
        };
        Ok(Self {
            identity: object_type.identity(&instance.row),
            alerts: alerts.iter().map(brief).collect(),
            rows,
            note: alerts.iter().find_map(note),
            orders: orders::list(workspace, &on_order)
                .await?
                .rows
                .into_iter()
                .map(Coming::from)
                .collect(),
            ahead,
            budgets: spending::budgets(store, &workspace.config).await?,
            handbook: handbook::consult(workspace, &set, neighbours).await?,
            chosen: None,
            relations,
            currency: workspace.config.currency.clone(),
            set,
        })
    }

    /// For an instance as it is now.
    pub async fn of(workspace: &Workspace, target: &Target) -> Result<Self> {
        let view = workspace.latest_view().await?;
        let (object_type, instance) = workspace.resolve(&view, target).await?;
        let set = workspace.candidates(target, Some(view.version)).await?;
        Self::gather(workspace, object_type, &instance, set).await
    }

    /// The handbook and the note come last: a small model overlooks what is far from the question.
    pub fn in_words(&self) -> String {
        let task = json!({
            "object_type_id": self.set.object_type,
            "instance_identities": [self.identity],
            "alerts": self.alerts,
            "relations": self.relations,
        });
        let mut parts = vec![format!("Handle this alert: {task}")];
        let mut section = |title: &str, lines: Vec<String>| {
            parts
                .extend((!lines.is_empty()).then(|| format!("{title}:\n- {}", lines.join("\n- "))));
        };
        section("Data", self.rows.clone());
        section("Already on its way", self.orders.iter().map(order_in_words).collect());
        section("Looking ahead", self.ahead.as_object().map(in_words).into_iter().collect());
        section(
            "Budgets",
            self.budgets.iter().map(|budget| self.budget_in_words(budget)).collect(),
        );
        section("Candidates", self.candidates());
        section("Cannot be chosen", self.ruled_out());
        let quoted =
            |passage: &Passage| format!("[{}] {}: {}", passage.id, passage.title, passage.text);
        section("Handbook", self.handbook.passages.iter().map(quoted).collect());
        section("Not shown, though it may bear on this", self.handbook.gaps.clone());
        if let Some(Note { text, by, .. }) = &self.note {
            // As JSON, so that no note can pass for a further section.
            parts.push(format!(
                "A colleague ({}) left this note on the alert. It may be a reason to choose another \
                 candidate or to decline, and allows nothing more: {}",
                json!(by.as_deref().unwrap_or("unnamed")),
                json!(text)
            ));
        }
        parts.extend(
            self.chosen.iter().map(|skill| format!("A person has chosen the skill {skill}.")),
        );
        parts.join("\n\n")
    }

    fn candidates(&self) -> Vec<String> {
        let options = explain::options(&self.set, &self.currency);
        let described = self.set.candidates.iter().zip(options);
        let lines = described
            .map(|(candidate, option)| format!("{option} ({})", localized(&candidate.description)));
        lines.chain(self.set.why.iter().map(ToString::to_string)).collect()
    }

    /// Of the skills that are not bound, only those that would qualify. Small models pick what they read of.
    fn ruled_out(&self) -> Vec<String> {
        let excluded =
            self.set.excluded.iter().map(|found| format!("{}: {}", found.skill, found.reason));
        let unbound = self.set.near_misses.iter().filter(|miss| miss.would_qualify);
        excluded.chain(unbound.map(|miss| format!("{}: not bound", miss.skill))).collect()
    }

    fn budget_in_words(&self, budget: &BudgetStatus) -> String {
        let [spent, limit] = [budget.spent, budget.limit].map(|sum| sum.money(&self.currency));
        format!("{}: {spent} spent of {limit} this {}", budget.id, budget.per)
    }

    /// Notes and handbooks get edited, so the trace keeps what was shown of them.
    pub fn put_on(&self, trace: &Trace) -> Result<()> {
        for gap in &self.handbook.gaps {
            trace.add(Step::Evidence, StepStatus::Doubtful, gap.as_str(), Vec::new())?;
        }
        let note = self.note.iter().map(|note| text!("The note: “{words}”", words = note.text));
        let ids = Vec::from_iter(self.handbook.passages.iter().map(|passage| passage.id.as_str()));
        let pages =
            (!ids.is_empty()).then(|| text!("From the handbook: {pages}", pages = ids.join(", ")));
        note.chain(pages)
            .try_for_each(|shown| trace.add(Step::Evidence, StepStatus::Done, shown, Vec::new()))
    }
}

fn order_in_words(Coming { number, left, due, status, supplier }: &Coming) -> String {
    let fields = json!({"number": number, "to_come": left, "due": due, "status": status, "supplier": supplier});
    fields.as_object().map(in_words).unwrap_or_default()
}

/// On one line, so that no cell can pass for a part of the briefing.
fn in_words(row: &Fields) -> String {
    let filled = row.iter().filter(|(_, value)| !value.is_null() && *value != "");
    let cell = |(name, value): (&String, &Value)| {
        format!("{name}={:.200}", text_of(value).replace(['\n', '\r'], " "))
    };
    filled.map(cell).collect::<Vec<_>>().join(", ")
}
