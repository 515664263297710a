//! Holds the plans in `skills/` against the skills beside them.

use std::collections::HashMap;

use crate::domain::protocol::{NodeCheck, NodeSpec, Problem};
use crate::domain::skill::{self, Action, Skill};
use crate::support::words::tr;

/// `stored` are the registry's versions, as id and version. A node that only the registry has is checked when it runs.
pub fn check(skills: &[(String, Skill)], stored: &[(String, String)], problems: &mut Vec<Problem>) {
    let pinned = |id: &str, version: &str| {
        let is_pinned = |skill: &&Skill| {
            skill.id == id && skill.declared_version.as_deref().unwrap_or("1") == version
        };
        let found = skills.iter().map(|(_, skill)| skill).find(is_pinned);
        if found.is_none() && !stored.contains(&(id.to_owned(), version.to_owned())) {
            return Err(tr!("there is no {id} {version}; add it, or mend the pin", id, version));
        }
        Ok(found)
    };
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
            let mut found = vec![pinned(&spec.skill, &spec.version).map(|skill| {
                by_node.extend(skill.map(|skill| (spec.node.as_str(), skill)));
            })];
            for check in &spec.checks {
                let NodeCheck::Published { says, skill, version } = check else { continue };
                found.push(pinned(skill, version).and_then(|lender| {
                    let lent = lender.map(|lender| lender.published_check(says)).transpose();
                    lent.map(drop).map_err(|why| why.to_string())
                }));
            }
            for why in found.into_iter().filter_map(Result::err) {
                fault(spec, tr!("node `{node}`: {why}", node = spec.node, why));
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
                    tr!(
                        "node `{node}`: its input `{name}` is unmet, as nothing in skills/ produces a {kind}",
                        node = spec.node,
                        name = port.name,
                        kind = port.kind
                    ),
                );
            }
        }
    }
}
