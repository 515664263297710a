//! A person's word that the data shows an action: for one instance, or for those that a file lists.

use anyhow::{Result, ensure};

use super::review::{self, Review};
use super::{LedgerTx, Runner};
use crate::data::graph::BATCH;
use crate::data::store::{Row, Store, Tx, sql};
use crate::domain::ledger::Command;
use crate::domain::machine::Subject;
use crate::domain::protocol::Time;
use crate::routing::alert::doubt::Turnover;
use crate::routing::alert::{Affected, cases, progress};
use crate::support::words::{text, tr};

pub async fn mark(runner: &Runner, subject: &Subject, reason: Option<&str>) -> Result<()> {
    let workspace = &*runner.workspace;
    let mut tx = workspace.store.begin().await?;
    let case = cases::current(&mut tx, &subject.object_type, &subject.key).await?;
    let mut ledger_tx = LedgerTx::load(workspace, tx, case.as_slice(), &[]).await?;
    let awaited =
        ledger_tx.book.ledger.runs_of(case).filter(|run| run.outcome.is_done() && !run.is_seen);
    let awaited: Vec<i64> = awaited.map(|run| run.id).collect();
    ensure!(!awaited.is_empty(), tr!("{key} awaits no action", key = subject.key));
    for run in awaited {
        ledger_tx.demand(Command::Observe {
            run,
            is_shown: true,
            again: false,
            is_counted: false,
        })?;
        ledger_tx.book.audit(run, &runner.actor, "seen", "", reason);
        review::note(workspace, run, text!("Marked as seen by {actor}.", actor = runner.actor))?;
    }
    let view = &workspace.latest_view().await?;
    let turnover = &Turnover::none(view).await?;
    let review = Review { workspace, view, read_at: None, follows_source: true, turnover };
    let affected = Affected::from([(subject.object_type.clone(), [subject.key.clone()].into())]);
    review.of_cases(ledger_tx.into_tx().await?, Some(&affected)).await?.0.commit().await
}

/// An action that took effect.
pub struct Done {
    pub run: i64,
    pub case: i64,
    pub key: String,
    pub ended_at: Time,
    /// The data shows it, or will at the next snapshot, or has shown the end of its shortage.
    pub is_shown: bool,
}

/// Those of live cases, and all that ended after `since`.
pub async fn done_for(store: &Store, object_type: &str, since: Time) -> Result<Vec<Done>> {
    let select = format!(
        "SELECT r.id, r.case_id, r.key, r.ended_at,
                COALESCE(r.seen_at, r.shown_at, CASE WHEN NOT {live} THEN r.ended_at END) AS shown
           FROM cases c JOIN runs r ON r.case_id = c.id
          WHERE ({live} OR r.ended_at > $3) AND c.object_type = $2
            AND r.outcome IN ('verified', 'unverified')",
        live = cases::is_live()
    );
    let read = |row: &Row| {
        Ok(Done {
            run: row.get("id")?,
            case: row.get("case_id")?,
            key: row.get("key")?,
            ended_at: row.time("ended_at")?.unwrap_or_default(),
            is_shown: row.time("shown")?.is_some(),
        })
    };
    sql!(select, Time::now(), object_type, since).map(store, read).await
}

/// The source shows these from now on. They are seen with the next snapshot that reads it.
pub async fn vouch_for(tx: &mut Tx, actions: &[Done]) -> Result<()> {
    for actions in actions.chunks(BATCH) {
        let update = sql!("UPDATE runs SET shown_at = $1 WHERE 1 = 1", Time::now());
        update.and_in("id", actions.iter().map(|action| action.run)).run(tx).await?;
        let cases: Vec<i64> = actions.iter().map(|action| action.case).collect();
        progress::review_at(tx, &cases, Time(0)).await?;
    }
    Ok(())
}
