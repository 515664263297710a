//! Who changed what. Each entry's hash covers the one before it, so an edit breaks the chain.

use anyhow::Result;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Row, Store, Tx, insert_rows, setting, sql};
use crate::domain::protocol::{AuditCheck, AuditEntry, EventKind, Time, Window};
use crate::support::words::spreadsheet;

/// The last entry's id and hash. Without it, cutting entries off the end would leave a sound chain.
const HEAD: &str = "audit_head";
const PAGE: i64 = 5000;

#[derive(Clone, Default)]
pub struct NewEntry<'d> {
    pub actor: &'d str,
    pub action: &'d str,
    pub subject: String,
    pub detail: String,
    pub reason: Option<&'d str>,
    pub change: Option<i64>,
}

pub async fn record(tx: &mut Tx, new_entry: NewEntry<'_>) -> Result<()> {
    record_all(tx, vec![new_entry]).await
}

pub async fn record_all(tx: &mut Tx, entries: Vec<NewEntry<'_>>) -> Result<()> {
    tx.take_turn("audit").await?;
    let (mut id, mut hash) = head(setting(&mut *tx, HEAD).await?)?;
    let mut rows = Vec::new();
    for new_entry in entries {
        id += 1;
        let entry = AuditEntry {
            id,
            at: Time::now(),
            actor: new_entry.actor.to_owned(),
            action: new_entry.action.to_owned(),
            subject: new_entry.subject,
            detail: new_entry.detail,
            reason: new_entry.reason.map(str::to_owned),
            change: new_entry.change,
            hash: String::new(),
        };
        hash = chained(&hash, &entry);
        let entry = AuditEntry { hash: hash.clone(), ..entry };
        tx.announce(EventKind::Audit, &entry)?;
        let AuditEntry { at, actor, action, subject, detail, reason, change, .. } = entry;
        rows.push(vec![
            id.into(),
            at.into(),
            actor.into(),
            action.into(),
            subject.into(),
            detail.into(),
            reason.into(),
            change.into(),
            (&hash).into(),
        ]);
    }
    insert_rows(
        tx,
        "INSERT INTO audit (id, at, actor, action, subject, detail, reason, change_id, hash)",
        rows,
        "",
    )
    .await?;
    tx.set(HEAD, &json!([id, hash]).to_string()).await
}

pub async fn newest(store: &Store, window: Window) -> Result<Vec<AuditEntry>> {
    sql!("SELECT * FROM audit ORDER BY id DESC").window(window).map(store, entry).await
}

pub async fn verify(store: &Store) -> Result<AuditCheck> {
    let (last, head) = head(setting(store, HEAD).await?)?;
    let (mut sound, mut hash) = (0, String::new());
    let broken_at = 'chain: loop {
        let page = sql!("SELECT * FROM audit WHERE id > $1 ORDER BY id LIMIT $2", sound, PAGE)
            .all(store)
            .await?;
        if page.is_empty() {
            break (sound < last).then_some(sound + 1);
        }
        for row in &page {
            let Some(found) = entry(row)
                .ok()
                .filter(|found| found.id == sound + 1 && found.hash == chained(&hash, found))
            else {
                break 'chain Some(sound + 1);
            };
            if found.id == last && found.hash != head {
                break 'chain Some(last);
            }
            (sound, hash) = (found.id, found.hash);
        }
    };
    Ok(AuditCheck { intact: broken_at.is_none(), entries: sound.max(last), broken_at, head: hash })
}

pub async fn csv(store: &Store) -> Result<String> {
    let entries = sql!("SELECT * FROM audit ORDER BY id").map(store, entry).await?;
    let rows = entries.into_iter().map(|found| {
        [
            found.id.to_string(),
            found.at.into(),
            found.actor,
            found.action,
            found.subject,
            found.detail,
            found.reason.unwrap_or_default(),
            found.change.map(|id| id.to_string()).unwrap_or_default(),
            found.hash,
        ]
    });
    spreadsheet(
        ["id", "at", "actor", "action", "subject", "detail", "reason", "change", "hash"],
        rows,
    )
}

fn head(stored: Option<String>) -> Result<(i64, String)> {
    Ok(stored.map(|text| serde_json::from_str(&text)).transpose()?.unwrap_or_default())
}

fn chained(previous: &str, e: &AuditEntry) -> String {
    let fields =
        json!([previous, e.id, e.at.0, e.actor, e.action, e.subject, e.detail, e.reason, e.change]);
    hex::encode(Sha256::digest(fields.to_string()))
}

fn entry(row: &Row) -> Result<AuditEntry> {
    Ok(AuditEntry {
        id: row.get("id")?,
        at: Time(row.get("at")?),
        actor: row.get("actor")?,
        action: row.get("action")?,
        subject: row.get("subject")?,
        detail: row.get("detail")?,
        reason: row.get("reason")?,
        change: row.get("change_id")?,
        hash: row.get("hash")?,
    })
}
