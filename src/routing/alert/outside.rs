//! Alerts that another system raises and resolves. They share a case with the rules' alerts, and so its one action.

use anyhow::{Result, ensure};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::evaluate::Subject;
use super::reconcile::{self, Stored};
use super::rules::Reading;
use super::{cases, list, progress};
use crate::config::{self, Webhooks};
use crate::data::graph::View;
use crate::data::store::{Tx, sql};
use crate::domain::bkn::{Network, ObjectType};
use crate::domain::protocol::{
    EventKind, Fields, Intake, OutsideAlert, OutsideStatus, Problem, Severity, Target, Time, millis,
};

/// Before the sender's name for an alert, so that it can pass for no rule.
pub const PREFIX: &str = "webhook:";
/// The object type of an alert that says nothing of one.
const UNMAPPED: &str = "unknown";
const MAX_ALERTS: usize = 5000;
const MAX_TEXT: usize = 500;

/// An alert with the instance that it is about.
pub struct Placed {
    alert: OutsideAlert,
    object_type: String,
    subject: Subject,
    is_known: bool,
}

pub fn check(webhooks: &Webhooks, network: &Network, problems: &mut Vec<Problem>) {
    for mapping in &webhooks.incoming {
        let fault = match network.object_type(&mapping.object_type.text) {
            Err(error) => error.to_string(),
            Ok(found) if found.keys.len() == mapping.labels.len() => continue,
            Ok(found) => {
                format!("list one label for each part of the key: {}", found.keys.join(", "))
            }
        };
        problems.push(Problem::error(config::FILE, mapping.object_type.line, fault));
    }
}

pub async fn place(
    view: &View<'_>,
    webhooks: &Webhooks,
    alerts: Vec<OutsideAlert>,
) -> Result<Vec<Placed>> {
    ensure!(alerts.len() <= MAX_ALERTS, "send at most {MAX_ALERTS} alerts at a time");
    let routed = view.network.routed_types();
    let is_bindable = |found: &ObjectType| routed.iter().any(|bindable| bindable.id == found.id);
    let mut placed = Vec::new();
    for alert in alerts {
        ensure!(!alert.name.trim().is_empty(), "give each alert a `name`");
        ensure!(
            alert.key.is_some() || !alert.labels.is_empty(),
            "give each alert a `key`, or `labels`"
        );
        let target = target_of(&alert, webhooks);
        let mut found = Vec::new();
        for object_type in view.network.types_for(&target).unwrap_or_default() {
            found.extend(
                view.get(&object_type.id, &target.key)
                    .await?
                    .map(|instance| (object_type, instance)),
            );
        }
        if found.len() > 1 {
            found.retain(|(object_type, _)| is_bindable(object_type));
        }
        placed.push(match found.as_slice() {
            [(object_type, instance)] => {
                let mut subject = Subject::of(view.network, object_type, instance);
                if subject.name.is_empty() {
                    subject.name.clone_from(&subject.key);
                }
                Placed { alert, object_type: object_type.id.clone(), subject, is_known: true }
            }
            _ => {
                let subject =
                    Subject { key: cut(&target.key), name: String::new(), groups: Fields::new() };
                let bindable: Vec<&str> = view
                    .network
                    .business_types()
                    .filter(|found| is_bindable(found))
                    .map(|found| found.id.as_str())
                    .collect();
                let only = if let [only] = bindable[..] { only } else { UNMAPPED };
                let object_type = cut(target.object_type.as_deref().unwrap_or(only));
                Placed { alert, object_type, subject, is_known: false }
            }
        });
    }
    Ok(placed)
}

/// Where no mapping fits, the labels themselves stand in for a key.
fn target_of(alert: &OutsideAlert, webhooks: &Webhooks) -> Target {
    if let Some(key) = &alert.key {
        return Target { object_type: alert.object_type.clone(), key: key.trim().to_owned() };
    }
    let mapped = webhooks.incoming.iter().find_map(|mapping| {
        let parts = mapping.labels.iter().map(|label| Some(alert.labels.get(label)?.trim()));
        Some(Target::new(&mapping.object_type.text, &parts.collect::<Option<Vec<_>>>()?.join("/")))
    });
    mapped.unwrap_or_else(|| {
        let telling = alert
            .labels
            .iter()
            .filter(|(name, _)| !matches!(name.as_str(), "alertname" | "severity"));
        let labels: Vec<String> = telling.map(|(name, value)| format!("{name}={value}")).collect();
        Target::new(
            UNMAPPED,
            &if labels.is_empty() { alert.name.clone() } else { labels.join(",") },
        )
    })
}

fn cut(text: &str) -> String {
    text.trim().chars().take(MAX_TEXT).collect()
}

