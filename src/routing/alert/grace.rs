//! A longer hold for alerts that resolved with no recovery to be seen: their row or their rule is
//! gone, or the snapshot is doubtful. If they return, they are the same alerts, with their action.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;

use super::cases;
use super::evaluate::Findings;
use super::reconcile::{self, STORED, Stored};
use crate::data::graph::{BATCH, View};
use crate::data::store::{Query, Tx, sql};
use crate::domain::protocol::{Time, millis};

pub(super) const SPAN: Duration = Duration::from_hours(24);

async fn change(tx: &mut Tx, alerts: &[i64], update: Query) -> Result<()> {
    for alerts in alerts.chunks(BATCH) {
        update.clone().and_in("id", alerts.iter().copied()).run(tx).await?;
    }
    cases::wind_down(tx, alerts).await
}

pub async fn grant(tx: &mut Tx, alerts: &[i64]) -> Result<()> {
    let update =
        "UPDATE alerts SET own_hold = hold, hold = $1 WHERE hold < $1 AND own_hold IS NULL";
    change(tx, alerts, sql!(update, millis(SPAN))).await
}

/// While the data is in doubt, a day without them proves nothing.
pub async fn extend(tx: &mut Tx) -> Result<()> {
    let now = Time::now();
    let ending = "SELECT id FROM alerts WHERE own_hold IS NOT NULL AND resolved_at + hold < $1";
    let ending = sql!(ending, now.after(SPAN / 2)).column(&mut *tx).await?;
    let update = "UPDATE alerts SET hold = $1 - resolved_at WHERE 1 = 1";
    change(tx, &ending, sql!(update, now.after(SPAN))).await
}

/// A row that is back, and that its rule finds in order, has recovered. Its own hold starts now.
pub async fn lift(tx: &mut Tx, view: &View<'_>, findings: &Findings<'_>) -> Result<()> {
    let now = Time::now();
    let over = "UPDATE alerts SET own_hold = NULL
                 WHERE own_hold IS NOT NULL AND resolved_at + hold <= $1";
    sql!(over, now).run(tx).await?;
    let mut waiting = Vec::new();
    for query in findings.narrowed(&format!("{STORED} WHERE own_hold IS NOT NULL")) {
        waiting.extend(query.map(&mut *tx, Stored::read).await?);
    }
    let rows = reconcile::rows_of(view, waiting.iter().map(|(identity, _)| identity)).await?;
    let unjudged: HashSet<_> = findings.unjudged().collect();
    waiting.retain(|(identity @ (rule, object_type, key), _)| {
        let is_back = rows.contains_key(&(object_type.clone(), key.clone()));
        is_back && findings.has_rule(rule) && !unjudged.contains(identity)
    });
    let recovered: Vec<i64> = waiting.iter().map(|(_, stored)| stored.id).collect();
    let update =
        "UPDATE alerts SET hold = $1 - resolved_at + own_hold, own_hold = NULL WHERE 1 = 1";
    change(tx, &recovered, sql!(update, now)).await
}
