//! Brings the stored alerts in line with what the rules found, in the transaction that publishes a snapshot.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;
use serde_json::Number;

use super::evaluate::{Findings, Subject};
use super::rules::Reading;
use super::{MANUAL, Rule, cases, grace, trend};
use crate::data::graph::{BATCH, Instance, View};
use crate::data::store::{Param, Row, Tx, insert_rows, sql};
use crate::domain::expr::json_number;
use crate::domain::protocol::{Severity, Time, millis, text_of};

/// Of the alerts that one snapshot opens, this many get the levels that led up to them.
const MAX_WITH_HISTORY: usize = 1000;
const TREND_LENGTH: usize = 16;
/// `urgency` is one band for each severity; within a band, the further from the threshold the lower.
pub(super) const BAND: i64 = 1_000_000_000;

#[derive(Default)]
pub struct Tally {
    pub opened: usize,
    pub resolved: Vec<i64>,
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

pub(super) const STORED: &str =
    "SELECT id, case_id, rule, object_type, key, severity, trend, snoozed_until FROM alerts";

pub async fn reconcile(tx: &mut Tx, view: &View<'_>, findings: &Findings<'_>) -> Result<Tally> {
    // First, so that an old manual action does not pass for the answer to a new alert.
    let lapsed = "SELECT a.id FROM alerts a JOIN cases c ON c.id = a.case_id
                   WHERE a.resolved_at IS NULL AND a.rule = 'manual' AND c.state = 'handled'
                     AND c.handled_at < $1";
    let resolved = sql!(lapsed, Time::now().before(grace::SPAN)).column(&mut *tx).await?;
    resolve(tx, &resolved).await?;
    let mut tally = Tally { resolved, ..Tally::default() };

    let mut unresolved = HashMap::new();
    let select = format!("{STORED} WHERE resolved_at IS NULL AND origin IS NULL");
    for query in findings.narrowed(&select) {
        unresolved.extend(query.map(&mut *tx, Stored::read).await?);
    }
    unresolved.retain(|(rule, ..), _| !findings.resting.contains(rule));
    super::actions::mark_judged(tx, view.network, &findings.due).await?;
    follow_renames(&mut unresolved, findings);
    for batch in findings.firing.chunks(BATCH) {
        let fresh = batch.iter().map(|(rule, subject, _)| (*rule, &subject.key));
        let fresh = fresh.filter(|(rule, key)| !unresolved.contains_key(&identity(rule, key)));
        let opened = open(tx, view, fresh.collect(), &mut tally).await?;
        let mut opened: HashMap<Identity, Stored> = opened.into_iter().collect();
        let mut rows = Vec::new();
        for (rule, subject, reading) in batch {
            let identity = identity(rule, &subject.key);
            let known = unresolved.remove(&identity).map(|mut stored| {
                // A snapshot that is judged again has its level in the trend already.
                if !findings.is_of_new_data && reading.level.is_some() {
                    stored.trend.pop();
                }
                stored
            });
            let Some(stored) = known.or(opened.remove(&identity)) else { continue };
            rows.push(row_of_rule(stored, rule, subject, reading)?);
        }
        upsert(tx, rows).await?;
    }

    // A row that cannot be judged has not been seen to recover, and may be short by now.
    raise_for_lost_rows(tx, view, findings, &mut unresolved).await?;
    let unjudged = findings.unjudged().filter_map(|identity| unresolved.remove(&identity));
    for alerts in unjudged.map(|stored| stored.id).collect::<Vec<_>>().chunks(BATCH) {
        let mark =
            "UPDATE alerts SET level = NULL, threshold = NULL, unjudged = 1 WHERE unjudged = 0";
        sql!(mark).and_in("id", alerts.iter().copied()).run(tx).await?;
    }
    tally.resolved.extend(resolve_recovered(tx, view, unresolved, findings).await?);

    for mut query in findings.narrowed("DELETE FROM not_evaluated WHERE 1 = 1") {
        for rule in &findings.resting {
            let rule = query.bind(rule);
            query = query.push(format!("AND rule <> {rule}"));
        }
        query.run(tx).await?;
    }
    let unjudged = findings.not_evaluated.iter().cloned().map(|row| {
        vec![row.rule.into(), row.object_type.into(), row.key.into(), row.reason.into()]
    });
    let head = "INSERT INTO not_evaluated (rule, object_type, key, reason)";
    insert_rows(tx, head, unjudged.collect(), "").await?;
    Ok(tally)
}

/// Gives an alert to each row that its rule can no longer judge, so that it comes before a person.
async fn raise_for_lost_rows(
    tx: &mut Tx,
    view: &View<'_>,
    findings: &Findings<'_>,
    unresolved: &mut HashMap<Identity, Stored>,
) -> Result<()> {
    let reading = Reading { severity: Severity::Warning, level: None, threshold: None };
    let mut lost: Vec<_> = findings.lost.iter().collect();
    lost.retain(|(rule, subject)| !unresolved.contains_key(&identity(rule, &subject.key)));
    for batch in lost.chunks(BATCH) {
        let fresh = batch.iter().map(|(rule, subject)| (*rule, &subject.key)).collect();
        let opened = open(tx, view, fresh, &mut Tally::default()).await?;
        let mut rows = Vec::new();
        for ((rule, subject), (identity, stored)) in batch.iter().zip(opened) {
            rows.push(row_of_rule(stored.clone(), rule, subject, &reading)?);
            unresolved.insert(identity, stored);
        }
        upsert(tx, rows).await?;
    }
    Ok(())
}

fn row_of_rule(
    stored: Stored,
    rule: &Rule,
    subject: &Subject,
    reading: &Reading,
) -> Result<Vec<Param>> {
    let timing = (millis(rule.hold).min(i64::MAX / 2), rule.overdue.map(millis));
    row(stored, (&rule.id, &rule.object_type), subject, reading, timing)
}

fn identity(rule: &Rule, key: &str) -> Identity {
    (rule.id.clone(), rule.object_type.clone(), key.to_owned())
}

/// An alert whose rule is gone becomes that of a rule which newly fires for its instance, so that a
/// rename keeps its owner, its note and its snooze.
fn follow_renames(unresolved: &mut HashMap<Identity, Stored>, findings: &Findings) {
    let mut orphans: HashMap<(String, String), Vec<Identity>> = HashMap::new();
    for orphan @ (rule, object_type, key) in unresolved.keys() {
        if rule != MANUAL && !findings.has_rule(rule) {
            orphans.entry((object_type.clone(), key.clone())).or_default().push(orphan.clone());
        }
    }
    if orphans.is_empty() {
        return;
    }
    for (rule, subject, _) in &findings.firing {
        let renamed = identity(rule, &subject.key);
        if !unresolved.contains_key(&renamed)
            && let Some(former) = orphans.get_mut(&(renamed.1.clone(), renamed.2.clone()))
            && let Some(stored) = former.pop().and_then(|former| unresolved.remove(&former))
        {
            unresolved.insert(renamed, stored);
        }
    }
}

/// For each rule and key, the alert that is still within its hold, or else a new one.
async fn open(
    tx: &mut Tx,
    view: &View<'_>,
    fresh: Vec<(&Rule, &String)>,
    tally: &mut Tally,
) -> Result<Vec<(Identity, Stored)>> {
    if fresh.is_empty() {
        return Ok(Vec::new());
    }
    let with_history = fresh.iter().copied().take(MAX_WITH_HISTORY.saturating_sub(tally.opened));
    let mut earlier_levels = trend::before(view, with_history.collect()).await?;
    let alerts: Vec<(&str, &str, &str)> =
        fresh.iter().map(|(rule, key)| (&*rule.id, &*rule.object_type, key.as_str())).collect();
    let cases = cases::join_or_open(tx, &alerts).await?;
    let held = sql!(format!("{STORED} WHERE resolved_at + hold > $1"), Time::now())
        .and_in("case_id", cases.iter().copied())
        .push("ORDER BY id");
    let mut held: HashMap<_, _> = held.map(&mut *tx, Stored::read).await?.into_iter().collect();

    let mut last_id = sql!("SELECT MAX(id) FROM alerts").count(&mut *tx).await?;
    let mut opened = Vec::new();
    for ((rule, key), case) in fresh.into_iter().zip(cases) {
        let identity = identity(rule, key);
        let stored = held.remove(&identity).unwrap_or_else(|| {
            last_id += 1;
            let trend = earlier_levels.remove(&(&*rule.id, key.clone())).unwrap_or_default();
            Stored { trend, ..Stored::new(last_id, case) }
        });
        opened.push((identity, stored));
    }
    tally.opened += opened.len();
    Ok(opened)
}

/// The rows that `view` has for these alerts, by type and key.
pub(super) async fn rows_of<'i>(
    view: &View<'_>,
    alerts: impl Iterator<Item = &'i Identity>,
) -> Result<HashMap<(String, String), Instance>> {
    let mut wanted: HashMap<&String, HashSet<String>> = HashMap::new();
    for (_, object_type, key) in alerts {
        wanted.entry(object_type).or_default().insert(key.clone());
    }
    let mut rows = HashMap::new();
    for (id, keys) in wanted {
        let Ok(object_type) = view.network.object_type(id) else { continue };
        for instance in view.by_keys(object_type, &keys).await? {
            rows.insert((id.clone(), instance.key.clone()), instance);
        }
    }
    Ok(rows)
}

