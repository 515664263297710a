//! Bindings across many instances, from the snapshot.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;

use super::filtering::Filtering;
use super::slots::{self, Slot};
use super::{routes, selection};
use crate::data::graph::{self, Instance, View};
use crate::data::store::Filter;
use crate::domain::bkn::joined;
use crate::domain::protocol::{BindingRow, Bound, Fields, Page, Term, Window, ask};
use crate::routing::alert::{self, Rule};

const SHOWN_KEYS: usize = 50;

pub async fn bindings(
    view: &View<'_>,
    rules: &[Rule],
    request: &ask::Bindings,
) -> Result<Page<BindingRow>> {
    let object_type = selection::listed_type(view.network, request.object_type.as_deref())?;
    let (instances, matched) = search(&Filtering { view, rules, object_type }, request).await?;
    let rows: Vec<&Fields> = instances.iter().map(|instance| &instance.row).collect();
    let bound = slots::in_snapshot(view, &object_type.id, &rows).await?;
    let next = slots::after_next_snapshot(view, &object_type.id, &instances).await?;
    let keys: Vec<&String> = instances.iter().map(|instance| &instance.key).collect();
    let alerting: HashSet<String> =
        alert::alerting(view.store, &object_type.id, &keys).await?.into_iter().collect();
    let row = |((instance, now), next): ((&Instance, Vec<Slot>), Vec<Slot>)| BindingRow {
        key: instance.key.clone(),
        object_type: object_type.id.clone(),
        name: object_type.display(&instance.row),
        pending: Some(slots::skills(&next)).filter(|next| *next != slots::skills(&now)),
        skills: slots::skills(&now),
        via: slots::linked(&now)
            .chunk_by(|a, b| a.1 == b.1)
            .map(|links| links[0].1.clone())
            .collect(),
        standing: routes::expression_of(&now),
        alerting: alerting.contains(&instance.key),
    };
    let total =
        graph::counts(view.store, view.version).await?.get(&object_type.id).copied().unwrap_or(0);
    Ok(Page {
        rows: instances.iter().zip(bound).zip(next).map(row).collect(),
        offset: request.window.offset,
        matched,
        total,
    })
}

/// The window of the instances that pass the filter, and how many do.
async fn search(
    filtering: &Filtering<'_>,
    request: &ask::Bindings,
) -> Result<(Vec<Instance>, i64)> {
    let (mut searched, mut others) = (Vec::new(), Vec::new());
    for term in Term::all(&request.filter)? {
        if filtering.is_searchable(&term)? { &mut searched } else { &mut others }.push(term);
    }
    let (view, id) = (filtering.view, &filtering.object_type.id);
    let filter = Filter::parse(&Term::line(&searched))?;
    if others.is_empty() {
        return view.search(id, &filter, request.window).await;
    }
    let (all, _) = view.search(id, &filter, Window::ALL).await?;
    request.window.cut(filtering.passing(all, &others).await?)
}

/// The instances that are bound to a skill, under either spelling of its name.
pub async fn bound_to(view: &View<'_>, skill: &str) -> Result<Bound> {
    let spellings = HashSet::from([skill.to_owned(), skill.replace('_', "-")]);
    let mut bound = BTreeSet::new();
    let standing = routes::standing(view.store, None, view.version).await?;
    for object_type in view.network.business_types() {
        let names_it = |skills: &[String]| skills.iter().any(|name| name == skill);
        if standing
            .iter()
            .any(|route| route.object_type == object_type.id && names_it(&route.skills))
        {
            let mut page = view.page(&object_type.id, "").await?;
            while let Some(last) = page.last() {
                let rows: Vec<&Fields> = page.iter().map(|instance| &instance.row).collect();
                let skills = slots::bound_skills(view, &object_type.id, &rows).await?;
                let fitting = page.iter().zip(skills).filter(|(_, skills)| names_it(skills));
                bound.extend(fitting.map(|(instance, _)| (&object_type.id, instance.key.clone())));
                page = view.page(&object_type.id, &last.key).await?;
            }
        } else if view.network.binds_in_state(&object_type.id) {
            let keys = routes::keys_bound_to(view, &object_type.id, skill).await?;
            bound.extend(keys.into_iter().map(|key| (&object_type.id, key)));
        }
        for hop in view.network.skill_hops(&object_type.id) {
            let values = match hop.relation.link_table() {
                None => spellings.clone(),
                Some(links) => {
                    let links = view.find(&links, &hop.far().link_columns, &spellings).await?;
                    links
                        .iter()
                        .filter_map(|link| joined(&link.row, &hop.near().link_columns))
                        .collect()
                }
            };
            let instances = match hop.relation.link {
                Some(_) => view.linked_from(hop, &values).await?,
                None => {
                    view.find(&view.network.table_of(object_type), &hop.near().properties, &values)
                        .await?
                }
            };
            bound.extend(instances.into_iter().map(|instance| (&object_type.id, instance.key)));
        }
    }
    Ok(Bound {
        count: bound.len(),
        keys: bound.into_iter().map(|(_, key)| key).take(SHOWN_KEYS).collect(),
    })
}
