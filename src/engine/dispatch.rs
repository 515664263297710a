//! Decides which alerts get a run with nobody naming them: `run --all`, and automatic dispatch.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::Engine;
use crate::alert::{self, Brief};
use crate::config::DispatchMode;
use crate::gate::{self, Offer};
use crate::ledger::Asker;
use crate::protocol::{
    AlertState, DispatchStatus, Outcome, Reason, RunRecord, Stage, Target, Time, Window, ask,
};
use crate::runner::brakes::{self, Brakes};
use crate::runner::{self, Runner, calls, runs};
use crate::words::tr;
use crate::workspace::{Question, Subject, Workspace};
use crate::{agent, plan};

const LONGEST_WAIT: Duration = Duration::from_hours(24);

pub async fn workload(runner: &Runner, again: bool) -> Result<Vec<Target>> {
    Ok(workable(runner, again).await?.iter().map(Brief::target).collect())
}

/// One alert for each instance that is open, or whose action can go on by itself.
async fn workable(runner: &Runner, again: bool) -> Result<Vec<Brief>> {
    runner::recover(runner).await?;
    let workspace = &*runner.workspace;
    let view = workspace.latest_view().await?;
    let mut alerts = Vec::new();
    let mut seen = HashSet::new();
    for alert in alert::unresolved(&workspace.store).await? {
        let is_workable = match alert.state {
            AlertState::Open => alert.stage != Stage::Covered,
            AlertState::Handled => again && alert.rule != alert::MANUAL,
            AlertState::Waiting => {
                !again && runs::resumable(workspace, &subject(&alert)).await?.is_some()
            }
            _ => false,
        };
        let names_nothing = is_workable
            && alert.rule.starts_with(alert::outside::PREFIX)
            && view.get(&alert.object_type, &alert.key).await?.is_none();
        if is_workable && !names_nothing && seen.insert(alert.target()) {
            alerts.push(alert);
        }
    }
    Ok(alerts)
}

fn subject(alert: &Brief) -> Subject {
    Subject::new(&alert.object_type, &alert.key)
}

pub async fn status(workspace: &Workspace) -> Result<DispatchStatus> {
    let auto = workspace.config.dispatch == DispatchMode::Auto;
    let brakes = Brakes::read(workspace).await?;
    let held = if auto { brakes.reasons() } else { Vec::new() };
    Ok(DispatchStatus { auto, paused: brakes.paused, held, doubtful: !brakes.doubts.is_empty() })
}

/// One alert at a time, so that the brakes are looked at before every call.
pub async fn once(engine: &Engine) -> Result<Vec<RunRecord>> {
    let workspace = &*engine.workspace;
    let is_auto = workspace.config.dispatch == DispatchMode::Auto;
    ensure!(is_auto, tr!("the config does not say `dispatch: auto`"));
    let mut records = Vec::new();
    for alert in workable(&engine.runner, false).await? {
        // Other servers work down the same list, and people act on it.
        let current =
            alert::unresolved_of(&workspace.store, &alert.object_type, &alert.key).await?;
        let listed = (alert.id, alert.state, alert.run);
        if !current.iter().any(|now| (now.id, now.state, now.run) == listed) {
            continue;
        }
        let brakes = Brakes::read(workspace).await?;
        if brakes.hold_all() {
            break;
        }
        if is_due(&engine.runner, &alert, &brakes.failing).await? {
            let (runner, policy) = (engine.runner.clone(), engine.policy.clone());
            let target = alert.target();
            let request =
                ask::Run { target, alerted: true, after: alert.run, ..Default::default() };
            let work =
                async move { agent::handle(&runner, &policy, request, Asker::Automatic).await };
            records.extend(engine.to_the_end(work).await?);
        }
    }
    Ok(records)
}

/// Without a person, nothing is tried again until there is some reason to expect another outcome.
async fn is_due(runner: &Runner, alert: &Brief, failing: &[String]) -> Result<bool> {
    let workspace = &*runner.workspace;
    let question = Question { own_run: alert.run, ..Question::default() };
    let facts = workspace.facts(&subject(alert), question).await?;
    if facts.object_type.is_none() {
        return Ok(false);
    }
    let first = facts.bound.iter().find_map(|skill| gate::candidate(&facts, skill).ok());
    let Some(last) = alert.run else {
        return Ok(!calls_any(workspace, first.map(|(offer, _)| offer), failing).await?);
    };
    let sent = calls::list(&workspace.store, Some(last), Window::ALL).await?;
    let last = runs::get(runner, last).await?;
    let is_resumed = matches!(last.outcome, Outcome::Unknown | Outcome::Partial);
    if calls_any(workspace, first.as_ref().map(|(offer, _)| *offer), failing).await?
        || (is_resumed && sent.iter().any(|call| failing.contains(&call.backend)))
    {
        return Ok(false);
    }

    let limits = &workspace.config.auto;
    let waited = last.ended_at.map_or(Duration::ZERO, |ended| ended.age(Time::now()));
    let has_cooled = waited >= limits.cooldown;
    let (alike, reads) = runs::reads(&workspace.store, last.run).await?;
    let is_unchanged = reads == Some(gate::reads(&facts));
    let was_refused = sent.first().is_some_and(|call| brakes::is_about_the_request(call.status));
    Ok(match last.outcome {
        // A model that would not act is not asked again at once.
        Outcome::Blocked => {
            first.is_some() && !is_unchanged && (has_cooled || last.policy == agent::BUILT_IN)
        }
        Outcome::Failed if last.reason_code.as_deref() == Some(Reason::Interrupted.code()) => true,
        // A request that keeps being refused is tried ever less often.
        Outcome::Failed if was_refused && is_unchanged => {
            let doublings = u32::try_from(alike)?.saturating_add(1).saturating_sub(limits.failures);
            let wait = limits.cooldown.saturating_mul(2_u32.saturating_pow(doublings));
            has_cooled && waited >= wait.min(LONGEST_WAIT)
        }
        Outcome::Failed | Outcome::Unknown | Outcome::Partial => has_cooled,
        // Its alert is open again. The ledger keeps count of the repeats.
        Outcome::Verified | Outcome::Unverified => true,
        // A person said no, or the run is somebody else's business.
        _ => false,
    })
}

/// Whether the skill, or a node of its plan, calls one of these backends.
async fn calls_any(
    workspace: &Workspace,
    skill: Option<&Offer>,
    backends: &[String],
) -> Result<bool> {
    let Some(skill) = skill.filter(|_| !backends.is_empty()) else { return Ok(false) };
    let mut skills = vec![skill.clone()];
    for node in skill.contract()?.nodes() {
        skills.extend(plan::pinned(&workspace.registry, node).await?);
    }
    let mut called = skills.iter().filter_map(|own| own.contract().ok()?.backend.as_ref());
    Ok(called.any(|backend| backends.contains(backend)))
}