/// Resolves those of `quiet`, the alerts that no rule has raised again, that are over.
async fn resolve_recovered(
    tx: &mut Tx,
    view: &View<'_>,
    quiet: HashMap<Identity, Stored>,
    findings: &Findings<'_>,
) -> Result<Vec<i64>> {
    let previous = View::at(view.store, view.network, view.version - 1);
    let rows = rows_of(view, quiet.keys()).await?;
    let (mut over, mut unexplained) = (Vec::new(), Vec::new());
    for ((rule, object_type, key), stored) in &quiet {
        let row = rows.get(&(object_type.clone(), key.clone()));
        if rule == MANUAL {
            // Once a rule fires, its alert carries the case on, and ends it as the data recovers.
            let mut firing = findings.firing.iter();
            let is_taken_over = firing
                .any(|(rule, subject, _)| rule.object_type == *object_type && subject.key == *key);
            let handled = "SELECT COUNT(*) FROM cases WHERE id = $1 AND state = 'handled'";
            let is_handled = sql!(handled, stored.case).count(&mut *tx).await? > 0;
            let has_changed = row != previous.get(object_type, key).await?.as_ref();
            if !(is_taken_over || (is_handled && has_changed && findings.is_of_new_data)) {
                continue;
            }
        }
        if row.is_none() || (rule != MANUAL && !findings.has_rule(rule)) {
            unexplained.push(stored.id);
        }
        over.push(stored.id);
    }
    resolve(tx, &over).await?;
    grace::grant(tx, &unexplained).await?;
    Ok(over)
}

pub(super) async fn resolve(tx: &mut Tx, alerts: &[i64]) -> Result<()> {
    for alerts in alerts.chunks(BATCH) {
        let update = sql!("UPDATE alerts SET resolved_at = $1 WHERE 1 = 1", Time::now());
        update.and_in("id", alerts.iter().copied()).run(tx).await?;
    }
    cases::wind_down(tx, alerts).await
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
        &format!(
            "ON CONFLICT (id) DO UPDATE SET resolved_at = NULL, own_hold = NULL, unjudged = 0,
                rule = excluded.rule, {renewals}"
        ),
    )
    .await
}

pub(super) fn urgency(reading: &Reading) -> i64 {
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
