//! The record of binding changes: who, when, why, and what was there before.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::slots::{self, Slot};
use crate::data::store::audit::{self, NewEntry};
use crate::data::store::{Param, Row, Store, Tx, insert_rows, sql};
use crate::domain::protocol::{BindingChange, Rebinding, Target, Time, Window};
use crate::support::words::tr;

const SHOWN_ROWS: i64 = 50;

#[derive(Clone, Serialize, Deserialize)]
pub struct Edit {
    pub object_type: String,
    pub key: String,
    pub before: Vec<Slot>,
    pub after: Vec<Slot>,
    #[serde(default)]
    pub place: Place,
}

/// Where a binding is kept.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Place {
    #[default]
    Source,
    State,
    /// In the state too, with an expression as its `key`.
    Standing,
}

pub struct Origin<'o> {
    pub actor: &'o str,
    pub reason: Option<&'o str>,
    pub undoes: Option<i64>,
    /// Set for a change that a snapshot found in the source.
    pub snapshot: Option<i64>,
}

impl Edit {
    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            object_type: row.get("object_type")?,
            key: row.get("key")?,
            before: row.json("old_slots")?,
            after: row.json("new_slots")?,
            // Which of the other two it is depends on the network.
            place: if row.flag("standing")? { Place::Standing } else { Place::Source },
        })
    }

    pub fn shown(&self) -> Rebinding {
        Rebinding {
            key: self.key.clone(),
            object_type: self.object_type.clone(),
            before: slots::skills(&self.before),
            after: slots::skills(&self.after),
            standing: self.place == Place::Standing,
        }
    }
}

pub fn in_words(skills: &[String]) -> String {
    if skills.is_empty() { "(none)".to_owned() } else { skills.join(", ") }
}

/// Returns the id of a new change, which is not listed until it is completed.
pub async fn begin(tx: &mut Tx, origin: &Origin<'_>) -> Result<i64> {
    let Origin { actor, reason, undoes, snapshot } = *origin;
    let reason = reason.map(str::trim).filter(|reason| !reason.is_empty());
    let insert = "INSERT INTO binding_changes (at, actor, reason, undoes, snapshot) VALUES ($1, $2, $3, $4, $5) RETURNING id";
    sql!(insert, Time::now(), actor, reason, undoes, snapshot).count(tx).await
}

/// For a change that was begun, and that the source did not take.
pub async fn discard(tx: &mut Tx, change: i64) -> Result<()> {
    sql!("DELETE FROM binding_changes WHERE id = $1", change).run(tx).await.map(drop)
}

/// Writes the change's rows, their audit entries, and those of its routes that the state keeps.
pub async fn complete(tx: &mut Tx, change: i64, edits: &[Edit]) -> Result<()> {
    let begun = sql!("SELECT * FROM binding_changes WHERE id = $1", change).first(&mut *tx).await?;
    let begun = begun.context("the binding change was never begun")?;
    let actor: String = begun.get("actor")?;
    let reason: Option<String> = begun.get("reason")?;
    let undoes: Option<i64> = begun.get("undoes")?;
    let row = |edit: &Edit| {
        Ok(vec![
            change.into(),
            (&edit.object_type).into(),
            (&edit.key).into(),
            Param::json(&edit.before)?,
            Param::json(&edit.after)?,
            (edit.place == Place::Standing).into(),
        ])
    };
    let rows = edits.iter().map(row).collect::<Result<_>>()?;
    insert_rows(
        tx,
        "INSERT INTO binding_change_rows (change_id, object_type, key, old_slots, new_slots, standing)",
        rows,
        "",
    )
    .await?;
    super::routes::write(tx, edits, undoes.is_some()).await?;
    let new_entry = |edit: &Edit| {
        let shown = edit.shown();
        let (key, before, after) = (shown.subject(), shown.before, shown.after);
        let action = match undoes {
            Some(_) => "undo",
            None if after.is_empty() => "unbind",
            None => "bind",
        };
        NewEntry {
            actor: &actor,
            action,
            subject: key,
            detail: format!("{} → {}", in_words(&before), in_words(&after)),
            reason: reason.as_deref(),
            change: Some(change),
        }
    };
    audit::record_all(tx, edits.iter().map(new_entry).collect()).await
}

pub async fn to_undo(store: &Store, change: i64) -> Result<Vec<Edit>> {
    if let Some(later) = sql!("SELECT id FROM binding_changes WHERE undoes = $1", change)
        .scalar::<i64>(store)
        .await?
    {
        bail!(tr!("change {change} was already undone, by change {later}", change, later));
    }
    let edits = sql!("SELECT * FROM binding_change_rows WHERE change_id = $1 ORDER BY key", change)
        .map(store, Edit::read)
        .await?;
    ensure!(!edits.is_empty(), tr!("there is no change {change}; `changes` lists them", change));
    Ok(edits)
}

/// What Signalbox last wrote for each instance since the latest snapshot, by object type and key.
pub async fn pending(store: &Store) -> Result<HashMap<(String, String), Vec<Slot>>> {
    let select = "SELECT * FROM binding_change_rows WHERE standing = 0 AND change_id IN (SELECT id FROM binding_changes WHERE snapshot IS NULL) ORDER BY change_id";
    Ok(sql!(select)
        .map(store, Edit::read)
        .await?
        .into_iter()
        .map(|edit| ((edit.object_type, edit.key), edit.after))
        .collect())
}

pub async fn mark_seen(tx: &mut Tx, snapshot: i64) -> Result<()> {
    sql!("UPDATE binding_changes SET snapshot = $1 WHERE snapshot IS NULL", snapshot)
        .run(tx)
        .await
        .map(drop)
}

/// Newest first.
pub async fn changes(
    store: &Store,
    target: Option<&Target>,
    window: Window,
) -> Result<Vec<BindingChange>> {
    let about = |query: crate::data::store::Query| {
        query
            .and_equal("r.key", target.map(|target| &target.key))
            .and_equal("r.object_type", target.and_then(|target| target.object_type.as_ref()))
    };
    let select = "SELECT c.*, (SELECT MAX(id) FROM binding_changes WHERE undoes = c.id) AS undone_by,
                         (SELECT COUNT(*) FROM binding_change_rows WHERE change_id = c.id) AS count
                    FROM binding_changes c WHERE EXISTS (SELECT 1 FROM binding_change_rows r WHERE r.change_id = c.id";
    let mut changes = Vec::new();
    for row in about(sql!(select)).push(") ORDER BY c.id DESC").window(window).all(store).await? {
        let change = row.get("id")?;
        let edits = about(sql!("SELECT * FROM binding_change_rows r WHERE change_id = $1", change))
            .push("ORDER BY object_type, key");
        let rows = edits
            .window(Window::first(SHOWN_ROWS))
            .map(store, |row| Ok(Edit::read(row)?.shown()))
            .await?;
        let (at, actor, reason) = (Time(row.get("at")?), row.get("actor")?, row.get("reason")?);
        changes.push(BindingChange {
            change,
            at,
            actor,
            reason,
            undoes: row.get("undoes")?,
            undone_by: row.get("undone_by")?,
            count: row.get("count")?,
            rows,
        });
    }
    Ok(changes)
}
