//! Brings the stored alerts in line with what the rules found, in the transaction that publishes a snapshot.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;
use serde_json::Number;

use super::evaluate::{Findings, Subject};
use super::rules::Reading;
use super::{MANUAL, cases, trend};
use crate::expr::json_number;
use crate::graph::{BATCH, View};
use crate::protocol::{Severity, Time, millis, text_of};
use crate::store::{Param, Row, Tx, insert_rows, sql};

/// How long an action counts where the data cannot show a recovery: for a manual alert, or a row that is gone.
const GRACE: Duration = Duration::from_hours(24);
/// Of the alerts that one snapshot opens, this many get the levels that led up to them.
const MAX_WITH_HISTORY: usize = 1000;
const TREND_LENGTH: usize = 16;
/// `urgency` is one band for each severity; within a band, the further from the threshold the lower.
pub(super) const BAND: i64 = 1_000_000_000;

pub struct Tally {
    pub opened: usize,
    pub resolved: usize,
}

/// The part of an alert that outlives a snapshot.
#[derive(Clone)]
pub(super) struct Stored {
    pub id: i64,
    pub case: i64,
    severity: Severity,
    trend: Vec<Number>,
    snoozed_until: Option<Time>,
}

/// Rule, object type and key.
pub(super) type Identity = (String, String, String);

impl Stored {
    pub fn new(id: i64, case: i64) -> Self {
        Self { id, case, severity: Severity::Info, trend: Vec::new(), snoozed_until: None }
    }

    pub fn read(row: &Row) -> Result<(Identity, Self)> {
        let (severity, trend, snoozed_until) =
            (row.named("severity")?, row.json("trend")?, row.time("snoozed_until")?);
        let stored =
            Self { id: row.get("id")?, case: row.get("case_id")?, severity, trend, snoozed_until };
        Ok(((row.get("rule")?, row.get("object_type")?, row.get("key")?), stored))
    }
}

const STORED: &str =
    "SELECT id, case_id, rule, object_type, key, severity, trend, snoozed_until FROM alerts";

