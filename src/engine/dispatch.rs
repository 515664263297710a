//! Decides which alerts get a run with nobody naming them: `run --all`, and automatic dispatch.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{Engine, bundles, stream_state};
use crate::action::plan;
use crate::action::runner::brakes::Brakes;
use crate::action::runner::holds::Hold;
use crate::action::runner::runs::Unfinished;
use crate::action::runner::{self, Runner, runs};
use crate::agent;
use crate::config::DispatchMode;
use crate::data::graph;
use crate::data::store::FOREVER;
use crate::domain::gate::{self, Offer};
use crate::domain::ledger::Asker;
use crate::domain::machine;
use crate::domain::machine::Subject;
use crate::domain::machine::dispatch::{LastRun, Patience, Route, lookup_wait};
use crate::domain::protocol::{
    AlertState, Bundle, DispatchStatus, RunRecord, Stage, SyncMode, Target, Time, ask,
};
use crate::routing::alert::{self, Brief};
use crate::routing::workspace::{Question, Workspace};
use crate::support::words::tr;

pub async fn workload(engine: &Engine, again: bool) -> Result<Vec<Target>> {
    let runner = &engine.runner;
    wait_until_settled(engine).await?;
    runner::recover(runner).await?;
    let mut targets = Vec::new();
    let unfinished = unfinished(&runner.workspace).await?;
    if !again {
        targets.extend(unfinished.iter().map(|run| run.target.clone()));
    }
    targets.extend(workable(runner, again, &unfinished).await?.iter().map(Brief::target));
    Ok(targets)
}

/// An ERP may close an order's line in one commit, and book its stock in the next. So an alert that
/// became due again after this time is not taken up yet. In batch mode, waiting would show nothing.
async fn settled_until(workspace: &Workspace) -> Result<Time> {
    let read_until = match stream_state::mode(workspace).await? {
        SyncMode::Batch => return Ok(Time(FOREVER)),
        SyncMode::Polling => {
            graph::current_at(&workspace.store, &workspace.snapshot().await?).await?
        }
        SyncMode::Streaming | SyncMode::Kafka => Time::now(),
    };
    Ok(read_until.before(workspace.config.auto.settle))
}

/// A stamp that is far ahead came from a wrong clock.
fn is_settling(alert: &Brief, settled_until: Time) -> bool {
    let is_new = |at: Time| at > settled_until && at.age(Time::now()) != Duration::MAX;
    alert.stage == Stage::ToAct && alert.due_again_at.is_some_and(is_new)
}

/// A single pass has no later round to leave such alerts to, so it waits, and reads the source again.
pub async fn wait_until_settled(engine: &Engine) -> Result<()> {
    let workspace = &*engine.workspace;
    let (mode, settle) = (stream_state::mode(workspace).await?, workspace.config.auto.settle);
    if mode == SyncMode::Batch {
        return Ok(());
    }
    let until = settled_until(workspace).await?;
    let mut alerts = alert::unresolved(&workspace.store).await?;
    alerts.retain(|alert| is_settling(alert, until));
    if let Some(newest) = alerts.iter().filter_map(|alert| alert.due_again_at).max() {
        tokio::time::sleep(newest.after(settle).since(Time::now()).min(settle)).await;
        Box::pin(engine.follower().catch_up_if_due(true)).await?;
    }
    Ok(())
}

/// The actions that a lookup may bring to an end. Their own order may have resolved their alerts.
async fn unfinished(workspace: &Workspace) -> Result<Vec<Unfinished>> {
    let view = workspace.latest_view().await?;
    let mut found = Vec::new();
    for run in runs::unfinished(&workspace.store).await? {
        let Target { object_type, key } = &run.target;
        let subject = Subject::new(object_type.as_deref().unwrap_or_default(), key);
        if runs::resumable(workspace, &subject).await? == Some(run.run)
            && view.get(&subject.object_type, key).await?.is_some()
        {
            found.push(run);
        }
    }
    Ok(found)
}

/// A lookup costs nothing, so it need not wait out the cooldown. It is made ever less often.
async fn finish_what_is_due(engine: &Engine, unfinished: &[Unfinished]) -> Result<Vec<RunRecord>> {
    let mut records = Vec::new();
    for run in unfinished {
        let wait = lookup_wait(run.ended_at.since(run.last_sent), patience(&engine.workspace));
        if run.ended_at.age(Time::now()) < wait || Brakes::read(&engine.workspace).await?.hold_all()
        {
            continue;
        }
        let request = ask::Run { target: run.target.clone(), alerted: true, ..Default::default() };
        let (runner, policy) = (engine.runner.clone(), engine.policy.clone());
        let work = async move { agent::handle(&runner, &policy, request, Asker::Automatic).await };
        records.extend(engine.to_the_end(work).await?);
    }
    Ok(records)
}

