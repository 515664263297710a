//! One run as a policy sees it: tools, each call of which goes on the trace.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use serde_json::{Value, from_value, json};

use super::tools::{self, EXECUTE_SKILL, Execution, LOAD_SKILL};
use crate::alert;
use crate::bkn::ObjectType;
use crate::execute::{Acted, Executor, Proposal, Ruling, Run};
use crate::graph::Instance;
use crate::protocol::{Fields, Outcome, Step, StepStatus, Target, ToolUse, text_of};
use crate::skill;
use crate::words::tr;

pub struct Session<'s> {
    pub executor: &'s Arc<Executor>,
    pub run: &'s Run,
    pub object_type: &'s ObjectType,
    pub identity: Fields,
    /// The snapshot that the reading tools answer from. The gate always takes the latest.
    pub version: i64,
    /// What the person asked for: `skill` is empty unless they chose one. The policy adds the rest.
    pub wishes: Proposal,
    /// What came of the latest attempt to execute.
    pub acted: Option<Acted>,
    /// The latest execution that was refused before it reached the gate.
    pub refusal: Option<String>,
    /// An execution broke off with an error, so a call may have left. Nothing more may be tried.
    pub is_in_doubt: bool,
    /// A model is calling the tools. The engine's own walk is bound by no skill.
    pub obeys_allowed_tools: bool,
    loaded: Vec<String>,
    allowance: tools::Allowance,
}

impl<'s> Session<'s> {
    pub fn new(
        executor: &'s Arc<Executor>,
        run: &'s Run,
        (object_type, instance): (&'s ObjectType, &Instance),
        version: i64,
        wishes: Proposal,
    ) -> Self {
        let identity = object_type.identity(&instance.row);
        Self {
            executor,
            run,
            object_type,
            identity,
            version,
            wishes,
            acted: None,
            refusal: None,
            is_in_doubt: false,
            obeys_allowed_tools: false,
            loaded: Vec::new(),
            allowance: tools::Allowance::default(),
        }
    }

    pub fn ruling(&self) -> Option<&Ruling> {
        self.acted.as_ref().map(|acted| &acted.ruling)
    }

    /// The outcome is fixed: something was sent, or waits for approval.
    pub fn is_settled(&self) -> bool {
        let is_open = |acted: &Acted| {
            acted.ending.outcome == Outcome::Blocked
                || acted
                    .ruling
                    .stop
                    .as_ref()
                    .is_some_and(|stop| stop.outcome == Outcome::NeedsInput)
        };
        self.is_in_doubt || self.acted.as_ref().is_some_and(|acted| !is_open(acted))
    }

    pub async fn call(&mut self, tool: &str, arguments: Value) -> Result<Value> {
        let result = match tool {
            EXECUTE_SKILL => self.execute(arguments.clone()).await,
            _ => self.read(tool, arguments.clone()).await,
        };
        let shown = result
            .as_ref()
            .map_or_else(|error| json!({"error": format!("{error:#}")}), Value::clone);
        self.loaded.extend(
            (tool == LOAD_SKILL && shown["error"].is_null())
                .then(|| skill::id_of(&text_of(&shown["skill_id"]))),
        );
        if tool == EXECUTE_SKILL {
            self.refusal = shown["error"].as_str().map(str::to_owned);
        }
        self.run.used(ToolUse { tool: tool.to_owned(), arguments, result: shown });
        result
    }

    async fn read(&mut self, tool: &str, arguments: Value) -> Result<Value> {
        if self.obeys_allowed_tools {
            self.allowance.permit(tool)?;
        }
        let result =
            tools::read(self.executor, self.version, Some(self.run.id), tool, arguments).await?;
        if self.obeys_allowed_tools {
            self.allowance.note_result(&self.executor.registry, tool, &result).await?;
        }
        Ok(result)
    }

    pub fn trace_load(&self, loaded: &Value) -> Result<()> {
        self.run.trace(
            Step::Load,
            StepStatus::Done,
            format!("SKILL.md {}", text_of(&loaded["version"])),
            vec![text_of(&loaded["digest"])],
        )
    }

    /// What a model is told of its task. It names the instance as data, and no skill but a person's choice.
    pub async fn briefing(&self) -> Result<String> {
        let alerts =
            alert::unresolved_of(&self.executor.store, &self.run.object_type, &self.run.key)
                .await?;
        let alerts: Vec<Value> = alerts.iter().map(|alert| json!({"rule": alert.rule, "severity": alert.severity, "level": alert.level, "threshold": alert.threshold})).collect();
        let hops = self
            .executor
            .network
            .hops(&self.object_type.id)
            .into_iter()
            .filter(|hop| !hop.leads_to_skills());
        let relations: Fields = hops
            .map(|hop| (hop.relation.id.clone(), hop.far().object_type.clone().into()))
            .collect();
        let task = json!({"object_type_id": self.object_type.id, "instance_identities": [self.identity], "alerts": alerts, "relations": relations});
        let choice = if self.wishes.skill.is_empty() {
            String::new()
        } else {
            format!("\nA person has chosen the skill {}.", self.wishes.skill)
        };
        Ok(format!("Handle this alert: {task}{choice}"))
    }

    /// Acts on the run's own instance, which no argument can change.
    async fn execute(&mut self, arguments: Value) -> Result<Value> {
        ensure!(
            !self.is_settled(),
            tr!("this run has already executed a skill, and a run executes only once")
        );
        let (execution, started): (Execution, _) = (from_value(arguments)?, Instant::now());
        self.screen(&execution).await?;
        let (skill, inputs, entry_shell) = (
            execution.skill_id.clone(),
            execution.inputs.clone().unwrap_or_default(),
            execution.entry_shell.clone(),
        );
        let proposal = Proposal {
            skill,
            inputs,
            entry_shell: entry_shell.filter(|line| !line.trim().is_empty()),
            ..self.wishes.clone()
        };
        self.is_in_doubt = true;
        let acted = self.executor.act(self.run, proposal).await?;
        let result = tools::execution_result(
            &execution,
            acted.ruling.call.as_ref(),
            &acted.ending,
            started.elapsed(),
        );
        // Whoever lost a race must see what the winner left.
        (self.version, self.acted, self.is_in_doubt) = (acted.ruling.snapshot, Some(acted), false);
        Ok(result)
    }

    /// What the gate cannot know: which instance was meant, what the person chose, and what was read first.
    async fn screen(&self, execution: &Execution) -> Result<()> {
        let (skill, key) = (skill::id_of(&execution.skill_id), &self.run.key);
        let is_other_type =
            execution.object_type_id.as_ref().is_some_and(|id| *id != self.object_type.id);
        let is_own = |identities: &[Fields]| {
            identities.iter().all(|identity| {
                identity.values().map(text_of).eq(self.identity.values().map(text_of))
                    && identity.keys().eq(self.identity.keys())
            })
        };
        if is_other_type || !execution.instance_identities.as_deref().is_none_or(is_own) {
            bail!(tr!("this run acts on {key} alone, and another instance was named", key));
        }
        let chosen = skill::id_of(&self.wishes.skill);
        ensure!(
            chosen.is_empty() || chosen == skill,
            tr!("a person chose {chosen} for this run", chosen)
        );
        if !self.loaded.contains(&skill) {
            let set =
                self.executor.candidates(&Target::new(&self.object_type.id, key), None).await?;
            // For anything but a candidate, the gate has the better reason.
            ensure!(
                !set.candidates.iter().any(|candidate| candidate.skill == skill),
                tr!("{skill} must be loaded before it is executed", skill)
            );
        }
        Ok(())
    }
}
