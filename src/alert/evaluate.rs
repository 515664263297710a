//! Puts every instance of a snapshot to the rules. It writes nothing.

use anyhow::Result;

use super::rules::Reading;
use super::{Rule, scopes};
use crate::bkn::{Network, ObjectType, joined};
use crate::graph::{Instance, View};
use crate::protocol::{Fields, NotEvaluated};

#[derive(Default)]
pub struct Findings<'r> {
    pub(super) firing: Vec<(&'r Rule, Subject, Reading)>,
    pub not_evaluated: Vec<NotEvaluated>,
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
        let direct =
            network.hops(&object_type.id).into_iter().filter(|hop| hop.outgoing && hop.relation.link.is_none());
        let groups = direct
            .filter_map(|hop| Some((hop.relation.id.clone(), joined(&instance.row, &hop.near().properties)?.into())));
        Self { key: instance.key.clone(), name: object_type.display(&instance.row), groups: groups.collect() }
    }
}

pub async fn evaluate<'r>(view: &View<'_>, rules: &'r [Rule], advance: &(dyn Fn(u64) + Sync)) -> Result<Findings<'r>> {
    let mut findings = Findings::default();
    let mut done = 0;
    for object_type in view.network.business_types() {
        let rules: Vec<&Rule> = rules.iter().filter(|rule| rule.object_type == object_type.id).collect();
        let mut page = if rules.is_empty() { Vec::new() } else { view.page(&object_type.id, "").await? };
        while let Some(last) = page.last() {
            let scopes =
                scopes(view, object_type, &page, &|name| rules.iter().any(|rule| rule.mentions(name)), None).await?;
            for (instance, scope) in page.iter().zip(&scopes) {
                for rule in &rules {
                    match rule.judge(scope) {
                        Ok(None) => {}
                        Ok(Some(reading)) => {
                            findings.firing.push((rule, Subject::of(view.network, object_type, instance), reading))
                        }
                        Err(reason) => {
                            let (key, rule, object_type) =
                                (instance.key.clone(), rule.id.clone(), object_type.id.clone());
                            findings.not_evaluated.push(NotEvaluated { key, rule, object_type, reason });
                        }
                    }
                }
            }
            done += page.len() as u64;
            advance(done);
            page = view.page(&object_type.id, &last.key).await?;
        }
    }
    Ok(findings)
}
