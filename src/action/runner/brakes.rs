//! What holds automatic dispatch back, beyond the holds on all that is unattended. It is all read
//! from the record, so processes brake alike.

use anyhow::Result;

use super::health;
use super::holds::{self, Hold};
use crate::config::AutoLimits;
use crate::data::graph;
use crate::data::store::{FOREVER, Tx, Via, sql};
use crate::domain::protocol::{Reason, Time};
use crate::routing::workspace::Workspace;
use crate::support::words::{Text, tr};

pub struct Brakes {
    pub holds: Vec<Hold>,
    /// What else keeps everything from being sent.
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
        let age = graph::current_at(store, &snapshot).await?.age(Time::now());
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
        let holds = holds::all(store, workspace).await?;
        Ok(Self { holds, stopped, failing: failing(workspace).await? })
    }

    pub fn hold_all(&self) -> bool {
        !self.holds.is_empty() || self.stopped.is_some()
    }

    /// Beside the holds.
    pub fn reasons(&self) -> Vec<String> {
        let failing =
            |backend: &String| tr!("{backend} keeps failing, and is left alone for now", backend);
        self.stopped.iter().cloned().chain(self.failing.iter().map(failing)).collect()
    }
}

/// A place that a wrong clock stamped far ahead is no place.
async fn places_left<'v>(via: impl Into<Via<'v>>, limits: &AutoLimits) -> Result<i64> {
    let now = Time::now();
    let taken = "SELECT COUNT(*) FROM dispatches WHERE at > $1 AND (at < $2 OR at = $3)";
    let taken =
        sql!(taken, now.before(limits.per), now.0 + Time::SLACK, FOREVER).count(via).await?;
    Ok(i64::from(limits.rate) - taken)
}

/// Askers take turns here, or several servers could each take the last place under the cap.
pub(super) async fn room(tx: &mut Tx, limits: &AutoLimits) -> Result<i64> {
    tx.take_turn("rate cap").await?;
    places_left(tx, limits).await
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

/// For the further lines of a shared call, which is one action.
pub(super) async fn give_places_back(tx: &mut Tx, runs: &[i64]) -> Result<()> {
    let delete = sql!("DELETE FROM dispatches WHERE 1 = 1").and_in("run_id", runs.iter().copied());
    delete.run(tx).await.map(drop)
}

/// After the cooldown one more call is tried; if that fails too, the cooldown starts again.
async fn failing(workspace: &Workspace) -> Result<Vec<String>> {
    let (store, limits) = (&workspace.store, &workspace.config.auto);
    let mut failing = Vec::new();
    for backend in health::troubled_since(store, Time::now().before(limits.cooldown)).await? {
        let calls = health::latest(store, &backend, limits.failures.into()).await?;
        if calls.iter().filter(|call| call.has_failed).count() >= limits.failures as usize {
            failing.push(backend);
        }
    }
    Ok(failing)
}
