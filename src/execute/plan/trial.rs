//! Runs cases through a plan and through four lesser forms of it, to show whether the combination earns its cost.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use serde_json::{Value, json};

use super::node::Trouble;
use super::{Context, evaluate, record, repair};
use crate::bkn::SKILLS;
use crate::execute::{Executor, Run, calls};
use crate::protocol::{
    CallState, Case, Comparison, Fields, Footing, GIVEN, NodeInput, NodeOrigin, Plan, PlanNode,
    RepairKind, Target, millis,
};
use crate::skill::nodes_read;

const MAX_CASES: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Handling {
    Checked,
    /// No digests, none of the plan's checks, and no repair but trying again.
    Unchecked,
    /// As `Checked`, but the first hand-off brings what was there before its producer ran.
    FedStale,
}

impl Handling {
    pub(super) fn is_checked(self) -> bool {
        self != Self::Unchecked
    }

    pub(super) fn hands_over_stale(self, plan: &Plan, node: &PlanNode) -> bool {
        let first = plan.nodes.iter().find(|node| !node.spec.after.is_empty());
        self == Self::FedStale
            && node.attempts == 1
            && first.is_some_and(|first| first.spec.node == node.spec.node)
    }

    pub(super) fn repairs(self, trouble: &Trouble, tried: &[RepairKind]) -> Vec<RepairKind> {
        let mut kinds = repair::ladder(trouble, tried);
        kinds.retain(|kind| self.is_checked() || *kind == RepairKind::Retry);
        kinds
    }
}

type Variant = (&'static str, Handling, fn(&mut Plan));

const VARIANTS: [Variant; 5] = [
    ("last_skill", Handling::Unchecked, |plan| keep_last(plan, 0)),
    ("last_skill_with_budget", Handling::Unchecked, |plan| {
        keep_last(plan, plan.nodes.iter().map(|node| node.spec.retries + 1).sum::<u32>() - 1)
    }),
    ("unchecked", Handling::Unchecked, |plan| {
        plan.nodes.iter_mut().for_each(|node| node.spec.retries = 0)
    }),
    ("plan", Handling::Checked, |_| {}),
    ("plan_fed_stale", Handling::FedStale, |_| {}),
];

/// The last node gets the plan's own file for each artifact, and works out for itself what other nodes would have told it.
fn keep_last(plan: &mut Plan, retries: u32) {
    plan.nodes.drain(..plan.nodes.len() - 1);
    let (spec, given) = (&mut plan.nodes[0].spec, plan.given.keys().next());
    spec.checks.clear();
    spec.when.take_if(|when| nodes_read(when).next().is_some());
    spec.inputs.retain(
        |_, input| !matches!(input, NodeInput::From(from) if nodes_read(from).next().is_some()),
    );
    for (input, name) in spec
        .inputs
        .values_mut()
        .filter(|input| matches!(input, NodeInput::Artifact { .. }))
        .zip(std::iter::repeat(given))
    {
        *input = NodeInput::Artifact {
            name: name.cloned().unwrap_or_default(),
            producer: GIVEN.to_owned(),
        };
    }
    (spec.after, spec.retries) = (Vec::new(), retries);
}

impl Executor {
    /// Only for an executor whose backends are the mock, and whose record is a copy.
    pub async fn compare(self: &Arc<Self>, skill: &str, cases: &[Case]) -> Result<Vec<Comparison>> {
        ensure!(self.config.backends.all_mock(), "a comparison runs only against the mock");
        ensure!((1..=MAX_CASES).contains(&cases.len()), "give from 1 to {MAX_CASES} cases");
        let mut rows: Vec<Comparison> = VARIANTS
            .map(|(name, ..)| Comparison { variant: name.to_owned(), ..Comparison::default() })
            .into();
        for (number, case) in (1..).zip(cases) {
            for (row, variant) in rows.iter_mut().zip(VARIANTS) {
                self.try_case(skill, case, variant, row)
                    .await
                    .map_err(|error| error.context(format!("case {number}")))?;
            }
        }
        Ok(rows)
    }

    async fn try_case(
        self: &Arc<Self>,
        skill: &str,
        case: &Case,
        (_, handling, reshape): Variant,
        row: &mut Comparison,
    ) -> Result<()> {
        let mut subject = Run::preview(&self.store, SKILLS, skill);
        if let Some(key) = &case.key {
            let (object_type, instance) =
                self.resolve(&self.latest_view().await?, &Target::key(key)).await?;
            subject = Run::preview(&self.store, &object_type.id, &instance.key);
        }
        let (_, mut plan) =
            self.plan_by_hand(&subject, Footing::Trial, skill, (&case.set, &case.files)).await?;
        let run = self.open_unbound(&subject, "trial").await?;
        let context = Context { executor: self, run: &run, handling };
        context.expand(&mut plan, NodeOrigin::Expansion).await?.map_err(|why| anyhow!(why))?;
        reshape(&mut plan);

        let started = Instant::now();
        let ending = context.drive(plan).await?;
        row.ms += millis(started.elapsed());
        let (plan, calls) = (
            record::get(&self.store, run.id).await?.unwrap_or_default(),
            calls::of_run(&self.store, run.id).await?,
        );
        let accepted = calls.iter().filter(|call| call.state == CallState::Accepted);
        let accepted: Value = accepted
            .map(|call| json!({"backend": call.backend, "path": call.path, "body": call.body}))
            .collect();
        let scope = Fields::from_iter([
            ("calls".to_owned(), accepted),
            (
                "result".to_owned(),
                plan.nodes.last().map_or(Value::Null, |last| last.result.clone()),
            ),
        ]);
        let shapes = scope.keys().map(|name| (name.clone(), crate::expr::Shape::Any)).collect();
        crate::expr::Expr::compile(&case.expect, &shapes, &crate::expr::Shape::Boolean)
            .map_err(|why| anyhow!("`expect`: {why}"))?;
        row.succeeded += usize::from(
            ending.outcome.is_fine() && evaluate(&case.expect, &scope) == Ok(true.into()),
        );
        row.attempts += plan.nodes.iter().map(|node| node.attempts).sum::<u32>();
        (row.cases, row.calls, row.tokens) =
            (row.cases + 1, row.calls + calls.len(), row.tokens + plan.tokens);
        Ok(())
    }
}
