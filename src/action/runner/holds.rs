//! What holds everything that sends with no person looking: automatic dispatch, `dispatch once`,
//! `run --all` and an outside agent. It is all read from the record, so processes are held alike.

use std::collections::HashMap;

use anyhow::Result;

use super::{Runner, withdraw_moot};
use crate::data::store::{Store, Tx, Via, audit, sql};
use crate::domain::protocol::{Reason, Time};
use crate::routing::alert::doubt::{self, Doubt};
use crate::routing::alert::progress;
use crate::routing::workspace::{IN_FORCE, Workspace};
use crate::support::words::{Text, text};

const PAUSED: &str = "dispatch_paused";
/// Set in a backup, to when it was taken.
const BACKED_UP_AT: &str = "backed_up_at";
/// Set by an import that changed the source, until a snapshot reads it.
const IMPORTED: &str = "imported_since_snapshot";

#[derive(Debug, PartialEq)]
pub enum Hold {
    Paused,
    Restored { taken_at: Time },
    Doubt(Doubt),
    Imported,
    OtherDefinition,
}

impl Hold {
    /// The data or the record cannot be trusted, and an operator who resumes vouches for them.
    pub fn needs_vouching(&self) -> bool {
        matches!(self, Self::Restored { .. } | Self::Doubt(_))
    }

    pub fn explanation(&self) -> Text {
        match self {
            Self::Paused => text!("dispatch is paused, until `dispatch resume`"),
            Self::Restored { taken_at } => text!(
                "this is a backup from {time}, and knows nothing of what was sent since; compare \
                 it with the backends, then `dispatch resume`",
                time = taken_at.local("%Y-%m-%d %H:%M")
            ),
            Self::Doubt(doubt) => doubt.explanation(),
            Self::Imported => {
                text!("an import has put the source ahead of the snapshot; `build` takes it in")
            }
            Self::OtherDefinition => Workspace::not_in_force(),
        }
    }
}

pub async fn all<'v>(via: impl Into<Via<'v>>, workspace: &Workspace) -> Result<Vec<Hold>> {
    let select = "SELECT name, value FROM settings WHERE name IN ($1, $2, $3, $4, $5)";
    let select = sql!(select, PAUSED, BACKED_UP_AT, doubt::SETTING, IMPORTED, IN_FORCE);
    let settings = select.map(via, |row| Ok((row.get("name")?, row.get("value")?))).await?;
    let settings: HashMap<String, String> = settings.into_iter().collect();

    let mut holds = Vec::new();
    if settings.get(PAUSED).is_some_and(|paused| paused == "true") {
        holds.push(Hold::Paused);
    }
    if let Some(taken_at) = settings.get(BACKED_UP_AT) {
        holds.push(Hold::Restored { taken_at: Time(taken_at.parse()?) });
    }
    if let Some(doubts) = settings.get(doubt::SETTING) {
        holds.extend(Doubt::read_all(doubts)?.into_iter().map(Hold::Doubt));
    }
    if settings.contains_key(IMPORTED) {
        holds.push(Hold::Imported);
    }
    if settings.get(IN_FORCE).is_some_and(|meaning| *meaning != workspace.meaning) {
        holds.push(Hold::OtherDefinition);
    }
    Ok(holds)
}

/// Why an unattended run may not go ahead, if anything holds it.
pub(super) async fn reason(tx: &mut Tx, workspace: &Workspace) -> Result<Option<Reason>> {
    let holds = all(tx, workspace).await?;
    let why = Text::join("; ", holds.iter().map(Hold::explanation));
    Ok((!holds.is_empty()).then_some(Reason::Held { why }))
}

/// For the copy of the record that a backup holds.
pub async fn mark_as_backup(copy: &Store) -> Result<()> {
    let mut tx = copy.begin().await?;
    tx.set(PAUSED, "true").await?;
    tx.set(BACKED_UP_AT, &Time::now().0.to_string()).await?;
    tx.commit().await
}

/// The snapshot is known to be out of date from now on.
pub async fn note_import(tx: &mut Tx) -> Result<()> {
    tx.set(IMPORTED, "").await
}

/// With a snapshot that has read the whole source.
pub async fn note_full_read(tx: &mut Tx) -> Result<()> {
    tx.unset(IMPORTED).await
}

/// To resume is also to vouch for the data and the record.
pub async fn pause(runner: &Runner, paused: bool) -> Result<()> {
    let workspace = &*runner.workspace;
    let mut tx = workspace.store.begin().await?;
    let mut holds = all(&mut tx, workspace).await?;
    let was_paused = holds.contains(&Hold::Paused);
    holds.retain(|hold| !paused && hold.needs_vouching());
    if was_paused == paused && holds.is_empty() {
        return Ok(());
    }
    tx.set(PAUSED, &paused.to_string()).await?;
    if !holds.is_empty() {
        tx.unset(BACKED_UP_AT).await?;
        doubt::vouch(&mut tx).await?;
        // What the doubtful snapshot left unsettled is settled now.
        progress::review_soon(&mut tx, None).await?;
        tx = withdraw_moot(workspace, tx).await?;
    }
    let entry = audit::NewEntry {
        actor: &runner.actor,
        action: if paused { "pause" } else { "resume" },
        subject: "dispatch".to_owned(),
        detail: Text::join("\n", holds.iter().map(Hold::explanation)).to_string(),
        ..Default::default()
    };
    audit::record(&mut tx, entry).await?;
    tx.commit().await
}
