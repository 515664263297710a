//! Holds the plans in `skills/` against the skills beside them.

use std::collections::HashMap;

use crate::domain::protocol::{NodeSpec, Problem};
use crate::domain::skill::{self, Action, Skill};

/// `stored` are the registry's versions, as id and version. A node that only the registry has is checked when it runs.
pub fn check(skills: &[(String, Skill)], stored: &[(String, String)], problems: &mut Vec<Problem>) {
    for (folder, plan) in skills {
        let Some(Action::Plan(nodes)) = plan.contract.as_ref().map(|contract| &contract.action)
        else {
            continue;
        };
        let mut fault = |spec: &NodeSpec, message| {
            problems.push(Problem::error(
                &format!("{folder}/{}", skill::CONTRACT),
                spec.line,
                message,
            ))
        };
        let mut by_node = HashMap::new();
        for spec in nodes {
            let is_pinned = |skill: &&Skill| {
                skill.id == spec.skill
                    && skill.declared_version.as_deref().unwrap_or("1") == spec.version
            };
            match skills.iter().map(|(_, skill)| skill).find(is_pinned) {
                Some(skill) => drop(by_node.insert(spec.node.as_str(), skill)),
                None if stored.contains(&(spec.skill.clone(), spec.version.clone())) => {}
                None => fault(
                    spec,
                    format!(
                        "node `{}`: there is no {} {}; add it, or mend the pin",
                        spec.node, spec.skill, spec.version
                    ),
                ),
            }
        }
        let given: Vec<(&str, &str)> =
            plan.consumes().iter().map(|port| (port.name.as_str(), port.kind.as_str())).collect();
        let specs: Vec<&NodeSpec> = nodes.iter().collect();
        let is_produced = |kind: &str| {
            given.iter().any(|(_, given_kind)| *given_kind == kind)
                || skills
                    .iter()
                    .any(|(_, skill)| skill.products().iter().any(|made| made.kind == kind))
        };
        for spec in nodes {
            skill::faults(spec, &specs, &by_node, &given)
                .into_iter()
                .for_each(|message| fault(spec, message));
            let ports = by_node.get(spec.node.as_str()).map_or(&[][..], |skill| skill.consumes());
            for port in ports.iter().filter(|port| {
                port.required
                    && port.when.is_none()
                    && !spec.inputs.contains_key(&port.name)
                    && !is_produced(&port.kind)
            }) {
                fault(
                    spec,
                    format!(
                        "node `{}`: its input `{}` is unmet, as nothing in skills/ produces a {}",
                        spec.node, port.name, port.kind
                    ),
                );
            }
        }
    }
}
