//! What holds automatic dispatch back. It is all read from the record, so processes brake alike.

use anyhow::Result;

use super::Runner;
use crate::config::AutoLimits;
use crate::graph;
use crate::protocol::{Reason, Time};
use crate::store::{self, FOREVER, Row, Tx, Via, audit, sql};
use crate::words::{Text, tr};
use crate::workspace::Workspace;

const PAUSED: &str = "dispatch_paused";

pub struct Brakes {
    pub paused: bool,
    /// Why nothing at all may be sent.
    pub stopped: Option<String>,
    /// Backends that keep failing.
    pub failing: Vec<String>,
}

impl Brakes {
    pub async fn read(workspace: &Workspace) -> Result<Self> {
        let store = &workspace.store;
        let limits = &workspace.config.auto;
        let snapshot = workspace.snapshot().await?;
        let version = snapshot.version;
        let age = Time::now().since(graph::current_at(store, &snapshot).await?);
        let stopped = if age > limits.max_snapshot_age {
            let age = humantime::format_duration(limits.max_snapshot_age);
            Some(tr!("snapshot {version} is older than {age}; take a new one", version, age))
        } else if places_left(store, limits).await? < 1 {
            let per = humantime::format_duration(limits.per);
            Some(tr!("at the rate cap of {rate} per {per}", rate = limits.rate, per))
        } else if !workspace.fits(&snapshot) {
            Some(Text::from(Reason::NetworkChanged { version }).to_string())
        } else {
            None
        };
        Ok(Self { paused: is_paused(store).await?, stopped, failing: failing(workspace).await? })
    }

    pub fn reasons(&self) -> Vec<String> {
        let failing =
            |backend: &String| tr!("{backend} keeps failing, and is left alone for now", backend);
        self.stopped.iter().cloned().chain(self.failing.iter().map(failing)).collect()
    }
}

async fn is_paused<'v>(via: impl Into<Via<'v>>) -> Result<bool> {
    Ok(store::setting(via, PAUSED).await?.is_some_and(|value| value == "true"))
}

pub async fn pause(runner: &Runner, paused: bool) -> Result<()> {
    let mut tx = runner.workspace.store.begin().await?;
    if is_paused(&mut tx).await? != paused {
        tx.set(PAUSED, &paused.to_string()).await?;
        let entry = audit::NewEntry {
            actor: &runner.actor,
            action: if paused { "pause" } else { "resume" },
            subject: "dispatch".to_owned(),
            ..Default::default()
        };
        audit::record(&mut tx, entry).await?;
    }
    tx.commit().await
}

async fn places_left<'v>(via: impl Into<Via<'v>>, limits: &AutoLimits) -> Result<i64> {
    let since = Time::now().before(limits.per);
    let taken = sql!("SELECT COUNT(*) FROM dispatches WHERE at > $1", since).count(via).await?;
    Ok(i64::from(limits.rate) - taken)
}

/// Askers take turns here, or several servers could each take the last place under the cap.
pub(super) async fn room(tx: &mut Tx, limits: &AutoLimits) -> Result<i64> {
    tx.take_turn("rate cap").await?;
    if is_paused(&mut *tx).await? { Ok(0) } else { places_left(tx, limits).await }
}

/// A run counts from the moment that it is taken up, since it may be about to send.
pub(super) async fn take_place(tx: &mut Tx, limits: &AutoLimits, run: i64) -> Result<()> {
    sql!("DELETE FROM dispatches WHERE at <= $1", Time::now().before(limits.per)).run(tx).await?;
    sql!("INSERT INTO dispatches VALUES ($1, $2)", run, FOREVER).run(tx).await.map(drop)
}

pub(super) async fn use_place(tx: &mut Tx, run: i64, now: Time) -> Result<()> {
    let update = "UPDATE dispatches SET at = $3 WHERE at = $2 AND run_id = $1";
    sql!(update, run, FOREVER, now).run(tx).await.map(drop)
}

pub(super) async fn give_place_back(tx: &mut Tx, run: i64) -> Result<()> {
    let delete = "DELETE FROM dispatches WHERE at = $2 AND run_id = $1";
    sql!(delete, run, FOREVER).run(tx).await.map(drop)
}

/// A backend that refuses one request is in working order. These refuse whatever is asked.
pub fn is_about_the_request(status: Option<i64>) -> bool {
    status.is_some_and(|status| (400..500).contains(&status) && ![401, 407, 429].contains(&status))
}

/// After the cooldown one more call is tried; if that fails too, the cooldown starts again.
async fn failing(workspace: &Workspace) -> Result<Vec<String>> {
    let limits = &workspace.config.auto;
    let recent = sql!(
        "SELECT DISTINCT backend FROM calls WHERE at > $1 AND state IN ('refused', 'unknown')",
        Time::now().before(limits.cooldown)
    );
    let is_failure = |row: &Row| {
        let state: String = row.get("state")?;
        Ok(state == "unknown" || (state == "refused" && !is_about_the_request(row.get("status")?)))
    };
    let mut failing = Vec::new();
    for backend in recent.column::<String>(&workspace.store).await? {
        let last = "SELECT state, status FROM calls WHERE backend = $1 AND state <> 'sending'
                     ORDER BY at DESC, id DESC LIMIT $2";
        let last = sql!(last, &backend, i64::from(limits.failures));
        let failures = last.map(&workspace.store, is_failure).await?;
        if failures.into_iter().filter(|failed| *failed).count() >= limits.failures as usize {
            failing.push(backend);
        }
    }
    Ok(failing)
}
