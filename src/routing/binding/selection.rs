//! Finds instances in the source as it is now, by key or by expression.

use anyhow::{Context, Result, bail, ensure};

use crate::data::graph::{Instance, View};
use crate::data::source::Session;
use crate::data::store::Store;
use crate::domain::bkn::{Fold, Network, ObjectType, SKILLS, ambiguous, joined};
use crate::domain::expr::{Expr, Shape};
use crate::domain::protocol::{Fields, Target};
use crate::routing::alert;
use crate::support::words::tr;

/// The types whose bindings are in the source.
pub fn linked(network: &Network) -> impl Iterator<Item = &ObjectType> {
    network.business_types().filter(|object_type| !network.binds_in_state(&object_type.id))
}

pub async fn by_key<'n>(
    source: &mut Session,
    network: &'n Network,
    target: &Target,
) -> Result<(&'n ObjectType, Instance)> {
    for types in tiers(network, target.object_type.as_deref())? {
        let mut found = among(source, network, types, target).await?;
        if found.len() > 1 {
            bail!(ambiguous(&target.key, found.iter().map(|(object_type, _)| *object_type)));
        }
        if let Some(only) = found.pop() {
            return Ok(only);
        }
    }
    bail!(tr!(
        "the source has no `{key}` that skills can be bound to; check the spelling",
        key = target.key
    ))
}

/// The type that is named, or else all, the likeliest first.
fn tiers<'n>(network: &'n Network, named: Option<&str>) -> Result<Vec<Vec<&'n ObjectType>>> {
    match named {
        Some(id) => Ok(vec![vec![network.object_type(id)?]]),
        None => Ok(network.types_by_likelihood().into()),
    }
}

async fn among<'n>(
    source: &mut Session,
    network: &Network,
    types: Vec<&'n ObjectType>,
    target: &Target,
) -> Result<Vec<(&'n ObjectType, Instance)>> {
    let mut found = Vec::new();
    for object_type in types.into_iter().filter(|object_type| object_type.id != SKILLS) {
        let table = network.table_of(object_type);
        for parts in splits(&target.key, object_type.keys.len()) {
            let typed = |(name, part): (&String, &str)| {
                Some((name.clone(), object_type.property(name)?.kind.adopt(part.into())))
            };
            let identity: Fields = object_type.keys.iter().zip(parts).filter_map(typed).collect();
            // The database has compared them, but it may also hold `0123` equal to `123`.
            let typed = Fold::LOOSEST.apply(&target.key);
            let rows = source.find(&table, &identity).await?.into_iter();
            let mut instances =
                rows.filter_map(|row| Some(Instance { key: joined(&row, &table.keys)?, row }));
            let instance = instances.find(|instance| Fold::LOOSEST.apply(&instance.key) == typed);
            found.extend(instance.map(|instance| (object_type, instance)));
        }
    }
    Ok(found)
}

/// Each way to cut a key into `count` parts, since a part may itself hold a `/`.
fn splits(key: &str, count: usize) -> Vec<Vec<&str>> {
    if count <= 1 {
        return vec![vec![key]];
    }
    let cuts = key.match_indices('/').map(|(at, _)| at).take(16);
    cuts.flat_map(|at| {
        splits(&key[at + 1..], count - 1)
            .into_iter()
            .map(move |rest| [vec![&key[..at]], rest].concat())
    })
    .collect()
}

/// The one type that an expression is about.
pub fn fitting_type<'n>(
    network: &'n Network,
    named: Option<&str>,
    compile: impl Fn(&ObjectType) -> Result<Expr, String>,
) -> Result<(&'n ObjectType, Expr)> {
    let mut first_fault = None;
    for types in tiers(network, named)? {
        let mut fitting = Vec::new();
        for object_type in types {
            match compile(object_type) {
                Ok(test) => fitting.push((object_type, test)),
                Err(why) => drop(first_fault.get_or_insert(why)),
            }
        }
        ensure!(
            fitting.len() <= 1,
            tr!("the expression fits several object types; choose one with --type")
        );
        if let Some(only) = fitting.pop() {
            return Ok(only);
        }
    }
    bail!("--where: {}", first_fault.context("the network has no object type")?)
}

/// The type that is named, or else the one that the list of bindings starts with.
pub fn listed_type<'n>(network: &'n Network, named: Option<&str>) -> Result<&'n ObjectType> {
    match named {
        Some(id) => network.object_type(id),
        None => network.routed_types().into_iter().next().context("the network has no object type"),
    }
}

/// The instances for which `text` holds, and how many it could not judge.
pub async fn by_expression<'n>(
    source: &mut Session,
    (store, network): (&Store, &'n Network),
    object_type: Option<&str>,
    text: &str,
) -> Result<(&'n ObjectType, Vec<Instance>, usize)> {
    let compile = |object_type: &ObjectType| {
        Expr::compile(text, &network.scope(object_type), &Shape::Boolean)
    };
    let (object_type, test) = fitting_type(network, object_type, compile)?;

    let mut view = View::at(store, network, 0);
    for hop in
        network.hops(&object_type.id).into_iter().filter(|hop| test.mentions(&hop.relation.id))
    {
        let far = network
            .business_types()
            .find(|far| far.id == hop.far().object_type)
            .map(|far| network.table_of(far));
        for table in far.into_iter().chain(hop.relation.link_table()) {
            view.read_current(source, &table).await?;
        }
    }
    let instances = view.read_current(source, &network.table_of(object_type)).await?.to_vec();
    let mut verdicts = Vec::new();
    // Each batch searches the related tables once.
    for batch in instances.chunks((instances.len() / 20).max(crate::data::graph::BATCH)) {
        let mut scopes =
            alert::scopes(&view, object_type, batch, &alert::Reads::of([&test]), None).await?;
        for (place, instance) in batch.iter().enumerate().filter(|_| test.mentions("alert")) {
            let alerts = alert::unresolved_of(store, &object_type.id, &instance.key).await?;
            if let Some(alert) = alerts.first() {
                scopes.add(place, "alert", super::candidates::in_scope(alert));
            }
        }
        verdicts.extend(scopes.map(|_, scope| test.holds(scope)));
    }
    let unjudged = verdicts.iter().filter(|verdict| verdict.is_err()).count();
    let matching = instances.into_iter().zip(verdicts).filter(|(_, verdict)| *verdict == Ok(true));
    Ok((object_type, matching.map(|(instance, _)| instance).collect(), unjudged))
}
