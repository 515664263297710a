//! What an outside agent leaves for the next shift: a note, an owner, a snooze. It undoes nothing
//! that a person has said.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::tools::{self, ASSIGN, NOTE, Naming};
use crate::action::runner::Runner;
use crate::domain::protocol::{Alert, Time};
use crate::routing::alert::{self, Triage};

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
        ASSIGN => Triage::Owner(Some(given("owner", asked.owner)?)),
        _ => {
            let span = humantime::parse_duration(&given("duration", asked.duration)?)
                .context("`duration` is a length of time, such as 8h")?;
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
