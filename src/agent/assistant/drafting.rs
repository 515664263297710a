//! The tool with which a model drafts a plan, and the questions that it may ask first.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::toolbox::Toolbox;
use super::{RECENT_TURNS, memory, offers};
use crate::action::plan::{self, Request};
use crate::action::runner::Trace;
use crate::agent::tools;
use crate::domain::protocol::{
    Fields, GivenFile, Step, StepStatus, Target, ToolSpec, Turn, text_of,
};
use crate::support::words::{Text, text};

pub const DRAFT: &str = "draft_plan";
const DESCRIPTION: &str = "Drafts a plan of several loaded skills, which waits for a person's approval. `nodes` maps each node's id to \
    {skill, goal, inputs, outputs, checks, after}. An input is a value, {from: EXPRESSION} where `nodes.ID.result` is an earlier node's result, or \
    {artifact: NAME, producer: ID}. A skill that is only instructions leaves the files named in its node's `outputs`. \
    A check is an expression over `result`, or a published one: {published: PLAN, says: TEXT}. \
    A skill that is a plan is drafted as the only node. Give `key` if it is for an instance.";

pub fn spec() -> ToolSpec {
    let text = json!({"type": "string"});
    let properties = json!({"nodes": {"type": "object"}, "key": text, "object_type": text});
    tools::spec(DRAFT, DESCRIPTION, tools::object(properties, &["nodes"]))
}

pub async fn call(toolbox: &mut Toolbox<'_>, arguments: &Fields) -> Result<Value> {
    let text = |name: &str| arguments.get(name).map(text_of).filter(|text| !text.is_empty());
    let target = text("key").map(|key| Target { key, object_type: text("object_type") });
    draft(toolbox, arguments.get("nodes").unwrap_or_default(), target).await
}

/// Puts the plan up for approval. Gives what the model is told of that.
pub async fn draft(
    toolbox: &mut Toolbox<'_>,
    nodes: &Value,
    target: Option<Target>,
) -> Result<Value> {
    ensure!(toolbox.answer.drafted.is_none(), "a plan has been drafted for this question already");
    let request = Request { words: whole_request(toolbox).await?, files: &toolbox.files };
    let policy = format!("drafted by {}", toolbox.assistant.name);
    let record = plan::draft(toolbox.runner, nodes, target.as_ref(), request, &policy).await?;
    let told = json!({"sent": false, "run": record.run, "outcome": record.outcome, "reason": record.reason});
    toolbox.answer.drafted = Some(record);
    Ok(told)
}

/// What a model is told when files come with the question.
pub async fn task(toolbox: &mut Toolbox<'_>) -> Result<String> {
    let mut task = format!(
        "Draft a plan for these files, whose producer is `given`: {}. If the plan turns on \
         something that only the person knows, ask that first.",
        json!(names(&toolbox.files))
    );
    let mut checks = Vec::new();
    for lender in offers::plans_for_such_files(toolbox).await? {
        let id = &lender.skill.id;
        let lent = lender.skill.published_checks();
        checks.extend(lent.map(|check| json!({"published": id, "says": check.says})));
    }
    if !checks.is_empty() {
        task += &format!(
            " Give each node those of these published checks that the request asks for: {}",
            json!(checks)
        );
    }
    Ok(task)
}

/// The model has answered in words alone, which leave the files untouched, whatever they claim.
pub fn note_no_draft(toolbox: &mut Toolbox<'_>, trace: &Trace) -> Result<()> {
    let warning = text!(
        "Nothing was drafted, and no file was changed. To go on, reply with the same files attached."
    );
    toolbox.answer.warnings.push(warning.to_string());
    trace.add(Step::Plan, StepStatus::Doubtful, warning, names(&toolbox.files))
}

/// Whether [`note_no_draft`] ended that turn, for these same files.
fn was_left_open(turn: &Turn, files: &[GivenFile]) -> bool {
    turn.trace.iter().any(|event| event.step == Step::Plan && event.notes == names(files))
}

/// A reply such as "yes" means nothing to a node without what came before it.
async fn whole_request(toolbox: &Toolbox<'_>) -> Result<String> {
    let now = &toolbox.answer;
    let earlier = memory::conversation(toolbox.runner, &now.agent, RECENT_TURNS).await?;
    let leads_here =
        |turn: &&Turn| turn.conversation == now.conversation && was_left_open(turn, &toolbox.files);
    let mut lines = vec![now.question.clone()];
    for turn in earlier.iter().rev().take_while(leads_here) {
        lines.extend([format!("({}: {})", turn.agent, turn.answer), turn.question.clone()]);
    }
    lines.reverse();
    Ok(lines.join("\n"))
}

fn names(files: &[GivenFile]) -> Vec<Text> {
    files.iter().map(|file| file.name.as_str().into()).collect()
}
