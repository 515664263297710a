//! Whether a plan's nodes fit the skills that they name, and each other.

use std::collections::HashMap;

use super::front::label;
use super::ports::{Produces, kind_of_file, plain_name};
use super::{Action, Origin, Skill};
use crate::domain::protocol::{GIVEN, NodeInput, NodeSpec};
use crate::support::words::{suggest, tr};

/// What a skill that is only instructions leaves, when a model has followed it.
pub const MODEL_OUTPUT: &str = "text";
/// As the name of an artifact: all that its producer left.
pub const EVERY_FILE: &str = "*";

impl Skill {
    pub fn products(&self) -> Vec<Produces> {
        match &self.contract {
            Some(contract) => contract.produces.clone(),
            None => vec![Produces {
                name: MODEL_OUTPUT.to_owned(),
                kind: MODEL_OUTPUT.to_owned(),
                file: Some("text.md".to_owned()),
            }],
        }
    }

    pub fn consumes(&self) -> &[super::Consumes] {
        self.contract.as_ref().map_or(&[], |contract| &contract.consumes)
    }

    /// It can call a backend.
    pub fn has_effects(&self) -> bool {
        self.contract.as_ref().is_some_and(|contract| contract.backend.is_some())
    }

    pub fn mentions(&self, name: &str) -> bool {
        self.contract.as_ref().is_some_and(|contract| contract.mentions(name))
    }

    pub fn undeclared<'c>(&self, constraints: &'c [String]) -> Option<&'c String> {
        constraints.iter().find(|constraint| !self.traits.constraints.contains(&label(constraint)))
    }
}

/// What is wrong with one node. `skills` are by node, and `given` are the names and kinds of the plan's own files.
pub fn faults(
    spec: &NodeSpec,
    nodes: &[&NodeSpec],
    skills: &HashMap<&str, &Skill>,
    given: &[(&str, &str)],
) -> Vec<String> {
    let Some(skill) = skills.get(spec.node.as_str()) else { return Vec::new() };
    let (id, products, mut faults) = (&skill.id, skill.products(), Vec::new());
    faults.extend(
        skill
            .undeclared(&spec.constraints)
            .map(|constraint| tr!("{id} does not declare `{constraint}`", id, constraint)),
    );
    for output in spec
        .outputs
        .iter()
        // A model leaves whichever files it is asked for.
        .filter(|output| skill.contract.is_some() || plain_name(output.to_string()).is_err())
        .filter(|output| !products.iter().any(|product| product.name == **output))
    {
        faults.push(tr!(
            "{id} does not produce `{output}`; {remedy}",
            id,
            output,
            remedy = suggest(output, products.iter().map(|product| product.name.as_str()))
        ));
    }
    for (name, input) in &spec.inputs {
        let NodeInput::Artifact { name: wanted, producer } = input else {
            let Some(contract) = &skill.contract else { continue };
            match contract.inputs.iter().find(|declared| declared.goes_by(name)) {
                Some(declared) if declared.is_editable() => {}
                Some(_) => faults.push(tr!(
                    "`{name}` of {id} is neither free nor `editable`, so a plan may not set it",
                    name,
                    id
                )),
                None => faults.push(tr!(
                    "{id} has no input `{name}`; {remedy}",
                    id,
                    name,
                    remedy = suggest(
                        name,
                        contract.inputs.iter().map(|declared| declared.name.as_str())
                    )
                )),
            }
            continue;
        };
        let source = nodes.iter().find(|other| other.node == *producer);
        let is_asked_of = |skill: &Skill| {
            skill.contract.is_none() && source.is_some_and(|node| node.outputs.contains(wanted))
        };
        let kind = match skills.get(producer.as_str()) {
            Some(_) if wanted == EVERY_FILE && skill.contract.is_none() => continue,
            Some(skill) if is_asked_of(skill) => Some(kind_of_file(wanted)),
            Some(source) => source
                .products()
                .into_iter()
                .find(|product| product.name == *wanted)
                .map(|product| product.kind),
            None if producer == GIVEN => {
                given.iter().find(|(file, _)| file == wanted).map(|(_, kind)| (*kind).to_owned())
            }
            None => continue,
        };
        match (kind, skill.consumes().iter().find(|port| port.name == *name)) {
            (None, _) => faults.push(tr!(
                "its input `{name}` is unmet: `{producer}` has no artifact `{wanted}`",
                name,
                producer,
                wanted
            )),
            (_, None) if skill.contract.is_some() => {
                faults.push(tr!("{id} does not consume `{name}`", id, name))
            }
            (Some(kind), Some(port)) if !port.takes(&kind) => faults.push(tr!(
                "`{name}` takes a {wanted}, and `{producer}` gives a {kind}",
                name,
                wanted = port.kind,
                producer,
                kind
            )),
            (_, Some(port))
                if source.is_some_and(|source| !port.accepts(&source.skill, &source.version)) =>
            {
                faults.push(tr!("`{name}` does not accept what `{producer}` runs: mend its `from`, or its `version`", name, producer));
            }
            _ => {}
        }
    }
    if let Some(contract) = &skill.contract {
        faults.extend(
            matches!(contract.action, Action::Plan(_))
                .then(|| tr!("{id} is itself a plan; list its nodes instead", id)),
        );
        let unset = contract.inputs.iter().filter(|input| {
            matches!(input.origin, Origin::Free { default: None })
                && !spec.inputs.contains_key(&input.name)
        });
        faults.extend(
            unset.map(|input| {
                tr!("its input `{name}` is unmet; give it a value", name = input.name)
            }),
        );
    } else if !skill.is_only_instructions() {
        faults.push(tr!("{id} cannot run", id));
    }
    faults.into_iter().map(|fault| tr!("node `{node}`: {fault}", node = spec.node, fault)).collect()
}
