//! A plan's state on record.

use anyhow::Result;

use crate::execute::calls;
use crate::protocol::{CallState, Plan, PlanNode};
use crate::store::{Param, Tx, Via, sql};

pub async fn get<'v>(via: impl Into<Via<'v>>, run: i64) -> Result<Option<Plan>> {
    Ok(sql!("SELECT state FROM plans WHERE run_id = $1", run)
        .map(via, |row| row.json("state"))
        .await?
        .pop())
}

pub async fn exists<'v>(via: impl Into<Via<'v>>, run: i64) -> Result<bool> {
    Ok(sql!("SELECT COUNT(*) FROM plans WHERE run_id = $1", run).count(via).await? > 0)
}

pub async fn save(tx: &mut Tx, run: i64, plan: &Plan) -> Result<()> {
    let upsert = "INSERT INTO plans (run_id, state) VALUES ($1, $2) ON CONFLICT (run_id) DO UPDATE SET state = $2";
    sql!(upsert, run, Param::json(plan)?).run(tx).await.map(drop)
}

/// A person found that a node's last call did not land. True if its script had earlier ones accepted, which still count.
pub(super) async fn write_off_calls(tx: &mut Tx, run: i64, node: &PlanNode) -> Result<bool> {
    let own =
        calls::between(&mut *tx, run, node.first_call, node.first_call + super::CALLS_PER_ATTEMPT)
            .await?;
    let (stand, void): (Vec<_>, Vec<_>) =
        own.iter().partition(|call| own.len() > 1 && call.state == CallState::Accepted);
    let update = sql!(
        "UPDATE calls SET state = 'refused', error = 'settled as not done' WHERE run_id = $1",
        run
    );
    update.and_in("id", void.iter().map(|call| call.id)).run(tx).await?;
    if stand.is_empty() {
        crate::alert::reservations::release_node(tx, run, node.first_call).await?;
    }
    Ok(!stand.is_empty())
}

/// A person found that they did.
pub(super) async fn accept_calls(tx: &mut Tx, run: i64, node: &PlanNode) -> Result<()> {
    let update = "UPDATE calls SET state = 'accepted' WHERE run_id = $1 AND number > $2 AND number < $3 AND state = 'unknown'";
    sql!(update, run, node.first_call, node.first_call + super::CALLS_PER_ATTEMPT)
        .run(tx)
        .await
        .map(drop)
}

/// What a node is about to send, committed with its intent.
pub(super) async fn note_start(tx: &mut Tx, run: i64, started: &PlanNode) -> Result<()> {
    tx.take_turn(&format!("plan {run}")).await?;
    let Some(mut plan) = get(&mut *tx, run).await? else { return Ok(()) };
    for node in plan.nodes.iter_mut().filter(|node| node.spec.node == started.spec.node) {
        (node.saw, node.sent) = (started.saw.clone(), started.sent.clone());
    }
    save(tx, run, &plan).await
}

/// As [`save`], but it keeps what nodes that are at work have noted meanwhile.
pub(super) async fn save_beside_nodes(tx: &mut Tx, run: i64, plan: &mut Plan) -> Result<()> {
    tx.take_turn(&format!("plan {run}")).await?;
    let stored = get(&mut *tx, run).await?.unwrap_or_default();
    for node in
        plan.nodes.iter_mut().filter(|node| node.state == crate::protocol::NodeState::Running)
    {
        if let Some(noted) =
            stored.node(&node.spec.node).filter(|noted| noted.first_call == node.first_call)
        {
            (node.saw, node.sent) = (noted.saw.clone(), noted.sent.clone());
        }
    }
    save(tx, run, plan).await
}
