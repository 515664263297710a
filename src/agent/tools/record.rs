//! The tools that read the record: alerts, orders, runs, and what an instance's skills would do.

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Execution, named_instance};
use crate::action::act;
use crate::action::runner::{Runner, orders, report, runs};
use crate::agent::briefing::Briefing;
use crate::domain::gate::{Proposal, Proposer};
use crate::domain::protocol::{Alert, Fields, Outlay, RunRecord, Shortage, Target, Window, ask};
use crate::routing::forecast;
use crate::routing::workspace::Question;
use crate::support::words::Text;

const MAX_ROWS: i64 = 200;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listing {
    filter: Option<String>,
    key: Option<String>,
    since: Option<String>,
    limit: Option<i64>,
    offset: Option<u32>,
}

impl Listing {
    fn window(&self) -> Result<Window> {
        let limit = self.limit.unwrap_or(50);
        ensure!((1..=MAX_ROWS).contains(&limit), "`limit` must be from 1 to {MAX_ROWS}");
        Ok(Window { offset: self.offset.unwrap_or(0).into(), ..Window::first(limit) })
    }

    fn filter(&self) -> Result<String> {
        ensure!(
            self.key.is_none() && self.since.is_none(),
            "it takes `filter`, `limit` and `offset`; put a key in `filter`"
        );
        Ok(self.filter.clone().unwrap_or_default())
    }
}

pub async fn list_alerts(runner: &Runner, asked: Listing) -> Result<Value> {
    let workspace = &*runner.workspace;
    let request =
        ask::Alerts { window: asked.window()?, filter: asked.filter()?, ..Default::default() };
    let (page, view) = (workspace.alerts(&request).await?, workspace.latest_view().await?);
    let mut alerts = Vec::new();
    for alert in &page.rows {
        let instance = view.get(&alert.object_type, &alert.key).await?;
        let object_type = workspace.network.object_type(&alert.object_type).ok();
        let identity = object_type
            .zip(instance)
            .map(|(object_type, instance)| object_type.identity(&instance.row));
        let mut row = brief_alert(alert);
        row["object_type_id"] = alert.object_type.as_str().into();
        row["instance_identities"] = json!(Vec::from_iter(identity));
        alerts.push(row);
    }
    let mut result = json!({"alerts": alerts, "total": page.matched});
    if page.matched == 0 && !request.filter.is_empty() {
        result["message"] =
            "No alert matches the filter. Ask without one before you end the shift.".into();
    }
    Ok(result)
}

pub fn brief_alert(alert: &Alert) -> Value {
    let names =
        "key name rule severity stage attention level threshold owner note snoozed_until run";
    picked(json!(alert), names)
}

pub async fn list_orders(runner: &Runner, asked: Listing) -> Result<Value> {
    let request =
        ask::Orders { window: asked.window()?, filter: asked.filter()?, ..Default::default() };
    let page = orders::list(&runner.workspace, &request).await?;
    let names = "run key name number supplier qty left due days_late cost status";
    let orders: Value = page.rows.iter().map(|order| picked(json!(order), names)).collect();
    Ok(json!({"orders": orders, "total": page.matched}))
}

pub async fn list_runs(runner: &Runner, asked: Listing) -> Result<Value> {
    ensure!(asked.filter.is_none(), "it takes `key`, `since` and `limit`");
    let target = asked.key.as_deref().map(Target::key);
    let request =
        ask::Runs { window: asked.window()?, target, since: asked.since, ..Default::default() };
    Ok(json!({"runs": runs::list(runner, &request).await?.iter().map(brief).collect::<Value>()}))
}

pub async fn list_sent(runner: &Runner, asked: Listing) -> Result<Value> {
    ensure!(asked.filter.is_none(), "it takes `key`, `since` and `limit`");
    let mut sent = report::sent(&runner.workspace, asked.since.as_deref()).await?;
    sent.retain(|run| asked.key.as_ref().is_none_or(|key| run.key == *key));
    let cost =
        Outlay::of(sent.iter().map(|run| &run.quote)).total(&runner.workspace.config.currency);
    let newest = sent.iter().rev().take(asked.window()?.limit.try_into()?);
    let rows: Value =
        newest.map(|run| picked(json!(run), "run key number summary cost outcome at")).collect();
    Ok(json!({"since": asked.since, "sent": rows, "total": sent.len(), "cost": cost}))
}

pub async fn look_ahead(runner: &Runner, asked: Listing) -> Result<Value> {
    ensure!(
        asked.filter.is_none() && asked.since.is_none(),
        "it takes `key`, `limit` and `offset`"
    );
    if let Some(key) = &asked.key {
        return Ok(json!(forecast::forecast(&runner.workspace, &Target::key(key)).await?));
    }
    let found =
        forecast::list(&runner.workspace, &ask::Ahead { within: None, window: asked.window()? })
            .await?;
    // `key` gives the rows in full.
    let brief = |part: &Shortage| {
        let mut row = json!(part);
        row["stops"] = part.stopped().into();
        row
    };
    let parts: Value = found.page.rows.iter().map(brief).collect();
    Ok(
        json!({"parts": parts, "total": found.page.matched, "not_evaluated": found.first_not_evaluated}),
    )
}

pub async fn preview(runner: &Runner, mut arguments: Fields) -> Result<Value> {
    let workspace = &*runner.workspace;
    arguments.entry("skill_id").or_insert("".into());
    let asked: Execution = serde_json::from_value(arguments.into())?;
    let subject = named_instance(workspace, &asked.instance()).await?;
    let briefing =
        Briefing::of(workspace, &Target::new(&subject.object_type, &subject.key)).await?;
    let set = &briefing.set;
    let facts = workspace.facts(&subject, Question::default()).await?;
    let mut skills = vec![asked.skill_id.clone()];
    if asked.skill_id.is_empty() {
        skills = set.candidates.iter().map(|candidate| candidate.skill.clone()).collect();
    }
    let mut options = Vec::new();
    for skill in skills {
        let (inputs, entry_shell) =
            (asked.inputs.clone().unwrap_or_default(), asked.entry_shell.clone());
        let proposal = Proposal {
            skill: skill.clone(),
            inputs,
            entry_shell,
            by: Proposer::Outside,
            ..Proposal::default()
        };
        let acted = act::preview(workspace, &subject, None, &facts, &proposal).await?;
        let mut option = json!(acted.sheet.map(|sheet| sheet.quote(&set.key)).unwrap_or_default());
        option["skill_id"] = skill.into();
        option["call"] = json!(acted.call.map(|(call, _)| call));
        option["outcome"] = json!(acted.ending.outcome);
        option["reason"] = json!(Text::from(acted.ending.reason));
        options.push(option);
    }
    let earlier = runs::obstacle(runner, &subject).await?;
    Ok(json!({
        "sent": false,
        "briefing": briefing.in_words(),
        "options": options,
        "currency": workspace.config.currency,
        "excluded": set.excluded,
        "earlier_run": earlier.as_ref().map(brief),
    }))
}

fn brief(run: &RunRecord) -> Value {
    picked(json!(run), "run key skill outcome summary cost reason actor ended_at")
}

fn picked(mut record: Value, names: &str) -> Value {
    names.split(' ').map(|name| (name.to_owned(), record[name].take())).collect()
}
