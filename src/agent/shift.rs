//! What an outside agent leaves for the next shift: a note, an owner, a snooze. It undoes nothing
//! that a person has said.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::tools::{self, ASSIGN, NOTE, Naming};
use crate::action::runner::Runner;
use crate::domain::protocol::{Alert, Time};
use crate::routing::alert::{self, Triage};

const LONGEST_SNOOZE: Duration = Duration::from_hours(24);

#[derive(Deserialize)]
pub struct Remark {
    #[serde(flatten)]
    instance: Naming,
    note: Option<String>,
    owner: Option<String>,
    duration: Option<String>,
}

pub async fn remark(runner: &Runner, tool: &str, asked: Remark, agent: &str) -> Result<Value> {
    let store = &runner.workspace.store;
    let subject = tools::named_instance(&runner.workspace, &asked.instance).await?;
    let (object_type, key) = (&subject.object_type, &subject.key);
    let alerts = alert::unresolved_of(store, object_type, key).await?;
    let given = |name: &str, text: Option<String>| {
        text.filter(|text| !text.trim().is_empty()).with_context(|| format!("give `{name}`"))
    };
    let change = match tool {
        NOTE => Triage::Note(Some(after_earlier_note(&alerts, given("note", asked.note)?, agent))),
        ASSIGN => {
            if let Some(owner) = alerts.iter().find_map(|alert| alert.owner.as_ref()) {
                bail!("{owner} has it, and only a person takes it from them");
            }
            Triage::Owner(Some(given("owner", asked.owner)?))
        }
        _ => {
            let span = humantime::parse_duration(&given("duration", asked.duration)?)
                .context("`duration` is a length of time, such as 8h")?;
            ensure!(span <= LONGEST_SNOOZE, "only a person sets an alert aside for more than 24h");
            ensure!(
                alerts.iter().all(|alert| alert.attention.is_none()),
                "it needs a person's attention, so only a person sets it aside"
            );
            let until = Some(Time::now().after(span));
            ensure!(
                alerts.iter().all(|alert| alert.snoozed_until <= until),
                "it is snoozed for longer already, and only a person shortens a snooze"
            );
            Triage::Snooze(Some(span))
        }
    };
    let changed = alert::triage(store, object_type, key, change, agent).await?;
    Ok(json!({"alerts": changed.iter().map(tools::brief_alert).collect::<Value>()}))
}

/// An alert has one note, and a colleague's may be a warning.
fn after_earlier_note(alerts: &[Alert], note: String, agent: &str) -> String {
    let Some(noted) = alerts.iter().find(|alert| alert.note.is_some()) else { return note };
    let earlier = noted.note.as_deref().unwrap_or_default();
    match noted.note_by.as_deref().filter(|author| *author != agent) {
        Some(author) => format!("{earlier} ({author}) · {note}"),
        None => format!("{earlier} · {note}"),
    }
}
