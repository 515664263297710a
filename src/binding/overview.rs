//! Bindings across many instances, from the snapshot.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Context, Result};

use super::{history, selection, slots};
use crate::alert;
use crate::bkn::joined;
use crate::graph::{self, View};
use crate::protocol::{BindingRow, Bound, Page, ask};
use crate::store::Filter;
use crate::words::tr;

const SHOWN_KEYS: usize = 50;

pub async fn bindings(view: &View<'_>, request: &ask::Bindings) -> Result<Page<BindingRow>> {
    let object_type = match &request.object_type {
        Some(id) => view.network.object_type(id)?,
        None => selection::bindable(view.network)
            .next()
            .with_context(|| tr!("no relation leads to skills; add one in bkn/"))?,
    };
    let (instances, matched) =
        view.search(&object_type.id, &Filter::parse(&request.filter)?, request.window).await?;
    let bound = slots::bound_skills(
        view,
        &object_type.id,
        &instances.iter().map(|instance| &instance.row).collect::<Vec<_>>(),
    )
    .await?;
    let keys: Vec<&String> = instances.iter().map(|instance| &instance.key).collect();
    let alerting: HashSet<String> =
        alert::alerting(view.store, &object_type.id, &keys).await?.into_iter().collect();
    let pending = history::pending(view.store).await?;
    let row = |(instance, skills): (&graph::Instance, Vec<String>)| BindingRow {
        key: instance.key.clone(),
        object_type: object_type.id.clone(),
        name: object_type.display(&instance.row),
        pending: pending
            .get(&(object_type.id.clone(), instance.key.clone()))
            .map(|slots| slots::skills(slots))
            .filter(|pending| *pending != skills),
        skills,
        alerting: alerting.contains(&instance.key),
    };
    let total =
        graph::counts(view.store, view.version).await?.get(&object_type.id).copied().unwrap_or(0);
    Ok(Page {
        rows: instances.iter().zip(bound).map(row).collect(),
        offset: request.window.offset,
        matched,
        total,
    })
}

/// The instances that any relation links to a skill, under either spelling of its name.
pub async fn bound_to(view: &View<'_>, skill: &str) -> Result<Bound> {
    let spellings = HashSet::from([skill.to_owned(), skill.replace('_', "-")]);
    let mut bound = BTreeSet::new();
    for object_type in selection::bindable(view.network) {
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
            let instances = view
                .find(&view.network.table_of(object_type), &hop.near().properties, &values)
                .await?;
            bound.extend(instances.into_iter().map(|instance| (&object_type.id, instance.key)));
        }
    }
    Ok(Bound {
        count: bound.len(),
        keys: bound.into_iter().map(|(_, key)| key).take(SHOWN_KEYS).collect(),
    })
}
