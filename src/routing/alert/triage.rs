//! What a person says about an alert without acting on it.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::unresolved_of;
use crate::data::store::audit::{self, NewEntry};
use crate::data::store::{Param, Store, sql};
use crate::domain::protocol::{Alert, Time};
use crate::support::words::tr;

const MAX_TEXT: usize = 2000;
const MAX_SNOOZE: Duration = Duration::from_hours(366 * 24);

/// `None` clears.
pub enum Triage {
    Owner(Option<String>),
    Note(Option<String>),
    Snooze(Option<Duration>),
}

/// Applies to every unresolved alert of the instance, and returns them.
pub async fn triage(
    store: &Store,
    object_type: &str,
    key: &str,
    change: Triage,
    actor: &str,
) -> Result<Vec<Alert>> {
    let text = |text: Option<String>| {
        let text = text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
        (Param::from(text.clone()), text.unwrap_or_default())
    };
    let (action, column, (value, detail)) = match change {
        Triage::Owner(owner) => ("assign", "owner", text(owner)),
        Triage::Note(note) => ("note", "note", text(note)),
        Triage::Snooze(None) => ("wake", "snoozed_until", (None::<Time>.into(), String::new())),
        Triage::Snooze(Some(span)) => {
            ensure!(span <= MAX_SNOOZE, tr!("a snooze lasts a year at most"));
            let until = Time::now().after(span);
            ("snooze", "snoozed_until", (until.into(), until.into()))
        }
    };
    ensure!(
        detail.chars().count() <= MAX_TEXT,
        tr!("the text is over the limit of {limit} characters", limit = MAX_TEXT)
    );

    let mut tx = store.begin().await?;
    let update = format!(
        "UPDATE alerts SET {column} = $1 WHERE object_type = $2 AND key = $3 AND resolved_at IS NULL"
    );
    ensure!(
        sql!(update, value, object_type, key).run(&mut tx).await? > 0,
        tr!("{key} has no unresolved alert", key)
    );
    if action == "note" {
        let sign = "UPDATE alerts SET note_by = $1, note_at = $2
                     WHERE object_type = $3 AND key = $4 AND resolved_at IS NULL";
        let (by, at) = (!detail.is_empty()).then(|| (actor, Time::now())).unzip();
        sql!(sign, by, at, object_type, key).run(&mut tx).await?;
    }
    audit::record(
        &mut tx,
        NewEntry { actor, action, subject: key.to_owned(), detail, ..NewEntry::default() },
    )
    .await?;
    let alerts = unresolved_of(&mut tx, object_type, key).await?;
    tx.commit().await?;
    Ok(alerts)
}
