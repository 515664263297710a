//! All that needs a person, in one list.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use anyhow::Result;

use crate::action::runner::{Runner, runs};
use crate::domain::protocol::{Alert, Outcome, Waiting, Window, ask};
use crate::routing::alert;

/// The most pressing first: a call in doubt, then by severity, then by how long it has waited.
pub async fn list(runner: &Runner, window: Window) -> Result<Vec<Waiting>> {
    let store = &runner.workspace.store;
    let mut waiting =
        runs::list(runner, &ask::Runs { waiting: true, ..Default::default() }).await?;
    // A run that was declined comes with its alert, below.
    waiting.retain(|run| run.outcome != Outcome::Blocked);
    let mut alerts = HashMap::new();
    for alert in alert::unresolved_on(store, waiting.iter().map(|run| &run.key)).await? {
        alerts.entry(alert.target()).or_insert(alert);
    }
    let mut rows = Vec::new();
    for run in waiting {
        let since = run.ended_at.unwrap_or(run.started_at);
        rows.push(Waiting { since, alert: alerts.get(&run.target()).cloned(), run: Some(run) });
    }

    let first = Window::first(window.offset.saturating_add(window.limit));
    let request = ask::Alerts { attention: true, window: first, ..Default::default() };
    let mut needy: Vec<Alert> = runner.workspace.alerts(&request).await?.rows;
    let mut listed = HashSet::new();
    needy.retain(|alert| listed.insert(alert.target()));
    let acted = runs::several(runner, needy.iter().filter_map(|alert| alert.run)).await?;
    let mut acted: HashMap<i64, _> = acted.into_iter().map(|run| (run.run, run)).collect();
    for alert in needy {
        let since = alert.handled_at.unwrap_or(alert.opened_at);
        let run = alert.run.and_then(|run| acted.remove(&run));
        rows.push(Waiting { since, run, alert: Some(alert) });
    }

    rows.sort_by_key(|row| {
        let is_in_doubt = row.run.as_ref().is_some_and(|run| run.outcome == Outcome::Unknown);
        (!is_in_doubt, Reverse(row.alert.as_ref().map(|alert| alert.severity.rank())), row.since)
    });
    let count = |number: i64| usize::try_from(number).unwrap_or(0);
    Ok(rows.into_iter().skip(count(window.offset)).take(count(window.limit)).collect())
}
