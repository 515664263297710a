//! What looks wrong in a draft, although it can run. The person who approves it is told, and so is the node.

use anyhow::Result;

use super::{Planner, artifacts, governance, inspect};
use crate::domain::protocol::{Finding, GIVEN, NodeSpec, Plan};
use crate::domain::skill::kind_of_file;
use crate::support::words::{Text, text};

impl Planner<'_> {
    pub(super) async fn add_warnings(&self, plan: &mut Plan) -> Result<()> {
        let mut made = Vec::new();
        for node in &plan.nodes {
            let offer = governance::pinned(&self.workspace.registry, &node.spec).await??;
            made.push(match &offer.loaded.skill.contract {
                Some(contract) => contract.produces.iter().map(|made| made.file_name()).collect(),
                None => node.spec.outputs.clone(),
            });
        }
        let mut unreadable = Vec::new();
        for (name, given) in &plan.given {
            let bytes = artifacts::get(&self.workspace.store, &given.digest).await?;
            let verdict = inspect::opens(&given.file, &bytes.unwrap_or_default());
            if verdict.is_some_and(|verdict| verdict.finding == Finding::Failed) {
                let (file, kind) = (&given.file, kind_of_file(&given.file));
                unreadable.push((name, text!("{file} does not open as {kind}.", file, kind)));
            }
        }
        let specs = Vec::from_iter(plan.nodes.iter().map(|node| node.spec.clone()));
        for node in &mut plan.nodes {
            for (other, made) in specs.iter().zip(&made) {
                // A node that works from this one's output comes after it.
                let follows = other.artifacts().any(|(.., producer)| *producer == node.spec.node);
                if other.node != node.spec.node && !follows {
                    node.warnings.extend(passes_over(&node.spec, other, made));
                }
            }
            let met = unreadable.iter().filter(|(name, _)| reads(&node.spec, name, GIVEN));
            node.warnings.extend(met.map(|(_, warning)| warning.clone()));
        }
        Ok(())
    }
}

fn reads(node: &NodeSpec, wanted: &str, from: &str) -> bool {
    node.artifacts().any(|(_, name, producer)| name == wanted && producer == from)
}

/// The node reads a file that `earlier` has made a newer one from, and reads nothing of `earlier`'s.
fn passes_over(node: &NodeSpec, earlier: &NodeSpec, made: &[String]) -> Option<Text> {
    if node.artifacts().any(|(.., producer)| *producer == earlier.node) {
        return None;
    }
    let mut shared = node.artifacts().filter(|(_, name, producer)| reads(earlier, name, producer));
    shared.find_map(|(_, old, _)| {
        let new = made.iter().find(|file| kind_of_file(file) == kind_of_file(old))?;
        let earlier = &earlier.node;
        Some(text!(
            "It reads {old}, and not the {new} that {earlier} makes from it.",
            old,
            new,
            earlier
        ))
    })
}
