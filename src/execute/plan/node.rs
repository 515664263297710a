//! One attempt at one node: its hand-off, the gate, its work and its checks.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::checks::MADE;
use super::clearance::Cleared;
use super::{CALLS_PER_ATTEMPT, Context, artifacts, evaluate, governance};
use crate::execute::sandbox::Files;
use crate::execute::{Ending, Ruling, calls, verify};
use crate::protocol::{
    CallRecord, CallState, Fields, Finding, NodeState, Outcome, Plan, PlanNode, Seen, Step,
    StepStatus, Verdict, short_digest,
};
use crate::skill::{Action, Entry, Loaded};
use crate::words::tr;

/// Why an attempt did not end well, as far as repair needs to tell.
pub enum Trouble {
    DoesNotApply(String),
    /// With a value that would fit, for a free input.
    BadInput {
        input: String,
        fitting: Value,
        what: String,
    },
    Missing {
        input: String,
        what: String,
    },
    WrongVersion {
        producer: Option<String>,
        what: String,
    },
    Failed(String),
    /// No repair is for this.
    Stuck(String),
    InDoubt(String),
    NeedsApproval {
        fingerprint: String,
        why: String,
    },
    Error(anyhow::Error),
}

impl From<anyhow::Error> for Trouble {
    fn from(error: anyhow::Error) -> Self {
        Self::Error(error)
    }
}

impl Trouble {
    pub fn observation(&self) -> String {
        match self {
            Self::DoesNotApply(what)
            | Self::Failed(what)
            | Self::Stuck(what)
            | Self::InDoubt(what) => what.clone(),
            Self::BadInput { what, .. }
            | Self::Missing { what, .. }
            | Self::WrongVersion { what, .. } => what.clone(),
            Self::NeedsApproval { why, .. } => why.clone(),
            Self::Error(error) => format!("{error:#}"),
        }
    }
}

pub struct Attempt {
    pub node: PlanNode,
    pub trouble: Option<Trouble>,
    pub tokens: u64,
}

