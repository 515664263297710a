//! The tools as an outside agent uses them, through MCP. An execution is a run like any other.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::Value;

use super::policy::walk_to_the_end;
use super::procedure::to_its_end;
use super::session::Session;
use super::tools::{self, EXECUTE_SKILL, Execution};
use super::walk::Decider;
use crate::execute::{Claim, Claimant, Ending, Executor, Proposal, Run};
use crate::protocol::{Outcome, ToolSpec, ask};

pub fn outside_tools(read_only: bool) -> Vec<ToolSpec> {
    let mut specs = tools::specs(tools::Audience::Outside);
    specs.extend(tools::knowledge::specs());
    specs.retain(|spec| !read_only || spec.name != EXECUTE_SKILL);
    specs
}

pub async fn use_tool(
    executor: &Arc<Executor>,
    ask::UseTool { name, mut arguments, agent }: ask::UseTool,
) -> Result<Value> {
    let view = executor.latest_view().await?;
    // KWeaver's clients may send these with any tool.
    arguments.shift_remove("response_format");
    if let Some(other) = arguments
        .shift_remove("kn_id")
        .filter(|id| *id != executor.network.id && id != "" && !id.is_null())
    {
        anyhow::bail!("this workspace holds the network `{}`, not {other}", executor.network.id);
    }
    if name == tools::knowledge::SEARCH {
        let skill = routing_skill(executor).await?;
        return tools::knowledge::search(
            executor,
            skill.as_deref(),
            &[],
            serde_json::from_value(arguments.into())?,
        )
        .await;
    }
    if name == tools::knowledge::FETCH {
        return tools::knowledge::fetch(executor, serde_json::from_value(arguments.into())?);
    }
    if name != EXECUTE_SKILL {
        return tools::read(executor, view.version, None, &name, arguments.into()).await;
    }

    let (execution, started): (Execution, _) =
        (serde_json::from_value(arguments.into())?, Instant::now());
    let (object_type, instance) =
        executor.resolve(&view, &tools::named_instance(executor, &execution).await?).await?;
    executor.recover().await?;
    let wishes = Proposal { from_outside: true, ..Proposal::default() };
    let trial =
        try_in_place_of_waiting(executor, (&object_type.id, &instance.key), &execution).await?;
    let has_inputs = trial
        .as_ref()
        .is_some_and(|trial| matches!(trial.outcome, Outcome::Previewed | Outcome::NeedsApproval));
    let claimant = Claimant {
        policy: format!("mcp ({})", agent.chars().take(60).collect::<String>()),
        has_inputs,
        from_outside: true,
        ..Claimant::default()
    };
    let (record, call) =
        match executor.claim(object_type, &instance, view.version, &claimant).await? {
            Claim::Granted(run) => {
                let mut session =
                    Session::new(executor, &run, (object_type, &instance), view.version, wishes);
                let record = to_its_end(
                    executor,
                    &run,
                    walk_to_the_end(&mut session, Decider::Outside(&execution)),
                )
                .await?;
                (Some(record), session.ruling().and_then(|ruling| ruling.call.clone()))
            }
            Claim::Refused(record) => (Some(*record), None),
            Claim::Held => (None, None),
        };
    let record = record.context("the run was held back")?;
    let mut ending = Ending { result: record.result, ..Ending::new(record.outcome, record.reason) };
    if let Some(trial) = trial.filter(|_| !has_inputs) {
        ending.reason = format!("{} {}", ending.reason, trial.reason);
    }
    let mut result = tools::execution_result(&execution, call.as_ref(), &ending, started.elapsed());
    (result["run"], result["inputs"]) = (record.run.into(), record.inputs.into());
    Ok(result)
}

/// An outside agent has loaded no skill, so it searches as the first assistant with a routing file would.
async fn routing_skill(executor: &Executor) -> Result<Option<Arc<crate::skill::Loaded>>> {
    for name in executor.config.assistants.iter().flat_map(|assistant| &assistant.skills) {
        let entries = executor.registry.current(&[crate::skill::id_of(&name.text)]).await?;
        if let Some(entry) =
            entries.iter().find(|entry| entry.state == crate::protocol::SkillState::Published)
        {
            let loaded = executor.registry.load(entry).await?;
            if loaded.skill.package.file(crate::knowledge::ROUTING_FILE).is_some() {
                return Ok(Some(loaded));
            }
        }
    }
    Ok(None)
}

/// What the gate would say to a call that brings inputs while a run waits for some. A claim ends that run for good.
async fn try_in_place_of_waiting(
    executor: &Arc<Executor>,
    (object_type, key): (&str, &str),
    execution: &Execution,
) -> Result<Option<Ending>> {
    let inputs = execution.inputs.clone().unwrap_or_default();
    let entry_shell = execution.entry_shell.clone().filter(|line| !line.trim().is_empty());
    let is_waiting = executor
        .earlier_run(object_type, key)
        .await?
        .is_some_and(|run| run.outcome == Outcome::NeedsInput);
    if !is_waiting || (inputs.is_empty() && entry_shell.is_none()) {
        return Ok(None);
    }
    let proposal =
        Proposal { skill: execution.skill_id.clone(), inputs, entry_shell, ..Proposal::default() };
    Ok(Some(executor.act(&Run::preview(&executor.store, object_type, key), proposal).await?.ending))
}
