//! What was sent, and what it came to.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Result, ensure};

use super::{runs, spending};
use crate::graph::BATCH;
use crate::protocol::{Outlay, Quote, SentRun, Time, Total, text_of};
use crate::store::sql;
use crate::words::{spreadsheet, suggest, tr};
use crate::workspace::Workspace;

const OWN_GROUPINGS: [&str; 5] = ["day", "skill", "backend", "actor", "key"];

struct Entry {
    sent: SentRun,
    object_type: String,
    snapshot: i64,
}

/// Oldest first. A run whose calls provably had no effect is left out, as is a trial.
async fn entries(workspace: &Workspace, since: Option<&str>) -> Result<Vec<Entry>> {
    let since =
        since.map(|text| Time::typed_since(text, &workspace.config.timezone)).transpose()?;
    let select =
        "SELECT r.id, r.key, r.object_type, r.snapshot, r.skill, r.inputs, r.summary, r.cost,
               r.lead_time, r.outcome, r.actor, c.backend, c.first_at
          FROM calls c JOIN runs r ON r.action_id = c.run_id
         WHERE c.at >= $1 AND c.first_at >= $1 AND c.state <> 'refused' AND r.case_id IS NOT NULL
         ORDER BY r.id, c.number";
    let mut entries: Vec<Entry> = Vec::new();
    for row in sql!(select, since.unwrap_or_default()).all(&workspace.store).await? {
        let (run, backend) = (row.get("id")?, row.get("backend")?);
        match entries.last_mut().filter(|last| last.sent.run == run) {
            Some(last) if last.sent.backends.contains(&backend) => {}
            Some(last) => last.sent.backends.push(backend),
            None => entries.push(Entry {
                sent: SentRun {
                    run,
                    key: row.get("key")?,
                    skill: row.get("skill")?,
                    quote: runs::quote(&row)?,
                    at: Time(row.get("first_at")?),
                    outcome: row.named("outcome")?,
                    actor: row.get("actor")?,
                    backends: vec![backend],
                },
                object_type: row.get("object_type")?,
                snapshot: row.get("snapshot")?,
            }),
        }
    }
    entries.sort_by_key(|entry| entry.sent.at);
    Ok(entries)
}

pub async fn sent(workspace: &Workspace, since: Option<&str>) -> Result<Vec<SentRun>> {
    Ok(entries(workspace, since).await?.into_iter().map(|entry| entry.sent).collect())
}

pub async fn totals(workspace: &Workspace, since: Option<&str>, by: &str) -> Result<Vec<Total>> {
    let entries = entries(workspace, since).await?;
    let mut values = HashMap::new();
    if !OWN_GROUPINGS.contains(&by) {
        values = property_of(workspace, &entries, by).await?;
    }
    let mut groups: BTreeMap<String, Vec<Quote>> = BTreeMap::new();
    for Entry { sent, .. } in entries {
        let group = match by {
            "day" => sent.at.in_zone(&workspace.config.timezone).date().to_string(),
            "skill" => sent.skill.unwrap_or_default(),
            "actor" => sent.actor,
            "key" => sent.key,
            "backend" if sent.backends.len() > 1 => {
                for backend in sent.backends {
                    let share = share_of(workspace, sent.run, &backend).await?;
                    groups.entry(backend).or_default().push(share);
                }
                continue;
            }
            "backend" => sent.backends.concat(),
            _ => values.remove(&sent.run).unwrap_or_default(),
        };
        groups.entry(group).or_default().push(sent.quote);
    }
    Ok(groups
        .into_iter()
        .map(|(group, quotes)| Total { group, outlay: Outlay::of(&quotes) })
        .collect())
}

/// What a plan's nodes spent with one backend.
async fn share_of(workspace: &Workspace, run: i64, backend: &str) -> Result<Quote> {
    let select = "SELECT CAST(SUM(amount) AS BIGINT) AS cost FROM spending
                   WHERE run_id = $1 AND backend = $2 AND stands = 1";
    let sums =
        sql!(select, run, backend).map(&workspace.store, |row| spending::amount(row, "cost"));
    Ok(Quote { cost: sums.await?.pop().flatten(), ..Quote::default() })
}

/// By run, as it was when the run was sent: a part may have changed its supplier since.
async fn property_of(
    workspace: &Workspace,
    entries: &[Entry],
    by: &str,
) -> Result<HashMap<i64, String>> {
    let name = by.rsplit('.').next().unwrap_or(by);
    let mut types = workspace.network.object_types.values();
    let properties = types.clone().flat_map(|own| &own.properties);
    let known: Vec<&str> =
        OWN_GROUPINGS.into_iter().chain(properties.map(|own| &*own.name)).collect();
    let remedy = match types.find(|own| own.unread.iter().any(|unread| unread.name == name)) {
        Some(object_type) => object_type.unknown_property(name),
        None => suggest(name, known.iter().copied()).to_string(),
    };
    ensure!(
        known.contains(&name),
        tr!("the report cannot be summed by `{by}`; {remedy}", by, remedy)
    );

    let mut values = HashMap::new();
    let alike = |a: &Entry, b: &Entry| (a.snapshot, &a.object_type) == (b.snapshot, &b.object_type);
    for batch in entries.chunk_by(alike).flat_map(|entries| entries.chunks(BATCH)) {
        let Ok(object_type) = workspace.network.object_type(&batch[0].object_type) else {
            continue;
        };
        let keys: HashSet<String> = batch.iter().map(|entry| entry.sent.key.clone()).collect();
        let found = workspace.view(batch[0].snapshot).by_keys(object_type, &keys).await?;
        let rows: HashMap<_, _> = found.into_iter().map(|own| (own.key, own.row)).collect();
        for Entry { sent, .. } in batch {
            let value = rows.get(&sent.key).and_then(|row| row.get(name));
            values.extend(value.map(|value| (sent.run, text_of(value))));
        }
    }
    Ok(values)
}

/// Sums are bare numbers and times are the plant's, which is how a spreadsheet reads them.
pub async fn csv(workspace: &Workspace, since: Option<&str>, by: Option<&str>) -> Result<String> {
    fn cell(value: Option<impl ToString>) -> String {
        value.map(|value| value.to_string()).unwrap_or_default()
    }
    if let Some(by) = by {
        let totals = totals(workspace, since, by).await?.into_iter();
        let rows =
            totals.map(|own| [own.group, own.outlay.runs.to_string(), cell(own.outlay.cost)]);
        return spreadsheet(["group", "runs", "cost"], rows);
    }
    let rows = sent(workspace, since).await?.into_iter().map(|own| {
        let at = own.at.in_zone(&workspace.config.timezone).strftime("%F %T").to_string();
        [
            own.run.to_string(),
            own.key,
            cell(own.skill),
            cell(own.quote.summary),
            cell(own.quote.cost),
            at,
        ]
    });
    spreadsheet(["run", "key", "skill", "summary", "cost", "at"], rows)
}