impl Context<'_> {
    /// With `resumes`, an earlier process began this very attempt, and its calls are on record.
    pub fn attempt(
        &self,
        plan: Plan,
        mut node: PlanNode,
        resumes: bool,
    ) -> BoxFuture<'static, Attempt> {
        let (executor, run, handling) =
            (Arc::clone(self.executor), self.run.at_node(&node.spec.node), self.handling);
        Box::pin(async move {
            let (context, mut tokens) = (Context { executor: &executor, run: &run, handling }, 0);
            let mut trouble = context.work(&plan, &mut node, resumes, &mut tokens).await.err();
            match context.calls_of(&node).await {
                Ok(calls) => {
                    node.has_effect = calls::may_have_effect(&calls);
                    // Whatever stopped it, a node that has called is never passed over.
                    trouble = trouble.map(|trouble| match trouble {
                        Trouble::Error(_) => trouble,
                        _ if calls::any_in_doubt(&calls) => Trouble::InDoubt(trouble.observation()),
                        Trouble::DoesNotApply(why) if node.has_effect => Trouble::Stuck(why),
                        _ => trouble,
                    });
                }
                Err(error) => trouble = Some(error.into()),
            }
            Attempt { node, trouble, tokens }
        })
    }

    pub async fn calls_of(&self, node: &PlanNode) -> Result<Vec<CallRecord>> {
        calls::between(
            &self.executor.store,
            self.run.id,
            node.first_call,
            node.first_call + CALLS_PER_ATTEMPT,
        )
        .await
    }

    pub fn applies(&self, node: &PlanNode, scope: &Fields) -> Result<bool, Trouble> {
        let Some(check) = &node.spec.when else { return Ok(true) };
        let value = evaluate(check, scope)
            .and_then(|value| value.as_bool().ok_or_else(|| tr!("it is neither true nor false")));
        value.map_err(|why| Trouble::Stuck(tr!("Cannot tell whether {check}: {why}.", check, why)))
    }

    async fn work(
        &self,
        plan: &Plan,
        node: &mut PlanNode,
        resumes: bool,
        tokens: &mut u64,
    ) -> Result<(), Trouble> {
        let earlier = if resumes { self.calls_of(node).await? } else { Vec::new() };
        let mut saw = Seen::default();
        let scope = self.hand_over_values(plan, node, &mut saw)?;
        if !calls::may_have_effect(&earlier) && !self.applies(node, &scope)? {
            (node.state, node.saw) = (NodeState::Skipped, saw);
            node.reason = tr!(
                "Not needed: {check} is false.",
                check = node.spec.when.as_deref().unwrap_or_default()
            );
            return Ok(());
        }
        let found = governance::pinned(&self.executor.registry, &node.spec)
            .await?
            .map_err(Trouble::DoesNotApply)?;
        let (skill, set) = (&found.1.skill, self.settings(node, &scope)?);
        let mut files = self.hand_over_files(plan, node, skill, &mut saw).await?;
        let wanted = skill.products().into_iter().filter_map(|product| product.file).collect();
        let folder = Arc::new(Files::holding(files.clone(), wanted));
        let begun = std::mem::replace(&mut node.saw, saw);
        (node.verdicts, node.result) = (Vec::new(), Value::Null);

        let ending = match &skill.contract {
            _ if calls::may_have_effect(&earlier) => {
                node.saw.inputs = begun.inputs;
                self.take_up(plan, node, &found, &earlier).await?
            }
            None => {
                node.saw.inputs =
                    set.into_iter().map(|(name, value)| (name, value.into())).collect();
                self.trace_handoff(node)?;
                self.follow_instructions(node, &found.1, &folder, tokens).await?
            }
            Some(contract) => {
                let Cleared { mut ruling, approval, fingerprint } =
                    self.clear(plan, node, &found, set).await?;
                (node.saw.inputs, node.sent) = (
                    ruling.inputs.clone(),
                    ruling.call.as_ref().map_or(Value::Null, |call| call.body.clone()),
                );
                self.trace_handoff(node)?;
                if let Some(why) = approval.filter(|_| !plan.approved.contains(&fingerprint)) {
                    let why = tr!("{why} It would send {body}.", why, body = node.sent);
                    return Err(Trouble::NeedsApproval { fingerprint, why });
                }
                (ruling.first_call, ruling.files) = (node.first_call, Some(Arc::clone(&folder)));
                let intent = self.admit(node, &ruling).await?;
                self.executor.perform(self.run, contract, &ruling, intent).await?
            }
        };
        node.result = ending.result.clone();
        let own_finding = match ending.outcome {
            Outcome::Verified => Finding::Passed,
            Outcome::Unverified => Finding::Insufficient,
            Outcome::Unknown => return Err(Trouble::InDoubt(ending.reason)),
            _ => return Err(Trouble::Failed(ending.reason)),
        };
        let mut outputs = std::collections::BTreeMap::new();
        for product in skill.products() {
            let file = product.file.clone().unwrap_or(format!("{}.json", product.name));
            let bytes = if product.file.is_some() {
                folder.made(&file)
            } else {
                Some(node.result.to_string().into_bytes())
            };
            let bytes =
                bytes.ok_or_else(|| Trouble::Failed(tr!("It did not write {file}.", file)))?;
            outputs.insert(
                product.name,
                artifacts::put(&self.executor.store, &bytes, &product.kind, &file, &node.spec.node)
                    .await?,
            );
            files.push((format!("{MADE}/{file}"), bytes));
        }
        // Where the plan has checks of its own, a contract that has none takes nothing away from them.
        if skill.contract.as_ref().is_some_and(|contract| !contract.checks.is_empty())
            || node.spec.checks.is_empty()
        {
            node.verdicts.push(Verdict {
                check: tr!("its own contract"),
                finding: own_finding,
                detail: ending.reason,
            });
        }
        let verdicts = self.check(plan, node, &scope, files).await?;
        node.verdicts.extend(verdicts);
        self.conclude(node)?;
        node.outputs = outputs;
        Ok(())
    }

    fn conclude(&self, node: &mut PlanNode) -> Result<(), Trouble> {
        let count =
            |finding| node.verdicts.iter().filter(|verdict| verdict.finding == finding).count();
        let (held, total) = (count(Finding::Passed), node.verdicts.len());
        if let Some(Verdict { check, detail, .. }) =
            node.verdicts.iter().find(|verdict| verdict.finding == Finding::Failed)
        {
            return Err(Trouble::Failed(
                tr!("The check “{check}” failed. {detail}", check, detail).trim().to_owned(),
            ));
        }
        node.state =
            if held == total && total > 0 { NodeState::Verified } else { NodeState::Unverified };
        node.reason = tr!("{held} of {total} checks hold", held, total);
        Ok(())
    }

    fn trace_handoff(&self, node: &PlanNode) -> Result<()> {
        let (seen, spec) = (&node.saw, &node.spec);
        let files = seen.artifacts.iter().map(|(name, found)| {
            format!("{name} ← {} {}", found.producer, short_digest(&found.digest))
        });
        let detail = format!("{} {} {}", spec.skill, spec.version, json!(seen.inputs));
        self.run.trace(Step::Handoff, StepStatus::Done, detail, files.collect())
    }

    /// Goes on from the calls that the attempt has on record. None is sent again unless that is safe.
    async fn take_up(
        &self,
        plan: &Plan,
        node: &PlanNode,
        found: &(Entry, Arc<Loaded>),
        earlier: &[CallRecord],
    ) -> Result<Ending, Trouble> {
        let contract =
            found.1.skill.contract.as_ref().context("a node with calls has no contract")?;
        let (Action::Http { .. }, [call]) = (&contract.action, earlier) else {
            return Err(Trouble::InDoubt(tr!("Its script was cut off after a call.")));
        };
        let mut scope = self.standing(&found.1).await?.map(|(_, scope)| scope).unwrap_or_default();
        scope.insert("inputs".to_owned(), node.saw.inputs.clone().into());
        if call.state == CallState::Accepted {
            return Ok(verify::check(self.run, contract, &scope, call.reply.clone(), true, None)?);
        }
        let objection =
            self.executor.bars_resend(call).or(self.objection(plan, node.origin, found).await?);
        objection.map_or(Ok(()), |why| Err(Trouble::InDoubt(why)))?;
        let mut tx = self.run.hold.begin_intent(&self.executor.store).await?;
        let intent = calls::intend(
            &mut tx,
            &self.executor.config,
            &self.run.hold,
            node.first_call + 1,
            call.planned(),
        )
        .await?;
        tx.commit().await?;
        Ok(self
            .executor
            .perform(self.run, contract, &Ruling { scope, ..Ruling::default() }, Some(intent))
            .await?)
    }

    /// The model gets the skill's instructions, the goal and the inputs, and no history.
    async fn follow_instructions(
        &self,
        node: &PlanNode,
        loaded: &Loaded,
        folder: &Files,
        tokens: &mut u64,
    ) -> Result<Ending, Trouble> {
        let follower = self.executor.follower.as_ref();
        let follower = follower.ok_or_else(|| {
            Trouble::Stuck(tr!(
                "It is only instructions, and no model is connected to follow them."
            ))
        })?;
        let mut files = Fields::new();
        for (name, bytes) in folder.given() {
            let text = std::str::from_utf8(bytes).map_err(|_| {
                Trouble::Stuck(tr!("`{name}` is not text, so a model cannot read it.", name))
            })?;
            files.insert(name.clone(), text.into());
        }
        let task = json!({"goal": node.spec.goal, "constraints": node.spec.constraints, "inputs": node.saw.inputs, "files": files});
        let followed =
            follower(self.executor, self.run, loaded.skill.instructions.clone(), task.to_string())
                .await;
        let (words, used) = followed.map_err(|error| Trouble::Failed(format!("{error:#}")))?;
        *tokens += used;
        loaded
            .skill
            .products()
            .into_iter()
            .filter_map(|product| product.file)
            .for_each(|file| folder.keep(file, words.clone().into_bytes()));
        Ok(Ending {
            result: json!({"text": words}),
            ..Ending::new(Outcome::Unverified, tr!("A model wrote it."))
        })
    }
}
