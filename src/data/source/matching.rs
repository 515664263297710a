//! How the source compares the keys that the network joins on, and which of them join nothing.

use std::collections::HashSet;
use std::pin::pin;

use anyhow::Result;
use futures::TryStreamExt;
use xxhash_rust::xxh3::xxh3_64;

use super::Session;
use crate::domain::bkn::{Fold, Matching, Network, Relation, SKILLS, Table, joined};
use crate::domain::protocol::{Fields, Problem};
use crate::support::words::tr;

/// Some properties of a table.
type Side<'n> = (Table<'n>, &'n [String]);

/// The comparisons that a relation makes. A skill's id is in no table.
fn comparisons<'n>(network: &'n Network, relation: &'n Relation) -> Vec<[Side<'n>; 2]> {
    let ends =
        [&relation.source, &relation.target].into_iter().filter(|end| end.object_type != SKILLS);
    let ends = ends.filter_map(|end| {
        Some((network.table_of(network.object_types.get(&end.object_type)?), end))
    });
    match relation.link_table() {
        Some(links) => ends
            .map(|(table, end)| {
                [(links.clone(), &end.link_columns[..]), (table, &end.properties[..])]
            })
            .collect(),
        None => {
            let sides: Vec<Side> = ends.map(|(table, end)| (table, &end.properties[..])).collect();
            sides.try_into().into_iter().collect()
        }
    }
}

async fn fold_of<'s>(session: &mut Session, sides: Vec<(&Table<'s>, &[String])>) -> Result<Fold> {
    let (mut folds, parts) = (Vec::new(), sides.iter().any(|(_, properties)| properties.len() > 1));
    for (table, properties) in sides {
        let columns = session.columns_of(table, properties.iter().collect()).await?;
        folds.extend(columns.iter().filter_map(|column| column.fold));
    }
    let fold = folds.into_iter().reduce(Fold::with).unwrap_or(Fold::EXACT);
    Ok(Fold { parts: parts && fold.padding, ..fold })
}

pub async fn matching(session: &mut Session, network: &Network) -> Result<Matching> {
    let mut matching = Matching::new();
    for object_type in network.business_types() {
        let table = network.table_of(object_type);
        matching.insert(
            object_type.id.clone(),
            fold_of(session, vec![(&table, &object_type.keys)]).await?,
        );
    }
    for relation in &network.relations {
        let sides = comparisons(network, relation).concat();
        let sides = sides.iter().map(|(table, properties)| (table, *properties)).collect();
        matching.insert(relation.id.clone(), fold_of(session, sides).await?);
    }
    matching.retain(|_, fold| *fold != Fold::EXACT);
    Ok(matching)
}

/// A warning for each relation with rows that name a key which is not there.
pub async fn strays(session: &mut Session, network: &Network) -> Result<Vec<Problem>> {
    let (matching, mut problems) = (matching(session, network).await?, Vec::new());
    for relation in &network.relations {
        let fold = matching.get(&relation.id).copied().unwrap_or_default();
        let digest = |value: &str| xxh3_64(fold.apply(value).as_bytes());
        for mut sides in comparisons(network, relation) {
            sides.sort_by_key(|(table, properties)| table.keys == *properties);
            let [naming, named] = sides;
            if named.0.keys != named.1 {
                continue;
            }
            let (mut known, mut count, mut example) = (HashSet::new(), 0, None);
            each_value(session, &named, |key| known.extend([digest(&key)])).await?;
            each_value(session, &naming, |value| {
                if !known.contains(&digest(&value)) {
                    count += 1;
                    example.get_or_insert(value);
                }
            })
            .await?;
            if let Some(example) = example {
                let message = tr!(
                    "rows of `{table}` that join nothing in `{other}`: {count}, such as `{example}`; mend their {columns}, or add what they name",
                    table = naming.0.name,
                    other = named.0.name,
                    count,
                    example,
                    columns = naming.1.join(", ")
                );
                problems.push(Problem::warning(&relation.place.file, relation.place.line, message));
            }
        }
    }
    Ok(problems)
}

async fn each_value(
    session: &mut Session,
    (table, names): &Side<'_>,
    mut take: impl FnMut(String),
) -> Result<()> {
    let properties: Vec<_> = table
        .properties
        .iter()
        .filter(|property| names.contains(&property.name))
        .cloned()
        .collect();
    let narrow = Table::plain(table.name, &properties, names.to_vec());
    let mut rows = pin!(session.select(&narrow, &Fields::new()).await?);
    while let Some(row) = rows.try_next().await? {
        joined(&row, names).into_iter().for_each(&mut take);
    }
    Ok(())
}
