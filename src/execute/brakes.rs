//! What holds automatic dispatch back. All of it is read from the record, so every process brakes alike.

use anyhow::Result;

use super::Executor;
use crate::config::AutoLimits;
use crate::protocol::Time;
use crate::store::audit::{self, Deed};
use crate::store::{self, Via, sql};
use crate::words::tr;

const PAUSED: &str = "dispatch_paused";

#[derive(Default)]
pub struct Brakes {
    pub paused: bool,
    /// Why nothing at all may be sent.
    pub stopped: Option<String>,
    /// Backends that keep failing.
    pub failing: Vec<String>,
}

impl Brakes {
    pub fn reasons(&self) -> Vec<String> {
        let failing = self
            .failing
            .iter()
            .map(|backend| tr!("{backend} keeps failing, and is left alone for now", backend));
        self.stopped.iter().cloned().chain(failing).collect()
    }
}

/// Claims take turns here, or several servers could each take the last place under the cap.
pub(super) async fn allow_one_more(tx: &mut store::Tx, limits: &AutoLimits) -> Result<bool> {
    tx.take_turn("rate cap").await?;
    Ok(!is_paused(&mut *tx).await? && !at_rate_cap(tx, limits).await?)
}

async fn is_paused<'v>(via: impl Into<Via<'v>>) -> Result<bool> {
    Ok(store::setting(via, PAUSED).await?.is_some_and(|value| value == "true"))
}

/// Counts runs in flight too, since each may be about to send.
async fn at_rate_cap<'v>(via: impl Into<Via<'v>>, limits: &AutoLimits) -> Result<bool> {
    let count = "SELECT (SELECT COUNT(*) FROM runs WHERE automatic = 1 AND admitted_at > $1)
                      + (SELECT COUNT(*) FROM runs WHERE outcome = 'running' AND automatic = 1 AND admitted_at IS NULL)";
    Ok(sql!(count, Time::now().before(limits.per)).count(via).await? >= limits.rate.into())
}

impl Executor {
    pub async fn brakes(&self) -> Result<Brakes> {
        let (limits, snapshot) = (&self.config.auto, self.snapshot().await?);
        let stopped = if Time::now().since(crate::graph::current_at(&self.store, &snapshot).await?)
            > limits.max_snapshot_age
        {
            let age = humantime::format_duration(limits.max_snapshot_age);
            Some(tr!(
                "snapshot {version} is older than {age}; take a new one",
                version = snapshot.version,
                age
            ))
        } else if at_rate_cap(&self.store, limits).await? {
            Some(tr!(
                "at the rate cap of {rate} per {per}",
                rate = limits.rate,
                per = humantime::format_duration(limits.per)
            ))
        } else {
            self.misfit(&snapshot)
        };
        Ok(Brakes {
            paused: is_paused(&self.store).await?,
            stopped,
            failing: self.failing_backends().await?,
        })
    }

    /// Once the cooldown has passed, one more call is tried; if it fails too, the cooldown starts again.
    async fn failing_backends(&self) -> Result<Vec<String>> {
        let limits = &self.config.auto;
        let recent = sql!(
            "SELECT DISTINCT backend FROM calls WHERE at > $1 AND state IN ('refused', 'unknown')",
            Time::now().before(limits.cooldown)
        );
        let mut failing = Vec::new();
        for backend in recent.column::<String>(&self.store).await? {
            let last = "SELECT state FROM calls WHERE backend = $1 AND state <> 'sending' ORDER BY at DESC, id DESC LIMIT $2";
            let states: Vec<String> =
                sql!(last, &backend, i64::from(limits.failures)).column(&self.store).await?;
            failing.extend(
                (states.iter().filter(|state| *state != "accepted").count()
                    >= limits.failures as usize)
                    .then_some(backend),
            );
        }
        Ok(failing)
    }

    pub async fn pause(&self, paused: bool) -> Result<()> {
        let mut tx = self.store.begin().await?;
        if is_paused(&mut tx).await? != paused {
            tx.set(PAUSED, &paused.to_string()).await?;
            let action = if paused { "pause" } else { "resume" };
            audit::record(
                &mut tx,
                Deed {
                    actor: &self.actor,
                    action,
                    subject: "dispatch".to_owned(),
                    ..Deed::default()
                },
            )
            .await?;
        }
        tx.commit().await
    }
}
