//! Reads what calls were worked out from again, in the source itself, just before their intents.

use std::collections::HashMap;

use anyhow::{Context, Result};

use crate::data::graph::{BATCH, Instance};
use crate::data::source::Source;
use crate::domain::bkn;
use crate::domain::gate::Worksheet;
use crate::domain::machine::{Fresh, Subject};
use crate::domain::protocol::Fields;
use crate::routing::workspace::Workspace;
use crate::routing::{alert, binding};

/// A sheet, with its instance and its run.
type Line<'l> = (&'l Subject, Option<i64>, &'l Worksheet);

/// One answer for each line.
pub async fn read(workspace: &Workspace, lines: &[Line<'_>]) -> Vec<Fresh> {
    let mut answers = Vec::new();
    for of_one_type in lines.chunk_by(|a, b| a.0.object_type == b.0.object_type) {
        for lines in of_one_type.chunks(BATCH) {
            let read = read_together(workspace, lines).await;
            answers.extend(
                read.unwrap_or_else(|error| vec![Fresh::Unreadable((&error).into()); lines.len()]),
            );
        }
    }
    answers
}

async fn read_together(workspace: &Workspace, lines: &[Line<'_>]) -> Result<Vec<Fresh>> {
    let settings = &workspace.config.source;
    if !settings.recheck {
        return Ok(vec![Fresh::AsInSnapshot; lines.len()]);
    }
    let address = settings.address.clone().context("`source.url` cannot be read")?;
    let (source, snapshot) = (Source::with_queries(address, settings), workspace.snapshot().await?);
    // A query may read the clock, so an untouched file says nothing about its rows.
    if source.file().is_some() && settings.queries.is_empty() && source.stamp() == snapshot.stamp {
        return Ok(vec![Fresh::AsInSnapshot; lines.len()]);
    }
    let mut session = source.read().await?;
    let object_type = workspace.network.object_type(&lines[0].0.object_type)?;
    let table = workspace.network.table_of(object_type);
    let identity = |(.., sheet): &Line| {
        Some(object_type.identity(sheet.scope.get(&object_type.id)?.as_object()?))
    };
    let identities: Vec<Fields> = lines.iter().filter_map(identity).collect();
    let rows = session.find_any(&table, &identities).await?;

    let mut skills = Vec::from_iter(lines.iter().map(|(.., sheet)| &sheet.skill));
    skills.sort_by_key(|skill| &skill.entry.digest);
    skills.dedup_by_key(|skill| &skill.entry.digest);
    let reads = binding::reads_of(skills);
    let mut view = workspace.view(snapshot.version);
    for hop in workspace.network.hops(&object_type.id) {
        let projection =
            workspace.network.projection_of(&object_type.id).filter(|_| reads.reads_ahead());
        let is_projected = projection.is_some_and(|projection| {
            projection.of_figures().any(|figure| figure.mentions(&hop.relation.id))
        });
        if is_projected || reads.mentions(&hop.relation.id) {
            view.read_current_along(&mut session, hop, &rows).await?;
        }
    }
    session.commit().await?;

    let keyed = |row: Fields| Some(Instance { key: bkn::joined(&row, &table.keys)?, row });
    let instances: Vec<Instance> = rows.into_iter().filter_map(keyed).collect();
    let own_run = lines[0].1.filter(|_| lines.len() == 1);
    let scopes = alert::scopes(&view, object_type, &instances, &reads, own_run).await?;
    let places: HashMap<&String, usize> =
        instances.iter().map(|found| &found.key).zip(0..).collect();
    let fresh = |(subject, ..): &Line| {
        places.get(&subject.key).map_or(Fresh::Gone, |place| Fresh::Scope(scopes.copy(*place)))
    };
    Ok(lines.iter().map(fresh).collect())
}
