//! The tools with which an outside agent works a shift. They only read.

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::tools::{self, Execution, object, spec};
use crate::action::act;
use crate::action::runner::{Runner, runs};
use crate::domain::gate::{Proposal, Proposer};
use crate::domain::machine::Subject;
use crate::domain::protocol::{Fields, RunRecord, Shortage, Target, ToolSpec, Window, ask};
use crate::routing::forecast;
use crate::routing::workspace::Question;
use crate::support::words::Text;

pub const LIST_ALERTS: &str = "list_alerts";
pub const PREVIEW: &str = "preview_alert";
pub const LIST_RUNS: &str = "list_runs";
pub const AHEAD: &str = "look_ahead";
const MAX_ROWS: i64 = 200;

pub fn specs() -> Vec<ToolSpec> {
    let (text, count) = (json!({"type": "string"}), json!({"type": "integer"}));
    let filter =
        json!({"type": "string", "description": "Words, or field=value, such as stage=to_act."});
    let instance = json!({
        "object_type_id": text,
        "instance_identities": {"type": "array", "items": {"type": "object"}},
        "skill_id": text,
        "inputs": {"type": "object"},
        "entry_shell": text,
    });
    vec![
        spec(
            LIST_ALERTS,
            "Lists unresolved alerts, the most urgent first. Only those whose `stage` is to_act need a skill.",
            object(json!({"filter": filter, "limit": count, "offset": count}), &[]),
        ),
        spec(
            PREVIEW,
            "Shows each candidate's exact call and cost for one instance, or only those of `skill_id`. It sends nothing.",
            object(instance, &["object_type_id", "instance_identities"]),
        ),
        spec(
            AHEAD,
            "Lists the parts that will be short, the soonest first, with the orders that each stops. With `key`, gives that part's movements.",
            object(json!({"key": text, "limit": count, "offset": count}), &[]),
        ),
        spec(
            LIST_RUNS,
            "Lists what has been done, the newest first. `since` is such as 8h.",
            object(json!({"key": text, "since": text, "limit": count}), &[]),
        ),
    ]
}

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
}

pub async fn list_alerts(runner: &Runner, asked: Listing) -> Result<Value> {
    ensure!(
        asked.key.is_none() && asked.since.is_none(),
        "it takes `filter`, `limit` and `offset`; put a key in `filter`"
    );
    let workspace = &*runner.workspace;
    let request = ask::Alerts {
        window: asked.window()?,
        filter: asked.filter.unwrap_or_default(),
        ..Default::default()
    };
    let (page, view) = (workspace.alerts(&request).await?, workspace.latest_view().await?);
    let mut alerts = Vec::new();
    for alert in &page.rows {
        let instance = view.get(&alert.object_type, &alert.key).await?;
        let object_type = workspace.network.object_type(&alert.object_type).ok();
        let identity = object_type
            .zip(instance)
            .map(|(object_type, instance)| object_type.identity(&instance.row));
        let mut row = picked(
            json!(alert),
            "key name rule severity stage attention level threshold owner note run",
        );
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

pub async fn list_runs(runner: &Runner, asked: Listing) -> Result<Value> {
    ensure!(asked.filter.is_none(), "it takes `key`, `since` and `limit`");
    let target = asked.key.as_deref().map(Target::key);
    let request =
        ask::Runs { window: asked.window()?, target, since: asked.since, ..Default::default() };
    Ok(json!({"runs": runs::list(runner, &request).await?.iter().map(brief).collect::<Value>()}))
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
    let set = workspace.candidates(&tools::named_instance(workspace, &asked).await?, None).await?;
    let subject = Subject::new(&set.object_type, &set.key);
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
