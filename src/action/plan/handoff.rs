//! Hands a node its declared inputs and nothing else, and checks each against its digest on arrival.

use serde_json::Value;

use super::node::Trouble;
use super::{artifacts, evaluate, values_of};
use crate::data::store::Store;
use crate::domain::protocol::{
    Artifact, Fields, GIVEN, NodeInput, NodeState, Plan, PlanNode, Seen, short_digest, text_of,
};
use crate::domain::skill::{self, Skill};
use crate::support::words::{Text, text};

fn digest_of_values(values: &Value) -> String {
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
        artifact_inputs(plan, node).into_iter().any(|(input, name, producer)| {
            let seen = node.saw.artifacts.get(input).filter(|_| is_settled(producer));
            seen.is_some_and(|seen| {
                artifact(plan, producer, name).is_none_or(|now| now.digest != seen.digest)
            })
        });
    let has_new_values = |(id, seen): (&String, &String)| {
        is_settled(id)
            && plan.node(id).is_some_and(|other| digest_of_values(&values_of(other)) != *seen)
    };
    has_new_artifact || node.saw.nodes.iter().any(has_new_values)
}

/// What the node's expressions may read.
pub fn values(
    plan: &Plan,
    delivered: &Plan,
    node: &PlanNode,
    saw: &mut Seen,
) -> Result<Fields, Trouble> {
    let mut nodes = Fields::new();
    for id in skill::expressions(&node.spec).flat_map(skill::nodes_read) {
        let Some(arrived) = delivered.node(id).map(values_of) else { continue };
        if plan.node(id).is_some_and(|made| values_of(made) != arrived) {
            let what = text!("The values of {id} arrived as they were before it ran.", id);
            return Err(Trouble::WrongVersion { producer: None, what });
        }
        saw.nodes.insert(id.to_owned(), digest_of_values(&arrived));
        nodes.insert(id.to_owned(), arrived);
    }
    let mut scope = plan.scope.clone();
    scope.insert("nodes".to_owned(), nodes.into());
    Ok(scope)
}

/// Why the node is skipped, if its condition is false.
pub fn not_needed(node: &PlanNode, scope: &Fields) -> Result<Option<Text>, Trouble> {
    let Some(check) = &node.spec.when else { return Ok(None) };
    let why = match evaluate(check, scope) {
        Ok(Value::Bool(true)) => return Ok(None),
        Ok(Value::Bool(false)) => return Ok(Some(text!("Not needed: {check} is false.", check))),
        Ok(_) => text!("it is neither true nor false"),
        Err(why) => why,
    };
    Err(Trouble::Stuck(text!("Cannot tell whether {check}: {why}.", check, why)))
}

/// Each as a person would type it, which is how the gate takes an editable input.
pub fn settings(node: &PlanNode, scope: &Fields) -> Result<Vec<(String, String)>, Trouble> {
    let mut set = Vec::new();
    for (name, input) in &node.spec.inputs {
        let value = match input {
            NodeInput::Value(value) => value.clone(),
            NodeInput::From(from) => evaluate(from, scope).map_err(|why| {
                Trouble::Stuck(text!("Cannot work out {name}: {why}.", name, why))
            })?,
            NodeInput::Artifact { .. } => continue,
        };
        if value.is_null() {
            return Err(Trouble::Stuck(text!("It needs a value for {names}.", names = name)));
        }
        set.push((name.clone(), text_of(&value)));
    }
    Ok(set)
}

/// By the name that each gets in the node's folder.
pub async fn files(
    store: &Store,
    plan: &Plan,
    delivered: &Plan,
    node: &PlanNode,
    skill: &Skill,
    saw: &mut Seen,
) -> Result<Vec<(String, Vec<u8>)>, Trouble> {
    let mut files = Vec::new();
    for (input, name, producer) in artifact_inputs(plan, node) {
        let port = skill.consumes().iter().find(|port| port.name == *input);
        let found = artifact(plan, producer, name).zip(artifact(delivered, producer, name));
        let Some((made, sent)) = found else {
            if port.is_some_and(|port| !port.required) {
                continue;
            }
            let what = text!("{producer} left no `{name}`.", producer, name);
            return Err(Trouble::Missing { input: input.clone(), what });
        };
        let bytes = artifacts::get(store, &sent.digest).await?.unwrap_or_default();
        let arrived = artifacts::digest(&bytes);
        if arrived != made.digest {
            let what = text!(
                "`{input}` arrived as {arrived}, and {producer} made {made}.",
                input,
                arrived = short_digest(&arrived),
                producer,
                made = short_digest(&made.digest)
            );
            return Err(Trouble::WrongVersion { producer: Some(producer.clone()), what });
        }
        saw.artifacts.insert(input.clone(), made.clone());
        files.push((port.map_or_else(|| file_name(input, made), |port| port.file.clone()), bytes));
    }
    Ok(files)
}

/// Each input that is an artifact, with the artifact's name and its producer.
fn artifact_inputs<'p>(
    plan: &'p Plan,
    node: &'p PlanNode,
) -> Vec<(&'p String, &'p String, &'p String)> {
    let mut inputs = Vec::new();
    for (input, name, producer) in node.spec.artifacts() {
        match plan.node(producer).filter(|_| name == skill::EVERY_FILE) {
            Some(maker) => inputs.extend(maker.outputs.keys().map(|name| (name, name, producer))),
            None => inputs.push((input, name, producer)),
        }
    }
    inputs
}

/// For a model: the input's name, with the ending that programs tell a file's format by.
fn file_name(input: &str, artifact: &Artifact) -> String {
    let ending = artifact
        .file
        .rsplit_once('.')
        .filter(|_| !input.contains('.') && artifact.kind != skill::MODEL_OUTPUT);
    let name = ending.map_or(input.to_owned(), |(_, ending)| format!("{input}.{ending}"));
    let name = name.replace(|c: char| !c.is_alphanumeric() && !"._-".contains(c), "_");
    skill::plain_name(name.clone()).unwrap_or_else(|_| format!("file{name}"))
}
