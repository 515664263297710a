//! Ends the runs that nobody will finish.

use anyhow::Result;

use super::{Ending, Executor, Run, calls, runs};
use crate::protocol::{CallState, Outcome, RunRecord};
use crate::store::{Tx, sql};
use crate::words::tr;

impl Executor {
    /// Ends the runs of processes that have died. It sends nothing.
    pub async fn recover(&self) -> Result<()> {
        let others = sql!(
            "SELECT DISTINCT process FROM runs WHERE outcome = 'running' AND process <> $1",
            self.store.locks().process()
        );
        for process in others.column::<String>(&self.store).await? {
            if self.store.locks().is_alive(&process).await? {
                continue;
            }
            let mut tx = self.store.begin().await?;
            for row in
                sql!("SELECT * FROM runs WHERE outcome = 'running' AND process = $1", &process)
                    .all(&mut tx)
                    .await?
            {
                cut_short(&mut tx, &Run::read(&self.store, &row)?, &tr!("Its process died."))
                    .await?;
            }
            tx.commit().await?;
        }
        Ok(())
    }

    /// Ends a run of this process that an error has stopped.
    pub async fn abandon(&self, run: &Run, error: &str) -> Result<RunRecord> {
        // Left running under a live name, it would never be recovered.
        self.end_on_error(run, error).await.inspect_err(|_| self.store.locks().forfeit())
    }

    async fn end_on_error(&self, run: &Run, error: &str) -> Result<RunRecord> {
        let (mut tx, is_own) = run.hold.begin(&self.store).await?;
        // An outcome that is already on record stands.
        if !is_own {
            return runs::record(&runs::row(&mut tx, run.id).await?);
        }
        let record =
            cut_short(&mut tx, run, &tr!("It stopped on an error: {error}.", error)).await?;
        tx.commit().await?;
        Ok(record)
    }

    /// Withdraws each request for approval or input whose alerts have all resolved.
    pub async fn withdraw_moot(&self, tx: &mut Tx) -> Result<()> {
        let moot = "SELECT * FROM runs WHERE outcome IN ('needs_approval', 'needs_input')
                       AND NOT EXISTS (SELECT 1 FROM alerts WHERE case_id = runs.case_id AND resolved_at IS NULL)";
        for row in sql!(moot).all(&mut *tx).await? {
            let ending = Ending::new(
                Outcome::Blocked,
                tr!(
                    "Its alert resolved while it waited, so it no longer applies; nothing was sent."
                ),
            );
            Run::read(&self.store, &row)?.end(tx, &ending, &ending.reason).await?;
        }
        Ok(())
    }
}

/// The calls on record decide: with no intent, nothing can have been sent.
async fn cut_short(tx: &mut Tx, run: &Run, cause: &str) -> Result<RunRecord> {
    let mark = "UPDATE calls SET state = $2, attempts = attempts + 1, error = $3 WHERE run_id = $1 AND state = 'sending'";
    sql!(mark, run.id, CallState::Unknown.as_str(), cause).run(tx).await?;
    let calls = calls::of_run(&mut *tx, run.id).await?;
    let ending = match calls::may_have_effect(&calls) {
        true if !calls::any_in_doubt(&calls)
            && super::plan::record::exists(&mut *tx, run.id).await? =>
        {
            Ending {
                unanswered: true,
                ..Ending::new(
                    Outcome::Partial,
                    tr!("{cause} Its plan can go on from where it was.", cause),
                )
            }
        }
        true => {
            let result = runs::record(&runs::row(&mut *tx, run.id).await?)?.result;
            Ending {
                outcome: Outcome::Unknown,
                reason: tr!("{cause} A call may have landed.", cause),
                result,
                unanswered: true,
            }
        }
        false => Ending::new(Outcome::Failed, tr!("{cause} Nothing had taken effect.", cause)),
    };
    run.end(tx, &ending, &ending.reason).await
}
