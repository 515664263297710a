//! A node's checks. Each ends as passed, failed or insufficient evidence.

use anyhow::Result;
use serde_json::Value;

use super::{Context, evaluate};
use crate::execute::sandbox::{self, Files};
use crate::protocol::{Fields, Finding, NodeCheck, Plan, PlanNode, Verdict, text_of};
use crate::skill::Invocation;
use crate::words::tr;

/// Where a check's script finds the node's outputs, below the folder of its inputs.
pub const MADE: &str = "made";

impl Context<'_> {
    /// `files` are the node's inputs, and its outputs under [`MADE`].
    pub async fn check(
        &self,
        plan: &Plan,
        node: &PlanNode,
        scope: &Fields,
        files: Vec<(String, Vec<u8>)>,
    ) -> Result<Vec<Verdict>> {
        let (mut scope, files, mut verdicts) =
            (scope.clone(), Files::holding(files, Vec::new()), Vec::new());
        scope.extend([
            ("sent".to_owned(), node.sent.clone()),
            ("result".to_owned(), node.result.clone()),
        ]);
        for check in node.spec.checks.iter().filter(|_| self.handling.is_checked()) {
            let (check, (finding, detail)) = match check {
                NodeCheck::Holds(expression) => (expression, judge(evaluate(expression, &scope))),
                NodeCheck::Script { says, command } => {
                    (says, self.run_check(plan, node, command, &files).await?)
                }
            };
            verdicts.push(Verdict { check: check.clone(), finding, detail });
        }
        Ok(verdicts)
    }

    /// A script that breaks has shown nothing either way.
    async fn run_check(
        &self,
        plan: &Plan,
        node: &PlanNode,
        command: &[String],
        files: &Files,
    ) -> Result<(Finding, String)> {
        let (registry, Some((skill, version))) = (&self.executor.registry, &plan.skill) else {
            return Ok(judge(Ok(Value::Null)));
        };
        let own = registry.load(&registry.require(skill, Some(version)).await?).await?;
        let output = sandbox::run(
            &self.executor.config,
            &Invocation::of(command),
            &own.skill.package,
            &node.saw.inputs,
            None,
            Some(files),
        )
        .await?;
        let printed = match output {
            Ok(printed) => serde_json::from_str::<Value>(&printed).unwrap_or_default(),
            Err(why) => return Ok((Finding::Insufficient, why)),
        };
        Ok((judge(Ok(printed["holds"].clone())).0, text_of(&printed["detail"])))
    }
}

fn judge(value: Result<Value, String>) -> (Finding, String) {
    match value {
        Ok(Value::Bool(true)) => (Finding::Passed, String::new()),
        Ok(Value::Bool(false)) => (Finding::Failed, String::new()),
        Ok(_) => (Finding::Insufficient, tr!("it is neither true nor false")),
        Err(why) => (Finding::Insufficient, why),
    }
}
