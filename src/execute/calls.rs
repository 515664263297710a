//! The record of calls. An [`Intent`] exists only once its row does, and nothing is sent without one.

use anyhow::{Context, Result};

use super::hold::Hold;
use super::http::Sent;
use crate::config::Config;
use crate::protocol::{CallRecord, CallState, PlannedCall, Time, Window};
use crate::store::{Param, Row, Store, Tx, Via, sql};

pub struct Intent {
    pub(super) id: i64,
    pub(super) hold: Hold,
    pub(super) key: String,
    pub(super) call: PlannedCall,
    /// An earlier attempt may have had an effect.
    pub(super) doubted: bool,
}

/// The caller commits before it sends. A call that was made before keeps its key and its body.
pub(super) async fn intend(
    tx: &mut Tx,
    config: &Config,
    hold: &Hold,
    number: i64,
    call: PlannedCall,
) -> Result<Intent> {
    let address = config
        .backends
        .get(&call.backend)
        .context("the config has no such backend")?
        .address
        .to_string();
    let upsert = "INSERT INTO calls (run_id, number, idempotency_key, backend, address, method, path, body, at, state, doubted, attempts)
                  VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 'sending', 0, 0)
                  ON CONFLICT (run_id, number) DO UPDATE
                     SET doubted = CASE WHEN calls.state = 'refused' THEN 0 ELSE 1 END, state = 'sending', at = $9
                  RETURNING *";
    let Hold { run, nonce, .. } = hold;
    let key = format!("{nonce}-{run}-{number}");
    let stored = sql!(
        upsert,
        *run,
        number,
        key,
        &call.backend,
        address,
        &call.method,
        &call.path,
        Param::json(&call.body)?,
        Time::now()
    );
    let row = stored.first(tx).await?.context("the intent was not stored")?;
    Ok(Intent {
        id: row.get("id")?,
        hold: hold.clone(),
        key: row.get("idempotency_key")?,
        call: planned(&row)?,
        doubted: row.flag("doubted")?,
    })
}

/// A reply may be the only proof of an order, so it outlasts a connection that breaks.
pub(super) async fn record_reply(store: &Store, intent: &Intent, sent: &Sent) -> Result<()> {
    const TRIES: usize = 3;
    for _ in 1..TRIES {
        if write_reply(store, intent, sent).await.is_ok() {
            return Ok(());
        }
    }
    write_reply(store, intent, sent).await
}

/// A resend that gets no answer leaves the earlier answer on record.
async fn write_reply(store: &Store, intent: &Intent, sent: &Sent) -> Result<()> {
    let (mut tx, is_own) = intent.hold.begin(store).await?;
    // Another process may have sent it again since, and a late refusal says nothing of that.
    let is_conclusive = is_own || sent.state == CallState::Accepted;
    let update = "UPDATE calls SET state = COALESCE($2, state), status = COALESCE($3, status), reply = COALESCE($4, reply), error = $5,
                                   attempts = attempts + $6, duration_ms = $7 WHERE id = $1 AND state <> 'accepted'";
    let (status, reply) = (sent.status.map(i64::from), sent.status.map(|_| sent.reply.to_string()));
    // Whoever ended the run counted one attempt.
    let (state, attempts) =
        (is_conclusive.then_some(sent.state.as_str()), sent.attempts - i64::from(!is_own));
    sql!(update, intent.id, state, status, reply, sent.error.as_ref(), attempts, sent.duration_ms)
        .run(&mut tx)
        .await?;
    if !is_own && is_conclusive {
        super::Run::read(store, &super::runs::row(&mut tx, intent.hold.run).await?)?
            .hear_late(&mut tx, sent, intent)
            .await?;
    }
    tx.commit().await
}

/// Oldest first.
pub(super) async fn of_run<'v>(via: impl Into<Via<'v>>, run: i64) -> Result<Vec<CallRecord>> {
    sql!(format!("{SELECT} AND c.run_id = $1 ORDER BY c.number"), run).map(via, record).await
}

/// Those numbered above `after` and below `before`.
pub(super) async fn between<'v>(
    via: impl Into<Via<'v>>,
    run: i64,
    after: i64,
    before: i64,
) -> Result<Vec<CallRecord>> {
    let select =
        format!("{SELECT} AND c.run_id = $1 AND c.number > $2 AND c.number < $3 ORDER BY c.number");
    sql!(select, run, after, before).map(via, record).await
}

pub(super) fn any_in_doubt(calls: &[CallRecord]) -> bool {
    calls.iter().any(|call| matches!(call.state, CallState::Sending | CallState::Unknown))
}

/// Whether any of a run's calls did or may have changed something.
pub(super) fn may_have_effect(calls: &[CallRecord]) -> bool {
    calls.iter().any(|call| call.state != CallState::Refused)
}

const SELECT: &str = "SELECT c.*, r.key FROM calls c JOIN runs r ON r.id = c.run_id WHERE 1 = 1";

/// Newest first.
pub async fn list(store: &Store, run: Option<i64>, window: Window) -> Result<Vec<CallRecord>> {
    sql!(SELECT)
        .and_equal("c.run_id", run)
        .push("ORDER BY c.id DESC")
        .window(window)
        .map(store, record)
        .await
}

pub async fn any_live(store: &Store) -> Result<bool> {
    Ok(sql!("SELECT id FROM calls WHERE address <> 'mock' LIMIT 1").first(store).await?.is_some())
}

fn planned(row: &Row) -> Result<PlannedCall> {
    Ok(PlannedCall {
        backend: row.get("backend")?,
        method: row.get("method")?,
        path: row.get("path")?,
        body: row.json("body")?,
    })
}

fn record(row: &Row) -> Result<CallRecord> {
    let PlannedCall { backend, method, path, body } = planned(row)?;
    Ok(CallRecord {
        run: row.get("run_id")?,
        backend,
        method,
        path,
        body,
        status: row.get("status")?,
        id: row.get("id")?,
        key: row.get("key")?,
        address: row.get("address")?,
        state: row.named("state")?,
        reply: row.json("reply")?,
        error: row.get("error")?,
        idempotency_key: row.get("idempotency_key")?,
        attempts: row.get("attempts")?,
        at: Time(row.get("at")?),
        duration_ms: row.get("duration_ms")?,
    })
}

impl CallRecord {
    pub(super) fn planned(&self) -> PlannedCall {
        PlannedCall {
            backend: self.backend.clone(),
            method: self.method.clone(),
            path: self.path.clone(),
            body: self.body.clone(),
        }
    }
}
