//! Reads what a call was worked out from again, in the source itself, just before its intent.

use anyhow::{Context, Result};

use crate::gate::{self, Worksheet};
use crate::graph::Instance;
use crate::protocol::{Fields, Reason};
use crate::source::Source;
use crate::words::text;
use crate::workspace::{Subject, Workspace};
use crate::{alert, bkn};

const CHANGES_SHOWN: usize = 8;

/// A verdict for each line. They have one skill, and are read in one transaction.
pub async fn all(
    workspace: &Workspace,
    lines: &[(&Subject, &Worksheet)],
) -> Vec<Result<(), Reason>> {
    if !workspace.config.source.recheck || lines.is_empty() {
        return vec![Ok(()); lines.len()];
    }
    let scopes = match Box::pin(read_again(workspace, lines)).await {
        Ok(scopes) => scopes,
        Err(error) => {
            return vec![Err(Reason::RecheckFailed { why: (&error).into() }); lines.len()];
        }
    };
    let verdict = |((subject, sheet), now): (&(&Subject, &Worksheet), Option<Fields>)| {
        let now = now.ok_or_else(|| Reason::SourceChanged {
            changes: format!("{} → null", subject.key),
        })?;
        let mut changes = gate::differences(sheet, &now);
        changes.truncate(CHANGES_SHOWN);
        if changes.is_empty() {
            Ok(())
        } else {
            Err(Reason::SourceChanged { changes: changes.join(", ") })
        }
    };
    lines.iter().zip(scopes).map(verdict).collect()
}

/// For an action that was begun and left. Stock moves all day, so only a smaller need stops it.
pub async fn before_going_on(
    workspace: &Workspace,
    lines: &[(&Subject, &Worksheet)],
) -> Result<(), Reason> {
    if !workspace.config.source.recheck {
        return Ok(());
    }
    let scopes = Box::pin(read_again(workspace, lines)).await;
    let scopes = scopes.map_err(|error| Reason::RecheckFailed { why: (&error).into() })?;
    for ((subject, sheet), now) in lines.iter().zip(scopes) {
        if let Some(why) = now.and_then(|now| gate::fall_in_need(sheet, now)) {
            let why = text!("{key}: {why}", key = subject.key, why);
            return Err(Reason::NeedHasFallen { why });
        }
    }
    Ok(())
}

/// None for an instance that is gone.
async fn read_again(
    workspace: &Workspace,
    lines: &[(&Subject, &Worksheet)],
) -> Result<Vec<Option<Fields>>> {
    let settings = &workspace.config.source;
    let address = settings.address.clone().context("`source.url` cannot be read")?;
    let mut session = Source::with_queries(address, settings).read().await?;
    let (subject, sheet) = lines[0];
    let object_type = workspace.network.object_type(&subject.object_type)?;
    let table = workspace.network.table_of(object_type);
    let identity = |(_, sheet): &(_, &Worksheet)| {
        Some(object_type.identity(sheet.scope.get(&object_type.id)?.as_object()?))
    };
    let identities: Vec<Fields> = lines.iter().filter_map(identity).collect();
    let rows = session.find_any(&table, &identities).await?;

    let contract = sheet.skill.contract()?;
    let is_read = |name: &str| contract.mentions(name);
    let mut view = workspace.latest_view().await?;
    for hop in workspace.network.hops(&object_type.id) {
        if is_read(&hop.relation.id) {
            view.read_current_along(&mut session, hop, &rows).await?;
        }
    }
    session.commit().await?;

    let keyed = |row: Fields| Some(Instance { key: bkn::joined(&row, &table.keys)?, row });
    let instances: Vec<Instance> = rows.into_iter().filter_map(keyed).collect();
    let reads = crate::binding::reads_of([&sheet.skill]);
    let scopes = alert::scopes(&view, object_type, &instances, &reads, None).await?;
    let scope_of = |(subject, _): &(&Subject, _)| {
        instances.iter().position(|own| own.key == subject.key).map(|place| scopes.copy(place))
    };
    Ok(lines.iter().map(scope_of).collect())
}
