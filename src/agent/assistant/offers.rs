//! With no model to draft a plan, a request with files is offered the published plans that fit.

use std::sync::Arc;

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use serde_json::json;

use super::drafting;
use super::toolbox::Toolbox;
use crate::domain::protocol::GivenFile;
use crate::domain::skill::{Loaded, Skill, id_of, kind_of_file};
use crate::support::words::{localized, tr};

/// One plan alone is put up for approval, and among several the person chooses. `why` says why no model drafts.
pub async fn offer(toolbox: &mut Toolbox<'_>, why: &str) -> Result<String> {
    let question = toolbox.answer.question.clone();
    let mut plans = plans_found(toolbox, &question).await?;
    if let Some(named) = plans.iter().find(|plan| plan.skill.id == id_of(&question)) {
        plans = vec![Arc::clone(named)];
    }
    let fits = !plans.is_empty();
    let mut lines = vec![if fits {
        tr!("{why}, so only published plans are on offer. Each does just what it says:", why)
    } else {
        tr!(
            "{why}, and no published plan fits. Drafting a new plan needs a model in `react` mode.",
            why
        )
    }];
    if !fits {
        plans = plans_for_such_files(toolbox).await?;
        lines.extend(plans.first().map(|_| tr!("These plans take such a file:")));
    }
    for plan in &plans {
        let entry = toolbox.runner.workspace.registry.require(&plan.skill.id, None).await?;
        lines.push(format!("- `{}`: {}", entry.id, localized(&entry.description)));
    }
    match plans.as_slice() {
        [] => {}
        [only] if fits => {
            let nodes = json!({"plan": {"skill": only.skill.id, "goal": question}});
            if let Err(error) = drafting::draft(toolbox, &nodes, None).await {
                let why = format!("{error:#}");
                lines.extend([String::new(), tr!("It cannot run here: {why}", why)]);
            }
        }
        _ => lines.extend([
            String::new(),
            tr!("To choose one, ask again with its name alone, and the same files."),
        ]),
    }
    Ok(lines.join("\n"))
}

/// The published plans that take the question's files, whatever they do with them.
pub async fn plans_for_such_files(toolbox: &mut Toolbox<'_>) -> Result<Vec<Arc<Loaded>>> {
    let kinds: IndexSet<_> = toolbox.files.iter().map(|file| kind_of_file(&file.name)).collect();
    let mut plans = IndexMap::new();
    for query in std::iter::once(toolbox.answer.question.clone()).chain(kinds) {
        let found = plans_found(toolbox, &query).await?;
        plans.extend(found.into_iter().map(|plan| (plan.skill.id.clone(), plan)));
    }
    Ok(plans.into_values().collect())
}

/// The plans that search finds, and that can work on the question's files.
async fn plans_found(toolbox: &mut Toolbox<'_>, query: &str) -> Result<Vec<Arc<Loaded>>> {
    let (registry, mut plans) = (&toolbox.runner.workspace.registry, Vec::new());
    for hit in toolbox.search(query).await? {
        let plan = registry.load(&registry.require(&hit.skill, None).await?).await?;
        let contract = plan.skill.contract.as_ref();
        let Some(contract) = contract.filter(|contract| contract.object_type.is_none()) else {
            continue;
        };
        // A plan's own input seldom names a file, so its nodes tell which endings it takes.
        let mut takes_a_file = false;
        for node in contract.nodes() {
            let Ok(entry) = registry.find(&node.skill, Some(&node.version)).await? else {
                continue;
            };
            takes_a_file |= takes_one_of(&plan.skill, &toolbox.files)
                || takes_one_of(&registry.load(&entry).await?.skill, &toolbox.files);
        }
        plans.extend(takes_a_file.then_some(plan));
    }
    Ok(plans)
}

fn takes_one_of(skill: &Skill, files: &[GivenFile]) -> bool {
    let takes = |kind: String| skill.consumes().iter().any(|port| port.takes(&kind));
    files.iter().map(|file| kind_of_file(&file.name)).any(takes)
}
