//! The last day at a glance, and what holds alerts up.

use std::cmp::Reverse;
use std::time::Duration;

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};

use super::{outlook, queue};
use crate::action::runner::{Runner, health, report, runs};
use crate::domain::protocol::{
    Alert, CandidateSet, Cause, Outcome, Overview, Remedy, Target, Time, Waiting, Window, ask,
};
use crate::routing::alert;
use crate::support::words::{Text, nearest, text};

const SPAN: Duration = Duration::from_hours(24);
const SHORTEST_SPAN: Duration = Duration::from_mins(1);
const MAX_STRETCHES: usize = 500;
/// Of each stage, the most pressing so many are looked into.
const EXAMINED: Window = Window::first(2000);

pub async fn overview(runner: &Runner, stretches: usize) -> Result<Overview> {
    let (store, now) = (&runner.workspace.store, Time::now());
    let first = alert::first_opened_at(store).await?.unwrap_or(now);
    let since = first.clamp(now.before(SPAN), now.before(SHORTEST_SPAN));
    let stretches = stretches.clamp(1, MAX_STRETCHES);
    let step = (now.0 - since.0) / i64::try_from(stretches)? + 1;
    let [opened, resolved] = alert::flow(store, since, step, stretches).await?;
    Ok(Overview {
        since,
        opened,
        resolved,
        routes: report::totals(&runner.workspace, Some(&String::from(since)), "skill").await?,
        backends: health::all(store).await?,
        causes: causes(runner).await?,
    })
}

/// Why, the remedy, and the skills to propose for it.
type Diagnosis = (Text, Remedy, Vec<String>);

async fn causes(runner: &Runner) -> Result<Vec<Cause>> {
    let workspace = &*runner.workspace;
    let at_stage = |stage: &str| ask::Alerts {
        filter: format!("stage={stage}"),
        window: EXAMINED,
        ..ask::Alerts::default()
    };
    let mut found: IndexMap<Diagnosis, IndexSet<Target>> = IndexMap::new();

    let blocked: Vec<Alert> = workspace.alerts(&at_stage("blocked")).await?.rows;
    let view = workspace.latest_view().await?;
    let sets = outlook::candidates(workspace, &view, blocked.iter().collect()).await?;
    let known: Vec<String> =
        workspace.registry.list().await?.into_iter().map(|listed| listed.skill).collect();
    let mut stopped = workspace.alerts(&at_stage("failed")).await?.rows;
    for alert in blocked {
        match sets.get(&alert.target()) {
            Some(set) if set.candidates.is_empty() => {
                found.entry(no_candidate(set, &known)).or_default().insert(alert.target());
            }
            _ => stopped.push(alert),
        }
    }

    for run in runs::several(runner, stopped.iter().filter_map(|alert| alert.run)).await? {
        let why = run.reason.to_string().replace(&run.key, "…").into();
        found.entry((why, Remedy::Retry, Vec::new())).or_default().insert(run.target());
    }
    for row in queue::list(runner, EXAMINED).await? {
        found
            .entry((waits_for(&row), Remedy::Decide, Vec::new()))
            .or_default()
            .insert(row.target());
    }

    let late = crate::routing::forecast::late_orders(workspace, EXAMINED.limit).await?;
    let mut by_supplier: IndexMap<&String, IndexSet<&String>> = IndexMap::new();
    for order in &late {
        order
            .supplier
            .iter()
            .for_each(|name| _ = by_supplier.entry(name).or_default().insert(&order.name));
    }
    for order in &late {
        let why = match order.supplier.as_ref().map(|name| (name, by_supplier[name].len())) {
            Some((supplier, count @ 2..)) => {
                text!("{count} orders from {supplier} come too late.", count, supplier)
            }
            _ => text!("Order {name} comes too late.", name = order.name),
        };
        found.entry((why, Remedy::Rush, Vec::new())).or_default().insert(order.target.clone());
    }

    let cause = |((why, remedy, skills), targets): (Diagnosis, IndexSet<Target>)| Cause {
        why,
        remedy,
        skills,
        targets: targets.into_iter().collect(),
    };
    let mut causes: Vec<Cause> = found.into_iter().map(cause).collect();
    causes.sort_by_key(|cause| Reverse(cause.targets.len()));
    Ok(causes)
}

fn no_candidate(set: &CandidateSet, known: &[String]) -> Diagnosis {
    let Some(first) = set.excluded.first() else {
        return (text!("No skill is bound."), Remedy::Bind, Vec::new());
    };
    let meant = |skill: &str| nearest(skill, known.iter().map(String::as_str)).map(str::to_owned);
    let skills = set.excluded.iter().filter_map(|excluded| meant(&excluded.skill)).collect();
    let why = match set.excluded.iter().find(|excluded| !known.contains(&excluded.skill)) {
        Some(excluded) if meant(&excluded.skill).is_some() => {
            text!("Bound to a misspelt skill: {skill}", skill = excluded.skill)
        }
        Some(excluded) => {
            text!("Bound to a skill that does not exist: {skill}", skill = excluded.skill)
        }
        None => text!("{skill} is excluded: {reason}", skill = first.skill, reason = first.reason),
    };
    (why, Remedy::Bind, skills)
}

pub fn waits_for(row: &Waiting) -> Text {
    if let Some(attention) = row.attention() {
        return attention.explanation().into();
    }
    let is_over_budget =
        row.run.iter().any(|run| run.reason_code.as_deref() == Some("over_budget"));
    match row.run.as_ref().map(|run| run.outcome) {
        Some(Outcome::NeedsApproval) if is_over_budget => {
            text!("It waits for approval, as it would pass a budget.")
        }
        Some(Outcome::NeedsApproval) => text!("It waits for approval."),
        Some(Outcome::NeedsInput) => text!("It waits for an input."),
        Some(Outcome::Partial) => text!("It stopped halfway."),
        _ => text!("Nobody knows whether its call landed."),
    }
}