pub async fn reconcile(tx: &mut Tx, view: &View<'_>, findings: Findings<'_>) -> Result<Tally> {
    // First, so that an old manual action does not pass for the answer to a new alert.
    let lapsed = "SELECT a.id, a.case_id FROM alerts a JOIN cases c ON c.id = a.case_id
                   WHERE a.resolved_at IS NULL AND a.rule = 'manual' AND c.state = 'handled' AND c.handled_at < $1";
    let lapsed = sql!(lapsed, Time::now().before(GRACE))
        .map(&mut *tx, |row| Ok((row.get("id")?, row.get("case_id")?)))
        .await?;
    let mut tally = Tally { opened: 0, resolved: resolve(tx, &lapsed).await? };

    let now = Time::now();
    let mut unresolved = HashMap::new();
    for query in
        findings.narrowed(&format!("{STORED} WHERE resolved_at IS NULL AND origin IS NULL"))
    {
        unresolved.extend(query.map(&mut *tx, Stored::read).await?);
    }
    let mut next_id = sql!("SELECT MAX(id) FROM alerts").count(&mut *tx).await? + 1;

    for batch in findings.firing.chunks(BATCH) {
        let identity = |rule: &super::Rule, subject: &Subject| {
            (rule.id.clone(), rule.object_type.clone(), subject.key.clone())
        };
        let fresh: Vec<_> = batch
            .iter()
            .filter(|(rule, subject, _)| !unresolved.contains_key(&identity(rule, subject)))
            .collect();
        let instances: Vec<(&str, &str)> = fresh
            .iter()
            .map(|(rule, subject, _)| (rule.object_type.as_str(), subject.key.as_str()))
            .collect();
        let held = sql!(format!("{STORED} WHERE resolved_at + hold > $1"), now)
            .and_in("key", instances.iter().map(|(_, key)| *key));
        let held: HashMap<_, _> =
            held.push("ORDER BY id").map(&mut *tx, Stored::read).await?.into_iter().collect();
        let with_history = fresh
            .iter()
            .map(|(rule, subject, _)| (*rule, &subject.key))
            .take(MAX_WITH_HISTORY.saturating_sub(tally.opened));
        let mut earlier_levels = trend::before(view, with_history.collect()).await?;
        for ((rule, subject, _), case) in
            fresh.into_iter().zip(cases::join_or_open(tx, &instances).await?)
        {
            let identity = identity(rule, subject);
            let stored =
                held.get(&identity).filter(|held| held.case == case).cloned().unwrap_or_else(
                    || {
                        next_id += 1;
                        let trend = earlier_levels
                            .remove(&(rule.id.as_str(), subject.key.clone()))
                            .unwrap_or_default();
                        Stored { trend, ..Stored::new(next_id - 1, case) }
                    },
                );
            unresolved.insert(identity, stored);
            tally.opened += 1;
        }
        let mut rows = Vec::new();
        for (rule, subject, reading) in batch {
            let Some(stored) = unresolved.remove(&identity(rule, subject)) else { continue };
            let timing = (millis(rule.hold).min(i64::MAX / 2), rule.overdue.map(millis));
            rows.push(row(stored, (&rule.id, &rule.object_type), subject, reading, timing)?);
        }
        upsert(tx, rows).await?;
    }

    // A row that cannot be judged has not been seen to recover.
    for unjudged in &findings.not_evaluated {
        if let Some(stored) = unresolved.remove(&(
            unjudged.rule.clone(),
            unjudged.object_type.clone(),
            unjudged.key.clone(),
        )) {
            sql!("UPDATE alerts SET level = NULL, threshold = NULL WHERE id = $1", stored.id)
                .run(tx)
                .await?;
        }
    }
    tally.resolved += resolve_recovered(tx, view, unresolved, &findings).await?;

    for query in findings.narrowed("DELETE FROM not_evaluated WHERE 1 = 1") {
        query.run(tx).await?;
    }
    let unjudged = findings.not_evaluated.into_iter().map(|row| {
        vec![row.rule.into(), row.object_type.into(), row.key.into(), row.reason.into()]
    });
    insert_rows(
        tx,
        "INSERT INTO not_evaluated (rule, object_type, key, reason)",
        unjudged.collect(),
        "",
    )
    .await?;
    Ok(tally)
}

/// Resolves those of `quiet`, the alerts that no rule has raised again, that the data shows to be over.
async fn resolve_recovered(
    tx: &mut Tx,
    view: &View<'_>,
    quiet: HashMap<Identity, Stored>,
    findings: &Findings<'_>,
) -> Result<usize> {
    let previous = View::at(view.store, view.network, view.version - 1);
    let (mut recovered, mut vanished) = (Vec::new(), Vec::new());
    let mut rows = HashMap::new();
    for object_type in view.network.business_types() {
        let keys = quiet
            .keys()
            .filter(|(_, id, _)| *id == object_type.id)
            .map(|(.., key)| key.clone())
            .collect();
        let found =
            view.find(&view.network.table_of(object_type), &object_type.keys, &keys).await?;
        rows.extend(
            found
                .into_iter()
                .map(|instance| ((object_type.id.as_str(), instance.key.clone()), instance)),
        );
    }
    for ((rule, object_type, key), stored) in &quiet {
        let row = rows.get(&(object_type.as_str(), key.clone())).cloned();
        if rule == MANUAL {
            // Once a rule fires, its alert carries the case on, and ends it as the data recovers.
            let is_taken_over = findings
                .firing
                .iter()
                .any(|(rule, subject, _)| rule.object_type == *object_type && subject.key == *key);
            let is_handled =
                sql!("SELECT COUNT(*) FROM cases WHERE id = $1 AND state = 'handled'", stored.case)
                    .count(&mut *tx)
                    .await?
                    > 0;
            if !(is_taken_over || (is_handled && row != previous.get(object_type, key).await?)) {
                continue;
            }
        }
        vanished.extend(row.is_none().then_some(stored.id));
        recovered.push((stored.id, stored.case));
    }
    // A table that is emptied and loaded again must not get its orders a second time.
    for ids in vanished.chunks(BATCH) {
        sql!("UPDATE alerts SET hold = $1 WHERE hold < $1", millis(GRACE))
            .and_in("id", ids.iter().copied())
            .run(tx)
            .await?;
    }
    resolve(tx, &recovered).await
}

