//! What outlasts a restart: each person's conversation with an assistant, and the notes that it keeps for everyone.

use anyhow::{Context, Result, ensure};

use crate::action::runner::Runner;
use crate::data::store::audit::{self, NewEntry};
use crate::data::store::{Param, Row, Store, Tx, sql};
use crate::domain::protocol::{AssistantNote, Time, Turn};

const MAX_NOTES: i64 = 50;
const MAX_NOTE: usize = 500;

/// The last `limit` turns of the asker's present conversation, oldest first.
pub async fn conversation(runner: &Runner, agent: &str, limit: i64) -> Result<Vec<Turn>> {
    let select =
        "SELECT answer FROM turns WHERE actor = $1 AND agent = $2 ORDER BY id DESC LIMIT $3";
    let mut turns: Vec<Turn> = sql!(select, &runner.actor, agent, limit)
        .map(&runner.workspace.store, |row| row.json("answer"))
        .await?;
    let present = turns.first().map(|last| last.conversation);
    turns.retain(|turn| Some(turn.conversation) == present);
    turns.reverse();
    Ok(turns)
}

pub(super) async fn keep(runner: &Runner, answer: &Turn) -> Result<()> {
    let mut tx = runner.workspace.store.begin_shared().await?;
    let insert = "INSERT INTO turns (actor, agent, conversation, answer) VALUES ($1, $2, $3, $4)";
    sql!(insert, &runner.actor, &answer.agent, answer.conversation, Param::json(answer)?)
        .run(&mut tx)
        .await?;
    tx.commit().await
}

pub async fn notes(store: &Store, agent: &str) -> Result<Vec<AssistantNote>> {
    sql!("SELECT * FROM assistant_notes WHERE agent = $1 ORDER BY id", agent).map(store, note).await
}

pub async fn remember(runner: &Runner, agent: &str, text: &str) -> Result<AssistantNote> {
    ensure!(
        (1..=MAX_NOTE).contains(&text.trim().chars().count()),
        "a note has from 1 to {MAX_NOTE} characters"
    );
    let mut tx = runner.workspace.store.begin().await?;
    let count =
        sql!("SELECT COUNT(*) FROM assistant_notes WHERE agent = $1", agent).count(&mut tx).await?;
    ensure!(
        count < MAX_NOTES,
        "{agent} has its limit of {MAX_NOTES} notes; `agent forget ID` drops one"
    );
    let insert =
        "INSERT INTO assistant_notes (agent, at, actor, note) VALUES ($1, $2, $3, $4) RETURNING *";
    let added = sql!(insert, agent, Time::now(), &runner.actor, text.trim())
        .map(&mut tx, note)
        .await?
        .pop();
    logged(runner, tx, "remember", added.context("the note was not stored")?).await
}

pub async fn forget(runner: &Runner, id: i64) -> Result<AssistantNote> {
    let mut tx = runner.workspace.store.begin().await?;
    let dropped = sql!("DELETE FROM assistant_notes WHERE id = $1 RETURNING *", id)
        .map(&mut tx, note)
        .await?
        .pop();
    logged(
        runner,
        tx,
        "forget",
        dropped.with_context(|| format!("there is no note {id}; `agent notes` lists them"))?,
    )
    .await
}

/// A note shapes everyone's answers, so the audit log says whose it was.
async fn logged(
    runner: &Runner,
    mut tx: Tx,
    action: &str,
    note: AssistantNote,
) -> Result<AssistantNote> {
    let (subject, detail) = (note.agent.clone(), note.note.clone());
    audit::record(
        &mut tx,
        NewEntry { actor: &runner.actor, action, subject, detail, ..NewEntry::default() },
    )
    .await?;
    tx.commit().await.map(|()| note)
}

fn note(row: &Row) -> Result<AssistantNote> {
    Ok(AssistantNote {
        id: row.get("id")?,
        agent: row.get("agent")?,
        note: row.get("note")?,
        actor: row.get("actor")?,
        at: Time(row.get("at")?),
    })
}
