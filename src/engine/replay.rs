//! Puts past decisions to today's definitions and policy. It stores nothing, and calls no backend.

mod by_model;

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;

use crate::action::runner::Runner;
use crate::action::runner::history::{Decision, Decisions};
use crate::agent::Policy;
use crate::data::graph::BATCH;
use crate::domain::bkn::ObjectType;
use crate::domain::protocol::{
    BUILT_IN, Decided, REBINDING_DAYS, REPLAYED_SINCE, Rebinding, ReplayPage, ReplaySum,
    ReplayTotals, Replayed, Time, ask,
};
use crate::routing::binding::{Assessor, Bindings, Reweighed};
use crate::routing::workspace::Workspace;
use crate::support::words::{Text, text};

/// So many are put to a model at once, and make a page, so that the asker can show them or stop.
const ASKED_AT_ONCE: usize = 4;

pub async fn page(runner: &Runner, policy: &Policy, asked: &ask::Replay) -> Result<ReplayPage> {
    let workspace = &*runner.workspace;
    let since = asked.since.as_deref().unwrap_or(REPLAYED_SINCE);
    let since = Time::typed_since(since, &workspace.config.timezone)?;
    let all = Decisions { workspace, since, keys: None };
    let (after, total) = match asked.after {
        Some(after) => (after, None),
        None => {
            let start = all.start(asked.newest).await?;
            (start, Some(all.count(start).await?))
        }
    };
    let model = Some(policy).filter(|policy| policy.is_model() && !asked.built_in);
    let most = if model.is_some() { ASKED_AT_ONCE } else { BATCH };
    let page = all.page(after, most).await?;
    let next = page.last().map(|last| last.run).filter(|_| page.len() == most);

    let view = workspace.latest_view().await?;
    let assessor = Assessor { near_misses: model.is_some(), ..workspace.assessor(&view, None) };
    let no_type = |_| Err(text!("its object type has left the network"));
    let mut found = Vec::from_iter(page.iter().map(no_type));
    for object_type in workspace.network.object_types.values() {
        let is_of_type = |place: &usize| page[*place].occasion.object_type == object_type.id;
        let places = Vec::from_iter((0..page.len()).filter(is_of_type));
        if places.is_empty() {
            continue;
        }
        let occasions = Vec::from_iter(places.iter().map(|place| &page[*place].occasion));
        let keys = occasions.iter().map(|occasion| occasion.key.clone()).collect();
        let bindings = [Bindings::today(&view, object_type, &keys).await?];
        let reweighed = assessor.reweigh(object_type, &occasions, &bindings).await?;
        places.into_iter().zip(reweighed).for_each(|(place, one)| found[place] = one);
    }
    let choices = match model {
        Some(model) => by_model::decide(runner, model, &page, found, total.is_some()).await?,
        None => found.into_iter().map(|one| Ok(by_built_in(&one?, 0))).collect(),
    };
    let decisions = page.into_iter().zip(choices).map(|(past, now)| replayed(past, now)).collect();
    let policy = model.map_or(BUILT_IN, |model| &model.name).to_owned();
    Ok(ReplayPage { policy, decisions, total, next })
}

/// By the built-in policy on both sides, so that all the difference is the change's own.
pub async fn rebinding(workspace: &Workspace, rows: &[Rebinding]) -> Result<ReplayTotals> {
    let since = Time::now().before(Duration::from_hours(24 * REBINDING_DAYS));
    let mut sum = ReplaySum::default();
    for object_type in workspace.network.object_types.values() {
        let rows = Vec::from_iter(rows.iter().filter(|row| row.object_type == object_type.id));
        let all = Decisions { workspace, since, keys: None };
        if rows.iter().any(|row| row.standing) {
            add_rebound(all, object_type, &rows, &mut sum).await?;
            continue;
        }
        for rows in rows.chunks(BATCH) {
            let keys = Vec::from_iter(rows.iter().map(|row| &row.key));
            add_rebound(Decisions { keys: Some(&keys), ..all }, object_type, rows, &mut sum)
                .await?;
        }
    }
    Ok(sum.totals())
}

/// Adds those of `decisions` whose instances the `rows` would have bound otherwise.
async fn add_rebound(
    decisions: Decisions<'_>,
    object_type: &ObjectType,
    rows: &[&Rebinding],
    sum: &mut ReplaySum,
) -> Result<()> {
    let view = decisions.workspace.latest_view().await?;
    let assessor = decisions.workspace.assessor(&view, None);
    let named: HashSet<&String> = rows.iter().map(|row| &row.key).collect();
    let mut after = if decisions.keys.is_some() { 0 } else { decisions.start(None).await? };
    loop {
        let mut page = decisions.page(after, BATCH).await?;
        let Some(last) = page.last() else { return Ok(()) };
        after = last.run;
        page.retain(|past| past.occasion.object_type == object_type.id);
        let keys = page.iter().map(|past| past.occasion.key.clone()).collect();
        let today = Bindings::today(&view, object_type, &keys).await?;
        page.retain(|Decision { occasion, .. }| {
            named.contains(&occasion.key) || !today.has_its_own(&occasion.key)
        });
        let sides = [today.with(rows, |row| &row.before), today.with(rows, |row| &row.after)];
        let occasions = Vec::from_iter(page.iter().map(|past| &past.occasion));
        let reweighed = assessor.reweigh(object_type, &occasions, &sides).await?;
        for (past, found) in page.into_iter().zip(reweighed) {
            match found {
                Ok(found) if found.routes[0].0 == found.routes[1].0 => {}
                Ok(found) => {
                    let past = Decision { then: by_built_in(&found, 0), ..past };
                    sum.add(&replayed(past, Ok(by_built_in(&found, 1))));
                }
                Err(why) => sum.add(&replayed(past, Err(why))),
            }
        }
    }
}

/// The first candidate of the `side`th bindings.
fn by_built_in(found: &Reweighed, side: usize) -> Decided {
    let set = &found.routes[side].1;
    match (found.alerts.first(), &found.unjudged, set.candidates.first()) {
        (None, None, _) => Decided::nothing(text!("No rule fires.")),
        (None, Some(why), _) => Decided::nothing(text!("A rule cannot judge it: {why}", why)),
        (_, _, Some(first)) => Decided::of(first.skill.clone(), &first.quote),
        _ if set.excluded.is_empty() => Decided::nothing(text!("No skill is bound to it.")),
        _ => {
            let reasons = set.excluded.iter();
            let reasons =
                reasons.map(|it| Text::from(format!("{}:", it.skill)).and(it.reason.clone()));
            Decided::nothing(Text::join(" ", reasons))
        }
    }
}

fn replayed(past: Decision, now: Result<Decided, Text>) -> Replayed {
    let Decision { run, occasion, then, is_superseded } = past;
    Replayed {
        run,
        key: occasion.key,
        object_type: occasion.object_type,
        at: Time(occasion.circumstances.at),
        agrees: now.as_ref().ok().map(|now| now.agrees_with(&then)),
        then,
        superseded: is_superseded,
        not_replayable: now.as_ref().err().cloned(),
        now: now.ok(),
    }
}
