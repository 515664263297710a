//! Does what the machine asks for, and brings back what came of it.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use futures::FutureExt;
use futures::future::BoxFuture;
use tracing::{Instrument, info_span};

use super::{HeldRun, Job, Runner, recheck};
use crate::action::transport::Script;
use crate::domain::gate::Facts;
use crate::domain::machine::{Effect, Ending, Input, Task};
use crate::domain::protocol::{Plan, PlannedCall};
use crate::routing::workspace::Workspace;

/// Carries a plan out. Each of its nodes is a task of its own.
pub type PlanRunner =
    Arc<dyn Fn(HeldRun, Plan) -> BoxFuture<'static, Result<Ending>> + Send + Sync>;

pub async fn perform(
    runner: &Runner,
    plans: Option<PlanRunner>,
    job: &mut Job,
    effect: Effect,
) -> Result<Input> {
    let first = job.task.runs().next();
    let run = job.runs.iter().find(|run| Some(run.id) == first).cloned();
    let span = info_span!("run", run = first, key = run.as_ref().map(|run| &run.subject.key));
    let workspace = &*runner.workspace;
    let work = async {
        Ok(match effect {
            Effect::Send(intent) => {
                let PlannedCall { backend, method, path, .. } = intent.call();
                let span = info_span!("call", backend, method, path, attempt = intent.attempt);
                Input::Reply(runner.wire.send(workspace, &intent).instrument(span).await)
            }
            Effect::Read(call) => Input::Reply(runner.wire.read(workspace, &call).await),
            Effect::Wait(pause) => tokio::time::sleep(pause).map(|()| Input::Waited).await,
            Effect::ReadSource => {
                Input::Source(Box::pin(recheck::read(workspace, &job.task.sheets())).await)
            }
            Effect::RunScript => {
                let sheet = job.task.sheets().first().context("there is no work")?.2.clone();
                let (workspace, wire) = (Arc::clone(&runner.workspace), Arc::clone(&runner.wire));
                job.script
                    .insert(Script::start(workspace, wire, sheet, job.files.clone()))
                    .next()
                    .await?
            }
            Effect::AnswerScript(answer) => {
                let script = job.script.as_mut().context("no script is running")?;
                script.answer(answer);
                script.next().await?
            }
            Effect::RunPlan(plan) => {
                let (plans, run) = plans.zip(run).context("a plan cannot run here")?;
                Input::PlanEnded(plans(run, *plan).await?)
            }
            Effect::ReadFacts | Effect::Done => bail!("that effect belongs in a transaction"),
        })
    };
    let done = AssertUnwindSafe(work.instrument(span)).catch_unwind().await;
    done.unwrap_or_else(|_| Err(anyhow!("Signalbox panicked")))
}

/// For each of the task's sheets, which are of one skill.
pub async fn read_facts(workspace: &Workspace, task: &Task) -> Result<Vec<Arc<Facts>>> {
    let sheets = task.sheets();
    let Some((.., sheet)) = sheets.first() else { return Ok(Vec::new()) };
    // A run's own reservation does not count against it.
    let at_once = if sheet.skill.contract()?.reserves.is_some() { 1 } else { sheets.len() };
    let mut facts = Vec::new();
    for lines in sheets.chunks(at_once) {
        let subjects = Vec::from_iter(lines.iter().map(|(subject, ..)| *subject));
        facts.extend(
            workspace.facts_for(&subjects, lines[0].1, &sheet.skill, task.permission()).await?,
        );
    }
    Ok(facts.into_iter().map(Arc::new).collect())
}
