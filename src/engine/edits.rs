//! What an edit changes in the rules and budgets that are in force, and its entries in the audit log.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::config::{Config, Written};
use crate::data::graph;
use crate::data::store::audit::{self, NewEntry};
use crate::data::store::{self, Store, Tx};
use crate::domain::bkn::Network;
use crate::routing::alert::{self, ChangedRows, Shift};
use crate::routing::forecast::Update;
use crate::routing::workspace::Workspace;

/// The setting that holds the [`Wording`] of the definition in force.
const WORDING: &str = "definition_wording";

/// Each key that is set, with its text.
type Settings = BTreeMap<String, String>;

/// The rules and budgets as they are written, by id.
#[derive(Serialize, Deserialize)]
pub struct Wording {
    pub rules: BTreeMap<String, Settings>,
    budgets: BTreeMap<String, Settings>,
}

impl Wording {
    pub fn of(config: &Config, network: &Network) -> Self {
        let text = |written: &Option<Written>| written.as_ref().map(|written| written.text.clone());
        let span = |span: Option<_>| span.map(|span| humantime::format_duration(span).to_string());
        let rules = config.alerts.iter().map(|rule| {
            let keys = [
                ("object_type", Some(rule.object_type.text.clone())),
                ("when", Some(rule.when.text.clone())),
                ("severity", text(&rule.severity)),
                ("level", text(&rule.level)),
                ("threshold", text(&rule.threshold)),
                ("choose", text(&rule.choose)),
                ("hold", span(rule.hold)),
                ("overdue", span(rule.overdue)),
            ];
            (rule.id.clone(), settings(keys))
        });
        let triggers = network.triggers.iter().map(|trigger| {
            let keys = [
                ("object_type", Some(trigger.object_type.clone())),
                ("when", Some(trigger.condition.to_string())),
                ("severity", Some(trigger.severity.to_string())),
                ("requires_approval", Some(trigger.requires_approval.to_string())),
            ];
            (trigger.id.clone(), settings(keys))
        });
        let budgets = config.budgets.iter().map(|budget| {
            let keys = [
                ("limit", Some(budget.limit.normalize().to_string())),
                ("per", Some(budget.per.to_string())),
                ("backend", text(&budget.backend)),
                ("skill", text(&budget.skill)),
                ("each", text(&budget.each)),
            ];
            (budget.id.clone(), settings(keys))
        });
        Self { rules: rules.chain(triggers).collect(), budgets: budgets.collect() }
    }

    /// None for a state that has not recorded one yet.
    pub async fn in_force(store: &Store) -> Result<Option<Self>> {
        let stored = store::setting(store, WORDING).await?;
        Ok(stored.map(|text| serde_json::from_str(&text)).transpose()?)
    }

    pub async fn save(&self, tx: &mut Tx) -> Result<()> {
        tx.set(WORDING, &serde_json::to_string(self)?).await
    }

    /// The ids of the rules that were added, changed or removed since `earlier`.
    pub fn edited_rules(&self, earlier: &Self) -> Vec<String> {
        differences(&earlier.rules, &self.rules).map(|(id, _)| id.clone()).collect()
    }
}

fn settings<const N: usize>(keys: [(&str, Option<String>); N]) -> Settings {
    let set = keys.into_iter().filter_map(|(key, text)| Some((key, text?)));
    set.map(|(key, text)| (key.to_owned(), text.trim().to_owned())).collect()
}

/// Each id whose settings differ, and how.
fn differences<'w>(
    before: &'w BTreeMap<String, Settings>,
    after: &'w BTreeMap<String, Settings>,
) -> impl Iterator<Item = (&'w String, String)> {
    let ids: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
    ids.into_iter().filter(|id| before.get(*id) != after.get(*id)).map(|id| {
        let (old, new) = (before.get(id), after.get(id));
        let keys: BTreeSet<&String> = old.into_iter().chain(new).flat_map(Settings::keys).collect();
        let change = |key: &String| {
            let [old, new] = [old, new].map(|side| side?.get(key).map(String::as_str));
            let none = "(none)";
            (old != new)
                .then(|| format!("{key}: {} → {}", old.unwrap_or(none), new.unwrap_or(none)))
        };
        let whole = |word: &str, settings: &Settings| {
            let keys = settings.iter().map(|(key, text)| format!("; {key}: {text}"));
            format!("{word}{}", keys.collect::<String>())
        };
        match (old, new) {
            (None, Some(new)) => (id, whole("added", new)),
            (Some(old), None) => (id, whole("removed", old)),
            _ => (id, keys.into_iter().filter_map(change).collect::<Vec<_>>().join("; ")),
        }
    })
}

/// What the workspace's rules would make of the latest snapshot, by rule. None if no snapshot has
/// the columns that they read.
pub async fn shifts(workspace: &Workspace) -> Result<Option<BTreeMap<String, Shift>>> {
    let latest = graph::latest(&workspace.store).await?;
    let Some(snapshot) = latest.filter(|snapshot| workspace.fits(snapshot)) else {
        return Ok(None);
    };
    let (mut view, no_rows) = (workspace.view(snapshot.version), ChangedRows::default());
    // The projection may have been edited too. This works it out, and stores nothing.
    Box::pin(Update::work_out(workspace, &mut view, Some(&no_rows), &HashMap::new())).await?;
    let findings = alert::evaluate(&view, &workspace.rules, &|_| {}).await?;
    findings.shifts(&workspace.store).await.map(Some)
}

/// The audit log's account of an edit, each entry as its action, subject and detail.
pub struct Account(Vec<(&'static str, String, String)>);

impl Account {
    /// For a definition that is about to replace the one in force.
    pub async fn of(workspace: &Workspace, wording: &Wording) -> Result<Self> {
        let mut entries = Vec::new();
        if let Some(earlier) = Wording::in_force(&workspace.store).await? {
            let edited = Vec::from_iter(differences(&earlier.rules, &wording.rules));
            let mut shifts = if edited.is_empty() { None } else { shifts(workspace).await? };
            for (id, mut detail) in edited {
                if let Some(shifts) = &mut shifts {
                    let shift = shifts.remove(id).unwrap_or_default();
                    detail = format!("alerts: {} → {}; {detail}", shift.before, shift.after());
                }
                entries.push(("rule_edit", id.clone(), detail));
            }
            let budgets = differences(&earlier.budgets, &wording.budgets);
            entries.extend(budgets.map(|(id, detail)| ("budget_edit", id.clone(), detail)));
        }
        if entries.is_empty() {
            let detail = format!("definition {} is in force", workspace.meaning);
            entries.push(("definition_edit", "workspace".to_owned(), detail));
        }
        Ok(Self(entries))
    }

    pub async fn record(self, tx: &mut Tx, actor: &str) -> Result<()> {
        let entry = |(action, subject, detail)| NewEntry {
            actor,
            action,
            subject,
            detail,
            ..NewEntry::default()
        };
        audit::record_all(tx, self.0.into_iter().map(entry).collect()).await
    }
}
