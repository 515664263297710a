//! One run as a policy sees it: five tools, each call of which goes on the trace.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::{Value, from_value, json};

use super::graph_tools::GraphTools;
use crate::execute::{Acted, Executor, Proposal, Run};
use crate::protocol::{Fields, SkillState, ToolUse};

pub const FIND_SKILLS: &str = "find_skills";
pub const QUERY_INSTANCES: &str = "query_object_instance";
pub const QUERY_SUBGRAPH: &str = "query_instance_subgraph";
pub const LOAD_SKILL: &str = "builtin_skill_load";
pub const EXECUTE_SKILL: &str = "builtin_skill_execute_script";

pub struct Session<'s> {
    pub executor: &'s Arc<Executor>,
    pub run: &'s Run,
    /// The snapshot that the reading tools answer from. The gate always takes the latest.
    pub version: i64,
    /// What the person asked for. The policy adds the skill and its free inputs.
    pub wishes: Proposal,
    /// What came of the latest attempt to execute.
    pub acted: Option<Acted>,
}

#[derive(Deserialize)]
struct SkillArguments {
    skill_id: String,
    inputs: Option<Fields>,
    entry_shell: Option<String>,
}

impl Session<'_> {
    pub async fn call(&mut self, tool: &str, arguments: Value) -> Result<Value> {
        let tools = GraphTools {
            view: self.executor.view(self.version),
            registry: &self.executor.registry,
            own_run: Some(self.run.id),
        };
        let result = match tool {
            FIND_SKILLS => tools.find_skills(from_value(arguments.clone())?).await?,
            QUERY_INSTANCES => tools.query_object_instance(from_value(arguments.clone())?).await?,
            QUERY_SUBGRAPH => tools.query_instance_subgraph(from_value(arguments.clone())?).await?,
            LOAD_SKILL => self.load(from_value(arguments.clone())?).await?,
            EXECUTE_SKILL => self.execute(from_value(arguments.clone())?).await?,
            other => bail!("there is no tool `{other}`"),
        };
        self.run.used(ToolUse { tool: tool.to_owned(), arguments, result: result.clone() });
        Ok(result)
    }

    async fn load(&self, arguments: SkillArguments) -> Result<Value> {
        let registry = &self.executor.registry;
        let entry = registry.require(&arguments.skill_id, None).await?;
        if entry.state != SkillState::Published {
            let error = format!("{} is not published", entry.id);
            return Ok(
                json!({"skill_id": entry.id, "skill_md_content": "", "available_scripts": [], "available_references": [], "error": error}),
            );
        }
        let loaded = registry.load(&entry).await?;
        let under = |folder| {
            loaded
                .skill
                .package
                .files()
                .map(|(path, _)| path)
                .filter(|path| path.starts_with(folder))
                .collect::<Vec<_>>()
        };
        Ok(json!({
            "skill_id": entry.id,
            "source": "factory",
            "skill_md_content": loaded.skill.instructions,
            "available_scripts": under("scripts/"),
            "available_references": under("references/"),
            "version": entry.version,
            "digest": entry.digest,
        }))
    }

    /// Acts on the run's own instance, which no argument can change.
    async fn execute(&mut self, arguments: SkillArguments) -> Result<Value> {
        if self.acted.as_ref().is_some_and(|acted| acted.ruling.stop.is_none() && !acted.overtaken) {
            bail!("this run has already executed a skill");
        }
        let started = std::time::Instant::now();
        let proposal = Proposal {
            skill: arguments.skill_id.clone(),
            inputs: arguments.inputs.unwrap_or_default(),
            entry_shell: arguments.entry_shell,
            ..self.wishes.clone()
        };
        self.acted = Some(self.executor.act(self.run, proposal).await?);
        let Acted { ruling, ending, .. } = self.acted.as_ref().context("nothing was executed")?;
        let is_fine = ending.outcome.is_fine();
        Ok(json!({
            "skill_id": arguments.skill_id,
            "source": "factory",
            "command": ruling.call.as_ref().map(|call| format!("{} {}", call.method, call.path)),
            "stdout": crate::protocol::text_of(&ending.result),
            "stderr": if is_fine { "" } else { &ending.reason },
            "exit_code": if is_fine { 0 } else { -1 },
            "duration_ms": crate::protocol::millis(started.elapsed()),
            "artifacts": [],
            "outcome": ending.outcome,
        }))
    }
}