/// One alert for each other instance that is open, or whose action can go on by itself.
async fn workable(runner: &Runner, again: bool, unfinished: &[Unfinished]) -> Result<Vec<Brief>> {
    let workspace = &*runner.workspace;
    let view = workspace.latest_view().await?;
    let mut alerts = Vec::new();
    let mut seen = HashSet::new();
    let mut actions: HashSet<i64> = unfinished.iter().map(|run| run.action).collect();
    let settled_until = settled_until(workspace).await?;
    for alert in alert::unresolved(&workspace.store).await? {
        let is_workable = match alert.state {
            AlertState::Open => {
                alert.stage != Stage::Covered && !is_settling(&alert, settled_until)
            }
            AlertState::Handled => again && alert.rule != alert::MANUAL,
            AlertState::Waiting if !again => {
                match runs::resumable(workspace, &subject(&alert)).await? {
                    // One line takes the whole of a shared call up again.
                    Some(run) => actions.insert(runs::action_of(&workspace.store, run).await?),
                    None => false,
                }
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
    let in_words = |hold: &Hold| hold.explanation().to_string();
    let others = brakes.holds.iter().filter(|hold| **hold != Hold::Paused);
    Ok(DispatchStatus {
        auto,
        paused: brakes.holds.contains(&Hold::Paused),
        holds: brakes.holds.iter().map(in_words).collect(),
        held: others.map(in_words).chain(brakes.reasons().into_iter().filter(|_| auto)).collect(),
        doubtful: brakes.holds.iter().any(Hold::needs_vouching),
    })
}

/// Since when each group has had a line that is due.
pub type Gathering = HashMap<String, Instant>;

/// One action at a time, so that the brakes are looked at before every call. With `gathering`, lines
/// wait a little for others of their group.
pub async fn once(
    engine: &Engine,
    mut gathering: Option<&mut Gathering>,
) -> Result<Vec<RunRecord>> {
    let workspace = &*engine.workspace;
    let is_auto = workspace.config.dispatch == DispatchMode::Auto;
    ensure!(is_auto, tr!("the config does not say `dispatch: auto`"));
    runner::recover(&engine.runner).await?;
    runner::requeue(&engine.runner).await?;
    let unfinished = unfinished(workspace).await?;
    let mut records = finish_what_is_due(engine, &unfinished).await?;
    let alerts = workable(&engine.runner, false, &unfinished).await?;
    let bundles = bundles::of(workspace, alerts.iter().map(Brief::target).collect(), None).await?;
    let alerts: HashMap<Target, Brief> =
        alerts.into_iter().map(|alert| (alert.target(), alert)).collect();
    let gathered = gathering.as_deref_mut().map(std::mem::take).unwrap_or_default();
    for Bundle { group, targets } in bundles {
        let brakes = Brakes::read(workspace).await?;
        if brakes.hold_all() {
            break;
        }
        let (mut requests, mut has_news) = (Vec::new(), false);
        for target in targets {
            let alert = &alerts[&target];
            if !is_unchanged(workspace, alert).await? {
                continue;
            }
            let (route, last) = standing(&engine.runner, alert, &brakes.failing).await?;
            let is_due = machine::dispatch::is_due(route, last.as_ref(), patience(workspace));
            has_news |= is_due;
            if is_due || machine::dispatch::waits_for_lines(route, last.as_ref()) {
                requests.push(ask::Run {
                    target,
                    alerted: true,
                    after: alert.run,
                    ..Default::default()
                });
            }
        }
        if !has_news {
            continue;
        }
        if let Some((gathering, group)) = gathering.as_deref_mut().zip(group) {
            let since = gathered.get(&group).copied().unwrap_or_else(Instant::now);
            if since.elapsed() < workspace.config.auto.gather {
                gathering.insert(group, since);
                continue;
            }
        }
        let (runner, policy) = (engine.runner.clone(), engine.policy.clone());
        let work = async move {
            agent::handle_together(&runner, &policy, requests, Asker::Automatic).await
        };
        records.extend(engine.to_the_end(work).await?);
    }
    Ok(records)
}

/// Other servers work down the same list, and people act on it.
async fn is_unchanged(workspace: &Workspace, listed: &Brief) -> Result<bool> {
    let current = alert::unresolved_of(&workspace.store, &listed.object_type, &listed.key).await?;
    Ok(current
        .iter()
        .any(|now| (now.id, now.state, now.run) == (listed.id, listed.state, listed.run)))
}

fn patience(workspace: &Workspace) -> Patience {
    let limits = &workspace.config.auto;
    Patience { cooldown: limits.cooldown, failures: limits.failures }
}

/// What a run would choose now, and how the last one ended.
async fn standing(
    runner: &Runner,
    alert: &Brief,
    failing: &[String],
) -> Result<(Route, Option<LastRun>)> {
    let workspace = &*runner.workspace;
    let question = Question { own_run: alert.run, ..Question::default() };
    let facts = workspace.facts(&subject(alert), question).await?;
    if facts.object_type.is_none() {
        return Ok((Route::Failing, None));
    }
    let mut route = facts.bound.clone();
    if !failing.is_empty() {
        let candidates = workspace.candidates(&alert.target(), None).await?.candidates;
        route = candidates.into_iter().map(|candidate| candidate.skill).collect();
    }
    let first = route.iter().find_map(|skill| gate::candidate(&facts, skill).ok());
    let route = match first {
        None => Route::None,
        Some((offer, _)) if calls_any(workspace, offer, failing).await? => Route::Failing,
        Some(_) => Route::Open,
    };
    let mut last = None;
    if let Some(run) = alert.run {
        last = Some(runs::as_last(&workspace.store, run, &gate::reads(&facts), failing).await?);
    }
    Ok((route, last))
}

/// Whether the skill, or a node of its plan, calls one of these backends.
async fn calls_any(workspace: &Workspace, skill: &Offer, backends: &[String]) -> Result<bool> {
    if backends.is_empty() {
        return Ok(false);
    }
    let mut skills = vec![skill.clone()];
    for node in skill.contract()?.nodes() {
        skills.extend(plan::pinned(&workspace.registry, node).await?);
    }
    let mut called =
        skills.iter().filter_map(|found| found.contract().ok()).flat_map(|found| found.backends());
    Ok(called.any(|backend| backends.contains(backend)))
}
