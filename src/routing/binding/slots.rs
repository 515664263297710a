//! An instance's bindings as the data holds them: a column for a direct relation, a row for a link table.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::routes;
use crate::data::graph::{Instance, View};
use crate::data::source::Session;
use crate::domain::bkn::{Hop, Network, ObjectType, Table, joined};
use crate::domain::expr::parse_decimal;
use crate::domain::protocol::{Fields, text_of};
use crate::domain::skill;
use crate::support::words::tr;

const PRIORITY: &str = "priority";

/// Stored with each binding change, so that `undo` can put back exactly what was there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    pub relation: String,
    /// As the data spells it.
    pub skill: String,
    pub link: Option<Fields>,
}

/// Each skill's id once, in order, with the relation that first links it.
pub fn linked(slots: &[Slot]) -> Vec<(String, String)> {
    let mut linked: Vec<(String, String)> = Vec::new();
    for slot in slots {
        let id = skill::id_of(&slot.skill);
        if !id.is_empty() && !linked.iter().any(|(other, _)| *other == id) {
            linked.push((id, slot.relation.clone()));
        }
    }
    linked
}

pub fn skills(slots: &[Slot]) -> Vec<String> {
    linked(slots).into_iter().map(|(id, _)| id).collect()
}

/// Links with no priority come last, and ties go by name.
fn in_order(mut slots: Vec<Slot>) -> Vec<Slot> {
    let priority = |slot: &Slot| {
        let cell = slot.link.iter().flatten().find(|(name, _)| name.eq_ignore_ascii_case(PRIORITY));
        cell.and_then(|(_, value)| parse_decimal(text_of(value).trim())).unwrap_or(Decimal::MAX)
    };
    slots.sort_by_cached_key(|slot| {
        (slot.link.is_some(), priority(slot), slot.link.as_ref().map(|_| slot.skill.clone()))
    });
    slots
}

/// Each row's own slots, or else those of a standing route.
pub async fn in_snapshot(
    view: &View<'_>,
    object_type: &str,
    rows: &[&Fields],
) -> Result<Vec<Vec<Slot>>> {
    let mut all = own_in_snapshot(view, object_type, rows).await?;
    if all.iter().any(|slots| skills(slots).is_empty()) {
        let standing = routes::standing(view.store, Some(object_type), view.version).await?;
        routes::fill(view, &standing, rows, &mut all).await?;
    }
    Ok(all)
}

pub async fn own_in_snapshot(
    view: &View<'_>,
    object_type: &str,
    rows: &[&Fields],
) -> Result<Vec<Vec<Slot>>> {
    if view.network.binds_in_state(object_type) {
        let names = &view.network.object_type(object_type)?.keys;
        let keys: Vec<String> =
            rows.iter().map(|row| joined(row, names).unwrap_or_default()).collect();
        let kept = routes::of_keys(view.store, object_type, &keys, view.version).await?;
        return Ok(keys.iter().map(|key| kept.get(key).cloned().unwrap_or_default()).collect());
    }
    let mut all = vec![Vec::new(); rows.len()];
    for hop in view.network.skill_hops(object_type) {
        for (slots, reached) in all.iter_mut().zip(view.follow(hop, rows).await?) {
            slots.extend(reached.iter().map(|found| Slot {
                relation: hop.relation.id.clone(),
                skill: found.instance.key.clone(),
                link: found.link.clone(),
            }));
        }
    }
    Ok(all.into_iter().map(in_order).collect())
}

/// With the changes that Signalbox has made since this snapshot, but for its standing routes.
pub async fn own_after_next_snapshot(
    view: &View<'_>,
    object_type: &str,
    instances: &[Instance],
) -> Result<Vec<Vec<Slot>>> {
    let rows: Vec<&Fields> = instances.iter().map(|instance| &instance.row).collect();
    let mut all = own_in_snapshot(view, object_type, &rows).await?;
    let mut pending = super::history::pending(view.store).await?;
    for (instance, slots) in instances.iter().zip(&mut all) {
        if let Some(changed) = pending.remove(&(object_type.to_owned(), instance.key.clone())) {
            *slots = changed;
        }
    }
    Ok(all)
}

pub async fn after_next_snapshot(
    view: &View<'_>,
    object_type: &str,
    instances: &[Instance],
) -> Result<Vec<Vec<Slot>>> {
    let rows: Vec<&Fields> = instances.iter().map(|instance| &instance.row).collect();
    let mut all = own_after_next_snapshot(view, object_type, instances).await?;
    let standing = routes::standing(view.store, Some(object_type), routes::LATEST).await?;
    routes::fill(view, &standing, &rows, &mut all).await?;
    Ok(all)
}

/// The ids of the skills that each row is bound to, in order.
pub async fn bound_skills(
    view: &View<'_>,
    object_type: &str,
    rows: &[&Fields],
) -> Result<Vec<Vec<String>>> {
    Ok(in_snapshot(view, object_type, rows).await?.iter().map(|slots| skills(slots)).collect())
}

pub async fn in_source(
    source: &mut Session,
    network: &Network,
    object_type: &ObjectType,
    row: &Fields,
) -> Result<Vec<Slot>> {
    let mut slots = Vec::new();
    for hop in network.skill_hops(&object_type.id) {
        let slot = |skill, link| Slot { relation: hop.relation.id.clone(), skill, link };
        match hop.relation.link_table() {
            None => {
                slots.extend(joined(row, &hop.near().properties).map(|skill| slot(skill, None)))
            }
            Some(table) => {
                let links = source.find(&table, &own_links(hop, row)).await?.into_iter();
                slots.extend(links.filter_map(|link| {
                    Some(slot(joined(&link, &hop.far().link_columns)?, Some(link)))
                }));
            }
        }
    }
    Ok(in_order(slots))
}

