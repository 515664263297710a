//! Holds the network against the tables that the source really has.

use anyhow::Result;

use super::queries::BadQuery;
use super::{Column, Session};
use crate::domain::bkn::{Network, Property, Relation, Table};
use crate::domain::protocol::Problem;
use crate::support::words::{suggest, tr};

/// Fills in the columns of each link table, and returns every table or column that the source lacks.
pub async fn describe(session: &mut Session, network: &mut Network) -> Result<Vec<Problem>> {
    let mut problems = Vec::new();
    for table in network.tables() {
        if session.query_file(table.name).is_some()
            && let Err(error) = session.columns(table.name).await
        {
            problems.push(error.downcast::<BadQuery>()?.0);
        }
    }
    if !problems.is_empty() {
        return Ok(problems);
    }
    for relation in &mut network.relations {
        let mapped =
            [relation.source.link_columns.as_slice(), &relation.target.link_columns].concat();
        let Some(link) = &mut relation.link else { continue };
        // The network's spelling wins, since SQL does not mind the letter case.
        let property = |column: &Column| {
            let name = mapped
                .iter()
                .find(|name| name.eq_ignore_ascii_case(&column.name))
                .unwrap_or(&column.name);
            Property::of_column(name, column.kind)
        };
        link.columns = session.columns(&link.table).await?.iter().map(property).collect();
        link.unread.clear();
    }
    network.set_unused_aside();
    let names = session.table_names().await?;
    for table in network.tables().iter().filter(|table| !table.name.contains("{{")) {
        match session.columns(table.name).await?.as_slice() {
            [] => {
                let remedy = suggest(table.name, names.iter().map(String::as_str));
                let message =
                    tr!("the source has no table `{name}`; {remedy}", name = table.name, remedy);
                problems.push(Problem::error(&table.place.file, table.place.line, message));
            }
            columns => {
                problems.extend(missing_columns(table, columns, session.query_file(table.name)))
            }
        }
    }
    if problems.is_empty() {
        problems.extend(network.relations.iter().flat_map(|one| misspelt(network, one)));
    }
    Ok(problems)
}

/// Only the source can tell whether `also_read` names a link table's columns rightly.
fn misspelt(network: &Network, relation: &Relation) -> Vec<Problem> {
    let Some(link) = &relation.link else { return Vec::new() };
    let warning = |name: &String| {
        let remedy = suggest(name, link.unread.iter().map(|column| column.name.as_str()));
        let message = tr!(
            "the table `{table}` has no column `{name}`; {remedy}",
            table = link.table,
            name,
            remedy
        );
        Problem::warning(&relation.place.file, relation.place.line, message)
    };
    network.unknown_link_columns(relation).into_iter().map(warning).collect()
}

fn missing_columns(table: &Table, columns: &[Column], query: Option<&str>) -> Vec<Problem> {
    let owner = query.map_or(tr!("the table `{table}`", table = table.name), |file| {
        tr!("the query {file}", file)
    });
    let wanted: Vec<(&str, usize)> = match table.is_link {
        true => table.keys.iter().map(|name| (name.as_str(), table.place.line)).collect(),
        false => table
            .properties
            .iter()
            .map(|property| (property.column.as_str(), property.line))
            .collect(),
    };
    let absent = wanted
        .into_iter()
        .filter(|(name, _)| !columns.iter().any(|column| column.name.eq_ignore_ascii_case(name)));
    let problem = |(name, line)| {
        let remedy = suggest(name, columns.iter().map(|column| column.name.as_str()));
        Problem::error(
            &table.place.file,
            line,
            tr!("{owner} has no column `{name}`; {remedy}", owner, name, remedy),
        )
    };
    absent.map(problem).collect()
}
