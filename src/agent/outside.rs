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
use crate::execute::{Claim, Claimant, Ending, Executor, Proposal};
use crate::protocol::{ToolSpec, ask};

pub fn outside_tools() -> Vec<ToolSpec> {
    tools::specs(tools::Audience::Outside)
}

pub async fn use_tool(
    executor: &Arc<Executor>,
    ask::UseTool { name, mut arguments, agent }: ask::UseTool,
) -> Result<Value> {
    let view = executor.latest_view().await?;
    // KWeaver's clients may send these with any tool.
    arguments.shift_remove("response_format");
    if let Some(other) =
        arguments.shift_remove("kn_id").filter(|id| *id != executor.network.id && id != "" && !id.is_null())
    {
        anyhow::bail!("this workspace holds the network `{}`, not {other}", executor.network.id);
    }
    if name != EXECUTE_SKILL {
        return tools::read(executor, view.version, None, &name, arguments.into()).await;
    }

    let (execution, started): (Execution, _) = (serde_json::from_value(arguments.into())?, Instant::now());
    let (object_type, instance) = executor.resolve(&view, &tools::named_instance(executor, &execution).await?).await?;
    let has_inputs = execution.inputs.is_some() || execution.entry_shell.is_some();
    let claimant = Claimant {
        policy: format!("mcp ({})", agent.chars().take(60).collect::<String>()),
        has_inputs,
        ..Claimant::default()
    };
    executor.recover().await?;
    let (record, call) = match executor.claim(object_type, &instance, view.version, &claimant).await? {
        Claim::Granted(run) => {
            let mut session = Session::new(executor, &run, (object_type, &instance), view.version, Proposal::default());
            let record =
                to_its_end(executor, &run, walk_to_the_end(&mut session, Decider::Outside(&execution))).await?;
            (Some(record), session.ruling().and_then(|ruling| ruling.call.clone()))
        }
        Claim::Refused(record) => (Some(*record), None),
        Claim::Held => (None, None),
    };
    let record = record.context("the run was held back")?;
    let ending = Ending { result: record.result, ..Ending::new(record.outcome, record.reason) };
    let mut result = tools::execution_result(&execution, call.as_ref(), &ending, started.elapsed());
    (result["run"], result["inputs"]) = (record.run.into(), record.inputs.into());
    Ok(result)
}
