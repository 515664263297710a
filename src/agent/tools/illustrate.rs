//! Shows each step that the engine took by itself as a use of the tool that a model would have used.
//! That is worked out from the kept snapshot and skill, and never stored.

use anyhow::Result;
use serde_json::{Value, json};

use super::graph::{shown_instance, shown_paths};
use super::skills::shown_load;
use super::{EXECUTE_SKILL, Execution, FIND_SKILLS, execution_result};
use crate::agent::findings::RELATED_ROWS;
use crate::domain::protocol::{Reference, RunRecord, Step, ToolUse, TraceEvent};
use crate::routing::workspace::Workspace;

pub async fn illustrate(workspace: &Workspace, run: &RunRecord, events: &mut [TraceEvent]) {
    let mut has_loaded = false;
    for event in events {
        match event.refers_to.take() {
            Some(reference) => {
                has_loaded |= matches!(reference, Reference::Skill { .. });
                // The step reads as well without, as when its type has left the network.
                event.tools.extend(uses(workspace, run, reference).await.unwrap_or_default());
            }
            None if event.step == Step::Explain && std::mem::take(&mut has_loaded) => {
                event.tools.push(execution(run));
            }
            None => {}
        }
    }
}

async fn uses(
    workspace: &Workspace,
    run: &RunRecord,
    reference: Reference,
) -> Result<Vec<ToolUse>> {
    let (network, mut uses) = (&workspace.network, Vec::new());
    let object_type = network.object_type(&run.object_type)?;
    match reference {
        Reference::Candidates { snapshot, skills } => {
            let instance = workspace.view(snapshot).get(&object_type.id, &run.key).await?;
            let identities = Vec::from_iter(instance.map(|found| object_type.identity(&found.row)));
            let entries: Value = skills.iter().map(|skill| json!({"skill_id": skill})).collect();
            uses.push(ToolUse {
                tool: FIND_SKILLS.to_owned(),
                arguments: json!({"object_type_id": object_type.id, "instance_identities": identities}),
                result: json!({"entries": entries, "snapshot": snapshot}),
            });
        }
        Reference::Rows { snapshot, relations } => {
            let view = workspace.view(snapshot);
            let Some(instance) = view.get(&object_type.id, &run.key).await? else {
                return Ok(uses);
            };
            uses.push(shown_instance(object_type, &instance));
            let mut reached = Vec::new();
            for hop in network
                .hops(&object_type.id)
                .into_iter()
                .filter(|hop| relations.contains(&hop.relation.id))
            {
                let related = view.follow(hop, &[&instance.row]).await?.remove(0);
                reached.push((hop, related.iter().take(RELATED_ROWS).cloned().collect()));
            }
            if !reached.is_empty() {
                uses.push(shown_paths(network, (object_type, &instance), reached, RELATED_ROWS)?);
            }
        }
        Reference::Skill { skill, version } => {
            let entry = workspace.registry.require(&skill, Some(&version)).await?;
            uses.push(shown_load(&entry, &*workspace.registry.load(&entry).await?));
        }
        Reference::Replies(_) => {}
    }
    Ok(uses)
}

fn execution(run: &RunRecord) -> ToolUse {
    let execution = Execution::of(run.skill.clone().unwrap_or_default());
    let took = run.ended_at.map(|ended| ended.since(run.started_at)).unwrap_or_default();
    ToolUse {
        tool: EXECUTE_SKILL.to_owned(),
        arguments: json!({"skill_id": execution.skill_id}),
        result: execution_result(&execution, None, (run.outcome, &run.reason, &run.result), took),
    }
}