/// Each is an alert's id and its case.
pub(super) async fn resolve(tx: &mut Tx, alerts: &[(i64, i64)]) -> Result<usize> {
    for alerts in alerts.chunks(BATCH) {
        sql!("UPDATE alerts SET resolved_at = $1 WHERE 1 = 1", Time::now())
            .and_in("id", alerts.iter().map(|(id, _)| *id))
            .run(tx)
            .await?;
        cases::wind_down(tx, &alerts.iter().map(|(_, case)| *case).collect::<Vec<_>>()).await?;
    }
    Ok(alerts.len())
}

pub(super) fn row(
    mut stored: Stored,
    (rule, object_type): (&str, &str),
    subject: &Subject,
    reading: &Reading,
    (hold, overdue_after): (i64, Option<i64>),
) -> Result<Vec<Param>> {
    stored.trend.extend(reading.level.map(json_number));
    stored.trend.drain(..stored.trend.len().saturating_sub(TREND_LENGTH));
    // It was snoozed as something milder.
    let snoozed_until =
        stored.snoozed_until.filter(|_| reading.severity.rank() <= stored.severity.rank());
    let groups: Vec<String> = subject.groups.values().map(text_of).collect();
    let words = [&subject.key, &subject.name, rule, reading.severity.as_str(), &groups.join(" ")]
        .join(" ")
        .to_lowercase();
    let text = |number: Option<Decimal>| number.map(|number| json_number(number).to_string());
    Ok(vec![
        stored.id.into(),
        stored.case.into(),
        rule.into(),
        object_type.into(),
        (&subject.key).into(),
        Time::now().into(),
        (&subject.name).into(),
        reading.severity.as_str().into(),
        urgency(reading).into(),
        text(reading.level).into(),
        text(reading.threshold).into(),
        Param::json(&stored.trend)?,
        Param::json(&subject.groups)?,
        words.into(),
        hold.into(),
        overdue_after.into(),
        snoozed_until.into(),
    ])
}

pub(super) async fn upsert(tx: &mut Tx, rows: Vec<Vec<Param>>) -> Result<()> {
    const RENEWED: [&str; 11] = [
        "name",
        "severity",
        "urgency",
        "level",
        "threshold",
        "trend",
        "groups",
        "words",
        "hold",
        "overdue_after",
        "snoozed_until",
    ];
    let head = format!(
        "INSERT INTO alerts (id, case_id, rule, object_type, key, opened_at, {})",
        RENEWED.join(", ")
    );
    let renewals = RENEWED.map(|column| format!("{column} = excluded.{column}")).join(", ");
    insert_rows(
        tx,
        &head,
        rows,
        &format!("ON CONFLICT (id) DO UPDATE SET resolved_at = NULL, {renewals}"),
    )
    .await
}

fn urgency(reading: &Reading) -> i64 {
    let gauge = reading
        .level
        .and_then(|level| level.to_f64())
        .zip(reading.threshold.and_then(|threshold| threshold.to_f64()));
    let distance = gauge.map_or(0.0, |(level, threshold)| {
        (level - threshold).abs() / if threshold == 0.0 { 1.0 } else { threshold.abs() }
    });
    (Severity::Critical.rank() - reading.severity.rank() + 1) * BAND
        - 1
        - ((distance * 1e6) as i64).min(BAND - 1)
}
