//! The tools as an outside agent uses them, through MCP. An execution is a run like any other.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, from_value, json};

use super::session::Session;
use super::tools::{self, Audience, DECLINE, EXECUTE_SKILL, Execution, Naming};
use super::walk::{self, Decider};
use super::{Policy, shift};
use crate::action::act;
use crate::action::runner::{self, Claim, Runner, runs};
use crate::data::graph::Instance;
use crate::domain::bkn::ObjectType;
use crate::domain::gate::{Proposal, Proposer};
use crate::domain::ledger::{Asker, ClaimOptions};
use crate::domain::machine::{Claimant, Ending, Subject};
use crate::domain::protocol::tools::writes;
use crate::domain::protocol::{Outcome, SkillState, Target, ToolSpec, ask};
use crate::routing::alert;
use crate::routing::workspace::{Question, Workspace};

pub fn outside_tools(read_only: bool) -> Vec<ToolSpec> {
    let offered = tools::specs(Audience::Outside).iter();
    offered.filter(|spec| !(read_only && writes(&spec.name))).cloned().collect()
}

pub async fn use_tool(
    runner: &Runner,
    policy: &Policy,
    ask::UseTool { name, mut arguments, agent }: ask::UseTool,
) -> Result<Value> {
    let workspace = &*runner.workspace;
    let view = workspace.latest_view().await?;
    // KWeaver's clients may send these with any tool.
    arguments.shift_remove("response_format");
    if let Some(other) = arguments
        .shift_remove("kn_id")
        .filter(|id| *id != workspace.network.id && id != "" && !id.is_null())
    {
        bail!("this workspace holds the network `{}`, not {other}", workspace.network.id);
    }
    let agent = format!("mcp ({agent:.60})");
    match name.as_str() {
        tools::knowledge::SEARCH => {
            let skill = routing_skill(workspace).await?;
            tools::knowledge::search(
                workspace,
                skill.as_deref(),
                &[],
                from_value(arguments.into())?,
            )
            .await
        }
        EXECUTE_SKILL => execute(runner, policy, &from_value(arguments.into())?, &agent).await,
        DECLINE => decline(runner, policy, from_value(arguments.into())?, &agent).await,
        _ if writes(&name) => {
            let signed = format!("{agent} for {}", runner.actor);
            shift::remark(runner, &name, from_value(arguments.into())?, &signed).await
        }
        _ => {
            let mut result =
                tools::read(runner, view.version, None, &name, arguments.into()).await?;
            // KWeaver's clients ask only this before they execute, and must not miss a warning.
            if let (Some(object_type), Some(key)) =
                (result["object_type_id"].as_str(), result["key"].as_str())
            {
                let alerts = alert::unresolved_of(&workspace.store, object_type, key).await?;
                result["note"] = alerts.into_iter().find_map(|alert| alert.note).into();
            }
            Ok(result)
        }
    }
}

#[derive(Deserialize)]
struct Refusal {
    #[serde(flatten)]
    instance: Naming,
    reason: String,
}

