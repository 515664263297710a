//! Puts every instance of a snapshot to the rules. It writes nothing.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use serde_json::{Value, json};

use super::affected::{Affected, ChangedRows};
use super::reconcile::{Identity, STORED, Stored, urgency};
use super::rules::Reading;
use super::{Firing, Reads, Rule, scopes};
use crate::data::graph::{BATCH, Instance, View};
use crate::data::store::{Query, sql};
use crate::domain::bkn::{Network, ObjectType, joined};
use crate::domain::expr::decimal_of;
use crate::domain::protocol::{Amount, Fields, NotEvaluated, Severity, text_of};

#[derive(Default)]
pub struct Findings<'r> {
    pub(super) firing: Vec<(&'r Rule, Subject, Reading)>,
    pub not_evaluated: Vec<NotEvaluated>,
    /// Those of them that the rule can judge in the snapshot before.
    pub(super) lost: Vec<(&'r Rule, Subject)>,
    /// The instances that were judged, unless all were.
    only: Option<Affected>,
    rules: &'r [Rule],
    /// Rules with a schedule: those that are judged now, and those whose alerts stay as they are.
    pub(super) due: Vec<String>,
    pub(super) resting: Vec<String>,
    /// False where a snapshot is judged again, as time has passed or the rules have changed.
    pub is_of_new_data: bool,
}

/// How one rule's alerts would change.
#[derive(Default)]
pub struct Shift {
    /// How many it has now.
    pub before: usize,
    /// The keys for which one would open, and those for which one would resolve.
    pub opens: Vec<String>,
    pub closes: Vec<String>,
    /// How many rows it could not judge.
    pub unjudged: usize,
}

impl Shift {
    pub fn after(&self) -> usize {
        self.before + self.opens.len() - self.closes.len()
    }
}

/// What an alert says about its instance.
pub(super) struct Subject {
    pub key: String,
    pub name: String,
    /// The value that each direct relation joins on, for grouping.
    pub groups: Fields,
}

impl Subject {
    pub fn of(network: &Network, object_type: &ObjectType, instance: &Instance) -> Self {
        let direct = network
            .hops(&object_type.id)
            .into_iter()
            .filter(|hop| hop.outgoing && hop.relation.link.is_none());
        let groups = direct.filter_map(|hop| {
            Some((hop.relation.id.clone(), joined(&instance.row, &hop.near().properties)?.into()))
        });
        Self {
            key: instance.key.clone(),
            name: object_type.display(&instance.row),
            groups: groups.collect(),
        }
    }
}

pub async fn evaluate<'r>(
    view: &View<'_>,
    rules: &'r [Rule],
    advance: &(dyn Fn(u64) + Sync),
) -> Result<Findings<'r>> {
    let (due, resting) = super::actions::scheduled(view.store, view.network).await?;
    let mut findings =
        Findings { rules, due, resting, is_of_new_data: true, ..Findings::default() };
    let mut done = 0;
    for object_type in view
        .network
        .business_types()
        .filter(|found| rules.iter().any(|rule| rule.object_type == found.id))
    {
        let mut page = view.page(&object_type.id, "").await?;
        while let Some(last) = page.last() {
            findings.judge(view, rules, object_type, &page).await?;
            done += page.len() as u64;
            advance(done);
            page = view.page(&object_type.id, &last.key).await?;
        }
    }
    Ok(findings)
}

