//! The tools about a skill's package. They see only what is published.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{LOAD_SKILL, Naming};
use crate::agent::model::guided::schema_of;
use crate::domain::protocol::{Fields, Outcome, PlannedCall, SkillState, ToolUse, millis, text_of};
use crate::domain::skill::{Entry, Loaded};
use crate::routing::registry::Registry;
use crate::support::words::Text;

const MAX_FILE: usize = 256 << 10;

#[derive(Deserialize)]
pub struct Load {
    skill_id: String,
}

#[derive(Deserialize)]
pub struct ReadFile {
    skill_id: String,
    file_path: String,
}

/// An argument that would be ignored is refused, since its sender believes that it has a say in the call.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Execution {
    pub skill_id: String,
    pub inputs: Option<Fields>,
    pub entry_shell: Option<String>,
    /// For the record. It decides nothing.
    pub reason: Option<String>,
    key: Option<String>,
    object_type_id: Option<String>,
    instance_identities: Option<Vec<Fields>>,
}

impl Execution {
    pub fn of(skill_id: String) -> Self {
        Self { skill_id, ..Self::default() }
    }

    pub fn instance(&self) -> Naming {
        Naming {
            key: self.key.clone(),
            object_type_id: self.object_type_id.clone(),
            instance_identities: self.instance_identities.clone(),
        }
    }
}

async fn published(registry: &Registry, name: &str) -> Result<(Entry, Arc<Loaded>)> {
    let entry = registry.require(name, None).await?;
    ensure!(entry.state == SkillState::Published, "{} is not published", entry.id);
    let loaded = registry.load(&entry).await?;
    Ok((entry, loaded))
}

pub async fn load(registry: &Registry, Load { skill_id }: Load) -> Result<Value> {
    match published(registry, &skill_id).await {
        Ok((entry, loaded)) => Ok(contents(&skill_id, &entry, &loaded)),
        Err(error) if crate::support::failure::is_ours(&error) => Err(error),
        Err(error) => Ok(json!({
            "skill_id": skill_id,
            "source": "factory",
            "skill_md_content": "",
            "available_scripts": [],
            "available_references": [],
            "error": format!("{error:#}"),
        })),
    }
}

/// What loading each of `skills` would give, unless that is longer than `request`. Loading in steps
/// saves at most their length, and costs one more request of that size.
pub async fn load_if_cheap(
    registry: &Registry,
    skills: impl IntoIterator<Item = String>,
    request: usize,
) -> Result<Vec<Value>> {
    let (mut results, mut length) = (Vec::new(), 0);
    for skill_id in skills {
        let mut result = load(registry, Load { skill_id }).await?;
        let is_telling = |value: &Value| *value != json!([]) && *value != json!({});
        if let Some(fields) = result.as_object_mut() {
            fields.retain(|name, value| name != "source" && is_telling(value));
        }
        length += result.to_string().len();
        if length > request || !result["error"].is_null() {
            return Ok(Vec::new());
        }
        results.push(result);
    }
    Ok(results)
}

pub fn shown_load(entry: &Entry, loaded: &Loaded) -> ToolUse {
    let result = contents(&entry.id, entry, loaded);
    ToolUse { tool: LOAD_SKILL.to_owned(), arguments: json!({"skill_id": entry.id}), result }
}

fn contents(name: &str, entry: &Entry, Loaded { skill, .. }: &Loaded) -> Value {
    let paths = || skill.package.files().map(|(path, _)| path);
    let under = |folder| paths().filter(|path| path.starts_with(folder)).collect::<Value>();
    let inputs = skill.contract.iter().flat_map(|contract| &contract.inputs);
    let free = inputs.filter(|input| input.is_open_to_policy());
    let consumes = skill.consumes().iter().map(|port| (port.name.clone(), json!(port.kind)));
    let produces = skill.products().into_iter().map(|port| (port.name, json!(port.kind)));
    json!({
        "skill_id": name,
        "source": "factory",
        "skill_md_content": skill.instructions,
        "available_scripts": under("scripts/"),
        "available_references": under("references/"),
        "free_inputs": free.map(|input| (input.name.clone(), schema_of(input))).collect::<Value>(),
        "consumes": consumes.collect::<Value>(),
        "produces": produces.collect::<Value>(),
        "version": entry.version,
        "digest": entry.digest,
    })
}

pub async fn read_file(registry: &Registry, ReadFile { skill_id, file_path }: ReadFile) -> Value {
    let content = published(registry, &skill_id).await.and_then(|(_, loaded)| {
        let bytes = loaded
            .skill
            .package
            .file(file_path.trim_start_matches("./"))
            .context("the package has no such file")?;
        ensure!(bytes.len() <= MAX_FILE, "the file is over the limit of {} KiB", MAX_FILE >> 10);
        String::from_utf8(bytes.to_vec()).context("the file is not text")
    });
    let mut result =
        json!({"skill_id": skill_id, "file_path": file_path, "source": "factory", "content": ""});
    match content {
        Ok(content) => result["content"] = content.into(),
        Err(error) => result["error"] = format!("{error:#}").into(),
    }
    result
}

pub fn execution_result(
    execution: &Execution,
    call: Option<&PlannedCall>,
    (outcome, reason, result): (Outcome, &Text, &Value),
    took: Duration,
) -> Value {
    let command = |call: &PlannedCall| match call.method.as_str() {
        PlannedCall::SCRIPT => call.path.clone(),
        method => format!("{method} {}", call.path),
    };
    let is_done = outcome.is_fine() && outcome != Outcome::Skipped;
    json!({
        "skill_id": execution.skill_id,
        "entry_shell": execution.entry_shell,
        "source": "factory",
        "command": call.map(command),
        "stdout": text_of(result),
        "stderr": if is_done { String::new() } else { reason.to_string() },
        "exit_code": if is_done { 0 } else { -1 },
        "duration_ms": millis(took),
        "artifacts": [],
        "outcome": outcome,
    })
}
