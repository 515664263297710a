//! The engine's own way from a request with files to a plan: one search for each thing that is asked.

use std::sync::{Arc, LazyLock};

use anyhow::Result;
use indexmap::IndexMap;
use regex::Regex;
use serde_json::{Value, json};

use super::toolbox::Toolbox;
use crate::domain::protocol::{Fields, GIVEN, GivenFile};
use crate::domain::skill::{EVERY_FILE, Loaded, Skill, kind_of_file};
use crate::support::words::tr;

const MAX_WISHES: usize = 12;

/// Each skill, with the wishes that it is for.
type Steps = IndexMap<String, (Arc<Loaded>, Vec<String>)>;

/// Drafts the plan, and says how it came about.
pub async fn from_words(toolbox: &mut Toolbox<'_>) -> Result<String> {
    static BETWEEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)[,;，；、。]|\.(\s|$)|\b(and|then)\b|然后|并且|并|再")
            .expect("a fixed pattern")
    });
    static NEGATION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)\b(not|never|without|except)\b|n['’]t\b|不要|不用|无需")
            .expect("a fixed pattern")
    });
    let question = toolbox.answer.question.clone();
    // A search would find the very skill that is not wanted.
    if NEGATION.is_match(&question) {
        return Ok(tr!(
            "Nothing was drafted. Say only what should be done to the file, and leave out what should not."
        ));
    }
    let wishes: Vec<&str> =
        BETWEEN.split(&question).map(str::trim).filter(|wish| !wish.is_empty()).collect();
    let wishes = if wishes.len() > MAX_WISHES { vec![question.as_str()] } else { wishes };
    let (mut steps, mut lines, mut plans) = (Steps::new(), Vec::new(), Vec::new());
    let mut choices: Vec<Vec<String>> = Vec::new();
    for wish in wishes {
        let (whole, single): (Vec<_>, Vec<_>) =
            fitting(toolbox, wish).await?.into_iter().partition(|loaded| is_plan(&loaded.skill));
        plans.extend(whole.iter().cloned());
        choices.push(single.iter().chain(&whole).map(|loaded| loaded.skill.id.clone()).collect());
        let Some(found) = single.into_iter().chain(whole).next() else {
            toolbox
                .answer
                .warnings
                .push(tr!("No skill that can run here was found for “{wish}”.", wish));
            continue;
        };
        lines.push(format!("- {wish} → `{}`", found.skill.id));
        steps.entry(found.skill.id.clone()).or_insert((found, Vec::new())).1.push(wish.to_owned());
    }
    if steps.is_empty() {
        return Ok(tr!(
            "No skill fits, so nothing was drafted. Say in other words what should be done to the file."
        ));
    }
    plans.extend(
        fitting(toolbox, &question).await?.into_iter().filter(|loaded| is_plan(&loaded.skill)),
    );
    // A published plan has checks between its steps, so it is better than the same steps in a row.
    let covers = |plan: &&Arc<Loaded>| {
        let lists = |id: &String| {
            plan.skill
                .contract
                .iter()
                .flat_map(|contract| contract.nodes())
                .any(|node| node.skill == *id)
        };
        let is_wanted = steps.len() > 1 || steps.contains_key(&plan.skill.id);
        let has_one_of = |ids: &Vec<String>| {
            ids.is_empty() || ids.iter().any(|id| *id == plan.skill.id || lists(id))
        };
        is_wanted && choices.iter().all(has_one_of)
    };
    let nodes = match plans.iter().find(covers) {
        Some(plan) => {
            lines = vec![tr!(
                "The plan `{skill}` does that, and checks each step.",
                skill = plan.skill.id
            )];
            json!({"plan": {"skill": plan.skill.id, "goal": question}})
        }
        None => in_a_row(&steps, &question, &toolbox.files),
    };
    if let Err(why) = toolbox.draft(&nodes, None).await {
        lines.push(format!(
            "\n{}",
            tr!("No plan could be made of that: {why}", why = format!("{why:#}"))
        ));
    }
    Ok(lines.join("\n"))
}

fn is_plan(skill: &Skill) -> bool {
    skill.contract.as_ref().is_some_and(|contract| !contract.nodes().is_empty())
}

fn takes_one_of(skill: &Skill, files: &[GivenFile]) -> bool {
    files
        .iter()
        .any(|file| skill.consumes().iter().any(|port| port.takes(&kind_of_file(&file.name))))
}

/// The skills that search finds, and that can work on such files here.
async fn fitting(toolbox: &mut Toolbox<'_>, wish: &str) -> Result<Vec<Arc<Loaded>>> {
    let (registry, mut fitting) = (&toolbox.runner.workspace.registry, Vec::new());
    for hit in toolbox.search(wish).await? {
        let loaded = registry.load(&registry.require(&hit.skill, None).await?).await?;
        let skill = &loaded.skill;
        let files = &toolbox.files;
        let mut takes_a_file = takes_one_of(skill, files);
        for node in skill.contract.as_ref().map(|contract| contract.nodes()).unwrap_or_default() {
            let of_node = registry.load(&registry.require(&node.skill, None).await?).await?;
            takes_a_file |= takes_one_of(&of_node.skill, files);
        }
        let can_run = match &skill.contract {
            Some(contract) => {
                contract.object_type.is_none() && !skill.has_effects() && takes_a_file
            }
            None => skill.is_only_instructions() && toolbox.policy.is_model(),
        };
        fitting.extend(can_run.then_some(loaded));
    }
    Ok(fitting)
}

/// Contracts are wired by their kinds. A model gets what the step before it left.
fn in_a_row(steps: &Steps, question: &str, files: &[GivenFile]) -> Value {
    let mut nodes = Fields::new();
    let mut before: Option<(String, &Skill)> = None;
    for (number, (loaded, wishes)) in (1..).zip(steps.values()) {
        let (skill, mut inputs) = (&loaded.skill, Fields::new());
        let from = |name: &str, producer: &str| json!({"artifact": name, "producer": producer});
        match (&before, skill.consumes().first()) {
            (None, None) => {
                inputs.extend(files.iter().map(|file| (file.name.clone(), from(&file.name, GIVEN))))
            }
            (Some((id, _)), None) => inputs.extend([("earlier".to_owned(), from(EVERY_FILE, id))]),
            (Some((id, earlier)), Some(port)) if earlier.contract.is_none() => {
                nodes[id]["outputs"] = json!([port.file]);
                inputs.insert(port.name.clone(), from(&port.file, id));
            }
            _ => {}
        }
        let mut goal = wishes.join(", ");
        if goal != question && skill.contract.is_none() {
            goal = format!("{goal} (one step of: {question})");
        }
        let id = format!("step_{number}");
        nodes.insert(id.clone(), json!({"skill": skill.id, "goal": goal, "inputs": inputs}));
        before = Some((id, skill));
    }
    nodes.into()
}
