//! A plan's state on record.

use anyhow::Result;

use super::runs;
use crate::data::store::{Param, Store, Tx, Via, sql};
use crate::domain::ledger::Consent;
use crate::domain::protocol::{NodeState, Plan, PlanNode, Tokens};

pub async fn get<'v>(via: impl Into<Via<'v>>, run: i64) -> Result<Option<Plan>> {
    Ok(sql!("SELECT state FROM plans WHERE run_id = $1", run)
        .map(via, |row| row.json("state"))
        .await?
        .pop())
}

/// With the approvals that the ledger holds for it.
pub async fn shown(store: &Store, run: i64) -> Result<Option<Plan>> {
    let (awaiting, approved) = runs::approvals(store, run).await?;
    let in_words = |consents: Vec<Consent>| consents.into_iter().map(String::from).collect();
    let [awaiting, approved] = [awaiting, approved].map(in_words);
    Ok(get(store, run).await?.map(|plan| Plan { awaiting, approved, ..plan }))
}

pub async fn save(tx: &mut Tx, run: i64, plan: &Plan) -> Result<()> {
    let upsert = "INSERT INTO plans (run_id, state) VALUES ($1, $2) ON CONFLICT (run_id) DO UPDATE SET state = $2";
    sql!(upsert, run, Param::json(plan)?).run(tx).await.map(drop)
}

/// Counts what a model spent on a node as its run's.
pub async fn add_tokens(store: &Store, run: i64, spent: Tokens) -> Result<()> {
    let mut tx = store.begin_shared().await?;
    super::ending::add_tokens(&mut tx, run, spent).await?;
    tx.commit_unsynced().await
}

/// What a node is about to send, committed with its intent.
pub(super) async fn note_start(tx: &mut Tx, run: i64, started: &PlanNode) -> Result<()> {
    tx.take_turn(&format!("plan {run}")).await?;
    let Some(mut plan) = get(&mut *tx, run).await? else { return Ok(()) };
    for node in plan.nodes.iter_mut().filter(|node| node.spec.node == started.spec.node) {
        node.saw = started.saw.clone();
        node.sent = started.sent.clone();
    }
    save(tx, run, &plan).await
}

/// As [`save`], but it keeps what nodes that are at work have noted meanwhile.
pub async fn save_beside_nodes(tx: &mut Tx, run: i64, plan: &mut Plan) -> Result<()> {
    tx.take_turn(&format!("plan {run}")).await?;
    let stored = get(&mut *tx, run).await?.unwrap_or_default();
    for node in plan.nodes.iter_mut().filter(|node| node.state == NodeState::Running) {
        if let Some(noted) =
            stored.node(&node.spec.node).filter(|noted| noted.first_call == node.first_call)
        {
            node.saw = noted.saw.clone();
            node.sent = noted.sent.clone();
        }
    }
    save(tx, run, plan).await
}