async fn claim<'r>(
    runner: &'r Runner,
    subject: &Subject,
    agent: &str,
    (asker, options): (Asker, ClaimOptions),
) -> Result<(Claim, (&'r ObjectType, Instance), i64)> {
    let workspace = &*runner.workspace;
    let view = workspace.latest_view().await?;
    let target = Target::new(&subject.object_type, &subject.key);
    let (_, instance) = workspace.resolve(&view, &target).await?;
    let object_type = workspace.network.object_type(&subject.object_type)?;
    let claimant = Claimant {
        asker,
        options,
        // It may not undo a person's snooze.
        wakes: false,
        ..runner::claimant(runner, subject.clone(), view.version, agent)
    };
    let claim = runner::claim(runner, (object_type, &instance), claimant, 0).await?;
    Ok((claim, (object_type, instance), view.version))
}

async fn decline(runner: &Runner, policy: &Policy, asked: Refusal, agent: &str) -> Result<Value> {
    ensure!(!asked.reason.trim().is_empty(), "give a `reason`, for the person who takes over");
    let subject = tools::named_instance(&runner.workspace, &asked.instance).await?;
    let options = ClaimOptions { alerted: true, ..ClaimOptions::default() };
    // It sends nothing, so no hold applies.
    let asker = Asker::Routine(runner.actor.clone());
    let record = match claim(runner, &subject, agent, (asker, options)).await? {
        (Claim::Granted(run), found, version) => {
            let mut session =
                Session::new((runner, policy), &run, found, version, Proposal::default());
            let work = async {
                let ending = walk::decline(&run.trace, &asked.reason)?;
                session.finish(&ending, ending.reason.clone().into()).await
            };
            runner::to_its_end(runner, &run, work).await?
        }
        (Claim::Refused(record), ..) => bail!("it was not declined. {}", record.reason),
        (Claim::HeldBack, ..) => bail!("the run was held back"),
    };
    Ok(
        json!({"sent": false, "run": record.run, "outcome": record.outcome, "reason": record.reason}),
    )
}

async fn execute(
    runner: &Runner,
    policy: &Policy,
    asked: &Execution,
    agent: &str,
) -> Result<Value> {
    let started = Instant::now();
    let subject = tools::named_instance(&runner.workspace, &asked.instance()).await?;
    runner::recover(runner).await?;
    let trial = try_in_place_of_waiting(runner, &subject, asked).await?;
    let would_pass =
        |trial: &Ending| matches!(trial.outcome, Outcome::Previewed | Outcome::NeedsApproval);

    let sets_inputs = trial.as_ref().is_some_and(would_pass);
    let options = ClaimOptions { sets_inputs, ..ClaimOptions::default() };
    let mut call = None;
    let asker = Asker::Unattended(runner.actor.clone());
    let record = match claim(runner, &subject, agent, (asker, options)).await? {
        (Claim::Granted(run), found, version) => {
            let asked_for = Proposal { by: Proposer::Outside, ..Proposal::default() };
            let mut session = Session::new((runner, policy), &run, found, version, asked_for);
            let work = walk::walk(&mut session, Decider::Outside(asked));
            let record = runner::to_its_end(runner, &run, work).await?;
            call = session.acted.and_then(|acted| acted.call);
            record
        }
        (Claim::Refused(record), ..) => *record,
        (Claim::HeldBack, ..) => bail!("the run was held back"),
    };
    let mut reason = record.reason;
    if let Some(trial) = trial.filter(|trial| !would_pass(trial)) {
        reason = reason.and(trial.reason);
    }
    let told = (record.outcome, &reason, &record.result);
    let mut result = tools::execution_result(asked, call.as_ref(), told, started.elapsed());
    result["run"] = record.run.into();
    result["inputs"] = record.inputs.into();
    Ok(result)
}

/// An outside agent has loaded no skill, so it searches as the first assistant with a routing file would.
async fn routing_skill(workspace: &Workspace) -> Result<Option<Arc<crate::domain::skill::Loaded>>> {
    for name in workspace.config.assistants.iter().flat_map(|assistant| &assistant.skills) {
        let entries =
            workspace.registry.current(&[crate::domain::skill::id_of(&name.text)]).await?;
        if let Some(entry) = entries.iter().find(|entry| entry.state == SkillState::Published) {
            let loaded = workspace.registry.load(entry).await?;
            if loaded.skill.package.file(crate::routing::knowledge::ROUTING_FILE).is_some() {
                return Ok(Some(loaded));
            }
        }
    }
    Ok(None)
}

/// What the gate would say to a call that brings inputs while a run waits for some. A claim ends that run for good.
async fn try_in_place_of_waiting(
    runner: &Runner,
    subject: &Subject,
    asked: &Execution,
) -> Result<Option<Ending>> {
    let proposal = Proposal {
        skill: asked.skill_id.clone(),
        inputs: asked.inputs.clone().unwrap_or_default(),
        entry_shell: asked.entry_shell.clone(),
        ..Proposal::default()
    };
    let earlier = runs::obstacle(runner, subject).await?;
    let is_waiting = earlier.is_some_and(|run| run.outcome == Outcome::NeedsInput);
    if !is_waiting || (proposal.inputs.is_empty() && proposal.entry_shell().is_none()) {
        return Ok(None);
    }
    let facts = runner.workspace.facts(subject, Question::default()).await?;
    Ok(Some(act::preview(&runner.workspace, subject, None, &facts, &proposal).await?.ending))
}
