//! A node's checks. Each ends as passed, failed or insufficient evidence.
//!
//! A check's script is in the plan's package, so that no skill marks its own work.

use anyhow::Result;
use serde_json::Value;

use super::{Planner, evaluate, governance};
use crate::action::sandbox::{self, Files};
use crate::domain::protocol::{Fields, Finding, NodeCheck, Plan, PlanNode, Verdict, text_of};
use crate::domain::skill::{Invocation, Package};
use crate::support::words::{Text, text};

/// Where a check's script finds the node's outputs, below the folder of its inputs.
pub const MADE: &str = "made";

pub type NamedFile = (String, Vec<u8>);

impl Planner<'_> {
    /// `files` are the node's inputs, and its outputs under [`MADE`].
    pub(super) async fn check(
        &self,
        plan: &Plan,
        node: &PlanNode,
        scope: &Fields,
        files: Vec<NamedFile>,
    ) -> Result<Vec<Verdict>> {
        let files = Files::holding(files, Vec::new());
        let mut scope = scope.clone();
        scope.insert("sent".to_owned(), node.sent.clone());
        scope.insert("result".to_owned(), node.result.clone());
        let mut verdicts = Vec::new();
        for check in &node.spec.checks {
            let (finding, detail) = match check {
                NodeCheck::Holds(expression) => judge(evaluate(expression, &scope)),
                NodeCheck::Script { command, .. } => {
                    match governance::own_skill(&self.workspace.registry, plan).await? {
                        Some(whole) => {
                            self.run_check(node, command, &whole.loaded.skill.package, &files)
                                .await?
                        }
                        None => judge(Ok(Value::Null)),
                    }
                }
                NodeCheck::Published { says, skill, version } => {
                    let borrowed = self.borrow(skill, version, says).await?;
                    match borrowed.and_then(|check| Ok((check.rename(files.given())?, check))) {
                        Ok((renamed, check)) => {
                            let files = Files::holding(renamed, Vec::new());
                            let package = &check.lender.loaded.skill.package;
                            self.run_check(node, &check.command, package, &files).await?
                        }
                        Err(why) => judge(Err(why)),
                    }
                }
            };
            verdicts.push(Verdict { check: check.says().into(), finding, detail });
        }
        Ok(verdicts)
    }

    /// A script that breaks has shown nothing either way.
    async fn run_check(
        &self,
        node: &PlanNode,
        command: &[String],
        package: &Package,
        files: &Files,
    ) -> Result<(Finding, Text)> {
        let (config, script) = (&self.workspace.config, Invocation::of(command));
        match sandbox::run(config, &script, package, &node.saw.inputs, None, Some(files)).await? {
            Ok(printed) => {
                let printed: Value = serde_json::from_str(&printed).unwrap_or_default();
                Ok((judge(Ok(printed["holds"].clone())).0, text_of(&printed["detail"]).into()))
            }
            Err(why) => Ok((Finding::Insufficient, why)),
        }
    }
}

fn judge(value: Result<Value, Text>) -> (Finding, Text) {
    match value {
        Ok(Value::Bool(true)) => (Finding::Passed, Text::default()),
        Ok(Value::Bool(false)) => (Finding::Failed, Text::default()),
        Ok(_) => (Finding::Insufficient, text!("it is neither true nor false")),
        Err(why) => (Finding::Insufficient, why),
    }
}
