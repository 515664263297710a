//! The tools as an outside agent uses them, through MCP. An execution is a run like any other.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, from_value};

use super::session::Session;
use super::tools::{self, EXECUTE_SKILL, Execution};
use super::walk::{Decider, walk};
use super::{Policy, shift};
use crate::action::act;
use crate::action::runner::{self, Claim, Runner, runs};
use crate::domain::gate::{Proposal, Proposer};
use crate::domain::ledger::Asker;
use crate::domain::machine::Subject;
use crate::domain::machine::{Claimant, Ending};
use crate::domain::protocol::{Outcome, SkillState, ToolSpec, ask};
use crate::routing::workspace::{Question, Workspace};

pub fn outside_tools(read_only: bool) -> Vec<ToolSpec> {
    let mut specs = tools::specs(tools::Audience::Outside);
    specs.extend(tools::knowledge::specs());
    specs.extend(shift::specs());
    specs.retain(|spec| !read_only || spec.name != EXECUTE_SKILL);
    specs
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
        anyhow::bail!("this workspace holds the network `{}`, not {other}", workspace.network.id);
    }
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
        tools::knowledge::FETCH => {
            tools::knowledge::fetch(workspace, from_value(arguments.into())?)
        }
        shift::LIST_ALERTS => shift::list_alerts(runner, from_value(arguments.into())?).await,
        shift::AHEAD => shift::look_ahead(runner, from_value(arguments.into())?).await,
        shift::LIST_RUNS => shift::list_runs(runner, from_value(arguments.into())?).await,
        shift::PREVIEW => shift::preview(runner, arguments).await,
        EXECUTE_SKILL => execute(runner, policy, &from_value(arguments.into())?, &agent).await,
        _ => tools::read(workspace, view.version, None, &name, arguments.into()).await,
    }
}

async fn execute(
    runner: &Runner,
    policy: &Policy,
    asked: &Execution,
    agent: &str,
) -> Result<Value> {
    let started = Instant::now();
    let workspace = &*runner.workspace;
    let view = workspace.latest_view().await?;
    let target = tools::named_instance(workspace, asked).await?;
    let (object_type, instance) = workspace.resolve(&view, &target).await?;
    runner::recover(runner).await?;
    let subject = Subject::new(&object_type.id, &instance.key);
    let trial = try_in_place_of_waiting(runner, &subject, asked).await?;
    let would_pass =
        |trial: &Ending| matches!(trial.outcome, Outcome::Previewed | Outcome::NeedsApproval);

    let name = format!("mcp ({})", agent.chars().take(60).collect::<String>());
    let asker = Asker::Unattended(runner.actor.clone());
    let mut claimant = Claimant { asker, ..runner::claimant(runner, subject, view.version, &name) };
    // It may not undo a person's snooze.
    claimant.wakes = false;
    claimant.options.sets_inputs = trial.as_ref().is_some_and(would_pass);
    let mut call = None;
    let record = match runner::claim(runner, (object_type, &instance), claimant, 0).await? {
        Claim::Granted(run) => {
            let asked_for = Proposal { by: Proposer::Outside, ..Proposal::default() };
            let mut session = Session::new(
                (runner, policy),
                &run,
                (object_type, instance),
                view.version,
                asked_for,
            );
            let record =
                runner::to_its_end(runner, &run, walk(&mut session, Decider::Outside(asked)))
                    .await?;
            call = session.acted.and_then(|acted| acted.call);
            record
        }
        Claim::Refused(record) => *record,
        Claim::HeldBack => anyhow::bail!("the run was held back"),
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
