//! The tools about a skill's package. They see only what is published.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::agent::model::guided::schema_of;
use crate::execute::Ending;
use crate::protocol::{Fields, Outcome, PlannedCall, SkillState, millis, text_of};
use crate::skill::{Entry, Loaded, Registry};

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
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Execution {
    pub skill_id: String,
    pub inputs: Option<Fields>,
    pub entry_shell: Option<String>,
    pub object_type_id: Option<String>,
    pub instance_identities: Option<Vec<Fields>>,
}

async fn published(registry: &Registry, name: &str) -> Result<(Entry, Arc<Loaded>)> {
    let entry = registry.require(name, None).await?;
    ensure!(entry.state == SkillState::Published, "{} is not published", entry.id);
    let loaded = registry.load(&entry).await?;
    Ok((entry, loaded))
}

pub async fn load(registry: &Registry, Load { skill_id }: Load) -> Value {
    let mut result = json!({"skill_id": skill_id, "source": "factory", "skill_md_content": "", "available_scripts": [], "available_references": []});
    match published(registry, &skill_id).await {
        Err(error) => result["error"] = format!("{error:#}").into(),
        Ok((entry, loaded)) => {
            let skill = &loaded.skill;
            let under = |folder| {
                skill
                    .package
                    .files()
                    .map(|(path, _)| path)
                    .filter(|path| path.starts_with(folder))
                    .collect()
            };
            let inputs = skill
                .contract
                .iter()
                .flat_map(|contract| &contract.inputs)
                .filter(|input| input.is_open_to_policy());
            result["skill_md_content"] = skill.instructions.clone().into();
            (result["available_scripts"], result["available_references"]) =
                (under("scripts/"), under("references/"));
            result["free_inputs"] =
                inputs.map(|input| (input.name.clone(), schema_of(input))).collect();
            result["consumes"] =
                skill.consumes().iter().map(|port| (port.name.clone(), json!(port.kind))).collect();
            result["produces"] =
                skill.products().into_iter().map(|port| (port.name, json!(port.kind))).collect();
            (result["version"], result["digest"]) = (entry.version.into(), entry.digest.into());
        }
    }
    result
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
    ending: &Ending,
    took: Duration,
) -> Value {
    let command = |call: &PlannedCall| match call.method.as_str() {
        "SCRIPT" => call.path.clone(),
        method => format!("{method} {}", call.path),
    };
    let is_done = ending.outcome.is_fine() && ending.outcome != Outcome::Skipped;
    json!({
        "skill_id": execution.skill_id,
        "entry_shell": execution.entry_shell,
        "source": "factory",
        "command": call.map(command),
        "stdout": text_of(&ending.result),
        "stderr": if is_done { "" } else { &ending.reason },
        "exit_code": if is_done { 0 } else { -1 },
        "duration_ms": millis(took),
        "artifacts": [],
        "outcome": ending.outcome,
    })
}
