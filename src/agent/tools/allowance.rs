//! `allowed-tools`. Once a skill that has it is loaded, a model may use only what the loaded skills name.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{FIND_SKILLS, LOAD_SKILL, READ_FILE};
use crate::domain::protocol::text_of;
use crate::domain::skill::Loaded;
use crate::routing::registry::Registry;
use crate::support::words::tr;

#[derive(Default)]
pub struct Allowance(Vec<Arc<Loaded>>);

impl Allowance {
    /// Takes note of a skill that `result` shows to have been loaded.
    pub async fn note_result(
        &mut self,
        registry: &Registry,
        tool: &str,
        result: &Value,
    ) -> Result<()> {
        if tool == LOAD_SKILL && result["error"].is_null() {
            self.0.push(
                registry
                    .load(&registry.require(&text_of(&result["skill_id"]), None).await?)
                    .await?,
            );
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_loaded(&self, id: &str) -> bool {
        self.0.iter().any(|loaded| loaded.skill.id == id)
    }

    /// The latest loaded skill whose `allowed-tools` has one of these spellings of a tool.
    pub fn grantor(&self, spellings: &[&str]) -> Option<&Loaded> {
        let grants = |loaded: &&Arc<Loaded>| {
            loaded
                .skill
                .traits
                .allowed_tools
                .iter()
                .flatten()
                .any(|tool| spellings.contains(&tool.as_str()))
        };
        self.0.iter().rfind(grants).map(Arc::as_ref)
    }

    /// For a tool that needs no skill to grant it. Reading skills is always allowed.
    pub fn permit(&self, tool: &str) -> Result<()> {
        let limiting: Vec<&str> = self
            .0
            .iter()
            .filter(|loaded| loaded.skill.traits.allowed_tools.is_some())
            .map(|loaded| loaded.skill.id.as_str())
            .collect();
        ensure!(
            limiting.is_empty()
                || [FIND_SKILLS, LOAD_SKILL, READ_FILE].contains(&tool)
                || self.grantor(&[tool]).is_some(),
            tr!("it is not among the `allowed-tools` of {skills}", skills = limiting.join(", "))
        );
        Ok(())
    }
}
