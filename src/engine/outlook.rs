//! What is being done about each alert of a list, or would be.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::action::runner::{Runner, orders, runs};
use crate::data::graph::{BATCH, Instance, View};
use crate::domain::expr::json_number;
use crate::domain::protocol::{
    Alert, CandidateSet, FieldTest, OrderRecord, Outcome, Outlook, Page, RunRecord, Sorting, Stage,
    Target, Term, Window, ask, cell_text,
};
use crate::routing::alert::{self, Rule};
use crate::routing::workspace::Workspace;
use crate::support::words::tr;

const MAX_ALERTS: usize = 500;

pub async fn by_id(runner: &Runner, ids: &[i64]) -> Result<Vec<Outlook>> {
    ensure!(ids.len() <= MAX_ALERTS, tr!("ask about at most {most} alerts", most = MAX_ALERTS));
    of(runner, &alert::several(&runner.workspace.store, ids).await?).await
}

/// One for each alert, in order.
pub async fn of(runner: &Runner, alerts: &[Alert]) -> Result<Vec<Outlook>> {
    let workspace = &*runner.workspace;
    let view = workspace.latest_view().await?;
    let is_open =
        |alert: &&Alert| matches!(alert.stage, Some(Stage::ToAct | Stage::Failed | Stage::Blocked));
    let in_hand = alerts.iter().filter(|alert| !is_open(alert)).filter_map(|alert| alert.run);
    let mut runs = HashMap::new();
    for latest in runs::several(runner, in_hand).await? {
        let id = latest.run;
        runs.insert(id, effective(runner, latest).await?);
    }
    let open = alerts.iter().filter(|alert| is_open(alert) || alert.run.is_none());
    let sets = candidates(workspace, &view, open.collect()).await?;
    let readings = readings(workspace, &view, alerts).await?;

    let coming = orders::of_instances(workspace, alerts.iter().map(|alert| &alert.key)).await?;

    let is_projected =
        |alert: &&Alert| workspace.network.projection_of(&alert.object_type).is_some();
    let projected = Vec::from_iter(alerts.iter().filter(is_projected).map(|alert| &alert.key));
    let curves = match projected.is_empty() {
        true => HashMap::new(),
        false => crate::routing::forecast::curves(&view, &projected).await?,
    };

    let outlook = |alert: &Alert| {
        let mut outlook =
            Outlook { alert: alert.id, ..readings.get(&alert.id).cloned().unwrap_or_default() };
        let is_for_it = |order: &&OrderRecord| order.target() == alert.target();
        outlook.orders = coming.iter().filter(is_for_it).cloned().collect();
        outlook.curve = curves.get(&alert.key).filter(|_| is_projected(&alert)).cloned();
        let first = sets.get(&alert.target()).and_then(|set| set.candidates.first());
        if let Some(run) = alert.run.and_then(|run| runs.get(&run)) {
            outlook.run = Some(run.run);
            outlook.route = run.skill.clone();
            outlook.quote = run.quote.clone();
            outlook.sent_at = run.ended_at.filter(|_| run.outcome.is_done());
            outlook.receipt = run.receipt();
        } else if let Some(first) = first {
            outlook.route = Some(first.skill.clone());
            outlook.quote = first.quote.clone();
        }
        outlook
    };
    Ok(alerts.iter().map(outlook).collect())
}

/// A later run that came to nothing does not hide the action that is on its way.
async fn effective(runner: &Runner, latest: RunRecord) -> Result<RunRecord> {
    if !matches!(latest.outcome, Outcome::Blocked | Outcome::Failed | Outcome::Rejected) {
        return Ok(latest);
    }
    Ok(runs::done_before(runner, latest.run).await?.unwrap_or(latest))
}

/// A value that cannot be worked out is blank.
fn columns(rule: &Rule, scope: &impl crate::domain::expr::Scope) -> Vec<(String, String)> {
    let shown = |value: Value| cell_text(&value);
    let columns = rule.columns.iter();
    columns
        .map(|(title, column)| (title.clone(), column.value(scope).map(shown).unwrap_or_default()))
        .collect()
}