pub async fn evaluate_some<'r>(
    view: &View<'_>,
    rules: &'r [Rule],
    mut changed: ChangedRows,
) -> Result<Findings<'r>> {
    let is_read = |object_type: &str, relation: &str, property: Option<&str>| {
        let mut readers = rules.iter().filter(|rule| rule.object_type == object_type);
        readers
            .any(|rule| rule.mentions(relation) && property.is_none_or(|name| rule.may_read(name)))
    };
    let affected = changed.affected(view, &is_read).await?;
    let scheduled = view.network.triggers.iter().filter(|trigger| trigger.schedule.is_some());
    let resting = scheduled.map(|trigger| trigger.id.clone()).collect();
    let mut findings = Findings { rules, resting, is_of_new_data: true, ..Findings::default() };
    for (id, keys) in
        affected.iter().filter(|(id, _)| rules.iter().any(|rule| rule.object_type == **id))
    {
        let object_type = view.network.object_type(id)?;
        let instances =
            changed.take_instances(view, &view.network.table_of(object_type), keys).await?;
        for instances in instances.chunks(BATCH) {
            findings.judge(view, rules, object_type, instances).await?;
        }
    }
    Ok(Findings { only: Some(affected), ..findings })
}

/// The alerts that one instance would have, the most pressing first, and why a rule cannot tell, if
/// one cannot. `raised` are those that came from no rule.
pub fn would_fire(
    rules: &[&Rule],
    scope: &Fields,
    raised: &[Value],
) -> (Vec<Firing>, Option<String>) {
    let (mut alerts, mut unjudged) = (raised.to_vec(), None);
    for rule in rules {
        match rule.judge(scope) {
            Ok(Some(Reading { severity, level, threshold })) => {
                let [level, threshold] = [level, threshold].map(|figure| figure.map(Amount));
                alerts.push(json!({"id": 0, "rule": rule.id, "severity": severity, "level": level, "threshold": threshold}));
            }
            Ok(None) => {}
            Err(why) => unjudged = Some(why),
        }
    }
    alerts.sort_by_cached_key(|alert| {
        let severity = text_of(&alert["severity"]).parse().unwrap_or(Severity::Warning);
        let [level, threshold] = ["level", "threshold"].map(|name| decimal_of(&alert[name]));
        urgency(&Reading { severity, level, threshold })
    });
    let firing =
        |in_scope: Value| Firing { rule: text_of(&in_scope["rule"]), is_snoozed: false, in_scope };
    (alerts.into_iter().map(firing).collect(), unjudged)
}

/// Of `unjudged`, each a rule's id and a key, those that could be judged in the snapshot before.
async fn lost<'r>(
    view: &View<'_>,
    rules: &[&'r Rule],
    object_type: &ObjectType,
    mut unjudged: HashSet<(String, String)>,
) -> Result<Vec<(&'r Rule, Subject)>> {
    let keys: HashSet<String> = unjudged.iter().map(|(_, key)| key.clone()).collect();
    let known = sql!("SELECT rule, key FROM not_evaluated WHERE 1 = 1").and_in("key", &keys);
    for known in known.map(view.store, |row| Ok((row.get("rule")?, row.get("key")?))).await? {
        unjudged.remove(&known);
    }
    if unjudged.is_empty() {
        return Ok(Vec::new());
    }
    let previous = View::at(view.store, view.network, view.version - 1);
    let keys = unjudged.iter().map(|(_, key)| key.clone()).collect();
    let instances = previous.by_keys(object_type, &keys).await?;
    let reads = Reads::of(rules.iter().flat_map(|rule| rule.expressions()));
    let mut lost = Vec::new();
    scopes(&previous, object_type, &instances, &reads, None).await?.map(|place, scope| {
        let instance = &instances[place];
        for rule in rules {
            if unjudged.contains(&(rule.id.clone(), instance.key.clone()))
                && rule.judge(scope).is_ok()
            {
                lost.push((*rule, Subject::of(view.network, object_type, instance)));
            }
        }
    });
    Ok(lost)
}