pub async fn take_in(tx: &mut Tx, webhooks: &Webhooks, alerts: Vec<Placed>) -> Result<Intake> {
    let mut intake = Intake::default();
    for placed in alerts {
        let OutsideAlert { name, key, object_type, labels, status, .. } = &placed.alert;
        let origin =
            hex::encode(Sha256::digest(json!([name, key, object_type, labels]).to_string()));
        let last = "SELECT * FROM alerts WHERE origin = $1
                       AND (resolved_at IS NULL OR resolved_at + hold > $2) ORDER BY id DESC LIMIT 1";
        let mut last = sql!(last, &origin, Time::now()).first(&mut *tx).await?;
        let (mut is_open, mut episode) = (false, None);
        if let Some(row) = &last {
            is_open = row.time("resolved_at")?.is_none();
            episode = row.time("episode")?;
        }
        if let Some((known, told)) = episode.zip(placed.alert.started_at) {
            // Late news of an earlier episode says nothing about this one.
            if told < known {
                continue;
            }
            // It ended unannounced, as under a silence, and has had time to recover.
            if told.since(known) > webhooks.hold
                && let Some(row) = last.take_if(|_| is_open)
            {
                let id: i64 = row.get("id")?;
                sql!("UPDATE alerts SET hold = 0 WHERE id = $1", id).run(tx).await?;
                end(tx, id, &mut intake).await?;
                is_open = false;
            }
        }
        let last = last.as_ref().map(Stored::read).transpose()?;
        // The data or the mapping may have changed since, so that it is now about another instance.
        let has_moved = last.as_ref().is_some_and(|((_, object_type, key), _)| {
            (object_type, key) != (&placed.object_type, &placed.subject.key)
        });
        let last = last.map(|(_, stored)| stored);
        if let Some(last) =
            last.as_ref().filter(|_| is_open && (has_moved || *status == OutsideStatus::Resolved))
        {
            end(tx, last.id, &mut intake).await?;
        }
        if *status == OutsideStatus::Resolved {
            continue;
        }
        let id = fire(tx, webhooks, &placed, &origin, last).await?;
        if is_open && !has_moved {
            intake.repeated += 1;
        } else {
            intake.opened += 1;
            announce(tx, id).await?;
        }
        intake.unknown.extend((!placed.is_known).then_some(placed.subject.key));
    }
    Ok(intake)
}

async fn end(tx: &mut Tx, id: i64, intake: &mut Intake) -> Result<()> {
    reconcile::resolve(tx, &[id]).await?;
    intake.resolved += 1;
    announce(tx, id).await
}

async fn fire(
    tx: &mut Tx,
    webhooks: &Webhooks,
    placed: &Placed,
    origin: &str,
    last: Option<Stored>,
) -> Result<i64> {
    let Placed { alert, object_type, subject, .. } = placed;
    let rule = format!("{PREFIX}{}", cut(&alert.name));
    let case = cases::join_or_open(tx, &[(&rule, object_type, &subject.key)]).await?[0];
    let stored = match last.filter(|last| last.case == case) {
        Some(last) => last,
        None => Stored::new(sql!("SELECT MAX(id) FROM alerts").count(&mut *tx).await? + 1, case),
    };
    let id = stored.id;
    progress::review_at(tx, &[case], Time(0)).await?;
    let severity =
        alert.severity.as_deref().and_then(|word| word.trim().to_lowercase().parse().ok());
    let reading =
        Reading { severity: severity.unwrap_or(Severity::Warning), level: None, threshold: None };
    let timing = (millis(webhooks.hold).min(i64::MAX / 2), None);
    reconcile::upsert(
        tx,
        vec![reconcile::row(stored, (&rule, object_type), subject, &reading, timing)?],
    )
    .await?;
    let mark = "UPDATE alerts SET origin = $2, note = $3 WHERE id = $1 AND origin IS NULL";
    sql!(mark, id, origin, alert.summary.as_deref().map(cut)).run(tx).await?;
    sql!("UPDATE alerts SET episode = $2 WHERE id = $1", id, alert.started_at).run(tx).await?;
    Ok(id)
}

async fn announce(tx: &mut Tx, id: i64) -> Result<()> {
    let alert = list::by_id(tx, id).await?;
    tx.announce(EventKind::Alert, &alert)
}

/// Names the alerts whose instances `view` is the first to have. Until then they have no name.
pub async fn recognise(tx: &mut Tx, view: &View<'_>) -> Result<()> {
    let nameless = "SELECT id, object_type, key FROM alerts WHERE origin IS NOT NULL AND resolved_at IS NULL AND name = '' AND object_type <> $1";
    for row in sql!(nameless, UNMAPPED).all(&mut *tx).await? {
        let Ok(object_type) = view.network.object_type(&row.get::<String>("object_type")?) else {
            continue;
        };
        if let Some(instance) = view.get(&object_type.id, &row.get::<String>("key")?).await? {
            let name = Some(object_type.display(&instance.row))
                .filter(|name| !name.is_empty())
                .unwrap_or(instance.key);
            sql!("UPDATE alerts SET name = $2 WHERE id = $1", row.get::<i64>("id")?, name)
                .run(tx)
                .await?;
        }
    }
    Ok(())
}

/// The instance of an unresolved alert from outside, which need not be in the data.
pub async fn named(store: &crate::data::store::Store, target: &Target) -> Result<Option<String>> {
    let select = "SELECT object_type FROM alerts WHERE key = $1 AND origin IS NOT NULL AND resolved_at IS NULL";
    sql!(select, &target.key)
        .and_equal("object_type", target.object_type.as_ref())
        .scalar(store)
        .await
}