/// The filter that finds a row's links.
fn own_links(hop: Hop, row: &Fields) -> Fields {
    let near = hop.near();
    near.link_columns
        .iter()
        .zip(&near.properties)
        .map(|(column, name)| (column.clone(), row.get(name).cloned().unwrap_or(Value::Null)))
        .collect()
}

/// A relation that joins on anything but the instance's own key, such as its category, binds others too.
fn is_writable(hop: Hop, object_type: &ObjectType) -> bool {
    let joins_on_key = object_type.keys.iter().all(|key| hop.near().properties.contains(key));
    hop.relation.link.is_some() == joins_on_key
}

/// The first skill goes to the direct relation, and the rest to the link table.
pub fn arrange(
    network: &Network,
    object_type: &ObjectType,
    row: &Fields,
    wanted: &[String],
    now: &[Slot],
) -> Result<Vec<Slot>> {
    if network.binds_in_state(&object_type.id) {
        return Ok(routes::slots_of(routes::IN_STATE, wanted));
    }
    let (writable, shared): (Vec<Hop>, Vec<Hop>) = network
        .skill_hops(&object_type.id)
        .into_iter()
        .partition(|hop| is_writable(*hop, object_type));
    ensure!(
        !writable.is_empty(),
        tr!("no relation binds a single {id} to skills; add one in bkn/", id = object_type.id)
    );
    let mut slots: Vec<Slot> = now
        .iter()
        .filter(|slot| shared.iter().any(|hop| hop.relation.id == slot.relation))
        .cloned()
        .collect();
    let mut wanted = wanted.iter().cloned();
    if let Some(direct) = writable.iter().find(|hop| hop.relation.link.is_none()) {
        slots.extend(wanted.next().map(|skill| Slot {
            relation: direct.relation.id.clone(),
            skill,
            link: None,
        }));
    }
    let fallbacks = writable.iter().find_map(|hop| Some((*hop, hop.relation.link_table()?)));
    let has_order = |table: &Table| {
        table
            .properties
            .iter()
            .find(|column| column.name.eq_ignore_ascii_case(PRIORITY))
            .map(|column| column.name.clone())
    };
    for (skill, priority) in wanted.zip(1..) {
        let (hop, table) = fallbacks.as_ref().with_context(|| {
            tr!(
                "a {id} can have only one skill, as no link table binds it to more",
                id = object_type.id
            )
        })?;
        ensure!(
            priority == 1 || has_order(table).is_some(),
            tr!("`{table}` cannot order fallbacks; add a `priority` column", table = table.name)
        );
        // A link that stays keeps whatever else its row says.
        let kept = now
            .iter()
            .find(|slot| slot.relation == hop.relation.id && skill::id_of(&slot.skill) == skill);
        let mut link =
            kept.and_then(|slot| slot.link.clone()).unwrap_or_else(|| own_links(*hop, row));
        link.extend(
            hop.far().link_columns.iter().map(|column| (column.clone(), skill.clone().into())),
        );
        link.extend(has_order(table).map(|column| (column, priority.into())));
        slots.push(Slot { relation: hop.relation.id.clone(), skill, link: Some(link) });
    }
    Ok(in_order(slots))
}

/// It touches only the tables that change, so it needs no other privilege.
pub async fn write(
    source: &mut Session,
    network: &Network,
    object_type: &ObjectType,
    row: &Fields,
    before: &[Slot],
    after: &[Slot],
) -> Result<()> {
    for hop in
        network.skill_hops(&object_type.id).into_iter().filter(|hop| is_writable(*hop, object_type))
    {
        let of_hop = |slots: &[Slot]| {
            slots
                .iter()
                .filter(|slot| slot.relation == hop.relation.id)
                .cloned()
                .collect::<Vec<_>>()
        };
        let slots = of_hop(after);
        if slots == of_hop(before) {
            continue;
        }
        let bound = |rows: Vec<Fields>, columns: &[String]| {
            BTreeSet::from_iter(rows.iter().filter_map(|row| joined(row, columns)))
        };
        let was = BTreeSet::from_iter(of_hop(before).into_iter().map(|slot| slot.skill));
        let overtaken = || tr!("somebody else has just changed it; look again");
        let Some(table) = hop.relation.link_table() else {
            let locked =
                source.lock(&network.table_of(object_type), &object_type.identity(row)).await?;
            ensure!(
                !locked.is_empty() && bound(locked, &hop.near().properties) == was,
                overtaken()
            );
            let skill = slots.first().map_or(Value::Null, |slot| slot.skill.clone().into());
            let column =
                hop.near().properties.iter().map(|name| (name.clone(), skill.clone())).collect();
            source
                .update(&network.table_of(object_type), &object_type.identity(row), &column)
                .await?;
            continue;
        };
        let locked = source.lock(&table, &own_links(hop, row)).await?;
        ensure!(bound(locked, &hop.far().link_columns) == was, overtaken());
        source.delete(&table, &own_links(hop, row)).await?;
        for link in slots.iter().filter_map(|slot| slot.link.as_ref()) {
            source.insert(&table, link).await?;
        }
    }
    Ok(())
}