impl<'r> Findings<'r> {
    async fn judge(
        &mut self,
        view: &View<'_>,
        rules: &'r [Rule],
        object_type: &ObjectType,
        instances: &[Instance],
    ) -> Result<()> {
        let rules: Vec<&Rule> = rules
            .iter()
            .filter(|rule| rule.object_type == object_type.id && !self.resting.contains(&rule.id))
            .collect();
        let reads = Reads::of(rules.iter().flat_map(|rule| rule.expressions()));
        let scopes = scopes(view, object_type, instances, &reads, None).await?;
        let earlier = self.not_evaluated.len();
        scopes.map(|place, scope| {
            let instance = &instances[place];
            for rule in &rules {
                match rule.judge(scope) {
                    Ok(None) => {}
                    Ok(Some(reading)) => self.firing.push((
                        rule,
                        Subject::of(view.network, object_type, instance),
                        reading,
                    )),
                    Err(reason) => {
                        let (key, rule, object_type) =
                            (instance.key.clone(), rule.id.clone(), object_type.id.clone());
                        self.not_evaluated.push(NotEvaluated { key, rule, object_type, reason });
                    }
                }
            }
        });
        if view.version > 1 && self.not_evaluated.len() > earlier {
            let unjudged = self.not_evaluated[earlier..].iter();
            let unjudged = unjudged.map(|row| (row.rule.clone(), row.key.clone())).collect();
            self.lost.extend(lost(view, &rules, object_type, unjudged).await?);
        }
        Ok(())
    }

    /// The keys for which an alert would open, and those for which one would resolve.
    pub async fn would_change(
        &self,
        store: &crate::data::store::Store,
    ) -> Result<(Vec<String>, Vec<String>)> {
        let shifts = self.shifts(store).await?.into_values();
        let (opens, closes): (Vec<_>, Vec<_>) =
            shifts.map(|shift| (shift.opens, shift.closes)).unzip();
        Ok((opens.concat(), closes.concat()))
    }

    /// The same, by rule.
    pub async fn shifts(
        &self,
        store: &crate::data::store::Store,
    ) -> Result<BTreeMap<String, Shift>> {
        let select = format!("{STORED} WHERE resolved_at IS NULL AND origin IS NULL");
        let open = sql!(select).map(store, Stored::read).await?.into_iter();
        let mut quiet: HashSet<Identity> = open.map(|(identity, _)| identity).collect();
        let mut shifts: BTreeMap<String, Shift> = BTreeMap::new();
        for (rule, ..) in &quiet {
            shifts.entry(rule.clone()).or_default().before += 1;
        }
        let firing = self.firing.iter().map(|(rule, subject, _)| (rule, subject));
        for (rule, subject) in firing.chain(self.lost.iter().map(|(rule, subject)| (rule, subject)))
        {
            if !quiet.remove(&(rule.id.clone(), rule.object_type.clone(), subject.key.clone())) {
                shifts.entry(rule.id.clone()).or_default().opens.push(subject.key.clone());
            }
        }
        for identity in self.unjudged() {
            quiet.remove(&identity);
            shifts.entry(identity.0).or_default().unjudged += 1;
        }
        quiet.retain(|(rule, ..)| rule != super::MANUAL && !self.resting.contains(rule));
        for (rule, _, key) in quiet {
            shifts.entry(rule).or_default().closes.push(key);
        }
        Ok(shifts)
    }

    pub(super) fn has_rule(&self, id: &str) -> bool {
        self.rules.iter().any(|rule| rule.id == id)
    }

    pub(super) fn unjudged(&self) -> impl Iterator<Item = Identity> {
        self.not_evaluated.iter().cloned().map(|row| (row.rule, row.object_type, row.key))
    }

    /// `statement`, which ends in a WHERE clause, narrowed to the instances that were judged. It may take several queries.
    pub(super) fn narrowed(&self, statement: &str) -> Vec<Query> {
        let Some(only) = &self.only else { return vec![sql!(statement)] };
        let mut queries = Vec::new();
        for (object_type, keys) in only {
            let of_type = |keys: &[&String]| {
                sql!(statement)
                    .and_equal("object_type", Some(object_type))
                    .and_in("key", keys.iter().copied())
            };
            queries.extend(keys.iter().collect::<Vec<_>>().chunks(BATCH).map(of_type));
        }
        queries
    }
}