async fn instances(view: &View<'_>, object_type: &str, alerts: &[&Alert]) -> Result<Vec<Instance>> {
    let of_type = alerts.iter().filter(|alert| alert.object_type == object_type);
    let keys: HashSet<String> = of_type.map(|alert| alert.key.clone()).collect();
    let object_type = view.network.object_type(object_type)?;
    view.by_keys(object_type, &keys).await
}

pub async fn candidates(
    workspace: &Workspace,
    view: &View<'_>,
    alerts: Vec<&Alert>,
) -> Result<HashMap<Target, CandidateSet>> {
    let mut sets = HashMap::new();
    for object_type in workspace.network.object_types.values() {
        for instances in instances(view, &object_type.id, &alerts).await?.chunks(BATCH) {
            let assessor = workspace.assessor(view, None);
            for set in assessor.assess_all(object_type, instances, |found| found.set).await? {
                sets.insert(Target::new(&object_type.id, &set.key), set);
            }
        }
    }
    Ok(sets)
}

/// By alert: what its rule reads now.
async fn readings(
    workspace: &Workspace,
    view: &View<'_>,
    alerts: &[Alert],
) -> Result<HashMap<i64, Outlook>> {
    let mut found = HashMap::new();
    for rule in workspace.rules.iter() {
        let alerts: Vec<&Alert> = alerts.iter().filter(|alert| alert.rule == rule.id).collect();
        let instances = instances(view, &rule.object_type, &alerts).await?;
        let object_type = view.network.object_type(&rule.object_type)?;
        let mut reads = alert::Reads::of(rule.expressions());
        reads.expressions.extend(rule.columns.iter().map(|(_, column)| column));
        let mut by_key = HashMap::new();
        for batch in instances.chunks(BATCH) {
            let scopes = alert::scopes(view, object_type, batch, &reads, None).await?;
            by_key.extend(scopes.map(|place, scope| {
                let [level, threshold] = [rule.level(scope), rule.threshold(scope)]
                    .map(|number| number.map(json_number));
                let columns = columns(rule, scope);
                (&batch[place].key, Outlook { level, threshold, columns, ..Outlook::default() })
            }));
        }
        found.extend(
            alerts.iter().filter_map(|alert| Some((alert.id, by_key.get(&alert.key)?.clone()))),
        );
    }
    Ok(found)
}

/// Routes are not stored, so a filter or a sort that names them has them worked out for all that it lets pass.
pub async fn list(runner: &Runner, request: ask::Alerts) -> Result<Page<Alert>> {
    let workspace = &*runner.workspace;
    let is_skill = async |word: &str| {
        anyhow::Ok(!workspace.registry.current(&[word.to_owned()]).await?.is_empty())
    };
    let (mut routes, mut others) = (Vec::new(), Vec::new());
    for Term { text, is_wanted, field, .. } in Term::all(&request.filter)? {
        let word = text.trim_start_matches('!');
        match field {
            Some(test) if test.name == "route" => routes.push((test, is_wanted)),
            None if word.contains('_') && is_skill(word).await? => {
                routes.push((FieldTest::new("route", word), is_wanted));
            }
            _ => others.push(text),
        }
    }
    let sorts =
        matches!(&request.order, Sorting::Column(name) if name.eq_ignore_ascii_case("route"));
    if routes.is_empty() && !sorts {
        return workspace.alerts(&request).await;
    }
    let order = if sorts { Sorting::default() } else { request.order.clone() };
    let all =
        ask::Alerts { filter: others.join(" "), order, window: Window::ALL, ..request.clone() };
    let page = workspace.alerts(&all).await?;
    let mut rows = Vec::new();
    for alerts in page.rows.chunks(MAX_ALERTS) {
        for (alert, outlook) in alerts.iter().zip(of(runner, alerts).await?) {
            let route = outlook.route.as_deref().unwrap_or_default();
            if routes.iter().all(|(test, is_wanted)| test.accepts(route) == *is_wanted) {
                rows.push((alert.clone(), Value::from(outlook.route)));
            }
        }
    }
    let rows = match sorts {
        true => alert::sort_by(rows.into_iter(), request.reverse),
        false => rows.into_iter().map(|(alert, _)| alert).collect(),
    };
    alert::window_of(rows, page.total, &request)
}
