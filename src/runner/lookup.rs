//! Asks a backend whether a call in doubt has landed. A lookup is a read, so it needs no intent.

use anyhow::Result;
use serde_json::Value;

use super::{Line, load, recheck};
use crate::gate::Steps;
use crate::ledger::{Command, NEVER};
use crate::protocol::{CallState, Evidence, Reason, Step, StepStatus, Time};
use crate::store::sql;
use crate::words::{Text, text};

pub(super) enum LookedUp {
    NoNeed,
    Settled,
    Unsettled(Reason),
    /// It did not land, and may not go out again.
    Stop(Reason),
}

impl Line {
    pub(super) async fn look_up(
        &self,
        number: i64,
        steps: &Steps<'_>,
        is_asked_for: bool,
    ) -> Result<LookedUp> {
        let workspace = &*self.runner.workspace;
        let ledger = load::of_case(&workspace.store, &workspace.config, self.run.case).await?;
        let action = ledger.actions.get(&self.run.action);
        let Some(step) = action.and_then(|action| action.step(number)) else {
            return Ok(LookedUp::NoNeed);
        };
        let backend = step.call.backend.clone();
        // A person's word brings no reply, and later steps may need one.
        let lacks_reply = step.has(&[Evidence::Landed]);
        if !lacks_reply && !step.may_look_up(ledger.backends.get(&backend), is_asked_for) {
            return Ok(LookedUp::NoNeed);
        }

        let began = Time::now();
        let found = match self.ask(steps).await {
            Ok(found) => found,
            Err(what) => return self.unsettled(Reason::LookupFailed { backend, what }),
        };
        let request = format!("{} {}", step.call.method, step.call.path);
        let detail = match self.record_lookup(number, found, began).await? {
            CallState::Accepted => text!("looked up {request}: it had landed", request),
            CallState::Refused => text!("looked up {request}: it had not landed", request),
            _ if step.lookup_after == Some(NEVER) => {
                return self.unsettled(Reason::NotFound { backend });
            }
            CallState::Unknown | CallState::Sending => {
                let after = humantime::format_duration(step.lookup_after.unwrap_or_default());
                return self.unsettled(Reason::NotFoundYet { backend, after: after.to_string() });
            }
        };
        self.run.trace.add(Step::Execute, StepStatus::Done, detail, Vec::new())?;

        // With nothing begun, this is a first call again, and a colleague may have ordered since.
        if !load::action(&workspace.store, self.run.action).await?.may_have_effect() {
            let lines: Vec<_> = self.all().map(|own| (&own.run.subject, &own.work.sheet)).collect();
            let mut verdicts = recheck::all(workspace, &lines).await.into_iter();
            if let Some(why) = verdicts.find_map(Result::err) {
                return Ok(LookedUp::Stop(why));
            }
        }
        Ok(LookedUp::Settled)
    }

    /// What stands for the lost reply, if the backend shows the call.
    async fn ask(&self, steps: &Steps<'_>) -> Result<Option<Value>, Text> {
        let call = steps.lookup().ok_or_else(Text::default)??;
        let reply = self.runner.wire().read(&self.runner.workspace, &call).await;
        match reply.status.filter(|_| reply.error.is_none()) {
            Some(status) => {
                steps.found(status, &reply.body).map_err(|why| reply.summary().and(why))
            }
            None => Err(reply.summary()),
        }
    }

    async fn record_lookup(
        &self,
        step: i64,
        found: Option<Value>,
        began: Time,
    ) -> Result<CallState> {
        let (run, action, worker) = (self.run.id, self.run.action, self.run.worker.clone());
        let mut ledger_tx = self.ledger_tx().await?;
        let is_found = found.is_some();
        ledger_tx.demand(Command::LookedUp { run, worker, step, is_found, began }).await?;
        if let Some(result) = found {
            let update = "UPDATE calls SET reply = $3, status = NULL, problem = NULL
                           WHERE run_id = $1 AND number = $2";
            sql!(update, action, step, result.to_string()).run(&mut ledger_tx.tx).await?;
        }
        let state = ledger_tx.step(action, step)?.state();
        ledger_tx.tx.commit().await.map(|()| state)
    }

    fn unsettled(&self, why: Reason) -> Result<LookedUp> {
        self.run.trace.add(Step::Execute, StepStatus::Doubtful, why.clone(), Vec::new())?;
        Ok(LookedUp::Unsettled(why))
    }
}
