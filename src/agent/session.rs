//! One run as its policy sees it: the instance, the snapshot, and one chance to execute a skill.

use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};

use super::act::{Acted, Reach, Setting};
use super::tools::{self, Execution};
use crate::alert;
use crate::bkn::ObjectType;
use crate::gate::Proposal;
use crate::graph::Instance;
use crate::protocol::{Fields, Outcome, RunRecord};
use crate::runner::{self, Choice, Ending, Run};
use crate::words::Text;

pub struct Session<'s> {
    pub setting: Setting<'s>,
    pub object_type: &'s ObjectType,
    pub instance: Instance,
    /// The snapshot that the policy reads. The gate always takes the latest.
    pub version: i64,
    /// What the person asked for: `skill` is empty unless they chose one. The policy adds the rest.
    pub wishes: Proposal,
    /// What came of the latest attempt to execute.
    pub acted: Option<Acted>,
}

impl<'s> Session<'s> {
    pub fn new(
        setting: Setting<'s>,
        (object_type, instance): (&'s ObjectType, Instance),
        version: i64,
        wishes: Proposal,
    ) -> Self {
        Self { setting, object_type, instance, version, wishes, acted: None }
    }

    /// The outcome is fixed: work was begun, or it waits for approval.
    pub fn is_settled(&self) -> bool {
        self.acted.as_ref().is_some_and(|acted| {
            let may_try_again =
                matches!(acted.ending.outcome, Outcome::Blocked | Outcome::NeedsInput)
                    || matches!(acted.ending.reason, crate::protocol::Reason::NeedsInput { .. });
            acted.reach == Reach::Admitted || !may_try_again
        })
    }

    /// On the latest snapshot. If the instance is gone from it, the gate will say so.
    pub async fn start_over(&mut self) -> Result<()> {
        let view = self.setting.runner.workspace.latest_view().await?;
        if let Some(instance) = view.get(&self.object_type.id, &self.instance.key).await? {
            self.instance = instance;
        }
        self.version = view.version;
        self.acted = None;
        Ok(())
    }

    /// Acts on the run's own instance. It gives the ending, and that as the tool's result.
    pub async fn execute(&mut self, execution: &Execution) -> Result<(Ending, Value)> {
        let started = Instant::now();
        let proposal = Proposal {
            skill: execution.skill_id.clone(),
            inputs: execution.inputs.clone().unwrap_or_default(),
            entry_shell: execution.entry_shell.clone(),
            ..self.wishes.clone()
        };
        let acted = self.acted.insert(self.setting.act(proposal).await?);
        // Whoever lost a race must see what the winner left.
        self.version = acted.choice.snapshot;
        let Ending { outcome, reason, result, .. } = &acted.ending;
        let call = acted.call.as_ref().map(|(call, _)| call);
        let told = (*outcome, &Text::from(reason.clone()), result);
        Ok((
            acted.ending.clone(),
            tools::execution_result(execution, call, told, started.elapsed()),
        ))
    }

    pub async fn finish(&self, run: &Run, ending: Ending, explanation: Text) -> Result<RunRecord> {
        let nothing = Choice { snapshot: self.version, proposal: self.wishes.clone(), sheet: None };
        let choice = match &self.acted {
            Some(acted) if acted.reach == Reach::Admitted => None,
            Some(acted) => Some(&acted.choice),
            None => Some(&nothing),
        };
        runner::finish(self.setting.runner, run, choice, ending, explanation).await
    }

    /// What a model is told of its task. It names no skill but a person's choice.
    pub async fn briefing(&self) -> Result<String> {
        let workspace = &self.setting.runner.workspace;
        let id = &self.object_type.id;
        let alerts = alert::unresolved_of(&workspace.store, id, &self.instance.key).await?;
        let alerts = alerts.iter().map(|own| {
            json!({
                "rule": own.rule,
                "severity": own.severity,
                "level": own.level,
                "threshold": own.threshold,
            })
        });
        let hops = workspace.network.hops(id).into_iter().filter(|hop| !hop.leads_to_skills());
        let relations: Fields = hops
            .map(|hop| (hop.relation.id.clone(), hop.far().object_type.clone().into()))
            .collect();
        let task = json!({
            "object_type_id": id,
            "instance_identities": [self.object_type.identity(&self.instance.row)],
            "alerts": alerts.collect::<Value>(),
            "relations": relations,
        });
        let mut briefing = format!("Handle this alert: {task}");
        if !self.wishes.skill.is_empty() {
            briefing += &format!("\nA person has chosen the skill {}.", self.wishes.skill);
        }
        Ok(briefing)
    }
}
