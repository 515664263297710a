//! Asks the model about past decisions, each with the briefing of its own time.

use anyhow::Result;
use futures::future::join_all;

use super::by_built_in;
use crate::action::runner::Runner;
use crate::action::runner::history::Decision;
use crate::agent::briefing::Briefing;
use crate::agent::{Policy, advise};
use crate::domain::bkn::AHEAD;
use crate::domain::protocol::{Ahead, Decided, ModelAdvice};
use crate::domain::skill::{AWAITED, NEXT_ORDER};
use crate::routing::alert::Firing;
use crate::routing::alert::circumstances::Circumstances;
use crate::routing::binding::{Occasion, Reweighed};
use crate::routing::workspace::Workspace;
use crate::support::words::{Text, text};

/// One for each of `page`. A model that answers nothing on the first page is taken to be out of order.
pub async fn decide(
    runner: &Runner,
    policy: &Policy,
    page: &[Decision],
    found: Vec<Result<Reweighed, Text>>,
    is_first_page: bool,
) -> Result<Vec<Result<Decided, Text>>> {
    let ask = |(past, found): (usize, Result<Reweighed, Text>)| async move {
        match found {
            Ok(found) => decide_one(runner, policy, &page[past].occasion, found).await,
            Err(why) => Ok(Err(why)),
        }
    };
    let mut answers = join_all(found.into_iter().enumerate().map(ask)).await;
    let has_answered =
        answers.iter().any(|answer| matches!(answer, Ok(Ok(Decided { tokens: Some(_), .. }))));
    if is_first_page
        && !has_answered
        && let Some(failed) = answers.iter().position(Result::is_err)
    {
        return answers.swap_remove(failed).map(|_| Vec::new());
    }
    Ok(answers
        .into_iter()
        .map(|answer| answer.unwrap_or_else(|error| Err((&error).into())))
        .collect())
}

async fn decide_one(
    runner: &Runner,
    policy: &Policy,
    occasion: &Occasion,
    mut found: Reweighed,
) -> Result<Result<Decided, Text>> {
    // As in a run, no model is asked where there is nothing to choose from.
    let first = by_built_in(&found, 0);
    if first.skill.is_none() {
        return Ok(Ok(first));
    }
    let is_briefed = |name: &&&str| [AWAITED, NEXT_ORDER, AHEAD].contains(*name);
    if let Some(name) = occasion.circumstances.lost.iter().find(is_briefed) {
        return Ok(Err(text!("`{name}` was not kept at the time", name = *name)));
    }
    let facts = std::mem::take(&mut found.facts);
    let briefing = briefing(&runner.workspace, occasion, found).await?;
    let ModelAdvice { skill, quote, reason, tokens, .. } =
        advise(runner, policy, &briefing, &facts).await?;
    let decided = match skill {
        Some(skill) => Decided::of(skill, &quote),
        None => Decided { declined: true, ..Decided::default() },
    };
    Ok(Ok(Decided { reason: Some(reason.into()), tokens: Some(tokens), ..decided }))
}

async fn briefing(
    workspace: &Workspace,
    occasion: &Occasion,
    Reweighed { instance, alerts, mut routes, .. }: Reweighed,
) -> Result<Briefing> {
    let object_type = workspace.network.object_type(&occasion.object_type)?;
    let mut briefing =
        Briefing::gather(workspace, object_type, &instance, routes.swap_remove(0).1).await?;
    let Circumstances { note, orders, ahead, stopped, .. } = occasion.circumstances.clone();
    let without_id = |Firing { mut in_scope, .. }| {
        in_scope.as_object_mut().map(|alert| alert.shift_remove("id"));
        in_scope
    };
    briefing.alerts = alerts.into_iter().map(without_id).collect();
    (briefing.note, briefing.orders) = (note, orders);
    // Only the figures that a briefing has, and none for a part that was not evaluated.
    briefing.ahead = serde_json::to_value(serde_json::from_value::<Ahead>(ahead).ok())?;
    if let Some(figures) = briefing.ahead.as_object_mut() {
        figures.insert("stops".to_owned(), stopped.into());
    }
    // What has been spent today says nothing of then.
    briefing.budgets.clear();
    Ok(briefing)
}
