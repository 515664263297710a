//! Hands a node its declared inputs and nothing else, and checks each against its digest on arrival.

use serde_json::{Value, json};

use super::node::Trouble;
use super::{Context, artifacts, evaluate, values_of};
use crate::protocol::{
    Artifact, Fields, GIVEN, NodeInput, NodeState, Plan, PlanNode, Seen, short_digest, text_of,
};
use crate::skill::{self, Skill};
use crate::words::tr;

pub fn digest_of_values(values: &Value) -> String {
    artifacts::digest(values.to_string().as_bytes())
}

pub fn artifact<'p>(plan: &'p Plan, producer: &str, name: &str) -> Option<&'p Artifact> {
    if producer == GIVEN {
        return plan.given.get(name);
    }
    plan.node(producer)
        .filter(|node| node.state.is_done() && node.state != NodeState::Skipped)?
        .outputs
        .get(name)
}

/// Whether something that a finished node saw has been made anew since, and differs.
pub fn is_stale(plan: &Plan, node: &PlanNode) -> bool {
    let is_settled =
        |id: &str| id == GIVEN || plan.node(id).is_some_and(|other| other.state.is_done());
    let has_new_artifact =
        node.saw.artifacts.iter().any(|(input, seen)| match node.spec.inputs.get(input) {
            Some(NodeInput::Artifact { name, producer }) if is_settled(producer) => {
                artifact(plan, producer, name).is_none_or(|now| now.digest != seen.digest)
            }
            _ => false,
        });
    let has_new_values = |(id, seen): (&String, &String)| {
        is_settled(id)
            && plan.node(id).is_some_and(|other| digest_of_values(&values_of(other)) != *seen)
    };
    has_new_artifact || node.saw.nodes.iter().any(has_new_values)
}

impl Context<'_> {
    /// What the node's expressions may read.
    pub fn hand_over_values(
        &self,
        plan: &Plan,
        node: &PlanNode,
        saw: &mut Seen,
    ) -> Result<Fields, Trouble> {
        let mut nodes = Fields::new();
        for other in skill::expressions(&node.spec)
            .flat_map(skill::nodes_read)
            .filter_map(|id| plan.node(id))
        {
            let (id, recorded) = (&other.spec.node, values_of(other));
            let arrived = if self.handling.hands_over_stale(plan, node) {
                json!({})
            } else {
                recorded.clone()
            };
            if self.handling.is_checked() && arrived != recorded {
                return Err(Trouble::WrongVersion {
                    producer: None,
                    what: tr!("The values of {id} arrived as they were before it ran.", id),
                });
            }
            saw.nodes.insert(id.clone(), digest_of_values(&recorded));
            nodes.insert(id.clone(), arrived);
        }
        let mut scope = plan.scope.clone();
        scope.insert("nodes".to_owned(), nodes.into());
        Ok(scope)
    }

    /// Each as a person would type it, which is how the gate takes an editable input.
    pub fn settings(
        &self,
        node: &PlanNode,
        scope: &Fields,
    ) -> Result<Vec<(String, String)>, Trouble> {
        let mut set = Vec::new();
        for (name, input) in &node.spec.inputs {
            let value = match input {
                NodeInput::Value(value) => value.clone(),
                NodeInput::From(from) => evaluate(from, scope).map_err(|why| {
                    Trouble::Stuck(tr!("Cannot work out {name}: {why}.", name, why))
                })?,
                NodeInput::Artifact { .. } => continue,
            };
            if value.is_null() {
                return Err(Trouble::Stuck(tr!("It needs a value for {names}.", names = name)));
            }
            set.push((name.clone(), text_of(&value)));
        }
        Ok(set)
    }

    /// By the name that each gets in the node's folder.
    pub async fn hand_over_files(
        &self,
        plan: &Plan,
        node: &PlanNode,
        skill: &Skill,
        saw: &mut Seen,
    ) -> Result<Vec<(String, Vec<u8>)>, Trouble> {
        let mut files = Vec::new();
        for (input, source) in &node.spec.inputs {
            let NodeInput::Artifact { name, producer } = source else { continue };
            let port = skill.consumes().iter().find(|port| port.name == *input);
            let Some(wanted) = artifact(plan, producer, name) else {
                if port.is_some_and(|port| !port.required) {
                    continue;
                }
                return Err(Trouble::Missing {
                    input: input.clone(),
                    what: tr!("{producer} left no `{name}`.", producer, name),
                });
            };
            let earlier = plan.node(producer).and_then(|other| other.saw.artifacts.values().next());
            let sent =
                earlier.filter(|_| self.handling.hands_over_stale(plan, node)).unwrap_or(wanted);
            let bytes =
                artifacts::get(&self.executor.store, &sent.digest).await?.unwrap_or_default();
            let arrived = artifacts::digest(&bytes);
            if self.handling.is_checked() && arrived != wanted.digest {
                let (arrived, made) = (short_digest(&arrived), short_digest(&wanted.digest));
                let what = tr!(
                    "`{input}` arrived as {arrived}, and {producer} made {made}.",
                    input,
                    arrived,
                    producer,
                    made
                );
                return Err(Trouble::WrongVersion { producer: Some(producer.clone()), what });
            }
            saw.artifacts.insert(input.clone(), wanted.clone());
            files.push((port.map_or(input.clone(), |port| port.file.clone()), bytes));
        }
        Ok(files)
    }
}
