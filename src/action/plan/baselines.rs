//! Two ways for a model to do a plan's job without the plan. Both know all that its skills say.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{Assignment, Coordinator, Work, artifacts, governance};
use crate::action::sandbox::Files;
use crate::domain::protocol::{Fields, NodeInput, NodeOrigin, NodeSpec, Plan, PlanNode, text_of};
use crate::domain::skill;
use crate::routing::binding;

const DIRECTLY: &str = "Do the job yourself. You cannot reach a backend, so list the calls that you would make. \
    End with JSON alone: {\"calls\": [{\"backend\", \"path\", \"body\"}], \"result\": {...}}";
const FLATLY: &str = "Choose which of the skills to run for the job, and in which order. Set an input only to change it. \
    Answer with JSON alone: {\"run\": [{\"skill\", \"inputs\": {...}}]}";

impl Coordinator {
    /// What it says that it would call and has found, the files that it really left, and its tokens.
    pub(super) async fn do_directly(&self, plan: &Plan) -> Result<(Value, u64)> {
        let mut files = Vec::new();
        for artifact in plan.given.values() {
            let bytes = artifacts::get(&self.workspace().store, &artifact.digest).await?;
            let name = format!("input-{}.{}", files.len() + 1, skill::kind_of_file(&artifact.file));
            files.push((name, bytes.unwrap_or_default()));
        }
        let (answer, work) = self.put_to_model(plan, DIRECTLY, files).await?;
        let tokens = work.tokens.prompt + work.tokens.completion;
        let made: Value = work.files.into_iter().map(|(name, _)| name).collect();
        let calls = answer["calls"].as_array().cloned().unwrap_or_default();
        Ok((json!({"calls": calls, "result": answer["result"], "files": made}), tokens))
    }

    /// Puts the model's own row of skills in place of the plan's nodes. One that cannot run leaves none.
    pub(super) async fn choose_flatly(&self, plan: &mut Plan) -> Result<()> {
        let (answer, work) = self.put_to_model(plan, FLATLY, Vec::new()).await?;
        let listed = std::mem::take(&mut plan.nodes);
        plan.tokens += work.tokens.prompt + work.tokens.completion;
        for (number, step) in
            (1..=skill::MAX_NODES).zip(answer["run"].as_array().into_iter().flatten())
        {
            let id = skill::id_of(&text_of(&step["skill"]));
            let Some(PlanNode { spec, .. }) = listed.iter().find(|node| node.spec.skill == id)
            else {
                continue;
            };
            let inputs = step["inputs"].as_object().into_iter().flatten();
            let spec = NodeSpec {
                node: format!("step_{number}"),
                skill: id,
                version: spec.version.clone(),
                inputs: inputs
                    .map(|(name, value)| (name.clone(), NodeInput::Value(value.clone())))
                    .collect(),
                after: plan.nodes.last().map(|last| last.spec.node.clone()).into_iter().collect(),
                ..NodeSpec::default()
            };
            plan.nodes.push(PlanNode { spec, ..PlanNode::default() });
        }
        if self.planner().expand(plan, NodeOrigin::Expansion).await?.is_err() {
            plan.nodes.clear();
        }
        Ok(())
    }

    async fn put_to_model(
        &self,
        plan: &Plan,
        instructions: &str,
        files: Vec<(String, Vec<u8>)>,
    ) -> Result<(Value, Work)> {
        let (workspace, mut offers) = (self.workspace(), Vec::new());
        for node in &plan.nodes {
            offers.push(governance::pinned(&workspace.registry, &node.spec).await??);
        }
        // In the alphabet's order, which gives nothing of the plan away.
        offers.sort_by(|a, b| a.entry.id.cmp(&b.entry.id));
        let whole = governance::own_skill(&workspace.registry, plan)
            .await?
            .context("the plan has no skill")?;
        let mut data = plan.scope.clone();
        if let Some(instance) = workspace
            .latest_view()
            .await?
            .get(&self.run.subject.object_type, &self.run.subject.key)
            .await?
        {
            let view = workspace.latest_view().await?;
            let object_type = workspace.network.object_type(&self.run.subject.object_type)?;
            let reads = binding::reads_of(&offers);
            data =
                workspace.assessor(&view, None).scope(object_type, &instance, &[], &reads).await?;
        }
        let described = |offer: &crate::domain::gate::Offer| {
            let skill = &offer.loaded.skill;
            let contract = skill.package.file(skill::CONTRACT).map(String::from_utf8_lossy);
            json!({"skill": skill.id, "instructions": skill.instructions, "contract": contract})
        };
        let task = Fields::from_iter([
            ("job".to_owned(), whole.entry.description.into()),
            ("data".to_owned(), data.into()),
            ("skills".to_owned(), offers.iter().map(described).collect()),
        ]);
        let files = Arc::new(Files::holding(files, Vec::new()));
        let assignment =
            Assignment { instructions: instructions.to_owned(), task, skill: None, files };
        let follower = self.follower.as_ref().context("no model is connected")?;
        let work = follower(&self.runner, &self.run, assignment).await?;
        let answer =
            crate::domain::protocol::object_in(&work.words).filter(|_| work.shortfall.is_none());
        Ok((answer.unwrap_or_default().into(), work))
    }
}
